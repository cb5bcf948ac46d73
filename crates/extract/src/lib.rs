#![doc = include_str!("../README.md")]

mod absent;
mod aliases;
mod archive;
mod as_of;
mod blanks;
mod chunks;
mod columns;
mod csv;
mod files;
mod grid;
mod heading;
#[cfg(feature = "parquet")]
mod ipc;
mod limits;
mod listing;
mod non_records;
mod options;
mod pages;
#[cfg(feature = "parquet")]
mod parquet;
mod parts;
mod pipes;
mod plan;
mod provenance;
mod related;
mod rows;
mod source;
mod steps;
mod survey;
mod table;
mod tree;
mod typed;
mod unpacking;
#[cfg(feature = "workbook")]
mod workbook;

pub use absent::Absent;
pub use as_of::AsOf;
pub use chunks::{Chunk, Chunks, ParsedChunk};
pub use encoding_rs::Encoding;
pub use files::{InputFile, check_text, find, undecodable, unpacked};
pub use heading::TableHead;
pub use limits::MAX_COLUMNS;
pub use listing::{ListedPath, is_delta_table, list, list_described};
pub use non_records::is_placeholder;
pub use options::{
    CsvOptions, FieldInput, FieldOptions, Format, LooseLines, NonRecordPolicy, PageOptions, Secret,
    SourceOptions, TableChoice,
};
pub use pages::selection::PageSet;
pub use pages::tables::{PageTables, TablePart, find_tables};
pub use parts::{FilePart, FileTally, RowStart, TextRange};
pub use pipes::PipeCopies;
pub use provenance::Provenance;
pub use siftload_core::source::{
    Absence, Conventions, Detail, ExtractError, FormatEvidence, RecordSource, SourceReader,
};
pub use siftload_layout as layout;
pub use source::Source;
pub use steps::{
    Append, Boundary, Branch, CursorMove, ExtractStep, Length, PageArea, PageUnit,
    RelativePosition, Site, StepAction, StepOptions, Test, Trace, ValueCheck, ValueLocation,
    ValueSource,
};
pub use survey::{Survey, SurveyedLine, survey};
pub use tree::{ElementPath, PathOutline, TreeElement, elements};

/// Reads the files of a source as Arrow batches, without the records that cannot be read.
///
/// # Errors
///
/// Fails as [`Source::open`] does. What only reading shows is an error of the [`SourceReader`].
pub fn read(options: SourceOptions) -> Result<SourceReader, ExtractError> {
    SourceReader::new(Source::open(SourceOptions { tracks_absence: true, ..options })?)
}
