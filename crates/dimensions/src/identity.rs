//! Joins today's declarations to the ids of earlier runs.

use std::borrow::Cow;
use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use siftload_core::Quoted;

use crate::declare::NO_ID;
use crate::dimension::Node;
use crate::journal::Entry;
use crate::{Checked, Compare, Dimension, DimensionError, Journal, Ledger, Problem, Value};

/// An id that the journal gave out, and the value it last stood for.
struct Known<'a> {
    id: i64,
    parent: Option<i64>,
    name: Cow<'a, str>,
    code: Cow<'a, str>,
    origin: Origin,
    /// The value that has it in this run.
    holder: Option<Value>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Generated,
    Sift,
    Assigned,
    Declared,
}

#[derive(Default)]
struct History<'a> {
    known: Vec<Known<'a>>,
    by_id: HashMap<i64, usize>,
    /// The parent and name that edits gave a known value. A file may come to say the same.
    edited: HashMap<usize, (Option<i64>, Cow<'a, str>)>,
    /// The entries that change values and do not make them.
    edits: Vec<Entry<'a>>,
}

impl Checked {
    /// Gives every value its id, and brings back the generated values and the edits.
    pub fn open(self, mut journal: Journal) -> Result<(Dimension, Ledger), DimensionError> {
        let mut dimension = self.0;
        let mut history = History::read(&journal)?;
        let mut news = history.adopt_declared_ids(&dimension)?;
        let unnumbered: Vec<Value> =
            dimension.values().filter(|&value| dimension.id(value) == NO_ID).collect();
        let twins = history.recognise(&mut dimension, &unnumbered);

        let after_known = history.known.iter().map(|known| known.id.saturating_add(1)).max();
        let next_id = after_known.unwrap_or(i64::MIN).max(dimension.options.first_id);
        let mut ledger = Ledger::new(Journal::new(""), next_id, &dimension);
        for &value in &unnumbered {
            if dimension.id(value) == NO_ID && !twins.contains_key(&value) {
                dimension.ids[value.index()] = ledger.take_id(&dimension)?;
            }
        }
        for &value in unnumbered.iter().filter(|value| !twins.contains_key(value)) {
            let first_of = |parent| *twins.get(&parent).unwrap_or(&parent);
            let (id, parent) = (
                dimension.id(value),
                dimension.parent(value).map(|parent| dimension.id(first_of(parent))),
            );
            let (name, code) = (dimension.name(value), dimension.code(value).unwrap_or_default());
            let recorded =
                history.by_id.get(&id).map(|&index| &history.known[index]).is_some_and(|known| {
                    (known.origin, known.parent, &*known.name, &*known.code)
                        == (Origin::Assigned, parent, name, code)
                });
            if !recorded {
                news.push(Entry::Assigned {
                    id,
                    parent,
                    name: name.to_owned().into(),
                    code: code.to_owned().into(),
                });
            }
        }
        dimension.absorb_twins(&twins);
        history.restore(&mut dimension, &mut ledger);
        for edit in latest_decisions(&history.edits, dimension.compare()) {
            dimension.replay(edit);
        }
        dimension.settle_edits();
        drop(history);
        news.iter().for_each(|entry| journal.push(entry));
        ledger.journal = journal;
        Ok((dimension, ledger))
    }
}

/// The edits, less each decision on a text that a later review has replaced.
fn latest_decisions<'a>(edits: &'a [Entry<'a>], compare: Compare) -> Vec<&'a Entry<'a>> {
    let mut decided = HashSet::default();
    let is_latest = |entry: &&Entry| match entry {
        Entry::Synonym { text, scope, reviewed: true, .. } | Entry::Ignored { text, scope } => {
            decided.insert((compare.folded(text), Compare::Loose.folded(scope)))
        }
        _ => true,
    };
    let mut latest: Vec<_> = edits.iter().rev().filter(is_latest).collect();
    latest.reverse();
    latest
}

impl<'a> History<'a> {
    fn read(journal: &'a Journal) -> Result<Self, DimensionError> {
        let mut history = Self::default();
        for entry in journal.read() {
            match entry? {
                Entry::Generated { id, parent, name, sift } => {
                    let origin = if sift { Origin::Sift } else { Origin::Generated };
                    history.record(Known {
                        id,
                        parent,
                        name,
                        code: "".into(),
                        origin,
                        holder: None,
                    });
                }
                Entry::Assigned { id, parent, name, code } => {
                    history.record(Known {
                        id,
                        parent,
                        name,
                        code,
                        origin: Origin::Assigned,
                        holder: None,
                    });
                }
                Entry::Declared { id } => {
                    if let Some(&index) = history.by_id.get(&id) {
                        history.known[index].origin = Origin::Declared;
                    }
                }
                edit => {
                    match &edit {
                        Entry::Renamed { id, name, .. } => {
                            history.edit(*id, |place| place.1 = name.clone())
                        }
                        Entry::Moved { id, parent, .. } => {
                            history.edit(*id, |place| place.0 = *parent)
                        }
                        _ => {}
                    }
                    history.edits.push(edit);
                }
            }
        }
        Ok(history)
    }

    fn record(&mut self, known: Known<'a>) {
        let index = *self.by_id.entry(known.id).or_insert(self.known.len());
        match self.known.get_mut(index) {
            Some(earlier) => *earlier = known,
            None => self.known.push(known),
        }
    }

    fn edit(&mut self, id: i64, change: impl FnOnce(&mut (Option<i64>, Cow<'a, str>))) {
        if let Some(&index) = self.by_id.get(&id) {
            let known = &self.known[index];
            change(self.edited.entry(index).or_insert_with(|| (known.parent, known.name.clone())));
        }
    }

    /// The parents and names under which a known value can be recognised.
    fn places(&self, index: usize) -> impl Iterator<Item = (Option<i64>, &str)> {
        let known = &self.known[index];
        let edited = self.edited.get(&index).map(|(parent, name)| (*parent, &**name));
        std::iter::once((known.parent, &*known.name)).chain(edited)
    }

    /// A declaration may use an id that was given out only for the value that got it.
    fn adopt_declared_ids(
        &mut self,
        dimension: &Dimension,
    ) -> Result<Vec<Entry<'static>>, DimensionError> {
        let mut adopted = Vec::new();
        let mut synonyms: Option<HashSet<(Value, String)>> = None;
        let compare = Compare::Loose;
        for value in dimension.values() {
            let id = dimension.id(value);
            let Some(&index) = self.by_id.get(&id) else { continue };
            let known = &self.known[index];
            if known.origin != Origin::Declared {
                let mut is_spelling = |name: &str| {
                    let all = || {
                        dimension
                            .synonyms()
                            .map(|synonym| (synonym.value, compare.folded(synonym.text)))
                            .collect()
                    };
                    compare.same(name, dimension.name(value))
                        || synonyms.get_or_insert_with(all).contains(&(value, compare.folded(name)))
                };
                if dimension.code(value) != Some(&known.code)
                    && !self.places(index).any(|(_, name)| is_spelling(name))
                {
                    let reason = format!(
                        "{} is declared with the id {id}, which collides with the id generated for {}",
                        Quoted(dimension.name(value)),
                        Quoted(&known.name)
                    );
                    return Err(DimensionError::Conflict(Problem { value, reason }));
                }
                adopted.push(Entry::Declared { id });
            }
            self.known[index].holder = Some(value);
        }
        Ok(adopted)
    }

    /// Gives known ids to the values declared without one: by code, else by path, else by a name
    /// that is unique. Returns the values that only repeat an earlier one.
    fn recognise(
        &mut self,
        dimension: &mut Dimension,
        unnumbered: &[Value],
    ) -> HashMap<Value, Value> {
        let mut levels: Vec<Vec<Value>> = Vec::new();
        for &value in unnumbered {
            let depth = dimension.lineage(value).count();
            levels.resize(levels.len().max(depth), Vec::new());
            levels[depth - 1].push(value);
        }
        let twins = dimension.twins(&levels);
        if unnumbered.is_empty() || self.known.is_empty() {
            return twins;
        }
        let coded = self.known.iter().zip(0..).filter(|(known, _)| !known.code.is_empty());
        let by_code: HashMap<&str, usize> =
            coded.map(|(known, index)| (&*known.code, index)).collect();
        let coded: Vec<_> = unnumbered
            .iter()
            .filter_map(|&value| Some((value, *by_code.get(dimension.code(value)?)?)))
            .collect();
        drop(by_code);
        coded.into_iter().for_each(|(value, index)| self.claim(dimension, value, index));

        let compare = dimension.compare();
        let index = NameIndex::new(self, compare);
        let mut name_counts: Option<HashMap<u64, u32>> = None;
        // Parents go first, since a path is a parent's id and a name.
        for level in &levels {
            for rule in [Rule::ExactPath, Rule::LoosePath, Rule::UniqueName] {
                for &value in level {
                    if dimension.id(value) != NO_ID || twins.contains_key(&value) {
                        continue;
                    }
                    let name = dimension.name(value);
                    let parent = dimension
                        .parent(value)
                        .map(|parent| dimension.id(*twins.get(&parent).unwrap_or(&parent)));
                    let hash = index.hash(name);
                    let fits = |&candidate: &usize| {
                        let known = &self.known[candidate];
                        let same_place =
                            |(known_parent, known_name): (Option<i64>, &str)| match rule {
                                Rule::ExactPath => known_parent == parent && known_name == name,
                                Rule::LoosePath => {
                                    known_parent == parent && compare.same(known_name, name)
                                }
                                Rule::UniqueName => compare.same(known_name, name),
                            };
                        known.holder.is_none()
                            && (known.code.is_empty() || dimension.code(value).is_none())
                            && (known.origin == Origin::Sift) <= dimension.is_sift_node(value)
                            && self.places(candidate).any(same_place)
                    };
                    let found = if rule == Rule::UniqueName {
                        let counts =
                            name_counts.get_or_insert_with(|| index.count_names(dimension, &twins));
                        let candidates = if counts[&hash] == 1 { index.named(hash) } else { &[] };
                        only(candidates.iter().map(|entry| entry.2).filter(fits))
                            .filter(|&found| self.may_move(found, dimension))
                    } else {
                        let mut candidates = index.placed(hash, parent).filter(fits);
                        if rule == Rule::ExactPath { candidates.next() } else { only(candidates) }
                    };
                    if let Some(found) = found {
                        self.claim(dimension, value, found);
                    }
                }
            }
        }
        twins
    }

    /// A value that was generated from a path is known by that path, not by its last name.
    fn may_move(&self, index: usize, dimension: &Dimension) -> bool {
        let known = &self.known[index];
        let sifts = |id: i64| {
            self.by_id.get(&id).is_some_and(|&parent| self.known[parent].origin == Origin::Sift)
                || dimension
                    .sift_nodes
                    .values()
                    .flatten()
                    .any(|&(node, _)| dimension.id(node) == id)
        };
        known.origin != Origin::Generated || known.parent.is_none_or(sifts)
    }

    fn claim(&mut self, dimension: &mut Dimension, value: Value, index: usize) {
        if self.known[index].holder.is_none() {
            self.known[index].holder = Some(value);
            dimension.ids[value.index()] = self.known[index].id;
        }
    }

    /// Adds the generated values that no declaration has taken over, the ancestors they need, and
    /// merged values that are no longer declared. Other ids that nothing holds wait in case the data brings their value back.
    fn restore(&self, dimension: &mut Dimension, ledger: &mut Ledger) {
        let mut alive = vec![false; self.known.len()];
        for (index, known) in self.known.iter().enumerate() {
            let mut next =
                Some(index).filter(|_| matches!(known.origin, Origin::Generated | Origin::Sift));
            while let Some(index) =
                next.filter(|&index| !alive[index] && self.known[index].holder.is_none())
            {
                alive[index] = true;
                next = self.known[index].parent.and_then(|id| self.by_id.get(&id).copied());
            }
        }
        let mut links = Vec::new();
        for (known, alive) in self.known.iter().zip(alive) {
            if alive {
                let node =
                    Node { generated: true, sift: known.origin == Origin::Sift, ..Node::default() };
                let value = dimension.push(known.id, &known.name, node);
                links.extend(known.parent.map(|parent| (value, parent)));
            } else if known.holder.is_none() {
                ledger.retire(known.parent, dimension.compare().folded(&known.name), known.id);
            }
        }
        for edit in &self.edits {
            if let Entry::Merged { id, parent, name, .. } = edit
                && dimension.holder_of(*id).is_none()
            {
                let value = dimension.push(*id, name, Node { generated: true, ..Node::default() });
                links.extend(parent.map(|parent| (value, parent)));
            }
        }
        for (value, parent) in links {
            let parent =
                dimension.holder_of(parent).filter(|&parent| dimension.may_hold(parent, value));
            dimension.nodes[value.index()].parent = parent;
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rule {
    ExactPath,
    LoosePath,
    UniqueName,
}

fn only(mut candidates: impl Iterator<Item = usize>) -> Option<usize> {
    let first = candidates.next()?;
    candidates.all(|other| other == first).then_some(first)
}

/// The known values, sorted by the hash of their folded name and then by parent.
struct NameIndex {
    hasher: RandomState,
    compare: Compare,
    entries: Vec<(u64, Option<i64>, usize)>,
}

impl NameIndex {
    fn new(history: &History, compare: Compare) -> Self {
        let mut index = Self {
            hasher: RandomState::default(),
            compare,
            entries: Vec::with_capacity(history.known.len()),
        };
        for known in 0..history.known.len() {
            for (parent, name) in history.places(known) {
                index.entries.push((index.hash(name), parent, known));
            }
        }
        index.entries.sort_unstable();
        index
    }

    fn hash(&self, name: &str) -> u64 {
        self.hasher.hash_one(self.compare.fold(name, &mut String::new()))
    }

    fn named(&self, hash: u64) -> &[(u64, Option<i64>, usize)] {
        let rest = &self.entries[self.entries.partition_point(|entry| entry.0 < hash)..];
        &rest[..rest.partition_point(|entry| entry.0 == hash)]
    }

    fn placed(&self, hash: u64, parent: Option<i64>) -> impl Iterator<Item = usize> {
        let first = self.entries.partition_point(|entry| (entry.0, entry.1) < (hash, parent));
        self.entries[first..]
            .iter()
            .take_while(move |entry| (entry.0, entry.1) == (hash, parent))
            .map(|entry| entry.2)
    }

    fn count_names(
        &self,
        dimension: &Dimension,
        twins: &HashMap<Value, Value>,
    ) -> HashMap<u64, u32> {
        let mut counts = HashMap::default();
        for value in dimension.values().filter(|value| !twins.contains_key(value)) {
            *counts.entry(self.hash(dimension.name(value))).or_default() += 1;
        }
        counts
    }
}
