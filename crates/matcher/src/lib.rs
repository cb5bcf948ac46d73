//! Matches Arrow arrays to the ids of dimension values. It does no I/O.
//!
//! ```
//! use arrow::array::{Int64Array, StringArray};
//! use siftload_matcher::Matcher;
//!
//! let brands = Matcher::from_spellings([(1, "Acme"), (1, "Acme Corp"), (2, "Bolt")])?;
//! let ids = brands.ids(&StringArray::from(vec![" ACME  corp", "Bolt", "Zeta"]))?;
//! assert_eq!(*ids, Int64Array::from(vec![Some(1), Some(2), None]));
//! # Ok::<(), siftload_matcher::MatchError>(())
//! ```
//!
//! Input may be `Utf8`, `LargeUtf8`, `Utf8View`, numbers or dates, a dictionary of those, or a list
//! of any of them. For trees, ranges and saved ids, build a [`Dimension`](dimensions::Dimension)
//! and pass it to [`Matcher::new`].
//!
//! [`MatchOptions`] apply in up to three phases, of which only the second needs the batches in order:
//!
//! 1. [`Lookup::new`] looks a batch up in a frozen matcher, on any thread.
//! 2. [`grow`] gives ids to what was not found, one record after another.
//! 3. [`Lookup::finish`] builds the columns, and lists what did not match.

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
pub use grow::{Growing, GrowingStep, grow};
pub use lookup::{Input, Lookup};
pub use matcher::{Matcher, Outcome, Query, Shadowed};
pub use matches::{Assigned, Counts, Label, Matches, Miss, Misses, Reason, union};
pub use options::{MatchOptions, Unmatched};
pub use siftload_dimensions as dimensions;
pub use tally::{Frequent, Tally};
