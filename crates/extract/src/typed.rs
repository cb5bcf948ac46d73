//! Makes a source's fields of columns that already have types.

use std::collections::HashSet;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::{DataType, FieldRef};
use arrow::error::ArrowError;
use siftload_core::plain::exact_cast;
use siftload_core::value::{CurrencyRule, DecimalMark, FieldType, ValueFormat};
use siftload_core::{Batch, Quoted, SourceFile, names};

use crate::columns::{BatchBuilder, OutputColumn};
use crate::{ExtractError, ParsedChunk, SourceOptions};

/// Fails if two columns have one name, since one would then hide the other.
pub(crate) fn check_distinct(file: &SourceFile, columns: &[FieldRef]) -> Result<(), ExtractError> {
    let mut seen = HashSet::new();
    match columns.iter().find(|column| !seen.insert(names::key(column.name()))) {
        Some(column) => Err(ExtractError::file(
            file,
            format!("two columns are named {}", Quoted(column.name())),
        )),
        None => Ok(()),
    }
}

/// Gives columns the names by which the fields know them.
pub(crate) fn renamed(
    file: &SourceFile,
    columns: &[FieldRef],
    options: &SourceOptions,
) -> Result<Vec<FieldRef>, ExtractError> {
    let mut names: Vec<_> = columns.iter().map(|column| column.name().clone()).collect();
    options.rename(&mut names).map_err(|reason| ExtractError::file(file, reason))?;
    Ok(columns
        .iter()
        .zip(names)
        .map(|(column, name)| column.as_ref().clone().with_name(name).into())
        .collect())
}

/// `places` has the column of the batch for each output.
pub(crate) fn fields(
    batch: Batch,
    outputs: &[OutputColumn],
    places: &[Option<usize>],
) -> Result<ParsedChunk, ExtractError> {
    let (file, mut assembly) =
        (&batch.origins().file, BatchBuilder::new(batch.rows(), batch.errors().to_vec()));
    for (output, place) in outputs.iter().zip(places) {
        let Some(values) = place.map(|place| &batch.columns()[place]) else {
            assembly.push_absent(output);
            continue;
        };
        let ValueFormat { field_type, trim, nulls, implied, .. } = &output.format;
        let changes = (*trim && *field_type.item() == FieldType::Text)
            || !nulls.is_empty()
            || *implied > 0
            || output.format.currency == CurrencyRule::Only;
        let has_rules = output.typed || *values.data_type() == DataType::Utf8;
        if *values.data_type() == output.data_type && !(has_rules && changes) {
            assembly.push_values(values.clone());
            continue;
        }
        // Going through text applies the same rules as in a CSV file: no digit is dropped.
        let strings = as_text(values).map_err(|error| {
            let (from, to) = (FieldType::describe(values.data_type()), &output.format.field_type);
            ExtractError::file(
                file,
                format!(
                    "column {} is {from} and cannot be read as {to}: {error}",
                    Quoted(&output.name)
                ),
            )
        })?;
        let mut format: ValueFormat = output.format.clone();
        if values.data_type().is_numeric() || values.data_type().is_nested() {
            format.decimal = Some(DecimalMark::Point);
            format.percent &= !values.data_type().is_numeric();
        }
        if values.data_type().is_temporal() {
            format.pattern = None;
        }
        assembly.push_read(output, format.read_strings(&strings), |row| strings.value(row));
    }
    let mut parsed = assembly.finish(outputs, batch.origins().as_ref().clone())?;
    parsed.batch.keep(batch.live());
    Ok(parsed)
}

fn as_text(values: &ArrayRef) -> Result<StringArray, ArrowError> {
    let Some(lists) = values.as_list_opt::<i32>() else {
        return Ok(exact_cast(values, &DataType::Utf8)?.as_string().clone());
    };
    let spell = |item: Option<&str>| {
        item.map_or("null".into(), |item| {
            format!("\"{}\"", item.replace('\\', "\\\\").replace('"', "\\\""))
        })
    };
    let bracketed = |items: ArrayRef| {
        Ok(format!("[{}]", as_text(&items)?.iter().map(spell).collect::<Vec<_>>().join(",")))
    };
    lists.iter().map(|list| list.map(bracketed).transpose()).collect()
}
