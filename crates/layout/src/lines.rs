//! Lines of phrases, which are words that stand close enough to share a cell.

use crate::page::Content;
use crate::rules::between;
use crate::words::{are_groups, is_bullet, is_currency, is_value, is_year};
use crate::{Rect, Word};

/// These are shares of the size of a font. A gap that is wider parts two phrases.
pub(crate) const PHRASE_GAP: f32 = 0.75;
/// Between two numbers, anything wider than a space does.
const NUMBER_GAP: f32 = 0.38;
/// The spaces of a justified line can be this wide.
const STRETCHED_GAP: f32 = 1.6;

#[derive(Debug, Clone)]
pub(crate) struct Phrase<'a> {
    pub words: Vec<&'a Word>,
    pub text: String,
    pub bounds: Rect,
    pub is_value: bool,
}

impl<'a> Phrase<'a> {
    /// There is a word at least.
    pub fn new(words: Vec<&'a Word>) -> Self {
        let text = words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ");
        let bounds = words.iter().map(|word| word.bounds).reduce(Rect::union).unwrap_or_default();
        Self { is_value: is_value(&text), words, text, bounds }
    }

    /// Whether it is long enough to be part of a sentence.
    pub fn is_wordy(&self) -> bool {
        self.words.iter().filter(|word| word.text.contains(char::is_alphabetic)).count() >= 5
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Line<'a> {
    /// From left to right. There is one at least.
    pub phrases: Vec<Phrase<'a>>,
    pub bounds: Rect,
    /// Those of its usual word.
    pub middle: f32,
    pub size: f32,
}

impl<'a> Line<'a> {
    /// The same with some of its phrases, if there are any.
    pub fn with(&self, phrases: Vec<Phrase<'a>>) -> Option<Self> {
        let bounds = phrases.iter().map(|phrase| phrase.bounds).reduce(Rect::union)?;
        Some(Self { phrases, bounds, ..*self })
    }

    pub fn is_parted(&self) -> bool {
        self.phrases.len() > 1
    }

    /// Whether it has a value that could not as well name a column.
    pub fn has_data(&self) -> bool {
        let is_data = |phrase: &&Phrase| {
            phrase.is_value && !is_year(&phrase.text) && phrase.text.contains(char::is_numeric)
        };
        let years = self.phrases[1..].iter().filter(|phrase| is_year(&phrase.text)).count();
        self.is_parted() && self.phrases.iter().filter(is_data).count() > years
    }

    /// The space from it down to another, in sizes of the font.
    pub fn gap(&self, other: &Self) -> f32 {
        ((self.middle - other.middle).abs() - self.size.midpoint(other.size))
            / self.size.min(other.size)
    }
}

pub(crate) fn median(mut values: Vec<f32>) -> Option<f32> {
    values.sort_by(f32::total_cmp);
    values.get(values.len().saturating_sub(1) / 2).copied()
}

/// From the top down.
pub(crate) fn lines_of<'a>(mut words: Vec<&'a Word>, content: &Content) -> Vec<Line<'a>> {
    words.sort_by(|a, b| a.bounds.middle().total_cmp(&b.bounds.middle()));
    let (mut lines, mut rest) = (Vec::new(), &mut words[..]);
    while let Some(&Word { bounds: first, .. }) = rest.first().copied() {
        let is_below = |word: &&Word| {
            word.bounds.middle() - first.middle()
                > 0.42
                    * first
                        .height()
                        .max(word.bounds.height())
                        .min(1.6 * first.height().min(word.bounds.height()))
        };
        let count = rest.iter().position(is_below).unwrap_or(rest.len());
        let words = rest.split_off_mut(..count).unwrap_or_default();
        let middle = words[words.len() / 2].bounds.middle();
        let size = median(words.iter().map(|word| word.bounds.height()).collect()).unwrap_or(1.0);
        words.sort_by(|a, b| a.bounds.left.total_cmp(&b.bounds.left));
        lines.extend(
            Line { phrases: Vec::new(), bounds: first, middle, size }.with(phrases(words, content)),
        );
    }
    lines
}

fn phrases<'a>(words: &[&'a Word], content: &Content) -> Vec<Phrase<'a>> {
    let gap = |a: &Word, b: &Word| {
        (b.bounds.left - a.bounds.right) / a.bounds.height().max(b.bounds.height())
    };
    let is_ruled_off = |a: &Word, b: &Word| {
        let (from, to) = (
            a.bounds.right - a.bounds.width().min(4.0) / 2.0,
            b.bounds.left + b.bounds.width().min(4.0) / 2.0,
        );
        between(&content.rules.upright, from, to).iter().any(|rule| rule.covers(a.bounds.middle()))
    };
    let mut phrases = Vec::new();
    for run in words.chunk_by(|a, b| !is_ruled_off(a, b)) {
        let is_stretched = |at: usize| {
            let is_same = |near: &[&Word]| {
                let gaps = near.array_windows().map(|[a, b]| gap(a, b));
                gaps.into_iter().all(|other| (other - gap(run[at], run[at + 1])).abs() < 0.04)
                    && near.iter().filter(|word| word.text.starts_with(char::is_lowercase)).count()
                        > 1
            };
            (at.saturating_sub(2)..=at).filter_map(|start| run.get(start..start + 4)).any(is_same)
        };
        let mut start = 0;
        for (at, &[a, b]) in run.array_windows().enumerate() {
            let (gap, space) =
                (gap(a, b), a.bounds.width() / a.bounds.height() / a.text.chars().count() as f32);
            let are_numbers = [a, b]
                .iter()
                .all(|word| is_value(&word.text) && word.text.contains(char::is_numeric));
            let is_parted = match () {
                () if at == start
                    && (is_bullet(&a.text) && gap < 3.0 && !is_value(&b.text)
                        || is_currency(&a.text) && is_value(&b.text)) =>
                {
                    false
                }
                () if content.is_fixed_pitch => {
                    gap > 1.5 * space
                        || (are_numbers && at == start && !are_groups(&a.text, &b.text))
                }
                () if are_numbers && at == start => gap > NUMBER_GAP,
                () => gap > STRETCHED_GAP || (gap > PHRASE_GAP && !is_stretched(at)),
            };
            if is_parted {
                phrases.push(Phrase::new(run[std::mem::replace(&mut start, at + 1)..=at].into()));
            }
        }
        phrases.push(Phrase::new(run[start..].into()));
    }
    phrases
}
