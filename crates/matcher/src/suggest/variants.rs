//! Tells two articles of one line apart, however alike they are spelled.

use super::form::{ASIDE, letters, numbers, words};

/// These say which of a line is meant.
const TELLING: [&str; 22] = [
    "pro", "max", "mini", "plus", "lite", "ultra", "slim", "xs", "xl", "xxl", "small", "medium",
    "large", "men", "mens", "women", "womens", "kids", "boys", "girls", "left", "right",
];
/// These are short, and say nothing.
const FILLERS: [&str; 20] = [
    "the", "of", "and", "for", "in", "on", "at", "to", "de", "la", "le", "du", "di", "del", "von",
    "van", "inc", "ltd", "llc", "co",
];

/// Whether two forms differ in a number, a size, a unit or a short code.
pub(super) fn are_variants(a: &str, b: &str) -> bool {
    let is_within = |some, all| {
        let mut rest = numbers(all);
        numbers(some).all(|number| rest.any(|other| other == number))
    };
    // A year, or a number in a remark, may be left out.
    let firm = |form| {
        numbers(str::split(form, ASIDE).next().unwrap_or(form))
            .take_while(|number| number.len() != 4)
    };
    if !(is_within(a, b) || is_within(b, a))
        || !firm(a).eq(firm(b))
        || a.matches('+').count() != b.matches('+').count()
    {
        return true;
    }
    let own =
        |form, other| words(form).filter(move |word| words(other).all(|theirs| theirs != *word));
    let is_short = |word: &str| {
        word.chars().filter(|c| !c.is_ascii_digit()).count() <= 3 && !FILLERS.contains(&word)
    };
    !letters(a).eq(letters(b))
        && (own(a, b).chain(own(b, a)).any(|word| TELLING.contains(&word))
            || (own(a, b).any(is_short) && own(b, a).any(is_short)))
}

#[test]
fn sizes_units_and_codes_make_variants_and_slips_do_not() {
    let are = |(a, b): (&str, &str)| {
        are_variants(&super::form_of([a].into_iter()), &super::form_of([b].into_iter()))
    };
    let variants = [
        ("Cable 15 m", "Cable 1.5 m"),
        ("Cable 5.1 m", "Cable 1.5 m"),
        ("Flour 500kg", "Flour 500g"),
        ("Battery AAA", "Battery AA"),
        ("Vitamin D Tablets", "Vitamin C Tablets"),
        ("Women's Shoes", "Men's Shoes"),
        ("Phone 15", "Phone 15 Pro"),
        ("S24", "S24+"),
        ("DHP484Z", "DHP482Z"),
    ];
    assert_eq!(variants.map(are), [true; 9]);
    assert_eq!(
        [("Ferant Ltd", "Ferrant"), ("Flour 500g", "Flour 500 g"), ("Saw (2019)", "Saw")].map(are),
        [false; 3]
    );
}
