//! The stored rows and the changes of one part, side by side in memory.

use arrow::array::{
    Array, ArrayRef, AsArray, DynComparator, RecordBatch, make_comparator, new_empty_array,
    new_null_array,
};
use arrow::buffer::NullBuffer;
use arrow::compute::concat;
use arrow::datatypes::{DataType, TimeUnit, TimestampMicrosecondType};
use rayon::prelude::*;
use siftload_core::spool::{Spool, numbers};

use super::keys::NONE;
use crate::design::Design;
use crate::error::Result;
use crate::fit;
use crate::layout::treatment;

pub(super) const MOMENT: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

/// A cell is a number in its column of `values`, or [`NONE`] where the table has its default.
pub(super) struct Part {
    /// For each used column, the stored rows' values and then the changes'.
    pub values: Vec<ArrayRef>,
    nulls: Vec<Option<NullBuffer>>,
    comparisons: Vec<DynComparator>,
    /// One for each stored row.
    pub positions: Vec<u64>,
    pub unreadable: Vec<bool>,
    /// The rest has one for each change.
    pub ops: Vec<u8>,
    pub records: Vec<u64>,
    pub numbers: Vec<u64>,
    treatments: Vec<Vec<u8>>,
    pub old_key: Vec<ArrayRef>,
}

impl Part {
    pub fn read(design: &Design, changes: Spool, stored: Spool) -> Result<Self> {
        let (layout, found) = (design.changes(), design.found());
        let (mut positions, mut unreadable) = (Vec::with_capacity(stored.rows()), Vec::new());
        let (mut ops, mut records, mut sequence) = (Vec::new(), Vec::new(), Vec::new());
        let mut treatments = vec![Vec::new(); layout.width];
        let old_columns = layout.old_key(design.old_key.len());
        let used = (0..design.width()).chain(design.key.iter().copied().take(old_columns.len()));
        let mut pieces: Vec<Vec<ArrayRef>> =
            used.map(|used| vec![new_empty_array(&design.column(used).data_type)]).collect();
        for batch in stored {
            let batch = batch?;
            positions.extend(found.positions(&batch));
            unreadable.extend(found.unreadable(&batch));
            (0..found.width).for_each(|used| pieces[used].push(batch.column(used).clone()));
        }
        for batch in changes {
            let batch: RecordBatch = batch?;
            ops.extend(layout.ops(&batch));
            records.extend(numbers(&batch, layout.record()));
            sequence.extend(numbers(&batch, layout.number()));
            for (used, own) in treatments.iter_mut().enumerate() {
                own.extend(layout.treatments(&batch, used).unwrap_or_default());
                pieces[used].push(batch.column(used).clone());
            }
            for (own, &column) in pieces[found.width..].iter_mut().zip(&old_columns) {
                own.push(batch.column(column).clone());
            }
        }
        for own in &mut pieces[layout.width..found.width] {
            own.push(new_null_array(own[0].data_type(), ops.len()));
        }
        let join = |own: Vec<ArrayRef>| concat(&Vec::from_iter(own.iter().map(AsRef::as_ref)));
        let mut values = pieces.into_par_iter().map(join).collect::<Result<Vec<_>, _>>()?;
        let old_key = values.split_off(found.width);
        let comparisons = values.iter().map(|own| make_comparator(own, own, Default::default()));
        Ok(Self {
            comparisons: comparisons.collect::<Result<_, _>>()?,
            nulls: values.iter().map(|own| own.logical_nulls()).collect(),
            values,
            positions,
            unreadable,
            ops,
            records,
            numbers: sequence,
            treatments,
            old_key,
        })
    }

    pub fn stored(&self) -> usize {
        self.positions.len()
    }

    /// The cell of a change, in every column.
    pub fn cell_of(&self, change: usize) -> u32 {
        (self.stored() + change) as u32
    }

    #[inline]
    pub fn treatment(&self, column: usize, change: usize) -> u8 {
        let own = self.treatments.get(column);
        own.map_or(treatment::ABSENT, |own| own.get(change).copied().unwrap_or(treatment::WRITE))
    }

    #[inline]
    pub fn is_null(&self, column: usize, cell: u32) -> bool {
        cell == NONE
            || self.nulls[column].as_ref().is_some_and(|nulls| nulls.is_null(cell as usize))
    }

    /// Whether writing the cell `new` over `old` changes anything.
    #[inline]
    pub fn differs(&self, column: usize, old: u32, new: u32) -> bool {
        old != new
            && match (self.is_null(column, old), self.is_null(column, new)) {
                (false, false) => self.comparisons[column](old as usize, new as usize).is_ne(),
                (true, true) => self.unreadable.get(old as usize) == Some(&true),
                _ => true,
            }
    }

    /// When each stored row of a history began.
    pub fn beginnings(&self, column: usize) -> Result<Vec<i64>> {
        let (moments, _) =
            fit::to_type(&self.values[column].slice(0, self.stored()), &MOMENT, fit::POINT)?;
        Ok(moments
            .as_primitive::<TimestampMicrosecondType>()
            .iter()
            .map(|at| at.unwrap_or(0))
            .collect())
    }
}
