//! One way to read a field, and how its values have fitted.

use siftload_core::Location;
use siftload_core::value::{
    Currency, DecimalMark, FieldType, MICROS_PER_DAY, Moment, Number, ValueFormat, read_time,
};

/// `%y` gives a year from 1969 to 2068. Past the start of 2040, the last century is as likely.
const LAST_LIKELY_DAY: i64 = 25_567;

pub(super) struct FormatTrial {
    pub format: ValueFormat,
    pub layout: Option<String>,
    pub misfits: u64,
    pub first_misfit: Option<(String, Location)>,
    /// Of numbers, the most digits before and after the mark.
    pub digits: (u32, i64),
    /// Of numbers, in hundredths, the sum of all but the last, and the last.
    pub sum: (i128, i128),
    /// Of numbers, the first currency, and whether there has been another.
    pub currency: Option<(Currency, bool)>,
    /// Of dates, the first and the last.
    days: Option<(i64, i64)>,
}

/// 0 and 1 are more often counts.
pub(super) fn truth(text: &str) -> Option<bool> {
    let among = |words: [&str; 4]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    among(["true", "yes", "y", "t"])
        .then_some(true)
        .or(among(["false", "no", "n", "f"]).then_some(false))
}

/// The layouts that a date may have, if it needs one.
fn layouts(example: &str) -> Vec<String> {
    let (date, time) = example.split_once(' ').unwrap_or((example, ""));
    let mark = date.chars().find(|c| "/.-".contains(*c)).unwrap_or('/');
    let orders = match date.split(mark).map(str::len).collect::<Vec<_>>()[..] {
        [..=2, 3, 2] => &["%d_%b_%y"][..],
        [2, 2, 2] => &["%d_%m_%y", "%m_%d_%y", "%y_%m_%d"],
        // With points, it is as likely the number of a version.
        [..=2, _, 2] if mark != '.' => &["%d_%m_%y", "%m_%d_%y"],
        [..=2, _, 4] => &["%d_%m_%Y", "%m_%d_%Y"],
        _ => &[],
    };
    let seconds = if time.matches(':').count() > 1 { ":%S" } else { "" };
    let clock = match time {
        "" => String::new(),
        _ if time.ends_with(['m', 'M']) => format!(" %I:%M{seconds} %p"),
        _ => format!(" %H:%M{seconds}"),
    };
    orders.iter().map(|order| order.replace('_', &mark.to_string()) + &clock).collect()
}

impl FormatTrial {
    fn new(field_type: FieldType, decimal: Option<DecimalMark>, layout: Option<String>) -> Self {
        let pattern = layout.as_ref().and_then(|layout| layout.parse().ok());
        let format = ValueFormat { decimal, pattern, ..ValueFormat::new(field_type) };
        Self {
            format,
            layout,
            misfits: 0,
            first_misfit: None,
            digits: (0, 0),
            sum: (0, 0),
            currency: None,
            days: None,
        }
    }

    /// Numbers first, and then dates in the layouts that this value suggests.
    pub fn all(example: &str) -> Vec<Self> {
        let numbers = [DecimalMark::Point, DecimalMark::Comma].map(|mark| {
            let mut trial = Self::new(FieldType::Float, Some(mark), None);
            trial.format.percent = example.ends_with('%');
            trial
        });
        let dates = layouts(example).into_iter().map(|layout| {
            Self::new(
                if layout.contains(':') { FieldType::Timestamp } else { FieldType::Date },
                None,
                Some(layout),
            )
        });
        let others = [
            FieldType::Date,
            FieldType::Timestamp,
            FieldType::Time,
            FieldType::Boolean,
            FieldType::List(FieldType::Text.into()),
        ];
        numbers
            .into_iter()
            .chain(dates)
            .chain(others.map(|field_type| Self::new(field_type, None, None)))
            .collect()
    }

    pub fn add(&mut self, text: &str, place: impl Fn() -> Location) {
        if self.read(text).is_none() {
            self.misfits += 1;
            self.first_misfit.get_or_insert_with(|| (text.chars().take(40).collect(), place()));
        }
    }

    fn read(&mut self, text: &str) -> Option<()> {
        let format = &self.format;
        match format.field_type {
            FieldType::Float => {
                let number = Number::read(text, format).ok()?;
                if let Some(currency) = number.currency {
                    let (first, is_mixed) = self.currency.get_or_insert((currency, false));
                    *is_mixed |= *first != currency;
                }
                let hundredths = number
                    .magnitude(2)
                    .map(|(units, _)| units)
                    .or_else(|| number.to_f64().is_finite().then_some(i128::MAX))?;
                let whole = (hundredths / 100).checked_ilog10().map_or(0, |log| log + 1)
                    + if hundredths == i128::MAX { 2 } else { 0 };
                self.digits = (self.digits.0.max(whole), self.digits.1.max(number.places()));
                self.add_to_sum(if number.is_negative() { -hundredths } else { hundredths });
            }
            FieldType::Date | FieldType::Timestamp => {
                let moment = Moment::read(text, format)
                    .ok()
                    .filter(|moment| format.field_type != FieldType::Date || !moment.has_time())?;
                let day = moment.micros(format).ok()?.div_euclid(MICROS_PER_DAY);
                self.days = Some(
                    self.days.map_or((day, day), |(first, last)| (first.min(day), last.max(day))),
                );
            }
            FieldType::Time => _ = read_time(text, format).ok()?,
            FieldType::Boolean => _ = truth(text)?,
            _ => _ = format.read_one(text).ok()?,
        }
        Some(())
    }

    pub fn add_to_sum(&mut self, hundredths: i128) {
        self.sum = (self.sum.0.saturating_add(self.sum.1), hundredths);
    }

    pub fn is_number(&self) -> bool {
        self.format.decimal.is_some()
    }

    /// For a date that is all numbers, the mark between them and the code of the first.
    pub fn order(&self) -> Option<(char, &str)> {
        let layout = self.layout.as_ref().filter(|layout| layout.contains("%m"))?;
        Some((layout[2..].chars().next()?, &layout[..2]))
    }

    /// The days from its first date to its last.
    pub fn span(&self) -> i64 {
        self.days.map_or(0, |(first, last)| last - first)
    }

    pub fn has_short_year(&self) -> bool {
        self.layout.as_ref().is_some_and(|layout| layout.contains("%y"))
    }

    pub fn is_century_in_doubt(&self) -> bool {
        self.has_short_year() && self.days.is_some_and(|(_, last)| last > LAST_LIKELY_DAY)
    }
}
