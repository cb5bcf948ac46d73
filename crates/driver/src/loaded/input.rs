//! One file of a source, with the hash of its content.

use std::fs::Metadata;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use siftload_extract::unpacked;

use super::hexadecimal;
use super::list::Content;
use crate::error::{Error, Result};

pub(super) struct Input {
    pub path: PathBuf,
    pub content: Content,
    /// From before it was hashed.
    metadata: Metadata,
}

/// Of at most so many unpacked bytes, since packing the same file again gives others.
fn hash(path: &Path, most: u64) -> io::Result<(u64, String)> {
    let (mut reader, mut hasher) =
        (BufReader::with_capacity(1 << 17, unpacked(path)?.take(most)), Sha256::new());
    while let bytes @ [_, ..] = reader.fill_buf()? {
        hasher.update(bytes);
        reader.consume(reader.buffer().len());
    }
    Ok((most - reader.get_ref().limit(), hexadecimal(&hasher.finalize())))
}

impl Input {
    /// Its name is its path from `base`.
    pub fn new(source: usize, base: &Path, path: &Path) -> Result<Self> {
        let read = || {
            let metadata = Some(path.metadata()?)
                .filter(Metadata::is_file)
                .ok_or_else(|| io::Error::other("it is not a regular file"))?;
            let (name, (bytes, sha256)) = (
                path.strip_prefix(base).unwrap_or(path).display().to_string(),
                hash(path, u64::MAX)?,
            );
            Ok(Self {
                path: path.into(),
                content: Content { source, name, bytes, sha256 },
                metadata,
            })
        };
        read().map_err(Error::reading(path))
    }

    /// Whether it is an older file with more at its end.
    pub fn extends(&self, old: &Content) -> bool {
        old.bytes < self.content.bytes
            && hash(&self.path, old.bytes).is_ok_and(|(_, start)| start == old.sha256)
    }

    /// A file that is still arriving would be remembered by a content that was not read.
    pub fn check_unchanged(&self) -> Result<()> {
        let version = |metadata: &Metadata| (metadata.len(), metadata.modified().ok());
        let checked = self.path.metadata().and_then(|now| {
            if version(&now) == version(&self.metadata) {
                Ok(())
            } else {
                Err(io::Error::other("it changed during the run"))
            }
        });
        checked.map_err(Error::reading(&self.path))
    }
}
