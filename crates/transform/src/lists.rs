//! Reshapes lists. A detail table is a set of list columns with the same lengths.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, StructArray, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter, take};
use arrow::datatypes::Fields;
use siftload_core::unnest;

use crate::rows::{ActiveRows, Arg, KernelResult, list_array, offsets, truths};

/// The trimmed pieces of a text, less the empty ones.
pub fn pieces<'a>(text: &'a str, separator: &str) -> impl Iterator<Item = &'a str> {
    text.split(separator).map(str::trim).filter(|piece| !piece.is_empty())
}

/// Cuts text, or each text of a list, into its [`pieces`].
pub(crate) fn split(column: &ArrayRef, separator: &str, live: &BooleanBuffer) -> KernelResult {
    let column = Arg::column(column.clone());
    let is_list = column.array.as_list_opt::<i32>().is_some();
    let (texts, present) = (if is_list { column.items() } else { column.clone() }, column.places());
    let (text, list) = (texts.texts(), is_list.then(|| column.lists()));
    ActiveRows { live, faults: &mut Vec::new() }.text_list(|row, out| {
        let range = list.as_ref().map_or(present(row).map(|row| row..row + 1), |list| list(row))?;
        out.extend(range.filter_map(&text).flat_map(|text| pieces(text, separator)));
        Some(Ok(()))
    })
}

/// The lists, with none of them null.
pub(crate) fn explode(column: &ArrayRef) -> KernelResult {
    let column = Arg::column(column.clone());
    let list = column.lists();
    ActiveRows { live: &BooleanBuffer::new_set(column.array.len()), faults: &mut Vec::new() }.list(
        |row, out| {
            out.extend(list(row).unwrap_or_default().map(|item| item as u32));
            Some(Ok(()))
        },
        |places| take(&column.items().array, &UInt32Array::from(places), None),
    )
}

/// Each item's number in its list, from 1.
pub(crate) fn positions(lists: &ArrayRef) -> KernelResult {
    let (buffer, _) = unnest(lists);
    let numbers =
        Int64Array::from_iter_values(buffer.lengths().flat_map(|length| 1..=length as i64));
    list_array(buffer, Arc::new(numbers), None)
}

/// Keeps the items for which `conditions` holds a true.
pub(crate) fn retain(
    conditions: &ArrayRef,
    lists: &[ArrayRef],
) -> Result<Vec<ArrayRef>, arrow::error::ArrowError> {
    let (buffer, conditions) = unnest(conditions);
    let rows = conditions.len();
    let kept = truths(&Arg::column(conditions), rows);
    let lengths = buffer
        .windows(2)
        .map(|ends| (ends[0]..ends[1]).filter(|&item| kept.value(item as usize)).count());
    let (buffer, kept) = (offsets(lengths.collect())?, BooleanArray::new(kept, None));
    lists
        .iter()
        .map(|lists| list_array(buffer.clone(), filter(&unnest(lists).1, &kept)?, None))
        .collect()
}

/// One list of structs from a list for each field.
pub(crate) fn nest(fields: &Fields, lists: &[ArrayRef]) -> KernelResult {
    let rows = StructArray::try_new(
        fields.clone(),
        lists.iter().map(|lists| unnest(lists).1).collect(),
        None,
    )?;
    list_array(unnest(&lists[0]).0, Arc::new(rows), None)
}
