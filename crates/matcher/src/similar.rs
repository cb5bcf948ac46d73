//! `accept-similar`: takes unknown texts for the values that they are like.

use foldhash::HashMap;
use siftload_dimensions::{Dimension, SimilarChoice, Value};

use crate::hit::{Hit, marks};
use crate::{Lookup, Matcher, Suggester, Suggestion};

/// Past this many, the texts that have been searched for are forgotten.
const REMEMBERED: usize = 1 << 20;

/// A text, the ancestor that it is looked for under, and what divides it.
type Question = (String, Option<Value>, Option<String>);

/// Suggests from a dimension as it was opened, so that no answer depends on the records before it.
#[derive(Debug)]
pub(crate) struct SimilarSearch {
    values: usize,
    synonyms: usize,
    suggester: Option<Suggester>,
    answers: HashMap<Question, Option<Suggestion>>,
}

impl SimilarSearch {
    pub fn new(dimension: &Dimension) -> Self {
        Self {
            values: dimension.values().len(),
            synonyms: dimension.synonyms().len(),
            suggester: None,
            answers: HashMap::default(),
        }
    }

    /// Searches for all the unknown texts of a batch side by side.
    pub fn prepare(&mut self, matcher: &Matcher, lookup: &Lookup) {
        let dimension = &matcher.dimension;
        if self.answers.len() > REMEMBERED {
            self.answers.clear();
        }
        let misses = marks(&lookup.hits[0].of_item, |hit| hit == Hit::MISS);
        let mut new: Vec<Question> =
            misses.set_indices().filter_map(|item| lookup.question(matcher, item)).collect();
        new.retain(|question| {
            !self.answers.contains_key(question)
                && self.answers.insert(question.clone(), None).is_none()
        });
        if new.is_empty() {
            return;
        }
        let queries: Vec<_> = new
            .iter()
            .map(|(text, within, separator)| crate::Query {
                text,
                within: *within,
                path_separator: separator.as_deref(),
                ..Default::default()
            })
            .collect();
        let suggester = self.suggester.get_or_insert_with(|| {
            let synonyms =
                dimension.synonyms().take(self.synonyms).filter(|synonym| synonym.scope.is_none());
            Suggester::of_some(dimension, self.values, synonyms)
        });
        let found = suggester.suggest(dimension, &queries, 1);
        // A number is not in a range for being spelled like its name.
        let firsts = found.iter().map(|found| {
            found.first().copied().filter(|first| dimension.range(first.value).is_none())
        });
        self.answers.extend(new.into_iter().zip(firsts));
    }

    /// The first suggestion for an item of the batch, if it is good enough and nothing is settled yet.
    pub fn choice(&self, matcher: &Matcher, lookup: &Lookup, item: usize) -> Option<(Value, u8)> {
        let least = lookup
            .subject
            .options
            .accept_similar
            .filter(|_| lookup.hits[0].of_item[item] == Hit::MISS)?;
        let first = (*self.answers.get(&lookup.question(matcher, item)?)?)?;
        (first.confidence >= least).then_some((first.value, first.confidence))
    }
}

impl Lookup<'_> {
    fn saved_choice(&self, matcher: &Matcher, item: usize) -> Option<SimilarChoice> {
        let items = &self.subject.items;
        matcher
            .dimension
            .similar_choice(&items.text(item), self.subject.ancestor_id(items.row_of(item)))
    }

    /// `None` if it is settled.
    fn question(&self, matcher: &Matcher, item: usize) -> Option<Question> {
        let (items, is_open) = (&self.subject.items, self.saved_choice(matcher, item).is_none());
        let text = is_open.then(|| items.text(item))?;
        let query = self.subject.query(matcher, items.row_of(item), &text)?;
        Some((text.to_string(), query.within, query.path_separator.map(Into::into)))
    }

    /// The value that an unknown item has been taken for, with the confidence of that.
    pub(crate) fn similar(&self, matcher: &Matcher, item: usize) -> Option<(Value, u8)> {
        let least = self
            .subject
            .options
            .accept_similar
            .filter(|_| self.hits[0].of_item[item] == Hit::MISS)?;
        match self.saved_choice(matcher, item)? {
            SimilarChoice::Taken(value, percent) => (percent >= least).then_some((value, percent)),
            SimilarChoice::Refused => None,
        }
    }
}
