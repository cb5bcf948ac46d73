//! Matches some stored rows again.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::DataType;
use siftload_core::value::{FieldType, ValueFormat};
use siftload_loader::equal_to;
use siftload_matcher::{AssignedValues, GrowingMatcher, Input, Label, Lookup, MatchCounts};

use super::layout::{StoredInput, StoredMatch};
use crate::error::Result;

/// What a match makes of some rows.
pub(super) struct Rematched {
    /// One for each of its outputs.
    pub columns: Vec<ArrayRef>,
    /// The rows whose text a run would save something for.
    pub unknown: Vec<usize>,
    /// The number of rows that have no text, and an id that the dimension does not know.
    pub lost: usize,
    pub counts: MatchCounts,
}

fn holds_lists(column: &ArrayRef) -> bool {
    let is_list = |text: &str| text.starts_with('[') && text.ends_with(']');
    column.as_string_opt::<i32>().is_some_and(|texts| texts.iter().flatten().all(is_list))
}

/// A database holds a list as JSON.
fn as_typed(column: &ArrayRef, is_list: bool, item: FieldType) -> ArrayRef {
    match column.as_string_opt::<i32>().filter(|_| is_list) {
        Some(texts) => {
            ValueFormat { field_type: FieldType::List(item.into()), ..ValueFormat::default() }
                .read_strings(texts)
                .values
        }
        None => column.clone(),
    }
}

impl<'a> StoredMatch<'a> {
    pub fn look_up(
        &self,
        input: &StoredInput,
        columns: &[ArrayRef],
        dimensions: &[GrowingMatcher],
    ) -> Result<(Lookup<'a>, BooleanBuffer)> {
        let (step, text) = (
            self.step,
            as_typed(
                &columns[input.text],
                self.step.reads_list.unwrap_or_else(|| holds_lists(&columns[input.text])),
                FieldType::Text,
            ),
        );
        let present = text.logical_nulls().filter(|_| !step.options.match_empty);
        let mut live = present
            .map_or_else(|| BooleanBuffer::new_set(text.len()), |present| present.into_inner());
        for (_, placeholder) in &step.placeholders {
            live &= &!&equal_to(&text, placeholder, step.options.marks)?;
        }
        let within =
            input.within.map(|column| cast(&columns[column], &DataType::Int64)).transpose()?;
        let given = Input {
            columns: &[text],
            live: Some(&live),
            scope: input.scope.map(|column| &columns[column]),
            within: within.as_ref().map(AsArray::as_primitive),
        };
        Ok((Lookup::new(&[dimensions[step.dimensions[0]].matcher()], &step.options, given)?, live))
    }

    pub fn redo(&self, columns: &[ArrayRef], dimensions: &[GrowingMatcher]) -> Result<Rematched> {
        let rows = columns[self.outputs[0].column].len();
        let (mut by_text, mut has_text, mut unknown) =
            (None, BooleanBuffer::new_unset(rows), Vec::new());
        let mut counts = MatchCounts::default();
        if let Some(input) = &self.input {
            let lookup;
            (lookup, has_text) = self.look_up(input, columns, dimensions)?;
            unknown = if self.step.options.grows() { lookup.unknown_rows() } else { unknown };
            let mut matches = lookup.finish(&[dimensions[self.step.dimensions[0]].matcher()]);
            (by_text, counts) = (matches.assigned.pop(), matches.counts);
        }
        let (mut all, mut lost) = (Vec::new(), 0);
        for output in &self.outputs {
            let (dimension, stored) =
                (dimensions[output.dimension].matcher().dimension(), &columns[output.column]);
            let mut column = stored.clone();

            // A row without its text can still follow what became of its value.
            let ids = self
                .outputs
                .iter()
                .find(|ids| ids.label == Label::Id && ids.dimension == output.dimension);
            if let Some(ids) = ids
                .filter(|_| has_text.count_set_bits() < rows && output.label != Label::Confidence)
            {
                let (followed, gone) = AssignedValues::of_ids(
                    &as_typed(
                        &columns[ids.column],
                        holds_lists(&columns[ids.column]),
                        FieldType::Integer,
                    ),
                    dimension,
                )?;
                let mut is_known = vec![true; rows];
                gone.iter().for_each(|&row| is_known[row] = false);
                lost = lost.max(gone.iter().filter(|&&row| !has_text.value(row)).count());
                column =
                    either(is_known.into(), followed.column(dimension, output.label)?, &column)?;
            }
            if let Some(assigned) = &by_text {
                column = either(
                    has_text.clone().into(),
                    assigned.column(dimension, output.label)?,
                    &column,
                )?;
            }
            all.push(column);
        }
        Ok(Rematched { columns: all, unknown, lost, counts })
    }
}

/// The new values where they are wanted, and otherwise the old ones.
fn either(is_new: BooleanArray, new: ArrayRef, old: &ArrayRef) -> Result<ArrayRef> {
    if is_new.false_count() == 0 {
        return Ok(new);
    }
    let item = if *new.data_type() == Label::Id.data_type(true) {
        FieldType::Integer
    } else {
        FieldType::Text
    };
    let old = cast(&as_typed(old, new.data_type().is_nested(), item), new.data_type())?;
    Ok(zip(&is_new, &new, &old)?)
}

/// Stored values in the type of the new ones.
pub(super) fn comparable(old: &ArrayRef, new: &ArrayRef) -> Result<ArrayRef> {
    either(vec![false; old.len()].into(), new.clone(), old)
}
