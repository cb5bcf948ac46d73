//! Rows among the data that are not records: repeated headers and totals.

use siftload_core::names;

use super::Layout;
use super::split::{Grid, Row};
use crate::asides::Totals;

impl Layout {
    /// Files that were joined end to end repeat their header. With one column it may be a value.
    #[inline]
    pub(super) fn is_header(&self, grid: &Grid, row: &Row) -> bool {
        if self.header().len() < 2 || row.cells as usize != self.header().len() {
            return false;
        }
        // The length of the second cell rules out nearly every row without reading it.
        let (start, end) = grid.bounds(row, 1);
        if !matches!((end - start).checked_sub(self.header()[1].len()), Some(0..=4)) {
            return false;
        }
        let initial = self.header()[1].bytes().next().filter(u8::is_ascii_alphanumeric);
        let own = grid.bytes[start..end].iter().find(|byte| byte.is_ascii_alphanumeric());
        let is_named = |(column, name): (usize, &String)| {
            names::same(text(grid, row, column).trim_start_matches('\u{feff}').trim(), name)
        };
        initial.is_none_or(|initial| own.is_some_and(|own| own.eq_ignore_ascii_case(&initial)))
            && self.header().iter().enumerate().all(is_named)
    }

    /// The cell that labels a row of totals. `ends_table` is of what follows the grid.
    #[inline]
    pub(super) fn total_label(&self, grid: &Grid, row: &Row, ends_table: bool) -> Option<usize> {
        let is_empty = |cell: usize| {
            let (start, end) =
                if cell < row.cells as usize { grid.bounds(row, cell) } else { (0, 0) };
            end - start <= 2 && (start == end || grid.is_blank_cell(row, cell))
        };
        let (raw, has_gap) = (grid.raw_row(row), self.sums.telling.is_some_and(is_empty));
        let may_have_label = || raw.windows(5).any(|word| word.eq_ignore_ascii_case(b"total"));
        if !(Totals::may_open(raw) || (has_gap && may_have_label())) {
            return None;
        }
        let cells = (0..self.width.min(row.cells as usize))
            .map(|cell| text(grid, row, cell).trim().to_owned());
        self.sums.label(&Vec::from_iter(cells), || {
            let next = grid.starts[(row.first_cell + row.cells) as usize] as usize;
            let below = grid.bytes.get(next..).filter(|below| !below.is_empty());
            below.map_or(ends_table, |below| self.dialect.ends_table(below))
        })
    }
}

fn text(grid: &Grid, row: &Row, column: usize) -> String {
    String::from_utf8_lossy(&grid.cell(row, column).unwrap_or_else(Into::into)).into_owned()
}
