//! Binds a match.

use arrow::datatypes::DataType;
use siftload_core::value::NumberMarks;
use siftload_core::{ColumnRef, Quoted, names};
use siftload_matcher::{Label, MatchError, MatchOptions, Matcher};

use super::Binder;
use super::scope::{HIDDEN, MatchedField};
use crate::Spanned;
use crate::plan::{Match, MatchOutput, Step};
use crate::syntax::{self};

impl Binder<'_> {
    /// Returns the number of a dimension, or reports that there is none, with some help.
    pub fn dimension_named(&mut self, name: &Spanned, help: &'static str) -> Option<usize> {
        let known = self.dimensions.iter().map(|(syntax, _)| syntax.options.name.as_str());
        let found = known.clone().position(|other| names::same(other, name));
        if found.is_none() {
            self.diagnostics
                .error(&name.span, format!("there is no dimension {}", Quoted(name)))
                .help(help)
                .suggest(name, known);
        }
        found
    }

    pub(super) fn bind_match(&mut self, step: &syntax::Match) {
        let dimensions: Vec<usize> =
            self.dimension_named(&step.dimension, super::UNDECLARED).into_iter().collect();
        self.push_match(step, &dimensions, |binder, is_list| {
            step.into
                .iter()
                .map(|(label, name)| binder.new_column(*label, name, is_list, &dimensions))
                .collect()
        });
    }

    /// Adds a match against these dimensions, whatever the step names. `outputs` makes its fields, and
    /// is told whether they are lists.
    pub fn push_match(
        &mut self,
        step: &syntax::Match,
        dimensions: &[usize],
        outputs: impl FnOnce(&mut Self, bool) -> Vec<MatchOutput>,
    ) -> &mut Match {
        let mut fields = Vec::new();
        for field in &step.fields {
            let column = if step.remove {
                self.scope.resolve_own(field, self.diagnostics)
            } else {
                self.scope.resolve(field, self.diagnostics)
            };
            self.check_input(field, column, dimensions);
            fields.push((field.trim_start_matches(HIDDEN).to_owned(), column));
        }
        let scope = step.scope.as_ref().map(|field| {
            let column = self.scope.resolve(field, self.diagnostics);
            self.require(
                field,
                column,
                |data_type| !data_type.is_nested() && !data_type.is_binary(),
                "a scope is a single value",
            );
            column
        });
        let within = step.within.as_ref().map(|field| self.ancestor(field, dimensions));
        let types: Vec<DataType> =
            fields.iter().map(|(_, column)| self.scope.data_type(*column)).collect();
        let is_list = step.options.gives_list(&types);
        let shown = step.shown.iter().map(|name| self.scope.find(name)).collect();
        if step.remove {
            step.fields.iter().for_each(|field| self.scope.remove(field, "a match"));
        }
        let outputs = outputs(self, is_list);
        self.follow(&fields, &outputs);
        let log = step.log.as_ref().and_then(|name| self.log(name));
        let marks =
            fields.iter().map(|(_, column)| self.scope.marks(column.slot).unwrap_or_default());
        let marks = marks.reduce(NumberMarks::or).unwrap_or_default();
        let (table, options) =
            (self.scope.here().table, MatchOptions { marks, ..step.options.clone() });
        let step = Match {
            table,
            fields,
            dimensions: dimensions.into(),
            options,
            scope,
            within,
            guard: None,
            outputs,
            placeholders: Vec::new(),
            reads_list: (!types.contains(&DataType::Null))
                .then(|| MatchOptions::default().gives_list(&types)),
            shown,
            log,
            limits: step.limits,
        };
        let Step::Match(step) = self.steps.push_mut(Step::Match(step)) else {
            unreachable!("it was just pushed")
        };
        step
    }

    /// Ties the columns of the match in hand to the fields that they stand for.
    fn follow(&mut self, fields: &[(String, ColumnRef)], outputs: &[MatchOutput]) {
        let (slots, step) = (&mut self.scope.slots, self.steps.len());
        let sources = fields.iter().enumerate().flat_map(|(place, (name, column))| {
            match &slots[column.slot].follows[..] {
                [] => vec![MatchedField { name: name.clone(), column: *column, step, place }],
                earlier => earlier.to_vec(),
            }
        });
        let sources: Vec<MatchedField> = sources.collect();
        for output in outputs {
            let earlier =
                output.extends.map(|slot| slots[slot].follows.clone()).unwrap_or_default();
            slots[output.slot].follows = [earlier, sources.clone()].concat();
        }
    }

    fn check_input(&mut self, field: &Spanned, column: ColumnRef, dimensions: &[usize]) {
        for dimension in dimensions.iter().filter_map(|&dimension| self.dimensions[dimension].1) {
            if let Err(error) = Matcher::accepts(dimension, &self.scope.data_type(column)) {
                let message = format!(
                    "the field {} cannot be matched to {}: {error}",
                    Quoted(field),
                    dimension.options().name
                );
                let diagnostic = self.diagnostics.error(&field.span, message);
                if matches!(error, MatchError::Scale(..)) {
                    diagnostic.help("check the field's type, and every bound of the dimension");
                }
            }
        }
    }

    fn ancestor(&mut self, field: &Spanned, dimensions: &[usize]) -> ColumnRef {
        let column @ ColumnRef { slot, .. } = self.scope.resolve(field, self.diagnostics);
        self.require(field, column, DataType::is_integer, "within needs the id of one ancestor");
        if let (Some(&other), Some(own)) =
            (self.scope.slots[slot].ids_of.first(), dimensions.first())
            && !self.scope.slots[slot].ids_of.contains(own)
        {
            let name = |dimension: usize| &self.dimensions[dimension].0.options.name;
            self.diagnostics.error(
                &field.span,
                format!(
                    "the field {} holds ids of {}, not of {}",
                    Quoted(field),
                    name(other),
                    name(*own)
                ),
            );
        }
        column
    }

    fn new_column(
        &mut self,
        label: Label,
        name: &Spanned,
        is_list: bool,
        dimensions: &[usize],
    ) -> MatchOutput {
        let slot = self.scope.new_slot(
            label.data_type(is_list),
            if matches!(label, Label::Id | Label::Ancestors) {
                dimensions.to_vec()
            } else {
                Vec::new()
            },
        );
        self.scope.add(name, slot, r#"choose another name with into="…""#, self.diagnostics);
        MatchOutput { place: 0, label, slot, extends: None }
    }

    fn log(&mut self, name: &Spanned) -> Option<usize> {
        let found = self.logs.iter().position(|log| names::same(&log.name, name));
        if found.is_none() {
            let known = self.logs.iter().map(|log| log.name.as_str());
            self.diagnostics
                .error(&name.span, format!("there is no log {}", Quoted(name)))
                .help("declare it with <log>")
                .suggest(name, known);
        }
        found
    }
}
