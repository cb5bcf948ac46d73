//! Writes Arrow batches to one Parquet file, encoding in parallel.
//!
//! [`RowGroups`] gathers batches in order, an [`Encoder`] encodes each group on any thread, and a
//! [`ParquetFile`] appends the results in order.
//!
//! ```
//! use std::sync::Arc;
//! use arrow::array::{ArrayRef, Int64Array, RecordBatch};
//! use siftload_loader::{Compression, Encoder, ParquetFile, RowGroups};
//!
//! let batch = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![1, 2])) as ArrayRef)])?;
//! let encoder = Encoder::new(batch.schema(), Compression::Snappy)?;
//! let mut file = ParquetFile::new(Vec::new(), &encoder)?;
//!
//! let mut groups = RowGroups::default();
//! for group in groups.push(batch)?.into_iter().chain(groups.finish()) {
//!     file.append(encoder.encode(group)?)?;
//! }
//! assert!(file.finish([])?.ends_with(b"PAR1"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod options;
mod parquet;

pub use self::parquet::{
    EncodedRowGroup, Encoder, ParquetFile, RowGroup, RowGroups, read_metadata,
};
pub use error::LoadError;
pub use options::{Compression, LoadOptions, Mode};
