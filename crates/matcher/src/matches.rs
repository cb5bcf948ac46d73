//! The third phase: columns, counts and misses.

use std::fmt;
use std::hash::Hash;
use std::ops::{AddAssign, Range};
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanBufferBuilder, Int64Array, LargeStringBuilder, ListArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, Int64Type};
use foldhash::HashSet;
use serde::Serialize;
use siftload_dimensions::{Dimension, Value};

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

/// How the values of a match fared: `values = matched + generated + unmatched`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct MatchCounts {
    /// The values looked up. Each piece of a list is one; a null is none.
    pub values: u64,
    /// Those that the dimension knew, from before or from earlier in this run.
    pub matched: u64,
    /// Those that became a new value or a new synonym.
    pub generated: u64,
    /// Those that got no id.
    pub unmatched: u64,
    /// Of the unmatched, those that matched several values where one id was needed.
    pub ambiguous: u64,
}

impl AddAssign for MatchCounts {
    fn add_assign(&mut self, other: Self) {
        self.values += other.values;
        self.matched += other.matched;
        self.generated += other.generated;
        self.unmatched += other.unmatched;
        self.ambiguous += other.ambiguous;
    }
}

/// Why a value is listed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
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
}

impl fmt::Display for MissReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl MissReason {
    /// Returns the words for it in a log.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoMatch => "no match",
            Self::Ambiguous => "ambiguous",
            Self::Outside => "not under its ancestor",
            Self::Conflict => "conflicts with the record's first match",
            Self::Generated => "generated",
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
    /// For a generated value, its id.
    pub id: Option<i64>,
}

/// The listed values of a batch, in the order of the input.
#[derive(Debug, Default)]
pub struct Misses {
    texts: String,
    /// Each with the bytes of its text and, up to the next, of its scope.
    entries: Vec<(Miss<'static>, Range<usize>, usize)>,
}

impl Misses {
    /// Returns the misses in the order of their records.
    pub fn iter(&self) -> impl Iterator<Item = Miss<'_>> {
        self.entries.iter().map(|(miss, text, scope_end)| Miss {
            text: &self.texts[text.clone()],
            scope: Some(&self.texts[text.end..*scope_end]).filter(|scope| !scope.is_empty()),
            ..*miss
        })
    }

    /// Renumbers the rows, as from those of a detail table to their records.
    pub fn map_rows(&mut self, to: impl Fn(usize) -> usize) {
        self.entries.iter_mut().for_each(|(miss, ..)| miss.row = to(miss.row));
    }

    fn push(&mut self, lookup: &Lookup, item: usize, reason: MissReason, id: Option<i64>) {
        let items = &lookup.subject.items;
        let (row, start) = (items.row_of(item), self.texts.len());
        self.texts.push_str(&items.text(item));
        let text = start..self.texts.len();
        self.texts.push_str(lookup.subject.scope(row).unwrap_or_default());
        let within = lookup.subject.ancestor_id(row).filter(|_| lookup.subject.options.audit);
        let miss = Miss {
            row,
            column: items.column_of(item) as usize,
            text: "",
            scope: None,
            within,
            reason,
            id,
        };
        self.entries.push((miss, text, self.texts.len()));
    }
}

/// What to show of a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Label {
    /// The lasting id of the value.
    Id,
    /// The name under which the value is shown.
    Name,
    /// The names from the top of the tree down to the value.
    Path,
    /// The code of the value, if it has one.
    Code,
    /// The [lineage](siftload_core::LINEAGE_SEPARATOR) of the value, as one text.
    Lineage,
}

impl Label {
    /// The type of a column of such labels.
    pub fn data_type(self, list: bool) -> DataType {
        let item = if self == Self::Id { DataType::Int64 } else { DataType::Utf8 };
        if list { DataType::new_list(item, true) } else { item }
    }
}

/// The values of one dimension that each record was given.
#[derive(Debug)]
pub struct AssignedValues {
    values: Vec<Hit>,
    lists: Option<(OffsetBuffer<i32>, Option<NullBuffer>)>,
}

impl AssignedValues {
    /// The values as a column. `dimension` must be at least as new as any that gave them.
    ///
    /// # Errors
    ///
    /// Fails if the column would be [too large](siftload_core::size).
    pub fn column(
        &self,
        dimension: &Dimension,
        label: Label,
    ) -> Result<ArrayRef, crate::MatchError> {
        let items: ArrayRef = if label == Label::Id {
            let mut ids = Ids::with_capacity(self.values.len());
            ids.extend(&self.values, dimension);
            ids.finish()
        } else {
            let (mut texts, mut path) =
                (LargeStringBuilder::with_capacity(self.values.len(), 0), String::new());
            for value in self.values.iter().map(|hit| hit.value()) {
                texts.append_option(value.and_then(|value| match label {
                    Label::Code => dimension.code(value),
                    Label::Lineage => {
                        path = dimension.spell_lineage(value);
                        Some(&path)
                    }
                    Label::Path => {
                        path.clear();
                        dimension.write_path(value, &mut path);
                        Some(&path)
                    }
                    _ => Some(dimension.name(value)),
                }));
                siftload_core::size::check(texts.values_slice().len(), 0)?;
            }
            arrow::compute::cast(&texts.finish(), &DataType::Utf8)?
        };
        let Some((offsets, nulls)) = self.lists.clone() else { return Ok(items) };
        Ok(list_of(items, offsets, nulls))
    }
}

/// Builds a column of ids.
pub(crate) struct Ids(Vec<i64>, BooleanBufferBuilder);

impl Ids {
    pub fn with_capacity(items: usize) -> Self {
        Self(Vec::with_capacity(items), BooleanBufferBuilder::new(items))
    }

    pub fn extend(&mut self, hits: &[Hit], dimension: &Dimension) {
        // What lies under a null does not matter, and taking some id spares a branch.
        let known = if dimension.ids().is_empty() { &[0] } else { dimension.ids() };
        self.0.extend(hits.iter().map(|hit| known[hit.index().min(known.len() - 1)]));
        self.1.append_buffer(&marks(hits, |hit| hit.value().is_some()));
    }

    pub fn finish(mut self) -> ArrayRef {
        let nulls = Some(NullBuffer::new(self.1.finish())).filter(|nulls| nulls.null_count() > 0);
        Arc::new(Int64Array::new(self.0.into(), nulls))
    }
}

fn list_of(items: ArrayRef, offsets: OffsetBuffer<i32>, nulls: Option<NullBuffer>) -> ArrayRef {
    Arc::new(ListArray::new(
        Arc::new(Field::new_list_field(items.data_type().clone(), true)),
        offsets,
        items,
        nulls,
    ))
}

/// Joins two list columns of ids row by row, without repeats. A row is null if it is in both.
pub fn union(first: &ListArray, second: &ListArray) -> ArrayRef {
    let (mut ids, mut offsets) = (Vec::new(), vec![0]);
    for row in 0..first.len() {
        let start = ids.len();
        for lists in [first, second].into_iter().filter(|lists| lists.is_valid(row)) {
            let range = lists.offsets()[row] as usize..lists.offsets()[row + 1] as usize;
            ids.extend_from_slice(&lists.values().as_primitive::<Int64Type>().values()[range]);
        }
        drop_repeats(&mut ids, start);
        offsets.push(ids.len() as i32);
    }
    let nulls = first
        .nulls()
        .zip(second.nulls())
        .map(|(first, second)| NullBuffer::new(first.inner() | second.inner()));
    list_of(Arc::new(Int64Array::from(ids)), OffsetBuffer::new(offsets.into()), nulls)
}

/// Keeps the first of each item from `start` on.
pub(crate) fn drop_repeats<T: Copy + Eq + Hash>(items: &mut Vec<T>, start: usize) {
    let mut seen = (items.len() - start > 32).then(HashSet::default);
    let mut kept = start;
    for index in start..items.len() {
        let item = items[index];
        if seen
            .as_mut()
            .map_or_else(|| !items[start..kept].contains(&item), |seen| seen.insert(item))
        {
            items[kept] = item;
            kept += 1;
        }
    }
    items.truncate(kept);
}

impl Lookup<'_> {
    /// Ends the match. The matchers are those of the lookup, as they are after any [`grow`](crate::grow).
    pub fn finish(mut self, matchers: &[&Matcher]) -> Matches {
        let (counts, misses) = self.review(matchers);
        let hits = std::mem::take(&mut self.hits);
        let assign = |hits: Hits| match self.subject.gives_list {
            true => self.lists(&hits),
            false => AssignedValues { values: hits.of_item, lists: None },
        };
        Matches { assigned: hits.into_iter().map(assign).collect(), misses, counts }
    }

    fn review(&self, matchers: &[&Matcher]) -> (MatchCounts, Misses) {
        let options = self.subject.options;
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
            counts.unmatched += 1;
            counts.ambiguous += u64::from(ambiguous);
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
        counts.matched = counts.values - counts.generated - counts.unmatched;
        (counts, misses)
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
        }
    }
}
