//! Takes the records to their loads: as they stream by, and then to the end.

use std::collections::BTreeMap;

use siftload_core::flow::{NextStage, lock};
use siftload_core::{RowError, flow, timing};
use siftload_dsl::plan::Plan;
use siftload_loader::{Address, Delivery, InputRows, Load, LoadError, LoadOptions};
use siftload_matcher::GrowingMatcher;

use crate::error::{Error, Result};
use crate::origin_log::OriginLog;
use crate::rows::{DetailCounts, LoadInput, LoadProjector, parents_first};
use crate::settle::RunStats;
use crate::spread::Recall;
use crate::work::{ChunkInFlight, ChunkPart};
use crate::{Event, LoadSummary, RunContext, Settings, rejects, writing};
use siftload_state::{FilesStamp, TableStamp};

/// The open loads of a plan.
pub(crate) struct OpenLoads<'s> {
    plan: &'s Plan,
    /// One for each of the plan's, and then that of the rejects.
    pub loads: Vec<Load<'s>>,
    /// For each of the plan's, its table's stamp, and whether that must be written in any case.
    stamps: Vec<(TableStamp, bool)>,
    /// Empty if no load can find an error late.
    origin_log: OriginLog,
    pub notes: Vec<String>,
}

impl<'s> OpenLoads<'s> {
    /// `deliveries` has those of each load, or none if the input is simply one.
    pub fn open(
        cx: &RunContext<'s>,
        deliveries: &[Vec<Delivery>],
        dimensions: &[GrowingMatcher],
    ) -> Result<Self> {
        let RunContext { plan, session, .. } = *cx;
        let (mut loads, mut notes) =
            (plan.loads.iter().map(|_| None::<Load>).collect::<Vec<_>>(), Vec::new());
        for number in parents_first(plan) {
            let (planned, mut waits) = (&plan.loads[number], false);
            let mut options = planned.options.clone();
            if let Some(parent) = &planned.parent
                && let Some(load) = loads[parent.load].as_mut()
            {
                let (is_linked, above) =
                    (load.lead(&mut options, &parent.shared), &plan.loads[parent.load].options);
                notes.extend(stays_behind(&options, (above, load.clears()), is_linked));
                waits = load.decides_late();
            }
            let schedule =
                deliveries.get(number).cloned().unwrap_or_else(|| vec![Delivery::default()]);
            let opened = session.load_deliveries(options, planned.shape.clone(), schedule);
            let load = loads[number].insert(opened.map_err(Error::writing(&planned.options.to))?);
            let refused = lock(cx.refused);
            load.refuse(
                refused.iter().filter(|(load, _)| *load == number).map(|(_, error)| error.clone()),
            );
            if waits {
                load.hold();
            }
        }
        let mut loads: Vec<Load> = loads.into_iter().flatten().collect();
        let stamps = plan.loads.iter().zip(&loads).map(|(planned, load)| {
            Ok((
                TableStamp::checked(
                    load,
                    &planned.options,
                    &planned.id_columns,
                    dimensions,
                    cx.ids,
                )?,
                false,
            ))
        });
        let stamps: Vec<(TableStamp, bool)> = stamps.collect::<Result<_>>()?;
        for (planned, (stamp, _)) in plan.loads.iter().zip(&stamps) {
            let Some((column, dimension)) = stamp.outdated(&planned.id_columns, dimensions) else {
                continue;
            };
            let (to, dimension) = (&planned.options.to, dimensions[*dimension].name());
            let remedy = if to.can_be_revised() {
                "see `siftload rematch --dry-run`"
            } else {
                "load it anew to correct them"
            };
            notes.push(format!(
                "{to}: {column} may hold ids from before a decision on {dimension}; {remedy}"
            ));
        }
        // On a cluster they are read again instead, since few are needed.
        let keeps_raw = cx.spread.is_none()
            && plan.rejects_table().is_some()
            && loads.iter().any(Load::decides_late);
        if let Some(options) = plan.rejects_table() {
            loads.push(
                session
                    .load(options.clone(), rejects::SCHEMA.clone().into())
                    .map_err(Error::writing(&options.to))?,
            );
        }
        Ok(Self {
            plan,
            loads,
            stamps,
            origin_log: OriginLog::new(session.spool(false), keeps_raw),
            notes,
        })
    }

    /// Gives the tables their new places in the list of loaded files. Without one, a table that
    /// is emptied loses its own.
    pub fn stamp_files(&mut self, all: Option<Vec<Option<FilesStamp>>>) {
        for (number, (stamp, is_needed)) in self.stamps.iter_mut().enumerate() {
            match all.as_ref().map(|all| all[number].clone()) {
                Some(Some(files)) => (stamp.files, *is_needed) = (Some(files), true),
                Some(None) => {}
                None => drop(stamp.files.take_if(|_| self.loads[number].clears())),
            }
        }
    }

    /// Adds rows to the rejects, if those have a table.
    pub fn add_rejects(&mut self, rows: &InputRows) -> Result<()> {
        let Some(table) = self.loads.get_mut(self.plan.loads.len()) else { return Ok(()) };
        let to = table.plan().to().clone();
        table.push(rows, 0).map(drop).map_err(Error::writing(to))
    }

    /// Says why a file's rows are not all known.
    pub fn doubt(&mut self, file: usize, reason: &str) {
        self.loads[..self.plan.loads.len()].iter_mut().for_each(|load| load.doubt(file, reason));
    }

    /// For each load, the files that it knows to be late.
    pub fn late_files(&self) -> Vec<Vec<usize>> {
        self.loads.iter().map(|load| load.late_files().into()).collect()
    }

    /// Streams into the loads the records that `feed` gives to a stage. `progress` tells the bytes
    /// that have been read, and those of all the input.
    pub fn stream(
        &mut self,
        feed: impl FnOnce(NextStage<ChunkInFlight, Error>) -> Result<()>,
        progress: impl Fn() -> (u64, u64) + Sync,
        settings: &Settings,
        stats: &mut RunStats,
    ) -> Result<()> {
        let late_files = self.late_files();
        let (plan, origin_log) = (self.plan, &mut self.origin_log);

        let (designs, mut gatherers, write) = writing::stages(self.loads.iter_mut());
        let sharer =
            LoadProjector { plan, designs, late_files: &late_files, order: parents_first(plan) };
        let designs = &sharer.designs;
        let needs_trail = designs
            .iter()
            .any(|load_plan| load_plan.merges() || matches!(load_plan.to(), Address::Table(..)));
        let failed = |load: usize| Error::writing(designs[load].to());
        let mut listings = BTreeMap::new();
        let gather = |(shares, work): (Vec<LoadInput>, ChunkInFlight)| {
            let _timer = timing::in_order("gather");
            settings.disk.cancel.check().map_err(|_| Error::Interrupted)?;
            let (first_record, mut full) = (stats.summary.read, Vec::new());
            // Before the errors are settled, since a load may find an earlier one in these rows.
            for LoadInput { load, rows, offset, listing, .. } in shares {
                let so_far: &mut DetailCounts = listings.entry((work.file, load)).or_default();
                *so_far = so_far.and(listing);
                let group = gatherers[load].push(designs[load], rows, first_record + offset);
                full.extend(group.map_err(failed(load))?.map(|group| (load, group)));
            }
            if needs_trail {
                origin_log.push(
                    &work.origins,
                    &work.parts.iter().flat_map(ChunkPart::fates).collect::<Vec<_>>(),
                )?;
            }
            stats.settle(work)?;
            let (bytes, total_bytes) = progress();
            (settings.observer)(Event::Progress {
                records: stats.summary.read,
                bytes,
                total_bytes,
            });
            Ok(Some(full).filter(|full| !full.is_empty()))
        };
        let tail = flow::parallel(
            |mut work: ChunkInFlight| {
                let _timer = timing::parallel("gather");
                let shares = sharer.share(&mut work);
                Ok((shares.map_err(|error| error.in_batch(&work.origins))?, work))
            },
            flow::ordered(gather, write),
        );
        feed(tail)?;
        for ((file, load), _) in listings.into_iter().filter(|(_, counts)| counts.keeps_any()) {
            self.loads[load].doubt(file, "some records say nothing of their details");
        }
        Ok(())
    }

    /// The error that a load has met, with the file and the line of any record.
    pub fn failure(&self, load: usize, error: LoadError) -> Error {
        let to = self.loads[load].plan().to();
        match error {
            LoadError::Row(error) => self.origin_log.locate(rejects::refused_by(to, *error)),
            other => Error::writing(to)(other),
        }
    }

    /// A row that a load refuses before this record, at which the input stopped.
    pub fn earlier_refusal(self, record: u64) -> Option<Error> {
        let firsts =
            self.loads.into_iter().filter(|load| load.plan().merges()).filter_map(|load| {
                let to = load.plan().to().clone();
                Some(rejects::refused_by(&to, load.abandon().ok()?.next()?.ok()?))
            });
        let first =
            firsts.min_by_key(|error| error.row).filter(|error| (error.row as u64) < record)?;
        Some(self.origin_log.locate(first))
    }

    /// Empties the tables that are to be, the last first, as foreign keys need it.
    pub fn clear(&mut self) -> Result<()> {
        self.loads
            .iter_mut()
            .rev()
            .try_for_each(|load| load.clear().map_err(Error::writing(load.plan().to())))
    }

    /// Resolves and stages every load, and sets aside the rows that they refuse.
    pub fn finish(
        mut self,
        dimensions: &[GrowingMatcher],
        stats: &mut RunStats,
        cx: &RunContext,
        mut recall: Option<Recall>,
    ) -> Result<Vec<LoadSummary>> {
        let _timer = timing::in_order("write");
        let (plan, origin_log) = (self.plan, self.origin_log.clone());
        let mut loads: Vec<Option<Load>> = self.loads.drain(..plan.loads.len()).map(Some).collect();
        let (mut summaries, mut refusals, mut stops) = (Vec::new(), Vec::new(), false);
        for number in parents_first(plan) {
            let (planned, Some(load)) = (&plan.loads[number], loads[number].take()) else {
                continue;
            };
            let ((mut stamp, is_needed), options) =
                (std::mem::take(&mut self.stamps[number]), &planned.options);
            let failed = |to: &Address, error| match error {
                LoadError::Row(error) => origin_log.locate(rejects::refused_by(to, *error)),
                LoadError::Refused(all) => {
                    let first = origin_log.locate(rejects::refused_by(to, all[0].clone()));
                    let is_own = *to == options.to && plan.rejects_table().is_some();
                    lock(cx.refused)
                        .extend(all.into_iter().filter(|_| is_own).map(|error| (number, error)));
                    first
                }
                other => Error::writing(to)(other),
            };
            let resolved = load
                .resolve()
                .map_err(|error| failed(&options.to, error))?
                .needing_stamp(is_needed);
            for (detail, load) in plan.loads.iter().zip(&mut loads) {
                if let Some(load) = load
                    .as_mut()
                    .filter(|_| detail.parent.as_ref().is_some_and(|parent| parent.load == number))
                {
                    load.follow(&resolved).map_err(|error| failed(&detail.options.to, error))?;
                }
            }
            let own = resolved
                .refusals()
                .map(|error| error.map(|error| rejects::refused_by(&options.to, error)));
            // The later loads are still resolved, for the sake of the earliest error.
            stops |= refusals.push_mut((planned, own.peekable())).1.peek().is_some()
                && plan.rejects.is_none();
            let counts = resolved.report().counts;
            if stops {
                continue;
            }
            // A snapshot of nothing but rejects does not say that there are no rows.
            let is_rejected =
                planned.parent.is_none() && resolved.is_in_doubt() && stats.summary.rejected > 0;
            if resolved.only_clears() && (is_rejected || !options.allow_empty) {
                return Err(stats.empty(&options.to, counts.rejected));
            }
            stamp.files.iter_mut().for_each(|files| {
                files.has_rows = counts.inserted > 0 || (files.has_rows && counts.deleted == 0)
            });
            let report = resolved.stage(stamp.renewed(&planned.id_columns, dimensions));
            summaries.push((
                number,
                LoadSummary::new(options, report.map_err(|error| failed(&options.to, error))?),
            ));
        }
        summaries.sort_by_key(|(number, _)| *number);
        let has_refusals =
            stops || summaries.iter().any(|(_, load)| load.report.counts.rejected > 0);
        // The next refusal of any load before a record, and whether that load follows no other.
        let mut next_before = |end: u64| {
            let record = |next: &Result<RowError, LoadError>| {
                next.as_ref().map_or(0, |error| error.row as u64)
            };
            let heads = refusals
                .iter_mut()
                .filter_map(|(load, errors)| Some((record(errors.peek()?), load, errors)));
            let (_, load, own) =
                heads.filter(|(record, ..)| *record < end).min_by_key(|(record, ..)| *record)?;
            Some(own.next()?.map(|error| (error, load.parent.is_none())))
        };
        let mut table = self.loads.pop();
        for stretch in origin_log.stretches().take_while(|_| has_refusals) {
            let (mut stretch, mut found) = (stretch?, Vec::new());
            let first = stretch.first_record;
            while let Some((error, was_accepted)) =
                next_before(first + stretch.fates.len() as u64).transpose()?
            {
                found.push((RowError { row: error.row - first as usize, ..error }, was_accepted));
            }
            if let Some(recall) = recall.as_mut().filter(|_| table.is_some() && !found.is_empty()) {
                recall.fill(&mut stretch, found.iter().map(|(error, _)| error.row))?;
            }
            found.iter().try_for_each(|(error, was_accepted)| {
                stats.refuse(error, &mut stretch, *was_accepted)
            })?;
            let errors: Vec<_> = found.into_iter().map(|(error, _)| error).collect();
            if let Some(table) = table.as_mut().filter(|_| !errors.is_empty()) {
                let to = table.plan().to().clone();
                table
                    .push(&rejects::rows(&errors, &stretch.origins)?, 0)
                    .map_err(Error::writing(to))?;
            }
        }
        if let Some(table) = table {
            let to = table.plan().to().clone();
            table
                .resolve()
                .and_then(|resolved| resolved.stage(None))
                .map_err(Error::writing(to))?;
        }
        Ok(summaries.into_iter().map(|(_, summary)| summary).collect())
    }
}

/// The note on a detail whose rows cannot always follow their parent.
fn stays_behind(
    detail: &LoadOptions,
    (parent, clears): (&LoadOptions, bool),
    is_linked: bool,
) -> Option<String> {
    let deletes = parent.operation.is_some() || parent.delete_missing.is_some();
    let why = match () {
        () if !detail.goes_with_parent() || detail.needs_all_rows() => return None,
        () if clears => r#"is emptied; delete-first="true" empties this table too"#,
        () if deletes && !is_linked => {
            r#"deletes their parent, since with="…" lacks the key of that"#
        }
        () if !(parent.old_key.is_empty() && parent.input_key.is_empty()) => {
            "finds their parent under another key"
        }
        () => return None,
    };
    Some(format!("{}: its rows stay when {} {why}", detail.to, parent.to))
}
