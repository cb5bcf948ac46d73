//! Follows the links from the sink back to the adapters.

use super::super::assembler::JoinSide;
use super::{Graph, UnlinkedComponent};
use crate::eval::JoinKind;
use crate::syntax::Component;
use siftload_core::Quoted;
use siftload_dsl::Spanned;
use siftload_dsl::dialect::ParseContext;

/// A component is counted once for each way from it to the sink.
const MAX_COMPONENTS: usize = 2000;
const MAX_CHAIN: usize = 200;

impl Graph<'_> {
    /// Adds a component after those that it stands on, and returns its place.
    pub(super) fn resolve(&mut self, link: &Spanned, depth: usize) -> Option<usize> {
        let Some(entry) = self.entries.get_mut(&link.value) else {
            let mut known: Vec<_> = self.entries.keys().map(String::as_str).collect();
            known.sort_unstable();
            self.cx
                .error(&link.span, format!("there is no component named {}", Quoted(link)))
                .suggest(link, known);
            return None;
        };
        let (part, name, after, key) = (
            std::mem::replace(&mut entry.part, UnlinkedComponent::Open),
            entry.name.clone(),
            std::mem::take(&mut entry.after),
            entry.key.clone(),
        );
        let failed = |cx: &ParseContext, why: &str| {
            cx.error(&link.span, format!("{} {why}", Quoted(link)));
            None
        };
        let mut place = match part {
            _ if depth > MAX_CHAIN => failed(
                self.cx,
                &format!("is further from the sink than the limit of {MAX_CHAIN} components"),
            ),
            UnlinkedComponent::Done(place) => place,
            UnlinkedComponent::Wrong => None,
            UnlinkedComponent::Open => failed(self.cx, "feeds itself"),
            UnlinkedComponent::Dimensions => failed(self.cx, "gives dimensions, and not records"),
            UnlinkedComponent::Input(source) => {
                self.pipeline.flow.sources.push(source.0);
                self.project.adapters.push(source.1);
                self.push(Component::Adapter(self.pipeline.flow.sources.len() - 1), &[], &name)
            }
            UnlinkedComponent::Cache(source) => self.resolve(&source, depth + 1),
            UnlinkedComponent::Output(source, to) => self
                .resolve(&source, depth + 1)
                .inspect(|&place| self.project.copies.extend(to.map(|to| (place, to)))),
            UnlinkedComponent::Manipulator(source, statements) => {
                self.resolve(&source, depth + 1).and_then(|source| {
                    self.push(Component::Manipulator(source, statements), &[source], &name)
                })
            }
            UnlinkedComponent::Mapper(source, mapper) => {
                self.resolve(&source, depth + 1).and_then(|source| {
                    self.push(
                        Component::Mapper(
                            source,
                            Spanned { value: mapper, span: name.span.clone() },
                        ),
                        &[source],
                        &name,
                    )
                })
            }
            UnlinkedComponent::Assembler(joining, sides) => {
                self.assemble(&name, joining, sides, depth)
            }
        };
        for joining in after {
            place = place.and_then(|source| {
                self.push(
                    Component::Assembler(name.clone(), joining, vec![(source, key.clone())]),
                    &[source],
                    &name,
                )
            });
        }
        self.entries.get_mut(&link.value)?.part = UnlinkedComponent::Done(place);
        place
    }

    fn assemble(
        &mut self,
        name: &Spanned,
        joining: JoinKind,
        sides: Vec<JoinSide>,
        depth: usize,
    ) -> Option<usize> {
        let side = |(source, key): JoinSide| {
            let place = self.resolve(&source, depth + 1)?;
            Some((
                place,
                if key.is_empty() { self.entries[&source.value].key.clone() } else { key },
            ))
        };
        let sides = sides
            .into_iter()
            .map(side)
            .collect::<Vec<_>>()
            .into_iter()
            .collect::<Option<Vec<_>>>()?;
        let is_keyed =
            sides.iter().all(|(_, key)| !key.is_empty() && key.len() == sides[0].1.len());
        if sides.is_empty() || !(is_keyed || joining == JoinKind::Switch) {
            self.cx.error(
                &name.span,
                format!("{} needs sources, each with a key of as many parts", Quoted(name)),
            );
            return None;
        }
        let sources: Vec<_> = sides.iter().map(|(place, _)| *place).collect();
        self.push(Component::Assembler(name.clone(), joining, sides), &sources, name)
    }

    fn push(&mut self, component: Component, sources: &[usize], name: &Spanned) -> Option<usize> {
        let size = 1 + sources.iter().map(|&source| self.sizes[source]).sum::<usize>();
        if size > MAX_COMPONENTS {
            self.cx.error(
                &name.span,
                format!(
                    "{} stands on more components than the limit of {MAX_COMPONENTS}",
                    Quoted(name)
                ),
            );
            return None;
        }
        self.sizes.push(size);
        self.project.components.push(component);
        Some(self.sizes.len() - 1)
    }
}
