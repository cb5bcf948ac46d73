//! Delimited text. `scan` classifies bytes; `cut` uses it to find safe places to cut the input,
//! and `split` to find the cells of each piece. `header` works out the layout; `parse` applies it.

mod cut;
mod extras;
mod header;
mod layout;
mod parse;
mod scan;
mod split;
#[cfg(test)]
mod tests;

pub(crate) use cut::Piece;
pub(crate) use layout::Layout;

use crate::asides::Totals;

/// The characters that give delimited text its shape.
#[derive(Debug, Clone, Copy)]
struct Dialect {
    delimiter: u8,
    quote: Option<u8>,
}

/// A row is judged by this much of the next.
const LOOKAHEAD: usize = 256;

impl Dialect {
    /// Whether some text is empty, or starts with a row that [ends a table](Totals::ends_table).
    fn ends_table(self, text: &[u8]) -> bool {
        let line = text[..text.len().min(LOOKAHEAD)].split(|byte| b"\r\n".contains(byte)).next();
        let line = String::from_utf8_lossy(line.unwrap_or_default());
        let is_filler = |c: char| {
            c.is_whitespace()
                || c == '\x1a'
                || self.quote.is_some_and(|quote| c == char::from(quote))
        };
        Totals::ends_table(
            line.split(char::from(self.delimiter)).map(|cell| cell.trim_matches(is_filler)),
        )
    }
}
