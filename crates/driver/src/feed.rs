//! The chunks that a flow starts from: those of its files, or of the caches and joins between them.

use std::sync::Arc;

use siftload_core::{Batch, flow};
use siftload_dsl::plan::{Feed, Flow, Step};
use siftload_extract::{Parsed, Source};
use siftload_transform::forge::{Assembly, Held, Joining};

use crate::engine::BATCHES_PER_THREAD;
use crate::error::{Error, Result};
use crate::inputs::Agenda;
use crate::work::Work;

/// A chunk that any thread can finish.
pub(crate) type Pending<'a> = Box<dyn FnOnce() -> Result<Parsed> + Send + 'a>;
type Stream<'a, T = Pending<'a>> = Box<dyn Iterator<Item = Result<T>> + Send + 'a>;

/// Where a chunk is from: the number of its source, and that of its file on the agenda.
#[derive(Clone, Copy, Default)]
pub(crate) struct ChunkOrigin {
    pub source: usize,
    pub file: usize,
}

pub(crate) type Chunks<'a> = Stream<'a, (ChunkOrigin, Pending<'a>)>;

/// The chunks of an agenda's files, in its order.
pub(crate) fn in_turn<'a>(agenda: &'a Agenda, sources: &'a [Source], rows: usize) -> Chunks<'a> {
    Box::new(agenda.files.iter().enumerate().flat_map(move |(file, input)| {
        let from = ChunkOrigin { source: input.source, file };
        of_chunks(sources[from.source].chunks_of(&input.path, rows))
            .map(move |pending| Ok((from, pending?)))
    }))
}

/// Those of a flow with no agenda, as if they were one file. What must be held in memory is read at once.
pub(crate) fn chunks<'a>(flow: &'a Flow, files: &'a [Source], rows: usize) -> Result<Chunks<'a>> {
    let streams = match &flow.feed {
        Some(feed) => vec![stream(feed, files, rows)?],
        None => files.iter().map(|source| of_chunks(source.chunks(rows))).collect(),
    };
    Ok(Box::new(streams.into_iter().enumerate().flat_map(|(source, own)| {
        own.map(move |pending| Ok((ChunkOrigin { source, file: 0 }, pending?)))
    })))
}

fn of_chunks(chunks: siftload_extract::Chunks) -> Stream {
    Box::new(chunks.map(|chunk| Ok(chunk.map(|chunk| Box::new(|| Ok(chunk.parse()?)) as Pending)?)))
}

fn then<'a>(
    stream: Stream<'a>,
    change: impl Fn(Batch) -> Result<Batch> + Clone + Send + 'a,
) -> Stream<'a> {
    Box::new(stream.map(move |pending| {
        let (pending, change) = (pending?, change.clone());
        Ok(Box::new(move || {
            pending().and_then(|parsed| Ok(Parsed { batch: change(parsed.batch)?, ..parsed }))
        }) as Pending)
    }))
}

fn stream<'a>(feed: &'a Feed, files: &'a [Source], rows: usize) -> Result<Stream<'a>> {
    let (sides, assembly) = match feed {
        Feed::File(file) => return Ok(of_chunks(files[*file].chunks(rows))),
        Feed::Assembly(sides, assembly) => (sides, &**assembly),
        Feed::Steps(flow) => {
            let own = Box::new(chunks(flow, files, rows)?.map(|chunk| Ok(chunk?.1)));
            return Ok(then(own, move |batch| {
                let batch = transform(flow, ChunkOrigin::default(), batch.into())?;
                let columns =
                    flow.output.columns.iter().map(|column| batch.columns()[column.slot].clone());
                Ok(batch.with_columns(columns.collect()))
            }));
        }
    };
    let streams = sides.iter().map(|side| stream(side, files, rows)).enumerate();
    let hold = |(side, own): (usize, Result<Stream>)| hold(assembly, side, own?);
    Ok(match assembly.joining() {
        Joining::Switch => {
            let widen = |(side, own): (usize, Result<_>)| {
                Ok(then(own?, move |batch| Ok(assembly.widen(side, batch)?)))
            };
            Box::new(streams.map(widen).collect::<Result<Vec<_>>>()?.into_iter().flatten())
        }
        Joining::Left | Joining::LeftFolded | Joining::Inner => {
            let others = sides
                .iter()
                .enumerate()
                .skip(1)
                .map(|(side, own)| hold((side, stream(own, files, rows))));
            let held = others.collect::<Result<Arc<[Held]>>>()?;
            then(stream(&sides[0], files, rows)?, move |batch| Ok(assembly.join(&batch, &held)?))
        }
        _ => {
            let held = streams.map(hold).collect::<Result<Arc<[Held]>>>()?;
            let all = Arc::new(assembly.assemble(&held)?);
            Box::new(all.stretches(&held, rows).into_iter().map(move |records| {
                let (held, all) = (held.clone(), all.clone());
                Ok(Box::new(move || Ok(assembly.batch(&held, &all, records)?.into())) as Pending)
            }))
        }
    })
}

fn hold(assembly: &Assembly, side: usize, stream: Stream) -> Result<Held> {
    let mut batches = Vec::new();
    let keep = flow::last(|Parsed { batch, .. }| {
        batch
            .errors()
            .first()
            .map_or(Ok(()), |error| Err(Error::from(error.locate(batch.origins()))))?;
        batches.push(batch);
        Ok(())
    });
    flow::run(
        stream,
        rayon::current_num_threads() * BATCHES_PER_THREAD,
        flow::parallel(|pending: Pending| pending(), keep),
    )?;
    Ok(assembly.hold(side, batches)?)
}

/// Takes a chunk through the transforms of a flow. Its matches find nothing.
fn transform(flow: &Flow, from: ChunkOrigin, parsed: Parsed) -> Result<Batch> {
    let mut part = Work::new(parsed, flow, from).parts.remove(0);
    for (number, step) in flow.steps.iter().enumerate() {
        match step {
            Step::Transform(step) => part.transform(number, step)?,
            Step::Match(step) => part.skip_match(step),
            Step::Tap => {}
        }
    }
    Ok(part.batch)
}

/// Reads everything for the sake of what the transforms count.
pub(crate) fn rehearse(plan: &Flow, files: &[Source], rows: usize) -> Result<()> {
    let run = |(from, pending): (ChunkOrigin, Pending)| transform(plan, from, pending()?).map(drop);
    flow::run(
        chunks(plan, files, rows)?,
        rayon::current_num_threads() * BATCHES_PER_THREAD,
        flow::parallel(run, flow::last(Ok)),
    )
}
