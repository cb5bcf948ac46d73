//! A cell that is merged down several records gives its value to each.

use std::collections::BTreeMap;

use calamine::Dimensions;

use crate::rows::CellRow;
use crate::steps::StoredType;

pub(super) struct MergedCells {
    /// Those further down, the next one last.
    waiting: Vec<Dimensions>,
    /// For a column, the last line of its merged cell, and the value of that.
    open: BTreeMap<usize, (u64, String, StoredType)>,
}

impl MergedCells {
    pub fn new(mut waiting: Vec<Dimensions>) -> Self {
        waiting.sort_by_key(|cells| std::cmp::Reverse(cells.start));
        Self { waiting, open: BTreeMap::new() }
    }

    /// Takes each row below the header, in order.
    pub fn enter(&mut self, row: &CellRow) {
        self.open.retain(|_, (last, ..)| *last >= row.line);
        while let Some(cells) = self.waiting.pop_if(|cells| u64::from(cells.start.0) < row.line) {
            let column = cells.start.1 as usize;
            if let Some(&(_, kind)) =
                row.cells.get(column).filter(|_| u64::from(cells.start.0) + 1 == row.line)
            {
                self.open
                    .insert(column, (u64::from(cells.end.0) + 1, row.cell(column).into(), kind));
            }
        }
    }

    /// The value of the merged cell that covers a column of the last row.
    pub fn get(&self, column: usize) -> Option<(&str, StoredType)> {
        self.open.get(&column).map(|(_, text, kind)| (text.as_str(), *kind))
    }
}
