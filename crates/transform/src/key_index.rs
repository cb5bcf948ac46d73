//! Finds the rows of a lookup table by key.
//!
//! A large table is far out of the cache. So a short key lies within its slot, and the slots of a
//! group of keys are fetched before the first is compared.

use std::hash::BuildHasher;

use arrow::row::Rows;
use foldhash::quality::RandomState;

const GROUP: usize = 128;
const INLINE: usize = 23;
const VACANT: u32 = u32::MAX;

/// A short key's bytes and its length, or a long key's hash and a length that no short one has.
type Key = [u8; INLINE + 1];

/// The first row with a key, and a second or else the first again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct KeyRows {
    pub first: u32,
    pub second: u32,
}

#[derive(Debug, Clone, Copy)]
#[repr(align(32))]
struct Slot(Key, KeyRows);

#[derive(Debug)]
pub(crate) struct KeyIndex {
    slots: Vec<Slot>,
    hasher: RandomState,
}

impl KeyIndex {
    pub fn new(stored: &Rows) -> Self {
        let (vacant, rows) =
            (Slot([0; _], KeyRows { first: VACANT, second: VACANT }), stored.num_rows());
        let mut index =
            Self { slots: vec![vacant; rows + rows / 2 + 1], hasher: RandomState::default() };
        for start in (0..rows).step_by(GROUP) {
            for (row, (key, home)) in (start..).zip(index.group(stored, start)) {
                let place = index.seek(stored, stored.row(row).data(), &key, home);
                let Slot(own, KeyRows { first, second }) = &mut index.slots[place];
                if first == second {
                    (*own, *first, *second) = (key, (row as u32).min(*first), row as u32);
                }
            }
        }
        index
    }

    /// `stored` are the keys that it was made of.
    pub fn find_all(&self, stored: &Rows, keys: &Rows) -> Vec<Option<KeyRows>> {
        let mut found = Vec::with_capacity(keys.num_rows());
        for start in (0..keys.num_rows()).step_by(GROUP) {
            let find = |(row, (key, home))| {
                self.slots[self.seek(stored, keys.row(row).data(), &key, home)].1
            };
            found.extend(
                (start..)
                    .zip(self.group(keys, start))
                    .map(find)
                    .map(|rows| (rows.first != VACANT).then_some(rows)),
            );
        }
        found
    }

    /// Some keys with their first slots, which are then in the cache.
    fn group(&self, keys: &Rows, start: usize) -> Vec<(Key, usize)> {
        let place = |row| {
            let (bytes, mut key) = (keys.row(row).data(), [u8::MAX; INLINE + 1]);
            let hash = self.hasher.hash_one(bytes);
            if bytes.len() <= INLINE {
                key[..bytes.len()].copy_from_slice(bytes);
                key[INLINE] = bytes.len() as u8;
            } else {
                key[..8].copy_from_slice(&hash.to_le_bytes());
            }
            (key, ((u128::from(hash) * self.slots.len() as u128) >> 64) as usize)
        };
        let group: Vec<_> = (start..keys.num_rows().min(start + GROUP)).map(place).collect();
        let near = |home: usize| {
            self.slots[home].1.first | self.slots.get(home + 2).map_or(0, |slot| slot.1.first)
        };
        std::hint::black_box(group.iter().fold(0, |any, &(_, home)| any | near(home)));
        group
    }

    /// The slot that holds a key, or else the vacant one where it belongs.
    #[inline]
    fn seek(&self, stored: &Rows, bytes: &[u8], key: &Key, mut place: usize) -> usize {
        loop {
            let Slot(own, KeyRows { first, .. }) = &self.slots[place];
            if *first == VACANT
                || (own == key
                    && (bytes.len() <= INLINE || stored.row(*first as usize).data() == bytes))
            {
                return place;
            }
            place = if place + 1 == self.slots.len() { 0 } else { place + 1 };
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::StringArray;
    use arrow::datatypes::DataType;
    use arrow::row::{RowConverter, SortField};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn it_finds_what_a_search_of_all_rows_finds([stored, wanted] in prop::array::uniform2(prop::collection::vec("(x{14}|x{40})?[a-e]{0,3}", 0..300))) {
            let converter = RowConverter::new(vec![SortField::new(DataType::Utf8)])?;
            let rows = |texts: &[String]| converter.convert_columns(&[Arc::new(StringArray::from(texts.to_vec()))]).unwrap();
            let search = |key: &String| {
                let mut same = (0..).zip(&stored).filter(|(_, other)| *other == key).map(|(row, _)| row);
                same.next().map(|first| KeyRows { first, second: same.next().unwrap_or(first) })
            };
            let found = KeyIndex::new(&rows(&stored)).find_all(&rows(&stored), &rows(&wanted));
            prop_assert_eq!(found, wanted.iter().map(search).collect::<Vec<_>>());
        }
    }
}
