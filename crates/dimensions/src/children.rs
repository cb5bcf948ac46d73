//! Finds a value by its parent and its name.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::{Dimension, Value};

/// Built on first use: a flat dimension never needs it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Children {
    hasher: RandomState,
    /// Half of each hash is kept, so that growing folds no name again.
    table: HashTable<(u32, Value)>,
    scratch: String,
}

fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Children {
    fn insert(&mut self, dimension: &Dimension, value: Value) {
        let folded = dimension.compare().fold(dimension.name(value), &mut self.scratch);
        let hash = self.hasher.hash_one((dimension.parent(value), folded)) as u32;
        self.table.insert_unique(spread(hash), (hash, value), |&(hash, _)| spread(hash));
    }
}

impl Dimension {
    /// Appends the children of `parent` that have this name: those spelled exactly so, or else
    /// those spelled loosely so, or else the value that had this place before an edit.
    pub fn children_named(&self, parent: Option<Value>, name: &str, found: &mut Vec<Value>) {
        let children = self.children.get_or_init(|| {
            let mut children = Children {
                table: HashTable::with_capacity(self.nodes.len()),
                ..Children::default()
            };
            self.values().for_each(|value| children.insert(self, value));
            children
        });
        let mut scratch = String::new();
        let folded = self.compare().fold(name, &mut scratch);
        let hash = children.hasher.hash_one((parent, folded)) as u32;
        let candidates = children
            .table
            .iter_hash(spread(hash))
            .filter(|entry| entry.0 == hash)
            .map(|entry| entry.1);
        let candidates = candidates
            .filter(|&value| self.parent(value) == parent && !self.nodes[value.index()].merged);
        let start = found.len();
        found.extend(candidates.clone().filter(|&value| self.name(value) == name));
        if found.len() == start {
            found.extend(candidates.filter(|&value| self.compare().same(self.name(value), name)));
        }
        if found.len() == start && !self.former_places.is_empty() {
            found.extend(
                self.former_places.get(&(parent, folded.into())).map(|&value| self.survivor(value)),
            );
        }
        // A value that was renamed or moved back is in the table twice.
        found[start..].sort_unstable();
        found.dedup();
    }

    pub(crate) fn index_child(&mut self, value: Value) {
        if let Some(mut children) = self.children.take() {
            children.insert(self, value);
            self.children = children.into();
        }
    }
}
