//! A row of units, or a second header.

use std::collections::HashSet;
use std::sync::LazyLock;

use siftload_core::{ErrorKind, Reason, names};

use super::{has_digit, is_placeholder, nulls};
use crate::heading::{Heading, numeric};
use crate::{NonRecordPolicy, SourceOptions};

pub(crate) fn units_refused() -> Reason {
    ErrorKind::Header
        .because("the row looks like units or a second header, and not a record")
        .set("units", r#"set units="skip" or units="keep" on the source"#)
}

/// In lower case. A unit may also be two of these with a slash between, or one in brackets.
static UNITS: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    "% ‰ $ € £ ¥ # ° °c °f usd eur gbp chf jpy cny cad aud sek nok dkk pln czk inr brl teur keur kusd \
     $000 €000 £000 '000 000s $m €m £m mg g kg t lb lbs oz µm mm cm m km in inch inches ft yd mi m2 m² m3 \
     m³ cm2 cm² cm3 cm³ ml cl l gal ms s sec min h hr hrs hours d day days weeks months year years yrs \
     pc pcs ea each stk st unit units count qty percent pct ppm a v w kw kwh mwh mah hz khz mhz ghz pa kpa \
     hpa bar psi n nm k j kj kcal rpm kb mb gb tb db deg mph"
        .split_whitespace()
        .collect()
});
const LABELS: [&str; 5] = ["unit", "units", "uom", "einheit", "unité"];

/// What the first row below the header is, if it is not plainly a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum UnitsRow {
    Skipped,
    /// For the sake of this cell.
    Refused(usize),
}

fn without_brackets(cell: &str) -> Option<&str> {
    [('(', ')'), ('[', ']')]
        .into_iter()
        .find_map(|(open, close)| cell.strip_prefix(open)?.strip_suffix(close))
}

pub(super) fn is_unit(cell: &str) -> bool {
    let cell = names::key(without_brackets(cell).unwrap_or(cell));
    let is_date_layout = cell.contains("yy") && cell.chars().all(|c| "ymdhs-/.: ".contains(c));
    let mut words = cell.trim_start_matches("in ").split('/');
    is_date_layout || words.all(|word| UNITS.contains(word.trim().trim_end_matches('.')))
}

impl<R> Heading<R> {
    /// A cell of the row that stands under no name, as under the right part of a merged cell, if the
    /// row also lacks the first cell that the others have.
    fn under_group(&self, row: &[String]) -> Option<usize> {
        let (header, others) = (&self.rows[self.header].cells, &self.data()[1..]);
        let is_keyed =
            others.iter().filter(|row| !row.cells[0].is_empty()).count() * 5 > others.len() * 4;
        let mut cells = header.iter().zip(row);
        cells
            .position(|(name, text)| name.is_empty() && !text.is_empty())
            .filter(|_| is_keyed && row[0].is_empty() && !header[0].is_empty())
    }

    /// Otherwise only a row with no number, and a word at the top of a column of numbers, is in question.
    pub fn units_row(&self, options: &SourceOptions) -> Option<UnitsRow> {
        let row = &self
            .data()
            .first()
            .filter(|_| options.csv.header && options.csv.units != NonRecordPolicy::Keep)?
            .cells;
        let is_header = row
            .iter()
            .zip(&self.rows[self.header].cells)
            .all(|(other, name)| names::same(other, name));
        if let Some(cell) = self.under_group(row).filter(|&cell| !is_unit(&row[cell])) {
            return Some(if options.csv.units == NonRecordPolicy::Skip {
                UnitsRow::Skipped
            } else {
                UnitsRow::Refused(cell)
            });
        }
        if is_header || row.iter().any(|cell| numeric(cell) && !is_unit(cell)) {
            return None;
        }
        let nulls = nulls(options);
        let is_word = |&cell: &usize| {
            !row[cell].is_empty() && !is_placeholder(&row[cell]) && !nulls.contains(&row[cell])
        };
        let (of_numbers, of_text): (Vec<_>, Vec<_>) =
            (0..row.len()).partition(|&cell| self.is_mostly_numbers(self.header + 2, cell));
        let words: Vec<_> = of_numbers.iter().copied().filter(is_word).collect();
        let first = *words.first()?;

        // A record would have a name or a code in some column of text.
        let is_label = |cell: &str| {
            without_brackets(cell).is_some() || LABELS.iter().any(|label| names::same(label, cell))
        };
        let is_nameless = of_text.iter().copied().filter(is_word).all(|cell| is_label(&row[cell]));
        let is_size = |cell: usize| ["S", "M", "L"].contains(&row[cell].as_str());
        let is_plain =
            is_nameless && words.iter().all(|&cell| is_unit(&row[cell]) && !is_size(cell));
        let unit = words
            .iter()
            .copied()
            .find(|&cell| is_unit(&row[cell]) && !matches!(row[cell].as_bytes(), [b'A'..=b'z']));
        let is_second_header = words.len() == of_numbers.len()
            && words.iter().any(|&cell| row[cell] != row[first])
            && of_text.iter().all(|&cell| !has_digit(row[cell].as_bytes()));
        let is_suspect = is_second_header || (is_nameless && !of_text.is_empty());
        match options.csv.units {
            _ if is_plain => Some(UnitsRow::Skipped),
            NonRecordPolicy::Skip => (unit.is_some() || is_suspect).then_some(UnitsRow::Skipped),
            // A typed field refuses other words itself, and more precisely.
            _ => unit
                .or((is_suspect && options.fields.iter().all(|field| field.keep_type))
                    .then_some(first))
                .map(UnitsRow::Refused),
        }
    }
}
