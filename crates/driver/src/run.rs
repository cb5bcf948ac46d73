//! A run from its locks to its commit.

use siftload_commit::{CommitError, Disk};
use siftload_core::flow::lock;
use siftload_dsl::plan::{Exported, Step};
use siftload_extract::Source;
use siftload_loader::{Address, LoadError, Session};
use siftload_matcher::{Growing, Outcome, Query};

use crate::describe::Descriptions;
use crate::error::{Error, Result};
use crate::inputs::Inputs;
use crate::loading::Loading;
use crate::logs::OpenLog;
use crate::settle::Accounts;
use crate::stage::Staging;
use crate::{Audit, DimensionSummary, Pipeline, Replaced, Settings, Summary, outputs, state};

/// The different misses that a match keeps count of, and those that the summary lists.
const TALLIED: usize = 1 << 16;
const LISTED: usize = 10;
/// How often a run starts again, since leaving out some records has shown further ones to be refused.
const MOST_ROUNDS: usize = 8;
/// What a batch is cut down to once it has proved too large. Several are under way on each thread.
const BATCH_BYTES: usize = 8 << 20;

impl Pipeline {
    /// Checks what can be checked without reading records: the saved ids, that the tables were
    /// written with them, and that they can take the fields. Returns the notes that a run would
    /// start with.
    pub fn check(mut self) -> Result<Vec<String>> {
        self.project.settings.dry_run = true;
        let (session, dimensions) = self.begin()?;
        let mut sources = std::mem::take(&mut self.sources);
        let opened = self.agenda(&session, &mut sources).and_then(|agenda| {
            let deliveries = agenda.map(|(agenda, _)| agenda.deliveries).unwrap_or_default();
            Ok(Loading::open(&self.plan, &session, &deliveries, &dimensions, &self.project)?.notes)
        });
        let notes = opened.map_err(|error| error.or_unpublished(&session))?;
        for export in &self.plan.exports {
            self.project.export(export, &dimensions, &Descriptions::new(&[]), &session)?;
        }
        Ok(self
            .project
            .notes
            .into_iter()
            .chain(sources.iter().flat_map(Source::notes))
            .chain(notes)
            .collect())
    }

    /// Runs the pipeline, and publishes everything it writes or nothing.
    pub fn run(self) -> Result<Summary> {
        let (summary, outcome) = self.run_counted()?;
        outcome.map(|()| summary)
    }

    /// The same, but with the counts so far even if the run stops. It fails only if the run cannot start.
    pub fn run_counted(self) -> Result<(Summary, Result<()>)> {
        self.execute(|_| {}, TALLIED, LISTED).map(|(audit, outcome)| (audit.summary, outcome))
    }

    /// The same, but with more to tell.
    pub fn run_audited(self) -> Result<(Audit, Result<()>)> {
        self.execute(|pipeline| pipeline.project.samples = true, TALLIED, LISTED)
    }

    /// Runs it as `adapt` leaves it. If some files are damaged, or a database refuses some
    /// records, it starts again without them, since other tables may have taken them by then. It
    /// also starts again if another has changed a database's table meanwhile, or if steps repeat
    /// long values so often that the batches must be smaller.
    pub(crate) fn execute(
        mut self,
        adapt: fn(&mut Self),
        tallied: usize,
        listed: usize,
    ) -> Result<(Audit, Result<()>)> {
        let (pool, settings) = (self.project.pool.clone(), self.project.settings.clone());
        adapt(&mut self);
        let refused_before = lock(&self.project.refused).len();
        let ran = pool.install(|| self.run_on_pool(tallied, listed));
        let (audit, outcome) = ran.map_err(|error| interrupted_or(error, &settings.disk))?;
        let refused = std::mem::take(&mut *lock(&self.project.refused));
        let is_conflict =
            matches!(outcome, Err(Error::Table { source: LoadError::Conflict(_), .. }));
        // Results do not depend on the size of the batches.
        let smaller = match &outcome {
            Err(Error::BatchTooLarge { records: records @ 2.., bytes, .. }) => {
                Some((records * BATCH_BYTES / bytes).clamp(1, records / 2))
            }
            _ => None,
        };
        let has_refusals = refused.len() > refused_before && self.round < MOST_ROUNDS;
        if is_conflict || smaller.is_some() || (has_refusals && self.inputs.is_some()) {
            let settings =
                Settings { batch_rows: smaller.unwrap_or(settings.batch_rows), ..settings };
            let set_aside = self.inputs.as_ref().map(|inputs| inputs.set_aside.clone());
            let mut again =
                Self::open_without(&self.path, settings, set_aside.unwrap_or_default())?;
            // Records are known by their numbers.
            if let (Some(before), Some(now), false) =
                (&self.inputs, &again.inputs, refused.is_empty())
            {
                before.check_same(now)?;
            }
            (again.project.refused, again.round) = (refused.into(), self.round + 1);
            again.holds_databases = self.holds_databases || is_conflict;
            return again.execute(adapt, tallied, listed);
        }
        if let (Err(error), Some(inputs), false) =
            (&outcome, &self.inputs, audit.summary.is_all_read)
        {
            let damaged = pool.install(|| inputs.damaged(error, &settings))?;
            if !damaged.is_empty() {
                return Self::open_without(&self.path, settings, damaged)?
                    .execute(adapt, tallied, listed);
            }
        }
        Ok((audit, outcome))
    }

    fn run_on_pool(&mut self, tallied: usize, listed: usize) -> Result<(Audit, Result<()>)> {
        let (state_paths, mut sources) =
            (self.project.state_paths(), std::mem::take(&mut self.sources));
        let (session, mut dimensions) = self.begin()?;
        let sizes = Vec::from_iter(
            dimensions.iter().map(|growing| growing.matcher().dimension().values().len()),
        );
        let Self { plan, project, .. } = &*self;
        let logs =
            plan.logs.iter().map(|log| OpenLog::new(log, &session)).collect::<Result<_>>()?;
        let mut accounts = Accounts::new(plan, &project.settings, &dimensions, logs, tallied);

        let staging = Staging {
            pipeline: self,
            session: &session,
            dimensions: &mut dimensions,
            accounts: &mut accounts,
            listed,
        };
        let (staged, mut summary) = (staging.stage(&mut sources), accounts.into_summary());
        let upkeep = staged.map_err(|error| error.or_unpublished(&session)).and_then(|is_staged| {
            if is_staged {
                for (growing, path) in dimensions.iter().zip(&state_paths) {
                    outputs::save(&session, path, growing.ledger().journal())?;
                }
                project.save_counter(&session)?;
            }
            Ok(session.commit()?)
        });

        let of_sources =
            sources.iter().flat_map(|source| source.notes().chain(source.closing_notes()));
        let of_loads = summary.loads.iter().flat_map(|load| load.report.notes.clone());
        // Few notes are shown, so those on what became of whole files go before those on layouts.
        let notes = std::mem::take(&mut summary.notes)
            .into_iter()
            .chain(of_loads)
            .chain(project.notes.iter().cloned())
            .chain(of_sources)
            .chain(plan.flow.notes());
        summary.notes = notes.chain(upkeep.iter().flatten().cloned()).collect();
        summary.dimensions = dimensions
            .iter()
            .zip(sizes)
            .map(|(growing, before)| describe(growing, before))
            .collect();
        let outcome =
            upkeep.map(drop).map_err(|error| interrupted_or(error, &project.settings.disk));
        Ok((self.audit_of(summary, &dimensions), outcome))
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
            states
                .map(|(path, _)| path)
                .chain(self.inputs.iter().flat_map(Inputs::state_paths))
                .chain(plan.logs.iter().filter_map(|log| log.to.clone())),
        );
        let mut loads = Vec::from_iter(plan.loads.iter().map(|load| &load.options));
        for export in &plan.exports {
            match &export.to {
                Exported::Table(options) => loads.push(options),
                Exported::Forge(path) => files.push(path.clone()),
            }
        }
        loads.extend(plan.rejects_table());
        let tables: Vec<&Address> = loads.iter().map(|options| &options.to).collect();
        let emptied =
            loads.iter().filter(|options| options.clears()).map(|options| options.to.clone());
        let session = self.project.begin(&files, &tables)?.emptying(emptied.collect());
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

    fn gives_ids(&self, dimension: usize) -> bool {
        let grows = |step: &Step| matches!(step, Step::Match(step) if step.options.unmatched.grows() && step.dimensions.contains(&dimension));
        self.plan.flow.steps.iter().any(grows)
            || self.project.declared[dimension].values.needs_ids()
    }
}

/// Whatever fails for an interruption fails in its own words. Past the commit point those still hold.
fn interrupted_or(error: Error, disk: &Disk) -> Error {
    use CommitError::{InDoubt, Overtaken, Unfinished};
    match error {
        Error::Commit(LoadError::Commit(Unfinished { .. } | InDoubt { .. } | Overtaken { .. })) => {
            error
        }
        _ if disk.go_on().is_err() => Error::Interrupted,
        _ => error,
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
