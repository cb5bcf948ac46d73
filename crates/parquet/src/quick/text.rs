//! Columns of text.

use std::hash::BuildHasher;

use arrow::array::{Array, AsArray, StringArray, StringBuilder};
use hashbrown::HashTable;
use parquet::errors::Result;
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::levels::LeafArray;
use super::pages::PageSink;

/// Most values are shorter, and copying this much takes no call and no branch on the length.
const WINDOW: usize = 64;
/// The longest bound that the statistics hold.
const BOUND_BYTES: usize = 64;
const MAX_DICTIONARY_BYTES: usize = 1 << 20;

pub(super) fn encode(
    pieces: &[LeafArray],
    repeats: bool,
    pages: &mut PageSink,
) -> Result<Statistics> {
    let mut bounds = Bounds::default();
    let size = |piece: &LeafArray| {
        let offsets = piece.leaves.as_string::<i32>().offsets();
        (offsets[offsets.len() - 1] - offsets[0]) as usize + 4 * piece.values()
    };
    match repeats.then(|| dictionary(pieces)).flatten() {
        Some((entries, indices)) => {
            let mut bytes = Vec::new();
            append(&entries, &mut bytes, &mut bounds);
            pages.write_indexed(pieces, entries.len(), &bytes, &indices)?;
        }
        None => pages.write_data(pieces, size, |arrays, page| {
            arrays.iter().for_each(|piece| append(piece.leaves.as_string(), page, &mut bounds))
        })?,
    }

    let (min, max) = bounds.0.map(|[min, max]| (min.text, max.text)).unzip();
    let exact =
        |bound: &Option<String>| bound.as_ref().is_some_and(|bound| bound.len() <= BOUND_BYTES);
    let (min_is_exact, max_is_exact) = (exact(&min), exact(&max));
    let min = min.map(|min| min[..min.floor_char_boundary(BOUND_BYTES)].into());
    let max =
        max.map(|max| if max_is_exact { max } else { short_upper_bound(max) }.as_str().into());
    let statistics = ValueStatistics::new(min, max, None, pages.nulls(), false);
    Ok(Statistics::ByteArray(
        statistics.with_min_is_exact(min_is_exact).with_max_is_exact(max_is_exact),
    ))
}

/// The different values, and each value's place among them; `None` if there are none or too many.
fn dictionary(pieces: &[LeafArray]) -> Option<(StringArray, Vec<u16>)> {
    const HEAD: usize = 15;
    let (mut entries, mut heads) = (StringBuilder::new(), Vec::<u128>::new());
    let (hasher, mut places) = (
        foldhash::fast::RandomState::default(),
        HashTable::<u16>::with_capacity(
            pieces.iter().map(LeafArray::values).sum::<usize>().min(1 << 15),
        ),
    );
    let hash = |head: u128, text: &[u8]| {
        if text.len() <= HEAD { hasher.hash_one(head) } else { hasher.hash_one(text) }
    };
    let mut indices = Vec::with_capacity(pieces.iter().map(LeafArray::values).sum());
    for strings in pieces.iter().map(|piece| piece.leaves.as_string::<i32>()) {
        let (bytes, nulls) = (strings.value_data(), strings.nulls());
        for (row, ends) in strings.value_offsets().windows(2).enumerate() {
            if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                continue;
            }
            let (rest, length) = (&bytes[ends[0] as usize..], (ends[1] - ends[0]) as usize);
            // Its length and its first bytes are all there is to compare of most values.
            let head = rest
                .first_chunk()
                .copied()
                .unwrap_or_else(|| std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0)));
            let head = (u128::from_le_bytes(head) & ((1 << (8 * length.min(HEAD))) - 1)) << 8
                | length.min(255) as u128;
            let text = &rest[..length];
            let is_same = |&place: &u16| {
                heads[usize::from(place)] == head
                    && (length <= HEAD || entry(&entries, place) == text)
            };
            let known = indices
                .last()
                .copied()
                .filter(is_same)
                .or_else(|| places.find(hash(head, text), is_same).copied());
            indices.push(match known {
                Some(place) => place,
                None if entries.values_slice().len() + length > MAX_DICTIONARY_BYTES => {
                    return None;
                }
                None => {
                    let place = u16::try_from(heads.len()).ok()?;
                    entries.append_value(strings.value(row));
                    heads.push(head);
                    places.insert_unique(hash(head, text), place, |&known| {
                        hash(heads[usize::from(known)], entry(&entries, known))
                    });
                    place
                }
            });
        }
    }
    (!indices.is_empty()).then(|| (entries.finish(), indices))
}

fn entry(entries: &StringBuilder, place: u16) -> &[u8] {
    let ends = &entries.offsets_slice()[usize::from(place)..];
    &entries.values_slice()[ends[0] as usize..ends[1] as usize]
}

fn append(strings: &StringArray, page: &mut Vec<u8>, bounds: &mut Bounds) {
    let (bytes, offsets, nulls) = (strings.value_data(), strings.value_offsets(), strings.nulls());
    let mut between = bounds.between();
    for (row, ends) in offsets.windows(2).enumerate() {
        if nulls.is_some_and(|nulls| nulls.is_null(row)) {
            continue;
        }
        let (rest, length) = (&bytes[ends[0] as usize..], (ends[1] - ends[0]) as usize);
        page.extend_from_slice(&(length as u32).to_le_bytes());
        match rest.first_chunk::<WINDOW>() {
            Some(window) if length <= WINDOW => {
                let end = page.len() + length;
                page.extend_from_slice(window);
                page.truncate(end);
            }
            _ => page.extend_from_slice(&rest[..length]),
        }
        if !between.contains(&prefix(rest, length)) {
            bounds.widen(strings.value(row));
            between = bounds.between();
        }
    }
}

/// The first eight bytes of a text as a number, which sorts as the text does unless two are equal.
#[inline]
fn prefix(bytes: &[u8], length: usize) -> u64 {
    let word = bytes
        .first_chunk()
        .copied()
        .unwrap_or_else(|| std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)));
    u64::from_be_bytes(word) & !u64::MAX.checked_shr(8 * length.min(8) as u32).unwrap_or(0)
}

struct TextBound {
    text: String,
    prefix: u64,
}

/// The least and the greatest text so far.
#[derive(Default)]
struct Bounds(Option<[TextBound; 2]>);

impl Bounds {
    /// The prefixes of texts that surely lie between the two.
    fn between(&self) -> std::ops::Range<u64> {
        self.0.as_ref().map_or(0..0, |[min, max]| min.prefix.saturating_add(1)..max.prefix)
    }

    fn widen(&mut self, text: &str) {
        let [min, max] = self.0.get_or_insert_with(|| {
            [(); 2].map(|()| TextBound {
                text: text.into(),
                prefix: prefix(text.as_bytes(), text.len()),
            })
        });
        for (bound, beyond) in [(min, std::cmp::Ordering::Less), (max, std::cmp::Ordering::Greater)]
        {
            if text.cmp(&bound.text) == beyond {
                text.clone_into(&mut bound.text);
                bound.prefix = prefix(text.as_bytes(), text.len());
            }
        }
    }
}

/// A start of the text with its last character raised, which sorts after all of it.
fn short_upper_bound(text: String) -> String {
    let start = &text[..text.floor_char_boundary(BOUND_BYTES)];
    let raised = start.char_indices().rev().find_map(|(at, last)| {
        Some(format!("{}{}", &start[..at], char::from_u32(last as u32 + 1)?))
    });
    raised.unwrap_or(text)
}
