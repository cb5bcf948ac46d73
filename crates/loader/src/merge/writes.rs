//! The inserts and updates of a fold.

use siftload_core::ErrorKind;

use super::fold::{Fold, FoldResult, FoldedRow, KeyMove, duplicate, refuse};
use super::index::IndexHit;
use super::keys::NONE;
use crate::follow::fate;
use crate::layout::treatment;
use crate::prepare::{NOT_NULL, NULL_KEY};

impl Fold<'_> {
    /// A key that a row is about to get must be free.
    fn check_key(&mut self, key: u32) -> FoldResult {
        match self.key.find(key) {
            _ if key == NONE => refuse(&self.plan.key, ErrorKind::MissingValue.because(NULL_KEY)),
            IndexHit::Nothing => Ok(()),
            _ => duplicate(&self.plan.key, "another row of the table has this key"),
        }
    }

    #[inline]
    fn check_null(&self, column: usize, cell: u32) -> FoldResult {
        let stored = self.plan.column(column);
        let is_refused = !stored.nullable
            && self.part.is_null(column, cell)
            && !(cell == NONE && stored.has_default);
        if is_refused {
            refuse(&[column], ErrorKind::MissingValue.because(NOT_NULL))
        } else {
            Ok(())
        }
    }

    pub fn insert(&mut self, change: usize) -> FoldResult {
        let (plan, part, cell) = (self.plan, self.part, self.part.cell_of(change));
        if let Some(reason) = plan.lacks() {
            return refuse(&[], reason);
        }
        if !plan.input_key.is_empty() {
            self.check_key(self.key.key_of_cell(cell))?;
        }
        let former = self.former_cells(change);
        let cell_in = |column| match part.treatment(column, change) {
            treatment::ABSENT => former.get(column).copied().unwrap_or(NONE),
            _ => cell,
        };
        (0..plan.inputs.len()).try_for_each(|column| self.check_null(column, cell_in(column)))?;
        self.add(change, cell_in);
        Ok(())
    }

    /// Adds a row with these cells.
    #[inline]
    pub fn add(&mut self, change: usize, cell_in: impl Fn(usize) -> u32) {
        let (key, found_by) =
            (self.key.key_of_cell(cell_in(self.key.column)), cell_in(self.finder().column));
        let buried = self.finder().key_of_cell(found_by);
        self.tombstones
            .get_mut(buried as usize)
            .into_iter()
            .for_each(|tombstone| *tombstone = None);
        if let Some(row) = self.reopen_version(key, change) {
            let cells = (0..self.plan.inputs.len()).map(|column| (column, cell_in(column)));
            self.writes = cells.filter(|&(_, cell)| cell != NONE).collect();
            self.name(row, change);
            self.rows[row].is_fresh = true;
            return self.write(row, change, self.changes(row, true), None);
        }
        self.begin_version(key, change, i64::MIN);
        self.cells.extend((0..self.plan.width()).map(cell_in));
        let change = change as u32;
        self.rows.push(FoldedRow {
            change,
            birth: change,
            named_by: change,
            was_stored: false,
            is_fresh: true,
            ..FoldedRow::STORED
        });
        self.enter(self.rows.len() - 1);
    }

    #[inline]
    pub fn update(&mut self, row: usize, change: usize) -> FoldResult {
        let (plan, part, cell) = (self.plan, self.part, self.part.cell_of(change));
        if !self.admits(row, change)? {
            let is_outdated = !self.rows[row].is_named();
            self.name(row, change);
            self.pass_over(change, if is_outdated { fate::OUTDATED } else { fate::PASSED_OVER });
            return Ok(());
        }
        let new_key = self.key.key_of_cell(cell);
        let moves = plan.options.update_key_columns && self.key.key_of_row(row) != new_key;
        if moves {
            self.check_key(new_key)?;
        }
        self.writes.clear();
        for column in 0..plan.inputs.len() {
            match part.treatment(column, change) {
                _ if plan.key.contains(&column) && !moves => {}
                treatment::WRITE => {
                    self.check_null(column, cell)?;
                    self.writes.push((column, cell));
                }
                treatment::OMITTED => self.check_omitted(row, column, cell)?,
                _ => {}
            }
        }
        self.check_computed(row, change)?;
        let is_changed = self.check_version(row)?;
        self.name(row, change);
        self.write(row, change, is_changed, moves.then_some(new_key));
        Ok(())
    }

    /// Whether the [writes](Self::writes) change any of a row's tracked columns, or of its others.
    fn changes(&self, row: usize, is_tracked: bool) -> bool {
        self.writes.iter().any(|&(column, cell)| {
            self.plan.is_tracked[column] == is_tracked
                && self.plan.run_into != Some(column)
                && self.part.differs(column, self.cells_of(row)[column], cell)
        })
    }

    /// Whether the writes make another version of a row, as far as any rule asks.
    #[inline]
    pub fn check_version(&self, row: usize) -> FoldResult<bool> {
        let plan = self.plan;
        let matters = self.versions.is_some()
            || plan.options.max_updated.is_some()
            || plan.run_into.is_some();
        let is_changed = matters && self.changes(row, true);
        if is_changed && self.versions.is_some() && self.part.unreadable.get(row) == Some(&true) {
            let reason = "the stored row has a value that its column's type cannot hold, which a new version would lose";
            return refuse(plan.finder(), ErrorKind::Misfit.because(reason));
        }
        Ok(is_changed)
    }

    #[inline]
    pub fn write(
        &mut self,
        mut row: usize,
        change: usize,
        is_changed: bool,
        moves_to: Option<u32>,
    ) {
        if is_changed {
            let (scope, was_fresh) = (self.scopes.index.key_of_row(row), self.rows[row].is_fresh);
            self.scopes.count(scope, |tally| tally.updated += u64::from(!was_fresh));
            self.rows[row].is_fresh = true;
            row = self.next_version(row, change, moves_to);
        } else if let Some(run) = self.plan.run_into.filter(|_| !self.changes(row, false)) {
            self.writes.retain(|&(column, _)| column != run);
        }
        if let Some(to) = moves_to.filter(|_| self.plan.moves_in_order && row < self.part.stored())
        {
            self.note_move(row, change, to);
        }
        let cells = &mut self.cells[row * self.plan.width()..];
        self.writes.iter().for_each(|&(column, cell)| cells[column] = cell);
        self.rows[row].change = change as u32;
        self.enter(row);
    }

    fn note_move(&mut self, row: usize, change: usize, to: u32) {
        // After the move that gave it its key, and after the one that freed the new key.
        let keys = [self.key.key_of_row(row), to].into_iter().filter(|&key| key != NONE);
        let wave = keys.clone().map(|key| self.waves[key as usize] + 1).max().unwrap_or(0);
        keys.for_each(|key| self.waves[key as usize] = wave);
        let from = self.cells_of(row)[self.key.column];
        self.moves.push(KeyMove { row, wave, change, from });
    }
}
