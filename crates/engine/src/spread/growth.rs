//! The records that add values to dimensions.
//!
//! No other record changes a dimension. So whoever takes just these through the steps, in their
//! order, has the dimensions as one machine would have them at that place in the input.

use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::{concat_batches, take};
use arrow::datatypes::{Field, Schema};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use siftload_core::source::BATCH_ROWS;
use siftload_core::spool::{from_bytes, to_bytes};
use siftload_core::{Batch, Origins, SourceFile, Unit, flow};
use siftload_dsl::plan::{Flow, Step};
use siftload_extract::Source;
use siftload_matcher::GrowingMatcher;

use super::tasks::{self, Piece};
use crate::Settings;
use crate::error::{Error, Result};
use crate::stream::{stream, stream_from};
use crate::work::{ChunkInFlight, ChunkPart};

/// Those of one task, as their source gave them.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Seeds {
    /// Their numbers among the task's records.
    pub places: Vec<u64>,
    batches: Vec<Bytes>,
}

pub(super) fn can_grow(flow: &Flow) -> bool {
    flow.steps.iter().any(|step| matches!(step, Step::Match(step) if step.options.grows()))
}

/// Returns the rows of a part that have changed a dimension, each once and in order.
pub(super) fn growing_rows(part: &ChunkPart) -> Vec<usize> {
    let mut rows = part.growing.clone();
    rows.sort_unstable();
    rows.dedup();
    rows
}

/// Returns the slots of some rows as a batch.
pub(super) fn as_batch(columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let fields: Vec<_> =
        columns.iter().map(|column| Field::new("", column.data_type().clone(), true)).collect();
    Ok(RecordBatch::try_new_with_options(
        Schema::new(fields).into(),
        columns,
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )?)
}

#[derive(Default)]
struct Sowing {
    seeds: Seeds,
    open: Vec<RecordBatch>,
    open_rows: usize,
}

impl Sowing {
    fn add(&mut self, flow: &Flow, part: &ChunkPart, place: impl Fn(usize) -> u64) -> Result<()> {
        let rows = growing_rows(part);
        if rows.is_empty() {
            return Ok(());
        }
        let indices: UInt32Array = rows.iter().map(|&row| row as u32).collect();
        let mut columns =
            vec![Arc::new(NullArray::new(rows.len())) as ArrayRef; part.batch.columns().len()];
        for slot in (0..flow.inputs.len())
            .chain(flow.inputs.iter().filter_map(|input| Some(input.absence.as_ref()?.slot)))
        {
            columns[slot] = take(&part.batch.columns()[slot], &indices, None)?;
        }
        let batch = as_batch(columns, rows.len())?;
        if self.open.last().is_some_and(|last| {
            last.schema() != batch.schema() || self.open_rows + rows.len() > BATCH_ROWS
        }) {
            self.close()?;
        }
        self.open_rows += rows.len();
        self.open.push(batch);
        self.seeds.places.extend(rows.into_iter().map(place));
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        if let all @ [first, ..] = &std::mem::take(&mut self.open)[..] {
            self.seeds.batches.push(to_bytes(&concat_batches(first.schema_ref(), all)?)?.into());
        }
        self.open_rows = 0;
        Ok(())
    }

    fn finish(mut self) -> Result<Seeds> {
        self.close().map(|()| self.seeds)
    }
}

/// Returns the records of a task that change these dimensions. It stops quietly at a fault, which
/// the run meets in its turn when the task is loaded.
pub(super) fn survey(
    flow: &Flow,
    (pieces, sources): (&[Piece], &[Source]),
    settings: &Settings,
    dimensions: &mut [GrowingMatcher],
) -> Result<Seeds> {
    let (mut sowing, mut records) = (Sowing::default(), 0);
    let tail = flow::last(|work: ChunkInFlight| {
        settings.disk.cancel.check().map_err(|_| Error::Interrupted)?;
        for part in &work.parts {
            sowing.add(flow, part, |row| records + row as u64)?;
            records += part.batch.rows() as u64;
        }
        Ok(())
    });
    _ = stream(flow, tasks::read(pieces, sources, settings.batch_rows), dimensions, tail);
    settings.disk.cancel.check().map_err(|_| Error::Interrupted)?;
    sowing.finish()
}

/// Takes the seeds of some tasks through the steps, and returns those of each that still changed a dimension.
pub(super) fn replay(
    flow: &Flow,
    all: impl Iterator<Item = Result<Seeds>> + Send,
    dimensions: &mut [GrowingMatcher],
) -> Result<Vec<Seeds>> {
    let (file, mut tasks) =
        (Arc::new(SourceFile { name: "a new value".into(), unit: Unit::Row }), 0);
    let batches_of = |seeds: Result<Seeds>, task: usize| -> Result<Vec<_>> {
        let Seeds { places, batches } = seeds?;
        let mut places = places.into_iter();
        let batch = |bytes: Bytes| {
            let rows = from_bytes(&bytes[..])?;
            let origins =
                Origins::of_lines(file.clone(), places.by_ref().take(rows.num_rows()).collect());
            Ok((Batch::new(rows.columns().into(), origins), task))
        };
        Ok(batches.into_iter().map(batch).collect())
    };
    let batches = all.flat_map(|seeds| {
        tasks += 1;
        batches_of(seeds, tasks - 1).unwrap_or_else(|error| vec![Err(error)])
    });
    // The lines stand for the places, and the file for the task.
    let mut kept = Vec::<Sowing>::new();
    let tail = flow::last(|work: ChunkInFlight| {
        kept.resize_with(work.file + 1, Sowing::default);
        work.parts.iter().try_for_each(|part| {
            kept[work.file].add(flow, part, |row| part.batch.origins().lines[row])
        })
    });
    stream_from(
        flow,
        (batches, |(batch, task): (Batch, _)| Ok(ChunkInFlight::of(batch.into(), task))),
        dimensions,
        tail,
    )?;
    kept.resize_with(tasks, Sowing::default);
    kept.into_iter().map(Sowing::finish).collect()
}
