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

/// The characters that give delimited text its shape.
#[derive(Debug, Clone, Copy)]
struct Dialect {
    delimiter: u8,
    quote: Option<u8>,
}

/// A row with nothing in this many bytes is taken for a blank one, by the row above it.
const LOOKAHEAD: usize = 256;

impl Dialect {
    /// Whether some text is empty, or starts with a row that is.
    fn starts_blank(self, text: &[u8]) -> bool {
        let is_filler = |byte: u8| {
            matches!(byte, b' ' | 0x1a) || byte == self.delimiter || Some(byte) == self.quote
        };
        let first = text.iter().take(LOOKAHEAD).find(|&&byte| !is_filler(byte));
        matches!(first, None | Some(b'\r' | b'\n'))
    }
}
