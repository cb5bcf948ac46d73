//! The value of a cell as text.

use calamine::{Data, ExcelDateTime, ExcelDateTimeType};
use foldhash::HashMap;

use super::cells::MAX_COLUMNS;
use super::formats::CellFormat;
use super::xlsx::{CellType, SharedParts, WrittenCell};
use crate::steps::{StoredType, UNCALCULATED};

/// A serial number below this may be hours, and not a date.
const FIRST_YEARS: f64 = 1000.0;
const REMEMBERED_DAYS: usize = 1 << 15;

/// Takes the cells of one sheet of an xlsx file, in order.
pub(super) struct XlsxSpeller {
    /// Amounts say their currency if a field asks for it, or if there are several.
    shows_currencies: bool,
    is_uncalculated: bool,
    /// For each column, one past the last row of a formula that has no value.
    uncalculated: Vec<u32>,
    days: HashMap<u32, (String, StoredType)>,
    text: String,
}

impl XlsxSpeller {
    pub fn new(shared: &SharedParts, keeps_currencies: bool, is_uncalculated: bool) -> Self {
        let mut currencies =
            shared.formats.iter().filter(|format| matches!(format, CellFormat::Money(_)));
        let are_several =
            currencies.next().is_some_and(|first| currencies.any(|other| other != first));
        let (uncalculated, days, text) = Default::default();
        Self {
            shows_currencies: keeps_currencies || are_several,
            is_uncalculated,
            uncalculated,
            days,
            text,
        }
    }

    #[inline]
    pub fn spell<'a>(
        &'a mut self,
        cell: &WrittenCell<'a>,
        shared: &'a SharedParts,
    ) -> Result<(&'a str, StoredType), &'static str> {
        if self.lacks_value(cell) {
            return Ok((UNCALCULATED, StoredType::Error));
        }
        let written = cell.value.unwrap_or_default();
        let bare = written.trim_ascii();
        Ok(match cell.kind {
            CellType::Text => (written, StoredType::Text),
            _ if bare.is_empty() => ("", StoredType::Text),
            CellType::SharedString => {
                let text = bare.parse().ok().and_then(|number| shared.string(number));
                (text.ok_or("a cell has a string that the workbook lacks")?, StoredType::Text)
            }
            CellType::Boolean => {
                (if matches!(bare, "0" | "false") { "false" } else { "true" }, StoredType::Plain)
            }
            CellType::Error => (written, StoredType::Error),
            CellType::Date => (written, StoredType::Plain),
            CellType::Number | CellType::Unstated => {
                match self.number(bare, shared.format(cell.style), shared.is_1904) {
                    Some(spelled) => spelled,
                    None if cell.kind == CellType::Unstated => (written, StoredType::Text),
                    None => return Err("a cell of numbers holds something else"),
                }
            }
        })
    }

    /// A program that writes formulas may leave them empty, or 0, for a spreadsheet to work out.
    #[inline]
    fn lacks_value(&mut self, cell: &WrittenCell) -> bool {
        let is_in_array =
            self.uncalculated.get(cell.place.1 as usize).is_some_and(|&end| cell.place.0 < end);
        if cell.formula.is_none() && !is_in_array {
            return false;
        }
        let is_number = matches!(cell.kind, CellType::Number | CellType::Unstated);
        let lacks_value = cell.value.is_none_or(|text| {
            is_number && (text.is_empty() || (self.is_uncalculated && text.parse() == Ok(0.0)))
        });
        if let Some(filled) = cell.formula.filter(|_| lacks_value) {
            let end = filled.end.1.min(MAX_COLUMNS) as usize + 1;
            self.uncalculated.resize(self.uncalculated.len().max(end), 0);
            self.uncalculated[end.min(filled.start.1 as usize)..end]
                .fill(filled.end.0.saturating_add(1));
        }
        lacks_value
    }

    #[inline]
    fn number<'a>(
        &'a mut self,
        written: &'a str,
        format: Option<&CellFormat>,
        is_1904: bool,
    ) -> Option<(&'a str, StoredType)> {
        let moment = |days, kind| ExcelDateTime::new(days, kind, is_1904);
        let kind = match format {
            Some(CellFormat::Money(currency)) if self.shows_currencies => {
                StoredType::Money(*currency)
            }
            _ => StoredType::Number,
        };
        let (text, kind) = match format {
            None | Some(CellFormat::Money(_)) if is_shortest(written) => {
                return Some((written, kind));
            }
            None | Some(CellFormat::Money(_)) => (without_noise(written.parse().ok()?), kind),
            Some(code @ CellFormat::Code(_)) => {
                let digits = without_noise(written.parse().ok()?);
                code.spell(&digits).map_or((digits, kind), |code| (code, StoredType::Code))
            }
            Some(CellFormat::Date)
                if let Ok(day) = written.parse::<u32>()
                    && self.days.len() < REMEMBERED_DAYS =>
            {
                let spell =
                    || spell_moment(&moment(day.into(), ExcelDateTimeType::DateTime), false);
                let (text, kind) = self.days.entry(day).or_insert_with(spell);
                return Some((text, *kind));
            }
            Some(CellFormat::Duration) => {
                spell_moment(&moment(written.parse().ok()?, ExcelDateTimeType::TimeDelta), true)
            }
            Some(format) => {
                let days = written.parse().ok()?;
                let is_clock = *format == CellFormat::Clock && (0.0..FIRST_YEARS).contains(&days);
                spell_moment(&moment(days, ExcelDateTimeType::DateTime), is_clock)
            }
        };
        self.text = text;
        Some((&self.text, kind))
    }
}

/// Whether a number is written as [`without_noise`] would write it.
#[inline]
fn is_shortest(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let (whole, rest) =
        digits.split_at(digits.iter().take_while(|byte| byte.is_ascii_digit()).count());
    text.len() <= 15
        && matches!(whole, [_] | [b'1'..=b'9', ..])
        && match rest {
            [b'.', places @ .., b'1'..=b'9'] => places.iter().all(u8::is_ascii_digit),
            rest => rest.is_empty(),
        }
}

pub(super) fn spell(value: &Data) -> (String, StoredType) {
    match value {
        Data::Empty | Data::String(_) => (value.to_string(), StoredType::Text),
        Data::Int(number) => (number.to_string(), StoredType::Number),
        Data::Float(number) => (without_noise(*number), StoredType::Number),
        Data::Bool(_) | Data::DateTimeIso(_) => (value.to_string(), StoredType::Plain),
        // With no format to go by, a time of day in the calendar's first years is hours.
        Data::DateTime(moment) => {
            spell_moment(moment, moment.as_f64() < FIRST_YEARS && moment.as_f64().fract() > 0.0)
        }
        Data::DurationIso(text) => {
            let part = |unit: char| {
                let before = &text[..text.find(unit)?];
                before[before.rfind(char::is_alphabetic)? + 1..].parse::<f64>().ok()
            };
            let seconds: f64 = [('D', 86_400.0), ('H', 3600.0), ('M', 60.0), ('S', 1.0)]
                .iter()
                .filter_map(|&(unit, size)| Some(part(unit)? * size))
                .sum();
            let days = seconds / if text.starts_with('-') { -86_400.0 } else { 86_400.0 };
            spell_moment(&ExcelDateTime::new(days, ExcelDateTimeType::TimeDelta, false), true)
        }
        Data::Error(error) => (error.to_string(), StoredType::Error),
    }
}

/// A spreadsheet shows 15 digits; any beyond them are left over from binary arithmetic.
fn without_noise(number: f64) -> String {
    if number as i32 as f64 == number && number != 0.0 {
        return (number as i32).to_string();
    }
    match number.to_string() {
        text if text.len() <= 15 || number.fract() == 0.0 => text,
        text => format!("{number:.14e}").parse::<f64>().map_or(text, |rounded| rounded.to_string()),
    }
}

fn spell_moment(moment: &ExcelDateTime, is_clock: bool) -> (String, StoredType) {
    const DAY: u64 = 86_400_000;
    const AFTER_THE_YEAR_9999: f64 = 2_958_466.0;
    let days = moment.as_f64();
    let millis = (days.abs() * DAY as f64).round() as u64;
    let clock = |millis: u64| {
        let fraction = if millis.is_multiple_of(1000) {
            String::new()
        } else {
            format!(".{:03}", millis % 1000)
        };
        format!(
            "{:02}:{:02}:{:02}{fraction}",
            millis / 3_600_000,
            millis / 60_000 % 60,
            millis / 1000 % 60
        )
    };
    if is_clock || moment.is_duration() || (0.0..1.0).contains(&days) {
        return (
            format!("{}{}", if days < 0.0 { "-" } else { "" }, clock(millis)),
            StoredType::Plain,
        );
    } else if !(0.0..AFTER_THE_YEAR_9999).contains(&days) {
        return (without_noise(days), StoredType::Number);
    }
    let (year, month, day, hour, minute, second, milli) = moment.to_ymd_hms_milli();
    let time = ((u64::from(hour) * 60 + u64::from(minute)) * 60 + u64::from(second)) * 1000
        + u64::from(milli);
    let time = if time == 0 { String::new() } else { format!("T{}", clock(time)) };
    (format!("{year:04}-{month:02}-{day:02}{time}"), StoredType::Plain)
}

#[cfg(test)]
mod tests {
    use calamine::ExcelDateTimeType::{DateTime, TimeDelta};

    use super::*;

    #[test]
    fn numbers_lose_their_noise_and_no_digit() {
        let spelled =
            [0.1 + 0.2, 1.1 * 3.0, 4_111_111_111_111_111.0, -1e-7, 1234.5].map(without_noise);
        assert_eq!(spelled, ["0.3", "3.3", "4111111111111111", "-0.0000001", "1234.5"]);
    }

    proptest::proptest! {
        #![proptest_config(proptest::prelude::ProptestConfig { cases: 2000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_number_is_left_as_written_only_if_that_is_its_spelling(text in r"-?[0019]{0,9}\.?[0019]{0,9}(e1)?") {
            proptest::prop_assert!(!is_shortest(&text) || text == without_noise(text.parse()?));
        }
    }

    #[test]
    fn moments_are_iso() {
        let spelled =
            |days, kind, is_1904| spell(&Data::DateTime(ExcelDateTime::new(days, kind, is_1904))).0;
        assert_eq!(spelled(46_022.0, DateTime, false), "2025-12-31");
        assert_eq!(spelled(44_560.0, DateTime, true), "2025-12-31");
        assert_eq!(spelled(46_022.999_999_999_9, DateTime, false), "2026-01-01");
        assert_eq!(spelled(46_022.0 + 1.0 / 3.0, DateTime, false), "2025-12-31T08:00:00");
        assert_eq!(spelled(0.75, DateTime, false), "18:00:00");
        assert_eq!(spell(&Data::DurationIso("-PT01H30M".into())).0, "-01:30:00");
        assert_eq!(spelled(1.5, TimeDelta, false), "36:00:00");
        assert_eq!(spelled(25.0 / 24.0, DateTime, false), "25:00:00");
    }
}
