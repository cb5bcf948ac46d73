use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::thread::JoinHandle;

use crate::{Disk, Operation};

/// After this much, the disk is set to work while more is made, so that the last sync is short.
const EARLY_SYNC_BYTES: usize = 16 << 20;

/// The new content of a target, under a name of its own. Writes are not buffered.
#[derive(Debug)]
pub struct StagedFile {
    pub(crate) number: usize,
    path: PathBuf,
    file: File,
    disk: Disk,
    unsynced: usize,
    early_sync: Option<JoinHandle<io::Result<()>>>,
}

impl StagedFile {
    pub(crate) fn new(number: usize, path: PathBuf, file: File, disk: Disk) -> Self {
        Self { number, path, file, disk, unsynced: 0, early_sync: None }
    }

    pub(crate) fn sync(&mut self) -> io::Result<()> {
        self.join_early_sync()?;
        self.disk.sync(&self.file, &self.path)
    }

    /// The system reports a failed write to one sync only, so no result may be dropped.
    fn join_early_sync(&mut self) -> io::Result<()> {
        self.early_sync.take().map_or(Ok(()), |sync| {
            sync.join().unwrap_or_else(|_| Err(io::Error::other("the sync was cut short")))
        })
    }
}

impl Write for StagedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.disk.before(Operation::Write, &self.path)?;
        let written = self.file.write(bytes)?;
        self.unsynced += written;
        if self.unsynced >= EARLY_SYNC_BYTES
            && self.early_sync.as_ref().is_none_or(JoinHandle::is_finished)
        {
            self.join_early_sync()?;
            let file = self.file.try_clone()?;
            self.early_sync = Some(std::thread::Builder::new().spawn(move || file.sync_data())?);
            self.unsynced = 0;
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
