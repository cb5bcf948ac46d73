//! Rows of totals: a label, numbers, and either a gap where records have a value or the table's end.

use siftload_core::{ErrorKind, Reason, names};

use super::is_placeholder;
use super::sums::Sums;
use super::units::is_unit;

use crate::heading::{Heading, is_mostly_numbers, numeric};

const LABELS: [&str; 22] = [
    "total",
    "totals",
    "totale",
    "totaal",
    "total général",
    "total general",
    "grand total",
    "subtotal",
    "sub-total",
    "sub total",
    "sous-total",
    "sum",
    "suma",
    "summe",
    "zwischensumme",
    "gesamt",
    "gesamtsumme",
    "gesamtergebnis",
    "totale complessivo",
    "total geral",
    "eindtotaal",
    "summa",
];
/// These may as well name a record, and so need more to be taken for a label.
const MEANS: [&str; 3] = ["average", "durchschnitt", "moyenne"];
/// The first three letters of them all, which rule out nearly every row.
const OPENINGS: [&[u8; 3]; 11] =
    [b"tot", b"gra", b"sub", b"sou", b"sum", b"zwi", b"ges", b"ein", b"ave", b"dur", b"moy"];

/// Why the row with this label is an error.
pub(super) fn total_refused(label: &str) -> Reason {
    let reason = match has_label(label) && !is_label(label) {
        true => ErrorKind::Subtotal.because("the row looks like a subtotal and not a record"),
        false => ErrorKind::Total.because("the row looks like a total and not a record"),
    };
    reason.set("totals", r#"set totals="skip" or totals="keep" on the source"#)
}

/// The cells that the records at the top of a table fill.
#[derive(Debug, Default)]
pub(crate) struct TotalDetector {
    needed: Vec<usize>,
    /// The last of those that holds text, unless it is the first.
    telling: Option<usize>,
    sums: Sums,
}

pub(super) fn is_label(cell: &str) -> bool {
    TotalDetector::may_open(cell.as_bytes())
        && LABELS.iter().any(|known| names::same(known, cell.trim_end_matches(':')))
}

/// As in `Total North` and `North Total`.
pub(super) fn has_label(cell: &str) -> bool {
    // Every label has one of two letters in it, which is quicker to see than where its words end.
    cell.len() > 2
        && cell.bytes().fold(false, |any, byte| any | matches!(byte | 0x20, b'l' | b'm'))
        && (cell.split_whitespace().next().is_some_and(is_label)
            || cell.split_whitespace().next_back().is_some_and(is_label))
}

pub(super) fn is_amount(cell: &str) -> bool {
    numeric(cell) && cell.bytes().filter(|byte| b"-/".contains(byte)).count() < 2
}

/// As in `4 items`.
fn is_count(cell: &str) -> bool {
    cell.split_once(' ').is_some_and(|(count, what)| {
        count.bytes().all(|byte| byte.is_ascii_digit()) && what.chars().all(char::is_lowercase)
    })
}

/// Whether a cell has what a row of totals has only in its label.
pub(super) fn is_word(cell: &str) -> bool {
    !(cell.is_empty() || is_amount(cell) || is_placeholder(cell) || is_count(cell) || is_unit(cell))
}

pub(super) fn is_mean(cell: &str) -> bool {
    MEANS.iter().any(|known| names::same(known, cell.trim_end_matches(':')))
}

impl TotalDetector {
    pub fn new<R>(heading: &Heading<R>, left: usize) -> Self {
        let rows = heading.data().iter().map(|row| &row.cells);
        let records: Vec<_> = rows
            .filter(|cells| {
                cells.iter().find(|cell| !cell.is_empty()).is_none_or(|first| !has_label(first))
            })
            .collect();
        let filled = |cell: usize| {
            records
                .iter()
                .filter(|cells| cells.get(cell).is_some_and(|text| !text.is_empty()))
                .count()
        };
        let needed: Vec<_> =
            (0..heading.width()).filter(|&cell| filled(cell) * 10 >= records.len() * 8).collect();
        let telling = needed
            .iter()
            .skip(1)
            .rfind(|&&cell| !is_mostly_numbers(&heading.rows, heading.header.end, cell));
        Self {
            telling: telling.map(|cell| cell + left),
            needed: needed.iter().map(|cell| cell + left).collect(),
            sums: Sums::new(heading.data(), left),
        }
    }

    /// Whether any row may be a total, whatever it starts with and fills.
    pub fn doubts_all(&self) -> bool {
        self.sums.has_inner_labels
    }

    /// The cells that [`may_be`](Self::may_be) looks at.
    pub fn probes(&self) -> impl Iterator<Item = usize> {
        self.telling.into_iter().chain(self.sums.anchor)
    }

    /// Rules out nearly every row by its text and its empty cells.
    #[inline]
    pub fn may_be(&self, row: &[u8], line: u64, is_empty: impl Fn(usize) -> bool) -> bool {
        let may_have_label = || row.windows(5).any(|word| word.eq_ignore_ascii_case(b"total"));
        Self::may_open(row)
            || (self.telling.is_some_and(&is_empty) && may_have_label())
            || self.sums.may_be(line, is_empty)
    }

    /// Whether a row's text may start with a label.
    #[inline]
    pub fn may_open(row: &[u8]) -> bool {
        let start = row.iter().position(u8::is_ascii_alphanumeric).unwrap_or(row.len());
        row[start..]
            .first_chunk()
            .is_some_and(|opening: &[u8; 3]| OPENINGS.contains(&&opening.map(|byte| byte | 0x20)))
    }

    /// Whether a row with these trimmed cells is blank, a note or a total, and so ends the table above it.
    pub fn ends_table<'a>(cells: impl Iterator<Item = &'a str>) -> bool {
        let mut filled = cells.filter(|cell| !cell.is_empty());
        filled.next().is_none_or(|first| is_label(first) || filled.next().is_none())
    }

    /// The cell that gives a row of totals away, if this is one. The cells are trimmed.
    pub fn cell(
        &self,
        cells: &[impl AsRef<str>],
        line: u64,
        ends_table: impl Fn() -> bool,
    ) -> Option<usize> {
        self.label(cells, &ends_table).or_else(|| self.sums.cell(cells, line, ends_table))
    }

    fn label(&self, cells: &[impl AsRef<str>], ends_table: impl FnOnce() -> bool) -> Option<usize> {
        let text = |cell: usize| cells.get(cell).map_or("", AsRef::as_ref);
        let is_blank = |cell: usize| text(cell).is_empty() || is_placeholder(text(cell));
        let mut filled = (0..cells.len()).filter(|&cell| !is_blank(cell));
        let label = filled.next()?;
        let has_amounts = filled.clone().any(|cell| is_amount(text(cell)))
            && filled.map(text).all(|cell| is_amount(cell) || is_unit(cell) || is_count(cell));
        let lacks_text = self.telling.is_some_and(|cell| text(cell).is_empty());
        let is_total = has_amounts
            && match text(label) {
                text if is_label(text) => {
                    self.needed.iter().any(|&cell| is_blank(cell)) || ends_table()
                }
                text if is_mean(text) => lacks_text && ends_table(),
                text => has_label(text) && lacks_text,
            };
        is_total.then_some(label)
    }
}

#[test]
fn every_label_has_its_opening() {
    assert!(LABELS.iter().all(|label| label.contains(' ') || has_label(label)));
    assert!(LABELS.iter().chain(&MEANS).all(|label| TotalDetector::may_open(label.as_bytes())));
}
