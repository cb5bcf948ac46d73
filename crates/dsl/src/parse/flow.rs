//! Sources and the steps below them.

use std::collections::HashSet;

use siftload_core::names;

use super::tag::Tag;
use super::{forge, matching, output, source, transform};
use crate::syntax::{Action, Flow, Step};

/// Parses the children of `parent`: sources, transforms, and the steps named in `more`. `expected`
/// names columns that are used after the last step.
pub(super) fn parse(parent: &Tag, more: &[&'static str], expected: &[&str]) -> Flow {
    let mut flow = Flow::default();
    for tag in parent.children(&[&["source"], transform::ELEMENTS, more].concat()) {
        if tag.name() == "source" {
            if flow.steps.iter().any(Step::needs_records) {
                tag.cx.error(
                    tag.span(),
                    "a <source> must stand above the steps, since all records take all of them",
                );
            }
            let source = source::parse(&tag);
            flow.incomplete |= source.is_none();
            flow.sources.extend(source);
            continue;
        }
        let (detail, makes_fields) =
            (tag.name_in("detail"), !matches!(tag.name(), "load" | "filter" | "assert" | "drop"));
        let actions = match tag.name() {
            "load" => output::load(tag).map(|action| vec![action]),
            "match" => matching::parse(tag).map(|step| vec![Action::Match(step.into())]),
            "EXPRESSION" => forge::parse(tag).map(|own| vec![Action::Forge(own)]),
            _ => transform::parse(&tag).map(|step| vec![Action::Transform(step)]),
        };
        flow.incomplete |= actions.is_none() && makes_fields;
        flow.steps.extend(
            actions.into_iter().flatten().map(|action| Step { detail: detail.clone(), action }),
        );
    }
    flow.incomplete |= parent.has_unknown_child();
    flow.reads_lineages = parent.cx.reads_lineages.get();
    flow.expect(expected);
    flow
}

impl Flow {
    /// Tells each source the fields that are read before any step makes them.
    pub(super) fn expect(&mut self, at_the_end: &[&str]) {
        let (mut made, mut expected) = (HashSet::new(), Vec::new());
        for (reads, writes) in
            self.steps.iter().map(Step::fields).chain([(at_the_end.to_vec(), Vec::new())])
        {
            expected.extend(reads.into_iter().filter(|name| !made.contains(&names::key(name))));
            made.extend(writes.into_iter().map(names::key));
        }
        for options in self.sources.iter_mut().map(|source| &mut source.options) {
            let undeclared = expected
                .iter()
                .filter(|name| !options.fields.iter().any(|field| names::same(&field.name, name)));
            options.expected = undeclared.map(|&name| name.to_owned()).collect();
        }
    }
}
