//! The new content of a target, before it has the target's name.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::failed;
use crate::record::staged_prefix;
use crate::storage::{Purpose, Upload};
use crate::{CommitError, Disk, ObjectReader, Operation, place};

/// The new content of a target, under a name of its own. Writes are not buffered.
pub struct StagedFile {
    pub(crate) number: usize,
    path: PathBuf,
    pub(crate) upload: Box<dyn Upload>,
    disk: Disk,
    is_finished: bool,
    size: u64,
}

impl StagedFile {
    pub(crate) fn create(
        disk: &Disk,
        number: usize,
        path: PathBuf,
        purpose: Purpose,
    ) -> io::Result<Self> {
        disk.before(Operation::Create, &path)?;
        let upload = disk.storage(&path)?.create(&path, purpose)?;
        let path = match purpose {
            Purpose::Add(name) if place::is_remote(name) => name.into(),
            _ => path,
        };
        Ok(Self { number, path, upload, disk: disk.clone(), is_finished: false, size: 0 })
    }

    /// Returns where it is until it is published.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns the number of bytes that have been written.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Ends the writing, and opens what has been written.
    ///
    /// # Errors
    ///
    /// Fails if the storage does.
    pub fn read_back(&mut self) -> io::Result<ObjectReader> {
        self.close()?;
        self.disk.open(&self.path)
    }

    /// Ends the writing, and waits until it is durable.
    ///
    /// # Errors
    ///
    /// If some of it could not be written.
    pub fn close(&mut self) -> io::Result<()> {
        self.finish()?;
        self.upload.wait()
    }

    /// Ends the writing, and starts to make it durable.
    ///
    /// # Errors
    ///
    /// If some of it could not be written.
    pub fn finish(&mut self) -> io::Result<()> {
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
        self.upload.write(bytes).inspect(|&count| self.size += count as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Stages new files for a transaction's folder, in any process. Their names must differ in the last
/// part, and must mean nothing until a file that is [created](crate::Transaction::create) later has
/// them: a bucket cannot rename, and so shows them at once.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FolderStage {
    pub(crate) folder: PathBuf,
    pub(crate) run: String,
    pub(crate) number: usize,
}

impl FolderStage {
    /// Returns the name of its transaction.
    pub fn run(&self) -> &str {
        &self.run
    }

    /// Starts a file, which the transaction can [adopt](crate::Transaction::adopt) once it is closed.
    ///
    /// # Errors
    ///
    /// If it cannot be made.
    pub fn stage(&self, disk: &Disk, name: &Path) -> Result<StagedFile, CommitError> {
        let purpose = Purpose::Add(&self.folder.join(name));
        StagedFile::create(disk, self.number, self.draft(name), purpose)
            .map_err(failed("write", &self.folder))
    }

    pub(crate) fn draft(&self, name: &Path) -> PathBuf {
        let prefix = staged_prefix(&self.run, self.number);
        self.folder.join(format!("{prefix}{}.tmp", name.file_name().unwrap_or_default().display()))
    }
}
