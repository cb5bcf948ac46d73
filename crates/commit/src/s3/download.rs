//! Ranged reads of one version of an object.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::{GetOptions, ObjectMeta, ObjectStore};

use super::{Pending, S3Bucket, wait};
use crate::Object;

/// A whole object may be opened only for its header, so its first request is small.
const FIRST_BYTES: u64 = 256 << 10;
/// Amazon advises requests of 8 to 16 MB, and several at once, for full speed.
const PART_BYTES: u64 = 8 << 20;
const PARTS_AHEAD: usize = 4;
/// Threads that read side by side may be this far behind the foremost.
const KEPT_BYTES: u64 = 8 << 20;

#[derive(Clone)]
pub(super) struct S3Object {
    pub bucket: &'static S3Bucket,
    pub about: ObjectMeta,
}

/// The bytes of a range, in the pieces in which they came.
struct Download(Option<Pending<Vec<Bytes>>>, Range<u64>);

impl Download {
    fn pieces(mut self) -> io::Result<Vec<Bytes>> {
        let pieces =
            self.0.take().map_or(Ok(Vec::new()), wait).map_err(|error| match error.kind() {
                ErrorKind::NotFound | ErrorKind::AlreadyExists => {
                    io::Error::new(ErrorKind::StaleNetworkFileHandle, "it changed during the run")
                }
                _ => io::Error::new(ErrorKind::ConnectionAborted, error),
            })?;
        let is_whole =
            pieces.iter().map(|piece| piece.len() as u64).sum::<u64>() == self.1.end - self.1.start;
        is_whole.then_some(pieces).ok_or_else(|| {
            io::Error::new(ErrorKind::ConnectionAborted, "the store has sent only a part of it")
        })
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        self.0.iter().for_each(Pending::abort);
    }
}

impl S3Object {
    fn download(&self, range: Range<u64>) -> Download {
        let Self { bucket, about } = self.clone();
        let options = GetOptions {
            if_match: about.e_tag,
            range: Some(range.clone().into()),
            ..GetOptions::default()
        };
        let request = async move {
            let found = bucket.store.get_opts(&about.location, options.clone()).await?;
            // A store that is only read need not honour conditions.
            options.check_preconditions(&found.meta)?;
            found.into_stream().try_collect().await
        };
        Download((!range.is_empty()).then(|| bucket.start(request)), range)
    }
}

impl Object for S3Object {
    fn size(&self) -> u64 {
        self.about.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let end = self.size().min(offset.saturating_add(buffer.len() as u64));
        let pieces = self.download(offset.min(end)..end).pieces()?;
        pieces
            .iter()
            .try_fold(0, |done, piece| Ok(done + piece.as_ref().read(&mut buffer[done..])?))
    }

    fn read_ahead(&self, range: Range<u64>) -> Option<Arc<dyn Object>> {
        let step = if range == (0..self.size()) { FIRST_BYTES } else { PART_BYTES };
        let mut window =
            Window { pieces: VecDeque::new(), downloads: VecDeque::new(), left: range, step };
        window.ask(self, 1);
        Some(Arc::new(ReadAhead { object: self.clone(), window: Mutex::new(window) }))
    }
}

struct ReadAhead {
    object: S3Object,
    window: Mutex<Window>,
}

/// What has come, what is on its way and what is yet to be asked for. Each follows the one before.
struct Window {
    pieces: VecDeque<(u64, Bytes)>,
    downloads: VecDeque<Download>,
    left: Range<u64>,
    /// The size of the next request.
    step: u64,
}

impl Window {
    fn ask(&mut self, object: &S3Object, downloads: usize) {
        while self.downloads.len() < downloads && !self.left.is_empty() {
            let end = self.left.end.min(self.left.start + self.step);
            self.downloads.push_back(object.download(self.left.start..end));
            (self.left.start, self.step) = (end, PART_BYTES.min(self.step * 4));
        }
    }

    /// Returns some bytes from an offset on, unless the window is past it or will never reach it.
    fn bytes_at(&mut self, object: &S3Object, offset: u64) -> io::Result<Option<Bytes>> {
        let end = |(start, piece): &(u64, Bytes)| start + piece.len() as u64;
        while offset < self.left.end && self.pieces.back().is_none_or(|last| end(last) <= offset) {
            if !self.pieces.is_empty() {
                self.ask(object, PARTS_AHEAD);
            }
            let Some(download) = self.downloads.pop_front() else { break };
            let mut start = download.1.start;
            for piece in download.pieces()? {
                start = end(self.pieces.push_back_mut((start, piece)));
            }
            while self.pieces.pop_front_if(|first| end(first) + KEPT_BYTES < offset).is_some() {}
        }
        let holder = self.pieces.get(self.pieces.partition_point(|piece| end(piece) <= offset));
        Ok(holder
            .and_then(|(start, piece)| Some(piece.slice(offset.checked_sub(*start)? as usize..))))
    }
}

impl Object for ReadAhead {
    fn size(&self) -> u64 {
        self.object.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let fetched = self
            .window
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .bytes_at(&self.object, offset)?;
        match fetched {
            Some(bytes) => bytes.as_ref().read(buffer),
            None => self.object.read_at(offset, buffer),
        }
    }

    fn read_ahead(&self, range: Range<u64>) -> Option<Arc<dyn Object>> {
        self.object.read_ahead(range)
    }
}
