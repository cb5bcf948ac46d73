//! The contract between whatever gives records and the rest of siftload.

mod conventions;
mod error;
mod files;
mod memory;
mod reader;

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;

pub use self::conventions::{Conventions, FormatEvidence};
pub use self::error::ExtractError;
pub use self::files::in_turn;
pub use self::memory::{MemorySource, in_slices};
pub use self::reader::SourceReader;
use crate::value::NumberMarks;
use crate::{Batch, Origins, Quoted, RawRecords, SourceFile, plain};

/// The rows in a batch, unless the caller chooses. Typical rows and their columns then fit a core's L2 cache.
pub const BATCH_ROWS: usize = 4096;

/// Enough that a thread has work while the batch ahead of its own is held up.
pub const BATCHES_PER_THREAD: usize = 4;

/// Anything that gives records as Arrow columns.
///
/// Reading has two parts, so that it can use all cores. The iterator is advanced by one thread at a
/// time, and should only find where a batch ends. Each [`PendingBatch`] is then finished on any
/// thread. `examples/custom_source.rs` in the `siftload` crate is a whole implementation.
///
/// # Contract
///
/// - Every batch has the columns that [`describe`](Self::describe) names, in that order and with
///   those types.
/// - [`read`](Self::read) may be called again, since a run sometimes starts anew. It must then give
///   the same records in the same order, for any size of batch.
/// - A record that is wrong in itself stays in its batch and is [rejected](Batch::reject) there,
///   so that a pipeline can set it aside. An `Err` ends the run.
pub trait RecordSource: Send + Sync {
    /// Returns its columns. A [`SchemaRef`] converts to this.
    fn describe(&self) -> SourceSchema;

    /// Starts at the first record, and gives batches of at most `rows` records each.
    fn read(&self, rows: usize) -> PendingBatches<'_>;

    /// Does the same with only the fields at these places, which ascend, if that saves it any work.
    fn read_columns(&self, _columns: &[usize], _rows: usize) -> Option<PendingBatches<'_>> {
        None
    }

    /// Returns what it has read and what there is in all, in bytes or in rows, for a progress bar.
    fn progress(&self) -> (u64, u64) {
        (0, 0)
    }

    /// Returns what its user may want to know of the records that it has read.
    fn closing_notes(&self) -> Vec<String> {
        Vec::new()
    }
}

impl<S: RecordSource + ?Sized> RecordSource for Arc<S> {
    fn describe(&self) -> SourceSchema {
        S::describe(self)
    }

    fn read(&self, rows: usize) -> PendingBatches<'_> {
        S::read(self, rows)
    }

    fn read_columns(&self, columns: &[usize], rows: usize) -> Option<PendingBatches<'_>> {
        S::read_columns(self, columns, rows)
    }

    fn progress(&self) -> (u64, u64) {
        S::progress(self)
    }

    fn closing_notes(&self) -> Vec<String> {
        S::closing_notes(self)
    }
}

impl fmt::Debug for dyn RecordSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("RecordSource")
    }
}

/// A batch that has been cut from its input, and that any thread can finish.
pub type PendingBatch<'a> = Box<dyn FnOnce() -> Result<SourceBatch, ExtractError> + Send + 'a>;

/// The batches of a source, in order. Nobody asks for another after an error.
pub type PendingBatches<'a> =
    Box<dyn Iterator<Item = Result<PendingBatch<'a>, ExtractError>> + Send + 'a>;

/// All that a pipeline needs to know of a source before it reads any record.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SourceSchema {
    /// The fields of the records, which are the first columns of the batches.
    pub fields: SchemaRef,
    /// The detail tables, whose columns follow. Each comes after its parent.
    pub details: Vec<Detail>,
    /// For each column of text, how numbers are written in it. The list may end early.
    pub marks: Vec<NumberMarks>,
    /// The columns that may have [absences](SourceBatch::absences).
    pub may_be_absent: HashSet<usize>,
    /// The columns that only say where a record or a detail row is from.
    pub provenance: HashSet<usize>,
    /// Its fields are made from the columns that its [origins](Origins::raw) have, and need not have their names.
    pub is_derived: bool,
}

impl From<SchemaRef> for SourceSchema {
    fn from(fields: SchemaRef) -> Self {
        let (details, marks, may_be_absent, provenance) = Default::default();
        Self {
            fields: plain::schema(&fields),
            details,
            marks,
            may_be_absent,
            provenance,
            is_derived: false,
        }
    }
}

/// A detail table. Each of its columns in a batch is a list, within a list for each detail above it.
#[derive(Debug, Clone)]
pub struct Detail {
    /// Its name after those of the details above it, as in `items.taxes`.
    pub path: String,
    /// The column that numbers its rows from 1 within their parent. Its fields follow that.
    pub positions: usize,
    /// Its fields, with the types of single values.
    pub schema: SchemaRef,
}

/// Some records of a source.
#[derive(Debug)]
pub struct SourceBatch {
    /// The records, with an error for each that could not be read.
    pub batch: Batch,
    /// What [`Conventions::check`] needs to hold a file to one way of writing numbers and dates.
    pub evidence: Vec<FormatEvidence>,
    /// The columns that some records do not have at all, as opposed to having a null.
    pub absences: Vec<(usize, Absence)>,
}

impl From<Batch> for SourceBatch {
    fn from(batch: Batch) -> Self {
        Self { batch, evidence: Vec::new(), absences: Vec::new() }
    }
}

impl SourceBatch {
    /// Holds it to the fields that its source has described.
    ///
    /// # Errors
    ///
    /// Fails if it lacks one, or if the Arrow rows that it was made from had other names.
    pub fn checked(self, schema: &SourceSchema) -> Result<Self, ExtractError> {
        let fields = schema.fields.fields();
        let (columns, origins) = (self.batch.columns(), self.batch.origins());
        let names = match &origins.raw {
            RawRecords::Columns(rows) if !schema.is_derived => Some(rows.schema_ref().fields()),
            _ => None,
        };
        let fits = |place: usize| {
            let (field, column) = (&fields[place], columns.get(place));
            column.is_some_and(|column| {
                column.data_type() == field.data_type() && column.len() == self.batch.rows()
            }) && names.is_none_or(|names| {
                names.get(place).is_some_and(|given| given.name() == field.name())
            })
        };
        let surplus =
            names.and_then(|names| names.get(fields.len())).filter(|_| schema.details.is_empty());
        match (0..fields.len()).find(|&place| !fits(place)).map(|place| &fields[place]).or(surplus)
        {
            Some(field) => Err(ExtractError::file(
                &origins.file,
                format!(
                    "a batch does not have the column {} as its schema does",
                    Quoted(field.name())
                ),
            )),
            None => Ok(self),
        }
    }

    /// Takes Arrow rows of any [types](plain). Messages will number them in `file`, starting at `first`.
    ///
    /// # Errors
    ///
    /// Fails if a column has more than 2 GiB of text.
    pub fn from_arrow(
        rows: &RecordBatch,
        file: &Arc<SourceFile>,
        first: u64,
    ) -> Result<Self, ExtractError> {
        let (rows, lines) = (plain::batch(rows)?, (first..).take(rows.num_rows()).collect());
        let columns = rows.columns().to_vec();
        Ok(Batch::new(
            columns,
            Origins { file: file.clone(), lines, raw: RawRecords::Columns(rows) },
        )
        .into())
    }
}

/// The rows of a chunk that lack one column, as [flags](crate::absence).
#[derive(Debug)]
pub enum Absence {
    /// Every row lacks it, with these flags.
    All(u8),
    /// Those whose flags are not 0. The flags of a detail's field are nested as its values are;
    /// those of its positions are one for each record.
    Some(ArrayRef),
}
