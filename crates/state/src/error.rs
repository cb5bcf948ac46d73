use std::io;
use std::path::{Path, PathBuf};

use siftload_dimensions::DimensionError;
use siftload_dsl::Diagnostics;
use siftload_extract::ExtractError;
use siftload_loader::LoadError;

/// Why the saved state cannot be read or written, or does not go with the tables and the files.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StateError {
    /// An input was written to while it was read.
    #[error("{} changed during the run, so what was read of it may not be whole; run again when it is", .0.display())]
    InputChanged(PathBuf),
    /// With `skip-loaded`, it is in doubt which files to read.
    #[error("{0}")]
    LoadedFiles(String),
    /// A state file is damaged, or from a later version.
    #[error("{}, {source}", path.display())]
    Damaged {
        /// The file in the state folder.
        path: PathBuf,
        /// What is wrong with the file.
        source: DimensionError,
    },
    /// A table holds ids that the state does not know of.
    #[error("{table} was written with ids of dimension {dimension}, and their state {} {how}; restore it, or {}", state.display(), if *.is_replaced { "pass --new-ids to replace the table with other ids" } else { "delete the table and load all its rows again, with other ids" })]
    ForeignIds {
        /// The address of the table that has the ids.
        table: String,
        /// The name of the dimension whose ids differ.
        dimension: String,
        /// The file that should know those ids.
        state: PathBuf,
        /// What is the matter with that.
        how: &'static str,
        /// The load would leave none of its rows.
        is_replaced: bool,
    },
    /// The saved ids contradict values that the pipeline itself declares.
    #[error("{0}")]
    Pipeline(Box<Diagnostics>),
    /// They contradict a dimension's file.
    #[error(transparent)]
    Dimension(#[from] DimensionError),
    /// A file cannot be read.
    #[error(transparent)]
    Extract(#[from] ExtractError),
    /// A table or a state file cannot be reached.
    #[error("cannot write {0}: {1}")]
    Write(String, LoadError),
    /// The state cannot be locked.
    #[error(transparent)]
    Lock(#[from] LoadError),
}

impl StateError {
    pub(crate) fn reading(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| ExtractError::io(path)(source).into()
    }

    pub(crate) fn writing(table: impl ToString) -> impl FnOnce(LoadError) -> Self {
        move |source| Self::Write(table.to_string(), source)
    }
}

pub(crate) type Result<T, E = StateError> = std::result::Result<T, E>;
