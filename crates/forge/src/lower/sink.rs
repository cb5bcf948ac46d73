//! Binds the adapters that write, as loads.

use std::path::{Path, PathBuf};

use crate::eval::{ForgeFunction, TermResult, TypeKernel};
use arrow::datatypes::DataType;
use siftload_core::value::{DecimalMark, FieldType, ValueFormat};
use siftload_core::{ColumnRef, Quoted, names};
use siftload_loader::{Address, Ignore, LoadOptions, Mode};
use siftload_transform::Operation;

use super::HIDDEN;
use super::Lowering;
use super::term::BoundTerm;
use crate::syntax::ForgeProject;
use siftload_dsl::plan::{Export, Exported};
use siftload_dsl::{Spanned, syntax};

fn table(path: &Path, mode: Mode) -> LoadOptions {
    LoadOptions::new(Address::Parquet(path.into()), mode)
}

impl Lowering<'_, '_> {
    fn load(&mut self, options: LoadOptions, span: &siftload_dsl::Span) {
        let fields = &self.binder.scope.here().fields;
        let mut seen = std::collections::HashMap::new();
        for (name, _) in fields {
            if let Some(other) = seen.insert(names::key(name), name) {
                let message = format!(
                    "the table would have the columns {} and {}, which differ only in letter case",
                    Quoted(other),
                    Quoted(name)
                );
                self.binder.diagnostics.error(span, message).help("rename or remove one of them");
            }
        }
        let options = Spanned { value: options, span: span.clone() };
        self.binder.bind_load(&syntax::Load {
            options,
            named: Vec::new(),
            columns: Vec::new(),
            with: Vec::new(),
            position: None,
        });
    }

    /// An output adapter's table has the records as they are.
    pub(super) fn bind_copy(&mut self, to: &Spanned<PathBuf>) {
        let all = self.binder.scope.here().fields.clone();
        self.binder.scope.here_mut().fields.retain(|(name, _)| !name.starts_with(HIDDEN));
        self.load(LoadOptions { allow_empty: true, ..table(to, Mode::Replace) }, &to.span);
        self.binder.scope.here_mut().fields = all;
    }

    /// `mapped` has the properties that any mappers have mapped to.
    pub(super) fn bind_sink(&mut self, project: &ForgeProject, mapped: Option<Vec<String>>) {
        let Some(to) = &project.table else { return };
        let (declared, key) = (&project.properties.types, &project.properties.key);
        let stored: Vec<_> =
            project.properties.stored.iter().flat_map(|schema| schema.fields()).collect();
        let known: Vec<_> = declared
            .iter()
            .flatten()
            .map(|(name, _)| name)
            .chain(mapped.iter().flatten())
            .chain(stored.iter().map(|field| field.name()))
            .chain(key)
            .collect();
        let keeps_all = !project.drops_unknown || (declared.is_none() && mapped.is_none());
        if let Some(key) = key.as_ref().filter(|key| {
            self.binder.scope.own(key).is_none()
                && !self.binder.discovered.is_counting()
                && !self.has_empty_input
        }) {
            self.binder.diagnostics.error(
                &to.span,
                format!("no record has the property {}, which is the record spec", Quoted(key)),
            );
        } else if key.is_none() && project.updates {
            self.binder.diagnostics.error(
                &to.span,
                format!(
                    "an update needs a key; put {}.record_spec.xml beside the pipeline",
                    project.prefix
                ),
            );
        }
        let ids: Vec<_> =
            (0..self.binder.dimensions.len()).map(|dimension| self.ids_name(dimension)).collect();
        let mut columns: Vec<_> = self
            .properties()
            .into_iter()
            .filter(|name| keeps_all || known.contains(&name))
            .collect();
        for name in known {
            columns.extend((!columns.contains(name) && !ids.contains(name)).then(|| name.clone()));
        }
        let mut fields = Vec::new();
        for name in columns {
            let stored =
                stored.iter().find(|field| *field.name() == name).map(|field| field.data_type());
            let own = declared
                .iter()
                .flatten()
                .find(|(other, _)| *other == name)
                .map(|(_, field_type)| field_type.clone());
            let field_type =
                own.or_else(|| Some(FieldType::of(stored?)?.item().clone())).unwrap_or_default();
            let is_list = if key.as_ref() == Some(&name) {
                Some(false)
            } else {
                stored.map(DataType::is_nested)
            };
            fields.push((name.clone(), self.typed(&name, field_type, is_list)));
        }
        for (dimension, name) in ids.iter().enumerate() {
            if self
                .binder
                .scope
                .own(name)
                .is_some_and(|slot| self.binder.scope.slots[slot].ids_of.is_empty())
            {
                self.binder.diagnostics.error(
                    &to.span,
                    format!("the property {} has the name of a dimension's column", Quoted(name)),
                );
            } else if self.binder.scope.own(name).is_none() {
                self.set_ids(dimension, BoundTerm::all([]), &to.span);
            }
            fields.extend(self.binder.scope.own(name).map(|slot| (name.clone(), slot)));
        }
        let in_scope = &mut self.binder.scope.here_mut().fields;
        in_scope.retain(|(name, _)| name.starts_with(HIDDEN));
        in_scope.extend(fields);
        let mode = if project.updates { Mode::AutoCorrect } else { Mode::Replace };
        self.load(
            LoadOptions {
                key: key.clone().into_iter().collect::<Vec<_>>(),
                add_columns: project.updates,
                ..table(to, mode)
            },
            &to.span,
        );
        // A partial pipeline may know fewer dimensions, and less of their values, than the table has.
        let corrected = |path| LoadOptions {
            key: vec!["id".into()],
            ignore: Ignore { nulls: true, value: None },
            columns: vec![("parent_id".into(), Ignore::default())],
            add_columns: true,
            ..table(path, mode)
        };
        let options = |path| if project.updates { corrected(path) } else { table(path, mode) };
        let dimension_table = project.dimension_table.as_deref().filter(|_| !ids.is_empty());
        self.binder.exports.extend(
            dimension_table
                .map(|path| Export { dimension: None, to: Exported::Table(options(path).into()) }),
        );
    }

    /// A property's column, which is a list if that is asked for or else if it can have several values.
    fn typed(&mut self, name: &str, field_type: FieldType, is_list: Option<bool>) -> usize {
        let values = self.values(name);
        let gives = is_list.map_or(values.gives(), |is_list| {
            if is_list { TermResult::Many } else { TermResult::One }
        });
        let slot =
            self.binder.scope.own(name).filter(|_| gives == values.gives()).unwrap_or_else(|| {
                let most = if gives == TermResult::One { 1 } else { usize::MAX };
                self.compute_term(
                    name,
                    BoundTerm::apply(
                        ForgeFunction::AtMost(
                            most,
                            "it has several values, and its column holds one",
                        ),
                        [values],
                    )
                    .term,
                    gives,
                )
            });
        if field_type == FieldType::Text {
            return slot;
        }
        let item = field_type.data_type();
        let typed = self.binder.scope.new_slot(
            if gives == TermResult::Many { DataType::new_list(item, true) } else { item },
            Vec::new(),
        );
        let format =
            ValueFormat { decimal: Some(DecimalMark::Point), ..ValueFormat::new(field_type) };
        self.binder.push(
            0,
            Operation::Custom(Box::new(TypeKernel { name: name.into(), format })),
            vec![ColumnRef { slot, depth: 0 }],
            vec![typed],
        );
        typed
    }
}
