//! Reads an object as a file is read.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::Object;

/// Reads one version of an object. Its clones read the same, each at a place of its own.
#[derive(Clone)]
pub struct ObjectReader {
    object: Arc<dyn Object>,
    offset: u64,
    fault: Arc<OnceLock<(io::ErrorKind, String)>>,
}

impl ObjectReader {
    pub(crate) fn new(object: Arc<dyn Object>) -> Self {
        Self { object, offset: 0, fault: Arc::default() }
    }

    /// Returns the object's length in bytes.
    pub fn size(&self) -> u64 {
        self.object.size()
    }

    /// Returns another reader of the object, which starts at an offset.
    pub fn at(&self, offset: u64) -> Self {
        Self { offset, ..self.clone() }
    }

    /// Returns one that is about to read a range, more or less in order. From a bucket, it and its
    /// clones fetch that in large parts, several at once.
    pub fn ahead(&self, range: Range<u64>) -> Self {
        self.fetching(range.clone()).unwrap_or_else(|| self.at(range.start))
    }

    /// Does the same, unless its storage is so near that nothing is gained.
    pub fn fetching(&self, range: Range<u64>) -> Option<Self> {
        let object = self.object.read_ahead(range.start..range.end.min(self.size()))?;
        Some(Self { object, ..self.at(range.start) })
    }

    /// Checks that no read of it or its clones has failed. A parser may take such a failure for
    /// damage to the file, or for its end.
    ///
    /// # Errors
    ///
    /// Repeats the first failure.
    pub fn check(&self) -> io::Result<()> {
        self.fault.get().map_or(Ok(()), |(kind, cause)| Err(io::Error::new(*kind, cause.clone())))
    }

    /// Does the same for all that follows its place.
    pub fn streamed(&self) -> Self {
        self.ahead(self.offset..self.size())
    }
}

impl TryFrom<File> for ObjectReader {
    type Error = io::Error;

    fn try_from(file: File) -> io::Result<Self> {
        crate::local::object_of(file).map(Self::new)
    }
}

impl fmt::Debug for ObjectReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ObjectReader")
    }
}

impl Read for ObjectReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.object.read_at(self.offset, buffer);
        match &read {
            Ok(count) => self.offset += *count as u64,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => _ = self.fault.set((error.kind(), error.to_string())),
        }
        read
    }
}

impl Seek for ObjectReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(by) => self.size().checked_add_signed(by),
            SeekFrom::Current(by) => self.offset.checked_add_signed(by),
        };
        self.offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.offset)
    }
}
