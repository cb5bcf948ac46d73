//! Sources and the steps below them.

use std::collections::HashSet;

use siftload_core::names;
use siftload_loader::{Address, LoadOptions, Mode};

use super::tag::Tag;
use super::{matching, output, source, transform};
use crate::Spanned;
use crate::syntax::{Action, Flow, Source, Step};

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
            let source =
                if more.contains(&"load") { source::of_records(&tag) } else { source::parse(&tag) };
            flow.incomplete |= source.is_none();
            flow.sources.extend(source);
            continue;
        }
        let (detail, makes_fields) =
            (tag.name_in("detail"), !matches!(tag.name(), "load" | "filter" | "assert" | "drop"));
        let title = title(&tag);
        let action = match tag.name() {
            "load" => output::load(tag),
            "match" => matching::parse(tag).map(|step| Action::Match(step.into())),
            name if let Some(dialect) = &tag.cx.environment.dialect
                && dialect.steps().contains(&name) =>
            {
                dialect.parse_step(tag).map(Action::Custom)
            }
            _ => transform::parse(&tag).map(Action::Transform),
        };
        flow.incomplete |= action.is_none() && makes_fields;
        flow.steps.extend(action.map(|action| Step { detail, title, action }));
    }
    flow.incomplete |= parent.has_unknown_child();

    flow.expect(expected);
    flow
}

/// Attributes are shown as they are written, so a parameter's value is not.
fn title(tag: &Tag) -> Spanned {
    const TELLING: [&str; 8] =
        ["detail", "field", "fields", "dimension", "where", "test", "on", "NAME"];
    let written = tag.written().filter(|(name, _)| TELLING.contains(name));
    let attributes: String = written.map(|(name, value)| format!(r#" {name}="{value}""#)).collect();
    Spanned { value: tag.name().to_owned() + &attributes, span: tag.span().clone() }
}

impl Flow {
    /// Fits the sources and the loads to each other.
    pub(super) fn reconcile(&mut self, skips_loaded: bool) {
        let has_changes = self.sources.iter().any(|source| source.delivery.has_only_changes);
        for step in self.steps.iter_mut().filter(|_| has_changes) {
            // A snapshot empties such a table, and changes then correct it or add to it.
            if let Action::Load(load) = &mut step.action
                && let options @ LoadOptions { mode: Mode::Replace, .. } = &mut load.options.value
            {
                let has_key = !options.key.is_empty();
                options.mode = if has_key { Mode::AutoCorrect } else { Mode::Append };
                (options.delete_first, options.reject_duplicates, options.add_columns) =
                    (true, has_key, true);
            }
        }
        let loads = self.loads();
        let keeps = |options: &LoadOptions| options.updates() || !options.replace_by.is_empty();
        // A database gives an absent value its default.
        let tracks_absence =
            loads.iter().any(|(load, _)| keeps(load) || matches!(load.to, Address::Table(..)));
        let all_keep = !loads.is_empty() && loads.iter().all(|(load, _)| keeps(load));
        let reads_once = skips_loaded && !loads.iter().any(|(load, _)| load.clears());
        for Source { options, delivery, .. } in &mut self.sources {
            // Files that could each have a run of their own need not agree.
            let come_apart = reads_once || delivery.is_per_file || options.as_of.is_some();
            options.columns_may_vary &= all_keep || come_apart;
            options.tracks_absence = tracks_absence;
        }
    }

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
