//! The statistics by which readers pass over a data file. A bound that could mislead is left out.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef, AsArray, TimestampMillisecondArray};
use arrow::compute::{SortOptions, sort_limit};
use arrow::datatypes::{DataType, Field, Schema, TimestampMicrosecondType};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::file::metadata::RowGroupMetaData;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::ValueFormatter;

/// Delta's own default for the columns that get statistics.
const INDEXED_COLUMNS: usize = 32;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Stats<'a> {
    num_records: i64,
    min_values: BTreeMap<&'a str, Box<RawValue>>,
    max_values: BTreeMap<&'a str, Box<RawValue>>,
    null_count: BTreeMap<&'a str, u64>,
}

pub(super) fn of(schema: &Schema, groups: &[RowGroupMetaData]) -> Option<String> {
    let mut stats = Stats {
        num_records: groups.iter().map(RowGroupMetaData::num_rows).sum(),
        ..Stats::default()
    };
    for field in
        schema.fields().iter().take(INDEXED_COLUMNS).filter(|field| !field.data_type().is_nested())
    {
        stats.add(field, schema, groups);
    }
    serde_json::to_string(&stats).ok()
}

pub(super) fn rows(stats: &str) -> Option<u64> {
    serde_json::from_str::<serde_json::Value>(stats).ok()?["numRecords"].as_u64()
}

impl<'a> Stats<'a> {
    fn add(
        &mut self,
        field: &'a Field,
        schema: &Schema,
        groups: &[RowGroupMetaData],
    ) -> Option<()> {
        let converter =
            StatisticsConverter::try_new(field.name(), schema, groups.first()?.schema_descr())
                .ok()?;
        let converter = converter.with_missing_null_counts_as_zero(false);
        let nulls: Vec<u64> =
            converter.row_group_null_counts(groups).ok()?.iter().collect::<Option<_>>()?;
        self.null_count.insert(field.name(), nulls.iter().sum());

        // Floats have NaN, and some readers take a decimal through a float.
        let has_bounds = matches!(
            field.data_type(),
            DataType::Utf8
                | DataType::Date32
                | DataType::Timestamp(..)
                | DataType::Decimal128(..=15, _)
        );
        (has_bounds || field.data_type().is_integer()).then_some(())?;
        let filled = groups
            .iter()
            .zip(nulls)
            .filter(|(group, nulls)| *nulls < group.num_rows() as u64)
            .map(|(group, _)| group);
        let leaf = converter.parquet_column_index()?;
        let is_sound = |group: &RowGroupMetaData| {
            let is_old = group
                .column(leaf)
                .statistics()
                .is_none_or(|statistics| statistics.is_min_max_deprecated());
            !is_old || field.data_type().is_integer()
        };
        filled.clone().all(is_sound).then_some(())?;
        let min = bound(converter.row_group_mins(filled.clone()).ok()?, false)?;
        let max = bound(converter.row_group_maxes(filled).ok()?, true)?;
        self.min_values.insert(field.name(), min);
        self.max_values.insert(field.name(), max);
        Some(())
    }
}

fn bound(of_groups: ArrayRef, is_max: bool) -> Option<Box<RawValue>> {
    (!of_groups.is_empty() && of_groups.null_count() == 0).then_some(())?;
    let mut value = sort_limit(
        &of_groups,
        Some(SortOptions { descending: is_max, nulls_first: false }),
        Some(1),
    )
    .ok()?;
    if let Some(moments) = value.as_primitive_opt::<TimestampMicrosecondType>() {
        // The log has milliseconds, so each bound is moved outwards.
        let millis = moments.value(0).checked_add(if is_max { 999 } else { 0 })?.div_euclid(1000);
        value = std::sync::Arc::new(
            TimestampMillisecondArray::from(vec![millis]).with_timezone_opt(moments.timezone()),
        );
    }
    let mut text = String::new();
    ValueFormatter::new(&value).ok()?.write_json(0, &mut text).ok()?;
    let has_odd_year = value.data_type().is_temporal() && text[1..].starts_with(['+', '-']);
    RawValue::from_string(text).ok().filter(|_| !has_odd_year)
}
