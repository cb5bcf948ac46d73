//! What a load did.

use serde::{Deserialize, Serialize};

/// Each input row is counted once: `rows = inserted + updated + unchanged + deleted - removed +
/// duplicates + rejected`. Of several for one table row, the first stands for their joint effect.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// The number of rows that reached the load.
    pub rows: u64,
    /// The rows that are new.
    pub inserted: u64,
    /// Those that have other values now.
    pub updated: u64,
    /// The input rows that left the table as it was.
    pub unchanged: u64,
    /// The rows that are gone or, in a history, closed for good.
    pub deleted: u64,
    /// Those of the deleted that no input row named.
    pub removed: u64,
    /// The input rows that were for the same table row as an earlier one.
    pub duplicates: u64,
    /// The input rows that were refused.
    pub rejected: u64,
    /// The input rows, among the others, that were older than the stored row.
    pub stale: u64,
    /// The input rows, among the unchanged, that came in a late delivery, or whose parent was not loaded.
    pub withheld: u64,
    /// The values in CSV that have got an apostrophe, so that no spreadsheet runs them.
    pub guarded: u64,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.rows += other.rows;
        self.inserted += other.inserted;
        self.updated += other.updated;
        self.unchanged += other.unchanged;
        self.deleted += other.deleted;
        self.removed += other.removed;
        self.duplicates += other.duplicates;
        self.rejected += other.rejected;
        self.stale += other.stale;
        self.withheld += other.withheld;
        self.guarded += other.guarded;
    }
}

impl Counts {
    pub(crate) fn withhold(&mut self, rows: usize) {
        self.withheld += rows as u64;
        self.unchanged += rows as u64;
    }
}

/// What happens to a row of the table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    /// The row is added to the table.
    Insert,
    /// It gets other values.
    Update,
    /// The row is removed from the table.
    Delete,
}

/// One of the first changes of its kind, which a dry run shows.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sample {
    /// What happens to the row.
    pub change: Change,
    /// The key's columns, and those that change.
    pub cells: Vec<SampleCell>,
}

/// One column of a [`Sample`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SampleCell {
    /// The name of its column.
    pub column: String,
    /// The value that the table had.
    pub old: Option<String>,
    /// The value that the table gets.
    pub new: Option<String>,
}

/// The samples of each kind.
pub(crate) const SAMPLES: usize = 3;

/// What a load did, or would do.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Report {
    /// Its rows by outcome.
    #[serde(flatten)]
    pub counts: Counts,
    /// In a dry run, the first changes of each kind.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<Sample>,
    /// What its user may want to know.
    #[serde(skip)]
    pub notes: Vec<String>,
}
