//! Gives known ids to the values that are declared without one: by code, else by path, else by a
//! name that is unique.

use std::cell::RefCell;
use std::hash::{BuildHasher, Hash};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::declare::NO_ID;
use crate::history::{IdHistory, IdOrigin};
use crate::{Compare, Dimension, Value};

/// `levels` holds the values without ids, by depth. `twins` maps those that only repeat another.
pub(crate) fn recognise(
    history: &mut IdHistory,
    dimension: &mut Dimension,
    levels: &[Vec<Value>],
    twins: &HashMap<Value, Value>,
) {
    if levels.is_empty() || history.known.is_empty() {
        return;
    }
    let hasher = Hasher {
        state: RandomState::default(),
        compare: dimension.compare(),
        scratch: RefCell::default(),
    };
    let mut recogniser =
        Recogniser { history, dimension, twins, hasher, by_place: None, by_name: None };
    recogniser.by_code(levels);
    // Parents go first, since a path is a parent's id and a name.
    for level in levels {
        // Where a file has both a value's old name and its new one, the new one is meant.
        if recogniser.history.has_edited_places() {
            recogniser.claim_each(level, |this, value| {
                let index = this.at_place(value, true)?;
                (this.history.places(index).last()?.1 == this.dimension.name(value))
                    .then_some(index)
            });
        }
        recogniser.claim_each(level, |this, value| this.at_place(value, true));
        recogniser.claim_each(level, |this, value| this.at_place(value, false));
        recogniser.claim_each(level, Recogniser::by_unique_name);
    }
}

struct Recogniser<'a, 'j> {
    history: &'a mut IdHistory<'j>,
    dimension: &'a mut Dimension,
    twins: &'a HashMap<Value, Value>,
    hasher: Hasher,
    /// Each is built when it is first needed, and holds places in the history.
    by_place: Option<HashTable<u32>>,
    by_name: Option<NameHashes>,
}

struct Hasher {
    state: RandomState,
    compare: Compare,
    scratch: RefCell<String>,
}

impl Hasher {
    fn name(&self, within: impl Hash, name: &str) -> u64 {
        self.state.hash_one((within, self.compare.fold(name, &mut self.scratch.borrow_mut())))
    }
}

/// The hashes of names, sorted: those of the unclaimed ids with their places, and today's.
struct NameHashes {
    known: Vec<(u64, usize)>,
    declared: Vec<u64>,
}

/// Its size is known, so it never has to hash an entry again.
fn table_of(entries: impl Iterator<Item = (u64, usize)>, count: usize) -> HashTable<u32> {
    let mut table = HashTable::with_capacity(count);
    entries.for_each(|(hash, index)| {
        _ = table.insert_unique(hash, index as u32, |_| unreachable!("the table has room"))
    });
    table
}

impl Recogniser<'_, '_> {
    fn claim_each(
        &mut self,
        values: &[Value],
        mut find: impl FnMut(&mut Self, Value) -> Option<usize>,
    ) {
        for &value in values {
            if self.dimension.id(value) == NO_ID
                && !self.twins.contains_key(&value)
                && let Some(index) = find(self, value)
            {
                self.history.known[index].holder = Some(value);
                self.dimension.ids[value.index()] = self.history.known[index].id;
            }
        }
    }

    fn by_code(&mut self, levels: &[Vec<Value>]) {
        let coded = self.history.known.iter().zip(0..).filter(|(known, _)| !known.code.is_empty());
        let table = table_of(
            coded.clone().map(|(known, index)| (self.hasher.state.hash_one(&*known.code), index)),
            coded.count(),
        );
        for level in levels {
            self.claim_each(level, |this, value| {
                let (code, known) = (this.dimension.code(value)?, &this.history.known);
                let candidates =
                    table.iter_hash(this.hasher.state.hash_one(code)).map(|&index| index as usize);
                candidates
                    .filter(|&index| known[index].code == code && known[index].holder.is_none())
                    .max()
            });
        }
    }

    /// Two different codes are two values, whatever their names.
    fn may_take(&self, value: Value, index: usize) -> bool {
        let known = &self.history.known[index];
        known.holder.is_none()
            && (known.code.is_empty() || self.dimension.code(value).is_none())
            && (known.origin != IdOrigin::Sift || self.dimension.is_sift_node(value))
    }

    fn at_place(&mut self, value: Value, exactly: bool) -> Option<usize> {
        let (history, hasher) = (&*self.history, &self.hasher);
        let places = || {
            (0..history.known.len())
                .flat_map(|index| history.places(index).map(move |place| (place, index)))
        };
        self.by_place.get_or_insert_with(|| {
            table_of(
                places().map(|((parent, name), index)| (hasher.name(parent, name), index)),
                places().count(),
            )
        });
        let name = self.dimension.name(value);
        let parent = self
            .dimension
            .parent(value)
            .map(|parent| self.dimension.id(*self.twins.get(&parent).unwrap_or(&parent)));
        let is_here = |(own_parent, text): (Option<i64>, &str)| {
            own_parent == parent
                && if exactly { text == name } else { hasher.compare.same(text, name) }
        };
        let candidates = self
            .by_place
            .as_ref()?
            .iter_hash(hasher.name(parent, name))
            .map(|&index| index as usize);
        let candidates = candidates
            .filter(|&index| self.may_take(value, index) && history.places(index).any(is_here));
        if exactly { candidates.min() } else { only(candidates) }
    }

    fn by_unique_name(&mut self, value: Value) -> Option<usize> {
        let (history, dimension, hasher) = (&*self.history, &*self.dimension, &self.hasher);
        self.by_name.get_or_insert_with(|| {
            let unclaimed =
                (0..history.known.len()).filter(|&index| history.known[index].holder.is_none());
            let mut known: Vec<_> = unclaimed
                .flat_map(|index| {
                    history.places(index).map(move |(_, name)| (hasher.name((), name), index))
                })
                .collect();
            let own = dimension
                .values()
                .filter(|value| !known.is_empty() && !self.twins.contains_key(value));
            let mut declared: Vec<_> =
                own.map(|value| hasher.name((), dimension.name(value))).collect();
            known.sort_unstable();
            declared.sort_unstable();
            NameHashes { known, declared }
        });
        let (NameHashes { known, declared }, name) =
            (self.by_name.as_ref()?, dimension.name(value));
        let hash = hasher.name((), name);
        if declared.get(declared.partition_point(|&other| other < hash) + 1) == Some(&hash) {
            return None;
        }
        let candidates = known[known.partition_point(|entry| entry.0 < hash)..]
            .iter()
            .take_while(|entry| entry.0 == hash)
            .map(|entry| entry.1);
        let is_named =
            |index| history.places(index).any(|(_, text)| hasher.compare.same(text, name));
        only(candidates.filter(|&index| self.may_take(value, index) && is_named(index)))
            .filter(|&index| self.may_move(index))
    }

    /// A value that was generated from a path is known by that path, not by its last name.
    fn may_move(&self, index: usize) -> bool {
        let known = &self.history.known[index];
        let sifts = |id: i64| {
            self.history
                .index_of(id)
                .is_some_and(|parent| self.history.known[parent].origin == IdOrigin::Sift)
                || self
                    .dimension
                    .sift_nodes
                    .values()
                    .flatten()
                    .any(|&(node, _)| self.dimension.id(node) == id)
        };
        known.origin != IdOrigin::Generated || known.parent.is_none_or(sifts)
    }
}

fn only(mut candidates: impl Iterator<Item = usize>) -> Option<usize> {
    let first = candidates.next()?;
    candidates.all(|other| other == first).then_some(first)
}
