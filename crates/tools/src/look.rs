//! A file as steps will see it, so that a person can write locations and paths.

use std::fmt::Write;
use std::io::{BufReader, Read};
use std::path::Path;

use siftload_commit::place;
use siftload_core::xml::XmlText;
use siftload_core::{Quoted, escape_controls};
use siftload_extract::{Length, PathOutline, Source, SourceOptions, Survey, SurveyedLine, survey};

use crate::ToolError;
use crate::init::PipelineDraft;
use crate::preview::preview_source;

/// A line of text is cut here.
const MAX_COLUMNS: usize = 400;
const OUTLINED_NODES: usize = 200_000;

/// How much of a file to show.
#[derive(Debug, Clone, Copy)]
pub struct Extent {
    /// Of text or a PDF, the first page.
    pub first_page: u64,
    /// The most lines, or paths.
    pub lines: usize,
    /// Of a table, the most records.
    pub records: usize,
}

/// Whether a file's root element is `<pipeline>`.
pub fn is_pipeline(path: &Path) -> bool {
    // What is read of a pipe here would be missing afterwards.
    if !path.is_file() && !place::is_remote(path) {
        return false;
    }
    let Ok(text) = place::open(path).and_then(|file| XmlText::new(BufReader::new(file))) else {
        return false;
    };
    let (mut reader, mut buffer) = (quick_xml::Reader::from_reader(text.take(1 << 20)), Vec::new());
    loop {
        match reader.read_event_into(&mut buffer) {
            Ok(quick_xml::events::Event::Start(tag) | quick_xml::events::Event::Empty(tag)) => {
                return tag.name().0.eq_ignore_ascii_case("pipeline");
            }
            Ok(quick_xml::events::Event::Eof) | Err(_) => return false,
            Ok(_) => {}
        }
    }
}

/// `attributes` are those of a `<source>`.
///
/// # Errors
///
/// Fails if an attribute is wrong, or a file cannot be read.
pub fn preview_file(
    path: &Path,
    attributes: &[(String, String)],
    extent: Extent,
) -> Result<String, ToolError> {
    let mut draft = PipelineDraft::new(path, attributes);
    if draft.parsed()?.table.is_some() {
        return preview_source(&draft.open_exactly()?, extent.records, None);
    }
    draft.guess_piped_format()?;
    let options = draft.options()?;
    Ok(
        match survey(&options, extent.first_page, extent.lines + 1, OUTLINED_NODES)
            .map_err(ToolError::run)?
        {
            Survey::Table => preview_source(
                &Source::open(options).map_err(ToolError::run)?,
                extent.records,
                None,
            )?,
            Survey::Sheets(names) => {
                let show = |name: String| {
                    let source = Source::open(SourceOptions {
                        sheet: Some(name.clone()),
                        ..options.clone()
                    });
                    let shown = source
                        .map_err(ToolError::run)
                        .and_then(|source| preview_source(&source, extent.records, None));
                    format!(
                        "sheet {}\n{}",
                        Quoted(&name),
                        shown.unwrap_or_else(|error| format!("{error}\n"))
                    )
                };
                names.into_iter().map(show).collect::<Vec<_>>().join("\n")
            }
            Survey::Paths(mut paths, is_whole) => {
                paths.retain(|path| !path.path.is_empty());
                outline(&paths, is_whole, extent.lines)
            }
            Survey::Lines(lines, _) if lines.is_empty() => {
                "there is no text from that page on\n".into()
            }
            Survey::Lines(lines, fault) => {
                let (shown, rest) = lines.split_at(lines.len().min(extent.lines));
                let pages = shown.chunk_by(|a, b| a.page == b.page).map(|page| {
                    if page[0].middle.is_some() { pdf_page(page) } else { text_page(page) }
                });
                let more = rest.first().map(|next| {
                    format!("there is more on page {}; see --page and --lines\n", next.page)
                });
                pages
                    .chain(more.or(fault.map(|fault| format!("it goes no further: {fault}\n"))))
                    .collect::<Vec<_>>()
                    .join("\n")
            }
        },
    )
}

fn outline(paths: &[PathOutline], is_whole: bool, most: usize) -> String {
    let shown = &paths[..paths.len().min(most)];
    let width = shown.iter().map(|outline| outline.path.chars().count()).max().unwrap_or(0);
    let mut out = format!("{:<width$}  {:>7}  first value\n", "path", "count");
    for PathOutline { path, count, example, .. } in shown {
        let example =
            if example.is_empty() { String::new() } else { format!("  {}", Quoted(example)) };
        let _ = writeln!(out, "{:<width$}  {count:>7}{example}", escape_controls(path));
    }
    out.extend(
        (paths.len() > most)
            .then(|| format!("there are {} more paths; see --lines\n", paths.len() - most)),
    );
    out + if is_whole { "" } else { "the counts are of the top of the file\n" }
}

/// Puts each character in its column or, if that is taken, in the next.
fn place(characters: impl Iterator<Item = (char, usize)>) -> String {
    let (mut out, mut column) = (String::new(), 0);
    for (c, wanted) in characters.take_while(|(_, wanted)| *wanted < MAX_COLUMNS) {
        out.extend(std::iter::repeat_n(' ', wanted.saturating_sub(column)).chain([c]));
        column = column.max(wanted) + 1;
    }
    escape_controls(out.trim_end())
}

fn text_page(lines: &[SurveyedLine]) -> String {
    let texts: Vec<_> = lines
        .iter()
        .map(|line| place(line.characters.iter().map(|&(c, column)| (c, column as usize))))
        .collect();
    let tens = texts.iter().map(|text| text.chars().count()).max().unwrap_or(0).div_ceil(10);
    let numbers: String = (1..=tens).map(|ten| format!("{:>10}", ten * 10)).collect();
    let mut out = format!(
        "page {}\n{:14}{numbers}\n  line  top   {}\n",
        lines[0].page,
        "",
        "1234567890".repeat(tens)
    );
    for (top, (line, text)) in lines.iter().zip(texts).enumerate() {
        let _ = writeln!(out, "{}", format!("{:>6} {top:>4} | {text}", line.number).trim_end());
    }
    out
}

/// The scale is the smallest at which words keep to their places.
fn pdf_page(lines: &[SurveyedLine]) -> String {
    let millimetres = |points: f32| f64::from(points) / Length::MILLIMETRE;
    let words = lines
        .iter()
        .flat_map(|line| line.characters.split(|(c, _)| *c == ' '))
        .filter(|word| word.len() > 2);
    let mut pitches: Vec<_> = words
        .map(|word| millimetres(word[word.len() - 1].1 - word[0].1) / (word.len() - 1) as f64)
        .collect();
    pitches.sort_by(f64::total_cmp);
    let right = lines
        .iter()
        .filter_map(|line| line.characters.last())
        .map(|&(_, centre)| millimetres(centre))
        .fold(0.0, f64::max);
    let pitch = pitches
        .get(pitches.len() / 4)
        .copied()
        .unwrap_or(2.0)
        .max(right / MAX_COLUMNS as f64 * 1.1)
        .max(0.1);
    // Ten millimetres are a whole number of columns.
    let step = (10.0 / pitch).ceil().max(4.0) as usize;
    let ticks = ((right / 10.0) as usize + 1).min(MAX_COLUMNS / step + 1);
    let numbers: String = (0..ticks).map(|tick| format!("{:<step$}", tick * 10)).collect();
    let mut out = format!(
        "page {}\n{:14}{}\n top     mm   {}\n",
        lines[0].page,
        "",
        numbers.trim_end(),
        format!("{:.<step$}", '|').repeat(ticks)
    );
    for (top, line) in lines.iter().enumerate() {
        let column = |centre: f32| (millimetres(centre).max(0.0) / 10.0 * step as f64) as usize;
        // A word stays in one piece, and starts where its first letter is.
        let words = line.characters.split_inclusive(|(c, _)| *c == ' ');
        let text = place(words.flat_map(|word| word.iter().map(|&(c, _)| (c, column(word[0].1)))));
        let _ = writeln!(out, "{top:>4} {:>6.1} | {text}", millimetres(line.middle.unwrap_or(0.0)));
    }
    out
}
