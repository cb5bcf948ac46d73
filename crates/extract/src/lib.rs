#![doc = include_str!("../README.md")]

mod absent;
mod as_of;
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
mod related;
mod rows;
mod source;
mod steps;
mod survey;
mod table;
mod tree;
#[cfg(feature = "workbook")]
mod workbook;

pub use absent::{Absence, Absent};
pub use as_of::AsOf;
pub use asides::is_placeholder;
pub use bags::{BagLayout, BagOptions};
pub use chunks::{Chunk, Chunks, Parsed};
pub use conventions::{Conventions, Sighting};
pub use encoding_rs::Encoding;
pub use error::ExtractError;
pub use files::{list, unpacked};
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
