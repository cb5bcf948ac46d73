//! What a transaction changes, and what it needs its owner for.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use crate::record::{LockRecord, intent_path};
use crate::{Disk, claim, folder_of, place};

/// Something that a transaction locks.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Target {
    /// A file that is replaced, or one that stands for a database.
    File(PathBuf),
    /// A folder that gains files.
    Folder(PathBuf),
}

impl Target {
    /// Returns the path that is locked for it.
    pub fn path(&self) -> &Path {
        let (Self::File(path) | Self::Folder(path)) = self;
        path
    }

    pub(crate) fn resolved(&self, disk: &Disk) -> io::Result<Self> {
        let path = disk.resolve(self.path())?;
        Ok(if matches!(self, Self::File(_)) { Self::File(path) } else { Self::Folder(path) })
    }

    /// The folder of its lock and its staged files.
    pub(crate) fn home(&self) -> &Path {
        match self {
            Self::File(path) => folder_of(path),
            Self::Folder(path) => path,
        }
    }

    /// Whether a transaction that holds it, or died holding it, has written its intent.
    pub fn is_being_published(&self, disk: &Disk) -> bool {
        let has_intent = || {
            let target = self.resolved(disk).ok()?;
            let path = target.lock_path();
            if place::is_remote(&path) {
                return claim::is_committed(disk, &path);
            }
            let lock: LockRecord = serde_json::from_slice(&disk.read(&path).ok()??).ok()?;
            match &lock.leader {
                Some(leader) => claim::is_committed(disk, leader),
                None => Some(
                    disk.exists(&intent_path(&target.home().join(lock.intent_folder), &lock.run)),
                ),
            }
        };
        has_intent() == Some(true)
    }

    pub(crate) fn lock_path(&self) -> PathBuf {
        let mut name = OsString::new();
        if let Self::File(path) = self {
            name.push(".");
            name.push(path.file_name().unwrap_or_default());
        }
        // A claim stays, and a copy of its bucket on a disk must not take it for a lock.
        name.push(if place::is_remote(self.path()) { ".siftload-claim" } else { ".siftload-lock" });
        self.home().join(name)
    }
}

/// Why a database did not report a commit.
#[derive(Debug)]
pub struct DatabaseError {
    /// What the database has answered.
    pub source: io::Error,
    /// The database has refused for good. Otherwise the outcome is unknown, or worth another try.
    pub refused: bool,
}

/// What [`Transaction::begin`](crate::Transaction::begin) asks of its caller. A database is known by
/// its target and by the record that was [staged for it](crate::Transaction::record).
pub trait RecoveryHooks {
    /// Another transaction holds this target.
    fn waiting(&self, _target: &Path) {}

    /// Whether the database that decides an abandoned transaction has committed it. A commit that
    /// is under way must be waited for.
    ///
    /// # Errors
    ///
    /// Fails if the database cannot be reached. The record then stays for the next try.
    fn has_committed(&self, _target: &Path, _record: &Path) -> io::Result<bool> {
        Err(no_databases())
    }

    /// Makes the changes of a record in a further database, unless it has them.
    ///
    /// # Errors
    ///
    /// Fails if the database cannot be reached. The record then stays for the next try.
    fn redo(&self, _target: &Path, _record: &Path) -> Result<(), DatabaseError> {
        Err(DatabaseError { source: no_databases(), refused: false })
    }
}

/// For those who write only files.
impl RecoveryHooks for () {}

fn no_databases() -> io::Error {
    io::Error::other("an earlier run wrote to a database, which this program cannot reach")
}
