//! Reads and writes one file of the state folder.

use std::io::{self, Write};
use std::path::Path;

use siftload_commit::Disk;
use siftload_loader::Session;

use crate::error::{Result, StateError};

/// Returns the text of a file, if there is one.
pub(crate) fn read(disk: &Disk, path: &Path) -> Result<Option<String>> {
    let text = |bytes| {
        String::from_utf8(bytes).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
    };
    disk.read(path).and_then(|bytes| bytes.map(text).transpose()).map_err(StateError::reading(path))
}

/// Makes a file's new content part of the commit.
pub(crate) fn write(
    session: &Session,
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    session.write(path, fill).map_err(StateError::writing(path.display()))
}
