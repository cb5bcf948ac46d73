//! Rewrites Parquet files with edits. A column chunk that no edit touches is copied undecoded.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, MutableArrayData, RecordBatch, make_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter;
use siftload_core::flow;
use siftload_core::spool::{MergedSpools, numbers};

use super::old::{OldFile, RowGroupSlice};
use super::{EncodedRowGroup, Encoder, RowGroup};
use crate::error::Result;
use crate::plan::LoadPlan;
use siftload_parquet::{ColumnChunk, GROUP_BYTES, GROUP_ROWS};

/// A file to rewrite, new rows for its end, or both.
pub(crate) struct Rewrite<L> {
    pub file: Option<Arc<OldFile>>,
    pub tail: Option<RowGroup>,
    /// What its row groups are given to be known by.
    pub label: L,
}

/// What makes one row group of the new file.
struct Patch {
    old: Option<RowGroupSlice>,
    edits: Option<RecordBatch>,
    tail: Vec<RecordBatch>,
    ends_file: bool,
}

/// Gives `write` the new row groups of the files in turn, and tells it of the last of each. The
/// files are in the order of their positions, and have the table's columns at `places`.
pub(crate) fn rewrite<L: Clone + Send>(
    files: impl Iterator<Item = Result<Rewrite<L>>> + Send,
    mut edits: MergedSpools,
    (plan, places): (&LoadPlan, &[usize]),
    encoder: &Encoder,
    mut write: impl FnMut(EncodedRowGroup, L, bool) -> Result<()> + Send,
) -> Result<()> {
    let patches = files.flat_map(|file| match file {
        Ok(Rewrite { file, tail, label }) => {
            patches(file, tail).into_iter().map(|patch| Ok((patch, label.clone()))).collect()
        }
        Err(error) => vec![Err(error)],
    });
    let patches = patches.map(move |patch| {
        let (mut patch, label): (Patch, L) = patch?;
        patch.old =
            patch.old.map(|old| old.ahead(encoder.schema.fields().iter().map(AsRef::as_ref)));
        let own =
            patch.old.as_ref().map(|old| edits.split_off(old.start + old.rows.len() as u64 - 1));
        Ok((patch, label, own.transpose()?.unwrap_or_default()))
    });
    let encode = |(patch, label, edits): (Patch, L, MergedSpools)| {
        let patch = Patch { edits: edits.whole()?, ..patch };
        Ok((patch.encode(plan, places, encoder)?, label, patch.ends_file))
    };
    let append = flow::last(move |(group, label, ends_file)| write(group, label, ends_file));
    flow::run(patches, rayon::current_num_threads() + 1, flow::parallel(encode, append))
}

fn patches(file: Option<Arc<OldFile>>, tail: Option<RowGroup>) -> Vec<Patch> {
    let patch = |old| Patch { old, edits: None, tail: Vec::new(), ends_file: false };
    let mut patches: Vec<Patch> =
        file.iter().flat_map(OldFile::slices).map(Some).map(patch).collect();
    // New rows fill up a small last group, so that the groups follow the rows and not the runs.
    let has_room = patches.last().and_then(|last| last.old.as_ref()).is_some_and(|old| {
        old.rows.len() < GROUP_ROWS / 2
            && (old.metadata().total_byte_size() as usize) < GROUP_BYTES / 2
    });
    if patches.is_empty() || (tail.is_some() && !has_room) {
        patches.push(patch(None));
    }
    if let Some(last) = patches.last_mut() {
        (last.tail, last.ends_file) = (tail.unwrap_or_default().batches, file.is_some());
    }
    patches
}

impl Patch {
    fn encode(
        &self,
        plan: &LoadPlan,
        places: &[usize],
        encoder: &Encoder,
    ) -> Result<EncodedRowGroup> {
        let layout = plan.edits();
        let deleted = self.edits.as_ref().map_or(0, |edits| layout.deleted(edits).count_set_bits());
        let live = self.old.as_ref().and_then(RowGroupSlice::live);
        let deleted = deleted + live.as_ref().map_or(0, |live| live.len() - live.count_set_bits());
        if self.old.as_ref().map_or(0, |old| old.rows.len()) == deleted && self.tail.is_empty() {
            return Ok(EncodedRowGroup::default());
        }
        encoder.each_column(encoder.schema.fields().iter().collect(), |column, field| {
            let used = plan.used_at(places[column]);
            let is_written = (self.edits.as_ref().zip(used))
                .is_some_and(|(edits, used)| layout.written(edits, used).count_set_bits() > 0);
            let mut arrays = Vec::new();
            if let Some(old) = &self.old {
                let is_untouched = !is_written && deleted == 0;
                if is_untouched
                    && self.tail.is_empty()
                    && let Some(chunks) = copy(old, column, encoder)?
                {
                    return Ok(chunks);
                }
                arrays = old.read(field, None)?;
                if let Some(edits) = self.edits.as_ref().filter(|_| !is_untouched) {
                    edit(&mut arrays, old.start, edits, used, plan)?;
                }
                if let Some(live) = &live {
                    drop_deleted(&mut arrays, live, (old.start, self.edits.as_ref()), plan)?;
                }
            }
            arrays.extend(self.tail.iter().map(|rows| rows.column(column).clone()));
            arrays.retain(|array| !array.is_empty());
            Ok(encoder.encode_column(column, arrays)?)
        })
    }
}

/// Returns the chunks of a column as they are, if the new file stores it in the same way.
fn copy(old: &RowGroupSlice, column: usize, encoder: &Encoder) -> Result<Option<Vec<ColumnChunk>>> {
    let Some(place) =
        old.file.column(encoder.schema.field(column).name()).filter(|_| old.is_whole())
    else {
        return Ok(None);
    };
    let chunks = &old.metadata().columns()[old.file.leaves(place)];
    old.checked(|| Ok(encoder.copy_column(column, &old.bytes, chunks, old.rows.len() as u64)?))
}

/// Drops the rows that were not `live` before, from a column that has had its edits.
fn drop_deleted(
    arrays: &mut [ArrayRef],
    live: &BooleanBuffer,
    (start, edits): (u64, Option<&RecordBatch>),
    plan: &LoadPlan,
) -> Result<()> {
    let layout = plan.edits();
    let gone = edits.iter().flat_map(|edits| {
        layout.deleted(edits).set_indices().map(|edit| numbers(edits, layout.place())[edit])
    });
    let mut gone = gone.peekable();
    let mut kept = (start..)
        .zip(live)
        .filter(|(position, _)| gone.next_if_eq(position).is_none())
        .map(|(_, is_live)| is_live);
    for array in arrays {
        *array = filter(array, &kept.by_ref().take(array.len()).collect::<BooleanBuffer>().into())?;
    }
    Ok(())
}

/// Drops the deleted rows of one column, and writes its new values. `start` is the first position.
fn edit(
    arrays: &mut [ArrayRef],
    mut start: u64,
    edits: &RecordBatch,
    used: Option<usize>,
    plan: &LoadPlan,
) -> Result<()> {
    let layout = plan.edits();
    let (positions, deleted) = (numbers(edits, layout.place()), layout.deleted(edits));
    let touched = used.map_or(deleted.clone(), |used| deleted | layout.written(edits, used));
    let (mut touched, new) =
        (touched.set_indices().peekable(), used.map(|used| edits.column(used).to_data()));
    for array in arrays {
        let end = start + array.len() as u64;
        if touched.peek().is_some_and(|&edit| positions[edit] < end) {
            let old = array.to_data();
            let mut out =
                MutableArrayData::new([&old].into_iter().chain(&new).collect(), false, old.len());
            let mut done = 0;
            while let Some(edit) = touched.next_if(|&edit| positions[edit] < end) {
                let row = (positions[edit] - start) as usize;
                out.try_extend(0, done, row)?;
                if !deleted.value(edit) {
                    out.try_extend(1, edit, edit + 1)?;
                }
                done = row + 1;
            }
            out.try_extend(0, done, old.len())?;
            *array = make_array(out.freeze());
        }
        start = end;
    }
    Ok(())
}
