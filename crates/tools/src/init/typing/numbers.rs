//! Which type holds some numbers whole, if they are numbers at all.

use siftload_core::Quoted;
use siftload_core::value::{DecimalMark, FieldType};

use super::super::words::{self, suggests};
use super::reading::FormatTrial;
use super::{FileConventions, TypeGuess};

/// How the numbers of a field are written.
#[derive(Default)]
pub(super) struct Spellings {
    /// One that would not be the same without its spelling, and why.
    code: Option<(String, &'static str)>,

    /// Signs of the numbers of an outline: one such as `1.1`, one such as `1.10`, and one that is neither kind.
    outline: [bool; 3],
    pub is_decorated: bool,
    has_mark: bool,
    has_comma: bool,
    has_unmarked: bool,
    has_exponent: bool,
    is_past_float: bool,
}

impl Spellings {
    pub fn add(&mut self, text: &str) {
        let body = text.trim_matches(|c: char| !c.is_ascii_digit());
        let (is_plain, has_mark) =
            (text.bytes().all(|byte| byte.is_ascii_digit()), body.contains(['.', ',']));
        let is_fraction = text.trim_end_matches(|c: char| c.is_ascii_digit()).ends_with(['.', ',']);
        let why = match body.as_bytes() {
            [b'0', b'0'..=b'9', ..] if has_mark || !is_fraction => "has a leading zero",
            _ if text.starts_with('+') && body.len() >= 8 && !has_mark => {
                "looks like a telephone number"
            }
            _ if is_plain && text.len() >= 12 => "is long enough to be a code",
            _ if body.contains(['e', 'E']) && !body.contains(['.', ',', '-', '+']) => {
                "looks like a code"
            }
            _ => "",
        };
        if !why.is_empty() {
            self.code.get_or_insert_with(|| (text.into(), why));
        }
        match text.split_once('.').map(|(whole, part)| (whole.as_bytes(), part.as_bytes())) {
            Some(([b'0'..=b'9'] | [b'1'..=b'9', _], [b'1'..=b'9'])) => self.outline[0] = true,
            Some(([b'0'..=b'9'] | [b'1'..=b'9', _], [b'1'..=b'3', last])) => {
                self.outline[1] |= *last == b'0'
            }
            _ => self.outline[2] |= !is_plain || text.len() > 2,
        }
        self.is_decorated |= !is_plain;
        self.has_mark |= has_mark;
        self.has_unmarked |= !has_mark;
        self.has_comma |= body.contains(',');
        self.has_exponent |= body.contains(['e', 'E']);
        self.is_past_float |= body.len() > 15 && !survives_float(body);
    }

    /// Whether no further number matters for telling an outline.
    pub fn is_no_outline(&self) -> bool {
        self.outline[2]
    }

    /// `readings` are those, for each decimal mark, that every value fits.
    pub fn verdict(
        &self,
        readings: &[&FormatTrial],
        name: &str,
        habits: &FileConventions,
    ) -> TypeGuess {
        if let Some((example, why)) = &self.code {
            return Err(format!("text, as {} {why}", Quoted(example)));
        } else if suggests(name, words::CODES) && !suggests(name, words::MONEY) {
            return Err("text, as its name says that it is a code".into());
        } else if self.outline == [true, true, false] && !suggests(name, words::MONEY) {
            return Err("text, as 1.1 and 1.10 would be one number".into());
        }
        // Beside 950, 1.200 is as likely twelve hundred.
        let lone_point = (!self.has_comma && !habits.has_semicolons && !self.has_unmarked)
            .then_some(DecimalMark::Point);
        let usual = if habits.has_own_numbers && !self.has_comma {
            Some(DecimalMark::Point)
        } else {
            habits.decimal.or(lone_point)
        };
        let reading = match readings {
            [only] => only,
            [first, ..] if !self.has_mark => first,
            _ => readings.iter().find(|trial| trial.format.decimal == usual).ok_or(
                r#"text, as its mark may be for decimals or for thousands: add a type, and decimal="." or decimal=",""#,
            )?,
        };
        let (whole, places) = (reading.digits.0, reading.digits.1.clamp(0, 255) as u8);
        let scale = if places > 0 || suggests(name, words::MONEY) || reading.currency.is_some() {
            places.max(2)
        } else {
            0
        };
        let field_type = match whole + u32::from(scale) {
            _ if (self.has_exponent || scale > 4) && !self.is_past_float => FieldType::Float,
            _ if scale == 0 && whole <= 18 && !self.has_exponent => FieldType::Integer,
            0..=15 => FieldType::Decimal { precision: 18, scale },
            16..=38 => FieldType::Decimal { precision: 38, scale },
            _ => return Err("text, as it has more digits than a number holds".into()),
        };
        let mark = if reading.format.decimal == Some(DecimalMark::Comma) { "," } else { "." };
        Ok((
            field_type,
            self.has_mark
                .then(|| ("decimal", mark.into()))
                .into_iter()
                .chain(reading.format.percent.then(|| ("percent", "true".into())))
                .collect(),
        ))
    }
}

/// Whether a float gives a number's digits back.
fn survives_float(body: &str) -> bool {
    let digits = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(|c: char| !c.is_ascii_digit(), "").trim_matches('0').to_owned()
    };
    let text = digits(body);
    text.len() <= 15
        || body
            .replace(',', ".")
            .parse::<f64>()
            .is_ok_and(|float| digits(&format!("{float:e}")) == text)
}
