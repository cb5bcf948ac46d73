//! What only the stored row can tell of an update that has absent values.

use super::fold::{Fold, FoldResult, stop};
use crate::absent;
use crate::layout::treatment;
use crate::plan::LoadPlan;

impl Fold<'_> {
    /// What a record omits may mean null or no change. That must not be guessed where they differ.
    pub fn check_omitted(&self, row: usize, column: usize, cell: u32) -> FoldResult {
        let old = self.cells_of(row)[column];
        let is_ahead = self.rows[row].is_rewound && old == row as u32;
        if !is_ahead && self.part.differs(column, old, cell) {
            stop(&[column], absent::undecided())
        } else {
            Ok(())
        }
    }

    /// A step has taken an absent value for null. If the table has one, the stored result stays,
    /// which is right only while all else that it is computed from stays too.
    #[inline]
    pub fn check_computed(&mut self, row: usize, change: usize) -> FoldResult {
        let (plan, part, cell) = (self.plan, self.part, self.part.cell_of(change));
        for (column, from) in &plan.computed {
            let stored = |column: usize| self.cells_of(row)[column];
            let is_kept = |&&origin: &&usize| match part.treatment(origin, change) {
                treatment::ABSENT => !part.is_null(origin, stored(origin)),
                // Only a default is ignored although nothing says so.
                treatment::IGNORE => {
                    !plan.ignores_values()
                        && !part.is_null(origin, cell)
                        && part.differs(origin, stored(origin), cell)
                }
                _ => false,
            };
            let Some(&kept) = from.iter().find(is_kept) else { continue };
            let is_changed = |&origin: &usize| {
                self.writes.contains(&(origin, cell)) && part.differs(origin, stored(origin), cell)
            };
            let is_mixed = match part.treatment(*column, change) {
                treatment::IGNORE => part.is_null(*column, cell),
                other => other == treatment::WRITE,
            };
            let is_unknown = is_mixed
                && plan.shape.columns[plan.inputs[*column]].has_unseen_input
                && part.differs(*column, stored(*column), cell);
            if (is_unknown || from.iter().any(is_changed)) && !self.rows[row].is_rewound {
                return stop(&[*column], absent::uncomputable(&plan.column(kept).name));
            }
            self.writes.retain(|(written, _)| written != column);
        }
        Ok(())
    }
}

impl LoadPlan {
    fn ignores_values(&self) -> bool {
        self.options.ignore.value.is_some()
            || self.options.columns.iter().any(|(_, ignore)| ignore.value.is_some())
    }
}
