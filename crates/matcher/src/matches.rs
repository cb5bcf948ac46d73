//! The third phase: columns, counts and misses.

use std::fmt;
use std::ops::{AddAssign, Range};

use arrow::buffer::OffsetBuffer;
use serde::{Deserialize, Serialize};
use siftload_dimensions::Value;

use crate::assigned::{AssignedValues, drop_repeats};
use crate::hit::{Hit, marks};
use crate::lookup::Hits;
use crate::{Lookup, Matcher, Unmatched};

/// The result of matching one batch.
#[derive(Debug)]
pub struct Matches {
    /// One for each dimension.
    pub assigned: Vec<AssignedValues>,
    /// What did not match.
    pub misses: Misses,
    /// How many values matched, and how many did not.
    pub counts: MatchCounts,
}

/// How the values of a match fared: `values = matched + similar + generated + unmatched`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MatchCounts {
    /// The values looked up. Each piece of a list is one; a null is none.
    pub values: u64,
    /// Those that the dimension knew, from before or from earlier in this run.
    pub matched: u64,
    /// Those that were taken for a value that they are like.
    pub similar: u64,
    /// Those that became a new value or a new synonym.
    pub generated: u64,
    /// Those that got no id of their own.
    pub unmatched: u64,
    /// Of the unmatched, those that matched several values where one id was needed.
    pub ambiguous: u64,
    /// Of the unmatched, the paths that got the id of an ancestor.
    pub ancestor: u64,
}

impl AddAssign for MatchCounts {
    fn add_assign(&mut self, other: Self) {
        self.values += other.values;
        self.matched += other.matched;
        self.generated += other.generated;
        self.unmatched += other.unmatched;
        self.ambiguous += other.ambiguous;
        self.similar += other.similar;
        self.ancestor += other.ancestor;
    }
}

/// Why a value is listed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MissReason {
    /// Nothing is spelled so.
    NoMatch,
    /// Several values match, and one id is needed.
    Ambiguous,
    /// Nothing under the record's ancestor is spelled so.
    Outside,
    /// With [`Unmatched::Synonym`]: it matches, but another value than the record's first.
    Conflict,
    /// With [`audit`](crate::MatchOptions::audit): it matches a generated value that nobody has reviewed.
    Generated,
    /// With [`audit`](crate::MatchOptions::audit): it was taken for a value that it is like.
    Similar,
    /// With [`Unmatched::Ancestor`]: only the start of its path is known.
    Ancestor,
}

impl fmt::Display for MissReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl MissReason {
    /// Whether the text has an id of its own, and is only listed for a person to look at.
    pub fn is_for_review(self) -> bool {
        matches!(self, Self::Generated | Self::Similar)
    }

    /// Returns the words for it in a log.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoMatch => "no match",
            Self::Ambiguous => "ambiguous",
            Self::Outside => "not under its ancestor",
            Self::Conflict => "conflicts with the record's first match",
            Self::Generated => "generated",
            Self::Similar => "similar",
            Self::Ancestor => "only an ancestor is known",
        }
    }
}

/// A value that was not matched, or that a person has yet to review.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Miss<'a> {
    /// The number of its row in the batch.
    pub row: usize,
    /// Its place among the input columns.
    pub column: usize,
    /// The text as the input has it.
    pub text: &'a str,
    /// The scope of its record.
    pub scope: Option<&'a str>,
    /// In an audit, the id of its record's ancestor.
    pub within: Option<i64>,
    /// Why it is listed.
    pub reason: MissReason,
    /// The id that it got, if any.
    pub id: Option<i64>,
    /// Other fields of its record, if the caller has [added](Misses::add_samples) any.
    pub samples: &'a [String],
}

/// The listed values of a batch, in the order of the input.
#[derive(Debug, Default)]
pub struct Misses {
    texts: String,
    /// Each with the bytes of its text and, up to the next, of its scope.
    entries: Vec<(Miss<'static>, Range<usize>, usize)>,
    samples: Vec<Vec<String>>,
}

impl Misses {
    /// Returns the misses in the order of their records.
    pub fn iter(&self) -> impl Iterator<Item = Miss<'_>> {
        self.entries.iter().enumerate().map(|(number, (miss, text, scope_end))| Miss {
            samples: self.samples.get(number).map_or(&[], Vec::as_slice),
            text: &self.texts[text.clone()],
            scope: Some(&self.texts[text.end..*scope_end]).filter(|scope| !scope.is_empty()),
            ..*miss
        })
    }

    /// Gives each miss some texts from its row.
    pub fn add_samples(&mut self, of_row: impl Fn(usize) -> Vec<String>) {
        self.samples = self.entries.iter().map(|(miss, ..)| of_row(miss.row)).collect();
    }

    /// Renumbers the rows, as from those of a detail table to their records.
    pub fn map_rows(&mut self, to: impl Fn(usize) -> usize) {
        self.entries.iter_mut().for_each(|(miss, ..)| miss.row = to(miss.row));
    }

    /// Adds a copy of one, without its samples.
    pub fn add(&mut self, miss: Miss) {
        let start = self.texts.len();
        self.texts.push_str(miss.text);
        let text = start..self.texts.len();
        self.texts.push_str(miss.scope.unwrap_or_default());
        let Miss { row, column, within, reason, id, .. } = miss;
        let miss = Miss { row, column, text: "", scope: None, within, reason, id, samples: &[] };
        self.entries.push((miss, text, self.texts.len()));
    }

    fn push(&mut self, lookup: &Lookup, item: usize, reason: MissReason, id: Option<i64>) {
        let (subject, items) = (&lookup.subject, &lookup.subject.items);
        let (row, column) = (items.row_of(item), items.column_of(item) as usize);
        let within = subject.ancestor_id(row).filter(|_| subject.options.audit);
        self.add(Miss {
            row,
            column,
            text: &items.text(item),
            scope: subject.scope(row),
            within,
            reason,
            id,
            samples: &[],
        });
    }
}

/// An item, the value that it gets although no spelling matches, and any confidence in that.
type Guess = (usize, Value, Option<u8>);

impl Lookup<'_> {
    /// Ends the match. The matchers are those of the lookup, as they are after any [`grow`](crate::grow).
    pub fn finish(mut self, matchers: &[&Matcher]) -> Matches {
        let (counts, misses, guessed) = self.review(matchers);
        let mut hits = std::mem::take(&mut self.hits);
        guessed.iter().for_each(|&(item, value, _)| hits[0].of_item[item] = Hit::one(value));
        let guesses: Vec<_> = guessed
            .iter()
            .map(|&(item, _, percent)| (self.subject.items.row_of(item), percent))
            .collect();
        let assign = |hits: Hits| match self.subject.gives_list {
            true => AssignedValues { guesses: guesses.clone(), ..self.lists(&hits) },
            false => AssignedValues { values: hits.of_item, lists: None, guesses: guesses.clone() },
        };
        Matches { assigned: hits.into_iter().map(assign).collect(), misses, counts }
    }

    fn review(&self, matchers: &[&Matcher]) -> (MatchCounts, Misses, Vec<Guess>) {
        let (options, mut guesses) = (self.subject.options, Vec::new());
        let (mut counts, mut misses) = (
            MatchCounts { generated: self.generated, ..MatchCounts::default() },
            Misses::default(),
        );
        let thorough = options.audit || options.unmatched == Unmatched::Synonym;
        let first = &self.hits[0].of_item;
        counts.values = marks(first, |hit| hit != Hit::EMPTY).count_set_bits() as u64;
        let mut meant = None;
        for item in marks(first, |hit| (hit.value().is_none() | thorough) & (hit != Hit::EMPTY))
            .set_indices()
        {
            let any = |wanted: Hit| self.hits.iter().any(|hits| hits.of_item[item] == wanted);
            let values = || {
                self.hits
                    .iter()
                    .enumerate()
                    .flat_map(|(place, hits)| hits.values(item).map(move |value| (place, value)))
            };
            let ambiguous =
                any(Hit::FORKED) || (!self.subject.gives_list && values().nth(1).is_some());
            if let Some(own) = values().next().filter(|_| !ambiguous) {
                let row = self.subject.items.row_of(item);
                let (_, record_first): &mut (usize, (usize, Value)) =
                    meant.insert(meant.filter(|&(known, _)| known == row).unwrap_or((row, own)));
                let dimension = &matchers[own.0].dimension;
                if options.unmatched == Unmatched::Synonym
                    && values().any(|value| value != *record_first)
                {
                    misses.push(self, item, MissReason::Conflict, None);
                } else if options.audit && dimension.awaits_review(own.1) {
                    misses.push(self, item, MissReason::Generated, Some(dimension.id(own.1)));
                }
                continue;
            }
            let id = |value| Some(matchers[0].dimension.id(value));
            if let Some((value, percent)) = self.similar(matchers[0], item) {
                counts.similar += 1;
                guesses.push((item, value, Some(percent)));
                if options.audit {
                    misses.push(self, item, MissReason::Similar, id(value));
                }
                continue;
            }
            counts.unmatched += 1;
            counts.ambiguous += u64::from(ambiguous);
            if options.unmatched == Unmatched::Ancestor
                && first[item] == Hit::MISS
                && let text = self.subject.items.text(item)
                && let Some(query) =
                    self.subject.query(matchers[0], self.subject.items.row_of(item), &text)
                && let Some(value) = matchers[0].nearest_ancestor(&query)
            {
                counts.ancestor += 1;
                guesses.push((item, value, None));
                misses.push(self, item, MissReason::Ancestor, id(value));
                continue;
            }
            if !any(Hit::IGNORED) && (options.unmatched != Unmatched::Ignore || options.audit) {
                let reason = if ambiguous {
                    MissReason::Ambiguous
                } else if any(Hit::OUTSIDE) {
                    MissReason::Outside
                } else {
                    MissReason::NoMatch
                };
                misses.push(self, item, reason, None);
            }
        }
        counts.matched = counts.values - counts.similar - counts.generated - counts.unmatched;
        (counts, misses, guesses)
    }

    fn lists(&self, hits: &Hits) -> AssignedValues {
        const SHORT: usize = 4;
        let items = &self.subject.items;
        let mut values = Vec::with_capacity(hits.of_item.len() + SHORT);
        let row_end = |row| {
            let (start, range) = (values.len(), items.of_row(row));
            match hits.of_item[range.start..].first_chunk::<SHORT>() {
                // Most lists are short, and a loop would mispredict its end in every row.
                Some(window) if range.len() <= SHORT && !hits.has_sets() => {
                    values.extend_from_slice(window);
                    let (kept, mut count) = (&mut values[start..][..SHORT], 0);
                    for (place, &hit) in window.iter().enumerate() {
                        let repeat = window[..place]
                            .iter()
                            .fold(false, |any, &earlier| any | (earlier == hit));
                        kept[count % SHORT] = hit;
                        count +=
                            usize::from((place < range.len()) & hit.value().is_some() & !repeat);
                    }
                    values.truncate(start + count);
                }
                _ => {
                    range.for_each(|item| {
                        hits.values(item).for_each(|value| values.push(Hit::one(value)))
                    });
                    drop_repeats(&mut values, start);
                }
            }
            values.len() as i32
        };
        let offsets: Vec<i32> = std::iter::once(0).chain((0..items.rows).map(row_end)).collect();
        AssignedValues {
            values,
            lists: Some((OffsetBuffer::new(offsets.into()), items.present.clone())),
            guesses: Vec::new(),
        }
    }
}
