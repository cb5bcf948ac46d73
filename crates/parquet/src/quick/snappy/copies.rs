//! Writes a span as Snappy's literals and copies.

use std::hint::{cold_path, select_unpredictable};
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::u8x32;

use super::candidates::{Candidates, SPAN};

const MIN_COPY: usize = 4;
pub(super) const MAX_COPY: usize = 64;
/// The bytes that are compared or moved at once.
const WINDOW: usize = 32;
/// Each step waits for the one before it, so this many stretches of a span take turns.
const LANES: usize = 3;
/// The lanes' output, each with room for far more than it can grow by.
const ROOM: usize = 2 * SPAN;

pub(super) struct Copies([u8; ROOM + 2 * WINDOW]);

/// Where a lane reads and where it stops, within the span, and where it writes.
#[derive(Clone, Copy)]
struct Lane {
    at: usize,
    end: usize,
    out: usize,
}

/// A span, and the text around it.
#[derive(Clone, Copy)]
struct SpanInput<'a> {
    text: &'a [u8],
    start: usize,
    candidates: &'a Candidates,
}

impl Copies {
    pub fn new() -> Box<Self> {
        Box::new(Self([0; _]))
    }

    #[inline(always)]
    pub fn write<S: Simd>(
        &mut self,
        simd: S,
        text: &[u8],
        span: Range<usize>,
        candidates: &Candidates,
        out: &mut Vec<u8>,
    ) {
        let input = SpanInput { text, start: span.start, candidates };
        let firsts: [Lane; LANES] = std::array::from_fn(|lane| Lane {
            at: span.len() * lane / LANES,
            end: span.len() * (lane + 1) / LANES,
            out: ROOM / LANES * lane,
        });
        let [mut a, mut b, mut c] = firsts;
        while a.at < a.end && b.at < b.end && c.at < c.end {
            a = self.step(simd, &input, a);
            b = self.step(simd, &input, b);
            c = self.step(simd, &input, c);
        }
        for (mut lane, first) in [a, b, c].into_iter().zip(firsts) {
            while lane.at < lane.end {
                lane = self.step(simd, &input, lane);
            }
            out.extend_from_slice(&self.0[first.out..lane.out]);
        }
    }

    /// Writes a literal, which may be empty, and the copy after it.
    #[inline(always)]
    fn step<S: Simd>(&mut self, simd: S, input: &SpanInput, lane: Lane) -> Lane {
        let at = lane.at % SPAN;
        let gap = input.candidates.gap(at);
        let distance = usize::from(input.candidates.distances[at + gap]);
        let here = &input.text[input.start + at..][..2 * WINDOW];
        let there = input.text.get((input.start + at + gap).wrapping_sub(distance)..);
        let length = there.and_then(<[u8]>::first_chunk::<WINDOW>).map_or(0, |there| {
            let same = u8x32::from_slice(simd, &here[gap..][..WINDOW])
                .simd_eq(u8x32::from_slice(simd, there));
            same.to_bitmask().trailing_ones() as usize
        });
        // A distance of nothing matches to the window's end.
        if !(MIN_COPY..WINDOW).contains(&length) || at + gap + length > lane.end {
            cold_path();
            let (at, out) = self.any_step(input, at..lane.end, lane.out);
            return Lane { at, out, ..lane };
        }
        let room = &mut self.0[lane.out % ROOM..];
        room[0] = (gap.wrapping_sub(1) << 2) as u8;
        room[1..=WINDOW].copy_from_slice(&here[..WINDOW]);
        let used = gap + usize::from(gap > 0);
        let out = lane.out + used + copy(length, distance, &mut room[used..]);
        Lane { at: at + gap + length, out, ..lane }
    }

    /// A step with a literal and a copy of any length. Returns where to read and to write next.
    #[inline(never)]
    fn any_step(
        &mut self,
        input: &SpanInput,
        rest: Range<usize>,
        mut out: usize,
    ) -> (usize, usize) {
        let (span, mut at) = (&input.text[input.start..], rest.start);
        let (length, distance) = loop {
            at += input.candidates.gap(at);
            if at + MIN_COPY > rest.end {
                return (rest.end, out + literal(&span[rest], &mut self.0[out..]));
            }
            let distance = usize::from(input.candidates.distances[at]);
            if (1..=input.start + at).contains(&distance) {
                let length = common(&span[at..], &input.text[input.start + at - distance..]);
                if length >= MIN_COPY {
                    break (length.min(rest.end - at), distance);
                }
            }
            at += 1;
        };
        out += literal(&span[rest.start..at], &mut self.0[out..]);
        (at + length, out + copy(length, distance, &mut self.0[out..]))
    }
}

/// How many bytes agree, up to the longest copy.
fn common(one: &[u8], other: &[u8]) -> usize {
    let words = one[..MAX_COPY].as_chunks().0.iter().zip(other[..MAX_COPY].as_chunks().0);
    let differences = words.map(|(&a, &b)| u64::from_le_bytes(a) ^ u64::from_le_bytes(b));
    let first = differences.enumerate().find(|&(_, bits)| bits != 0);
    first.map_or(MAX_COPY, |(word, bits)| 8 * word + bits.trailing_zeros() as usize / 8)
}

/// Writes a copy in two or three bytes, and returns which. It may change four.
#[inline(always)]
fn copy(length: usize, distance: usize, out: &mut [u8]) -> usize {
    let is_short = (length < 12) & (distance < 2048);
    let short = 1 + ((length - 4) << 2) + (distance >> 8 << 5) + ((distance & 0xff) << 8);
    let long = 2 + ((length - 1) << 2) + (distance << 8);
    out[..4].copy_from_slice(&(select_unpredictable(is_short, short, long) as u32).to_le_bytes());
    3 - usize::from(is_short)
}

/// Writes up to 65,536 bytes as they are, and returns how many that took.
pub(super) fn literal(bytes: &[u8], out: &mut [u8]) -> usize {
    let Some(last) = bytes.len().checked_sub(1) else { return 0 };
    let head: &[u8] = match last {
        ..60 => &[(last << 2) as u8],
        60..256 => &[60 << 2, last as u8],
        _ => &[61 << 2, last as u8, (last >> 8) as u8],
    };
    out[..head.len()].copy_from_slice(head);
    out[head.len()..][..bytes.len()].copy_from_slice(bytes);
    head.len() + bytes.len()
}
