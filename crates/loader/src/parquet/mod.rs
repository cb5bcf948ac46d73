//! Parquet files: finding rows in them, and rewriting them with edits.

mod fetch;
mod old;
mod patch;
mod table;

pub(crate) use fetch::fetch;
pub(crate) use old::OldFile;
#[cfg(feature = "delta")]
pub(crate) use old::{Overlay, ROW_BITS, RowGroupSlice};
pub(crate) use patch::{Rewrite, rewrite};
pub use siftload_parquet::{EncodedRowGroup, Encoder, ParquetFile, RowGroup, RowGroups};
pub(crate) use table::{ParquetTable, read};
