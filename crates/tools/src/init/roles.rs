//! Which fields may be the key, and which dimensions.

use super::profile::{Column, MAX_DIFFERENT, Profile};
use super::sketch::Field;
use super::words::{self, suggests};

const MAX_KEY_BYTES: usize = 64;
const MAX_LABEL_BYTES: u64 = 60;

/// A field of a few values that come again and again.
pub(super) struct Candidate<'a> {
    pub field: &'a Field,
    pub column: &'a Column,
    pub different: usize,
}

/// Text, a whole number or a date, and never null.
fn may_identify(field: &Field, column: &Column, records: u64) -> bool {
    let is_exact = column.own_type.as_ref().is_none_or(|own| own.is_integer() || own.is_temporal());
    field.is_declared
        && is_exact
        && matches!(field.get("type"), None | Some("integer" | "date" | "timestamp"))
        && field.get("null").is_none()
        && column.values == records
        && column.longest <= MAX_KEY_BYTES
}

/// The first field that tells the records apart and is named like a key; else the first field, or the first two.
pub(super) fn key<'a>(fields: &'a [Field], profile: &Profile) -> Vec<&'a str> {
    let all = fields.iter().zip(&profile.columns);
    let mut unique = all.clone().filter(|(field, column)| {
        column.may_be_key && may_identify(field, column, profile.records)
    });
    let named = unique.clone().find(|(field, _)| suggests(&field.name, words::KEYS));
    let is_enough = profile.records > 2;
    match named.filter(|_| profile.records > 0).or(unique.next().filter(|_| is_enough)) {
        Some((field, _)) => vec![&field.name],
        None if is_enough
            && profile.first_pairs.is_some()
            && all.take(2).all(|(field, column)| may_identify(field, column, profile.records)) =>
        {
            fields.iter().take(2).map(|field| field.name.as_str()).collect()
        }
        None => Vec::new(),
    }
}

/// The likeliest first: those named like one, and then those with the most values.
pub(super) fn dimensions<'a>(fields: &'a [Field], profile: &'a Profile) -> Vec<Candidate<'a>> {
    let is_named = |field: &Field| suggests(&field.name, words::CATEGORIES);
    let candidates = fields.iter().zip(&profile.columns).filter_map(|(field, column)| {
        let different = column.different.as_ref()?.len();
        let is_text = matches!(field.get("type"), None | Some("list(text)"))
            && column.own_type.is_none()
            && field.remark.is_empty();
        let repeats = different as u64 * 2 <= column.values
            || (is_named(field) && different as u64 * 10 <= column.values * 9);
        let is_label =
            column.bytes <= column.values * MAX_LABEL_BYTES && !suggests(&field.name, words::LINKS);
        (is_text && repeats && is_label && (2..=MAX_DIFFERENT).contains(&different))
            .then_some(Candidate { field, column, different })
    });
    let mut candidates = Vec::from_iter(candidates);
    candidates.sort_by_key(|own| std::cmp::Reverse((is_named(own.field), own.different)));
    candidates
}
