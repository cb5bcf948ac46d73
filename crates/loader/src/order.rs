//! The order of the values in an `order-by` column.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, make_comparator};
use arrow::datatypes::{Decimal128Type, TimestampMicrosecondType};
use siftload_core::Reason;
use siftload_core::value::{FieldType, ValueFormat};

use crate::error::Result;

pub(crate) fn no_order() -> Reason {
    Reason::from("text orders rows only if it is plainly a date, a time or a number")
        .advise("give the field a type")
}

/// What a text stands for. By its letters, 9 would follow 10, and 31 Jan would follow 1 Feb.
#[derive(Clone, Copy)]
pub(crate) enum SortKey {
    Number(i128),
    Moment(i64),
}

pub(crate) fn ranks(texts: &StringArray) -> Vec<Option<SortKey>> {
    let read = |field_type| ValueFormat::new(field_type).read_strings(texts).values;
    let (numbers, moments) =
        (read(FieldType::Decimal { precision: 38, scale: 12 }), read(FieldType::Timestamp));
    let numbers = numbers.as_primitive::<Decimal128Type>().iter();
    let both = numbers.zip(moments.as_primitive::<TimestampMicrosecondType>());
    both.map(|(number, moment)| number.map(SortKey::Number).or(moment.map(SortKey::Moment)))
        .collect()
}

/// Compares two rows of a column; `None` if they have no order. A null is older than any value.
pub(crate) type Order = Box<dyn Fn(usize, usize) -> Option<Ordering> + Send + Sync>;

pub(crate) fn order(values: &ArrayRef) -> Result<Order> {
    let Some(texts) = values.as_string_opt::<i32>().cloned() else {
        let compare = make_comparator(values, values, Default::default())?;
        return Ok(Box::new(move |a, b| Some(compare(a, b))));
    };
    let ranks = ranks(&texts);
    Ok(Box::new(move |a, b| match (ranks[a], ranks[b]) {
        (Some(SortKey::Number(a)), Some(SortKey::Number(b))) => Some(a.cmp(&b)),
        (Some(SortKey::Moment(a)), Some(SortKey::Moment(b))) => Some(a.cmp(&b)),
        _ => (texts.is_null(a) || texts.is_null(b))
            .then(|| texts.is_valid(a).cmp(&texts.is_valid(b))),
    }))
}
