#![doc = include_str!("../README.md")]

mod encode;
mod file;
mod groups;
mod quick;

use std::io::Write;

use arrow::array::RecordBatchReader;
use parquet::errors::Result;
use siftload_core::flow;

pub use encode::{ColumnChunk, Compression, EncodedRowGroup, Encoder, leaves_of};
pub use file::ParquetFile;
pub use groups::{GROUP_BYTES, GROUP_ROWS, RowGroup, RowGroups};

/// Writes all the batches of a reader as one Parquet file, encoding on all of rayon's threads.
///
/// # Errors
///
/// Fails if the reader or the writer does, or if Parquet cannot hold the schema.
pub fn write<W: Write + Send>(
    reader: impl RecordBatchReader + Send,
    out: W,
    compression: Compression,
) -> Result<W> {
    let encoder = Encoder::new(reader.schema(), compression)?;
    let (mut file, mut groups) = (ParquetFile::new(out, &encoder)?, RowGroups::default());
    let gather = move |batch| match batch {
        Some(batch) => groups.push(batch?),
        None => Ok(groups.finish()),
    };
    let full = reader.map(Some).chain([None]).map(gather).filter_map(Result::transpose);
    let stages =
        flow::parallel(|group| encoder.encode(group), flow::last(|group| file.append(group)));
    flow::run(full, rayon::current_num_threads() + 1, stages)?;
    file.finish([])
}
