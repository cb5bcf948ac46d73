//! What paths can see outside their unit.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use siftload_core::names;

use super::{NodeKind, PathNames, Tree, TreeEvent, local};

/// A large node, and the address of some steps from it.
type SearchKey = (u32, usize, usize);

/// A document without its units, as far as paths name it.
#[derive(Default)]
pub(super) struct Skeleton {
    pub tree: Tree,
    /// The bytes of the longest text in it.
    pub longest_value: usize,
    /// For each node that stands for held ones, the number of the first of them.
    pub anchors: Vec<(u64, u32)>,
    /// The names on outer paths that are also found within units.
    pub held_names: HashSet<String>,
    /// What each finds, if that is the same for every unit.
    pub found: Mutex<HashMap<SearchKey, Option<Vec<u32>>>>,
}

impl Skeleton {
    /// Adds a node in place of a held one, or lets the last stand for it too.
    pub fn stand_in(&mut self, held: &Tree, number: u64, names: &PathNames) {
        let inner = held.nodes[1..]
            .iter()
            .map(|node| held.name(node))
            .filter(|name| names.reads_outside(name));
        self.held_names.extend(inner.map(|name| names::key(local(name))));
        let (tree, name) = (&mut self.tree, held.name(&held.nodes[0]));
        let is_same = tree.nodes.last().is_some_and(|last| {
            last.kind.is_held()
                && Some(last.parent) == tree.open
                && (tree.name(last) == name || !(names.takes_any || names.reads_outside(name)))
        });
        match tree.nodes.last_mut() {
            Some(last) if is_same => last.kind = NodeKind::HeldMany,
            _ => {
                self.anchors.push((number, tree.nodes.len() as u32));
                tree.add(TreeEvent::Node(NodeKind::Held, name, ""), held.nodes[0].mark.clone());
            }
        }
    }
}
