//! Standard input and named pipes. A header is read before the run, and a run may start again, so
//! each is copied to a temporary file first.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use siftload_core::flow::lock;
use siftload_core::pipe;
use tempfile::NamedTempFile;

/// What some pipes have given. Sources that have clones of it read each pipe only once.
#[derive(Debug, Clone, Default)]
pub struct PipeCopies(Arc<Mutex<HashMap<PathBuf, Arc<PipeCopy>>>>);

#[derive(Debug)]
pub(crate) struct PipeCopy {
    /// Where it can be opened, as long as the file lives.
    pub path: PathBuf,
    file: NamedTempFile,
}

impl PipeCopies {
    pub(crate) fn of(&self, pipe: &Path) -> io::Result<Arc<PipeCopy>> {
        let mut copies = lock(&self.0);
        if let Some(copy) = copies.get(pipe) {
            return Ok(copy.clone());
        }
        let mut copy = PipeCopy::empty()?;
        if !pipe::is_standard(pipe) {
            io::copy(&mut File::open(pipe)?, copy.file.as_file_mut())?;
        } else if io::stdin().is_terminal() {
            return Err(io::Error::other("it is a terminal; send a file to it with < or |"));
        } else {
            io::copy(&mut io::stdin().lock(), copy.file.as_file_mut())?;
        }
        Ok(copies.entry(pipe.into()).or_insert(copy.into()).clone())
    }
}

impl PipeCopy {
    fn empty() -> io::Result<Self> {
        let file = NamedTempFile::new()?;
        // Here a file can be opened without its name, so that a killed run leaves no data behind.
        #[cfg(target_os = "linux")]
        if let path =
            PathBuf::from(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&file)))
            && path.exists()
        {
            let mut file = file;
            file.disable_cleanup(true);
            return std::fs::remove_file(file.path()).map(|()| Self { path, file });
        }
        Ok(Self { path: file.path().into(), file })
    }
}
