//! `VOID UPDATE_RECORD`, as the operation of a load and as columns that say which others it writes.

use crate::eval::{ForgeFunction, PropertyValue, TermResult};
use siftload_core::{ColumnRef, Quoted};
use siftload_loader::{Ignore, InputColumn, LoadOptions, Mode};

use super::HIDDEN;
use super::Lowering;
use super::statement::named;
use super::term::BoundTerm;
use crate::syntax::DimensionRef;
use siftload_dsl::Spanned;

pub(super) const OPERATION: &str = "\0UPDATE_RECORD";
const WHOLE: &str = "\0whole record";
const WRITES: &str = "\0writes ";

fn writes(name: &str) -> String {
    format!("{WRITES}{name}")
}

impl Lowering<'_, '_> {
    pub(super) fn mark_update(
        &mut self,
        operation: &Spanned<&'static str>,
        only: Option<&(Vec<Spanned>, Vec<Spanned<DimensionRef>>)>,
    ) {
        let (span, text) = (&operation.span, |text: &'static str| {
            BoundTerm::constant(PropertyValue::Text(text.into()))
        });
        self.set(&named(OPERATION, span), text(operation.value));
        let Some((properties, dimensions)) = only else {
            return self.set(&named(WHOLE, span), text("yes"));
        };
        let ids: Vec<_> = dimensions
            .iter()
            .filter_map(|dimension_ref| {
                self.dimension(dimension_ref).map(|dimension| self.ids_name(dimension))
            })
            .collect();
        for name in properties.iter().map(|name| &name.value).chain(&ids) {
            self.set(&named(writes(name), span), text("yes"));
        }
    }

    /// If any record may have an `UPDATE_RECORD`, makes a load obey that. Others are dropped.
    pub(crate) fn obey_updates(
        &mut self,
        options: &mut Spanned<LoadOptions>,
        columns: &mut Vec<(String, ColumnRef)>,
    ) -> Option<Vec<InputColumn>> {
        let (operation, depth) =
            (self.binder.scope.own(OPERATION)?, self.binder.scope.here().table.depth);
        let plain = LoadOptions {
            key: options.key.clone(),
            add_columns: options.add_columns,
            compression: options.compression,
            ..LoadOptions::new(options.to.clone(), Mode::AutoCorrect)
        };
        if options.value != plain || plain.key.is_empty() || depth > 0 {
            let help = r#"that is an UPDATE_ADAPTER with a record spec, or a <load> with mode="auto-correct", a key and no other rule"#;
            self.binder
                .diagnostics
                .error(
                    &options.span,
                    "records with an UPDATE_RECORD need a table that is updated by key",
                )
                .help(help);
            return None;
        }
        let is_unused = |name: &&String| {
            !columns.iter().any(|(column, _)| self.binder.scope.same(&writes(column), name))
        };
        for name in self
            .binder
            .scope
            .here()
            .fields
            .iter()
            .map(|(name, _)| name)
            .filter(|_| !self.has_empty_input)
            .filter(is_unused)
        {
            if let Some(name) = name.strip_prefix(WRITES) {
                let known = columns.iter().map(|(column, _)| column.as_str());
                self.binder
                    .diagnostics
                    .error(
                        &options.span,
                        format!(
                            "an UPDATE_RECORD names {}, which is no column of the table",
                            Quoted(name)
                        ),
                    )
                    .suggest(name, known);
            }
        }
        let has_none = BoundTerm::apply(
            ForgeFunction::None,
            [BoundTerm::apply(ForgeFunction::Count, [self.slot(operation)])],
        );
        self.compute_term(OPERATION, has_none.term, TermResult::Removal);
        let (stored, mut inputs) = (columns.len(), Vec::new());
        for place in 0..stored {
            let own = Some(writes(&columns[place].0))
                .filter(|name| self.binder.scope.own(name).is_some());
            let name = own.clone().unwrap_or_else(|| WHOLE.into());
            let guide =
                columns.iter().position(|(other, _)| *other == name).unwrap_or(columns.len());
            if guide == columns.len() {
                let either = BoundTerm::all(
                    [self.values(WHOLE)].into_iter().chain(own.map(|text| self.values(&text))),
                );
                columns.push((
                    name.clone(),
                    ColumnRef {
                        slot: self.compute_term(&name, either.term, TermResult::One),
                        depth,
                    },
                ));
                options.value.columns.push((name, Ignore { nulls: true, value: None }));
            }
            inputs.push(InputColumn { follows: vec![guide], ..InputColumn::default() });
        }
        inputs.resize(columns.len(), InputColumn { hidden: true, ..InputColumn::default() });
        let name = OPERATION.trim_start_matches(HIDDEN);
        columns.push((name.into(), ColumnRef { slot: operation, depth }));
        inputs.push(InputColumn::default());
        (options.value.mode, options.value.operation) = (Mode::Append, Some(name.into()));
        Some(inputs)
    }
}
