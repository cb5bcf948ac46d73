//! The batches that pass between the parts of a load. Each starts with values in the plan's
//! [used columns](crate::plan::LoadPlan::used), and has its bookkeeping after them.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, RecordBatch, TimestampMicrosecondArray, UInt64Array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::concat;
use arrow::datatypes::{DataType, Field, Schema, TimeUnit, UInt8Type};
use siftload_core::spool::numbers;

use crate::error::Result;

/// The type in which a load holds the times of versions.
pub(crate) const MOMENT: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

/// A batch whose columns are known by their numbers.
pub(crate) fn batch_of(columns: Vec<ArrayRef>) -> Result<RecordBatch> {
    let fields = columns.iter().map(|column| Field::new("", column.data_type().clone(), true));
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields.collect::<Vec<_>>())), columns)?)
}

pub(crate) fn join(arrays: &[ArrayRef]) -> Result<ArrayRef> {
    Ok(concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
}

pub(crate) fn whole(values: impl IntoIterator<Item = u64>) -> ArrayRef {
    Arc::new(UInt64Array::from_iter_values(values))
}

pub(crate) fn flags(values: BooleanBuffer) -> ArrayRef {
    Arc::new(BooleanArray::new(values, None))
}

/// What a change asks for.
pub(crate) mod op {
    pub const INSERT: u8 = 0;
    pub const UPDATE: u8 = 1;
    pub const DELETE: u8 = 2;
    /// A parent removes its earlier rows.
    pub const CLEAR: u8 = 3;
    /// The row of a rejected record is not missing.
    pub const SPARE: u8 = 4;
    /// An update or an insert, in any mode.
    pub const CORRECT: u8 = 5;
    /// A parent has been deleted, and its rows go too.
    pub const ORPHAN: u8 = 6;
    /// A parent has been passed over, so its rows are not missing.
    pub const SPARE_ALL: u8 = 7;
    /// A parent does not mention its rows, which may or may not mean that it has none.
    pub const OMIT: u8 = 8;
    /// The same where it means none, unless no parent in its file has any.
    pub const UNLIST: u8 = 9;

    /// Whether it stands for a row of the input that is to be loaded.
    pub fn is_row(op: u8) -> bool {
        matches!(op, INSERT | UPDATE | DELETE | CORRECT)
    }
}

/// What becomes of one cell of a change.
pub(crate) mod treatment {
    pub const WRITE: u8 = 0;
    /// Written by an insert only.
    pub const IGNORE: u8 = 1;
    /// The cell is never written.
    pub const ABSENT: u8 = 2;
    /// The record lacks it, and nobody has said what that means.
    pub const OMITTED: u8 = 3;
    /// The same, but a default stands in for it.
    pub const DEFAULTED: u8 = 4;
    /// The same for a null that is computed from other values too.
    pub const PARTLY_OMITTED: u8 = 5;
}

/// A change's number has that of its file above this many bits.
const FILE_SHIFT: u32 = 40;

pub(crate) fn first_number(file: usize) -> u64 {
    (file as u64) << FILE_SHIFT
}

pub(crate) fn file_of(number: u64) -> usize {
    (number >> FILE_SHIFT) as usize
}

/// Input rows in the table's types: values, a treatment for each, the record, the number in the
/// input, the operation, the old key, and with `valid-from` the moment.
#[derive(Clone, Copy)]
pub(crate) struct ChangeLayout {
    pub width: usize,
}

impl ChangeLayout {
    /// `None` for a column that is always written.
    pub fn treatments(self, batch: &RecordBatch, column: usize) -> Option<&[u8]> {
        Some(batch.column(self.width + column).as_primitive_opt::<UInt8Type>()?.values())
    }

    pub fn record(self) -> usize {
        2 * self.width
    }

    pub fn number(self) -> usize {
        2 * self.width + 1
    }

    pub fn op(self) -> usize {
        2 * self.width + 2
    }

    /// The moments, of changes that have them.
    pub fn moments(batch: &RecordBatch) -> &TimestampMicrosecondArray {
        batch.column(batch.num_columns() - 1).as_primitive()
    }

    pub fn ops(self, batch: &RecordBatch) -> &[u8] {
        batch.column(self.op()).as_primitive::<UInt8Type>().values()
    }

    pub fn old_key(self, length: usize) -> Vec<usize> {
        (2 * self.width + 3..).take(length).collect()
    }

    /// The edits that insert every one of them.
    pub fn as_inserts(self, batch: &RecordBatch) -> Result<RecordBatch> {
        let (rows, columns) = (batch.num_rows(), batch.columns());
        let written = (0..self.width).map(|column| {
            flags(self.treatments(batch, column).map_or(BooleanBuffer::new_set(rows), |cells| {
                cells.iter().map(|&cell| cell != treatment::ABSENT).collect()
            }))
        });
        let values = columns[..self.width].iter().cloned();
        let numbers = columns[self.record()..=self.number()].iter().cloned();
        let deleted = flags(BooleanBuffer::new_unset(rows));
        batch_of(values.chain(written).chain(numbers).chain([deleted]).collect())
    }
}

/// Stored rows: values, the position, and whether some cell could not be read and is null instead.
#[derive(Clone, Copy)]
pub(crate) struct StoredLayout {
    pub width: usize,
}

impl StoredLayout {
    pub fn batch(
        mut values: Vec<ArrayRef>,
        positions: Vec<u64>,
        unreadable: Option<BooleanBuffer>,
    ) -> Result<RecordBatch> {
        let unreadable = unreadable.unwrap_or_else(|| BooleanBuffer::new_unset(positions.len()));
        values.extend([whole(positions), flags(unreadable)]);
        batch_of(values)
    }

    pub fn positions(self, batch: &RecordBatch) -> &[u64] {
        numbers(batch, self.width)
    }

    pub fn unreadable(self, batch: &RecordBatch) -> &BooleanBuffer {
        batch.column(self.width + 1).as_boolean().values()
    }
}

/// What to do to rows of the table: values, whether each is written, the record that asks for it,
/// the place, and whether the row is deleted. The place of a stored row is its position; that of a
/// new one is its number in the input.
#[derive(Clone, Copy)]
pub(crate) struct EditLayout {
    pub width: usize,
}

/// The record of a deletion that no row asks for.
pub(crate) const NO_RECORD: u64 = u64::MAX;
/// Marks the record of an edit that also has values of earlier records, which may be at fault instead.
pub(crate) const SHARED_RECORD: u64 = 1 << 62;

impl EditLayout {
    pub fn written(self, batch: &RecordBatch, column: usize) -> &BooleanBuffer {
        batch.column(self.width + column).as_boolean().values()
    }

    #[cfg(any(feature = "postgres", feature = "sqlite"))]
    pub fn records(self, batch: &RecordBatch) -> &[u64] {
        numbers(batch, 2 * self.width)
    }

    pub fn place(self) -> usize {
        2 * self.width + 1
    }

    pub fn deleted(self, batch: &RecordBatch) -> &BooleanBuffer {
        batch.column(2 * self.width + 2).as_boolean().values()
    }
}

/// Changes of key: the wave, the record, the old key and the new. Those of one wave do not depend
/// on each other.
pub(crate) mod moves {
    pub const WAVE: usize = 0;
    #[cfg(any(feature = "postgres", feature = "sqlite"))]
    pub const RECORD: usize = 1;
    #[cfg(any(feature = "postgres", feature = "sqlite"))]
    pub const KEYS: usize = 2;
}
