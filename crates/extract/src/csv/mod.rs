//! Delimited text. `scan` classifies bytes; `cut` uses it to find safe places to cut the input,
//! and `split` to find the cells of each piece. `header` works out the layout; `parse` applies it.

mod cut;
mod extras;
mod header;
mod layout;
mod parse;
mod scan;
mod split;
mod standard;
mod stretch;
#[cfg(test)]
mod tests;

pub(crate) use cut::CsvChunk;
pub(crate) use layout::CsvLayout;
pub(crate) use scan::prefix_parity;

use siftload_core::{ErrorKind, Reason};

use self::split::Grid;

/// The characters that give delimited text its shape.
#[derive(Debug, Clone, Copy)]
struct CsvDialect {
    delimiter: u8,
    quote: Option<u8>,
}

/// Those that are looked for.
const DELIMITERS: &[u8] = b",;\t|";

/// A row is judged by this much of the next.
const LOOKAHEAD: usize = 256;

impl CsvDialect {
    /// The trimmed cells of a line, or none if it is blank.
    fn cells_of(self, line: &[u8]) -> Vec<String> {
        let grid = Grid::new(line, self);
        let row = grid.rows.first().filter(|row| !grid.is_blank(row));
        row.map(|row| grid.texts(row, usize::MAX)).unwrap_or_default()
    }

    /// Whether some lines end in a blank one, and perhaps titles after it. If all are titles,
    /// that depends on the lines `before`.
    fn ends_in_gap(self, mut lines: &[u8], before: bool) -> bool {
        let is_text = |byte: &u8| *byte > b' ' && Some(*byte) != self.quote;
        while let [rest @ .., b'\r', b'\n'] | [rest @ .., b'\r' | b'\n'] = lines {
            let line;
            (lines, line) =
                rest.split_at(memchr::memrchr2(b'\r', b'\n', rest).map_or(0, |end| end + 1));
            let (mut is_quoted, mut may_open) = (false, true);
            let ends_cell = |&byte: &u8| {
                let toggles = Some(byte) == self.quote && (is_quoted || may_open);
                (is_quoted, may_open) = (is_quoted != toggles, toggles || byte == self.delimiter);
                byte == self.delimiter && !is_quoted
            };
            let mut filled = line.split(ends_cell).filter(|cell| cell.iter().any(is_text));
            match (filled.next(), filled.next()) {
                (Some(_), None) => {}
                (first, _) => return first.is_none(),
            }
        }
        before
    }
}

fn stray_quote(cell: &[u8], cause: &'static str, advice: &'static str) -> Reason {
    match memchr::memmem::find(cell, br#"\""#) {
        Some(_) => ErrorKind::BadRow
            .because(cause)
            .set("escape", r#"if a backslash escapes quotes, set escape="\""#),
        None => ErrorKind::BadRow.because(cause).set("quote", advice),
    }
}
