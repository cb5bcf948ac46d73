//! Rows among the data that are not records: repeated headers and totals.

use siftload_core::names;

use super::Layout;
use super::split::{Grid, Row};
use crate::asides::is_total;

/// The first three letters of the labels, which rule out nearly every row.
const OPENINGS: [[u8; 3]; 7] = [*b"tot", *b"gra", *b"sub", *b"sou", *b"sum", *b"zwi", *b"ges"];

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

    /// The cell that labels a row of totals. `ends_block` says whether a blank row follows the grid.
    #[inline]
    pub(super) fn total_label(&self, grid: &Grid, row: &Row, ends_block: bool) -> Option<usize> {
        let raw = grid.raw_row(row);
        let start = raw.iter().position(u8::is_ascii_alphanumeric)?;
        let opening = raw[start..].first_chunk::<3>()?.map(|byte| byte | 0x20);
        if !OPENINGS.contains(&opening) {
            return None;
        }
        let cells = self.named.cells.iter().copied().filter(|&cell| cell < row.cells as usize);
        let mut filled = cells.filter(|&cell| !grid.is_blank_cell(row, cell));
        let next = grid.starts[(row.first_cell + row.cells) as usize] as usize;
        let below = grid.bytes.get(next..).filter(|below| !below.is_empty());
        let ends_block = below.map_or(ends_block, |below| self.dialect.starts_blank(below));
        let texts = filled.clone().map(|cell| text(grid, row, cell));
        let is_total = is_total(texts, self.named.cells.len(), ends_block);
        filled.next().filter(|_| is_total)
    }
}

fn text(grid: &Grid, row: &Row, column: usize) -> String {
    String::from_utf8_lossy(&grid.cell(row, column).unwrap_or_else(Into::into)).into_owned()
}

#[test]
fn every_label_has_its_opening() {
    let is_listed =
        |label: &&str| OPENINGS.iter().any(|opening| label.as_bytes().starts_with(opening));
    assert!(crate::asides::TOTAL_LABELS.iter().all(is_listed));
}
