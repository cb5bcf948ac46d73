//! Binds `PROP_MAPPER`.

use std::sync::Arc;

use crate::eval::ForgeFunction;
use siftload_matcher::{MatchOptions, Unmatched};

use super::HIDDEN;
use super::Lowering;
use super::statement::named;
use super::term::BoundTerm;
use crate::syntax::{DimensionRef, DvalMatch};
use crate::syntax::{Mapper, Mapping, MappingTarget};
use siftload_dsl::Spanned;

const MAX_VALUE_LENGTH: usize = 255;

impl Lowering<'_, '_> {
    /// Returns the properties that it maps to.
    pub(super) fn bind_mapper(&mut self, mapper: &Spanned<Mapper>) -> Vec<String> {
        let unmapped = self
            .properties()
            .into_iter()
            .filter(|name| !mapper.mappings.iter().any(|mapping| mapping.property == *name));
        let implied: Vec<_> = unmapped.filter_map(|name| self.implied(mapper, name)).collect();
        // Every mapping reads the record as it came, whatever the others give it.
        let mut copies: Vec<(&Spanned, Vec<BoundTerm>)> = Vec::new();
        for Mapping { property, target, max_length } in mapper.mappings.iter().chain(&implied) {
            let Some((kind, target)) = target else { continue };
            let limit = max_length
                .or(mapper.max_length)
                .or((*kind != MappingTarget::Property).then_some(MAX_VALUE_LENGTH));
            let mut values = self.values(property);
            if let Some(limit) = limit.filter(|_| values.most > 0) {
                let gives = values.gives();
                let slot = self.compute_term(
                    property,
                    BoundTerm::apply(ForgeFunction::Short(limit, Arc::default()), [values]).term,
                    gives,
                );
                values = self.slot(slot);
            }
            match *kind {
                MappingTarget::Dimension(unmatched) => {
                    self.map_to_dimension(property, values, target, unmatched)
                }
                MappingTarget::Property => {
                    let place = copies
                        .iter()
                        .position(|(name, _)| name.value == **target)
                        .unwrap_or(copies.len());
                    let is_mapped_to_itself = |mapping: &Mapping| {
                        mapping.property == **target
                            && matches!(&mapping.target, Some((MappingTarget::Property, to)) if to.value == **target)
                    };
                    let kept = (!mapper.mappings.iter().chain(&implied).any(is_mapped_to_itself))
                        .then(|| self.values(target));
                    copies.extend(
                        (place == copies.len())
                            .then(|| (target, kept.into_iter().collect::<Vec<_>>())),
                    );
                    copies[place].1.push(values);
                }
            }
        }
        copies
            .into_iter()
            .map(|(name, values)| {
                self.set(name, BoundTerm::all(values));
                name.value.clone()
            })
            .collect()
    }

    fn implied(&mut self, mapper: &Spanned<Mapper>, name: String) -> Option<Mapping> {
        let known = self.binder.dimensions.iter().map(|(declared, _)| &declared.options.name);
        let is_declared = known.clone().any(|text| *text == name)
            && !self.binder.discovered.wanted_dimensions.contains(&name);
        let kind = if mapper.is_implicit && is_declared {
            MappingTarget::Dimension(Unmatched::Ignore)
        } else {
            mapper.default?
        };
        if kind != MappingTarget::Property
            && !known.into_iter().any(|other| siftload_core::names::same(other, &name))
        {
            let wanted = &mut self.binder.discovered.wanted_dimensions;
            wanted.extend((!wanted.contains(&name)).then_some(name));
            return None;
        }
        Some(Mapping {
            target: Some((kind, named(&name, &mapper.span))),
            property: name,
            max_length: None,
        })
    }

    fn map_to_dimension(
        &mut self,
        property: &str,
        values: BoundTerm,
        target: &Spanned,
        unmatched: Unmatched,
    ) {
        let name = named(format!("{HIDDEN}{property}"), &target.span);
        self.set(&name, values);
        let dimensions = vec![Spanned {
            value: DimensionRef::Name(target.value.clone()),
            span: target.span.clone(),
        }];
        let (fields, options) = (
            self.binder.scope.own(&name).map(|_| name).into_iter().collect::<Vec<_>>(),
            MatchOptions { multiple: true, unmatched, ..MatchOptions::default() },
        );
        self.match_fields(&DvalMatch { dimensions, options, remove: true, log: None }, fields);
    }
}
