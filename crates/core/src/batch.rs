use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanBufferBuilder, NullArray};
use arrow::buffer::BooleanBuffer;

use crate::{Origins, RowError};

/// Records from one file on their way through a pipeline.
///
/// Rows never move and columns are never overwritten. A step adds columns in slots of its own and
/// drops a row by clearing its bit in the [`live`](Self::live) mask. So a row number means the
/// same at every step, and a column that a step hid is still there for a later load.
#[derive(Debug, Clone)]
pub struct Batch {
    columns: Vec<ArrayRef>,
    live: BooleanBuffer,
    errors: Vec<RowError>,
    origins: Arc<Origins>,
}

impl Batch {
    /// A batch whose rows are all live. Every column has one value for each origin.
    pub fn new(columns: Vec<ArrayRef>, origins: Origins) -> Self {
        let live = BooleanBuffer::new_set(origins.lines.len());
        Self { columns, live, errors: Vec::new(), origins: Arc::new(origins) }
    }

    /// The number of rows, live or not.
    pub fn rows(&self) -> usize {
        self.live.len()
    }

    /// Every slot filled so far.
    pub fn columns(&self) -> &[ArrayRef] {
        &self.columns
    }

    /// Fills a slot. Slots before it that are still to come hold nulls until then.
    pub fn set_column(&mut self, slot: usize, column: ArrayRef) {
        if slot >= self.columns.len() {
            self.columns.resize(slot + 1, Arc::new(NullArray::new(self.rows())));
        }
        self.columns[slot] = column;
    }

    /// The same rows with other columns.
    pub fn with_columns(&self, columns: Vec<ArrayRef>) -> Self {
        Self { columns, ..self.clone() }
    }

    /// The rows that no step has dropped or rejected.
    pub fn live(&self) -> &BooleanBuffer {
        &self.live
    }

    /// Drops the rows whose bit is clear.
    pub fn keep(&mut self, rows: &BooleanBuffer) {
        self.live = &self.live & rows;
    }

    /// Sets rows aside. A row keeps only its first error, unless a later one stops the run.
    pub fn reject(&mut self, errors: impl IntoIterator<Item = RowError>) {
        let mut errors = errors.into_iter().peekable();
        if errors.peek().is_none() {
            return;
        }
        let mut live = BooleanBufferBuilder::new(self.rows());
        live.append_buffer(&self.live);
        for error in errors {
            if live.get_bit(error.row) || error.fatal {
                live.set_bit(error.row, false);
                self.errors.push(error);
            }
        }
        self.live = live.finish();
        self.errors.sort_by_key(|error| error.row);
    }

    /// The errors of the rejected rows, in row order.
    pub fn errors(&self) -> &[RowError] {
        &self.errors
    }

    /// Where the rows came from.
    pub fn origins(&self) -> &Arc<Origins> {
        &self.origins
    }

    /// Some of the rows as a batch of their own.
    pub fn slice(&self, rows: Range<usize>) -> Self {
        let errors = self.errors.iter().filter(|error| rows.contains(&error.row));
        Self {
            columns: self
                .columns
                .iter()
                .map(|column| column.slice(rows.start, rows.len()))
                .collect(),
            live: self.live.slice(rows.start, rows.len()),
            errors: errors
                .map(|error| RowError { row: error.row - rows.start, ..error.clone() })
                .collect(),
            origins: Arc::new(self.origins.slice(rows)),
        }
    }

    /// The given records, less any that was rejected since.
    pub fn unrejected(&self, records: &BooleanBuffer) -> BooleanBuffer {
        let mut wanted = BooleanBufferBuilder::new(self.rows());
        wanted.append_buffer(records);
        for error in &self.errors {
            wanted.set_bit(error.row, false);
        }
        wanted.finish()
    }
}
