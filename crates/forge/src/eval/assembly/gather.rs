//! Makes the columns of records from those of their members.

use super::super::values::{PropertyBuilder, PropertyColumn, drop_repeats};
use super::{Assembled, Assembly, BufferedSide, JoinKind, Property, location};
use arrow::array::{Array, ArrayRef, UInt32Array, new_null_array};
use arrow::compute::take;
use arrow::error::ArrowError;
use siftload_core::{Batch, Origins};
use std::ops::Range;

impl Assembly {
    /// For a switch: a batch of one side, with the columns of all.
    ///
    /// # Errors
    ///
    /// Fails if a column has a type that Forge's records do not have, or would grow too large.
    pub fn widen(&self, side: usize, mut batch: Batch) -> Result<Batch, ArrowError> {
        let of_side = batch.columns().to_vec();
        for (slot, (property, places)) in self.properties.iter().zip(&self.places).enumerate() {
            let column = places
                .iter()
                .find(|(other, _)| *other == side)
                .map(|(_, column)| &of_side[*column]);
            batch.set_column(
                slot,
                column.map_or_else(
                    || Ok(nothing(property, batch.rows())),
                    |column| conform(column.clone(), property),
                )?,
            );
        }
        Ok(batch)
    }

    /// One of the [stretches](Assembled::stretches) of those records.
    ///
    /// # Errors
    ///
    /// Fails if a column has a type that Forge's records do not have, or would grow too large.
    pub fn batch(
        &self,
        held: &[BufferedSide],
        all: &Assembled,
        records: Range<usize>,
    ) -> Result<Batch, ArrowError> {
        let lines = records.clone().map(|record| location(held, all.of(record)).line).collect();
        let origins = Origins::of_lines(location(held, all.of(records.start)).file.clone(), lines);
        Ok(Batch::new(
            self.gather(
                &held.iter().map(|held| &held.columns[..]).collect::<Vec<_>>(),
                all,
                records,
            )?,
            origins,
        ))
    }

    pub(super) fn gather(
        &self,
        sides: &[&[ArrayRef]],
        all: &Assembled,
        records: Range<usize>,
    ) -> Result<Vec<ArrayRef>, ArrowError> {
        let row_in = |side: usize, record| {
            all.of(record).iter().find(|member| member.0 as usize == side).map(|member| member.1)
        };
        let rows: Vec<_> = (0..sides.len())
            .map(|side| UInt32Array::from_iter(records.clone().map(|record| row_in(side, record))))
            .collect();
        let column = |(property, places): (&Property, &Vec<(usize, usize)>)| {
            let has_one_member = |side| {
                !matches!(
                    (self.joining, side),
                    (JoinKind::Combine { .. }, _) | (JoinKind::LeftFolded, 1..)
                )
            };
            if let [(side, column)] = places[..]
                && has_one_member(side)
            {
                return conform(take(&sides[side][column], &rows[side], None)?, property);
            }
            let mut inputs: Vec<_> = sides.iter().map(|_| None).collect();
            for &(side, column) in places {
                inputs[side] = Some(PropertyColumn::new(&sides[side][column])?);
            }
            let is_key =
                places.iter().all(|&(side, column)| self.keys[side].contains(&Some(column)));
            let keeps_repeats = self.joining == JoinKind::Combine { distinct: false } && !is_key;
            let (mut column, mut values) = (PropertyBuilder::new(property.is_list), Vec::new());
            for members in records.clone().map(|record| all.of(record)) {
                let mut givers = 0;
                for &(side, row) in members {
                    let before = values.len();
                    values.extend(
                        inputs[side as usize].iter().flat_map(|column| column.of(row as usize)),
                    );
                    givers += usize::from(values.len() > before);
                }
                if givers > 1 && !keeps_repeats {
                    drop_repeats(&mut values, 0);
                }
                column.push(values.drain(..))?;
            }
            column.finish()
        };
        self.properties.iter().zip(&self.places).map(column).collect()
    }
}

pub(super) fn nothing(property: &Property, rows: usize) -> ArrayRef {
    new_null_array(&property.gives().data_type(), rows)
}

/// Makes a list of a column of text, if the property is one.
pub(super) fn conform(column: ArrayRef, property: &Property) -> Result<ArrayRef, ArrowError> {
    if *column.data_type() == property.gives().data_type() {
        return Ok(column);
    }
    let (values, mut lists) =
        (PropertyColumn::new(&column)?, PropertyBuilder::new(property.is_list));
    (0..column.len()).try_for_each(|row| lists.push(values.of(row)))?;
    lists.finish()
}
