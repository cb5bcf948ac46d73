//! `changes-to`: the rows that a load inserts, updates and deletes, as a file for other programs.
//!
//! Edits have only the cells that change. So the edited rows are fetched once more, with all their
//! columns, and the rules of the load never see those that it does not write.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, StringArray, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{filter_record_batch, take_record_batch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use siftload_core::flow::lock;
use siftload_core::spool::{MergedSpools, Spool, numbers};
use siftload_core::{Quoted, names};

use crate::error::{LoadError, Result, mismatch};
use crate::merge::{KeyFilter, Merge, equal};
use crate::plan::LoadPlan;
use crate::table::StoredTable;
use crate::{Address, InputRows, Load, LoadOptions, Mode, Session};

const OPERATION: &str = "operation";

/// The file of one load.
pub(crate) struct ChangeFile {
    to: Address,
    schema: SchemaRef,
    /// The places in the table of its columns after the first.
    columns: Vec<usize>,
}

impl ChangeFile {
    /// It has the table's columns, less those that a database fills by itself and that
    /// are not known here. `is_loaded` says which ones the input has.
    pub fn of(plan: &LoadPlan, is_loaded: impl Fn(&str) -> bool) -> Result<Option<Self>> {
        let Some(to) = plan.options.changes_to.clone() else { return Ok(None) };
        let is_known =
            |&place: &usize| !plan.table[place].has_default || is_loaded(&plan.table[place].name);
        let columns: Vec<usize> = (0..plan.table.len()).filter(is_known).collect();
        let mut fields = vec![Field::new(OPERATION, DataType::Utf8, true)];
        for column in columns.iter().map(|&place| &plan.table[place]) {
            if names::same(&column.name, OPERATION) {
                let name = Quoted(&column.name);
                return mismatch(format!(
                    "its column {name} has the name of the first one in changes-to; rename the field"
                ));
            }
            fields.push(Field::new(&column.name, column.data_type.clone(), true));
        }
        Ok(Some(Self { to, schema: Schema::new(fields).into(), columns }))
    }

    /// Stages it. The table must not have been given its edits yet.
    pub fn stage(
        &self,
        session: &Session,
        (plan, table): (&mut LoadPlan, &mut dyn StoredTable),
        merge: &Merge,
    ) -> Result<()> {
        let mut stored = match &merge.fetched {
            Some(wanted) if merge.updates.edits.rows() > 0 => {
                edited_rows(plan, table, wanted, merge.updates.edits.clone(), session.spool(true))?
            }
            _ => MergedSpools::default(),
        };
        let options = LoadOptions {
            compression: plan.options.compression,
            ..LoadOptions::new(self.to.clone(), Mode::Replace)
        };
        let (mut file, layout) = (session.load(options, self.schema.clone().into())?, plan.edits());
        // A new key may be one that a later row gives up, so all deletions go first.
        let mut moved = session.spool(false);
        for edits in merge.updates.edits.clone() {
            let edits = edits?;
            let last = numbers(&edits, layout.place()).last().copied().unwrap_or(0);
            let old =
                stored.split_off(last)?.whole()?.filter(|old| old.num_rows() == edits.num_rows());
            let old = old
                .ok_or_else(|| LoadError::Table("its rows have changed during the load".into()))?;
            let (new, is_moved) = edited(plan, &old, &edits)?;
            let goes = BooleanArray::from(layout.deleted(&edits) | &is_moved);
            let either = |(old, new): (&ArrayRef, &ArrayRef)| zip(&goes, old, new);
            let rows = old.columns().iter().zip(&new).map(either).collect::<Result<Vec<_>, _>>()?;
            let operations =
                goes.values().iter().map(|goes| if goes { "delete" } else { "update" });
            push(&mut file, self.batch(StringArray::from_iter_values(operations), &rows)?)?;
            moved.push(filter_record_batch(&self.inserts(&new)?, &is_moved.into())?)?;
        }
        moved.try_for_each(|rows| push(&mut file, rows?))?;
        for edits in merge.inserts.clone() {
            push(&mut file, self.inserts(&plan.table_columns(&edits?))?)?;
        }
        file.resolve()?.stage(None).map(drop)
    }

    fn inserts(&self, rows: &[ArrayRef]) -> Result<RecordBatch> {
        self.batch(StringArray::new_repeated("insert", rows[0].len()), rows)
    }

    fn batch(&self, operations: StringArray, rows: &[ArrayRef]) -> Result<RecordBatch> {
        let values = self.columns.iter().map(|&place| rows[place].clone());
        let columns = [Arc::new(operations) as ArrayRef].into_iter().chain(values);
        Ok(RecordBatch::try_new(self.schema.clone(), columns.collect())?)
    }
}

fn push(file: &mut Load, rows: RecordBatch) -> Result<()> {
    let refused = file.push(&InputRows::from(rows), 0)?.into_iter().next();
    refused.map_or(Ok(()), |error| {
        Err(LoadError::Data(format!("changes-to cannot take a row: {}", error.reason)))
    })
}

/// The rows that have an edit, in its order. They have the table's columns, and then their position
/// and whether some cell could not be read.
fn edited_rows(
    plan: &mut LoadPlan,
    table: &mut dyn StoredTable,
    wanted: &KeyFilter,
    edits: MergedSpools,
    empty: Spool,
) -> Result<MergedSpools> {
    let mut positions = Vec::with_capacity(edits.rows());
    for edits in edits {
        positions.extend(numbers(&edits?, plan.edits().place()));
    }
    // A table may give a row twice.
    let is_taken: Vec<AtomicBool> = positions.iter().map(|_| AtomicBool::new(false)).collect();
    let runs = Mutex::new(Vec::new());
    plan.with_all_columns(|plan| {
        let order = (0..plan.table.len()).filter_map(|place| plan.used_at(place));
        let order: Vec<usize> = order.chain([plan.width(), plan.width() + 1]).collect();
        table.fetch(plan, wanted, &|found| {
            let own = plan.found().positions(&found);
            let is_edited = |&row: &u32| {
                let edit = positions.binary_search(&own[row as usize]);
                edit.is_ok_and(|edit| !is_taken[edit].swap(true, Ordering::Relaxed))
            };
            let mut rows: Vec<u32> = (0..own.len() as u32).filter(is_edited).collect();
            rows.sort_by_key(|&row| own[row as usize]);
            let mut run = empty.clone();
            run.push(take_record_batch(&found.project(&order)?, &UInt32Array::from(rows))?)?;
            run.flush()?;
            lock(&runs).push(run);
            Ok(())
        })
    })?;
    Ok(MergedSpools::new(plan.table.len(), std::mem::take(&mut *lock(&runs))))
}

/// The table's columns of some rows after their edits, and the rows that have another key then.
fn edited(
    plan: &LoadPlan,
    old: &RecordBatch,
    edits: &RecordBatch,
) -> Result<(Vec<ArrayRef>, BooleanBuffer)> {
    let (layout, none) = (plan.edits(), BooleanBuffer::new_unset(edits.num_rows()));
    let (mut new, mut is_moved, mut has_old_null) = (Vec::new(), none.clone(), none.clone());
    for (place, before) in old.columns()[..plan.table.len()].iter().enumerate() {
        let used = plan.used_at(place);
        let is_key = used.is_some_and(|used| plan.key.contains(&used));
        let written = match used {
            _ if is_key && plan.moves_in_order => !layout.deleted(edits),
            Some(used) => layout.written(edits, used).clone(),
            None => none.clone(),
        };
        if let Some(valid) = before.logical_nulls() {
            has_old_null |= &!&(valid.inner() | &written);
        }
        let after = used.map_or(before, |used| edits.column(used));
        let after = new.push_mut(zip(&BooleanArray::from(written), after, before)?);
        if is_key {
            is_moved |= &!&equal(before, after)?;
        }
    }
    let (stays, stored) =
        (!layout.deleted(edits), crate::layout::StoredLayout { width: new.len() });
    if (&(stored.unreadable(old) & &has_old_null) & &stays).count_set_bits() > 0 {
        let reason = "an updated row has a stored value that is not of its column's type, which changes-to cannot list";
        return Err(LoadError::Data(reason.into()));
    }
    Ok((new, &is_moved & &stays))
}
