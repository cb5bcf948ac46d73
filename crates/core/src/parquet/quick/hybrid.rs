//! Reads Parquet's mix of repeated and bit-packed runs, and unpacks only what is asked for.

use std::ops::Range;

pub(super) struct Runs<'a> {
    bytes: &'a [u8],
    width: usize,
    /// Where the next run starts.
    next: usize,
    run: Run,
}

/// A repeated run has a value and takes no bits, and a packed one has no value.
#[derive(Default)]
struct Run {
    places: Range<usize>,
    value: u32,
    start: usize,
    width: usize,
}

impl<'a> Runs<'a> {
    /// `width` is the bits of one value.
    pub fn new(bytes: &'a [u8], width: u8) -> Option<Self> {
        (width <= 32).then(|| Self { bytes, width: width.into(), next: 0, run: Run::default() })
    }

    /// Whether its first run alone gives this value to so many places.
    pub fn starts_with(&mut self, value: u32, count: usize) -> bool {
        self.get(0) == Some(value) && self.run.width == 0 && self.run.places.end >= count
    }

    /// The value at a place, which is not before the last one that was asked for.
    #[inline]
    pub fn get(&mut self, place: usize) -> Option<u32> {
        while place >= self.run.places.end {
            self.advance()?;
        }
        let Run { places, value, start, width } = &self.run;
        let bit = (place - places.start) * width;
        Some(value | (word(self.bytes, start + bit / 8) >> (bit % 8) & ((1 << width) - 1)) as u32)
    }

    fn advance(&mut self) -> Option<()> {
        let (header, digits) = crate::parquet::varint(self.bytes.get(self.next..)?)?;
        let (count, start) = (usize::try_from(header / 2).ok()?, self.next + digits);
        let left = self.bytes.len() - start;
        let (count, value, width, size) = if header % 2 == 0 {
            let size = Some(self.width.div_ceil(8)).filter(|&size| size <= left)?;
            (count, (word(self.bytes, start) & ((1 << (8 * size)) - 1)) as u32, 0, size)
        } else {
            // Some writers do not pad the last run.
            let there = (left * 8).checked_div(self.width).unwrap_or(usize::MAX);
            (there.min(count.checked_mul(8)?), 0, self.width, count.checked_mul(self.width)?)
        };
        let first = self.run.places.end;
        self.run = Run { places: first..first.checked_add(count)?, value, start, width };
        self.next = start.checked_add(size)?;
        // The library takes an empty run for the end.
        (count > 0).then_some(())
    }
}

/// Eight bytes, with zeros for any past the end.
#[inline]
fn word(bytes: &[u8], at: usize) -> u64 {
    let padded = || std::array::from_fn(|byte| bytes.get(at + byte).copied().unwrap_or(0));
    u64::from_le_bytes(
        bytes.get(at..).and_then(<[u8]>::first_chunk).copied().unwrap_or_else(padded),
    )
}
