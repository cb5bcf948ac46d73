#![doc = include_str!("../README.md")]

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
