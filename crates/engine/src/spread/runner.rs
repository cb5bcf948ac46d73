//! Does the tasks that one process of a cluster is given.

use siftload_core::flow;
use siftload_core::spool::{from_bytes, to_bytes};
use siftload_dsl::plan::Plan;
use siftload_extract::{FilePart, Source};
use siftload_loader::{Load, LoadError, LoadShare, SessionOptions, ShareOutcome};
use siftload_matcher::GrowingMatcher;

use super::growth::{self, Seeds};
use super::messages::{Briefing, Dealt, Loaded, Measured, Merged, Task, decode, encode};
use super::tasks::{self, Piece};
use super::wire::{Needs, WireChunk};
use crate::error::{Error, Result};
use crate::rows::{LoadInput, parents_first};
use crate::stream::stream;
use crate::work::ChunkInFlight;
use crate::{Settings, writing};

/// What a process keeps of a run between its tasks. It holds no lock and commits nothing.
pub struct TaskRunner {
    plan: Plan,
    sources: Vec<Source>,
    settings: Settings,
    /// The dimensions as the run has found them.
    dimensions: Vec<GrowingMatcher>,
    grown: Option<Grown>,
}

/// The dimensions as the last task has left them. They serve any later task of its round.
struct Grown {
    is_survey: bool,
    next_task: usize,
    dimensions: Vec<GrowingMatcher>,
}

impl TaskRunner {
    /// Takes the parts of a pipeline that has been opened as the coordinator's was.
    pub fn new(
        plan: Plan,
        sources: Vec<Source>,
        settings: Settings,
        dimensions: Vec<GrowingMatcher>,
    ) -> Self {
        Self { plan, sources, settings, dimensions, grown: None }
    }

    /// Runs a task with the kept outputs that it takes, and returns its own outputs.
    ///
    /// # Errors
    ///
    /// A fault of the data or of a table is among the outputs. It fails if a message is damaged.
    pub fn run(&mut self, briefing: &[u8], task: &[u8], kept: &[&[u8]]) -> Result<Vec<Vec<u8>>> {
        let briefing: Briefing = decode(briefing)?;
        Ok(vec![match decode(task)? {
            Task::Measure { piece: Piece { source, path, part, .. }, is_known } => {
                let FilePart::Rows(range) = part else {
                    return Err(Error::Cluster("only text is measured".into()));
                };
                let measured: Measured = self.sources[source]
                    .measure(&path, range, is_known)
                    .map_err(|error| error.to_string());
                encode(&measured)?
            }
            Task::Survey { number, pieces } => {
                let mut grown = self.grown_before(number, true);
                let seeds = growth::survey(
                    &self.plan.flow,
                    (&pieces, &self.sources),
                    &self.settings,
                    &mut grown.dimensions,
                )?;
                self.grown = Some(Grown { next_task: number + 1, ..grown });
                encode(&seeds)?
            }
            Task::Load { number, pieces } => {
                let merging = briefing.shares.iter().flatten().filter(|share| share.merges).count();
                let (mut loaded, mut dealt) =
                    (Loaded::default(), vec![Dealt::new(); merging * briefing.buckets]);
                let outcome = self.load(&briefing, (number, &pieces), &mut loaded, &mut dealt);
                loaded.failure = outcome.err().map(|error| error.to_string());
                return [encode(&loaded)].into_iter().chain(dealt.iter().map(encode)).collect();
            }
            Task::Merge { load, bucket } => {
                let dealt = kept.iter().map(|bytes| decode(bytes));
                let merged: Merged =
                    self.merge(&briefing, (load, bucket), dealt).map_err(Into::into);
                encode(&merged)?
            }
        }])
    }

    /// Dimensions that no task from this one on has changed.
    fn grown_before(&mut self, task: usize, is_survey: bool) -> Grown {
        let last =
            self.grown.take().filter(|last| last.is_survey == is_survey && last.next_task <= task);
        last.unwrap_or_else(|| Grown {
            is_survey,
            next_task: 0,
            dimensions: self.dimensions.iter().map(GrowingMatcher::fork).collect(),
        })
    }

    fn session_options(&self) -> SessionOptions {
        SessionOptions::default().memory(self.settings.memory).disk(self.settings.disk.clone())
    }

    fn load(
        &mut self,
        briefing: &Briefing,
        (number, pieces): (usize, &[Piece]),
        loaded: &mut Loaded,
        dealt: &mut [Dealt],
    ) -> Result<()> {
        let mut grown = self.grown_before(number, false);
        let (plan, sources) = (&self.plan, &self.sources);
        let earlier = briefing.seeds.iter().take(number).skip(grown.next_task);
        growth::replay(&plan.flow, earlier.map(|bytes| decode(bytes)), &mut grown.dimensions)?;

        let shares: Vec<(usize, &LoadShare)> = parents_first(plan)
            .into_iter()
            .filter_map(|load| Some((load, briefing.shares[load].as_ref()?)))
            .collect();
        let failed = |load: usize| Error::writing(&plan.loads[load].options.to);
        let sessions = shares.iter().map(|&(load, share)| {
            share.begin(number, self.session_options()).map_err(failed(load))
        });
        let sessions = sessions.collect::<Result<Vec<_>>>()?;
        let loads = shares.iter().zip(&sessions).map(|(&(load, share), session)| {
            Ok((load, share.load(session, plan.loads[load].shape.clone()).map_err(failed(load))?))
        });
        let mut loads = loads.collect::<Result<Vec<_>>>()?;

        let tallies =
            || pieces.iter().map(|piece| sources[piece.source].take_tally(&piece.path)).collect();
        // The survey may have read the same files.
        drop::<Vec<_>>(tallies());
        let places =
            self.stream(briefing, pieces, (&mut loads, &mut grown.dimensions), &mut loaded.chunks)?;
        loaded.tallies = tallies();
        loaded.has_diverged = places
            != briefing
                .seeds
                .get(number)
                .map_or(Ok(Seeds::default()), |bytes| decode(bytes))?
                .places;
        if loaded.has_diverged {
            return Ok(());
        }
        loads.sort_by_key(|(load, _)| *load);
        let mut buckets = dealt.chunks_mut(briefing.buckets);
        loaded.dealt = vec![0; plan.loads.len()];
        for (number, load) in loads {
            match load.plan().merges().then(|| buckets.next()).flatten() {
                Some(buckets) => {
                    let keep = |bucket: usize, changes| {
                        to_bytes(&changes)
                            .map(|bytes| buckets[bucket].push(bytes.into()))
                            .map_err(Into::into)
                    };
                    loaded.dealt[number] =
                        load.deal(briefing.buckets, keep).map_err(failed(number))?;
                }
                None => {
                    loaded.outcomes.push((number, load.stage_share((0, 1)).map_err(Into::into)))
                }
            }
        }
        self.grown = Some(Grown { next_task: number + 1, ..grown });
        Ok(())
    }

    /// Takes the records of a task through the steps and into its loads, which are in the order in
    /// which they follow each other. Returns the numbers of those that have changed a dimension.
    fn stream(
        &self,
        briefing: &Briefing,
        pieces: &[Piece],
        (loads, dimensions): (&mut [(usize, Load)], &mut [GrowingMatcher]),
        chunks: &mut Vec<WireChunk>,
    ) -> Result<Vec<u64>> {
        let (plan, mut places, mut records) = (&self.plan, Vec::new(), 0);
        let relayed = plan.loads.iter().zip(&briefing.shares).filter(|(_, share)| share.is_none());
        let needs = Needs::of(relayed.map(|(load, _)| load), plan.rejects.is_some());
        let numbers: Vec<usize> = loads.iter().map(|(number, _)| *number).collect();
        let (designs, mut gatherers, write) =
            writing::stages(loads.iter_mut().map(|(_, load)| load));
        let failed = |place: usize| Error::writing(designs[place].to());
        let prepare = |work: ChunkInFlight| {
            let part = |(number, part)| {
                let (mut inputs, mut refused) = (Vec::new(), vec![Vec::new(); plan.loads.len()]);
                for (&load, design) in numbers.iter().zip(&designs) {
                    if let Some(input) = LoadInput::of(
                        (plan, load),
                        design,
                        (part, work.file),
                        &briefing.late_files,
                        &refused,
                    )? {
                        refused[load].clone_from(&inputs.push_mut(input).rows.errors);
                    }
                }
                let reports = if number + 1 == work.parts.len() { &work.reports[..] } else { &[] };
                Ok((
                    WireChunk::new((part, work.file), reports, &mut inputs, &needs)?,
                    inputs,
                    growth::growing_rows(part),
                ))
            };
            work.parts.iter().enumerate().map(part).collect::<Result<Vec<_>>>()
        };
        let gather = |parts: Vec<(WireChunk, Vec<LoadInput>, Vec<usize>)>| {
            self.settings.disk.cancel.check().map_err(|_| Error::Interrupted)?;
            let mut full = Vec::new();
            for (chunk, inputs, growing) in parts {
                for LoadInput { load, rows, .. } in inputs {
                    let place = numbers.iter().take_while(|&&number| number != load).count();
                    full.extend(
                        gatherers[place]
                            .push(designs[place], rows, records)
                            .map_err(failed(place))?
                            .map(|group| (place, group)),
                    );
                }
                places.extend(growing.into_iter().map(|row| records + row as u64));
                records += chunks.push_mut(chunk).rows as u64;
            }
            Ok(Some(full).filter(|full| !full.is_empty()))
        };
        let tail = flow::parallel(prepare, flow::ordered(gather, write));
        stream(
            &plan.flow,
            tasks::read(pieces, &self.sources, self.settings.batch_rows),
            dimensions,
            tail,
        )?;
        Ok(places)
    }

    fn merge(
        &self,
        briefing: &Briefing,
        (number, bucket): (usize, usize),
        dealt: impl Iterator<Item = Result<Dealt>>,
    ) -> Result<ShareOutcome, LoadError> {
        let damaged = |error: Error| LoadError::Table(error.to_string());
        let share = briefing.shares[number].as_ref().ok_or_else(|| damaged(Error::Diverged))?;
        let session = share.begin(bucket, self.session_options())?;
        let mut load = share.load(&session, self.plan.loads[number].shape.clone())?;
        for (batches, &start) in dealt.zip(&briefing.starts[number]) {
            batches
                .map_err(damaged)?
                .iter()
                .try_for_each(|bytes| load.take_dealt(&from_bytes(&bytes[..])?, start))?;
        }
        load.stage_share((bucket, briefing.buckets))
    }
}
