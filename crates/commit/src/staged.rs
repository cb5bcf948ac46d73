//! The new content of a target, before it has the target's name.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::storage::Upload;
use crate::{Disk, ObjectReader, Operation};

/// The new content of a target, under a name of its own. Writes are not buffered.
pub struct StagedFile {
    pub(crate) number: usize,
    path: PathBuf,
    pub(crate) upload: Box<dyn Upload>,
    disk: Disk,
    is_finished: bool,
}

impl StagedFile {
    pub(crate) fn create(
        disk: &Disk,
        number: usize,
        path: PathBuf,
        like: Option<&Path>,
    ) -> io::Result<Self> {
        disk.before(Operation::Create, &path)?;
        let upload = disk.storage.create(&path, like)?;
        Ok(Self { number, path, upload, disk: disk.clone(), is_finished: false })
    }

    /// Returns where it is until it is published.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Ends the writing, and opens what has been written.
    ///
    /// # Errors
    ///
    /// Fails if the storage does.
    pub fn read_back(&mut self) -> io::Result<ObjectReader> {
        self.finish()?;
        self.disk.open(&self.path)
    }

    pub(crate) fn finish(&mut self) -> io::Result<()> {
        if std::mem::replace(&mut self.is_finished, true) {
            return Ok(());
        }
        self.disk.before(Operation::Sync, &self.path)?;
        self.upload.finish()
    }
}

impl Write for StagedFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.disk.before(Operation::Write, &self.path)?;
        self.upload.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
