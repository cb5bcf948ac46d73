//! A batch under way, and what one step does to it.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, ListArray, UInt8Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{cast, nullif};
use arrow::datatypes::{DataType, Int8Type, Int64Type};
use arrow::error::ArrowError;
use arrow::util::display::array_value_to_string;
use siftload_core::source::{Absence, Conventions, FormatEvidence, SourceBatch};
use siftload_core::{
    Batch, ColumnRef, DetailView, ErrorKind, LocatedError, Origins, RowError, TableRef,
};
use siftload_dsl::plan::{self, Flow, Match, Transform};
use siftload_loader::equal_to;
use siftload_matcher::{Input, Lookup, MatchCounts, Matcher, Matches, Misses, Unmatched, union};
use siftload_transform::LookupCounts;

use crate::error::Result;
use crate::feed::ChunkOrigin;
use crate::origin_log::RecordStatus;
use crate::rows::LoadInput;

/// One chunk of the input.
pub(crate) struct ChunkInFlight {
    pub origins: Arc<Origins>,
    /// The number of its file on the agenda.
    pub file: usize,
    /// Its rows, in order. Only a serial gate makes more than one part.
    pub parts: Vec<ChunkPart>,
    pub reports: Vec<MatchReport>,
    /// The rows that the loads have found nothing wrong with in themselves, details aside.
    pub accepted: u64,
    /// What a worker has made of its one part for some loads.
    pub prepared: Vec<LoadInput>,
}

#[derive(Clone)]
pub(crate) struct ChunkPart {
    pub batch: Batch,
    /// The rows that were live at each load so far.
    pub taps: Vec<BooleanBuffer>,
    /// After the last step, the errors of the batch and those of the loads, in order.
    pub errors: Vec<RowError>,
    pub losses: Vec<DroppedRecords>,
    /// What the source and the steps have seen. A column that a step types has a number from the top.
    pub evidence: Vec<FormatEvidence>,
    /// What each lookup has found, with the number of its step.
    pub lookups: Vec<(usize, LookupCounts)>,
    /// The rows that have changed a dimension.
    pub growing: Vec<usize>,
}

/// The records that one step took out of a part.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(crate) struct DroppedRecords {
    /// `None` for the source.
    pub step: Option<usize>,
    pub filtered: u64,
    pub rejected: u64,
}

/// What a match step has to say about one part.
pub(crate) struct MatchReport {
    pub step: usize,
    pub origins: Arc<Origins>,
    pub counts: MatchCounts,
    pub misses: Misses,
}

impl ChunkInFlight {
    /// Puts the columns of one of the flow's sources into the flow's slots.
    pub fn new(
        SourceBatch { mut batch, evidence, absences }: SourceBatch,
        flow: &Flow,
        ChunkOrigin { source, file }: ChunkOrigin,
    ) -> Self {
        let columns = batch.columns().to_vec();
        for (slot, input) in flow.inputs.iter().enumerate() {
            let array = input.columns[source]
                .map(|place| &columns[place])
                .filter(|column| !column.data_type().is_null());
            batch.set_column(slot, array.cloned().unwrap_or_else(|| absent(input, &batch)));
        }
        for (input, planned) in
            flow.inputs.iter().filter_map(|input| Some((input, input.absence.as_ref()?)))
        {
            let own = input.columns[source]
                .map(|column| absences.iter().find(|(other, _)| *other == column));
            let level = DetailView::new(&batch, planned.table);
            let all =
                |flags: u8| level.nest(Arc::new(UInt8Array::from_value(flags, level.rows(&batch))));
            let flags = match own {
                None => all(planned.if_lacking[source]),
                Some(None) => all(0),
                Some(Some((_, Absence::All(flags)))) => all(*flags),
                Some(Some((_, Absence::Some(flags)))) => flags.clone(),
            };
            batch.set_column(planned.slot, flags);
        }
        let (all, mut part) = ((batch.rows(), 0), ChunkPart { evidence, ..batch.into() });
        part.note_loss(None, all);
        Self::of(part, file)
    }

    pub fn of(part: ChunkPart, file: usize) -> Self {
        let (origins, reports, prepared) = (part.batch.origins().clone(), Vec::new(), Vec::new());
        Self { origins, file, parts: vec![part], reports, accepted: 0, prepared }
    }

    /// Holds its file to one way of writing each column.
    pub fn check(&mut self, conventions: &mut Conventions) -> Result<(), LocatedError> {
        self.parts.iter_mut().try_for_each(|part| {
            conventions.check(part.batch.origins(), std::mem::take(&mut part.evidence))
        })
    }
}

/// Nulls for a field that a source lacks, and no rows for a detail.
fn absent(input: &plan::InputSlot, batch: &Batch) -> ArrayRef {
    let level = DetailView::new(batch, input.table);
    let rows = level.rows(batch);
    level.nest(match &input.data_type {
        Some(data_type) => new_null_array(data_type, rows),
        None => {
            Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(vec![Some([None; 0]); rows]))
        }
    })
}

impl From<Batch> for ChunkPart {
    fn from(batch: Batch) -> Self {
        let (taps, errors, losses, evidence, lookups, growing) = Default::default();
        Self { batch, taps, errors, losses, evidence, lookups, growing }
    }
}

impl ChunkPart {
    pub fn slice(&self, rows: Range<usize>) -> Self {
        Self {
            taps: self.taps.iter().map(|tap| tap.slice(rows.start, rows.len())).collect(),
            losses: if rows.start == 0 { self.losses.clone() } else { Vec::new() },
            evidence: self
                .evidence
                .iter()
                .filter(|seen| rows.contains(&seen.error.row))
                .cloned()
                .map(|mut seen| {
                    seen.error.row -= rows.start;
                    seen
                })
                .collect(),
            lookups: if rows.start == 0 { self.lookups.clone() } else { Vec::new() },
            growing: self
                .growing
                .iter()
                .filter(|row| rows.contains(row))
                .map(|row| row - rows.start)
                .collect(),
            batch: self.batch.slice(rows),
            errors: Vec::new(),
        }
    }

    /// Its live records, and its errors.
    fn counts(&self) -> (usize, usize) {
        (self.batch.live().count_set_bits(), self.batch.errors().len())
    }

    fn note_loss(&mut self, step: Option<usize>, (live_before, errors_before): (usize, usize)) {
        let (live, errors) = self.counts();
        let (lost, rejected) = ((live_before - live) as u64, (errors - errors_before) as u64);
        if lost > 0 {
            self.losses.push(DroppedRecords {
                step,
                filtered: lost.saturating_sub(rejected),
                rejected: rejected.min(lost),
            });
        }
    }

    pub fn fates(&self) -> Vec<RecordStatus> {
        let fate = |is_live| if is_live { RecordStatus::Kept } else { RecordStatus::Filtered };
        let mut fates: Vec<RecordStatus> = self.batch.live().iter().map(fate).collect();
        self.errors.iter().for_each(|error| fates[error.row] = RecordStatus::Rejected);
        fates
    }

    pub fn level(&self, table: TableRef) -> DetailView {
        DetailView::new(&self.batch, table)
    }

    pub fn transform(&mut self, number: usize, step: &Transform) -> Result<(), ArrowError> {
        let (level, before) = (self.level(step.table), self.counts());
        let inputs = step
            .inputs
            .iter()
            .map(|&column| level.column(&self.batch, column))
            .collect::<Result<Vec<_>, _>>()?;
        let applied = step.operation.apply(&inputs, &level.mask(self.batch.live()))?;
        for (&slot, column) in step.outputs.iter().zip(applied.columns) {
            self.batch.set_column(slot, level.nest(column));
        }
        self.batch.reject(
            applied
                .errors
                .into_iter()
                .map(|error| RowError { row: level.record(error.row), ..error }),
        );
        self.evidence.extend(applied.evidence.into_iter().map(|mut seen| {
            (seen.slot, seen.error.row) =
                (usize::MAX - step.inputs[seen.slot].slot, level.record(seen.error.row));
            seen
        }));
        self.lookups.extend(applied.lookup.map(|counts| (number, counts)));
        applied.kept.iter().for_each(|kept| self.batch.keep(kept));
        self.note_loss(Some(number), before);
        Ok(())
    }

    pub fn look_up<'a>(&self, step: &'a Match, matchers: &[&Matcher]) -> Result<Lookup<'a>> {
        let level = self.level(step.table);
        let read = |column| level.column(&self.batch, column);
        let mut columns =
            step.fields.iter().map(|(_, column)| read(*column)).collect::<Result<Vec<_>, _>>()?;
        let (mut live, scope) = (level.mask(self.batch.live()), step.scope.map(read).transpose()?);
        if let Some(guard) = step.guard.map(read).transpose()? {
            live &= &guard
                .as_primitive::<Int8Type>()
                .values()
                .iter()
                .map(|&truth| truth == 1)
                .collect();
        }
        for (place, placeholder) in &step.placeholders {
            let equal = equal_to(&columns[*place], placeholder, step.options.marks)?;
            match &mut columns[..] {
                // As a null it could still match the empty value.
                [_] => live &= &!&equal,
                several => several[*place] = nullif(&several[*place], &equal.into())?,
            }
        }
        let within =
            step.within.map(|column| cast(&read(column)?, &DataType::Int64)).transpose()?;
        let input = Input {
            columns: &columns,
            live: Some(&live),
            scope: scope.as_ref(),
            within: within.as_ref().map(AsArray::as_primitive),
        };
        Ok(Lookup::new(matchers, &step.options, input)?)
    }

    /// Writes the columns of a match as if it had found nothing.
    pub fn skip_match(&mut self, step: &Match) {
        let level = self.level(step.table);
        let is_list = |&(_, column): &(String, ColumnRef)| {
            level.column(&self.batch, column).map(|column| column.data_type().clone())
        };
        let is_list =
            step.options.gives_list(&step.fields.iter().flat_map(is_list).collect::<Vec<_>>());
        for output in &step.outputs {
            self.batch.set_column(
                output.slot,
                level.nest(new_null_array(
                    &output.label.data_type(is_list),
                    level.rows(&self.batch),
                )),
            );
        }
    }

    /// Writes the columns of step `number`, and rejects what it says to.
    pub fn finish_match(
        &mut self,
        number: usize,
        step: &Match,
        lookup: Lookup,
        matchers: &[&Matcher],
    ) -> Result<MatchReport> {
        let (level, Matches { assigned, mut misses, counts }) =
            (self.level(step.table), lookup.finish(matchers));
        for output in &step.outputs {
            let mut column =
                assigned[output.place].column(matchers[output.place].dimension(), output.label)?;
            if let Some(slot) = output.extends {
                let earlier =
                    level.column(&self.batch, ColumnRef { slot, depth: step.table.depth })?;
                column = union(earlier.as_list(), column.as_list());
            }
            self.batch.set_column(output.slot, level.nest(column));
        }
        if !step.shown.is_empty() {
            let read = |column: &Option<ColumnRef>| {
                column.map(|column| level.column(&self.batch, column)).transpose()
            };
            let columns = step.shown.iter().map(read).collect::<Result<Vec<_>, _>>()?;
            let text = |column: &Option<ArrayRef>, row| {
                column.as_ref().and_then(|column| array_value_to_string(column, row).ok())
            };
            misses.add_samples(|row| {
                columns.iter().map(|column| text(column, row).unwrap_or_default()).collect()
            });
        }
        misses.map_rows(|row| level.record(row));
        if step.options.unmatched == Unmatched::Reject {
            let (dimension, before) = (&matchers[0].dimension().options().name, self.counts());
            self.batch.reject(misses.iter().filter(|miss| !miss.reason.is_for_review()).map(
                |miss| {
                    RowError::in_field(
                        miss.row,
                        &step.fields[miss.column].0,
                        miss.text,
                        ErrorKind::Unmatched
                            .because(miss.reason.as_str())
                            .reworded(|cause| format!("{cause} in dimension {dimension}")),
                    )
                },
            ));
            self.note_loss(Some(number), before);
        }
        Ok(MatchReport { step: number, origins: self.batch.origins().clone(), counts, misses })
    }
}
