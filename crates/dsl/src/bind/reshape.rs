//! Binds the steps that make a detail table.

use arrow::datatypes::DataType;
use siftload_core::value::{DecimalMark, FieldType, ValueFormat};
use siftload_core::{ColumnRef, Quoted, TableRef};
use siftload_transform::{Operation, Unpivot, UnpivotedColumn};

use super::Binder;
use super::scope::{HIDDEN, TableScope};
use crate::{Spanned, syntax};

impl Binder<'_> {
    /// Adds a detail below the current table, and makes it the current one.
    fn start_detail(&mut self, detail: &Spanned) {
        let parent = self.scope.current;
        if self.scope.own(detail).or(self.scope.detail_in(parent, detail)).is_some()
            || detail.contains('.')
        {
            self.diagnostics.error(
                &detail.span,
                format!("the name {} is taken, or has a point in it", Quoted(detail)),
            );
        }
        let table = TableRef { depth: self.scope.here().table.depth + 1, shape: 0 };
        self.scope.tables.push(TableScope {
            name: detail.value.clone(),
            parent: Some(parent),
            table,
            ..TableScope::default()
        });
        self.scope.current = self.scope.tables.len() - 1;
        self.scope.tables[parent].details.push(self.scope.current);
    }

    /// Gives it the rows of one of its columns, and returns the slot of their positions. Those
    /// are never null, so that `count(items)` counts rows.
    fn end_detail(&mut self, column: usize) -> usize {
        self.scope.here_mut().table.shape = column;
        let shape = self.positions();
        self.scope.here_mut().table.shape = shape;
        shape
    }

    pub(super) fn explode(&mut self, field: &Spanned, detail: &Spanned) {
        let (parent, input) = (self.scope.current, self.scope.resolve_own(field, self.diagnostics));
        self.require(
            field,
            input,
            |data_type| matches!(data_type, DataType::List(_)),
            "only a list can be exploded; <split> makes one",
        );
        let item = if let DataType::List(item) = self.scope.data_type(input) {
            item.data_type().clone()
        } else {
            DataType::Null
        };
        self.scope.remove(field, "an explode");
        self.start_detail(detail);
        let slot = self.scope.new_slot(item, self.scope.slots[input.slot].ids_of.clone());
        self.push(parent, Operation::Explode, vec![input], vec![slot]);
        self.scope.assign(field, slot, self.diagnostics);
        let shape = self.end_detail(slot);
        self.scope.slots[shape].absences = self.scope.slots[input.slot].absences.clone();
    }

    pub(super) fn unpivot(&mut self, step: &syntax::Unpivot) {
        step.keep.iter().for_each(|field| _ = self.scope.resolve_own(field, self.diagnostics));
        let (parent, scope) = (self.scope.current, &self.scope);
        let stays = |name: &str, slot: usize| {
            name.starts_with(HIDDEN)
                || scope.slots[slot].is_provenance
                || step.keep.iter().any(|kept| scope.same(kept, name))
        };
        let taken: Vec<_> = scope
            .here()
            .fields
            .iter()
            .filter(|(name, slot)| !stays(name, *slot))
            .cloned()
            .collect();
        let typed = taken.iter().map(|(name, slot)| (name, &scope.slots[*slot].data_type));
        let mut typed = typed.filter(|(_, data_type)| !data_type.is_null());
        let data_type = match &step.format {
            Some(format) => format.field_type.data_type(),
            None => typed.clone().next().map_or(DataType::Utf8, |(_, first)| first.clone()),
        };
        if let Some((name, other)) = typed
            .find(|(_, other)| **other != data_type && (step.format.is_none() || other.is_nested()))
        {
            let [other, wanted] = [other, &data_type].map(FieldType::describe);
            self.diagnostics
                .error(
                    &step.value_into.span,
                    format!("the field {} is {other}, and the values are {wanted}", Quoted(name)),
                )
                .help(r#"name it in keep, or give the values a type="…""#);
        }
        let format = |(name, slot): &(String, usize)| {
            let mut format = step
                .format
                .clone()
                .unwrap_or_else(|| ValueFormat::new(FieldType::of(&data_type).unwrap_or_default()));
            let stored = ValueFormat {
                decimal: Some(DecimalMark::Point),
                pattern: None,
                percent: false,
                ..format.clone()
            };
            let Some(marks) = scope.marks(*slot) else {
                return UnpivotedColumn { name: name.clone(), format: stored, stored: None };
            };
            let may_differ = format.decimal == Some(DecimalMark::Comma)
                || format.pattern.is_some()
                || format.percent;
            (format.decimal, format.point_may_group) =
                (format.decimal.or(marks.decimal), marks.point_may_group);
            UnpivotedColumn {
                name: name.clone(),
                format,
                stored: (may_differ && marks.has_stored_values).then_some(stored),
            }
        };
        let operation = Operation::Unpivot(Unpivot {
            columns: taken.iter().map(format).collect(),
            data_type: data_type.clone(),
        });
        let depth = scope.here().table.depth;

        taken.iter().for_each(|(name, _)| self.scope.remove(name, "an unpivot"));
        self.start_detail(&step.detail);
        let slots =
            [DataType::Utf8, data_type].map(|data_type| self.scope.new_slot(data_type, Vec::new()));
        self.push(
            parent,
            operation,
            taken.iter().map(|&(_, slot)| ColumnRef { slot, depth }).collect(),
            slots.into(),
        );
        for (name, slot) in [&step.name_into, &step.value_into].into_iter().zip(slots) {
            self.scope.add(
                name,
                slot,
                "give the name and the value a field each",
                self.diagnostics,
            );
        }
        self.end_detail(slots[0]);
    }
}
