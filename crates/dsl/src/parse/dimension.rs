//! `<dimension>` and its inline values.

use siftload_dimensions::{
    Compare, Declaration, Declarations, DimensionOptions, ParentRef, Range, TABLE_COLUMNS, Value,
};

use super::tag::Tag;
use super::{flow, source};
use crate::Span;
use crate::syntax::{Dimension, Flow, Values};

pub(super) fn parse(tag: Tag) -> Option<Dimension> {
    let name = tag.required_name("name");
    let defaults = DimensionOptions::new(name.as_ref().map_or("", |name| name));
    let options = DimensionOptions {
        number: tag.id("id").map(|id| id.value),
        first_id: tag.id("first-id").map_or(defaults.first_id, |id| id.value),
        compare: tag
            .choice("compare", &[("loose", Compare::Loose), ("exact", Compare::Exact)])
            .map_or(defaults.compare, |compare| compare.value),
        text_bounds: tag
            .choice("bounds", &[("auto", false), ("text", true)])
            .is_some_and(|choice| *choice),
        ..defaults
    };
    let mut inline =
        InlineValues { declarations: Declarations::new(options.clone()), spans: Vec::new() };
    inline.add_children(&tag, None);
    // The first columns are enough to know the header by, and are unlikely as values.
    let expected = &TABLE_COLUMNS[..7];
    let own_flow = flow::parse(&tag, &[], expected);
    let has_flow = !own_flow.sources.is_empty() || !own_flow.steps.is_empty();
    let values = match (tag.raw("from").is_some(), has_flow, !inline.spans.is_empty()) {
        (true, false, false) => match tag.text("from") {
            Some(from) if let Some(format) = tag.cx.environment.dimension_format(from.as_ref()) => {
                tag.path("from").map(|path| Values::File(path.value, format))
            }
            _ => source::file(&tag, None).map(|source| {
                let mut flow = Flow { sources: vec![source], ..Flow::default() };
                flow.expect(expected);
                Values::Table(flow)
            }),
        },
        (false, true, false) => Some(Values::Table(own_flow)),
        (false, false, _) => match inline.declarations.check() {
            Ok(checked) => Some(Values::Inline(checked.into(), inline.spans)),
            Err(problems) => {
                problems.0.into_iter().for_each(|problem| {
                    drop(tag.cx.error(&inline.spans[problem.value.index()], problem.reason))
                });
                None
            }
        },
        _ => {
            tag.cx.error(tag.span(), "a dimension takes its values from one place: from, a <source> with steps, or <value> elements");
            None
        }
    };
    Some(Dimension { options, span: name?.span, values })
}

struct InlineValues {
    declarations: Declarations,
    spans: Vec<Span>,
}

impl InlineValues {
    fn add_children(&mut self, parent_tag: &Tag, parent: Option<Value>) {
        for tag in parent_tag.children(&["value"]) {
            let ends = Range::ENDS.map(|end| tag.filled(end));
            let range = Range::from_ends(
                [0, 1, 2, 3].map(|end| ends[end].as_ref().map(|bound| bound.as_str())),
                Default::default(),
            );
            let (name, code) = (tag.require("name").text("name"), tag.name_in("code"));
            let value = self.declarations.add(Declaration {
                id: tag.id("id").map(|id| id.value),
                name: name.as_ref().map_or("", |name| name),
                name_is_label: false,
                code: code.as_ref().map(|code| code.as_str()),
                parent: parent.map(ParentRef::Value),
                range: range.unwrap_or_else(|reason| {
                    tag.cx.error(tag.span(), reason);
                    None
                }),
                sift: tag.flag("sift"),
            });
            self.spans.push(tag.span().clone());
            for mut child in tag.children(&["synonym"]) {
                match (child.content().trim(), child.name_in("scope")) {
                    ("", _) => drop(tag.cx.error(
                        child.span(),
                        "a <synonym> holds its text, as in <synonym>Acme Corp</synonym>",
                    )),
                    (text, scope) => self.declarations.add_synonym(
                        value,
                        text,
                        scope.as_ref().map(|scope| scope.as_str()),
                    ),
                }
            }
            for mut child in tag.children(&["property"]) {
                let (content, text) = (child.content().trim(), child.text("value"));
                if let Some(name) = child.required_name("name") {
                    self.declarations.add_property(
                        value,
                        &name,
                        text.as_ref().map_or(content, |text| text),
                    );
                }
            }
            self.add_children(&tag, Some(value));
        }
    }
}
