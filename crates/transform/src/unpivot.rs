//! Turns columns into the rows of a detail table.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StringArray, new_empty_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::{cmp::neq, zip::zip};
use arrow::compute::{interleave, is_not_null, nullif};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use siftload_core::plain::exact_cast;
use siftload_core::source::FormatEvidence;
use siftload_core::value::{CellError, ParsedColumn, ValueFormat};
use siftload_core::{Reason, RowError};

use crate::OperationOutput;
use crate::rows::{list_array, offsets};

/// Gives a list of names and a list of values for each row. A null is in neither.
#[derive(Debug)]
pub struct Unpivot {
    /// One for each input.
    pub columns: Vec<UnpivotedColumn>,
    /// The type of the values.
    pub data_type: DataType,
}

/// An input of an [`Unpivot`].
#[derive(Debug)]
pub struct UnpivotedColumn {
    /// What its rows are called.
    pub name: String,
    /// How it is read, if it is not of the values' type.
    pub format: ValueFormat,
    /// How it is read where a workbook or JSON stored a typed value, if that differs.
    pub stored: Option<ValueFormat>,
}

impl UnpivotedColumn {
    /// Which cells were stored values is no longer known, so a cell must have only one reading.
    fn read(&self, texts: &StringArray) -> Result<ParsedColumn, ArrowError> {
        let mut own = self.format.read_strings(texts);
        let Some(stored) = &self.stored else { return Ok(own) };
        let stored = stored.read_strings(texts).values;
        let reason = Reason::from("it reads differently as a stored value and as text").advise(
            "leave decimal or format out if the cells are no text, or give the column a <field>",
        );
        let differs = neq(&own.values, &stored)?;
        own.faults.retain(|fault| stored.is_null(fault.row));
        let doubtful =
            (0..differs.len()).filter(|&row| differs.is_valid(row) && differs.value(row));
        own.faults.extend(doubtful.map(|row| CellError { row, reason: reason.clone() }));
        Ok(ParsedColumn { values: zip(&is_not_null(&own.values)?, &own.values, &stored)?, ..own })
    }
}

impl Unpivot {
    pub(crate) fn apply(
        &self,
        inputs: &[ArrayRef],
        live: &BooleanBuffer,
    ) -> Result<OperationOutput, ArrowError> {
        let (mut typed, mut errors, mut evidence) = (Vec::new(), Vec::new(), Vec::new());
        for (slot, (input, column)) in inputs.iter().zip(&self.columns).enumerate() {
            if *input.data_type() == self.data_type {
                typed.push(input.clone());
                continue;
            }
            // Going through text applies the rules of a source: no digit is dropped.
            let texts = exact_cast(&nullif(input, &BooleanArray::from(!live))?, &DataType::Utf8)?;
            let (texts, read) = (texts.as_string::<i32>(), column.read(texts.as_string())?);
            let error = |row, reason: Reason| {
                RowError::in_field(row, &column.name, texts.value(row), reason)
            };
            errors.extend(
                read.faults.into_iter().map(|CellError { row, reason }| error(row, reason)),
            );
            evidence.extend(read.evidence.iter().map(|(convention, row)| FormatEvidence {
                slot,
                convention,
                error: error(row, "".into()),
            }));
            typed.push(read.values);
        }
        errors.sort_by_key(|error| error.row);
        let nulls: Vec<_> = typed.iter().map(|values| values.logical_nulls()).collect();
        let (mut cells, mut lengths) = (Vec::new(), Vec::with_capacity(live.len()));
        for row in 0..live.len() {
            let (before, columns) = (cells.len(), 0..if live.value(row) { typed.len() } else { 0 });
            let filled = columns
                .filter(|&column| nulls[column].as_ref().is_none_or(|nulls| nulls.is_valid(row)));
            cells.extend(filled.map(|column| (column, row)));
            lengths.push(cells.len() - before);
        }
        let names = cells.iter().map(|&(column, _)| &self.columns[column].name);
        let bytes = |cells: &[(usize, usize)]| {
            cells.iter().map(|&(column, _)| self.columns[column].name.len()).sum()
        };
        siftload_core::size::check(
            bytes(&cells),
            cells.chunk_by(|a, b| a.1 == b.1).map(bytes).max().unwrap_or(0),
        )?;
        let values = match &typed[..] {
            [] => new_empty_array(&self.data_type),
            _ => interleave(&typed.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &cells)?,
        };
        let (names, offsets) = (Arc::new(StringArray::from_iter_values(names)), offsets(lengths)?);
        let columns =
            vec![list_array(offsets.clone(), names, None)?, list_array(offsets, values, None)?];
        Ok(OperationOutput { columns, errors, evidence, ..OperationOutput::default() })
    }
}
