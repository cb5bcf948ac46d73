//! The full grammar of numbers. `quick` reads the commonest spellings faster.

use super::{Convention, Currency, CurrencyRule, ValueFormat};
use crate::{Reason, reason};

/// The character between a number's whole part and its fraction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DecimalMark {
    /// The mark is a point, as in `1.5`.
    Point,
    /// The mark is a comma, as in `1,5`.
    Comma,
}

impl DecimalMark {
    pub(super) fn char(self) -> char {
        match self {
            Self::Point => '.',
            Self::Comma => ',',
        }
    }

    pub(super) fn convention(self) -> Convention {
        match self {
            Self::Point => Convention::DecimalPoint,
            Self::Comma => Convention::DecimalComma,
        }
    }

    fn other(self) -> Self {
        match self {
            Self::Point => Self::Comma,
            Self::Comma => Self::Point,
        }
    }
}

const NOT_A_NUMBER: &str = "it is not a number";

const GROUP_MARKS: [char; 8] = [',', '.', ' ', '\'', '’', '\u{a0}', '\u{202f}', '\u{2009}'];

/// A number as it was written, with no digit lost.
#[derive(Debug, Clone, Copy)]
pub struct Number<'a> {
    negative: bool,
    /// Digits and group marks.
    whole: &'a str,
    fraction: &'a str,
    exponent: i32,
    /// The convention that the spelling shows, where none was given.
    pub(super) shows: Option<Convention>,
    /// The currency that stands beside it.
    pub currency: Option<Currency>,
}

impl<'a> Number<'a> {
    /// Reads trimmed text: `-1234.5`, `1.234,50`, `7.00-`, `(7.00)`, `$ 42`, `1e-3`.
    ///
    /// # Errors
    ///
    /// Says why the text is not such a value, and what would help.
    pub fn read(text: &'a str, format: &ValueFormat) -> Result<Self, Reason> {
        let bare = text.strip_suffix('%').or(text.strip_prefix('%')).map(str::trim);
        let (negative, currency, body) =
            strip_sign_and_currency(bare.unwrap_or(text)).ok_or(NOT_A_NUMBER)?;
        let (body, exponent) = match body.split_once(['e', 'E']) {
            Some((body, exponent)) => (body, exponent.parse::<i16>().map_err(|_| NOT_A_NUMBER)?),
            None => (body, 0),
        };
        let split = |mark: DecimalMark| {
            let (whole, fraction) = body.split_once(mark.char()).unwrap_or((body, ""));
            let digits = fraction.bytes().all(|byte| byte.is_ascii_digit());
            let some = !(whole.is_empty() && fraction.is_empty());
            (digits && some && is_whole_part(whole)).then_some((whole, fraction, mark))
        };
        let marked = body.contains(['.', ',']);
        // Ledgers that put the sign last also have decimal places, or pad with zeros.
        if text.ends_with('+') && !marked && format.implied == 0 && !body.starts_with('0') {
            return Err(Reason::from(r#"it is not one number, if + means "or more""#)
                .advise("read it as text"));
        }
        let (whole, fraction, mark) = match format.decimal {
            Some(mark) => split(mark).ok_or_else(|| match split(mark.other()) {
                Some(_) => reason!(r#"it is not a number with decimal="{}""#, mark.char()),
                None => Reason::from(NOT_A_NUMBER),
            })?,
            None => match (split(DecimalMark::Point), split(DecimalMark::Comma)) {
                (Some(_), Some(_)) if marked && exponent == 0 && format.doubts(body) => {
                    return Err(ambiguity(body, format));
                }
                (Some(_), Some(comma)) if body.contains(',') => comma,
                (point, comma) => point.or(comma).ok_or(NOT_A_NUMBER)?,
            },
        };
        let implied = if body.contains(mark.char()) { 0 } else { format.implied };
        let shows = (marked && format.decimal.is_none()).then(|| mark.convention());
        let exponent =
            i32::from(exponent) - i32::from(implied) - if bare.is_some() { 2 } else { 0 };
        let number = Self { negative, whole, fraction, exponent, shows, currency };
        match (bare, format.percent) {
            (Some(_), false) => Err(Reason::from("it is a percentage")
                .set("percent", r#"percent="true" reads 5% as 0.05"#)),
            (None, true) if number.digits().any(|digit| digit != 0) => {
                Err("it has no % sign, so it may be a percentage or a fraction".into())
            }
            _ => Ok(number),
        }
    }

    /// What it shows that the rest of its column must agree with.
    pub(super) fn conventions(&self, format: &ValueFormat) -> [Option<Convention>; 2] {
        let currency = self.currency.filter(|_| format.currency == CurrencyRule::One);
        [self.shows, currency.map(Convention::Currency)]
    }

    /// The decimal places that the spelling has.
    pub fn places(&self) -> i64 {
        self.fraction.len() as i64 - i64::from(self.exponent)
    }

    /// Whether the number has a minus sign.
    pub fn is_negative(&self) -> bool {
        self.negative
    }

    fn digits(&self) -> impl Iterator<Item = u8> {
        self.whole.bytes().chain(self.fraction.bytes()).filter(u8::is_ascii_digit).map(|d| d - b'0')
    }

    /// The magnitude in units of `10^-scale`, cut toward zero, and the part cut off: `None` if it
    /// is zero, else whether it is a half or more. `None` for a magnitude past 128 bits.
    pub fn magnitude(&self, scale: u8) -> Option<(i128, Option<bool>)> {
        let shift = i64::from(scale) - self.places();
        let kept = self.digits().count() as i64 + shift.min(0);
        let (mut units, mut rest) = (0_i128, None);
        for (place, digit) in (0..).zip(self.digits()) {
            if place < kept {
                units = units.checked_mul(10)?.checked_add(digit.into())?;
            } else if digit != 0 {
                rest.get_or_insert(place == kept && digit >= 5);
            }
        }
        if shift > 0 && units != 0 {
            units = units.checked_mul(10_i128.checked_pow(shift.try_into().ok()?)?)?;
        }
        Some((units, rest))
    }

    /// The number in units of `10^-scale`.
    pub(super) fn scaled(&self, scale: u8, format: &ValueFormat) -> Result<i128, Reason> {
        let (units, rest) = self.magnitude(scale).ok_or_else(|| too_large(format))?;
        let units = match rest {
            None => units,
            Some(up) if format.round => units.saturating_add(up.into()),
            Some(_) => {
                let kind = format.field_type.item();
                let reason = reason!("it has more decimal places than {kind} holds")
                    .set("round", r#"round="true" rounds it"#);
                return Err(reason);
            }
        };
        Ok(if self.negative { -units } else { units })
    }

    /// Whether this looks like `4.00638E+12`, which a spreadsheet makes of a long code.
    pub(super) fn lost_digits(&self) -> bool {
        self.exponent >= 11 && self.places() < 0 && !self.fraction.is_empty()
    }

    /// Returns the float that is nearest to it.
    pub fn to_f64(&self) -> f64 {
        // Both operands are exact as floats, so one division rounds correctly.
        if let (Some(&power), true) = (
            usize::try_from(self.places()).ok().and_then(|places| super::quick::POWERS.get(places)),
            self.whole.len() + self.fraction.len() <= 15,
        ) {
            let value = self.digits().fold(0, |all, digit| all * 10 + u64::from(digit)) as f64
                / power as f64;
            return if self.negative { -value } else { value };
        }
        let digits: String = self.digits().map(|digit| char::from(b'0' + digit)).collect();
        let sign = if self.negative { "-" } else { "" };
        format!("{sign}{digits}e{}", -self.places()).parse().unwrap_or(f64::NAN)
    }
}

impl ValueFormat {
    /// Whether `1.200` or `1,200`, which is a number under both marks, is left unread.
    fn doubts(&self, body: &str) -> bool {
        body.contains(',') || self.doubts_lone_point()
    }

    pub(super) fn doubts_lone_point(&self) -> bool {
        let few_places = match self.field_type.item() {
            super::FieldType::Integer => true,
            super::FieldType::Decimal { scale, .. } => *scale < 3,
            _ => false,
        };
        self.point_may_group || (few_places && !self.round)
    }
}

pub(super) fn too_large(format: &ValueFormat) -> Reason {
    reason!("it is too large for {}", format.field_type.item())
}

fn ambiguity(body: &str, format: &ValueFormat) -> Reason {
    let (grouped, fractional) = (body.replace(['.', ','], ""), body.replace(',', "."));
    let mut advice = r#"set decimal="." or decimal="," on the field or the source"#.to_owned();
    if body.contains('.') && !format.point_may_group {
        advice += r#", or round="true" to round a third decimal place"#;
    }
    reason!("it could be {grouped} or {fractional}").set("decimal", advice)
}

/// Plain digits, or digits in groups under one mark: threes, or the Indian `12,34,567`.
fn is_whole_part(whole: &str) -> bool {
    let digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let Some(mark) = whole.chars().find(|c| !c.is_ascii_digit()) else { return true };
    let mut groups = whole.split(mark);
    let (Some(first), Some(last)) = (groups.next(), groups.next_back()) else { return false };
    let width = groups.clone().next().map_or(3, str::len);
    GROUP_MARKS.contains(&mark)
        && (width == 3 || (width == 2 && mark == ','))
        && (1..=width).contains(&first.len())
        && !first.starts_with('0')
        && last.len() == 3
        && digits(last)
        && groups.all(|group| group.len() == width && digits(group))
}

/// Takes one sign and one currency off the ends, in any order. Two signs are not a number.
pub(super) fn strip_sign_and_currency(mut text: &str) -> Option<(bool, Option<Currency>, &str)> {
    const MINUS: [char; 3] = ['-', '\u{2212}', '\u{2013}'];
    let is_digit = |c: char| c.is_ascii_digit();
    let (mut negative, mut currency) = (None, None);
    while !(text.starts_with(is_digit) && text.ends_with(is_digit)) {
        // In `100,-` the dash stands for no cents.
        let whole = text.trim_end_matches(['-', '\u{2212}', '\u{2013}', '\u{2014}']);
        if whole.strip_suffix(['.', ',']).is_some_and(|digits| digits.ends_with(is_digit)) {
            text = whole;
        } else if let Some(rupees) = text.strip_suffix("/-") {
            text = rupees;
        }
        let bracketed = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
        let minus = bracketed.or(text.strip_prefix(MINUS)).or(text.strip_suffix(MINUS));
        if let Some(rest) = minus.or(text.strip_prefix('+')).or(text.strip_suffix('+')) {
            if negative.replace(minus.is_some()).is_some() {
                return None;
            }
            text = rest.trim();
        } else if currency.is_none()
            && let Some((found, rest)) = Currency::strip(text)
        {
            (currency, text) = (Some(found), rest.trim());
        } else {
            break;
        }
    }
    // In `Fr. -.50` the dash may as well stand for no francs.
    let is_doubtful = negative == Some(true)
        && text.starts_with(['.', ','])
        && currency.is_some_and(|currency| ["CHF", "Fr.", "EUR"].contains(&currency.code()));
    (!is_doubtful).then_some((negative == Some(true), currency, text))
}
