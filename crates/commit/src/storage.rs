//! The one interface under the state, the commits and the files of tables.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

/// Named objects that are written once, and then read, renamed or removed.
///
/// Each required operation is one that an object store has: a ranged GET, a HEAD, a LIST, a
/// multipart PUT, a copy and a DELETE, and for the lock a conditional PUT. The provided ones are for
/// file systems, whose folders must be made and synced. `examples/memory_storage.rs` in the
/// `siftload` crate is a whole implementation.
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

    /// Returns the paths of the objects and folders directly in a folder, in any order.
    ///
    /// # Errors
    ///
    /// Fails with [`io::ErrorKind::NotFound`] if nothing has that name. Any other failure is the
    /// storage's own.
    fn list(&self, folder: &Path) -> io::Result<Vec<PathBuf>>;

    /// Starts an object under a name that nobody else uses. If it is to replace another, that is
    /// `like`, whose permissions it should have.
    ///
    /// # Errors
    ///
    /// Any failure of the storage is passed on, and stops the run.
    fn create(&self, path: &Path, like: Option<&Path>) -> io::Result<Box<dyn Upload>>;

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

/// What [`Storage::stat`] finds under a name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Metadata {
    /// A file, or an object in a bucket.
    Object {
        /// Its length in bytes.
        size: u64,
        /// When it was written.
        modified: SystemTime,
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
}

/// An object that is being written. Until it is finished, it need not be visible.
pub trait Upload: Write + Send {
    /// Ends the object, which can then be opened, and starts to make it durable.
    ///
    /// # Errors
    ///
    /// Any failure of the storage is passed on, and stops the run.
    fn finish(&mut self) -> io::Result<()>;

    /// Waits until a finished object is durable.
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
