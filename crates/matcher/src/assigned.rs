//! The values that records were given, as columns.

use std::hash::Hash;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanBufferBuilder, Float64Array, Int64Array, LargeStringBuilder,
    ListArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, Int64Type};
use foldhash::HashSet;
use siftload_dimensions::{Dimension, Value};

use crate::hit::{Hit, marks};

/// What to show of a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Label {
    /// The lasting id of the value.
    Id,
    /// The name under which the value is shown.
    Name,
    /// The names from the top of the tree down to the value.
    Path,
    /// The code of the value, if it has one.
    Code,
    /// The [lineage](siftload_core::LINEAGE_SEPARATOR) of the value, as one text.
    Lineage,
    /// The ids from the top of the tree down to the value, as one list for each record.
    Ancestors,
    /// From 0 to 1, how sure the match is. For a list, that is its least sure item.
    Confidence,
}

impl Label {
    /// The type of a column of such labels.
    pub fn data_type(self, list: bool) -> DataType {
        let item = match self {
            Self::Id => DataType::Int64,
            Self::Ancestors => return DataType::new_list(DataType::Int64, true),
            Self::Confidence => return DataType::Float64,
            _ => DataType::Utf8,
        };
        if list { DataType::new_list(item, true) } else { item }
    }
}

/// The values of one dimension that each record was given.
#[derive(Debug)]
pub struct AssignedValues {
    pub(crate) values: Vec<Hit>,
    pub(crate) lists: Option<(OffsetBuffer<i32>, Option<NullBuffer>)>,
    /// The rows that have a value which no spelling gave, each with its confidence if it has one.
    pub(crate) guesses: Vec<(usize, Option<u8>)>,
}

impl AssignedValues {
    /// The values that some stored ids, or lists of them, stand for now. Also returns the rows
    /// with an id that the dimension does not know.
    ///
    /// # Errors
    ///
    /// Fails if they are not whole numbers.
    pub fn of_ids(
        ids: &ArrayRef,
        dimension: &Dimension,
    ) -> Result<(Self, Vec<usize>), crate::MatchError> {
        let lists = ids.as_list_opt::<i32>();
        let items =
            arrow::compute::cast(lists.map_or(ids, |lists| lists.values()), &DataType::Int64)?;
        let (items, mut values, mut offsets, mut unknown) =
            (items.as_primitive::<Int64Type>(), Vec::new(), vec![0], Vec::new());
        for row in 0..ids.len() {
            let own = lists.map_or(row..row + 1, |lists| {
                lists.offsets()[row] as usize..lists.offsets()[row + 1] as usize
            });
            let start = values.len();
            values.extend(own.map(|item| match items.is_valid(item) {
                true => dimension.by_id(items.value(item)).map_or(Hit::MISS, Hit::one),
                false => Hit::EMPTY,
            }));
            unknown.extend(values[start..].contains(&Hit::MISS).then_some(row));
            drop_repeats(&mut values, start);
            offsets.push(values.len() as i32);
        }
        let lists = lists.map(|lists| (OffsetBuffer::new(offsets.into()), lists.nulls().cloned()));
        Ok((Self { values, lists, guesses: Vec::new() }, unknown))
    }

    /// The values of each record.
    fn rows(&self) -> impl Iterator<Item = impl Iterator<Item = Value>> {
        let offsets = self.lists.as_ref().map(|(offsets, _)| offsets);
        (0..offsets.map_or(self.values.len(), |offsets| offsets.len() - 1)).map(move |row| {
            let own = offsets
                .map_or(row..row + 1, |offsets| offsets[row] as usize..offsets[row + 1] as usize);
            self.values[own].iter().filter_map(|hit| hit.value())
        })
    }

    fn ancestors(&self, dimension: &Dimension) -> ArrayRef {
        let (mut ids, mut offsets) = (Vec::new(), vec![0]);
        for values in self.rows() {
            let start = ids.len();
            for value in values {
                let top = ids.len();
                ids.extend(dimension.lineage(value).map(|above| dimension.id(above)));
                ids[top..].reverse();
            }
            drop_repeats(&mut ids, start);
            offsets.push(ids.len() as i32);
        }
        let nulls = match &self.lists {
            Some((_, nulls)) => nulls.clone(),
            None => Some(marks(&self.values, |hit| hit.value().is_some()).into()),
        };
        list_of(Arc::new(Int64Array::from(ids)), OffsetBuffer::new(offsets.into()), nulls)
    }

    fn confidences(&self) -> ArrayRef {
        let mut all: Vec<Option<u8>> =
            self.rows().map(|mut values| values.next().map(|_| 100)).collect();
        self.guesses.iter().for_each(|&(row, percent)| all[row] = all[row].min(percent));
        Arc::new(
            all.into_iter()
                .map(|percent| Some(f64::from(percent?) / 100.0))
                .collect::<Float64Array>(),
        )
    }

    /// The values as a column. `dimension` must be at least as new as any that gave them.
    ///
    /// # Errors
    ///
    /// Fails if the column would be [too large](siftload_core::size).
    pub fn column(
        &self,
        dimension: &Dimension,
        label: Label,
    ) -> Result<ArrayRef, crate::MatchError> {
        let items: ArrayRef = if label == Label::Ancestors {
            return Ok(self.ancestors(dimension));
        } else if label == Label::Confidence {
            return Ok(self.confidences());
        } else if label == Label::Id {
            let mut ids = Ids::with_capacity(self.values.len());
            ids.extend(&self.values, dimension);
            ids.finish()
        } else {
            let (mut texts, mut path) =
                (LargeStringBuilder::with_capacity(self.values.len(), 0), String::new());
            for value in self.values.iter().map(|hit| hit.value()) {
                texts.append_option(value.and_then(|value| match label {
                    Label::Code => dimension.code(value),
                    Label::Lineage => {
                        path = dimension.spell_lineage(value);
                        Some(&path)
                    }
                    Label::Path => {
                        path.clear();
                        dimension.write_path(value, &mut path);
                        Some(&path)
                    }
                    _ => Some(dimension.name(value)),
                }));
                siftload_core::size::check(texts.values_slice().len(), 0)?;
            }
            arrow::compute::cast(&texts.finish(), &DataType::Utf8)?
        };
        let Some((offsets, nulls)) = self.lists.clone() else { return Ok(items) };
        Ok(list_of(items, offsets, nulls))
    }
}

/// Builds a column of ids.
pub(crate) struct Ids(Vec<i64>, BooleanBufferBuilder);

impl Ids {
    pub fn with_capacity(items: usize) -> Self {
        Self(Vec::with_capacity(items), BooleanBufferBuilder::new(items))
    }

    pub fn extend(&mut self, hits: &[Hit], dimension: &Dimension) {
        // What lies under a null does not matter, and taking some id spares a branch.
        let known = if dimension.ids().is_empty() { &[0] } else { dimension.ids() };
        self.0.extend(hits.iter().map(|hit| known[hit.index().min(known.len() - 1)]));
        self.1.append_buffer(&marks(hits, |hit| hit.value().is_some()));
    }

    pub fn finish(mut self) -> ArrayRef {
        let nulls = Some(NullBuffer::new(self.1.finish())).filter(|nulls| nulls.null_count() > 0);
        Arc::new(Int64Array::new(self.0.into(), nulls))
    }
}

fn list_of(items: ArrayRef, offsets: OffsetBuffer<i32>, nulls: Option<NullBuffer>) -> ArrayRef {
    Arc::new(ListArray::new(
        Arc::new(Field::new_list_field(items.data_type().clone(), true)),
        offsets,
        items,
        nulls,
    ))
}

/// Joins two list columns of ids row by row, without repeats. A row is null if it is in both.
pub fn union(first: &ListArray, second: &ListArray) -> ArrayRef {
    let (mut ids, mut offsets) = (Vec::new(), vec![0]);
    for row in 0..first.len() {
        let start = ids.len();
        for lists in [first, second].into_iter().filter(|lists| lists.is_valid(row)) {
            let range = lists.offsets()[row] as usize..lists.offsets()[row + 1] as usize;
            ids.extend_from_slice(&lists.values().as_primitive::<Int64Type>().values()[range]);
        }
        drop_repeats(&mut ids, start);
        offsets.push(ids.len() as i32);
    }
    let nulls = first
        .nulls()
        .zip(second.nulls())
        .map(|(first, second)| NullBuffer::new(first.inner() | second.inner()));
    list_of(Arc::new(Int64Array::from(ids)), OffsetBuffer::new(offsets.into()), nulls)
}

/// Keeps the first of each item from `start` on.
pub(crate) fn drop_repeats<T: Copy + Eq + Hash>(items: &mut Vec<T>, start: usize) {
    let mut seen = (items.len() - start > 32).then(HashSet::default);
    let mut kept = start;
    for index in start..items.len() {
        let item = items[index];
        if seen
            .as_mut()
            .map_or_else(|| !items[start..kept].contains(&item), |seen| seen.insert(item))
        {
            items[kept] = item;
            kept += 1;
        }
    }
    items.truncate(kept);
}
