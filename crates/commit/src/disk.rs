//! Every access to a [`Storage`] goes through here, so that tests can make each change fail.

use std::fmt;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::local::LocalStorage;
use crate::storage::{Bucket, Entry, Metadata, Purpose, Storage};
use crate::{CancelToken, ObjectReader, StagedFile, if_found, place};

/// A kind of change to the file system.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    /// A new file is made.
    Create,
    /// Bytes into a file.
    Write,
    /// A file or a folder made durable.
    Sync,
    /// A file given the name of another or, in a bucket, a claim made the commit point.
    Rename,
    /// A file is deleted.
    Remove,
    /// A database's transaction ended. The path is the database's name.
    Commit,
}

type Observer = dyn Fn(Operation, &Path) -> io::Result<()> + Send + Sync;

/// A [`Storage`] and the token that cancels work on it. The default is the local file system.
/// Paths that start with `s3://` go to their buckets in any case.
#[derive(Clone)]
pub struct Disk {
    storage: Arc<dyn Storage>,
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
        self.storage(path)?.open(path).map(ObjectReader::new)
    }

    /// Returns all the bytes of an object, or `None` if there is none.
    ///
    /// # Errors
    ///
    /// Fails if the storage does.
    pub fn read(&self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        if place::is_remote(path) {
            return Ok(bucket(path)?.get(path)?.map(|found| found.bytes));
        }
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
        if_found(self.storage(path)?.stat(path))
    }

    /// Whether something is known to have this name.
    pub fn exists(&self, path: &Path) -> bool {
        matches!(self.stat(path), Ok(Some(_)))
    }

    /// Whether it is certain that nothing has this name.
    pub(crate) fn lacks(&self, path: &Path) -> bool {
        matches!(self.stat(path), Ok(None))
    }

    /// Describes what is in a folder, as far as its name has this start. One that does not exist has none.
    ///
    /// # Errors
    ///
    /// Fails if the storage does.
    pub fn list(&self, folder: &Path, start: &str) -> io::Result<Vec<Entry>> {
        Ok(if_found(self.storage(folder)?.list(folder, start))?.unwrap_or_default())
    }

    /// Does the same for the objects at any depth below those.
    ///
    /// # Errors
    ///
    /// If a folder cannot be listed.
    pub fn walk(&self, folder: &Path, start: &str) -> io::Result<Vec<Entry>> {
        Ok(if_found(self.storage(folder)?.walk(folder, start))?.unwrap_or_default())
    }

    /// Writes an object that needs no lock, whole or not at all. Its folder must exist.
    ///
    /// # Errors
    ///
    /// If it cannot be written.
    pub fn put(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let draft = path.with_file_name(format!(".siftload-{}.tmp", crate::record::unique_name()));
        let (is_remote, folder) = (place::is_remote(path), crate::folder_of(path));
        let purpose = if is_remote { Purpose::Add(path) } else { Purpose::Replace(path) };
        let mut file = StagedFile::create(self, 0, draft.clone(), purpose)?;
        let written = file.write_all(bytes).and_then(|()| file.close());
        if is_remote {
            return written;
        }
        let renamed = written.and_then(|()| self.rename(&draft, path, true));
        renamed.inspect_err(|_| _ = self.remove(&draft)).and_then(|()| self.sync_folder(folder))
    }

    /// Returns the [one name](Storage::resolve) of a path.
    ///
    /// # Errors
    ///
    /// Fails if the storage does.
    pub fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        if place::is_remote(path) { crate::resolve(path) } else { self.storage.resolve(path) }
    }

    /// Removes an object. One that is already gone is no error.
    ///
    /// # Errors
    ///
    /// Fails if the storage does.
    pub fn remove(&self, path: &Path) -> io::Result<()> {
        self.before(Operation::Remove, path)?;
        if_found(self.storage(path)?.remove(path)).map(drop)
    }

    /// Removes a folder if it is empty.
    pub fn remove_folder(&self, folder: &Path) {
        self.storage(folder).iter().for_each(|storage| storage.remove_folder(folder));
    }

    pub(crate) fn storage(&self, path: &Path) -> io::Result<&dyn Storage> {
        Ok(if place::is_remote(path) { bucket(path)? } else { &*self.storage })
    }

    pub(crate) fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        self.before(Operation::Sync, folder)?;
        self.storage(folder)?.sync_folder(folder)
    }

    pub(crate) fn rename(&self, from: &Path, to: &Path, replaces: bool) -> io::Result<()> {
        self.before(Operation::Rename, from)?;
        self.storage(from)?.rename(from, to, replaces)
    }
}

pub(crate) fn bucket(path: &Path) -> io::Result<&'static dyn Bucket> {
    place::check(&path.to_string_lossy()).map_err(io::Error::other)?;
    #[cfg(feature = "s3")]
    return Ok(crate::s3::S3Bucket::named(&place::split(path).0)?);
    #[cfg(not(feature = "s3"))]
    Err(io::Error::other("this siftload was built without the feature s3"))
}
