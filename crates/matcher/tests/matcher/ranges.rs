//! Ranges, held equal to comparing each value with each bound.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, TimeUnit};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use siftload_matcher::dimensions::{
    Declaration, Declarations, DimensionOptions, Journal, Range, RangeBound,
};
use siftload_matcher::{Input, Label, Lookup, MatchOptions, Matcher};

type End = Option<(String, bool)>;

fn matcher(ranges: impl IntoIterator<Item = (End, End)>) -> Matcher {
    let mut declared = Declarations::new(DimensionOptions::new("Band"));
    for (id, (lower, upper)) in (0..).zip(ranges) {
        let [lower, upper] =
            [lower, upper].map(|end| end.map(|(text, inclusive)| RangeBound { text, inclusive }));
        // A name that is a number must not match as one.
        declared.add(Declaration {
            id: Some(id),
            range: Some(Range { lower, upper }),
            ..Declaration::named(&id.to_string())
        });
    }
    Matcher::new(declared.check().unwrap().open(Journal::new("Band")).unwrap().0)
}

fn ids(matcher: &Matcher, values: ArrayRef) -> Vec<Vec<i64>> {
    let options = MatchOptions { multiple: true, ..MatchOptions::default() };
    let matches =
        Lookup::new(&[matcher], &options, Input::new(&[values])).unwrap().finish(&[matcher]);
    let lists = matches.assigned[0].column(matcher.dimension(), Label::Id).unwrap();
    lists
        .as_list::<i32>()
        .iter()
        .map(|list| list.unwrap().as_primitive::<Int64Type>().values().to_vec())
        .collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// Bounds are in tenths, and values in twentieths.
    #[test]
    fn overlapping_ranges_over_any_kind_of_number(ranges in prop::collection::vec((-20..20_i32, 1..15_i32, any::<[bool; 2]>(), 0..8_u8), 1..14)) {
        let ends = |&(low, width, [a, b], open): &(i32, i32, [bool; 2], u8)| [(open != 0).then_some((low, a)), (open != 1).then_some((low + width, b))];
        let spelled = |end: Option<(i32, bool)>| end.map(|(tenths, inclusive)| (format!("{:.1}", f64::from(tenths) / 10.0), inclusive));
        let matcher = matcher(ranges.iter().map(|range| ends(range).map(spelled).into()));
        let expected = |value: i32| {
            let holds = |[lower, upper]: [Option<(i32, bool)>; 2]| {
                lower.is_none_or(|(at, inclusive)| value > at * 2 || (inclusive && value == at * 2))
                    && upper.is_none_or(|(at, inclusive)| value < at * 2 || (inclusive && value == at * 2))
            };
            (0..).zip(&ranges).filter(|(_, range)| holds(ends(range))).map(|(id, _)| id).collect::<Vec<_>>()
        };
        let types = [(DataType::Decimal128(9, 2), 1), (DataType::Decimal128(30, 20), 1), (DataType::Float64, 1), (DataType::Float32, 1), (DataType::Utf8, 1), (DataType::Int64, 20), (DataType::Int8, 20)];
        for (data_type, step) in types {
            let values = (-60..80).step_by(step);
            let decimals = Decimal128Array::from_iter_values(values.clone().map(|value| i128::from(value) * 5)).with_precision_and_scale(9, 2).unwrap();
            prop_assert_eq!(ids(&matcher, cast(&decimals, &data_type).unwrap()), values.map(expected).collect::<Vec<_>>(), "{}", data_type);
        }
    }
}

fn end(text: &str, inclusive: bool) -> End {
    Some((text.into(), inclusive))
}

#[test]
fn a_date_as_a_bound_is_its_whole_day() {
    let quarters = matcher([
        (end("2026-01-01", true), end("2026-03-31", true)),
        (end("2026-03-31", false), None),
    ]);
    let texts: ArrayRef = Arc::new(StringArray::from(vec![
        "2025-12-31T23:59:59",
        "2026-03-31T23:59:59",
        "2026-04-01T00:00:00",
    ]));
    let moments = cast(&texts, &DataType::Timestamp(TimeUnit::Microsecond, None)).unwrap();
    for values in [cast(&moments, &DataType::Date32).unwrap(), moments, texts] {
        assert_eq!(ids(&quarters, values), [vec![], vec![0], vec![1]]);
    }
    assert!(Matcher::accepts(quarters.dimension(), &DataType::Int64).is_err());
}

#[test]
fn text_ranges_compare_loosely() {
    let halves = matcher([(end("A", true), end("M", false)), (end("m", true), end("Z", true))]);
    assert_eq!(
        ids(&halves, Arc::new(StringArray::from(vec![" lime", "MANGO", "z", "Zoo"]))),
        [vec![0], vec![1], vec![1], vec![]]
    );
}
