//! Which fields may be the key, and which dimensions.

use arrow::datatypes::DataType;

use super::profile::{ColumnProfile, MAX_DIFFERENT, Profile};
use super::sketch::DraftField;
use super::words::{self, suggests};

const MANY: u64 = 100;
const MAX_KEY_BYTES: usize = 64;
const MAX_LABEL_BYTES: u64 = 60;

/// A field of a few values that come again and again.
pub(super) struct DimensionCandidate<'a> {
    pub field: &'a DraftField,
    pub column: &'a ColumnProfile,
    pub different: usize,
}

/// Text, a whole number or a date, and never null.
fn may_identify(field: &DraftField, column: &ColumnProfile, records: u64) -> bool {
    let is_exact = column
        .own_type
        .as_ref()
        .is_none_or(|data_type| data_type.is_integer() || data_type.is_temporal());
    field.is_declared
        && is_exact
        && matches!(field.get("type"), None | Some("integer" | "date"))
        && (field.get("type") != Some("integer") || column.evidence.is_plainly_spelled())
        && field.get("null").is_none()
        && column.values == records
        && column.longest <= MAX_KEY_BYTES
}

/// The first field that tells the records apart and is named like a key; else the first field, or
/// the first two. Without such a name, a few records may differ by chance.
pub(super) fn key<'a>(fields: &'a [DraftField], profile: &Profile) -> Vec<&'a str> {
    let (all, records) = (fields.iter().zip(&profile.columns), profile.records);
    let mut unique = all
        .clone()
        .filter(|(field, column)| column.may_be_key && may_identify(field, column, records));
    let named = unique.clone().find(|(field, _)| records > 0 && suggests(&field.name, words::KEYS));
    let is_code = |(field, column): (&DraftField, &ColumnProfile)| {
        let has_digits =
            column.examples.iter().all(|text| text.contains(|c: char| c.is_ascii_digit()));
        records > 2
            && has_digits
            && field.get("type") != Some("date")
            && !column.own_type.as_ref().is_some_and(DataType::is_temporal)
    };
    let first = unique
        .next()
        .filter(|&field| is_code(field) || (records >= MANY && field.0.get("type").is_none()));
    if let Some((field, _)) = named.or(first) {
        return vec![&field.name];
    }
    let pair = all.take(2);
    let is_pair = fields.len() > 2
        && pair.clone().all(|(field, column)| may_identify(field, column, records))
        && (records >= MANY || (records > 2 && suggests(&fields[1].name, words::POSITIONS)))
        && profile.has_different_pairs();
    pair.filter(|_| is_pair).map(|(field, _)| field.name.as_str()).collect()
}

/// The likeliest first: those named like one, and then those with the most values.
pub(super) fn dimensions<'a>(
    fields: &'a [DraftField],
    profile: &'a Profile,
) -> Vec<DimensionCandidate<'a>> {
    let is_named = |field: &DraftField| suggests(&field.name, words::CATEGORIES);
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
            .then_some(DimensionCandidate { field, column, different })
    });
    let mut candidates: Vec<_> = candidates.collect();
    candidates.sort_by_key(|candidate| {
        std::cmp::Reverse((is_named(candidate.field), candidate.different))
    });
    candidates
}
