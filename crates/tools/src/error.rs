use std::io;
use std::path::PathBuf;

use siftload::Fault;
use siftload_core::Location;

/// Why a tool did nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ToolError {
    /// The pipeline, its files or its state are at fault.
    #[error(transparent)]
    Run(#[from] siftload::Error),
    /// `init` cannot read a file without being told more.
    #[error("{0}\nWith init, give an attribute as --set NAME=VALUE.")]
    Unguessed(Box<siftload::Error>),
    /// What was asked for does not exist, or cannot be done.
    #[error("{0}")]
    Request(String),
    /// These rows of a review sheet are wrong.
    #[error("{}\nNo decision was recorded.", .0.iter().map(|(place, reason)| format!("{place}: {reason}")).collect::<Vec<_>>().join("\n"))]
    Sheet(Vec<(Location, String)>),
    /// A review sheet, a report or a pipeline cannot be written.
    #[error("cannot write {}: {source}", path.display())]
    Write {
        /// The file that cannot be read or written.
        path: PathBuf,
        /// What the system has answered.
        source: io::Error,
    },
}

impl ToolError {
    /// Where the remedy lies.
    pub fn fault(&self) -> Fault {
        match self {
            Self::Run(error) => error.fault(),
            Self::Unguessed(error) => error.fault(),
            Self::Request(_) => Fault::Pipeline,
            Self::Sheet(_) => Fault::Data,
            Self::Write { .. } => Fault::Environment,
        }
    }

    pub(crate) fn run(error: impl Into<siftload::Error>) -> Self {
        Self::Run(error.into())
    }
}
