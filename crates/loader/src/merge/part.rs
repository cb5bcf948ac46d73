//! The stored rows and the changes of one part, side by side in memory.

use std::cmp::Ordering;

use arrow::array::{
    Array, ArrayRef, AsArray, DynComparator, RecordBatch, TimestampMicrosecondArray, UInt32Array,
    make_comparator, new_empty_array, new_null_array,
};
use arrow::buffer::NullBuffer;
use arrow::compute::{concat_batches, take, take_record_batch};
use arrow::datatypes::{DataType, TimestampMicrosecondType};
use rayon::prelude::*;
use siftload_core::spool::{Spool, numbers};

use super::keys::NONE;
use super::missing::Scopes;
use super::outcome::indices;
use super::survey::ScopeSurvey;
use super::versions::ValidityPeriod;
use crate::error::Result;
use crate::fit;
use crate::layout::{ChangeLayout, MOMENT, file_of, join, treatment};
use crate::order::{self, Order};
use crate::plan::LoadPlan;

/// The rows of one part, or of all.
pub(super) struct PartitionRows {
    pub changes: Spool,
    pub stored: Spool,
    pub tombstones: Spool,
}

/// A cell is a number in its column of `values`, or [`NONE`] where the table has its default.
pub(super) struct MergePartition {
    /// For each used column, the stored rows' values, then the changes', then the tombstones'.
    pub values: Vec<ArrayRef>,
    nulls: Vec<Option<NullBuffer>>,
    comparisons: Vec<DynComparator>,
    /// The column of `order-by`, and after it the newest value of each of the scopes' snapshots.
    pub order_values: Option<ArrayRef>,
    order: Option<Order>,
    pub scopes: Scopes,
    /// For each tombstone, 1 if a snapshot made it.
    tombstone_kinds: Vec<u64>,
    /// One for each stored row.
    pub positions: Vec<u64>,
    pub unreadable: Vec<bool>,
    /// Those rows in the order of their positions, without the ones that were fetched twice.
    pub distinct: Vec<u32>,
    /// The rest has one for each change.
    pub ops: Vec<u8>,
    pub records: Vec<u64>,
    pub numbers: Vec<u64>,
    moments: Vec<Option<i64>>,
    treatments: Vec<Vec<u8>>,
    pub old_key: Vec<ArrayRef>,
}

/// The changes in the order in which they happened. Those that a parent has caused were added last.
fn in_order(plan: &LoadPlan, changes: Spool) -> Result<Vec<RecordBatch>> {
    let (layout, batches) = (plan.changes(), changes.collect::<Result<Vec<_>, _>>()?);
    let Some(first) = batches.first().filter(|_| !plan.parent_key.is_empty()) else {
        return Ok(batches);
    };
    let all = concat_batches(first.schema_ref(), &batches)?;
    let (sequence, records) = (numbers(&all, layout.number()), numbers(&all, layout.record()));
    let mut rows: Vec<u32> = (0..all.num_rows() as u32).collect();
    rows.sort_by_key(|&row| (file_of(sequence[row as usize]), records[row as usize]));
    Ok(vec![take_record_batch(&all, &UInt32Array::from(rows))?])
}

impl MergePartition {
    pub fn read(plan: &LoadPlan, survey: &ScopeSurvey, inputs: PartitionRows) -> Result<Self> {
        let (layout, found) = (plan.changes(), plan.found());
        let (mut positions, mut unreadable) =
            (Vec::with_capacity(inputs.stored.rows()), Vec::new());
        let (mut ops, mut records, mut sequence, mut moments) =
            <(Vec<u8>, Vec<_>, Vec<_>, Vec<_>)>::default();
        let (mut treatments, mut tombstone_kinds) = (vec![Vec::new(); layout.width], Vec::new());
        let old_columns = layout.old_key(plan.old_key.len());
        let used = (0..plan.width()).chain(plan.key.iter().copied().take(old_columns.len()));
        let mut pieces: Vec<Vec<ArrayRef>> =
            used.map(|used| vec![new_empty_array(&plan.column(used).data_type)]).collect();
        for batch in inputs.stored {
            let batch = batch?;
            positions.extend(found.positions(&batch));
            unreadable.extend(found.unreadable(&batch));
            (0..found.width).for_each(|used| pieces[used].push(batch.column(used).clone()));
        }
        for batch in in_order(plan, inputs.changes)? {
            ops.extend(layout.ops(&batch));
            records.extend(numbers(&batch, layout.record()));
            sequence.extend(numbers(&batch, layout.number()));
            moments.extend(plan.moment.iter().flat_map(|_| ChangeLayout::moments(&batch)));
            for (used, bytes) in treatments.iter_mut().enumerate() {
                bytes.extend(layout.treatments(&batch, used).unwrap_or_default());
                pieces[used].push(batch.column(used).clone());
            }
            for (own, &column) in pieces[found.width..].iter_mut().zip(&old_columns) {
                own.push(batch.column(column).clone());
            }
        }
        for of_column in &mut pieces[layout.width..found.width] {
            of_column.push(new_null_array(of_column[0].data_type(), ops.len()));
        }
        for batch in inputs.tombstones {
            let batch = batch?;
            tombstone_kinds.extend(found.positions(&batch));
            (0..found.width).for_each(|used| pieces[used].push(batch.column(used).clone()));
        }
        let (values, distinct) = rayon::join(
            || pieces.into_par_iter().map(|arrays| join(&arrays)).collect::<Result<Vec<_>, _>>(),
            || {
                let mut rows: Vec<u32> = (0..positions.len() as u32).collect();
                rows.sort_by_key(|&row| positions[row as usize]);
                rows.dedup_by_key(|row| positions[*row as usize]);
                rows
            },
        );
        let mut values = values?;
        let old_key = values.split_off(found.width);
        let scopes = Scopes::new(plan, survey, &values)?;
        let order_values = plan.order_by.map(|column| {
            let places = indices(scopes.snapshots.iter().map(|(_, snapshot)| snapshot.newest));
            let newest = match &survey.newest {
                Some(newest) => take(newest, &places, None)?,
                None => new_null_array(values[column].data_type(), places.len()),
            };
            join(&[values[column].clone(), newest])
        });
        let order_values = order_values.transpose()?;
        let comparisons =
            values.iter().map(|value| make_comparator(value, value, Default::default()));
        Ok(Self {
            comparisons: comparisons.collect::<Result<_, _>>()?,
            nulls: values.iter().map(|value| value.logical_nulls()).collect(),
            values,
            order: order_values.as_ref().map(order::order).transpose()?,
            order_values,
            scopes,
            tombstone_kinds,
            positions,
            unreadable,
            distinct,
            ops,
            records,
            numbers: sequence,
            moments,
            treatments,
            old_key,
        })
    }

    pub fn file(&self, change: usize) -> usize {
        file_of(self.numbers[change])
    }

    /// The first change after those of a delivery.
    pub fn end_of(&self, plan: &LoadPlan, delivery: usize) -> usize {
        let end = plan.schedule.files_of(delivery).end;
        self.numbers.partition_point(|&number| file_of(number) < end)
    }

    /// Returns the `valid-from` of a change.
    pub fn moment(&self, change: usize) -> Option<i64> {
        self.moments.get(change).copied().flatten()
    }

    /// The cell of each tombstone, and whether a snapshot made it.
    pub fn tombstones(&self) -> impl Iterator<Item = (u32, bool)> {
        (self.cell_of(self.ops.len())..).zip(self.tombstone_kinds.iter().map(|&kind| kind == 1))
    }

    /// The cell of the order that has the newest value of one of the scopes' snapshots.
    pub fn newest_cell(&self, snapshot: usize) -> u32 {
        (self.values[0].len() + snapshot) as u32
    }

    /// Compares two cells by `order-by`; `None` if they have no order.
    #[inline]
    pub fn compare(&self, a: u32, b: u32) -> Option<Ordering> {
        self.order.as_ref()?(a as usize, b as usize)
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
        let bytes = self.treatments.get(column);
        bytes.map_or(treatment::ABSENT, |bytes| {
            bytes.get(change).copied().unwrap_or(treatment::WRITE)
        })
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

    /// When each stored row of a history began and ended. `column` is the first of its own three.
    pub fn spans(&self, column: usize) -> Result<Vec<ValidityPeriod>> {
        let stored = |column: usize| self.values[column].slice(0, self.stored());
        let (began, ended) = (moments(&stored(column))?, moments(&stored(column + 1))?);
        let (current, _) = fit::to_type(&stored(column + 2), &DataType::Boolean, fit::POINT)?;
        let span = |((began, ended), is_current): ((Option<i64>, Option<i64>), Option<bool>)| {
            ValidityPeriod {
                began: began.unwrap_or(0),
                ended: (is_current != Some(true)).then(|| ended.unwrap_or(0)),
            }
        };
        Ok(began.iter().zip(&ended).zip(current.as_boolean()).map(span).collect())
    }
}

/// The times in a column of a history, whatever its type.
pub(crate) fn moments(column: &ArrayRef) -> Result<TimestampMicrosecondArray> {
    Ok(fit::to_type(column, &MOMENT, fit::POINT)?
        .0
        .as_primitive::<TimestampMicrosecondType>()
        .clone())
}
