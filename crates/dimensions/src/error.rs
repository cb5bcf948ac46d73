use std::fmt;

use siftload_core::{LocatedError, Location};

use crate::Value;

/// A fault in the declaration of one value. The caller knows where that value was written.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    /// The value, as [`Declarations::add`](crate::Declarations::add) returned it.
    pub value: Value,
    /// What is wrong, as a clause of a message.
    pub reason: String,
}

/// The faults of a set of declarations, in their order. There is at least one.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct Problems(pub Vec<Problem>);

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reasons: Vec<&str> = self.0.iter().map(|problem| problem.reason.as_str()).collect();
        f.write_str(&reasons.join("; "))
    }
}

/// Why a dimension cannot be loaded or changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DimensionError {
    /// A dimension file is wrong at these places.
    #[error("{}", .0.iter().map(|(place, reason)| format!("{place}: {reason}")).collect::<Vec<_>>().join("\n"))]
    Declared(Vec<(Location, String)>),
    /// A row of a dimension's table could not be read.
    #[error(transparent)]
    Row(#[from] LocatedError),
    /// A declaration contradicts the saved ids.
    #[error("{}", .0.reason)]
    Conflict(Problem),
    /// The saved state cannot be read.
    #[error("line {line}: {reason}")]
    State {
        /// The line of the journal.
        line: usize,
        /// What is wrong with it.
        reason: String,
    },
    /// A change that would break the dimension.
    #[error("{0}")]
    Refused(String),
}

impl DimensionError {
    /// Returns the error for one fault at a place in a file.
    pub fn at(place: Location, reason: impl Into<String>) -> Self {
        Self::Declared(vec![(place, reason.into())])
    }
}
