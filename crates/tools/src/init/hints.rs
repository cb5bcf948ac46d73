//! Reshaping that a table seems to need. It would change the records, so it is only proposed.

use siftload_core::value::month_named;

use super::profile::Profile;
use super::sketch::DraftField;
use crate::written::{attribute, literal};

/// The first field, if it names each group once and is blank in the group's other records.
pub(super) fn fills_down(profile: &Profile) -> bool {
    let [first, second, ..] = &profile.columns[..] else { return false };
    first.starts_filled
        && first.values * 3 <= profile.records * 2
        && second.values == profile.records
        && first
            .different
            .as_ref()
            .map_or(first.may_be_key, |different| different.len() as u64 == first.values)
}

/// Whether a name has a month, a quarter or a year in it.
fn is_period(field: &DraftField) -> bool {
    let is_year = |word: &str| word.parse().is_ok_and(|year: u32| (1900..2100).contains(&year));
    field.name.split('_').any(|word| {
        is_year(word) || month_named(word).is_some() || ["q1", "q2", "q3", "q4"].contains(&word)
    })
}

/// A step and a load that give a row for each period, if the periods are columns of numbers.
pub(super) fn unpivot(fields: &[DraftField], table: &str) -> Option<[String; 2]> {
    let is_number = |field: &DraftField| {
        field.get("type").is_some_and(|name| {
            ["integer", "float", "decimal"].iter().any(|kind| name.starts_with(kind))
        })
    };
    let (periods, kept): (Vec<_>, Vec<_>) =
        fields.iter().partition(|field| is_period(field) && is_number(field));
    let types = periods.iter().filter_map(|field| field.get("type"));
    let widest = types
        .max_by_key(|name| (*name == "float", *name != "integer", *name))
        .filter(|_| periods.len() > 2 && !kept.is_empty())?;
    let keep =
        literal(&kept.iter().map(|field| field.name.as_str()).collect::<Vec<_>>().join(", "));
    Some([
        format!(
            r#"<unpivot{} to-detail="periods" name-into="period" value-into="amount" type="{widest}"/>"#,
            attribute("keep", &keep)
        ),
        format!(
            r#"<load detail="periods"{}{} mode="replace"/>"#,
            attribute("with", &keep),
            attribute("to", &format!("{table}_periods.parquet"))
        ),
    ])
}
