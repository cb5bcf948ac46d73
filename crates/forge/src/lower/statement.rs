//! Binds the `VOID` expressions.

use std::sync::Arc;

use crate::eval::{ForgeFunction, Lineages, PropertyValue, Term, TermResult};
use siftload_core::Quoted;

use super::HIDDEN;
use super::Lowering;
use super::term::BoundTerm;
use crate::describe::Description;
use crate::syntax::{DimensionRef, DvalMatch};
use crate::syntax::{ForgeExpression, Statement};
use siftload_dsl::{Span, Spanned};

const MAX_PIECES: usize = 1000;

pub(super) fn named(name: impl Into<String>, span: &Span) -> Spanned {
    Spanned { value: name.into(), span: span.clone() }
}

impl Lowering<'_, '_> {
    pub(crate) fn bind_statements(&mut self, statements: &[Statement]) {
        statements.iter().for_each(|statement| self.statement(statement));
    }

    fn statement(&mut self, statement: &Statement) {
        match statement {
            Statement::Create(name, values) => {
                let values: Vec<_> = values.iter().map(|value| self.term(value)).collect();
                self.append(name, BoundTerm::all(values));
            }
            Statement::Update(name, value) => {
                let (old, new) = (self.property(name), self.term(value));
                if old.most > 0 {
                    self.set(name, BoundTerm::apply(ForgeFunction::Each, [old, new]));
                }
            }
            Statement::Remove(name) => {
                self.property(name);
                self.binder.scope.remove(name, "VOID REMOVE");
            }
            Statement::Rename { old, new } => self.rename_property(old, new),
            Statement::KeepFirst(name) => {
                if let values @ BoundTerm { most: 2.., .. } = self.property(name) {
                    self.set(name, BoundTerm::apply(ForgeFunction::Nth(0), [values]));
                }
            }
            Statement::Split { old, new, by, enumerates } => self.split(old, new, by, *enumerates),
            Statement::RemoveRecord(span) if self.binder.scope.current > 0 => {
                self.binder
                    .diagnostics
                    .error(span, "REMOVE_RECORD cannot work on a detail table")
                    .help("<filter> can");
            }
            Statement::RemoveRecord(_) => {
                _ = self.compute_term(
                    "REMOVE_RECORD",
                    Term::Constant(PropertyValue::Integer(1)),
                    TermResult::Removal,
                )
            }
            Statement::If(branches, span) => self.bind_branches(branches, span),
            Statement::Match(step, inputs) => self.match_values(step, inputs),
            Statement::Assign(dimension, id) => self.assign_value(dimension, id),
            Statement::KeepDeepest(reference) => {
                let Some(dimension) = self.dimension(reference) else { return };
                let name = named(self.lineages_name(dimension), &reference.span);
                if self.binder.scope.own(&name).is_some() {
                    self.set(
                        &name,
                        BoundTerm::apply(
                            ForgeFunction::Lineages(Lineages::Deepest),
                            [self.values(&name)],
                        ),
                    );
                    self.set_ids(
                        dimension,
                        BoundTerm::apply(
                            ForgeFunction::Lineages(Lineages::Ids),
                            [self.values(&name)],
                        ),
                        &name.span,
                    );
                }
            }
            Statement::Describe { dimension, value, properties, replaces } => {
                let Some(dimension) = self.dimension(dimension) else { return };
                for (name, expression) in properties {
                    let all = match name {
                        Some(name) => vec![(name.value.clone(), self.term(expression))],
                        None => self
                            .properties()
                            .into_iter()
                            .map(|name| (name.clone(), self.values(&name)))
                            .collect(),
                    };
                    for (name, values) in all {
                        let slot = self.compute_term(&name, values.term, TermResult::Many);
                        self.binder.annotations.push(Box::new(Description {
                            dimension,
                            value: value.clone(),
                            name,
                            slot,
                            replaces: *replaces,
                            texts: Default::default(),
                        }));
                    }
                }
            }
            Statement::UpdateRecord { operation, only } => {
                self.mark_update(operation, only.as_ref())
            }
        }
    }

    pub(super) fn append(&mut self, name: &Spanned, values: BoundTerm) {
        let old = self.binder.scope.own(name).map(|slot| self.slot(slot));
        self.set(name, BoundTerm::all(old.into_iter().chain([values])));
    }

    fn rename_property(&mut self, old: &Spanned, new: &Spanned) {
        let (values, own) = (self.property(old), self.binder.scope.own(old));
        let place = self.binder.scope.place_of(old);
        self.binder.scope.remove(old, "VOID RENAME");
        match own.zip(place) {
            Some((slot, place)) if self.binder.scope.own(new).is_none() => {
                self.binder.scope.here_mut().fields.insert(place, (new.value.clone(), slot))
            }
            _ if values.most > 0 => self.append(new, values),
            _ => {}
        }
    }

    fn split(&mut self, old: &Spanned, new: &Spanned, by: &str, enumerates: bool) {
        let pieces = BoundTerm::apply(ForgeFunction::Split(by.into()), [self.property(old)]);
        if !enumerates {
            return if self.binder.scope.same(old, new) {
                self.set(new, pieces)
            } else {
                self.append(new, pieces)
            };
        }
        let Some(&count) = self.binder.discovered.pieces.get(&old.span.start) else {
            let (place, most) = self
                .binder
                .discovered
                .counting
                .get_or_insert_with(|| (old.span.start, Arc::default()))
                .clone();
            if place == old.span.start {
                self.compute_term(
                    old,
                    BoundTerm::apply(ForgeFunction::Measure(most), [pieces]).term,
                    TermResult::One,
                );
            }
            self.binder.scope.incomplete = true;
            return;
        };
        if count > MAX_PIECES {
            let message = format!(
                "{} has {count} pieces, and the limit for numbered properties is {MAX_PIECES}",
                Quoted(old)
            );
            self.binder.diagnostics.error(&old.span, message).help("set ENUMERATE to FALSE");
            return;
        }
        let pieces = BoundTerm::apply(
            ForgeFunction::AtMost(count, "it has more pieces than when the pipeline was opened"),
            [pieces],
        );
        let slot = self.compute_term(old, pieces.term, TermResult::Many);
        for piece in 0..count {
            self.append(
                &named(format!("{}{}", **new, piece + 1), &new.span),
                BoundTerm::apply(ForgeFunction::Nth(piece), [self.slot(slot)]),
            );
        }
    }

    fn match_values(&mut self, step: &DvalMatch, inputs: &[Spanned<ForgeExpression>]) {
        let (mut fields, mut computed) = (Vec::new(), Vec::new());
        for Spanned { value, span } in inputs {
            match value {
                ForgeExpression::Property(name)
                    if self.is_project && self.binder.scope.find(name).is_none() => {}
                ForgeExpression::Property(name) => fields.push(name.clone()),
                ForgeExpression::AllProperties => {
                    fields.extend(self.properties().into_iter().map(|name| named(name, span)))
                }
                other => {
                    let (name, values) = (
                        named(format!("{HIDDEN}expression {}", computed.len() + 1), span),
                        self.term(other),
                    );
                    self.set(&name, values);
                    fields.extend(self.binder.scope.own(&name).map(|_| name.clone()));
                    computed.push(name);
                }
            }
        }
        self.match_fields(step, fields);
        computed.iter().for_each(|name| self.binder.scope.remove(name, "a match"));
    }

    /// Adds to the ids of the dimensions, and to their lineages if anything reads those.
    pub(super) fn match_fields(&mut self, step: &DvalMatch, fields: Vec<Spanned>) {
        if fields.is_empty() {
            return step.dimensions.iter().for_each(|dimension| _ = self.dimension(dimension));
        }
        for (dimension, slot) in self.bind_match(step, fields) {
            self.add_lineages(dimension, self.slot(slot), &step.dimensions[0].span);
        }
    }

    fn add_lineages(&mut self, dimension: usize, lineages: BoundTerm, span: &Span) {
        let name = named(self.lineages_name(dimension), span);
        let all = BoundTerm::apply(ForgeFunction::Distinct, [self.values(&name), lineages]);
        self.set(&name, BoundTerm { most: 2, ..all });
    }

    fn assign_value(&mut self, reference: &Spanned<DimensionRef>, id: &Spanned<i64>) {
        let Some((dimension, Some(values))) = self
            .dimension(reference)
            .map(|dimension| (dimension, self.binder.dimensions[dimension].1))
        else {
            return;
        };
        let Some(value) = values.values().find(|&value| values.id(value) == **id) else {
            self.binder.diagnostics.error(
                &id.span,
                format!(
                    "{} has no declared value with the id {}",
                    Quoted(&values.options().name),
                    **id
                ),
            );
            return;
        };
        let ids = [
            self.values(&self.ids_name(dimension)),
            BoundTerm::constant(PropertyValue::Integer(**id)),
        ];
        self.set_ids(dimension, BoundTerm::apply(ForgeFunction::Distinct, ids), &id.span);
        if self.reads_lineages {
            self.add_lineages(
                dimension,
                BoundTerm::constant(PropertyValue::Text(values.spell_lineage(value).into())),
                &id.span,
            );
        }
    }
}
