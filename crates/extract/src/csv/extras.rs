//! Rows among the data that are not records: further headers, totals and notes.

use siftload_core::{Reason, names};

use super::split::{Grid, RowBounds};
use super::{CsvChunk, CsvLayout, LOOKAHEAD};
use crate::non_records::{NonRecordVerdict, TotalDetector, has_digit, heads_numbers};

impl CsvLayout {
    /// Files that were joined end to end repeat their header. With one column it may be a value.
    #[inline]
    pub(super) fn is_header(&self, grid: &Grid, row: &RowBounds) -> bool {
        if self.header().len() < 2 || row.cells as usize != self.header().len() {
            return false;
        }
        // The length of the second cell rules out nearly every row without reading it.
        let (start, end) = grid.bounds(row, 1);
        if !matches!((end - start).checked_sub(self.header()[1].len()), Some(0..=4)) {
            return false;
        }
        let initial = self.header()[1].bytes().next().filter(u8::is_ascii_alphanumeric);
        let first_letter = grid.bytes[start..end].iter().find(|byte| byte.is_ascii_alphanumeric());
        let is_named = |(other, name): (&String, &String)| {
            names::same(other.trim_start_matches('\u{feff}').trim_start(), name)
        };
        initial.is_none_or(|initial| {
            first_letter.is_some_and(|byte| byte.eq_ignore_ascii_case(&initial))
        }) && grid.texts(row, usize::MAX).iter().zip(self.header()).all(is_named)
    }

    /// Why a row is the header of other columns, if it is.
    #[inline]
    pub(super) fn other_header(
        &self,
        grid: &Grid,
        row: &RowBounds,
        piece: &CsvChunk,
        gap: &mut GapFinder,
    ) -> Option<Reason> {
        let (headers, (start, end)) = (self.headers.as_ref()?, grid.bounds(row, 0));
        let first = match &grid.bytes[start..end] {
            [quote, inner @ .., _] if Some(*quote) == self.dialect.quote => inner,
            plain => plain,
        };
        if headers.may_name(first)
            && let Some(reason) = headers.shuffled(&grid.texts(row, usize::MAX))
        {
            return Some(reason);
        }
        let filled = (0..row.cells as usize).filter(|&cell| !grid.is_blank_cell(row, cell));
        if has_digit(grid.raw_row(row))
            || !has_digit(Self::text_below(grid, row, piece))
            || filled.take(2).count() < 2
            || !gap.is_above(grid, row)
        {
            return None;
        }
        let cells = grid.texts(row, usize::MAX);
        headers.of_other_table(&cells, piece.first_line + u64::from(row.line)).filter(|_| {
            heads_numbers(&cells, &self.dialect.cells_of(Self::text_below(grid, row, piece)))
        })
    }

    /// The next row, or its start.
    fn text_below<'a>(grid: &Grid<'a>, row: &RowBounds, piece: &'a CsvChunk) -> &'a [u8] {
        let next = grid.starts[(row.first_cell + row.cells) as usize] as usize;
        let within = grid.bytes.get(next..).filter(|below| !below.is_empty());
        let text = within.map_or(&piece.below[..], |text| &text[..text.len().min(LOOKAHEAD)]);
        &text[..memchr::memchr2(b'\r', b'\n', text).unwrap_or(text.len())]
    }

    /// What becomes of a row that is a total or a note.
    #[inline]
    pub(super) fn aside(
        &self,
        grid: &Grid,
        row: &RowBounds,
        piece: &CsvChunk,
        gap: &mut GapFinder,
    ) -> Option<NonRecordVerdict> {
        let starts = &grid.starts[row.first_cell as usize..][..=row.cells as usize];
        // An empty cell takes at most two quotes and CRLF.
        let is_filled = |cell: usize| {
            cell < starts.len() - 1
                && (starts[cell + 1] - starts[cell] > 4
                    || grid.bytes.get(starts[cell] as usize).is_some_and(u8::is_ascii_alphanumeric))
        };
        let line = piece.first_line + u64::from(row.line);
        if self.non_records.is_plain(grid.raw_row(row), line, is_filled) {
            return None;
        }
        self.judge(grid, row, piece, gap)
    }

    #[inline(never)]
    fn judge(
        &self,
        grid: &Grid,
        row: &RowBounds,
        piece: &CsvChunk,
        gap: &mut GapFinder,
    ) -> Option<NonRecordVerdict> {
        let is_empty = |cell: usize| {
            let (start, end) =
                if cell < row.cells as usize { grid.bounds(row, cell) } else { (0, 0) };
            end - start <= 2 && (start == end || grid.is_blank_cell(row, cell))
        };
        let line = piece.first_line + u64::from(row.line);
        if !self.non_records.may_be(grid.raw_row(row), line, is_empty) {
            return None;
        }
        let ends_table = || {
            let below = self.dialect.cells_of(Self::text_below(grid, row, piece));
            TotalDetector::ends_table(below.iter().map(String::as_str))
        };
        self.non_records.judge(
            &grid.texts(row, self.width),
            line,
            || gap.is_above(grid, row),
            ends_table,
        )
    }
}

/// Whether a gap stands above the rows of a piece, asked in their order. No line is looked at twice.
pub(super) struct GapFinder {
    seen: usize,
    is_open: bool,
}

impl GapFinder {
    pub fn new(piece: &CsvChunk) -> Self {
        Self { seen: 0, is_open: piece.follows_gap }
    }

    fn is_above(&mut self, grid: &Grid, row: &RowBounds) -> bool {
        let from = std::mem::replace(&mut self.seen, row.start as usize);
        self.is_open = grid.dialect.ends_in_gap(&grid.bytes[from..self.seen], self.is_open);
        self.is_open
    }
}
