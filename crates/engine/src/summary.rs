//! What a run did. It serialises to the command's `--json`.

use serde::Serialize;
use siftload_core::Location;
use siftload_loader::{LoadOptions, Mode, Report};
use siftload_matcher::{FrequentMiss, MatchCounts};

/// The counts of a run: `read = filtered + rejected + kept`.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The records in the sources. Blank rows and headers are not records.
    pub read: u64,
    /// Those that a filter dropped.
    pub filtered: u64,
    /// Those that were set aside for an error, from all loads or from one.
    pub rejected: u64,
    /// Those that passed every step.
    pub kept: u64,
    /// The sources together, and then each step.
    pub steps: Vec<StepSummary>,
    /// The files that `skip-loaded` passed over.
    pub skipped_files: Vec<String>,
    /// The files that gave nothing but rejects, or no record that a source takes. They do not
    /// count as loaded.
    pub unloaded_files: Vec<String>,
    /// One for each lookup that some record has reached.
    pub lookups: Vec<LookupSummary>,
    /// One for each match step.
    pub matches: Vec<MatchSummary>,
    /// One for each dimension.
    pub dimensions: Vec<DimensionSummary>,
    /// One for each load.
    pub loads: Vec<LoadSummary>,
    /// The file of the rejects, if the pipeline has one.
    pub rejects_to: Option<String>,
    /// The message of the earliest reject.
    pub first_reject: Option<String>,
    /// The rejects by their cause, the most frequent first.
    pub reject_reasons: Vec<RejectReason>,
    /// What was decided about the input that its user may want to know.
    pub notes: Vec<String>,
    /// The input was read to its end, so the counts are whole.
    #[serde(skip)]
    pub is_all_read: bool,
    /// The run was dry, so nothing was written.
    pub dry_run: bool,
}

/// The records that came to one step, and those that went no further.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StepSummary {
    /// The step's element, with the attributes that tell it from others.
    pub step: String,
    /// Its line in the pipeline.
    pub line: Option<usize>,
    /// The number of records that came to it.
    pub reached: u64,
    /// Those that it dropped.
    pub filtered: u64,
    /// Those in which it found an error.
    pub rejected: u64,
    /// For a load of records, those that it refused. They still come to the next step.
    pub refused: u64,
}

/// The rejects that have one cause.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RejectReason {
    /// The field at fault, if it is one field.
    pub field: Option<String>,
    /// The [code](siftload_core::ErrorKind::code) of their kind.
    pub code: &'static str,
    /// The cause, in the words of the first.
    pub reason: String,
    /// The number of records that were rejected for it.
    pub count: u64,
    /// The first few records that have this reason.
    #[serde(skip)]
    pub examples: Vec<RejectExample>,
}

/// A rejected record that stands for the others with its reason.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct RejectExample {
    /// The file and the line of the record.
    pub location: Location,
    /// The value at fault.
    pub value: Option<String>,
    /// The start of the record, as it was read.
    pub raw: String,
}

/// How one match step fared.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct MatchSummary {
    /// Its field, or its fields with commas between.
    pub field: String,
    /// Its dimension, or its dimensions with commas between.
    pub dimension: String,
    /// Its values by outcome.
    #[serde(flatten)]
    pub counts: MatchCounts,
    /// The most frequent values that did not match.
    pub top_unmatched: Vec<FrequentMiss>,
    /// False if there were so many different ones that their counts are lower bounds.
    pub top_is_exact: bool,
}

/// How one lookup fared.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LookupSummary {
    /// The file in which it looks values up.
    pub from: String,
    /// Its key fields, with commas between.
    pub on: String,
    /// The keys that were looked up. One with a null is none.
    pub values: u64,
    /// Those that the table does not have.
    pub unmatched: u64,
    /// The first few different ones among those.
    pub examples: Vec<String>,
}

/// What became of one dimension.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct DimensionSummary {
    /// The name under which it is declared.
    pub name: String,
    /// The number of its values after the run.
    pub values: usize,
    /// Those that this run generated.
    pub new_values: usize,
    /// Generated spellings that a declared one now displaces.
    pub replaced: Vec<Replaced>,
}

/// A spelling that gets another id than it used to.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Replaced {
    /// The text that now matches another value.
    pub value: String,
    /// The id that an earlier run generated for it.
    pub old_id: i64,
    /// The id of the declared value that it matches now.
    pub new_id: i64,
}

/// What one load did.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LoadSummary {
    /// The table's address, without any password.
    pub to: String,
    /// The mode in which the table was loaded.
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
