//! Takes the records of a run to their tables, up to the commit.

use std::collections::HashSet;

use siftload_core::Origins;
use siftload_extract::Source;
use siftload_loader::Session;
use siftload_matcher::Growing;

use crate::error::Result;
use crate::inputs::{Agenda, Table};
use crate::loading::Loading;
use crate::outcomes::Outcomes;
use crate::settle::Accounts;
use crate::{Pipeline, feed, rejects};

/// What a run has to work with once it holds its locks.
pub(crate) struct Staging<'a, 'p> {
    pub pipeline: &'p Pipeline,
    pub session: &'p Session,
    pub dimensions: &'a mut [Growing],
    pub accounts: &'a mut Accounts<'p>,
    /// The misses that each match lists.
    pub listed: usize,
}

impl Pipeline {
    /// What the run is to read, and the tables that it is for. The sources keep only those files.
    pub(crate) fn agenda(
        &self,
        session: &Session,
        sources: &mut [Source],
    ) -> Result<Option<(Agenda<'_>, Vec<Table<'_>>)>> {
        let Some(inputs) = &self.inputs else { return Ok(None) };
        let loads = self
            .plan
            .loads
            .iter()
            .map(|load| (&load.options, load.parent.as_ref().map(|own| own.load)));
        let tables = inputs.tables(session, &loads.collect::<Vec<_>>())?;
        Ok(Some((inputs.agenda(sources, &tables)?, tables)))
    }
}

impl Staging<'_, '_> {
    /// Returns false if there is no file to read.
    pub fn stage(mut self, sources: &mut [Source]) -> Result<bool> {
        let (mut agenda, tables) = self.pipeline.agenda(self.session, sources)?.unzip();
        if let Some(agenda) = &mut agenda {
            let summary = &mut self.accounts.summary;
            (summary.skipped_files, summary.notes) =
                (std::mem::take(&mut agenda.skipped), std::mem::take(&mut agenda.notes));
            self.accounts.outcomes = Outcomes::new(Some(agenda));
            agenda.inputs.save_hashes(self.session)?;
            if agenda.files.is_empty() && agenda.skips_loaded() {
                return Ok(false);
            }
        }
        let loaded = self.load(agenda.as_mut(), &tables.unwrap_or_default(), sources);
        // Any error may come of a file that was cut or written over meanwhile.
        agenda.iter().try_for_each(Agenda::check_unchanged)?;
        self.pipeline.project.check_unchanged()?;
        loaded?;
        if let Some(agenda) = agenda {
            let is_unloaded = self.name_unloaded(&agenda);
            agenda.inputs.save_columns(sources, self.session)?;
            agenda.save(self.session, &is_unloaded)?;
        }
        Ok(true)
    }

    fn load(
        &mut self,
        agenda: Option<&mut Agenda>,
        tables: &[Table],
        sources: &[Source],
    ) -> Result<()> {
        let (Pipeline { plan, project, .. }, session) = (self.pipeline, self.session);
        let (settings, skips_loaded) =
            (&project.settings, agenda.as_ref().is_some_and(|own| own.skips_loaded()));
        let deliveries = agenda.as_ref().map_or(&[][..], |own| &own.deliveries);
        let mut loading = Loading::open(plan, session, deliveries, self.dimensions, project)?;
        self.accounts.summary.notes.append(&mut loading.notes);
        if let (Some(agenda), Some(table), true) = (&agenda, plan.rejects_table(), skips_loaded) {
            let mut kept = 0;
            rejects::carry_over(&table.to, agenda, &mut |rows| {
                kept += rows.live.count_set_bits();
                loading.add_rejects(rows)
            })?;
            let note = format!("{}: it still has rejects of earlier runs ({kept})", table.to);
            self.accounts.summary.notes.extend((kept > 0).then_some(note));
        }
        if !self.pipeline.holds_databases {
            session.pause()?;
        }
        let chunks = match &agenda {
            Some(agenda) => feed::in_turn(agenda, sources, settings.batch_rows),
            None => feed::chunks(&plan.flow, sources, settings.batch_rows)?,
        };
        if let Err(error) =
            loading.stream((chunks, sources), settings, self.dimensions, self.accounts)
        {
            return Err(self
                .accounts
                .stopped_at
                .and_then(|record| loading.earlier_refusal(record))
                .unwrap_or(error));
        }
        self.accounts.summary.is_all_read = true;
        let stamps =
            agenda.map(|agenda| self.close_files(agenda, tables, &mut loading)).transpose()?;
        loading.stamp_files(stamps.filter(|_| skips_loaded));
        self.accounts.close_matches(self.listed)?;
        self.check_rejects(true)?;

        loading.clear()?;
        // Dimensions go first, for the sake of a database's foreign keys.
        let export =
            |export| project.export(export, self.dimensions, &self.accounts.descriptions, session);
        let exports = plan.exports.iter().map(export).collect::<Result<Vec<_>>>()?;
        self.accounts.summary.loads =
            [loading.finish(self.dimensions, self.accounts, project)?, exports].concat();
        // Where nobody keeps track of files, one that only repeats the table's keys is harmless.
        self.check_rejects(skips_loaded)?;
        self.accounts.logs.drain(..).try_for_each(|log| log.finish(session))
    }

    /// Rejects the files that are set aside, tells the loads of those that gave nothing, and
    /// returns the tables' new stamps.
    fn close_files(
        &mut self,
        agenda: &mut Agenda,
        tables: &[Table],
        loading: &mut Loading,
    ) -> Result<Vec<Option<crate::stamp::FilesStamp>>> {
        let mut seen = HashSet::new();
        for (number, file) in agenda.files.iter().enumerate() {
            let Some(fault) = agenda.inputs.set_aside.get(&file.path) else { continue };
            self.accounts.outcomes.set_aside(number, fault.clone());
            if seen.insert(&file.path) {
                let origins =
                    Origins::of_lines(fault.location.file.clone(), vec![fault.location.line]);
                let error =
                    siftload_core::RowError { row: 0, line: None, ..(*fault.error).clone() };
                self.accounts.set_aside(&error, &origins);
                loading.add_rejects(&rejects::rows(&[error], &origins)?)?;
            }
        }
        let failings = self.accounts.outcomes.failings();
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
        let Some(rejects) = self.pipeline.plan.rejects.as_ref().filter(|own| own.table.is_some())
        else {
            return Ok(());
        };
        rejects.max.iter().try_for_each(|&max| self.accounts.outcomes.check_rejects(max))?;
        if needs_kept { self.accounts.outcomes.check_any_kept() } else { Ok(()) }
    }

    /// Returns for each file whether it does not count as loaded.
    fn name_unloaded(&mut self, agenda: &Agenda) -> Vec<bool> {
        let (Accounts { outcomes, summary, .. }, mut seen) = (&mut *self.accounts, HashSet::new());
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
