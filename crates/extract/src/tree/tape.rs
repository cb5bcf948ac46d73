//! Input that keeps the bytes of the node in hand, and counts lines.

use std::io::{self, BufRead, Read};

use memchr::memchr_iter;
use siftload_core::{Reason, reason};

use crate::limits::{MAX_RECORD_BYTES, MAX_RECORD_NODES};

const READ_BYTES: usize = 64 << 10;

pub(super) struct Tape {
    reader: Box<dyn Read + Send>,
    bytes: Vec<u8>,
    /// The first byte that is kept, and the first that is still to be read.
    kept: usize,
    at: usize,
    /// The line of the byte at `counted`.
    line: u64,
    counted: usize,
    /// The byte before that one.
    last_counted: u8,
    pub is_ended: bool,
    /// A read has failed after bytes that are still to be used.
    failure: Option<io::Error>,
}

pub(super) fn too_large() -> Reason {
    reason!(
        "a record is larger than the limit of {} MiB or {} million nodes",
        MAX_RECORD_BYTES >> 20,
        MAX_RECORD_NODES / 1_000_000
    )
    .set("each", r#"choose smaller ones with each="…""#)
}

impl Tape {
    pub fn new(reader: Box<dyn Read + Send>) -> Self {
        Self {
            reader,
            bytes: Vec::new(),
            kept: 0,
            at: 0,
            line: 1,
            counted: 0,
            last_counted: 0,
            is_ended: false,
            failure: None,
        }
    }

    /// One that has all its bytes, the first of which is on this line.
    pub fn over(bytes: Vec<u8>, line: u64) -> Self {
        Self { bytes, line, is_ended: true, ..Self::new(Box::new(io::empty())) }
    }

    /// Goes forward in one that has all its bytes.
    pub fn seek(&mut self, at: usize) {
        (self.kept, self.at) = (at, at);
    }

    /// The next bytes, unless there are fewer. A failure is left for the parser to meet.
    pub fn ahead(&mut self, count: usize) -> &[u8] {
        self.forget();
        if self.rest().len() < count
            && !self.is_ended
            && self.failure.is_none()
            && let Err(error) = self.read_some(count - self.rest().len())
        {
            self.failure = Some(error);
        }
        &self.rest()[..self.rest().len().min(count)]
    }

    /// Gives the next bytes away, with the line on which they start.
    pub fn cut(&mut self, count: usize) -> (Vec<u8>, u64) {
        let (line, start) = (self.line(), self.at);
        self.at += count;
        self.line();
        let piece = if start == 0 && self.rest().len() <= count {
            let mut rest = Vec::with_capacity(self.bytes.capacity());
            rest.extend_from_slice(self.rest());
            (self.at, self.counted) = (0, 0);
            self.bytes.truncate(count);
            std::mem::replace(&mut self.bytes, rest)
        } else {
            self.bytes[start..self.at].to_vec()
        };
        self.forget();
        (piece, line)
    }

    #[inline]
    pub fn rest(&self) -> &[u8] {
        &self.bytes[self.at..]
    }

    pub fn kept(&self) -> &[u8] {
        &self.bytes[self.kept..self.at]
    }

    #[inline]
    pub fn offset(&self) -> u32 {
        (self.at - self.kept) as u32
    }

    #[inline]
    pub fn forget(&mut self) {
        self.kept = self.at;
    }

    /// The line of the next byte.
    #[inline]
    pub fn line(&mut self) -> u64 {
        let (mut ends, mut last, mut bytes) =
            (0, self.last_counted, &self.bytes[self.counted..self.at]);
        if bytes.len() > 256 {
            let joins = |&at: &usize| bytes.get(at + 1) == Some(&b'\n');
            ends = (memchr_iter(b'\n', bytes).count()
                + memchr_iter(b'\r', bytes).filter(|at| !joins(at)).count())
                as u32
                - u32::from(last == b'\r' && bytes[0] == b'\n');
            (last, bytes) = (bytes[bytes.len() - 1], &[]);
        }
        for &byte in bytes {
            ends += u32::from((byte == b'\r') | (byte == b'\n') & (last != b'\r'));
            last = byte;
        }
        (self.line, self.last_counted) = (self.line + u64::from(ends), last);
        self.counted = self.at;
        self.line
    }

    /// At least doubles the rest, so that a long token is not scanned too often.
    pub fn read_more(&mut self) -> io::Result<()> {
        self.failure.take().map_or(Ok(()), Err)?;
        self.read_some(self.rest().len().clamp(READ_BYTES, MAX_RECORD_BYTES / 8))
    }

    fn read_some(&mut self, wanted: usize) -> io::Result<()> {
        self.line();
        self.bytes.drain(..self.kept);
        (self.at, self.counted, self.kept) = (self.at - self.kept, self.at - self.kept, 0);
        if self.bytes.len() > MAX_RECORD_BYTES {
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, too_large()));
        }
        let before = self.bytes.len();
        self.bytes.reserve(wanted.min(READ_BYTES));
        match self.reader.by_ref().take(wanted as u64).read_to_end(&mut self.bytes) {
            Ok(count) => self.is_ended = count < wanted,
            Err(error) if self.bytes.len() > before => self.failure = Some(error),
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

impl Read for Tape {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for Tape {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.at == self.bytes.len() && !self.is_ended {
            self.read_more()?;
        }
        Ok(self.rest())
    }

    #[inline]
    fn consume(&mut self, count: usize) {
        self.at += count;
    }
}
