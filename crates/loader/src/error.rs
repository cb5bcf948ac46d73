use std::io;

use arrow::error::ArrowError;
use parquet::errors::ParquetError;
use siftload_commit::CommitError;
use siftload_core::RowError;

/// Why a table cannot be read or written. The caller knows which table it is.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// The operating system refused.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// Locking, staging or publishing failed.
    #[error(transparent)]
    Commit(#[from] CommitError),
    /// The options or the input's columns do not go with the table.
    #[error("{0}")]
    Mismatch(String),
    /// The table is damaged or of a kind that cannot be loaded, or its database has failed.
    #[error("{0}")]
    Table(String),
    /// Another has changed the table while the session was [paused](crate::Session::pause).
    /// Nothing has been written, and a new session can do the same work.
    #[error("another program has changed {0} while the input was read")]
    Conflict(String),
    /// A [`LoadTarget`](crate::LoadTarget) has failed to commit, after all else was published.
    #[error("cannot commit to {name}: {source}\nThe run's ids and its other tables are published")]
    Target {
        /// Its name in the session, or the names of all that have failed.
        name: String,
        /// What the target has answered.
        source: io::Error,
    },
    /// The load as a whole would do what it must not.
    #[error("{0}")]
    Data(String),
    /// A delivery looks wrong, or would undo a later one.
    #[error("{reason}")]
    Guard {
        /// Which guard it is, in a word that does not change.
        code: &'static str,
        /// The first file of the delivery.
        file: Option<String>,
        /// What it would do, and the remedy.
        reason: String,
    },
    /// A row that stops the load. Its number is that of its record.
    #[error("record {}: {}", .0.row + 1, .0.reason)]
    Row(Box<RowError>),
    /// The records, at least one, that a database or [`load`](crate::load) has refused. A further session can
    /// [leave them out](crate::Load::refuse).
    #[error("record {}: {}", .0[0].row + 1, .0[0].reason)]
    Refused(Vec<RowError>),
    /// The rows cannot be stored as Parquet.
    #[error(transparent)]
    Parquet(ParquetError),
    /// The batches do not fit together.
    #[error(transparent)]
    Arrow(ArrowError),
}

impl From<ParquetError> for LoadError {
    fn from(error: ParquetError) -> Self {
        match error {
            ParquetError::External(cause) => match cause.downcast() {
                Ok(cause) => Self::Io(*cause),
                Err(cause) => Self::Parquet(ParquetError::External(cause)),
            },
            other => Self::Parquet(other),
        }
    }
}

impl From<ArrowError> for LoadError {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::IoError(what, cause) => Self::Io(io::Error::new(cause.kind(), what)),
            other => Self::Arrow(other),
        }
    }
}

/// A fault of the data stays one.
impl From<LoadError> for io::Error {
    fn from(error: LoadError) -> Self {
        let is_data = matches!(error, LoadError::Data(_));
        Self::new(if is_data { io::ErrorKind::InvalidData } else { io::ErrorKind::Other }, error)
    }
}

impl LoadError {
    /// Whether the remedy lies in the data.
    pub fn is_about_data(&self) -> bool {
        match self {
            Self::Commit(CommitError::Refused { source }) => {
                source.kind() == io::ErrorKind::InvalidData
            }
            Self::Io(_)
            | Self::Commit(_)
            | Self::Table(_)
            | Self::Mismatch(_)
            | Self::Conflict(_)
            | Self::Target { .. } => false,
            Self::Data(_)
            | Self::Guard { .. }
            | Self::Row(_)
            | Self::Refused(_)
            | Self::Parquet(_)
            | Self::Arrow(_) => true,
        }
    }

    #[cfg(not(all(feature = "delta", feature = "postgres", feature = "sqlite")))]
    pub(crate) fn left_out(feature: &str) -> Self {
        Self::Mismatch(format!("this siftload was built without the feature {feature}"))
    }

    pub(crate) fn later_version(what: &str) -> Self {
        Self::Table(format!("a later siftload wrote {what}; upgrade siftload"))
    }
}

pub(crate) fn mismatch<T>(reason: impl Into<String>) -> Result<T> {
    Err(LoadError::Mismatch(reason.into()))
}

pub(crate) type Result<T, E = LoadError> = std::result::Result<T, E>;
