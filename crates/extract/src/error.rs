use std::io;

use siftload_core::{LocatedError, Location, RowError, SourceFile};

/// Why a source cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum ExtractError {
    /// The operating system refused.
    #[error("cannot read {file}: {source}")]
    Io {
        /// The file or pattern.
        file: String,
        /// The refusal.
        source: io::Error,
    },
    /// A file as a whole is not what it should be.
    #[error("{file}: {reason}")]
    File {
        /// The file.
        file: String,
        /// The cause.
        reason: String,
    },
    /// Nothing says what kind of file this is.
    #[error(r#"the extension of {file} gives no format; set format to csv, xlsx, parquet, text, pdf, xml, json or jsonl"#)]
    UnknownFormat {
        /// The file.
        file: String,
    },
    /// The steps or the fields are wrong, each in this place and for this reason.
    #[error("{}", Vec::from_iter(.0.iter().map(|(_, reason)| reason.as_str())).join("\n"))]
    Steps(Vec<(crate::Site, String)>),
    /// A fault at one place leaves the rest of the file in doubt.
    #[error(transparent)]
    At(#[from] LocatedError),
}

impl ExtractError {
    pub(crate) fn file(file: &SourceFile, reason: impl ToString) -> Self {
        Self::File { file: file.name.clone(), reason: reason.to_string() }
    }

    pub(crate) fn at(location: Location, reason: impl Into<String>) -> Self {
        Self::At(LocatedError { location, error: Box::new(RowError::new(0, reason).fatal()) })
    }

    /// A failed read is the system's fault, or else a decompressor's verdict on the file.
    pub(crate) fn reading(file: &SourceFile, source: io::Error) -> Self {
        match source.raw_os_error() {
            Some(_) => Self::Io { file: file.name.clone(), source },
            None if source.kind() == io::ErrorKind::FileTooLarge => Self::file(file, source),
            None => Self::file(file, format!("it is damaged or cut short ({source})")),
        }
    }
}
