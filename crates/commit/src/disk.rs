//! Every access to a [`Storage`] goes through here, so that tests can make each change fail.

use std::fmt;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::local::LocalStorage;
use crate::storage::{Metadata, Object, Storage};
use crate::{CancelToken, if_found};

/// A kind of change to the file system.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    /// A new file is made.
    Create,
    /// Bytes into a file.
    Write,
    /// A file or a folder made durable.
    Sync,
    /// A file given the name of another.
    Rename,
    /// A file is deleted.
    Remove,
    /// A database's transaction ended. The path is the database's name.
    Commit,
}

type Observer = dyn Fn(Operation, &Path) -> io::Result<()> + Send + Sync;

/// A [`Storage`] and the token that cancels work on it. The default is the local file system.
#[derive(Clone)]
pub struct Disk {
    pub(crate) storage: Arc<dyn Storage>,
    observer: Option<Arc<Observer>>,
    /// Once this is cancelled, nothing more is staged, no lock is waited for and no commit is begun.
    /// What is past its commit point is still published.
    pub cancel: CancelToken,
}

impl Default for Disk {
    fn default() -> Self {
        Self::new(Arc::new(LocalStorage))
    }
}

impl fmt::Debug for Disk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Disk")
    }
}

impl Disk {
    /// Works on another storage than the local one.
    pub fn new(storage: Arc<dyn Storage>) -> Self {
        Self { storage, observer: None, cancel: CancelToken::default() }
    }

    /// Calls `observer` before each operation. If it gives an error, the operation fails with it.
    pub fn observed(
        observer: impl Fn(Operation, &Path) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { observer: Some(Arc::new(observer)), ..Self::default() }
    }

    /// Sets the token that [cancels](Self::cancel) its work.
    pub fn interrupted_by(self, cancel: impl Into<CancelToken>) -> Self {
        Self { cancel: cancel.into(), ..self }
    }

    /// Announces an operation.
    ///
    /// # Errors
    ///
    /// Fails if the observer does, or if the work has been cancelled.
    pub fn before(&self, operation: Operation, path: &Path) -> io::Result<()> {
        if matches!(operation, Operation::Create | Operation::Write) {
            self.cancel.check()?;
        }
        self.observer.as_ref().map_or(Ok(()), |observer| observer(operation, path))
    }

    /// Opens an object to be read.
    ///
    /// # Errors
    ///
    /// Fails with [`io::ErrorKind::NotFound`] if there is no such object, or as the storage does.
    pub fn open(&self, path: &Path) -> io::Result<ObjectReader> {
        Ok(ObjectReader { object: self.storage.open(path)?, offset: 0 })
    }

    /// Returns all the bytes of an object, or `None` if there is none.
    ///
    /// # Errors
    ///
    /// Fails if the storage does.
    pub fn read(&self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        let Some(mut reader) = if_found(self.open(path))? else { return Ok(None) };
        let mut bytes = Vec::with_capacity(reader.size() as usize);
        reader.read_to_end(&mut bytes).map(|_| Some(bytes))
    }

    /// Describes an object or a folder, or returns `None` if there is none.
    ///
    /// # Errors
    ///
    /// Fails if the storage does.
    pub fn stat(&self, path: &Path) -> io::Result<Option<Metadata>> {
        if_found(self.storage.stat(path))
    }

    /// Whether something is known to have this name.
    pub fn exists(&self, path: &Path) -> bool {
        self.storage.stat(path).is_ok()
    }

    /// Whether it is certain that nothing has this name.
    pub(crate) fn lacks(&self, path: &Path) -> bool {
        matches!(self.stat(path), Ok(None))
    }

    /// Returns the paths in a folder. One that does not exist has none.
    ///
    /// # Errors
    ///
    /// Fails if the storage does.
    pub fn list(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        Ok(if_found(self.storage.list(folder))?.unwrap_or_default())
    }

    /// Returns the [one name](Storage::resolve) of a path.
    ///
    /// # Errors
    ///
    /// Fails if the storage does.
    pub fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        self.storage.resolve(path)
    }

    /// Removes an object. One that is already gone is no error.
    ///
    /// # Errors
    ///
    /// Fails if the storage does.
    pub fn remove(&self, path: &Path) -> io::Result<()> {
        self.before(Operation::Remove, path)?;
        if_found(self.storage.remove(path)).map(drop)
    }

    pub(crate) fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        self.before(Operation::Sync, folder)?;
        self.storage.sync_folder(folder)
    }

    pub(crate) fn rename(&self, from: &Path, to: &Path, replaces: bool) -> io::Result<()> {
        self.before(Operation::Rename, from)?;
        self.storage.rename(from, to, replaces)
    }
}

/// Reads one version of an object. Its clones read the same, each at a place of its own.
#[derive(Clone)]
pub struct ObjectReader {
    object: Arc<dyn Object>,
    offset: u64,
}

impl ObjectReader {
    /// Returns the object's length in bytes.
    pub fn size(&self) -> u64 {
        self.object.size()
    }

    /// Returns another reader of the object, which starts at an offset.
    pub fn at(&self, offset: u64) -> Self {
        Self { offset, ..self.clone() }
    }
}

impl Read for ObjectReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.object.read_at(self.offset, buffer).inspect(|&count| self.offset += count as u64)
    }
}
