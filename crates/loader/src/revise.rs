//! Changes some columns of the stored rows where they are, whether or not the table has a key.

use std::sync::{Arc, Mutex};

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, TimestampMicrosecondArray, UInt32Array,
    new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{filter_record_batch, take_record_batch};
use arrow::datatypes::{DataType, Schema};
use siftload_core::flow::lock;
use siftload_core::spool::{MergedSpools, Spool};
use siftload_core::{Quoted, names};

use crate::changes::ChangeFile;
use crate::delivery::Schedule;
use crate::error::{LoadError, Result};
use crate::layout::{NO_RECORD, batch_of, flags, whole};
use crate::memo::TableMemo;
use crate::merge::{KeyFilter, Merge, equal, moments};
use crate::plan::LoadPlan;
use crate::table::{TableColumn, Updates};
use crate::{Address, Delivery, Load, LoadOptions, Mode, Report, Session, fit};

/// A table whose rows are to get new values in some columns. In a history, the current rows get a
/// new version.
pub struct Revision<'s> {
    load: Load<'s>,
    edits: Mutex<Edits>,
}

#[derive(Default)]
struct Edits {
    updates: Vec<Spool>,
    inserts: Vec<Spool>,
    rows: u64,
    changed: u64,
}

/// Some stored rows.
#[derive(Debug)]
pub struct StoredRows<'a> {
    /// The columns that were asked for.
    pub columns: &'a [ArrayRef],
    /// Their places in the table, which are in its order.
    pub positions: &'a [u64],
}

impl Address {
    /// Whether its rows can be changed where they are.
    pub fn can_be_revised(&self) -> bool {
        matches!(self, Self::Parquet(_) | Self::Delta(_) | Self::Table(..))
    }
}

impl Session {
    /// Returns the names of the columns of a table that has rows, each with whether rows are found by it.
    ///
    /// # Errors
    ///
    /// Fails if the table cannot be read.
    pub fn stored_columns(&self, options: &LoadOptions) -> Result<Vec<(String, bool)>> {
        let table = self
            .table(&LoadOptions::new(options.to.clone(), Mode::Append), &Schema::empty().into())?;
        let stored = table.stored();
        let keys = || [&stored.key, &options.key, &options.replace_by].into_iter().flatten();
        let columns = stored.columns.iter().filter(|_| !stored.is_empty);
        Ok(columns
            .map(|column| (column.name.clone(), keys().any(|key| names::same(key, &column.name))))
            .collect())
    }

    /// Starts to revise some of [those](Self::stored_columns), in place of the table's load.
    ///
    /// # Errors
    ///
    /// Fails if the table cannot be read, or lacks one of them.
    pub fn revise(&self, of_load: &LoadOptions, columns: &[String]) -> Result<Revision<'_>> {
        let is_history = of_load.mode == Mode::History;
        let mut options = LoadOptions::new(
            of_load.to.clone(),
            if is_history { Mode::History } else { Mode::Append },
        );
        let mut table = self.table(&options, &Schema::empty().into())?;
        let stored = table.stored();
        let find =
            |name: &str| stored.columns.iter().find(|column| names::same(&column.name, name));
        let mut wanted = columns.to_vec();
        let is_wanted =
            |wanted: &[String], name: &str| wanted.iter().any(|own| names::same(own, name));
        if is_history {
            let own_key =
                stored.key.iter().filter(|name| !names::same(name, crate::HISTORY_COLUMNS[0]));
            options.key = if of_load.key.is_empty() {
                own_key.cloned().collect()
            } else {
                of_load.key.clone()
            };
            wanted.extend(options.key.iter().filter(|name| !is_wanted(columns, name)).cloned());
        }
        options.untracked =
            of_load.untracked.iter().filter(|name| is_wanted(&wanted, name)).cloned().collect();
        (options.compression, options.run_into) =
            (of_load.compression, of_load.run_into.clone().filter(|name| find(name).is_some()));
        options.changes_to = of_load.changes_to.clone();
        let field = |name: &String| {
            find(name)
                .map(TableColumn::field)
                .ok_or_else(|| LoadError::Mismatch(format!("it has no column {}", Quoted(name))))
        };
        let schema = Arc::new(Schema::new(wanted.iter().map(field).collect::<Result<Vec<_>>>()?));
        let schedule = Schedule::new(vec![Delivery::default()], false);
        let plan =
            LoadPlan::new(options, schema.into(), schedule, self.context().now, table.as_ref())?;
        let (memo, _) = TableMemo::read(table.as_mut())?;
        let mut load = Load::new(self, plan, table, memo, None)?;
        // Stored rows have all their values, and only a new version gets some from the database.
        load.change_file = ChangeFile::of(&load.plan, |name| {
            !is_history || load.plan.used.iter().any(|&place| load.plan.table[place].name == name)
        })?;
        Ok(Revision { load, edits: Mutex::default() })
    }
}

impl<'s> Revision<'s> {
    /// Returns the load that will write it.
    pub fn load(&self) -> &Load<'s> {
        &self.load
    }

    /// Gives `revise` all rows, on any thread and in any order. It returns the new values of some
    /// columns, each with its place. What an earlier pass has changed is forgotten.
    ///
    /// # Errors
    ///
    /// Fails if `revise` does, if the table cannot be read, or if a column cannot hold a new value.
    pub fn pass(
        &mut self,
        revise: impl Fn(StoredRows) -> Result<Vec<(usize, ArrayRef)>> + Sync,
    ) -> Result<()> {
        *lock(&self.edits) = Edits::default();
        let (empty, edits) = (self.load.session.spool(true), &self.edits);
        let (plan, table) = self.load.plan_and_table();
        table.fetch(plan, &KeyFilter::all(plan, empty.clone()), &|found| {
            let found = current_rows(plan, found)?;
            let positions = plan.found().positions(&found);
            let new = revise(StoredRows { columns: &found.columns()[..plan.width()], positions })?;
            let [updates, inserts] = edits_of(plan, &found, new)?;
            let spooled = |batch: &RecordBatch| {
                let mut spool = empty.clone();
                spool.push(batch.clone()).and_then(|()| spool.flush()).map(|()| spool)
            };
            let (changed, updates, inserts) =
                (updates.num_rows() as u64, spooled(&updates)?, spooled(&inserts)?);
            let mut edits = lock(edits);
            edits.updates.push(updates);
            edits.inserts.push(inserts);
            (edits.rows, edits.changed) =
                (edits.rows + found.num_rows() as u64, edits.changed + changed);
            Ok(())
        })
    }

    /// Makes the last pass part of the session's commit. `stamp` stays with the rows.
    ///
    /// # Errors
    ///
    /// Fails if the table cannot be written.
    pub fn stage(self, stamp: Option<String>) -> Result<Report> {
        let Edits { updates, inserts, rows, changed } = std::mem::take(&mut *lock(&self.edits));
        let (place, mut merge) = (self.load.plan.edits().place(), Merge::default());
        merge.updates = Updates { edits: MergedSpools::new(place, updates), ..Updates::default() };
        merge.inserts = MergedSpools::new(place, inserts);
        merge.fetched = Some(KeyFilter::all(&self.load.plan, self.load.session.spool(true)));
        let counts = &mut merge.report.counts;
        (counts.rows, counts.updated, counts.unchanged) = (rows, changed, rows - changed);
        let needs_stamp = self.load.stamp() != stamp.as_deref();
        self.load.resolved_as(merge).needing_stamp(needs_stamp).stage(stamp)
    }
}

/// Without a history's closed versions, and in the order of their positions.
fn current_rows(plan: &LoadPlan, mut found: RecordBatch) -> Result<RecordBatch> {
    if let Some(valid_from) = plan.valid_from() {
        let (current, _) =
            fit::to_type(found.column(valid_from + 2), &DataType::Boolean, fit::POINT)?;
        found = filter_record_batch(&found, current.as_boolean())?;
    }
    let positions = plan.found().positions(&found);
    if positions.is_sorted() {
        return Ok(found);
    }
    let mut rows: Vec<u32> = (0..positions.len() as u32).collect();
    rows.sort_by_key(|&row| positions[row as usize]);
    Ok(take_record_batch(&found, &UInt32Array::from(rows))?)
}

/// The [edits](crate::layout::EditLayout) of the rows that change, and the new versions of a history.
fn edits_of(
    plan: &LoadPlan,
    found: &RecordBatch,
    new: Vec<(usize, ArrayRef)>,
) -> Result<[RecordBatch; 2]> {
    let (rows, old) = (found.num_rows(), &found.columns()[..plan.width()]);
    let fitted =
        |values: &ArrayRef, column: usize| match fit::fit(values, plan.column(column), fit::POINT)?
        {
            (values, faults) if faults.is_empty() => Ok(values),
            (_, faults) => Err(LoadError::Data(format!(
                "its column {} cannot take a new value: {}",
                Quoted(&plan.column(column).name),
                faults[0].reason
            ))),
        };
    let none = BooleanBuffer::new_unset(rows);
    let (mut values, mut written, mut changed, mut versioned) =
        (old.to_vec(), vec![none.clone(); old.len()], none.clone(), none.clone());
    for (column, new) in new {
        values[column] = fitted(&new, column)?;
        written[column] = !&equal(&values[column], &old[column])?;
        changed |= &written[column];
        if plan.valid_from().is_some() && plan.is_tracked[column] {
            versioned |= &written[column];
        }
        if let Some(valid) =
            values[column].logical_nulls().filter(|_| !plan.column(column).nullable)
            && (&written[column] & &!valid.inner()).count_set_bits() > 0
        {
            return Err(LoadError::Data(format!(
                "a text no longer matches, and its column {} cannot be null",
                Quoted(&plan.column(column).name)
            )));
        }
    }
    let times = |micros: Vec<i64>, column| {
        fitted(
            &(Arc::new(TimestampMicrosecondArray::from(micros).with_timezone("UTC")) as _),
            column,
        )
    };
    if let Some(column) = plan.run_into {
        (values[column], written[column]) = (times(vec![plan.now; rows], column)?, changed.clone());
    }
    let (mut next, all) = (values.clone(), vec![!&none; old.len()]);
    if let Some(from) = plan.valid_from() {
        if (plan.found().unreadable(found) & &versioned).count_set_bits() > 0 {
            return Err(LoadError::Data(
                "a row has a value that cannot be read, and so cannot get a new version".into(),
            ));
        }
        // Each version gets a moment of its own, even after a clock went back.
        let ends: Vec<i64> = moments(&old[from])?
            .iter()
            .map(|began| plan.now.max(began.unwrap_or(0).saturating_add(1)))
            .collect();
        let truth = |is_current: bool| {
            fitted(&flags(if is_current { !&none } else { none.clone() }), from + 2)
        };
        (next[from], next[from + 1], next[from + 2]) = (
            times(ends.clone(), from)?,
            new_null_array(old[from + 1].data_type(), rows),
            truth(true)?,
        );
        let is_closed = BooleanArray::from(versioned.clone());
        written.iter_mut().for_each(|written| *written &= &!&versioned);
        (values[from + 1], values[from + 2]) = (
            zip(&is_closed, &times(ends, from + 1)?, &old[from + 1])?,
            zip(&is_closed, &truth(false)?, &old[from + 2])?,
        );
        written[from + 1..=from + 2].fill(versioned.clone());
    }
    let edits = |values: Vec<ArrayRef>, written: Vec<BooleanBuffer>, wanted: BooleanBuffer| {
        let place = [
            whole(std::iter::repeat_n(NO_RECORD, rows)),
            found.column(plan.width()).clone(),
            flags(none.clone()),
        ];
        let all = batch_of(
            values.into_iter().chain(written.into_iter().map(flags)).chain(place).collect(),
        )?;
        Ok::<_, LoadError>(filter_record_batch(&all, &wanted.into())?)
    };
    Ok([edits(values, written, changed)?, edits(next, all, versioned)?])
}
