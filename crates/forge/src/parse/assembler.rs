//! `<RECORD_CACHE>` and `<RECORD_ASSEMBLER>`.

use crate::eval::JoinKind;
use siftload_core::Quoted;

use super::graph::linked;
use siftload_dsl::Spanned;
use siftload_dsl::dialect::Tag;

/// A source by its name, and its key.
pub(super) type JoinSide = (Spanned, Vec<String>);

/// `is_used` says that it decides which records meet, so that all of it must be understood.
fn key(tag: &Tag, is_used: bool) -> Vec<String> {
    tag.children(&["COMMENT"]).for_each(Tag::abandon);
    let part = |part: Tag| {
        if is_used {
            part.choice("TYPE", &[("PVAL", ())]);
            part.whole("MIN_VALS", 0..=1);
        }
        part.allow(&["MIN_VALS"]);
        let is_property =
            part.raw("TYPE").is_none_or(|kind| is_used || kind.eq_ignore_ascii_case("PVAL"));
        part.required_name("ID").filter(|_| is_property).map(|name| name.value)
    };
    let parts: Vec<_> = tag.children(&["KEY_DIMENSION"]).map(part).collect();
    parts.into_iter().collect::<Option<_>>().unwrap_or_default()
}

/// The key of a `<RECORD_INDEX>`, and whether it is unique.
pub(super) fn index(tag: &Tag) -> (Vec<String>, bool) {
    tag.children(&["RECORD_INDEX"])
        .map(|index| {
            let is_unique = index.flag("UNIQUE");
            (
                key(
                    &index,
                    is_unique || (tag.name() == "RECORD_CACHE" && tag.flag("COMBINE_RECORDS")),
                ),
                is_unique,
            )
        })
        .collect::<Vec<_>>()
        .pop()
        .unwrap_or_default()
}

/// What is done to its records, in order.
pub(super) fn cache(tag: &Tag, key: &[String], is_unique: bool) -> Vec<JoinKind> {
    let distinct = tag.boolean("DEDUP_COMBINED_PVALS").unwrap_or(true);
    let head = tag
        .id("MAX_RECORDS")
        .and_then(|most| most.value.try_into().ok())
        .filter(|&most| most > 0)
        .map(JoinKind::Head);
    let merging = if tag.flag("COMBINE_RECORDS") {
        Some(JoinKind::Combine { distinct })
    } else {
        is_unique.then_some(JoinKind::Unique)
    };
    if merging.is_some() && key.is_empty() {
        tag.cx.error(tag.span(), "this cache needs a <RECORD_INDEX> with a <KEY_DIMENSION>");
    }
    head.into_iter().chain(merging).collect()
}

/// The left side is that of the first `<JOIN_ENTRY>`, whatever the order of the assembler's own sources.
pub(super) fn join(tag: &Tag, sources: Vec<Spanned>) -> Option<(JoinKind, Vec<JoinSide>)> {
    let joins: Vec<_> = tag.children(&["RECORD_JOIN"]).collect();
    let [join] = &joins[..] else {
        joins.into_iter().for_each(Tag::abandon);
        tag.cx.error(tag.span(), "an assembler needs one <RECORD_JOIN>");
        return None;
    };
    join.children(&["COMMENT"]).for_each(Tag::abandon);
    let kinds = [
        ("LEFT", JoinKind::Left),
        ("INNER", JoinKind::Inner),
        ("OUTER", JoinKind::Outer),
        ("SWITCH", JoinKind::Switch),
        ("SORT_SWITCH", JoinKind::Sorted),
        ("COMBINE", JoinKind::Combine { distinct: true }),
        ("FIRST_RECORD", JoinKind::FirstSide),
        ("DISJUNCT", JoinKind::Disjunct),
    ];
    let mut joining = join.require("JOIN_TYPE").convert("JOIN_TYPE", |text| {
        let word = text.trim().to_ascii_uppercase().replace(['-', ' '], "_");
        let found = kinds.iter().find(|(name, _)| {
            [*name, name.trim_end_matches("_RECORD")].contains(&word.trim_end_matches("_JOIN"))
        });
        found.map(|(_, joining)| *joining).ok_or_else(|| {
            format!("the choices are {}_JOIN", kinds.map(|(name, _)| name).join("_JOIN, "))
        })
    });
    for setting in join.children(&["CONFIG"]) {
        let (name, is_on) = (
            setting.required_name("NAME"),
            setting.raw("VALUE").is_some_and(|value| !value.is_empty()) && setting.flag("VALUE"),
        );
        match (name.filter(|_| is_on), &mut joining) {
            (Some(name), Some(joining))
                if *name == "MULTI_SUB_RECORDS" && joining.value == JoinKind::Left =>
            {
                joining.value = JoinKind::LeftFolded
            }
            (Some(name), _) => drop(tag.cx.error(
                &name.span,
                format!("the setting {} is not supported for this join", Quoted(&name)),
            )),
            _ => {}
        }
    }
    let entry = |entry: Tag| {
        let (key, mut named) = (key(&entry, true), linked(&entry, "RECORD_SOURCE"));
        if named.len() != 1 {
            tag.cx.error(entry.span(), "a <JOIN_ENTRY> needs one <RECORD_SOURCE>");
        }
        Some((named.pop()?, key))
    };
    let mut sides: Vec<_> = join.children(&["JOIN_ENTRY"]).filter_map(entry).collect();
    let joining = joining?.value;
    for source in sources {
        match (sides.iter().any(|(name, _)| **name == *source), joining) {
            (true, _) => {}
            (false, JoinKind::Switch) => sides.push((source, Vec::new())),
            _ => drop(tag.cx.error(
                &source.span,
                format!("no <JOIN_ENTRY> says how {} is joined", Quoted(&source)),
            )),
        }
    }
    Some((joining, sides))
}
