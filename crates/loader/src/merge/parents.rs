//! The changes that are for all rows of one parent.

use std::collections::VecDeque;

use super::fold::{Fold, FoldResult, stop};
use super::keys::NONE;
use crate::layout::{op, treatment};
use crate::{Mode, absent};

/// A new row is held against so many of its parent's earlier ones, which bounds the work.
const FARTHEST_FORMER: usize = 256;

impl Fold<'_> {
    /// Applies a change that is for all rows of one parent.
    pub fn apply_parent(&mut self, change: usize, asked: u8) -> FoldResult {
        self.close_unlisted(change);
        self.replaced.clear();
        let index = if matches!(asked, op::CLEAR | op::OMIT) {
            &mut self.replace_by
        } else {
            &mut self.parent_key
        };
        let rows = index.rows(index.key_of_cell(self.part.cell_of(change)));
        match asked {
            op::SPARE_ALL => {
                rows.into_iter().for_each(|row| self.rows[row].spared_in = self.delivery as u32)
            }
            op::OMIT if rows.iter().all(|&row| self.rows[row].is_ahead()) => {}
            // Without a key, a replay cannot tell whether those rows came later.
            op::OMIT if self.plan.schedule.is_loaded(self.part.file(change)) => {}
            op::OMIT => return stop(&self.plan.replace_by, absent::undecided_rows()),
            op::CLEAR if self.plan.options.mode == Mode::History => {
                rows.iter().for_each(|&row| self.rows[row].spared_in = NONE);
                self.unlisted = (change as u32, rows)
            }
            _ => {
                rows.iter()
                    .for_each(|&row| self.remove(row, change as u32, self.moment_of(change)));
                self.replaced = if asked == op::CLEAR { rows.into() } else { VecDeque::new() };
            }
        }
        Ok(())
    }

    /// The cells of the removed row that a change brings back, if it has absent values to take from
    /// that. It is the one with its key or, with none, with all its other values.
    pub fn former_cells(&mut self, change: usize) -> Vec<u32> {
        let (plan, part, cell) = (self.plan, self.part, self.part.cell_of(change));
        let is_absent = |column: usize| part.treatment(column, change) == treatment::ABSENT;
        if self.replaced.is_empty() || !(0..plan.inputs.len()).any(is_absent) {
            return Vec::new();
        }
        let tells = |&column: &usize| match &plan.key[..] {
            [] => !is_absent(column) && plan.is_tracked[column],
            key => key.contains(&column),
        };
        let is_former = |&row: &usize| {
            !(0..plan.inputs.len())
                .filter(tells)
                .any(|column| part.differs(column, self.cells_of(row)[column], cell))
        };
        let place = self.replaced.iter().take(FARTHEST_FORMER).position(is_former);
        let row = place.and_then(|place| self.replaced.remove(place));
        row.map_or(Vec::new(), |row| self.cells_of(row)[..plan.inputs.len()].into())
    }

    /// Closes the rows that their parent has not brought again. Elsewhere than in a history, a
    /// parent removes them all at once.
    pub fn close_unlisted(&mut self, end: usize) {
        let (clear, rows) = std::mem::take(&mut self.unlisted);
        for row in rows {
            let folded = self.rows[row];
            let is_listed = folded.named_by != NONE && folded.named_by > clear;
            if folded.is_live && !is_listed && folded.spared_in != self.delivery as u32 {
                self.remove(row, clear, self.moment_of(end - 1));
            }
        }
    }
}
