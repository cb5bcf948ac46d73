//! Follows a path in a held tree and, beyond it, in the skeleton of its document.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Mutex;

use siftload_core::flow::lock;
use siftload_core::names;

use super::path::{Literal, Path, PathFilter, PathNames, PathStep, Select};
use super::skeleton::Skeleton;
use super::{NONE, NodeKind, Syntax, Tree, TreeNode, is_named, local};

/// Marks the number of a node of the skeleton.
const OUTER: u32 = 1 << 31;
/// What a path finds below a node with more descendants than this is remembered.
const LARGE: u32 = 64;

#[derive(Clone, Copy)]
pub(super) struct TreeView<'a> {
    pub tree: &'a Tree,
    /// With the node that stands for the tree.
    pub outer: Option<(&'a Skeleton, u32)>,
    pub syntax: Syntax,
    pub names: &'a PathNames,
    /// What paths have found that lead up to a large node of the tree, and down from there.
    pub found: Option<&'a SelectionCache>,
}

/// By the node, and the address and the number of the steps that were taken from it.
pub(super) type SelectionCache = Mutex<HashMap<(u32, usize, usize), Option<Vec<u32>>>>;

/// A path has led into a unit that is not in memory.
pub(super) struct OtherUnit;

impl<'a> TreeView<'a> {
    #[inline]
    pub fn get(&self, id: u32) -> (&'a Tree, &'a TreeNode) {
        let tree = self
            .outer
            .filter(|_| id & OUTER != 0)
            .map_or(self.tree, |(skeleton, _)| &skeleton.tree);
        (tree, &tree.nodes[(id & !OUTER) as usize])
    }

    #[inline]
    pub fn kind(&self, id: u32) -> NodeKind {
        self.get(id).1.kind
    }

    #[inline]
    pub fn name(&self, id: u32) -> &'a str {
        let (tree, node) = self.get(id);
        tree.name(node)
    }

    #[inline]
    pub fn children(&self, id: u32) -> impl Iterator<Item = u32> + Clone + use<'a> {
        let ((tree, node), side) = (self.get(id), id & OUTER);
        let anchor = self.outer.filter(|_| side != 0).map(|(_, anchor)| anchor);
        let within = move |child: u32| Some(child).filter(|&child| child < node.end);
        std::iter::successors(within((id & !OUTER) + 1), move |&child| {
            within(tree.nodes[child as usize].end)
        })
        .map(move |child| {
            if anchor == Some(child) && tree.nodes[child as usize].kind == NodeKind::Held {
                0
            } else {
                child | side
            }
        })
    }

    fn parent(&self, id: u32) -> Option<u32> {
        match self.get(id).1.parent {
            NONE if id == 0 => self.parent(self.outer?.1 | OUTER),
            NONE => None,
            parent => Some(parent | (id & OUTER)),
        }
    }

    pub fn follow(&self, from: u32, path: &Path) -> Result<Vec<u32>, OtherUnit> {
        let start = self.start(from, path);
        let known = (start != from).then(|| self.recall_own(start, &path.steps, true));
        known.flatten().map_or_else(|| self.walk(start, &path.steps, true), Ok)
    }

    fn start(&self, from: u32, path: &Path) -> u32 {
        let above =
            std::iter::successors(Some(from), |&id| self.parent(id).filter(|_| path.is_absolute));
        above.last().unwrap_or(from)
    }

    /// Whether a path ends at a name that is not there. A null, an empty array or an empty
    /// element on its way does say that there is no value.
    pub fn lacks(&self, from: u32, path: &Path) -> bool {
        let from = self.start(from, path);
        let found = |steps: usize| {
            self.walk(from, &path.steps[..steps], true).unwrap_or_else(|_| vec![from])
        };
        let Some((taken, nodes)) = (0..=path.steps.len())
            .rev()
            .map(|steps| (steps, found(steps)))
            .find(|(_, nodes)| !nodes.is_empty())
        else {
            return false;
        };
        let says_none = |&id: &u32| match self.kind(id) {
            NodeKind::Array => self.children(id).next().is_none(),
            NodeKind::Element
                if taken > 0 && !matches!(path.steps[taken].select, Select::Attribute(_)) =>
            {
                !self.children(id).any(|child| self.kind(child) == NodeKind::Element)
            }
            kind => kind == NodeKind::Null,
        };
        let is_name = |step: &PathStep| {
            matches!(step.select, Select::Named(_) | Select::Member(_) | Select::Attribute(_))
        };
        path.steps.get(taken).is_some_and(is_name) && !nodes.iter().any(says_none)
    }

    /// With `is_lenient`, a name that finds nothing is tried in any letter case.
    pub fn walk(
        &self,
        from: u32,
        steps: &[PathStep],
        mut is_lenient: bool,
    ) -> Result<Vec<u32>, OtherUnit> {
        let (mut nodes, mut may_repeat) = (vec![from], false);
        for (number, step) in steps.iter().enumerate() {
            if let [only] = nodes[..]
                && let Some(found) = self.recall(only, &steps[number..], is_lenient)
            {
                return Ok(found);
            }
            if let ([only], true) = (&nodes[..], may_repeat)
                && let Some(found) = self.recall_own(*only, &steps[number..], is_lenient)
            {
                return Ok(found);
            }
            let mut found = Vec::new();
            may_repeat |= matches!(step.select, Select::Parent | Select::Below);
            for &id in &nodes {
                let first = found.len();
                self.select(id, &step.select, is_lenient, &mut found)?;
                for filter in &step.filters {
                    let added = found.split_off(first);
                    self.filter(&added, filter, &mut found)?;
                }
            }
            if may_repeat {
                found.sort_unstable();
                found.dedup();
            }
            is_lenient &= step.select != Select::Below;
            nodes = found;
        }
        nodes.iter().try_for_each(|&id| self.check(id)).map(|()| nodes)
    }

    /// Each unit would otherwise search a large node of the skeleton anew.
    fn recall(&self, from: u32, steps: &[PathStep], is_lenient: bool) -> Option<Vec<u32>> {
        let (skeleton, _) = self.outer.filter(|&(_, anchor)| {
            anchor != NONE && from & OUTER != 0 && self.get(from).1.end - (from & !OUTER) > LARGE
        })?;
        let for_any_unit =
            || Self { outer: Some((skeleton, NONE)), ..*self }.walk(from, steps, is_lenient).ok();
        lock(&skeleton.found)
            .entry((from, steps.as_ptr().addr(), steps.len()))
            .or_insert_with(for_any_unit)
            .clone()
    }

    /// Each child of a large node would otherwise search that anew.
    fn recall_own(&self, from: u32, steps: &[PathStep], is_lenient: bool) -> Option<Vec<u32>> {
        let found =
            self.found.filter(|_| from & OUTER == 0 && self.get(from).1.end - from > LARGE)?;
        let search = || Self { found: None, ..*self }.walk(from, steps, is_lenient).ok();
        lock(found).entry((from, steps.as_ptr().addr(), steps.len())).or_insert_with(search).clone()
    }

    fn check(&self, id: u32) -> Result<(), OtherUnit> {
        if self.kind(id).is_held() { Err(OtherUnit) } else { Ok(()) }
    }

    fn select(
        &self,
        id: u32,
        select: &Select,
        is_lenient: bool,
        out: &mut Vec<u32>,
    ) -> Result<(), OtherUnit> {
        let (kind, first) = (self.kind(id), out.len());
        let is_attribute = |&child: &u32| self.kind(child) == NodeKind::Attribute;
        let content = self
            .children(id)
            .filter(|&child| !matches!(self.kind(child), NodeKind::Attribute | NodeKind::Text));
        match select {
            Select::Itself => out.push(id),
            Select::Parent => out.extend(self.parent(id)),
            Select::Below => {
                out.push(id);
                content.into_iter().try_for_each(|child| self.select(child, select, false, out))?;
            }
            Select::Named(name) | Select::Attribute(Some(name)) if kind.is_held() => {
                if self.outer.is_some_and(|(skeleton, _)| {
                    skeleton.held_names.contains(&names::key(local(name)))
                }) {
                    return Err(OtherUnit);
                }
            }
            _ if kind.is_held() => return Err(OtherUnit),
            Select::Named(_) if kind == NodeKind::Array => content
                .into_iter()
                .try_for_each(|item| self.select(item, select, is_lenient, out))?,
            Select::Member(name)
                if is_lenient && self.names.aliases.iter().any(|(own, _)| own == name) =>
            {
                let aliases = self.names.aliases.iter().filter(|(own, _)| own == name);
                for select in [select].into_iter().chain(aliases.map(|(_, alias)| alias)) {
                    self.select(id, select, false, out)?;
                }
                if out.len() == first {
                    out.extend(content.filter(|&child| {
                        names::same(self.names.unaliased(local(self.name(child))), name)
                    }));
                }
            }
            Select::Named(name) | Select::Member(name) => {
                self.named(content.clone(), name, is_lenient, out);
                if out.len() == first && matches!(select, Select::Member(_)) {
                    self.named(self.children(id).filter(is_attribute), name, is_lenient, out);
                    for child in
                        content.filter(|_| self.syntax == Syntax::Xml && name.contains('_'))
                    {
                        let text = name
                            .strip_prefix(local(self.name(child)))
                            .and_then(|rest| rest.strip_prefix('_'));
                        text.into_iter().for_each(|text| {
                            self.named(
                                self.children(child).take_while(is_attribute),
                                text,
                                false,
                                out,
                            )
                        });
                    }
                }
            }
            Select::Attribute(Some(name)) => {
                self.named(self.children(id).take_while(is_attribute), name, is_lenient, out)
            }
            Select::Attribute(None) => out.extend(self.children(id).take_while(is_attribute)),
            Select::Text => {
                out.extend(self.children(id).filter(|&child| self.kind(child) == NodeKind::Text))
            }
            Select::Any => out.extend(content),
            Select::Unwrap | Select::Items if kind == NodeKind::Array => out.extend(content),
            Select::Items if kind == NodeKind::Object && self.is_map(id) => out.extend(content),
            Select::Unwrap | Select::Items => {
                let is_none = kind == NodeKind::Null
                    || (kind == NodeKind::String && self.text(id)?.is_empty());
                out.extend((!is_none).then_some(id))
            }
        }
        Ok(())
    }

    #[inline]
    fn named(
        &self,
        nodes: impl Iterator<Item = u32> + Clone,
        name: &str,
        is_lenient: bool,
        out: &mut Vec<u32>,
    ) {
        let first = out.len();
        out.extend(nodes.clone().filter(|&id| is_named(self.syntax, self.name(id), name)));
        if out.len() == first && is_lenient {
            let own =
                |id| if self.syntax == Syntax::Xml { local(self.name(id)) } else { self.name(id) };
            out.extend(nodes.filter(|&id| names::same(own(id), name)));
        }
    }

    /// Programs that make JSON of XML write one child as an object, and not as an array of one.
    /// Such an object has members that the pipeline reads.
    fn is_map(&self, object: u32) -> bool {
        let (mut members, reads) = (self.children(object), |id| self.names.reads(self.name(id)));
        let has_field = members.clone().any(|id| self.kind(id) != NodeKind::Object && reads(id));
        let may_be =
            self.names.reads_itself || members.clone().all(|id| self.kind(id).is_container());
        may_be && !has_field && (members.clone().next().is_none() || !members.all(reads))
    }

    fn filter(
        &self,
        nodes: &[u32],
        filter: &PathFilter,
        out: &mut Vec<u32>,
    ) -> Result<(), OtherUnit> {
        let (path, comparison) = match filter {
            PathFilter::Has(path, comparison) => (path, comparison),
            PathFilter::Nth(place) => {
                nodes.iter().try_for_each(|&id| self.check(id))?;
                let place = if *place < 0 {
                    nodes.len().checked_add_signed(*place as isize)
                } else {
                    Some(*place as usize)
                };
                out.extend(place.and_then(|place| nodes.get(place)));
                return Ok(());
            }
        };
        for &id in nodes {
            let mut passes = false;
            for found in self.follow(id, path)? {
                let Some((outcomes, literal)) = comparison else {
                    passes = true;
                    break;
                };
                let text = self.text(found)?;
                let outcome = match literal {
                    Literal::Text(wanted) => Some(text.trim().cmp(wanted)),
                    Literal::Number(wanted) => text
                        .trim()
                        .parse::<f64>()
                        .ok()
                        .and_then(|number| number.partial_cmp(wanted)),
                };
                passes |= outcome.is_some_and(|outcome| outcomes.contains(&outcome));
            }
            out.extend(passes.then_some(id));
        }
        Ok(())
    }

    /// An element gives the text within it, and an object or an array gives its JSON.
    #[inline]
    pub fn text(&self, id: u32) -> Result<Cow<'a, str>, OtherUnit> {
        let (tree, node) = self.get(id);
        if !node.kind.is_container() {
            return self.check(id).map(|()| tree.value(node).into());
        } else if self.syntax == Syntax::Json {
            let mut json = String::new();
            return self.write_json(id, &mut json).map(|()| json.into());
        }
        let children = self.children(id).filter(|&child| self.kind(child) != NodeKind::Attribute);
        // The texts of neighbouring elements are not one word.
        let gap =
            if children.clone().any(|child| self.kind(child) == NodeKind::Text) { "" } else { " " };
        children.into_iter().try_fold(Cow::from(""), |mut all, child| {
            match self.text(child)? {
                text if all.is_empty() => all = text,
                text if text.is_empty() => {}
                text => all.to_mut().extend([gap, &text]),
            }
            Ok(all)
        })
    }

    fn write_json(&self, id: u32, out: &mut String) -> Result<(), OtherUnit> {
        let (quoted, kind) =
            (|text: &str| serde_json::Value::from(text).to_string(), self.kind(id));
        match kind {
            NodeKind::Object | NodeKind::Array => {
                out.push(if kind == NodeKind::Object { '{' } else { '[' });
                for (place, child) in self.children(id).enumerate() {
                    out.extend((place > 0).then_some(','));
                    out.extend((kind == NodeKind::Object).then(|| quoted(self.name(child)) + ":"));
                    self.write_json(child, out)?;
                }
                out.push(if kind == NodeKind::Object { '}' } else { ']' });
            }
            NodeKind::Null => out.push_str("null"),
            NodeKind::String => out.push_str(&quoted(&self.text(id)?)),
            _ => out.push_str(&self.text(id)?),
        }
        Ok(())
    }
}
