//! Finds the delimiter and the header row in a sample from the top of a file.

use std::collections::{HashMap, HashSet};

use siftload_core::names;

use super::Dialect;
use super::split::{Grid, Row};
use crate::CsvOptions;

/// The rows in which the header is looked for.
pub(super) const SAMPLE_ROWS: usize = 200;
/// Twice what a spreadsheet holds.
pub(super) const MAX_COLUMNS: usize = 32_768;

/// The sample under one delimiter.
pub(super) struct Reading<'a> {
    pub grid: Grid<'a>,
    /// The rows that are not blank.
    pub rows: Vec<SampleRow>,
    /// Which of them is the header, or the first of the data if there is no header.
    pub header: usize,
    expected_found: usize,
    /// The rows above the header could as well be a header with unnamed columns, and data.
    title_in_doubt: bool,
}

pub(super) struct SampleRow {
    pub row: Row,
    /// Trimmed, and no more than one past the limit.
    pub cells: Vec<String>,
    after_blank: bool,
}

impl SampleRow {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }
}

/// What the file and the pipeline say before any row is looked at.
pub(super) struct Hints<'a> {
    pub options: &'a CsvOptions,
    pub expected: &'a [&'a str],
    /// The delimiter if it is known.
    pub delimiter: Option<u8>,
    /// The delimiter of a file with one column.
    pub usual_delimiter: u8,
    /// The sample is the whole file.
    pub complete: bool,
}

pub(super) fn find<'a>(sample: &'a [u8], hints: &Hints) -> Result<Reading<'a>, String> {
    let mut delimiters = vec![hints.delimiter.unwrap_or(hints.usual_delimiter)];
    if hints.delimiter.is_none() {
        let possible =
            |byte: &&u8| **byte != hints.usual_delimiter && Some(**byte) != hints.options.quote;
        delimiters.extend(b",;\t|".iter().filter(possible).filter(|&&byte| sample.contains(&byte)));
    }
    let mut readings: Vec<_> =
        delimiters.into_iter().map(|delimiter| Reading::new(sample, delimiter, hints)).collect();
    readings.sort_by_key(|reading| std::cmp::Reverse((reading.score(hints), reading.width())));
    let best = &readings[0];
    let shown = |reading: &Reading| format!("{:?}", char::from(reading.grid.dialect.delimiter));
    if let Some(rival) = readings.get(1)
        && best.width() > 1
        && rival.score(hints) == best.score(hints)
        && (best.rows_agree() || rival.width() == best.width())
    {
        return Err(format!(
            r#"{} and {} could both be its delimiter; set delimiter="…""#,
            shown(best),
            shown(rival)
        ));
    }
    if best.width() == 1
        && best.expected_found == 0
        && hints.options.skip.is_none()
        && hints.delimiter.is_none()
        && let Some(table) = readings.iter().find(|reading| reading.is_table_below_header())
    {
        return Err(format!(
            r#"the first row has one cell, and {} divides all the rows below it; set skip="{}" if it is a title, or skip="0" if it is the header"#,
            shown(table),
            table.rows[table.header + 1].row.line,
        ));
    }
    if best.title_in_doubt && best.expected_found == 0 {
        return Err(format!(
            r#"the first row has fewer names than there are columns; set skip="{}" if it is a title, or skip="0" if it is the header"#,
            best.rows[best.header].row.line,
        ));
    }
    Ok(readings.swap_remove(0))
}

impl<'a> Reading<'a> {
    fn new(sample: &'a [u8], delimiter: u8, hints: &Hints) -> Self {
        let grid = Grid::new(sample, Dialect { delimiter, quote: hints.options.quote });
        let whole_rows = grid.rows.len().saturating_sub((!hints.complete || grid.unclosed).into());
        let (mut rows, mut after_blank) = (Vec::new(), false);
        for row in &grid.rows[..whole_rows] {
            if grid.is_blank(row) {
                after_blank = true;
                continue;
            }
            let cells = (0..(row.cells as usize).min(MAX_COLUMNS + 1)).map(|column| {
                String::from_utf8_lossy(&grid.cell(row, column).unwrap_or_else(Into::into))
                    .trim()
                    .to_owned()
            });
            rows.push(SampleRow {
                row: *row,
                cells: cells.collect(),
                after_blank: std::mem::take(&mut after_blank),
            });
            if rows.len() == SAMPLE_ROWS {
                break;
            }
        }
        let mut reading = Self { grid, rows, header: 0, expected_found: 0, title_in_doubt: false };
        if hints.options.header && !reading.rows.is_empty() {
            reading.choose_header(hints);
        }
        reading
    }

    /// The first row that holds the most expected names. The shape of the rows breaks a tie.
    fn choose_header(&mut self, hints: &Hints) {
        let expected: HashSet<String> =
            hints.expected.iter().map(|name| names::key(name)).collect();
        let found_in = |row: &SampleRow| {
            let cells = row.cells.iter().map(|cell| names::key(cell));
            cells.filter(|cell| expected.contains(cell)).collect::<HashSet<_>>().len()
        };
        if hints.options.skip.is_none() {
            (self.header, self.title_in_doubt) = self.title_rows().unwrap_or_default();
        }
        self.expected_found = found_in(&self.rows[self.header]);
        for (index, row) in self.rows.iter().enumerate() {
            if self.expected_found < expected.len()
                && found_in(row) > self.expected_found
                && (found_in(row) > 1 || !self.is_like_data(index))
            {
                (self.header, self.expected_found) = (index, found_in(row));
            }
        }
    }

    /// Whether a row could be data under the header so far, with one cell that chances to be a name.
    fn is_like_data(&self, index: usize) -> bool {
        let (header, row) = (&self.rows[self.header], &self.rows[index]);
        index > self.header
            && header.filled() >= row.filled().max(2)
            && header.cells.len() == row.cells.len()
            && !row.after_blank
            && !self.is_above_numbers(index)
    }

    /// Whether a row has a word at the top of a column of numbers.
    fn is_above_numbers(&self, index: usize) -> bool {
        let words = self.rows[index].cells.iter().enumerate().filter(|(_, cell)| !numeric(cell));
        words.map(|(column, _)| column).any(|column| {
            let cells = self.rows[index + 1..].iter().map(|row| row.cells.get(column));
            let mut filled =
                cells.filter(|cell| cell.is_none_or(|cell| !cell.is_empty())).peekable();
            filled.peek().is_some() && filled.all(|cell| cell.is_some_and(|cell| numeric(cell)))
        })
    }

    /// The rows at the top that look like a title, and whether that is in doubt. A title is sparser
    /// than a row of names below it, and set off from it in a way that a header is not from its data.
    fn title_rows(&self) -> Option<(usize, bool)> {
        let fullest = self.rows.iter().map(SampleRow::filled).max()?;
        let index = self.rows.iter().position(|row| row.filled() == fullest)?;
        let (title, candidate) = (&self.rows[..index], &self.rows[index]);
        if candidate.cells.iter().any(|cell| numeric(cell)) || index + 1 == self.rows.len() {
            return None;
        }
        let one_cell = title.iter().all(|row| row.filled() == 1 && !row.cells[0].is_empty());
        let padded = title.iter().all(|row| row.cells.len() > 1);
        let sparse = title.iter().all(|row| row.filled() * 2 <= fullest);
        let (after_blank, above_numbers) = (candidate.after_blank, self.is_above_numbers(index));
        let plainly = (sparse && after_blank) || (one_cell && (padded || above_numbers));
        let perhaps = above_numbers && (after_blank || (sparse && padded));
        (plainly || perhaps).then_some((index, !plainly))
    }

    fn width(&self) -> usize {
        self.rows.get(self.header).map_or(0, |row| row.cells.len())
    }

    pub fn data(&self) -> &[SampleRow] {
        self.rows.get(self.header + 1..).unwrap_or_default()
    }

    /// The commonest number of cells in a row of data.
    pub fn usual_width(&self) -> Option<usize> {
        let mut counts = HashMap::new();
        for row in self.data() {
            *counts.entry(row.cells.len()).or_insert(0) += 1;
        }
        let rank = |&(width, count): &(usize, usize)| (count, width == self.width(), width);
        counts.into_iter().max_by_key(rank).map(|(width, _)| width)
    }

    fn rows_agree(&self) -> bool {
        self.width() > 1 && self.usual_width().is_none_or(|width| width == self.width())
    }

    fn score(&self, hints: &Hints) -> (usize, bool, bool) {
        let tabs_as_named = [self.grid.dialect.delimiter, hints.usual_delimiter] == [b'\t'; 2];
        (self.expected_found, self.rows_agree(), tabs_as_named && self.width() > 1)
    }

    fn is_table_below_header(&self) -> bool {
        let [first, rest @ ..] = self.data() else { return false };
        first.cells.len() > 1
            && !rest.is_empty()
            && rest.iter().all(|row| row.cells.len() == first.cells.len())
    }
}

/// Whether a cell looks like a number, an amount or a date.
pub(super) fn numeric(cell: &str) -> bool {
    cell.contains(|c: char| c.is_ascii_digit()) && !cell.contains(char::is_alphabetic)
}
