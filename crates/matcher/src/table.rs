//! The hash table on the hot path.
//!
//! A key of up to 23 bytes lies inside its slot, and two slots fill a cache line, so most lookups
//! touch one line and follow no pointer. Keys are looked up in groups: the lines of a whole group
//! are requested before the first is compared. ASCII letters are put in lower case on the way in,
//! so that input in another letter case costs nothing extra.

use std::hash::BuildHasher;
use std::hint::select_unpredictable;

use foldhash::fast::RandomState;

use crate::hit::Hit;
use crate::items::Spans;

const INLINE: usize = 23;
/// Stands for the length of a key that does not fit its slot.
const LONG: u64 = 0xff << 56;
/// Enough lookups to cover the time that the first cache line takes to arrive.
const GROUP: usize = 64;
/// Up to here a table is kept sparse, since few buckets then overflow. Past it, memory matters more.
const SPARSE_KEYS: usize = 1 << 18;

/// For each length, the bytes of a key that count, and the length in the last byte.
const SHAPES: [([u64; 3], u64); INLINE + 1] = {
    let mut shapes = [([0; 3], 0); INLINE + 1];
    let mut len = 1;
    while len <= INLINE {
        shapes[len] = (shapes[len - 1].0, (len as u64) << 56);
        shapes[len].0[(len - 1) / 8] |= 0xff << ((len - 1) % 8 * 8);
        len += 1;
    }
    shapes
};

/// A short key's bytes and length; or a long key's hash, its length and, in a slot, where it is.
type Key = [u64; 3];

#[derive(Debug, Clone, Copy)]
#[repr(C)]
pub(crate) struct Slot {
    key: Key,
    /// What the quick path answers.
    pub hit: Hit,
    /// What the full rules need to know. The table does not interpret it.
    pub source: u32,
}

impl Slot {
    const VACANT: Self = Self { key: [0, 0, 0xfe << 56], hit: Hit::MISS, source: 0 };

    #[inline(always)]
    fn is_vacant(&self) -> bool {
        self.key[2] == Self::VACANT.key[2]
    }

    #[inline(always)]
    fn holds_short(&self, key: &Key) -> bool {
        (self.key[0] ^ key[0]) | (self.key[1] ^ key[1]) | (self.key[2] ^ key[2]) == 0
    }
}

#[derive(Debug, Clone, Copy)]
#[repr(C, align(64))]
struct Bucket([Slot; 2]);

#[derive(Debug, Clone)]
pub(crate) struct Table {
    buckets: Vec<Bucket>,
    len: usize,
    long_keys: Vec<u8>,
    /// Random, so that no input can be made to collide. No result depends on them.
    seeds: [u64; 4],
    /// 0x20 in every byte if letter case is dropped, else zero.
    case_bits: u64,
}

impl Table {
    pub fn new(keys: usize, drop_case: bool) -> Self {
        let random = RandomState::default();
        Self {
            buckets: vec![Bucket([Slot::VACANT; 2]); Self::buckets_for(keys)],
            len: 0,
            long_keys: Vec::new(),
            seeds: [0, 1, 2, 3].map(|n| random.hash_one(n)),
            case_bits: if drop_case { ONES * 0x20 } else { 0 },
        }
    }

    fn buckets_for(keys: usize) -> usize {
        (keys.min(SPARSE_KEYS) * 2).max(keys).max(64)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn get(&self, text: &[u8]) -> Option<&Slot> {
        let key = self.key(text);
        let (bucket, side) = self.seek(&key, self.home(&key), text);
        Some(&self.buckets[bucket].0[side]).filter(|slot| !slot.is_vacant())
    }

    /// The slot of a key. A new one has [`Hit::MISS`], which the caller must replace.
    pub fn entry(&mut self, text: &[u8]) -> &mut Slot {
        if self.len >= self.buckets.len() * 5 / 4
            || (self.len < SPARSE_KEYS && self.len >= self.buckets.len() * 3 / 4)
        {
            self.grow();
        }
        let mut key = self.key(text);
        let (bucket, side) = self.seek(&key, self.home(&key), text);
        let slot = &mut self.buckets[bucket].0[side];
        if slot.is_vacant() {
            if text.len() > INLINE {
                key[2] |= self.long_keys.len() as u64;
                self.long_keys.extend_from_slice(text);
            }
            slot.key = key;
            self.len += 1;
        }
        slot
    }

    fn grow(&mut self) {
        let larger = vec![
            Bucket([Slot::VACANT; 2]);
            Self::buckets_for(self.len * 2).max(self.buckets.len() * 3 / 2)
        ];
        let old = std::mem::replace(&mut self.buckets, larger);
        for slot in old.iter().flat_map(|bucket| bucket.0).filter(|slot| !slot.is_vacant()) {
            let key = if slot.key[2] >= LONG { [slot.key[0], slot.key[1], LONG] } else { slot.key };
            let (bucket, side) = self.walk(self.home(&key), |_| false);
            self.buckets[bucket].0[side] = slot;
        }
    }

    /// Appends the hit of each text; for an empty one, [`Hit::EMPTY`].
    pub fn get_all(&self, texts: &Spans, hits: &mut Vec<Hit>) {
        let buffers: Vec<&[u8]> = texts.buffers.iter().map(|buffer| buffer.as_slice()).collect();
        let (mut keys, mut homes) = ([[0; 3]; GROUP], [0; GROUP]);
        for spans in texts.spans.chunks(GROUP) {
            for ((span, key), home) in spans.iter().zip(&mut keys).zip(&mut homes) {
                let rest = &buffers[span.buffer as usize][span.start..];
                let len = span.len as usize;
                *key = match rest.first_chunk() {
                    Some(window) if len <= INLINE => self.short_key(window, len),
                    _ => self.key(&rest[..len]),
                };
                *home = self.home(key);
                prefetch(&self.buckets[*home]);
            }
            hits.extend(spans.iter().zip(&keys).zip(&homes).map(|((span, key), &home)| {
                let [first, second] = &self.buckets[home].0;
                let slot = select_unpredictable(first.holds_short(key), first, second);
                let hit = if slot.holds_short(key) & (span.len as usize <= INLINE) | (span.len == 0)
                {
                    slot.hit
                } else {
                    let (bucket, side) = self.seek(key, home, texts.bytes(span));
                    self.buckets[bucket].0[side].hit
                };
                select_unpredictable(span.len == 0, Hit::EMPTY, hit)
            }));
        }
    }

    /// The slot that holds the key, or else the vacant one where it belongs.
    #[inline]
    fn seek(&self, key: &Key, home: usize, text: &[u8]) -> (usize, usize) {
        if text.len() <= INLINE {
            return self.walk(home, |slot| slot.holds_short(key));
        }
        self.walk(home, |slot| {
            slot.key[..2] == key[..2] && slot.key[2] >= LONG && {
                let stored = &self.long_keys[(slot.key[2] ^ LONG) as usize..][..text.len()];
                stored == text || (self.case_bits != 0 && stored.eq_ignore_ascii_case(text))
            }
        })
    }

    #[inline(always)]
    fn walk(&self, mut bucket: usize, is_it: impl Fn(&Slot) -> bool) -> (usize, usize) {
        loop {
            if let Some(side) =
                self.buckets[bucket].0.iter().position(|slot| slot.is_vacant() || is_it(slot))
            {
                return (bucket, side);
            }
            bucket = if bucket + 1 == self.buckets.len() { 0 } else { bucket + 1 };
        }
    }

    #[inline(always)]
    fn short_key(&self, window: &[u8; INLINE + 1], len: usize) -> Key {
        let (masks, length) = &SHAPES[len];
        let word = |i: usize| self.lower(u64::from_le_bytes(window.as_chunks().0[i]) & masks[i]);
        [word(0), word(1), word(2) | length]
    }

    fn key(&self, text: &[u8]) -> Key {
        let Some(last) = text.last_chunk::<16>().filter(|_| text.len() > INLINE) else {
            let mut window = [0; INLINE + 1];
            window[..text.len()].copy_from_slice(text);
            return self.short_key(&window, text.len());
        };
        let absorb = |hash: u64, block: &[u8; 16]| {
            let word = |i: usize| self.lower(u64::from_le_bytes(block.as_chunks().0[i]));
            mix(word(0) ^ self.seeds[0] ^ hash, word(1) ^ self.seeds[1]) ^ hash.rotate_left(29)
        };
        [absorb(text.as_chunks().0.iter().fold(0, absorb), last), text.len() as u64, LONG]
    }

    #[inline(always)]
    fn lower(&self, word: u64) -> u64 {
        let low_bits = word & (ONES * 0x7f);
        let from_a = low_bits + ONES * (0x80 - b'A' as u64);
        let past_z = low_bits + ONES * (0x7f - b'Z' as u64);
        word | ((from_a & !(past_z | word)) >> 2 & self.case_bits)
    }

    #[inline(always)]
    fn home(&self, key: &Key) -> usize {
        let hash = mix(
            mix(key[0] ^ self.seeds[0], key[1] ^ self.seeds[1]) ^ self.seeds[2],
            key[2] ^ self.seeds[3],
        );
        ((u128::from(hash) * self.buckets.len() as u128) >> 64) as usize
    }
}

const ONES: u64 = u64::from_le_bytes([1; 8]);

#[inline(always)]
fn mix(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    product as u64 ^ (product >> 64) as u64
}

#[inline(always)]
fn prefetch(bucket: &Bucket) {
    #[cfg(target_arch = "x86_64")]
    #[expect(
        unsafe_code,
        reason = "a third of the time of a lookup in a table larger than the L2 cache"
    )]
    // SAFETY: a prefetch reads and writes nothing, and every x86-64 processor has SSE.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(bucket).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    std::hint::black_box(bucket.0[0].source);
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use arrow::array::StringArray;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use siftload_dimensions::Value;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn it_answers_as_a_hash_map_does(
            texts in prop::collection::vec("(x{20}|x{40})?[aAzZ@\\[`{\u{0}éÉ]{1,4}", 0..400),
            drop_case: bool,
        ) {
            let fold = |text: &str| if drop_case { text.to_ascii_lowercase() } else { text.into() };
            let (mut table, mut map) = (Table::new(0, drop_case), HashMap::new());
            for (text, number) in texts.iter().step_by(2).zip(0..) {
                table.entry(text.as_bytes()).hit = Hit::one(Value(number));
                map.insert(fold(text), Hit::one(Value(number)));
            }
            let mut hits = Vec::new();
            table.get_all(&Spans::of(&StringArray::from(texts.clone())).unwrap(), &mut hits);
            prop_assert_eq!(table.len(), map.len());
            for (text, hit) in texts.iter().zip(hits) {
                let expected = map.get(&fold(text)).copied();
                prop_assert_eq!(hit, expected.unwrap_or(Hit::MISS));
                prop_assert_eq!(table.get(text.as_bytes()).map(|slot| slot.hit), expected);
            }
        }
    }
}
