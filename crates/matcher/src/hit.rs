use arrow::buffer::BooleanBuffer;
use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};
use siftload_dimensions::Value;

/// The result for one text in 32 bits: a value, a set of values kept elsewhere, or a reason.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Hit(u32);

impl Hit {
    const SEVERAL: u32 = 1 << 31;
    /// There is no text to match.
    pub const EMPTY: Self = Self(u32::MAX);
    pub const MISS: Self = Self(u32::MAX - 1);
    /// The text matches, but not under the record's ancestor.
    pub const OUTSIDE: Self = Self(u32::MAX - 2);
    pub const IGNORED: Self = Self(u32::MAX - 3);
    /// A new path would have to go under one of several values.
    pub const FORKED: Self = Self(u32::MAX - 4);
    /// Within the table only: the search must go on.
    pub const FURTHER: Self = Self(u32::MAX - 5);
    /// The quick path cannot tell; the full rules must.
    pub const UNSURE: Self = Self(u32::MAX - 6);

    #[inline]
    pub fn one(value: Value) -> Self {
        Self(value.0)
    }

    pub fn several(set: usize) -> Self {
        Self(Self::SEVERAL | set as u32)
    }

    #[inline]
    pub fn value(self) -> Option<Value> {
        (self.0 < Self::SEVERAL).then_some(Value(self.0))
    }

    #[inline]
    pub fn set(self) -> Option<usize> {
        (Self::SEVERAL..Self::UNSURE.0)
            .contains(&self.0)
            .then_some((self.0 ^ Self::SEVERAL) as usize)
    }

    /// Whether a larger dimension could make a match of it.
    #[inline]
    pub fn is_open(self) -> bool {
        (self == Self::MISS) | (self == Self::OUTSIDE)
    }

    /// An index into a dimension's values, which is out of bounds for anything but a value.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A bit for each hit that passes a test. Nearly all hits are plain values, and this finds the
/// others several times faster than a loop with a branch.
#[inline]
pub(crate) fn marks(hits: &[Hit], test: impl Fn(Hit) -> bool) -> BooleanBuffer {
    let (whole, rest) = hits.as_chunks::<64>();
    let mut last = [Hit::EMPTY; 64];
    last[..rest.len()].copy_from_slice(rest);
    let mut words = vec![0_u64; whole.len() + 1];
    dispatch!(Level::new(), simd => for (word, hits) in words.iter_mut().zip(whole.iter().chain([&last])) {
        *word = mark_group(simd, hits, &test).to_le();
    });
    BooleanBuffer::new(words.into(), 0, hits.len())
}

#[inline(always)]
pub(crate) fn mark_group<S: Simd>(simd: S, hits: &[Hit; 64], test: impl Fn(Hit) -> bool) -> u64 {
    let mut bytes = [0; 64];
    for (byte, &hit) in bytes.iter_mut().zip(hits) {
        *byte = u8::from(test(hit));
    }
    u8x64::from_slice(simd, &bytes).simd_eq(1).to_bitmask()
}
