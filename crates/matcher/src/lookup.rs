//! The first phase: a batch against frozen matchers.

use arrow::array::{Array, ArrayRef, Int64Array};
use arrow::buffer::BooleanBuffer;
use foldhash::HashMap;
use siftload_dimensions::Value;

use crate::hit::{Hit, marks};
use crate::index::is_plain;
use crate::items::{self, ItemValues, Items, Spans};
use crate::{MatchError, MatchOptions, Matcher, Outcome, Query};

/// The columns of a batch that a match reads.
#[derive(Debug, Clone, Copy)]
pub struct Input<'a> {
    /// The values. Several columns are matched as one list.
    pub columns: &'a [ArrayRef],
    /// The rows to match. The others give null and are not counted.
    pub live: Option<&'a BooleanBuffer>,
    /// Each record's scope, for synonyms that are limited to one.
    pub scope: Option<&'a ArrayRef>,
    /// For each record, the id of a value under which its match must lie.
    pub within: Option<&'a Int64Array>,
}

impl<'a> Input<'a> {
    /// Every row of these columns.
    pub fn new(columns: &'a [ArrayRef]) -> Self {
        Self { columns, live: None, scope: None, within: None }
    }
}

/// A batch that has been looked up, and whose misses may still be given ids.
#[derive(Debug)]
pub struct Lookup<'a> {
    pub(crate) subject: MatchSubject<'a>,
    /// One for each dimension.
    pub(crate) hits: Vec<Hits>,
    pub(crate) generated: u64,
}

/// What is matched, and how.
#[derive(Debug)]
pub(crate) struct MatchSubject<'a> {
    pub options: &'a MatchOptions,
    pub items: Items,
    pub gives_list: bool,
    scope: Option<Spans>,
    within: Option<Int64Array>,
}

/// What each item is in one dimension.
#[derive(Debug)]
pub(crate) struct Hits {
    pub of_item: Vec<Hit>,
    sets: Vec<Box<[Value]>>,
    /// Of the matcher that gave them.
    pub revision: u64,
}

impl MatchOptions {
    /// Whether matching columns of these types gives a list of ids for each record.
    pub fn gives_list<'a>(
        &self,
        types: impl IntoIterator<Item = &'a arrow::datatypes::DataType>,
    ) -> bool {
        let mut types = types.into_iter();
        self.multiple
            || self.split.is_some()
            || types.next().and_then(items::list_item).is_some()
            || types.next().is_some()
    }
}

impl<'a> Lookup<'a> {
    /// Looks every value up in every one of the matchers, of which there must be at least one.
    ///
    /// # Errors
    ///
    /// Fails for a type that cannot be matched to the dimension.
    pub fn new(
        matchers: &[&Matcher],
        options: &'a MatchOptions,
        input: Input,
    ) -> Result<Self, MatchError> {
        let rows = input
            .columns
            .first()
            .filter(|_| !matchers.is_empty())
            .ok_or(MatchError::Lengths)?
            .len();
        let others = [
            input.live.map(BooleanBuffer::len),
            input.scope.map(Array::len),
            input.within.map(Array::len),
        ];
        if input
            .columns
            .iter()
            .map(Array::len)
            .chain(others.into_iter().flatten())
            .any(|len| len != rows)
        {
            return Err(MatchError::Lengths);
        }
        for matcher in matchers {
            input
                .columns
                .iter()
                .try_for_each(|column| Matcher::accepts(&matcher.dimension, column.data_type()))?;
        }
        let live = input.live.filter(|live| live.count_set_bits() < rows);
        let typed = match (matchers, input.columns, &options.split) {
            ([matcher], [column], None)
                if input.within.is_none() && !options.match_empty && !options.scan =>
            {
                Hits::of_bounds(matcher, column)
            }
            _ => None,
        };
        let subject = MatchSubject {
            options,
            items: match typed {
                Some(_) => Items::whole(
                    ItemValues::Typed(input.columns[0].clone()),
                    &input.columns[0],
                    live,
                ),
                None => Items::texts(
                    input.columns,
                    live,
                    options.split.as_deref(),
                    options.match_empty,
                )?,
            },
            gives_list: options.gives_list(input.columns.iter().map(|column| column.data_type())),
            scope: input.scope.map(|scope| Spans::of(scope)).transpose()?,
            within: input.within.cloned(),
        };
        let hits = match typed {
            Some(hits) => vec![hits.without_absent(&subject.items)],
            None => matchers.iter().map(|matcher| Hits::of_texts(matcher, &subject)).collect(),
        };
        Ok(Self { subject, hits, generated: 0 })
    }

    /// Whether [`grow`](crate::grow) would add anything to the matchers that gave this lookup.
    pub fn would_grow(&self) -> bool {
        self.subject.options.grows()
            && (0..self.hits[0].of_item.len()).any(|item| self.is_unknown(item))
    }

    /// Returns the rows that have such a value, in order.
    pub fn unknown_rows(&self) -> Vec<usize> {
        let open = marks(&self.hits[0].of_item, Hit::is_open);
        let mut rows: Vec<_> = open
            .set_indices()
            .filter(|&item| self.is_unknown(item))
            .map(|item| self.subject.items.row_of(item))
            .collect();
        rows.dedup();
        rows
    }

    pub(crate) fn is_unknown(&self, item: usize) -> bool {
        self.hits.iter().all(|hits| hits.of_item[item].is_open())
    }
}

impl MatchSubject<'_> {
    pub fn scope(&self, row: usize) -> Option<&str> {
        self.scope.as_ref().map(|scopes| scopes.text(row).trim()).filter(|scope| !scope.is_empty())
    }

    pub fn ancestor_id(&self, row: usize) -> Option<i64> {
        self.within.as_ref().filter(|ids| ids.is_valid(row)).map(|ids| ids.value(row))
    }

    /// `None` if the record's ancestor is not in this dimension.
    pub fn query<'q>(&'q self, matcher: &Matcher, row: usize, text: &'q str) -> Option<Query<'q>> {
        Some(Query {
            text,
            scope: self.scope(row),
            within: self
                .ancestor_id(row)
                .map_or(Some(None), |id| matcher.dimension.by_id(id).map(Some))?,
            path_separator: self.options.path_separator.as_deref(),
            scan: self.options.scan,
            all: self.gives_list,
            marks: self.options.marks,
        })
    }
}

impl Hits {
    fn of_bounds(matcher: &Matcher, column: &ArrayRef) -> Option<Self> {
        let ranges = matcher.ranges.as_ref().filter(|_| !matcher.spellings_on_scale)?;
        let mut hits = Self { of_item: Vec::new(), sets: Vec::new(), revision: matcher.revision };
        let mut overlaps: HashMap<usize, Hit> = HashMap::default();
        hits.of_item = ranges.find_all(column, |segment| {
            *overlaps.entry(segment).or_insert_with(|| {
                let mut found = Vec::new();
                ranges.values_in(segment, &mut found);
                crate::assigned::drop_repeats(&mut found, 0);
                hits.hit_of(&found)
            })
        })?;
        Some(hits)
    }

    fn of_texts(matcher: &Matcher, subject: &MatchSubject) -> Self {
        let (options, items) = (subject.options, &subject.items);
        let by_spelling =
            matcher.ranges.is_none() && options.path_separator.is_none() && !options.scan;
        let of_item = match &items.values {
            ItemValues::Text(texts) if by_spelling => matcher.index.table.get_all(texts),
            ItemValues::Strings(texts) if by_spelling => matcher.index.table.get_array(texts),
            _ => vec![Hit::UNSURE; items.len()],
        };
        let mut hits =
            Self { of_item, sets: Vec::new(), revision: matcher.revision }.without_absent(items);
        let (mut found, mut memo) = (Vec::new(), HashMap::default());
        let (check_values, check_empty) = (subject.within.is_some(), options.match_empty);
        let doubtful =
            |hit: Hit| (hit.value().is_none() | check_values) & ((hit != Hit::EMPTY) | check_empty);
        for item in marks(&hits.of_item, doubtful).set_indices() {
            let (hit, text) = (hits.of_item[item], items.text(item));
            if hit == Hit::MISS && is_plain(&text) && !text.contains('>') {
                continue;
            }
            let row = items.row_of(item);
            let fits = |value| {
                subject
                    .query(matcher, row, "")
                    .is_some_and(|query| matcher.is_within(value, &query))
            };
            if !items.is_present(row) {
                hits.of_item[item] = Hit::EMPTY;
            } else if !hit.value().is_some_and(fits) {
                let key = (text.clone(), subject.scope(row), subject.ancestor_id(row));
                hits.of_item[item] = *memo
                    .entry(key)
                    .or_insert_with(|| hits.find(matcher, subject, row, &text, &mut found));
            }
        }
        hits
    }

    fn without_absent(mut self, items: &Items) -> Self {
        if let Some(present) = &items.present {
            (!present.inner())
                .set_indices()
                .for_each(|row| self.of_item[items.of_row(row)].fill(Hit::EMPTY));
        }
        self
    }

    /// The hit of one text, by the full rules.
    pub fn find(
        &mut self,
        matcher: &Matcher,
        subject: &MatchSubject,
        row: usize,
        text: &str,
        found: &mut Vec<Value>,
    ) -> Hit {
        let blank = matcher.dimension.compare().tidy(text).is_empty();
        if blank && !subject.options.match_empty {
            return Hit::EMPTY;
        }
        match subject
            .query(matcher, row, text)
            .map_or(Outcome::Outside, |query| matcher.find(&query, found))
        {
            Outcome::Matched => self.hit_of(found),
            Outcome::NoMatch => Hit::MISS,
            Outcome::Outside => Hit::OUTSIDE,
            Outcome::Ignored => Hit::IGNORED,
        }
    }

    fn hit_of(&mut self, values: &[Value]) -> Hit {
        if let [value] = values {
            return Hit::one(*value);
        }
        self.sets.push(values.into());
        Hit::several(self.sets.len() - 1)
    }

    pub fn has_sets(&self) -> bool {
        !self.sets.is_empty()
    }

    pub fn values(&self, item: usize) -> impl Iterator<Item = Value> {
        let hit = self.of_item[item];
        hit.value()
            .into_iter()
            .chain(hit.set().into_iter().flat_map(|set| self.sets[set].iter().copied()))
    }
}
