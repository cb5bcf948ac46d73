use siftload_dimensions::Value;

/// The result for one text in 32 bits: a value, a set of values kept elsewhere, or a reason.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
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
    /// The quick path cannot tell; the full rules must.
    pub const UNSURE: Self = Self(u32::MAX - 5);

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
        self == Self::MISS || self == Self::OUTSIDE
    }

    /// An index into a dimension's values, which is out of bounds for anything but a value.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}
