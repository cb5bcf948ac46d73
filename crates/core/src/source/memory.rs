//! Arrow batches that a program already has, as a source.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::{ExtractError, PendingBatch, PendingBatches, RecordSource, SourceBatch, SourceSchema};
use crate::{SourceFile, Unit};

/// Batches in memory. They are sliced, and not copied.
#[derive(Debug, Clone)]
pub struct MemorySource {
    file: Arc<SourceFile>,
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    rows: u64,
    rows_read: Arc<AtomicU64>,
}

impl MemorySource {
    /// Takes batches of one schema. Messages give `name` and the number of the row, from 1.
    pub fn new(name: impl Into<String>, schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self {
            rows: batches.iter().map(|batch| batch.num_rows() as u64).sum(),
            file: Arc::new(SourceFile { name: name.into(), unit: Unit::Row }),
            schema,
            batches,
            rows_read: Arc::default(),
        }
    }
}

impl RecordSource for MemorySource {
    fn describe(&self) -> SourceSchema {
        self.schema.clone().into()
    }

    fn read(&self, rows: usize) -> PendingBatches<'_> {
        self.rows_read.store(0, Ordering::Relaxed);
        let slices = in_slices(self.batches.iter().cloned().map(Ok), &self.file, rows);
        Box::new(slices.inspect(move |_| {
            _ = self.rows_read.fetch_add(rows.min(u32::MAX as usize) as u64, Ordering::Relaxed)
        }))
    }

    fn progress(&self) -> (u64, u64) {
        (self.rows_read.load(Ordering::Relaxed).min(self.rows), self.rows)
    }
}

/// Makes the records of a file from Arrow batches of any size, at most `rows` at a time.
pub fn in_slices<'a>(
    batches: impl Iterator<Item = Result<RecordBatch, ExtractError>> + Send + 'a,
    file: &'a Arc<SourceFile>,
    rows: usize,
) -> PendingBatches<'a> {
    let (rows, mut next) = (rows.max(1), 1);
    Box::new(batches.flat_map(move |batch| -> PendingBatches<'a> {
        let (batch, first) = match batch {
            Ok(batch) => (batch, next),
            Err(error) => return Box::new([Err(error)].into_iter()),
        };
        next += batch.num_rows() as u64;
        Box::new((0..batch.num_rows()).step_by(rows).map(move |start| {
            let slice = batch.slice(start, rows.min(batch.num_rows() - start));
            Ok(Box::new(move || SourceBatch::from_arrow(&slice, file, first + start as u64))
                as PendingBatch)
        }))
    }))
}
