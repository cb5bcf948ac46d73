#![doc = include_str!("../README.md")]

mod cancel;
mod claim;
mod disk;
mod error;
mod local;
mod lock;
pub mod place;
mod publish;
mod reader;
mod record;
#[cfg(feature = "s3")]
mod s3;
mod staged;
mod storage;
mod target;
mod transaction;

use std::io;
use std::path::Path;

pub use cancel::CancelToken;
pub use disk::{Disk, Operation};
pub use error::CommitError;
pub use local::resolve;
pub use reader::ObjectReader;
pub use staged::{FolderStage, StagedFile};
pub use storage::{Entry, Lease, Metadata, Object, Purpose, Storage, Upload};
pub use target::{DatabaseError, RecoveryHooks, Target};
pub use transaction::Transaction;

/// Turns the error that something does not exist into `None`.
///
/// # Errors
///
/// Passes on any other error.
pub fn if_found<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
