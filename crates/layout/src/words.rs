//! What words look like: numbers, leaders, typed rules and the starts of captions.

use crate::{Rect, Word};

const CURRENCIES: &str = "$€£¥₹₩₽";
const BULLETS: &str = "•●○■□▪◦‣·∙§➢►";
const CAPTIONS: [&str; 14] = [
    "table", "tab.", "tabelle", "tableau", "tabla", "tabella", "exhibit", "figure", "fig.",
    "chart", "source", "sources", "note", "notes",
];

/// Takes out the dots that lead the eye, and makes rules of rows of dashes.
pub(crate) fn without_rules(all: &[Word]) -> (Vec<Word>, Vec<Rect>) {
    let (mut words, mut rules) = (Vec::<Word>::new(), Vec::new());
    let is_dash = |c: char| {
        matches!(c, '-' | '=' | '_' | '+' | '—' | '–') || ('\u{2500}'..='\u{257f}').contains(&c)
    };
    let is_dot = |c: char| matches!(c, '.' | '…');
    let level = |a: &Word, b: &Word| (a.bounds.middle() - b.bounds.middle()).abs() < 1.0;
    for line in all.chunk_by(level) {
        let is_rule = |word: &Word| word.text.chars().all(is_dash);
        let is_ruled =
            line.iter().all(is_rule) && line.iter().any(|word| word.text.chars().count() > 3);
        for run in line.chunk_by(|a, b| {
            [a, b].iter().all(|word| word.text.chars().all(is_dot))
                && b.bounds.left - a.bounds.right < a.bounds.height()
        }) {
            let [word, ..] = run else { continue };
            let (bounds, length) = (word.bounds, word.text.chars().count());
            let label = word.text.trim_end_matches(is_dot);
            let dots = word.text.len() - label.len();
            if !bounds.is_sound()
                || bounds.height() == 0.0
                || run.len() > 2
                || (label.is_empty() && length > 3)
            {
                continue;
            } else if is_ruled || (is_rule(word) && length > 5) {
                rules.push(Rect { top: bounds.middle(), bottom: bounds.middle(), ..bounds });
            } else if dots > 3 && !label.is_empty() {
                // A dot is half as wide as a letter, at the least.
                let share = label.chars().count() as f32 / length as f32;
                words.push(Word {
                    text: label.into(),
                    bounds: Rect { right: bounds.left + bounds.width() * share, ..bounds },
                });
            } else {
                words.extend_from_slice(run);
            }
        }
    }
    (words, rules)
}

/// Whether nearly all letters have one width, so that a space is as wide as they are.
pub(crate) fn is_fixed_pitch(words: &[Word]) -> bool {
    let lettered = words.iter().filter(|word| !word.text.bytes().all(|byte| byte.is_ascii_digit()));
    let mut widths: Vec<f32> = lettered
        .map(|word| word.bounds.width() / word.bounds.height() / word.text.chars().count() as f32)
        .collect();
    widths.sort_by(f32::total_cmp);
    !widths.is_empty() && widths[widths.len() * 17 / 20] - widths[widths.len() * 3 / 20] < 0.01
}

/// Whether it is a number, a range, a date, or a sign that stands for a missing one.
pub(crate) fn is_value(text: &str) -> bool {
    let (digits, letters) = (
        text.chars().filter(|c| c.is_numeric()).count(),
        text.chars().filter(|c| c.is_alphabetic()).count(),
    );
    let is_mark =
        || letters == 0 && text.chars().count() <= 3 && !is_bullet(text) && !is_currency(text);
    let is_missing = || ["na", "n/a", "n.a."].iter().any(|known| known.eq_ignore_ascii_case(text));
    if digits == 0 {
        is_mark() || is_missing()
    } else {
        letters <= 3 && letters <= digits && !(letters > 0 && text.ends_with(['-', '–']))
    }
}

/// A year, or a span of years, as often names a column as it fills one.
pub(crate) fn is_year(text: &str) -> bool {
    let rest = text.trim_start_matches(|c: char| c.is_alphabetic() || c == ' ');
    let is_start = rest
        .get(..4)
        .and_then(|year| year.parse().ok())
        .is_some_and(|year| (1900..2100).contains(&year));
    is_start
        && rest.len() <= 11
        && !rest[4..].starts_with(|c: char| c.is_ascii_digit() || c == '.' || c == ',')
        && rest.matches('-').count() < 2
}

/// Whether the two are the thousands of one number, as in `12` and `450.00`.
pub(crate) fn are_groups(left: &str, right: &str) -> bool {
    let left = left.trim_start_matches(['-', '−', '(']);
    (1..=3).contains(&left.len())
        && left.bytes().all(|byte| byte.is_ascii_digit())
        && right.bytes().take_while(u8::is_ascii_digit).count() == 3
}

pub(crate) fn is_currency(text: &str) -> bool {
    text.chars().all(|c| CURRENCIES.contains(c))
}

pub(crate) fn is_bullet(text: &str) -> bool {
    text.chars().count() == 1
        && text.chars().all(|c| {
            BULLETS.contains(c)
                || ('\u{e000}'..='\u{f8ff}').contains(&c)
                || c == char::REPLACEMENT_CHARACTER
        })
}

/// Whether it numbers an item of a list, a section or a footnote.
pub(crate) fn is_enumerator(text: &str) -> bool {
    let inner = text.trim_start_matches(['(', '[']).trim_end_matches(['.', ')', ']']);
    let is_number = inner
        .split('.')
        .all(|part| part.len() <= 2 && part.bytes().all(|byte| byte.is_ascii_digit()));
    is_number
        || (inner.chars().count() <= 3
            && (inner.len() < text.len() || !inner.contains(char::is_uppercase)))
}

/// Whether it starts as the title of a table does, or a note below one.
pub(crate) fn is_caption(text: &str) -> bool {
    let (first, rest) = text.split_once(' ').unwrap_or((text, ""));
    let is_numbered =
        rest.split(' ').next().is_some_and(|word| word.contains(|c: char| c.is_ascii_digit()));
    let word = first.trim_end_matches(':');
    CAPTIONS.iter().any(|known| known.eq_ignore_ascii_case(word))
        && (is_numbered || word.len() < first.len())
}

pub(crate) fn is_in_capitals(text: &str) -> bool {
    !text.contains(char::is_lowercase)
}

/// Whether it cannot be the start of a sentence or a name.
pub(crate) fn runs_on(text: &str) -> bool {
    text.starts_with(|c: char| c.is_lowercase() || c == '(' || c == '&')
}

/// Whether it cannot be the end of one.
pub(crate) fn breaks_off(text: &str) -> bool {
    let last = text.rsplit(' ').next().unwrap_or_default();
    (text.ends_with([',', '-', '/', '&']) && !text.ends_with("--"))
        || ["and", "or", "of", "for", "with", "the", "to", "in"].contains(&last)
}
