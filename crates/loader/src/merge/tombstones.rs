//! Under `order-by`, what is kept of a deleted row, so that no older one brings it back.

use std::cmp::Ordering;

use arrow::array::RecordBatch;
use arrow::compute::take;

use super::fold::{Fold, Refusal};
use super::keys::NONE;
use super::outcome::indices;
use crate::error::Result;
use crate::layout::{batch_of, whole};

#[derive(Clone, Copy)]
pub(super) struct Tombstone {
    /// A cell with the values that found the row.
    pub key: u32,
    /// A cell of the part's order, with the value below which a row is too old.
    pub order: u32,
    /// A snapshot lacked the row. That does not hold against a later snapshot, since rows return.
    pub was_missing: bool,
}

impl Fold<'_> {
    /// The tombstones that the table has, for each key of the finder.
    pub fn stored_tombstones(&self) -> Vec<Option<Tombstone>> {
        let mut all = vec![None; self.plan.order_by.map_or(0, |_| self.finder().len())];
        for (cell, was_missing) in self.part.tombstones() {
            if let Some(tombstone) = all.get_mut(self.finder().key_of_cell(cell) as usize) {
                *tombstone = Some(Tombstone { key: cell, order: cell, was_missing });
            }
        }
        all
    }

    fn tombstone(&self, key: u32) -> Option<Tombstone> {
        self.tombstones.get(key as usize).copied().flatten()
    }

    /// Whether a cell is older than the deletion of the row with this key.
    pub fn is_buried(&self, key: u32, order: u32, is_snapshot: bool) -> Result<bool, Refusal> {
        let tombstone =
            self.tombstone(key).filter(|tombstone| !(tombstone.was_missing && is_snapshot));
        tombstone.map_or(Ok(false), |tombstone| self.is_older(order, tombstone.order))
    }

    /// Keeps a tombstone, unless its key has a newer one.
    pub fn bury(&mut self, new: Tombstone) {
        let key = self.finder().key_of_cell(new.key);
        let is_older =
            |old: Tombstone| self.part.compare(new.order, old.order) == Some(Ordering::Less);
        if !self.tombstone(key).is_some_and(is_older)
            && let Some(tombstone) = self.tombstones.get_mut(key as usize)
        {
            *tombstone = Some(new);
        }
    }

    /// Buries a row that a snapshot lacks, as of the snapshot's newest row. Returns whether the
    /// row itself is newer still.
    pub fn bury_missing(&mut self, row: usize, newest: u32) -> bool {
        let Some(own) = self.plan.order_by.map(|column| self.cells_of(row)[column]) else {
            return false;
        };
        let is_newer = self.part.compare(own, newest) == Some(Ordering::Greater);
        let (key, order) =
            (self.cells_of(row)[self.finder().column], if is_newer { own } else { newest });
        self.bury(Tombstone { key, order, was_missing: true });
        is_newer
    }

    /// All tombstones as the memo takes them, and whether they differ from the stored ones.
    pub fn tombstone_rows(&self) -> Result<Option<(RecordBatch, bool)>> {
        let Some(order) = &self.part.order_values else { return Ok(None) };
        let is_same = |pair: (&Option<Tombstone>, Option<Tombstone>)| match pair {
            (Some(new), Some(old)) => {
                new.was_missing == old.was_missing
                    && self.part.compare(new.order, old.order) == Some(Ordering::Equal)
            }
            (new, old) => new.is_none() && old.is_none(),
        };
        let is_changed = !self.tombstones.iter().zip(self.stored_tombstones()).all(is_same);
        let all: Vec<&Tombstone> =
            self.tombstones.iter().flatten().filter(|tombstone| tombstone.key != NONE).collect();
        let keys = self
            .plan
            .finder()
            .iter()
            .map(|&column| self.gather(column, all.iter().map(|tombstone| tombstone.key)));
        let mut columns = keys.collect::<Result<Vec<_>>>()?;
        columns.push(take(order, &indices(all.iter().map(|tombstone| tombstone.order)), None)?);
        columns.push(whole(all.iter().map(|tombstone| tombstone.was_missing.into())));
        Ok(Some((batch_of(columns)?, is_changed)))
    }
}
