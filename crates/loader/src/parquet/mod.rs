//! One Parquet file as a target.

mod encode;
mod file;
mod groups;
mod quick;

pub use encode::{EncodedRowGroup, Encoder};
pub use file::{ParquetFile, read_metadata};
pub use groups::{RowGroup, RowGroups};
