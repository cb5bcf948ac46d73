//! Takes the records of a run to their tables, up to the commit.

use std::collections::HashSet;

use siftload_core::Origins;
use siftload_core::source::RecordSource;
use siftload_extract::Source;
use siftload_loader::Load;
use siftload_matcher::GrowingMatcher;

use crate::error::{Error, Result};
use crate::export::export;
use crate::loading::OpenLoads;
use crate::logs::OpenLog;
use crate::outcomes::CountsByFile;
use crate::settle::RunStats;
use crate::spread::Coordinator;
use crate::stream::stream;
use crate::{DimensionSummary, Replaced, RunContext, Summary, feed, rejects};
use siftload_state::{Agenda, LoadedTable};

/// The different misses that a match keeps count of, and those that the summary lists.
const TALLIED: usize = 1 << 16;
const LISTED: usize = 10;

/// Checks all that can be checked without reading records: that the tables were written with these
/// ids, and that they can take the fields. Returns the notes of the loads. The session must be dry.
///
/// # Errors
///
/// Fails as [`stage`] would for the same cause.
pub fn check(
    cx: &RunContext,
    sources: &mut [Source],
    dimensions: &[GrowingMatcher],
) -> Result<Vec<String>> {
    let opened = agenda(cx, sources).and_then(|agenda| {
        let deliveries = agenda.map(|(agenda, _)| agenda.deliveries).unwrap_or_default();
        Ok(OpenLoads::open(cx, &deliveries, dimensions)?.notes)
    });
    let notes = opened.map_err(|error| error.or_unpublished(cx.session))?;
    cx.plan.exports.iter().try_for_each(|planned| export(cx, planned, dimensions).map(drop))?;
    Ok(notes)
}

/// Reads the sources, and stages every table, log and state file in the session. Returns the counts
/// so far, and whether the session is ready to be committed.
pub fn stage(
    cx: &RunContext,
    sources: &mut [Source],
    dimensions: &mut [GrowingMatcher],
) -> (Summary, Result<()>) {
    let sizes: Vec<usize> =
        dimensions.iter().map(|growing| growing.matcher().dimension().values().len()).collect();
    let (tallied, listed) =
        if cx.lists_all_misses { (usize::MAX, usize::MAX) } else { (TALLIED, LISTED) };
    let mut stats = RunStats::new(cx.plan, cx.settings, dimensions, tallied);
    let staged = Stager { cx, dimensions, stats: &mut stats, listed }.stage(sources);
    let mut summary = stats.into_summary();
    summary.dimensions =
        dimensions.iter().zip(sizes).map(|(growing, before)| describe(growing, before)).collect();
    (summary, staged.map_err(|error| error.or_unpublished(cx.session)))
}

fn describe(growing: &GrowingMatcher, values_before: usize) -> DimensionSummary {
    let values = growing.matcher().dimension().values().len();
    let replaced = growing.matcher().shadowed().into_iter().map(|old| Replaced {
        value: old.text.into(),
        old_id: old.old_id,
        new_id: old.new_id,
    });
    DimensionSummary {
        name: growing.name().into(),
        values,
        new_values: values - values_before,
        replaced: replaced.collect(),
    }
}

/// Returns what the run is to read, and the tables that it is for. The sources keep only those files.
fn agenda<'a>(
    cx: &RunContext<'a>,
    sources: &mut [Source],
) -> Result<Option<(Agenda<'a>, Vec<LoadedTable<'a>>)>> {
    let Some(inputs) = cx.inputs else { return Ok(None) };
    let loads = cx
        .plan
        .loads
        .iter()
        .map(|load| (&load.options, load.parent.as_ref().map(|parent| parent.load)));
    let tables = inputs.tables(cx.session, &loads.collect::<Vec<_>>())?;
    Ok(Some((inputs.agenda(sources, &tables)?, tables)))
}

struct Stager<'a, 'p> {
    cx: &'a RunContext<'p>,
    dimensions: &'a mut [GrowingMatcher],
    stats: &'a mut RunStats<'p>,
    /// The misses that each match lists.
    listed: usize,
}

impl Stager<'_, '_> {
    fn stage(mut self, sources: &mut [Source]) -> Result<()> {
        let RunContext { plan, session, ids, watched, .. } = *self.cx;
        self.stats.logs =
            plan.logs.iter().map(|log| OpenLog::new(log, session)).collect::<Result<_>>()?;
        let (mut agenda, tables) = agenda(self.cx, sources)?.unzip();
        if let Some(agenda) = &mut agenda {
            let summary = &mut self.stats.summary;
            (summary.skipped_files, summary.notes) =
                (std::mem::take(&mut agenda.skipped), std::mem::take(&mut agenda.notes));
            self.stats.outcomes = CountsByFile::new(Some(agenda));
            agenda.inputs.save_hashes(session)?;
            if agenda.files.is_empty() && agenda.skips_loaded() {
                // The changes of the last run must not pass for this one's.
                let mut listed = plan.loads.iter().filter(|load| load.options.changes_to.is_some());
                return listed.try_for_each(|load| {
                    let skipped =
                        session.load(load.options.clone(), load.shape.clone()).and_then(Load::skip);
                    skipped.map_err(Error::writing(&load.options.to))
                });
            }
        }
        let loaded = self.load(agenda.as_mut(), &tables.unwrap_or_default(), sources);
        // Any error may come of a file that was cut or written over meanwhile.
        agenda.iter().try_for_each(Agenda::check_unchanged)?;
        watched.iter().try_for_each(|(path, version)| version.check(path))?;
        loaded?;
        if let Some(agenda) = agenda {
            let is_unloaded = self.name_unloaded(&agenda);
            agenda.inputs.save_columns(sources, session)?;
            agenda.save(session, &is_unloaded)?;
        }
        let opened =
            self.dimensions.iter().map(|growing| (growing.matcher().dimension(), growing.ledger()));
        Ok(ids.save(session, opened)?)
    }

    fn load(
        &mut self,
        agenda: Option<&mut Agenda>,
        tables: &[LoadedTable],
        sources: &[Source],
    ) -> Result<()> {
        let cx @ &RunContext { plan, session, settings, .. } = self.cx;
        let skips_loaded = agenda.as_ref().is_some_and(|agenda| agenda.skips_loaded());
        let deliveries = agenda.as_ref().map_or(&[][..], |agenda| &agenda.deliveries);
        let mut loading = OpenLoads::open(cx, deliveries, self.dimensions)?;
        self.stats.summary.notes.append(&mut loading.notes);
        if let (Some(agenda), Some(table), true) = (&agenda, plan.rejects_table(), skips_loaded) {
            let mut kept = 0;
            rejects::carry_over(session, &table.to, agenda, &mut |rows| {
                kept += rows.live.count_set_bits();
                loading.add_rejects(rows)
            })?;
            let note = format!("{}: it still has rejects of earlier runs ({kept})", table.to);
            self.stats.summary.notes.extend((kept > 0).then_some(note));
        }
        if !cx.holds_databases {
            session.pause()?;
        }
        let spread = cx
            .spread
            .zip(agenda.as_deref())
            .map(|(spread, agenda)| Coordinator::new(cx, spread, agenda, sources));
        let mut coordinator = spread.transpose()?;
        let streamed = match &mut coordinator {
            Some(coordinator) => coordinator.stream(&mut loading, self.dimensions, self.stats),
            None => {
                let chunks = match &agenda {
                    Some(agenda) => feed::in_turn(agenda, sources, settings.batch_rows),
                    None => feed::chunks(&plan.flow, sources, settings.batch_rows)?,
                };
                let progress = || {
                    sources
                        .iter()
                        .map(RecordSource::progress)
                        .fold((0, 0), |sum, pair| (sum.0 + pair.0, sum.1 + pair.1))
                };
                loading.stream(
                    |tail| stream(&plan.flow, chunks, self.dimensions, tail),
                    progress,
                    settings,
                    self.stats,
                )
            }
        };
        if let Err(error) = streamed {
            return Err(self
                .stats
                .stopped_at
                .and_then(|record| loading.earlier_refusal(record))
                .unwrap_or(error));
        }
        self.stats.summary.is_all_read = true;
        let stamps =
            agenda.map(|agenda| self.close_files(agenda, tables, &mut loading)).transpose()?;
        loading.stamp_files(stamps.filter(|_| skips_loaded));
        self.stats.close_matches(self.listed)?;
        self.check_rejects(true)?;

        coordinator.iter_mut().try_for_each(|coordinator| coordinator.merge(&mut loading))?;
        loading.clear()?;
        // Dimensions go first, for the sake of a database's foreign keys.
        let export = |planned| export(cx, planned, self.dimensions);
        let exports = plan.exports.iter().map(export).collect::<Result<Vec<_>>>()?;
        let loads = loading.finish(
            self.dimensions,
            self.stats,
            cx,
            coordinator.as_ref().map(Coordinator::recall),
        )?;
        self.stats.summary.loads = [loads, exports].concat();
        self.stats.summary.notes.extend(coordinator.into_iter().flat_map(Coordinator::finish));
        // Where nobody keeps track of files, one that only repeats the table's keys is harmless.
        self.check_rejects(skips_loaded)?;
        self.stats.logs.drain(..).try_for_each(|log| log.finish(session))
    }

    /// Rejects the files that are set aside, tells the loads of those that gave nothing, and
    /// returns the tables' new stamps.
    fn close_files(
        &mut self,
        agenda: &mut Agenda,
        tables: &[LoadedTable],
        loading: &mut OpenLoads,
    ) -> Result<Vec<Option<siftload_state::FilesStamp>>> {
        let mut seen = HashSet::new();
        for (number, file) in agenda.files.iter().enumerate() {
            let Some(fault) = agenda.inputs.set_aside.get(&file.path) else { continue };
            self.stats.outcomes.set_aside(number, fault.clone());
            if seen.insert(&file.path) {
                let origins =
                    Origins::of_lines(fault.location.file.clone(), vec![fault.location.line]);
                let error =
                    siftload_core::RowError { row: 0, line: None, ..(*fault.error).clone() };
                self.stats.set_aside(&error, &origins);
                loading.add_rejects(&rejects::rows(&[error], &origins)?)?;
            }
        }
        let failings = self.stats.outcomes.failings();
        for (number, file) in
            agenda.files.iter().enumerate().filter(|(number, _)| failings[*number].is_some())
        {
            loading.doubt(number, &format!("{} gave no record", file.path.display()));
        }
        Ok(agenda.stamps(tables, &failings.iter().map(Option::is_some).collect::<Vec<_>>()))
    }

    /// Fails if there are too many, or with `needs_kept` if there is nothing else.
    fn check_rejects(&self, needs_kept: bool) -> Result<()> {
        // An audit only counts them.
        let Some(rejects) = self.cx.plan.rejects.as_ref().filter(|reject| reject.table.is_some())
        else {
            return Ok(());
        };
        rejects.max.iter().try_for_each(|&max| self.stats.outcomes.check_rejects(max))?;
        if needs_kept { self.stats.outcomes.check_any_kept() } else { Ok(()) }
    }

    /// Returns for each file whether it does not count as loaded.
    fn name_unloaded(&mut self, agenda: &Agenda) -> Vec<bool> {
        let (RunStats { outcomes, summary, .. }, mut seen) = (&mut *self.stats, HashSet::new());
        let (failings, outcome) = (
            outcomes.failings(),
            if agenda.skips_loaded() { ", so it does not count as loaded" } else { "" },
        );
        for (file, why) in
            agenda.files.iter().zip(&failings).filter(|(file, _)| seen.insert(&file.path))
        {
            summary.notes.extend(why.map(|why| format!("{}: {why}{outcome}", file.path.display())));
            summary.unloaded_files.extend(why.map(|_| file.name.clone()));
        }
        if agenda.skips_loaded() || seen.len() > 1 {
            summary.notes.extend(outcomes.fruitless_files());
        }
        failings.iter().map(Option::is_some).collect()
    }
}
