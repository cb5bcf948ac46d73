//! Slots of `V` vectors of 32 bytes, two to a bucket.
//!
//! Keys are looked up in groups: the lines of a whole group are requested before the first is
//! compared. ASCII letters are put in lower case on the way in, so that input in another letter
//! case costs nothing extra.

use std::hash::BuildHasher;
use std::hint::select_unpredictable;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x32};
use foldhash::fast::RandomState;

use super::KeyEntry;
use crate::hit::{Hit, mark_group};

/// Enough lookups to cover the time that the first cache line takes to arrive.
pub(super) const GROUP: usize = 64;
/// How far ahead of the text in hand the input is fetched: about two groups.
const INPUT_AHEAD: usize = 2048;
/// Up to here a table is kept sparse, since few buckets then overflow. Past it, memory matters more.
const SPARSE_KEYS: usize = 1 << 18;
/// UTF-8 has no byte from 0xf8 on, so these end no short key, and 0xff can pad one.
const LONG: u64 = 0xfd << 56;
const VACANT: u64 = 0xfe << 56;
const PADDING: [u8; 128] = {
    let mut padding = [0; 128];
    padding.split_at_mut(64).1.copy_from_slice(&[0xff; 64]);
    padding
};

/// A buffer, and the start and length of a text in it. What follows the text may be read too.
type TextSlice<'a> = (&'a [u8], usize, usize);

/// A key, and in the last word its entry. A short key is its bytes, padded. A long one is its hash,
/// its length and, in the last word of the key, where its text is.
#[derive(Debug, Clone, Copy)]
#[repr(C, align(32))]
struct Slot<const V: usize>([[u64; 4]; V]);

impl<const V: usize> Slot<V> {
    const WORDS: usize = 4 * V - 1;
    const INLINE: usize = 8 * Self::WORDS;

    fn vacant() -> Self {
        let mut slot = Self([[0; 4]; V]);
        slot.0[V - 1][2] = VACANT.to_le();
        slot.entry_mut().hit = Hit::MISS;
        slot
    }

    #[inline(always)]
    fn key(&self) -> &[u64] {
        &self.0.as_flattened()[..Self::WORDS]
    }

    #[inline(always)]
    fn key_mut(&mut self) -> &mut [u64] {
        &mut self.0.as_flattened_mut()[..Self::WORDS]
    }

    #[inline(always)]
    fn entry(&self) -> KeyEntry {
        bytemuck::cast(self.0[V - 1][3])
    }

    fn entry_mut(&mut self) -> &mut KeyEntry {
        bytemuck::cast_mut(&mut self.0[V - 1][3])
    }

    #[inline(always)]
    fn is_vacant(&self) -> bool {
        self.0[V - 1][2] == VACANT.to_le()
    }

    /// Where the text of a long key starts.
    fn long_start(&self) -> Option<usize> {
        Some(u64::from_le(self.0[V - 1][2]) ^ LONG)
            .filter(|start| start >> 56 == 0)
            .map(|start| start as usize)
    }

    #[inline(always)]
    fn has_key_of<S: Simd>(&self, simd: S, other: &Self) -> bool {
        let mut differences = 0;
        for vector in 0..V {
            let own = u8x32::from_slice(simd, bytemuck::bytes_of(&self.0[vector]));
            let same = own.simd_eq(u8x32::from_slice(simd, bytemuck::bytes_of(&other.0[vector])));
            differences |=
                !same.to_bitmask() & if vector + 1 == V { 0xff_ffff } else { 0xffff_ffff };
        }
        differences == 0
    }
}

#[derive(Debug, Clone, Copy)]
#[repr(C, align(64))]
struct Bucket<const V: usize>([Slot<V>; 2]);

#[derive(Debug, Clone)]
pub(crate) struct Slots<const V: usize> {
    buckets: Vec<Bucket<V>>,
    /// The keys that it was sized for.
    expected: usize,
    pub len: usize,
    /// The long keys that a wide slot would hold.
    pub would_fit_wider: usize,
    long_keys: Vec<u8>,
    /// Random, so that no input can be made to collide. No result depends on them.
    seeds: [u64; 8],
    /// 0x20 if letter case is dropped, else zero.
    case_bit: u8,
}

impl<const V: usize> Slots<V> {
    pub fn new(keys: usize, case_bit: u8) -> Self {
        let random = RandomState::default();
        let (buckets, seeds) =
            (Self::buckets_for(keys), std::array::from_fn(|number| random.hash_one(number)));
        Self {
            buckets,
            expected: keys,
            len: 0,
            would_fit_wider: 0,
            long_keys: Vec::new(),
            seeds,
            case_bit,
        }
    }

    fn buckets_for(keys: usize) -> Vec<Bucket<V>> {
        // A small table stays in the cache however sparse it is.
        let count = (keys * 4 / 5).max(keys.min(SPARSE_KEYS) * 2 / V).max(keys.clamp(8, 1024) * 8);
        vec![Bucket([Slot::vacant(); 2]); count]
    }

    pub fn widened(&self) -> Slots<2> {
        let mut wide = Slots::new(self.expected.max(self.len), self.case_bit);
        for slot in
            self.buckets.iter().flat_map(|bucket| &bucket.0).filter(|slot| !slot.is_vacant())
        {
            let padded: &[u8] = bytemuck::cast_slice(slot.key());
            let text = match slot.long_start() {
                Some(start) => &self.long_keys[start..][..slot.key()[1] as usize],
                None => &padded[..padded.partition_point(|&byte| byte != 0xff)],
            };
            *wide.entry(text) = slot.entry();
        }
        wide
    }

    pub fn get(&self, text: &[u8]) -> Option<KeyEntry> {
        let (bucket, side) = self.seek(&self.key(text), text);
        Some(&self.buckets[bucket].0[side]).filter(|slot| !slot.is_vacant()).map(Slot::entry)
    }

    pub fn expect(&self, text: &[u8]) {
        prefetch(&self.buckets[self.home(&self.key(text))]);
    }

    pub fn entry(&mut self, text: &[u8]) -> &mut KeyEntry {
        if self.len >= self.buckets.len() * 7 / 5 {
            self.grow();
        }
        let mut key = self.key(text);
        let (bucket, side) = self.seek(&key, text);
        let slot = &mut self.buckets[bucket].0[side];
        if slot.is_vacant() {
            if text.len() > Slot::<V>::INLINE {
                key.0[V - 1][2] |= (self.long_keys.len() as u64).to_le();
                self.long_keys.extend_from_slice(text);
                self.would_fit_wider += usize::from(text.len() <= Slot::<2>::INLINE);
            }
            slot.key_mut().copy_from_slice(key.key());
            self.len += 1;
        }
        slot.entry_mut()
    }

    fn grow(&mut self) {
        let old = std::mem::replace(&mut self.buckets, Self::buckets_for(self.len * 2));
        for slot in old.iter().flat_map(|bucket| bucket.0).filter(|slot| !slot.is_vacant()) {
            let mut key = slot;
            key.0[V - 1][2] = slot.long_start().map_or(slot.0[V - 1][2], |_| LONG.to_le());
            let (bucket, side) = self.walk(self.home(&key), |_| false);
            self.buckets[bucket].0[side] = slot;
        }
    }

    /// The hits of some texts, which come in groups and can also be had by their numbers.
    #[inline(always)]
    pub fn get_all<'a>(
        &self,
        groups: impl ExactSizeIterator<Item = impl ExactSizeIterator<Item = TextSlice<'a>>>,
        text: impl Fn(usize) -> &'a [u8],
    ) -> Vec<Hit> {
        let (mut hits, unsettled) = dispatch!(Level::new(), simd => self.try_homes(simd, groups));
        for group in unsettled.chunks(GROUP) {
            for (_, key) in group.iter().filter(|(_, key)| key.long_start().is_some()) {
                let (bucket, side) =
                    self.walk(self.home(key), |slot| slot.key()[0] == key.key()[0]);
                let start = self
                    .long_keys
                    .as_ptr()
                    .wrapping_add(self.buckets[bucket].0[side].long_start().unwrap_or(0));
                prefetch(start);
                prefetch(start.wrapping_add(key.key()[1] as usize));
            }
            for (item, key) in group {
                let (bucket, side) = self.seek(key, text(*item));
                hits[*item] = self.buckets[bucket].0[side].entry().hit;
            }
        }
        hits
    }

    /// Looks for each text in its own bucket, with no branch that depends on the outcome. Also
    /// returns the texts for which that was not enough.
    #[inline(always)]
    fn try_homes<'a, S: Simd>(
        &self,
        simd: S,
        mut groups: impl ExactSizeIterator<Item = impl ExactSizeIterator<Item = TextSlice<'a>>>,
    ) -> (Vec<Hit>, Vec<(usize, Slot<V>)>) {
        let (mut all, mut unsettled) =
            (Vec::with_capacity(groups.len() * GROUP), Vec::with_capacity(groups.len() * 4));
        let (buckets, seeds) = (&self.buckets[..], self.seeds);
        let (mut keys, mut next_keys) =
            (&mut [Slot::<V>::vacant(); GROUP], &mut [Slot::<V>::vacant(); GROUP]);
        let (mut homes, mut hits) = ([&buckets[0]; GROUP], [Hit::MISS; GROUP]);
        let (mut size, mut long) = self.load_keys(simd, groups.next(), keys);
        while size > 0 {
            for (wanted, home) in keys.iter().zip(&mut homes) {
                *home = &buckets[home_of(wanted.key(), &seeds, buckets.len())];
                home.0[..V].iter().for_each(|line| prefetch(line));
            }
            // Useful work while the lines arrive.
            let next = self.load_keys(simd, groups.next(), next_keys);
            for ((wanted, Bucket([first, second])), hit) in keys.iter().zip(&homes).zip(&mut hits) {
                let is_last = second.has_key_of(simd, wanted) | second.is_vacant();
                let otherwise = select_unpredictable(is_last, second.entry().hit, Hit::FURTHER);
                *hit = select_unpredictable(
                    first.has_key_of(simd, wanted),
                    first.entry().hit,
                    otherwise,
                );
            }
            let mut further = long
                | mark_group(simd, &hits, |hit| hit == Hit::FURTHER) & (u64::MAX >> (GROUP - size));
            while further != 0 {
                let index = further.trailing_zeros() as usize % GROUP;
                prefetch(std::ptr::from_ref(homes[index]).wrapping_add(1));
                unsettled.push((all.len() + index, keys[index]));
                further &= further - 1;
            }
            all.extend_from_slice(&hits[..size]);
            (keys, next_keys, (size, long)) = (next_keys, keys, next);
        }
        (all, unsettled)
    }

    /// Makes the keys of a group. Returns how many there are, and a bit for each that may be long.
    #[inline(always)]
    fn load_keys<'a, S: Simd>(
        &self,
        simd: S,
        group: Option<impl ExactSizeIterator<Item = TextSlice<'a>>>,
        keys: &mut [Slot<V>; GROUP],
    ) -> (usize, u64) {
        let Some(group) = group else { return (0, 0) };
        let (size, case_bit, mut long) = (group.len(), u8x32::splat(simd, self.case_bit), 0);
        for (index, ((bytes, start, len), wanted)) in group.zip(keys).enumerate() {
            prefetch(bytes.as_ptr().wrapping_add(start + INPUT_AHEAD * V));
            match bytes.get(start..start + 32 * V) {
                Some(window) if len <= Slot::<V>::INLINE => {
                    for vector in 0..V {
                        let bytes = u8x32::from_slice(simd, &window[32 * vector..][..32]);
                        let lower = (bytes - b'A').simd_lt(26).select(bytes | case_bit, bytes);
                        let padded = lower
                            | u8x32::from_slice(simd, &PADDING[64 - len + 32 * vector..][..32]);
                        padded.store_slice(bytemuck::bytes_of_mut(&mut wanted.0[vector]));
                    }
                }
                _ => (*wanted, long) = (self.key(&bytes[start..][..len]), long | 1 << index),
            }
        }
        (size, long)
    }

    /// The slot that holds the key, or else the vacant one where it belongs.
    #[inline]
    fn seek(&self, key: &Slot<V>, text: &[u8]) -> (usize, usize) {
        let home = self.home(key);
        if text.len() <= Slot::<V>::INLINE {
            return self.walk(home, |slot| {
                slot.key().iter().zip(key.key()).fold(0, |any, (a, b)| any | (a ^ b)) == 0
            });
        }
        self.walk(home, |slot| {
            let Some(start) = slot.long_start().filter(|_| slot.key()[..2] == key.key()[..2])
            else {
                return false;
            };
            let stored = &self.long_keys[start..][..text.len()];
            stored == text || (self.case_bit != 0 && stored.eq_ignore_ascii_case(text))
        })
    }

    #[inline(always)]
    fn walk(&self, mut bucket: usize, is_it: impl Fn(&Slot<V>) -> bool) -> (usize, usize) {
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
    fn key(&self, text: &[u8]) -> Slot<V> {
        let Some(last) = text.last_chunk::<16>().filter(|_| text.len() > Slot::<V>::INLINE) else {
            let mut key = Slot([[u64::MAX; 4]; V]);
            bytemuck::cast_slice_mut(key.key_mut())[..text.len()].copy_from_slice(text);
            key.key_mut().iter_mut().for_each(|word| *word = self.lower(*word));
            return key;
        };
        let absorb = |hash: u64, block: &[u8; 16]| {
            let [low, high] = bytemuck::cast::<_, [u64; 2]>(*block).map(|word| self.lower(word));
            mix(low ^ self.seeds[0] ^ hash, high ^ self.seeds[1]) ^ hash.rotate_left(29)
        };
        let mut key = Slot([[0; 4]; V]);
        (key.0[0][0], key.0[0][1]) =
            (absorb(text.as_chunks().0.iter().fold(0, absorb), last), text.len() as u64);
        key.0[V - 1][2] = LONG.to_le();
        key
    }

    /// Puts the ASCII letters among eight bytes in lower case, if case is dropped.
    #[inline(always)]
    fn lower(&self, word: u64) -> u64 {
        let each = |byte: u8| u64::from_ne_bytes([byte; 8]);
        let from = |first: u8| (word & each(0x7f)) + each(0x80 - first);
        word | ((from(b'A') & !from(b'Z' + 1) & !word) >> 2 & each(self.case_bit))
    }

    #[inline(always)]
    fn home(&self, key: &Slot<V>) -> usize {
        home_of(key.key(), &self.seeds, self.buckets.len())
    }
}

#[inline(always)]
fn home_of(key: &[u64], seeds: &[u64; 8], buckets: usize) -> usize {
    let mut hash = key[key.len() - 1];
    for first in (0..key.len() - 1).step_by(2) {
        hash ^= mix(key[first] ^ seeds[first], key[first + 1] ^ seeds[first + 1]);
    }
    ((u128::from(mix(hash, seeds[7] ^ key[0])) * buckets as u128) >> 64) as usize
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
