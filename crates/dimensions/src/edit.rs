//! Changes that a person makes. Ids stay valid through all of them.

use siftload_core::Quoted;

use crate::decisions::DecidedSpelling;
use crate::journal::JournalEntry;
use crate::{Dimension, DimensionError, Ledger, MAX_DEPTH, ReviewStatus, SimilarChoice, Value};

/// A person's decision about a dimension.
#[derive(Debug, Clone, Copy)]
pub enum Edit<'a> {
    /// A text means a value.
    Synonym {
        /// The value that the edit is about.
        value: Value,
        /// The spelling that the edit is about.
        text: &'a str,
        /// The only scope in which it does.
        scope: Option<&'a str>,
        /// The ancestor under which it was decided. Under another, the text may be decided otherwise.
        within: Option<Value>,
    },
    /// The text means nothing, in one scope or in all.
    Ignore(&'a str, Option<&'a str>),
    /// A generated value is right as it is.
    Keep(Value),
    /// A new name. The old one still matches.
    Rename(Value, &'a str),
    /// A new parent. The old path still matches.
    Move(Value, Option<Value>),
    /// The first value becomes the second, which takes its spellings and its children. Children
    /// of the same name are merged too.
    Merge(Value, Value),
}

impl Ledger {
    /// Makes a change and records it.
    ///
    /// # Errors
    ///
    /// Fails if the change contradicts the dimension, which then stays as it was.
    pub fn edit(&mut self, dimension: &mut Dimension, edit: Edit) -> Result<(), DimensionError> {
        dimension.refusal(edit).map_or(Ok(()), |reason| Err(DimensionError::Refused(reason)))?;
        match edit {
            Edit::Merge(value, into) => self.prepare_merge(dimension, value, into)?,
            Edit::Move(_, parent) => {
                self.parents.iter_mut().for_each(|parents| parents.extend(parent))
            }
            _ => {}
        }
        let id = |value| dimension.id(value);
        let text = |text: Option<&str>| text.unwrap_or_default().to_owned().into();
        let entry = match edit {
            Edit::Synonym { value, text: spelling, scope, within } => JournalEntry::Synonym {
                id: id(value),
                text: spelling.into(),
                scope: text(scope),
                within: within.map(id),
                reviewed: true,
            },
            Edit::Ignore(spelling, scope) => {
                JournalEntry::Ignored { text: spelling.into(), scope: text(scope) }
            }
            Edit::Keep(value) => JournalEntry::Reviewed { id: id(value) },
            Edit::Rename(value, name) => JournalEntry::Renamed {
                id: id(value),
                name: name.into(),
                was: text(Some(dimension.name(value))),
            },
            Edit::Move(value, parent) => JournalEntry::Moved {
                id: id(value),
                parent: parent.map(id),
                was: dimension.parent(value).map(id),
            },
            Edit::Merge(value, into) => JournalEntry::Merged {
                id: id(value),
                into: id(into),
                parent: dimension.parent(value).map(id),
                name: text(Some(dimension.name(value))),
            },
        };
        self.journal.push(&entry);
        dimension.replay(&entry);
        if matches!(edit, Edit::Merge(..)) {
            dimension.settle_edits();
        }
        Ok(())
    }

    fn prepare_merge(
        &mut self,
        dimension: &mut Dimension,
        value: Value,
        into: Value,
    ) -> Result<(), DimensionError> {
        let parents = self.parents.get_or_insert_with(|| {
            dimension.values().filter_map(|value| dimension.parent(value)).collect()
        });
        if parents.contains(&value) {
            parents.insert(into);
            let is_child = |&child: &Value| {
                dimension.parent(child) == Some(value) && dimension.survivor(child) == child
            };
            for child in dimension.values().filter(is_child).collect::<Vec<_>>() {
                let mut namesakes = Vec::new();
                dimension.children_named(Some(into), dimension.name(child), &mut namesakes);
                if let Some(&namesake) = namesakes
                    .iter()
                    .find(|&&other| dimension.lineage(other).all(|above| above != value))
                {
                    self.edit(dimension, Edit::Merge(child, namesake))?;
                }
            }
        }
        // Its declaration may now be deleted, and its spellings must outlive that.
        if !dimension.is_generated(value) {
            let of_value = dimension.synonyms().filter(|synonym| {
                synonym.value == value && synonym.standing == ReviewStatus::Declared
            });
            for (text, scope) in of_value
                .map(|synonym| (synonym.text, synonym.scope))
                .chain(dimension.code(value).map(|code| (code, None)))
            {
                let (id, scope) = (dimension.id(into), scope.unwrap_or_default().into());
                self.journal.push(&JournalEntry::Synonym {
                    id,
                    text: text.into(),
                    scope,
                    within: None,
                    reviewed: true,
                });
            }
        }
        Ok(())
    }
}

impl Dimension {
    fn refusal(&self, edit: Edit) -> Option<String> {
        let taken = |value: Value, parent: Option<Value>, name: &str| {
            let mut found = Vec::new();
            self.children_named(parent, name, &mut found);
            let clash = |&other: &Value| {
                other != value
                    && self.parent(other) == parent
                    && self.compare().same(self.name(other), name)
            };
            let other = found.into_iter().find(clash)?;
            Some(format!(
                "{} (id {}) is already there; merge the two if they are one",
                Quoted(&self.path(other)),
                self.id(other)
            ))
        };
        let circular = |value: Value, other: Value| {
            format!(
                "{} is {} or lies under it",
                Quoted(&self.path(other)),
                Quoted(&self.path(value))
            )
        };
        self.overflow().or_else(|| match edit {
            Edit::Rename(_, name) if name.trim().is_empty() => {
                Some("a name cannot be empty".into())
            }
            Edit::Rename(value, name) => taken(value, self.parent(value), name),
            Edit::Move(value, Some(other)) | Edit::Merge(value, other)
                if self.lineage(other).any(|above| above == value) =>
            {
                Some(circular(value, other))
            }
            Edit::Move(value, Some(other)) | Edit::Merge(value, other)
                if self.too_deep(value, other) =>
            {
                Some(format!("the tree would be deeper than the limit of {MAX_DEPTH} levels"))
            }
            Edit::Move(value, parent) => taken(value, parent, self.name(value)),
            _ => None,
        })
    }

    fn too_deep(&self, value: Value, new_parent: Value) -> bool {
        let (old, new) = (self.lineage(value).count() - 1, self.lineage(new_parent).count());
        // Trees are shallow, so the search below the value is nearly always spared.
        new > old
            && new >= 16
            && self.values().any(|other| {
                self.lineage(other)
                    .position(|above| above == value)
                    .is_some_and(|below| new + below >= MAX_DEPTH)
            })
    }

    /// Whether `value` can go under `parent` without making a cycle.
    pub(crate) fn may_hold(&self, parent: Value, value: Value) -> bool {
        self.lineage(parent)
            .enumerate()
            .all(|(depth, above)| above != value && depth + 1 < MAX_DEPTH)
    }

    /// Applies an entry of the journal. Where the declarations have changed since, they win: an
    /// entry whose value is gone, or no longer has the name or parent it replaced, does nothing.
    pub(crate) fn replay(&mut self, entry: &JournalEntry) -> Option<()> {
        match entry {
            JournalEntry::Synonym { id, text, scope, reviewed, within } => {
                let standing =
                    if *reviewed { ReviewStatus::Reviewed } else { ReviewStatus::Generated };
                self.push_synonym(self.by_id(*id)?, text, Some(scope), standing);
                if *reviewed && scope.is_empty() {
                    self.decide(
                        text,
                        *within,
                        Some(DecidedSpelling::Synonym(self.synonyms.len() - 1)),
                    );
                }
            }
            JournalEntry::Ignored { text, scope } => {
                self.ignored.push((self.texts.add(text), self.texts.add(scope)));
                if scope.is_empty() {
                    self.decide(text, None, None);
                }
            }
            JournalEntry::Similar { id, within, percent, text } => {
                let choice = SimilarChoice::Taken(self.holder_of(*id)?, *percent);
                self.similar.insert((self.compare().folded(text), *within), choice);
            }
            JournalEntry::Reviewed { id } => {
                let value = self.by_id(*id)?;
                self.nodes[value.index()].reviewed = true;
            }
            JournalEntry::Renamed { id, name, was } => {
                let value = self.by_id(*id)?;
                if !self.nodes[value.index()].name_is_label {
                    let standing = if self.is_generated(value) || self.name(value) != was {
                        ReviewStatus::Reviewed
                    } else {
                        ReviewStatus::Declared
                    };
                    self.push_synonym(value, was, None, standing);
                    if standing == ReviewStatus::Reviewed {
                        self.decide(
                            was,
                            None,
                            Some(DecidedSpelling::OldName(self.synonyms.len() - 1)),
                        );
                    }
                }
                self.former_places.insert((self.parent(value), self.compare().folded(was)), value);
                (self.name(value) == was).then_some(())?;
                self.nodes[value.index()].name = self.texts.add(name);
                self.nodes[value.index()].reviewed = true;
                self.index_child(value);
            }
            JournalEntry::Moved { id, parent, was } => {
                let find = |id: Option<i64>| id.map_or(Some(None), |id| self.by_id(id).map(Some));
                let (value, parent, was) = (self.by_id(*id)?, find(*parent)?, find(*was)?);
                self.former_places.insert((was, self.compare().folded(self.name(value))), value);
                (self.parent(value) == was
                    && parent.is_none_or(|parent| self.may_hold(parent, value)))
                .then_some(())?;
                self.nodes[value.index()].parent = parent;
                self.nodes[value.index()].reviewed = true;
                self.index_child(value);
            }
            JournalEntry::Merged { id, into, .. } => {
                let (value, into) = (self.by_id(*id)?, self.by_id(*into)?);
                self.may_hold(into, value).then_some(())?;
                self.former_places
                    .insert((self.parent(value), self.compare().folded(self.name(value))), value);
                self.nodes[value.index()].merged = true;
                self.survivors.insert(value, into);
                if self.is_generated(value) {
                    let name = self.name(value).to_owned();
                    self.decide(&name, None, Some(DecidedSpelling::MergedName(value)));
                }
            }
            JournalEntry::Generated { .. }
            | JournalEntry::Assigned { .. }
            | JournalEntry::Reserved { .. }
            | JournalEntry::Undone { .. }
            | JournalEntry::Declared { .. } => {}
        }
        Some(())
    }

    /// Brings what is derived from the tree up to date with the merges.
    pub(crate) fn settle_edits(&mut self) {
        if self.survivors.is_empty() {
            return;
        }
        self.children.take();
        let mut orphans: Vec<_> = self
            .former_places
            .extract_if(|(parent, _), _| {
                parent.is_some_and(|parent| self.nodes[parent.index()].merged)
            })
            .collect();
        orphans.sort();
        for ((parent, name), value) in orphans {
            self.former_places
                .entry((parent.map(|parent| self.survivor(parent)), name))
                .or_insert(value);
        }
        for index in 0..self.intervals.len() {
            self.intervals[index].0 = self.survivor(self.intervals[index].0);
        }
    }
}
