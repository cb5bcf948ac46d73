//! Lowers `ADD_DVAL` and the mappings to dimensions, each to a match.

use siftload_core::{ColumnRef, names};
use siftload_dsl::dialect::Binder;
use siftload_dsl::plan::{Log, MatchOutput};
use siftload_dsl::{Spanned, syntax};
use siftload_matcher::Label;

use super::Lowering;
use super::statement::named;
use crate::syntax::{DimensionRef, DvalMatch};

impl Lowering<'_, '_> {
    pub(super) fn dimension(&mut self, reference: &Spanned<DimensionRef>) -> Option<usize> {
        if self.is_in_feed {
            let message = "work on dimensions before a join, or a cache that combines or drops records, is not supported";
            self.binder
                .diagnostics
                .error(&reference.span, message)
                .help("move this expression after the last of those");
            return None;
        }
        let id = match &reference.value {
            DimensionRef::Name(name) => {
                let help = if self.is_project {
                    "no dimension file has it"
                } else {
                    "declare it with <dimension>"
                };
                return self.binder.dimension_named(&named(name, &reference.span), help);
            }
            DimensionRef::ForgeId(id) => *id,
        };
        // A Forge file gives its dimension an id of its own.
        let ids: Vec<_> = self
            .binder
            .dimensions
            .iter()
            .map(|(syntax, loaded)| {
                loaded.map_or(&syntax.options, |loaded| loaded.options()).number
            })
            .collect();
        let mut found =
            ids.iter().zip(0..).filter(|(other, _)| **other == Some(id)).map(|(_, index)| index);
        match (found.next(), found.next()) {
            (Some(index), None) => return Some(index),
            (Some(_), Some(_)) => drop(
                self.binder
                    .diagnostics
                    .error(&reference.span, format!("two dimensions have the id {id}")),
            ),
            _ if self.is_project => {
                _ = self.binder.diagnostics.error(
                    &reference.span,
                    format!("no dimension file has a dimension with the id {id}"),
                )
            }
            _ if self.binder.dimensions.iter().any(|(_, loaded)| loaded.is_none()) => {}
            _ => drop(
                self.binder
                    .diagnostics
                    .error(&reference.span, format!("no dimension has the id {id}"))
                    .help(format!(r#"add id="{id}" to its <dimension>"#)),
            ),
        }
        None
    }

    /// Adds to the list `NAME_ids` of each dimension. Returns the slot of the lineages in each, if those are needed.
    pub(super) fn bind_match(
        &mut self,
        step: &DvalMatch,
        fields: Vec<Spanned>,
    ) -> Vec<(usize, usize)> {
        let mut dimensions = Vec::new();
        for reference in &step.dimensions {
            match self.dimension(reference) {
                Some(dimension) => {
                    dimensions.extend((!dimensions.contains(&dimension)).then_some(dimension))
                }
                None => self.binder.scope.incomplete = true,
            }
        }
        // A log that nobody has declared goes to standard error.
        if let Some(name) = &step.log
            && !self.binder.logs.iter().any(|log| names::same(&log.name, name))
        {
            self.binder.logs.push(Log { name: name.value.clone(), to: None, unique: true });
        }
        let mut lineages = Vec::new();
        for &dimension in dimensions.iter().filter(|_| self.reads_lineages) {
            lineages.push((
                dimension,
                self.binder.scope.new_slot(Label::Lineage.data_type(true), Vec::new()),
            ));
        }
        let span = &step.dimensions[0].span;
        let columns: Vec<_> = dimensions
            .iter()
            .map(|&dimension| (dimension, named(self.ids_name(dimension), span)))
            .collect();
        let DvalMatch { options, remove, log, .. } = step.clone();
        let native = syntax::Match { fields, options, remove, log, ..Default::default() };
        let planned = self.binder.push_match(&native, &dimensions, |binder, _| {
            let column = |(place, (dimension, name)): (usize, &(usize, Spanned))| {
                ids_column(binder, place, *dimension, name)
            };
            columns.iter().enumerate().map(column).collect()
        });
        planned.guard = self.guard.map(|slot| ColumnRef { slot, depth: planned.table.depth });
        let lineage =
            |(place, &(_, slot))| MatchOutput { place, label: Label::Lineage, slot, extends: None };
        planned.outputs.extend(lineages.iter().enumerate().map(lineage));
        lineages
    }
}

/// Each `ADD_DVAL` for a dimension adds to the same list.
fn ids_column(binder: &mut Binder, place: usize, dimension: usize, name: &Spanned) -> MatchOutput {
    let data_type = Label::Id.data_type(true);
    let extends =
        binder.scope.own(name).filter(|&slot| binder.scope.slots[slot].data_type == data_type);
    let slot = binder.scope.new_slot(data_type, vec![dimension]);
    match extends {
        Some(_) => binder.scope.assign(name, slot, binder.diagnostics),
        None => binder.scope.add(
            name,
            slot,
            "ADD_DVAL writes a list of ids under this name",
            binder.diagnostics,
        ),
    }
    MatchOutput { place, label: Label::Id, slot, extends }
}
