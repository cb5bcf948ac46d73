//! Sources and the steps below them.

use std::collections::HashSet;

use siftload_core::names;

use super::tag::Tag;
use super::{forge, matching, output, source};
use crate::syntax::{Flow, Step};

pub(super) const ALL_STEPS: &[&str] = &["match", "EXPRESSION", "load"];
/// The steps that a dimension's own table may take.
pub(super) const TABLE_STEPS: &[&str] = &[];

/// Parses the children of `parent`. `expected` names columns that are used after the last step.
pub(super) fn parse(parent: &Tag, steps: &[&'static str], expected: &[&str]) -> Flow {
    let mut flow = Flow::default();
    for tag in parent.children(&[&["source"], steps].concat()) {
        let steps = match tag.name() {
            "source" => {
                if flow
                    .steps
                    .iter()
                    .any(|step| !matches!(step, Step::Load(load) if load.dimension.is_some()))
                {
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
            "load" => Some(Vec::from_iter(output::load(tag).map(Step::Load))),
            "match" => matching::parse(tag).map(|step| vec![Step::Match(step.into())]),
            _ => forge::parse(tag),
        };
        flow.incomplete |= steps.is_none();
        flow.steps.extend(steps.into_iter().flatten());
    }
    flow.incomplete |= parent.has_unknown_child();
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
