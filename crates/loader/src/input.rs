//! What a load is given.

use arrow::array::{ArrayRef, RecordBatch, UInt8Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;
use siftload_core::value::NumberMarks;

/// The columns of a load's input.
#[derive(Debug, Clone)]
pub struct InputSchema {
    /// Their names and types.
    pub schema: SchemaRef,
    /// What is known of each field of the schema.
    pub columns: Vec<InputColumn>,
}

/// What is known of an input column besides its name and type.
#[derive(Debug, Clone, Default)]
pub struct InputColumn {
    /// It is not stored, and is only there for others to follow.
    pub hidden: bool,
    /// An update leaves it alone just when it leaves all of these alone, which follow none.
    pub follows: Vec<usize>,
    /// It is computed from these, and is of no use where one is absent and has a stored value.
    pub computed_from: Vec<usize>,
    /// It is also computed from a value that the load is not given.
    pub has_unseen_input: bool,
    /// Some rows may have [no value](InputRows::absences) for it.
    pub may_be_absent: bool,
    /// How numbers are written in it, if it is text.
    pub marks: NumberMarks,
}

impl From<SchemaRef> for InputSchema {
    fn from(schema: SchemaRef) -> Self {
        Self { columns: vec![InputColumn::default(); schema.fields().len()], schema }
    }
}

/// Some rows of a load's input.
#[derive(Debug, Clone)]
pub struct InputRows {
    /// The rows, those that are not live included.
    pub batch: RecordBatch,
    /// Those that are to be loaded.
    pub live: BooleanBuffer,
    /// The record of each, if rows are not records. An error names the record.
    pub records: Option<Vec<usize>>,
    /// The number of the [file](crate::Delivery::files) that they come from.
    pub file: usize,
    /// For each column, its flags of [absence](siftload_core::absence), if any row has one. The
    /// list may end early.
    pub absences: Vec<Option<UInt8Array>>,
    /// For each record that was set aside on the way, its row, unless its fields are in doubt.
    /// The stored rows with those keys are not [missing](crate::DeleteMissing).
    pub rejected: Vec<Option<usize>>,
    /// The parents of the rows, which [`replace_by`](crate::LoadOptions::replace_by) needs.
    pub parents: Option<ParentRows>,
}

/// The parents of some rows, those with none included.
#[derive(Debug, Clone)]
pub struct ParentRows {
    /// Their values in the `replace_by` columns.
    pub keys: Vec<ArrayRef>,
    /// Those that are to be loaded.
    pub live: BooleanBuffer,
    /// The first row of each.
    pub starts: Vec<usize>,
    /// The record of each.
    pub records: Vec<usize>,
    /// The flags of [absence](siftload_core::absence) of those that say nothing of their rows.
    pub absences: Option<UInt8Array>,
}

impl From<RecordBatch> for InputRows {
    fn from(batch: RecordBatch) -> Self {
        let live = BooleanBuffer::new_set(batch.num_rows());
        let (absences, rejected) = Default::default();
        Self { batch, live, records: None, file: 0, absences, rejected, parents: None }
    }
}
