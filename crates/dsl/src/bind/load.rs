//! Binds a load.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema};
use siftload_core::{ColumnRef, Quoted, names};
use siftload_loader::{InputColumn, LoadOptions, Shape};
use siftload_transform::Operation;

use super::Binder;
use crate::plan::{Load, Projection, Step};
use crate::syntax;

impl Binder<'_> {
    pub(super) fn bind_load(&mut self, load: &syntax::Load) {
        let mut options = load.options.clone();
        let (detail, mut columns) = (self.scope.current, Vec::new());
        if let Some(parent) = self.scope.here().parent {
            self.scope.current = parent;
            columns.extend(
                load.with.iter().map(|field| {
                    (field.value.clone(), self.scope.resolve(field, self.diagnostics))
                }),
            );
            self.scope.current = detail;
            let depth = self.scope.here().table.depth;
            columns.extend(
                load.position
                    .as_ref()
                    .map(|name| (name.value.clone(), ColumnRef { slot: self.positions(), depth })),
            );
        }
        columns.extend(self.columns(detail));
        for added in load.with.iter().chain(&load.position) {
            if columns.iter().filter(|(name, _)| names::same(name, added)).count() > 1 {
                self.diagnostics
                    .error(
                        &added.span,
                        format!("the table would have two columns named {}", Quoted(added)),
                    )
                    .help("rename one of them first");
            }
        }
        if columns.is_empty() && !self.scope.incomplete {
            self.diagnostics.error(&load.options.span, "no field is left to load");
        }
        let ids_of = |(name, column): &(String, ColumnRef)| {
            self.scope.slots[column.slot]
                .ids_of
                .iter()
                .map(|&dimension| (name.clone(), dimension))
                .collect::<Vec<_>>()
        };
        let id_columns = columns.iter().flat_map(ids_of).collect();
        let find = |name: &str| {
            columns.iter().find(|(other, _)| names::same(other, name)).map(|(_, column)| *column)
        };
        let replace_by: Vec<ColumnRef> =
            options.replace_by.iter().filter_map(|name| find(name)).collect();
        let (stored, obeyed) = (columns.len(), self.obey_updates(&mut options, &mut columns));
        let (inputs, options) =
            (obeyed.unwrap_or_else(|| self.describe(&mut columns, &options)), options.value);
        self.check_names(load, &columns, stored);
        let fields = self.project(columns);
        let shape = Shape { schema: fields.schema.clone(), columns: inputs };
        let lacking_in = self.lacking(detail);
        self.loads.push(Load { options, fields, shape, replace_by, lacking_in, id_columns });
        self.steps.push(Step::Tap);
    }

    /// The sources that lack a detail table.
    fn lacking(&self, table: usize) -> Vec<usize> {
        let table = self.scope.tables[table].table;
        if table.depth == 0 { Vec::new() } else { self.scope.slots[table.shape].lacking_in.clone() }
    }

    /// Describes a load's columns, after adding those that others follow and that it does not store.
    fn describe(
        &mut self,
        columns: &mut Vec<(String, ColumnRef)>,
        options: &LoadOptions,
    ) -> Vec<InputColumn> {
        let (stored, mut inputs) = (columns.len(), Vec::new());
        while let Some(&(_, column)) = columns.get(inputs.len()) {
            let (slot, mut follows) = (&self.scope.slots[column.slot], Vec::new());
            for source in slot.follows.iter().filter(|_| options.updates()) {
                let place = columns
                    .iter()
                    .position(|(_, other)| *other == source.column)
                    .unwrap_or(columns.len());
                if place == columns.len() {
                    columns.push((source.name.clone(), source.column));
                }
                follows.push(place);
                let ignore = options.own_ignore(&columns[place].0).unwrap_or(&options.ignore);
                if let (Some(marker), Step::Match(step)) =
                    (&ignore.value, &mut self.steps[source.step])
                {
                    step.placeholders.push((source.place, marker.clone()));
                }
            }
            inputs.push(InputColumn {
                hidden: inputs.len() >= stored,
                follows,
                lacking_in: slot.lacking_in.clone(),
                marks: self.scope.marks(column.slot).unwrap_or_default(),
            });
        }
        inputs
    }

    /// The first `stored` columns are fields. A `<column>` may also name one that is followed.
    fn check_names(&mut self, load: &syntax::Load, columns: &[(String, ColumnRef)], stored: usize) {
        let named = load.named.iter().map(|name| (name, &columns[..stored]));
        for (name, known) in named.chain(load.columns.iter().map(|name| (name, columns))) {
            let known = known.iter().map(|(name, _)| name.as_str());
            let is_for_parents = load.options.replace_by.contains(name);
            if is_for_parents && !load.with.iter().any(|other| names::same(other, name)) {
                self.diagnostics.error(
                    &name.span,
                    format!("replace-by needs {} among the fields of with", Quoted(name)),
                );
            } else if !self.scope.incomplete && !known.clone().any(|other| names::same(other, name))
            {
                self.diagnostics
                    .error(&name.span, format!("the load has no field {}", Quoted(name)))
                    .suggest(name, known);
            }
        }
    }

    /// A table's fields, and then as nested columns those of its details that have no load of
    /// their own, which would otherwise be lost.
    pub(super) fn columns(&mut self, table: usize) -> Vec<(String, ColumnRef)> {
        let depth = self.scope.tables[table].table.depth;
        let mut columns: Vec<_> = self.scope.tables[table]
            .fields
            .iter()
            .filter(|(name, _)| !name.starts_with(super::forge::HIDDEN))
            .map(|(name, slot)| (name.clone(), ColumnRef { slot: *slot, depth }))
            .collect();
        for detail in self.scope.tables[table].details.clone() {
            if self.loaded_details.iter().any(|path| self.scope.detail_at(0, path) == Some(detail))
            {
                continue;
            }
            let own = self.columns(detail);
            let fields: Fields = own
                .iter()
                .map(|(name, column)| Field::new(name, self.scope.data_type(*column), true))
                .collect();
            if !own.is_empty() {
                let ids_of = own
                    .iter()
                    .flat_map(|(_, column)| self.scope.slots[column.slot].ids_of.clone())
                    .collect();
                let slot = self
                    .scope
                    .new_slot(DataType::new_list(DataType::Struct(fields.clone()), true), ids_of);
                self.scope.slots[slot].depth = depth;
                self.push(
                    table,
                    Operation::Nest(fields),
                    own.iter().map(|(_, column)| ColumnRef { depth, ..*column }).collect(),
                    vec![slot],
                );
                self.scope.slots[slot].lacking_in = self.lacking(detail);
                columns.push((self.scope.tables[detail].name.clone(), ColumnRef { slot, depth }));
            }
        }
        columns
    }

    pub(super) fn project(&self, columns: Vec<(String, ColumnRef)>) -> Projection {
        let fields: Fields = columns
            .iter()
            .map(|(name, column)| Field::new(name, self.scope.data_type(*column), true))
            .collect();
        Projection {
            table: self.scope.here().table,
            schema: Arc::new(Schema::new(fields)),
            columns: columns.into_iter().map(|(_, column)| column).collect(),
        }
    }
}
