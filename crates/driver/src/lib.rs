#![doc = include_str!("../README.md")]

mod audit;
mod document;
mod opened;
mod pipeline;
mod prepare;
mod project;
mod rematch;
mod run;
mod store;
mod worker;

pub use audit::{Audit, AuditedMatch};
pub use document::{variables, xml_schema};
pub use opened::OpenedInputs;
pub use pipeline::Pipeline;
pub use rematch::rematch;
pub use siftload_commit::{CancelToken, Disk, Operation};
pub use siftload_core::{ErrorKind, Quoted, escape_controls};
pub use siftload_dsl::{Diagnostics, Folders};
pub use siftload_engine::{
    DimensionSummary, Error, Event, Failure, FailurePlace, Fault, LoadSummary, LookupSummary,
    MatchSummary, RejectExample, RejectReason, Rematch, RematchedTable, Replaced, Settings,
    StepSummary, Summary, ValueMove,
};
pub use siftload_extract::Encoding;
pub use siftload_loader::{Change, Counts, Mode, Report, Sample, SampleCell};
pub use store::Store;

/// What it takes to give a pipeline records of your own, through [`Settings::input`].
pub mod source {
    pub use siftload_core::source::*;
    pub use siftload_core::{RowError, SourceFile, Unit};
}

/// What it takes to give a pipeline a table of your own, through [`Settings::output`].
pub mod target {
    pub use siftload_loader::{Edit, LoadError, LoadTarget, TableState};
}

/// What it takes to keep the state and the tables elsewhere, through [`Settings::disk`].
pub mod storage {
    pub use siftload_commit::{Entry, Lease, Metadata, Object, Purpose, Storage, Upload};
}

/// What it takes to spread a run over other processes, through [`Settings::cluster`].
pub mod cluster {
    pub use siftload_engine::{Cluster, Round, TaskResults};

    pub use crate::worker::Worker;
}

type Result<T, E = Error> = std::result::Result<T, E>;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/guides/library.md")]
struct LibraryGuide;
