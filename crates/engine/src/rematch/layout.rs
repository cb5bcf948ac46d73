//! Which columns of a stored table each match wrote, and what it read.

use std::collections::HashSet;

use siftload_core::{ColumnRef, names};
use siftload_dsl::plan::{Load, Match, Plan, Step};
use siftload_matcher::Label;

/// The matches that bear on one table. Numbers are places among its `columns`.
pub(super) struct TableLayout<'a> {
    pub columns: Vec<String>,
    pub matches: Vec<StoredMatch<'a>>,
    /// What cannot be redone, and why.
    pub gaps: Vec<String>,
}

pub(super) struct StoredMatch<'a> {
    pub step: &'a Match,
    /// `None` if the table lacks some of it, so that only the ids can be followed.
    pub input: Option<StoredInput>,
    pub outputs: Vec<StoredOutput>,
}

pub(super) struct StoredInput {
    pub text: usize,
    pub scope: Option<usize>,
    pub within: Option<usize>,
}

pub(super) struct StoredOutput {
    pub column: usize,
    pub label: Label,
    pub dimension: usize,
}

impl<'a> TableLayout<'a> {
    /// `stored` has the table's columns, each with whether it is part of a key.
    pub fn new(plan: &'a Plan, load: &Load, stored: &[(String, bool)]) -> Self {
        let fields =
            load.fields.schema.fields().iter().zip(&load.fields.columns).zip(&load.shape.columns);
        let find = |slot: usize| {
            let mut own =
                fields.clone().filter(|((_, column), input)| column.slot == slot && !input.hidden);
            own.find_map(|((field, _), _)| {
                stored.iter().find(|(name, _)| names::same(name, field.name()))
            })
        };
        let (mut columns, mut matches, mut gaps, mut derived) =
            (Vec::<String>::new(), Vec::new(), Vec::new(), HashSet::new());
        let mut place = |name: &String| {
            columns.iter().position(|own| own == name).unwrap_or_else(|| {
                columns.push(name.clone());
                columns.len() - 1
            })
        };
        for step in &plan.flow.steps {
            let step = match step {
                Step::Match(step) => step,
                Step::Transform(transform)
                    if step.reads().iter().any(|slot| derived.contains(slot)) =>
                {
                    derived.extend(transform.outputs.iter().copied());
                    gaps.extend(transform.outputs.is_empty().then(|| {
                        "no row comes or goes, although a later step tests what a match gives"
                            .into()
                    }));
                    gaps.extend(transform.outputs.iter().filter_map(|&slot| find(slot)).map(
                        |(name, _)| {
                            format!(
                                "{name} stays as it is, since a later step makes it from a match"
                            )
                        },
                    ));
                    continue;
                }
                _ => continue,
            };
            derived.extend(step.outputs.iter().map(|output| output.slot));
            let own: Vec<_> = step
                .outputs
                .iter()
                .filter_map(|output| Some((output, find(output.slot)?)))
                .collect();
            let unstored = fields.clone().filter(|((_, column), input)| {
                !input.hidden
                    && find(column.slot).is_none()
                    && step.outputs.iter().any(|output| output.slot == column.slot)
            });
            gaps.extend(unstored.filter(|_| !stored.is_empty()).map(|((field, _), _)| {
                format!("it has no column {}, and only a load adds one", field.name())
            }));
            let Some((_, (first, _))) = own.first() else { continue };
            let is_plain = step.dimensions.len() == 1
                && step.guard.is_none()
                && own.iter().all(|(output, _)| output.extends.is_none());
            let name_of = |column: ColumnRef| find(column.slot).map(|(name, _)| name);
            let optional = |column: Option<ColumnRef>| {
                column.map_or(Some(None), |column| name_of(column).map(Some))
            };
            let input = match step.fields[..] {
                [(_, text)] if is_plain => {
                    name_of(text).zip(optional(step.scope).zip(optional(step.within)))
                }
                _ => None,
            };
            if let Some((_, (key, _))) = own.iter().find(|(_, (_, is_key))| *is_key) {
                gaps.push(format!("{key} stays as it is, since rows are found by it"));
                continue;
            } else if input.is_none() {
                let read = step
                    .fields
                    .iter()
                    .map(|(name, _)| name.as_str())
                    .collect::<Vec<_>>()
                    .join(", ");
                let lack = if step.fields.iter().all(|(_, column)| name_of(*column).is_some()) {
                    format!("the scope or the ancestor of {read}")
                } else {
                    format!("{read} as it was matched")
                };
                if own.iter().all(|(output, _)| output.label != Label::Id) {
                    gaps.push(format!(
                        "{first} stays as it is, since the table has neither the id nor {lack}"
                    ));
                    continue;
                }
                gaps.push(format!("{first} only follows merges, moves and new names, since the table does not have {lack}; load the files again to correct the rest"));
            }
            let input = input.map(|(text, (scope, within))| StoredInput {
                text: place(text),
                scope: scope.map(&mut place),
                within: within.map(&mut place),
            });
            let outputs = own.iter().map(|(output, (name, _))| StoredOutput {
                column: place(name),
                label: output.label,
                dimension: step.dimensions[output.place],
            });
            matches.push(StoredMatch { step, input, outputs: outputs.collect() });
        }
        gaps.dedup();
        Self { columns, matches, gaps }
    }
}
