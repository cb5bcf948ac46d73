//! `<set>`, `<filter>`, `<assert>`, `<split>`, `<explode>`, `<unpivot>`, `<rename>`, `<drop>` and `<lookup>`.

use siftload_transform::Formula;

use super::tag::Tag;
use super::{field, source};
use crate::Spanned;
use crate::syntax::{Lookup, Transform, Unpivot};

pub(super) const ELEMENTS: &[&str] =
    &["set", "filter", "assert", "split", "explode", "unpivot", "rename", "drop", "lookup"];

pub(super) fn parse(tag: &Tag) -> Option<Transform> {
    let field = || tag.required_name("field");
    Some(match tag.name() {
        // Without its value the field is still made, so that later steps are still checked.
        "set" => field()
            .zip(Some(formula(tag, "value")))
            .map(|(field, value)| Transform::Set { field, value })?,
        "filter" => Transform::Filter(formula(tag, "where")?),
        "assert" => Transform::Assert(formula(tag, "test")?),
        "split" => field()
            .zip(tag.require("by").filled("by"))
            .map(|(field, by)| Transform::Split { field, by: by.value })?,
        "explode" => field()
            .zip(tag.required_name("to-detail"))
            .map(|(field, detail)| Transform::Explode { field, detail })?,
        "unpivot" => Transform::Unpivot(unpivot(tag)?.into()),
        "rename" => field()
            .zip(tag.required_name("to"))
            .map(|(field, to)| Transform::Rename { field, to })?,
        "drop" => Transform::Drop(tag.require("fields").names("fields")?),
        _ => Transform::Lookup(lookup(tag)?.into()),
    })
}

fn formula(tag: &Tag, attribute: &'static str) -> Option<Spanned<Formula>> {
    let raw = tag.require(attribute).raw(attribute)?;
    let mut all_given = true;
    let mut parameter = |name: &str| {
        let value = tag.cx.params.value(name, &raw.span, &mut tag.cx.diagnostics.borrow_mut());
        all_given &= value.is_some();
        value
    };
    match Formula::parse(raw, &mut parameter) {
        Ok(formula) => {
            let value = tag.cx.environment.now.into_iter().fold(formula, Formula::at);
            return Some(Spanned { value, span: raw.span.clone() });
        }
        Err(error) if all_given => drop(tag.cx.error(&raw.span, error.0)),
        Err(_) => {}
    }
    None
}

fn unpivot(tag: &Tag) -> Option<Unpivot> {
    let keep = tag.require("keep").names("keep");
    let [detail, name_into, value_into] =
        ["to-detail", "name-into", "value-into"].map(|name| tag.required_name(name));
    let (format, is_typed) = field::value_format(tag, Default::default());
    Some(Unpivot {
        keep: keep?,
        detail: detail?,
        name_into: name_into?,
        value_into: value_into?,
        format: is_typed.then_some(format),
    })
}

fn lookup(tag: &Tag) -> Option<Lookup> {
    // `code=iso` is the field `code` and the table's column `iso`.
    let pair = |both: Spanned| {
        let (field, column) = both.split_once('=').unwrap_or((&both, &both));
        [field, column]
            .map(|name| Spanned { value: name.trim().to_owned(), span: both.span.clone() })
            .into()
    };
    let pairs = |attribute| {
        Some(tag.names(attribute)?.into_iter().map(pair).collect::<Vec<(Spanned, Spanned)>>())
    };
    tag.require("on");
    let (keys, fields, source) = (pairs("on"), pairs("fields"), source::parse(tag));
    let rejects_misses =
        tag.choice("unmatched", &[("null", false), ("reject", true)]).is_some_and(|choice| *choice);
    let (keys, mut source) = (keys?, source?);
    source.options.expected = keys
        .iter()
        .chain(fields.iter().flatten())
        .map(|(_, column)| column.value.clone())
        .collect();
    Some(Lookup { source, keys, fields, rejects_misses })
}
