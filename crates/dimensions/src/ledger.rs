//! Gives out ids, and records each in the journal.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use unicode_normalization::UnicodeNormalization;

use crate::dimension::ValueNode;
use crate::journal::JournalEntry;
use crate::{Dimension, DimensionError, Journal, MAX_DEPTH, ReviewStatus, Value};

/// The only way in which a [`Dimension`] changes. Every method takes the dimension that was
/// opened with this ledger.
#[derive(Debug, Clone)]
pub struct Ledger {
    pub(crate) journal: Journal,
    next_id: i64,
    /// Takes the place of its own counter.
    pub(crate) space: Option<crate::IdSpace>,
    /// Declared ids that the counter must step over.
    declared_ahead: HashSet<i64>,
    /// The first and last of each run of ids that once were declared.
    pub(crate) reserved: BTreeMap<i64, i64>,
    /// The values that have had children, once a merge has needed to know.
    pub(crate) parents: Option<HashSet<Value>>,
    /// The ids of values that are no longer declared, by parent id and folded name.
    retired: HashMap<(Option<i64>, String), i64>,
}

impl Ledger {
    pub(crate) fn new(journal: Journal, next_id: i64, dimension: &Dimension) -> Self {
        let declared_ahead = dimension.ids.iter().copied().filter(|&id| id >= next_id).collect();
        Self {
            journal,
            next_id,
            space: None,
            declared_ahead,
            reserved: BTreeMap::new(),
            parents: None,
            retired: HashMap::default(),
        }
    }

    /// Everything decided so far. Save it before publishing any table that holds its ids.
    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// Adds a value that the data brought in.
    ///
    /// # Errors
    ///
    /// Fails if the dimension cannot take it, as when no id is left.
    pub fn generate(
        &mut self,
        dimension: &mut Dimension,
        parent: Option<Value>,
        name: &str,
    ) -> Result<Value, DimensionError> {
        self.add(dimension, name, ValueNode { parent, ..ValueNode::default() })
    }

    /// The parent for a new value of this name below `start`: the deepest declared sift node that
    /// holds it, and then `depth` nodes named by its first letters, which are made if need be.
    ///
    /// # Errors
    ///
    /// Fails if the dimension cannot take it, as when no id is left.
    pub fn sift(
        &mut self,
        dimension: &mut Dimension,
        start: Option<Value>,
        name: &str,
        depth: usize,
    ) -> Result<Option<Value>, DimensionError> {
        let (mut parent, mut prefix) = (dimension.sift(start, name), String::new());
        for letter in name.nfc().take(depth) {
            prefix.extend(letter.to_uppercase());
            if !letter.is_whitespace() {
                let mut found = Vec::new();
                dimension.children_named(parent, &prefix, &mut found);
                let existing = found.into_iter().find(|&child| dimension.is_sift_node(child));
                parent = Some(existing.map_or_else(
                    || {
                        self.add(
                            dimension,
                            &prefix,
                            ValueNode { parent, sift: true, ..ValueNode::default() },
                        )
                    },
                    Ok,
                )?);
            }
        }
        Ok(parent)
    }

    /// Records the declared ids that the counter has yet to reach, so that it steps over them even
    /// after their values are gone. It is for a dimension that gives out ids.
    pub fn reserve_declared_ids(&mut self) {
        let mut ids: Vec<i64> = self
            .declared_ahead
            .iter()
            .copied()
            .filter(|&id| self.space.is_none() && self.reserved_until(id).is_none())
            .collect();
        ids.sort_unstable();
        for run in ids.chunk_by(|a, b| a + 1 == *b) {
            self.journal.push(&JournalEntry::Reserved { first: run[0], last: run[run.len() - 1] });
        }
    }

    fn reserved_until(&self, id: i64) -> Option<i64> {
        self.reserved.range(..=id).next_back().map(|(_, &last)| last).filter(|&last| id <= last)
    }

    /// Adds a synonym that the data brought in.
    ///
    /// # Errors
    ///
    /// Fails if the dimension cannot take it, as when no id is left.
    pub fn learn(
        &mut self,
        dimension: &mut Dimension,
        value: Value,
        text: &str,
        scope: Option<&str>,
    ) -> Result<(), DimensionError> {
        dimension.overflow().map_or(Ok(()), |reason| Err(DimensionError::Refused(reason)))?;
        let id = dimension.id(value);
        self.journal.push(&JournalEntry::Synonym {
            id,
            text: text.into(),
            scope: scope.unwrap_or_default().into(),
            within: None,
            reviewed: false,
        });
        dimension.push_synonym(value, text, scope, ReviewStatus::Generated);
        Ok(())
    }

    fn add(
        &mut self,
        dimension: &mut Dimension,
        name: &str,
        node: ValueNode,
    ) -> Result<Value, DimensionError> {
        dimension.overflow().map_or(Ok(()), |reason| Err(DimensionError::Refused(reason)))?;
        if node.parent.is_some_and(|parent| dimension.lineage(parent).count() >= MAX_DEPTH) {
            return Err(DimensionError::Refused(format!(
                "the tree would be deeper than the limit of {MAX_DEPTH} levels"
            )));
        }
        let parent = node.parent.map(|parent| dimension.id(parent));
        let revived = (!self.retired.is_empty() && !node.sift)
            .then(|| self.retired.remove(&(parent, dimension.compare().folded(name))));
        let id = revived
            .flatten()
            .filter(|&id| dimension.holder_of(id).is_none())
            .map_or_else(|| self.take_id(dimension), Ok)?;
        self.journal.push(&JournalEntry::Generated {
            id,
            parent,
            name: name.into(),
            sift: node.sift,
        });
        self.parents.iter_mut().for_each(|parents| parents.extend(node.parent));
        Ok(dimension.push(id, name, ValueNode { generated: true, ..node }))
    }

    pub(crate) fn take_id(&mut self, dimension: &Dimension) -> Result<i64, DimensionError> {
        let spent = || {
            DimensionError::Refused(format!(
                "dimension {} has run out of ids",
                dimension.options.name
            ))
        };
        if let Some(space) = &self.space {
            return space.take().ok_or_else(spent);
        }
        loop {
            let id = self.next_id;
            self.next_id = id.checked_add(1).ok_or_else(spent)?;
            if !self.declared_ahead.contains(&id) && self.reserved_until(id).is_none() {
                return Ok(id);
            }
        }
    }

    pub(crate) fn retire(&mut self, parent: Option<i64>, folded_name: String, id: i64) {
        self.retired.insert((parent, folded_name), id);
    }
}
