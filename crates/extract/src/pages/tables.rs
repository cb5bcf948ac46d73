//! The tables on some pages, each joined to the one that it continues.

use std::collections::VecDeque;
use std::sync::Arc;

use rayon::prelude::*;
use siftload_core::{ErrorKind, Location, Quoted, Reason, SourceFile, reason};
use siftload_layout::{self as layout, Table, TooDense};

use super::text::TextReader;
use super::{Line, Pages, Zone};
use crate::files::InputFile;
use crate::steps::{PageArea, PageUnit, Units};
use crate::{ExtractError, Format, Length, LooseLines, SourceOptions};

/// The tables at the end of a page that may run on. Those after the first may be parts of its footer.
const OPEN_TABLES: usize = 3;

/// A page and its tables.
#[derive(Debug)]
pub struct PageTables {
    /// Its number, from 1.
    pub number: u64,
    /// What is on it.
    pub page: layout::Page,
    /// From the top down.
    pub tables: Vec<TablePart>,
    /// For each of its lines, the height of its middle, and its line in a text file or else its page.
    pub lines: Vec<(f32, u64)>,
}

/// What one page has of a table.
#[derive(Debug)]
pub struct TablePart {
    /// The number of the table in its file, from 1.
    pub number: usize,
    /// Whether the page before has an earlier part. Any header is then that one's, repeated.
    pub continues: bool,
    /// Its rows.
    pub table: Table,
}

impl TablePart {
    /// Whether it comes right after a table of some number and width, and looks like more of its rows.
    pub(crate) fn may_continue(&self, number: usize, width: usize) -> bool {
        let own = self.table.width();
        self.number == number + 1
            && !self.continues
            && self.table.header_rows == 0
            && own > 2
            && own.abs_diff(width) < 2
    }
}

pub(crate) fn in_doubt(table: &str) -> Reason {
    reason!("rows with no header may continue {table}, but do not fit its columns")
}

impl PageTables {
    /// Returns the line or the page of the file on which a row starts.
    pub fn line_of(&self, row: &layout::Row) -> u64 {
        let first = self.lines.partition_point(|&(middle, _)| middle < row.bounds.top);
        self.lines.get(first).or(self.lines.last()).map_or(self.number, |&(_, line)| line)
    }
}

pub(crate) fn edges_of(edges: &[Length]) -> Vec<f32> {
    let points = |edge: &Length| match *edge {
        Length::Points(points) => points as f32,
        Length::Count(character) => (character - 1) as f32 * layout::Page::CHARACTER,
    };
    edges.iter().map(points).collect()
}

pub(crate) fn check_edges(edges: &[Length], is_pdf: bool) -> Result<(), &'static str> {
    match edges.iter().find(|edge| matches!(edge, Length::Points(_)) != is_pdf) {
        None => Ok(()),
        Some(_) if is_pdf => Err("in a PDF, edges need a unit, as in 20mm"),
        Some(_) => Err("in text, an edge is the number of a column's first character"),
    }
}

/// Why a row cannot be trusted, if it cannot.
pub(crate) fn doubt_about(row: &layout::Row) -> Option<Reason> {
    let straddles = |text: &String| {
        ErrorKind::BadRow
            .because(reason!("the text {} lies in two columns", Quoted(text)))
            .set("edges", r#"edges="…" gives the places between the columns"#)
    };
    let is_loose = |text: &String| {
        ErrorKind::BadRow
            .because(reason!(
                "the line with {} may stand alone, or be part of the row next to it",
                Quoted(text)
            ))
            .set("loose-lines", r#"set loose-lines="join" or loose-lines="split""#)
    };
    row.straddling.as_ref().map(straddles).or_else(|| row.loose.as_ref().map(is_loose))
}

/// The texts of some rows. A cell that spans several gives its text to each.
pub(crate) fn filled_down(rows: &[layout::Row]) -> Vec<Vec<&str>> {
    let mut texts: Vec<Vec<_>> = rows.iter().map(|row| row.texts().collect()).collect();
    for (number, row) in rows.iter().enumerate() {
        for (column, cell) in row.cells.iter().enumerate() {
            texts[number..].iter_mut().take(cell.rows).for_each(|row| row[column] = &cell.text);
        }
    }
    texts
}

pub(crate) fn too_dense(error: TooDense) -> Reason {
    Reason::from(error.to_string())
        .advise("leave it out with pages or, in text, divide it with page-lines")
}

impl Pages {
    /// Moves a part of the [layout of](Self::layout_of) some lines to where it is on their whole page.
    pub(super) fn area_among(&self, lines: &[Line], mut bounds: layout::Rect) -> PageArea {
        let page = &self.pages[lines[0].page as usize];
        if !self.centres.is_empty() {
            return PageArea { page: lines[0].number, bounds };
        }
        for y in [&mut bounds.top, &mut bounds.bottom] {
            let own = ((*y / layout::Page::LINE) as usize).min(lines.len() - 1);
            let above =
                self.lines[page.first_line..].partition_point(|line| line.start < lines[own].start);
            *y += (above as f32 - own as f32) * layout::Page::LINE;
        }
        PageArea { page: page.number, bounds }
    }

    /// Makes a page of some lines of one, and finds no table yet.
    pub(crate) fn layout_of(&self, lines: &[Line]) -> PageTables {
        let drawn = self
            .layouts
            .binary_search_by_key(&lines[0].number, |layout| layout.number)
            .map(|place| &self.layouts[place]);
        let Ok(drawn) = drawn else {
            let middles = (0_u32..).map(|line| (line as f32 + 0.5) * layout::Page::LINE);
            return PageTables {
                number: self.pages[lines[0].page as usize].number,
                page: layout::Page::of_text(lines.iter().map(|line| self.text_of(line))),
                tables: Vec::new(),
                lines: middles.zip(lines.iter().map(|line| line.number)).collect(),
            };
        };
        let (mut page, mut middles) = (drawn.page.clone(), drawn.middles.iter());
        page.words.retain(|_| {
            middles.next().is_some_and(|middle| {
                lines.binary_search_by(|line| line.middle.total_cmp(middle)).is_ok()
            })
        });
        PageTables {
            number: drawn.number,
            page,
            tables: Vec::new(),
            lines: lines.iter().map(|line| (line.middle, line.number)).collect(),
        }
    }
}

/// Numbers the tables of one page after another.
pub(crate) struct TableJoiner {
    loose_lines: LooseLines,
    count: usize,
    /// Of the last page: each table's number, and its first part with this one's rows, if that has the header.
    open: Vec<(usize, Table)>,
}

impl TableJoiner {
    pub fn new(loose_lines: LooseLines) -> Self {
        Self { loose_lines, count: 0, open: Vec::new() }
    }

    /// Gives a page the tables that have been found on it.
    pub fn join(&mut self, page: &mut PageTables, mut found: Vec<Table>) -> Result<(), TooDense> {
        let mut continued: Vec<(usize, Table, layout::Rect)> = Vec::new();
        let mut open = std::mem::take(&mut self.open);
        open.sort_by_key(|(_, table)| std::cmp::Reverse(table.rows.len() * table.edges().count()));
        for (number, before) in open.iter().cloned() {
            // What one has taken is not for another.
            let (mut taken, mut free): (Vec<_>, Vec<_>) = found
                .into_iter()
                .partition(|table| continued.iter().any(|(.., bounds)| *bounds == table.bounds));
            let mut tried = free.clone();
            if let Some(place) = page.page.follow(&before, &mut tried)?
                && let bounds = tried[place].bounds
                && taken.iter().all(|other| {
                    other.bounds.bottom < bounds.top || bounds.bottom < other.bounds.top
                })
            {
                continued.push((number, before, bounds));
                free = tried;
            }
            free.append(&mut taken);
            found = free;
        }
        // A page of notices may stand between two of a table.
        if found.is_empty() {
            self.open = open;
            return Ok(());
        }
        found.sort_by_key(Table::reading_order);
        for mut table in found {
            match self.loose_lines {
                LooseLines::Refuse => {}
                LooseLines::Join => table.rows.iter_mut().for_each(|row| row.loose = None),
                LooseLines::Split => table.split_loose_lines(),
            }
            let earlier = continued
                .iter()
                .position(|(.., bounds)| *bounds == table.bounds)
                .map(|place| continued.swap_remove(place));
            self.count += usize::from(earlier.is_none());
            let (continues, number) =
                (earlier.is_some(), earlier.as_ref().map_or(self.count, |earlier| earlier.0));
            self.open.push((
                number,
                earlier
                    .map(|earlier| earlier.1)
                    .filter(|_| table.header_rows == 0)
                    .unwrap_or_else(|| table.clone()),
            ));
            page.tables.push(TablePart { number, continues, table });
        }
        self.open.drain(..self.open.len().saturating_sub(OPEN_TABLES));
        Ok(())
    }
}

type Fill<'a> = Box<dyn FnMut(&mut Pages) -> Result<bool, ExtractError> + Send + 'a>;

/// The pages of one file, which are searched several at a time.
struct TableWalk<'a> {
    file: Arc<SourceFile>,
    fill: Option<Fill<'a>>,
    pages: Pages,
    edges: Vec<f32>,
    joiner: TableJoiner,
    ready: VecDeque<PageTables>,
}

impl TableWalk<'_> {
    fn next_page(&mut self) -> Result<Option<PageTables>, ExtractError> {
        while self.ready.is_empty()
            && let Some(fill) = &mut self.fill
        {
            let has_more = fill(&mut self.pages)?;
            self.fill.take_if(|_| !has_more);
            let (pages, count) = (&self.pages, self.pages.len());
            let search = |page: usize| {
                let lines: Vec<Line> = pages
                    .lines_of(page..page + 1)
                    .iter()
                    .filter(|line| line.zone == Zone::Body)
                    .copied()
                    .collect();
                let page = (!lines.is_empty()).then(|| pages.layout_of(&lines))?;
                Some((page.page.tables(&self.edges), page))
            };
            for (found, mut page) in
                (0..count).into_par_iter().filter_map(search).collect::<Vec<_>>()
            {
                let place = Location { file: self.file.clone(), line: page.lines[0].1 };
                found
                    .and_then(|found| self.joiner.join(&mut page, found))
                    .map_err(|error| ExtractError::at(place, too_dense(error)))?;
                self.ready.push_back(page);
            }
            if has_more && count > 0 {
                self.pages = self.pages.split_off(count);
            }
        }
        Ok(self.ready.pop_front())
    }
}

/// Gives the pages of a PDF or a text file, with their tables.
///
/// # Errors
///
/// Fails if it is neither, or cannot be opened. What only reading shows is an error of the iterator.
pub fn find_tables<'a>(
    input: &InputFile,
    options: &'a SourceOptions,
) -> Result<impl Iterator<Item = Result<PageTables, ExtractError>> + Send + use<'a>, ExtractError> {
    check_edges(&options.pages.edges, input.format == Format::Pdf)
        .map_err(|cause| ExtractError::file(&input.file, cause))?;
    let progress = &Arc::default();
    let (fill, mut pages): (Fill, _) = match input.format {
        #[cfg(feature = "pdf")]
        Format::Pdf => {
            let (mut reader, pages) =
                super::pdf::PdfReader::open(input, options, PageUnit::Page, progress)?;
            (Box::new(move |pages| reader.fill(pages)), pages)
        }
        Format::Text => {
            let (mut reader, pages) = TextReader::open(input, options, PageUnit::Page, progress)?;
            (Box::new(move |pages| reader.fill(pages)), pages)
        }
        _ => {
            return Err(ExtractError::file(
                &input.file,
                "tables are found only in a PDF or in text",
            ));
        }
    };
    pages.keeps_layouts = true;
    let mut walk = TableWalk {
        file: input.file.clone(),
        fill: Some(fill),
        pages,
        edges: edges_of(&options.pages.edges),
        joiner: TableJoiner::new(options.pages.loose_lines),
        ready: VecDeque::new(),
    };
    Ok(std::iter::from_fn(move || walk.next_page().transpose()))
}
