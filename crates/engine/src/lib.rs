#![doc = include_str!("../README.md")]

mod context;
mod error;
mod export;
mod failure;
mod feed;
mod gates;
mod loading;
mod logs;
mod origin_log;
mod outcomes;
mod rejects;
mod rematch;
mod rows;
mod settings;
mod settle;
mod spread;
mod stage;
mod stream;
mod summary;
mod work;
mod writing;

pub use context::RunContext;
pub use error::{Error, Fault};
pub use failure::{Failure, FailurePlace};
pub use rematch::{Rematch, RematchedTable, ValueMove, rematch};
pub use settings::{Event, Settings};
pub use spread::{Cluster, Round, Spread, TaskResults, TaskRunner};
pub use stage::{check, stage};
pub use stream::{for_each_batch, rehearse, transform};
pub use summary::{
    DimensionSummary, LoadSummary, LookupSummary, MatchSummary, RejectExample, RejectReason,
    Replaced, StepSummary, Summary,
};
