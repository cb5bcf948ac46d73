//! Finds spellings as whole words inside free text.

use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::HashMap;
use siftload_dimensions::{Compare, Value};
use unicode_normalization::char::is_combining_mark;

use crate::index::{SearchFilter, SpellingKind};
use crate::{Matcher, Outcome, Query};

/// For each word that starts a spelling, how many words such spellings have, as a set of bits.
/// Most words of a text start none, and so cost one lookup.
#[derive(Debug, Clone, Default)]
pub(crate) struct Phrases(HashMap<u64, u64>);

impl Phrases {
    pub fn insert(&mut self, spelling: &str, compare: Compare, scratch: &mut String) {
        let mut words = words(spelling);
        if let Some(first) = words.next() {
            let hash = self.0.hasher().hash_one(compare.fold(&spelling[first], scratch));
            *self.0.entry(hash).or_default() |=
                1_u64.checked_shl(words.count() as u32).unwrap_or(0);
        }
    }

    fn lengths(
        &self,
        word: &str,
        compare: Compare,
        scratch: &mut String,
    ) -> impl Iterator<Item = usize> + use<> {
        let mut bits = self
            .0
            .get(&self.0.hasher().hash_one(compare.fold(word, scratch)))
            .copied()
            .unwrap_or(0);
        std::iter::from_fn(move || {
            let length = (bits != 0).then(|| bits.trailing_zeros() as usize + 1)?;
            bits &= bits - 1;
            Some(length)
        })
    }
}

/// Runs of letters and digits, and each other character but a space on its own.
fn words(text: &str) -> impl Iterator<Item = Range<usize>> {
    let in_word = |c: char| c.is_alphanumeric() || (!c.is_ascii() && is_combining_mark(c));
    let mut end = 0;
    std::iter::from_fn(move || {
        let rest = text[end..].trim_start();
        let (start, first) = (text.len() - rest.len(), rest.chars().next()?);
        // The mark in 1.5 or 1,000 is part of its number.
        let in_number = |at: usize| {
            matches!(
                rest.as_bytes().get(at.wrapping_sub(1)..at + 2),
                Some([b'0'..=b'9', b'.' | b',', b'0'..=b'9'])
            )
        };
        let stop = || {
            rest.char_indices()
                .find(|&(at, c)| !in_word(c) && !in_number(at))
                .map_or(rest.len(), |(at, _)| at)
        };
        end = start + if in_word(first) { stop() } else { first.len_utf8() };
        Some(start..end)
    })
}

impl Matcher {
    /// Appends the values spelled in the text, in its order. Where spellings overlap, the longer wins.
    pub(crate) fn scan(&self, query: &Query, found: &mut Vec<Value>) -> Outcome {
        let (dimension, mut scratch) = (&self.dimension, String::new());
        let phrases = self.phrases.get_or_init(|| {
            let mut phrases = Phrases::default();
            let texts = dimension
                .spellings()
                .map(|spelling| spelling.text)
                .chain(dimension.ignored().map(|(text, _)| text));
            texts.for_each(|text| phrases.insert(text, dimension.compare(), &mut String::new()));
            phrases
        });
        let filter = SearchFilter {
            kind: &|kind| kind != SpellingKind::Code,
            value: &|value, _| self.is_within(value, query),
        };
        let words: Vec<Range<usize>> = words(query.text).collect();
        let (mut spots, mut values) = (Vec::new(), Vec::new());
        for (first, word) in words.iter().enumerate() {
            for length in
                phrases.lengths(&query.text[word.clone()], dimension.compare(), &mut scratch)
            {
                let Some(last) = words.get(first + length - 1) else { break };
                let (text, start) = (&query.text[word.start..last.end], values.len());
                if self.index.find(dimension, &Query { text, ..*query }, filter, &mut values)
                    != Outcome::NoMatch
                {
                    let size = text
                        .chars()
                        .filter(|&c| !c.is_whitespace() && !is_combining_mark(c))
                        .count();
                    spots.push((Reverse(size), first..first + length, start..values.len()));
                }
            }
        }
        spots.sort_by_key(|(size, words, _)| (*size, words.start));
        let mut taken = vec![false; words.len()];
        spots.retain(|(_, words, _)| {
            let free = !taken[words.clone()].contains(&true);
            taken[words.clone()].iter_mut().for_each(|taken| *taken |= free);
            free
        });
        spots.sort_by_key(|(_, words, _)| words.start);
        found.extend(spots.iter().flat_map(|(_, _, range)| &values[range.clone()]));
        match (found.is_empty(), spots.is_empty()) {
            (false, _) => Outcome::Matched,
            (true, false) => Outcome::Ignored,
            (true, true) => Outcome::NoMatch,
        }
    }
}
