//! Settles the changes that need no fold, which are nearly all of a first load or of a file that
//! comes again.
//!
//! A change that is the only one for its key is an insert if the table lacks the key, and does
//! nothing if the table has that very row. Keys are told apart by their hashes only, so whatever
//! may be alike is left to the fold.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, make_comparator};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp::not_distinct;
use arrow::compute::{filter_record_batch, interleave};
use rayon::prelude::*;
use siftload_core::spool::Spool;

use super::MergeContext;
use super::keys::KeyColumn;
use super::survey::ScopeSurvey;
use crate::Address;
use crate::collation::Collations;
use crate::error::Result;
use crate::layout::{op, treatment};
use crate::plan::LoadPlan;
use crate::table::StoredTable;

/// The slots of this many keys are fetched before the first is looked at.
const GROUP: usize = 128;
/// The rows that are compared at a time, which then stay in the cache.
const COMPARED_ROWS: usize = 4096;

/// What is known of a change: it must be folded, a stored row has met it, and that was the same.
const FOLDED: u8 = 1;
const MET: u8 = 2;
const SAME: u8 = 4;
/// Several stored rows have met it, or one twice.
const MET_AGAIN: u8 = 8;

pub(super) struct LoneChanges<'a> {
    plan: &'a LoadPlan,
    collations: Collations,
    batches: Vec<RecordBatch>,
    /// The number of each batch's first change, and then of all.
    starts: Vec<usize>,
    /// Half of a key's hash, above one more than the number of its first change. A vacant one is 0.
    slots: Vec<AtomicU64>,
    states: Vec<AtomicU8>,
}

/// The changes, by what becomes of them.
pub(super) struct Settled {
    pub folded: Spool,
    /// As [edits](crate::layout::EditLayout).
    pub inserts: Spool,
    pub unchanged: u64,
}

/// Whether a row bears only on the stored one with its key, and the changes are enough to be worth a look.
pub(super) fn applies(
    plan: &LoadPlan,
    survey: &ScopeSurvey,
    table: &mut dyn StoredTable,
    changes: &Spool,
    context: &MergeContext,
) -> Result<bool> {
    let has_only_key = !plan.key.is_empty()
        && !plan.keyless
        && [&plan.input_key, &plan.old_key, &plan.replace_by, &plan.parent_key]
            .iter()
            .all(|columns| columns.is_empty());
    let has_no_past = plan.valid_from().is_none()
        && plan.order_by.is_none()
        && survey.replayed_deliveries(plan) == 0;
    let is_counted_once =
        !plan.counts_scopes() || (plan.scope.is_empty() && plan.schedule.deliveries.len() == 1);
    let is_plain = has_only_key
        && has_no_past
        && is_counted_once
        && plan.width() == plan.inputs.len()
        && !plan.options.update_key_columns
        && plan.lacks().is_none();
    if !is_plain
        || context.with_samples
        || changes.bytes() > context.memory / 2
        || changes.rows() >= u32::MAX as usize
    {
        return Ok(false);
    }
    // A database counts its rows by reading them.
    Ok(table.stored().is_empty
        || plan.options.clears()
        || plan.fetches_all()
        || (!matches!(plan.to(), Address::Table(..))
            && changes.rows() as u64 * 2 >= table.count()?))
}

impl<'a> LoneChanges<'a> {
    pub fn new(plan: &'a LoadPlan, changes: Spool) -> Result<Self> {
        let (rows, batches) = (changes.rows(), changes.collect::<Result<Vec<_>, _>>()?);
        let ends = batches.iter().scan(0, |end, batch| {
            *end += batch.num_rows();
            Some(*end)
        });
        let (starts, collations) = ([0].into_iter().chain(ends).collect(), Collations::of(plan));
        let slots = (0..rows + rows / 2 + 1).into_par_iter().map(|_| AtomicU64::new(0)).collect();
        let lone = Self {
            plan,
            collations,
            batches,
            starts,
            slots,
            states: (0..rows).map(|_| AtomicU8::new(0)).collect(),
        };
        lone.batches
            .par_iter()
            .zip(&lone.starts)
            .try_for_each(|(batch, &start)| lone.enter(batch, start))?;
        Ok(lone)
    }

    fn enter(&self, batch: &RecordBatch, start: usize) -> Result<()> {
        let (plan, layout, states) = (self.plan, self.plan.changes(), &self.states[start..]);
        let fold = |row: usize| _ = states[row].fetch_or(FOLDED, Relaxed);
        let is_plain = |asked: u8| matches!(asked, op::INSERT | op::UPDATE | op::CORRECT);
        layout
            .ops(batch)
            .iter()
            .enumerate()
            .filter(|&(_, &asked)| !is_plain(asked))
            .for_each(|(row, _)| fold(row));
        for column in 0..layout.width {
            let treatments =
                layout.treatments(batch, column).unwrap_or_default().iter().enumerate();
            treatments.filter(|&(_, &own)| own > treatment::IGNORE).for_each(|(row, _)| fold(row));
            if let Some(valid) =
                batch.column(column).logical_nulls().filter(|_| !plan.column(column).nullable)
            {
                (!valid.inner()).set_indices().for_each(fold);
            }
        }
        self.each_key(batch, |row, key| {
            let Some((mut slot, half)) = key else { return fold(row) };
            let own = half << 32 | (start + row + 1) as u64;
            loop {
                let other = match self.slots[slot].load(Relaxed) {
                    0 => match self.slots[slot].compare_exchange(0, own, Relaxed, Relaxed) {
                        Ok(_) => return,
                        Err(other) => other,
                    },
                    other => other,
                };
                if other >> 32 == half {
                    self.states[other as u32 as usize - 1].fetch_or(FOLDED, Relaxed);
                    return fold(row);
                }
                slot = self.after(slot);
            }
        })
    }

    fn after(&self, slot: usize) -> usize {
        if slot + 1 == self.slots.len() { 0 } else { slot + 1 }
    }

    /// Gives each row its first slot and the half of its hash that a slot holds, if it has a key.
    #[inline]
    fn each_key(
        &self,
        batch: &RecordBatch,
        mut visit: impl FnMut(usize, Option<(usize, u64)>),
    ) -> Result<()> {
        let (keys, mut group) =
            (KeyColumn::of(batch.columns(), &self.plan.key, &self.collations, false)?, Vec::new());
        let place = |hash: u64| {
            (
                ((u128::from(hash) * self.slots.len() as u128) >> 64) as usize,
                hash & u64::from(u32::MAX),
            )
        };
        for first in (0..keys.len()).step_by(GROUP) {
            group.extend(
                (first..keys.len().min(first + GROUP)).map(|row| keys.hash(row).map(place)),
            );
            std::hint::black_box(
                group
                    .iter()
                    .flatten()
                    .fold(0, |any, &(slot, _)| any | self.slots[slot].load(Relaxed)),
            );
            (first..).zip(group.drain(..)).for_each(|(row, key)| visit(row, key));
        }
        Ok(())
    }

    /// The first change that may have a key.
    fn find(&self, (mut slot, half): (usize, u64)) -> Option<usize> {
        loop {
            match self.slots[slot].load(Relaxed) {
                0 => return None,
                other if other >> 32 == half => return Some(other as u32 as usize - 1),
                _ => slot = self.after(slot),
            }
        }
    }

    /// Those of some [stored rows](crate::layout::StoredLayout) that the fold needs.
    pub fn meet(&self, found: &RecordBatch) -> Result<RecordBatch> {
        let mut is_needed = vec![self.plan.fetches_all(); found.num_rows()];
        for (first, is_needed) in
            (0..).step_by(COMPARED_ROWS).zip(is_needed.chunks_mut(COMPARED_ROWS))
        {
            let (rows, mut changes) =
                (found.slice(first, is_needed.len()), Vec::with_capacity(is_needed.len()));
            self.each_key(&rows, |_, key| changes.push(key.and_then(|key| self.find(key))))?;
            let same = &self.compare(&rows, &changes)? & &!self.plan.found().unreadable(&rows);
            for (row, state) in changes
                .iter()
                .enumerate()
                .filter_map(|(row, change)| Some((row, &self.states[(*change)?])))
            {
                is_needed[row] = !same.value(row) || state.load(Relaxed) & FOLDED != 0;
                if state.fetch_or(if is_needed[row] { MET } else { MET | SAME }, Relaxed) & MET != 0
                {
                    state.fetch_or(MET_AGAIN, Relaxed);
                }
            }
        }
        Ok(filter_record_batch(found, &is_needed.into())?)
    }

    /// Whether each row has the values of its change, and that may update it.
    fn compare(&self, rows: &RecordBatch, changes: &[Option<usize>]) -> Result<BooleanBuffer> {
        let (plan, mut batch) = (self.plan, 0);
        if changes.iter().all(Option::is_none) {
            return Ok(BooleanBuffer::new_unset(changes.len()));
        }
        let place = |change: &Option<usize>| {
            let change = change.unwrap_or(self.starts[batch]);
            if !(self.starts[batch]..self.starts[batch + 1]).contains(&change) {
                batch = self.starts.partition_point(|&start| start <= change) - 1;
            }
            (batch, change - self.starts[batch])
        };
        let mut places: Vec<_> = changes.iter().map(place).collect();
        // A file that comes again mostly has the order of the table, so few batches are concerned.
        let (first, last) = places.iter().fold((usize::MAX, 0), |(first, last), &(batch, _)| {
            (first.min(batch), last.max(batch))
        });
        places.iter_mut().for_each(|(batch, _)| *batch -= first);
        let batches = &self.batches[first..=last];
        let ops: Vec<_> = batches
            .iter()
            .filter(|_| !plan.options.mode.corrects())
            .map(|batch| plan.changes().ops(batch))
            .collect();
        let mut same: BooleanBuffer = places
            .iter()
            .map(|&(batch, row)| ops.get(batch).is_none_or(|ops| ops[row] != op::INSERT))
            .collect();
        for column in (0..plan.width()).filter(|&column| plan.run_into != Some(column)) {
            let values = interleave(
                &batches.iter().map(|batch| batch.column(column).as_ref()).collect::<Vec<_>>(),
                &places,
            )?;
            same &= &equal(&values, rows.column(column))?;
        }
        Ok(same)
    }

    /// `None` if a stored row was dropped for a change that then met another.
    pub fn settle(&self, empty: &Spool) -> Result<Option<Settled>> {
        if self
            .states
            .iter()
            .any(|state| state.load(Relaxed) & (SAME | MET_AGAIN) == SAME | MET_AGAIN)
        {
            return Ok(None);
        }
        let (layout, corrects) = (self.plan.changes(), self.plan.options.mode.corrects());
        let sort = |(batch, &start): (&RecordBatch, &usize)| {
            let (ops, state) =
                (layout.ops(batch), |row: usize| self.states[start + row].load(Relaxed));
            let inserted = BooleanBuffer::collect_bool(ops.len(), |row| {
                state(row) == 0 && (corrects || ops[row] != op::UPDATE)
            });
            let same = BooleanBuffer::collect_bool(ops.len(), |row| state(row) & SAME != 0);
            let folded = filter_record_batch(batch, &BooleanArray::from(!&(&inserted | &same)))?;
            Ok((
                folded,
                layout.as_inserts(&filter_record_batch(batch, &inserted.into())?)?,
                same.count_set_bits() as u64,
            ))
        };
        let mut settled =
            Settled { folded: empty.emptied(), inserts: empty.emptied(), unchanged: 0 };
        for (folded, inserts, unchanged) in
            self.batches.par_iter().zip(&self.starts).map(sort).collect::<Result<Vec<_>>>()?
        {
            settled.folded.push(folded)?;
            settled.inserts.push(inserts)?;
            settled.unchanged += unchanged;
        }
        settled.inserts.flush()?;
        Ok(Some(settled))
    }

    pub fn into_changes(self, empty: &Spool) -> Result<Spool> {
        let mut changes = empty.emptied();
        self.batches.into_iter().try_for_each(|batch| changes.push(batch))?;
        Ok(changes)
    }
}

pub(crate) fn equal(left: &ArrayRef, right: &ArrayRef) -> Result<BooleanBuffer> {
    if left.data_type().is_nested() {
        let compare = make_comparator(left, right, Default::default())?;
        return Ok(BooleanBuffer::collect_bool(left.len(), |row| compare(row, row).is_eq()));
    }
    Ok(not_distinct(left, right)?.values().clone())
}
