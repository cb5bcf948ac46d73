//! The date or the time that a file has in its name.

use std::path::Path;
use std::str::FromStr;

use chrono::format::{Item, Numeric, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{Datelike, NaiveDate, NaiveDateTime, Timelike};
use siftload_core::{Reason, reason};

/// A strftime layout to look for in the names of files.
#[derive(Debug, Clone)]
pub struct AsOf {
    layout: String,
    items: Vec<Item<'static>>,
    has_time: bool,
}

impl FromStr for AsOf {
    type Err = &'static str;

    fn from_str(layout: &str) -> Result<Self, Self::Err> {
        const HELP: &str =
            "it must be the layout of a date with its year, such as %Y-%m-%d or %Y%m%d_%H%M";
        let items = StrftimeItems::new(layout).parse_to_owned().map_err(|_| HELP)?;
        let mut of = Self { layout: layout.into(), items, has_time: false };
        // What it reads back of a moment that it has written tells whether it is whole.
        let sample =
            NaiveDate::from_ymd_opt(2026, 11, 23).and_then(|day| day.and_hms_opt(17, 45, 56));
        let text = of.spell(sample.unwrap_or_default());
        of.has_time = of.read(&text).ok_or(HELP)?.hour() > 0;
        Ok(of)
    }
}

impl AsOf {
    /// Whether it gives a time, and not only a date.
    pub fn has_time(&self) -> bool {
        self.has_time
    }

    /// The moment in a file's name or, if that has none, in its folders, as microseconds since 1970.
    ///
    /// # Errors
    ///
    /// Fails if the path has no such date.
    pub fn find(&self, path: &Path) -> Result<i64, Reason> {
        let (name, layout) = (path.file_name().unwrap_or_default(), &self.layout);
        let texts = [name, path.as_os_str()].map(|text| text.to_string_lossy());
        let found = texts.iter().map(|text| self.find_all(text)).find(|found| !found.is_empty());
        match found.unwrap_or_default()[..] {
            [] => Err(reason!(r#"its name has no date like as-of="{layout}""#)
                .set("from", r#"rename it, or narrow from="…""#)),
            [only] => Ok(only.and_utc().timestamp_micros()),
            [first, second, ..] => {
                Err(reason!("its name has both {} and {}", self.spell(first), self.spell(second))
                    .set(
                        "as-of",
                        format!(r#"add to as-of="{layout}" the text beside the one that counts"#),
                    ))
            }
        }
    }

    /// The different moments in a text. None starts in the middle of a number.
    fn find_all(&self, text: &str) -> Vec<NaiveDateTime> {
        let starts_with_number = matches!(self.items.first(), Some(Item::Numeric(..)));
        let may_start = |&(at, first): &(usize, char)| {
            let is_within =
                first.is_ascii_digit() && text[..at].ends_with(|c: char| c.is_ascii_digit());
            !is_within && (first.is_ascii_digit() || !starts_with_number)
        };
        let mut found = Vec::new();
        for moment in
            text.char_indices().filter(may_start).filter_map(|(at, _)| self.read(&text[at..]))
        {
            found.extend((!found.contains(&moment)).then_some(moment));
        }
        found
    }

    /// The moment at the start of a text. A month or a year stands for its first day.
    fn read(&self, text: &str) -> Option<NaiveDateTime> {
        let mut parsed = Parsed::new();
        let rest = parse_and_remainder(&mut parsed, text, self.items.iter()).ok()?;
        if parsed.to_naive_date().is_err() && parsed.timestamp().is_none() && parsed.day().is_none()
        {
            match parsed.isoweek() {
                Some(_) => parsed.set_weekday(chrono::Weekday::Mon).ok()?,
                None => parsed
                    .set_month(parsed.month().unwrap_or(1).into())
                    .and(parsed.set_day(1))
                    .ok()?,
            }
        }
        if parsed.timestamp().is_none() && parsed.minute().is_none() {
            parsed.set_minute(0).ok()?;
            parsed.hour_mod_12().map_or_else(|| parsed.set_hour(0), |_| Ok(())).ok()?;
        }
        let zoned = parsed.to_datetime().map(|zoned| zoned.naive_utc());
        let moment = zoned.or_else(|_| parsed.to_naive_datetime_with_offset(0)).ok()?;
        let is_cut = rest.starts_with(|c: char| c.is_ascii_digit());
        // Where numbers touch, only their full widths tell where each ends.
        let is_number =
            |item: &Item| matches!(item, Item::Numeric(kind, _) if *kind != Numeric::Timestamp);
        let digits = |text: &str| text.bytes().filter(u8::is_ascii_digit).count();
        let is_short = self.items.windows(2).any(|pair| pair.iter().all(is_number))
            && digits(&text[..text.len() - rest.len()]) < digits(&self.spell(moment));
        (!is_cut && !is_short && (1900..3000).contains(&moment.year())).then_some(moment)
    }

    fn spell(&self, moment: NaiveDateTime) -> String {
        let mut text = String::new();
        let _ = moment.and_utc().format_with_items(self.items.iter()).write_to(&mut text);
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_its_one_moment() {
        for (layout, name, expected) in [
            ("%Y-%m-%d", "in/stock-2026-03-01.csv", Some("2026-03-01 00:00:00")),
            ("%Y-%m-%d", "shop12-2026-3-1_part2.csv.gz", Some("2026-03-01 00:00:00")),
            ("%Y-%m-%d", "2026-03-02/stock.csv", Some("2026-03-02 00:00:00")),
            ("%Y-%m-%d", "2025-01-01/a-2026-03-01-2026-03-01.csv", Some("2026-03-01 00:00:00")),
            ("%Y-%m-%d", "2026-03-01_to_2026-03-07.csv", None),
            ("to_%Y-%m-%d", "2026-03-01_to_2026-03-07.csv", Some("2026-03-07 00:00:00")),
            ("%Y-%m-%d", "stock-2026-02-30.csv", None),
            ("%Y-%m-%d", "stock-26-03-01.csv", None),
            ("%Y%m%d", "4711_20260301.csv", Some("2026-03-01 00:00:00")),
            ("%Y%m%d", "2026031.csv", None),
            ("%Y%m%d", "202603011200.csv", None),
            ("%Y%m%d_%H%M", "a_20260301_0730.csv", Some("2026-03-01 07:30:00")),
            ("%Y-%m-%dT%H", "2026-03-01T07.csv", Some("2026-03-01 07:00:00")),
            ("%d.%m.%y", "Liste 01.03.26.xlsx", Some("2026-03-01 00:00:00")),
            ("%b %Y", "Prices MAR 2026.xlsx", Some("2026-03-01 00:00:00")),
            ("%G-W%V", "2026-W10.csv", Some("2026-03-02 00:00:00")),
            ("%Y/%m/%d", "2026/03/01/a.csv", Some("2026-03-01 00:00:00")),
            ("%s", "a-1772323200.csv", Some("2026-03-01 00:00:00")),
        ] {
            let found = layout.parse::<AsOf>().unwrap().find(Path::new(name)).ok();
            let found = found.and_then(chrono::DateTime::from_timestamp_micros);
            assert_eq!(
                found.map(|at| at.naive_utc().to_string()).as_deref(),
                expected,
                "{layout} in {name}"
            );
        }
    }

    #[test]
    fn a_layout_needs_a_year() {
        for layout in ["", "day", "%m-%d", "%H%M", "%Y-%Q"] {
            assert!(layout.parse::<AsOf>().is_err(), "{layout}");
        }
    }
}
