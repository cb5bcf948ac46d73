#![doc = include_str!("../README.md")]

mod assigned;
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
mod similar;
mod suggest;
mod table;
mod tally;

pub use assigned::{AssignedValues, Label, union};
pub use error::MatchError;
pub use grow::{GrowingMatcher, GrowingStep, grow};
pub use lookup::{Input, Lookup};
pub use matcher::{Matcher, Outcome, Query, Shadowed};
pub use matches::{MatchCounts, Matches, Miss, MissReason, Misses};
pub use options::{MatchOptions, Unmatched};
pub use siftload_dimensions as dimensions;
pub use suggest::{Suggester, Suggestion, group_spellings};
pub use tally::{FrequentMiss, MissTally};
