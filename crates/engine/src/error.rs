use arrow::error::ArrowError;
use siftload_core::{Limit, LocatedError, Location, Origins, Quoted};
use siftload_dimensions::DimensionError;
use siftload_dsl::Diagnostics;
use siftload_extract::ExtractError;
use siftload_loader::{LoadError, Session};
use siftload_matcher::MatchError;
use siftload_state::StateError;

use crate::MatchSummary;

/// Why a run did not finish. Nothing has been published, unless its message lists it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Everything that is wrong with the pipeline.
    #[error("{0}")]
    Pipeline(Box<Diagnostics>),
    /// A table or another output cannot be read or written.
    #[error("cannot {action} {table}: {source}")]
    Table {
        /// The verb for what was tried, such as `write`.
        action: &'static str,
        /// The table's address, without any password.
        table: String,
        /// What the loader has answered.
        source: LoadError,
    },
    /// A source cannot be read.
    #[error(transparent)]
    Extract(ExtractError),
    /// The saved state is damaged, or does not go with the tables or the files.
    #[error(transparent)]
    State(StateError),
    /// The earliest bad record.
    #[error(transparent)]
    Row(#[from] LocatedError),
    /// Steps have made a column too large, even for a batch of one record.
    #[error("{first}: its steps would repeat long values to {} MiB, which is past the limit for a record", bytes >> 20)]
    BatchTooLarge {
        /// The records of the batch.
        records: usize,
        /// What the column would take.
        bytes: usize,
        /// Where the batch starts.
        first: Location,
    },
    /// More records were rejected than `max` allows.
    #[error(
        "{rejected} of {read} records{} were rejected, which is past max=\"{max}\"; the first:\n{first}", within(.delivery)
    )]
    TooManyRejects {
        /// The rejects when the run stopped.
        rejected: u64,
        /// The records up to there.
        read: u64,
        /// The `max` of the `<rejects>`.
        max: Limit,
        /// The first file of their delivery, if the run has several.
        delivery: Option<String>,
        /// The earliest of the rejected records.
        first: LocatedError,
    },
    /// A match is past its `max-unmatched` or its `max-generated`.
    #[error("{}", describe_excess(.step, .outcome, *.count, *.max, .delivery))]
    PastLimit {
        /// The match, with the counts of the delivery.
        step: Box<MatchSummary>,
        /// Which count it is: `unmatched` or `generated`.
        outcome: &'static str,
        /// The values that had that outcome.
        count: u64,
        /// The limit that the match has for them.
        max: Limit,
        /// The first file of the delivery, if the run has several.
        delivery: Option<String>,
    },
    /// The run was asked to stop.
    #[error("the run was interrupted; nothing was published")]
    Interrupted,
    /// The new files gave rejects, and no record that is good.
    #[error("every record was {}; the first{}:\n{first}", if *.filtered > 0 { "filtered or rejected" } else { "rejected" }, if *.filtered > 0 { " reject" } else { "" })]
    NoneKept {
        /// The records that were not rejected, and did not reach a load.
        filtered: u64,
        /// The earliest of the rejected records.
        first: LocatedError,
    },
    /// A table would have been emptied.
    #[error(
        "there are no rows for {table} ({read} read, {filtered} filtered, {rejected} rejected); {}", .first.as_ref().map_or(r#"allow-empty="true" on the <load> lets it be emptied"#.into(), |first| format!("the first reject:\n{first}"))
    )]
    Empty {
        /// The address of the table that would be emptied.
        table: String,
        /// The number of records that were read.
        read: u64,
        /// The number of records that filters dropped.
        filtered: u64,
        /// The number of records that were rejected.
        rejected: u64,
        /// The first of those.
        first: Option<LocatedError>,
    },
    /// A dimension is wrong.
    #[error(transparent)]
    Dimension(#[from] DimensionError),
    /// A run was killed while it published, so a table may be ahead of the state.
    #[error(
        "an earlier run has not published all that it committed; the next run that is not dry finishes that"
    )]
    Unpublished,
    /// A match cannot be made.
    #[error(transparent)]
    Match(#[from] MatchError),
    /// Locking or publishing failed.
    #[error(transparent)]
    Commit(#[from] LoadError),
    /// Arrow refused a batch.
    #[error(transparent)]
    Arrow(#[from] ArrowError),
    /// A cluster, or one of its workers, has failed.
    #[error("the cluster has failed: {0}")]
    Cluster(String),
    /// The workers have overlooked a record that adds a value. The run starts again for that.
    #[error("the workers and the coordinator disagree on the new values")]
    Diverged,
    /// The threads cannot be started.
    #[error("cannot start the threads: {0}")]
    Threads(#[from] rayon::ThreadPoolBuildError),
}

fn within(delivery: &Option<String>) -> String {
    delivery.as_ref().map(|name| format!(" in {name}")).unwrap_or_default()
}

fn describe_excess(
    step: &MatchSummary,
    outcome: &str,
    count: u64,
    max: Limit,
    delivery: &Option<String>,
) -> String {
    let MatchSummary { field, dimension, counts, top_unmatched, .. } = step;
    let frequent = top_unmatched.iter().take(if outcome == "unmatched" { 5 } else { 0 });
    let frequent = frequent.map(|miss| {
        format!(
            "\n  {} × {} ({}), first in {}",
            miss.count,
            Quoted(&miss.text),
            miss.reason,
            miss.example
        )
    });
    format!(
        "{count} of {} values of {}{} were {outcome} in {dimension}, which is past max-{outcome}=\"{max}\"; `siftload dim review` lists them{}",
        counts.values,
        Quoted(field),
        within(delivery),
        frequent.collect::<String>()
    )
}

/// Where the remedy for an [`Error`] lies. The numbers are the command's exit codes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The input must be corrected, or a limit raised.
    Data = 1,
    /// In the pipeline or its parameters.
    Pipeline = 2,
    /// In the surroundings: a file, the disk, a lock.
    Environment = 3,
}

impl From<siftload_commit::CommitError> for Error {
    fn from(error: siftload_commit::CommitError) -> Self {
        Self::Commit(error.into())
    }
}

impl From<ExtractError> for Error {
    fn from(error: ExtractError) -> Self {
        match error {
            ExtractError::Record(row) => Self::Row(row),
            ExtractError::Arrow(error) => Self::Arrow(error),
            other => Self::Extract(other),
        }
    }
}

impl From<StateError> for Error {
    fn from(error: StateError) -> Self {
        match error {
            StateError::Pipeline(diagnostics) => Self::Pipeline(diagnostics),
            StateError::Dimension(error) => error.into(),
            StateError::Extract(error) => error.into(),
            StateError::Write(table, error) => Self::writing(table)(error),
            StateError::Lock(error) => error.into(),
            other => Self::State(other),
        }
    }
}

impl Error {
    /// Whether it puts a whole input file in doubt, so that a run might go on without that file.
    pub fn is_of_file(&self) -> bool {
        match self {
            Self::Extract(error) => {
                matches!(error, ExtractError::File { .. } | ExtractError::At(_))
            }
            Self::Row(row) => row.error.fatal,
            _ => false,
        }
    }

    /// Where the remedy lies.
    pub fn fault(&self) -> Fault {
        match self {
            Self::Pipeline(_) | Self::Extract(ExtractError::InDeltaTable { .. }) => Fault::Pipeline,
            Self::Table { source, .. } | Self::Commit(source) => match source {
                LoadError::Mismatch(_) => Fault::Pipeline,
                _ if source.is_about_data() => Fault::Data,
                _ => Fault::Environment,
            },
            Self::Arrow(ArrowError::IoError(..))
            | Self::Extract(ExtractError::Io { .. })
            | Self::State(_)
            | Self::Unpublished
            | Self::Interrupted
            | Self::Cluster(_)
            | Self::Diverged
            | Self::Threads(_) => Fault::Environment,
            _ => Fault::Data,
        }
    }

    /// Tables and state that disagree are no fault while a commit has yet to be finished.
    pub(crate) fn or_unpublished(self, session: &Session) -> Self {
        let is_disagreement =
            matches!(self, Self::State(StateError::ForeignIds { .. } | StateError::LoadedFiles(_)));
        if is_disagreement && session.is_behind() { Self::Unpublished } else { self }
    }

    /// Names the batch if the error is that it has grown [too large](siftload_core::size).
    pub(crate) fn in_batch(self, origins: &Origins) -> Self {
        match self {
            Self::Arrow(ArrowError::OffsetOverflowError(bytes))
            | Self::Match(MatchError::Arrow(ArrowError::OffsetOverflowError(bytes))) => {
                Self::BatchTooLarge {
                    records: origins.lines.len(),
                    bytes,
                    first: origins.location(0),
                }
            }
            other => other,
        }
    }

    pub(crate) fn writing<E: Into<LoadError>>(
        table: impl std::fmt::Display,
    ) -> impl FnOnce(E) -> Self {
        move |source| match source.into() {
            named @ LoadError::Commit(_) => Self::Commit(named),
            source => Self::Table { action: "write", table: table.to_string(), source },
        }
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
