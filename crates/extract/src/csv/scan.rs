//! Classifies 64 bytes at a time. A quote opens only at the start of a cell.

use fearless_simd::prelude::*;
use fearless_simd::u8x64;

use super::CsvDialect;

pub(super) const BLOCK: usize = 64;

/// One bit for each byte of a block.
#[derive(Debug, Clone, Copy)]
pub(super) struct BlockMasks {
    /// Delimiters and row ends.
    pub cell_ends: u64,
    /// Line ends outside quotes.
    pub row_ends: u64,
    /// Every LF, and every CR that no LF follows.
    pub line_ends: u64,
    /// Bytes that follow a closing quote within their cell, such as the second half of `""`.
    pub after_quote: u64,
}

/// The state that one block hands to the next. It starts at the start of a row.
#[derive(Debug, Clone)]
pub(super) struct BlockScanner {
    dialect: CsvDialect,
    /// All ones inside quotes, else zero.
    inside: u64,
    /// 1 if a quote in the next byte would open.
    may_open: u64,
    /// 1 if the last byte was a closing quote.
    closed: u64,
}

impl BlockScanner {
    pub fn new(dialect: CsvDialect) -> Self {
        Self { dialect, inside: 0, may_open: 1, closed: 0 }
    }

    pub fn in_quotes(&self) -> bool {
        self.inside != 0
    }

    /// Classifies the first block of `bytes`, which must be longer than a block or end the input.
    #[inline(always)]
    pub fn block<S: Simd>(&mut self, simd: S, bytes: &[u8]) -> BlockMasks {
        if let Some(block) = bytes.first_chunk::<BLOCK>() {
            return self.classify(simd, block, bytes.get(BLOCK) == Some(&b'\n'));
        }
        // No delimiter or quote is outside ASCII.
        let mut block = [0xff; BLOCK];
        block[..bytes.len()].copy_from_slice(bytes);
        let marks = self.classify(simd, &block, false);
        BlockMasks { after_quote: marks.after_quote & ((1 << bytes.len()) - 1), ..marks }
    }

    #[inline(always)]
    fn classify<S: Simd>(
        &mut self,
        simd: S,
        block: &[u8; BLOCK],
        feed_follows: bool,
    ) -> BlockMasks {
        let bytes = u8x64::from_slice(simd, block);
        let delimiters = bytes.simd_eq(self.dialect.delimiter).to_bitmask();
        let feeds = bytes.simd_eq(b'\n').to_bitmask();
        let returns = bytes.simd_eq(b'\r').to_bitmask();
        let mut quotes = match self.dialect.quote {
            Some(quote) => bytes.simd_eq(quote).to_bitmask(),
            None => 0,
        };
        let boundaries = delimiters | feeds | returns;

        // Assume that every quote counts. The first that would then open in the middle of a cell
        // is an inch mark: take it out and look again.
        let (inside, closers) = loop {
            let inside = prefix_parity(quotes) ^ self.inside;
            let closers = quotes & !inside;
            let strays = quotes & inside & !((boundaries | closers) << 1 | self.may_open);
            if strays == 0 {
                break (inside, closers);
            }
            quotes ^= strays & strays.wrapping_neg();
        };

        let after_quote = (closers << 1 | self.closed) & !boundaries;
        self.inside = (inside >> 63).wrapping_neg();
        self.may_open = (boundaries | closers) >> 63;
        self.closed = closers >> 63;

        let line_ends = feeds | (returns & !(feeds >> 1 | u64::from(feed_follows) << 63));
        let row_ends = line_ends & !inside;
        BlockMasks {
            cell_ends: (delimiters & !inside) | row_ends,
            row_ends,
            line_ends,
            after_quote,
        }
    }
}

/// Sets each bit that has an odd number of set bits at or below it.
#[inline(always)]
pub(crate) fn prefix_parity(mut bits: u64) -> u64 {
    for shift in [1, 2, 4, 8, 16, 32] {
        bits ^= bits << shift;
    }
    bits
}

/// The set bits of `bits` below bit `at`.
#[inline(always)]
pub(super) fn count_below(bits: u64, at: u32) -> u32 {
    (bits & ((1 << at) - 1)).count_ones()
}
