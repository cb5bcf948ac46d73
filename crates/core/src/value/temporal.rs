//! The full grammar of dates and times.

use std::str::FromStr;

use chrono::format::{Fixed, Item, Numeric, Parsed, StrftimeItems};
use chrono::{Datelike, Month, NaiveDate, Timelike, Weekday};

use super::{Convention, ValueFormat, month_named};
use crate::Reason;

/// The microseconds in a day.
pub const MICROS_PER_DAY: i64 = 86_400_000_000;

fn not_a_date() -> Reason {
    Reason::from("it is not a date")
        .set("format", r#"for an unusual layout, set format="…" on the field"#)
}

fn not_a_time() -> Reason {
    Reason::from("it is not a time")
        .set("format", r#"for an unusual layout, set format="…" on the field"#)
}

const NO_SUCH_DAY: &str = "the calendar has no such day";

/// A `strftime` layout such as `%d/%m/%Y`.
#[derive(Debug, Clone, PartialEq)]
pub struct Pattern {
    text: String,
    items: Vec<Item<'static>>,
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match StrftimeItems::new(text).parse_to_owned() {
            // The parser would pass over the name, and so take any zone for UTC.
            Ok(items) if items.contains(&Item::Fixed(Fixed::TimezoneName)) => Err("a zone's name does not fix its offset; use %z, or write the name out as in %H:%M UTC".into()),
            Ok(items) if text.contains('%') => Ok(Self { text: text.into(), items }),
            _ => Err("a format is made of strftime codes, as in %d/%m/%Y %H:%M".into()),
        }
    }
}

impl Pattern {
    fn parse(&self, text: &str) -> Result<Parsed, Reason> {
        let parsed = self.fields(text).or_else(|| self.fields(&in_english(text)?));
        let mut parsed = parsed.ok_or_else(|| self.misfit())?;
        if parsed.hour_mod_12().is_some() && parsed.minute().is_none() {
            parsed.set_minute(0).map_err(|_| self.misfit())?;
        }
        Ok(parsed)
    }

    fn fields(&self, mut text: &str) -> Option<Parsed> {
        let (mut parsed, mut items) = (Parsed::new(), &self.items[..]);
        // To chrono, `%f` counts nanoseconds. Everywhere else it is the digits of a fraction.
        let is_fraction = |item: &Item| matches!(item, Item::Numeric(Numeric::Nanosecond, _));
        if let Some(at) = items.iter().position(is_fraction) {
            let rest =
                chrono::format::parse_and_remainder(&mut parsed, text, items[..at].iter()).ok()?;
            let fraction;
            (fraction, text) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
            parsed.set_nanosecond(nanoseconds(fraction)?.into()).ok()?;
            items = &items[at + 1..];
        }
        chrono::format::parse(&mut parsed, text, items.iter()).ok().map(|()| parsed)
    }

    fn misfit(&self) -> Reason {
        format!(r#"it does not fit format="{}""#, self.text).into()
    }

    fn clock(&self, parsed: &Parsed) -> Result<Clock, Reason> {
        let time = parsed.to_naive_time().map_err(|_| self.misfit())?;
        let nanos = i64::from(time.num_seconds_from_midnight()) * 1_000_000_000;
        Ok(Clock { nanos: nanos + i64::from(time.nanosecond()), offset: parsed.offset() })
    }

    fn moment(&self, text: &str) -> Result<(NaiveDate, Option<Clock>), Reason> {
        let mut parsed = self.parse(text)?;
        if let Some(seconds) = parsed.timestamp() {
            let at = chrono::DateTime::from_timestamp(seconds, 0).ok_or_else(|| self.misfit())?;
            let nanos = i64::from(at.num_seconds_from_midnight()) * 1_000_000_000;
            let nanos = nanos + i64::from(parsed.nanosecond().unwrap_or(0));
            return Ok((at.date_naive(), Some(Clock { nanos, offset: None })));
        }
        if parsed.month().is_some() && parsed.day().is_none() {
            parsed.set_day(1).map_err(|_| self.misfit())?;
        }
        let date = parsed.to_naive_date().map_err(|_| self.misfit())?;
        // chrono lets %Y read "26" as the year 26.
        if date.year() < 1000 && !text.contains(&format!("{:04}", date.year())) {
            return Err(self.misfit());
        }
        Ok((date, parsed.hour_mod_12().map(|_| self.clock(&parsed)).transpose()?))
    }
}

/// A time of day, and its zone in seconds east of UTC.
#[derive(Debug, Clone, Copy)]
struct Clock {
    nanos: i64,
    offset: Option<i32>,
}

impl Clock {
    fn micros(self, format: &ValueFormat) -> Result<i64, Reason> {
        if self.nanos % 1000 != 0 && !format.round {
            return Err(Reason::from("it is finer than a microsecond")
                .set("round", r#"round="true" rounds it"#));
        }
        Ok((self.nanos + 500) / 1000)
    }
}

/// A date, with or without a time of day.
#[derive(Debug, Clone, Copy)]
pub struct Moment {
    days: i32,
    clock: Option<Clock>,
    pub(super) shows: Option<Convention>,
}

impl Moment {
    /// Reads trimmed text: `2026-12-31`, `31/12/2026 5:30 pm`, `Dec 31, 2026`.
    ///
    /// # Errors
    ///
    /// Says why the text is not such a value, and what would help.
    pub fn read(text: &str, format: &ValueFormat) -> Result<Self, Reason> {
        Self::spelled(text, format).or_else(|reason| Self::serial(text, format).ok_or(reason))
    }

    /// Only five digits are taken for a serial number, from 1927 on. Fewer may well be a year.
    fn serial(text: &str, format: &ValueFormat) -> Option<Self> {
        // A format such as `%d%m%y` says that numbers are dates of another kind.
        let is_numeric =
            |pattern: &Pattern| pattern.items.iter().all(|item| matches!(item, Item::Numeric(..)));
        let epoch =
            format.serial_epoch.filter(|_| !format.pattern.as_ref().is_some_and(is_numeric))?;
        let serial: f64 = text.parse().ok().filter(|serial| (1e4..1e5).contains(serial))?;
        let millis = f64::round(serial * 86_400_000.0) as i64;
        let clock = Clock { nanos: millis % 86_400_000 * 1_000_000, offset: None };
        Some(Self { days: (millis / 86_400_000) as i32 - epoch, clock: Some(clock), shows: None })
    }

    fn spelled(text: &str, format: &ValueFormat) -> Result<Self, Reason> {
        if let Some(pattern) = &format.pattern {
            let (date, clock) = pattern.moment(text)?;
            return Ok(Self { days: date.to_epoch_days(), clock, shows: None });
        }
        let (date, clock) = match text.split_once(':') {
            Some((before, _)) => {
                let date = before.trim_end_matches(|c: char| c.is_ascii_digit());
                let clock = read_clock(&text[date.len()..]).ok_or_else(not_a_time)?;
                (date.strip_suffix(['T', 't', ' ', '\u{a0}']).ok_or_else(not_a_date)?, Some(clock))
            }
            None => (text, None),
        };
        let (date, shows) = read_date(date)?;
        Ok(Self { days: date.to_epoch_days(), clock, shows })
    }

    /// Whether a time of day was written.
    pub fn has_time(&self) -> bool {
        self.clock.is_some()
    }

    pub(super) fn days(&self) -> Result<i32, Reason> {
        match self.clock {
            Some(clock) if clock.nanos != 0 => {
                Err(Reason::from("a date would lose its time of day")
                    .set("type", r#"use type="timestamp""#))
            }
            _ => Ok(self.days),
        }
    }

    /// Microseconds since 1970, in UTC if a zone was written.
    ///
    /// # Errors
    ///
    /// Fails if the moment is out of range.
    pub fn micros(&self, format: &ValueFormat) -> Result<i64, Reason> {
        let clock = self.clock.unwrap_or(Clock { nanos: 0, offset: None });
        let offset = i64::from(clock.offset.unwrap_or(0)) * 1_000_000;
        Ok(i64::from(self.days) * MICROS_PER_DAY + clock.micros(format)? - offset)
    }
}

/// Reads trimmed text such as `17:30` or `5:30:00.25 PM` as microseconds since midnight.
///
/// # Errors
///
/// Says why the text is not such a value, and what would help.
pub fn read_time(text: &str, format: &ValueFormat) -> Result<i64, Reason> {
    let clock = match &format.pattern {
        Some(pattern) => pattern.clock(&pattern.parse(text)?)?,
        None => read_clock(text).ok_or_else(not_a_time)?,
    };
    if clock.offset.is_some_and(|offset| offset != 0) {
        return Err("a time cannot hold its zone".into());
    }
    Ok(clock.micros(format)?.min(MICROS_PER_DAY - 1))
}

fn read_date(text: &str) -> Result<(NaiveDate, Option<Convention>), Reason> {
    let mut words = text
        .split([' ', '-', '/', '.', ',', '\u{a0}'])
        .filter(|word| !matches!(*word, "" | "de"))
        .peekable();
    let weekday = words.next_if(|word| word.parse::<Weekday>().is_ok());
    let parts = match [words.next(), words.next(), words.next(), words.next()] {
        _ if text.starts_with('-') => return Err(not_a_date()),
        [Some(all), None, ..] if all.len() == 8 && all.is_ascii() => {
            [&all[..4], &all[4..6], &all[6..]]
        }
        [Some(a), Some(b), Some(c), None] => [a, b, c],
        _ => return Err(not_a_date()),
    };
    let year = |word: &str| digits(word, 4..=4).map(|year| year as i32);
    let [a, b, c] = parts;
    let (year, month, day, shows) = match (year(a), year(c)) {
        (Some(year), _) => (year, month_named(b).or(digits(b, 1..=2)), day_number(c), None),
        (_, Some(year)) => {
            match (month_named(a), month_named(b), digits(a, 1..=2), digits(b, 1..=2)) {
                (Some(month), ..) => (year, Some(month), day_number(b), None),
                (_, Some(month), ..) => (year, Some(month), day_number(a), None),
                (_, _, Some(13..), _) => {
                    (year, digits(b, 1..=2), day_number(a), Some(Convention::DayFirst))
                }
                (_, _, month, day @ Some(13..)) => (year, month, day, Some(Convention::MonthFirst)),
                (_, _, Some(1..), Some(1..)) if day_number(a) != day_number(b) => {
                    let mark = text.chars().find(|c| "/.-".contains(*c)).unwrap_or(' ');
                    return Err(Reason::from("the day could come first or second").set("format", format!(r#"set format="%d{mark}%m{mark}%Y" or format="%m{mark}%d{mark}%Y" on the field"#)));
                }
                (_, _, month, day) => (year, month, day, None),
            }
        }
        _ if digits(c, 2..=2).is_some() => {
            return Err(
                r#"a year of two digits needs a format on the field, such as format="%d/%m/%y""#
                    .into(),
            );
        }
        _ => return Err(not_a_date()),
    };
    let (month, day) = month.zip(day).ok_or_else(not_a_date)?;
    let date = NaiveDate::from_ymd_opt(year, month, day).ok_or(NO_SUCH_DAY)?;
    if weekday.is_some_and(|name| name.parse() != Ok(date.weekday())) {
        return Err("that date falls on another day of the week".into());
    }
    Ok((date, shows))
}

fn digits(word: &str, count: std::ops::RangeInclusive<usize>) -> Option<u32> {
    let fits = count.contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_digit());
    fits.then(|| word.parse().ok()).flatten()
}

fn day_number(word: &str) -> Option<u32> {
    let bare =
        ["st", "nd", "rd", "th", "er", "º"].iter().find_map(|suffix| word.strip_suffix(suffix));
    digits(bare.unwrap_or(word), 1..=2)
}

fn nanoseconds(fraction: &str) -> Option<u32> {
    Some(digits(fraction, 1..=9)? * 10_u32.pow(9 - fraction.len() as u32))
}

/// Gives a text with its first name of a month as `%b` and `%B` read it.
fn in_english(text: &str) -> Option<String> {
    let mut words = text.split(|c: char| !c.is_alphabetic());
    let (word, month) = words.find_map(|word| Some((word, month_named(word)?)))?;
    Some(text.replacen(word, &Month::try_from(month as u8).ok()?.name()[..3], 1))
}

fn read_clock(text: &str) -> Option<Clock> {
    let end = text.find(|c: char| !c.is_ascii_digit() && !":.,".contains(c)).unwrap_or(text.len());
    let (numbers, suffix) = text.split_at(end);
    let (numbers, fraction) =
        numbers.split_once(['.', ',']).map_or((numbers, None), |(a, b)| (a, Some(b)));
    let mut parts = numbers.split(':');
    let mut hour = digits(parts.next()?, 1..=2)?;
    let minute = digits(parts.next()?, 2..=2)?;
    let second = match parts.next() {
        Some(second) => digits(second, 2..=2)?,
        None if fraction.is_none() => 0,
        None => return None,
    };
    let nanos = match fraction {
        Some(fraction) => nanoseconds(fraction)?,
        None => 0,
    };
    let mut zone = suffix.trim_start();
    for (name, add) in [("am", 0), ("pm", 12), ("a.m.", 0), ("p.m.", 12)] {
        if zone.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name)) {
            hour = Some(hour).filter(|hour| (1..=12).contains(hour))? % 12 + add;
            zone = zone[name.len()..].trim_start();
            break;
        }
    }
    if hour > 23 || minute > 59 || second > 59 || parts.next().is_some() {
        return None;
    }
    let offset = if zone.is_empty() { None } else { Some(read_zone(zone)?) };
    let seconds = i64::from(hour * 3600 + minute * 60 + second);
    Some(Clock { nanos: seconds * 1_000_000_000 + i64::from(nanos), offset })
}

fn read_zone(zone: &str) -> Option<i32> {
    if ["Z", "UTC", "GMT"].iter().any(|name| zone.eq_ignore_ascii_case(name)) {
        return Some(0);
    }
    let rest = zone.strip_prefix(['+', '-'])?;
    let (hours, minutes) = rest.split_once(':').or(rest.split_at_checked(2))?;
    let minutes = if minutes.is_empty() { 0 } else { digits(minutes, 2..=2)? };
    let hours = digits(hours, 2..=2).filter(|&hours| hours < 24 && minutes < 60)?;
    let seconds = (hours * 3600 + minutes * 60) as i32;
    Some(if zone.starts_with('-') { -seconds } else { seconds })
}
