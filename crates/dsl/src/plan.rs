//! A pipeline with every name resolved to an index.
//!
//! Columns live in numbered slots of a [`Batch`](siftload_core::Batch), each written once.
//! Renaming, dropping and overwriting a field only change which slot a name stands for.

use std::path::PathBuf;

use arrow::datatypes::{DataType, SchemaRef};
use siftload_core::{ColumnRef, Table};
use siftload_loader::LoadOptions;
use siftload_matcher::{Label, MatchOptions};
use siftload_transform::Operation;

/// What a run does.
#[derive(Debug)]
pub struct Plan {
    /// The records' way.
    pub flow: Flow,
    /// The tables that are written.
    pub loads: Vec<Load>,
    /// The logs that matches write to.
    pub logs: Vec<Log>,
    /// Where bad records go. Without it, the first stops the run.
    pub rejects: Option<Rejects>,
}

/// The steps that the records of some sources take.
#[derive(Debug)]
pub struct Flow {
    /// The slots that the sources fill.
    pub inputs: Vec<Input>,
    /// The steps, in order.
    pub steps: Vec<Step>,
    /// The fields after the last step.
    pub output: Projection,
    /// For each slot of text, how numbers are written in it.
    pub marks: Vec<Option<siftload_core::value::Marks>>,
}

/// The type of a field, and its column in each source that has it.
pub type Input = (DataType, Vec<Option<usize>>);

/// Named columns, and their slots.
#[derive(Debug, Clone)]
pub struct Projection {
    /// The names and types.
    pub schema: SchemaRef,
    /// Where each is.
    pub columns: Vec<ColumnRef>,
    /// The table whose rows they make.
    pub table: Table,
}

/// One step of a flow.
#[derive(Debug)]
pub enum Step {
    /// Gives ids.
    Match(Match),
    /// Works on columns.
    Transform(Transform),
    /// Marks the records that reach it for a load. Taps are numbered in the order of the steps.
    Tap,
}

impl Step {
    /// The slots whose values it needs before it can start.
    pub fn reads(&self) -> Vec<usize> {
        match self {
            Self::Match(step) => step
                .fields
                .iter()
                .map(|(_, column)| *column)
                .chain(step.scope)
                .chain(step.within)
                .map(|column| column.slot)
                .collect(),
            Self::Transform(step) => step.inputs.iter().map(|column| column.slot).collect(),
            Self::Tap => Vec::new(),
        }
    }
}

/// A `<match>` or a `DVAL MATCH`.
#[derive(Debug)]
pub struct Match {
    /// The table that it works on.
    pub table: Table,
    /// The name and column of each field that is matched.
    pub fields: Vec<(String, ColumnRef)>,
    /// The dimensions, by their place in the pipeline. New values go in the first.
    pub dimensions: Vec<usize>,
    /// How.
    pub options: MatchOptions,
    /// Each record's scope.
    pub scope: Option<ColumnRef>,
    /// Each record's ancestor.
    pub within: Option<ColumnRef>,
    /// The columns that it writes.
    pub outputs: Vec<MatchOutput>,
    /// The log of its misses.
    pub log: Option<usize>,
}

/// A column that a match writes.
#[derive(Debug)]
pub struct MatchOutput {
    /// The place of its dimension among the match's.
    pub place: usize,
    /// What it shows of the values.
    pub label: Label,
    /// Its slot.
    pub slot: usize,
    /// The slot of a list of ids that it extends.
    pub extends: Option<usize>,
}

/// An operation on the columns of one table.
#[derive(Debug)]
pub struct Transform {
    /// The table that it works on.
    pub table: Table,
    /// What it does.
    pub operation: Operation,
    /// The columns that it reads.
    pub inputs: Vec<ColumnRef>,
    /// The slots of those that it gives.
    pub outputs: Vec<usize>,
    /// For a lookup, what it must be filled with before the run.
    pub lookup: Option<LookupFile>,
}

/// The table of a lookup.
#[derive(Debug)]
pub struct LookupFile {
    /// Its number among the [files](crate::syntax::Flow::files) of the flow.
    pub file: usize,
    /// Its key columns.
    pub keys: Vec<usize>,
    /// The columns that it gives.
    pub columns: Vec<usize>,
}

/// A table that is written.
#[derive(Debug)]
pub struct Load {
    /// Where and how.
    pub options: LoadOptions,
    /// What.
    pub rows: Rows,
    /// The columns that hold ids, each with its dimension.
    pub id_columns: Vec<(String, usize)>,
}

/// What a load writes.
#[derive(Debug)]
pub enum Rows {
    /// The records that reach a [`Step::Tap`].
    Records {
        /// The tap's number.
        tap: usize,
        /// Their fields there.
        fields: Projection,
    },
    /// The values of a dimension at the end of the run, as a table.
    Dimension(usize),
    /// The same as Forge dimension XML.
    ForgeDimension(usize),
}

/// A `<log>`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Log {
    /// Its name.
    pub name: String,
    /// Its file; without one, standard error.
    pub to: Option<PathBuf>,
    /// Each value is written once.
    pub unique: bool,
}

/// A `<rejects>`.
#[derive(Debug, Clone, PartialEq)]
pub struct Rejects {
    /// The Parquet file.
    pub to: PathBuf,
    /// How many are too many.
    pub max: Option<Limit>,
}

/// A count, or a share of some total.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Limit {
    /// At most this many.
    Count(u64),
    /// At most this many in a hundred.
    Percent(f64),
}

impl Limit {
    /// Whether `count` of `total` is past it.
    pub fn is_passed(self, count: u64, total: u64) -> bool {
        match self {
            Self::Count(most) => count > most,
            // In millionths of a percent, so that 29 of 100 is not past 29%.
            Self::Percent(most) => {
                u128::from(count) * 100_000_000 > (most * 1e6).round() as u128 * u128::from(total)
            }
        }
    }
}

impl std::str::FromStr for Limit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let limit = match text.trim().strip_suffix('%') {
            Some(share) => share
                .trim()
                .parse()
                .ok()
                .filter(|share| (0.0..=100.0).contains(share))
                .map(Self::Percent),
            None => text.trim().parse().ok().map(Self::Count),
        };
        limit.ok_or("a limit is a count such as 100, or a share such as 0.5%")
    }
}

impl std::fmt::Display for Limit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Count(most) => write!(f, "{most}"),
            Self::Percent(most) => write!(f, "{most}%"),
        }
    }
}
