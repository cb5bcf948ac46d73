//! Takes the records to their loads: as they stream by, and then to the end.

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::DataType;
use siftload_core::flow;
use siftload_core::{Level, RowError};
use siftload_dsl::plan::{self, Plan};
use siftload_extract::Source;
use siftload_loader::{
    Address, Design, Load, LoadError, LoadOptions, Packed, Parents, Prepared, RowGroup, Rows,
    Session,
};
use siftload_matcher::Growing;

use crate::error::{Error, Result};
use crate::loaded::Table;
use crate::prepare::Project;
use crate::settle::Accounts;
use crate::stamp::{FilesStamp, Stamp};
use crate::trail::Trail;
use crate::work::{Part, Work};
use crate::{Event, LoadSummary, Settings, engine, rejects};

/// The open loads of a plan.
pub(crate) struct Loading<'s> {
    plan: &'s Plan,
    /// One for each of the plan's, and then that of the rejects.
    loads: Vec<Load<'s>>,
    /// For each of the plan's, its table's stamp, and whether that must be written in any case.
    stamps: Vec<(Stamp, bool)>,
    /// Empty if no load can find an error late.
    trail: Trail,
}

/// What one part gives to one load, and the number of the part's first record in its chunk.
type Share = (usize, Prepared, u64);

impl<'s> Loading<'s> {
    pub fn open(
        plan: &'s Plan,
        session: &'s Session,
        dimensions: &[Growing],
        project: &Project,
    ) -> Result<Self> {
        let own = plan.loads.iter().map(|load| (&load.options, load.shape.clone()));
        let rejects = plan.rejects_table().map(|options| (options, rejects::SCHEMA.clone().into()));
        let open = |(options, shape): (&LoadOptions, _)| {
            session.load(options.clone(), shape).map_err(Error::writing(&options.to))
        };
        let loads: Vec<Load> = own.chain(rejects).map(open).collect::<Result<_>>()?;
        let keeps_raw =
            plan.rejects_table().is_some() && loads.iter().any(|load| load.design().merges());
        let stamp = |(planned, load): (&plan::Load, &Load)| {
            Ok((
                Stamp::checked(load, &planned.options, &planned.id_columns, dimensions, project)?,
                false,
            ))
        };
        let stamps = plan.loads.iter().zip(&loads).map(stamp).collect::<Result<_>>()?;
        Ok(Self { plan, loads, stamps, trail: Trail::new(session.spool(false), keeps_raw) })
    }

    pub fn tables(&self) -> Vec<Table<'s>> {
        let all = self.plan.loads.iter().zip(&self.loads).zip(&self.stamps);
        all.map(|((planned, load), (stamp, _))| Table {
            options: &planned.options,
            stamp: stamp.files.clone(),
            is_empty: load.is_empty(),
        })
        .collect()
    }

    /// Gives each of those its new place in the list of loaded files.
    pub fn stamp_files(&mut self, all: impl IntoIterator<Item = FilesStamp>) {
        for ((stamp, is_needed), files) in self.stamps.iter_mut().zip(all) {
            (stamp.files, *is_needed) = (Some(files), true);
        }
    }

    /// Streams the records into the loads.
    pub fn stream(
        &mut self,
        sources: &[Source],
        settings: &Settings,
        dimensions: &mut [Growing],
        accounts: &mut Accounts,
    ) -> Result<()> {
        let (plan, trail) = (self.plan, &mut self.trail);
        let (mut designs, mut gatherers, mut packers, mut appenders) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for stages in self.loads.iter_mut().map(Load::stages) {
            designs.push(stages.design);
            gatherers.push(stages.gatherer);
            packers.push(stages.packer);
            appenders.push(stages.appender);
        }
        let needs_trail = designs
            .iter()
            .any(|design| design.merges() || matches!(design.to(), Address::Table(..)));
        let failed = |load: usize| Error::writing(designs[load].to());
        let gather = |(shares, work): (Vec<Share>, Work)| {
            settings.disk.go_on().map_err(|_| Error::Interrupted)?;
            let (first_record, mut full) = (accounts.summary.read, Vec::new());
            // Before the errors are settled, since a load may find an earlier one in these rows.
            for (load, rows, offset) in shares {
                let group = gatherers[load].push(designs[load], rows, first_record + offset);
                full.extend(group.map_err(failed(load))?.map(|group| (load, group)));
            }
            if needs_trail {
                trail.push(
                    &work.origins,
                    &Vec::from_iter(work.parts.iter().flat_map(Part::fates)),
                )?;
            }
            accounts.settle(work)?;
            let (bytes, total_bytes) = sources
                .iter()
                .map(Source::progress)
                .fold((0, 0), |sum, own| (sum.0 + own.0, sum.1 + own.1));
            (settings.observer)(Event::Progress {
                records: accounts.summary.read,
                bytes,
                total_bytes,
            });
            Ok(Some(full).filter(|full| !full.is_empty()))
        };
        let pack = |full: Vec<(usize, RowGroup)>| {
            full.into_iter()
                .map(|(load, group)| Ok((load, packers[load].pack(group).map_err(failed(load))?)))
                .collect()
        };
        let append = |packed: Vec<(usize, Packed)>| {
            packed.into_iter().try_for_each(|(load, rows)| {
                appenders[load].append(designs[load], rows).map_err(failed(load))
            })
        };
        let tail = flow::parallel(
            |mut work| Ok((share(plan, &designs, &mut work)?, work)),
            flow::ordered(gather, flow::parallel(pack, flow::last(append))),
        );
        engine::stream(&plan.flow, sources, dimensions, settings.batch_rows, tail)
    }

    /// A row that a load refuses before this record, at which the input stopped.
    pub fn earlier_refusal(self, record: u64) -> Option<Error> {
        let firsts =
            self.loads.into_iter().filter(|load| load.design().merges()).filter_map(|load| {
                let to = load.design().to().clone();
                Some(rejects::refused_by(&to, load.abandon().ok()?.next()?.ok()?))
            });
        let first =
            firsts.min_by_key(|error| error.row).filter(|error| (error.row as u64) < record)?;
        Some(self.trail.locate(first))
    }

    /// Empties the tables that are to be, the last first, as foreign keys need it.
    pub fn clear(&mut self) -> Result<()> {
        self.loads
            .iter_mut()
            .rev()
            .try_for_each(|load| load.clear().map_err(Error::writing(load.design().to())))
    }

    /// Resolves and stages every load, and sets aside the rows that they refuse.
    pub fn finish(
        self,
        dimensions: &[Growing],
        accounts: &mut Accounts,
    ) -> Result<Vec<LoadSummary>> {
        let (mut loads, trail) = (self.loads.into_iter(), &self.trail);
        let (mut summaries, mut refusals, mut stops) = (Vec::new(), Vec::new(), false);
        for ((planned, (mut stamp, is_needed)), load) in
            self.plan.loads.iter().zip(self.stamps).zip(loads.by_ref())
        {
            let options = &planned.options;
            let failed = |error| match error {
                LoadError::Row(error) => trail.locate(rejects::refused_by(&options.to, *error)),
                other => Error::writing(&options.to)(other),
            };
            stamp.files.take_if(|_| options.clears() && !is_needed);
            let resolved = load.resolve().map_err(failed)?.needing_stamp(is_needed);
            let own = resolved
                .refusals()
                .map(|error| error.map(|error| rejects::refused_by(&options.to, error)));
            // The later loads are still resolved, for the sake of the earliest error.
            stops |=
                refusals.push_mut(own.peekable()).peek().is_some() && self.plan.rejects.is_none();
            let counts = resolved.report().counts;
            if stops {
                continue;
            } else if options.clears() && !options.allow_empty && counts.rows == counts.rejected {
                return Err(accounts.empty(&options.to, counts.rejected));
            }
            stamp.files.iter_mut().for_each(|files| {
                files.has_rows = counts.inserted > 0 || (files.has_rows && counts.deleted == 0)
            });
            let stamp = stamp.renewed(&planned.id_columns, dimensions);
            summaries.push(LoadSummary::new(options, resolved.stage(stamp).map_err(failed)?));
        }
        let mut table = loads.next();
        // The next refusal of any load before a record.
        let mut next_before = |end: u64| {
            let record = |next: &Result<RowError, LoadError>| {
                next.as_ref().map_or(0, |error| error.row as u64)
            };
            let heads = refusals.iter_mut().filter_map(|own| Some((record(own.peek()?), own)));
            heads.filter(|(record, _)| *record < end).min_by_key(|(record, _)| *record)?.1.next()
        };
        for stretch in trail.stretches().take_while(|_| {
            summaries.len() < self.plan.loads.len()
                || summaries.iter().any(|load| load.report.counts.rejected > 0)
        }) {
            let mut stretch = stretch?;
            let (first, end) =
                (stretch.first_record, stretch.first_record + stretch.fates.len() as u64);
            let errors = std::iter::from_fn(|| next_before(end));
            let errors = errors.map(|error| {
                error.map(|error| RowError { row: error.row - first as usize, ..error })
            });
            let errors = errors.collect::<Result<Vec<_>, _>>()?;
            errors.iter().try_for_each(|error| accounts.refuse(error, &mut stretch))?;
            if let Some(table) = table.as_mut().filter(|_| !errors.is_empty()) {
                let to = table.design().to().clone();
                table
                    .push(&rejects::rows(&errors, &stretch.origins)?, 0)
                    .map_err(Error::writing(to))?;
            }
        }
        if let Some(table) = table {
            let to = table.design().to().clone();
            table
                .resolve()
                .and_then(|resolved| resolved.stage(None))
                .map_err(Error::writing(to))?;
        }
        Ok(summaries)
    }
}

/// Prepares a chunk's rows for each load, and notes in its parts what they refuse.
fn share(plan: &Plan, designs: &[&Design], work: &mut Work) -> Result<Vec<Share>> {
    let (mut shares, mut offset) = (Vec::new(), 0);
    for part in &mut work.parts {
        part.errors = part.batch.errors().to_vec();
        for (number, (load, design)) in plan.loads.iter().zip(designs).enumerate() {
            let rows = rows_for(load, number, part, work.source)?;
            let mut prepared = design.prepare(&rows).map_err(Error::writing(design.to()))?;
            part.errors.extend(
                prepared.errors.drain(..).map(|error| rejects::refused_by(design.to(), error)),
            );
            shares.push((number, prepared, offset));
        }
        part.errors.sort_by_key(|error| error.row);
        if let Some(design) = designs.get(plan.loads.len()).filter(|_| !part.errors.is_empty()) {
            let prepared = design.prepare(&rejects::rows(&part.errors, part.batch.origins())?);
            shares.push((plan.loads.len(), prepared.map_err(Error::writing(design.to()))?, offset));
        }
        offset += part.batch.rows() as u64;
    }
    Ok(shares)
}

fn rows_for(load: &plan::Load, tap: usize, part: &Part, source: usize) -> Result<Rows> {
    let (batch, is_detail) = (&part.batch, load.fields.table.depth > 0);
    let (level, live) = (part.level(load.fields.table), batch.unrejected(&part.taps[tap]));
    let columns = |level: &Level, columns: &[_]| -> Result<Vec<_>> {
        columns.iter().map(|&column| Ok(level.column(batch, column)?)).collect()
    };
    let parents = load
        .replace_by
        .iter()
        .map(|column| column.depth)
        .max()
        .filter(|_| !load.lacking_in.contains(&source))
        .map(|depth| -> Result<_> {
            let (above, mut starts) = (level.above(depth), level.starts(depth).unwrap_or_default());
            starts.pop();
            Ok(Parents {
                keys: columns(&above, &load.replace_by)?,
                live: above.mask(&live),
                records: above.records(batch),
                starts,
            })
        });
    let (live, mut values) = (level.mask(&live), columns(&level, &load.fields.columns)?);
    // A nested detail that the source lacks has no rows, and it takes a null to leave the stored ones.
    for (values, column) in values.iter_mut().zip(&load.shape.columns) {
        if column.lacking_in.contains(&source)
            && matches!(values.data_type(), DataType::List(item) if item.data_type().is_nested())
        {
            *values = new_null_array(values.data_type(), values.len());
        }
    }
    // An error that is not of one field, such as a cell too many, leaves all of them in doubt.
    let row_of = |error: &RowError| Some(error.row).filter(|_| !is_detail && error.field.is_some());
    Ok(Rows {
        batch: RecordBatch::try_new(load.fields.schema.clone(), values)?,
        records: is_detail.then(|| level.records(batch)),
        live,
        source,
        rejected: batch.errors().iter().map(row_of).collect(),
        parents: parents.transpose()?,
    })
}
