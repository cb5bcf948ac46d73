//! The stamp and the memo of a file that has no room for them, in a hidden file beside it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use crate::error::Result;
use crate::session::{Session, StagingTarget};

pub(crate) fn sidecar_path(path: &Path, sheet: Option<&str>) -> PathBuf {
    let sheet = sheet.map_or(String::new(), |sheet| format!("#{}", sheet.to_lowercase()));
    path.with_file_name(format!(
        ".{}{sheet}.siftload-ids",
        path.file_name().unwrap_or_default().display()
    ))
}

/// The stamp is on the line above the memo.
pub(crate) struct Sidecar<'s> {
    path: PathBuf,
    place: StagingTarget<'s>,
    pub memo: Bytes,
}

impl<'s> Sidecar<'s> {
    pub fn new(session: &'s Session, path: PathBuf) -> Result<Self> {
        Ok(Self { place: session.place(&path)?, path, memo: Bytes::new() })
    }

    /// Returns the stamp, and keeps the memo. They count only if their table exists.
    pub fn read(&mut self) -> Result<Option<String>> {
        let text = String::from_utf8(self.place.disk.read(&self.path)?.unwrap_or_default())
            .map_err(io::Error::other)?;
        let (stamp, memo) = text.split_once('\n').unwrap_or((&text, ""));
        self.memo = memo.to_owned().into();
        Ok(Some(stamp.to_owned()).filter(|stamp| !stamp.is_empty()))
    }

    pub fn write(&self, stamp: Option<String>, memo: Option<Bytes>) -> Result<()> {
        let memo = memo.unwrap_or_else(|| self.memo.clone());
        if stamp.is_none() && memo.is_empty() && !self.place.disk.exists(&self.path) {
            return Ok(());
        }
        let mut file = self.place.stage()?;
        file.write_all(stamp.unwrap_or_default().as_bytes())?;
        if !memo.is_empty() {
            file.write_all(&[b"\n", &memo[..]].concat())?;
        }
        self.place.replace(file)
    }
}
