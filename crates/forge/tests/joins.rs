//! Forge's joins against nested loops over plain records.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use siftload_core::{Batch, Origins, SourceFile, Unit};
use siftload_forge::eval::{Assembly, JoinKind, Property};

/// A key and a value.
type Record = [Option<String>; 2];

fn batch(records: &[Record]) -> Batch {
    let column = |place: usize| {
        Arc::new(StringArray::from_iter(records.iter().map(|record| record[place].clone())))
            as ArrayRef
    };
    let file = Arc::new(SourceFile { name: "in".into(), unit: Unit::Line });
    Batch::new(vec![column(0), column(1)], Origins::of_lines(file, vec![1; records.len()]))
}

/// The key of each live record, and its values.
fn read(batch: &Batch) -> Vec<(Option<String>, Vec<String>)> {
    let (keys, values) =
        (batch.columns()[0].as_string::<i32>(), batch.columns()[1].as_list::<i32>());
    let texts =
        |row| values.value(row).as_string::<i32>().iter().flatten().map(Into::into).collect();
    batch
        .live()
        .set_indices()
        .map(|row| (keys.is_valid(row).then(|| keys.value(row).into()), texts(row)))
        .collect()
}

fn by_loops(
    left: &[Record],
    right: &[Record],
    joining: JoinKind,
) -> Vec<(Option<String>, Vec<String>)> {
    let merge = |members: &[&Record]| {
        let mut values: Vec<_> = members.iter().filter_map(|record| record[1].clone()).collect();
        values.dedup();
        (members[0][0].clone(), values)
    };
    let meet = |a: &Record, b: &Record| a[0].is_some() && a[0] == b[0];
    let mut all = Vec::new();
    for own in left {
        all.extend(right.iter().filter(|other| meet(own, other)).map(|other| merge(&[own, other])));
        if joining != JoinKind::Inner && !right.iter().any(|other| meet(own, other)) {
            all.push(merge(&[own]));
        }
    }
    let alone = right.iter().filter(|other| {
        joining == JoinKind::Outer && !left.iter().any(|options| meet(options, other))
    });
    all.into_iter().chain(alone.map(|other| merge(&[other]))).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn joins_equal_nested_loops(
        [left, right] in prop::array::uniform2(prop::collection::vec(prop::array::uniform2(prop::option::of("[abc]")), 0..7)),
        joining in prop::sample::select(vec![JoinKind::Left, JoinKind::Inner, JoinKind::Outer]),
    ) {
        let side = (["k", "v"].map(|name| Property { name: name.into(), is_list: false }).to_vec(), vec!["k".into()]);
        let assembly = Assembly::new("Join", joining, vec![side.clone(), side]);
        let held = [assembly.hold(0, left.chunks(2).map(batch).collect())?, assembly.hold(1, right.chunks(3).map(batch).collect())?];
        let (mut ours, mut expected) = (Vec::new(), by_loops(&left, &right, joining));
        if joining == JoinKind::Outer {
            let all = assembly.assemble(&held)?;
            for records in all.stretches(&held, 4) {
                ours.extend(read(&assembly.batch(&held, &all, records)?));
            }
            ours.sort();
            expected.sort();
        } else {
            ours = read(&assembly.join(&batch(&left), &held[1..])?);
        }
        prop_assert_eq!(ours, expected);
    }
}
