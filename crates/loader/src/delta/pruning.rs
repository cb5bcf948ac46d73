//! Finds the data files that may hold wanted rows, by what the log says of them.

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use serde_json::Value;

use super::file::DataFile;
use super::partition::{Partition, PartitionRows, Partitioning, locate};
use crate::error::Result;
use crate::merge::KeyFilter;
use crate::plan::LoadPlan;

/// The least and the greatest value that a file may have in a column.
enum Bounds {
    Numbers(i64, i64),
    /// A writer may have cut the greatest short, so it stands for all that start with it.
    Texts(String, String),
}

impl Bounds {
    fn of(stats: &Value, name: &str, data_type: &DataType) -> Option<Self> {
        let (min, max) = (&stats["minValues"][name], &stats["maxValues"][name]);
        let day = |text: &Value| {
            let dates = cast(&StringArray::from(vec![text.as_str()?]), data_type).ok()?;
            numbers(&dates)?.iter().next()?
        };
        match data_type {
            // Writers add these to a greatest value that they have cut.
            DataType::Utf8 => Some(Self::Texts(
                min.as_str()?.into(),
                max.as_str()?.trim_end_matches(['\u{7f}', '\u{fffd}', char::MAX]).into(),
            )),
            DataType::Date32 => Some(Self::Numbers(day(min)?, day(max)?)),
            _ => Some(Self::Numbers(min.as_i64()?, max.as_i64()?)),
        }
    }
}

fn numbers(values: &ArrayRef) -> Option<arrow::array::Int64Array> {
    let is_whole =
        values.data_type().is_signed_integer() || *values.data_type() == DataType::Date32;
    Some(
        is_whole.then(|| cast(values, &DataType::Int64))?.ok()?.as_primitive::<Int64Type>().clone(),
    )
}

/// The values of some changes in one column, in order.
enum Sorted<'a> {
    Numbers(Vec<i64>),
    Texts(Vec<&'a str>),
}

impl<'a> Sorted<'a> {
    /// It is `None` if bounds say nothing of them.
    fn of(values: &'a ArrayRef, rows: &[(usize, usize)]) -> Option<Self> {
        fn sorted<T: Ord>(mut values: Vec<T>) -> Vec<T> {
            values.sort_unstable();
            values
        }
        let rows = rows.iter().map(|&(_, row)| row);
        rows.clone().all(|row| values.is_valid(row)).then_some(())?;
        Some(match values.as_string_opt::<i32>() {
            Some(texts) => Self::Texts(sorted(rows.map(|row| texts.value(row)).collect())),
            None => Self::Numbers(
                numbers(values).map(|all| sorted(rows.map(|row| all.value(row)).collect()))?,
            ),
        })
    }

    fn meets(&self, bounds: &Bounds) -> bool {
        match (self, bounds) {
            (Self::Numbers(all), Bounds::Numbers(min, max)) => {
                all.get(all.partition_point(|value| value < min)).is_some_and(|first| first <= max)
            }
            (Self::Texts(all), Bounds::Texts(min, max)) => {
                let first = all.get(all.partition_point(|value| *value < min.as_str()));
                first.is_some_and(|first| *first <= max.as_str() || first.starts_with(max))
            }
            _ => true,
        }
    }
}

/// Returns for each file whether it must be opened.
pub(super) fn needed(
    files: &[(Partition, DataFile)],
    partitioning: &Partitioning,
    plan: &LoadPlan,
    wanted: &KeyFilter,
) -> Result<Vec<bool>> {
    let (changes, sets) = wanted.reach(plan);
    let mut is_needed = vec![sets.is_empty(); files.len()];
    for [columns, sources] in sets {
        // A float may equal one that is spelled in another way.
        let pairs = columns
            .iter()
            .zip(sources)
            .filter(|&(&used, _)| !plan.column(used).data_type.is_floating());
        let (mut dividing, mut bounded) = (Vec::new(), Vec::new());
        for (&used, &source) in pairs {
            match partitioning.columns.iter().position(|&place| place == plan.used[used]) {
                Some(number) => dividing.push((number, source)),
                None => bounded.push((plan.column(used), source)),
            }
        }
        // The files that no change has reached so far, by their values in those partition columns.
        let mut left: HashMap<Partition, Vec<(usize, Vec<_>)>> = HashMap::new();
        for (number, (partition, file)) in
            files.iter().enumerate().filter(|(number, _)| !is_needed[*number])
        {
            let stats = file
                .stats
                .as_deref()
                .and_then(|stats| serde_json::from_str(stats).ok())
                .unwrap_or(Value::Null);
            let bounds = bounded
                .iter()
                .map(|(column, _)| Bounds::of(&stats, &column.name, &column.data_type));
            left.entry(dividing.iter().map(|&(number, _)| partition[number].clone()).collect())
                .or_default()
                .push((number, bounds.collect()));
        }
        let mut changes = changes.clone();
        while !left.is_empty()
            && let Some(batch) = changes.next().transpose()?
        {
            let parts: Vec<PartitionRows> = match dividing.is_empty() {
                true => vec![(
                    Partition::default(),
                    (0..batch.num_rows()).map(|row| (0, row)).collect(),
                )],
                false => locate(&[dividing
                    .iter()
                    .map(|&(_, source)| batch.column(source).clone())
                    .collect()])?,
            };
            for (partition, rows) in parts {
                let Some(candidates) = left.get_mut(&partition) else { continue };
                let sorted: Vec<_> = bounded
                    .iter()
                    .map(|&(_, source)| Sorted::of(batch.column(source), &rows))
                    .collect();
                candidates.retain(|(number, bounds)| {
                    let mut known = sorted
                        .iter()
                        .zip(bounds)
                        .filter_map(|(values, bounds)| values.as_ref().zip(bounds.as_ref()));
                    is_needed[*number] = known.all(|(values, bounds)| values.meets(bounds));
                    !is_needed[*number]
                });
                if candidates.is_empty() {
                    left.remove(&partition);
                }
            }
        }
    }
    Ok(is_needed)
}

#[test]
fn a_greatest_text_that_was_cut_short_still_admits_its_own() {
    let stats =
        serde_json::json!({ "minValues": { "k": "b" }, "maxValues": { "k": "dd\u{fffd}" } });
    let bounds = Bounds::of(&stats, "k", &DataType::Utf8).unwrap();
    for (texts, is_met) in
        [(&["a", "e"][..], false), (&["a", "b"], true), (&["dd😀"], true), (&["de"], false)]
    {
        assert_eq!(Sorted::Texts(texts.into()).meets(&bounds), is_met, "{texts:?}");
    }
}
