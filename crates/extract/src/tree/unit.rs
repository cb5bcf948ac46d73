//! A node as a unit for the steps.

use std::sync::Arc;

use siftload_core::{Quoted, Reason};

use super::path::{Path, PathNames, Select};
use super::select::{OtherUnit, SelectionCache, TreeView};
use super::skeleton::Skeleton;
use super::{NodeKind, Syntax, Tree, local};
use crate::steps::{CellText, RecordPosition, StepError, StoredType, WholeUnit, fault};

pub(crate) struct NodeUnit<'a> {
    pub(super) tree: Arc<Tree>,
    pub(super) root: u32,
    pub(super) outer: Option<(Arc<Skeleton>, u32)>,
    pub(super) syntax: Syntax,
    pub(super) names: &'a PathNames,
    /// Why its line of JSON Lines could not be read.
    pub(super) flaw: Option<Reason>,
    pub(super) found: SelectionCache,
}

impl NodeUnit<'_> {
    #[inline]
    pub(super) fn view(&self) -> TreeView<'_> {
        let outer = self.outer.as_ref().map(|(skeleton, anchor)| (&**skeleton, *anchor));
        TreeView {
            tree: &self.tree,
            outer,
            syntax: self.syntax,
            names: self.names,
            found: Some(&self.found),
        }
    }

    fn strayed(&self, node: u32) -> impl FnOnce(OtherUnit) -> StepError {
        move |_| {
            fault(
                self.line(node),
                Reason::from("the path leads into other records")
                    .advise("make it relative to this one, or choose larger records with each"),
            )
        }
    }
}

fn raw(tree: &Tree, node: u32) -> Option<&str> {
    let raw = &tree.nodes.get(node as usize)?.mark.raw;
    tree.raw.get(raw.start as usize..raw.end as usize)
}

impl WholeUnit for NodeUnit<'_> {
    const JOIN: Option<&'static str> = None;

    fn bytes(&self) -> usize {
        // Each unit may repeat a value from outside it.
        let outer = self.outer.as_ref().map_or(0, |(skeleton, _)| skeleton.longest_value);
        self.raw().len() + size_of::<Self>() + outer
    }

    fn root(&self) -> u32 {
        self.root
    }

    fn line(&self, node: u32) -> u64 {
        self.view().get(node).1.mark.line
    }

    fn raw(&self) -> &str {
        raw(&self.tree, self.root).unwrap_or_default()
    }

    fn fault(&self) -> Option<StepError> {
        self.flaw.clone().map(|reason| fault(self.line(self.root), reason))
    }

    fn read<'a>(
        &'a self,
        node: u32,
        place: &RecordPosition,
        as_items: bool,
        out: &mut Vec<CellText<'a>>,
    ) -> Result<(), StepError> {
        let view = self.view();
        let mut push = |id: u32| {
            if place.path.gives_name {
                let name =
                    if self.syntax == Syntax::Xml { local(view.name(id)) } else { view.name(id) };
                out.push(CellText {
                    text: name.into(),
                    kind: StoredType::Text,
                    line: self.line(id),
                });
                return Ok(());
            }
            let kind = if view.kind(id) == NodeKind::Number {
                StoredType::Number
            } else {
                StoredType::Text
            };
            // Nobody has asked for only the text of an element that has more, so all of it is kept.
            let has_more = place.path.keeps_markup
                && view.kind(id) == NodeKind::Element
                && view.children(id).any(|child| view.kind(child) == NodeKind::Element);
            let text = raw(&self.tree, id)
                .filter(|_| has_more)
                .map_or_else(|| view.text(id), |raw| Ok(raw.into()))?;
            out.push(CellText { text, kind, line: view.get(id).1.mark.line });
            Ok(())
        };
        let each = |id| {
            if as_items && !place.path.gives_name && view.kind(id) == NodeKind::Array {
                view.children(id).try_for_each(&mut push)
            } else {
                push(id)
            }
        };
        view.follow(node, &place.path)
            .and_then(|found| found.into_iter().try_for_each(each))
            .map_err(self.strayed(node))
    }

    fn check_value(&self, node: u32, place: &RecordPosition) -> Result<(), StepError> {
        let (view, first) =
            (self.view(), place.path.steps.first().filter(|_| !place.path.is_absolute));
        match (first.map(|step| &step.select), view.kind(node)) {
            (
                Some(Select::Named(_) | Select::Member(_)),
                NodeKind::String | NodeKind::Number | NodeKind::Boolean,
            ) => Err(fault(
                self.line(node),
                format!(
                    "{} stands in place of an object",
                    Quoted(&view.text(node).unwrap_or_default())
                ),
            )),
            _ => Ok(()),
        }
    }

    fn lacks(&self, node: u32, path: &Path) -> bool {
        self.view().lacks(node, path)
    }

    fn nodes(&self, node: u32, path: &Path) -> Result<Vec<u32>, StepError> {
        self.view().follow(node, path).map_err(self.strayed(node))
    }
}
