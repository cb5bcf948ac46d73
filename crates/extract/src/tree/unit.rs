//! A node as a unit for the steps.

use std::sync::Arc;

use siftload_core::{Quoted, Reason};

use super::path::{Names, Path, Select};
use super::select::{Found, OtherUnit, View};
use super::skeleton::Skeleton;
use super::{NodeKind, Syntax, Tree, local};
use crate::steps::{Fault, Item, Kind, Piece, Place, fault};

pub(crate) struct NodeUnit<'a> {
    pub(super) tree: Arc<Tree>,
    pub(super) root: u32,
    pub(super) outer: Option<(Arc<Skeleton>, u32)>,
    pub(super) syntax: Syntax,
    pub(super) names: &'a Names,
    /// Why its line of JSON Lines could not be read.
    pub(super) flaw: Option<Reason>,
    pub(super) found: Found,
}

impl NodeUnit<'_> {
    #[inline]
    pub(super) fn view(&self) -> View<'_> {
        let outer = self.outer.as_ref().map(|(skeleton, anchor)| (&**skeleton, *anchor));
        View {
            tree: &self.tree,
            outer,
            syntax: self.syntax,
            names: self.names,
            found: Some(&self.found),
        }
    }

    fn strayed(&self, node: u32) -> impl FnOnce(OtherUnit) -> Fault {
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

impl Item for NodeUnit<'_> {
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

    fn fault(&self) -> Option<Fault> {
        self.flaw.clone().map(|reason| fault(self.line(self.root), reason))
    }

    fn read<'a>(
        &'a self,
        node: u32,
        place: &Place,
        as_items: bool,
        out: &mut Vec<Piece<'a>>,
    ) -> Result<(), Fault> {
        let view = self.view();
        let mut push = |id: u32| {
            if place.path.gives_name {
                let name =
                    if self.syntax == Syntax::Xml { local(view.name(id)) } else { view.name(id) };
                out.push(Piece { text: name.into(), kind: Kind::Text, line: self.line(id) });
                return Ok(());
            }
            let kind = if view.kind(id) == NodeKind::Number { Kind::Number } else { Kind::Text };
            // Nobody has asked for only the text of an element that has more, so all of it is kept.
            let has_more = place.path.keeps_markup
                && view.kind(id) == NodeKind::Element
                && view.children(id).any(|child| view.kind(child) == NodeKind::Element);
            let text = raw(&self.tree, id)
                .filter(|_| has_more)
                .map_or_else(|| view.text(id), |raw| Ok(raw.into()))?;
            out.push(Piece { text, kind, line: view.get(id).1.mark.line });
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

    fn check_value(&self, node: u32, place: &Place) -> Result<(), Fault> {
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

    fn nodes(&self, node: u32, path: &Path) -> Result<Vec<u32>, Fault> {
        self.view().follow(node, path).map_err(self.strayed(node))
    }
}
