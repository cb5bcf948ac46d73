//! The one interface under the state, the commits and the files of tables.

use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

/// Named objects that are written once, and then read, renamed or removed.
///
/// A storage takes the place of the local file system; paths that start with `s3://` never come to
/// it. The provided operations are for file systems, whose folders must be made and synced.
/// `examples/memory_storage.rs` in the `siftload` crate is a whole implementation.
///
/// # Contract
///
/// - An operation on a name that does not exist fails with [`io::ErrorKind::NotFound`].
/// - What an operation has done is seen by every later one, on any thread and in any process.
/// - [`rename`](Self::rename) changes its destination in one step. The commit point relies on that.
pub trait Storage: Send + Sync {
    /// Opens an object. It keeps giving the same bytes, or fails, if another takes its name.
    ///
    /// # Errors
    ///
    /// Fails with [`io::ErrorKind::NotFound`] if there is no such object, or as the storage does.
    fn open(&self, path: &Path) -> io::Result<Arc<dyn Object>>;

    /// Describes an object, or a folder that has any.
    ///
    /// # Errors
    ///
    /// Fails with [`io::ErrorKind::NotFound`] if nothing has that name. Any other failure is the
    /// storage's own.
    fn stat(&self, path: &Path) -> io::Result<Metadata>;

    /// Describes the objects and folders directly in a folder whose names have this start, in any order.
    ///
    /// # Errors
    ///
    /// Fails with [`io::ErrorKind::NotFound`] if nothing has that name. Any other failure is the
    /// storage's own.
    fn list(&self, folder: &Path, start: &str) -> io::Result<Vec<Entry>>;

    /// Starts an object under a name that nobody else uses.
    ///
    /// # Errors
    ///
    /// Any failure of the storage is passed on, and stops the run.
    fn create(&self, path: &Path, purpose: Purpose) -> io::Result<Box<dyn Upload>>;

    /// Gives an object another name. Unless it `replaces`, this fails with
    /// [`io::ErrorKind::AlreadyExists`] if another object has that name.
    ///
    /// # Errors
    ///
    /// Fails with [`io::ErrorKind::NotFound`] if nothing has that name. Any other failure is the
    /// storage's own.
    fn rename(&self, from: &Path, to: &Path, replaces: bool) -> io::Result<()>;

    /// Removes an object, or the record of a lock that the caller holds.
    ///
    /// # Errors
    ///
    /// Fails with [`io::ErrorKind::NotFound`] if nothing has that name. Any other failure is the
    /// storage's own.
    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Takes the lock of this name, or returns `None` at once if another has it.
    ///
    /// # Errors
    ///
    /// Any failure of the storage is passed on, and stops the run.
    fn try_lock(&self, path: &Path) -> io::Result<Option<Box<dyn Lease>>>;

    /// Describes the objects at any depth below those entries that [`list`](Self::list) gives.
    /// Links to folders are followed.
    ///
    /// # Errors
    ///
    /// If a folder cannot be listed.
    fn walk(&self, folder: &Path, start: &str) -> io::Result<Vec<Entry>> {
        let mut all = Vec::new();
        for (path, metadata) in self.list(folder, start)? {
            match metadata {
                Metadata::Folder => all.extend(self.walk(&path, "")?),
                _ => all.push((path, metadata)),
            }
        }
        Ok(all)
    }

    /// Returns the one name of something that may have several, and need not exist.
    ///
    /// # Errors
    ///
    /// Any failure of the storage is passed on, and stops the run.
    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(path.into())
    }

    /// Makes a folder, and returns those that it had to make for that, the outermost first.
    ///
    /// # Errors
    ///
    /// Any failure of the storage is passed on, and stops the run.
    fn make_folder(&self, _folder: &Path) -> io::Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }

    /// Removes a folder if it is empty.
    fn remove_folder(&self, _folder: &Path) {}

    /// Makes the names in a folder outlast a power cut.
    ///
    /// # Errors
    ///
    /// Any failure of the storage is passed on, and stops the run.
    fn sync_folder(&self, _folder: &Path) -> io::Result<()> {
        Ok(())
    }
}

/// What is to become of a new object.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Purpose<'a> {
    /// It is read, or renamed to a name that is free.
    Record,
    /// It takes the place of this one, whose permissions it should have.
    Replace(&'a Path),
    /// The same for one of any size, which nobody reads until then.
    ReplaceLarge(&'a Path),
    /// It gets this name, which nobody else uses and which means nothing until a log has it.
    Add(&'a Path),
}

/// A path, and what it names.
pub type Entry = (PathBuf, Metadata);

/// A storage with no locks, which writes an object only if that is still as its writer knows it.
pub(crate) trait Bucket: Storage {
    fn get(&self, path: &Path) -> io::Result<Option<Versioned>>;

    /// Writes an object that has the tag `old`, or else does not exist, and returns its new tag.
    /// With `None`, another has come first. After an error it may or may not be written.
    fn swap(&self, path: &Path, old: Option<&str>, bytes: &[u8]) -> io::Result<Option<String>>;

    /// Fails unless the store refuses what it should, in an object that has just been written.
    fn check_conditions(&self, path: &Path, bytes: &[u8]) -> io::Result<()>;
}

/// All of a small object.
pub(crate) struct Versioned {
    pub bytes: Vec<u8>,
    pub tag: String,
    pub modified: SystemTime,
}

/// What [`Storage::stat`] finds under a name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Metadata {
    /// A file, or an object in a bucket.
    Object {
        /// Its length in bytes.
        size: u64,
        /// When it was written.
        modified: SystemTime,
        /// In a bucket, a number that changes whenever its bytes do.
        tag: Option<u64>,
    },
    /// A folder, or a prefix of some names.
    Folder,
    /// Something that cannot be read or replaced, such as a device.
    Other,
}

/// One version of an object, which any number of threads may read.
pub trait Object: Send + Sync {
    /// Returns its length in bytes.
    fn size(&self) -> u64;

    /// Reads from an offset, as [`io::Read::read`] does.
    ///
    /// # Errors
    ///
    /// Any failure of the storage is passed on, and stops the run.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize>;

    /// If each read takes long, returns a view that fetches a range ahead of its readers.
    fn read_ahead(&self, _range: Range<u64>) -> Option<Arc<dyn Object>> {
        None
    }
}

/// An object that is being written. Until it is finished, it need not be visible.
pub trait Upload: Write + Send {
    /// Ends the object, and starts to make it durable.
    ///
    /// # Errors
    ///
    /// Any failure of the storage is passed on, and stops the run.
    fn finish(&mut self) -> io::Result<()>;

    /// Waits until a finished object is durable, and can be opened.
    ///
    /// # Errors
    ///
    /// Any failure of the storage is passed on, and stops the run.
    fn wait(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A lock, which is given up when this is dropped or its process dies.
///
/// It has a record, which stays for the next holder unless it is [removed](Storage::remove). That
/// is how a transaction that died is found. [`Storage::open`] reads the record.
pub trait Lease: Send + Sync {
    /// Replaces the whole record of the lock.
    ///
    /// # Errors
    ///
    /// Any failure of the storage is passed on, and stops the run.
    fn write(&mut self, record: &[u8]) -> io::Result<()>;

    /// Makes the record durable.
    ///
    /// # Errors
    ///
    /// Any failure of the storage is passed on, and stops the run.
    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}
