//! Any source as an Arrow reader.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};

use arrow::array::{RecordBatch, RecordBatchOptions, RecordBatchReader};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;

use super::{
    BATCH_ROWS, BATCHES_PER_THREAD, Conventions, ExtractError, PendingBatch, RecordSource,
    SourceBatch, SourceSchema,
};
use crate::{LocatedError, flow};

/// The good records of a source, which is parsed ahead on all cores.
///
/// Each field of a detail table is a list column with a name like `items.amount`. A record that
/// cannot be read is in no batch, and ends the reading with an error unless
/// [`collect_rejects`](Self::collect_rejects) has been called. An error is an
/// [`ArrowError::ExternalError`] that holds an [`ExtractError`].
pub struct SourceReader {
    schema: SchemaRef,
    columns: Vec<usize>,
    /// This is dropped after an error, which stops the threads.
    batches: Option<Receiver<Result<SourceBatch, ExtractError>>>,
    conventions: Conventions,
    rejects: Option<Vec<LocatedError>>,
}

impl SourceReader {
    /// Starts to read.
    ///
    /// # Errors
    ///
    /// Fails if no thread can be started.
    pub fn new(source: impl RecordSource + 'static) -> Result<Self, ExtractError> {
        let described = source.describe();
        let (schema, columns) = described.flattened();
        // A slow consumer holds a thread up, which must not be one that it may need itself.
        let pool = rayon::ThreadPoolBuilder::new()
            .build()
            .map_err(|error| ArrowError::ExternalError(error.into()))?;
        let (sender, batches) = sync_channel(pool.current_num_threads());
        let window = pool.current_num_threads() * BATCHES_PER_THREAD;
        pool.spawn(move || {
            let gone = |_| ArrowError::ComputeError("the reader was dropped".into()).into();
            let send = flow::last(|batch| sender.send(Ok(batch)).map_err(gone));
            let stages =
                flow::parallel(|pending: PendingBatch| pending()?.checked(&described), send);
            // A panic that reached the pool would abort the process.
            let read = catch_unwind(AssertUnwindSafe(|| {
                flow::run(source.read(BATCH_ROWS), window, stages)
            }));
            let panicked =
                |_| Err(ArrowError::ComputeError("the source has panicked".into()).into());
            if let Err(error) = read.unwrap_or_else(panicked) {
                _ = sender.send(Err(error));
            }
        });
        let conventions = Conventions::default();
        Ok(Self { schema, columns, batches: Some(batches), conventions, rejects: None })
    }

    /// Goes on after a bad record, and keeps its error among the [`rejects`](Self::rejects).
    #[must_use]
    pub fn collect_rejects(self) -> Self {
        Self { rejects: Some(Vec::new()), ..self }
    }

    /// Returns the errors of the records that have been left out so far.
    pub fn rejects(&self) -> &[LocatedError] {
        self.rejects.as_deref().unwrap_or_default()
    }

    fn good_rows(
        &mut self,
        SourceBatch { batch, evidence, .. }: SourceBatch,
    ) -> Result<RecordBatch, ExtractError> {
        self.conventions.check(batch.origins(), evidence)?;
        for error in batch.errors() {
            let located = error.locate(batch.origins());
            match &mut self.rejects {
                Some(rejects) if !error.fatal => rejects.push(located),
                _ => return Err(ExtractError::Record(located)),
            }
        }
        let columns = self.columns.iter().map(|&column| batch.columns()[column].clone());
        let options = RecordBatchOptions::new().with_row_count(Some(batch.rows()));
        let all =
            RecordBatch::try_new_with_options(self.schema.clone(), columns.collect(), &options)?;
        Ok(filter_record_batch(&all, &batch.live().clone().into())?)
    }
}

impl Iterator for SourceReader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let rows = self.batches.as_ref()?.recv().ok()?.and_then(|batch| self.good_rows(batch));
        self.batches.take_if(|_| rows.is_err());
        Some(rows.map_err(|error| ArrowError::ExternalError(error.into())))
    }
}

impl RecordBatchReader for SourceReader {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

impl SourceSchema {
    /// Returns the schema of a [`SourceReader`], and the place of each of its columns in a batch.
    pub fn flattened(&self) -> (SchemaRef, Vec<usize>) {
        let mut fields: Vec<Field> =
            self.fields.fields().iter().map(|field| Field::clone(field)).collect();
        for &column in
            self.may_be_absent.iter().filter(|&&column| column < self.fields.fields().len())
        {
            fields[column].metadata_mut().insert(crate::absence::MARK, "true");
        }
        let mut columns: Vec<usize> = (0..fields.len()).collect();
        for detail in &self.details {
            for (field, column) in detail.schema.fields().iter().zip(detail.positions + 1..) {
                let nest = |item, _| DataType::new_list(item, true);
                let data_type = detail.path.split('.').fold(field.data_type().clone(), nest);
                fields.push(Field::new(
                    format!("{}.{}", detail.path, field.name()),
                    data_type,
                    true,
                ));
                columns.push(column);
            }
        }
        (Arc::new(Schema::new(fields)), columns)
    }
}
