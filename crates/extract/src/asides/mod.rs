//! Rows below a header that are not records.

mod headers;
mod totals;
mod units;

use std::collections::HashSet;

pub(crate) use headers::{Headers, has_digit, heads_numbers};
pub(crate) use totals::{Totals, total_refused};
pub(crate) use units::{UNITS_REFUSED, UnitsRow};

use crate::SourceOptions;

const PLACEHOLDERS: [&str; 12] =
    ["-", "--", "–", "—", "?", "na", "n/a", "#n/a", "nan", "null", "none", "tbd"];

/// Whether a cell is a usual way to say that there is no value.
pub fn is_placeholder(cell: &str) -> bool {
    PLACEHOLDERS.iter().any(|known| known.eq_ignore_ascii_case(cell))
}

/// The spellings of null that any field has.
fn nulls(options: &SourceOptions) -> HashSet<String> {
    let formats = options.fields.iter().map(|field| &field.format).chain(&options.undeclared);
    formats.flat_map(|format| format.nulls.iter().cloned()).collect()
}
