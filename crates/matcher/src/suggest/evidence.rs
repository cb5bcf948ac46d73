//! What speaks for and against a candidate.

use super::form::{
    ASIDE, Feature, STEP, edits, features, initials, letters, numbers, word_feature, words,
};
use super::index::FormIndex;

/// The families of features that are compared.
const COMPARED: usize = 3;
/// The candidates that are looked at closely.
const FINALISTS: usize = 20;

/// The signs of one candidate, in the order of the [weights](super::weights).
pub(super) type Signs = [f32; 33];

/// A form as a vector of length 1 in each family.
struct Profile<'a> {
    form: &'a str,
    weights: Vec<(Feature, f32)>,
}

impl<'a> Profile<'a> {
    fn new(form: &'a str, index: &FormIndex, scratch: &mut Vec<Feature>) -> Self {
        features(form, COMPARED, scratch);
        let mut weights: Vec<_> =
            scratch.iter().map(|&feature| (feature, index.weight(feature))).collect();
        let mut squares = [0.0_f32; 4];
        weights
            .iter()
            .for_each(|(feature, weight)| squares[*feature as usize % 4] += weight * weight);
        let lengths = squares.map(f32::sqrt);
        weights.iter_mut().for_each(|(feature, weight)| *weight /= lengths[*feature as usize % 4]);
        Self { form, weights }
    }

    /// For each family the cosine, and the shares of this one and of the other that both have.
    fn overlap(&self, other: &Self) -> [[f32; 3]; 4] {
        let (mut sums, mut own, mut theirs) = ([[0.0; 3]; 4], 0, 0);
        while let (Some(&(a, x)), Some(&(b, y))) =
            (self.weights.get(own), other.weights.get(theirs))
        {
            if a == b {
                let sum = &mut sums[a as usize % 4];
                *sum = [sum[0] + x * y, sum[1] + x * x, sum[2] + y * y];
            }
            (own, theirs) = (own + usize::from(a <= b), theirs + usize::from(b <= a));
        }
        sums
    }

    fn likeness(&self, other: &Self) -> f32 {
        self.overlap(other).iter().map(|sums| sums[0]).sum::<f32>() / COMPARED as f32
    }
}

/// From 0 to 1, by the edits between two forms without their spaces.
pub(super) fn closeness(a: &str, b: &str) -> f32 {
    let (a, b): (Vec<char>, Vec<char>) = (letters(a).collect(), letters(b).collect());
    // What they share at their start is passed over, so that long ones are compared where they differ.
    let shared = a.iter().zip(&b).take_while(|(a, b)| a == b).count();
    let (rest, other) = (&a[shared..], &b[shared..]);
    let unseen = rest.len().max(other.len()).saturating_sub(64);
    1.0 - (edits(rest, other) + unseen) as f32 / a.len().max(b.len()).max(1) as f32
}

/// The share of a form's words, by their weight, that are in another, misspelt or cut short.
fn word_share(form: &str, other: &str, index: &FormIndex) -> f32 {
    let (mut found, mut all) = (0.0, f32::MIN_POSITIVE);
    for word in words(form).take(32) {
        let like = |theirs: &str| match word.len().min(theirs.len()) {
            _ if word == theirs => 1.0,
            _ if word.as_bytes()[0].is_ascii_digit() => 0.0,
            _ if word.starts_with(theirs) || theirs.starts_with(word) => 0.7,
            4.. if word.len().abs_diff(theirs.len()) < 4 => {
                (closeness(word, theirs) - 0.5).max(0.0) * 2.0
            }
            _ => 0.0,
        };
        let weight = index.weight(word_feature(word));
        (found, all) =
            (found + weight * words(other).take(32).map(like).fold(0.0, f32::max), all + weight);
    }
    found / all
}

/// Dice's coefficient over pairs of letters, which still sees a likeness in short names.
fn pair_share(a: &str, b: &str) -> f32 {
    let [a, b] = [a, b].map(|form| {
        let mut bits = [0_u64; 8];
        for pair in form
            .as_bytes()
            .array_windows()
            .map(|&pair| usize::from(u16::from_le_bytes(pair).wrapping_mul(0x9e37) >> 7))
        {
            bits[pair / 64] |= 1 << (pair % 64);
        }
        bits
    });
    let count = |of: fn(u64, u64) -> u64| {
        a.iter().zip(b).map(|(&a, b)| of(a, b).count_ones()).sum::<u32>() as f32
    };
    2.0 * count(|a, b| a & b) / (count(|a, b| a & b) + count(|a, b| a | b)).max(1.0)
}

/// Whether a word of one form is made of the first letters of words in a row of the other.
fn abbreviates(short: &str, long: &str) -> bool {
    let is_new = |word: &&str| word.len() > 2 && words(long).all(|other| other != *word);
    initials(long)
        .is_some_and(|initials| words(short).filter(is_new).any(|word| initials.contains(word)))
}

/// A name without its remark.
fn head(form: &str) -> &str {
    last_name(form).split(ASIDE).next().unwrap_or_default()
}

/// The weight of the rarest word that both have, where one that no form has would be 1.
fn rarest_shared(a: &str, b: &str, index: &FormIndex) -> f32 {
    let shared = words(a).filter(|word| words(b).any(|other| other == *word));
    shared.map(|word| index.weight(word_feature(word))).fold(0.0, f32::max) / index.rarity(0)
}

fn last_name(form: &str) -> &str {
    form.rsplit(STEP).next().unwrap_or_default()
}

/// The likest of some candidates, each with its signs. `is_same` tells the spellings of one value.
pub(super) fn weigh(
    text: &str,
    candidates: &[u32],
    index: &FormIndex,
    is_same: impl Fn(u32, u32) -> bool,
) -> Vec<(u32, Signs)> {
    let mut scratch = Vec::new();
    let own = Profile::new(text, index, &mut scratch);
    let ranked = |&number: &u32| {
        let profile = Profile::new(index.form(number), index, &mut scratch);
        (own.likeness(&profile) + closeness(text, profile.form) / 2.0, number, profile)
    };
    let mut all: Vec<_> = candidates.iter().map(ranked).collect();
    // The index mixes up features that share a bucket.
    all.retain(|(.., other)| {
        own.likeness(other) > 0.0 || abbreviates(text, other.form) || abbreviates(other.form, text)
    });
    all.sort_by(|a, b| b.0.total_cmp(&a.0));
    let is_ancestor =
        |form: &str| text.strip_prefix(form).is_some_and(|rest| rest.starts_with(STEP));
    let nearest = all
        .iter()
        .map(|(.., other)| other.form)
        .filter(|form| is_ancestor(form))
        .max_by_key(|form| form.len());
    let finalists: Vec<_> = all
        .iter()
        .enumerate()
        .filter(|(place, (.., other))| *place < FINALISTS || Some(other.form) == nearest)
        .map(|(_, one)| one)
        .collect();
    let flag = |is_so: bool| f32::from(u8::from(is_so));
    let signs = |(_, number, other): &&(f32, u32, Profile)| {
        let (form, [by_words, by_triples, by_runs, _]) = (other.form, own.overlap(other));
        let has_own_number =
            |a, b| numbers(a).any(|number| numbers(b).all(|other| other != number));
        let (is_added, is_lacking) = (has_own_number(text, form), has_own_number(form, text));
        // A value with a close neighbour is one of a series, and the text may be yet another.
        let rivals =
            finalists.iter().take(FINALISTS / 2).filter(|(_, rival, _)| !is_same(*number, *rival));
        let crowding = rivals.map(|(.., rival)| other.likeness(rival)).fold(0.0, f32::max);
        let (close, name) = (closeness(last_name(text), last_name(form)), last_name(form));
        let slips =
            (1.0 - close) * letters(name).count().max(letters(last_name(text)).count()) as f32;
        let (kept, given) = (word_share(text, form, index), word_share(form, text, index));
        let signs = [
            1.0,
            by_words[0],
            by_triples[0],
            by_runs[0],
            by_triples[1],
            by_triples[2],
            kept,
            given,
            kept.max(given).powi(4),
            close,
            flag(slips < 0.5),
            flag(slips < 1.5 && !is_added && !is_lacking) * close.powi(2),
            flag(slips < 2.5 && !is_added && !is_lacking) * close.powi(2),
            flag(is_added && is_lacking),
            flag(is_added),
            flag(is_lacking),
            crowding,
            (crowding - own.likeness(other)).max(0.0),
            flag(words(text).next() == words(form).next()),
            flag(Some(form) == nearest),
            flag(is_ancestor(form)),
            if text.contains(STEP) { word_share(name, text, index) } else { 0.0 },
            flag(abbreviates(text, form) || abbreviates(form, text)),
            flag(words(text).next_back() == words(form).next_back()),
            (words(form).count().max(1) as f32).ln(),
            pair_share(text, form),
            by_words[1],
            by_words[2],
            flag(initials(text).is_some_and(|own| Some(own) == initials(form))),
            flag(letters(head(text)).eq(letters(head(form)))),
            word_share(head(text), form, index),
            word_share(head(form), text, index),
            rarest_shared(text, form, index),
        ];
        (*number, signs)
    };
    finalists.iter().map(signs).collect()
}
