//! Whether a value from a PDF is what a person would read there.

use std::char::REPLACEMENT_CHARACTER as GARBLED;
use std::ops::Range;

use siftload_core::{Quoted, Reason, reason};

use super::{Line, Pages};

/// Digits on both sides of a space, even one of fixed width, are closer than this many times their size.
const WIDEST_STEP: f32 = 1.5;

/// Those of one number with a space in it are closer than this, unless the font has a fixed width.
const GROUP_STEP: f32 = 0.95;
const MINUS: [char; 3] = ['-', '−', '–'];

/// A line, and the bytes of it that a location takes.
pub(super) struct PrintedLine<'a> {
    text: &'a str,
    centres: &'a [f32],
    size: f32,
    within: Range<usize>,
}

fn is_digit(c: char) -> bool {
    c.is_ascii_digit()
}

impl<'a> PrintedLine<'a> {
    pub fn new(pages: &'a Pages, line: &Line, within: Range<usize>) -> Self {
        let centres = &pages.centres[line.start as usize..line.end as usize];
        Self { text: pages.text_of(line), centres, size: line.reach * 2.0, within }
    }

    /// Only the words of the value count, unless there is none.
    pub fn check(&self, value: Option<&str>, is_number: bool) -> Result<(), Reason> {
        let taken = &self.text[self.within.clone()];
        let garbled = || {
            reason!(
                "in {}, characters are printed over each other, or a font does not say which they are",
                Quoted(taken.trim())
            )
        };
        let Some(value) = value.filter(|value| !value.contains(GARBLED)) else {
            return if taken.contains(GARBLED) { Err(garbled()) } else { Ok(()) };
        };
        if !is_number && !taken.contains(GARBLED) {
            return Ok(());
        }
        for (at, part) in
            value.lines().filter(|part| !part.is_empty()).flat_map(|part| taken.match_indices(part))
        {
            let (head, tail) = (word_before(taken, at), word_after(taken, at + part.len()));
            if head.contains(GARBLED) || tail.contains(GARBLED) {
                return Err(garbled());
            } else if is_number {
                self.check_number(self.within.start + at..self.within.start + at + part.len())?;
            }
        }
        Ok(())
    }

    /// The distance between the characters beside a space, in shares of their size.
    fn step(&self, space: usize) -> f32 {
        (self.centres[space + 1] - self.centres[space - 1]) / self.size
    }

    /// What is printed before a number and may be part of it, such as its thousands.
    fn with_word_before(&self, start: usize, number: &str) -> &str {
        let Some(before) = self.text[..start].strip_suffix(' ').filter(|before| !before.is_empty())
        else {
            return word_before(self.text, start);
        };
        let word = word_before(before, before.len());
        let is_part = self.step(start - 1) < GROUP_STEP
            && (are_groups(word, number) || is_signed_currency(word));
        if is_part { &self.text[before.len() - word.len()..start] } else { "" }
    }

    fn with_word_after(&self, end: usize, number: &str) -> &str {
        let Some(after) = self.text[end..].strip_prefix(' ').filter(|after| !after.is_empty())
        else {
            return word_after(self.text, end);
        };
        let word = word_after(after, 0);
        let is_part =
            self.step(end) < GROUP_STEP && are_groups(word_before(number, number.len()), word);
        if is_part { &self.text[end..=end + word.len()] } else { "" }
    }

    fn check_number(&self, number: Range<usize>) -> Result<(), Reason> {
        let (text, marks) = (&self.text[number.clone()], ['.', ',', '\'']);
        let (is_first, is_last) = (
            self.text[self.within.start..number.start].trim().is_empty(),
            self.text[number.end..self.within.end].trim().is_empty(),
        );
        let head = if is_first { self.with_word_before(number.start, text) } else { "" };
        let tail = if is_last { self.with_word_after(number.end, text) } else { "" };
        let is_sign = |word: &str| {
            word.contains(MINUS)
                && ((word.trim().chars().count() <= 2 && !word.contains(char::is_alphanumeric))
                    || is_signed_currency(word))
        };
        if head.trim_end().trim_end_matches(marks).ends_with(is_digit)
            || tail.trim_start().trim_start_matches(marks).starts_with(is_digit)
            || is_sign(head)
            || is_sign(tail)
        {
            let whole = [head, text, tail].concat();
            return Err(reason!(
                "the location cuts {} out of the number {}",
                Quoted(text),
                Quoted(&whole)
            )
            .advise("make it wider"));
        }
        let is_gap = |(at, _): (usize, &str)| {
            let is_part = |c: char| is_digit(c) || MINUS.contains(&c);
            text[..at].ends_with(is_part)
                && text[at + 1..].starts_with(is_part)
                && self.step(number.start + at) > WIDEST_STEP
        };
        match text.match_indices(' ').any(is_gap) {
            true => Err(reason!("{} are numbers that stand apart", Quoted(text))
                .advise("make the location narrower")),
            false => Ok(()),
        }
    }
}

fn word_before(text: &str, at: usize) -> &str {
    text[..at].rsplit(' ').next().unwrap_or_default()
}

fn word_after(text: &str, at: usize) -> &str {
    text[at..].split(' ').next().unwrap_or_default()
}

/// As in `12` and `450.00`.
fn are_groups(left: &str, right: &str) -> bool {
    let left = left.trim_start_matches(MINUS);
    (1..=3).contains(&left.len())
        && left.chars().all(is_digit)
        && right.chars().take_while(|&c| is_digit(c)).count() == 3
}

/// As in `-EUR`.
fn is_signed_currency(word: &str) -> bool {
    word.trim()
        .strip_prefix(MINUS)
        .is_some_and(|code| code.len() == 3 && code.bytes().all(|byte| byte.is_ascii_uppercase()))
}
