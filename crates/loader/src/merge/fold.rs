//! Applies the changes of one part to its stored rows, one at a time and delivery by delivery. Only
//! the numbers of cells are moved, never values.

use std::collections::VecDeque;

use foldhash::HashMap;
use siftload_core::{ErrorKind, Reason, reason};

use super::events::RowEvent;
use super::guards::ChangeOrder;
use super::index::{IndexHit, KeyIndex};
use super::keys::{self, KeyColumn, NONE};
use super::missing::Scopes;
use super::part::MergePartition;
use super::survey::ScopeSurvey;
use super::tombstones::Tombstone;
use super::versions::Versions;
use crate::Delivery;
use crate::collation::Collations;
use crate::error::Result;
use crate::follow::fate;
use crate::layout::op;
use crate::plan::LoadPlan;
use crate::report::Counts;

/// A row of the table. The first are the stored ones.
#[derive(Clone, Copy)]
pub(super) struct FoldedRow {
    /// The change that made it, or the last that wrote to it.
    pub change: u32,
    /// The change that made it.
    pub birth: u32,
    /// The last input row that came for it. The first is counted by what becomes of it.
    pub named_by: u32,
    /// The last delivery in which it is not missing, though no input row has come for it.
    pub spared_in: u32,
    pub is_live: bool,
    /// It is a current stored row, or a later version of one.
    pub was_stored: bool,
    /// It is a stored version that had ended.
    pub was_closed: bool,
    /// It is a version that has a later one, which is counted in its place.
    pub is_succeeded: bool,
    /// The last delivery that named it has made or changed it.
    pub is_fresh: bool,
    /// It is stored, and a [replay](super::replay) will make it again.
    pub is_rewound: bool,
}

impl FoldedRow {
    pub const STORED: Self = Self {
        change: NONE,
        birth: NONE,
        named_by: NONE,
        spared_in: NONE,
        is_live: true,
        was_stored: true,
        was_closed: false,
        is_succeeded: false,
        is_fresh: false,
        is_rewound: false,
    };

    pub fn is_named(&self) -> bool {
        self.named_by != NONE
    }

    /// Whether its values are from a point that a replay has not reached.
    pub fn is_ahead(&self) -> bool {
        self.is_rewound && self.change == NONE
    }
}

/// Why a change is not applied.
#[derive(Clone)]
pub(super) struct Refusal {
    /// The used columns at fault.
    pub columns: Vec<usize>,
    pub reason: Reason,
    /// Setting the row aside is not enough.
    pub is_fatal: bool,
}

/// A stored row's change of key.
#[derive(Clone)]
pub(super) struct KeyMove {
    pub row: usize,
    pub wave: u32,
    pub change: usize,
    /// The cell of the key before.
    pub from: u32,
}

#[derive(Clone)]
pub(super) struct Fold<'a> {
    pub plan: &'a LoadPlan,
    pub part: &'a MergePartition,
    pub rows: Vec<FoldedRow>,
    /// For each row, a cell for each used column.
    pub cells: Vec<u32>,
    /// The stored rows in the order of their positions, without those that were fetched twice.
    pub stored: &'a [u32],
    pub counts: Counts,
    /// Each with its change.
    pub refusals: Vec<(usize, Refusal)>,
    pub moves: Vec<KeyMove>,
    pub events: Vec<RowEvent>,
    /// The delivery in hand, its first change, and the first of the next.
    pub delivery: usize,
    pub first: usize,
    pub next: usize,
    pub key: KeyIndex,
    input_key: KeyIndex,
    pub replace_by: KeyIndex,
    pub parent_key: KeyIndex,
    pub scopes: Scopes,
    /// The number of each change's old key.
    old_keys: Vec<u32>,
    /// For each key, the last wave of moves that concerned it.
    pub waves: Vec<u32>,
    pub versions: Option<Versions>,
    /// With `order-by`, one place for each key of the finder.
    pub tombstones: Vec<Option<Tombstone>>,
    /// In a history, the last change that replaced a parent's rows, and those rows.
    pub unlisted: (u32, Vec<usize>),
    /// Elsewhere, the rows that the parent in hand has removed.
    pub replaced: VecDeque<usize>,
    /// In the copy that a replay makes, the change and the moment that last removed each key.
    pub endings: HashMap<u32, (u32, Option<i64>)>,
    /// The columns and cells of the update in hand.
    pub writes: Vec<(usize, u32)>,
    is_replaying: bool,
}

pub(super) type FoldResult<T = ()> = Result<T, Refusal>;

pub(super) fn refuse<T>(columns: &[usize], reason: impl Into<Reason>) -> FoldResult<T> {
    Err(Refusal { columns: columns.into(), reason: reason.into(), is_fatal: false })
}

pub(super) fn duplicate<T>(key: &[usize], cause: &'static str) -> FoldResult<T> {
    refuse(key, ErrorKind::DuplicateKey.because(cause))
}

pub(super) fn stop(columns: &[usize], reason: impl Into<Reason>) -> FoldResult {
    refuse(columns, reason).map_err(|refused| Refusal { is_fatal: true, ..refused })
}

impl<'a> Fold<'a> {
    pub fn run(plan: &'a LoadPlan, part: &'a MergePartition, survey: &ScopeSurvey) -> Result<Self> {
        let (mut fold, replayed) = (Self::new(plan, part)?, survey.replayed_deliveries(plan));
        if replayed > 0 {
            fold.is_replaying = true;
            fold.replay(replayed, &survey.is_replayed);
            fold.is_replaying = false;
        }
        (replayed..plan.schedule.deliveries.len()).for_each(|delivery| fold.deliver(delivery));
        Ok(fold)
    }

    fn new(plan: &'a LoadPlan, part: &'a MergePartition) -> Result<Self> {
        let collations = Collations::of(plan);
        let keys =
            |columns: &[usize]| KeyColumn::of(&part.values, columns, &collations, plan.keyless);
        let old_key = part
            .old_key
            .iter()
            .zip(&plan.key)
            .map(|(old, &key)| plan.column(key).collation.apply(old));
        let index = |columns: &[usize]| -> Result<KeyIndex> {
            let ([of_cell], count) = keys::number([&keys(columns)?]);
            Ok(KeyIndex::new(columns, of_cell, count))
        };
        let ([of_cell, old_keys], key_count) = keys::number([
            &keys(&plan.key)?,
            &KeyColumn::new(&old_key.collect::<Vec<_>>(), false)?,
        ]);
        let spans = plan.valid_from().map(|column| part.spans(column)).transpose()?;
        let mut fold = Self {
            plan,
            part,
            rows: vec![FoldedRow::STORED; part.stored()],
            cells: (0..part.stored() as u32)
                .flat_map(|row| std::iter::repeat_n(row, plan.width()))
                .collect(),
            stored: &part.distinct,
            counts: Counts::default(),
            refusals: Vec::new(),
            moves: Vec::new(),
            events: Vec::new(),
            delivery: 0,
            first: 0,
            next: 0,
            key: KeyIndex::new(&plan.key, of_cell, key_count),
            input_key: index(&plan.input_key)?,
            replace_by: index(&plan.replace_by)?,
            parent_key: index(&plan.parent_key)?,
            scopes: part.scopes.clone(),
            old_keys,
            waves: vec![0; if plan.options.update_key_columns { key_count } else { 0 }],
            versions: spans.map(|spans| Versions { spans, last: vec![NONE; key_count] }),
            tombstones: Vec::new(),
            unlisted: Default::default(),
            replaced: VecDeque::new(),
            endings: HashMap::default(),
            writes: Vec::new(),
            is_replaying: false,
        };
        fold.tombstones = fold.stored_tombstones();
        fold.stored.iter().for_each(|&row| fold.take_stored(row as usize));
        fold.scopes.end(ChangeOrder::Stored);
        Ok(fold)
    }

    fn take_stored(&mut self, row: usize) {
        let Some(Versions { spans, last }) =
            self.versions.as_mut().filter(|version| version.spans[row].ended.is_some())
        else {
            return self.enter(row);
        };
        self.rows[row] =
            FoldedRow { is_live: false, was_stored: false, was_closed: true, ..FoldedRow::STORED };
        let rank = |row: usize| spans.get(row).map(|span| (span.ended, span.began));
        if let Some(last) = last.get_mut(self.key.key_of_cell(row as u32) as usize)
            && rank(row) > rank(*last as usize)
        {
            *last = row as u32;
        }
    }

    pub fn deliver(&mut self, delivery: usize) {
        let end = self.part.end_of(self.plan, delivery);
        (self.delivery, self.first, self.next) = (delivery, self.next, end);
        for change in self.first..end {
            if let Err(refused) = self.apply(change) {
                self.counts.rejected += 1;
                self.spare(change);
                self.report_change(fate::PASSED_OVER, change);
                self.refusals.push((change, refused));
            }
        }
        self.close_unlisted(end);
        self.delete_missing();
        self.scopes.end(ChangeOrder::Delivery(delivery));
    }

    pub fn delivery(&self) -> &'a Delivery {
        &self.plan.schedule.deliveries[self.delivery]
    }

    #[inline]
    pub fn cells_of(&self, row: usize) -> &[u32] {
        &self.cells[row * self.plan.width()..][..self.plan.width()]
    }

    /// The index by which a change finds its row, unless it has an old key.
    pub fn finder(&self) -> &KeyIndex {
        if self.plan.input_key.is_empty() { &self.key } else { &self.input_key }
    }

    pub fn finder_mut(&mut self) -> &mut KeyIndex {
        if self.plan.input_key.is_empty() { &mut self.key } else { &mut self.input_key }
    }

    /// Lets a row be found by its cells, or by nothing if it is not live.
    #[inline]
    pub fn enter(&mut self, row: usize) {
        let (cells, is_live) = (&self.cells[row * self.plan.width()..], self.rows[row].is_live);
        let key =
            |index: &KeyIndex| if is_live { index.key_of_cell(cells[index.column]) } else { NONE };
        for index in
            [&mut self.key, &mut self.input_key, &mut self.replace_by, &mut self.parent_key]
        {
            index.set(row, key(index));
        }
        self.scopes.set(row, key(&self.scopes.index));
    }

    /// The key by which a change finds its row in the [finder](Self::finder).
    fn key_for(&mut self, change: usize) -> u32 {
        let old = self.old_keys.get(change).copied().unwrap_or(NONE);
        // An old key that is gone has been changed before, as it has when a file is loaded again.
        if old != NONE && self.key.find(old) != IndexHit::Nothing {
            return old;
        }
        self.finder().key_of_cell(self.part.cell_of(change))
    }

    fn rows_for(&mut self, change: usize) -> Vec<usize> {
        let key = self.key_for(change);
        self.finder_mut().rows(key)
    }

    fn spare(&mut self, change: usize) {
        if self.plan.options.delete_missing.is_some() || !self.unlisted.1.is_empty() {
            self.rows_for(change)
                .into_iter()
                .for_each(|row| self.rows[row].spared_in = self.delivery as u32);
        }
    }

    #[inline]
    fn apply(&mut self, change: usize) -> FoldResult {
        let (plan, asked) = (self.plan, self.part.ops[change]);
        match asked {
            op::SPARE => self.spare(change),
            op::DELETE => return self.delete(change),
            _ if !op::is_row(asked) => return self.apply_parent(change, asked),
            _ => {
                let (key, corrects) = (self.key_for(change), plan.options.mode.corrects());
                let may_update = corrects || asked != op::INSERT;
                return match self.finder_mut().find(key) {
                    IndexHit::Nothing if self.comes_too_late(key, change)? => {
                        self.counts.unchanged += 1;
                        self.pass_over(change, fate::PASSED_OVER);
                        Ok(())
                    }
                    IndexHit::Nothing if asked == op::UPDATE && !corrects => refuse(
                        &plan.key,
                        ErrorKind::UnknownKey
                            .because("no row has this key, so none can be updated"),
                    ),
                    IndexHit::Nothing => self.insert(change),
                    IndexHit::One(row) if !may_update && !self.rows[row].was_stored => {
                        duplicate(&plan.key, "an earlier row of the input has this key")
                    }
                    _ if !may_update => duplicate(&plan.key, "the table already has this key"),
                    IndexHit::One(row) => self.update(row, change),
                    IndexHit::Several if plan.keyless => self.meet_copies(key, change),
                    IndexHit::Several => {
                        duplicate(plan.finder(), "several rows of the table have this key")
                    }
                };
            }
        }
        Ok(())
    }

    /// In a table with no key, a row that is there several times stays so.
    fn meet_copies(&mut self, key: u32, change: usize) -> FoldResult {
        let first = self.finder().first(key);
        if !self.is_named_now(first) {
            self.spare(change);
        }
        self.update(first, change)
    }

    /// Whether an input row of the delivery in hand has come for a row.
    #[inline]
    pub fn is_named_now(&self, row: usize) -> bool {
        self.rows[row].is_named() && self.rows[row].named_by as usize >= self.first
    }

    /// Compares two cells by `order-by`.
    pub fn is_older(&self, cell: u32, stored: u32) -> FoldResult<bool> {
        let column = self.plan.order_by.as_slice();
        let is_unread = self.part.unreadable.get(stored as usize) == Some(&true)
            && column.iter().any(|&column| self.part.is_null(column, stored));
        match self.part.compare(cell, stored).filter(|_| !is_unread) {
            Some(ordering) => Ok(ordering.is_lt()),
            None => refuse(
                column,
                ErrorKind::Misfit
                    .because("the stored value is not of this kind, so neither is the later"),
            ),
        }
    }

    /// Whether a change is older than the deletion of its row.
    fn comes_too_late(&self, key: u32, change: usize) -> FoldResult<bool> {
        let is_buried =
            self.is_buried(key, self.part.cell_of(change), self.delivery().is_complete)?;
        Ok(is_buried || self.is_backdated(None, key, change))
    }

    /// Whether a change may write to a row, or is older than it.
    #[inline]
    pub fn admits(&self, row: usize, change: usize) -> FoldResult<bool> {
        if self.is_named_now(row) {
            self.check_repeat(self.rows[row].named_by as usize, change)?;
        }
        Ok(match self.plan.order_by {
            _ if self.rows[row].is_ahead() => true,
            Some(column) => {
                !self.is_older(self.part.cell_of(change), self.cells_of(row)[column])?
            }
            None => !self.is_backdated(Some(row), NONE, change),
        })
    }

    /// Judges a second input row of one delivery for one row of the table.
    fn check_repeat(&self, earlier: usize, change: usize) -> FoldResult {
        let (plan, files) = (self.plan, [earlier, change].map(|change| self.part.file(change)));
        let [first, second] = files.map(|file| plan.schedule.file(file));
        let is_snapshot = plan.options.delete_missing.is_some() && self.delivery().is_complete;
        if is_snapshot && files[0] != files[1] && first.source == second.source {
            let reason = reason!(
                "{} has this key too, so the two are not parts of one snapshot",
                first.name
            )
            .set(
                "delivery",
                r#"if each file is a snapshot of its own, set delivery="file" on the <source>"#,
            );
            stop(plan.finder(), ErrorKind::DuplicateKey.because(reason))
        } else if plan.options.reject_duplicates {
            duplicate(plan.finder(), "an earlier row of the input has this key")
        } else {
            Ok(())
        }
    }

    /// Counts a change that has been taken.
    #[inline]
    pub fn name(&mut self, row: usize, change: usize) {
        let is_repeat = self.is_named_now(row);
        let folded = &mut self.rows[row];
        self.counts.duplicates += u64::from(folded.is_named());
        (folded.named_by, folded.is_fresh) = (change as u32, folded.is_fresh && is_repeat);
    }

    pub fn pass_over(&mut self, change: usize, fate: u8) {
        self.counts.stale += 1;
        let scope = self.scopes.index.key_of_cell(self.part.cell_of(change));
        self.scopes.count(scope, |tally| tally.stale += 1);
        self.report_change(fate, change);
    }

    fn delete(&mut self, change: usize) -> FoldResult {
        let (rows, cell) = (self.rows_for(change), self.part.cell_of(change));
        let admitted =
            rows.iter().map(|&row| self.admits(row, change)).collect::<FoldResult<Vec<_>>>()?;
        let tombstone = |key| Tombstone { key, order: cell, was_missing: false };
        match rows.first() {
            Some(&first) => self.name(first, change),
            None => {
                self.counts.unchanged += 1;
                self.bury(tombstone(cell));
                self.report_change(fate::DELETED, change);
            }
        }
        if admitted.first() == Some(&false) {
            self.pass_over(change, fate::PASSED_OVER);
        }
        for (row, is_admitted) in rows.into_iter().zip(admitted) {
            if is_admitted {
                self.bury(tombstone(self.cells_of(row)[self.finder().column]));
                self.report_row(fate::DELETED, row, change as u32, self.part.moment(change));
                self.remove(row, change as u32, self.moment_of(change));
            } else {
                self.rows[row].spared_in = self.delivery as u32;
            }
        }
        Ok(())
    }

    /// Deletes a row, or in a history closes it.
    pub fn remove(&mut self, row: usize, change: u32, moment: Option<i64>) {
        if self.is_replaying {
            self.endings.insert(self.finder().key_of_row(row), (change, moment));
        }
        self.close_version(row, moment);
        self.rows[row] = FoldedRow { is_live: false, change, ..self.rows[row] };
        self.enter(row);
    }
}
