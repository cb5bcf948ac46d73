//! What a load needs of each kind of table.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, Metadata, Schema};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use siftload_core::Quoted;
use siftload_core::spool::MergedSpools;
use siftload_core::value::CellError;

use crate::collation::Collation;
use crate::error::{LoadError, Result, mismatch};
use crate::line_writer::LineWriter;
use crate::memo::SavedMemo;
use crate::merge::KeyFilter;
use crate::parquet::{EncodedRowGroup, Encoder, RowGroup};
use crate::plan::LoadPlan;
use crate::report::Counts;

/// Finds the values of the right type that a column still cannot hold, and spells the others as
/// the table will. It gets the items of a list.
pub(crate) type ValueValidator =
    Arc<dyn Fn(ArrayRef) -> Result<(ArrayRef, Vec<CellError>)> + Send + Sync>;

/// A column of a table, as it is or as it will be made.
#[derive(Clone)]
pub(crate) struct TableColumn {
    pub name: String,
    pub data_type: DataType,
    /// Its type in the table's own words.
    pub declared: String,
    pub nullable: bool,
    /// An insert may leave it out although it is not nullable.
    pub has_default: bool,
    /// The table gives each row a value of its own, so a new version must not copy it.
    pub is_generated: bool,
    /// It is text that stands in for a list or a structure, as JSON.
    pub takes_json: bool,
    pub check: Option<ValueValidator>,
    pub collation: Collation,
    /// Its times are Unix seconds.
    #[cfg_attr(not(feature = "sqlite"), allow(dead_code))]
    pub is_unix_time: bool,
    /// What a file's schema says of it besides.
    pub metadata: Metadata,
}

impl TableColumn {
    pub fn new(name: impl Into<String>, data_type: DataType) -> Self {
        Self {
            name: name.into(),
            declared: siftload_core::value::FieldType::describe(&data_type),
            data_type,
            nullable: true,
            has_default: false,
            is_generated: false,
            takes_json: false,
            check: None,
            collation: Collation::Exact,
            is_unix_time: false,
            metadata: Metadata::default(),
        }
    }

    pub fn of(field: &Field) -> Self {
        Self {
            nullable: field.is_nullable(),
            metadata: field.metadata().clone(),
            ..Self::new(field.name(), field.data_type().clone())
        }
    }

    pub fn field(&self) -> Field {
        Field::new(&self.name, self.data_type.clone(), self.nullable)
            .with_metadata(self.metadata.clone())
    }
}

/// A table as a load finds it.
#[derive(Clone, Default)]
pub(crate) struct StoredSchema {
    /// None if it does not exist.
    pub columns: Vec<TableColumn>,
    pub key: Vec<String>,
    /// The table itself refuses a second row with one key, at every moment.
    pub enforces_key: bool,
    pub references: References,
    /// What the last load left for the next.
    pub stamp: Option<String>,
    /// It has no rows, or does not exist.
    pub is_empty: bool,
}

/// How the foreign keys and triggers of a database bear on a table.
#[derive(Clone, Copy, Default, Hash)]
pub(crate) struct References {
    /// Emptying it would reach a table that stays, or a trigger.
    pub notice_emptying: bool,
    /// The foreign keys that act on rows which the session does not load.
    #[cfg_attr(not(any(feature = "postgres", feature = "sqlite")), allow(dead_code))]
    pub guarded: usize,
}

/// The names under which a file table keeps its key, its stamp, and where its memo is.
pub(crate) const KEY: &str = "siftload.key";
pub(crate) const STAMP: &str = "siftload.ids";
pub(crate) const MEMO: &str = "siftload.memo";

#[derive(Serialize, Deserialize)]
struct SavedKey {
    version: u32,
    columns: Vec<String>,
}

pub(crate) fn read_key(saved: Option<&str>) -> Result<Vec<String>> {
    match saved.map(serde_json::from_str) {
        None => Ok(Vec::new()),
        Some(Ok(SavedKey { version: 1, columns })) => Ok(columns),
        Some(_) => Err(LoadError::later_version("its key")),
    }
}

pub(crate) fn write_key(columns: &[String]) -> Option<String> {
    let saved = SavedKey { version: 1, columns: columns.to_vec() };
    (!columns.is_empty()).then(|| serde_json::json!(saved).to_string())
}

/// What changes in the rows that a table has.
#[derive(Default)]
pub(crate) struct Updates {
    /// The [edits](crate::layout::EditLayout) of stored rows, in the order of their positions.
    pub edits: MergedSpools,
    /// For a table that enforces its key, the changes of key in an order that never repeats one.
    /// The edits then leave the key alone.
    pub moves: MergedSpools,
}

/// Turns new rows into what a table appends. Any number of threads may share it.
#[derive(Debug)]
pub struct RowEncoder(pub(crate) RowEncoding);

#[derive(Debug, Clone)]
pub(crate) enum RowEncoding {
    Parquet(Arc<Encoder>),
    #[cfg(feature = "delta")]
    Delta(Arc<crate::delta::Partitioning>),
    Lines(LineWriter),
    /// The rows stay as they are.
    Rows,
    /// The rows stay [edits](crate::layout::EditLayout), and wait until all input has been seen.
    Edits,
}

/// New rows that are ready for their table.
#[derive(Debug)]
pub struct ReadyRows(pub(crate) EncodedRows);

#[derive(Debug)]
pub(crate) enum EncodedRows {
    Parquet(EncodedRowGroup),
    #[cfg(feature = "delta")]
    Delta(crate::delta::PartitionedRows),
    /// With the number of values that have got an apostrophe.
    Lines((Vec<u8>, u64)),
    Rows(Vec<RecordBatch>),
    Edits(Vec<RecordBatch>),
}

impl RowEncoder {
    /// Encodes one row group for the table.
    ///
    /// # Errors
    ///
    /// Fails if a value cannot be converted.
    pub fn pack(&self, group: RowGroup) -> Result<ReadyRows> {
        Ok(ReadyRows(match &self.0 {
            RowEncoding::Parquet(encoder) => EncodedRows::Parquet(encoder.encode(group)?),
            #[cfg(feature = "delta")]
            RowEncoding::Delta(partitioning) => EncodedRows::Delta(partitioning.pack(group)?),
            RowEncoding::Lines(writer) => EncodedRows::Lines(writer.counted_lines(&group.batches)?),
            RowEncoding::Rows => EncodedRows::Rows(group.batches),
            RowEncoding::Edits => EncodedRows::Edits(group.batches),
        }))
    }
}

pub(crate) fn foreign_package() -> LoadError {
    LoadError::Mismatch("the rows were packed for another kind of table".into())
}

/// A table under its lock. The methods are called in their order here, and nothing that they do is
/// seen by others before the session commits.
pub(crate) trait StoredTable: Send {
    fn stored(&self) -> &StoredSchema;

    fn memo(&mut self) -> Result<SavedMemo>;

    /// Whether a load that replaces the rows replaces the columns too.
    fn replaces_columns(&self) -> bool {
        true
    }

    /// The name that a new column would get.
    fn column_name(&self, name: &str) -> String {
        name.into()
    }

    /// The column that would be made for this one of the input.
    fn new_column(&self, field: &Field) -> Result<TableColumn> {
        let is_interval = |part: &&Field| matches!(part.data_type(), DataType::Interval(_));
        if Schema::new(vec![field.clone()]).flattened_fields().iter().any(is_interval) {
            return mismatch(format!(
                "the column {} holds intervals, which could not be read back; give it as text or a number",
                Quoted(field.name())
            ));
        }
        Ok(TableColumn::new(field.name(), field.data_type().clone()))
    }

    fn packing(&mut self, plan: &LoadPlan) -> Result<RowEncoding>;

    /// If other processes can stage files for it, the places of the columns that it is partitioned by.
    fn partition_columns(&self) -> Option<&[usize]> {
        None
    }

    /// Takes what the table of such a process has left in its [delegation](crate::share::Delegation).
    /// Returns whether that changes anything.
    fn take_in(&mut self, _changes: &[u8]) -> Result<bool> {
        Err(foreign_package())
    }

    /// The values that it has given an apostrophe, so that no spreadsheet runs them.
    fn guarded(&self) -> u64 {
        0
    }

    /// Returns the number of its rows.
    fn count(&mut self) -> Result<u64>;

    /// Empties it ahead of [`start`](Self::start), if that bears on other tables.
    fn clear(&mut self) -> Result<()> {
        Ok(())
    }

    /// Gives [`found`](crate::layout::StoredLayout) at least the wanted rows, in any order, on any thread
    /// and perhaps twice.
    fn fetch(
        &mut self,
        plan: &LoadPlan,
        wanted: &KeyFilter,
        found: &(dyn Fn(RecordBatch) -> Result<()> + Sync),
    ) -> Result<()>;

    /// Creates or empties it, adds columns and makes the updates. `few` are all the new rows, if
    /// they are less than a group; otherwise they are [appended](Self::append). It is not called if
    /// nothing changes.
    fn start(&mut self, plan: &LoadPlan, updates: Updates, few: Option<RowGroup>) -> Result<()>;

    fn append(&mut self, plan: &LoadPlan, rows: EncodedRows) -> Result<()>;

    /// `memo` takes the place of the table's own, if it is given. An empty one is none.
    fn finish(
        &mut self,
        plan: &LoadPlan,
        counts: &Counts,
        stamp: Option<String>,
        memo: Option<Bytes>,
    ) -> Result<()>;
}
