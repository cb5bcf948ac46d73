#![doc = include_str!("../README.md")]

mod audit;
mod describe;
mod engine;
mod error;
mod export;
mod failure;
mod feed;
mod forge;
mod gates;
mod inputs;
mod loading;
mod logs;
mod outcomes;
mod outputs;
mod prepare;
mod rejects;
mod rows;
mod run;
mod settings;
mod settle;
mod stage;
mod stamp;
mod state;
mod store;
mod summary;
mod trail;
mod work;

pub use audit::{Audit, AuditedMatch};
pub use error::{Error, Fault};
pub use failure::{Failure, Place};
pub use prepare::{Pipeline, variables};
pub use settings::{Event, Settings};
pub use siftload_commit::{Disk, Operation};
pub use siftload_core::{Quoted, harmless};
pub use siftload_dsl::{Diagnostics, Folders};
pub use siftload_extract::Encoding;
pub use siftload_loader::{Change, Counts, Mode, Report, Sample, SampleCell};
pub use store::Store;
pub use summary::{
    DimensionSummary, LoadSummary, LookupSummary, MatchSummary, RejectExample, RejectReason,
    Replaced, StepSummary, Summary,
};
