//! Forge expressions: `VOID ADD_DVAL` around `DVAL MATCH` around `PROPERTY IDENTITY`.

use siftload_core::Quoted;
use siftload_matcher::{MatchOptions, Unmatched};

use super::matching::MAX_SIFT_DEPTH;
use super::tag::Tag;
use crate::syntax::{Action, DimensionRef, Match};
use crate::{Span, Spanned};

const MATCH_NODES: [&str; 10] = [
    "DIMENSION_ID",
    "DIMENSION_NAME",
    "AUTO_GEN",
    "DEFAULT_SIFT_HIER_DEPTH",
    "LOG",
    "MATCH_EMPTY_PROPS",
    "MUST_MATCH",
    "REMOVE_PROP",
    "SIFT_MATCH",
    "SYN_MATCH",
];

pub(super) fn parse(tag: Tag) -> Option<Vec<Action>> {
    let tag = expression(tag, "VOID ADD_DVAL")?;
    let matches: Vec<_> =
        operands(&tag, "DVAL MATCH").into_iter().map(|child| dval_match(&child?)).collect();
    matches.into_iter().map(|step| Some(Action::Match(step?.into()))).collect()
}

/// The tag, if it is the expression that belongs here.
fn expression<'a>(tag: Tag<'a>, wanted: &str) -> Option<Tag<'a>> {
    // Developer Studio writes these on every expression.
    let _ = (tag.raw("LABEL"), tag.raw("URL"));
    tag.children(&["COMMENT"]).for_each(Tag::abandon);
    if let (Some(kind), Some(name)) = (tag.required_name("TYPE"), tag.required_name("NAME")) {
        let found = format!("{} {}", *kind, *name);
        if found.eq_ignore_ascii_case(wanted) {
            return Some(tag);
        }
        tag.cx
            .error(&name.span, format!("the expression {} cannot run here", Quoted(&found)))
            .help(format!("this place takes {wanted}"));
    }
    tag.abandon();
    None
}

/// The child expressions, of which there must be one at least. `None` stands for one that is wrong.
fn operands<'a>(parent: &Tag<'a>, wanted: &str) -> Vec<Option<Tag<'a>>> {
    let operands: Vec<_> =
        parent.children(&["EXPRESSION"]).map(|child| expression(child, wanted)).collect();
    if operands.is_empty() {
        parent.cx.error(parent.span(), format!("this expression needs a {wanted} inside it"));
        return vec![None];
    }
    operands
}

/// The `EXPRNODE`s, each with its name.
fn nodes<'a>(parent: &Tag<'a>, names: &[&'static str]) -> Vec<(&'static str, Tag<'a>)> {
    let choices: Vec<_> = names.iter().map(|&name| (name, name)).collect();
    let named = |node: Tag<'a>| {
        node.raw("VALUE");
        Some((node.require("NAME").choice("NAME", &choices)?.value, node))
    };
    parent.children(&["EXPRNODE"]).filter_map(named).collect()
}

fn dval_match(tag: &Tag) -> Option<Match> {
    let mut settings = nodes(tag, &MATCH_NODES);
    let mut fields = Vec::new();
    for identity in operands(tag, "PROPERTY IDENTITY") {
        // Oracle's own example puts LOG in here.
        let (names, logs): (Vec<_>, Vec<_>) = identity
            .iter()
            .flat_map(|identity| nodes(identity, &["PROP_NAME", "LOG"]))
            .partition(|(name, _)| *name == "PROP_NAME");
        settings.extend(logs);
        if let (Some(identity), false) = (&identity, names.len() == 1) {
            tag.cx.error(identity.span(), "PROPERTY IDENTITY needs one PROP_NAME");
        }
        fields.push(names.first().and_then(|(_, node)| node.required_name("VALUE")));
    }
    let dimension = |(name, node): &(&str, Tag)| match *name {
        "DIMENSION_ID" => Some(
            node.require("VALUE")
                .id("VALUE")
                .map(|id| Spanned { value: DimensionRef::ForgeId(id.value), span: id.span }),
        ),
        "DIMENSION_NAME" => Some(
            node.required_name("VALUE")
                .map(|name| Spanned { value: DimensionRef::Name(name.value), span: name.span }),
        ),
        _ => None,
    };
    let dimensions: Vec<_> = settings.iter().filter_map(dimension).collect();
    if dimensions.is_empty() {
        tag.cx.error(tag.span(), "DVAL MATCH needs a DIMENSION_ID");
    }
    let settings = Settings(settings);
    let log = settings.node("LOG").and_then(|node| node.name_in("VALUE"));
    let (options, remove) = (settings.options(tag), settings.on("REMOVE_PROP").is_some());
    let dimensions: Vec<_> =
        dimensions.into_iter().collect::<Option<_>>().filter(|all: &Vec<_>| !all.is_empty())?;
    Some(Match {
        fields: fields.into_iter().collect::<Option<_>>()?,
        dimensions,
        options,
        into: None,
        scope: None,
        within: None,
        remove,
        log,
    })
}

struct Settings<'a>(Vec<(&'static str, Tag<'a>)>);

impl<'a> Settings<'a> {
    /// Developer Studio writes an empty value for a setting that is not in use.
    fn node(&self, name: &str) -> Option<&Tag<'a>> {
        let value = |node: &Tag| node.raw("VALUE").map(|value| value.to_ascii_uppercase());
        let mut nodes = self
            .0
            .iter()
            .filter(|(other, node)| *other == name && value(node).as_deref() != Some(""))
            .map(|(_, node)| node);
        let first = nodes.next()?;
        for other in nodes.filter(|other| value(other) != value(first)) {
            other.cx.error(other.span(), format!("{name} is set twice, to different values"));
        }
        Some(first)
    }

    fn switch(&self, name: &str) -> Option<(bool, &Span)> {
        self.node(name).map(|node| (node.boolean("VALUE").unwrap_or(true), node.span()))
    }

    fn on(&self, name: &str) -> Option<&Span> {
        self.switch(name).and_then(|(on, span)| on.then_some(span))
    }

    fn options(&self, tag: &Tag) -> MatchOptions {
        let cx = tag.cx;
        let auto_gen = self.switch("AUTO_GEN").is_none_or(|(on, _)| on);
        let (sift, must, synonym) =
            (self.on("SIFT_MATCH"), self.on("MUST_MATCH"), self.on("SYN_MATCH"));
        let generates = auto_gen || sift.is_some();
        let turn_off =
            r#"AUTO_GEN is on unless <EXPRNODE NAME="AUTO_GEN" VALUE="FALSE"/> turns it off"#;
        match (synonym, must) {
            (Some(span), _) if auto_gen => drop(cx.error(span, "SYN_MATCH cannot be used while AUTO_GEN is on").help(turn_off)),
            (Some(span), _) if generates => drop(cx.error(span, "SYN_MATCH cannot be used with SIFT_MATCH")),
            (None, Some(span)) if generates => drop(cx.warning(span, "MUST_MATCH does nothing while AUTO_GEN or SIFT_MATCH is on: every value matches").help(turn_off)),
            _ => {}
        }
        if let Some(span) = sift.filter(|_| !auto_gen) {
            cx.warning(span, "SIFT_MATCH generates values, although AUTO_GEN is FALSE");
        }
        let unmatched = match (generates, synonym, must) {
            (true, ..) => Unmatched::Generate,
            (_, Some(_), _) => Unmatched::Synonym,
            (_, _, Some(_)) => Unmatched::Log,
            _ => Unmatched::Ignore,
        };
        let empty = self.on("MATCH_EMPTY_PROPS");
        if let Some(span) = empty.filter(|_| !generates) {
            cx.warning(span, "MATCH_EMPTY_PROPS does nothing while AUTO_GEN is off");
        }
        let depth = self
            .node("DEFAULT_SIFT_HIER_DEPTH")
            .and_then(|node| node.require("VALUE").whole("VALUE", 0..=MAX_SIFT_DEPTH));
        if let Some(depth) = depth.as_ref().filter(|depth| depth.value > 0 && !unmatched.grows()) {
            cx.warning(&depth.span, "DEFAULT_SIFT_HIER_DEPTH does nothing while AUTO_GEN is off");
        }
        MatchOptions {
            multiple: true,
            unmatched,
            match_empty: empty.is_some() && generates,
            sift_depth: depth.map_or(0, |depth| depth.value),
            ..MatchOptions::default()
        }
    }
}
