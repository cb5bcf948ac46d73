#![doc = include_str!("../README.md")]

mod error;
mod grow;
mod hit;
mod index;
mod items;
mod lookup;
mod matcher;
mod matches;
mod options;
mod paths;
mod ranges;
mod scan;
mod table;
mod tally;

pub use error::MatchError;
pub use grow::{GrowingMatcher, GrowingStep, grow};
pub use lookup::{Input, Lookup};
pub use matcher::{Matcher, Outcome, Query, Shadowed};
pub use matches::{AssignedValues, Label, MatchCounts, Matches, Miss, MissReason, Misses, union};
pub use options::{MatchOptions, Unmatched};
pub use siftload_dimensions as dimensions;
pub use tally::{FrequentMiss, MissTally};
