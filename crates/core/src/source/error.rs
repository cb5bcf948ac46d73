use std::io;
use std::path::Path;

use crate::{ErrorKind, LocatedError, Location, Reason, RowError, SourceFile};

/// Why a source cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExtractError {
    /// The operating system refused.
    #[error("cannot read {file}: {source}")]
    Io {
        /// The file or pattern.
        file: String,
        /// What the system has answered.
        source: io::Error,
    },
    /// A file as a whole is not what it should be.
    #[error("{file}: {reason}")]
    File {
        /// The name of the file, as messages give it.
        file: String,
        /// What is wrong with it, and what would help.
        reason: Reason,
    },
    /// Nothing says what kind of file this is.
    #[error(r#"the extension of {file} gives no format; set format to csv, xlsx, parquet, arrow, text, pdf, xml, json or jsonl"#)]
    UnknownFormat {
        /// The name of the file, as messages give it.
        file: String,
    },
    /// A glob finds data files of a Delta table.
    #[error(
        "{file} finds files of the Delta table {table}, some of whose rows may be replaced or deleted; name the table's folder instead"
    )]
    InDeltaTable {
        /// The pattern.
        file: String,
        /// The folder of the table.
        table: String,
    },
    /// The steps or the fields are wrong, each in this place and for this reason.
    #[error("{}", .0.iter().map(|(_, reason)| reason.as_str()).collect::<Vec<_>>().join("\n"))]
    Steps(Vec<(std::ops::Range<usize>, String)>),
    /// A fault at one place leaves the rest of the file in doubt.
    #[error(transparent)]
    At(#[from] LocatedError),
    /// One record is bad, and the source cannot go on without it.
    #[error(transparent)]
    Record(LocatedError),
    /// Arrow has refused a batch.
    #[error(transparent)]
    Arrow(#[from] arrow::error::ArrowError),
}

impl ExtractError {
    /// Returns what names a file in the operating system's refusal to read it.
    pub fn io(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { file: path.display().to_string(), source }
    }

    /// Makes the error for a file that is wrong as a whole.
    pub fn file(file: &SourceFile, reason: impl Into<Reason>) -> Self {
        Self::File { file: file.name.clone(), reason: ErrorKind::BadFile.because(reason) }
    }

    /// Makes the error for a fault at one place that leaves the rest of a file in doubt.
    pub fn at(location: Location, reason: impl Into<Reason>) -> Self {
        Self::At(LocatedError {
            location,
            error: Box::new(RowError::new(0, ErrorKind::BadFile.because(reason)).fatal()),
        })
    }

    /// A failed read is the system's fault, or else a decompressor's verdict on the file.
    pub fn reading(file: &SourceFile, source: io::Error) -> Self {
        match source.raw_os_error() {
            Some(_) => Self::Io { file: file.name.clone(), source },
            None if matches!(
                source.kind(),
                io::ErrorKind::ConnectionAborted | io::ErrorKind::StaleNetworkFileHandle
            ) =>
            {
                Self::Io { file: file.name.clone(), source }
            }
            None if source.kind() == io::ErrorKind::FileTooLarge => Self::file(
                file,
                source.downcast().unwrap_or_else(|other| Reason::from(other.to_string())),
            ),
            None => Self::file(file, format!("it is damaged or cut short ({source})")),
        }
    }
}
