//! The hash table on the hot path.
//!
//! A key of up to 24 bytes lies inside its slot, and two slots fill a cache line, so most lookups
//! touch one line and follow no pointer. Keys are looked up in groups: the lines of a whole group
//! are requested before the first is compared. ASCII letters are put in lower case on the way in,
//! so that input in another letter case costs nothing extra.

use std::hash::BuildHasher;
use std::hint::select_unpredictable;

use arrow::array::StringArray;
use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x32};
use foldhash::fast::RandomState;

use crate::hit::{Hit, mark_group};
use crate::items::{ItemSpan, Spans};

const INLINE: usize = 24;
/// Enough lookups to cover the time that the first cache line takes to arrive.
const GROUP: usize = 64;
/// How far ahead of the text in hand the input is fetched: about two groups.
const INPUT_AHEAD: usize = 2048;
/// Up to here a table is kept sparse, since few buckets then overflow. Past it, memory matters more.
const SPARSE_KEYS: usize = 1 << 18;

/// UTF-8 has no byte from 0xf8 on, so these end no short key, and 0xff can pad one.
const LONG: u64 = 0xfd << 56;
const VACANT: u64 = 0xfe << 56;
/// The key of a value whose name is empty, as opposed to an input that is.
const EMPTY_SPELLING: &[u8] = &[0xfc];
const PADDING: [u8; 64] = {
    let mut padding = [0; 64];
    padding.split_at_mut(32).1.copy_from_slice(&[0xff; 32]);
    padding
};

/// A short key's bytes, padded; or a long key's hash, its length and, in a slot, where it is.
type Key = [u64; 3];
/// A buffer, and the start and length of a text in it. What follows the text may be read too.
type TextSlice<'a> = (&'a [u8], usize, usize);

#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C, align(32))]
pub(crate) struct KeySlot {
    key: Key,
    /// What the quick path answers.
    pub hit: Hit,
    /// What the full rules need to know. The table does not interpret it.
    pub source: u32,
}

impl KeySlot {
    const VACANT: Self = Self { key: [0, 0, VACANT.to_le()], hit: Hit::MISS, source: 0 };

    #[inline(always)]
    fn is_vacant(&self) -> bool {
        self.key[2] == Self::VACANT.key[2]
    }

    /// Where the text of a long key starts.
    fn long_start(&self) -> Option<usize> {
        Some(u64::from_le(self.key[2]) ^ LONG)
            .filter(|start| start >> 56 == 0)
            .map(|start| start as usize)
    }

    #[inline(always)]
    fn vector<S: Simd>(&self, simd: S) -> u8x32<S> {
        u8x32::from_slice(simd, bytemuck::bytes_of(self))
    }
}

#[derive(Debug, Clone, Copy)]
#[repr(C, align(64))]
struct Bucket([KeySlot; 2]);

#[derive(Debug, Clone)]
pub(crate) struct KeyTable {
    buckets: Vec<Bucket>,
    len: usize,
    long_keys: Vec<u8>,
    /// Random, so that no input can be made to collide. No result depends on them.
    seeds: [u64; 3],
    /// 0x20 if letter case is dropped, else zero.
    case_bit: u8,
}

impl KeyTable {
    pub fn new(keys: usize, drop_case: bool) -> Self {
        let random = RandomState::default();
        let mut table = Self {
            buckets: Self::buckets_for(keys),
            len: 0,
            long_keys: Vec::new(),
            seeds: [0, 1, 2].map(|n| random.hash_one(n)),
            case_bit: if drop_case { 0x20 } else { 0 },
        };
        // With this, a null costs no test of its own.
        table.slot_for(b"").hit = Hit::EMPTY;
        table
    }

    fn buckets_for(keys: usize) -> Vec<Bucket> {
        // A small table stays in the cache however sparse it is.
        let count = (keys * 4 / 5).max(keys.min(SPARSE_KEYS) * 2).max(keys.clamp(8, 1024) * 8);
        vec![Bucket([KeySlot::VACANT; 2]); count]
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn get(&self, text: &[u8]) -> Option<&KeySlot> {
        let text = if text.is_empty() { EMPTY_SPELLING } else { text };
        let key = self.key(text);
        let (bucket, side) = self.seek(&key, text);
        Some(&self.buckets[bucket].0[side]).filter(|slot| !slot.is_vacant())
    }

    /// Starts to fetch the line of a key that will soon be wanted.
    pub fn expect(&self, text: &[u8]) {
        prefetch(&self.buckets[self.home(&self.key(text))]);
    }

    /// The slot of a key. A new one has [`Hit::MISS`], which the caller must replace.
    pub fn entry(&mut self, text: &[u8]) -> &mut KeySlot {
        self.slot_for(if text.is_empty() { EMPTY_SPELLING } else { text })
    }

    fn slot_for(&mut self, text: &[u8]) -> &mut KeySlot {
        if self.len >= self.buckets.len() * 7 / 5 {
            self.grow();
        }
        let mut key = self.key(text);
        let (bucket, side) = self.seek(&key, text);
        let slot = &mut self.buckets[bucket].0[side];
        if slot.is_vacant() {
            if text.len() > INLINE {
                key[2] |= (self.long_keys.len() as u64).to_le();
                self.long_keys.extend_from_slice(text);
            }
            slot.key = key;
            self.len += 1;
        }
        slot
    }

    fn grow(&mut self) {
        let old = std::mem::replace(&mut self.buckets, Self::buckets_for(self.len * 2));
        for slot in old.iter().flat_map(|bucket| bucket.0).filter(|slot| !slot.is_vacant()) {
            let key =
                slot.long_start().map_or(slot.key, |_| [slot.key[0], slot.key[1], LONG.to_le()]);
            let (bucket, side) = self.walk(self.home(&key), |_| false);
            self.buckets[bucket].0[side] = slot;
        }
    }

    /// The hit of each text; for an empty one, [`Hit::EMPTY`].
    pub fn get_all(&self, texts: &Spans) -> Vec<Hit> {
        let buffers: Vec<&[u8]> = texts.buffers.iter().map(|buffer| buffer.as_slice()).collect();
        let spanned =
            |span: &ItemSpan| (buffers[span.buffer as usize], span.start, span.len as usize);
        let (mut hits, unsettled) = dispatch!(Level::new(), simd => match &buffers[..] {
            &[only] => self.try_homes(simd, texts.spans.chunks(GROUP).map(|group| group.iter().map(move |span| (only, span.start, span.len as usize)))),
            _ => self.try_homes(simd, texts.spans.chunks(GROUP).map(|group| group.iter().map(spanned))),
        });
        self.settle(&mut hits, unsettled, |item| texts.bytes(&texts.spans[item]));
        hits
    }

    /// The same for an array, whatever lies under its nulls. It spares the making of spans.
    pub fn get_array(&self, texts: &StringArray) -> Vec<Hit> {
        let (bytes, offsets) = (texts.value_data(), texts.value_offsets());
        let place = |(&start, &end): (&i32, &i32)| {
            (bytes, start as u32 as usize, (end - start) as u32 as usize)
        };
        let groups = offsets.chunks(GROUP).zip(offsets[1..].chunks(GROUP));
        let (mut hits, unsettled) = dispatch!(Level::new(), simd => self.try_homes(simd, groups.map(|(starts, ends)| starts.iter().zip(ends).map(place))));
        self.settle(&mut hits, unsettled, |item| texts.value(item).as_bytes());
        hits
    }

    fn settle<'a>(
        &self,
        hits: &mut [Hit],
        unsettled: Vec<(usize, Key)>,
        text: impl Fn(usize) -> &'a [u8],
    ) {
        let fetch_text = |key: &Key| {
            if key[2] == LONG.to_le() {
                let (bucket, side) = self.walk(self.home(key), |slot| slot.key[0] == key[0]);
                let start = self.buckets[bucket].0[side].long_start().unwrap_or(0);
                [0, key[1] as usize]
                    .into_iter()
                    .for_each(|at| prefetch(self.long_keys.as_ptr().wrapping_add(start + at)));
            }
        };
        for group in unsettled.chunks(GROUP) {
            group.iter().for_each(|(_, key)| fetch_text(key));
            for (item, key) in group {
                let (bucket, side) = self.seek(key, text(*item));
                hits[*item] = self.buckets[bucket].0[side].hit;
            }
        }
    }

    /// Looks for each text in its own bucket, with no branch that depends on the outcome. Also
    /// returns the texts for which that was not enough.
    #[inline(always)]
    fn try_homes<'a, S: Simd>(
        &self,
        simd: S,
        mut groups: impl ExactSizeIterator<Item = impl ExactSizeIterator<Item = TextSlice<'a>>>,
    ) -> (Vec<Hit>, Vec<(usize, Key)>) {
        let (mut all, mut unsettled) =
            (Vec::with_capacity(groups.len() * GROUP), Vec::with_capacity(groups.len() * 4));
        let (buckets, seeds) = (&self.buckets[..], self.seeds);
        let (mut keys, mut next_keys) =
            (&mut [KeySlot::VACANT; GROUP], &mut [KeySlot::VACANT; GROUP]);
        let (mut homes, mut hits) = ([&buckets[0]; GROUP], [Hit::MISS; GROUP]);

        let (mut size, mut long) = self.load_keys(simd, groups.next(), keys);
        while size > 0 {
            for (wanted, home) in keys.iter().zip(&mut homes) {
                *home = &buckets[home_of(&wanted.key, &seeds, buckets.len())];
                prefetch(*home);
            }
            // Useful work while the lines arrive.
            let next = self.load_keys(simd, groups.next(), next_keys);
            for ((wanted, Bucket([first, second])), hit) in keys.iter().zip(&homes).zip(&mut hits) {
                let key = wanted.vector(simd);
                let is_last = same_key(second.vector(simd), key) | second.is_vacant();
                let otherwise = select_unpredictable(is_last, second.hit, Hit::FURTHER);
                *hit =
                    select_unpredictable(same_key(first.vector(simd), key), first.hit, otherwise);
            }
            let mut further = long
                | mark_group(simd, &hits, |hit| hit == Hit::FURTHER) & (u64::MAX >> (GROUP - size));
            while further != 0 {
                let index = further.trailing_zeros() as usize % GROUP;
                prefetch(std::ptr::from_ref(homes[index]).wrapping_add(1));
                unsettled.push((all.len() + index, keys[index].key));
                further &= further - 1;
            }
            all.extend_from_slice(&hits[..size]);
            (keys, next_keys, (size, long)) = (next_keys, keys, next);
        }
        (all, unsettled)
    }

    /// Makes the keys of a group, each as wide as a slot. Returns how many there are, and a bit
    /// for each that may be long.
    #[inline(always)]
    fn load_keys<'a, S: Simd>(
        &self,
        simd: S,
        group: Option<impl ExactSizeIterator<Item = TextSlice<'a>>>,
        keys: &mut [KeySlot; GROUP],
    ) -> (usize, u64) {
        let Some(group) = group else { return (0, 0) };
        let (size, case_bit, mut long) = (group.len(), u8x32::splat(simd, self.case_bit), 0);
        for (index, ((bytes, start, len), wanted)) in group.zip(keys).enumerate() {
            prefetch(bytes.as_ptr().wrapping_add(start + INPUT_AHEAD));
            match bytes.get(start..start + 32) {
                Some(window) if len <= INLINE => {
                    let bytes = u8x32::from_slice(simd, window);
                    let lower = (bytes - b'A').simd_lt(26).select(bytes | case_bit, bytes);
                    let padded = lower | u8x32::from_slice(simd, &PADDING[32 - len..][..32]);
                    padded.store_slice(bytemuck::bytes_of_mut(wanted));
                }
                _ => (wanted.key, long) = (self.key(&bytes[start..][..len]), long | 1 << index),
            }
        }
        (size, long)
    }

    /// The slot that holds the key, or else the vacant one where it belongs.
    #[inline]
    fn seek(&self, key: &Key, text: &[u8]) -> (usize, usize) {
        let home = self.home(key);
        if text.len() <= INLINE {
            return self.walk(home, |slot| {
                (slot.key[0] ^ key[0]) | (slot.key[1] ^ key[1]) | (slot.key[2] ^ key[2]) == 0
            });
        }
        self.walk(home, |slot| {
            let Some(start) = slot.long_start().filter(|_| slot.key[..2] == key[..2]) else {
                return false;
            };
            let stored = &self.long_keys[start..][..text.len()];
            stored == text || (self.case_bit != 0 && stored.eq_ignore_ascii_case(text))
        })
    }

    #[inline(always)]
    fn walk(&self, mut bucket: usize, is_it: impl Fn(&KeySlot) -> bool) -> (usize, usize) {
        loop {
            let [first, second] =
                self.buckets[bucket].0.each_ref().map(|slot| slot.is_vacant() | is_it(slot));
            if first | second {
                return (bucket, usize::from(!first));
            }
            bucket = if bucket + 1 == self.buckets.len() { 0 } else { bucket + 1 };
        }
    }

    /// The key of any text. The vector code in `load_keys` makes the same of a short one.
    fn key(&self, text: &[u8]) -> Key {
        let Some(last) = text.last_chunk::<16>().filter(|_| text.len() > INLINE) else {
            let mut padded = [0xff; INLINE];
            padded[..text.len()].copy_from_slice(text);
            return bytemuck::cast::<_, Key>(padded).map(|word| self.lower(word));
        };

        let absorb = |hash: u64, block: &[u8; 16]| {
            let [low, high] = bytemuck::cast::<_, [u64; 2]>(*block).map(|word| self.lower(word));
            mix(low ^ self.seeds[0] ^ hash, high ^ self.seeds[1]) ^ hash.rotate_left(29)
        };
        [absorb(text.as_chunks().0.iter().fold(0, absorb), last), text.len() as u64, LONG.to_le()]
    }

    /// Puts the ASCII letters among eight bytes in lower case, if case is dropped.
    #[inline(always)]
    fn lower(&self, word: u64) -> u64 {
        let each = |byte: u8| u64::from_ne_bytes([byte; 8]);
        let from = |first: u8| (word & each(0x7f)) + each(0x80 - first);
        word | ((from(b'A') & !from(b'Z' + 1) & !word) >> 2 & each(self.case_bit))
    }

    #[inline(always)]
    fn home(&self, key: &Key) -> usize {
        home_of(key, &self.seeds, self.buckets.len())
    }
}

#[inline(always)]
fn home_of(key: &Key, seeds: &[u64; 3], buckets: usize) -> usize {
    let hash = mix(mix(key[0] ^ seeds[0], key[1] ^ seeds[1]) ^ key[2], seeds[2] ^ key[0]);
    ((u128::from(hash) * buckets as u128) >> 64) as usize
}

#[inline(always)]
fn same_key<S: Simd>(a: u8x32<S>, b: u8x32<S>) -> bool {
    !a.simd_eq(b).to_bitmask() & 0xff_ffff == 0
}

#[inline(always)]
fn mix(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    product as u64 ^ (product >> 64) as u64
}

#[inline(always)]
fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    #[expect(
        unsafe_code,
        reason = "without it, a table larger than the cache is read one miss at a time"
    )]
    // SAFETY: a prefetch reads and writes nothing, whatever the address, and every x86-64 processor has SSE.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use siftload_dimensions::Value;

    use super::*;

    proptest! {
            #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

            #[test]
            fn it_answers_as_a_hash_map_does(
                texts in prop::collection::vec("(x{21}|x{40})?[aAzZ@\\[`{\u{0}éÉ]{1,4}", 0..400),
                drop_case: bool,
            ) {
                let fold = |text: &str| if drop_case { text.to_ascii_lowercase() } else { text.into() };
                let (mut table, mut map) = (KeyTable::new(0, drop_case), HashMap::new());
                for (text, number) in texts.iter().step_by(2).zip(0..) {
                    table.entry(text.as_bytes()).hit = Hit::one(Value(number));
                    map.insert(fold(text), Hit::one(Value(number)));
                }
                let array = StringArray::from(texts.clone());
    let hits = table.get_array(&array);
    prop_assert_eq!(&hits, &table.get_all(&Spans::of(&array).unwrap()));
                prop_assert_eq!(table.len(), map.len() + 1);
                for (text, hit) in texts.iter().zip(hits) {
                    let expected = map.get(&fold(text)).copied();
                    prop_assert_eq!(hit, expected.unwrap_or(Hit::MISS));
                    prop_assert_eq!(table.get(text.as_bytes()).map(|slot| slot.hit), expected);
                }
            }
        }
}
