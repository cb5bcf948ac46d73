//! The steps of a pipeline that work on columns.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Fields};
use arrow::error::ArrowError;
use siftload_core::{ErrorKind, Quoted, Reason, RowError};

use crate::lookup::shown;
use crate::rows::{Arg, truths};
use crate::{Expression, LookupCounts, LookupTable, Unpivot, lists};

/// What a step does with its input columns. The inputs of an expression are its fields.
#[derive(Debug)]
pub enum Operation {
    /// Gives the value of an expression, for the field of this name.
    Set(String, Expression),
    /// Keeps the rows in which a condition is true.
    Filter(Expression),
    /// Makes an error of each row in which a condition is anything but true.
    Assert(Expression),
    /// Cuts a text, or each text of a list, into a list. Pieces are trimmed and empty ones dropped.
    Split(String),
    /// Gives the columns of a table for its key columns.
    Lookup(Box<LookupTable>),
    /// Turns a list into the column of a detail table, in which a null has no rows.
    Explode,
    /// Turns columns into the two columns of a detail table.
    Unpivot(Unpivot),
    /// Gives the number of each item of a detail's column, from 1.
    Positions,
    /// Takes a detail's conditions and then its columns, and gives the rows of those that are true.
    Retain,
    /// Turns a detail's columns into one list of structs.
    Nest(Fields),
    /// One that another crate adds.
    Custom(Box<dyn Kernel>),
}

/// Computes the columns of a step that another crate adds. Any number of threads may call it at once.
pub trait Kernel: std::fmt::Debug + Send + Sync {
    /// Applies it to the live rows. Others may get any value, and never an error.
    ///
    /// # Errors
    ///
    /// A row that cannot be computed is no failure here. It fails if the columns have other types,
    /// or the result would be too large.
    fn apply(
        &self,
        inputs: &[ArrayRef],
        live: &BooleanBuffer,
    ) -> Result<OperationOutput, ArrowError>;

    /// Returns what its user may want to know of the rows so far.
    fn note(&self) -> Option<String> {
        None
    }
}

/// What an operation gives for one batch.
#[derive(Debug, Default)]
pub struct OperationOutput {
    /// The columns that it has made.
    pub columns: Vec<ArrayRef>,
    /// The rows to keep, if it drops any. Errors go first.
    pub kept: Option<BooleanBuffer>,
    /// The errors of live rows.
    pub errors: Vec<RowError>,
    /// How the inputs that it has given a type write their numbers and dates.
    pub evidence: Vec<siftload_core::source::FormatEvidence>,
    /// For a lookup, what it has found.
    pub lookup: Option<LookupCounts>,
}

impl Operation {
    /// Applies it to the live rows.
    ///
    /// # Errors
    ///
    /// A row that cannot be computed is no failure here. It fails if the columns have other types,
    /// or the result would be too large.
    pub fn apply(
        &self,
        inputs: &[ArrayRef],
        live: &BooleanBuffer,
    ) -> Result<OperationOutput, ArrowError> {
        let columns = match (self, inputs) {
            (Self::Set(_, expression) | Self::Filter(expression) | Self::Assert(expression), _) => {
                return self.evaluate(expression, inputs, live);
            }
            (Self::Custom(kernel), _) => return kernel.apply(inputs, live),
            (Self::Unpivot(unpivot), _) => return unpivot.apply(inputs, live),
            (Self::Lookup(lookup), _) => return lookup.apply(inputs, live),
            (Self::Split(separator), [column]) if Self::can_split(column.data_type()) => {
                vec![lists::split(column, separator, live)?]
            }
            _ if inputs.iter().any(|column| column.as_list_opt::<i32>().is_none()) => {
                return Err(misfit());
            }
            (Self::Explode, [column]) => vec![lists::explode(column)?],
            (Self::Positions, [column]) => vec![lists::positions(column)?],
            (Self::Retain, [conditions, columns @ ..]) => lists::retain(conditions, columns)?,
            (Self::Nest(fields), [_, ..]) => vec![lists::nest(fields, inputs)?],
            _ => return Err(misfit()),
        };
        Ok(OperationOutput { columns, ..OperationOutput::default() })
    }

    /// Whether [`Split`](Self::Split) takes a column of this type.
    pub fn can_split(data_type: &DataType) -> bool {
        *(if let DataType::List(item) = data_type { item.data_type() } else { data_type })
            == DataType::Utf8
    }

    fn evaluate(
        &self,
        expression: &Expression,
        inputs: &[ArrayRef],
        live: &BooleanBuffer,
    ) -> Result<OperationOutput, ArrowError> {
        let result = expression.evaluate(inputs, live)?;
        let target = if let Self::Set(field, _) = self { Some(field) } else { None };
        let error = |row: usize, mut reason: Reason| {
            let value = |column: &ArrayRef| {
                Some(shown(column, row))
                    .filter(|_| column.logical_nulls().is_none_or(|nulls| nulls.is_valid(row)))
            };
            let describe = |(name, column)| {
                format!(
                    "{name} is {}",
                    value(column).map_or("null".into(), |value| Quoted(&value).to_string())
                )
            };
            let given: Vec<String> = expression.fields.iter().zip(inputs).map(describe).collect();
            reason.topic = format!("{} in {}", reason.topic, expression.text).into();
            if !given.is_empty() {
                reason = reason.reworded(|cause| format!("{cause}, where {}", given.join(", ")));
            }
            let value = inputs.first().filter(|_| target.is_none()).and_then(value);
            RowError {
                field: target.or(expression.fields.first()).cloned(),
                value,
                ..RowError::new(row, reason)
            }
        };
        let text = Quoted(&expression.text);
        let mut errors: Vec<_> = result
            .faults
            .iter()
            .map(|fault| {
                let reason = ErrorKind::Expression.because(fault.reason.clone());
                error(fault.row, reason.reworded(|cause| format!("{cause} in {text}")))
            })
            .collect();
        let holds = || truths(&Arg::column(result.values.clone()), live.len());
        Ok(match self {
            Self::Filter(_) => {
                OperationOutput { kept: Some(holds()), errors, ..OperationOutput::default() }
            }
            Self::Assert(_) => {
                let verdict = |row| {
                    let reason = if result.values.is_null(row) { "is null" } else { "is false" };
                    ErrorKind::Assertion
                        .because(reason)
                        .reworded(|is| format!("the assertion {text} {is}"))
                };
                errors
                    .extend((live & &!&holds()).set_indices().map(|row| error(row, verdict(row))));
                OperationOutput { errors, ..OperationOutput::default() }
            }
            _ => OperationOutput {
                columns: vec![result.values],
                errors,
                ..OperationOutput::default()
            },
        })
    }
}

fn misfit() -> ArrowError {
    ArrowError::InvalidArgumentError("the columns do not fit the operation".into())
}
