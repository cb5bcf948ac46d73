//! The second phase: gives ids to what a lookup missed, as if records came one at a time.

use std::sync::Arc;

use siftload_dimensions::{Dimension, Ledger, MAX_DEPTH, Value};

use crate::hit::{Hit, marks};
use crate::index::SpellingRef;
use crate::similar::SimilarSearch;
use crate::{Lookup, MatchError, Matcher, Query, Unmatched, paths};

/// The one copy of a dimension that changes.
#[derive(Debug)]
pub struct GrowingMatcher {
    /// Copied on the first change after it was shared.
    matcher: Arc<Matcher>,
    ledger: Ledger,
    /// Lookups repeated here because the workers' copy was old.
    repeated: usize,
    scratch: String,
    search: SimilarSearch,
}

/// One match step's share of a batch.
#[derive(Debug)]
pub struct GrowingStep<'a, 'b> {
    /// What the frozen matchers said.
    pub lookup: &'b mut Lookup<'a>,
    /// For each of those matchers, its place among the [`GrowingMatcher`]s. New values go in the first.
    pub dimensions: &'b [usize],
    /// For a detail table: where each record's rows start, and where the last end.
    pub record_starts: Option<&'b [usize]>,
}

impl GrowingMatcher {
    /// Returns the name of its dimension.
    pub fn name(&self) -> &str {
        &self.matcher().dimension().options().name
    }

    /// Takes a dimension and the ledger that it was opened with.
    pub fn new(dimension: Dimension, ledger: Ledger) -> Self {
        Self {
            search: SimilarSearch::new(&dimension),
            matcher: Arc::new(Matcher::new(dimension)),
            ledger,
            repeated: 0,
            scratch: String::new(),
        }
    }

    /// Returns a copy that grows on its own, unless its ids come from a shared counter.
    #[must_use]
    pub fn fork(&self) -> Self {
        let (search, scratch) = (SimilarSearch::new(self.matcher.dimension()), String::new());
        Self {
            matcher: self.matcher.clone(),
            ledger: self.ledger.clone(),
            repeated: 0,
            scratch,
            search,
        }
    }

    /// The dimension as it is now. Clone the `Arc` to freeze it.
    pub fn matcher(&self) -> &Arc<Matcher> {
        &self.matcher
    }

    /// Everything decided so far.
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// A frozen copy to replace the workers', once their old one has cost more than a copy does.
    /// So the time spent on copies stays in proportion to the input.
    pub fn fresher(&mut self) -> Option<Arc<Matcher>> {
        // Copying a key takes about a quarter of the time of looking one up again.
        (self.repeated > self.matcher.index.table.len() / 4).then(|| {
            self.repeated = 0;
            self.matcher.clone()
        })
    }

    /// `separators` could make a path of a new spelling, and so change what that path gave before.
    fn index(&mut self, source: SpellingRef, text: &str, separators: &[&str]) {
        let matcher = Arc::make_mut(&mut self.matcher);
        matcher.insert(source, &mut self.scratch);
        matcher.revision += u64::from(separators.iter().any(|separator| text.contains(separator)));
    }

    fn add(
        &mut self,
        parent: Option<Value>,
        name: &str,
        separators: &[&str],
    ) -> Result<Value, MatchError> {
        let value =
            self.ledger.generate(&mut Arc::make_mut(&mut self.matcher).dimension, parent, name)?;
        self.index(SpellingRef::Name(value), name, separators);
        Ok(value)
    }

    fn learn(
        &mut self,
        value: Value,
        query: &Query,
        separators: &[&str],
    ) -> Result<(), MatchError> {
        let dimension = &mut Arc::make_mut(&mut self.matcher).dimension;
        let (text, number) = (dimension.compare().tidy(query.text), dimension.synonyms().len());
        self.ledger.learn(dimension, value, text, query.scope)?;
        self.index(SpellingRef::Synonym(number), text, separators);
        Ok(())
    }

    fn generate(
        &mut self,
        query: &Query,
        sift_depth: usize,
        separators: &[&str],
    ) -> Result<Hit, MatchError> {
        let dimension = &self.matcher.dimension;
        let name = dimension.compare().tidy(query.text);
        let room = |parent: Option<Value>| {
            MAX_DEPTH - parent.map_or(0, |parent| dimension.lineage(parent).count())
        };
        if let Some(separator) = query.path_separator.filter(|_| !name.is_empty()) {
            let names = paths::names(name, separator);
            let (reached, missing) = self.matcher.descend(query.within, names.clone(), query);
            let [mut parent] = reached[..] else { return Ok(Hit::FORKED) };
            if missing == 0 || missing > room(parent) {
                return Ok(Hit::MISS);
            }
            for name in names.clone().skip(names.count() - missing) {
                parent = Some(self.add(parent, name, separators)?);
            }
            return Ok(parent.map_or(Hit::MISS, Hit::one));
        }
        if sift_depth >= room(dimension.sift(query.within, name)) {
            return Ok(Hit::MISS);
        }
        let matcher = Arc::make_mut(&mut self.matcher);
        let before = matcher.dimension.values().len();
        let parent = self.ledger.sift(&mut matcher.dimension, query.within, name, sift_depth)?;
        matcher.revision += u64::from(matcher.dimension.values().len() > before);
        Ok(Hit::one(self.add(parent, name, separators)?))
    }
}

/// Completes the lookups of one batch: by record, then step, then place in a list. Batches must
/// come in order, with every step that reads any of these dimensions. The result does not depend
/// on how old the frozen matchers were. Returns the records that have changed a dimension.
///
/// # Errors
///
/// Fails if a dimension cannot take a new value, as when no id is left.
pub fn grow(
    dimensions: &mut [&mut GrowingMatcher],
    steps: &mut [GrowingStep],
) -> Result<Vec<usize>, MatchError> {
    let records = steps.first().map_or(0, |step| {
        step.record_starts.map_or(step.lookup.subject.items.rows, |starts| starts.len() - 1)
    });
    let mut open = vec![false; records];
    for step in steps.iter() {
        for hits in &step.lookup.hits {
            for item in marks(&hits.of_item, Hit::is_open).set_indices() {
                let row = step.lookup.subject.items.row_of(item);
                open[step
                    .record_starts
                    .map_or(row, |starts| starts.partition_point(|&start| start <= row) - 1)] =
                    true;
            }
        }
    }
    for step in steps.iter().filter(|step| step.lookup.subject.options.accept_similar.is_some()) {
        let GrowingMatcher { search, matcher, .. } = &mut *dimensions[step.dimensions[0]];
        search.prepare(matcher, step.lookup);
    }
    let options: Vec<_> = steps.iter().map(|step| step.lookup.subject.options).collect();
    let separators: Vec<&str> = options
        .iter()
        .filter_map(|options| options.path_separator.as_deref())
        .chain([">"])
        .collect();
    let mut gate = GrowthPass { dimensions, separators: &separators, found: Vec::new() };
    let mut stale = steps.iter().any(|step| gate.is_stale(step));
    let (mut entries, mut changing) = (gate.entries(), Vec::new());
    for (record, open) in open.into_iter().enumerate() {
        if open || stale {
            for step in steps.iter_mut() {
                let mut rows = step
                    .record_starts
                    .map_or(record..record + 1, |starts| starts[record]..starts[record + 1]);
                rows.try_for_each(|row| gate.complete(step, row))?;
            }
            stale = steps.iter().any(|step| gate.is_stale(step));
            changing.extend(
                (std::mem::replace(&mut entries, gate.entries()) != entries).then_some(record),
            );
        }
    }
    Ok(changing)
}

struct GrowthPass<'a, 'b> {
    dimensions: &'a mut [&'b mut GrowingMatcher],
    separators: &'a [&'a str],
    found: Vec<Value>,
}

impl GrowthPass<'_, '_> {
    fn entries(&self) -> usize {
        self.dimensions.iter().map(|growing| growing.ledger.journal().entries()).sum()
    }

    /// Whether even the step's matches may be out of date. In free text any new spelling can win.
    fn is_stale(&self, step: &GrowingStep) -> bool {
        let changed = |(hits, &dimension): (&crate::lookup::Hits, &usize)| {
            hits.revision != self.dimensions[dimension].matcher.revision
        };
        step.lookup.subject.options.scan
            || step.lookup.hits.iter().zip(step.dimensions).any(changed)
    }

    fn complete(&mut self, step: &mut GrowingStep, row: usize) -> Result<(), MatchError> {
        let items = step.lookup.subject.items.of_row(row);
        let unmatched = step.lookup.subject.options.unmatched;
        for item in items.clone() {
            self.look_again(step, row, item);
            if !self.takes_similar(step, row, item)
                && unmatched == Unmatched::Generate
                && step.lookup.is_unknown(item)
            {
                self.add(step, row, item, None)?;
            }
        }
        if unmatched == Unmatched::Synonym {
            let mut meant = items.clone().find_map(|item| step.lookup.first_match(item));
            for item in items {
                if step.lookup.is_unknown(item) {
                    self.look_again(step, row, item);
                }
                if step.lookup.is_unknown(item) {
                    self.add(step, row, item, meant)?;
                    meant = meant.or(step.lookup.first_match(item));
                }
            }
        }
        Ok(())
    }

    /// Whether an item is taken for a value that it is like. A new choice is recorded.
    fn takes_similar(&mut self, step: &GrowingStep, row: usize, item: usize) -> bool {
        let (GrowingMatcher { search, matcher, ledger, .. }, subject) =
            (&mut *self.dimensions[step.dimensions[0]], &step.lookup.subject);
        if let Some(choice) = search.choice(matcher, step.lookup, item) {
            let (dimension, text) =
                (&mut Arc::make_mut(matcher).dimension, subject.items.text(item));
            ledger.take_similar(dimension, text.trim(), subject.ancestor_id(row), choice);
        }
        step.lookup.similar(matcher, item).is_some()
    }

    fn look_again(&mut self, step: &mut GrowingStep, row: usize, item: usize) {
        let stale = self.is_stale(step);
        let Lookup { subject, hits, .. } = &mut *step.lookup;
        for (hits, &dimension) in hits.iter_mut().zip(step.dimensions) {
            let (growing, old) = (&mut self.dimensions[dimension], hits.of_item[item]);
            if old.is_open() || (stale && old != Hit::EMPTY) {
                hits.of_item[item] = hits.find(
                    &growing.matcher,
                    subject,
                    row,
                    &subject.items.text(item),
                    &mut self.found,
                );
                growing.repeated +=
                    usize::from(!hits.of_item[item].is_open() && !subject.options.scan);
            }
        }
    }

    /// Makes an item a synonym of `meant`, or else a new value.
    fn add(
        &mut self,
        step: &mut GrowingStep,
        row: usize,
        item: usize,
        meant: Option<(usize, Value)>,
    ) -> Result<(), MatchError> {
        let Lookup { subject, hits, generated } = &mut *step.lookup;
        let place = meant.map_or(0, |(place, _)| place);
        let (growing, text) =
            (&mut self.dimensions[step.dimensions[place]], subject.items.text(item));
        let Some(query) = subject.query(&growing.matcher, row, &text) else { return Ok(()) };
        let hit = match meant {
            Some((_, value)) => {
                growing.learn(value, &query, self.separators).map(|()| Hit::one(value))?
            }
            None => growing.generate(&query, subject.options.sift_depth, self.separators)?,
        };
        hits[place].of_item[item] = hit;
        *generated += u64::from(hit.value().is_some());
        Ok(())
    }
}

impl Lookup<'_> {
    /// An item's first value, with the place of its dimension.
    fn first_match(&self, item: usize) -> Option<(usize, Value)> {
        self.hits
            .iter()
            .enumerate()
            .find_map(|(place, hits)| Some((place, hits.values(item).next()?)))
    }
}
