//! Binds `VOID IF`. Each branch starts from the same fields and computes for its own records alone;
//! a field that they leave different is then put together from them.

use std::cmp::Ordering;

use crate::eval::{Coercion, ForgeFunction, MathOperator, PropertyValue, TermResult};

use super::Lowering;
use super::statement::named;
use super::term::BoundTerm;
use crate::syntax::{ForgeExpression, Statement};
use siftload_dsl::Span;

/// The property that a condition asks about, and whether it is true if that has no value.
fn absence(condition: &ForgeExpression) -> Option<(&str, bool)> {
    match condition {
        ForgeExpression::Exists(name) => Some((name, false)),
        ForgeExpression::Apply(ForgeFunction::Whole, args) => absence(args.first()?),
        ForgeExpression::Apply(
            ForgeFunction::Math(Coercion::Integer, MathOperator::Is(orders)),
            args,
        ) => match &args[..] {
            [
                ForgeExpression::Exists(name),
                ForgeExpression::Constant(PropertyValue::Integer(0)),
            ] => {
                let (if_none, if_any) =
                    (orders.contains(&Ordering::Equal), orders.contains(&Ordering::Greater));
                (if_none != if_any).then_some((name, if_none))
            }
            _ => None,
        },
        _ => None,
    }
}

impl Lowering<'_, '_> {
    pub(super) fn bind_branches(
        &mut self,
        branches: &[(Option<ForgeExpression>, Vec<Statement>)],
        span: &Span,
    ) {
        let (outer, before) = (self.guard, self.binder.scope.here().fields.clone());
        let otherwise =
            branches.last().filter(|(condition, _)| condition.is_some()).map(|_| (&None, &[][..]));
        let (mut left, mut absent, mut outcomes) = (outer, Vec::new(), Vec::new());
        for (condition, statements) in
            branches.iter().map(|(condition, body)| (condition, &body[..])).chain(otherwise)
        {
            (self.guard, self.binder.scope.here_mut().fields) = (left, before.clone());
            let mut lacks = absent.clone();
            if let Some(condition) = condition {
                let term = self.term(condition).term;
                let taken = self.compute_term("IF", term, TermResult::Truth);
                left = Some(self.compute_term(
                    "IF",
                    BoundTerm::apply(ForgeFunction::None, [self.slot(taken)]).term,
                    TermResult::Truth,
                ));
                self.guard = Some(taken);
                // A property that is given a value only where it has none does not become a list.
                absence(condition).into_iter().for_each(|(name, if_true)| {
                    if if_true { lacks.push(name) } else { absent.push(name) }
                });
            }
            let set_aside: Vec<_> = lacks
                .into_iter()
                .filter_map(|name| Some((name, self.binder.scope.own(name)?)))
                .collect();
            set_aside.iter().for_each(|(name, _)| self.binder.scope.remove(name, "VOID IF"));
            self.bind_statements(statements);
            for (name, slot) in set_aside {
                let untouched =
                    self.binder.scope.own(name).is_none().then(|| (name.to_owned(), slot));
                self.binder.scope.here_mut().fields.extend(untouched);
            }
            outcomes.push((self.guard, std::mem::take(&mut self.binder.scope.here_mut().fields)));
        }
        self.guard = outer;
        for (name, _) in before.iter().chain(outcomes.iter().flat_map(|(_, fields)| fields)) {
            if self.binder.scope.own(name).is_none() {
                let slot_in = |fields: &[(String, usize)]| {
                    fields
                        .iter()
                        .find(|(other, _)| self.binder.scope.same(other, name))
                        .map(|(_, slot)| *slot)
                };
                let slots: Vec<_> = outcomes
                    .iter()
                    .filter_map(|(guard, fields)| guard.zip(slot_in(fields)))
                    .collect();
                self.merge(name, &slots, slots.len() == outcomes.len(), span);
            }
        }
    }

    /// `slots` has the guard and the field's slot of each branch that ends with the field.
    fn merge(&mut self, name: &str, slots: &[(usize, usize)], is_in_all: bool, span: &Span) {
        let Some(&(_, first)) = slots.first() else { return };
        let cases = BoundTerm::apply(
            ForgeFunction::Case,
            slots.iter().flat_map(|&(guard, slot)| [self.slot(guard), self.slot(slot)]),
        );
        match self.binder.scope.slots[first].ids_of[..] {
            _ if is_in_all && slots.iter().all(|(_, slot)| *slot == first) => {
                self.binder.scope.here_mut().fields.push((name.into(), first))
            }
            [dimension] if self.binder.scope.same(name, &self.ids_name(dimension)) => {
                self.set_ids(dimension, cases, span)
            }
            // A field that some branches only remove keeps its type.
            _ if slots.iter().all(|(_, slot)| *slot == first) => {
                let truth = |number| BoundTerm::constant(PropertyValue::Integer(number));
                let taken = slots.iter().flat_map(|&(guard, _)| [self.slot(guard), truth(1)]);
                let term = BoundTerm::apply(
                    ForgeFunction::Case,
                    [truth(0), self.slot(first)].into_iter().chain(taken),
                )
                .term;
                let slot = self.compute_term(name, term, TermResult::Where);
                self.binder.scope.slots[slot] = self.binder.scope.slots[first].clone();
                self.binder.scope.here_mut().fields.push((name.into(), slot));
            }
            _ => self.set(&named(name, span), cases),
        }
    }
}
