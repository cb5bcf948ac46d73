//! Turns columns into the rows of a detail table.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, new_empty_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::interleave;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use siftload_core::RowError;
use siftload_core::plain::exact_cast;
use siftload_core::value::{CellError, ValueFormat};

use crate::OperationOutput;
use crate::rows::{list_array, offsets};

/// Gives a list of names and a list of values for each row. A null is in neither.
#[derive(Debug)]
pub struct Unpivot {
    /// The name of each input, with how it is read if it is not of the values' type.
    pub columns: Vec<(String, ValueFormat)>,
    /// The type of the values.
    pub data_type: DataType,
}

impl Unpivot {
    pub(crate) fn apply(
        &self,
        inputs: &[ArrayRef],
        live: &BooleanBuffer,
    ) -> Result<OperationOutput, ArrowError> {
        let (mut typed, mut errors) = (Vec::new(), Vec::new());
        for (input, (name, format)) in inputs.iter().zip(&self.columns) {
            if *input.data_type() == self.data_type {
                typed.push(input.clone());
                continue;
            }
            // Going through text applies the rules of a source: no digit is dropped.
            let texts = exact_cast(input, &DataType::Utf8)?;
            let (texts, read) = (texts.as_string::<i32>(), format.read_strings(texts.as_string()));
            let faults = read.faults.into_iter().filter(|fault| live.value(fault.row));
            errors.extend(faults.map(|CellError { row, reason }| {
                RowError::in_field(row, name, texts.value(row), reason)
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
        let names = cells.iter().map(|&(column, _)| &self.columns[column].0);
        let bytes = |cells: &[(usize, usize)]| {
            cells.iter().map(|&(column, _)| self.columns[column].0.len()).sum()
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
        Ok(OperationOutput { columns, errors, ..OperationOutput::default() })
    }
}
