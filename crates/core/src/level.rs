//! The rows of a detail table, seen as a table of their own.
//!
//! Each column of a detail is a list column of its parent, and they all have the same lengths. So a
//! detail two deep has columns that are lists of lists.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, ListArray, UInt32Array};
use arrow::buffer::{BooleanBuffer, OffsetBuffer};
use arrow::compute::take;
use arrow::datatypes::Field;
use arrow::error::ArrowError;

use crate::{Batch, size};

/// Which table a step works on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct TableRef {
    /// 0 for the records, 1 for their details, and so on.
    pub depth: usize,
    /// For a detail, the slot of any of its columns.
    pub shape: usize,
}

/// A column that a step reads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ColumnRef {
    /// The number of the column in the batch.
    pub slot: usize,
    /// The depth of the table that has one value of it in each row. The step's own table is that
    /// one or lies below it.
    pub depth: usize,
}

/// One [`TableRef`] of one batch.
#[derive(Debug)]
pub struct DetailView {
    /// For each depth, where the rows of each parent start.
    layers: Vec<OffsetBuffer<i32>>,
}

/// A list array's offsets from zero, and just the items that they cover.
pub fn unnest(lists: &ArrayRef) -> (OffsetBuffer<i32>, ArrayRef) {
    let lists = lists.as_list::<i32>();
    let (first, last) = (lists.offsets()[0], lists.offsets()[lists.offsets().len() - 1]);
    let offsets = if first == 0 {
        lists.offsets().clone()
    } else {
        OffsetBuffer::from_lengths(lists.offsets().lengths())
    };
    (offsets, lists.values().slice(first as usize, (last - first) as usize))
}

impl DetailView {
    /// The table as it is in this batch.
    pub fn new(batch: &Batch, table: TableRef) -> Self {
        let mut lists = (table.depth > 0).then(|| batch.columns()[table.shape].clone());
        let layer = |_| {
            let (offsets, items) = unnest(lists.as_ref()?);
            lists = Some(items);
            Some(offsets)
        };
        Self { layers: (0..table.depth).filter_map(layer).collect() }
    }

    /// A column with one value for each of its rows. A parent's value is repeated, unless that
    /// would make the column [too large](size).
    ///
    /// # Errors
    ///
    /// Fails with [`ArrowError::OffsetOverflowError`] in that case.
    pub fn column(&self, batch: &Batch, column: ColumnRef) -> Result<ArrayRef, ArrowError> {
        let array = (0..column.depth)
            .fold(batch.columns()[column.slot].clone(), |lists, _| unnest(&lists).1);
        if let Some(starts) = self.starts(column.depth)
            && size::bytes_of(&array, 0..array.len()).saturating_mul(self.rows(batch))
                > size::MAX_COLUMN_BYTES
        {
            let mut of_records = vec![0; batch.rows()];
            for (row, record) in self.above(column.depth).records(batch).into_iter().enumerate() {
                of_records[record] +=
                    size::bytes_of(&array, row..row + 1) * (starts[row + 1] - starts[row]);
            }
            size::check(of_records.iter().sum(), of_records.into_iter().max().unwrap_or(0))?;
        }
        self.layers[column.depth..].iter().try_fold(array, |values, layer| {
            take(
                &values,
                &UInt32Array::from_iter_values(parents(layer).map(|row| row as u32)),
                None,
            )
        })
    }

    /// The number of its rows.
    pub fn rows(&self, batch: &Batch) -> usize {
        self.layers.last().map_or(batch.rows(), |layer| layer[layer.len() - 1] as usize)
    }

    /// A mask of records as a mask of its rows.
    pub fn mask(&self, records: &BooleanBuffer) -> BooleanBuffer {
        self.layers.iter().fold(records.clone(), |mask, layer| {
            parents(layer).map(|row| mask.value(row)).collect()
        })
    }

    /// Turns a value for each of its rows into a column of the batch.
    pub fn nest(&self, values: ArrayRef) -> ArrayRef {
        self.layers.iter().rfold(values, |items, layer| {
            Arc::new(ListArray::new(
                Arc::new(Field::new_list_field(items.data_type().clone(), true)),
                layer.clone(),
                items,
                None,
            ))
        })
    }

    /// The record that a row belongs to.
    pub fn record(&self, row: usize) -> usize {
        self.layers
            .iter()
            .rfold(row, |row, layer| layer.partition_point(|&start| start as usize <= row) - 1)
    }

    /// The same for each of its rows.
    pub fn records(&self, batch: &Batch) -> Vec<usize> {
        let each_row: Vec<_> = (0..batch.rows()).collect();
        self.layers
            .iter()
            .fold(each_row, |records, layer| parents(layer).map(|row| records[row]).collect())
    }

    /// Where the rows of each row of the table at `depth` start, and where the last end.
    pub fn starts(&self, depth: usize) -> Option<Vec<usize>> {
        let (first, deeper) = self.layers.get(depth..)?.split_first()?;
        Some(
            first
                .iter()
                .map(|&start| deeper.iter().fold(start as usize, |row, layer| layer[row] as usize))
                .collect(),
        )
    }

    /// The table at `depth` on the way to this one.
    pub fn above(&self, depth: usize) -> Self {
        Self { layers: self.layers[..depth].to_vec() }
    }
}

fn parents(layer: &OffsetBuffer<i32>) -> impl Iterator<Item = usize> {
    layer.lengths().enumerate().flat_map(|(row, length)| std::iter::repeat_n(row, length))
}
