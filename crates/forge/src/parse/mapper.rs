//! `<PROP_MAPPER>`.

use siftload_matcher::Unmatched;

use crate::syntax::{Mapper, Mapping, MappingTarget};
use siftload_dsl::dialect::Tag;

/// Developer Studio writes 0 for no limit of its own.
fn length(tag: &Tag, name: &'static str) -> Option<usize> {
    tag.whole(name, 0..=usize::MAX).map(|length| length.value).filter(|&length| length > 0)
}

pub(super) fn parse(tag: &Tag) -> Mapper {
    let modes = [
        ("NORMAL", Unmatched::Ignore),
        ("MUST_MATCH", Unmatched::Log),
        ("AUTO_GEN", Unmatched::Generate),
    ];
    let mut mappings: Vec<Mapping> = Vec::new();
    for child in tag.children(&["PROP_MAPPING_PROP", "PROP_MAPPING_DIM", "PROP_MAPPING_NONE"]) {
        child.children(&["COMMENT"]).for_each(Tag::abandon);
        let target = match child.name() {
            "PROP_MAPPING_PROP" => Some(MappingTarget::Property),
            "PROP_MAPPING_DIM" => Some(MappingTarget::Dimension(
                child.choice("MATCH_MODE", &modes).map_or(Unmatched::Ignore, |mode| *mode),
            )),
            _ => None,
        };
        let (target, max_length) = (
            target.and_then(|target| Some((target, child.required_name("TARGET_NAME")?))),
            length(&child, "MAX_LENGTH"),
        );
        child.allow(&["TARGET_NAME", "MATCH_MODE"]);
        let Some(property) = child.required_name("PROP_NAME") else { continue };
        let plain = |target: &Option<(MappingTarget, siftload_dsl::Spanned)>| {
            target.as_ref().map(|(kind, name)| (*kind, name.value.clone()))
        };
        if !mappings
            .iter()
            .any(|other| other.property == *property && plain(&other.target) == plain(&target))
        {
            mappings.push(Mapping { property: property.value, target, max_length });
        }
    }
    let defaults = [
        ("NONE", None),
        ("PROP", Some(MappingTarget::Property)),
        ("DIM", Some(MappingTarget::Dimension(Unmatched::Generate))),
    ];
    Mapper {
        mappings,
        is_implicit: tag.boolean("IMPLICIT_MAPPING").unwrap_or(true),
        default: tag.choice("DEFAULT_MAP_MODE", &defaults).and_then(|choice| *choice),
        max_length: length(tag, "DEFAULT_MAX_LENGTH"),
    }
}
