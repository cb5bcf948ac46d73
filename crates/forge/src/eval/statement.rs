//! Makes a column of a term, and gives a property its type.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int8Array, Int64Array, ListArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{cast, nullif};
use arrow::datatypes::{DataType, TimeUnit};
use arrow::error::ArrowError;
use siftload_core::value::{CellError, FieldType, ValueFormat};
use siftload_core::{ErrorKind, Quoted, RowError};

use super::term::RecordRef;
use super::values::{PropertyBuilder, PropertyColumn, lists};
use super::{ForgeFunction, PropertyValue, Term};
use siftload_transform::list_array;
use siftload_transform::{Kernel, OperationOutput};

/// The end of the year 9999.
const MAX_MILLIS: f64 = 253_402_300_800_000.0;

/// A term, for each record.
#[derive(Debug)]
pub struct TermKernel {
    /// The property or the expression that errors name.
    pub name: String,
    /// The expression that is evaluated for each record.
    pub term: Term,
    /// What becomes of that.
    pub gives: TermResult,
    /// The column of a [truth](TermResult::Truth). Records for which it is false get no value.
    pub guard: Option<usize>,
}

/// The result of a statement.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TermResult {
    /// Text: the first value.
    One,
    /// A list of text.
    Many,
    /// A list of ids.
    Ids,
    /// 1 where the term is true, and otherwise 0.
    Truth,
    /// The first input, of any type, where it is true.
    Where,
    /// No column: the records for which it is true are dropped.
    Removal,
}

impl TermResult {
    /// The type of the column, unless that is an input's.
    pub fn data_type(self) -> DataType {
        match self {
            Self::One => DataType::Utf8,
            Self::Many => DataType::new_list(DataType::Utf8, true),
            Self::Ids => DataType::new_list(DataType::Int64, true),
            Self::Where => DataType::Null,
            Self::Truth | Self::Removal => DataType::Int8,
        }
    }
}

impl TermKernel {
    /// Every mapping to a dimension has a limit of length, and hardly any value is past it.
    fn unchanged(&self, columns: &[ArrayRef]) -> Option<ArrayRef> {
        let (Term::Apply(ForgeFunction::Short(most, _), args), [column]) = (&self.term, columns)
        else {
            return None;
        };
        let texts =
            column.as_list_opt::<i32>().map_or(column, ListArray::values).as_string_opt::<i32>()?;
        let longest = texts.offsets().lengths().fold(0, usize::max);
        (matches!(args[..], [Term::Input(0)]) && longest <= *most).then(|| column.clone())
    }
}

impl Kernel for TermKernel {
    fn apply(
        &self,
        columns: &[ArrayRef],
        live: &BooleanBuffer,
    ) -> Result<OperationOutput, ArrowError> {
        if let Some(same) = self.unchanged(columns) {
            return Ok(OperationOutput { columns: vec![same], ..OperationOutput::default() });
        }
        let inputs = columns.iter().map(PropertyColumn::new).collect::<Result<Vec<_>, _>>()?;
        let (mut column, mut ids, mut counts) =
            (PropertyBuilder::new(self.gives == TermResult::Many), Vec::new(), Vec::new());
        let (mut values, mut errors) = (Vec::new(), Vec::new());
        for row in 0..live.len() {
            let at = RecordRef { inputs: &inputs, row, bound: None };
            let is_due = live.value(row)
                && self.guard.is_none_or(|guard| {
                    inputs[guard].of(row).next() == Some(PropertyValue::Integer(1))
                });
            let outcome = match self.gives {
                _ if !is_due => Ok(false),
                TermResult::Truth | TermResult::Where | TermResult::Removal => {
                    self.term.holds(at, &mut values)
                }
                _ => self.term.evaluate(at, &mut values).map(|()| false),
            };
            let holds = outcome.unwrap_or_else(|reason| {
                errors.push(RowError {
                    field: Some(self.name.clone()),
                    ..RowError::new(row, ErrorKind::Expression.because(reason))
                });
                false
            });
            match self.gives {
                TermResult::One | TermResult::Many => column.push(values.drain(..))?,
                TermResult::Ids => {
                    let before = ids.len();
                    ids.extend(values.drain(..).filter_map(|value| {
                        if let PropertyValue::Integer(id) = value { Some(id) } else { None }
                    }));
                    counts.push(ids.len() - before);
                }
                TermResult::Truth | TermResult::Where | TermResult::Removal => {
                    counts.push(holds.into())
                }
            }
        }
        let column: ArrayRef = match self.gives {
            TermResult::One | TermResult::Many => column.finish()?,
            TermResult::Where => {
                nullif(&columns[0], &counts.iter().map(|&truth| Some(truth == 0)).collect())?
            }
            TermResult::Ids => lists(Arc::new(Int64Array::from(ids)), counts)?,
            TermResult::Truth => {
                Arc::new(Int8Array::from_iter_values(counts.into_iter().map(|truth| truth as i8)))
            }
            TermResult::Removal => {
                return Ok(OperationOutput {
                    evidence: Vec::new(),
                    lookup: None,
                    columns: Vec::new(),
                    kept: Some(counts.iter().map(|&truth| truth == 0).collect()),
                    errors,
                });
            }
        };
        Ok(OperationOutput {
            evidence: Vec::new(),
            columns: vec![column],
            kept: None,
            errors,
            lookup: None,
        })
    }

    fn note(&self) -> Option<String> {
        let Term::Apply(ForgeFunction::Short(most, dropped), _) = &self.term else { return None };
        let count = Some(dropped.load(Ordering::Relaxed)).filter(|&count| count > 0)?;
        Some(format!(
            "values of {} that were not mapped, as they have more than {most} characters: {count}",
            Quoted(&self.name)
        ))
    }
}

/// Reads a property's texts in a type. A timestamp is a number of milliseconds since 1970.
#[derive(Debug)]
pub struct TypeKernel {
    /// The name of the property, for errors.
    pub name: String,
    /// How one value is read.
    pub format: ValueFormat,
}

impl Kernel for TypeKernel {
    fn apply(&self, inputs: &[ArrayRef], _: &BooleanBuffer) -> Result<OperationOutput, ArrowError> {
        let column = &inputs[0];
        let list = column.as_list_opt::<i32>();
        let texts = list.map_or(column, ListArray::values).as_string::<i32>();
        let is_moment = self.format.field_type == FieldType::Timestamp;
        // Forge takes no currency, grouping or brackets.
        let limit = if is_moment { MAX_MILLIS } else { f64::INFINITY };
        let is_plain = |text: &str| {
            text.is_empty() || text.parse::<f64>().is_ok_and(|number| number.abs() < limit)
        };
        let is_wrong = BooleanArray::from_iter(
            texts.iter().map(|text| Some(text.is_some_and(|text| !is_plain(text.trim())))),
        );
        let reason = "it is not a plain number in the range of its type";
        let wrong: Vec<_> = is_wrong
            .values()
            .set_indices()
            .map(|row| CellError { row, reason: reason.into() })
            .collect();
        let format = ValueFormat {
            field_type: if is_moment { FieldType::Integer } else { self.format.field_type.clone() },
            ..self.format.clone()
        };
        let read = format.read_strings(nullif(texts, &is_wrong)?.as_string());
        let row = |item: usize| {
            list.map_or(Some(item), |list| {
                list.offsets()
                    .partition_point(|&start| start as usize <= item)
                    .checked_sub(1)
                    .filter(|&row| row < list.len())
            })
        };
        let errors = wrong.iter().chain(&read.faults).filter_map(|fault| {
            Some(RowError::in_field(
                row(fault.row)?,
                &self.name,
                texts.value(fault.row),
                fault.reason.clone(),
            ))
        });
        let mut values = read.values.clone();
        if is_moment {
            let strict = arrow::compute::CastOptions { safe: false, ..Default::default() };
            let millis = cast(&values, &DataType::Timestamp(TimeUnit::Millisecond, None))?;
            values = arrow::compute::cast_with_options(
                &millis,
                &self.format.field_type.data_type(),
                &strict,
            )?;
        }
        if let Some(list) = list {
            values = list_array(list.offsets().clone(), values, list.nulls().cloned())?;
        }
        Ok(OperationOutput {
            evidence: Vec::new(),
            columns: vec![values],
            kept: None,
            errors: errors.collect(),
            lookup: None,
        })
    }
}
