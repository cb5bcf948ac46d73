//! Changes several files, folders and databases as one.
//!
//! A [`Transaction`] locks its targets, stages new files beside them and publishes by renaming. It
//! has one commit point: the rename itself for one file, an intent file for several, or the commit
//! of the first database. Whoever next locks any of the targets undoes a transaction that died
//! before that point, and finishes one that died after it.
//!
//! ```
//! use std::io::Write;
//! use siftload_commit::{Disk, Target, Transaction};
//!
//! let folder = tempfile::tempdir()?;
//! let paths = [folder.path().join("state/ids"), folder.path().join("out/table")];
//!
//! let transaction = Transaction::begin(&paths.clone().map(Target::File), Disk::default(), &())?;
//! for (target, text) in ["ids", "rows"].into_iter().enumerate() {
//!     let mut file = transaction.stage(target)?;
//!     file.write_all(text.as_bytes())?;
//!     transaction.replace(file)?;
//! }
//! assert!(!paths[1].exists());
//! transaction.commit()?;
//! assert_eq!(std::fs::read_to_string(&paths[1])?, "rows");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod disk;
mod error;
mod lock;
mod publish;
mod record;
mod staged;
mod target;
mod transaction;

pub use disk::{Disk, Operation, resolve};
pub use error::CommitError;
pub use staged::StagedFile;
pub use target::{DatabaseError, Surroundings, Target};
pub use transaction::Transaction;
