//! Binds a match.

use arrow::datatypes::DataType;
use siftload_core::value::Marks;
use siftload_core::{ColumnRef, Quoted, names};
use siftload_matcher::{Label, MatchError, MatchOptions, Matcher};

use super::Binder;
use super::forge::HIDDEN;
use super::scope::Followed;
use crate::plan::{Log, Match, MatchOutput, Step};
use crate::syntax::{self, DimensionRef};
use crate::{Span, Spanned};

impl Binder<'_> {
    pub(super) fn dimension_named(&mut self, name: &str, span: &Span) -> Option<usize> {
        let known = self.dimensions.iter().map(|(syntax, _)| syntax.options.name.as_str());
        let found = known.clone().position(|other| names::same(other, name));
        if found.is_none() {
            self.diagnostics
                .error(span, format!("there is no dimension {}", Quoted(name)))
                .help(if self.scope.is_forge {
                    "no dimension file has it"
                } else {
                    "declare it with <dimension>"
                })
                .suggest(name, known);
        }
        found
    }

    pub(super) fn dimension(&mut self, reference: &Spanned<DimensionRef>) -> Option<usize> {
        if self.is_in_feed {
            let message = "work on dimensions before a join, or a cache that combines or drops records, is not supported";
            self.diagnostics
                .error(&reference.span, message)
                .help("move this expression after the last of those");
            return None;
        }
        let id = match &reference.value {
            DimensionRef::Name(name) => return self.dimension_named(name, &reference.span),
            DimensionRef::ForgeId(id) => *id,
        };
        // A Forge file gives its dimension an id of its own.
        let ids: Vec<_> = self
            .dimensions
            .iter()
            .map(|(syntax, loaded)| {
                loaded.map_or(&syntax.options, |loaded| loaded.options()).forge_id
            })
            .collect();
        let mut found =
            ids.iter().zip(0..).filter(|(other, _)| **other == Some(id)).map(|(_, index)| index);
        match (found.next(), found.next()) {
            (Some(index), None) => return Some(index),
            (Some(_), Some(_)) => drop(
                self.diagnostics.error(&reference.span, format!("two dimensions have the id {id}")),
            ),
            _ if self.scope.is_forge => {
                _ = self.diagnostics.error(
                    &reference.span,
                    format!("no dimension file has a dimension with the id {id}"),
                )
            }
            _ if self.dimensions.iter().any(|(_, loaded)| loaded.is_none()) => {}
            _ => drop(
                self.diagnostics
                    .error(&reference.span, format!("no dimension has the id {id}"))
                    .help(format!(r#"add id="{id}" to its <dimension>"#)),
            ),
        }
        None
    }

    /// Returns the slot of the lineages in each dimension, if those are needed.
    pub(super) fn bind_match(&mut self, step: &syntax::Match) -> Vec<(usize, usize)> {
        let found: Vec<_> =
            step.dimensions.iter().map(|reference| self.dimension(reference)).collect();
        let mut dimensions = Vec::new();
        for &dimension in found.iter().flatten() {
            dimensions.extend((!dimensions.contains(&dimension)).then_some(dimension));
        }
        self.scope.incomplete |= step.into.is_none() && found.contains(&None);
        let mut fields = Vec::new();
        for field in &step.fields {
            let column = if step.remove {
                self.scope.resolve_own(field, self.diagnostics)
            } else {
                self.scope.resolve(field, self.diagnostics)
            };
            self.check_input(field, column, &dimensions);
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
        let within = step.within.as_ref().map(|field| self.ancestor(field, &dimensions));
        let types: Vec<DataType> =
            fields.iter().map(|(_, column)| self.scope.data_type(*column)).collect();
        let is_list = step.options.gives_list(&types);
        if step.remove {
            step.fields.iter().for_each(|field| self.scope.remove(field, "a match"));
        }
        let mut outputs: Vec<MatchOutput> = match &step.into {
            Some(columns) => columns
                .iter()
                .map(|(label, name)| self.new_column(*label, name, is_list, &dimensions))
                .collect(),
            None => (0..dimensions.len())
                .map(|place| self.forge_column(place, dimensions[place], &step.dimensions[0].span))
                .collect(),
        };
        self.follow(&fields, &outputs);
        let mut lineages = Vec::new();
        for (place, &dimension) in
            dimensions.iter().enumerate().filter(|_| self.reads_lineages && step.into.is_none())
        {
            let slot = self.scope.new_slot(Label::Lineage.data_type(true), Vec::new());
            outputs.push(MatchOutput { place, label: Label::Lineage, slot, extends: None });
            lineages.push((dimension, slot));
        }
        let log = step.log.as_ref().and_then(|name| self.log(name, step.into.is_none()));
        let marks =
            fields.iter().map(|(_, column)| self.scope.marks(column.slot).unwrap_or_default());
        let marks = marks.reduce(Marks::or).unwrap_or_default();
        let (table, options) =
            (self.scope.here().table, MatchOptions { marks, ..step.options.clone() });
        self.steps.push(Step::Match(Match {
            table,
            fields,
            dimensions,
            options,
            scope,
            within,
            guard: self.guard.map(|slot| ColumnRef { slot, depth: table.depth }),
            outputs,
            placeholders: Vec::new(),
            log,
            limits: step.limits,
        }));
        lineages
    }

    /// Ties the columns of the match in hand to the fields that they stand for.
    fn follow(&mut self, fields: &[(String, ColumnRef)], outputs: &[MatchOutput]) {
        let (slots, step) = (&mut self.scope.slots, self.steps.len());
        let sources = fields.iter().enumerate().flat_map(|(place, (name, column))| {
            match &slots[column.slot].follows[..] {
                [] => vec![Followed { name: name.clone(), column: *column, step, place }],
                earlier => earlier.to_vec(),
            }
        });
        let sources: Vec<Followed> = sources.collect();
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
            if label == Label::Id { dimensions.to_vec() } else { Vec::new() },
        );
        self.scope.add(name, slot, r#"choose another name with into="…""#, self.diagnostics);
        MatchOutput { place: 0, label, slot, extends: None }
    }

    /// Each `ADD_DVAL` for a dimension adds to the same list.
    fn forge_column(&mut self, place: usize, dimension: usize, span: &Span) -> MatchOutput {
        let name = Spanned { value: self.ids_name(dimension), span: span.clone() };
        let data_type = Label::Id.data_type(true);
        let extends =
            self.scope.own(&name).filter(|&slot| self.scope.slots[slot].data_type == data_type);
        let slot = self.scope.new_slot(data_type, vec![dimension]);
        match extends {
            Some(_) => self.scope.assign(&name, slot, self.diagnostics),
            None => self.scope.add(
                &name,
                slot,
                "ADD_DVAL writes a list of ids under this name",
                self.diagnostics,
            ),
        }
        MatchOutput { place, label: Label::Id, slot, extends }
    }

    fn log(&mut self, name: &Spanned, may_be_undeclared: bool) -> Option<usize> {
        let found = self.logs.iter().position(|log| names::same(&log.name, name));
        if found.is_none() && may_be_undeclared {
            self.logs.push(Log { name: name.value.clone(), to: None, unique: true });
            return Some(self.logs.len() - 1);
        }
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
