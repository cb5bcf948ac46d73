//! `dim explain`: which rule matched, or why none did.

use siftload::Store;
use siftload_core::Quoted;
use siftload_dimensions::{Compare, Dimension, ReviewStatus, SimilarChoice, Spelling, Value};
use siftload_matcher::{Matcher, Outcome, Query, Suggester};

use crate::ToolError;
use crate::reference::{self, describe};

/// Lines of one kind past this many are left out.
const SHOWN: usize = 20;

/// A text, and the options of the match that would see it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Question<'a> {
    /// The text that is to be explained.
    pub text: &'a str,
    /// The scope of the record that the text is from.
    pub scope: Option<&'a str>,
    /// The ancestor that the text's record has.
    pub within: Option<&'a str>,
    /// What divides it, if it is a path.
    pub path_separator: Option<&'a str>,
    /// It is free text.
    pub scan: bool,
}

/// The answer, line by line.
///
/// # Errors
///
/// Fails if a name is not that of a dimension or a value, or if the request cannot be carried out.
pub fn explain(
    store: &Store,
    dimension: &str,
    question: Question,
) -> Result<Vec<String>, ToolError> {
    let matcher = Matcher::new(
        store.dimensions[reference::dimension(store, dimension).map_err(ToolError::Request)?]
            .0
            .clone(),
    );
    let (dimension, Question { text, scope, path_separator, scan, .. }) =
        (matcher.dimension(), question);
    let within = question
        .within
        .map(|name| reference::value(&matcher, name))
        .transpose()
        .map_err(ToolError::Request)?;
    let (query, mut found) =
        (Query { text, scope, within, path_separator, scan, ..Query::default() }, Vec::new());
    let outcome = matcher.find(&query, &mut found);
    if found.len() > 1 || outcome == Outcome::Outside {
        matcher.find(
            &Query { all: true, within: within.filter(|_| !found.is_empty()), ..query },
            &mut found,
        );
    }
    let verdict = match (outcome, &found[..]) {
        (Outcome::Matched, &[value]) => format!("matches {}", describe(dimension, value)),
        (Outcome::Matched, several) => {
            format!("is ambiguous: a list takes all {} values, and a single id none", several.len())
        }
        (Outcome::Outside, _) => "matches nothing under that ancestor".into(),
        (Outcome::Ignored, _) => "is ignored, as a review decided".into(),
        (Outcome::NoMatch, _) => format!("matches nothing in {}", dimension.options().name),
    };
    let mut lines = vec![format!("{} {verdict}", Quoted(text))];
    let alone = outcome == Outcome::Matched && found.len() == 1;
    lines.extend(found.iter().take(SHOWN).map(|&value| {
        let which = if alone { String::new() } else { format!("{} ", describe(dimension, value)) };
        format!("  {which}by {}", rule(&matcher, &query, value))
    }));
    let losers = matcher
        .spellings_like(text)
        .filter(|spelling| !found.contains(&spelling.value))
        .take(SHOWN);
    lines.extend(losers.map(|spelling| {
        format!(
            "  not {}, in spite of {}",
            describe(dimension, spelling.value),
            spelled(dimension, &spelling, text)
        )
    }));
    if outcome == Outcome::NoMatch {
        lines.extend(near_misses(dimension, &query).into_iter().map(|line| format!("  {line}")));
    }
    Ok(lines)
}

fn rule(matcher: &Matcher, query: &Query, value: Value) -> String {
    let dimension = matcher.dimension();
    let applies = |spelling: &Spelling| {
        spelling.value == value
            && spelling.scope.is_none_or(|text| {
                query.scope.is_some_and(|scope| Compare::Loose.same(text, scope))
            })
    };
    let best = matcher
        .spellings_like(query.text)
        .filter(applies)
        .max_by_key(|spelling| (spelling.scope.is_some(), spelling.text == query.text));
    match (best, dimension.range(value)) {
        _ if dimension.code(value) == Some(query.text.trim()) => "its code".into(),
        (Some(spelling), _) => spelled(dimension, &spelling, query.text),
        _ if query.scan => "a spelling that stands in the text as whole words".into(),
        (_, Some(range)) => format!("its range ({range})"),
        _ => "its path".into(),
    }
}

fn spelled(dimension: &Dimension, spelling: &Spelling, text: &str) -> String {
    let is_name = spelling.text == dimension.name(spelling.value) && spelling.scope.is_none();
    let kind = match (is_name, spelling.standing) {
        (true, ReviewStatus::Generated) => "generated name",
        (true, _) => "name",
        (false, ReviewStatus::Declared) => "synonym",
        (false, ReviewStatus::Reviewed) => "reviewed synonym",
        (false, ReviewStatus::Generated) => "learned synonym",
    };
    let scope =
        spelling.scope.map(|scope| format!(" for the scope {}", Quoted(scope))).unwrap_or_default();
    let how = if spelling.text == text { "spelled exactly" } else { "compared loosely" };
    format!("its {kind} {}{scope}, {how}", Quoted(spelling.text))
}

fn near_misses(dimension: &Dimension, query: &Query) -> Vec<String> {
    let (mut lines, text) = (Vec::new(), query.text);
    lines.extend(
        dimension.similar_choice(text, query.within.map(|value| dimension.id(value))).map(
            |choice| match choice {
                SimilarChoice::Taken(value, percent) => format!(
                    "accept-similar has taken it for {}, at {percent}%",
                    describe(dimension, value)
                ),
                SimilarChoice::Refused => {
                    "accept-similar leaves it alone, since its choice was taken back".into()
                }
            },
        ),
    );
    for value in dimension.values() {
        let alike = |other: &str| Compare::Loose.same(other, text);
        if dimension.code(value).is_some_and(alike) {
            lines.push(format!(
                "{} has such a code, but a code must match exactly",
                describe(dimension, value)
            ));
        } else if dimension.name_spelling(value).is_none() && alike(dimension.name(value)) {
            lines.push(format!(
                "{} has that name, but only for display",
                describe(dimension, value)
            ));
        }
    }
    let loosely = dimension.spellings().filter(|spelling| {
        dimension.compare() == Compare::Exact
            && spelling.text != text
            && Compare::Loose.same(spelling.text, text)
    });
    lines.extend(loosely.map(|spelling| {
        format!(r#"{} would match, but the dimension has compare="exact""#, Quoted(spelling.text))
    }));
    if !dimension.intervals().is_empty() {
        lines.push(match dimension.scale().position(text, dimension.compare()) {
            Some(_) => "no range holds it".into(),
            None => format!("the ranges are over {}, and it cannot be read so", dimension.scale()),
        });
    }
    lines.truncate(SHOWN);
    let similar = Suggester::new(dimension).suggest(dimension, &[*query], 3).concat();
    lines.extend(
        similar.into_iter().map(|one| {
            format!("perhaps {}, at {}%", describe(dimension, one.value), one.confidence)
        }),
    );
    if lines.is_empty() {
        lines.push("no name, synonym, code or path is spelled so, and none is close".into());
    }
    lines
}
