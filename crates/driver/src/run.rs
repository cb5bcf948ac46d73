//! A run from its locks to its commit.

use siftload_dsl::plan::{Exported, Step};
use siftload_extract::Source;
use siftload_loader::{Address, Session};
use siftload_matcher::{Growing, Outcome, Query};

use crate::describe::Descriptions;
use crate::error::Result;
use crate::loading::Loading;
use crate::logs::OpenLog;
use crate::settle::Accounts;
use crate::{DimensionSummary, Pipeline, Replaced, Summary, outputs, state};

/// The different misses that a match keeps count of, and those that the summary lists.
const TALLIED: usize = 1 << 16;
const LISTED: usize = 10;

impl Pipeline {
    /// Checks what can be checked without reading records: the saved ids, that the tables were
    /// written with them, and that they can take the fields. Returns the notes that a run would
    /// start with.
    pub fn check(mut self) -> Result<Vec<String>> {
        self.project.settings.dry_run = true;
        let (session, dimensions) = self.begin()?;
        self.open_loads(&session, &dimensions)?;
        for export in &self.plan.exports {
            self.project.export(export, &dimensions, &Descriptions::new(&[]), &session)?;
        }
        Ok(self.project.notes)
    }

    /// Runs the pipeline, and publishes everything it writes or nothing.
    pub fn run(self) -> Result<Summary> {
        self.project.pool.clone().install(|| Ok(self.execute(TALLIED, LISTED)?.0))
    }

    pub(crate) fn execute(
        mut self,
        tallied: usize,
        listed: usize,
    ) -> Result<(Summary, Vec<Growing>)> {
        let state_paths = self.project.state_paths();
        let (session, mut dimensions) = self.begin()?;
        let sizes: Vec<usize> =
            dimensions.iter().map(|growing| growing.matcher().dimension().values().len()).collect();
        let (plan, settings) = (&self.plan, &self.project.settings);

        let mut loading = self.open_loads(&session, &dimensions)?;
        let logs =
            plan.logs.iter().map(|log| OpenLog::new(log, &session)).collect::<Result<_>>()?;
        let mut accounts = Accounts::new(plan, settings, &dimensions, logs, tallied);
        if let Err(error) = loading.stream(&self.sources, settings, &mut dimensions, &mut accounts)
        {
            return Err(accounts
                .stopped_at
                .and_then(|record| loading.earlier_refusal(record))
                .unwrap_or(error));
        }
        loading.clear()?;
        // Dimensions go first, for the sake of a database's foreign keys.
        let exports = plan.exports.iter().map(|export| {
            self.project.export(export, &dimensions, &accounts.descriptions, &session)
        });
        let exports = exports.collect::<Result<Vec<_>>>()?;
        let loads = loading.finish(&dimensions, &mut accounts)?;
        let mut summary = Summary { loads: [loads, exports].concat(), ..accounts.close(listed)? };
        accounts.logs.into_iter().try_for_each(|log| log.finish(&session))?;
        for (growing, path) in dimensions.iter().zip(&state_paths) {
            outputs::save(&session, path, growing.ledger().journal())?;
        }
        self.project.save_counter(&session)?;
        let upkeep = session.commit()?;

        let of_loads = summary.loads.iter().flat_map(|load| load.report.notes.clone());
        let of_sources = self.sources.iter().flat_map(Source::closing_notes).collect();
        summary.notes = [
            self.project.notes,
            of_sources,
            plan.flow.notes(),
            summary.notes,
            of_loads.collect(),
            upkeep,
        ]
        .concat();
        summary.dimensions = dimensions
            .iter()
            .zip(sizes)
            .map(|(growing, before)| describe(growing, before))
            .collect();
        Ok((summary, dimensions))
    }

    /// Takes the locks, and then reads the saved ids.
    fn begin(&mut self) -> Result<(Session, Vec<Growing>)> {
        let (plan, state_paths) = (&self.plan, self.project.state_paths());
        let gives_ids: Vec<bool> =
            (0..state_paths.len()).map(|number| self.gives_ids(number)).collect();
        // State goes first, so that no table ever shows an id that could still be lost.
        let states = state_paths
            .into_iter()
            .zip(&gives_ids)
            .filter(|(path, gives_ids)| **gives_ids || path.exists());
        let mut files = Vec::from_iter(
            states.map(|(path, _)| path).chain(plan.logs.iter().filter_map(|log| log.to.clone())),
        );
        let mut tables: Vec<&Address> = plan.loads.iter().map(|load| &load.options.to).collect();
        for export in &plan.exports {
            match &export.to {
                Exported::Table(options) => tables.push(&options.to),
                Exported::Forge(path) => files.push(path.clone()),
            }
        }
        tables.extend(plan.rejects_table().map(|options| &options.to));
        let session = self.project.begin(&files, &tables)?;
        let dimensions = self.project.open_dimensions(|number, dimension, mut ledger| {
            if gives_ids[number] {
                ledger.reserve_declared_ids();
            }
            Growing::new(dimension, ledger)
        })?;
        // A placeholder that a dimension knows is a value like any other, when a row is inserted.
        for step in &mut self.plan.flow.steps {
            let Step::Match(step) = step else { continue };
            step.placeholders.retain(|(_, text)| {
                let query = Query { text, ..Query::default() };
                let knows = |&number: &usize| {
                    dimensions[number].matcher().find(&query, &mut Vec::new()) == Outcome::Matched
                };
                !step.dimensions.iter().any(knows)
            });
        }
        Ok((session, dimensions))
    }

    fn open_loads<'s>(
        &'s self,
        session: &'s Session,
        dimensions: &[Growing],
    ) -> Result<Loading<'s>> {
        let loading = Loading::open(&self.plan, session)?;
        for (load, stamp) in loading.stamps() {
            state::check_stamp(&load.options, &load.id_columns, stamp, dimensions, &self.project)?;
        }
        Ok(loading)
    }

    fn gives_ids(&self, dimension: usize) -> bool {
        let grows = |step: &Step| matches!(step, Step::Match(step) if step.options.unmatched.grows() && step.dimensions.contains(&dimension));
        self.plan.flow.steps.iter().any(grows)
            || self.project.declared[dimension].values.needs_ids()
    }
}

fn describe(growing: &Growing, values_before: usize) -> DimensionSummary {
    let values = growing.matcher().dimension().values().len();
    let replaced = growing.matcher().shadowed().into_iter().map(|old| Replaced {
        value: old.text.into(),
        old_id: old.old_id,
        new_id: old.new_id,
    });
    DimensionSummary {
        name: state::name_of(growing).into(),
        values,
        new_values: values - values_before,
        replaced: replaced.collect(),
    }
}
