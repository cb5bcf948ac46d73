//! Counts the values that did not match, over a whole run.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::Serialize;
use siftload_core::{Location, Origins};

use crate::{Miss, MissReason};

/// A value that was listed, and how often.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct FrequentMiss {
    /// The text as the input has it.
    #[serde(rename = "value")]
    pub text: String,
    /// The scope of its records.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
    /// In an audit, the id of its records' ancestor.
    #[serde(skip)]
    pub within: Option<i64>,
    /// Why it was first listed.
    pub reason: MissReason,
    /// The id that it got, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<i64>,
    /// Its occurrences; a lower bound if the tally [is not exact](MissTally::is_exact).
    pub count: u64,
    /// Where it first stood.
    #[serde(skip)]
    pub example: Location,
    /// Other fields of that record.
    #[serde(skip)]
    pub samples: Vec<String>,
}

/// The listed values of one match. The result depends only on the order of the misses.
#[derive(Debug)]
pub struct MissTally {
    /// By text, followed by any scope and ancestor. The numbers are the order of arrival, and the
    /// length of the text.
    entries: HashMap<Box<str>, ((u64, usize), FrequentMiss)>,
    arrivals: u64,
    limit: usize,
    exact: bool,
    key: String,
}

impl MissTally {
    /// A tally that forgets its rarer half whenever it holds `limit` different values.
    pub fn new(limit: usize) -> Self {
        Self {
            entries: HashMap::default(),
            arrivals: 0,
            limit: limit.max(2),
            exact: true,
            key: String::new(),
        }
    }

    /// Counts one more occurrence of a miss.
    pub fn add(&mut self, miss: Miss, origins: &Origins) {
        let key = match (miss.scope, miss.within) {
            (None, None) => miss.text,
            (scope, within) => {
                self.key.clear();
                self.key.extend([
                    miss.text,
                    "\0",
                    scope.unwrap_or_default(),
                    "\0",
                    &within.map(|id| id.to_string()).unwrap_or_default(),
                ]);
                &self.key
            }
        };
        if let Some((_, known)) = self.entries.get_mut(key) {
            known.count += 1;
            return;
        }
        let Miss { reason, id, within, .. } = miss;
        let entry = FrequentMiss {
            text: String::new(),
            scope: miss.scope.map(Into::into),
            within,
            reason,
            id,
            count: 1,
            example: origins.location(miss.row),
            samples: miss.samples.into(),
        };
        self.entries.insert(key.into(), ((self.arrivals, miss.text.len()), entry));
        self.arrivals += 1;
        if self.entries.len() >= self.limit {
            let mut ranks: Vec<_> = self.entries.values().map(rank).collect();
            let (_, &mut middle, _) = ranks.select_nth_unstable(self.limit / 2);
            self.entries.retain(|_, entry| rank(entry) < middle);
            self.exact = false;
        }
    }

    /// Whether nothing has been forgotten.
    pub fn is_exact(&self) -> bool {
        self.exact
    }

    /// The values, most frequent first and then in the order of their first appearance.
    pub fn into_sorted(self) -> impl ExactSizeIterator<Item = FrequentMiss> {
        let mut entries: Vec<_> = self.entries.into_iter().collect();
        entries.sort_unstable_by_key(|(_, entry)| rank(entry));
        entries
            .into_iter()
            .map(|(key, ((_, length), entry))| FrequentMiss { text: key[..length].into(), ..entry })
    }
}

fn rank(((arrival, _), entry): &((u64, usize), FrequentMiss)) -> (Reverse<u64>, u64) {
    (Reverse(entry.count), *arrival)
}
