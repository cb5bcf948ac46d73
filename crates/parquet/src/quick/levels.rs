//! The levels by which Parquet says where nulls are and where lists start.

use arrow::array::{Array, ArrayRef, AsArray, ListArray};
use parquet::schema::types::ColumnDescriptor;

use super::hybrid;

/// One array of a column.
pub(super) struct LeafArray<'a> {
    lists: Option<&'a ListArray>,
    /// The array itself, or the items of its lists.
    pub leaves: ArrayRef,
}

impl<'a> LeafArray<'a> {
    /// `None` unless it is a nullable column, or a nullable list of nullable items.
    pub fn new(array: &'a ArrayRef, column: &ColumnDescriptor) -> Option<Self> {
        match (array.as_list_opt::<i32>(), column.max_def_level(), column.max_rep_level()) {
            (None, 1, 0) if !array.data_type().is_nested() => {
                Some(Self { lists: None, leaves: array.clone() })
            }
            (Some(lists), 3, 1) if !lists.values().data_type().is_nested() => {
                let hides_items = lists.null_count() > 0
                    && (0..lists.len())
                        .any(|row| lists.is_null(row) && lists.value_length(row) > 0);
                let (first, last) =
                    (lists.offsets()[0] as usize, lists.offsets()[lists.len()] as usize);
                (!hides_items).then(|| Self {
                    lists: Some(lists),
                    leaves: lists.values().slice(first, last - first),
                })
            }
            _ => None,
        }
    }

    /// The leaves that are not null.
    pub fn values(&self) -> usize {
        self.leaves.len() - self.leaves.null_count()
    }
}

/// Starts a page with the levels of these pieces. Returns how many there are.
pub(super) fn encode(pieces: &[LeafArray], page: &mut Vec<u8>) -> usize {
    let (mut definitions, mut repetitions) = (Vec::new(), Vec::new());
    if pieces.iter().all(|piece| piece.lists.is_none() && piece.leaves.null_count() == 0) {
        let count = pieces.iter().map(LeafArray::values).sum();
        with_length(page, |page| hybrid::repeat(1, count, 1, page));
        return count;
    }
    for piece in pieces {
        match (piece.lists, piece.leaves.nulls()) {
            (Some(lists), _) => {
                list_levels(lists, &piece.leaves, &mut definitions, &mut repetitions)
            }
            (None, Some(nulls)) => definitions.extend(nulls.iter().map(u16::from)),
            (None, None) => definitions.resize(definitions.len() + piece.leaves.len(), 1),
        }
    }
    let is_list = pieces[0].lists.is_some();
    if is_list {
        with_length(page, |page| hybrid::encode(&repetitions, 1, page));
    }
    with_length(page, |page| hybrid::encode(&definitions, if is_list { 2 } else { 1 }, page));
    definitions.len()
}

/// A definition is 0 for a null list, 1 for an empty one, 2 for a null item and 3 for an item. A
/// repetition is 0 where a row starts.
fn list_levels(
    lists: &ListArray,
    items: &ArrayRef,
    definitions: &mut Vec<u16>,
    repetitions: &mut Vec<u16>,
) {
    let mut at = definitions.len();
    let most = at + items.len() + lists.len();
    definitions.resize(most, 3);
    repetitions.resize(most, 1);
    let (nulls, mut item) = (items.nulls(), 0);
    for (row, length) in lists.offsets().lengths().enumerate() {
        repetitions[at] = 0;
        definitions[at] = if length > 0 { 3 } else { lists.is_valid(row).into() };
        if let Some(nulls) = nulls {
            (0..length)
                .filter(|place| nulls.is_null(item + place))
                .for_each(|place| definitions[at + place] = 2);
            item += length;
        }
        at += length.max(1);
    }
    definitions.truncate(at);
    repetitions.truncate(at);
}

fn with_length(page: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = page.len() + 4;
    page.resize(start, 0);
    write(page);
    let length = (page.len() - start) as u32;
    page[start - 4..start].copy_from_slice(&length.to_le_bytes());
}
