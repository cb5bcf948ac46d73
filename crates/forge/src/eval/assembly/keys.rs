//! The keys of a side's rows, as bytes.

use super::super::values::PropertyColumn;
use arrow::array::ArrayRef;
use arrow::error::ArrowError;

/// Spells keys so that they sort by their values, and are equal if they have the same sets of them.
pub(super) struct KeyEncoder(Vec<Option<PropertyColumn>>);

impl KeyEncoder {
    pub(super) fn new(key: &[Option<usize>], columns: &[ArrayRef]) -> Result<Self, ArrowError> {
        key.iter()
            .map(|column| column.map(|column| PropertyColumn::new(&columns[column])).transpose())
            .collect::<Result<_, _>>()
            .map(Self)
    }

    /// The key of a row. With `apart`, there is one for each combination of single values. A row
    /// that lacks a part has none.
    pub(super) fn of(&self, row: usize, apart: bool) -> Vec<Vec<u8>> {
        let mut keys = vec![Vec::new()];
        for part in &self.0 {
            let mut values: Vec<_> = part
                .iter()
                .flat_map(|part| part.of(row))
                .map(|value| value.into_text())
                .filter(|text| !text.is_empty())
                .collect();
            if !apart {
                values.sort_unstable();
                values.dedup();
            }
            let extend = |key: &mut Vec<u8>, set: &[std::borrow::Cow<str>]| {
                set.iter().for_each(|text| key.extend(text.bytes().chain([0, 0xfe])));
                key.extend([0, 0xff]);
            };
            match values.len() {
                0 => return Vec::new(),
                2.. if apart => {
                    let longer = |key: &Vec<u8>| {
                        values
                            .chunks(1)
                            .map(|one| {
                                let mut key = key.clone();
                                extend(&mut key, one);
                                key
                            })
                            .collect::<Vec<_>>()
                    };
                    keys = keys.iter().flat_map(longer).collect();
                }
                _ => keys.iter_mut().for_each(|key| extend(key, &values)),
            }
        }
        keys
    }
}
