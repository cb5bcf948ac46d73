//! What a journal says of each id that it gave out.

use std::borrow::Cow;
use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use crate::journal::JournalEntry;
use crate::{Compare, DimensionError, Journal, Value};

/// An id that the journal gave out, and the value it last stood for.
pub(crate) struct KnownId<'a> {
    pub id: i64,
    pub parent: Option<i64>,
    pub name: Cow<'a, str>,
    pub code: Cow<'a, str>,
    pub origin: IdOrigin,
    /// The value that has it in this run.
    pub holder: Option<Value>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IdOrigin {
    Generated,
    Sift,
    Assigned,
    Declared,
}

type TreePosition<'a> = (Option<i64>, Cow<'a, str>);

#[derive(Default)]
pub(crate) struct IdHistory<'a> {
    /// By id, which is also the order in which they were given out.
    pub known: Vec<KnownId<'a>>,
    /// By id, each parent and name that edits have given a value. A file may come to say the same.
    edited: HashMap<i64, Vec<TreePosition<'a>>>,
    pub reserved: BTreeMap<i64, i64>,
    /// The entries that change values and do not make them.
    pub edits: Vec<JournalEntry<'a>>,
    /// Those that have been taken back.
    pub undone: Vec<JournalEntry<'a>>,
}

impl<'a> IdHistory<'a> {
    pub fn read(journal: &'a Journal) -> Result<Self, DimensionError> {
        let mut history = Self { known: Vec::with_capacity(journal.entries()), ..Self::default() };
        let undone = journal.undone();
        for (number, entry) in (1..).zip(journal.read()) {
            match entry? {
                entry if undone.contains(&number) => history.undone.push(entry),
                JournalEntry::Generated { id, parent, name, sift } => {
                    let origin = if sift { IdOrigin::Sift } else { IdOrigin::Generated };
                    history.record(KnownId {
                        id,
                        parent,
                        name,
                        code: "".into(),
                        origin,
                        holder: None,
                    });
                }
                JournalEntry::Assigned { id, parent, name, code } => history.record(KnownId {
                    id,
                    parent,
                    name,
                    code,
                    origin: IdOrigin::Assigned,
                    holder: None,
                }),
                JournalEntry::Reserved { first, last } => _ = history.reserved.insert(first, last),
                JournalEntry::Declared { id } => {
                    if let Some(index) = history.index_of(id) {
                        history.known[index].origin = IdOrigin::Declared;
                    }
                }
                edit => {
                    match &edit {
                        JournalEntry::Renamed { id, name, .. } => {
                            history.edit(*id, |place| place.1 = name.clone())
                        }
                        JournalEntry::Moved { id, parent, .. } => {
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

    pub fn index_of(&self, id: i64) -> Option<usize> {
        self.search(id).ok()
    }

    fn search(&self, id: i64) -> Result<usize, usize> {
        // Ids count up with few gaps, so the first guess is nearly always right.
        let guess =
            self.known.first().and_then(|first| usize::try_from(id.checked_sub(first.id)?).ok());
        match guess.filter(|&guess| self.known.get(guess).is_some_and(|known| known.id == id)) {
            Some(index) => Ok(index),
            None if self.known.last().is_none_or(|last| last.id < id) => Err(self.known.len()),
            None => self.known.binary_search_by_key(&id, |known| known.id),
        }
    }

    fn record(&mut self, known: KnownId<'a>) {
        match self.search(known.id) {
            Ok(index) => self.known[index] = known,
            Err(index) => self.known.insert(index, known),
        }
    }

    fn edit(&mut self, id: i64, change: impl FnOnce(&mut TreePosition<'a>)) {
        if let Some(known) = self.index_of(id).map(|index| &self.known[index]) {
            let places = self.edited.entry(id).or_default();
            change(places.push_mut(
                places.last().cloned().unwrap_or_else(|| (known.parent, known.name.clone())),
            ));
        }
    }

    /// The parents and names under which a known value can be recognised, the latest last.
    pub fn places(&self, index: usize) -> impl Iterator<Item = (Option<i64>, &str)> {
        let known = &self.known[index];
        let edited = self
            .edited
            .get(&known.id)
            .into_iter()
            .flatten()
            .map(|(parent, name)| (*parent, &**name));
        std::iter::once((known.parent, &*known.name)).chain(edited)
    }

    pub fn has_edited_places(&self) -> bool {
        !self.edited.is_empty()
    }

    /// The edits, less each decision on a text that a later review has replaced.
    pub fn latest_edits(&self, compare: Compare) -> Vec<&JournalEntry<'a>> {
        let mut decided = HashSet::default();
        let is_latest = |entry: &&JournalEntry| match entry {
            JournalEntry::Synonym { text, scope, within, reviewed: true, .. } => {
                decided.insert((compare.folded(text), Compare::Loose.folded(scope), *within))
            }
            JournalEntry::Ignored { text, scope } => {
                decided.insert((compare.folded(text), Compare::Loose.folded(scope), None))
            }
            _ => true,
        };
        let mut latest: Vec<_> = self.edits.iter().rev().filter(is_latest).collect();
        latest.reverse();
        latest
    }
}
