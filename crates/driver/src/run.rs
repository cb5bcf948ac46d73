//! A run from its locks to its commit.

use std::path::PathBuf;
use std::sync::Mutex;

use siftload_commit::{CommitError, Disk};
use siftload_core::flow::lock;
use siftload_core::source::RecordSource;
use siftload_core::{RowError, pipe, timing};
use siftload_dsl::plan::{Exported, Step};
use siftload_engine::{Error, RunContext, Settings, Summary};
use siftload_extract::Source;
use siftload_loader::{Address, LoadError, LoadOptions, Session};
use siftload_matcher::{GrowingMatcher, Outcome, Query};
use siftload_state::Inputs;

use crate::Result;
use crate::audit::Audit;
use crate::pipeline::{EarlierTries, Pipeline};

/// How often a run starts again, since leaving out some records has shown further ones to be refused.
const MOST_ROUNDS: usize = 8;
/// What a batch is cut down to once it has proved too large. Several are under way on each thread.
const BATCH_BYTES: usize = 8 << 20;

type Refused = Mutex<Vec<(usize, RowError)>>;

impl Pipeline {
    /// Checks what can be checked without reading records: the saved ids, that the tables were
    /// written with them, and that they can take the fields. Returns the notes that a run would
    /// start with.
    ///
    /// # Errors
    ///
    /// Fails as [`run`](Self::run) would for the same cause.
    pub fn check(mut self) -> Result<Vec<String>> {
        let was_dry = std::mem::replace(&mut self.project.settings.dry_run, true);
        if !was_dry && self.inputs.as_ref().is_some_and(|inputs| inputs.is_quiet_in_bucket) {
            self = Self::prepare(self.document, self.project.settings, Default::default())?;
        }
        let (session, dimensions) = self.begin()?;
        let (mut sources, refused) = (std::mem::take(&mut self.sources), Mutex::default());
        let of_loads = siftload_engine::check(
            &self.context(&session, &refused, false),
            &mut sources,
            &dimensions,
        )?;
        Ok(self
            .project
            .notes
            .into_iter()
            .chain(sources.iter().flat_map(Source::notes))
            .chain(of_loads)
            .collect())
    }

    /// Runs the pipeline, and publishes everything it writes or nothing.
    ///
    /// # Errors
    ///
    /// [`Error::fault`] says whether the remedy lies in the data, the pipeline or the surroundings.
    /// Nothing has been published then, unless the message lists it.
    pub fn run(self) -> Result<Summary> {
        let (summary, outcome) = self.run_counted()?;
        outcome.map(|()| summary)
    }

    /// Runs the pipeline, and returns the counts so far beside the outcome, even if the run stops.
    ///
    /// # Errors
    ///
    /// Fails only if the run cannot start, as when it cannot take a lock or read the saved ids.
    pub fn run_counted(self) -> Result<(Summary, Result<()>)> {
        self.run_with_dimensions().map(|(audit, outcome)| (audit.summary, outcome))
    }

    /// Runs the pipeline, and also returns the dimensions as it leaves them.
    ///
    /// # Errors
    ///
    /// Fails as [`run_counted`](Self::run_counted) does.
    pub fn run_with_dimensions(self) -> Result<(Audit, Result<()>)> {
        self.run_as(|_| {})
    }

    /// Runs the pipeline, and also returns what a report shows: the dimensions, and each load's first changes.
    ///
    /// # Errors
    ///
    /// Fails as [`run_counted`](Self::run_counted) does.
    pub fn run_audited(self) -> Result<(Audit, Result<()>)> {
        self.run_as(|pipeline| pipeline.project.samples = true)
    }

    /// Runs it as `adapt` leaves it. If some files are damaged, or a database refuses some
    /// records, it starts again without them, since other tables may have taken them by then. It
    /// also starts again if another has changed a database's table meanwhile, or if steps repeat
    /// long values so often that the batches must be smaller.
    pub(crate) fn execute(
        mut self,
        adapt: fn(&mut Self),
        lists_all_misses: bool,
    ) -> Result<(Audit, Result<()>)> {
        let (pool, settings) = (self.project.pool.clone(), self.project.settings.clone());
        adapt(&mut self);
        let refused = Mutex::new(self.earlier.refused.clone());
        let tried = pool.install(|| self.try_once(&refused, lists_all_misses));
        let (audit, outcome) = tried.map_err(|error| interrupted_or(error, &settings.disk))?;
        let refused = std::mem::take(&mut *lock(&refused));
        let is_conflict =
            matches!(outcome, Err(Error::Table { source: LoadError::Conflict(_), .. }));
        // Results do not depend on the size of the batches.
        let smaller = match &outcome {
            Err(Error::BatchTooLarge { records: records @ 2.., bytes, .. }) => {
                Some((records * BATCH_BYTES / bytes).clamp(1, records / 2))
            }
            _ => None,
        };
        let has_refusals =
            refused.len() > self.earlier.refused.len() && self.earlier.count < MOST_ROUNDS;
        let has_diverged = matches!(outcome, Err(Error::Diverged)) && !self.earlier.surveys_alone;
        if is_conflict || smaller.is_some() || has_refusals || has_diverged {
            let settings =
                Settings { batch_rows: smaller.unwrap_or(settings.batch_rows), ..settings };
            let set_aside = self.inputs.as_ref().map(|inputs| inputs.set_aside.clone());
            let mut again = Self::prepare(self.document, settings, set_aside.unwrap_or_default())?;
            // Records are known by their numbers.
            if let (Some(before), Some(now), false) =
                (&self.inputs, &again.inputs, refused.is_empty())
            {
                before.check_same(now)?;
            }
            again.earlier = EarlierTries {
                count: self.earlier.count + 1,
                refused,
                holds_databases: self.earlier.holds_databases || is_conflict,
                surveys_alone: self.earlier.surveys_alone || has_diverged,
            };
            return again.execute(adapt, lists_all_misses);
        }
        if let (Err(error), Some(inputs), false) =
            (&outcome, &self.inputs, audit.summary.is_all_read)
        {
            let damaged = pool.install(|| inputs.damaged(error.is_of_file()))?;
            if !damaged.is_empty() {
                return Self::prepare(self.document, settings, damaged)?
                    .execute(adapt, lists_all_misses);
            }
        }
        Ok((audit, outcome))
    }

    fn try_once(
        &mut self,
        refused: &Refused,
        lists_all_misses: bool,
    ) -> Result<(Audit, Result<()>)> {
        let _timer = timing::in_order("open");
        let mut sources = std::mem::take(&mut self.sources);
        for (number, source) in sources.iter_mut().enumerate() {
            if let Some(used) = self.plan.used_columns(number) {
                source.read_only(|column| used.contains(&column));
            }
        }
        let (session, mut dimensions) = self.begin()?;
        // An audit keeps more of each miss than the workers send.
        let cluster = self.project.settings.cluster.clone().filter(|_| !lists_all_misses);
        let spread =
            cluster.map(|cluster| self.spread(cluster, &sources, &dimensions)).transpose()?;
        let (mut summary, staged) = siftload_engine::stage(
            &RunContext {
                spread: spread.as_ref(),
                ..self.context(&session, refused, lists_all_misses)
            },
            &mut sources,
            &mut dimensions,
        );
        let _timer = timing::in_order("commit");
        let upkeep = staged.and_then(|()| Ok(session.commit()?));

        // Few notes are shown, so those on what became of whole files go before those on layouts.
        let notes = &mut summary.notes;
        notes.extend(summary.loads.iter().flat_map(|load| load.report.notes.clone()));
        notes.extend_from_slice(&self.project.notes);
        notes
            .extend(sources.iter().flat_map(|source| source.notes().chain(source.closing_notes())));
        notes.extend(self.plan.flow.notes());
        notes.extend(upkeep.iter().flatten().cloned());
        let outcome =
            upkeep.map(drop).map_err(|error| interrupted_or(error, &self.project.settings.disk));
        Ok((self.audit_of(summary, &dimensions), outcome))
    }

    pub(crate) fn context<'a>(
        &'a self,
        session: &'a Session,
        refused: &'a Refused,
        lists_all_misses: bool,
    ) -> RunContext<'a> {
        RunContext {
            plan: &self.plan,
            settings: &self.project.settings,
            session,
            ids: &self.project.ids,
            inputs: self.inputs.as_ref(),
            watched: &self.project.watched,
            refused,
            holds_databases: self.earlier.holds_databases,
            lists_all_misses,
            spread: None,
        }
    }

    /// The options of every table that it writes, in the order in which they are published.
    pub(crate) fn tables(&self) -> Vec<&LoadOptions> {
        let exports = self.plan.exports.iter().filter_map(|export| match &export.to {
            Exported::Table(options) => Some(&**options),
            Exported::File(..) => None,
        });
        self.plan
            .loads
            .iter()
            .map(|load| &load.options)
            .chain(exports)
            .chain(self.plan.rejects_table())
            .collect()
    }

    /// Runs it for good. If that fails, whoever waits at a named pipe is let go.
    fn run_as(self, adapt: fn(&mut Self)) -> Result<(Audit, Result<()>)> {
        let tables = self.tables().into_iter().filter(|_| !self.project.settings.dry_run);
        let outputs: Vec<PathBuf> =
            tables.filter_map(|load| load.to.path().map(Into::into)).collect();
        let done = self.execute(adapt, false);
        if !matches!(done, Ok((_, Ok(())))) {
            outputs.iter().for_each(|path| pipe::release_reader(path));
        }
        done
    }

    /// Takes the locks, and then reads the saved ids.
    pub(crate) fn begin(&mut self) -> Result<(Session, Vec<GrowingMatcher>)> {
        let (plan, state_paths) = (&self.plan, self.project.ids.paths());
        let gives_ids = self.gives_ids();
        // State goes first, so that no table ever shows an id that could still be lost.
        let states = state_paths
            .into_iter()
            .zip(&gives_ids)
            .filter(|(path, gives_ids)| **gives_ids || self.project.settings.disk.exists(path));
        let mut files: Vec<_> = states
            .map(|(path, _)| path)
            .chain(self.inputs.iter().flat_map(Inputs::state_paths))
            .chain(plan.logs.iter().filter_map(|log| log.to.clone()))
            .collect();
        files.extend(plan.exports.iter().filter_map(|export| match &export.to {
            Exported::File(path, _) => Some(path.clone()),
            Exported::Table(_) => None,
        }));
        let loads = self.tables();
        let tables: Vec<&Address> = loads.iter().flat_map(|options| options.addresses()).collect();
        let emptied =
            loads.iter().filter(|options| options.clears()).map(|options| options.to.clone());
        let session = self.project.begin(files, &tables)?.emptying(emptied.collect());
        Ok((session, self.open_dimensions()?))
    }

    /// Joins the dimensions to the saved ids.
    pub(crate) fn open_dimensions(&mut self) -> Result<Vec<GrowingMatcher>> {
        let gives_ids = self.gives_ids();
        let dimensions = self.project.open_dimensions(|number, dimension, mut ledger| {
            if gives_ids[number] {
                ledger.reserve_declared_ids();
            }
            GrowingMatcher::new(dimension, ledger)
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
        Ok(dimensions)
    }

    /// For each dimension that is yet to be opened, whether the run may give it ids.
    fn gives_ids(&self) -> Vec<bool> {
        let grows = |dimension: usize| {
            self.plan.flow.steps.iter().any(|step| matches!(step, Step::Match(step) if step.options.grows() && step.dimensions.contains(&dimension)))
        };
        self.project
            .ids
            .declared
            .iter()
            .enumerate()
            .map(|(number, declared)| grows(number) || declared.values.needs_ids())
            .collect()
    }
}

/// Whatever fails for an interruption fails in its own words. Past the commit point those still hold.
fn interrupted_or(error: Error, disk: &Disk) -> Error {
    use CommitError::{InDoubt, Overtaken, Unfinished};
    match error {
        Error::Commit(LoadError::Commit(Unfinished { .. } | InDoubt { .. } | Overtaken { .. })) => {
            error
        }
        _ if disk.cancel.check().is_err() => Error::Interrupted,
        _ => error,
    }
}
