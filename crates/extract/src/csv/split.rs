//! Finds the rows and cells of a piece of text.

use std::borrow::Cow;

use fearless_simd::{Level, Simd, dispatch};

use super::CsvDialect;
use super::scan::{BLOCK, BlockScanner, count_below};

#[derive(Debug, Clone, Copy)]
pub(super) struct RowBounds {
    /// The number of its first cell, counting all the cells of the text.
    pub first_cell: u32,
    pub cells: u32,
    /// Its bytes, without the line end.
    pub start: u32,
    pub end: u32,
    /// The lines before it.
    pub line: u32,
}

#[derive(Debug)]
pub(super) struct Grid<'a> {
    pub bytes: &'a [u8],
    pub dialect: CsvDialect,
    pub rows: Vec<RowBounds>,
    /// Where each cell starts, and where one more would.
    pub starts: Vec<u32>,
    /// The numbers of the quoted cells that need more than their outer quotes taken off.
    pub escaped: Vec<u32>,
    /// The last row ends inside quotes.
    pub unclosed: bool,
}

impl<'a> Grid<'a> {
    pub fn new(bytes: &'a [u8], dialect: CsvDialect) -> Self {
        let mut grid = Self {
            bytes,
            dialect,
            rows: Vec::new(),
            starts: Vec::new(),
            escaped: Vec::new(),
            unclosed: false,
        };
        dispatch!(Level::new(), simd => grid.split(simd));
        grid
    }

    #[inline(always)]
    fn split<S: Simd>(&mut self, simd: S) {
        let mut scanner = BlockScanner::new(self.dialect);
        let (mut starts, mut row_ends) = (Vec::with_capacity(self.bytes.len() / 8), Vec::new());
        let (mut lines, mut cells) = (0, 0);
        starts.push(0);
        for offset in (0..self.bytes.len()).step_by(BLOCK) {
            let marks = scanner.block(simd, &self.bytes[offset..]);
            for at in SetBits(marks.after_quote) {
                self.escaped.push(cells + count_below(marks.cell_ends, at));
            }
            // The cells and the lines up to each row's end.
            let through =
                |ends: u64, at: u32| (ends & (u64::MAX >> 63_u32.saturating_sub(at))).count_ones();
            push_each::<1, _>(&mut row_ends, marks.row_ends, |at| {
                (cells + through(marks.cell_ends, at), lines + through(marks.line_ends, at))
            });
            push_each::<8, _>(&mut starts, marks.cell_ends, |at| offset as u32 + at + 1);
            cells += marks.cell_ends.count_ones();
            lines += marks.line_ends.count_ones();
        }
        let last_start = row_ends.last().map_or(0, |&(cells, _)| starts[cells as usize]);
        if (last_start as usize) < self.bytes.len() {
            starts.push(self.bytes.len() as u32 + 1);
            row_ends.push((cells + 1, lines));
        }
        let mut before = (0, 0);
        let rows = row_ends.into_iter().map(|through| {
            let (first_cell, line) = std::mem::replace(&mut before, through);
            let (start, end) = (starts[first_cell as usize], starts[through.0 as usize] - 1);
            let crlf = end > start && self.bytes[end as usize - 1] == b'\r';
            RowBounds {
                first_cell,
                cells: through.0 - first_cell,
                start,
                end: end - u32::from(crlf),
                line,
            }
        });
        self.rows = rows.collect();
        self.starts = starts;
        self.escaped.dedup();
        self.unclosed = scanner.in_quotes();
    }

    /// The bytes of a cell, quotes included.
    #[inline(always)]
    pub fn bounds(&self, row: &RowBounds, column: usize) -> (usize, usize) {
        let cell = row.first_cell as usize + column;
        (self.starts[cell] as usize, (self.starts[cell + 1] - 1).min(row.end) as usize)
    }

    pub fn raw_row(&self, row: &RowBounds) -> &'a [u8] {
        &self.bytes[row.start as usize..row.end as usize]
    }

    /// The content of a cell. `Err` holds a cell that goes on after its closing quote.
    pub fn cell(&self, row: &RowBounds, column: usize) -> Result<Cow<'a, [u8]>, &'a [u8]> {
        let (start, end) = self.bounds(row, column);
        let raw = &self.bytes[start..end];
        let Some(quote) = self.dialect.quote.filter(|quote| raw.first() == Some(quote)) else {
            return Ok(raw.into());
        };
        let (mut content, mut rest) = (Vec::new(), &raw[1..]);
        loop {
            let at = memchr::memchr(quote, rest).ok_or(raw)?;
            match &rest[at + 1..] {
                [next, after @ ..] if *next == quote => {
                    content.reserve(rest.len());
                    content.extend_from_slice(&rest[..=at]);
                    rest = after;
                }
                after if !after.trim_ascii().is_empty() => return Err(raw),
                _ if content.is_empty() => return Ok(rest[..at].into()),
                _ => {
                    content.extend_from_slice(&rest[..at]);
                    return Ok(content.into());
                }
            }
        }
    }

    /// The content of a row's first cells, trimmed.
    pub fn texts(&self, row: &RowBounds, most: usize) -> Vec<String> {
        let cells = (0..most.min(row.cells as usize)).map(|column| self.cell(row, column));
        cells
            .map(|cell| String::from_utf8_lossy(&cell.unwrap_or_else(Into::into)).trim().into())
            .collect()
    }

    pub fn is_blank_cell(&self, row: &RowBounds, column: usize) -> bool {
        // Old DOS programs end a file with Ctrl-Z.
        self.cell(row, column).is_ok_and(|cell| matches!(cell.trim_ascii(), b"" | b"\x1a"))
    }

    #[inline]
    pub fn is_blank(&self, row: &RowBounds) -> bool {
        let plain = |byte: u8| {
            byte > b' ' && byte != self.dialect.delimiter && Some(byte) != self.dialect.quote
        };
        match *self.raw_row(row) {
            [first, ..] if plain(first) => false,
            [_, second, ..] if plain(second) => false,
            _ => (0..row.cells as usize).all(|column| self.is_blank_cell(row, column)),
        }
    }
}

/// Pushes an item for each set bit. It writes `N` at a time and drops the surplus, which beats a
/// branch for each bit.
#[inline(always)]
fn push_each<const N: usize, T: Copy + Default>(
    items: &mut Vec<T>,
    mut bits: u64,
    item: impl Fn(u32) -> T,
) {
    let end = items.len() + bits.count_ones() as usize;
    loop {
        let mut several = [T::default(); N];
        for one in &mut several {
            *one = item(bits.trailing_zeros());
            bits &= bits.wrapping_sub(1);
        }
        items.extend_from_slice(&several);
        if bits == 0 {
            return items.truncate(end);
        }
    }
}

/// The places of the set bits, lowest first.
struct SetBits(u64);

impl Iterator for SetBits {
    type Item = u32;

    #[inline(always)]
    fn next(&mut self) -> Option<u32> {
        let at = (self.0 != 0).then(|| self.0.trailing_zeros())?;
        self.0 &= self.0 - 1;
        Some(at)
    }
}
