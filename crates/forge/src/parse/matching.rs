//! `DVAL MATCH`.

use siftload_matcher::{MatchOptions, Unmatched};

use super::expression::{ANY, operands};
use super::node::Nodes;
use crate::syntax::DvalMatch;
use crate::syntax::Statement;
use siftload_dsl::dialect::MAX_SIFT_DEPTH;
use siftload_dsl::dialect::Tag;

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

pub(super) fn dval_match(tag: &Tag) -> Option<Statement> {
    let (nodes, inputs) = (Nodes::new(tag, &MATCH_NODES), operands(tag, ANY));
    let (dimensions, options, remove) =
        (nodes.dimensions(), nodes.options(tag), nodes.on("REMOVE_PROP").is_some());
    let log = nodes.node("LOG").and_then(|node| node.name_in("VALUE"));
    let log = log.or_else(|| inputs.iter().flatten().find_map(|input| input.log.clone()));
    let step = DvalMatch { dimensions: dimensions?, options, remove, log };
    Some(Statement::Match(step.into(), inputs?.into_iter().map(|input| input.expression).collect()))
}

impl Nodes<'_> {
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
