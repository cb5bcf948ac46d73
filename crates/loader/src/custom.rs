//! Loads a [`LoadTarget`] as the built-in tables are loaded.

use std::io;
use std::sync::{Arc, Mutex};

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter;
use bytes::Bytes;
use siftload_core::flow::lock;
use siftload_core::spool::{MergedSpools, Spool, numbers};

use crate::error::{LoadError, Result};
use crate::layout::{EditLayout, StoredLayout};
use crate::memo::SavedMemo;
use crate::merge::KeyFilter;
use crate::plan::LoadPlan;
use crate::table::{
    EncodedRows, RowEncoding, StoredSchema, StoredTable, TableColumn, Updates, foreign_package,
    read_key, write_key,
};
use crate::{Counts, Edit, LoadTarget, RowGroup, TableState};

/// The name of a target, and its commit, which waits for that of its session.
pub(crate) type PendingCommit = (String, Box<dyn FnOnce() -> io::Result<()> + Send>);

pub(crate) struct CustomTable<'s> {
    name: String,
    target: Arc<dyn LoadTarget>,
    stored: StoredSchema,
    rows: u64,
    memo: Bytes,
    edits: MergedSpools,
    inserts: Spool,
    pending: &'s Mutex<Vec<PendingCommit>>,
}

impl<'s> CustomTable<'s> {
    pub fn open(
        name: &str,
        target: Arc<dyn LoadTarget>,
        inserts: Spool,
        pending: &'s Mutex<Vec<PendingCommit>>,
    ) -> Result<Self> {
        let (mut stored, mut rows, mut memo) = (StoredSchema::default(), 0, Bytes::new());
        if let Some(state) = target.state()? {
            // The bookkeeping is a line with the key, a line with the stamp, and the memo.
            let mut parts = state.bookkeeping.splitn(3, |&byte| byte == b'\n');
            let mut line = || {
                parts
                    .next()
                    .and_then(|line| str::from_utf8(line).ok())
                    .filter(|line| !line.is_empty())
            };
            (stored.key, stored.stamp) = (read_key(line())?, line().map(Into::into));
            stored.columns =
                state.schema.fields().iter().map(|field| TableColumn::of(field)).collect();
            (rows, memo) = (state.rows, Bytes::copy_from_slice(parts.next().unwrap_or_default()));
        }
        stored.is_empty = rows == 0;
        Ok(Self {
            name: name.into(),
            target,
            stored,
            rows,
            memo,
            edits: MergedSpools::default(),
            inserts,
            pending,
        })
    }
}

/// Splits a batch of edits into one update for each column that it writes.
fn updates(edits: &RecordBatch, used: &[usize]) -> Result<Vec<Edit>> {
    let layout = EditLayout { width: used.len() };
    let (places, stays) = (numbers(edits, layout.place()), !layout.deleted(edits));
    let mut updates = Vec::new();
    for (number, &column) in used.iter().enumerate() {
        let written = layout.written(edits, number) & &stays;
        let rows: Vec<u64> = written.set_indices().map(|row| places[row]).collect();
        let values = filter(edits.column(number), &BooleanArray::from(written))?;
        updates.extend((!rows.is_empty()).then_some(Edit::Update { column, rows, values }));
    }
    Ok(updates)
}

impl StoredTable for CustomTable<'_> {
    fn stored(&self) -> &StoredSchema {
        &self.stored
    }

    fn memo(&mut self) -> Result<SavedMemo> {
        Ok(SavedMemo::Bytes(self.memo.clone()))
    }

    fn packing(&mut self, _: &LoadPlan) -> Result<RowEncoding> {
        Ok(RowEncoding::Edits)
    }

    fn count(&mut self) -> Result<u64> {
        Ok(self.rows)
    }

    fn fetch(
        &mut self,
        plan: &LoadPlan,
        wanted: &KeyFilter,
        found: &(dyn Fn(RecordBatch) -> Result<()> + Sync),
    ) -> Result<()> {
        let mut scanned = 0;
        for batch in self.target.scan()? {
            let batch = batch?;
            let values = plan.used.iter().map(|&place| {
                let data_type = &plan.table[place].data_type;
                match batch.columns().get(place) {
                    _ if place >= plan.kept_columns => {
                        Ok(arrow::array::new_null_array(data_type, batch.num_rows()))
                    }
                    Some(values) if values.data_type() == data_type => Ok(values.clone()),
                    _ => {
                        Err(LoadError::Table("its rows do not have the schema of its state".into()))
                    }
                }
            });
            let positions = (scanned..).take(batch.num_rows()).collect();
            found(wanted.filter(&StoredLayout::batch(
                values.collect::<Result<_>>()?,
                positions,
                None,
            )?)?)?;
            scanned += batch.num_rows() as u64;
        }
        match scanned == self.rows {
            true => Ok(()),
            false => Err(LoadError::Table(format!(
                "it has {scanned} rows, and its state says {}",
                self.rows
            ))),
        }
    }

    fn start(&mut self, plan: &LoadPlan, updates: Updates, few: Option<RowGroup>) -> Result<()> {
        self.edits = updates.edits;
        self.append(plan, EncodedRows::Edits(few.unwrap_or_default().batches))
    }

    fn append(&mut self, plan: &LoadPlan, rows: EncodedRows) -> Result<()> {
        let EncodedRows::Edits(batches) = rows else { return Err(foreign_package()) };
        batches.iter().try_for_each(|edits| Ok(self.inserts.push(plan.table_rows(edits)?)?))
    }

    fn finish(
        &mut self,
        plan: &LoadPlan,
        _: &Counts,
        stamp: Option<String>,
        memo: Option<Bytes>,
    ) -> Result<()> {
        let (edits, inserts, used) =
            (std::mem::take(&mut self.edits), self.inserts.clone(), plan.used.clone());
        let mut deleted = Vec::new();
        for batch in edits.clone() {
            let (batch, layout) = (batch?, plan.edits());
            deleted.extend(
                layout
                    .deleted(&batch)
                    .set_indices()
                    .map(|row| numbers(&batch, layout.place())[row]),
            );
        }
        let clears = plan.options.clears() || plan.kept_columns == 0;
        let lines = format!(
            "{}\n{}\n",
            write_key(&plan.saved_key).unwrap_or_default(),
            stamp.unwrap_or_default()
        );
        let after = TableState {
            schema: plan.schema.clone(),
            rows: if clears { 0 } else { self.rows } + inserts.rows() as u64 - deleted.len() as u64,
            bookkeeping: [lines.as_bytes(), memo.as_ref().unwrap_or(&self.memo)].concat(),
        };
        let (name, target) = (self.name.clone(), self.target.clone());
        lock(self.pending).push((
            name,
            Box::new(move || {
                let updates = edits.flat_map(|batch| {
                    match batch.map_err(Into::into).and_then(|batch| updates(&batch, &used)) {
                        Ok(updates) => updates.into_iter().map(Ok).collect(),
                        Err(error) => vec![Err(error.into())],
                    }
                });
                let mut all = (clears.then_some(Ok(Edit::Clear)).into_iter())
                    .chain(updates)
                    .chain((!deleted.is_empty()).then_some(Ok(Edit::Delete(deleted))))
                    .chain(
                        inserts
                            .into_iter()
                            .map(|rows| rows.map(Edit::Insert).map_err(io::Error::other)),
                    );
                target.commit(after, &mut all)
            }),
        ));
        Ok(())
    }
}
