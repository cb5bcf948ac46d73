//! A dimension made ready for matching, and the full rules for one text.

use std::sync::OnceLock;

use arrow::array::{Array, ArrayRef, make_array};
use arrow::datatypes::DataType;
use foldhash::HashMap;
use siftload_dimensions::{
    Declaration, Declarations, Dimension, DimensionOptions, Journal, ReviewStatus, Scale, Spelling,
    Value, split_path,
};

use crate::assigned::Ids;
use crate::index::{SearchFilter, SpellingIndex, SpellingKind, SpellingRank, SpellingRef};
use crate::ranges::Ranges;
use crate::scan::Phrases;
use crate::{Input, Label, Lookup, MatchError, MatchOptions, Unmatched, items};

/// [`Matcher::ids`] works in slices, so that what lies between its phases stays in the cache.
const SLICE_ROWS: usize = 2048;

/// A frozen index of a dimension. Any number of threads may share it.
#[derive(Debug, Clone)]
pub struct Matcher {
    pub(crate) dimension: Dimension,
    pub(crate) index: SpellingIndex,
    pub(crate) ranges: Option<Ranges>,
    pub(crate) phrases: OnceLock<Phrases>,
    /// Some spelling is a number or a date on the ranges' scale, so typed input needs its text.
    pub(crate) spellings_on_scale: bool,
    /// Counts the additions that may have changed an answer, and not just added one.
    pub(crate) revision: u64,
}

/// One text to match.
#[derive(Debug, Clone, Copy, Default)]
pub struct Query<'a> {
    /// The text for which a value is wanted.
    pub text: &'a str,
    /// The scope of its record.
    pub scope: Option<&'a str>,
    /// Only values under this one match.
    pub within: Option<Value>,
    /// The text is a path, as under [`MatchOptions::path_separator`].
    pub path_separator: Option<&'a str>,
    /// Spellings are looked for within the text, as under [`MatchOptions::scan`].
    pub scan: bool,
    /// Find every matching value. Otherwise the search may stop at two.
    pub all: bool,
    /// How numbers are written in the text, as under [`MatchOptions::marks`].
    pub marks: siftload_core::value::NumberMarks,
}

/// How a search ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// With one value or more.
    Matched,
    /// No value has this text as a spelling.
    NoMatch,
    /// With none under [`Query::within`], though others match.
    Outside,
    /// A person has said that this text means nothing.
    Ignored,
}

/// A generated spelling that a declared one has since displaced.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Shadowed<'a> {
    /// The text that now matches another value.
    pub text: &'a str,
    /// The id that it used to get.
    pub old_id: i64,
    /// The id that it gets now.
    pub new_id: i64,
}

impl Matcher {
    /// Builds the index of all the spellings of a dimension.
    pub fn new(dimension: Dimension) -> Self {
        let coded: Vec<Value> =
            dimension.values().filter(|&value| dimension.code(value).is_some()).collect();
        let mut sources = (dimension
            .values()
            .map(SpellingRef::Name)
            .chain(coded.into_iter().map(SpellingRef::Code)))
        .chain((0..dimension.synonyms().len()).map(SpellingRef::Synonym))
        .chain((0..dimension.ignored().len()).map(SpellingRef::Ignored))
        .peekable();
        let mut matcher = Self {
            index: SpellingIndex::new(sources.size_hint().0, dimension.compare()),
            ranges: Ranges::new(&dimension),
            dimension,
            phrases: OnceLock::new(),
            spellings_on_scale: false,
            revision: 0,
        };
        let mut scratch = String::new();
        while sources.peek().is_some() {
            let group: Vec<SpellingRef> = sources.by_ref().take(32).collect();
            let spellings = group.iter().filter_map(|source| source.resolve(&matcher.dimension));
            spellings.for_each(|spelling| matcher.index.table.expect(spelling.text.as_bytes()));
            group.iter().for_each(|&source| matcher.insert(source, &mut scratch));
        }
        matcher
    }

    /// A flat dimension from ids and their spellings, compared loosely.
    ///
    /// # Errors
    ///
    /// Fails if the ids and spellings do not make a sound dimension.
    pub fn from_spellings<S: AsRef<str>>(
        spellings: impl IntoIterator<Item = (i64, S)>,
    ) -> Result<Self, MatchError> {
        let mut declarations = Declarations::new(DimensionOptions::new("values"));
        let spellings = spellings.into_iter();
        let mut values =
            HashMap::with_capacity_and_hasher(spellings.size_hint().0, Default::default());
        for (id, text) in spellings {
            match values.get(&id) {
                Some(&value) => declarations.add_synonym(value, text.as_ref(), None),
                None => drop(
                    values.insert(
                        id,
                        declarations
                            .add(Declaration { id: Some(id), ..Declaration::named(text.as_ref()) }),
                    ),
                ),
            }
        }
        Ok(Self::new(declarations.check()?.open(Journal::new("values"))?.0))
    }

    /// Returns the dimension that it matches against.
    pub fn dimension(&self) -> &Dimension {
        &self.dimension
    }

    /// The id of each value as `Int64`, null where none or several match. A list gives a list.
    ///
    /// # Errors
    ///
    /// Fails for a type that cannot be matched to the dimension.
    pub fn ids(&self, values: &dyn Array) -> Result<ArrayRef, MatchError> {
        let (options, values) = (
            MatchOptions { unmatched: Unmatched::Ignore, ..Default::default() },
            make_array(values.to_data()),
        );
        if items::list_item(values.data_type()).is_some() {
            let matches = Lookup::new(&[self], &options, Input::new(&[values]))?.finish(&[self]);
            return matches.assigned[0].column(&self.dimension, Label::Id);
        }
        let mut ids = Ids::with_capacity(values.len());
        for start in (0..values.len()).step_by(SLICE_ROWS) {
            let slice = [values.slice(start, SLICE_ROWS.min(values.len() - start))];
            ids.extend(
                &Lookup::new(&[self], &options, Input::new(&slice))?.hits[0].of_item,
                &self.dimension,
            );
        }
        Ok(ids.finish())
    }

    /// Checks that values of a type can be matched to a dimension.
    ///
    /// # Errors
    ///
    /// Fails for a type that cannot be matched to the dimension.
    pub fn accepts(dimension: &Dimension, data_type: &DataType) -> Result<(), MatchError> {
        let item =
            items::item_type(data_type).ok_or_else(|| MatchError::Type(data_type.clone()))?;
        let fits = match (item, dimension.scale()) {
            _ if dimension.intervals().is_empty() => true,
            (DataType::Time32(_) | DataType::Time64(_), scale) => scale == Scale::Time,
            (item, scale) if item.is_temporal() => scale == Scale::Moment,
            (item, scale) if item.is_numeric() => matches!(scale, Scale::Number { .. }),
            _ => true,
        };
        if fits { Ok(()) } else { Err(MatchError::Scale(item.clone(), dimension.scale())) }
    }

    /// Fills `found` with the values that one text matches, without repeats. This is the slow,
    /// complete path; [`Lookup`] calls it for what its quick path cannot tell.
    pub fn find(&self, query: &Query, found: &mut Vec<Value>) -> Outcome {
        found.clear();
        let outcome =
            if query.scan { self.scan(query, found) } else { self.find_whole(query, found) };
        if outcome == Outcome::NoMatch && query.within.is_some() {
            let elsewhere = self.find(&Query { within: None, all: false, ..*query }, found);
            found.clear();
            return if elsewhere == Outcome::Matched { Outcome::Outside } else { outcome };
        }
        crate::assigned::drop_repeats(found, 0);
        outcome
    }

    fn find_whole(&self, query: &Query, found: &mut Vec<Value>) -> Outcome {
        let dimension = &self.dimension;
        let position = self.ranges.as_ref().and_then(|_| {
            dimension.scale().position_with(query.marks, query.text, dimension.compare())
        });
        let mut in_range = Vec::new();
        if let (Some(ranges), Some(position)) = (&self.ranges, &position) {
            ranges.values_in(ranges.segment(position), &mut in_range);
            in_range.retain(|&value| self.is_within(value, query));
        }
        // A range named "2" is not matched by the number 2 unless it holds it.
        let by_bounds =
            !in_range.is_empty() || (position.is_some() && dimension.scale() != Scale::Text);
        // As a path, one bare name is a value at the top.
        let top_only =
            query.path_separator.is_some_and(|separator| !query.text.contains(separator));
        let allowed = |value, kind| {
            self.is_within(value, query)
                && !(by_bounds && kind == SpellingKind::Name && dimension.range(value).is_some())
                && !(top_only
                    && kind == SpellingKind::Name
                    && dimension.parent(value) != query.within)
        };
        let mut outcome = self.index.find(
            dimension,
            query,
            SearchFilter { kind: &|_| true, value: &allowed },
            found,
        );
        if outcome == Outcome::NoMatch {
            match query.path_separator {
                Some(separator) => {
                    self.find_path(crate::paths::names(query.text, separator), query, found)
                }
                None if dimension.paths_match()
                    && query.text.contains('>')
                    && split_path(query.text).nth(1).is_some() =>
                {
                    self.find_path(split_path(query.text), query, found);
                }
                None => {}
            }
        }
        // A synonym of a range, as from a review, says which of those that overlap is meant.
        if !query.all && found.iter().any(|&value| dimension.range(value).is_some()) {
            in_range.clear();
        }
        if outcome != Outcome::Ignored {
            found.append(&mut in_range);
            outcome = if found.is_empty() { Outcome::NoMatch } else { Outcome::Matched };
        }
        outcome
    }

    pub(crate) fn is_within(&self, value: Value, query: &Query) -> bool {
        query.within.is_none_or(|ancestor| {
            self.dimension.lineage(value).skip(1).any(|above| above == ancestor)
        })
    }

    /// The names and synonyms that compare equal to a text, whether or not they win.
    pub fn spellings_like(&self, text: &str) -> impl Iterator<Item = Spelling<'_>> {
        self.index.candidates(&self.dimension, text).into_iter().filter_map(|candidate| {
            let standing = match candidate.rank {
                SpellingRank::Declared if candidate.kind != SpellingKind::Code => {
                    ReviewStatus::Declared
                }
                SpellingRank::Reviewed => ReviewStatus::Reviewed,
                SpellingRank::Generated => ReviewStatus::Generated,
                _ => return None,
            };
            Some(Spelling {
                value: candidate.value,
                text: candidate.text,
                scope: candidate.scope,
                standing,
            })
        })
    }

    /// The generated spellings that no longer get the id they used to.
    pub fn shadowed(&self) -> Vec<Shadowed<'_>> {
        let dimension = &self.dimension;
        let mut shadowed = Vec::new();
        for rivals in self.index.rivals(dimension) {
            let mut declared = rivals.clone().filter(|rival| {
                rival.rank == SpellingRank::Declared
                    && rival.scope.is_none()
                    && rival.kind != SpellingKind::Code
            });
            let Some(new) = declared.next() else { continue };
            // A value that was generated from a path is still found by that path.
            let by_name =
                |value| dimension.parent(value).is_none_or(|parent| dimension.is_sift_node(parent));
            let old = rivals.filter(|old| {
                old.rank == SpellingRank::Generated && old.value != new.value && old.scope.is_none()
            });
            shadowed.extend(
                old.filter(|old| old.kind != SpellingKind::Name || by_name(old.value)).map(|old| {
                    Shadowed {
                        text: old.text,
                        old_id: dimension.id(old.value),
                        new_id: dimension.id(new.value),
                    }
                }),
            );
        }
        shadowed
    }

    pub(crate) fn insert(&mut self, source: SpellingRef, scratch: &mut String) {
        let dimension = &self.dimension;
        self.revision += u64::from(self.index.insert(dimension, source, scratch));
        if self.ranges.is_none() && self.phrases.get().is_none() {
            return;
        }
        let Some(new) = source.resolve(dimension) else { return };
        if self.ranges.is_some()
            && (new.kind != SpellingKind::Name || dimension.range(new.value).is_none())
        {
            self.spellings_on_scale |=
                dimension.scale().position(new.text, dimension.compare()).is_some();
        }
        if let Some(phrases) = self.phrases.get_mut() {
            phrases.insert(new.text, dimension.compare(), scratch);
        }
    }
}
