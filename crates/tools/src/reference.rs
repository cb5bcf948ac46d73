//! How a person names a dimension or a value, and how one is named back.

use siftload::Store;
use siftload_core::{Quoted, names};
use siftload_dimensions::{Dimension, Value, split_path};
use siftload_matcher::{Matcher, Query};

/// The place of a dimension in the store.
pub(crate) fn dimension(store: &Store, name: &str) -> Result<usize, String> {
    let known = store.dimensions.iter().map(|(dimension, _)| dimension.options().name.as_str());
    known.clone().position(|other| names::same(other, name.trim())).ok_or_else(|| {
        let all: Vec<_> = known.map(|name| Quoted(name).to_string()).collect();
        format!(
            "there is no dimension {}; the pipeline has {}",
            Quoted(name),
            if all.is_empty() { "none".into() } else { all.join(", ") }
        )
    })
}

/// The values that a text could mean: `#12`, or a path, a spelling or an id.
pub(crate) fn candidates(matcher: &Matcher, text: &str) -> Vec<Value> {
    let (dimension, text) = (matcher.dimension(), text.trim());
    let by_id = |digits: &str| dimension.by_id(digits.parse().ok()?);
    // `Audio > Cables #12` is how `label` tells two of one path apart.
    let numbered = text.rsplit_once('#').and_then(|(path, id)| {
        by_id(id).filter(|&value| path.is_empty() || path.trim() == dimension.path(value))
    });
    if let Some(value) = numbered {
        return vec![value];
    }
    let mut found = at_path(dimension, text);
    if found.is_empty() {
        matcher.find(&Query { text, all: true, ..Query::default() }, &mut found);
        // A number is not a way to name the range that holds it.
        found.retain(|&value| {
            dimension.range(value).is_none()
                || dimension.compare().same(dimension.name(value), text)
        });
    }
    if found.is_empty() {
        let named = |&value: &Value| {
            dimension.survivor(value) == value
                && dimension.name_spelling(value).is_none()
                && dimension.compare().same(dimension.name(value), text)
        };
        found.extend(dimension.values().filter(named));
    }
    found.extend(by_id(text).filter(|value| !found.contains(value)));
    found
}

fn at_path(dimension: &Dimension, path: &str) -> Vec<Value> {
    let reached = split_path(path).fold(vec![None], |parents, name| {
        let mut children = Vec::new();
        parents
            .into_iter()
            .for_each(|parent| dimension.children_named(parent, name, &mut children));
        children.into_iter().map(Some).collect()
    });
    reached.into_iter().flatten().collect()
}

/// The one value that a text means.
pub(crate) fn value(matcher: &Matcher, text: &str) -> Result<Value, String> {
    let dimension = matcher.dimension();
    match candidates(matcher, text)[..] {
        [value] => Ok(value),
        [] => Err(format!("dimension {} has no value {}", dimension.options().name, Quoted(text))),
        ref several => {
            let listed: Vec<_> =
                several.iter().take(5).map(|&value| describe(dimension, value)).collect();
            Err(format!(
                "{} could be {}; give its path, or # and its id",
                Quoted(text),
                listed.join(" or ")
            ))
        }
    }
}

/// A text that means this value and no other.
pub(crate) fn label(matcher: &Matcher, value: Value) -> String {
    let (dimension, path) = (matcher.dimension(), matcher.dimension().path(value));
    let is_clear =
        at_path(dimension, &path) == [value] && !path.contains('#') && path.parse::<i64>().is_err();
    if is_clear { path } else { format!("{path} #{}", dimension.id(value)) }
}

/// A value in a message.
pub(crate) fn describe(dimension: &Dimension, value: Value) -> String {
    format!("{} (id {})", Quoted(&dimension.path(value)), dimension.id(value))
}
