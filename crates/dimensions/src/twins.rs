//! A list of names may hold one twice. With no id or code to tell them apart, they are one value.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use hashbrown::HashTable;

use crate::{Dimension, Value};

impl Dimension {
    /// An ancestor that only a path names, and names in another letter case than a sibling, is
    /// that sibling. The twin that this makes is absorbed when the dimension is opened.
    pub(crate) fn adopt_implied_spellings(&mut self, has_row: &[bool]) {
        if !has_row.contains(&false) {
            return;
        }
        let (compare, mut scratch) = (self.compare(), String::new());
        let implied_names: HashSet<String> = self
            .values()
            .filter(|value| !has_row[value.index()])
            .map(|value| compare.folded(self.name(value)))
            .collect();
        let namesakes = self
            .values()
            .filter(|&value| implied_names.contains(compare.fold(self.name(value), &mut scratch)));
        let mut by_depth: Vec<_> = namesakes
            .map(|value| (self.lineage(value).count(), !has_row[value.index()], value))
            .collect();
        by_depth.sort_unstable();
        let mut firsts: HashMap<(Option<Value>, String), Value> = HashMap::default();
        for (_, implied, value) in by_depth {
            let parent = self
                .parent(value)
                .map(|parent| *self.implied_twins.get(&parent).unwrap_or(&parent));
            let first =
                *firsts.entry((parent, self.compare().folded(self.name(value)))).or_insert(value);
            if implied && first != value {
                self.implied_twins.insert(value, first);
            }
        }
    }

    /// Maps each value that repeats the parent, name and bounds of an earlier one to that one.
    /// `levels` holds the values without ids, by depth.
    pub(crate) fn twins(&self, levels: &[Vec<Value>]) -> HashMap<Value, Value> {
        let mut twins = self.implied_twins.clone();
        for level in levels {
            let (hasher, mut firsts) =
                (RandomState::default(), HashTable::with_capacity(level.len()));
            let plain = |value: &&Value| {
                self.code(**value).is_none() && !self.implied_twins.contains_key(value)
            };
            for &value in level.iter().filter(plain) {
                let place = |value| {
                    (
                        self.parent(value).map(|parent| *twins.get(&parent).unwrap_or(&parent)),
                        self.name(value),
                    )
                };
                let hash = |value: &Value| hasher.hash_one(place(*value));
                let first = *firsts
                    .entry(hash(&value), |&other| place(other) == place(value), hash)
                    .or_insert(value)
                    .get();
                if first != value && self.range(first) == self.range(value) {
                    twins.insert(value, first);
                }
            }
        }
        let firsts: Vec<_> =
            twins.iter().filter_map(|(&twin, first)| Some((twin, *twins.get(first)?))).collect();
        twins.extend(firsts);
        twins
    }

    /// Removes the twins, and gives what they had to the values they repeat.
    pub(crate) fn absorb_twins(&mut self, twins: &HashMap<Value, Value>) {
        if twins.is_empty() {
            return;
        }
        let mut places: Vec<Value> = Vec::with_capacity(self.nodes.len());
        let mut kept = 0;
        for value in self.values() {
            places.push(Value(kept as u32));
            if twins.contains_key(&value) {
                continue;
            }
            (self.ids[kept], self.nodes[kept]) =
                (self.ids[value.index()], self.nodes[value.index()]);
            kept += 1;
        }
        twins.iter().for_each(|(twin, first)| places[twin.index()] = places[first.index()]);
        self.implied_twins.clear();
        self.ids.truncate(kept);
        self.nodes.truncate(kept);
        let moved = |value: &mut Value| *value = places[value.index()];
        self.nodes.iter_mut().filter_map(|node| node.parent.as_mut()).for_each(moved);
        self.synonyms.iter_mut().for_each(|synonym| moved(&mut synonym.value));
        self.properties.iter_mut().for_each(|property| moved(&mut property.0));
        self.properties.sort_by_key(|property| property.0);
        self.ranges.retain(|(value, _)| !twins.contains_key(value));
        self.ranges.iter_mut().for_each(|range| moved(&mut range.0));
        self.intervals.retain(|(value, _)| !twins.contains_key(value));
        self.intervals.iter_mut().for_each(|interval| moved(&mut interval.0));
        let mut sifts: Vec<_> =
            self.sift_nodes.drain().flat_map(|(_, children)| children).collect();
        sifts.sort_by_key(|(value, _)| *value);
        for (value, interval) in sifts {
            let value = places[value.index()];
            self.sift_nodes.entry(self.parent(value)).or_default().push((value, interval));
        }
    }
}
