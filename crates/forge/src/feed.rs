//! Caches and joins change the number of records, so they stand before the flow, as its feed.

use std::sync::Arc;

use siftload_core::source::{
    BATCHES_PER_THREAD, ExtractError, PendingBatch, PendingBatches, RecordSource, SourceBatch,
};
use siftload_core::{Batch, flow};
use siftload_dsl::plan::{Flow, SourceCombiner};

use crate::eval::{Assembly, BufferedSide, JoinKind};

type Result<T> = std::result::Result<T, ExtractError>;

/// The records that come out of a component.
#[derive(Debug)]
pub(crate) enum ComponentOutput {
    /// Those of the source with this number.
    File(usize),
    /// Some records after a flow that has only transforms.
    Steps(Box<Self>, Box<Flow>),
    /// The sides of a cache or a join, and that.
    Assembly(Vec<Self>, Box<Assembly>),
}

impl SourceCombiner for ComponentOutput {
    fn read<'a>(
        &'a self,
        sources: &[&'a dyn RecordSource],
        rows: usize,
    ) -> Result<PendingBatches<'a>> {
        let (sides, assembly) = match self {
            Self::File(file) => return Ok(sources[*file].read(rows)),
            Self::Assembly(sides, assembly) => (sides, &**assembly),
            Self::Steps(records, flow) => {
                return Ok(then(records.read(sources, rows)?, move |batch| {
                    let batch = siftload_engine::transform(flow, 0, batch.into())?;
                    let columns = flow
                        .output
                        .columns
                        .iter()
                        .map(|column| batch.columns()[column.slot].clone());
                    Ok(batch.with_columns(columns.collect()))
                }));
            }
        };
        let read = |side: usize| sides[side].read(sources, rows);
        let hold_from = |first: usize| -> Result<Arc<[BufferedSide]>> {
            (first..sides.len()).map(|side| hold(assembly, side, read(side)?)).collect()
        };
        Ok(match assembly.joining() {
            JoinKind::Switch => {
                let widen =
                    |side| Ok(then(read(side)?, move |batch| Ok(assembly.widen(side, batch)?)));
                Box::new(
                    (0..sides.len()).map(widen).collect::<Result<Vec<_>>>()?.into_iter().flatten(),
                )
            }
            JoinKind::Left | JoinKind::LeftFolded | JoinKind::Inner => {
                let held = hold_from(1)?;
                then(read(0)?, move |batch| Ok(assembly.join(&batch, &held)?))
            }
            _ => {
                let held = hold_from(0)?;
                let all = Arc::new(assembly.assemble(&held)?);
                Box::new(all.stretches(&held, rows).into_iter().map(move |records| {
                    let (held, all) = (held.clone(), all.clone());
                    Ok(Box::new(move || Ok(assembly.batch(&held, &all, records)?.into()))
                        as PendingBatch)
                }))
            }
        })
    }

    fn notes(&self) -> Vec<String> {
        match self {
            Self::File(_) => Vec::new(),
            Self::Steps(records, flow) => [records.notes(), flow.notes()].concat(),
            Self::Assembly(sides, assembly) => {
                sides.iter().flat_map(Self::notes).chain(assembly.note()).collect()
            }
        }
    }
}

/// Changes each batch on the thread that finishes it.
pub(crate) fn then<'a>(
    batches: PendingBatches<'a>,
    change: impl Fn(Batch) -> Result<Batch> + Clone + Send + 'a,
) -> PendingBatches<'a> {
    Box::new(batches.map(move |pending| {
        let (pending, change) = (pending?, change.clone());
        Ok(Box::new(move || {
            pending().and_then(|read| Ok(SourceBatch { batch: change(read.batch)?, ..read }))
        }) as PendingBatch)
    }))
}

fn hold(assembly: &Assembly, side: usize, pending: PendingBatches) -> Result<BufferedSide> {
    let mut batches = Vec::new();
    let keep = flow::last(|SourceBatch { batch, .. }| {
        if let Some(error) = batch.errors().first() {
            return Err(ExtractError::Record(error.locate(batch.origins())));
        }
        batches.push(batch);
        Ok(())
    });
    let window = rayon::current_num_threads() * BATCHES_PER_THREAD;
    flow::run(pending, window, flow::parallel(|pending: PendingBatch| pending(), keep))?;
    Ok(assembly.hold(side, batches)?)
}
