//! Every change to the file system goes through here, so that tests can make each one fail.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// A kind of change to the file system.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    /// A new file.
    Create,
    /// Bytes into a file.
    Write,
    /// A file or a folder made durable.
    Sync,
    /// A file given the name of another.
    Rename,
    /// A file deleted.
    Remove,
    /// A database's transaction ended. The path is the database's name.
    Commit,
}

type Observer = dyn Fn(Operation, &Path) -> io::Result<()> + Send + Sync;

/// The file system. The default is the real one.
#[derive(Clone, Default)]
pub struct Disk {
    observer: Option<Arc<Observer>>,
    interrupt: Arc<AtomicBool>,
}

impl fmt::Debug for Disk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Disk")
    }
}

impl Disk {
    /// Calls `observer` before each operation. If it gives an error, the operation fails with it.
    pub fn observed(
        observer: impl Fn(Operation, &Path) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { observer: Some(Arc::new(observer)), ..Self::default() }
    }

    /// Once the flag is set, nothing more is staged, no lock is waited for and no commit is begun.
    /// What is past its commit point is still published.
    pub fn interrupted_by(self, interrupt: Arc<AtomicBool>) -> Self {
        Self { interrupt, ..self }
    }

    /// Fails if the work has been interrupted.
    pub fn go_on(&self) -> io::Result<()> {
        if self.interrupt.load(Ordering::Relaxed) {
            Err(io::Error::other("it was interrupted"))
        } else {
            Ok(())
        }
    }

    /// Tells the observer of an operation that is made in another way.
    pub fn before(&self, operation: Operation, path: &Path) -> io::Result<()> {
        if matches!(operation, Operation::Create | Operation::Write) {
            self.go_on()?;
        }
        self.observer.as_ref().map_or(Ok(()), |observer| observer(operation, path))
    }

    pub(crate) fn create(&self, path: &Path) -> io::Result<File> {
        self.before(Operation::Create, path)?;
        File::create_new(path)
    }

    pub(crate) fn write(&self, mut file: &File, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.before(Operation::Write, path)?;
        file.write_all(bytes)
    }

    pub(crate) fn sync(&self, file: &File, path: &Path) -> io::Result<()> {
        self.before(Operation::Sync, path)?;
        file.sync_all()
    }

    /// Makes the names in a folder durable. Only Unix has, or needs, a way to ask for that.
    pub(crate) fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        if cfg!(unix) { self.sync(&File::open(folder)?, folder) } else { Ok(()) }
    }

    pub(crate) fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.before(Operation::Rename, from)?;
        fs::rename(from, to)
    }

    /// Fails if the name is taken.
    pub(crate) fn rename_new(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.before(Operation::Rename, from)?;
        let mut file = tempfile::TempPath::try_from_path(from)?;
        file.disable_cleanup(true);
        file.persist_noclobber(to).map_err(|failure| failure.error)
    }

    /// A file that is already gone is no error.
    pub(crate) fn remove(&self, path: &Path) -> io::Result<()> {
        self.before(Operation::Remove, path)?;
        unless_gone(fs::remove_file(path)).map(drop)
    }
}

pub(crate) fn unless_gone<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// The one name of a file that may not exist yet: absolute, with links followed.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for part in std::path::absolute(path)?.components() {
        if part == Component::ParentDir {
            resolved.pop();
            continue;
        }
        resolved.push(part);
        resolved = match (unless_gone(resolved.canonicalize())?, resolved.read_link()) {
            (Some(real), _) => real,
            (None, Ok(dangling)) => resolve(&folder_of(&resolved).join(dangling))?,
            (None, Err(_)) => resolved,
        };
    }
    Ok(resolved)
}
