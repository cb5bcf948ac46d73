//! Turns a finished fold into counts and edits.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, RecordBatch, StringArray, TimestampMicrosecondArray, UInt32Array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use foldhash::HashMap;
use rayon::prelude::*;

use super::fold::Fold;
use super::keys::{self, Keys, NONE, pick};
use crate::error::Result;
use crate::fit;
use crate::layout::{NO_RECORD, batch_of, flags, whole};
use crate::report::{Change, Counts, SAMPLES, Sample, SampleCell};
use crate::text::shown;

/// The rows of one batch of edits. Each is freed, or spilled, on its own.
const BATCH_ROWS: usize = 32 * 1024;

/// The stored rows of one scope of `delete-missing`.
#[derive(Default)]
pub(super) struct Scope {
    pub name: String,
    pub rows: u64,
    pub missing: u64,
}

/// By the bytes of their values.
pub(super) type Scopes = HashMap<Vec<u8>, Scope>;

pub(super) struct Outcome {
    pub counts: Counts,
    /// [Edits](crate::layout::Edits) in the order of their places.
    pub updates: Vec<RecordBatch>,
    pub inserts: Vec<RecordBatch>,
    pub moves: RecordBatch,
    /// Number in the input, record, field, value and reason.
    pub refusals: RecordBatch,
    /// Each with what orders it among those of its kind.
    pub samples: Vec<((u64, u64), Sample)>,
}

fn indices(cells: impl Iterator<Item = u32>) -> UInt32Array {
    cells.map(|cell| (cell != NONE).then_some(cell)).collect()
}

impl Fold<'_> {
    /// Deletes the stored rows of these scopes that nothing has named, and counts them there.
    pub fn delete_missing(&mut self, scopes: &Scopes) -> Result<HashMap<Vec<u8>, (u64, u64)>> {
        let keys = Keys::new(&pick(&self.part.values, &self.design.scope), false)?;
        let mut counts: HashMap<&[u8], (u64, u64)> = HashMap::default();
        for number in 0..self.stored.len() {
            let row = self.stored[number] as usize;
            let scope = if self.design.scope.is_empty() { Some(&[][..]) } else { keys.get(row) };
            let Some(scope) = scope.filter(|scope| scopes.contains_key(*scope)) else { continue };
            let (own, (rows, missing)) = (self.rows[row], counts.entry(scope).or_default());
            *rows += 1;
            if own.is_live && !own.is_named && !own.is_spared {
                *missing += 1;
                self.remove(row, NONE);
            }
        }
        Ok(counts.into_iter().map(|(scope, counts)| (scope.to_vec(), counts)).collect())
    }

    /// A row that was deleted and then inserted as it was has not changed.
    fn restore_twins(&mut self, new: &mut Vec<u32>) -> Result<()> {
        let (design, part) = (self.design, self.part);
        let is_gone =
            |&row: &u32| !self.rows[row as usize].is_live && !part.unreadable[row as usize];
        let gone: Vec<u32> = self.stored.iter().copied().filter(is_gone).collect();
        let sees_all = design.width() == design.table.len() && design.valid_from().is_none();
        if gone.is_empty() || new.is_empty() || !sees_all || design.options.update_key_columns {
            return Ok(());
        }
        let whole_rows = |cell: &dyn Fn(usize, usize) -> u32, rows: &[u32]| {
            let column =
                |column| self.gather(column, rows.iter().map(|&row| cell(row as usize, column)));
            Keys::new(&(0..design.width()).map(column).collect::<Result<Vec<_>>>()?, true)
        };
        let before = whole_rows(&|row, _| row as u32, &gone)?;
        let after = whole_rows(&|row, column| self.cells_of(row)[column], new)?;
        let ([before, after], count) = keys::number([&before, &after]);
        let mut twins = vec![Vec::new(); count];
        gone.iter()
            .zip(before)
            .rev()
            .for_each(|(&row, key)| twins[key as usize].push(row as usize));
        let mut after = after.into_iter();
        new.retain(|&row| {
            let key = after.next().unwrap_or_default();
            let takes_defaults = self.cells_of(row as usize).contains(&NONE);
            let Some(twin) = twins[key as usize].pop_if(|_| !takes_defaults) else { return true };
            (self.rows[twin].is_live, self.rows[row as usize].is_live) = (true, false);
            self.cells[twin * design.width()..][..design.width()].fill(twin as u32);
            false
        });
        Ok(())
    }

    fn gather(&self, column: usize, cells: impl Iterator<Item = u32>) -> Result<ArrayRef> {
        Ok(take(&self.part.values[column], &indices(cells), None)?)
    }

    /// Whether an edit of a row writes a column that is not a history's own.
    #[inline]
    fn writes(&self, row: usize, column: usize) -> bool {
        let cell = self.cells_of(row)[column];
        if row >= self.part.stored() {
            return cell != NONE;
        }
        self.rows[row].is_live && self.part.differs(column, row as u32, cell)
    }

    fn is_updated(&self, row: usize) -> bool {
        self.rows[row].change != NONE
            && (0..self.design.inputs.len()).any(|column| self.writes(row, column))
    }

    pub fn finish(mut self, with_samples: bool) -> Result<Outcome> {
        let (part, is_history) = (self.part, self.design.valid_from().is_some());
        let is_kept = |&row: &u32| is_history || self.rows[row as usize].is_live;
        let mut new: Vec<u32> =
            (part.stored() as u32..self.rows.len() as u32).filter(is_kept).collect();
        self.restore_twins(&mut new)?;
        let is_edited =
            |&row: &u32| !self.rows[row as usize].is_live || self.is_updated(row as usize);
        let edited: Vec<u32> = self.stored.par_iter().copied().filter(is_edited).collect();
        let edits = |rows: &[u32]| -> Result<Vec<RecordBatch>> {
            rows.par_chunks(BATCH_ROWS).map(|rows| self.edits(rows)).collect()
        };
        Ok(Outcome {
            counts: self.count(&edited),
            updates: edits(&edited)?,
            inserts: edits(&new)?,
            moves: self.moves()?,
            refusals: self.refusals()?,
            samples: if with_samples { self.samples(&edited, &new) } else { Vec::new() },
        })
    }

    fn count(&self, edited: &[u32]) -> Counts {
        let (mut counts, stored) = (self.counts, self.part.stored());
        let is_history = self.design.valid_from().is_some();
        let mut named = 0;
        for (number, row) in self.rows.iter().enumerate().filter(|(_, row)| !row.is_succeeded) {
            named += u64::from(row.is_named);
            match (row.was_stored, row.is_live) {
                (true, false) => {
                    counts.deleted += 1;
                    counts.removed += u64::from(!row.is_named);
                }
                (true, true) => counts.updated += u64::from(number >= stored),
                (false, is_live) => counts.inserted += u64::from(is_live || is_history),
            }
        }
        counts.updated +=
            edited.iter().filter(|&&row| self.rows[row as usize].is_live).count() as u64;
        counts.unchanged +=
            named - counts.inserted - counts.updated - (counts.deleted - counts.removed);
        counts
    }

    /// The rows are all stored or all new.
    fn edits(&self, rows: &[u32]) -> Result<RecordBatch> {
        let (design, part) = (self.design, self.part);
        let rows = rows.iter().map(|&row| row as usize);
        let is_new = rows.clone().any(|row| row >= part.stored());
        let (mut values, mut written) = (Vec::new(), Vec::new());
        for column in 0..design.width() {
            let own = design
                .valid_from()
                .and_then(|first| column.checked_sub(first))
                .filter(|&own| own < 3);
            let writes: BooleanBuffer = match own {
                Some(own) => rows.clone().map(|_| is_new || own > 0).collect(),
                None if !is_new && design.moves_in_order && design.key.contains(&column) => {
                    BooleanBuffer::new_unset(rows.len())
                }
                None => rows.clone().map(|row| self.writes(row, column)).collect(),
            };
            let cell = |(row, writes)| if writes { self.cells_of(row)[column] } else { NONE };
            values.push(match own {
                Some(own) => self.history_values(own, column, rows.clone())?,
                None => self.gather(column, rows.clone().zip(&writes).map(cell))?,
            });
            written.push(flags(writes));
        }
        let record = |row: usize| part.records.get(self.rows[row].change as usize).copied();
        let place = |row: usize| {
            if is_new { part.numbers[self.rows[row].birth as usize] } else { part.positions[row] }
        };
        let is_deleted = |row: usize| !self.rows[row].is_live && design.valid_from().is_none();
        values.extend(written);
        values.extend([
            whole(rows.clone().map(|row| record(row).unwrap_or(NO_RECORD))),
            whole(rows.clone().map(place)),
            flags(rows.map(is_deleted).collect()),
        ]);
        batch_of(values)
    }

    fn history_values(
        &self,
        own: usize,
        column: usize,
        rows: impl Iterator<Item = usize>,
    ) -> Result<ArrayRef> {
        let spans = rows.map(|row| self.spans[row]);
        let values: ArrayRef = match own {
            0 => Arc::new(TimestampMicrosecondArray::from_iter_values(spans.map(|span| span.0))),
            1 => Arc::new(spans.map(|span| span.1).collect::<TimestampMicrosecondArray>()),
            _ => Arc::new(spans.map(|span| Some(span.1.is_none())).collect::<BooleanArray>()),
        };
        // A coarser column, such as one of dates, takes what it can hold of the moment.
        Ok(fit::convert(&values, self.design.column(column), fit::POINT)?.0)
    }

    fn moves(&self) -> Result<RecordBatch> {
        let mut moves = Vec::from_iter(self.moves.iter().filter(|own| self.rows[own.row].is_live));
        moves.sort_by_key(|own| own.wave);
        let mut columns = vec![
            whole(moves.iter().map(|own| own.wave.into())),
            whole(moves.iter().map(|own| self.part.records[own.change])),
        ];
        for is_new in [false, true] {
            let cells = moves
                .iter()
                .map(|own| if is_new { self.part.cell_of(own.change) } else { own.from });
            for &column in &self.design.key {
                columns.push(self.gather(column, cells.clone())?);
            }
        }
        batch_of(columns)
    }

    fn shown(&self, column: usize, cell: u32) -> Option<String> {
        (cell != NONE).then(|| shown(&self.part.values[column], cell as usize)).flatten()
    }

    fn refusals(&self) -> Result<RecordBatch> {
        let (design, part, refusals) = (self.design, self.part, self.refusals.iter());
        let joined = |cell: &dyn Fn(usize, usize) -> Option<String>| -> ArrayRef {
            let texts = refusals.clone().map(|refusal| {
                let cells =
                    refusal.columns.iter().filter_map(|&column| cell(column, refusal.change));
                cells.reduce(|all, next| format!("{all}, {next}"))
            });
            Arc::new(texts.collect::<StringArray>())
        };
        batch_of(vec![
            whole(refusals.clone().map(|refusal| part.numbers[refusal.change])),
            whole(refusals.clone().map(|refusal| part.records[refusal.change])),
            joined(&|column, _| {
                Some(design.shape.schema.field(design.inputs[column]).name().clone())
            }),
            joined(&|column, change| self.shown(column, part.cell_of(change))),
            Arc::new(StringArray::from_iter_values(
                refusals.clone().map(|refusal| &refusal.reason),
            )),
        ])
    }

    fn samples(&self, edited: &[u32], new: &[u32]) -> Vec<((u64, u64), Sample)> {
        let (design, part) = (self.design, self.part);
        let successors: HashMap<u32, usize> = (part.stored()..self.rows.len())
            .filter(|&row| self.rows[row].was_stored)
            .map(|row| (self.rows[row].birth, row))
            .collect();
        // The row before and the row after.
        let pairs = edited.iter().chain(new).map(|&row| row as usize).filter_map(|row| {
            let own = self.rows[row];
            match (row < part.stored(), own.is_live) {
                (true, true) => Some((Change::Update, row, Some(row))),
                (true, false) if own.is_succeeded => {
                    Some((Change::Update, row, successors.get(&own.change).copied()))
                }
                (true, false) => Some((Change::Delete, row, None)),
                (false, true) if !own.was_stored => Some((Change::Insert, row, Some(row))),
                _ => None,
            }
        });
        let rank = |row: usize| {
            let number = part.numbers.get(self.rows[row].change as usize).copied();
            (number.unwrap_or(u64::MAX), part.positions.get(row).copied().unwrap_or(0))
        };
        let mut pairs: Vec<_> =
            pairs.map(|(change, row, after)| (change, rank(row), row, after)).collect();
        pairs.sort_unstable();
        let firsts = pairs.chunk_by(|a, b| a.0 == b.0).flat_map(|kind| kind.iter().take(SAMPLES));
        let sample = |&(change, rank, row, after): &(Change, _, usize, Option<usize>)| {
            let cells = (0..design.inputs.len()).filter_map(|column| {
                let old = if change == Change::Insert { NONE } else { row as u32 };
                let new = after.map_or(NONE, |after| self.cells_of(after)[column]);
                let is_shown = change != Change::Update
                    || design.key.contains(&column)
                    || part.differs(column, old, new);
                is_shown.then(|| SampleCell {
                    column: design.column(column).name.clone(),
                    old: self.shown(column, old),
                    new: self.shown(column, new),
                })
            });
            (rank, Sample { change, cells: cells.collect() })
        };
        firsts.map(sample).collect()
    }
}
