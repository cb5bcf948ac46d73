//! Decides the output columns of a source, and where each file keeps them.

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, BooleanArray, Scalar, new_null_array};
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::{DataType, FieldRef};
use arrow::error::ArrowError;
use siftload_core::value::{FieldType, ParsedColumn, ValueFormat};
use siftload_core::{Batch, Origins, Quoted, Reason, RowError, names, reason};

use crate::table::FileTable;
use crate::{
    Absent, ExtractError, FieldInput, FieldOptions, FormatEvidence, ParsedChunk, SourceOptions,
};

/// A column of the source's batches.
#[derive(Debug)]
pub(crate) struct OutputColumn {
    pub name: String,
    pub data_type: DataType,
    pub format: ValueFormat,
    /// The column is given a type by the pipeline.
    pub typed: bool,
    pub fill: Option<ArrayRef>,
    pub absent: Option<Absent>,
    pub fills_down: bool,
    pub is_required: bool,
    /// The name of the column it reads, as [`names::key`] has it.
    pub reads: Option<String>,
}

/// The files' columns in order of first appearance, then the fields that no file holds. Also
/// returns the declared fields whose column is missing.
pub(crate) fn outputs(
    options: &SourceOptions,
    files: &[&[FieldRef]],
) -> (Vec<OutputColumn>, Vec<usize>) {
    let mut columns: Vec<&FieldRef> = Vec::new();
    let mut places = HashMap::new();
    for column in files.iter().copied().flatten() {
        let place = *places.entry(names::key(column.name())).or_insert(columns.len());
        match columns.get_mut(place) {
            Some(known) if known.data_type().is_null() => *known = column,
            Some(_) => {}
            None => columns.push(column),
        }
    }
    let mut readers: Vec<Vec<&FieldOptions>> = vec![Vec::new(); columns.len()];
    let (mut unplaced, mut missing) = (Vec::new(), Vec::new());
    for (index, field) in options.fields.iter().enumerate() {
        match &field.input {
            FieldInput::Column(name) => match places.get(&names::key(name)) {
                Some(&place) => readers[place].push(field),
                None => {
                    missing.extend((!options.may_lack(name)).then_some(index));
                    unplaced.push(field);
                }
            },
            _ => unplaced.push(field),
        }
    }
    let mut outputs = Vec::new();
    for (column, fields) in columns.into_iter().zip(readers) {
        if let (Some(format), true) = (&options.undeclared, fields.is_empty()) {
            let field = FieldOptions {
                format: format.clone(),
                keep_type: true,
                ..FieldOptions::new(column.name(), FieldType::Text)
            };
            outputs.push(OutputColumn::new(&field, Some(column)));
        }
        outputs.extend(fields.into_iter().map(|field| OutputColumn::new(field, Some(column))));
    }
    let lacking = |field: &FieldOptions| OutputColumn {
        reads: field.column().map(names::key),
        ..OutputColumn::new(field, None)
    };
    outputs.extend(unplaced.into_iter().map(lacking));
    (outputs, missing)
}

/// For each output, its place among a file's columns.
pub(crate) fn align(
    outputs: &[OutputColumn],
    table: &FileTable,
    may_lack: impl Fn(&str) -> bool,
) -> Result<Vec<Option<usize>>, ExtractError> {
    let (file, columns) = (&table.input.file, table.layout.columns());
    let places: HashMap<_, _> =
        columns.iter().map(|column| names::key(column.name())).zip(0..).collect();
    let place_of = |output: &OutputColumn| {
        let Some(name) = &output.reads else { return Ok(None) };
        let Some(&place) = places.get(name) else {
            let reason = reason!(
                "it has no column {}, which other files or sheets of the source have",
                Quoted(name)
            )
            .set("missing-columns", r#"missing-columns="null" allows that"#);
            return if may_lack(name) { Ok(None) } else { Err(table.misfit(reason)) };
        };
        let column: &FieldRef = &columns[place];
        match column.data_type() {
            DataType::Null => Ok(None),
            found if output.typed || *found == output.data_type => Ok(Some(place)),
            found => Err(ExtractError::file(
                file,
                format!(
                    "column {} is {} here and {} in an earlier file; give it a type with <field>",
                    Quoted(column.name()),
                    FieldType::describe(found),
                    FieldType::describe(&output.data_type)
                ),
            )),
        }
    };
    outputs.iter().map(place_of).collect()
}

impl OutputColumn {
    pub fn new(field: &FieldOptions, column: Option<&FieldRef>) -> Self {
        let own_type = column.filter(|_| field.keep_type).map(|column| column.data_type().clone());
        Self {
            name: field.name.clone(),
            typed: own_type.is_none(),
            data_type: own_type.unwrap_or_else(|| field.format.field_type.data_type()),
            format: field.format.clone(),
            fill: field.fill.clone(),
            absent: field.absent,
            fills_down: field.fills_down,
            is_required: field.is_required,
            reads: column.map(|column| names::key(column.name())),
        }
    }

    /// Puts in the default, unless that must wait for the values from above.
    pub fn filled(&self, values: ArrayRef) -> Result<ArrayRef, ArrowError> {
        if self.fills_down { Ok(values) } else { self.defaulted(values) }
    }

    pub fn defaulted(&self, values: ArrayRef) -> Result<ArrayRef, ArrowError> {
        let (Some(fill), Some(nulls)) = (&self.fill, values.nulls()) else { return Ok(values) };
        let exact = arrow::compute::CastOptions { safe: false, ..Default::default() };
        let fill = arrow::compute::cast_with_options(fill, &self.data_type, &exact)?;
        zip(&BooleanArray::new(nulls.inner().clone(), None), &values, &Scalar::new(fill))
    }
}

/// Gathers the columns of one chunk, with their faults.
pub(crate) struct BatchBuilder {
    rows: usize,
    columns: Vec<ArrayRef>,
    errors: Vec<RowError>,
    unread: Vec<usize>,
    evidence: Vec<FormatEvidence>,
}

impl BatchBuilder {
    /// Starts with the errors of whole rows, which go before those of their cells.
    pub fn new(rows: usize, errors: Vec<RowError>) -> Self {
        let unread = errors.iter().map(|error| error.row).collect();
        Self { rows, columns: Vec::new(), errors, unread, evidence: Vec::new() }
    }

    pub fn push_absent(&mut self, output: &OutputColumn) {
        self.columns.push(new_null_array(&output.data_type, self.rows));
    }

    pub fn push_values(&mut self, values: ArrayRef) {
        self.columns.push(values);
    }

    pub fn push_read<'a>(
        &mut self,
        output: &OutputColumn,
        column: ParsedColumn,
        cell: impl Fn(usize) -> &'a str,
    ) {
        let error = |row, reason: Reason| RowError::in_field(row, &output.name, cell(row), reason);
        self.errors
            .extend(column.faults.iter().map(|fault| error(fault.row, fault.reason.clone())));
        let slot = self.columns.len();
        let evidence = column.evidence.iter();
        self.evidence.extend(evidence.map(|(convention, row)| FormatEvidence {
            slot,
            convention,
            error: error(row, "".into()),
        }));
        self.columns.push(column.values);
    }

    pub fn finish(
        self,
        outputs: &[OutputColumn],
        origins: Origins,
    ) -> Result<ParsedChunk, ExtractError> {
        let filled = outputs.iter().zip(self.columns).map(|(output, values)| {
            let misfit = |error| {
                format!("the default does not fit column {}: {error}", Quoted(&output.name))
            };
            output.filled(values).map_err(|error| ExtractError::file(&origins.file, misfit(error)))
        });
        let mut batch = Batch::new(filled.collect::<Result<_, _>>()?, origins);
        batch.reject(self.errors);
        Ok(ParsedChunk { evidence: self.evidence, unread: self.unread, ..batch.into() })
    }
}
