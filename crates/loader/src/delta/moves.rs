//! Updates that take a row out of its file: those that change its partition, and any in a file
//! that gets a deletion vector. Each becomes a deletion and a new row.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::compute::kernels::zip::zip;
use siftload_core::flow::{self, NextStage};
use siftload_core::spool::{MergedSpools, numbers};

use super::partition::{Partition, Partitioning};
use crate::error::{LoadError, Result};
use crate::layout::{batch_of, flags, join};
use crate::parquet::{OldFile, ROW_BITS, RowGroupSlice};
use crate::plan::LoadPlan;

/// The edits that write a partition column.
pub(super) fn leaving(
    edits: &RecordBatch,
    plan: &LoadPlan,
    partitioning: &Partitioning,
) -> BooleanBuffer {
    let written = partitioning.columns.iter().filter_map(|&place| plan.used_at(place));
    written.fold(BooleanBuffer::new_unset(edits.num_rows()), |any, used| {
        &any | plan.edits().written(edits, used)
    })
}

/// What the edits of some rows of one file come to.
pub(super) struct Moves {
    pub file: Arc<OldFile>,
    /// The edits, of which those that move a row now delete it.
    pub edits: RecordBatch,
    pub rows: Vec<(Partition, RecordBatch)>,
}

/// Gives `next` the moves. All updates move their rows in the `marked` files.
pub(super) fn each_move(
    files: impl Iterator<Item = Result<Arc<OldFile>>> + Send,
    mut edits: MergedSpools,
    marked: &BTreeSet<usize>,
    (plan, partitioning): (&LoadPlan, &Partitioning),
    next: NextStage<Option<Moves>, LoadError>,
) -> Result<()> {
    let slices = files.flat_map(|file| {
        file.map_or_else(
            |error| vec![Err(error)],
            |file| file.slices().into_iter().map(Ok).collect(),
        )
    });
    let slices = slices.map(move |slice| {
        let slice: RowGroupSlice = slice?;
        Ok((edits.split_off(slice.start + slice.rows.len() as u64 - 1)?, slice))
    });
    let find = |(edits, slice): (MergedSpools, RowGroupSlice)| {
        let (Some(edits), layout) = (edits.whole()?, plan.edits()) else { return Ok(None) };
        let deleted = layout.deleted(&edits);
        let moved = match marked.contains(&((slice.start >> ROW_BITS) as usize)) {
            true => !deleted,
            false => &leaving(&edits, plan, partitioning) & &!deleted,
        };
        let mut columns = edits.columns().to_vec();
        columns[layout.place() + 1] = flags(deleted | &moved);
        let moved = filter_record_batch(&edits, &moved.into())?;
        let rows = if moved.num_rows() == 0 {
            Vec::new()
        } else {
            partitioning.split(&[whole_rows(&slice, &moved, plan)?])?
        };
        Ok(Some(Moves { file: slice.file, edits: batch_of(columns)?, rows }))
    };
    flow::run(slices, rayon::current_num_threads() + 1, flow::parallel(find, next))
}

/// The rows as some edits leave them.
fn whole_rows(slice: &RowGroupSlice, edits: &RecordBatch, plan: &LoadPlan) -> Result<RecordBatch> {
    let layout = plan.edits();
    let rows: Vec<u32> = numbers(edits, layout.place())
        .iter()
        .map(|position| (position - slice.start) as u32)
        .collect();
    // Under deletion vectors, an edit has the input's columns even where it does not write them.
    let is_given = |&used: &usize| {
        (plan.options.deletion_vectors && used < plan.inputs.len())
            || layout.written(edits, used).count_set_bits() == edits.num_rows()
    };
    let unknown =
        (0..plan.table.len()).filter(|&place| plan.used_at(place).filter(is_given).is_none());
    let slice = slice.ahead(unknown.map(|place| plan.schema.field(place)));
    let column = |place: usize| -> Result<ArrayRef> {
        let used = plan.used_at(place);
        if let Some(used) = used.filter(is_given) {
            return Ok(edits.column(used).clone());
        }
        let old = join(&slice.read(plan.schema.field(place), Some(&rows))?)?;
        let Some(used) = used else { return Ok(old) };
        Ok(zip(&BooleanArray::from(layout.written(edits, used).clone()), edits.column(used), &old)?)
    };
    let columns = flow::each(0..plan.table.len(), column).into_iter().collect::<Result<_>>()?;
    Ok(RecordBatch::try_new(plan.schema.clone(), columns)?)
}
