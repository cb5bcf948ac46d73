//! The type of a field. Each is tried with the rules that a run will use, and a field whose values
//! could be read in two ways stays text.

use std::collections::BTreeSet;

use siftload_core::value::{DecimalMark, FieldType, Moment, Number, ValueFormat, read_time};
use siftload_core::{Location, Quoted};

use super::profile::{Column, Profile};
use super::sketch::{Field, Sketch};
use super::words::{self, counted, suggests};
use siftload_extract::is_placeholder;

/// What the values of a field rule out.
#[derive(Default)]
pub(super) struct Evidence {
    seen: u64,
    /// Those that nearly all values fit, the likeliest first.
    readings: Vec<Reading>,
    placeholders: BTreeSet<String>,
    /// A number that would not be the same without its spelling, and why.
    code: Option<(String, &'static str)>,
    currencies: BTreeSet<String>,
    has_mark: bool,
    has_comma: bool,
    has_exponent: bool,
    significant_digits: usize,
    /// NO alone may be Norway, but `false` is nothing else.
    truths: BTreeSet<bool>,
    has_plain_truth: bool,
}

/// A field's type and its other attributes, or why it stays text.
type Verdict = Result<(FieldType, Vec<(&'static str, String)>), String>;

struct Reading {
    format: ValueFormat,
    layout: Option<String>,
    misfits: u64,
    first_misfit: Option<(String, Location)>,
    /// Of numbers, the most digits before and after the mark.
    digits: (u32, i64),
}

/// What the fields that leave no doubt say of the others.
#[derive(Clone, Copy)]
struct Habits {
    decimal: Option<DecimalMark>,
    is_day_first: Option<bool>,
    has_semicolons: bool,
}

impl Reading {
    fn new(field_type: FieldType, decimal: Option<DecimalMark>, layout: Option<String>) -> Self {
        let pattern = layout.as_ref().and_then(|layout| layout.parse().ok());
        let format = ValueFormat { decimal, pattern, ..ValueFormat::new(field_type) };
        Self { format, layout, misfits: 0, first_misfit: None, digits: (0, 0) }
    }

    /// Numbers first, and then dates in the layouts that this value suggests.
    fn all(example: &str) -> Vec<Self> {
        let mut all = Vec::from(
            [DecimalMark::Point, DecimalMark::Comma]
                .map(|mark| Self::new(FieldType::Float, Some(mark), None)),
        );
        let (date, time) = example.split_once(' ').unwrap_or((example, ""));
        if let Some(mark) = date.chars().find(|c| "/.-".contains(*c))
            && let [first, middle, last] = Vec::from_iter(date.split(mark))[..]
            && first.len() <= 2
        {
            let (seconds, is_twelve) = (
                if time.matches(':').count() > 1 { ":%S" } else { "" },
                time.ends_with(['m', 'M']),
            );
            let clock = match time {
                "" => String::new(),
                _ if is_twelve => format!(" %I:%M{seconds} %p"),
                _ => format!(" %H:%M{seconds}"),
            };
            let orders = match (last.len(), mark) {
                (2, _) if middle.starts_with(char::is_alphabetic) => &["%d_%b_%y"][..],
                (2, '-') => &["%d_%m_%y", "%m_%d_%y", "%y_%m_%d"],
                // As likely the number of a version.
                (2, '.') if date.len() < 8 => &[],
                (2, _) => &["%d_%m_%y", "%m_%d_%y"],
                _ => &["%d_%m_%Y", "%m_%d_%Y"],
            };
            let field_type = if time.is_empty() { FieldType::Date } else { FieldType::Timestamp };
            all.extend(orders.iter().map(|order| {
                Self::new(
                    field_type.clone(),
                    None,
                    Some(order.replace('_', &mark.to_string()) + &clock),
                )
            }));
        }
        let others = [
            FieldType::Date,
            FieldType::Timestamp,
            FieldType::Time,
            FieldType::Boolean,
            FieldType::List(FieldType::Text.into()),
        ];
        all.extend(others.map(|field_type| Self::new(field_type, None, None)));
        all
    }

    fn fits(&mut self, text: &str) -> bool {
        let format = &self.format;
        match format.field_type {
            FieldType::Float => Number::read(text, format)
                .ok()
                .filter(|number| number.to_f64().is_finite())
                .is_some_and(|number| {
                    let whole = number.magnitude(0).map_or(u32::MAX / 2, |(units, _)| {
                        units.checked_ilog10().map_or(0, |log| log + 1)
                    });
                    self.digits = (self.digits.0.max(whole), self.digits.1.max(number.places()));
                    true
                }),
            FieldType::Date => Moment::read(text, format).is_ok_and(|moment| !moment.has_time()),
            FieldType::Timestamp => {
                Moment::read(text, format).is_ok_and(|moment| moment.micros(format).is_ok())
            }
            FieldType::Time => read_time(text, format).is_ok(),
            FieldType::Boolean => truth(text).is_some(),
            _ => format.read_one(text).is_ok(),
        }
    }

    fn is_number(&self) -> bool {
        self.format.decimal.is_some()
    }

    fn is_day_first(&self) -> Option<bool> {
        self.layout
            .as_ref()
            .filter(|layout| layout.contains("%m"))
            .map(|layout| layout.starts_with("%d"))
    }
}

/// 0 and 1 are more often counts.
fn truth(text: &str) -> Option<bool> {
    let among = |words: [&str; 4]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    among(["true", "yes", "y", "t"])
        .then_some(true)
        .or(among(["false", "no", "n", "f"]).then_some(false))
}

impl Evidence {
    pub fn add(&mut self, text: &str, place: impl Fn() -> Location) {
        if is_placeholder(text) {
            self.placeholders.insert(text.into());
            return;
        } else if self.seen == 0 {
            self.readings = Reading::all(text);
        }
        self.seen += 1;
        for reading in &mut self.readings {
            if !reading.fits(text) {
                reading.misfits += 1;
                reading
                    .first_misfit
                    .get_or_insert_with(|| (text.chars().take(40).collect(), place()));
            }
        }
        self.readings.retain(|reading| reading.misfits <= 3 + self.seen / 20);
        if self.readings.first().is_some_and(Reading::is_number) {
            self.add_number(text);
        }
        if self.readings.iter().any(|reading| reading.format.field_type == FieldType::Boolean) {
            self.truths.extend(truth(text));
            self.has_plain_truth |= text.len() > 3;
        }
    }

    fn add_number(&mut self, text: &str) {
        let body = text.trim_matches(|c: char| !c.is_ascii_digit());
        let digits = body.bytes().filter(u8::is_ascii_digit);
        let is_plain = text.bytes().all(|byte| byte.is_ascii_digit());
        let why = match body.as_bytes() {
            [b'0', b'0'..=b'9', ..] if !text.starts_with(['.', ',']) && !text.starts_with("-.") => {
                "has a leading zero"
            }
            _ if text.starts_with('+')
                && digits.clone().count() >= 8
                && !body.contains(['.', ',']) =>
            {
                "looks like a telephone number"
            }
            _ if is_plain && text.len() >= 12 => "is long enough to be a code",
            _ if body.contains('E') && !body.contains(['.', ',', '-', '+']) => "looks like a code",
            _ => "",
        };
        if !why.is_empty() {
            self.code.get_or_insert_with(|| (text.into(), why));
        }
        self.has_mark |= body.contains(['.', ',']);
        self.has_comma |= body.contains(',');
        self.has_exponent |= body.contains(['e', 'E']);
        self.significant_digits =
            self.significant_digits.max(digits.skip_while(|&digit| digit == b'0').count());
        if body.len() < text.len() && self.currencies.len() < 2 {
            let currency = text
                .replacen(body, "", 1)
                .replace(|c: char| c.is_whitespace() || "+-−–().,".contains(c), "");
            self.currencies.extend(Some(currency).filter(|currency| !currency.is_empty()));
        }
    }

    fn fitting(&self) -> impl Iterator<Item = &Reading> + Clone {
        self.readings.iter().filter(|reading| reading.misfits == 0)
    }

    fn verdict(&self, name: &str, habits: Habits) -> Verdict {
        let is_date = |reading: &Reading| reading.format.field_type == FieldType::Date;
        let numbers = Vec::from_iter(self.fitting().filter(|reading| reading.is_number()));
        let is_compact_date = suggests(name, words::DATES) && self.fitting().any(is_date);
        if !numbers.is_empty() && !is_compact_date {
            return self.number(&numbers, name, habits);
        }
        let layouts = Vec::from_iter(self.fitting().filter(|reading| reading.layout.is_some()));
        let usual = layouts
            .iter()
            .copied()
            .find(|own| habits.is_day_first.is_some() && own.is_day_first() == habits.is_day_first);
        let chosen = match layouts[..] {
            [] => self.fitting().find(|reading| !reading.is_number()),
            [only] => Some(only),
            [_, _] if usual.is_some() => usual,
            [first, second, ..] => {
                let [a, b] = [first, second].map(|own| own.layout.as_deref().unwrap_or_default());
                return Err(format!(
                    r#"text, as the day may come first or second: add type="{}" and format="{a}" or format="{b}""#,
                    first.format.field_type
                ));
            }
        };
        match chosen {
            Some(reading)
                if reading.format.field_type == FieldType::Boolean
                    && self.truths.len() < 2
                    && !self.has_plain_truth =>
            {
                Err(String::new())
            }
            Some(reading) => Ok((
                reading.format.field_type.clone(),
                Vec::from_iter(reading.layout.clone().map(|layout| ("format", layout))),
            )),
            None => Err(self.near_miss()),
        }
    }

    fn number(&self, readings: &[&Reading], name: &str, habits: Habits) -> Verdict {
        if let Some((example, why)) = &self.code {
            return Err(format!("text, as {} {why}", Quoted(example)));
        } else if suggests(name, words::CODES) && !suggests(name, words::MONEY) {
            return Err("text, as its name says that it is a code".into());
        } else if self.currencies.len() > 1 {
            return Err("text, as it has several currencies, which a number would lose".into());
        }
        let lone_point = (!self.has_comma && !habits.has_semicolons).then_some(DecimalMark::Point);
        let usual = readings.iter().find(|own| own.format.decimal == habits.decimal.or(lone_point));
        let reading = match readings {
            [only] => only,
            [first, ..] if !self.has_mark => first,
            _ => usual.ok_or(r#"text, as its mark may be for decimals or for thousands: add a type, and decimal="." or decimal=",""#)?,
        };
        let (whole, places) = (reading.digits.0, reading.digits.1.clamp(0, 255) as u8);
        let scale = if places > 0 || suggests(name, words::MONEY) || !self.currencies.is_empty() {
            places.max(2)
        } else {
            0
        };
        let field_type = match whole + u32::from(scale) {
            _ if self.has_exponent || (scale > 4 && self.significant_digits <= 17) => {
                FieldType::Float
            }
            _ if scale == 0 && whole <= 18 => FieldType::Integer,
            0..=15 => FieldType::Decimal { precision: 18, scale },
            16..=38 => FieldType::Decimal { precision: 38, scale },
            _ => return Err("text, as it has more digits than a number holds".into()),
        };
        let mark = if reading.format.decimal == Some(DecimalMark::Comma) { "," } else { "." };
        Ok((field_type, Vec::from_iter(self.has_mark.then(|| ("decimal", mark.into())))))
    }

    fn near_miss(&self) -> String {
        let closest = self
            .readings
            .iter()
            .filter(|own| own.misfits * 2 < self.seen)
            .min_by_key(|own| own.misfits);
        let Some((reading, (text, place))) =
            closest.and_then(|own| Some((own, own.first_misfit.as_ref()?)))
        else {
            return if self.seen == 0 {
                "text, as it has no values to judge by".into()
            } else {
                String::new()
            };
        };
        let kind = if reading.is_number() {
            "number".into()
        } else {
            reading.format.field_type.to_string()
        };
        format!(
            "text, but a {kind} except for {}, such as {} on {}",
            counted(reading.misfits, "value"),
            Quoted(text),
            words::place(place)
        )
    }
}

/// What all agree on, among those that say anything.
fn agreed<T: PartialEq + Copy>(mut votes: impl Iterator<Item = T>) -> Option<T> {
    votes.next().filter(|first| votes.all(|vote| vote == *first))
}

pub(super) fn give_types(sketch: &mut Sketch, profile: &Profile) {
    let sole = |is_kind: fn(&Reading) -> bool| {
        profile.columns.iter().filter_map(move |column| {
            let mut readings = column.evidence.fitting().filter(|reading| is_kind(reading));
            readings.next().filter(|_| readings.next().is_none())
        })
    };
    let given = sketch
        .get("decimal")
        .map(|mark| if mark == "," { DecimalMark::Comma } else { DecimalMark::Point });
    let habits = Habits {
        decimal: given.or_else(|| {
            agreed(sole(Reading::is_number).filter_map(|reading| reading.format.decimal))
        }),
        is_day_first: agreed(
            sole(|reading| reading.layout.is_some()).filter_map(Reading::is_day_first),
        ),
        has_semicolons: sketch.get("delimiter") == Some(";"),
    };
    let fields = sketch.tables.iter_mut().flat_map(|table| &mut table.fields);
    fields
        .zip(&profile.columns)
        .filter(|(field, _)| field.is_declared)
        .for_each(|(field, column)| give_type(field, column, habits));
}

fn give_type(field: &mut Field, column: &Column, habits: Habits) {
    if let Some(own) = &column.own_type {
        field.remark = format!("{}, as in the file", FieldType::describe(own));
        return;
    }
    let (evidence, is_list) = (&column.evidence, field.get("type").is_some());
    match evidence.verdict(&field.name, habits) {
        Ok((FieldType::List(_), _)) if is_list => {}
        Ok((field_type, attributes)) => {
            let field_type = if is_list { FieldType::List(field_type.into()) } else { field_type };
            let nulls = Vec::from_iter(evidence.placeholders.iter().map(String::as_str)).join(",");
            field.attributes.retain(|(name, _)| *name != "type");
            field.attributes.push(("type", field_type.to_string()));
            field.attributes.extend(
                attributes.into_iter().chain((!nulls.is_empty()).then_some(("null", nulls))),
            );
        }
        Err(why) => field.remark = why,
    }
}
