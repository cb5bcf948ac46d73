//! Applies deliveries that the table has had before, for their net effect only.
//!
//! The stored rows are what those deliveries led to, so applied on top of them an old row would be
//! stale, or open a version, or be missed by a snapshot that came before it existed. So a copy of
//! the fold takes the deliveries as it did the first time: to it a stored row is not there until a
//! change names it. The fold itself then takes only the last state of each key.

use std::cmp::Ordering;

use super::fold::Fold;
use super::guards::ChangeOrder;
use super::index::IndexHit;
use super::keys::NONE;
use crate::follow::fate;
use crate::layout::{op, treatment};

impl Fold<'_> {
    /// Applies so many deliveries from the start.
    pub fn replay(&mut self, deliveries: usize, is_replayed: &[bool]) {
        let (part, end) = (self.part, self.part.end_of(self.plan, deliveries - 1));
        let mut past = self.clone();
        past.versions = None;
        for change in (0..end)
            .filter(|&change| op::is_row(part.ops[change]) && is_replayed[part.file(change)])
        {
            let key = past.finder().key_of_cell(part.cell_of(change));
            past.finder_mut()
                .rows(key)
                .into_iter()
                .for_each(|row| past.rows[row].is_rewound = true);
            past.tombstones
                .get_mut(key as usize)
                .into_iter()
                .for_each(|tombstone| *tombstone = None);
        }
        (0..deliveries).for_each(|delivery| past.deliver(delivery));

        (self.delivery, self.first, self.next) = (deliveries - 1, 0, end);
        let mut overtaken = vec![false; self.finder().len()];
        let mut is_adopted = vec![false; past.rows.len()];
        for row in self.stored.iter().map(|&row| row as usize) {
            let (key, folded) = (self.finder().key_of_row(row), past.rows[row]);
            let last = match past.finder_mut().find(key) {
                _ if !self.rows[row].is_live => continue,
                _ if folded.is_live => Some(row),
                IndexHit::One(later) if later >= part.stored() && !is_adopted[later] => Some(later),
                _ => None,
            };
            last.into_iter().for_each(|last| is_adopted[last] = true);
            let is_taken = match last {
                Some(last) => self.adopt_update(row, &past, last),
                None => self.adopt_deletion(row, &past, key),
            };
            overtaken.get_mut(key as usize).into_iter().for_each(|flag| *flag |= !is_taken);
        }
        for row in (part.stored()..past.rows.len())
            .filter(|&row| past.rows[row].is_live && !is_adopted[row])
        {
            let key = past.finder().key_of_row(row);
            let is_taken = self.adopt_insert(&past, row, key);
            overtaken.get_mut(key as usize).into_iter().for_each(|flag| *flag |= !is_taken);
        }
        for tombstone in past.tombstones.iter().flatten() {
            let key = self.finder().key_of_cell(tombstone.key);
            if self.finder_mut().find(key) == IndexHit::Nothing {
                self.bury(*tombstone);
            }
        }
        self.scopes.end(ChangeOrder::Replay);
        self.take_accounts(past, &overtaken);
    }

    /// These three return false where the table has something newer, from a file that has gone.
    fn adopt_update(&mut self, row: usize, past: &Self, last: usize) -> bool {
        let (folded, cells) = (past.rows[last], past.cells_of(last));
        if folded.named_by == NONE {
            return true;
        }
        self.rows[row].named_by = folded.named_by;
        if folded.change == NONE {
            return true;
        }
        let is_older =
            |column: usize| self.part.compare(cells[column], row as u32) == Some(Ordering::Less);
        let is_overtaken = self.plan.order_by.is_some_and(is_older)
            || self.is_backdated(Some(row), NONE, folded.change as usize);
        if is_overtaken && !self.plan.schedule.is_forced() {
            return false;
        }
        // What the copy stored only because it inserted the row is not for one that exists.
        let is_written = |&(column, cell): &(usize, u32)| {
            let change =
                (cell != NONE).then(|| (cell as usize).checked_sub(self.part.stored())).flatten();
            !self.plan.key.contains(&column)
                && change
                    .is_some_and(|change| self.part.treatment(column, change) == treatment::WRITE)
        };
        self.writes = cells.iter().copied().enumerate().filter(is_written).collect();
        let outcome = self
            .check_version(row)
            .map(|is_changed| self.write(row, folded.change as usize, is_changed, None));
        outcome.unwrap_or_else(|refused| self.refusals.push((folded.change as usize, refused)));
        true
    }

    fn adopt_deletion(&mut self, row: usize, past: &Self, key: u32) -> bool {
        let tombstone = past.tombstones.get(key as usize).copied().flatten();
        if !self.plan.schedule.is_forced()
            && tombstone.is_some_and(|tombstone| {
                self.part.compare(tombstone.order, row as u32) == Some(Ordering::Less)
            })
        {
            return false;
        }
        let (change, ended) =
            past.endings.get(&key).copied().unwrap_or((past.rows[row].change, None));
        self.rows[row].named_by = past.rows[row].named_by;
        let scope = self.scopes.index.key_of_row(row);
        self.scopes.count(scope, |tally| tally.missing += u64::from(change == NONE));
        self.remove(row, change, ended);
        true
    }

    fn adopt_insert(&mut self, past: &Self, row: usize, key: u32) -> bool {
        let (change, cells) = (past.rows[row].change as usize, past.cells_of(row));
        let is_snapshot = self.plan.schedule.delivery_of(self.part.file(change)).is_complete;
        let is_buried =
            |column: usize| self.is_buried(key, cells[column], is_snapshot).unwrap_or(true);
        let is_overtaken =
            self.plan.order_by.is_some_and(is_buried) || self.is_backdated(None, key, change);
        if is_overtaken && !self.plan.schedule.is_forced() {
            return false;
        }
        self.add(change, |column| cells[column]);
        true
    }

    /// Takes over what the copy has counted, refused and has to tell.
    fn take_accounts(&mut self, past: Self, overtaken: &[bool]) {
        let named = |fold: &Self| {
            fold.rows.iter().filter(|row| row.is_named() && !row.is_succeeded).count() as u64
        };
        self.counts = past.counts;
        self.counts.unchanged = (self.counts.unchanged + named(&past)).saturating_sub(named(self));
        self.refusals.extend(past.refusals);
        self.refusals.sort_by_key(|(change, _)| *change);

        let (part, finder) = (self.part, self.finder());
        let is_overtaken =
            |cell: u32| overtaken.get(finder.key_of_cell(cell) as usize) == Some(&true);
        let events = past.events.into_iter().filter(|event| !is_overtaken(event.key));
        let events: Vec<_> = events.collect();
        let passed: Vec<usize> =
            (0..self.next).filter(|&change| is_overtaken(part.cell_of(change))).collect();
        self.events = events;
        passed.into_iter().for_each(|change| self.report_change(fate::OUTDATED, change));
    }
}
