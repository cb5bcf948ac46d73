//! Ranges, and the line on which a dimension's ranges lie.

use std::fmt;

use siftload_core::value::{
    DecimalMark, FieldType, MICROS_PER_DAY, Moment, Number, NumberMarks, ValueFormat, read_time,
};

use crate::Compare;

/// One end of a range.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RangeBound {
    /// A number, a date, a time or text.
    pub text: String,
    /// Whether the range holds the end itself.
    pub inclusive: bool,
}

impl RangeBound {
    /// A number that only `marks` makes clear is rewritten with a decimal point.
    fn new(text: &str, inclusive: bool, marks: NumberMarks) -> Result<Self, String> {
        let reads = |marks: NumberMarks| Number::read(text.trim(), &marks.format()).is_ok();
        let reads_with = |mark| reads(NumberMarks { decimal: Some(mark), ..marks });
        let text = match marks.decimal {
            _ if !reads_with(DecimalMark::Point) || !reads_with(DecimalMark::Comma) => text.into(),
            Some(DecimalMark::Comma) => text.replace('.', "").replace(',', "."),
            Some(DecimalMark::Point) => text.replace(',', ""),
            None if reads(marks) => text.into(),
            None => {
                let whole = text.replace(['.', ','], "");
                return Err(format!(
                    "the bound {text} could be read in two ways; write {whole} or {text}0"
                ));
            }
        };
        Ok(Self { text, inclusive })
    }
}

/// The bounds of a value as they were written. An absent end is open.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Range {
    /// The lower end, from `min` or `above`.
    pub lower: Option<RangeBound>,
    /// The upper end, from `max` or `below`.
    pub upper: Option<RangeBound>,
}

impl Range {
    /// The names of the four bounds.
    pub const ENDS: [&str; 4] = ["min", "above", "max", "below"];

    /// The range with these [`ENDS`](Self::ENDS), or `None` if it has none.
    ///
    /// # Errors
    ///
    /// Fails if the ends contradict each other, or one is not a point of the scale.
    pub fn from_ends(
        [min, above, max, below]: [Option<&str>; 4],
        marks: NumberMarks,
    ) -> Result<Option<Self>, String> {
        let end = |closed: Option<&str>, open: Option<&str>, both: &str| match (closed, open) {
            (Some(_), Some(_)) => Err(both.into()),
            _ => closed
                .or(open)
                .map(|text| RangeBound::new(text, closed.is_some(), marks))
                .transpose(),
        };
        let lower = end(min, above, "a range has min or above, not both")?;
        let upper = end(max, below, "a range has max or below, not both")?;
        Ok((lower.is_some() || upper.is_some()).then_some(Self { lower, upper }))
    }

    pub(crate) fn bounds(&self) -> impl Iterator<Item = &str> + Clone {
        self.lower.iter().chain(&self.upper).map(|bound| bound.text.as_str())
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let end = |bound: &Option<RangeBound>, closed: &str, open: &str| {
            bound.as_ref().map(|bound| {
                format!("{} {}", if bound.inclusive { closed } else { open }, bound.text)
            })
        };
        let ends = [end(&self.lower, "min", "above"), end(&self.upper, "max", "below")];
        f.write_str(&ends.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}

/// What all the bounds of a dimension are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scale {
    /// Numbers. A position is twice the number in units of `10^-places`; an odd position stands
    /// for everything between two such units, so that no comparison rounds.
    Number {
        /// At least the decimal places of any bound.
        places: u8,
    },
    /// Dates and timestamps, in microseconds.
    Moment,
    /// Times of day, in microseconds.
    Time,
    /// Text, folded as the dimension compares it.
    Text,
}

/// A point on a [`Scale`].
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum ScalePoint {
    /// On any scale but text.
    Number(i128),
    /// On the text scale.
    Text(String),
}

/// A range as positions: it holds `start` and stops before `end`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Interval {
    /// `None` is no limit.
    pub start: Option<ScalePoint>,
    /// `None` is no limit.
    pub end: Option<ScalePoint>,
}

impl Interval {
    /// Whether the position lies in it.
    pub fn holds(&self, position: &ScalePoint) -> bool {
        self.start.as_ref().is_none_or(|start| start <= position)
            && self.end.as_ref().is_none_or(|end| position < end)
    }
}

impl Scale {
    /// Enough for most decimal columns to be compared without a division.
    const USUAL_PLACES: i64 = 6;
    const MAX_PLACES: i64 = 30;

    /// The scale on which all these bounds lie.
    pub(crate) fn of<'a>(mut bounds: impl Iterator<Item = &'a str> + Clone) -> Self {
        let format = ValueFormat::new(FieldType::Float);
        let places = |most: i64, bound: &str| {
            Some(most.max(Number::read(bound.trim(), &format).ok()?.places()))
        };
        if let Some(places) = bounds.clone().try_fold(Self::USUAL_PLACES, places) {
            Self::Number { places: places.min(Self::MAX_PLACES) as u8 }
        } else if bounds.clone().all(|bound| Moment::read(bound.trim(), &format).is_ok()) {
            Self::Moment
        } else if bounds.all(|bound| read_time(bound.trim(), &format).is_ok()) {
            Self::Time
        } else {
            Self::Text
        }
    }

    /// Where a text lies, if it can be read on this scale.
    pub fn position(self, text: &str, compare: Compare) -> Option<ScalePoint> {
        self.position_with(NumberMarks::default(), text, compare)
    }

    /// The same, for a text whose numbers have these marks.
    pub fn position_with(
        self,
        marks: NumberMarks,
        text: &str,
        compare: Compare,
    ) -> Option<ScalePoint> {
        let format = ValueFormat { round: true, ..marks.format() };
        Some(ScalePoint::Number(match self {
            Self::Text => return Some(ScalePoint::Text(compare.folded(text))),
            Self::Moment => Moment::read(text.trim(), &format).ok()?.micros(&format).ok()?.into(),
            Self::Time => read_time(text.trim(), &format).ok()?.into(),
            Self::Number { places } => {
                let number = Number::read(text.trim(), &format).ok()?;
                let doubled = |(units, rest): (i128, Option<bool>)| {
                    units.saturating_mul(2) | i128::from(rest.is_some())
                };
                let size = number.magnitude(places).map_or(i128::MAX, doubled);
                if number.is_negative() { -size } else { size }
            }
        }))
    }

    pub(crate) fn interval(self, range: &Range, compare: Compare) -> Result<Interval, String> {
        let cut = |bound: &RangeBound, after: bool| match self.position(&bound.text, compare) {
            Some(ScalePoint::Text(text)) => {
                Ok(ScalePoint::Text(if after { text + "\0" } else { text }))
            }
            Some(ScalePoint::Number(at)) if at % 2 == 0 || !matches!(self, Self::Number { .. }) => {
                // A date as a bound stands for its whole day.
                let whole_day = self == Self::Moment && !bound.text.contains(':');
                let width = if whole_day { MICROS_PER_DAY.into() } else { 1 };
                Ok(ScalePoint::Number(if after { at + width } else { at }))
            }
            _ => {
                Err(format!("the bound {} has too many digits", siftload_core::Quoted(&bound.text)))
            }
        };
        let start = range.lower.as_ref().map(|bound| cut(bound, !bound.inclusive)).transpose()?;
        let end = range.upper.as_ref().map(|bound| cut(bound, bound.inclusive)).transpose()?;
        match (&start, &end) {
            (Some(start), Some(end)) if start >= end => {
                Err(format!("the range ({range}) holds nothing"))
            }
            _ => Ok(Interval { start, end }),
        }
    }
}

impl fmt::Display for Scale {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Number { .. } => "numbers",
            Self::Moment => "dates",
            Self::Time => "times",
            Self::Text => "text",
        })
    }
}
