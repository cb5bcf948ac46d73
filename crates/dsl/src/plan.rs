//! A pipeline with every name resolved to an index.
//!
//! Columns live in numbered slots of a [`Batch`](siftload_core::Batch), each written once.
//! Renaming, dropping and overwriting a field only change which slot a name stands for.

use std::borrow::Cow;
use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use siftload_core::source::{ExtractError, PendingBatches, RecordSource};
use siftload_core::{Batch, ColumnRef, Limit, TableRef};
use siftload_dimensions::{Dimension, DimensionError, DimensionFormat};
use siftload_loader::{InputSchema, LoadOptions};
use siftload_matcher::{Label, MatchOptions};
use siftload_transform::Operation;

/// What a run does.
#[derive(Debug)]
pub struct Plan {
    /// The steps that the records take, from the sources to the loads.
    pub flow: Flow,
    /// The tables of records, one for each [`Step::Tap`].
    pub loads: Vec<Load>,
    /// The dimensions that are written, as they are at the end of the run.
    pub exports: Vec<Export>,
    /// What records tell of dimension values, for those.
    pub annotations: Vec<Box<dyn Annotation>>,
    /// The logs that matches write to.
    pub logs: Vec<Log>,
    /// Where bad records go. Without it, the first stops the run.
    pub rejects: Option<Rejects>,
    /// The fields that are dropped before any transform or load has read them. No report shows them.
    pub unseen_fields: Vec<String>,
    /// The flow's steps as their author knows them.
    pub stages: Vec<ElementSteps>,
}

/// One element of a pipeline, which may have become several steps.
#[derive(Debug)]
pub struct ElementSteps {
    /// What it does, in its own words.
    pub title: String,
    /// Its line in the pipeline.
    pub line: Option<usize>,
    /// The numbers of its steps.
    pub steps: std::ops::Range<usize>,
}

impl Plan {
    /// The table of the rejects.
    pub fn rejects_table(&self) -> Option<&LoadOptions> {
        self.rejects.as_ref()?.table.as_ref()
    }
}

/// The steps that the records of some sources take.
#[derive(Debug)]
pub struct Flow {
    /// If its files are not simply its sources, its one source.
    pub feed: Option<Box<dyn SourceCombiner>>,
    /// Its dimensions take their ids from one counter.
    pub shares_ids: bool,
    /// The slots that the sources fill.
    pub inputs: Vec<InputSlot>,
    /// The steps, in order.
    pub steps: Vec<Step>,
    /// The fields after the last step.
    pub output: Projection,
    /// For each slot of text, how numbers are written in it.
    pub marks: Vec<Option<siftload_core::value::NumberMarks>>,
}

/// Makes the records of a flow from several sources, in a way that changes their number, as a join does.
pub trait SourceCombiner: Debug + Send + Sync {
    /// Gives them in batches of about `rows`. What it must hold in memory, it reads at once.
    ///
    /// # Errors
    ///
    /// Fails if a source cannot be read.
    fn read<'a>(
        &'a self,
        sources: &[&'a dyn RecordSource],
        rows: usize,
    ) -> Result<PendingBatches<'a>, ExtractError>;

    /// Returns what it has passed over so far.
    fn notes(&self) -> Vec<String>;
}

impl Flow {
    /// What its steps have passed over so far.
    pub fn notes(&self) -> Vec<String> {
        let of_kernels = self.steps.iter().filter_map(|step| match step {
            Step::Transform(Transform { operation: Operation::Custom(kernel), .. }) => {
                kernel.note()
            }
            _ => None,
        });
        self.feed.iter().flat_map(|feed| feed.notes()).chain(of_kernels).collect()
    }
}

/// Learns properties of dimension values from the records, for the export of their dimensions.
pub trait Annotation: Debug + Send + Sync {
    /// Takes the next records, after their last step.
    fn observe(&self, batch: &Batch);

    /// Adds what it has learnt to the dimension with this number.
    ///
    /// # Errors
    ///
    /// Fails if that contradicts the dimension.
    fn apply(&self, number: usize, dimension: &mut Cow<Dimension>) -> Result<(), DimensionError>;
}

/// A slot that the sources fill.
#[derive(Debug)]
pub struct InputSlot {
    /// The table that has one value of it in each row.
    pub table: TableRef,
    /// The type of that value, or `None` for the list of a detail's positions.
    pub data_type: Option<DataType>,
    /// Its column in each source that has it.
    pub columns: Vec<Option<usize>>,
    /// If some records may lack it, where that is told.
    pub absence: Option<AbsenceInput>,
}

/// A slot that the sources fill with the [flags](siftload_core::absence) of another.
#[derive(Debug)]
pub struct AbsenceInput {
    /// The number of the column in the batch.
    pub slot: usize,
    /// The table that has one value of it in each row. For a detail's positions, that is the records.
    pub table: TableRef,
    /// For each source, the flags of its rows if it has no such column.
    pub if_lacking: Vec<u8>,
}

/// Named columns, and their slots.
#[derive(Debug, Clone)]
pub struct Projection {
    /// The names and types.
    pub schema: SchemaRef,
    /// The slot and the depth of each field.
    pub columns: Vec<ColumnRef>,
    /// The table whose rows they make.
    pub table: TableRef,
}

/// One step of a flow.
#[derive(Debug)]
pub enum Step {
    /// Finds the dimension values for some texts.
    Match(Match),
    /// Computes, filters or reshapes columns.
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
                .chain(step.guard)
                .map(|column| column.slot)
                .collect(),
            Self::Transform(step) => step.inputs.iter().map(|column| column.slot).collect(),
            Self::Tap => Vec::new(),
        }
    }
}

/// A step that gives the ids of dimension values.
#[derive(Debug)]
pub struct Match {
    /// The table that it works on.
    pub table: TableRef,
    /// The name and column of each field that is matched.
    pub fields: Vec<(String, ColumnRef)>,
    /// The dimensions, by their place in the pipeline. New values go in the first.
    pub dimensions: Vec<usize>,
    /// Whether a field is a list, or there are several. `None` if no file has told its type.
    pub reads_list: Option<bool>,
    /// How values are read and matched.
    pub options: MatchOptions,
    /// The column with each record's scope.
    pub scope: Option<ColumnRef>,
    /// The column with the id of each record's ancestor.
    pub within: Option<ColumnRef>,
    /// A truth: records for which it is false are left alone.
    pub guard: Option<ColumnRef>,
    /// The columns that it writes.
    pub outputs: Vec<MatchOutput>,
    /// The `ignore-value` of a load for a field, by its place: it stands for no value.
    pub placeholders: Vec<(usize, String)>,
    /// The fields that it keeps of each listed record, where its records have them.
    pub shown: Vec<Option<ColumnRef>>,
    /// The log of its misses.
    pub log: Option<usize>,
    /// What stops the run.
    pub limits: MatchLimits,
}

/// The most of a match's values that may have each outcome.
#[derive(Debug, Clone, Copy, Default)]
pub struct MatchLimits {
    /// The most misses, from `max-unmatched`.
    pub unmatched: Option<Limit>,
    /// The most new values, from `max-generated`.
    pub generated: Option<Limit>,
}

/// A column that a match writes.
#[derive(Debug)]
pub struct MatchOutput {
    /// The place of its dimension among the match's.
    pub place: usize,
    /// What it shows of the values.
    pub label: Label,
    /// The number of the column that it writes.
    pub slot: usize,
    /// The slot of a list of ids that it extends.
    pub extends: Option<usize>,
}

/// An operation on the columns of one table.
#[derive(Debug)]
pub struct Transform {
    /// The table that it works on.
    pub table: TableRef,
    /// The kernel that is applied to the inputs.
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
    /// Its path, as the pipeline gives it.
    pub from: String,
    /// The fields that are looked up, with commas between.
    pub on: String,
    /// The columns of the file that make up the key.
    pub keys: Vec<usize>,
    /// The columns that it gives.
    pub columns: Vec<usize>,
}

/// A table of the records that reach a [`Step::Tap`].
#[derive(Debug)]
pub struct Load {
    /// The table, the mode and the rules of the load.
    pub options: LoadOptions,
    /// Their fields there, and then any that others follow.
    pub fields: Projection,
    /// The same, as the loader is told of them.
    pub shape: InputSchema,
    /// The parents' fields of `replace-by`.
    pub replace_by: Vec<ColumnRef>,
    /// One for each of the fields.
    pub absences: Vec<Absences>,
    /// Those of the parents that say nothing of its detail table.
    pub detail_absences: Vec<ColumnRef>,
    /// For a detail, the load of the records.
    pub parent: Option<ParentLoad>,
    /// The columns that hold ids, each with its dimension.
    pub id_columns: Vec<(String, usize)>,
}

/// Where a field is absent.
#[derive(Debug)]
pub struct Absences {
    /// The flags of those that it is made from.
    pub flags: Vec<ColumnRef>,
    /// It is also made from one that has none.
    pub has_sure_input: bool,
}

/// The load whose fate a detail's load follows.
#[derive(Debug)]
pub struct ParentLoad {
    /// Its number in [`Plan::loads`].
    pub load: usize,
    /// The columns that both have, each by its name there and here.
    pub shared: Vec<(String, String)>,
}

/// A dimension that is written.
#[derive(Debug)]
pub struct Export {
    /// Its place in the pipeline. With none, all go in one table, with a column `dimension`.
    pub dimension: Option<usize>,
    /// The table or the file that it goes to.
    pub to: Exported,
}

/// Where a dimension is written.
#[derive(Debug, Clone)]
pub enum Exported {
    /// It is loaded into a table, a row for each value.
    Table(Box<LoadOptions>),
    /// To a file of a dialect.
    File(PathBuf, Arc<dyn DimensionFormat>),
}

/// A `<log>`, to which matches write their misses.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Log {
    /// The name by which matches refer to it.
    pub name: String,
    /// Its file; without one, standard error.
    pub to: Option<PathBuf>,
    /// Each value is written once.
    pub unique: bool,
}

/// The `<rejects>`, which let a run go on after a bad record.
#[derive(Debug, Clone, PartialEq)]
pub struct Rejects {
    /// Their file. Without one they are only counted.
    pub table: Option<LoadOptions>,
    /// How many are too many.
    pub max: Option<Limit>,
}

impl Plan {
    /// Returns the columns of the source with this number that a step or a load reads, unless a
    /// dialect may read any.
    pub fn used_columns(&self, source: usize) -> Option<Vec<usize>> {
        let shown = self.flow.steps.iter().flat_map(|step| match step {
            Step::Match(step) => &step.shown[..],
            _ => &[],
        });
        let loaded =
            self.loads.iter().flat_map(|load| load.fields.columns.iter().chain(&load.replace_by));
        let extended = self.flow.steps.iter().flat_map(|step| match step {
            Step::Match(step) => &step.outputs[..],
            _ => &[],
        });
        let slots = (shown.flatten().chain(loaded).map(|column| column.slot))
            .chain(extended.filter_map(|output| output.extends))
            .chain(self.flow.steps.iter().flat_map(Step::reads));
        let columns = slots.filter_map(|slot| self.flow.inputs.get(slot)?.columns[source]);
        (self.annotations.is_empty() && self.flow.feed.is_none()).then(|| columns.collect())
    }
}
