//! A run from its locks to its commit.

use std::path::PathBuf;

use arrow::array::RecordBatch;
use siftload_dimensions::forge;
use siftload_dsl::plan::{Load, Plan, Rows, Step};
use siftload_extract::Source;
use siftload_loader::{Compression, EncodedRowGroup, RowGroup};
use siftload_matcher::Growing;

use crate::error::{Error, Result};
use crate::logs::OpenLog;
use crate::outputs::{Outputs, Table};
use crate::settle::Accounts;
use crate::work::Work;
use crate::{
    DimensionSummary, Event, LoadSummary, Pipeline, Replaced, Settings, Summary, engine, flow,
    rejects, state,
};

/// The different misses that a match keeps count of, and those that the summary lists.
const TALLIED: usize = 1 << 16;
const LISTED: usize = 10;

impl Pipeline {
    /// Checks what can be checked without reading records: the saved ids, and that the tables
    /// were written with them. Returns the notes that a run would start with.
    pub fn check(mut self) -> Result<Vec<String>> {
        self.open_checked_dimensions()?;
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
        let mut outputs =
            Outputs::begin(self.files_to_write(&state_paths), &self.project.settings)?;
        let mut dimensions = self.open_checked_dimensions()?;
        let sizes: Vec<usize> =
            dimensions.iter().map(|growing| growing.matcher().dimension().values().len()).collect();
        let (plan, settings) = (&self.plan, &self.project.settings);

        let logs =
            plan.logs.iter().map(|log| OpenLog::new(log, &outputs)).collect::<Result<_>>()?;
        let mut accounts = Accounts::new(plan, settings, &dimensions, logs, tallied);
        let mut tables = record_tables(plan, &outputs)?;
        let row_counts =
            stream(plan, &self.sources, settings, &mut dimensions, &mut accounts, &mut tables)?;
        let mut summary = accounts.close(listed)?;

        let mut tables = tables.into_iter();
        for load in &plan.loads {
            let rows = match load.rows {
                Rows::Records { tap, .. } if row_counts[tap] == 0 && !load.options.allow_empty => {
                    return Err(Error::Empty {
                        path: load.options.to.clone(),
                        read: summary.read,
                        filtered: summary.filtered,
                        rejected: summary.rejected,
                    });
                }
                Rows::Records { tap, .. } => {
                    tables.next().map_or(Ok(()), |table| {
                        table.finish([], state::stamps(load, &dimensions), &mut outputs)
                    })?;
                    row_counts[tap]
                }
                Rows::Dimension(number) | Rows::ForgeDimension(number) => {
                    export(load, number, &dimensions, &mut outputs)?
                }
            };
            summary.loads.push(LoadSummary { to: load.options.to.display().to_string(), rows });
        }
        tables.try_for_each(|rejects| rejects.finish([], None, &mut outputs))?;
        accounts.logs.into_iter().try_for_each(|log| log.finish(&mut outputs))?;
        for (growing, path) in dimensions.iter().zip(&state_paths) {
            outputs.save(path, growing.ledger().journal())?;
        }
        outputs.commit()?;

        summary.notes.splice(0..0, self.project.notes);
        summary.dimensions = dimensions
            .iter()
            .zip(sizes)
            .map(|(growing, before)| describe(growing, before))
            .collect();
        Ok((summary, dimensions))
    }

    /// State goes first, so that no table ever shows an id that could still be lost.
    fn files_to_write(&self, state_paths: &[PathBuf]) -> Vec<PathBuf> {
        let plan = &self.plan;
        let states = state_paths
            .iter()
            .enumerate()
            .filter(|&(number, path)| self.gives_ids(number) || path.exists());
        (states.map(|(_, path)| path).chain(plan.loads.iter().map(|load| &load.options.to)))
            .chain(plan.rejects.iter().map(|rejects| &rejects.to))
            .chain(plan.logs.iter().filter_map(|log| log.to.as_ref()))
            .cloned()
            .collect()
    }

    fn gives_ids(&self, dimension: usize) -> bool {
        let grows = |step: &Step| matches!(step, Step::Match(step) if step.options.unmatched.grows() && step.dimensions.contains(&dimension));
        self.plan.flow.steps.iter().any(grows)
            || self.project.declared[dimension].values.needs_ids()
    }

    fn open_checked_dimensions(&mut self) -> Result<Vec<Growing>> {
        let state_paths = self.project.state_paths();
        let gives_ids: Vec<bool> =
            (0..state_paths.len()).map(|number| self.gives_ids(number)).collect();
        let dimensions = self.project.open_dimensions(|number, dimension, mut ledger| {
            if gives_ids[number] {
                ledger.reserve_declared_ids();
            }
            Growing::new(dimension, ledger)
        })?;
        if !self.project.settings.new_ids {
            self.plan
                .loads
                .iter()
                .try_for_each(|load| state::check_stamps(load, &dimensions, &state_paths))?;
        }
        Ok(dimensions)
    }
}

/// One table for each tap, and then the rejects.
fn record_tables(plan: &Plan, outputs: &Outputs) -> Result<Vec<Table>> {
    let loads = plan.loads.iter().filter_map(|load| match &load.rows {
        Rows::Records { fields, .. } => {
            Some((&load.options.to, fields.schema.clone(), load.options.compression))
        }
        _ => None,
    });
    let rejects = plan
        .rejects
        .iter()
        .map(|rejects| (&rejects.to, rejects::SCHEMA.clone(), Compression::default()));
    loads
        .chain(rejects)
        .map(|(path, schema, compression)| Table::create(outputs, path, schema, compression))
        .collect()
}

/// The rows that a chunk gives to each of the [`record_tables`].
fn select(plan: &Plan, tables: usize, work: &Work) -> Result<Vec<(usize, RecordBatch)>> {
    let mut selected = Vec::new();
    for part in &work.parts {
        for load in &plan.loads {
            if let Rows::Records { tap, fields } = &load.rows {
                selected.push((
                    *tap,
                    part.batch.select(
                        fields.table,
                        &fields.schema,
                        &fields.columns,
                        &part.taps[*tap],
                    )?,
                ));
            }
        }
        if plan.rejects.is_some() && !part.batch.errors().is_empty() {
            selected.push((tables - 1, rejects::rows(&part.batch)?));
        }
    }
    Ok(selected)
}

/// Streams the records into the tables, all but each one's last row group. Returns their row counts.
fn stream(
    plan: &Plan,
    sources: &[Source],
    settings: &Settings,
    dimensions: &mut [Growing],
    accounts: &mut Accounts,
    tables: &mut [Table],
) -> Result<Vec<u64>> {
    let mut row_counts = vec![0; tables.len()];
    let (mut paths, mut groups, mut encoders, mut files) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for table in tables {
        paths.push(&table.path);
        groups.push(&mut table.groups);
        encoders.push(&table.encoder);
        files.push(&mut table.file);
    }
    let gather = |(selected, work): (Vec<(usize, RecordBatch)>, Work)| {
        accounts.settle(work)?;
        let (bytes, total_bytes) = sources
            .iter()
            .map(Source::progress)
            .fold((0, 0), |sum, own| (sum.0 + own.0, sum.1 + own.1));
        (settings.observer)(Event::Progress { records: accounts.summary.read, bytes, total_bytes });
        let mut full = Vec::new();
        for (table, rows) in selected {
            row_counts[table] += rows.num_rows() as u64;
            if !settings.dry_run {
                full.extend(
                    groups[table]
                        .push(rows)
                        .map_err(Error::writing(paths[table]))?
                        .map(|group| (table, group)),
                );
            }
        }
        Ok(Some(full).filter(|full| !full.is_empty()))
    };
    let encode = |full: Vec<(usize, RowGroup)>| {
        full.into_iter()
            .map(|(table, group)| {
                Ok((table, encoders[table].encode(group).map_err(Error::writing(paths[table]))?))
            })
            .collect()
    };
    let append = |encoded: Vec<(usize, EncodedRowGroup)>| {
        encoded.into_iter().try_for_each(|(table, group)| {
            files[table].append(group).map_err(Error::writing(paths[table]))
        })
    };
    let tail = flow::parallel(
        |work| Ok((select(plan, paths.len(), &work)?, work)),
        flow::ordered(gather, flow::parallel(encode, flow::last(append))),
    );
    engine::stream(&plan.flow, sources, dimensions, settings.batch_rows, tail)?;
    Ok(row_counts)
}

fn export(
    load: &Load,
    number: usize,
    dimensions: &[Growing],
    outputs: &mut Outputs,
) -> Result<u64> {
    let (dimension, path) = (dimensions[number].matcher().dimension(), &load.options.to);
    let mut batches = dimension.export().peekable();
    match (&load.rows, batches.peek()) {
        (Rows::Dimension(_), Some(first)) => {
            Table::create(outputs, path, first.schema(), load.options.compression)?.finish(
                batches,
                state::stamps(load, dimensions),
                outputs,
            )?;
        }
        _ => outputs.write(path, |file| forge::write(dimension, file))?,
    }
    Ok(dimension.values().len() as u64)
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
