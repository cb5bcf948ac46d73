#![doc = include_str!("../README.md")]

mod absent;
mod address;
mod changes;
mod clearing;
mod collation;
mod custom;
mod database;
mod dates;
mod delivery;
#[cfg(feature = "delta")]
pub mod delta;
mod error;
mod fit;
mod follow;
mod formulas;
mod gather;
mod input;
mod layout;
mod line_writer;
mod lines;
mod load;
mod memo;
mod merge;
mod once;
mod options;
mod order;
mod parquet;
mod pipe;
mod plain_cells;
mod plan;
mod prepare;
mod read;
mod report;
mod revise;
mod session;
mod share;
mod sidecar;
#[cfg_attr(
    not(any(feature = "delta", feature = "postgres", feature = "sqlite")),
    expect(dead_code, reason = "no kind of table is built")
)]
mod source;
mod table;
mod target;
mod text;
#[cfg(feature = "workbook")]
mod workbook;

pub use address::{Address, Database, LineFormat, PipeFormat, PostgresUrl};
pub use delivery::{DeliveredFile, Delivery, FileStatus};
pub use error::LoadError;
pub use gather::Gatherer;
pub use input::{InputColumn, InputRows, InputSchema, ParentRows};
pub use line_writer::LineWriter;
pub use load::{Appender, Load, LoadStages, ResolvedLoad};
pub use once::{load, load_with};
pub use options::{DeleteMissing, Ignore, LoadOptions, Mode};
pub use plan::{HISTORY_COLUMNS, LoadPlan};
pub use prepare::{PreparedRows, equal_to};
pub use read::{Visitor, read};
pub use report::{Change, Counts, Report, Sample, SampleCell};
pub use revise::{Revision, StoredRows};
pub use session::{Session, SessionOptions, StagedOutput};
pub use share::{LoadShare, RowTally, ShareError, ShareOutcome, ShareStart};
pub use siftload_parquet::{
    Compression, EncodedRowGroup, Encoder, ParquetFile, RowGroup, RowGroups,
};
pub use source::{Query, TableRequest, TableSource};
pub use table::{ReadyRows, RowEncoder};
pub use target::{Edit, LoadTarget, TableState};
pub use text::ValueFormatter;
