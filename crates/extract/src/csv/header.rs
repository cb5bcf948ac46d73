//! Finds the delimiter and the header row in a sample from the top of a file.

use std::ops::Deref;

use siftload_core::{Reason, reason};

use super::CsvDialect;
use super::split::{Grid, RowBounds};
use crate::CsvOptions;
use crate::heading::{Heading, SAMPLE_ROWS, SampleRow};
use crate::limits::MAX_COLUMNS;

/// The sample under one delimiter.
pub(super) struct DelimiterTrial<'a> {
    pub grid: Grid<'a>,
    heading: Heading<RowBounds>,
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
    // A guess may find a header among the rows under any delimiter, so it does not choose that.
    if hints.options.guesses && hints.delimiter.is_none() {
        let plain = find(
            sample,
            &HeaderHints {
                options: &CsvOptions { guesses: false, ..hints.options.clone() },
                ..*hints
            },
        );
        if let Ok(plain) = plain {
            return find(
                sample,
                &HeaderHints { delimiter: Some(plain.grid.dialect.delimiter), ..*hints },
            );
        }
    }
    let mut delimiters = vec![hints.delimiter.unwrap_or(hints.usual_delimiter)];
    if hints.delimiter.is_none() {
        let possible =
            |byte: &&u8| **byte != hints.usual_delimiter && Some(**byte) != hints.options.quote;
        delimiters.extend(b",;\t|".iter().filter(possible).filter(|&&byte| sample.contains(&byte)));
    }
    let mut readings: Vec<_> = delimiters
        .into_iter()
        .map(|delimiter| DelimiterTrial::new(sample, delimiter, hints))
        .collect();
    readings.sort_by_key(|reading| std::cmp::Reverse((reading.score(hints), reading.width())));
    let best = &readings[0];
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
    if best.width() == 1
        && best.expected_found == 0
        && hints.options.skip.is_none()
        && hints.delimiter.is_none()
        && let Some(table) = readings.iter().find(|reading| reading.is_table_below_header())
    {
        return Err(reason!(
            "the first row has one cell, and {} divides all the rows below it",
            shown(table)
        )
        .set(
            "skip",
            format!(
                r#"set skip="{}" if it is a title, or skip="0" if it is the header"#,
                table.rows[table.header + 1].row.line
            ),
        ));
    }
    best.check_title(best.rows.get(best.header).map_or(0, |header| header.row.line.into()))?;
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
        has_text(&self.rows[self.header])
            && is_spaced(&self.rows[self.header], false)
            && self.data().iter().all(|row| is_spaced(row, true))
    }

    fn rows_agree(&self) -> bool {
        self.width() > 1 && self.usual_width().is_none_or(|width| width == self.width())
    }

    fn score(&self, hints: &HeaderHints) -> (usize, bool, bool) {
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
