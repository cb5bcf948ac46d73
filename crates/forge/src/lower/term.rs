//! Turns expressions into terms over columns.

use crate::eval::{ForgeFunction, Lineages, Term, TermKernel, TermResult};
use arrow::datatypes::DataType;
use siftload_core::{ColumnRef, Quoted};
use siftload_transform::Operation;

use super::HIDDEN;
use super::Lowering;
use crate::syntax::ForgeExpression;
use siftload_dsl::Spanned;

/// A term whose inputs are slots.
#[derive(Clone)]
pub(super) struct BoundTerm {
    pub term: Term,
    /// The most values that it can give, where 2 stands for any more.
    pub most: usize,
}

impl BoundTerm {
    pub fn apply(function: ForgeFunction, args: impl IntoIterator<Item = Self>) -> Self {
        let (args, counts): (Vec<_>, Vec<_>) =
            args.into_iter().map(|arg| (arg.term, arg.most)).unzip();
        let greatest = counts.iter().copied().max().unwrap_or(0);
        let most = match function {
            ForgeFunction::All
            | ForgeFunction::Distinct
            | ForgeFunction::Lineages(_)
            | ForgeFunction::Short(..)
            | ForgeFunction::Measure(_) => counts.iter().sum(),
            ForgeFunction::AtMost(most, _) => most,
            ForgeFunction::FirstFilled | ForgeFunction::Case => greatest,
            ForgeFunction::Each => counts[0],
            ForgeFunction::Split(_) => 2 * greatest,
            _ => 1,
        };
        Self { term: Term::Apply(function, args), most: most.min(2) }
    }

    pub fn all(args: impl IntoIterator<Item = Self>) -> Self {
        Self::apply(ForgeFunction::All, args)
    }

    pub fn constant(value: crate::eval::PropertyValue<'static>) -> Self {
        Self { term: Term::Constant(value), most: 1 }
    }

    pub fn gives(&self) -> TermResult {
        if self.most > 1 { TermResult::Many } else { TermResult::One }
    }
}

/// Numbers the slots of a term as the inputs of its step.
fn number(term: &mut Term, slots: &mut Vec<usize>) {
    match term {
        Term::Input(slot) => {
            let place = slots.iter().position(|other| other == slot).unwrap_or(slots.len());
            slots.extend((place == slots.len()).then_some(*slot));
            *slot = place;
        }
        Term::Apply(_, args) => args.iter_mut().for_each(|arg| number(arg, slots)),
        Term::Constant(_) => {}
    }
}

impl Lowering<'_, '_> {
    pub(super) fn slot(&self, slot: usize) -> BoundTerm {
        let described = &self.binder.scope.slots[slot];
        let is_list = matches!(described.data_type, DataType::List(_))
            || described.depth > self.binder.scope.here().table.depth;
        BoundTerm { term: Term::Input(slot), most: 1 + usize::from(is_list) }
    }

    /// The values of a field, of which there are none if it does not exist.
    pub(super) fn values(&self, name: &str) -> BoundTerm {
        self.binder.scope.find(name).map_or(BoundTerm::all([]), |column| self.slot(column.slot))
    }

    /// In a native pipeline, a name that no field has is likely a slip.
    pub(super) fn property(&mut self, name: &Spanned) -> BoundTerm {
        let is_set_aside = self
            .binder
            .scope
            .removed
            .iter()
            .any(|(other, by)| *by == "VOID IF" && self.binder.scope.same(other, name));
        if !self.is_project
            && !self.binder.scope.incomplete
            && !is_set_aside
            && self.binder.scope.find(name).is_none()
        {
            let known = self.binder.scope.here().fields.iter().map(|(name, _)| name.as_str());
            self.binder
                .diagnostics
                .warning(
                    &name.span,
                    format!("there is no field {}, so it has no values", Quoted(name)),
                )
                .suggest(name, known);
        }
        self.values(name)
    }

    /// The names of the fields that are neither hidden nor dimension values.
    pub(super) fn properties(&self) -> Vec<String> {
        let in_scope = self.binder.scope.here().fields.iter().filter(|(name, slot)| {
            !name.starts_with(HIDDEN) && self.binder.scope.slots[*slot].ids_of.is_empty()
        });
        in_scope.map(|(name, _)| name.clone()).collect()
    }

    pub(super) fn term(&mut self, expression: &ForgeExpression) -> BoundTerm {
        match expression {
            ForgeExpression::Constant(value) => BoundTerm::constant(value.clone()),
            ForgeExpression::Property(name) => self.property(name),
            ForgeExpression::Exists(name) => {
                BoundTerm::apply(ForgeFunction::Count, [self.values(name)])
            }
            ForgeExpression::AllProperties => {
                BoundTerm::all(self.properties().iter().map(|name| self.values(name)))
            }
            ForgeExpression::Assigned { dimension, as_paths } => {
                let lineages = self
                    .dimension(dimension)
                    .map(|dimension| self.values(&self.lineages_name(dimension)));
                BoundTerm::apply(
                    ForgeFunction::Lineages(if *as_paths {
                        Lineages::Paths
                    } else {
                        Lineages::Names
                    }),
                    lineages,
                )
            }
            ForgeExpression::Apply(function, args) => BoundTerm::apply(
                function.clone(),
                args.iter().map(|arg| self.term(arg)).collect::<Vec<_>>(),
            ),
        }
    }

    pub(crate) fn ids_name(&self, dimension: usize) -> String {
        format!("{}_ids", self.binder.dimensions[dimension].0.options.name)
    }

    pub(crate) fn lineages_name(&self, dimension: usize) -> String {
        format!("{HIDDEN}lineages {dimension}")
    }

    /// Adds a step that computes a term for the records of the branch in hand, and returns its slot.
    pub(super) fn compute_term(&mut self, name: &str, mut term: Term, gives: TermResult) -> usize {
        let mut slots = Vec::new();
        number(&mut term, &mut slots);
        let guard = self.guard.map(|guard| {
            slots.push(guard);
            slots.len() - 1
        });
        let depth = self.binder.scope.here().table.depth;
        let inputs = slots
            .iter()
            .map(|&slot| ColumnRef { slot, depth: self.binder.scope.slots[slot].depth.min(depth) })
            .collect();
        let (slot, name) = (
            self.binder.scope.new_slot(gives.data_type(), Vec::new()),
            name.trim_start_matches(HIDDEN).into(),
        );
        let outputs: Vec<_> = (gives != TermResult::Removal).then_some(slot).into_iter().collect();
        self.binder.push(
            self.binder.scope.current,
            Operation::Custom(Box::new(TermKernel { name, term, gives, guard })),
            inputs,
            outputs,
        );
        slot
    }

    /// Gives a field these values and no others. One that can have none is removed.
    pub(super) fn set(&mut self, name: &Spanned, values: BoundTerm) {
        fn only(term: &Term) -> Option<usize> {
            match term {
                Term::Input(slot) => Some(*slot),
                Term::Apply(ForgeFunction::All, args) => {
                    let mut filled = args.iter().filter(
                        |arg| !matches!(arg, Term::Apply(ForgeFunction::All, none) if none.is_empty()),
                    );
                    only(filled.next()?).filter(|_| filled.next().is_none())
                }
                _ => None,
            }
        }
        let is_text = |&slot: &usize| {
            let described = &self.binder.scope.slots[slot];
            described.data_type == values.gives().data_type()
                && described.depth == self.binder.scope.here().table.depth
        };
        match only(&values.term).filter(is_text) {
            _ if values.most == 0 && self.is_project => {
                self.binder.scope.remove(name, "an expression")
            }
            Some(slot) => self.binder.scope.assign(name, slot, self.binder.diagnostics),
            None => {
                let (gives, term) = (values.gives(), values.term);
                let slot = self.compute_term(name, term, gives);
                self.binder.scope.assign(name, slot, self.binder.diagnostics);
            }
        }
    }

    pub(super) fn set_ids(&mut self, dimension: usize, ids: BoundTerm, span: &siftload_dsl::Span) {
        let name = Spanned { value: self.ids_name(dimension), span: span.clone() };
        let slot = self.compute_term(&name, ids.term, TermResult::Ids);
        self.binder.scope.slots[slot].ids_of = vec![dimension];
        self.binder.scope.assign(&name, slot, self.binder.diagnostics);
    }
}
