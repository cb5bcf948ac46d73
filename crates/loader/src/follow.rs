//! Details follow their parent: what one load did with its records decides what another may do.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, UInt8Array, new_null_array};
use arrow::compute::{filter_record_batch, nullif};
use arrow::datatypes::{Field, Schema, UInt8Type};
use siftload_core::names;
use siftload_core::spool::{Spool, numbers};

use crate::error::{LoadError, Result};
use crate::layout::{NO_RECORD, batch_of, op};
use crate::load::rewrite;
use crate::plan::LoadPlan;
use crate::{Address, Counts, Load, LoadOptions, Mode, ResolvedLoad, fit};

/// What has become of a parent, other than being loaded.
pub(crate) mod fate {
    /// It was stale, or refused.
    pub const PASSED_OVER: u8 = 0;
    /// It was deleted, by a record or as missing.
    pub const DELETED: u8 = 1;
    /// After all changes, its stored row leaves the table.
    pub const GONE: u8 = 2;
    /// It was passed over for a stored row, of which this run knows no details.
    pub const OUTDATED: u8 = 3;
}

/// What a load has to tell those that follow it.
#[derive(Default)]
pub(crate) struct ParentOutcomes {
    /// One bit for each record, set if its details are not to be loaded.
    withheld: Vec<u64>,
    has_outdated: bool,
    /// The [reported](LoadPlan::reported) columns, and then the moment, the record, the number in
    /// the input and the [`fate`].
    pub events: Vec<Spool>,
}

impl ParentOutcomes {
    pub fn withhold(&mut self, record: u64) {
        if record != NO_RECORD {
            let word = (record / 64) as usize;
            self.withheld.resize(self.withheld.len().max(word + 1), 0);
            self.withheld[word] |= 1 << (record % 64);
        }
    }

    /// Withholds the records of some events.
    pub fn note(&mut self, events: &RecordBatch) {
        numbers(events, events.num_columns() - 3).iter().for_each(|&record| self.withhold(record));
        let fates = events.column(events.num_columns() - 1).as_primitive::<UInt8Type>();
        self.has_outdated |= fates.values().contains(&fate::OUTDATED);
    }

    fn is_withheld(&self, record: u64) -> bool {
        self.withheld.get((record / 64) as usize).is_some_and(|word| word >> (record % 64) & 1 == 1)
    }
}

impl Load<'_> {
    /// Makes this the parent of a load that is yet to be started. `shared` names the columns that
    /// both have, each here and there. Returns whether those tell which rows belong to which.
    pub fn lead(&mut self, detail: &mut LoadOptions, shared: &[(String, String)]) -> bool {
        let plan = &mut self.plan;
        let used = |text: &String| plan.used_columns(std::slice::from_ref(text)).ok()?.pop();
        let shared: Vec<(usize, &String)> =
            shared.iter().filter_map(|(ours, theirs)| Some((used(ours)?, theirs))).collect();
        let by_key = plan.key.iter().map(|key| shared.iter().find(|(ours, _)| ours == key));
        let by_name = |name: &String| shared.iter().find(|(_, theirs)| names::same(theirs, name));
        let choices: [Option<Vec<_>>; 2] =
            [by_key.collect(), detail.replace_by.iter().map(by_name).collect()];
        let is_needed = detail.goes_with_parent() || detail.delete_missing.is_some();
        let link = choices.into_iter().flatten().find(|link| is_needed && !link.is_empty());
        let link = link.unwrap_or_default();
        // The versions of a detail end at the date of the record that deletes their parent.
        let dating = detail.valid_from.as_ref().and_then(by_name);
        plan.moment = plan.moment.or(dating.map(|&(used, _)| plan.inputs[used]));
        let reported = plan.reported.get_or_insert_default();
        let place = |(ours, _): &&(usize, &String)| {
            reported.push(*ours);
            reported.len() - 1
        };
        self.links.push((detail.to.clone(), link.iter().map(place).collect()));
        detail.parent_key = Some(link.iter().map(|(_, theirs)| (*theirs).clone()).collect());
        !link.is_empty()
    }

    /// Keeps its rows from the table until it has [followed](Self::follow) its parent.
    pub fn hold(&mut self) {
        self.gatherer.waiting.get_or_insert_with(|| self.session.spool(false));
    }

    /// Drops the rows of the records that the parent did not load, and removes those of the rows
    /// that it deleted. Call it after the input has ended, and before the parent is staged.
    ///
    /// # Errors
    ///
    /// Fails if rows cannot be spilled to the temporary folder, or if the session is cancelled.
    pub fn follow(&mut self, parent: &ResolvedLoad) -> Result<()> {
        for file in (0..self.plan.schedule.file_count()).filter(|_| !parent.load.refused.is_empty())
        {
            self.doubt(file, "the database has refused the parents of some rows");
        }
        let (plan, fates) = (&self.plan, &parent.merge.fates);
        let link = parent.load.links.iter().find(|(to, _)| to == plan.to());
        let (Some((_, link)), Some(changes)) = (link, &mut self.gatherer.waiting) else {
            return Ok(());
        };
        if fates.has_outdated && plan.options.clears() {
            let reason = format!(
                "some records are older than their rows in {}, whose details would be lost; give this load replace-by, so that it keeps them",
                parent.load.plan.to()
            );
            return Err(LoadError::Guard { code: "late-snapshot", file: None, reason });
        }
        let (layout, counts) = (plan.changes(), &mut self.gatherer.report.counts);
        if !fates.withheld.is_empty() {
            rewrite(changes, |batch| {
                let records = numbers(&batch, layout.record()).iter();
                let kept: Vec<bool> = records.map(|&record| !fates.is_withheld(record)).collect();
                let ops = layout.ops(&batch).iter().zip(&kept);
                counts.withhold(
                    ops.filter(|&(&asked, is_kept)| op::is_row(asked) && !is_kept).count(),
                );
                Ok(filter_record_batch(&batch, &kept.into())?)
            })?;
        }
        if link.is_empty() {
            return Ok(());
        }
        let options = &plan.options;
        add_events(plan, changes, fates, link, |fate| match fate {
            fate::DELETED if options.goes_with_parent() => Some(op::ORPHAN),
            fate::PASSED_OVER | fate::OUTDATED if options.delete_missing.is_some() => {
                Some(op::SPARE_ALL)
            }
            _ => None,
        })?;
        let shares_database = matches!(
            (plan.to(), parent.load.plan.to()),
            (Address::Table(own, _), Address::Table(other, _)) if own.is(other)
        );
        let loses_rows = parent.report().counts.deleted > 0 && !self.is_empty();
        let deletes = !options.replace_by.is_empty() && options.mode != Mode::History;
        if shares_database && loses_rows && deletes && !options.clears() && !self.session.is_dry() {
            let removed = self.remove_ahead(fates, link)?;
            self.gatherer.report.counts +=
                Counts { deleted: removed, removed, ..Counts::default() };
        }
        Ok(())
    }

    /// A foreign key lets a parent go only after its details, and come only before them. So those
    /// of the parents that go are removed by a load of their own. Returns their number.
    fn remove_ahead(&self, fates: &ParentOutcomes, link: &[usize]) -> Result<u64> {
        let plan = &self.plan;
        let columns = plan.parent_key.iter().map(|&used| plan.column(used));
        let fields: Vec<Field> = columns
            .map(|column| Field::new(&column.name, column.data_type.clone(), true))
            .collect();
        let options = LoadOptions {
            parent_key: Some(fields.iter().map(|field| field.name().clone()).collect()),
            cascade: plan.options.cascade,
            ..LoadOptions::new(plan.to().clone(), Mode::Append)
        };
        let deliveries = plan.schedule.deliveries.clone();
        let mut load = self.session.load_deliveries(
            options,
            Arc::new(Schema::new(fields)).into(),
            deliveries,
        )?;
        if let Some(changes) = &mut load.gatherer.waiting {
            add_events(&load.plan, changes, fates, link, |fate| {
                (fate == fate::GONE).then_some(op::ORPHAN)
            })?;
        }
        Ok(load.resolve()?.stage(self.stamp().map(Into::into))?.counts.deleted)
    }
}

/// Adds a change for each event that asks for one. The fold puts those in their places.
fn add_events(
    plan: &LoadPlan,
    changes: &mut Spool,
    fates: &ParentOutcomes,
    link: &[usize],
    asks: impl Fn(u8) -> Option<u8>,
) -> Result<()> {
    let (layout, blank) = (plan.changes(), plan.no_changes()?);
    for events in fates.events.iter().cloned().flatten() {
        let events: RecordBatch = events?;
        let [.., moments, records, sequence, fates] = events.columns() else { continue };
        let nulls = |column: &ArrayRef| new_null_array(column.data_type(), events.num_rows());
        let mut columns: Vec<ArrayRef> = blank.columns().iter().map(nulls).collect();
        for (&used, &place) in plan.parent_key.iter().zip(link) {
            let (values, faults) = fit::fit(events.column(place), plan.column(used), fit::POINT)?;
            let mut misfits = vec![false; values.len()];
            faults.iter().for_each(|fault| misfits[fault.row] = true);
            columns[used] = nullif(&values, &misfits.into())?;
        }
        let ops: UInt8Array = fates.as_primitive::<UInt8Type>().unary_opt(&asks);
        let wanted: BooleanArray = arrow::compute::is_not_null(&ops)?;
        (columns[layout.record()], columns[layout.number()]) = (records.clone(), sequence.clone());
        columns[layout.op()] = Arc::new(ops);
        if let Some(last) = columns.last_mut().filter(|_| plan.moment.is_some()) {
            *last = moments.clone();
        }
        changes.push(filter_record_batch(&batch_of(columns)?, &wanted)?)?;
    }
    Ok(())
}
