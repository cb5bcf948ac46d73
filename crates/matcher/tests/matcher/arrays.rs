//! Every kind of array gives the same ids.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BinaryArray, Int32Array, Int64Array, ListArray, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Int64Type};
use siftload_matcher::{Matcher, Query};

const LONG: &str = "A name that is too long for a view or a slot";

fn matcher() -> Matcher {
    Matcher::from_spellings([(1, "Acme"), (2, LONG), (3, "42"), (4, "Twin"), (5, "Twin")]).unwrap()
}

fn text_types() -> [DataType; 5] {
    let dictionary = |keys, values| DataType::Dictionary(Box::new(keys), Box::new(values));
    [
        DataType::Utf8,
        DataType::LargeUtf8,
        DataType::Utf8View,
        dictionary(DataType::Int8, DataType::Utf8),
        dictionary(DataType::UInt32, DataType::Utf8View),
    ]
}

#[test]
fn text_in_any_layout_and_any_slice() {
    let pairs = [
        (Some("ACME"), Some(1)),
        (None, None),
        (Some(LONG), Some(2)),
        (Some("Zeta"), None),
        (Some(""), None),
        (Some("Twin"), None),
    ];
    let (texts, ids): (Vec<_>, Vec<_>) = pairs.into_iter().cycle().take(5000).unzip();
    let (texts, ids) = (StringArray::from(texts), Int64Array::from(ids));
    for data_type in text_types() {
        for (start, length) in [(0, 5000), (7, 2100), (2, 1), (9, 0)] {
            assert_eq!(
                *matcher().ids(&cast(&texts, &data_type).unwrap().slice(start, length)).unwrap(),
                ids.slice(start, length),
                "{data_type}"
            );
        }
    }
}

#[test]
fn lists_take_every_match_once() {
    let items = StringArray::from(vec![
        Some("x"),
        Some("twin"),
        Some("Acme"),
        Some("ACME"),
        None,
        Some("Zeta"),
        Some("Acme"),
    ]);
    let expected = ListArray::from_iter_primitive::<Int64Type, _, _>([
        Some(vec![Some(4), Some(5), Some(1)]),
        Some(vec![]),
        None,
    ]);
    for item in text_types() {
        let (field, nulls) = (
            Arc::new(Field::new_list_field(item.clone(), true)),
            Some(vec![true, true, true, false].into()),
        );
        let lists = ListArray::new(
            field,
            OffsetBuffer::from_lengths([1, 4, 1, 1]),
            cast(&items, &item).unwrap(),
            nulls,
        );
        for data_type in [lists.data_type().clone(), DataType::new_large_list(item, true)] {
            assert_eq!(
                *matcher()
                    .ids(&cast(&lists, &data_type).unwrap().slice(1, 3))
                    .unwrap()
                    .as_list::<i32>(),
                expected,
                "{data_type}"
            );
        }
    }
}

#[test]
fn numbers_match_by_their_text_and_bytes_not_at_all() {
    assert_eq!(
        *matcher().ids(&Int32Array::from(vec![42, 43])).unwrap(),
        Int64Array::from(vec![Some(3), None])
    );
    assert!(matcher().ids(&BinaryArray::from(vec![&b"Acme"[..]])).is_err());
}

#[test]
fn a_scan_takes_a_number_whole() {
    let sizes = Matcher::from_spellings([(1, "5 mm"), (2, "2,5 mm")]).unwrap();
    let found = |text| {
        let mut found = Vec::new();
        sizes.find(&Query { text, scan: true, all: true, ..Query::default() }, &mut found);
        found.into_iter().map(|value| sizes.dimension().id(value)).collect::<Vec<_>>()
    };
    assert_eq!(
        [found("bit 1.5 mm"), found("bit 2,5 mm"), found("bit,5 mm.")],
        [vec![], vec![2], vec![1]]
    );
}
