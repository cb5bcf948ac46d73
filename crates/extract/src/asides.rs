//! Rows below a header that are not records: units and totals.

use siftload_core::names;

use crate::heading::{Heading, numeric};
use crate::{Aside, SourceOptions};

pub(crate) const TOTAL_LABELS: [&str; 17] = [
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
];
pub(crate) const TOTAL_REFUSED: &str = r#"the row looks like a total and not a record; set totals="skip" or totals="keep" on the source"#;
pub(crate) const UNITS_REFUSED: &str = r#"the row looks like units or a second header, and not a record; set units="skip" or units="keep" on the source"#;

/// In lower case. A unit may also be any two of these with a slash between.
const UNITS: &str = "% ‰ $ € £ ¥ # ° °c °f usd eur gbp chf jpy cny cad aud sek nok dkk pln czk inr brl \
    mg g kg t lb lbs oz µm mm cm m km in inch inches ft yd mi m2 m² m3 m³ cm2 cm² cm3 cm³ ml cl l gal \
    ms s sec min h hr hrs hours d day days weeks months year years yrs pc pcs ea each stk st unit units \
    count qty percent pct ppm a v w kw kwh mwh mah hz khz mhz ghz pa kpa hpa bar psi n nm k j kj kcal rpm \
    kb mb gb tb db deg mph";
const PLACEHOLDERS: [&str; 12] =
    ["-", "--", "–", "—", "?", "na", "n/a", "#n/a", "nan", "null", "none", "tbd"];

/// What the first row below the header is, if it is not plainly a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum UnitsRow {
    Skipped,
    /// For the sake of this cell.
    Refused(usize),
}

/// Whether a cell is a usual way to say that there is no value.
pub fn is_placeholder(cell: &str) -> bool {
    PLACEHOLDERS.iter().any(|known| known.eq_ignore_ascii_case(cell))
}

fn is_bracketed(cell: &str) -> bool {
    let is_between = |(open, close): (char, char)| cell.starts_with(open) && cell.ends_with(close);
    (3..=16).contains(&cell.len()) && [('(', ')'), ('[', ']')].into_iter().any(is_between)
}

fn is_unit(cell: &str) -> bool {
    let cell = names::key(cell);
    let is_known =
        |word: &str| UNITS.split_whitespace().any(|unit| unit == word.trim().trim_end_matches('.'));
    let is_date_layout = cell.contains("yy") && cell.chars().all(|c| "ymdhs-/.: ".contains(c));
    is_bracketed(&cell) || is_date_layout || cell.trim_start_matches("in ").split('/').all(is_known)
}

impl<R> Heading<R> {
    /// Only a row with no number in it, and a word at the top of a column of numbers, is in question.
    pub fn units_row(&self, options: &SourceOptions) -> Option<UnitsRow> {
        let row = &self.data().first().filter(|_| options.csv.header)?.cells;
        let nulls = || {
            options
                .fields
                .iter()
                .map(|field| &field.format)
                .chain(&options.undeclared)
                .flat_map(|format| &format.nulls)
        };
        let is_word = |&cell: &usize| {
            !row[cell].is_empty()
                && !is_placeholder(&row[cell])
                && !nulls().any(|null| *null == row[cell])
        };
        let columns = Vec::from_iter(
            (0..row.len()).filter(|&cell| self.is_mostly_numbers(self.header + 2, cell)),
        );
        let words = Vec::from_iter(columns.iter().copied().filter(is_word));
        let first = *words.first()?;
        // A record would have a name or a code in some column of text.
        let is_annotation = |cell: usize| match columns.binary_search(&cell) {
            Ok(_) => is_unit(&row[cell]) && !["S", "M", "L"].contains(&row[cell].as_str()),
            Err(_) => is_bracketed(&row[cell]),
        };
        let is_plain = (0..row.len()).filter(is_word).all(is_annotation);
        // One letter among numbers is as likely a size or a grade.
        let unit = words
            .iter()
            .copied()
            .find(|&cell| is_unit(&row[cell]) && !matches!(row[cell].as_bytes(), [b'A'..=b'z']));
        // A typed field would refuse such words itself, and more precisely.
        let is_header = words.len() == columns.len()
            && words.iter().any(|&cell| row[cell] != row[first])
            && options.fields.iter().all(|field| field.keep_type);
        let repeats_header =
            row.iter().zip(&self.rows[self.header].cells).all(|(own, name)| names::same(own, name));
        match options.csv.units {
            _ if repeats_header || row.iter().any(|cell| numeric(cell)) => None,
            Aside::Keep => None,
            Aside::Skip => Some(UnitsRow::Skipped),
            Aside::Refuse if is_plain => Some(UnitsRow::Skipped),
            Aside::Refuse => unit.or(is_header.then_some(first)).map(UnitsRow::Refused),
        }
    }
}

/// Whether the cells that are filled are a label and some numbers. A row with no empty cell is as
/// likely a record, unless a blank row or the end of the file follows it.
pub(crate) fn is_total(
    mut filled: impl Iterator<Item = impl AsRef<str>> + Clone,
    columns: usize,
    ends_block: bool,
) -> bool {
    let is_label = |words: &str| {
        TOTAL_LABELS.iter().any(|known| names::same(known, words.trim().trim_end_matches(':')))
    };
    filled.next().is_some_and(|first| is_label(first.as_ref()))
        && (1..columns.saturating_sub((!ends_block).into())).contains(&filled.clone().count())
        && filled.all(|cell| numeric(cell.as_ref()))
}
