//! A file as its steps will see it.

use std::sync::Arc;

use crate::pages::Pages;
use crate::pages::text::TextReader;
use crate::steps::{PageUnit, Units};
use crate::{ExtractError, Format, PathOutline, SourceOptions, files, tree};

/// What there is to see in a file.
#[derive(Debug)]
pub enum Survey {
    /// Text or a PDF, from some page on, and the fault that ended it early.
    Lines(Vec<SurveyedLine>, Option<ExtractError>),
    /// XML or JSON, and whether all of it was looked at.
    Paths(Vec<PathOutline>, bool),
    /// A table, which a [`Source`](crate::Source) shows as it is.
    Table,
    /// A workbook, of whose sheets none is chosen.
    Sheets(Vec<String>),
}

/// A line of text or of a PDF.
#[derive(Debug)]
pub struct SurveyedLine {
    /// Its page, from 1. In text, blank pages do not count.
    pub page: u64,
    /// Its line in a text file.
    pub number: u64,
    /// Its characters, each with its column from 0 or, in a PDF, its centre in points.
    pub characters: Vec<(char, f32)>,
    /// In a PDF, the points from the top of the page to its middle.
    pub middle: Option<f32>,
}

/// Looks at the first file of a source, and at no more than `lines` lines or `nodes` nodes of it.
///
/// # Errors
///
/// Fails if the file cannot be found or read.
pub fn survey(
    options: &SourceOptions,
    first_page: u64,
    lines: usize,
    nodes: usize,
) -> Result<Survey, ExtractError> {
    let (input, progress) = (&files::find(options)?[0], &Arc::default());
    match input.format {
        Format::Xml | Format::Json | Format::JsonLines => {
            tree::outline(input, options.encoding, nodes)
                .map(|(paths, is_whole)| Survey::Paths(paths, is_whole))
        }
        Format::Text => {
            let (mut reader, pages) = TextReader::open(input, options, PageUnit::Page, progress)?;
            gather(pages, |pages| reader.fill(pages), first_page, lines)
        }
        #[cfg(feature = "pdf")]
        Format::Pdf => {
            let (mut reader, pages) =
                crate::pages::pdf::PdfReader::open(input, options, PageUnit::Page, progress)?;
            reader.skip(first_page.saturating_sub(1) as usize);
            gather(pages, |pages| reader.fill(pages), 1, lines)
        }
        #[cfg(feature = "workbook")]
        Format::Workbook if options.sheet.is_none() => {
            crate::workbook::sheet_names(input).map(Survey::Sheets)
        }
        _ => Ok(Survey::Table),
    }
}

fn gather(
    mut pages: Pages,
    mut fill: impl FnMut(&mut Pages) -> Result<bool, ExtractError>,
    mut first_page: u64,
    most: usize,
) -> Result<Survey, ExtractError> {
    let mut fault = None;
    loop {
        // The pages before a bad one are still worth seeing.
        let has_more = fill(&mut pages).or_else(|error| {
            if first_page > 1 || pages.lines.is_empty() {
                Err(error)
            } else {
                fault = Some(error);
                Ok(false)
            }
        })?;
        let unwanted = pages.len().min(first_page.saturating_sub(1) as usize);
        (pages, first_page) = (pages.split_off(unwanted), first_page - unwanted as u64);
        if !has_more || (first_page <= 1 && pages.lines.len() > most) {
            break;
        }
    }
    let is_pdf = !pages.centres.is_empty();
    let lines = pages.lines.iter().take(most).map(|line| {
        let mut column = 0;
        let characters = pages.text_of(line).char_indices().map(|(at, c)| {
            let own = column as f32;
            column += crate::pages::width(c, pages.counted_in);
            (c, pages.centres.get(line.start as usize + at).copied().unwrap_or(own))
        });
        let page = if is_pdf { line.number } else { pages.pages[line.page as usize].number };
        SurveyedLine {
            page,
            number: line.number,
            characters: characters.collect(),
            middle: is_pdf.then_some(line.middle),
        }
    });
    Ok(Survey::Lines(lines.collect(), fault))
}
