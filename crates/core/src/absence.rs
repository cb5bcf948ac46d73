//! The flags of a value that its record does not have at all, which is not the same as a null.
//!
//! They are held in a column of `u8` beside the values, in which 0 is a value that is there. A
//! value that is computed from others has the flags of all of them.

/// A stored value is to stay.
pub const KEEP: u8 = 1;
/// Nobody has said what it means, so that depends on the rest of the file.
pub const UNDECIDED: u8 = 2;
/// A default stands in for it, so it is absent although it is not null.
pub const FILLED: u8 = 4;
/// A detail has no elements. That means no rows, unless the whole file has none.
pub const UNLISTED: u8 = 8;

/// The key in the metadata of an Arrow field whose nulls may stand for absent values.
pub const MARK: &str = "siftload.may-be-absent";
