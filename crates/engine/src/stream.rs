//! Streams the records of a flow through its steps.

use std::sync::{Arc, Mutex};

use arrow::error::ArrowError;
use siftload_core::flow::{self, NextStage, lock};
use siftload_core::source::{
    BATCH_ROWS, BATCHES_PER_THREAD, Conventions, PendingBatch, RecordSource, SourceBatch,
};
use siftload_core::{Batch, timing};
use siftload_dsl::plan::{Flow, Match, Step};
use siftload_matcher::{GrowingMatcher, GrowingStep, Lookup, Matcher, grow};

use crate::error::{Error, Result};
use crate::feed;
use crate::gates::{Segment, SegmentKind, segments};
use crate::work::{ChunkInFlight, ChunkPart, MatchReport};

/// Runs the flow and hands each finished chunk to `tail`.
pub(crate) fn stream(
    plan: &Flow,
    chunks: feed::PendingChunks,
    dimensions: &mut [GrowingMatcher],
    tail: NextStage<ChunkInFlight, Error>,
) -> Result<()> {
    let parse = |(from, pending): (_, PendingBatch)| {
        let _timer = timing::parallel("parse");
        Ok(ChunkInFlight::new(pending()?, plan, from))
    };
    stream_from(plan, (chunks, parse), dimensions, tail)
}

/// Does the same for the chunks that `open` makes of some items.
pub(crate) fn stream_from<T: Send>(
    plan: &Flow,
    (items, open): (
        impl Iterator<Item = Result<T>> + Send,
        impl Fn(T) -> Result<ChunkInFlight> + Send + Sync,
    ),
    dimensions: &mut [GrowingMatcher],
    tail: NextStage<ChunkInFlight, Error>,
) -> Result<()> {
    let engine = Engine {
        steps: &plan.steps,
        frozen: dimensions.iter().map(|growing| Mutex::new(growing.matcher().clone())).collect(),
    };
    let (engine, segments) = (&engine, segments(&plan.steps, plan.shares_ids));
    let mut unclaimed: Vec<Option<&mut GrowingMatcher>> = dimensions.iter_mut().map(Some).collect();
    let mut next = tail;
    for segment in segments.iter().rev() {
        let growing = segment
            .dimensions
            .iter()
            .filter_map(|&dimension| unclaimed[dimension].take())
            .collect();
        let mut gate = IdGate { engine, segment, growing };
        next = match segment.kind {
            SegmentKind::Parallel => {
                flow::parallel(move |work| Ok(engine.start(segment, work)?.0), next)
            }
            SegmentKind::Gate => flow::parallel(
                move |work| engine.start(segment, work),
                flow::ordered(move |started| gate.complete(started).map(Some), next),
            ),
            SegmentKind::Serial => {
                flow::ordered(move |work| gate.run_serially(work).map(Some), next)
            }
        };
    }
    let _timer = timing::in_order("read");
    flow::run(items, rayon::current_num_threads() * BATCHES_PER_THREAD, flow::parallel(open, next))
}

/// Gives `each` the records of some sources in order, after the steps of a flow that has no match.
///
/// # Errors
///
/// Fails if a source or `each` does, or if a file mixes two ways of writing numbers or dates.
/// Records with errors of their own are [in their batches](Batch::errors).
pub fn for_each_batch(
    flow: &Flow,
    sources: &[impl RecordSource],
    mut each: impl FnMut(&Batch) -> Result<()> + Send,
) -> Result<()> {
    let mut conventions = Conventions::default();
    let tail = flow::last(|mut work: ChunkInFlight| {
        work.parts.iter().try_for_each(|part| each(&part.batch))?;
        Ok(work.check(&mut conventions)?)
    });
    stream(flow, feed::chunks(flow, sources, BATCH_ROWS)?, &mut [], tail)
}

/// Takes a batch of the source with this number through the transforms of a flow. Its matches find nothing.
///
/// # Errors
///
/// Fails if the batch does not have the columns that the flow was bound to.
pub fn transform(flow: &Flow, source: usize, records: SourceBatch) -> Result<Batch, ArrowError> {
    let mut part =
        ChunkInFlight::new(records, flow, feed::ChunkOrigin { source, file: 0 }).parts.remove(0);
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
///
/// # Errors
///
/// Fails if a source does.
pub fn rehearse(flow: &Flow, sources: &[impl RecordSource]) -> Result<()> {
    let run = |(from, pending): (feed::ChunkOrigin, PendingBatch)| {
        Ok(transform(flow, from.source, pending()?).map(drop)?)
    };
    let window = rayon::current_num_threads() * BATCHES_PER_THREAD;
    flow::run(feed::chunks(flow, sources, BATCH_ROWS)?, window, flow::parallel(run, flow::last(Ok)))
}

struct Engine<'a> {
    steps: &'a [Step],
    /// The newest frozen copy of each dimension.
    frozen: Vec<Mutex<Arc<Matcher>>>,
}

/// A match that has looked its values up, and waits for its gate.
struct PendingMatch<'a> {
    number: usize,
    step: &'a Match,
    lookup: Lookup<'a>,
}

/// Work, and the pending matches of each of its parts.
type StartedChunk<'a> = (ChunkInFlight, Vec<Vec<PendingMatch<'a>>>);

impl<'a> Engine<'a> {
    /// Runs the steps of a segment, up to the lookups of those that are gated.
    fn start(&self, segment: &Segment, mut work: ChunkInFlight) -> Result<StartedChunk<'a>> {
        let _timer = timing::parallel("steps");
        let mut all = Vec::new();
        for part in &mut work.parts {
            let pending = all.push_mut(Vec::new());
            for number in segment.steps.clone() {
                let outcome = match segment.gated(&self.steps[number]) {
                    Some(step) => self
                        .with_frozen(step, |matchers| part.look_up(step, matchers))
                        .map(|lookup| pending.push(PendingMatch { number, step, lookup })),
                    None => self.run_free(number, part, &mut work.reports),
                };
                outcome.map_err(|error| error.in_batch(&work.origins))?;
            }
        }
        Ok((work, all))
    }

    /// Runs a step that reads no growing dimension.
    fn run_free(
        &self,
        number: usize,
        part: &mut ChunkPart,
        reports: &mut Vec<MatchReport>,
    ) -> Result<()> {
        match &self.steps[number] {
            Step::Tap => part.taps.push(part.batch.live().clone()),
            Step::Transform(step) => part.transform(number, step)?,
            Step::Match(step) => reports.push(self.with_frozen(step, |matchers| {
                let lookup = part.look_up(step, matchers)?;
                part.finish_match(number, step, lookup, matchers)
            })?),
        }
        Ok(())
    }

    fn with_frozen<T>(&self, step: &Match, work: impl FnOnce(&[&Matcher]) -> T) -> T {
        let frozen: Vec<Arc<Matcher>> = step
            .dimensions
            .iter()
            .map(|&dimension| lock(&self.frozen[dimension]).clone())
            .collect();
        work(&frozen.iter().map(Arc::as_ref).collect::<Vec<_>>())
    }
}

struct IdGate<'a> {
    engine: &'a Engine<'a>,
    segment: &'a Segment,
    /// One for each of the segment's dimensions.
    growing: Vec<&'a mut GrowingMatcher>,
}

impl<'a> IdGate<'a> {
    fn complete(&mut self, (mut work, pending): StartedChunk<'a>) -> Result<ChunkInFlight> {
        let _timer = timing::in_order("new ids");
        for (part, pending) in work.parts.iter_mut().zip(pending) {
            self.finish(part, pending, &mut work.reports)?;
        }
        for (growing, &dimension) in self.growing.iter_mut().zip(&self.segment.dimensions) {
            if let Some(fresher) = growing.fresher() {
                *lock(&self.engine.frozen[dimension]) = fresher;
            }
        }
        Ok(work)
    }

    fn finish(
        &mut self,
        part: &mut ChunkPart,
        mut pending: Vec<PendingMatch>,
        reports: &mut Vec<MatchReport>,
    ) -> Result<()> {
        let describe = |PendingMatch { step, .. }: &PendingMatch| {
            (self.places(step).collect::<Vec<_>>(), part.level(step.table).starts(0))
        };
        let described: Vec<_> = pending.iter().map(describe).collect();
        let steps =
            pending.iter_mut().zip(&described).map(|(pending, (dimensions, starts))| GrowingStep {
                lookup: &mut pending.lookup,
                dimensions,
                record_starts: starts.as_deref(),
            });
        let growing = grow(&mut self.growing, &mut steps.collect::<Vec<_>>())?;
        part.growing.extend(growing);
        for PendingMatch { number, step, lookup } in pending {
            reports.push(part.finish_match(number, step, lookup, &self.matchers(step))?);
        }
        Ok(())
    }

    /// Takes a record that adds a value through the steps on its own, and the stretches between
    /// such records whole. Their length is found by doubling.
    fn run_serially(&mut self, mut work: ChunkInFlight) -> Result<ChunkInFlight> {
        let _timer = timing::in_order("new ids");
        for whole in std::mem::take(&mut work.parts) {
            let (mut start, mut length) = (0, whole.batch.rows());
            while start < whole.batch.rows() {
                let rows = start..whole.batch.rows().min(start + length);
                let (mut part, mut reports) = (whole.slice(rows.clone()), Vec::new());
                let outcome = self.try_steps(&mut part, &mut reports);
                if outcome.map_err(|error| error.in_batch(&work.origins))? {
                    work.parts.push(part);
                    work.reports.append(&mut reports);
                    (start, length) = (rows.end, rows.len() * 2);
                } else {
                    length = rows.len().div_ceil(4);
                }
            }
        }
        Ok(work)
    }

    /// Gives up, with no dimension changed, if one would grow and there are several rows.
    fn try_steps(&mut self, part: &mut ChunkPart, reports: &mut Vec<MatchReport>) -> Result<bool> {
        for number in self.segment.steps.clone() {
            let Some(step) = self.segment.gated(&self.engine.steps[number]) else {
                self.engine.run_free(number, part, reports)?;
                continue;
            };
            let lookup = part.look_up(step, &self.matchers(step))?;
            if !lookup.would_grow() {
                reports.push(part.finish_match(number, step, lookup, &self.matchers(step))?);
            } else if part.batch.rows() == 1 {
                self.finish(part, vec![PendingMatch { number, step, lookup }], reports)?;
            } else {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn places(&self, step: &Match) -> impl Iterator<Item = usize> {
        step.dimensions.iter().filter_map(|dimension| {
            self.segment.dimensions.iter().position(|other| other == dimension)
        })
    }

    fn matchers(&self, step: &Match) -> Vec<&Matcher> {
        self.places(step).map(|place| self.growing[place].matcher().as_ref()).collect()
    }
}
