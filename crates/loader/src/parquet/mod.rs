//! Parquet files: writing them, finding rows in them, and rewriting them with edits.

mod encode;
mod fetch;
mod file;
mod groups;
mod old;
mod patch;
mod quick;
mod table;

pub use encode::{EncodedRowGroup, Encoder};
pub(crate) use fetch::fetch;
pub use file::ParquetFile;
pub use groups::{RowGroup, RowGroups};
pub(crate) use old::OldFile;
#[cfg(feature = "delta")]
pub(crate) use old::ROW_BITS;
pub(crate) use patch::{Rewrite, rewrite};
pub(crate) use table::{ParquetTable, read};
