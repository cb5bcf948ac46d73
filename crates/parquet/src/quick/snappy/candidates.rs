//! For each byte of a span, how far back the same six bytes may have stood.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{u8x64, u16x32, u32x16};

/// The bytes whose candidates are held at once.
pub(super) const SPAN: usize = 8192;
/// The bytes that are hashed at once.
pub(super) const PART: usize = 256;
/// The most that `gap` returns.
pub(super) const MAX_GAP: usize = 24;
/// With more, the table leaves the L1 cache: a tenth slower, for a file smaller by a twentieth.
const SLOT_BITS: u32 = 13;

pub(super) struct Candidates {
    /// The last place with each hash: its low 16 bits, above 16 more bits of hash.
    seen: [u32; 1 << SLOT_BITS],
    pub distances: [u16; SPAN + MAX_GAP + 1],
    /// A bit for each byte, set if those further bits agree.
    likely: [u8; SPAN / 8 + 8],
}

impl Candidates {
    pub fn new() -> Box<Self> {
        Box::new(Self { seen: [0; _], distances: [0; _], likely: [0; _] })
    }

    /// The bytes from `at` to the next likely match.
    #[inline(always)]
    pub fn gap(&self, at: usize) -> usize {
        let bits = u32::from_le_bytes(std::array::from_fn(|byte| self.likely[at / 8 + byte]));
        (bits >> (at % 8) | 1 << MAX_GAP).trailing_zeros() as usize
    }

    /// The span follows the last one, and is made of whole parts.
    #[inline(always)]
    pub fn find<S: Simd>(&mut self, simd: S, text: &[u8], span: Range<usize>) {
        let (mut slots, mut entries, mut differences) = ([0; PART], [0; PART], [0_u32; PART]);
        for (part, start) in span.step_by(PART).enumerate() {
            hash(simd, text, start, &mut slots, &mut entries);
            for block in (0..PART).step_by(64) {
                for pair in 0..32 {
                    for odd in 0..2 {
                        let position = block + 32 * odd + pair;
                        let last = &mut self.seen[usize::from(slots[position]) % (1 << SLOT_BITS)];
                        differences[block + 2 * pair + odd] = entries[position].wrapping_sub(*last);
                        *last = entries[position];
                    }
                }
            }
            let distances = self.distances[part * PART..].as_chunks_mut::<32>().0;
            let likely = self.likely[part * PART / 8..].as_chunks_mut::<4>().0;
            let blocks = differences.as_chunks::<32>().0.iter().zip(distances).zip(likely);
            for ((differences, distances), likely) in blocks {
                let low: u16x32<S> = u32x16::from_slice(simd, &differences[..16]).bitcast();
                let high: u16x32<S> = u32x16::from_slice(simd, &differences[16..]).bitcast();
                low.unzip_high(high).store_slice(distances);
                *likely = (low.unzip_low(high).simd_eq(0).to_bitmask() as u32).to_le_bytes();
            }
        }
    }
}

/// Hashes a part. Of each 64 bytes the even ones come first, since plain loads give them so.
#[inline(always)]
fn hash<S: Simd>(
    simd: S,
    text: &[u8],
    start: usize,
    slots: &mut [u16; PART],
    entries: &mut [u32; PART],
) {
    let text = &text[start..start + PART + 5];
    let steps = u16x32::from_fn(simd, |pair| 2 * pair as u16);
    for block in (0..PART).step_by(64) {
        for odd in 0..2 {
            let (at, own) = (block + odd, block + 32 * odd);
            let first: u16x32<S> = u8x64::from_slice(simd, &text[at..][..64]).bitcast();
            let second: u16x32<S> = u8x64::from_slice(simd, &text[at + 2..][..64]).bitcast();
            let third: u16x32<S> = u8x64::from_slice(simd, &text[at + 4..][..64]).bitcast();
            let mixed = first * 0x9e37;
            let mixed = (mixed ^ (mixed >> 8) ^ second) * 0x79b9;
            let mixed = (mixed ^ (mixed >> 8) ^ third) * 0x7c15;
            (mixed >> (16 - SLOT_BITS)).store_slice(&mut slots[own..][..32]);
            let (check, places) = (first ^ (second * 0x2545), steps + (start + at) as u16);
            check.zip_low(places).bitcast::<u32x16<S>>().store_slice(&mut entries[own..][..16]);
            (check.zip_high(places).bitcast::<u32x16<S>>())
                .store_slice(&mut entries[own + 16..][..16]);
        }
    }
}
