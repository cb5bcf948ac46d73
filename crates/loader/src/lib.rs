//! Applies Arrow batches to a table: a Parquet, CSV or JSON Lines file, a Delta Lake folder, or a
//! table in SQLite or PostgreSQL. The result is that of applying the rows one at a time, in order.
//!
//! A [`Session`] locks tables and commits their [loads](Load) together.
//!
//! ```
//! use std::sync::Arc;
//! use arrow::array::{ArrayRef, RecordBatch, StringArray};
//! use siftload_loader::{Address, LoadOptions, Mode, Session};
//!
//! let folder = tempfile::tempdir()?;
//! let mut options = LoadOptions::new(Address::parse("stock.parquet", folder.path())?, Mode::AutoCorrect);
//! (options.key, options.ignore.nulls) = (vec!["sku".into()], true);
//!
//! let column = |cells: [Option<&str>; 3]| Arc::new(StringArray::from_iter(cells)) as ArrayRef;
//! let rows = RecordBatch::try_from_iter([
//!     ("sku", column([Some("a"), Some("b"), Some("a")])),
//!     ("name", column([Some("Axe"), Some("Bolt"), None])),
//! ])?;
//!
//! let session = Session::begin(&[], &[&options.to], Default::default())?;
//! let mut load = session.load(options.clone(), rows.schema().into())?;
//! let refused = load.push(&rows.into(), 0)?;
//! let resolved = load.resolve()?;
//! assert!(refused.is_empty() && resolved.refusals().next().is_none());
//! let counts = resolved.stage(None)?.counts;
//! session.commit()?;
//! assert_eq!((counts.inserted, counts.duplicates), (2, 1));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The parallel Parquet writer can be used alone: [`RowGroups`] gathers batches in order, an
//! [`Encoder`] encodes each group on any thread, and a [`ParquetFile`] appends the results in order.

mod address;
mod database;
#[cfg(feature = "delta")]
pub mod delta;
mod design;
mod error;
mod fit;
mod input;
mod layout;
mod lines;
mod load;
mod merge;
mod options;
mod order;
mod parquet;
mod prepare;
mod read;
mod report;
mod session;
mod table;
mod text;

pub use self::parquet::{EncodedRowGroup, Encoder, ParquetFile, RowGroup, RowGroups};
pub use address::{Address, Database, LineFormat, PostgresUrl};
pub use design::{Design, HISTORY_COLUMNS};
pub use error::LoadError;
pub use input::{InputColumn, Parents, Rows, Shape};
pub use lines::LineWriter;
pub use load::{Appender, Gatherer, Load, Resolved, Stages};
pub use options::{Compression, DeleteMissing, Ignore, LoadOptions, Mode};
pub use prepare::{Prepared, equal_to};
pub use read::{Visitor, read};
pub use report::{Change, Counts, Report, Sample, SampleCell};
pub use session::{Output, Session, SessionOptions};
pub use table::{Packed, Packer};
pub use text::Spelling;
