//! The hash table on the hot path.
//!
//! A key of up to 24 bytes lies inside its slot, so most lookups touch one cache line and follow no
//! pointer. Where many keys are longer, as in scripts of two or three bytes a letter, the slots
//! are twice as wide and hold 56.

mod slots;

use arrow::array::StringArray;
use bytemuck::{Pod, Zeroable};

use self::slots::{GROUP, Slots};
use crate::hit::Hit;
use crate::items::{ItemSpan, Spans};

/// The key of a value whose name is empty, as opposed to an input that is.
const EMPTY_SPELLING: &[u8] = &[0xfc];

/// What a key leads to.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct KeyEntry {
    /// What the quick path answers.
    pub hit: Hit,
    /// What the full rules need to know. The table does not interpret it.
    pub source: u32,
}

#[derive(Debug, Clone)]
pub(crate) enum KeyTable {
    Narrow(Slots<1>),
    Wide(Slots<2>),
}

macro_rules! either {
    ($table:expr, $slots:ident => $work:expr) => {
        match $table {
            KeyTable::Narrow($slots) => $work,
            KeyTable::Wide($slots) => $work,
        }
    };
}

fn spelling(text: &[u8]) -> &[u8] {
    if text.is_empty() { EMPTY_SPELLING } else { text }
}

impl KeyTable {
    pub fn new(keys: usize, drop_case: bool) -> Self {
        let mut slots = Slots::new(keys, if drop_case { 0x20 } else { 0 });
        // With this, a null costs no test of its own.
        slots.entry(b"").hit = Hit::EMPTY;
        Self::Narrow(slots)
    }

    pub fn len(&self) -> usize {
        either!(self, slots => slots.len)
    }

    pub fn get(&self, text: &[u8]) -> Option<KeyEntry> {
        either!(self, slots => slots.get(spelling(text)))
    }

    /// Starts to fetch the line of a key that will soon be wanted.
    pub fn expect(&self, text: &[u8]) {
        either!(self, slots => slots.expect(text))
    }

    /// The entry of a key. A new one has [`Hit::MISS`], which the caller must replace.
    pub fn entry(&mut self, text: &[u8]) -> &mut KeyEntry {
        if let Self::Narrow(slots) = self
            && slots.would_fit_wider > 32 + slots.len / 6
        {
            *self = Self::Wide(slots.widened());
        }
        either!(self, slots => slots.entry(spelling(text)))
    }

    /// The hit of each text; for an empty one, [`Hit::EMPTY`].
    pub fn get_all(&self, texts: &Spans) -> Vec<Hit> {
        let buffers: Vec<&[u8]> = texts.buffers.iter().map(|buffer| buffer.as_slice()).collect();
        let (groups, text) = (texts.spans.chunks(GROUP), |item| texts.bytes(&texts.spans[item]));
        if let [only] = buffers[..] {
            let place = move |span: &ItemSpan| (only, span.start, span.len as usize);
            return either!(self, slots => slots.get_all(groups.map(|group| group.iter().map(place)), text));
        }
        let place =
            |span: &ItemSpan| (buffers[span.buffer as usize], span.start, span.len as usize);
        either!(self, slots => slots.get_all(groups.map(|group| group.iter().map(place)), text))
    }

    /// The same for an array, whatever lies under its nulls. It spares the making of spans.
    pub fn get_array(&self, texts: &StringArray) -> Vec<Hit> {
        let (bytes, offsets) = (texts.value_data(), texts.value_offsets());
        let place = |(&start, &end): (&i32, &i32)| {
            (bytes, start as u32 as usize, (end - start) as u32 as usize)
        };
        let groups = offsets.chunks(GROUP).zip(offsets[1..].chunks(GROUP));
        let groups = groups.map(|(starts, ends)| starts.iter().zip(ends).map(place));
        either!(self, slots => slots.get_all(groups, |item| texts.value(item).as_bytes()))
    }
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
                texts in prop::collection::vec("(x{21}|x{40}|x{53}|x{70})?[aAzZ@\\[`{\u{0}éÉ]{1,4}", 0..400),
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
