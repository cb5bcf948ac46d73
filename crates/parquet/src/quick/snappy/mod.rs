//! Snappy for pages of text, about twice as fast as `snap`, which loses its time to a mispredicted
//! branch at every match. Here one pass notes a likely match for each byte, and a second walks from
//! match to match; neither branches on the usual data. The second checks what the first suggests.

mod candidates;
mod copies;
#[cfg(test)]
mod tests;

use std::io;

use fearless_simd::{Level, dispatch};

use self::candidates::{Candidates, PART, SPAN};
use self::copies::{Copies, MAX_COPY, literal};

/// So much of a page's middle is tried with `snap`.
const SAMPLE: usize = 2048;
/// `snap` is the quicker if the sample shrinks more, since matches are then long, or less, since it
/// then skips ahead.
const SHORT_MATCHES: std::ops::Range<usize> = SAMPLE * 35 / 100..SAMPLE * 99 / 100;

pub(super) struct Snappy {
    library: snap::raw::Encoder,
    /// Reused for each page's compressed bytes.
    packed: Vec<u8>,
}

impl Snappy {
    pub fn new() -> Self {
        Self { library: snap::raw::Encoder::new(), packed: Vec::new() }
    }

    pub fn compress(&mut self, page: &[u8], is_text: bool) -> io::Result<Vec<u8>> {
        if is_text && page.len() >= 16 * SAMPLE {
            let sample = self.by_library(&page[page.len() / 2..][..SAMPLE])?;
            if SHORT_MATCHES.contains(&sample.len()) {
                return Ok(in_two_passes(page));
            }
        }
        self.by_library(page).map(Vec::from)
    }

    fn by_library(&mut self, bytes: &[u8]) -> io::Result<&[u8]> {
        self.packed.resize(self.packed.len().max(snap::raw::max_compress_len(bytes.len())), 0);
        let length = self.library.compress(bytes, &mut self.packed)?;
        Ok(&self.packed[..length])
    }
}

fn in_two_passes(text: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(text.len());
    super::hybrid::varint(text.len(), &mut out);
    let (mut candidates, mut copies) = (Candidates::new(), Copies::new());
    // Both passes read a little ahead, so the last bytes stay as they are.
    let body = text.len().saturating_sub(2 * MAX_COPY) / PART * PART;
    for start in (0..body).step_by(SPAN) {
        let span = start..body.min(start + SPAN);
        dispatch!(Level::new(), simd => {
            candidates.find(simd, text, span.clone());
            copies.write(simd, text, span, &candidates, &mut out);
        });
    }
    let mut room = [0; PART + 3 * MAX_COPY];
    let length = literal(&text[body..], &mut room);
    out.extend_from_slice(&room[..length]);
    out
}
