//! Takes the tasks of a run through their rounds, and settles what they send.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::de::DeserializeOwned;
use siftload_core::source::BATCHES_PER_THREAD;
use siftload_core::{SourceFile, flow, timing};
use siftload_extract::{FileTally, Source};
use siftload_loader::{Address, LoadShare, ShareStart};
use siftload_matcher::GrowingMatcher;
use siftload_state::Agenda;

use super::growth::{self, Seeds};
use super::messages::{Briefing, Loaded, Measured, Merged, Task, decode, encode};
use super::tasks::{self, Piece};
use super::wire::WireChunk;
use super::{Recall, Round, Spread};
use crate::RunContext;
use crate::error::{Error, Result};
use crate::loading::OpenLoads;
use crate::rows::parents_first;
use crate::settle::RunStats;
use crate::stream::stream;

/// A smaller task costs more than it does, and a larger one holds too much in memory.
const TASK_BYTES: (u64, u64) = (8 << 20, 128 << 20);
/// With several tasks for each slot, they all end at about the same time.
const TASKS_PER_SLOT: u64 = 2;
/// A bucket is one object for each task, so their number is kept in bounds.
const MOST_BUCKETS: usize = 1024;

pub(crate) struct Coordinator<'a> {
    cx: &'a RunContext<'a>,
    spread: &'a Spread,
    sources: &'a [Source],
    tasks: Vec<Vec<Piece>>,
    /// Of each task so far.
    first_records: Vec<u64>,
    tallies: Vec<FileTally>,
    notes: Vec<String>,
    buckets: usize,
    /// For each load that the tasks merge, where the changes of each task start.
    starts: Vec<Vec<ShareStart>>,
}

impl Spread {
    /// Runs a round. Each task has `kept` further outputs.
    fn run<'a, T: DeserializeOwned + Send + 'a>(
        &'a self,
        briefing: &Briefing,
        tasks: Vec<Task>,
        kept: usize,
    ) -> Result<impl Iterator<Item = Result<T>> + Send + use<'a, T>> {
        let (takes_kept, count) = (matches!(tasks[..], [Task::Merge { .. }, ..]), tasks.len());
        let tasks = tasks.iter().map(encode).collect::<Result<_>>()?;
        let mut results = self.cluster.run(Round {
            job: &self.job,
            parameters: &self.parameters,
            briefing: encode(briefing)?,
            tasks,
            kept,
            takes_kept,
        });
        Ok((0..count).map(move |_| {
            let result = results
                .next()
                .ok_or_else(|| Error::Cluster("a task has given no result".into()))?;
            decode(&result.map_err(|error| Error::Cluster(error.to_string()))?)
        }))
    }
}

impl<'a> Coordinator<'a> {
    /// Divides the files into tasks.
    pub fn new(
        cx: &'a RunContext<'a>,
        spread: &'a Spread,
        agenda: &Agenda,
        sources: &'a [Source],
    ) -> Result<Self> {
        let slots =
            spread.cluster.slots().map_err(|error| Error::Cluster(error.to_string()))?.max(1);
        let total: u64 =
            agenda.files.iter().map(|file| sources[file.source].size_of(&file.path)).sum();
        let task_bytes = spread.cluster.task_bytes().unwrap_or(
            total.div_ceil(slots as u64 * TASKS_PER_SLOT).clamp(TASK_BYTES.0, TASK_BYTES.1),
        );
        let mut pieces = tasks::pieces(agenda, sources, task_bytes);
        tasks::settle_ranges(&mut pieces, |doubtful| {
            let tasks =
                doubtful.into_iter().map(|(piece, is_known)| Task::Measure { piece, is_known });
            spread
                .run::<Measured>(&Briefing::default(), tasks.collect(), 0)?
                .map(|measured| measured?.map_err(Error::Cluster))
                .collect()
        })?;
        let (tasks, (first_records, tallies, notes, starts)) =
            (tasks::group(pieces, task_bytes), Default::default());
        let buckets = (slots.min(tasks.len()) * 2).max(tasks.len() / 2).clamp(1, MOST_BUCKETS);
        Ok(Self { cx, spread, sources, tasks, first_records, tallies, notes, buckets, starts })
    }

    fn numbered(&self, task: fn(usize, Vec<Piece>) -> Task) -> Vec<Task> {
        self.tasks
            .iter()
            .cloned()
            .enumerate()
            .map(|(number, pieces)| task(number, pieces))
            .collect()
    }

    /// Gives the new values their ids, and returns the records of each task that have brought one.
    fn give_ids(&self, dimensions: &mut [GrowingMatcher]) -> Result<Vec<Seeds>> {
        let (flow, _timer) = (&self.cx.plan.flow, timing::in_order("new ids"));
        if !growth::can_grow(flow) {
            return Ok(Vec::new());
        } else if self.spread.surveys_alone {
            return self
                .tasks
                .iter()
                .map(|pieces| {
                    growth::survey(flow, (pieces, self.sources), self.cx.settings, dimensions)
                })
                .collect();
        }
        let found = self.spread.run(
            &Briefing::default(),
            self.numbered(|number, pieces| Task::Survey { number, pieces }),
            0,
        )?;
        growth::replay(flow, found, dimensions)
    }

    /// For each load, what the tasks need to do it. Details go where their parents do.
    fn shares(&self, loading: &OpenLoads) -> Result<Vec<Option<LoadShare>>> {
        let (plan, mut shares) = (self.cx.plan, vec![None; self.cx.plan.loads.len()]);
        for number in parents_first(plan) {
            if plan.loads[number].parent.as_ref().is_none_or(|parent| shares[parent.load].is_some())
            {
                shares[number] = loading.loads[number]
                    .share()
                    .map_err(|error| loading.failure(number, error))?;
            }
        }
        Ok(shares)
    }

    /// Has the cluster do what [`OpenLoads::stream`] does on one machine.
    pub fn stream(
        &mut self,
        loading: &mut OpenLoads,
        dimensions: &mut [GrowingMatcher],
        stats: &mut RunStats,
    ) -> Result<()> {
        let seeds = self.give_ids(dimensions)?.iter().map(encode).collect::<Result<Vec<_>>>()?;
        let briefing = Briefing {
            seeds: seeds.iter().map(Vec::as_slice).collect(),
            shares: self.shares(loading)?,
            late_files: loading.late_files(),
            buckets: self.buckets,
            starts: Vec::new(),
        };
        let RunContext { plan, settings, .. } = *self.cx;
        let merging: Vec<usize> = (0..plan.loads.len())
            .filter(|&load| briefing.shares[load].as_ref().is_some_and(|share| share.merges))
            .collect();
        let relayed = plan.loads.iter().zip(&briefing.shares).filter(|(load, share)| {
            share.is_none() && matches!(load.options.to, Address::Delta(_))
        });
        self.notes.extend(relayed.map(|(load, _)| format!("{}: the coordinator has loaded it, since its rows cannot be divided among the workers", load.options.to)));

        let results = self.spread.run::<Loaded>(
            &briefing,
            self.numbered(|number, pieces| Task::Load { number, pieces }),
            merging.len() * briefing.buckets,
        )?;
        let bytes_of = |pieces: &[Piece]| pieces.iter().map(|piece| piece.bytes).sum::<u64>();
        let (done, total) =
            (AtomicU64::new(0), self.tasks.iter().map(|pieces| bytes_of(pieces)).sum());
        let (mut ended, mut records, mut last_file) =
            (Vec::new(), 0, None::<(usize, Arc<SourceFile>)>);
        let chunks = results.zip(&self.tasks).flat_map(|(loaded, pieces)| {
            let mut loaded = match loaded {
                Ok(loaded) => loaded,
                Err(error) => return vec![Err(error)],
            };
            self.first_records.push(records);
            done.fetch_add(bytes_of(pieces), Relaxed);
            if loaded.has_diverged {
                return vec![Err(Error::Diverged)];
            }
            let with_file = |chunk: WireChunk| {
                let (number, name, unit) = &chunk.file;
                records += chunk.rows as u64;
                last_file.take_if(|(last, file)| last != number || file.name != *name);
                let (_, file) = last_file.get_or_insert_with(|| {
                    (*number, SourceFile { name: name.clone(), unit: *unit }.into())
                });
                Ok((chunk, file.clone()))
            };
            let mut chunks: Vec<_> =
                std::mem::take(&mut loaded.chunks).into_iter().map(with_file).collect();
            chunks.extend(
                ended.push_mut(loaded).failure.clone().map(|message| Err(Error::Cluster(message))),
            );
            chunks
        });
        let open = |(chunk, file): (WireChunk, _)| chunk.open(file);
        let feed = |tail: flow::NextStage<_, _>| {
            flow::run(
                chunks,
                rayon::current_num_threads() * BATCHES_PER_THREAD,
                flow::parallel(open, tail),
            )
        };
        let streamed = loading.stream(feed, || (done.load(Relaxed), total), settings, stats);

        // Even a run that fails takes the files in, so that they go with it.
        let (failed_task, mut starts) = (
            ended.iter().position(|loaded| loaded.failure.is_some()),
            vec![Vec::new(); plan.loads.len()],
        );
        let (mut dealt, mut taken) = (vec![0; plan.loads.len()], Ok(()));
        for (loaded, &record) in ended.into_iter().zip(&self.first_records) {
            self.tallies.extend(loaded.tallies);
            for (load, changes) in
                loaded.dealt.into_iter().enumerate().filter(|(load, _)| merging.contains(load))
            {
                starts[load].push(ShareStart { record, change: dealt[load] });
                dealt[load] += changes;
            }
            loaded.outcomes.into_iter().for_each(|(load, outcome)| {
                taken = std::mem::replace(&mut taken, Ok(())).and(take_in(loading, load, outcome))
            });
        }
        if let (Err(Error::Cluster(_)), Some(task)) = (&streamed, failed_task) {
            // A fault of the input shows here too, and then as the error that it is on one machine.
            stream(
                &plan.flow,
                tasks::read(&self.tasks[task], self.sources, settings.batch_rows),
                dimensions,
                flow::last(|_| Ok(())),
            )?;
        }
        self.starts = starts;
        streamed.and(taken)
    }

    /// Has the tasks merge the changes that they have dealt. The loads must know by now which files are in doubt.
    pub fn merge(&mut self, loading: &mut OpenLoads) -> Result<()> {
        let (starts, buckets) = (std::mem::take(&mut self.starts), self.buckets);
        let merging = (0..starts.len()).filter(|&load| !starts[load].is_empty());
        let of_tasks: Vec<_> =
            merging.flat_map(|load| (0..buckets).map(move |bucket| (load, bucket))).collect();
        if of_tasks.is_empty() {
            return Ok(());
        }
        let briefing =
            Briefing { shares: self.shares(loading)?, starts, buckets, ..Briefing::default() };
        let tasks: Vec<_> =
            of_tasks.iter().map(|&(load, bucket)| Task::Merge { load, bucket }).collect();
        self.spread
            .run(&briefing, tasks, 0)?
            .zip(of_tasks)
            .try_for_each(|(merged, (load, _))| take_in(loading, load, merged?))
    }

    pub fn recall(&self) -> Recall<'_> {
        let batch_rows = self.cx.settings.batch_rows;
        Recall {
            tasks: &self.tasks,
            first_records: &self.first_records,
            sources: self.sources,
            batch_rows,
            open: None,
        }
    }

    /// Tells the sources what the tasks have seen of their files, and returns its own notes.
    pub fn finish(mut self) -> Vec<String> {
        let pieces = || self.tasks.iter().flatten();
        // It may have read some of them itself.
        pieces().for_each(|piece| drop(self.sources[piece.source].take_tally(&piece.path)));
        pieces()
            .zip(self.tallies)
            .for_each(|(piece, tally)| self.sources[piece.source].add_tally(&piece.path, tally));
        self.notes.extend(self.spread.surveys_alone.then(|| "the coordinator has read all records for their new values, since those bear on each other across tasks".into()));
        self.notes
    }
}

fn take_in(loading: &mut OpenLoads, load: usize, merged: Merged) -> Result<()> {
    let taken = merged.map_err(Into::into).and_then(|outcome| loading.loads[load].take_in(outcome));
    taken.map_err(|error| loading.failure(load, error))
}
