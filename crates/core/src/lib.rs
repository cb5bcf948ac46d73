#![doc = include_str!("../README.md")]

pub mod absence;
mod batch;
pub mod flow;
mod level;
mod limit;
pub mod names;
mod origin;
#[cfg(feature = "parquet")]
pub mod parquet;
pub mod pipe;
pub mod plain;
mod reason;
mod row_error;
mod setters;
pub mod size;
pub mod source;
pub mod spool;
pub mod template;
pub mod timing;
pub mod value;
pub mod xml;

pub use batch::Batch;
pub use level::{ColumnRef, DetailView, TableRef, unnest};
pub use limit::Limit;
pub use origin::{Location, Origins, RawRecords, SourceFile, Unit};
pub use reason::{ErrorKind, Reason, Remedy};
pub use row_error::{LocatedError, Quoted, RowError, escape_controls};

/// A dimension value's lineage is the id and the name of each value from the top down to it, with
/// this after each.
pub const LINEAGE_SEPARATOR: char = '\u{1f}';

/// The most that a compiled pattern may take. One word character of any script takes some 50 KiB.
pub const MAX_PATTERN_BYTES: usize = 64 << 20;
