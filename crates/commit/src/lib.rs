//! Replaces several files as one.
//!
//! A [`Transaction`] locks its targets, stages new contents beside them and publishes by renaming.
//! It has one commit point: the rename itself for one file, an intent file for several. Whoever
//! next locks any of the targets undoes a transaction that died before that point, and finishes
//! one that died after it.
//!
//! ```
//! use std::io::Write;
//! use siftload_commit::{Disk, Transaction};
//!
//! let folder = tempfile::tempdir()?;
//! let targets = [folder.path().join("state/ids"), folder.path().join("out/table")];
//!
//! let mut transaction = Transaction::begin(&targets, Disk::default(), &|_| {})?;
//! for (target, text) in ["ids", "rows"].into_iter().enumerate() {
//!     let mut file = transaction.stage(target)?;
//!     file.write_all(text.as_bytes())?;
//!     transaction.add(file)?;
//! }
//! assert!(!targets[1].exists());
//! transaction.commit()?;
//! assert_eq!(std::fs::read_to_string(&targets[1])?, "rows");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod disk;
mod error;
mod lock;
mod record;
mod staged;
mod transaction;

pub use disk::{Disk, Operation, resolve};
pub use error::CommitError;
pub use staged::StagedFile;
pub use transaction::Transaction;
