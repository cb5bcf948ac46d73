//! Parquet files as input.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{Array, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, FieldRef, Schema};
use arrow::error::ArrowError;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::file::metadata::RowGroupMetaData;

use siftload_core::parquet::{
    self as parquet_file, SharedFile, column_of_intervals, read_columns, read_metadata, row_bytes,
    with_groups,
};
use siftload_core::plain;
use siftload_core::{Quoted, SourceFile, flow};

use crate::columns::OutputColumn;
use crate::files::InputFile;
use crate::limits::MAX_RECORD_BYTES;
use crate::typed::check_distinct;
use crate::{ExtractError, FilePart, ParsedChunk, typed};
use siftload_core::source::SourceBatch;

/// Wide rows make smaller batches, as they do in text.
const BATCH_BYTES: i64 = 8 << 20;
/// The most groups of columns that are decoded side by side.
const MAX_GROUPS: usize = 16;

#[derive(Debug)]
pub(crate) struct ParquetLayout {
    pub columns: Vec<FieldRef>,
    /// The same under the names that the file gives them.
    written: Vec<FieldRef>,
    /// The size of each row group in the file.
    pub group_bytes: Vec<u64>,
}

fn guarded<T, E: ToString>(
    file: &SourceFile,
    read: impl FnOnce() -> Result<T, E>,
) -> Result<T, ExtractError> {
    parquet_file::guarded(|| read().map_err(|error| error.to_string()), String::from).map_err(
        |cause| ExtractError::file(file, format!("it is not a readable Parquet file ({cause})")),
    )
}

fn open(input: &InputFile) -> Result<SharedFile, ExtractError> {
    let file = if input.is_packed() { input.seekable()?.try_into() } else { input.stored() };
    file.map(SharedFile::from).map_err(|error| ExtractError::reading(&input.file, error))
}

fn plain_columns(schema: &Schema) -> Vec<FieldRef> {
    schema
        .fields()
        .iter()
        .map(|field| {
            Arc::new(Field::new(field.name().trim(), plain::data_type(field.data_type()), true))
        })
        .collect()
}

impl ParquetLayout {
    pub fn read(input: &InputFile, options: &crate::SourceOptions) -> Result<Self, ExtractError> {
        let file = open(input)?;
        let metadata = guarded(&input.file, || read_metadata(&file))?;
        let written = plain_columns(metadata.schema());
        check_distinct(&input.file, &written)?;
        let bytes = |group: &RowGroupMetaData| {
            group
                .columns()
                .iter()
                .map(|chunk| chunk.compressed_size().max(0) as u64)
                .fold(0, u64::saturating_add)
        };
        let group_bytes = metadata.metadata().row_groups().iter().map(bytes).collect();
        Ok(Self { columns: typed::renamed(&input.file, &written, options)?, written, group_bytes })
    }

    pub fn reader(
        &self,
        input: &InputFile,
        places: &[Option<usize>],
        rows: usize,
        part: &FilePart,
        progress: &Arc<AtomicU64>,
    ) -> Result<ParquetReader, ExtractError> {
        let mut wanted: Vec<usize> = places.iter().flatten().copied().collect();
        wanted.sort_unstable();
        wanted.dedup();
        let file = open(input)?;
        let metadata = guarded(&input.file, || read_metadata(&file))?;
        let bytes_per_row =
            input.size as f64 / metadata.metadata().file_metadata().num_rows().max(1) as f64;
        let (rows_read, metadata) = match part {
            FilePart::Groups(groups) => {
                let above = metadata.metadata().row_groups().iter().take(groups.start);
                (
                    above.map(|group| group.num_rows() as u64).fold(0, u64::saturating_add),
                    with_groups(&metadata, groups.clone()),
                )
            }
            _ => (0, Some(metadata)),
        };
        let Some(metadata) =
            metadata.filter(|metadata| plain_columns(metadata.schema()) == self.written)
        else {
            return Err(ExtractError::io(&input.path)(std::io::Error::other(
                "it changed during the run",
            )));
        };
        if let Some(column) = column_of_intervals(metadata.parquet_schema(), &wanted) {
            let name = Quoted(self.columns[column].name());
            let reason = format!(
                "column {name} holds intervals, which cannot be read; export it as text or a number"
            );
            return Err(ExtractError::file(&input.file, reason));
        }
        let widest = row_bytes(metadata.metadata());
        if widest > MAX_RECORD_BYTES as i64 {
            return Err(ExtractError::file(
                &input.file,
                "its rows are larger than the limit of 128 MiB",
            ));
        }
        let rows = rows.min((BATCH_BYTES / widest).max(1) as usize);

        let group_count = (rayon::current_num_threads() * 2).min(MAX_GROUPS);
        let mut column_groups: Vec<&[usize]> =
            wanted.chunks(wanted.len().div_ceil(group_count).max(1)).collect();
        column_groups.resize(column_groups.len().max(1), &[]);
        let mut readers = Vec::new();
        for columns in column_groups {
            let mask = ProjectionMask::roots(metadata.parquet_schema(), columns.iter().copied());
            readers.push(guarded(&input.file, || {
                read_columns(file.clone(), &metadata, mask, rows, None)
            })?);
        }
        Ok(ParquetReader {
            readers,
            schema: Arc::new(Schema::new(
                wanted.iter().map(|&place| self.columns[place].clone()).collect::<Vec<_>>(),
            )),
            places: places.iter().map(|place| wanted.binary_search(&(*place)?).ok()).collect(),
            file: input.file.clone(),
            rows_read,
            bytes_per_row,
            progress: progress.clone(),
        })
    }
}

/// Decodes groups of columns side by side.
pub(crate) struct ParquetReader {
    readers: Vec<ParquetRecordBatchReader>,
    schema: Arc<Schema>,
    places: Arc<[Option<usize>]>,
    file: Arc<SourceFile>,
    rows_read: u64,
    bytes_per_row: f64,
    progress: Arc<AtomicU64>,
}

impl ParquetReader {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>, ArrowError> {
        let parts = flow::each(&mut self.readers, |reader| reader.next().transpose()).into_iter();
        let parts: Vec<RecordBatch> =
            parts.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();
        let Some(rows) = parts.first().map(RecordBatch::num_rows) else { return Ok(None) };
        let columns = parts
            .iter()
            .flat_map(RecordBatch::columns)
            .map(|column| plain::exact_cast(column, &plain::data_type(column.data_type())));
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(
            self.schema.clone(),
            columns.collect::<Result<_, _>>()?,
            &options,
        )
        .map(Some)
    }
}

impl Iterator for ParquetReader {
    type Item = Result<ParquetChunk, ExtractError>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = guarded(&self.file.clone(), || self.next_batch()).transpose()?;
        Some(batch.map(|batch| {
            let first_row = self.rows_read + 1;
            self.rows_read += batch.num_rows() as u64;
            self.progress.fetch_add(
                (batch.num_rows() as f64 * self.bytes_per_row) as u64,
                Ordering::Relaxed,
            );
            ParquetChunk { batch, places: self.places.clone(), first_row }
        }))
    }
}

#[derive(Debug)]
pub(crate) struct ParquetChunk {
    batch: RecordBatch,
    /// For each output, its column in the batch.
    places: Arc<[Option<usize>]>,
    first_row: u64,
}

impl ParquetChunk {
    pub fn parse(
        self,
        file: &Arc<SourceFile>,
        outputs: &[OutputColumn],
    ) -> Result<ParsedChunk, ExtractError> {
        typed::fields(
            SourceBatch::from_arrow(&self.batch, file, self.first_row)?.batch,
            outputs,
            &self.places,
        )
    }
}
