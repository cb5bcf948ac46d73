//! Rows below a header that are not records.

mod totals;
mod units;

pub(crate) use totals::{TOTAL_REFUSED, Totals};
pub(crate) use units::{UNITS_REFUSED, UnitsRow};

const PLACEHOLDERS: [&str; 12] =
    ["-", "--", "–", "—", "?", "na", "n/a", "#n/a", "nan", "null", "none", "tbd"];

/// Whether a cell is a usual way to say that there is no value.
pub fn is_placeholder(cell: &str) -> bool {
    PLACEHOLDERS.iter().any(|known| known.eq_ignore_ascii_case(cell))
}
