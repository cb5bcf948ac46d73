#![doc = include_str!("../README.md")]

mod cancel;
mod disk;
mod error;
mod local;
mod lock;
mod publish;
mod record;
mod staged;
mod storage;
mod target;
mod transaction;

use std::io;
use std::path::Path;

pub use cancel::CancelToken;
pub use disk::{Disk, ObjectReader, Operation};
pub use error::CommitError;
pub use local::resolve;
pub use staged::StagedFile;
pub use storage::{Lease, Metadata, Object, Storage, Upload};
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
