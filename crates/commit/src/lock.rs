//! The lock on one target: a file beside it, which exists only while it is held or was abandoned.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use same_file::Handle;

use crate::disk::unless_gone;
use crate::{Disk, Surroundings, Target};

const RETRY: std::time::Duration = std::time::Duration::from_millis(20);

#[derive(Debug)]
pub(crate) struct Lock {
    pub path: PathBuf,
    pub file: File,
}

impl Lock {
    /// Waits for the lock, after saying so. Appends the folders it had to make to `made`.
    pub fn acquire(
        target: &Target,
        disk: &Disk,
        made: &mut Vec<PathBuf>,
        surroundings: &dyn Surroundings,
    ) -> io::Result<Self> {
        let path = target.lock_path();
        let mut told = false;
        // A holder removes the file, and any folder it made for nothing, before it lets go. So a
        // lock counts only if its file still has that name once it is ours.
        loop {
            let missing: Vec<_> = target
                .home()
                .ancestors()
                .take_while(|folder| !folder.exists())
                .map(Path::to_owned)
                .collect();
            fs::create_dir_all(target.home())?;
            made.extend(missing.into_iter().rev());
            let opened =
                File::options().read(true).write(true).create(true).truncate(false).open(&path);
            let file = match opened {
                Err(_) if !target.home().exists() => continue,
                opened => opened?,
            };
            // A wait in the system could not be interrupted.
            while let Err(refusal) = file.try_lock() {
                if let TryLockError::Error(error) = refusal {
                    return Err(error);
                } else if !std::mem::replace(&mut told, true) {
                    surroundings.waiting(target.path());
                }
                disk.go_on()?;
                std::thread::sleep(RETRY);
            }
            if unless_gone(Handle::from_path(&path))? == Some(Handle::from_file(file.try_clone()?)?)
            {
                return Ok(Self { path, file });
            }
        }
    }

    /// What an earlier holder left in the file.
    pub fn read(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.file.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub fn write(&mut self, disk: &Disk, bytes: &[u8]) -> io::Result<()> {
        self.file.set_len(0)?;
        self.file.rewind()?;
        disk.write(&self.file, &self.path, bytes)
    }
}
