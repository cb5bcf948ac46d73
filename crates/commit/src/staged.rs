use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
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
    sync: Option<JoinHandle<io::Result<()>>>,
}

impl StagedFile {
    pub(crate) fn new(number: usize, path: PathBuf, file: File, disk: Disk) -> Self {
        Self { number, path, file, disk, unsynced: 0, sync: None }
    }

    /// Where it is until it is published.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Sets the disk to work on all that has been written.
    pub(crate) fn start_sync(&mut self) -> io::Result<()> {
        self.await_sync()?;
        self.disk.before(Operation::Sync, &self.path)?;
        let file = self.file.try_clone()?;
        self.sync = Some(std::thread::Builder::new().spawn(move || file.sync_all())?);
        self.unsynced = 0;
        Ok(())
    }

    /// The system reports a failed write to one sync only, so no result may be dropped.
    pub(crate) fn await_sync(&mut self) -> io::Result<()> {
        self.sync.take().map_or(Ok(()), |sync| {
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
            && self.sync.as_ref().is_none_or(JoinHandle::is_finished)
        {
            self.start_sync()?;
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
