//! The values that matches have taken texts for by their likeness. They are no spellings, so any
//! name, synonym or decision comes before them.

use crate::journal::JournalEntry;
use crate::{Dimension, Ledger, Value};

/// What has been settled for a text that is like a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SimilarChoice {
    /// It was taken for this value, with this confidence in percent.
    Taken(Value, u8),
    /// A person has taken that back, so it is not taken for any.
    Refused,
}

impl Dimension {
    /// Returns what has been settled for a text, where it is looked for under the value with this id.
    pub fn similar_choice(&self, text: &str, within: Option<i64>) -> Option<SimilarChoice> {
        let choices = Some(&self.similar).filter(|choices| !choices.is_empty())?;
        Some(match *choices.get(&(self.compare().folded(text), within))? {
            SimilarChoice::Taken(value, percent) => {
                SimilarChoice::Taken(self.survivor(value), percent)
            }
            refused => refused,
        })
    }

    pub(crate) fn refuse_similar(&mut self, undone: &JournalEntry) {
        if let JournalEntry::Similar { within, text, .. } = undone {
            self.similar.insert((self.compare().folded(text), *within), SimilarChoice::Refused);
        }
    }
}

impl Ledger {
    /// Records that a text is taken for a value, with a confidence in percent.
    pub fn take_similar(
        &mut self,
        dimension: &mut Dimension,
        text: &str,
        within: Option<i64>,
        (value, percent): (Value, u8),
    ) {
        let entry =
            JournalEntry::Similar { id: dimension.id(value), within, percent, text: text.into() };
        self.journal.push(&entry);
        dimension.replay(&entry);
    }
}
