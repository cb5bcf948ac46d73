//! What a run did. It serialises to the command's `--json`.

use serde::Serialize;
use siftload_loader::{LoadOptions, Mode, Report};
use siftload_matcher::{Counts, Frequent};

/// The counts of a run: `read = filtered + rejected + kept`.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Summary {
    /// The records in the sources. Blank rows and headers are not records.
    pub read: u64,
    /// Those that a filter dropped.
    pub filtered: u64,
    /// Those that were set aside for an error, from all loads or from one.
    pub rejected: u64,
    /// Those that passed every step.
    pub kept: u64,
    /// One for each match step.
    pub matches: Vec<MatchSummary>,
    /// One for each dimension.
    pub dimensions: Vec<DimensionSummary>,
    /// One for each load.
    pub loads: Vec<LoadSummary>,
    /// The file of the rejects, if the pipeline has one.
    pub rejects_to: Option<String>,
    /// The earliest reject.
    pub first_reject: Option<String>,
    /// What was decided about the input that its user may want to know.
    pub notes: Vec<String>,
    /// Nothing was written.
    pub dry_run: bool,
}

/// How one match step fared.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct MatchSummary {
    /// Its field, or its fields with commas between.
    pub field: String,
    /// Its dimension, or its dimensions with commas between.
    pub dimension: String,
    /// Its values by outcome.
    #[serde(flatten)]
    pub counts: Counts,
    /// The most frequent values that did not match.
    pub top_unmatched: Vec<Frequent>,
    /// False if there were so many different ones that their counts are lower bounds.
    pub top_is_exact: bool,
}

/// What became of one dimension.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct DimensionSummary {
    /// Its name.
    pub name: String,
    /// Its values now.
    pub values: usize,
    /// Those that this run generated.
    pub new_values: usize,
    /// Generated spellings that a declared one now displaces.
    pub replaced: Vec<Replaced>,
}

/// A spelling that gets another id than it used to.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Replaced {
    /// The spelling.
    pub value: String,
    /// The generated id.
    pub old_id: i64,
    /// The declared id.
    pub new_id: i64,
}

/// What one load did.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct LoadSummary {
    /// Its table.
    pub to: String,
    /// Its mode.
    pub mode: Mode,
    /// Its counts, and in a dry run its samples.
    #[serde(flatten)]
    pub report: Report,
}

impl LoadSummary {
    pub(crate) fn new(options: &LoadOptions, report: Report) -> Self {
        Self { to: options.to.to_string(), mode: options.mode, report }
    }
}
