//! Binds a load.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema};
use siftload_core::{ColumnRef, Quoted, names};
use siftload_transform::Operation;

use super::Binder;
use crate::parse::has_extension;
use crate::plan::{Load, Projection, Rows, Step};
use crate::syntax;

impl Binder<'_> {
    pub(super) fn bind_load(&mut self, load: &syntax::Load) {
        let options = load.options.value.clone();
        if let Some(name) = &load.dimension {
            let Some(dimension) = self.dimension_named(name, &name.span) else { return };
            let rows = if has_extension(&options.to, "xml") {
                Rows::ForgeDimension(dimension)
            } else {
                Rows::Dimension(dimension)
            };
            return self.loads.push(Load {
                options,
                rows,
                id_columns: vec![("id".into(), dimension)],
            });
        }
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
        let tap = self.steps.iter().filter(|step| matches!(step, Step::Tap)).count();
        self.loads.push(Load {
            options,
            id_columns: columns.iter().flat_map(ids_of).collect(),
            rows: Rows::Records { tap, fields: self.project(columns) },
        });
        self.steps.push(Step::Tap);
    }

    /// A table's fields, and then as nested columns those of its details that have no load of
    /// their own, which would otherwise be lost.
    pub(super) fn columns(&mut self, table: usize) -> Vec<(String, ColumnRef)> {
        let depth = self.scope.tables[table].table.depth;
        let mut columns: Vec<_> = self.scope.tables[table]
            .fields
            .iter()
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
