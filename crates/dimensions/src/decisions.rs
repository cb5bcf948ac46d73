//! The decisions in a journal: which of two on one text holds, and how one is taken back.

use crate::journal::JournalEntry;
use crate::{Compare, Dimension, DimensionError, Ledger, ReviewStatus, Value};

/// A spelling that a decision has made.
#[derive(Debug, Clone, Copy)]
pub(crate) enum DecidedSpelling {
    Synonym(usize),
    /// These two only follow from what was done to a value.
    OldName(usize),
    MergedName(Value),
}

/// A decision that still holds.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decision {
    /// The text that it is about, or the name of its value.
    pub text: String,
    /// The only scope in which it holds.
    pub scope: Option<String>,
    /// The ancestor under which it was made.
    pub within: Option<Value>,
    /// What was decided.
    pub kind: DecisionKind,
    /// The value that was changed, if one was.
    subject: Option<Value>,
    /// The numbers of its entries.
    entries: Vec<usize>,
}

/// What was decided on a text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DecisionKind {
    /// It means this value.
    Synonym(Value),
    /// Its value became part of this one.
    Merged(Value),
    /// A match took it for this value, with this confidence in percent.
    Similar(Value, u8),
    /// It means nothing.
    Ignored,
    /// Its generated value is right as it is.
    Kept,
    /// Its value got this name.
    Renamed(String),
    /// Its value went under this one, or to the top.
    Moved(Option<Value>),
}

impl Decision {
    /// Whether a text is the one that it is about, or names its value by a name, its path or `#` and its id.
    pub fn is_about(&self, text: &str, dimension: &Dimension) -> bool {
        let is = |other: &str| dimension.compare().same(other, text);
        is(&self.text)
            || matches!(&self.kind, DecisionKind::Renamed(name) if is(name))
            || self.subject.is_some_and(|value| {
                is(&dimension.path(value)) || text == format!("#{}", dimension.id(value))
            })
    }
}

impl Dimension {
    /// A merge or a new name leaves a spelling behind. That and a decision on its text are two
    /// words on one thing, and the later holds. `None` is the decision to ignore the text.
    pub(crate) fn decide(
        &mut self,
        text: &str,
        within: Option<i64>,
        spelling: Option<DecidedSpelling>,
    ) {
        let is_stated = |spelling| matches!(spelling, None | Some(DecidedSpelling::Synonym(_)));
        let (key, within) = (self.compare().folded(text), within.and_then(|id| self.by_id(id)));
        let mut earlier = self.decided.remove(&key).unwrap_or_default();
        earlier.retain(|&old| {
let value = match old {
DecidedSpelling::Synonym(number) | DecidedSpelling::OldName(number) => self.synonyms[number].value,
DecidedSpelling::MergedName(value) => value,
};
let is_concerned = within.is_none_or(|within| self.lineage(self.survivor(value)).any(|above| above == within));
// A value further down is known by its path, so its name says little of the bare text.
let is_nested = matches!(spelling, Some(DecidedSpelling::MergedName(own)) if self.parent(own).is_some_and(|parent| !self.is_sift_node(parent)));
if is_stated(Some(old)) == is_stated(spelling) || !is_concerned || is_nested || matches!(spelling, Some(DecidedSpelling::OldName(_))) {
return true;
}
match old {
DecidedSpelling::MergedName(value) => self.nodes[value.index()].is_overruled = true,
DecidedSpelling::Synonym(number) | DecidedSpelling::OldName(number) => self.synonyms[number].standing = ReviewStatus::Generated,
}
false
});
        earlier.extend(spelling);
        self.decided.insert(key, earlier);
    }

    /// Whether an earlier decision is one of those that a merge has brought with it: that of two
    /// children with one name, or a declared spelling that passes to the survivor.
    fn is_part_of_merge(&self, earlier: &Decision, merged: Value, into: Value) -> bool {
        match (&earlier.kind, earlier.subject) {
            (&DecisionKind::Merged(other), Some(child)) => {
                let ancestors = |value: Value| {
                    std::iter::successors(self.nodes[value.index()].parent, |above| {
                        self.nodes[above.index()].parent
                    })
                };
                self.compare().same(self.name(child), self.name(other))
                    && ancestors(child).any(|above| above == merged)
            }
            (&DecisionKind::Synonym(value), _) => {
                let is_declared = |own: &crate::dimension::Synonym| {
                    own.value == merged
                        && own.standing == ReviewStatus::Declared
                        && self.texts.get(own.text) == earlier.text
                };
                value == into
                    && (self.code(merged) == Some(&earlier.text)
                        || self.synonyms.iter().any(is_declared))
            }
            _ => false,
        }
    }
}

impl Ledger {
    /// Returns the decisions that have not been taken back, the earliest first.
    ///
    /// # Errors
    ///
    /// Fails if the journal is damaged.
    pub fn decisions(&self, dimension: &Dimension) -> Result<Vec<Decision>, DimensionError> {
        let (undone, mut all) = (self.journal.undone(), Vec::<Decision>::new());
        for (number, entry) in (1..).zip(self.journal.read()) {
            let Some(mut decision) =
                decision_of(entry?, number, dimension).filter(|_| !undone.contains(&number))
            else {
                continue;
            };
            if let (DecisionKind::Merged(into), Some(merged)) =
                (decision.kind.clone(), decision.subject)
            {
                while let Some(part) = all.pop_if(|earlier| {
                    earlier.entries[0] + 1 == decision.entries[decision.entries.len() - 1]
                        && dimension.is_part_of_merge(earlier, merged, into)
                }) {
                    decision.entries.extend(part.entries);
                }
            }
            all.push(decision);
        }
        Ok(all)
    }

    /// Takes back the latest decision on a text, in one scope if that is given, and returns it. The
    /// dimension shows the effect once it is opened again.
    ///
    /// # Errors
    ///
    /// Fails if there is no such decision.
    pub fn undo(
        &mut self,
        dimension: &Dimension,
        text: &str,
        scope: Option<&str>,
    ) -> Result<Decision, DimensionError> {
        let is_meant = |decision: &Decision| {
            decision.is_about(text, dimension)
                && scope.is_none_or(|scope| {
                    Compare::Loose.same(scope, decision.scope.as_deref().unwrap_or_default())
                })
        };
        let mut all = self.decisions(dimension)?;
        all.retain(is_meant);
        let latest = all.pop().ok_or_else(|| {
            DimensionError::Refused(format!(
                "dimension {} has no decision on {}; `siftload dim review --decided` lists them",
                dimension.options().name,
                siftload_core::Quoted(text)
            ))
        })?;
        // A text may have been taken for one value under each of several ancestors.
        let is_similar = |decision: &Decision| matches!(decision.kind, DecisionKind::Similar(..));
        all.retain(|earlier| is_similar(earlier) && is_similar(&latest));
        all.iter()
            .chain([&latest])
            .flat_map(|decision| &decision.entries)
            .for_each(|&entry| self.journal.push(&JournalEntry::Undone { entry }));
        Ok(latest)
    }
}

/// `None` for an entry that is no decision, or whose value is gone.
fn decision_of(entry: JournalEntry, number: usize, dimension: &Dimension) -> Option<Decision> {
    let value = |id: i64| dimension.holder_of(id);
    let on_text = |text: &str, scope: &str, within: Option<i64>, kind| Decision {
        text: text.into(),
        scope: Some(scope.to_owned()).filter(|scope| !scope.is_empty()),
        within: within.and_then(value),
        kind,
        subject: None,
        entries: vec![number],
    };
    let on_value = |id: i64, name: Option<&str>, kind| {
        let subject = value(id)?;
        Some(Decision {
            subject: Some(subject),
            ..on_text(name.unwrap_or(dimension.name(subject)), "", None, kind)
        })
    };
    match entry {
        JournalEntry::Synonym { id, text, scope, within, reviewed: true } => {
            Some(on_text(&text, &scope, within, DecisionKind::Synonym(value(id)?)))
        }
        JournalEntry::Ignored { text, scope } => {
            Some(on_text(&text, &scope, None, DecisionKind::Ignored))
        }
        JournalEntry::Similar { id, within, percent, text } => {
            Some(on_text(&text, "", within, DecisionKind::Similar(value(id)?, percent)))
        }
        JournalEntry::Reviewed { id } => on_value(id, None, DecisionKind::Kept),
        JournalEntry::Renamed { id, name, was } => {
            on_value(id, Some(&was), DecisionKind::Renamed(name.into()))
        }
        JournalEntry::Moved { id, parent, .. } => {
            on_value(id, None, DecisionKind::Moved(parent.and_then(value)))
        }
        JournalEntry::Merged { id, into, name, .. } => {
            on_value(id, Some(&name), DecisionKind::Merged(value(into)?))
        }
        _ => None,
    }
}
