//! The form in which texts are compared, and its features.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// The rest of a longer text is not looked at.
const MOST_LETTERS: usize = 240;
/// Words, triples of letters within words, runs of four letters across words, and runs of seven.
/// The last only find candidates where all shorter runs are common.
pub(super) const FAMILIES: usize = 4;
/// Stands between the names of a path, and otherwise counts as a space.
pub(super) const STEP: char = '>';

/// The same before a remark, as in `Mercury (planet)` or `Bolt, zinc`.
pub(super) const ASIDE: char = '(';

/// A hash, with the family in its two lowest bits.
pub(super) type Feature = u32;

/// Appends the words of a name in lower case and without accents, with a space between them.
pub(super) fn push_form(text: &str, form: &mut String) {
    let (start, mut gap) = (form.len(), None);
    let mut push = |c: char| {
        if c.is_alphanumeric() || c == '+' {
            form.extend(gap.take().filter(|_| form.len() > start));
            form.push(c);
        } else if matches!(c, '(' | ',') {
            gap = Some(ASIDE);
        } else if !matches!(c, '\'' | '’') {
            gap = gap.or(Some(' '));
        }
    };
    if text.is_ascii() {
        return text.chars().take(MOST_LETTERS).for_each(|c| push(c.to_ascii_lowercase()));
    }
    let letters = text.chars().take(MOST_LETTERS).nfkd().filter(|&c| !is_combining_mark(c));
    for c in letters.flat_map(char::to_lowercase) {
        match c {
            'ß' => "ss".chars().for_each(&mut push),
            'æ' => "ae".chars().for_each(&mut push),
            'ø' => push('o'),
            'ł' => push('l'),
            'đ' => push('d'),
            'ı' => push('i'),
            _ => push(c),
        }
    }
}

pub(super) fn words(form: &str) -> impl DoubleEndedIterator<Item = &str> + Clone {
    form.split([' ', STEP, ASIDE]).filter(|word| !word.is_empty())
}

pub(super) fn word_feature(word: &str) -> Feature {
    (FixedState::default().hash_one(word) as u32) << 2
}

/// Fills `features` with those of the first `families`, sorted and each once.
pub(super) fn features(form: &str, families: usize, features: &mut Vec<Feature>) {
    // The last letters, each as nine bits.
    let then =
        |recent: u64, c: char| recent << 9 | u64::from((c as u32).wrapping_mul(0x9e37_79b9) >> 23);
    let run = |recent: u64, letters: u32, family: u32| {
        let run = recent << (64 - 9 * letters) >> (64 - 9 * letters);
        (((run ^ run >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32) & !3 | family
    };
    features.clear();
    let (mut across, mut count) = (0, 0);
    for word in words(form) {
        features.push(word_feature(word));
        let mut within = 0;
        for (place, c) in word.chars().enumerate() {
            (within, across, count) = (then(within, c), then(across, c), count + 1);
            features.extend((place > 0).then(|| run(within, 3, 1)));
            features.extend((count > 2).then(|| run(across, 4, 2)));
            features.extend((count > 5 && families > 3).then(|| run(across, 7, 3)));
        }
        features.push(run(within << 9, 3, 1));
    }
    features.push(run(across << 9, 4, 2));
    features
        .extend(initials(form).filter(|_| families > 3).map(|initials| word_feature(&initials)));
    features.sort_unstable();
    features.dedup();
}

/// The first letters of a name of several words, less those of short ones such as "of".
pub(super) fn initials(form: &str) -> Option<String> {
    let long = words(form).filter(|word| word.len() > 2 && !matches!(*word, "the" | "and" | "for"));
    let initials: String =
        long.filter_map(|word| word.chars().next()).filter(|c| c.is_alphabetic()).collect();
    (initials.len() > 2).then_some(initials)
}

/// The numbers in a form, Roman ones of two letters or more included.
pub(super) fn numbers(form: &str) -> impl Iterator<Item = &str> + Clone {
    let digits = form.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty());
    let roman = words(form)
        .filter(|word| word.len() > 1 && word.bytes().all(|letter| b"ivx".contains(&letter)));
    digits.map(|run| run.trim_start_matches('0')).chain(roman)
}

pub(super) fn letters(form: &str) -> impl Iterator<Item = char> + Clone {
    form.chars().filter(|&c| ![' ', STEP, ASIDE].contains(&c))
}

/// Whether two forms have the same numbers, and the same letters but for one slip within a long word.
pub(super) fn is_respelling(a: &str, b: &str) -> bool {
    let is_slip = |(a, b): (&str, &str)| {
        let (a, b): (Vec<char>, Vec<char>) = (a.chars().collect(), b.chars().collect());
        (6..=64).contains(&a.len().max(b.len())) && a[0] == b[0] && edits(&a, &b) == 1
    };
    let mut differing = words(a).zip(words(b)).filter(|(a, b)| a != b);
    numbers(a).eq(numbers(b))
        && (letters(a).eq(letters(b))
            || (words(a).count() == words(b).count()
                && differing.next().is_some_and(is_slip)
                && differing.next().is_none()))
}

/// The edits that make one of the other, where a swap of neighbours is one. Only the first 64
/// letters of each count.
pub(super) fn edits(a: &[char], b: &[char]) -> usize {
    // Hyyrö's algorithm, which holds a column of the usual table as its steps up and down.
    let (a, b) = (&a[..a.len().min(64)], &b[..b.len().min(64)]);
    let Some(last) = a.len().checked_sub(1) else { return b.len() };
    let (mut up, mut down, mut diagonal, mut before, mut distance) =
        (u64::MAX, 0_u64, 0_u64, 0_u64, a.len());
    for letter in b {
        let equal = a.iter().rfold(0_u64, |bits, other| bits << 1 | u64::from(other == letter));
        let swapped = (!diagonal & equal) << 1 & before;
        diagonal = ((equal & up).wrapping_add(up) ^ up) | equal | down | swapped;
        let (plus, minus) = (down | !(diagonal | up), diagonal & up);
        distance = distance + (plus >> last & 1) as usize - (minus >> last & 1) as usize;
        let plus = plus << 1 | 1;
        (up, down, before) = (minus << 1 | !(diagonal | plus), plus & diagonal, equal);
    }
    distance
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 500, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn edits_are_counted_as_the_library_counts_them(a in "[abcé]{0,64}", b in "[abcé]{0,64}") {
            let letters = |text: &str| text.chars().collect::<Vec<_>>();
            prop_assert_eq!(super::edits(&letters(&a), &letters(&b)), strsim::osa_distance(&a, &b));
        }
    }
}
