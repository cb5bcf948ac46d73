//! Joins today's declarations to the ids of earlier runs.

use foldhash::HashSet;
use siftload_core::Quoted;

use crate::declare::NO_ID;
use crate::dimension::ValueNode;
use crate::history::{IdHistory, IdOrigin};
use crate::journal::JournalEntry;
use crate::recognise::recognise;
use crate::{CheckedValues, Compare, Dimension, DimensionError, Journal, Ledger, Problem, Value};

impl CheckedValues {
    /// Gives every value its id, and brings back the generated values and the edits.
    ///
    /// # Errors
    ///
    /// Fails if the journal is damaged, or if a declared value contradicts an id that it has given
    /// out.
    pub fn open(self, saved: Journal) -> Result<(Dimension, Ledger), DimensionError> {
        self.open_in(saved, None)
    }

    /// The same for a dimension that may share its counter with others.
    ///
    /// # Errors
    ///
    /// Fails if the journal is damaged, or if a declared value contradicts an id that it has given
    /// out.
    pub fn open_in(
        self,
        saved: Journal,
        space: Option<crate::IdSpace>,
    ) -> Result<(Dimension, Ledger), DimensionError> {
        let (mut dimension, mut history) = (self.0, IdHistory::read(&saved)?);
        let after_known = history.known.last().map_or(i64::MIN, |known| known.id.saturating_add(1));
        // The history borrows the saved journal, so until the end the ledger has only what is new.
        let mut ledger =
            Ledger::new(Journal::new(""), after_known.max(dimension.options.first_id), &dimension);
        (ledger.reserved, ledger.space) = (std::mem::take(&mut history.reserved), space);
        history.adopt_declared_ids(&dimension)?.iter().for_each(|entry| ledger.journal.push(entry));
        history.number(&mut dimension, &mut ledger)?;
        history.restore(&mut dimension, &mut ledger);
        for edit in history.latest_edits(dimension.compare()) {
            dimension.replay(edit);
        }
        history.undone.iter().for_each(|entry| dimension.refuse_similar(entry));
        dimension.settle_edits();
        drop(history);
        ledger.journal = saved.followed_by(ledger.journal);
        Ok((dimension, ledger))
    }
}

impl IdHistory<'_> {
    /// A declaration may use an id that was given out only for the value that got it.
    fn adopt_declared_ids(
        &mut self,
        dimension: &Dimension,
    ) -> Result<Vec<JournalEntry<'static>>, DimensionError> {
        let mut adopted = Vec::new();
        let mut synonyms: Option<HashSet<(Value, String)>> = None;
        let compare = Compare::Loose;
        for value in dimension.values() {
            let id = dimension.id(value);
            let Some(index) = self.index_of(id) else { continue };
            let known = &self.known[index];
            if known.origin != IdOrigin::Declared {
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
                adopted.push(JournalEntry::Declared { id });
            }
            self.known[index].holder = Some(value);
        }
        Ok(adopted)
    }

    /// Gives an id to each value that was declared without one, and records what is new about it.
    fn number(
        &mut self,
        dimension: &mut Dimension,
        ledger: &mut Ledger,
    ) -> Result<(), DimensionError> {
        let mut unnumbered: Vec<Value> =
            dimension.values().filter(|&value| dimension.id(value) == NO_ID).collect();
        let mut levels: Vec<Vec<Value>> = Vec::new();
        for &value in &unnumbered {
            let depth = dimension.lineage(value).count();
            levels.resize(levels.len().max(depth), Vec::new());
            levels[depth - 1].push(value);
        }
        let twins = dimension.twins(&levels);
        recognise(self, dimension, &levels, &twins);
        unnumbered.retain(|value| !twins.contains_key(value));
        for &value in &unnumbered {
            if dimension.id(value) == NO_ID {
                dimension.ids[value.index()] = ledger.take_id(dimension)?;
            }
        }
        for value in unnumbered {
            let parent = dimension
                .parent(value)
                .map(|parent| dimension.id(*twins.get(&parent).unwrap_or(&parent)));
            let (id, name, code) = (
                dimension.id(value),
                dimension.name(value),
                dimension.code(value).unwrap_or_default(),
            );
            let recorded = self
                .index_of(id)
                .map(|index| &self.known[index])
                .map(|known| (known.origin, known.parent, &*known.name, &*known.code));
            if recorded != Some((IdOrigin::Assigned, parent, name, code)) {
                ledger.journal.push(&JournalEntry::Assigned {
                    id,
                    parent,
                    name: name.into(),
                    code: code.into(),
                });
            }
        }
        dimension.absorb_twins(&twins);
        Ok(())
    }

    /// Adds the generated values that no declaration has taken over, the ancestors they need, and
    /// merged values that are no longer declared. Other ids that nothing holds wait in case the data brings their value back.
    fn restore(&self, dimension: &mut Dimension, ledger: &mut Ledger) {
        let mut alive = vec![false; self.known.len()];
        for (index, known) in self.known.iter().enumerate() {
            let mut next = Some(index)
                .filter(|_| matches!(known.origin, IdOrigin::Generated | IdOrigin::Sift));
            while let Some(index) =
                next.filter(|&index| !alive[index] && self.known[index].holder.is_none())
            {
                alive[index] = true;
                next = self.known[index].parent.and_then(|id| self.index_of(id));
            }
        }
        let mut links = Vec::new();
        for (known, alive) in self.known.iter().zip(alive) {
            if alive {
                let node = ValueNode {
                    generated: true,
                    sift: known.origin == IdOrigin::Sift,
                    ..ValueNode::default()
                };
                let value = dimension.push(known.id, &known.name, node);
                links.extend(known.parent.map(|parent| (value, parent)));
            } else if known.holder.is_none() {
                ledger.retire(known.parent, dimension.compare().folded(&known.name), known.id);
            }
        }
        for edit in self.edits.iter().chain(&self.undone) {
            if let JournalEntry::Merged { id, parent, name, .. } = edit
                && dimension.holder_of(*id).is_none()
            {
                let value = dimension.push(
                    *id,
                    name,
                    ValueNode { generated: true, ..ValueNode::default() },
                );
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
