//! Finds the values that a text may mean, and says how sure each is.
//!
//! An [index](index) finds the spellings that share the rarest parts with the text. Some
//! [signs](evidence) of each are [weighed](weights), and they then share the chance of being right
//! with each other and with the case that none is.

mod evidence;
mod form;
mod index;
#[cfg(test)]
mod tests;
mod variants;
mod weights;

use std::sync::{Mutex, OnceLock};

use rayon::prelude::*;
use siftload_core::flow::{self, lock};
use siftload_dimensions::{Dimension, Spelling, Value};

use self::form::{STEP, push_form};
use self::index::{FormIndex, SearchScratch};
use crate::Query;

/// The spellings that the index hands on.
const CANDIDATES: usize = 48;
/// Below this chance a suggestion is noise.
const LEAST_CHANCE: f32 = 0.0002;
/// The most confidence in a value that differs from the text in a number, a size or a code.
const OF_A_VARIANT: u8 = 60;
/// What may divide a path when the match does not say.
const SEPARATORS: [&str; 6] = [">", "|", "»", "›", "/", "\\"];

/// A value that a text may mean.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Suggestion {
    /// The value.
    pub value: Value,
    /// In percent. Of the first suggestions that have 90 or more, about nine in ten are right.
    pub confidence: u8,
}

/// The spellings of one dimension, ready to be searched. Any number of threads may share it.
#[derive(Debug)]
pub struct Suggester {
    names: Spellings,
    /// Those of a tree, once a text has been a path.
    paths: OnceLock<Spellings>,
    is_tree: bool,
    /// The values that it was made of, which are the dimension's first.
    values: usize,
}

#[derive(Debug)]
struct Spellings {
    index: FormIndex,
    values: Vec<Value>,
}

impl Spellings {
    fn new(spellings: Vec<(String, Value)>) -> Self {
        let (forms, values) = spellings.into_iter().unzip();
        Self { index: FormIndex::new(forms), values }
    }
}

fn form_of<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let mut form = String::new();
    for name in names {
        form.extend((!form.is_empty() && !form.ends_with(STEP)).then_some(STEP));
        push_form(name, &mut form);
    }
    form.truncate(form.trim_end_matches(STEP).len());
    form
}

impl Suggester {
    /// Takes the names and the synonyms of a dimension's values.
    pub fn new(dimension: &Dimension) -> Self {
        Self::of_some(dimension, dimension.values().len(), dimension.synonyms())
    }

    /// The same for its first values, and some of the synonyms.
    pub(crate) fn of_some<'a>(
        dimension: &'a Dimension,
        values: usize,
        synonyms: impl Iterator<Item = Spelling<'a>>,
    ) -> Self {
        let own = dimension.values().take(values).filter(|&value| !dimension.is_sift_node(value));
        let names = own.clone().map(|value| (dimension.name(value), dimension.survivor(value)));
        let all: Vec<_> =
            names.chain(synonyms.map(|synonym| (synonym.text, synonym.value))).collect();
        let forms = all.into_par_iter().map(|(text, value)| (form_of([text].into_iter()), value));
        let is_tree = own
            .filter_map(|value| dimension.parent(value))
            .any(|parent| !dimension.is_sift_node(parent));
        Self { names: Spellings::new(forms.collect()), paths: OnceLock::new(), is_tree, values }
    }

    /// For each query up to `most` values, the likeliest first, found on all cores. `dimension` is the
    /// one that it was made of. A generated value is not suggested for its own name, unless a person has kept it.
    pub fn suggest(
        &self,
        dimension: &Dimension,
        queries: &[Query],
        most: usize,
    ) -> Vec<Vec<Suggestion>> {
        let form = |query: &Query| {
            let found = || SEPARATORS.into_iter().find(|separator| query.text.contains(separator));
            match query.path_separator.or_else(found).filter(|_| self.is_tree) {
                Some(separator) => form_of(query.text.split(separator).take(32)),
                None => form_of([query.text].into_iter()),
            }
        };
        let forms: Vec<String> = queries.par_iter().map(form).collect();
        if self.paths.get().is_none() && forms.iter().any(|form| form.contains(STEP)) {
            // It is built outside the lock, since a thread that waits for others takes up their work.
            _ = self.paths.set(self.paths_of(dimension));
        }
        let spare = Mutex::new(Vec::new());
        flow::each(forms.par_iter().zip(queries), |(form, query)| {
            let mut scratch = lock(&spare).pop().unwrap_or_default();
            let mut found = self.rank(dimension, form, query, &mut scratch);
            lock(&spare).push(scratch);
            found.truncate(most);
            found
        })
    }

    fn paths_of(&self, dimension: &Dimension) -> Spellings {
        let path = |value: Value| {
            let lineage: Vec<Value> =
                dimension.lineage(value).filter(|&above| !dimension.is_sift_node(above)).collect();
            (
                form_of(lineage.iter().rev().map(|&above| dimension.name(above))),
                dimension.survivor(value),
            )
        };
        let values: Vec<Value> = dimension
            .values()
            .take(self.values)
            .filter(|&value| !dimension.is_sift_node(value))
            .collect();
        Spellings::new(values.into_par_iter().map(path).collect())
    }

    fn rank(
        &self,
        dimension: &Dimension,
        form: &str,
        query: &Query,
        scratch: &mut SearchScratch,
    ) -> Vec<Suggestion> {
        let (Spellings { index, values }, kind) =
            match self.paths.get().filter(|_| form.contains(STEP)) {
                Some(paths) => (paths, 1),
                None => (&self.names, 0),
            };
        let is_allowed = |spelling: u32| {
            let value = values[spelling as usize];
            let is_own = dimension.awaits_review(value)
                && index.form(spelling) == form
                && (form.contains(STEP)
                    || dimension.compare().same(dimension.name(value), query.text));
            !is_own
                && query.within.is_none_or(|within| {
                    dimension.lineage(value).skip(1).any(|above| above == within)
                })
        };
        let mut candidates = index.search(form, CANDIDATES, is_allowed, scratch);
        let nearest_ancestor = form.rmatch_indices(STEP).find_map(|(end, _)| {
            index
                .search(&form[..end], 3, is_allowed, scratch)
                .into_iter()
                .find(|&found| index.form(found) == &form[..end])
        });
        candidates.extend(nearest_ancestor.filter(|ancestor| !candidates.contains(ancestor)));
        let weighed = evidence::weigh(form, &candidates, index, |a, b| {
            values[a as usize] == values[b as usize]
        });
        let odds = |signs: evidence::Signs| {
            signs
                .iter()
                .zip(weights::WEIGHTS)
                .map(|(sign, weights)| sign * weights[kind])
                .sum::<f32>()
                .exp()
        };
        let mut found: Vec<_> = weighed
            .into_iter()
            .map(|(spelling, signs)| (odds(signs), values[spelling as usize], spelling))
            .collect();
        found.sort_by(|a, b| a.1.cmp(&b.1).then(b.0.total_cmp(&a.0)));
        found.dedup_by_key(|(_, value, _)| *value);
        found.sort_by(|a, b| b.0.total_cmp(&a.0));
        let all = 1.0 + found.iter().map(|(odds, ..)| odds).sum::<f32>();
        let suggestion = |(odds, value, spelling): (f32, Value, u32)| {
            let confidence = weights::confidence(odds / all);
            let is_doubtful =
                confidence > OF_A_VARIANT && variants::are_variants(form, index.form(spelling));
            Suggestion { value, confidence: if is_doubtful { OF_A_VARIANT } else { confidence } }
        };
        found
            .into_iter()
            .take_while(|(odds, ..)| odds / all >= LEAST_CHANCE)
            .map(suggestion)
            .collect()
    }
}

/// Finds the texts that are only other spellings of earlier ones, by punctuation, accents, a legal
/// form or a slip. Returns for each the place of the first of its kind.
pub fn group_spellings(texts: &[&str]) -> Vec<usize> {
    const LEGAL_FORMS: [&str; 17] = [
        "ag",
        "and",
        "bv",
        "co",
        "company",
        "corp",
        "corporation",
        "gmbh",
        "inc",
        "kg",
        "limited",
        "llc",
        "ltd",
        "plc",
        "sa",
        "srl",
        "the",
    ];
    let bare = |text: &&str| {
        let form = form_of([*text].into_iter());
        let words: Vec<_> = form::words(&form).filter(|word| !LEGAL_FORMS.contains(word)).collect();
        if words.is_empty() { form.clone() } else { words.join(" ") }
    };
    let index = FormIndex::new(texts.par_iter().map(bare).collect());
    let earlier_alikes = |scratch: &mut SearchScratch, own: u32| {
        let mut found = index.search(index.form(own), 8, |other| other < own, scratch);
        found.retain(|&other| {
            form::is_respelling(index.form(own), index.form(other))
                && !variants::are_variants(index.form(own), index.form(other))
        });
        found
    };
    let alikes: Vec<_> = (0..texts.len() as u32)
        .into_par_iter()
        .map_init(SearchScratch::default, earlier_alikes)
        .collect();
    let mut firsts: Vec<usize> = Vec::new();
    for (own, alikes) in alikes.into_iter().enumerate() {
        firsts.push(
            alikes
                .into_iter()
                .map(|other| other as usize)
                .find(|&other| firsts[other] == other)
                .unwrap_or(own),
        );
    }
    firsts
}
