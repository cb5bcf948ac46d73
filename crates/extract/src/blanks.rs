//! What becomes of a field's nulls: they are filled from above, or refused.

use arrow::array::{Array, ArrayRef, new_null_array};
use arrow::compute::interleave;
use arrow::error::ArrowError;
use siftload_core::value::FieldType;
use siftload_core::{DetailView, ErrorKind, RowError, TableRef, reason, unnest};

use crate::columns::OutputColumn;
use crate::non_records::NonRecordDetector;
use crate::{ParsedChunk, Source};

/// The last value of a column with `fill="down"`, in the file or the sheet so far.
pub(crate) struct FillDown<'a> {
    column: usize,
    output: &'a OutputColumn,
    last: ArrayRef,
    /// The line of that value.
    line: u64,
    /// The line of a rejected row since then, which may have had another value.
    in_doubt: Option<u64>,
}

impl Source {
    /// The fields with their columns in a batch, each with its whole name.
    fn placed_outputs(&self) -> Vec<(usize, String, &OutputColumn)> {
        match self.program {
            None => (0..)
                .zip(&self.outputs)
                .map(|(column, output)| (column, output.name.clone(), output))
                .collect(),
            Some(_) => (0..)
                .zip(self.fields())
                .filter_map(|(column, own)| own.map(|(name, own)| (column, name, &own.output)))
                .collect(),
        }
    }

    /// Starts afresh, for a file or a sheet.
    pub(crate) fn fills_down(&self) -> Vec<FillDown<'_>> {
        if !self.options.all_fields().any(|field| field.fills_down) {
            return Vec::new();
        }
        let outputs = self.placed_outputs().into_iter().filter(|(.., output)| output.fills_down);
        outputs
            .map(|(column, _, output)| FillDown {
                column,
                output,
                last: new_null_array(&output.data_type, 1),
                line: 0,
                in_doubt: None,
            })
            .collect()
    }

    /// Rejects the records that have a null in a required field.
    pub(crate) fn check_required(&self, parsed: &mut ParsedChunk) {
        if !self.options.all_fields().any(|field| field.is_required) {
            return;
        }
        for (column, name, output) in
            self.placed_outputs().into_iter().filter(|(.., output)| output.is_required)
        {
            let (mut values, mut depth) = (parsed.batch.columns()[column].clone(), 0);
            while *values.data_type() != output.data_type {
                (values, depth) = (unnest(&values).1, depth + 1);
            }
            let Some(valid) = values.logical_nulls() else { continue };
            let view = DetailView::new(&parsed.batch, TableRef { depth, shape: column });
            let reason = ErrorKind::MissingValue.because("it is required, and has no value");
            let error = |row| RowError {
                field: Some(name.clone()),
                ..RowError::new(view.record(row), reason.clone())
            };
            parsed.batch.reject((!valid.inner()).set_indices().map(error));
        }
    }
}

impl FillDown<'_> {
    /// Takes the chunks in their order.
    pub fn apply(
        &mut self,
        parsed: &mut ParsedChunk,
        non_records: Option<&NonRecordDetector>,
    ) -> Result<(), ArrowError> {
        let (batch, values) = (&parsed.batch, parsed.batch.columns()[self.column].clone());
        let (mut errors, mut above) = (Vec::new(), (1, 0));
        let mut places = Vec::with_capacity(batch.rows());
        for row in 0..batch.rows() {
            let error = batch
                .errors()
                .binary_search_by_key(&row, |error| error.row)
                .map(|at| &batch.errors()[at]);
            let may_have_had_one = |error: &RowError| match error.reason.kind {
                ErrorKind::Total | ErrorKind::Subtotal | ErrorKind::Header => false,
                _ => {
                    parsed.unread.binary_search(&row).is_ok()
                        || self.output.format.field_type != FieldType::Text
                }
            };
            let line = batch.origins().lines[row];
            let doubt = || {
                self.in_doubt.map(|line| reason!("it would be filled from a rejected row, at {line}")).or_else(|| {
   let title = non_records?.skipped_title(self.line..line)?;
   Some(reason!("it would be filled from above the skipped title at {title}").set("notes", r#"with notes="keep" the title is filled down, and a <filter> can drop its row"#))
 })
            };
            if values.is_valid(row) {
                (above, self.line, self.in_doubt) = ((0, row), line, None);
            } else if error.is_ok_and(may_have_had_one) {
                self.in_doubt = Some(line);
            } else if let Some(reason) = doubt() {
                let error = RowError::new(row, ErrorKind::MissingValue.because(reason));
                errors.push(RowError { field: Some(self.output.name.clone()), ..error });
            }
            places.push(above);
        }
        let filled = interleave(&[&values, &self.last], &places)?;
        self.last = interleave(&[&values, &self.last], &[above])?;
        parsed.batch.set_column(self.column, self.output.defaulted(filled)?);
        parsed.batch.reject(errors);
        Ok(())
    }
}
