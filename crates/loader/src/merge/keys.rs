//! The values of some columns as bytes, which are equal just when the values are.

use std::hash::{BuildHasher, Hasher};

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::row::{RowConverter, Rows, SortField};
use foldhash::quality::FixedState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use crate::collation::Collations;
use crate::error::Result;

/// No row, or no key.
pub(super) const NONE: u32 = u32::MAX;

pub(super) struct KeyColumn {
    bytes: KeyBytes,
    /// The rows that have no key.
    nulls: Option<NullBuffer>,
    rows: usize,
}

enum KeyBytes {
    Text(StringArray),
    Fixed(Buffer, usize),
    Any(Rows),
}

impl KeyColumn {
    /// A row with a null has no key, unless `null_is_a_value`.
    pub fn new(columns: &[ArrayRef], null_is_a_value: bool) -> Result<Self> {
        let rows = columns.first().map_or(0, |column| column.len());
        let only = Some(columns).filter(|_| !null_is_a_value).and_then(<[_]>::as_array::<1>);
        let bytes = if let Some(texts) = only.and_then(|[only]| only.as_string_opt()) {
            KeyBytes::Text(texts.clone())
        } else if let Some([only]) = only
            && let Some(width) = only.data_type().primitive_width()
        {
            let data = only.to_data();
            KeyBytes::Fixed(data.buffers()[0].slice(data.offset() * width), width)
        } else {
            let fields = columns.iter().map(|column| SortField::new(column.data_type().clone()));
            KeyBytes::Any(RowConverter::new(fields.collect())?.convert_columns(columns)?)
        };
        let nulls = (columns.iter().filter(|_| !null_is_a_value)).fold(None, |nulls, column| {
            NullBuffer::union(nulls.as_ref(), column.logical_nulls().as_ref())
        });
        Ok(Self { bytes, nulls, rows })
    }

    /// Those of some columns of changes or of stored rows, as their table compares them.
    pub fn of(
        all: &[ArrayRef],
        columns: &[usize],
        collations: &Collations,
        null_is_a_value: bool,
    ) -> Result<Self> {
        Self::new(&collations.pick(columns, |place| all[place].clone()), null_is_a_value)
    }

    pub fn len(&self) -> usize {
        self.rows
    }

    #[inline]
    pub fn get(&self, row: usize) -> Option<&[u8]> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return None;
        }
        Some(match &self.bytes {
            KeyBytes::Text(texts) => texts.value(row).as_bytes(),
            KeyBytes::Fixed(bytes, width) => &bytes[row * width..][..*width],
            KeyBytes::Any(rows) => rows.row(row).data(),
        })
    }

    /// The same, but among keys of no columns every row has none.
    #[inline]
    pub fn find(&self, row: usize) -> Option<&[u8]> {
        (row < self.rows).then(|| self.get(row)).flatten()
    }

    #[inline]
    pub fn hash(&self, row: usize) -> Option<u64> {
        self.get(row).map(hash)
    }
}

#[inline]
fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    hasher.write(bytes);
    hasher.finish()
}

pub(super) fn pick(columns: &[ArrayRef], places: &[usize]) -> Vec<ArrayRef> {
    places.iter().map(|&place| columns[place].clone()).collect()
}

/// Numbers the different keys of all lists from 0. Returns each list's numbers, and their count.
pub(super) fn number<const N: usize>(lists: [&KeyColumn; N]) -> ([Vec<u32>; N], usize) {
    let mut table: HashTable<(u32, u32)> = HashTable::with_capacity(lists[0].len() / 2);
    let mut firsts: Vec<&[u8]> = Vec::new();
    // Half of the hash stays in the table, so that growing it and missing in it read no key.
    let widen = |half: u32| u64::from(half).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let numbers = lists.map(|keys| {
        let number = |row| {
            let Some(key) = keys.get(row) else { return NONE };
            let half = hash(key) as u32;
            let same =
                |&(other, number): &(u32, u32)| other == half && firsts[number as usize] == key;
            match table.entry(widen(half), same, |&(half, _)| widen(half)) {
                Entry::Occupied(entry) => entry.get().1,
                Entry::Vacant(entry) => {
                    firsts.push(key);
                    entry.insert((half, firsts.len() as u32 - 1)).get().1
                }
            }
        };
        (0..keys.len()).map(number).collect()
    });
    (numbers, firsts.len())
}
