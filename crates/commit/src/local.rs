//! The local file system as a [`Storage`].

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Seek, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;

use positioned_io::ReadAt;
use same_file::Handle;

use crate::storage::{Entry, Lease, Metadata, Object, Purpose, Storage, Upload};
use crate::{folder_of, if_found, place};

/// After this much, the disk is set to work while more is made, so that the last sync is short.
const EARLY_SYNC_BYTES: usize = 16 << 20;

pub(crate) struct LocalStorage;

impl Storage for LocalStorage {
    fn open(&self, path: &Path) -> io::Result<Arc<dyn Object>> {
        object_of(File::open(path)?)
    }

    fn stat(&self, path: &Path) -> io::Result<Metadata> {
        Ok(match path.metadata()? {
            file if file.is_file() => {
                Metadata::Object { size: file.len(), modified: file.modified()?, tag: None }
            }
            folder if folder.is_dir() => Metadata::Folder,
            _ => Metadata::Other,
        })
    }

    fn list(&self, folder: &Path, start: &str) -> io::Result<Vec<Entry>> {
        let mut all = Vec::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            if entry.file_name().as_encoded_bytes().starts_with(start.as_bytes()) {
                // It may be a link that leads nowhere, or have just gone.
                all.push((entry.path(), self.stat(&entry.path()).unwrap_or(Metadata::Other)));
            }
        }
        Ok(all)
    }

    fn create(&self, path: &Path, purpose: Purpose) -> io::Result<Box<dyn Upload>> {
        let file = File::create_new(path)?;
        if let Purpose::Replace(like) | Purpose::ReplaceLarge(like) = purpose
            && let Some(old) = if_found(like.metadata())?
        {
            file.set_permissions(old.permissions())?;
        }
        Ok(Box::new(NewFile { file, unsynced: 0, sync: None }))
    }

    fn rename(&self, from: &Path, to: &Path, replaces: bool) -> io::Result<()> {
        if replaces {
            return fs::rename(from, to);
        }
        let mut file = tempfile::TempPath::try_from_path(from)?;
        file.disable_cleanup(true);
        match file.persist_noclobber(to).map_err(|failure| failure.error) {
            // Where a rename is a link and a removal, a crash leaves both names.
            Err(error)
                if error.kind() == ErrorKind::AlreadyExists
                    && if_found(same_file::is_same_file(from, to))?.unwrap_or(true) =>
            {
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn try_lock(&self, path: &Path) -> io::Result<Option<Box<dyn Lease>>> {
        // A holder removes the file before it lets go, so a lock counts only if its file still has that name.
        loop {
            let file = File::options().write(true).create(true).truncate(false).open(path)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(None),
                outcome => outcome?,
            }
            if if_found(Handle::from_path(path))? == Some(Handle::from_file(file.try_clone()?)?) {
                return Ok(Some(Box::new(file)));
            }
        }
    }

    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        resolve(path)
    }

    fn make_folder(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        let missing: Vec<&Path> = folder.ancestors().take_while(|above| !above.exists()).collect();
        fs::create_dir_all(folder)?;
        Ok(missing.into_iter().rev().map(Path::to_owned).collect())
    }

    fn remove_folder(&self, folder: &Path) {
        let _ = fs::remove_dir(folder);
    }

    /// Only Unix has, or needs, a way to ask for that.
    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
    }
}

pub(crate) fn object_of(file: File) -> io::Result<Arc<dyn Object>> {
    Ok(Arc::new(OpenFile { size: file.metadata()?.len(), file }))
}

struct OpenFile {
    file: File,
    size: u64,
}

impl Object for OpenFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(offset, buffer)
    }
}

struct NewFile {
    file: File,
    unsynced: usize,
    sync: Option<JoinHandle<io::Result<()>>>,
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = Write::write(&mut self.file, bytes)?;
        self.unsynced += written;
        if self.unsynced >= EARLY_SYNC_BYTES
            && self.sync.as_ref().is_none_or(JoinHandle::is_finished)
        {
            self.finish()?;
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for NewFile {
    fn finish(&mut self) -> io::Result<()> {
        self.wait()?;
        let file = self.file.try_clone()?;
        self.sync = Some(std::thread::Builder::new().spawn(move || file.sync_all())?);
        self.unsynced = 0;
        Ok(())
    }

    /// The system reports a failed write to one sync only, so no result may be dropped.
    fn wait(&mut self) -> io::Result<()> {
        let cut_short = |_| Err(io::Error::other("the sync was cut short"));
        self.sync.take().map_or(Ok(()), |sync| sync.join().unwrap_or_else(cut_short))
    }
}

impl Lease for File {
    fn write(&mut self, record: &[u8]) -> io::Result<()> {
        self.set_len(0)?;
        self.rewind()?;
        self.write_all(record)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_all()
    }
}

/// Returns the one name of a file that may not exist yet: absolute, with links followed.
///
/// # Errors
///
/// Fails if a folder on the way cannot be read, or links lead in a circle.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    if place::is_remote(path) {
        let (bucket, key) = place::split(path);
        return Ok(place::in_bucket(&bucket, &key));
    }
    let mut resolved = PathBuf::new();
    for part in std::path::absolute(path)?.components() {
        if part == Component::ParentDir {
            resolved.pop();
            continue;
        }
        resolved.push(part);
        resolved = match (if_found(resolved.canonicalize())?, resolved.read_link()) {
            (Some(real), _) => real,
            (None, Ok(dangling)) => resolve(&folder_of(&resolved).join(dangling))?,
            (None, Err(_)) => resolved,
        };
    }
    Ok(resolved)
}
