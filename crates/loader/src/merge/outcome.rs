//! Turns a finished fold into counts and edits.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, RecordBatch, StringArray, TimestampMicrosecondArray, UInt32Array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use foldhash::HashMap;
use rayon::prelude::*;
use siftload_core::RowError;

use super::fold::{Fold, FoldedRow, Refusal};
use super::guards::{ChangeOrder, ScopeCounts};
use super::keys::{self, KeyColumn, NONE};
use crate::error::Result;
use crate::fit;
use crate::layout::{NO_RECORD, SHARED_RECORD, batch_of, flags, whole};
use crate::report::{Change, Counts, SAMPLES, Sample, SampleCell};
use crate::text::shown;

/// The rows of one batch of edits. Each is freed, or spilled, on its own.
const BATCH_ROWS: usize = 32 * 1024;

pub(super) struct MergeOutcome {
    pub counts: Counts,
    /// [Edits](crate::layout::EditLayout) in the order of their places.
    pub updates: Vec<RecordBatch>,
    pub inserts: Vec<RecordBatch>,
    pub moves: RecordBatch,
    /// Number in the input, record, field, value and reason.
    pub refusals: RecordBatch,
    pub events: Option<RecordBatch>,
    /// With whether they differ from the stored ones.
    pub tombstones: Option<(RecordBatch, bool)>,
    pub tallies: Vec<((u32, ChangeOrder), ScopeCounts)>,
    /// The first refusal that stops the load.
    pub fatal: Option<RowError>,
    /// Each with what orders it among those of its kind.
    pub samples: Vec<((u64, u64), Sample)>,
}

pub(super) fn indices(cells: impl Iterator<Item = u32>) -> UInt32Array {
    cells.map(|cell| (cell != NONE).then_some(cell)).collect()
}

impl Fold<'_> {
    pub fn gather(&self, column: usize, cells: impl Iterator<Item = u32>) -> Result<ArrayRef> {
        Ok(take(&self.part.values[column], &indices(cells), None)?)
    }

    /// A row that was deleted and then inserted as it was stays where it is. A detail does so even
    /// if its table has columns that the load does not see, and takes its untracked values.
    fn restore_twins(&mut self, new: &mut Vec<u32>) -> Result<()> {
        let (plan, part) = (self.plan, self.part);
        let can_tell = plan.width() == plan.table.len() || !plan.replace_by.is_empty();
        if new.is_empty() || !can_tell || self.versions.is_some() || plan.options.update_key_columns
        {
            return Ok(());
        }
        let is_gone =
            |&row: &u32| !self.rows[row as usize].is_live && !part.unreadable[row as usize];
        let gone: Vec<u32> = self.stored.iter().copied().filter(is_gone).collect();
        if gone.is_empty() {
            return Ok(());
        }
        let compared = (0..plan.width()).filter(|&column| {
            plan.is_tracked[column] || plan.is_structural(column) && plan.run_into != Some(column)
        });
        let whole_rows = |cell: &dyn Fn(usize, usize) -> u32, rows: &[u32]| {
            let column =
                |column| self.gather(column, rows.iter().map(|&row| cell(row as usize, column)));
            KeyColumn::new(&compared.clone().map(column).collect::<Result<Vec<_>>>()?, true)
        };
        let before = whole_rows(&|row, _| row as u32, &gone)?;
        let after = whole_rows(&|row, column| self.cells_of(row)[column], new)?;
        let ([before, after], count) = keys::number([&before, &after]);
        let mut twins = vec![Vec::new(); count];
        gone.iter()
            .zip(before)
            .rev()
            .for_each(|(&row, key)| twins[key as usize].push(row as usize));
        let (mut after, width) = (after.into_iter(), plan.width());
        new.retain(|&row| {
            let (key, row) = (after.next().unwrap_or_default(), row as usize);
            let mut cells = self.cells_of(row).iter().enumerate();
            let takes_defaults =
                cells.any(|(column, &cell)| cell == NONE && plan.column(column).has_default);
            let Some(twin) = twins[key as usize].pop_if(|_| !takes_defaults) else { return true };
            (self.rows[twin].is_live, self.rows[row].is_live) = (true, false);
            self.rows[twin].change = self.rows[row].change;
            self.cells.copy_within(row * width..(row + 1) * width, twin * width);
            false
        });
        Ok(())
    }

    /// Whether an edit of a row writes a column that is not a history's own.
    #[inline]
    fn writes(&self, row: usize, column: usize) -> bool {
        let cell = self.cells_of(row)[column];
        if row >= self.part.stored() {
            return cell != NONE;
        }
        (self.rows[row].is_live || self.versions.is_some())
            && self.part.differs(column, row as u32, cell)
    }

    fn is_updated(&self, row: usize) -> bool {
        let is_change = |column| self.plan.run_into != Some(column) && self.writes(row, column);
        self.rows[row].change != NONE && (0..self.plan.inputs.len()).any(is_change)
    }

    pub fn finish(mut self, with_samples: bool) -> Result<MergeOutcome> {
        let (part, is_history) = (self.part, self.plan.valid_from().is_some());
        let is_kept = |&row: &u32| is_history || self.rows[row as usize].is_live;
        let mut new: Vec<u32> =
            (part.stored() as u32..self.rows.len() as u32).filter(is_kept).collect();
        self.restore_twins(&mut new)?;
        let events = self.event_rows()?;
        let is_edited = |&row: &u32| match self.rows[row as usize] {
            folded if folded.was_closed => folded.change != NONE,
            folded => !folded.is_live || self.is_updated(row as usize),
        };
        let edited: Vec<u32> = self.stored.par_iter().copied().filter(is_edited).collect();
        let edits = |rows: &[u32]| -> Result<Vec<RecordBatch>> {
            rows.par_chunks(BATCH_ROWS).map(|rows| self.edits(rows)).collect()
        };
        Ok(MergeOutcome {
            counts: self.count(&edited),
            updates: edits(&edited)?,
            inserts: edits(&new)?,
            moves: self.moves()?,
            refusals: self.refusals()?,
            events,
            tombstones: self.tombstone_rows()?,
            fatal: self
                .refusals
                .iter()
                .find(|(_, refused)| refused.is_fatal)
                .map(|refusal| self.error(refusal)),
            samples: if with_samples { self.samples(&edited, &new) } else { Vec::new() },
            tallies: self.scopes.tallies,
        })
    }

    fn count(&self, edited: &[u32]) -> Counts {
        let (mut counts, stored) = (self.counts, self.part.stored());
        let is_history = self.plan.valid_from().is_some();
        let mut named = 0;
        let is_counted = |row: &FoldedRow| !row.is_succeeded && (!row.was_closed || row.is_named());
        for (number, row) in self.rows.iter().enumerate().filter(|(_, row)| is_counted(row)) {
            named += u64::from(row.is_named());
            match (row.was_stored, row.is_live) {
                (true, false) => {
                    counts.deleted += 1;
                    counts.removed += u64::from(!row.is_named());
                }
                (true, true) => counts.updated += u64::from(number >= stored),
                (false, is_live) => counts.inserted += u64::from(is_live || is_history),
            }
        }
        let edited = edited.iter().map(|&row| self.rows[row as usize]);
        counts.updated += edited.filter(|row| row.is_live && row.was_stored).count() as u64;
        counts.unchanged +=
            named - counts.inserted - counts.updated - (counts.deleted - counts.removed);
        counts
    }

    /// The record that is at fault if a database refuses the edit of a row.
    fn record_of(&self, row: usize) -> u64 {
        let (plan, part) = (self.plan, self.part);
        let is_judged = matches!(plan.to(), crate::Address::Table(..));
        let written = (0..plan.inputs.len())
            .filter(|&column| is_judged && !plan.key.contains(&column) && self.writes(row, column));
        let mut changes = written
            .filter_map(|column| (self.cells_of(row)[column] as usize).checked_sub(part.stored()))
            .filter(|&change| change < part.records.len());
        let first = changes.next();
        let last = part.records.get(self.rows[row].change as usize).copied().unwrap_or(NO_RECORD);
        match first {
            Some(first) if changes.all(|change| change == first) => part.records[first],
            Some(_) => last | SHARED_RECORD,
            None => last,
        }
    }

    /// The rows are all stored or all new.
    fn edits(&self, rows: &[u32]) -> Result<RecordBatch> {
        let (plan, part) = (self.plan, self.part);
        let rows = rows.iter().map(|&row| row as usize);
        let is_new = rows.clone().any(|row| row >= part.stored());
        let (mut values, mut written) = (Vec::new(), Vec::new());
        for column in 0..plan.width() {
            let own = plan
                .valid_from()
                .and_then(|first| column.checked_sub(first))
                .filter(|&own| own < 3);
            let writes: BooleanBuffer = match own {
                Some(own) => {
                    let is_moved = |row: FoldedRow| !row.is_live || row.was_closed;
                    rows.clone()
                        .map(|row| is_new || (own > 0 && is_moved(self.rows[row])))
                        .collect()
                }
                None if !is_new && plan.moves_in_order && plan.key.contains(&column) => {
                    BooleanBuffer::new_unset(rows.len())
                }
                None => rows.clone().map(|row| self.writes(row, column)).collect(),
            };
            // The file of changes needs the key that the moves end in, and a row that is added anew
            // needs all its values.
            let is_listed = plan.options.deletion_vectors
                || (plan.options.changes_to.is_some() && plan.key.contains(&column));
            let cell =
                |(row, writes)| if writes || is_listed { self.cells_of(row)[column] } else { NONE };
            values.push(match own {
                Some(own) => self.history_values(own, column, rows.clone())?,
                None => self.gather(column, rows.clone().zip(&writes).map(cell))?,
            });
            written.push(flags(writes));
        }
        let place = |row: usize| {
            if is_new { part.numbers[self.rows[row].birth as usize] } else { part.positions[row] }
        };
        let is_deleted = |row: usize| !self.rows[row].is_live && plan.valid_from().is_none();
        values.extend(written);
        values.extend([
            whole(rows.clone().map(|row| self.record_of(row))),
            whole(rows.clone().map(place)),
            flags(rows.map(is_deleted).collect()),
        ]);
        batch_of(values)
    }

    fn history_values(
        &self,
        own: usize,
        column: usize,
        rows: impl Iterator<Item = usize> + Clone,
    ) -> Result<ArrayRef> {
        let spans =
            self.versions.iter().flat_map(|versions| rows.clone().map(|row| versions.spans[row]));
        let values: ArrayRef = match own {
            0 => {
                Arc::new(TimestampMicrosecondArray::from_iter_values(spans.map(|span| span.began)))
            }
            1 => Arc::new(spans.map(|span| span.ended).collect::<TimestampMicrosecondArray>()),
            _ => Arc::new(spans.map(|span| Some(span.ended.is_none())).collect::<BooleanArray>()),
        };
        // A coarser column, such as one of dates, takes what it can hold of the moment.
        Ok(fit::convert(&values, self.plan.column(column), fit::POINT)?.0)
    }

    fn moves(&self) -> Result<RecordBatch> {
        let mut moves: Vec<_> =
            self.moves.iter().filter(|key_move| self.rows[key_move.row].is_live).collect();
        moves.sort_by_key(|key_move| key_move.wave);
        let mut columns = vec![
            whole(moves.iter().map(|key_move| key_move.wave.into())),
            whole(moves.iter().map(|key_move| self.part.records[key_move.change])),
        ];
        for is_new in [false, true] {
            let cells = moves.iter().map(|key_move| {
                if is_new { self.part.cell_of(key_move.change) } else { key_move.from }
            });
            for &column in &self.plan.key {
                columns.push(self.gather(column, cells.clone())?);
            }
        }
        batch_of(columns)
    }

    fn shown(&self, column: usize, cell: u32) -> Option<String> {
        (cell != NONE).then(|| shown(&self.part.values[column], cell as usize)).flatten()
    }

    fn error(&self, (change, refused): &(usize, Refusal)) -> RowError {
        let (plan, part) = (self.plan, self.part);
        let joined = |cell: &dyn Fn(usize) -> Option<String>| {
            let cells = refused.columns.iter().filter_map(|&column| cell(column));
            cells.reduce(|all, next| format!("{all}, {next}"))
        };
        RowError {
            field: joined(&|column| {
                Some(plan.shape.schema.field(plan.inputs[column]).name().clone())
            }),
            value: joined(&|column| self.shown(column, part.cell_of(*change))),
            fatal: refused.is_fatal,
            ..RowError::new(part.records[*change] as usize, refused.reason.clone())
        }
    }

    fn refusals(&self) -> Result<RecordBatch> {
        let errors: Vec<RowError> =
            self.refusals.iter().map(|refusal| self.error(refusal)).collect();
        let texts = |text: fn(&RowError) -> Option<&str>| {
            Arc::new(errors.iter().map(text).collect::<StringArray>())
        };
        batch_of(vec![
            whole(self.refusals.iter().map(|(change, _)| self.part.numbers[*change])),
            whole(errors.iter().map(|error| error.row as u64)),
            texts(|error| error.field.as_deref()),
            texts(|error| error.value.as_deref()),
            Arc::new(StringArray::from_iter_values(
                errors.iter().map(|error| serde_json::json!(error.reason).to_string()),
            )),
        ])
    }

    fn samples(&self, edited: &[u32], new: &[u32]) -> Vec<((u64, u64), Sample)> {
        let (plan, part) = (self.plan, self.part);
        let successors: HashMap<u32, usize> = (part.stored()..self.rows.len())
            .filter(|&row| self.rows[row].was_stored)
            .map(|row| (self.rows[row].birth, row))
            .collect();
        // The row before and the row after.
        let pairs = edited.iter().chain(new).map(|&row| row as usize).filter_map(|row| {
            let folded = self.rows[row];
            match (row < part.stored(), folded.is_live) {
                (true, true) => Some((Change::Update, row, Some(row))),
                (true, false) if folded.is_succeeded => {
                    Some((Change::Update, row, successors.get(&folded.change).copied()))
                }
                (true, false) => Some((Change::Delete, row, None)),
                (false, true) if !folded.was_stored => Some((Change::Insert, row, Some(row))),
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
            let cells = (0..plan.inputs.len()).filter_map(|column| {
                let old = if change == Change::Insert { NONE } else { row as u32 };
                let new = after.map_or(NONE, |after| self.cells_of(after)[column]);
                let is_shown = change != Change::Update
                    || plan.key.contains(&column)
                    || part.differs(column, old, new);
                is_shown.then(|| SampleCell {
                    column: plan.column(column).name.clone(),
                    old: self.shown(column, old),
                    new: self.shown(column, new),
                })
            });
            (rank, Sample { change, cells: cells.collect() })
        };
        firsts.map(sample).collect()
    }
}
