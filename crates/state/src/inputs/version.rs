//! Tells from its metadata that a file has been written to.

use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use siftload_commit::{Disk, Metadata, place};

use crate::error::{Result, StateError};

/// What changes when a file does. Times are nanoseconds since 1970.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileVersion {
    size: u64,
    modified: i64,
    /// A copy can be given the time of its original, but not this one.
    changed: i64,
    /// In a bucket this is the tag, which tells all, and the times are 0.
    inode: u64,
}

fn nanoseconds(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as i64
}

impl FileVersion {
    /// Reads a file's metadata.
    ///
    /// # Errors
    ///
    /// Fails for anything but a regular file.
    pub fn of(path: &Path) -> io::Result<Self> {
        if place::is_remote(path) {
            let missing = || io::Error::new(io::ErrorKind::NotFound, "there is no such object");
            return Self::of_object(Disk::default().stat(path)?.ok_or_else(missing)?);
        }
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let modified = nanoseconds(metadata.modified()?);
        #[cfg(unix)]
        let (changed, inode) = {
            use std::os::unix::fs::MetadataExt;
            (metadata.ctime().saturating_mul(1_000_000_000) + metadata.ctime_nsec(), metadata.ino())
        };
        #[cfg(not(unix))]
        let (changed, inode) = (modified, 0);
        Ok(Self { size: metadata.len(), modified, changed, inode })
    }

    pub(crate) fn of_object(metadata: Metadata) -> io::Result<Self> {
        match metadata {
            Metadata::Object { size, tag: Some(inode), .. } => {
                Ok(Self { size, modified: 0, changed: 0, inode })
            }
            _ => Err(io::Error::other(
                "it is a folder; a glob names the objects in it, as in folder/*.csv",
            )),
        }
    }

    /// Checks several files, those in buckets side by side.
    ///
    /// # Errors
    ///
    /// Fails for the first that is not the same.
    pub fn check_all<'a>(files: impl IntoIterator<Item = (&'a Path, Self)>) -> Result<()> {
        let files: Vec<_> = files.into_iter().collect();
        let waits = files.iter().any(|(path, _)| place::is_remote(path));
        place::each(&files, waits, |(path, version)| version.check(path)).into_iter().collect()
    }

    /// How long a further write could still get the same times, since clocks of files go in ticks.
    pub fn time_to_settle(self) -> Duration {
        let tick = if self.changed % 1_000_000_000 == 0 { 2_000_000_000 } else { 20_000_000 };
        let left = self.changed.saturating_add(tick) - nanoseconds(SystemTime::now());
        Duration::from_nanos(left.max(0) as u64)
    }

    /// Checks that the file is still the same, since what was read may otherwise be part old and
    /// part new.
    ///
    /// # Errors
    ///
    /// Fails if it is not.
    pub fn check(self, path: &Path) -> Result<()> {
        match Self::of(path) {
            Ok(now) if now == self => Ok(()),
            Err(error) if place::is_remote(path) && error.kind() != io::ErrorKind::NotFound => {
                Err(StateError::reading(path)(error))
            }
            _ => Err(StateError::InputChanged(path.into())),
        }
    }
}
