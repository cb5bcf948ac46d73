//! The rows that only a printed table has: headings of sections, sums that are carried from page to
//! page, and the taxes among its totals.

use siftload_core::{ErrorKind, Quoted, Reason, reason};

use super::totals::{has_label, is_label};
use crate::NonRecordPolicy;
use crate::heading::numeric;

const CARRIED: [&str; 9] = [
    "carried forward",
    "brought forward",
    "carry forward",
    "carried over",
    "opening balance",
    "closing balance",
    "übertrag",
    "à reporter",
    "suma y sigue",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PrintedKind {
    /// It fills the columns that most rows do.
    Full,
    Sparse,
    Total,
    Carried,
    Note,
}

/// What the records of a table fill.
#[derive(Debug)]
pub(crate) struct PrintedRows {
    needed: Vec<usize>,
    fullest: usize,
    totals: NonRecordPolicy,
    notes: NonRecordPolicy,
}

fn filled<T: AsRef<str>>(row: &[T]) -> impl Iterator<Item = &str> + Clone {
    row.iter().map(AsRef::as_ref).filter(|text| !text.is_empty())
}

/// Without the amount that may share its cell.
fn words(cell: &str) -> &str {
    cell.trim_end_matches(|c: char| !c.is_alphabetic())
}

fn is_carried(cell: &str) -> bool {
    let words = words(cell).to_lowercase();
    CARRIED.iter().any(|known| words.ends_with(known))
}

impl PrintedRows {
    pub fn new<'r, T: AsRef<str> + 'r>(
        rows: impl Iterator<Item = &'r [T]>,
        totals: NonRecordPolicy,
        notes: NonRecordPolicy,
    ) -> Self {
        let is_plain = |row: &&[T]| {
            filled(row).count() > 1
                && !filled(row).take(1).any(has_label)
                && !filled(row).any(is_carried)
        };
        let plain: Vec<_> = rows.filter(is_plain).collect();
        let is_needed = |&column: &usize| {
            plain
                .iter()
                .filter(|row| row.get(column).is_some_and(|text| !text.as_ref().is_empty()))
                .count()
                * 2
                > plain.len()
        };
        let needed = (0..plain.first().map_or(0, |row| row.len())).filter(is_needed).collect();
        Self {
            needed,
            fullest: plain.iter().map(|row| filled(row).count()).max().unwrap_or(0),
            totals,
            notes,
        }
    }

    /// `above` is the kind of the row before.
    pub fn kind(&self, row: &[impl AsRef<str>], above: PrintedKind) -> PrintedKind {
        let (first, count) = (filled(row).next().unwrap_or_default(), filled(row).count());
        let is_full = count * 3 > self.fullest * 2
            && self
                .needed
                .iter()
                .all(|&column| row.get(column).is_some_and(|text| !text.as_ref().is_empty()));
        let has_amount = filled(row).any(|text| text.contains(|c: char| c.is_ascii_digit()));
        // A product may be named Total, and then has all that the others have.
        let is_total = match is_full {
            true => count == 2 && is_label(first),
            false => {
                has_label(first)
                    || is_label(words(first))
                    || (above == PrintedKind::Total
                        && count == 2
                        && !numeric(first)
                        && filled(row).skip(1).all(numeric))
            }
        };
        let finds_sums = has_amount && self.totals != NonRecordPolicy::Keep;
        match () {
            () if finds_sums && filled(row).find(|text| !numeric(text)).is_some_and(is_carried) => {
                PrintedKind::Carried
            }
            () if finds_sums && is_total => PrintedKind::Total,
            () if is_full => PrintedKind::Full,
            () if self.notes != NonRecordPolicy::Keep
                && self.needed.len() > 1
                && count == 1
                && !numeric(first) =>
            {
                PrintedKind::Note
            }
            () => PrintedKind::Sparse,
        }
    }

    /// Returns whether a row is a record, or fails if it is of a kind that `element` refuses.
    pub fn keeps(
        &self,
        row: &[impl AsRef<str>],
        kind: PrintedKind,
        element: &str,
    ) -> Result<bool, Reason> {
        let (policy, error, what, name) = match kind {
            PrintedKind::Full | PrintedKind::Sparse => return Ok(true),
            PrintedKind::Total | PrintedKind::Carried => {
                (self.totals, ErrorKind::Total, "a total", "totals")
            }
            PrintedKind::Note => (self.notes, ErrorKind::BadRow, "a heading or a note", "notes"),
        };
        if policy == NonRecordPolicy::Skip {
            return Ok(false);
        }
        let reason = reason!(
            "the row {} looks like {what} and not a record",
            Quoted(filled(row).next().unwrap_or_default())
        );
        Err(error
            .because(reason)
            .set(name, format!(r#"set {name}="skip" or {name}="keep" on the {element}"#)))
    }
}
