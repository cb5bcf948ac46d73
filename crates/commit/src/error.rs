use std::io;
use std::path::{Path, PathBuf};

/// Why files were not replaced, or not all of them.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CommitError {
    /// A failure before the commit point. Nothing has changed.
    #[error("cannot {action} {}: {source}", path.display())]
    Io {
        /// The verb for what was tried, such as `write`.
        action: &'static str,
        /// The file or folder that it was tried on.
        path: PathBuf,
        /// What the storage answered.
        source: io::Error,
    },
    /// A failure after the commit point. The next transaction on any of the files finishes it.
    #[error("{cause}\nThe run is committed, and the next one will finish publishing it. Published so far: {}", list(.published))]
    Unfinished {
        /// The files that have their new contents.
        published: Vec<PathBuf>,
        /// The failure that has stopped the publishing.
        cause: Box<CommitError>,
    },
    /// The database whose commit decides has refused it. Nothing has changed.
    #[error("{source}")]
    Refused {
        /// What the storage has answered.
        source: io::Error,
    },
    /// The database or the bucket whose commit decides does not say what became of it.
    #[error(
        "{source}\nIt is not known whether a run was committed there. Its staged files are kept, and the next run that reaches it will finish or undo it"
    )]
    InDoubt {
        /// Why it cannot be done.
        source: io::Error,
    },
    /// After the commit point, another program changed a target so that it cannot take its part.
    #[error("cannot finish publishing {}: {source}\nIt does not have the changes of that run, so run its load again{}. Published: {}", target.display(), where_kept(.kept), list(.published))]
    Overtaken {
        /// The file, folder or database that it concerns.
        target: PathBuf,
        /// What was staged for it. The path is empty if that is lost.
        kept: PathBuf,
        /// What the target has answered.
        source: io::Error,
        /// The targets that have their new contents.
        published: Vec<PathBuf>,
    },
}

fn where_kept(kept: &Path) -> String {
    if kept.as_os_str().is_empty() {
        String::new()
    } else {
        format!("; they are kept in {}", kept.display())
    }
}

fn list(paths: &[PathBuf]) -> String {
    let names: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
    if names.is_empty() { "nothing".into() } else { names.join(", ") }
}

pub(crate) fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> CommitError {
    let path = path.to_owned();
    move |source| CommitError::Io { action, path, source }
}
