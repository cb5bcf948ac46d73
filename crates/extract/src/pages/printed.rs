//! Whether a value from a PDF is what a person would read there.

use std::char::REPLACEMENT_CHARACTER as GARBLED;
use std::ops::Range;

use siftload_core::{Quoted, Reason, reason};

use super::{Line, Pages};

/// Digits on both sides of a space, even one of fixed width, are closer than this many times their size.
const WIDEST_STEP: f32 = 1.5;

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

    fn check_number(&self, number: Range<usize>) -> Result<(), Reason> {
        let (text, marks) = (&self.text[number.clone()], ['.', ',', '\'']);
        let head = if number.start == self.within.start {
            word_before(self.text, number.start)
        } else {
            ""
        };
        let tail =
            if number.end == self.within.end { word_after(self.text, number.end) } else { "" };
        let is_sign = |word: &str| {
            word.contains(['-', '−'])
                && word.chars().count() <= 2
                && !word.contains(char::is_alphanumeric)
        };
        if head.trim_end_matches(marks).ends_with(is_digit)
            || tail.trim_start_matches(marks).starts_with(is_digit)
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
            text[..at].ends_with(is_digit)
                && text[at + 1..].starts_with(is_digit)
                && self.centres[number.start + at + 1] - self.centres[number.start + at - 1]
                    > WIDEST_STEP * self.size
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
