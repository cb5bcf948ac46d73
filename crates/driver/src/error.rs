use std::io;
use std::path::{Path, PathBuf};

use arrow::error::ArrowError;
use siftload_commit::CommitError;
use siftload_core::LocatedError;
use siftload_dimensions::DimensionError;
use siftload_dsl::Diagnostics;
use siftload_dsl::plan::Limit;
use siftload_extract::ExtractError;
use siftload_loader::LoadError;
use siftload_matcher::MatchError;

/// Why a run did not finish. Only after [`CommitError::Unfinished`] has anything been published.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Everything that is wrong with the pipeline.
    #[error("{0}")]
    Pipeline(Box<Diagnostics>),
    /// A pipeline, dimension or state file cannot be read.
    #[error("cannot read {}: {source}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// An output cannot be written.
    #[error("cannot write {}: {source}", path.display())]
    Write {
        /// The file.
        path: PathBuf,
        /// The cause.
        source: LoadError,
    },
    /// A source cannot be read.
    #[error(transparent)]
    Extract(#[from] ExtractError),
    /// The earliest bad record.
    #[error(transparent)]
    Row(#[from] LocatedError),
    /// More records were rejected than `max` allows.
    #[error(
        "{rejected} of {read} records were rejected, which is past max=\"{max}\"; the first:\n{first}"
    )]
    TooManyRejects {
        /// The rejects when the run stopped.
        rejected: u64,
        /// The records up to there.
        read: u64,
        /// The limit.
        max: Limit,
        /// The first reject.
        first: LocatedError,
    },
    /// A table would have been emptied.
    #[error("there are no rows for {} ({read} read, {filtered} filtered, {rejected} rejected); allow-empty=\"true\" on the <load> lets it be emptied", path.display())]
    Empty {
        /// The table.
        path: PathBuf,
        /// The records read.
        read: u64,
        /// The records filtered.
        filtered: u64,
        /// The records rejected.
        rejected: u64,
    },
    /// A dimension is wrong.
    #[error(transparent)]
    Dimension(#[from] DimensionError),
    /// A state file is damaged, or from a later version.
    #[error("{}, {source}", path.display())]
    State {
        /// The file.
        path: PathBuf,
        /// The cause.
        source: DimensionError,
    },
    /// A table holds ids that the state does not know of.
    #[error("{} was written with ids of dimension {dimension}, and their state {} {how}; restore it, or pass --new-ids to replace the table with other ids", table.display(), state.display())]
    ForeignIds {
        /// The table.
        table: PathBuf,
        /// The dimension.
        dimension: String,
        /// Its state file.
        state: PathBuf,
        /// What is the matter with that.
        how: &'static str,
    },
    /// A match cannot be made.
    #[error(transparent)]
    Match(#[from] MatchError),
    /// Locking or publishing failed.
    #[error(transparent)]
    Commit(#[from] CommitError),
    /// Arrow refused a batch.
    #[error(transparent)]
    Arrow(#[from] ArrowError),
    /// The threads cannot be started.
    #[error("cannot start the threads: {0}")]
    Threads(#[from] rayon::ThreadPoolBuildError),
}

/// Where the remedy for an [`Error`] lies. The numbers are the command's exit codes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// In the data.
    Data = 1,
    /// In the pipeline or its parameters.
    Pipeline = 2,
    /// In the surroundings: a file, the disk, a lock.
    Surroundings = 3,
}

impl Error {
    /// Where the remedy lies.
    pub fn fault(&self) -> Fault {
        match self {
            Self::Pipeline(_) => Fault::Pipeline,
            Self::Read { .. }
            | Self::Write { source: LoadError::Io(_), .. }
            | Self::Extract(ExtractError::Io { .. })
            | Self::State { .. }
            | Self::ForeignIds { .. }
            | Self::Commit(_)
            | Self::Threads(_) => Fault::Surroundings,
            _ => Fault::Data,
        }
    }

    pub(crate) fn reading(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Read { path: path.into(), source }
    }

    pub(crate) fn writing<E: Into<LoadError>>(path: &Path) -> impl FnOnce(E) -> Self {
        move |source| Self::Write { path: path.into(), source: source.into() }
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
