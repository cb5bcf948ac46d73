//! Makes of a chunk of records the rows that each load is given.

use std::ops::BitOr;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, RecordBatch, UInt8Array,
};
use arrow::compute::{binary, nullif};
use arrow::datatypes::{DataType, UInt8Type};
use siftload_core::{Batch, ColumnRef, DetailView, RowError, TableRef, absence};
use siftload_dsl::plan::{self, Plan};
use siftload_loader::{InputRows, LoadPlan, ParentRows, PreparedRows};

use crate::error::{Error, Result};
use crate::rejects;
use crate::work::{ChunkInFlight, ChunkPart};

/// What one part gives to one load.
pub(crate) struct LoadInput {
    pub load: usize,
    pub rows: PreparedRows,
    /// The number of the part's first record in its chunk.
    pub offset: u64,
    pub listing: DetailCounts,
    /// The rows that it finds nothing wrong with in themselves, details aside.
    pub accepted: u64,
}

impl LoadInput {
    /// Prepares a part for the load with this number, unless the file is `late` for its parent.
    /// `refused` has the errors of the loads so far.
    pub fn of(
        (plan, number): (&Plan, usize),
        design: &LoadPlan,
        (part, file): (&ChunkPart, usize),
        late: &[Vec<usize>],
        refused: &[Vec<RowError>],
    ) -> Result<Option<Self>> {
        let load = &plan.loads[number];
        let withheld = match &load.parent {
            Some(parent) if late[parent.load].contains(&file) => return Ok(None),
            Some(parent) => &refused[parent.load][..],
            None => &[],
        };
        let given = rows_for(load, number, part, file, withheld)?;
        let rows = design.prepare(&given).map_err(Error::writing(design.to()))?;
        let accepted = if load.parent.is_none() {
            given.live.count_set_bits().saturating_sub(rows.errors.len())
        } else {
            0
        };
        Ok(Some(Self {
            load: number,
            rows,
            offset: 0,
            listing: DetailCounts::of(load, part)?,
            accepted: accepted as u64,
        }))
    }
}

/// The numbers of a plan's loads, each after the one that it follows and else in their order.
pub(crate) fn parents_first(plan: &Plan) -> Vec<usize> {
    let mut order: Vec<usize> = (0..plan.loads.len()).collect();
    order.sort_by_key(|&number| match &plan.loads[number].parent {
        Some(parent) if parent.load > number => (parent.load, true),
        _ => (number, false),
    });
    order
}

/// Prepares rows for the loads, on any thread.
pub(crate) struct LoadProjector<'a> {
    pub plan: &'a Plan,
    /// One for each of the plan's loads, and then that of the rejects.
    pub designs: Vec<&'a LoadPlan>,
    /// For each of the plan's, the files that it knows to be late.
    pub late_files: &'a [Vec<usize>],
    pub order: Vec<usize>,
}

impl LoadProjector<'_> {
    /// Also notes in the parts what the loads refuse, and in the work how many rows they accept.
    pub fn share(&self, work: &mut ChunkInFlight) -> Result<Vec<LoadInput>> {
        let (plan, mut shares, mut offset) = (self.plan, Vec::new(), 0);
        for part in &mut work.parts {
            let mut refused = vec![Vec::new(); plan.loads.len()];
            for &number in &self.order {
                let input = match work.prepared.iter().position(|input| input.load == number) {
                    Some(place) => Some(work.prepared.swap_remove(place)),
                    None => LoadInput::of(
                        (plan, number),
                        self.designs[number],
                        (part, work.file),
                        self.late_files,
                        &refused,
                    )?,
                };
                let Some(mut input) = input else { continue };
                refused[number] = std::mem::take(&mut input.rows.errors);
                work.accepted += input.accepted;
                shares.push(LoadInput { offset, ..input });
            }
            let refused = refused.into_iter().zip(&self.designs).flat_map(|(errors, load_plan)| {
                errors.into_iter().map(|error| rejects::refused_by(load_plan.to(), error))
            });
            part.errors = part.batch.errors().iter().cloned().chain(refused).collect();
            part.errors.sort_by_key(|error| error.row);
            if let Some(load_plan) =
                self.designs.get(plan.loads.len()).filter(|_| !part.errors.is_empty())
            {
                let prepared =
                    load_plan.prepare(&rejects::rows(&part.errors, part.batch.origins())?);
                shares.push(LoadInput {
                    load: plan.loads.len(),
                    rows: prepared.map_err(Error::writing(load_plan.to()))?,
                    offset,
                    listing: DetailCounts::default(),
                    accepted: 0,
                });
            }
            offset += part.batch.rows() as u64;
        }
        Ok(shares)
    }
}

/// Some columns of flags, combined row by row.
fn absences(
    level: &DetailView,
    batch: &Batch,
    columns: &[ColumnRef],
    combine: fn(u8, u8) -> u8,
) -> Result<Option<UInt8Array>> {
    let mut all: Option<UInt8Array> = None;
    for &column in columns {
        let array = level.column(batch, column)?.as_primitive::<UInt8Type>().clone();
        all = Some(all.map_or(Ok(array.clone()), |all| binary(&all, &array, combine))?);
    }
    Ok(all)
}

/// The flags of a field. What is computed from nothing but absent values is a default.
fn field_absences(
    level: &DetailView,
    batch: &Batch,
    own: &plan::Absences,
) -> Result<Option<UInt8Array>> {
    let any = absences(level, batch, &own.flags, u8::bitor)?;
    if own.has_sure_input {
        return Ok(any.map(|any| any.unary(|any| any & !absence::FILLED)));
    }
    let (Some(any), Some(all)) = (&any, absences(level, batch, &own.flags, u8::min)?) else {
        return Ok(any);
    };
    Ok(Some(binary(any, &all, |any, all| {
        if all == 0 { any & !absence::FILLED } else { any | absence::FILLED }
    })?))
}

/// What some records say of a detail table.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct DetailCounts {
    flags: u8,
    is_in_any: bool,
}

impl DetailCounts {
    fn of(load: &plan::Load, part: &ChunkPart) -> Result<Self> {
        let columns = load
            .detail_absences
            .iter()
            .copied()
            .filter(|column| column.depth == 0 && load.options.delete_missing.is_some());
        let all = absences(
            &part.level(TableRef::default()),
            &part.batch,
            &columns.collect::<Vec<_>>(),
            u8::bitor,
        )?;
        let all = all
            .iter()
            .flat_map(|all| part.batch.live().set_indices().map(|record| all.value(record)));
        Ok(all.map(|flags| Self { flags, is_in_any: flags == 0 }).fold(Self::default(), Self::and))
    }

    pub fn and(self, other: Self) -> Self {
        Self { flags: self.flags | other.flags, is_in_any: self.is_in_any || other.is_in_any }
    }

    /// Whether they leave some stored rows as they are, which are then not missing.
    pub fn keeps_any(self) -> bool {
        self.flags & absence::KEEP != 0 || (self.flags != 0 && !self.is_in_any)
    }
}

/// `withheld` has the records that the load's parent has refused.
fn rows_for(
    load: &plan::Load,
    tap: usize,
    part: &ChunkPart,
    file: usize,
    withheld: &[RowError],
) -> Result<InputRows> {
    let (batch, is_detail) = (&part.batch, load.fields.table.depth > 0);
    let (level, mut live) =
        (part.level(load.fields.table), BooleanBufferBuilder::new(batch.rows()));
    live.append_buffer(&batch.unrejected(&part.taps[tap]));
    withheld.iter().for_each(|error| live.set_bit(error.row, false));
    let live = live.finish();
    let columns = |level: &DetailView, columns: &[_]| -> Result<Vec<ArrayRef>> {
        columns.iter().map(|&column| Ok(level.column(batch, column)?)).collect()
    };
    let parents =
        load.replace_by.iter().map(|column| column.depth).max().map(|depth| -> Result<_> {
            let (above, mut starts) = (level.above(depth), level.starts(depth).unwrap_or_default());
            starts.pop();
            Ok(ParentRows {
                keys: columns(&above, &load.replace_by)?,
                live: above.mask(&live),
                records: above.records(batch),
                absences: absences(&above, batch, &load.detail_absences, u8::bitor)?,
                starts,
            })
        });
    let mut values = columns(&level, &load.fields.columns)?;
    let absences = load.absences.iter().map(|absence| field_absences(&level, batch, absence));
    let absences = absences.collect::<Result<Vec<_>>>()?;
    // A nested detail that is known to be absent has no rows, and is stored as a null.
    for (values, flags) in values.iter_mut().zip(&absences) {
        if let (DataType::List(item), Some(flags)) = (values.data_type(), flags)
            && item.data_type().is_nested()
        {
            *values =
                nullif(values, &BooleanArray::from_unary(flags, |byte| byte & absence::KEEP != 0))?;
        }
    }
    // An error that is not of one field, such as a cell too many, leaves all of them in doubt.
    let row_of = |error: &RowError| Some(error.row).filter(|_| !is_detail && error.field.is_some());
    Ok(InputRows {
        batch: RecordBatch::try_new(load.fields.schema.clone(), values)?,
        records: is_detail.then(|| level.records(batch)),
        live: level.mask(&live),
        file,
        absences,
        rejected: batch.errors().iter().chain(withheld).map(row_of).collect(),
        parents: parents.transpose()?,
    })
}
