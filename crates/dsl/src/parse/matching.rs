//! `<match>`.

use siftload_matcher::{Label, MatchOptions, Unmatched};

use super::tag::Tag;
use crate::Spanned;
use crate::plan::MatchLimits;
use crate::syntax::Match;

/// The most levels of first letters that new values can be sorted under.
pub const MAX_SIFT_DEPTH: usize = 16;

const UNMATCHED: [(&str, Unmatched); 6] = [
    ("log", Unmatched::Log),
    ("ignore", Unmatched::Ignore),
    ("reject", Unmatched::Reject),
    ("generate", Unmatched::Generate),
    ("synonym", Unmatched::Synonym),
    ("ancestor", Unmatched::Ancestor),
];

pub(super) fn parse(tag: Tag) -> Option<Match> {
    let unmatched = tag.choice("unmatched", &UNMATCHED);
    let options = MatchOptions {
        split: tag.filled("split").map(|split| split.value),
        multiple: tag.flag("multiple"),
        unmatched: unmatched.as_ref().map(|unmatched| unmatched.value).unwrap_or_default(),
        match_empty: tag.flag("match-empty"),
        path_separator: tag.filled("path-separator").map(|separator| separator.value),
        sift_depth: tag.whole("sift-depth", 0..=MAX_SIFT_DEPTH).map_or(0, |depth| depth.value),
        scan: tag.flag("scan"),
        accept_similar: tag.convert("accept-similar", confidence).map(|least| least.value),
        ..MatchOptions::default()
    };
    if unmatched.is_some() || tag.raw("unmatched").is_none() {
        refuse_contradictions(&tag, &options);
    }
    let (field, dimension) = (tag.required_name("field"), tag.required_name("dimension"));
    let (scope, within, remove, log) =
        (tag.name_in("scope"), tag.name_in("within"), tag.flag("remove"), tag.name_in("log"));
    let limit = |name| tag.convert(name, str::parse).map(|limit| limit.value);
    let limits =
        MatchLimits { unmatched: limit("max-unmatched"), generated: limit("max-generated") };
    let labels = [
        (Label::Id, "into"),
        (Label::Name, "name-into"),
        (Label::Path, "path-into"),
        (Label::Code, "code-into"),
        (Label::Ancestors, "ancestors-into"),
        (Label::Confidence, "confidence-into"),
    ];
    let mut into: Vec<_> = labels
        .into_iter()
        .filter_map(|(label, attribute)| Some((label, tag.name_in(attribute)?)))
        .collect();
    let (field, dimension) = (field?, dimension?);
    if tag.raw("into").is_none() {
        into.insert(
            0,
            (Label::Id, Spanned { value: format!("{}_id", *field), span: field.span.clone() }),
        );
    }
    Some(Match {
        fields: vec![field],
        dimension,
        options,
        into,
        scope,
        within,
        remove,
        limits,
        log,
        shown: Vec::new(),
    })
}

fn confidence(text: &str) -> Result<u8, String> {
    let percent = text.trim().strip_suffix('%').and_then(|number| number.trim().parse().ok());
    percent
        .filter(|percent| (1..=99).contains(percent))
        .ok_or_else(|| r#"write a whole percentage from 1 to 99, as in "90%""#.into())
}

fn refuse_contradictions(tag: &Tag, options: &MatchOptions) {
    let (grows, paths) = (options.unmatched.grows(), options.path_separator.is_some());
    let contradictions = [
        (
            "match-empty",
            options.match_empty && options.unmatched != Unmatched::Generate,
            r#"needs unmatched="generate""#,
        ),
        (
            "sift-depth",
            options.sift_depth > 0 && !grows,
            r#"sorts new values, so it needs unmatched="generate""#,
        ),
        (
            "sift-depth",
            options.sift_depth > 0 && paths,
            "cannot stand beside path-separator: both say where a new value goes",
        ),
        (
            "scan",
            options.scan && grows,
            "cannot add to a dimension, since a whole sentence would become a value",
        ),
        (
            "scan",
            options.scan && paths,
            "cannot stand beside path-separator: the text is either prose or a path",
        ),
        (
            "split",
            paths && options.split == options.path_separator,
            "cannot be the path-separator too",
        ),
        ("accept-similar", options.scan, "cannot stand beside scan, which finds only spellings"),
        (
            "accept-similar",
            options.unmatched == Unmatched::Synonym,
            r#"cannot stand beside unmatched="synonym": both say what an unknown text means"#,
        ),
        (
            "scan",
            options.scan && options.unmatched == Unmatched::Ancestor,
            "reads prose, which has no ancestors",
        ),
        ("max-generated", !grows, r#"needs unmatched="generate" or "synonym""#),
        (
            "log",
            options.unmatched == Unmatched::Ignore,
            r#"would stay empty with unmatched="ignore""#,
        ),
    ];
    for (attribute, _, why) in contradictions.into_iter().filter(|&(_, holds, _)| holds) {
        tag.refuse(attribute, why);
    }
}
