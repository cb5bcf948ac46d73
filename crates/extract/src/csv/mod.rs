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
