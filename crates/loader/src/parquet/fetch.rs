//! Finds the wanted rows in Parquet files.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, Scalar, make_comparator};
use arrow::compute::kernels::cmp::{gt_eq, lt_eq};
use arrow::compute::{and, filter};
use arrow::datatypes::DataType;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;

use siftload_core::{flow, timing};

use super::old::{OldFile, RowGroupSlice};
use crate::error::Result;
use crate::layout::{StoredLayout, join};
use crate::merge::KeyFilter;
use crate::plan::LoadPlan;

/// With more changes than this, hardly a row group can be passed over by its bounds.
const FEW_CHANGES: usize = 16 * 1024;

/// Reads the key columns of every row group whose bounds admit a wanted row, and the other used
/// columns of the rows that pass.
pub(crate) fn fetch(
    files: impl Iterator<Item = Result<Arc<OldFile>>> + Send,
    plan: &LoadPlan,
    wanted: &KeyFilter,
    found: &(dyn Fn(RecordBatch) -> Result<()> + Sync),
) -> Result<()> {
    let _timer = timing::in_order("fetch");
    let firsts = first_columns(wanted)?;
    let slices = files.flat_map(|file| match file {
        Ok(file) => file.slices().into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error)],
    });
    let read = |slice: RowGroupSlice| {
        let may_hold = |(used, values): &(usize, ArrayRef)| {
            is_within_bounds(&slice, &plan.column(*used).name, values).unwrap_or(true)
        };
        let is_needed = firsts.as_ref().is_none_or(|firsts| firsts.iter().any(may_hold));
        if is_needed {
            read_wanted(&slice, plan, wanted)?.into_iter().try_for_each(found)
        } else {
            Ok(())
        }
    };
    flow::run(slices, rayon::current_num_threads() * 2, flow::parallel(read, flow::last(Ok)))
}

/// For each probe, its first column and the values there, if they are few.
fn first_columns(wanted: &KeyFilter) -> Result<Option<Vec<(usize, ArrayRef)>>> {
    if wanted.probes.is_empty()
        || wanted.null_is_a_value
        || !(1..=FEW_CHANGES).contains(&wanted.changes())
    {
        return Ok(None);
    }
    let firsts = wanted.probes.iter().map(|probe| {
        let arrays = wanted.values(probe).map(|columns| Ok(columns?.swap_remove(0)));
        Ok((probe.columns[0], join(&arrays.collect::<Result<Vec<_>>>()?)?))
    });
    firsts.collect::<Result<_>>().map(Some)
}

/// `None` if the bounds do not tell.
fn is_within_bounds(slice: &RowGroupSlice, name: &str, values: &ArrayRef) -> Option<bool> {
    let (file, group) = (&slice.file, slice.metadata());
    let column = file.column(name)?;
    let statistics = group.column(file.leaves(column).next()?).statistics()?;
    // Old writers ordered text by signed bytes, and floats have NaN.
    let is_sound = match values.data_type() {
        DataType::Utf8 => !statistics.is_min_max_deprecated(),
        other => other.is_signed_integer() || *other == DataType::Date32,
    };
    let (schema, parquet_schema) = (file.metadata.schema(), file.metadata.parquet_schema());
    let bounds =
        StatisticsConverter::try_new(schema.field(column).name(), schema, parquet_schema).ok()?;
    let (min, max) = (bounds.row_group_mins([group]).ok()?, bounds.row_group_maxes([group]).ok()?);
    let is_known = min.is_valid(0)
        && max.is_valid(0)
        && make_comparator(&min, &max, Default::default()).ok()?(0, 0).is_le();
    let within =
        and(&gt_eq(values, &Scalar::new(min)).ok()?, &lt_eq(values, &Scalar::new(max)).ok()?)
            .ok()?;
    (is_sound && is_known).then(|| within.true_count() > 0)
}

fn read_wanted(
    slice: &RowGroupSlice,
    plan: &LoadPlan,
    wanted: &KeyFilter,
) -> Result<Vec<RecordBatch>> {
    let field = |used: usize| plan.schema.field(plan.used[used]);
    let probed = wanted.columns();
    if probed.is_empty() {
        return read_all(slice, plan);
    }
    let (slice, live) = (slice.ahead(probed.iter().map(|&used| field(used))), slice.live());
    let keys =
        probed.iter().map(|&used| slice.read(field(used), None)).collect::<Result<Vec<_>>>()?;
    let (mut rows, mut kept, mut done) = (Vec::new(), vec![Vec::new(); keys.len()], 0);
    for (number, first) in keys[0].iter().enumerate() {
        let column = |used| keys[probed.partition_point(|&other| other < used)][number].clone();
        let mut hits = wanted.among(first.len(), column)?;
        live.iter().for_each(|live| hits &= &live.slice(done, first.len()));
        rows.extend(hits.set_indices().map(|row| (done + row) as u32));
        done += first.len();
        let hits = BooleanArray::from(hits);
        for (kept, keys) in kept.iter_mut().zip(&keys) {
            kept.push(filter(&keys[number], &hits)?);
        }
    }
    drop(keys);
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    let positions = rows.iter().map(|&row| slice.start + u64::from(row)).collect();
    let slice = slice.ahead((0..plan.width()).map(field));
    let column = |used: usize| match probed.binary_search(&used) {
        Ok(place) => join(&kept[place]),
        Err(_) => join(&slice.read(field(used), Some(&rows))?),
    };
    let values = flow::each(0..plan.width(), column).into_iter().collect::<Result<_>>()?;
    Ok(vec![StoredLayout::batch(values, positions, None)?])
}

fn read_all(slice: &RowGroupSlice, plan: &LoadPlan) -> Result<Vec<RecordBatch>> {
    let (fields, live) =
        (plan.used.iter().map(|&place| plan.schema.field(place)).collect::<Vec<_>>(), slice.live());
    let rows =
        (0..slice.rows.len()).filter(|&row| live.as_ref().is_none_or(|live| live.value(row)));
    let mut positions = rows.map(|row| slice.start + row as u64);
    let batch = |(rows, columns)| {
        StoredLayout::batch(columns, positions.by_ref().take(rows).collect(), None)
    };
    slice.read_live(&fields)?.into_iter().map(batch).collect()
}
