//! Finds the delimiter and the header row in a sample from the top of a file.

use std::ops::Deref;

use siftload_core::{Reason, reason};

use super::split::{Grid, RowBounds};
use super::{CsvDialect, DELIMITERS};
use crate::CsvOptions;
use crate::heading::{Heading, SAMPLE_ROWS, SampleRow, numeric};
use crate::limits::MAX_COLUMNS;

/// The sample under one delimiter.
pub(super) struct DelimiterTrial<'a> {
    pub grid: Grid<'a>,
    pub heading: Heading<RowBounds>,
}

impl Deref for DelimiterTrial<'_> {
    type Target = Heading<RowBounds>;

    fn deref(&self) -> &Self::Target {
        &self.heading
    }
}

/// What the file and the pipeline say before any row is looked at.
pub(super) struct HeaderHints<'a> {
    pub options: &'a CsvOptions,
    pub expected: &'a [&'a str],
    /// The delimiter if it is known.
    pub delimiter: Option<u8>,
    /// The delimiter of a file with one column.
    pub usual_delimiter: u8,
    /// The sample is the whole file.
    pub complete: bool,
    /// The line on which it starts.
    pub first_line: u64,
}

pub(super) fn find<'a>(
    sample: &'a [u8],
    hints: &HeaderHints,
) -> Result<DelimiterTrial<'a>, Reason> {
    let mut delimiters = vec![hints.delimiter.unwrap_or(hints.usual_delimiter)];
    if hints.delimiter.is_none() {
        let possible =
            |byte: &&u8| **byte != hints.usual_delimiter && Some(**byte) != hints.options.quote;
        delimiters.extend(
            DELIMITERS
                .iter()
                .filter(possible)
                .filter(|&&byte| memchr::memchr(byte, sample).is_some()),
        );
    }
    let mut readings: Vec<_> = delimiters
        .into_iter()
        .map(|delimiter| DelimiterTrial::new(sample, delimiter, hints))
        .collect();
    readings
        .sort_by_cached_key(|reading| std::cmp::Reverse((reading.score(hints), reading.width())));
    let best = &readings[0];
    if hints.delimiter.is_none() && best.splits_one_column() {
        return Ok(DelimiterTrial::new(sample, b';', hints));
    }
    let shown =
        |reading: &DelimiterTrial| format!("{:?}", char::from(reading.grid.dialect.delimiter));
    if let Some(rival) = readings.get(1)
        && best.width() > 1
        && rival.score(hints) == best.score(hints)
        && (best.rows_agree() || rival.width() == best.width())
    {
        return Err(reason!("{} and {} could both be its delimiter", shown(best), shown(rival))
            .set("delimiter", r#"set delimiter="…""#));
    }
    Ok(readings.swap_remove(0))
}

impl<'a> DelimiterTrial<'a> {
    fn new(sample: &'a [u8], delimiter: u8, hints: &HeaderHints) -> Self {
        let grid = Grid::new(sample, CsvDialect { delimiter, quote: hints.options.quote });
        let whole_rows = grid.rows.len().saturating_sub((!hints.complete || grid.unclosed).into());
        let (mut rows, mut after_blank) = (Vec::new(), false);
        for row in &grid.rows[..whole_rows] {
            if grid.is_blank(row) {
                after_blank = true;
                continue;
            }
            rows.push(SampleRow {
                row: *row,
                line: hints.first_line + u64::from(row.line),
                cells: grid.texts(row, MAX_COLUMNS + 1),
                after_blank: std::mem::take(&mut after_blank),
            });
            if rows.len() == SAMPLE_ROWS {
                break;
            }
        }
        Self { grid, heading: Heading::new(rows, hints.options, hints.expected) }
    }

    /// Whether a space follows every delimiter, as in `sku, name`.
    pub fn is_spaced(&self) -> bool {
        let is_spaced = |sample: &SampleRow<RowBounds>, may_quote: bool| {
            let mut bounds =
                (1..sample.cells.len()).map(|cell| self.grid.bounds(&sample.row, cell));
            bounds.all(|(start, end)| {
                start == end
                    || self.grid.bytes[start] == b' '
                    || (may_quote && Some(self.grid.bytes[start]) == self.grid.dialect.quote)
            })
        };
        let has_text =
            |sample: &SampleRow<RowBounds>| sample.cells[1..].iter().any(|cell| !cell.is_empty());
        let first = &self.rows[self.header.start];
        has_text(first)
            && is_spaced(first, false)
            && self.data().iter().all(|row| is_spaced(row, true))
    }

    /// Whether it only divides the amounts under one name, at their decimal comma.
    fn splits_one_column(&self) -> bool {
        let is_amount = |cells: &[String]| matches!(cells, [whole, cents] if numeric(whole) && cents.len() == 2 && cents.parse::<u8>().is_ok());
        self.grid.dialect.delimiter == b','
            && matches!(&self.rows[..], [name, amounts @ ..] if name.cells.len() == 1 && amounts.len() > 1 && amounts.iter().all(|row| is_amount(&row.cells)))
    }

    fn rows_agree(&self) -> bool {
        self.width() > 1 && self.usual_width().is_none_or(|width| width == self.width())
    }

    /// The last two are the number of rows that it divides alike, and whether it leaves cells whole.
    fn score(&self, hints: &HeaderHints) -> (usize, bool, bool, usize, bool) {
        let CsvDialect { delimiter, quote } = self.grid.dialect;
        let tabs_as_named = [delimiter, hints.usual_delimiter] == [b'\t'; 2] && self.width() > 1;
        let rows = if self.rows_agree() { &self.rows[..] } else { &[] };
        let alike = rows.iter().filter(|row| row.cells.len() == self.width());
        let is_decimal_mark = |row: &SampleRow<RowBounds>| {
            let is_digit = |c: char| c.is_ascii_digit();
            delimiter == b','
                && row
                    .cells
                    .array_windows()
                    .all(|[left, right]| left.ends_with(is_digit) && right.starts_with(is_digit))
        };
        let has_rival_quote = |cell: &String| {
            cell.as_bytes()
                .array_windows()
                .any(|[rival, next]| Some(*next) == quote && DELIMITERS.contains(rival))
        };
        let cuts_cells = alike.clone().all(is_decimal_mark)
            || alike.clone().take(20).flat_map(|row| &row.cells).any(has_rival_quote);
        (self.expected_found, self.rows_agree(), tabs_as_named, alike.count(), !cuts_cells)
    }
}
