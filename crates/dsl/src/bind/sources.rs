//! Aligns the columns of several sources by name.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::{DataType, Field};
use siftload_core::source::SourceSchema;
use siftload_core::value::FieldType;
use siftload_core::{ColumnRef, Quoted, TableRef, absence, names};
use siftload_extract::{Absent, Detail};

use super::OpenedSchema;
use super::scope::{Scope, TableScope};
use crate::Diagnostics;
use crate::plan::{AbsenceInput, InputSlot};
use crate::syntax::{self, Flow};

struct Aligner<'a> {
    scope: Scope,
    inputs: Vec<InputSlot>,
    /// By table and name.
    slots: HashMap<(usize, String), usize>,
    sources: usize,
    diagnostics: &'a mut Diagnostics,
}

/// The scope at the first step, and what fills its slots.
pub(super) fn bind(
    flow: &Flow,
    opened: &[OpenedSchema],
    diagnostics: &mut Diagnostics,
) -> (Scope, Vec<InputSlot>) {
    let mut aligner = Aligner {
        scope: Scope::default(),
        inputs: Vec::new(),
        slots: HashMap::new(),
        sources: opened.len(),
        diagnostics,
    };
    aligner.scope.incomplete = flow.incomplete || opened.iter().any(Option::is_none);
    for (number, (syntax, source)) in flow.sources.iter().zip(opened).enumerate() {
        let Some(source) = source else { continue };

        for (column, field) in source.fields.fields().iter().enumerate() {
            aligner.field(field, column, (number, syntax, source));
        }
        for detail in &source.details {
            aligner.enter(detail, number);
            for (field, column) in detail.schema.fields().iter().zip(detail.positions + 1..) {
                aligner.field(field, column, (number, syntax, source));
            }
        }
        aligner.scope.current = 0;
    }
    let Aligner { mut scope, mut inputs, slots, diagnostics, .. } = aligner;
    for table in &scope.tables {
        if table.parent.is_some_and(|parent| slots.contains_key(&(parent, names::key(&table.name))))
        {
            diagnostics.error(
                &flow.sources[0].span,
                format!("{} is the name of both a field and a detail table", Quoted(&table.name)),
            );
        }
    }
    describe_inputs(flow, opened, &mut scope, &mut inputs);
    (scope, inputs)
}

/// Marks the slots of provenance, and gives each that may be absent another for its flags.
fn describe_inputs(
    flow: &Flow,
    opened: &[OpenedSchema],
    scope: &mut Scope,
    inputs: &mut [InputSlot],
) {
    let of_each = |columns: fn(&SourceSchema) -> HashSet<usize>| -> Vec<HashSet<usize>> {
        opened.iter().map(|source| source.as_ref().map(columns).unwrap_or_default()).collect()
    };
    let (absent, provenance) = (
        of_each(|source| source.may_be_absent.clone()),
        of_each(|source| source.provenance.clone()),
    );
    let flags = |source: &syntax::Source| {
        if source.options.absent == Some(Absent::Null) { 0 } else { absence::KEEP }
    };
    let if_lacking: Vec<u8> = flow.sources.iter().map(flags).collect();
    for (own, input) in inputs.iter_mut().enumerate() {
        let is_among = |sets: &[HashSet<usize>]| {
            input
                .columns
                .iter()
                .zip(sets)
                .any(|(column, set)| column.is_some_and(|column| set.contains(&column)))
        };
        scope.slots[own].is_provenance = is_among(&provenance);
        if is_among(&absent) || input.columns.contains(&None) {
            let table = if input.data_type.is_some() { input.table } else { TableRef::default() };
            let slot = scope.new_slot(DataType::UInt8, Vec::new());
            scope.slots[slot].depth = table.depth;
            scope.slots[own].absences = vec![ColumnRef { slot, depth: table.depth }];
            input.absence = Some(AbsenceInput { slot, table, if_lacking: if_lacking.clone() });
        }
    }
}

impl Aligner<'_> {
    /// Makes a detail the current table. It is added if no earlier source has it.
    fn enter(&mut self, detail: &Detail, source: usize) {
        let scope = &mut self.scope;
        scope.current = scope.detail_at(0, &detail.path).unwrap_or_else(|| {
            let (above, name) = detail.path.rsplit_once('.').unwrap_or(("", &detail.path));
            let (parent, number) = (scope.detail_at(0, above).unwrap_or(0), scope.tables.len());
            let outer = scope.tables[parent].table;
            let table = TableRef { depth: outer.depth + 1, shape: scope.slots.len() };
            scope.tables.push(TableScope {
                name: name.into(),
                parent: Some(parent),
                table,
                ..TableScope::default()
            });
            scope.tables[parent].details.push(number);
            scope.current = number;
            scope.new_slot(DataType::Int64, Vec::new());
            self.inputs.push(InputSlot {
                table: outer,
                data_type: None,
                absence: None,
                columns: vec![None; self.sources],
            });
            number
        });
        self.inputs[scope.here().table.shape].columns[source] = Some(detail.positions);
    }

    fn field(
        &mut self,
        field: &Field,
        column: usize,
        (number, syntax, source): (usize, &syntax::Source, &SourceSchema),
    ) {
        let scope = &mut self.scope;
        let slot =
            *self.slots.entry((scope.current, names::key(field.name()))).or_insert_with(|| {
                self.inputs.push(InputSlot {
                    table: scope.here().table,
                    data_type: Some(DataType::Null),
                    absence: None,
                    columns: vec![None; self.sources],
                });
                let slot = scope.new_slot(DataType::Null, Vec::new());
                scope.here_mut().fields.push((field.name().clone(), slot));
                slot
            });
        let (input, known, name) =
            (&mut self.inputs[slot], &mut scope.slots[slot], Quoted(field.name()));
        let span = || {
            let declared =
                syntax.options.fields.iter().find(|other| names::same(&other.name, field.name()));
            declared.map_or(&syntax.span, |field| &field.site)
        };
        if input.columns[number].is_some() {
            self.diagnostics
                .error(span(), format!("the field {name} clashes with a column of the same name"))
                .help("give one of them another name with <field>");
        } else if known.data_type.is_null() || known.data_type == *field.data_type() {
            known.data_type = field.data_type().clone();
            (input.data_type, input.columns[number]) =
                (Some(known.data_type.clone()), Some(column));
            let here = source.marks.get(column).copied().unwrap_or_default();
            known.marks = Some(known.marks.map_or(here, |earlier| earlier.or(here)));
        } else if !field.data_type().is_null() {
            let (here, there) =
                (FieldType::describe(field.data_type()), FieldType::describe(&known.data_type));
            self.diagnostics
                .error(
                    span(),
                    format!(
                        "the field {name} is {here} in this source and {there} in an earlier one"
                    ),
                )
                .help("declare it with the same type in both");
        }
    }
}
