//! Binds the steps that work on columns.

use std::collections::BTreeSet;

use arrow::datatypes::DataType;
use siftload_core::value::FieldType;
use siftload_core::{ColumnRef, Quoted, names};
use siftload_transform::{Expression, Formula, Operation};

use super::Binder;
use super::scope::TableScope;
use crate::plan::{self, Step};
use crate::syntax::{self, Transform};
use crate::{Span, Spanned};

impl Binder<'_> {
    pub(super) fn bind_transform(&mut self, step: &Transform) {
        match step {
            Transform::Set { field, value } => {
                let slot = value.as_ref().and_then(|value| self.compute(field, value, false));
                let slot = slot.unwrap_or_else(|| self.scope.new_slot(DataType::Null, Vec::new()));
                self.scope.assign(field, slot, self.diagnostics);
            }
            Transform::Filter(condition) if self.scope.current > 0 => self.filter_detail(condition),
            Transform::Filter(condition) | Transform::Assert(condition) => {
                if let Some((inputs, expression)) = self.compile(condition, true) {
                    let operation = if matches!(step, Transform::Filter(_)) {
                        Operation::Filter
                    } else {
                        Operation::Assert
                    };
                    self.push(self.scope.current, operation(expression), inputs, Vec::new());
                }
            }
            Transform::Split { field, by } => {
                let input = self.scope.resolve_own(field, self.diagnostics);
                self.require(field, input, Operation::can_split, "only text can be split");
                let slot =
                    self.scope.new_slot(DataType::new_list(DataType::Utf8, true), Vec::new());
                self.push(
                    self.scope.current,
                    Operation::Split(by.clone()),
                    vec![input],
                    vec![slot],
                );
                self.scope.assign(field, slot, self.diagnostics);
            }
            Transform::Explode { field, detail } => self.explode(field, detail),
            Transform::Unpivot(step) => self.unpivot(step),
            Transform::Rename { field, to } => self.rename(field, to),
            Transform::Drop(fields) => fields.iter().for_each(|field| self.drop_field(field)),
            Transform::Lookup(lookup) => self.lookup(lookup),
        }
    }

    /// Adds a step on a table of the scope, which fills the slots `outputs`.
    pub fn push(
        &mut self,
        table: usize,
        operation: Operation,
        inputs: Vec<ColumnRef>,
        outputs: Vec<usize>,
    ) -> &mut plan::Transform {
        let depth = self.scope.tables[table].table.depth;
        let flags = |input: &ColumnRef| {
            // A list of a detail's values is absent where the detail is.
            let has_it = |scope: &TableScope| {
                scope.table.shape == input.slot
                    || scope.fields.iter().any(|(_, slot)| *slot == input.slot)
            };
            let detail = self
                .scope
                .tables
                .iter()
                .position(has_it)
                .filter(|_| self.scope.slots[input.slot].depth > depth);
            let own =
                self.scope.slots[input.slot].absences.iter().filter(|column| column.depth <= depth);
            let of_detail = detail.map(|detail| self.detail_absences(detail, depth));
            own.copied().chain(of_detail.into_iter().flatten()).collect::<Vec<_>>()
        };
        let of_inputs: Vec<Vec<ColumnRef>> = inputs.iter().map(flags).collect();
        let slots = &mut self.scope.slots;
        let has_sure_input = of_inputs.iter().any(Vec::is_empty)
            || inputs.iter().any(|column| slots[column.slot].has_sure_input);
        let earlier =
            inputs.iter().flat_map(|column| slots[column.slot].computed_from.iter().copied());
        let computed_from: BTreeSet<usize> =
            earlier.chain(inputs.iter().map(|column| column.slot)).collect();
        let mut absences = of_inputs.concat();
        absences.sort_by_key(|column| column.slot);
        absences.dedup();
        if matches!(
            operation,
            Operation::Set(..) | Operation::Split(_) | Operation::Lookup(_) | Operation::Custom(_)
        ) {
            for &slot in &outputs {
                slots[slot].computed_from = computed_from.clone();
                (slots[slot].absences, slots[slot].has_sure_input) =
                    (absences.clone(), has_sure_input);
            }
        }
        let step = plan::Transform {
            table: self.scope.tables[table].table,
            operation,
            inputs,
            outputs,
            lookup: None,
        };
        let Step::Transform(step) = self.steps.push_mut(Step::Transform(step)) else {
            unreachable!("it was just pushed")
        };
        step
    }

    /// Reports a field whose type is known and does not fit.
    pub(super) fn require(
        &mut self,
        field: &Spanned,
        column: ColumnRef,
        fits: impl Fn(&DataType) -> bool,
        rule: &str,
    ) {
        let data_type = self.scope.data_type(column);
        if !data_type.is_null() && !fits(&data_type) {
            self.diagnostics.error(
                &field.span,
                format!(
                    "the field {} is {}, and {rule}",
                    Quoted(field),
                    FieldType::describe(&data_type)
                ),
            );
        }
    }

    fn compile(
        &mut self,
        formula: &Spanned<Formula>,
        is_condition: bool,
    ) -> Option<(Vec<ColumnRef>, Expression)> {
        let errors = self.diagnostics.errors();
        let mut inputs = Vec::new();
        for name in formula.fields().iter().map(|path| path.join(".")) {
            let span = word_in(self.diagnostics.text(), &formula.span, &name);
            inputs.push(self.scope.resolve(&Spanned { value: name, span }, self.diagnostics));
        }
        let types: Vec<DataType> =
            inputs.iter().map(|&input| self.scope.data_type(input)).collect();
        // An unknown type comes of an error that has been reported, and would only cause more.
        let in_doubt = types.iter().any(DataType::is_null)
            && (errors > 0 || self.scope.incomplete || self.diagnostics.errors() > errors);
        match if is_condition { formula.compile_condition(&types) } else { formula.compile(&types) }
        {
            _ if in_doubt => None,
            Ok(whole) => self.apart(formula, &inputs, is_condition).or(Some((inputs, whole))),
            Err(error) => {
                self.diagnostics.error(&formula.span, error.0);
                None
            }
        }
    }

    /// Sums the lists of parents in steps of their own, since each detail row would get a copy of
    /// its list. Returns what is left of a sound formula, if it has any such sums.
    fn apart(
        &mut self,
        formula: &Formula,
        inputs: &[ColumnRef],
        is_condition: bool,
    ) -> Option<(Vec<ColumnRef>, Expression)> {
        let (depth, mut inputs) = (self.scope.here().table.depth, inputs.to_vec());
        let is_apart = |input: usize| {
            inputs[input].depth < depth && self.scope.data_type(inputs[input]).is_nested()
        };
        let (mut rest, summaries) = formula.without_summaries(is_apart);
        summaries.first()?;
        for (summary, list) in summaries {
            let list = inputs[list];
            let expression = summary.compile(&[self.scope.data_type(list)]).ok()?;
            let table = self
                .scope
                .lineage(self.scope.current)
                .find(|&number| self.scope.tables[number].table.depth == list.depth)?;
            let slot = self.scope.new_slot(
                expression.data_type().clone(),
                self.scope.slots[list.slot].ids_of.clone(),
            );
            self.scope.slots[slot].depth = list.depth;
            self.push(
                table,
                Operation::Set(summary.fields()[0].join("."), expression),
                vec![list],
                vec![slot],
            );
            inputs.push(ColumnRef { slot, depth: list.depth });
        }
        let inputs: Vec<ColumnRef> =
            rest.prune_fields().into_iter().map(|field| inputs[field]).collect();
        let types: Vec<DataType> =
            inputs.iter().map(|&input| self.scope.data_type(input)).collect();
        let expression =
            if is_condition { rest.compile_condition(&types) } else { rest.compile(&types) };
        Some((inputs, expression.ok()?))
    }

    /// Adds a step that gives a formula's value, and returns its slot.
    fn compute(
        &mut self,
        name: &str,
        formula: &Spanned<Formula>,
        is_condition: bool,
    ) -> Option<usize> {
        let (inputs, expression) = self.compile(formula, is_condition)?;
        let mut ids_of: Vec<usize> =
            inputs.iter().flat_map(|input| self.scope.slots[input.slot].ids_of.clone()).collect();
        ids_of.retain(|_| *expression.data_type() != DataType::Boolean);
        ids_of.sort_unstable();
        ids_of.dedup();
        let slot = self.scope.new_slot(expression.data_type().clone(), ids_of);
        self.push(self.scope.current, Operation::Set(name.into(), expression), inputs, vec![slot]);
        Some(slot)
    }

    /// A detail's rows cannot be masked, so every column of it and of its own details is rebuilt.
    fn filter_detail(&mut self, condition: &Spanned<Formula>) {
        let (detail, name) = (self.scope.current, self.scope.here().name.clone());
        let (Some(parent), Some(conditions)) =
            (self.scope.here().parent, self.compute(&name, condition, true))
        else {
            return;
        };
        let below: Vec<usize> = (0..self.scope.tables.len())
            .filter(|&table| self.scope.lineage(table).any(|above| above == detail))
            .collect();
        let (mut old, mut new) = (vec![conditions], Vec::new());
        for table in below {
            let TableScope { table, fields, .. } = &mut self.scope.tables[table];
            for slot in fields.iter_mut().map(|(_, slot)| slot).chain([&mut table.shape]) {
                self.scope.slots.push(self.scope.slots[*slot].clone());
                old.push(std::mem::replace(slot, self.scope.slots.len() - 1));
                new.push(*slot);
            }
        }
        let depth = self.scope.tables[parent].table.depth;
        // So are their flags of absence, and the fields that a match has read, even those that it removed.
        let mut done = 0;
        while let Some(&slot) = new.get(done) {
            done += 1;
            let mut follows = std::mem::take(&mut self.scope.slots[slot].follows);
            let mut absences = std::mem::take(&mut self.scope.slots[slot].absences);
            let followed = follows.iter_mut().map(|field| &mut field.column);
            for deeper in followed.chain(&mut absences).filter(|column| column.depth > depth) {
                let place =
                    old[1..].iter().position(|&other| other == deeper.slot).unwrap_or(new.len());
                if place == new.len() {
                    old.push(deeper.slot);
                    new.push(self.scope.slots.len());
                    self.scope.slots.push(self.scope.slots[deeper.slot].clone());
                }
                deeper.slot = new[place];
            }
            (self.scope.slots[slot].follows, self.scope.slots[slot].absences) = (follows, absences);
        }
        self.push(
            parent,
            Operation::Retain,
            old.into_iter().map(|slot| ColumnRef { slot, depth }).collect(),
            new,
        );
    }

    /// Numbers the rows of the current detail within their parents, and returns the slot.
    pub(super) fn positions(&mut self) -> usize {
        let (TableScope { parent, table, .. }, slot) = (self.scope.here(), self.scope.slots.len());
        self.push(
            parent.unwrap_or(0),
            Operation::Positions,
            vec![ColumnRef { slot: table.shape, depth: table.depth - 1 }],
            vec![slot],
        );
        self.scope.new_slot(DataType::Int64, Vec::new())
    }

    fn rename(&mut self, field: &Spanned, to: &Spanned) {
        let slot = self.scope.resolve_own(field, self.diagnostics).slot;
        let place = self.scope.here().fields.iter().position(|(name, _)| names::same(name, field));
        self.scope.remove(field, "a rename");
        let count = self.scope.here().fields.len();
        self.scope.add(to, slot, "drop it first", self.diagnostics);
        if let Some(place) = place.filter(|_| self.scope.here().fields.len() > count) {
            self.scope.here_mut().fields[place..].rotate_right(1);
        }
    }

    fn drop_field(&mut self, field: &Spanned) {
        match self.scope.detail_in(self.scope.current, field) {
            Some(detail) => self.scope.here_mut().details.retain(|&other| other != detail),
            None => _ = self.scope.resolve_own(field, self.diagnostics),
        }
        let slot = self
            .scope
            .here()
            .fields
            .iter()
            .find(|(name, _)| names::same(name, field))
            .map(|(_, slot)| *slot);
        let has = |columns: &[ColumnRef]| columns.iter().any(|column| Some(column.slot) == slot);
        let touches = |step: &Step| matches!(step, Step::Transform(transform) if has(&transform.inputs) || transform.outputs.iter().any(|&output| Some(output) == slot));
        let is_used = self.steps.iter().any(touches)
            || self.loads.iter().any(|load| has(&load.fields.columns));
        self.unseen_fields.extend((!is_used).then(|| field.value.clone()));
        self.scope.remove(field, "a drop");
    }

    fn lookup(&mut self, lookup: &syntax::Lookup) {
        let inputs: Vec<ColumnRef> = lookup
            .keys
            .iter()
            .map(|(field, _)| self.scope.resolve(field, self.diagnostics))
            .collect();
        let Some((file, Some(source))) = self.lookup_files.next() else {
            self.scope.incomplete = true;
            return;
        };

        let columns = source.fields.fields();
        let mut find = |name: &Spanned| {
            let found = columns.iter().position(|column| names::same(column.name(), name));
            if found.is_none() {
                let known = columns.iter().map(|column| column.name().as_str());
                self.diagnostics
                    .error(&name.span, format!("the table has no column {}", Quoted(name)))
                    .suggest(name, known);
            }
            found
        };
        let keys: Vec<Option<usize>> = lookup.keys.iter().map(|(_, column)| find(column)).collect();
        let other = |column: usize| {
            (
                Spanned { value: columns[column].name().clone(), span: lookup.source.span.clone() },
                Some(column),
            )
        };
        let given: Vec<(Spanned, Option<usize>)> = match &lookup.fields {
            Some(fields) => {
                fields.iter().map(|(field, column)| (field.clone(), find(column))).collect()
            }
            None => (0..columns.len())
                .filter(|&column| !keys.contains(&Some(column)))
                .map(other)
                .collect(),
        };
        let type_of = |column: Option<usize>| {
            column.map_or(DataType::Null, |column| columns[column].data_type().clone())
        };
        let mut outputs = Vec::new();
        for (field, column) in &given {
            let slot = *outputs.push_mut(self.scope.new_slot(type_of(*column), Vec::new()));
            self.scope.add(
                field,
                slot,
                r#"give it another name with fields="new=column""#,
                self.diagnostics,
            );
        }
        let described = lookup.keys.iter().zip(&inputs).zip(&keys);
        let described: Vec<_> = described
            .map(|(((field, _), &input), &key)| {
                (field.value.clone(), self.scope.data_type(input), type_of(key))
            })
            .collect();
        match siftload_transform::LookupTable::new(
            &described,
            &given.iter().map(|(_, column)| type_of(*column)).collect::<Vec<_>>(),
        ) {
            Ok(table) => {
                let (keys, columns) = (
                    keys.into_iter().flatten().collect(),
                    given.iter().filter_map(|(_, column)| *column).collect(),
                );
                let operation =
                    Operation::Lookup(table.rejecting_misses(lookup.rejects_misses).into());
                let on =
                    described.iter().map(|(name, ..)| name.as_str()).collect::<Vec<_>>().join(", ");
                let from = lookup.source.options.from.clone();
                self.push(self.scope.current, operation, inputs, outputs).lookup =
                    Some(plan::LookupFile { file, from, on, keys, columns });
            }
            Err(reason) => {
                self.diagnostics.error(&lookup.keys[0].0.span, reason);
            }
        }
    }
}

/// Where a word stands within a span, or else the whole span.
fn word_in(text: &str, span: &Span, word: &str) -> Span {
    let (part, in_word) = (&text[span.clone()], |c: char| c.is_alphanumeric() || c == '_');
    let stands_alone = |&at: &usize| {
        !part[..at].ends_with(in_word) && !part[at + word.len()..].starts_with(in_word)
    };
    part.match_indices(word)
        .map(|(at, _)| at)
        .find(stands_alone)
        .map_or(span.clone(), |at| span.start + at..span.start + at + word.len())
}
