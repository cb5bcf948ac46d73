use std::io;

use arrow::error::ArrowError;
use parquet::errors::ParquetError;

/// Why a table cannot be written.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// The operating system refused.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The rows cannot be stored as Parquet.
    #[error(transparent)]
    Parquet(ParquetError),
    /// The batches do not fit together.
    #[error(transparent)]
    Arrow(#[from] ArrowError),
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
