//! Binds a load.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema};
use siftload_core::{ColumnRef, Quoted, names};
use siftload_loader::{InputColumn, InputSchema, LoadOptions, Mode};
use siftload_transform::Operation;

use super::Binder;
use crate::bind::scope::HIDDEN;
use crate::plan::{Absences, Load, ParentLoad, Projection, Step};
use crate::syntax;

impl Binder<'_> {
    /// Adds a load of the current table.
    pub fn bind_load(&mut self, load: &syntax::Load) {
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
        if let Some(name) = options
            .run_into
            .as_ref()
            .filter(|run| columns.iter().any(|(name, _)| names::same(name, run)))
        {
            let message =
                format!("run-into would give the table a second column named {}", Quoted(name));
            self.diagnostics.error(&load.options.span, message);
        }
        let provenance =
            columns.iter().filter(|(_, column)| self.scope.slots[column.slot].is_provenance);
        let is_stored = |name: &String| Some(name) != options.valid_from.as_ref();
        let provenance: Vec<String> =
            provenance.map(|(name, _)| name.clone()).filter(is_stored).collect();
        options.value.untracked.extend(provenance);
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
        let (stored, obeyed) = (
            columns.len(),
            self.load_hook.clone().and_then(|hook| hook(self, &mut options, &mut columns)),
        );
        let (inputs, options) =
            (obeyed.unwrap_or_else(|| self.describe(&mut columns, &options)), options.value);
        self.check_names(load, &columns, stored);
        let absences = columns
            .iter()
            .map(|(_, column)| &self.scope.slots[column.slot])
            .map(|slot| Absences {
                flags: slot.absences.clone(),
                has_sure_input: slot.has_sure_input,
            })
            .collect();
        let fields = self.project(columns);
        let shape = InputSchema { schema: fields.schema.clone(), columns: inputs };
        let parents = replace_by.iter().map(|column| column.depth).max().unwrap_or(0);
        let detail_absences = self.detail_absences(detail, parents);
        self.loads.push(Load {
            options,
            fields,
            shape,
            replace_by,
            absences,
            detail_absences,
            parent: None,
            id_columns,
        });
        self.steps.push(Step::Tap);
    }

    /// The flags of the rows at some depth that say nothing of a detail table below them.
    pub(super) fn detail_absences(&self, table: usize, depth: usize) -> Vec<ColumnRef> {
        let details = self
            .scope
            .lineage(table)
            .map(|lineage| self.scope.tables[lineage].table)
            .filter(|table| table.depth > depth);
        let all = details.flat_map(|table| self.scope.slots[table.shape].absences.clone());
        all.filter(|column| column.depth <= depth).collect()
    }

    /// Warns of sources whose deliveries would hardly do what their author wants.
    pub(super) fn check_deliveries(&mut self, pipeline: &syntax::Pipeline) {
        let any =
            |test: fn(&LoadOptions) -> bool| self.loads.iter().any(|load| test(&load.options));
        let sees_repeats = any(|load| load.mode == Mode::History || load.delete_missing.is_some())
            && pipeline.skip_loaded.is_none();
        let snapshots =
            pipeline.flow.sources.iter().filter(|source| !source.delivery.has_only_changes);
        let has_dated_whole = snapshots.clone().any(|source| source.options.as_of.is_some())
            && any(|load| {
                load.clears()
                    || load
                        .delete_missing
                        .as_ref()
                        .is_some_and(|delete_missing| delete_missing.scope.is_empty())
            });
        for source in pipeline.flow.sources.iter().filter(|source| source.options.as_of.is_none()) {
            if sees_repeats && source.delivery.is_per_file && source.options.is_glob() {
                self.diagnostics
                    .warning(&source.span, "each run applies every file that is there, so an old one undoes the newer ones for a moment")
                    .help(r#"set skip-loaded="true" on the <pipeline>, or as-of="…" here"#);
            }
            if has_dated_whole && !source.delivery.has_only_changes {
                self.diagnostics
                    .warning(&source.span, "its files are snapshots apart from the dated ones, so each takes away the other's rows")
                    .help(r#"set as-of="…" or complete="false" here"#);
            }
        }
    }

    /// Ties the load of each detail to that of its records.
    pub(super) fn bind_parents(&mut self, flow: &syntax::Flow) {
        for (number, (_, parent)) in flow.loads().into_iter().enumerate() {
            let Some(load) = parent else { continue };
            let stored = |load: &Load| -> Vec<(String, ColumnRef)> {
                let all = load
                    .fields
                    .schema
                    .fields()
                    .iter()
                    .zip(&load.fields.columns)
                    .zip(&load.shape.columns);
                let visible = all.filter(|((_, column), input)| column.depth == 0 && !input.hidden);
                visible.map(|((field, column), _)| (field.name().clone(), *column)).collect()
            };
            let ours = stored(&self.loads[number]);
            let pair = |(theirs, column): (String, ColumnRef)| {
                let by_slot = ours.iter().find(|(_, other)| *other == column);
                let (name, _) =
                    by_slot.or_else(|| ours.iter().find(|(name, _)| names::same(name, &theirs)))?;
                Some((theirs, name.clone()))
            };
            let shared = stored(&self.loads[load]).into_iter().filter_map(pair).collect();
            self.loads[number].parent = Some(ParentLoad { load, shared });
        }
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
            let is_input = |&candidate: &usize| {
                !slot.absences.is_empty() && slot.computed_from.contains(&columns[candidate].1.slot)
            };
            let computed_from: Vec<usize> = (0..stored).filter(is_input).collect();
            let is_seen = |leaf: &usize| {
                let mut slots = computed_from.iter().map(|&origin| columns[origin].1.slot);
                slots.any(|slot| {
                    slot == *leaf || self.scope.slots[slot].computed_from.contains(leaf)
                })
            };
            let mut leaves = slot
                .computed_from
                .iter()
                .filter(|&&origin| self.scope.slots[origin].computed_from.is_empty());
            inputs.push(InputColumn {
                has_unseen_input: !leaves.all(is_seen),
                computed_from,
                hidden: inputs.len() >= stored,
                follows,
                may_be_absent: !slot.absences.is_empty(),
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
            .filter(|(name, _)| !name.starts_with(HIDDEN))
            .map(|(name, slot)| (name.clone(), ColumnRef { slot: *slot, depth }))
            .collect();
        for detail in self.scope.tables[table].details.clone() {
            if self.loaded_details.iter().any(|path| self.scope.detail_at(0, path) == Some(detail))
            {
                continue;
            }
            let of_detail = self.columns(detail);
            let fields: Fields = of_detail
                .iter()
                .map(|(name, column)| Field::new(name, self.scope.data_type(*column), true))
                .collect();
            if !of_detail.is_empty() {
                let ids_of = of_detail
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
                    of_detail.iter().map(|(_, column)| ColumnRef { depth, ..*column }).collect(),
                    vec![slot],
                );
                self.scope.slots[slot].absences = self.detail_absences(detail, depth);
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
