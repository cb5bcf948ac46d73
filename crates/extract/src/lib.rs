//! Reads CSV, Parquet, workbooks, print reports, PDF, XML and JSON into typed Arrow batches, with
//! [steps](StepOptions) that extract records and their [detail tables](Detail).
//!
//! A [`Source`] cuts its files into [`Chunk`]s in one quick sequential pass. Chunks own their
//! bytes, so any thread can [parse](Chunk::parse) them.
//!
//! ```
//! use siftload_core::value::FieldType;
//! use siftload_extract::{FieldOptions, Source, SourceOptions};
//!
//! let folder = tempfile::tempdir()?;
//! std::fs::write(folder.path().join("stock.csv"), "Stock list;\n\nsku;qty\n007;12\n008;lots\n")?;
//!
//! let mut options = SourceOptions::new(folder.path(), "*.csv");
//! options.fields.push(FieldOptions::new("qty", FieldType::Integer));
//! let source = Source::open(options)?;
//!
//! for chunk in source.chunks(8192) {
//!     let batch = chunk?.parse()?.batch;
//!     assert_eq!(batch.live().count_set_bits(), 1);
//!     let error = batch.errors()[0].locate(batch.origins()).to_string();
//!     assert!(error.contains(r#"line 5, field "qty", value "lots": it is not a number"#));
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod asides;
mod bags;
mod chunks;
mod columns;
mod conventions;
mod csv;
mod error;
mod files;
mod heading;
mod limits;
mod options;
mod pages;
#[cfg(feature = "parquet")]
mod parquet;
mod plan;
mod provenance;
mod rows;
mod source;
mod steps;
mod survey;
mod table;
mod tree;
#[cfg(feature = "workbook")]
mod workbook;

pub use asides::is_placeholder;
pub use bags::{BagLayout, BagOptions};
pub use chunks::{Chunk, Chunks, Parsed};
pub use conventions::{Conventions, Sighting};
pub use encoding_rs::Encoding;
pub use error::ExtractError;
pub use files::unpacked;
pub use heading::Top;
pub use options::{
    Aside, CsvOptions, FieldInput, FieldOptions, Format, PageOptions, Secret, SourceOptions,
};
pub use provenance::Provenance;
pub use source::{Detail, Source};
pub use steps::{
    Action, Append, Boundary, Branch, Check, Length, Location, Move, Read, Site, Spot, Step,
    StepOptions, Test, Trace, Unit,
};
pub use survey::{Survey, SurveyedLine, survey};
pub use tree::Outlined;
