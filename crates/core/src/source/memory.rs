//! Arrow batches that a program already has, as a source.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::{PendingBatch, PendingBatches, RecordSource, SourceBatch, SourceSchema};
use crate::{SourceFile, Unit};

/// Batches in memory. They are sliced, and not copied.
#[derive(Debug, Clone)]
pub struct MemorySource {
    file: Arc<SourceFile>,
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
}

impl MemorySource {
    /// Takes batches of one schema. Messages give `name` and the number of the row, from 1.
    pub fn new(name: impl Into<String>, schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self { file: Arc::new(SourceFile { name: name.into(), unit: Unit::Row }), schema, batches }
    }
}

impl RecordSource for MemorySource {
    fn describe(&self) -> SourceSchema {
        self.schema.clone().into()
    }

    fn read(&self, rows: usize) -> PendingBatches<'_> {
        let slices = self.batches.iter().flat_map(move |batch| {
            let starts = (0..batch.num_rows()).step_by(rows.max(1));
            starts.map(move |start| batch.slice(start, rows.clamp(1, batch.num_rows() - start)))
        });
        let mut next = 1;
        Box::new(slices.map(move |slice| {
            let first = next;
            next += slice.num_rows() as u64;
            Ok(Box::new(move || SourceBatch::from_arrow(&slice, &self.file, first)) as PendingBatch)
        }))
    }
}
