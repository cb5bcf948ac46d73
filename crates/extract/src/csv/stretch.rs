//! Reads text in stretches: a plain file at several places at once, and anything else in order.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use siftload_commit::ObjectReader;
use siftload_core::flow;

use super::LOOKAHEAD;
use super::cut::{CutRule, Cuts};
use crate::limits::MAX_LINE_BYTES;

/// What one thread reads at a time. It is still in the core's cache when it is scanned and parsed.
pub(super) const STRETCH_BYTES: usize = 448 << 10;
/// A stretch of a file goes on to the end of its last line, if that is this near.
const OVERHANG: usize = 4096;

/// Some bytes of the text.
#[derive(Default)]
pub(super) struct Stretch {
    /// Its own, and then the start of what follows.
    pub bytes: Bytes,
    pub length: usize,
    /// They hold only if it starts a row.
    pub cuts: Option<Cuts>,
    /// Whether the text ends with it, or cannot be read beyond it.
    pub end: Option<io::Result<()>>,
}

pub(super) enum Stretches {
    InOrder {
        reader: Box<dyn Read + Send>,
        /// A small file takes no more room than it needs.
        room: usize,
    },
    SideBySide(PlainFile),
}

pub(super) struct PlainFile {
    file: ObjectReader,
    progress: Arc<AtomicU64>,
    /// Where the data starts, and the number of the next stretch to read.
    origin: u64,
    number: usize,
    /// Where the last stretch has ended.
    reached: u64,
    ready: VecDeque<(u64, Stretch)>,
}

impl Stretches {
    pub fn of_file(file: ObjectReader, origin: u64, progress: Arc<AtomicU64>) -> Self {
        Self::SideBySide(PlainFile {
            file,
            progress,
            origin,
            number: 0,
            reached: origin,
            ready: VecDeque::new(),
        })
    }

    /// The stretch that goes on from byte `from` of the last, and has about `size` new bytes.
    pub fn after(&mut self, last: &Stretch, from: usize, size: usize, rule: CutRule) -> Stretch {
        // A long row is scanned again with each stretch, so they double until it is past the limit.
        let begun = last.length - from;
        let least = begun.min(MAX_LINE_BYTES.saturating_sub(begun));
        match self {
            Self::InOrder { reader, room } => {
                let wanted = size.max(least) + LOOKAHEAD;
                let mut bytes = Vec::with_capacity(
                    last.bytes.len() - from + std::mem::replace(room, usize::MAX).min(wanted),
                );
                bytes.extend_from_slice(&last.bytes[from..]);
                let (length, end) = match reader.take(wanted as u64).read_to_end(&mut bytes) {
                    Ok(count) if count == wanted => (bytes.len() - LOOKAHEAD, None),
                    outcome => (bytes.len(), Some(outcome.map(drop))),
                };
                Stretch { bytes: bytes.into(), length, cuts: None, end }
            }
            Self::SideBySide(file) if begun == 0 => file.next(size, rule),
            // The last line end was within quotes, or a line is long.
            Self::SideBySide(file) => {
                let mut bytes = last.bytes[from..last.length].to_vec();
                loop {
                    let Stretch { bytes: more, length, end, .. } = file.next(size, rule);
                    let length = bytes.len() + length;
                    bytes.extend_from_slice(&more);
                    if end.is_some() || length > begun + least {
                        return Stretch { bytes: bytes.into(), length, cuts: None, end };
                    }
                    bytes.truncate(length);
                }
            }
        }
    }
}

impl PlainFile {
    fn next(&mut self, size: usize, rule: CutRule) -> Stretch {
        if self.ready.is_empty() {
            let first = self.number;
            // With few threads, the wait for each other costs more than it saves.
            self.number += (rayon::current_num_threads() / 2).max(1);
            self.ready =
                flow::each(first..self.number, |number| self.read(number, size, rule)).into();
        }
        let (start, stretch) = self.ready.pop_front().unwrap_or_default();
        if start != self.reached && !matches!(stretch.end, Some(Err(_))) {
            return Stretch {
                end: Some(Err(io::Error::other("it changed during the run"))),
                ..Stretch::default()
            };
        }
        self.reached += stretch.length as u64;
        self.progress.fetch_add(stretch.length as u64, Ordering::Relaxed);
        stretch
    }

    /// A stretch and where it starts. Its neighbours find the same borders, since they see the same bytes there.
    fn read(&self, number: usize, size: usize, rule: CutRule) -> (u64, Stretch) {
        let (offset, overhang) = (self.origin + number as u64 * size as u64, OVERHANG.min(size));
        let wanted = size + overhang + LOOKAHEAD;
        let mut bytes = Vec::with_capacity(wanted);
        let end = match self.file.at(offset).take(wanted as u64).read_to_end(&mut bytes) {
            Ok(count) if count == wanted => None,
            outcome => Some(outcome.map(drop)),
        };
        let border = |at: usize| {
            let at = at.min(bytes.len());
            memchr::memchr(b'\n', &bytes[at..bytes.len().min(at + overhang)])
                .map_or(at, |feed| at + feed + 1)
        };
        let start = if number == 0 { 0 } else { border(0) };
        let length = if end.is_some() { bytes.len() } else { border(size) } - start;
        let mut stretch =
            Stretch { bytes: Bytes::from(bytes).slice(start..), length, cuts: None, end };
        stretch.cuts = Some(rule.cuts(&stretch));
        (offset + start as u64, stretch)
    }
}
