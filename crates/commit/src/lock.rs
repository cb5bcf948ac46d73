//! The lock on one target: an object beside it, which exists only while it is held or was abandoned.

use std::io;
use std::path::PathBuf;

use crate::storage::Lease;
use crate::{Disk, Operation, RecoveryHooks, Target, if_found};

const RETRY: std::time::Duration = std::time::Duration::from_millis(20);

pub(crate) struct Lock {
    pub path: PathBuf,
    lease: Box<dyn Lease>,
}

impl Lock {
    /// Waits for the lock, after saying so. Appends the folders it had to make to `made`.
    pub fn acquire(
        target: &Target,
        disk: &Disk,
        made: &mut Vec<PathBuf>,
        surroundings: &dyn RecoveryHooks,
    ) -> io::Result<Self> {
        let (path, mut told) = (target.lock_path(), false);
        loop {
            made.extend(disk.storage(&path)?.make_folder(target.home())?);
            // A holder removes any folder that it made for nothing, which may have happened just now.
            match if_found(disk.storage(&path)?.try_lock(&path))? {
                Some(Some(lease)) => return Ok(Self { path, lease }),
                Some(None) if !std::mem::replace(&mut told, true) => {
                    surroundings.waiting(target.path())
                }
                _ => {}
            }
            disk.cancel.check()?;
            std::thread::sleep(RETRY);
        }
    }

    pub fn write(&mut self, disk: &Disk, record: &[u8]) -> io::Result<()> {
        disk.before(Operation::Write, &self.path)?;
        self.lease.write(record)
    }

    pub fn sync(&self, disk: &Disk) -> io::Result<()> {
        disk.before(Operation::Sync, &self.path)?;
        self.lease.sync()
    }
}
