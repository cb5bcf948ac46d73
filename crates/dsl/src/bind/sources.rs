//! Aligns the columns of several sources by name.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use siftload_core::value::FieldType;
use siftload_core::{Quoted, names};
use siftload_extract::{FieldInput, Source};

use super::Opened;
use super::scope::Scope;
use crate::Diagnostics;
use crate::plan::Input;
use crate::syntax::{self, Flow};

/// The scope at the first step and, for each of its slots, its type and its column in each source.
pub(super) fn bind(
    flow: &Flow,
    opened: &[Opened],
    diagnostics: &mut Diagnostics,
) -> (Scope, Vec<Input>) {
    let mut scope = Scope::new();
    scope.incomplete = flow.incomplete || opened.iter().any(Option::is_none);
    let (mut inputs, mut slots) = (Vec::new(), HashMap::new());
    for (number, (syntax, source)) in flow.sources.iter().zip(opened).enumerate() {
        let Some(source) = source else { continue };
        let fields = &syntax.options.fields;
        check_fields(syntax, source, diagnostics);
        for (column, field) in source.schema().fields().iter().enumerate() {
            let slot = *slots.entry(names::key(field.name())).or_insert_with(|| {
                inputs.push((DataType::Null, vec![None; opened.len()]));
                let slot = scope.new_slot(DataType::Null, Vec::new());
                scope.here_mut().fields.push((field.name().clone(), slot));
                slot
            });
            let (data_type, columns) = &mut inputs[slot];
            let span = || {
                fields
                    .iter()
                    .position(|other| names::same(&other.name, field.name()))
                    .map_or(&syntax.span, |field| &syntax.field_spans[field])
            };
            let name = Quoted(field.name());
            if columns[number].is_some() {
                diagnostics
                    .error(
                        span(),
                        format!("the field {name} clashes with a column of the same name"),
                    )
                    .help("give one of them another name with <field>");
            } else if data_type.is_null() || data_type == field.data_type() {
                (*data_type, columns[number]) = (field.data_type().clone(), Some(column));
                scope.slots[slot].data_type = data_type.clone();
                let (marks, here) = (&mut scope.slots[slot].marks, source.marks(column));
                *marks = Some(marks.map_or(here, |earlier| earlier.or(here)));
            } else if !field.data_type().is_null() {
                let (here, there) =
                    (FieldType::describe(field.data_type()), FieldType::describe(data_type));
                diagnostics.error(span(), format!("the field {name} is {here} in this source and {there} in an earlier one")).help("declare it with the same type in both");
            }
        }
    }
    for (slot, (_, columns)) in scope.slots.iter_mut().zip(&inputs) {
        slot.lacking_in = (0..columns.len()).filter(|&source| columns[source].is_none()).collect();
    }
    (scope, inputs)
}

/// Reports the declared fields that the files have no column for.
pub(super) fn check_fields(
    syntax: &syntax::Source,
    source: &Source,
    diagnostics: &mut Diagnostics,
) {
    for &field in source.missing_fields() {
        if let FieldInput::Column(column) = &syntax.options.fields[field].input {
            let file =
                source.paths().next().map(|path| path.display().to_string()).unwrap_or_default();
            diagnostics
                .error(
                    &syntax.field_spans[field],
                    format!("{file} has no column {}", Quoted(column)),
                )
                .suggest(column, source.header());
        }
    }
}
