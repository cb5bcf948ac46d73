//! A row of units, or a second header.

use std::collections::HashSet;
use std::sync::LazyLock;

use siftload_core::{ErrorKind, Reason, names};

use super::{has_digit, is_placeholder, nulls};
use crate::heading::{Heading, is_mostly_numbers, numeric};
use crate::{NonRecordPolicy, SourceOptions};

pub(crate) fn units_refused(line: u64) -> Reason {
    ErrorKind::Header
        .because("the row looks like units or a second header, and not a record")
        .set("units", r#"set units="skip" or units="keep" on the source"#)
        .set(
            "header-rows",
            format!(r#"if it names the columns, set header-rows="2" or skip="{}""#, line - 1),
        )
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

pub(crate) fn is_unit(cell: &str) -> bool {
    let cell = names::key(without_brackets(cell).unwrap_or(cell));
    let is_date_layout = cell.contains("yy") && cell.chars().all(|c| "ymdhs-/.: ".contains(c));
    let mut words = cell.trim_start_matches("in ").split('/');
    is_date_layout || words.all(|word| UNITS.contains(word.trim().trim_end_matches('.')))
}

impl<R> Heading<R> {
    /// Otherwise only a row with no number, and a word at the top of a column of numbers, is in question.
    pub fn units_row(&self, options: &SourceOptions) -> Option<UnitsRow> {
        let row = &self
            .data()
            .first()
            .filter(|_| !self.header.is_empty() && options.csv.units != NonRecordPolicy::Keep)?
            .cells;
        let is_header = row.iter().zip(&self.names).all(|(other, name)| names::same(other, name));
        let is_unnamed = |cell: usize| self.names.get(cell).is_none_or(String::is_empty);
        let filled = (0..row.len()).filter(|&cell| !row[cell].is_empty());
        if let Some(cell) =
            filled.min_by_key(|&cell| !is_unnamed(cell)).filter(|_| self.continues(self.header.end))
        {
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
        let (of_numbers, of_text): (Vec<_>, Vec<_>) = (0..row.len())
            .partition(|&cell| is_mostly_numbers(&self.rows, self.header.end + 1, cell));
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
