//! The type of a field. Each is tried with the rules that a run will use, and a field whose values
//! could be read in two ways stays text.

mod numbers;
mod reading;

use std::collections::{BTreeSet, HashMap};

use siftload_core::value::{DecimalMark, FieldType, plain_decimal};
use siftload_core::{Location, Quoted};
use siftload_extract::{Format, is_placeholder};

use self::numbers::Spellings;
use self::reading::{FormatTrial, truth};
use super::profile::{ColumnProfile, Profile};
use super::sketch::{DraftField, PipelineDraft};
use super::words::{self, suggests};
use crate::counted;

/// A field's type and its other attributes, or why it stays text.
type TypeGuess = Result<(FieldType, Vec<(&'static str, String)>), String>;

/// What the values of a field rule out.
#[derive(Default)]
pub(super) struct TypeEvidence {
    seen: u64,
    /// Those that nearly all values fit, the likeliest first.
    readings: Vec<FormatTrial>,
    placeholders: BTreeSet<String>,
    numbers: Spellings,
    /// NO alone may be Norway, but `false` is nothing else.
    truths: BTreeSet<bool>,
    has_plain_truth: bool,
    /// The [shapes](plain_number) of the numbers that all readings have taken.
    shapes: [u16; 16],
}

/// What the file, and its fields that leave no doubt, say of the others.
struct FileConventions {
    decimal: Option<DecimalMark>,
    /// For each mark between the parts of a date, the orders that it has been seen with.
    orders: HashMap<char, BTreeSet<String>>,
    has_semicolons: bool,
    /// The format stores numbers, which then have a decimal point.
    has_own_numbers: bool,
}

/// The digits before and after the point of a number like `12.5`, and its hundredths.
#[inline]
fn plain_number(text: &str) -> Option<(usize, usize, i128)> {
    let (digits, places) =
        plain_decimal(text, DecimalMark::Point).filter(|_| !text.starts_with('0'))?;
    let whole = text.len() - places as usize - usize::from(places > 0);
    Some((whole, places as usize, (digits * 100 / 10_u64.pow(places)).into()))
}

impl TypeEvidence {
    pub fn add(&mut self, text: &str, place: impl Fn() -> Location) {
        if is_placeholder(text) {
            self.placeholders.insert(text.into());
            return;
        } else if self.seen == 0 {
            self.readings = FormatTrial::all(text);
        }
        self.seen += 1;
        let misfits =
            |readings: &[FormatTrial]| readings.iter().map(|reading| reading.misfits).sum::<u64>();
        let before = misfits(&self.readings);
        self.readings.iter_mut().for_each(|reading| reading.add(text, &place));
        if let Some((whole, places, _)) =
            plain_number(text).filter(|_| misfits(&self.readings) == before)
        {
            self.shapes[whole] |= 1 << places;
        }
        self.readings.retain(|reading| reading.misfits <= 3 + self.seen / 20);
        if self.readings.first().is_some_and(FormatTrial::is_number) {
            self.numbers.add(text);
        }
        if self.readings.iter().any(|reading| reading.format.field_type == FieldType::Boolean) {
            self.truths.extend(truth(text));
            self.has_plain_truth |= text.len() > 3;
        }
    }

    /// Takes a value that can show nothing new, if it is one: a number like an earlier one in all
    /// but its digits, or another value that has come before.
    #[inline]
    pub fn add_familiar(&mut self, text: &str, is_repeat: bool) -> bool {
        let is_familiar = match &mut self.readings[..] {
            [] => return self.seen > 0,
            readings if readings.iter().all(FormatTrial::is_number) => {
                let Some((whole, places, hundredths)) = plain_number(text) else { return false };
                let has_point =
                    |reading: &FormatTrial| reading.format.decimal == Some(DecimalMark::Point);
                let is_known = self.shapes[whole] >> places & 1 == 1
                    && (places == 0
                        || (self.numbers.is_no_outline() && readings.iter().all(has_point)));
                readings
                    .iter_mut()
                    .filter(|_| is_known)
                    .for_each(|reading| reading.add_to_sum(hundredths));
                is_known
            }
            readings => {
                is_repeat
                    && readings.iter().all(|reading| reading.misfits == 0 && !reading.is_number())
                    && !is_placeholder(text)
            }
        };
        self.seen += u64::from(is_familiar);
        is_familiar
    }

    /// Whether its last number is about the sum of the others.
    pub fn ends_in_sum(&self) -> bool {
        let is_close = |(others, last): (i128, i128)| {
            last != 0 && others.abs_diff(last) <= u128::from(self.seen) + last.unsigned_abs() / 100
        };
        self.readings.iter().any(|reading| is_close(reading.sum))
    }

    fn mixes_currencies(&self) -> bool {
        self.fitting().any(|reading| matches!(reading.currency, Some((_, true))))
    }

    /// Whether equal numbers are spelled alike.
    pub fn is_plainly_spelled(&self) -> bool {
        !self.numbers.is_decorated
    }

    fn fitting(&self) -> impl Iterator<Item = &FormatTrial> + Clone {
        self.readings.iter().filter(|reading| reading.misfits == 0)
    }

    /// The layouts of dates that fit. With a year of two digits the first number may be the year too,
    /// unless the dates would then span more time.
    fn layouts(&self) -> Vec<&FormatTrial> {
        let (year_first, others): (Vec<_>, Vec<_>) = self
            .fitting()
            .filter(|reading| reading.layout.is_some())
            .partition(|reading| reading.order().is_some_and(|(_, order)| order == "%y"));
        let span = |readings: &[&FormatTrial]| {
            readings.iter().map(|trial| trial.span()).min().unwrap_or(i64::MAX)
        };
        if span(&year_first) > span(&others) { others } else { [others, year_first].concat() }
    }

    fn verdict(&self, name: &str, habits: &FileConventions) -> TypeGuess {
        let numbers: Vec<_> = self.fitting().filter(|reading| reading.is_number()).collect();
        let is_compact_date = suggests(name, words::DATES)
            && self.fitting().any(|reading| reading.format.field_type == FieldType::Date);
        if !numbers.is_empty() && !is_compact_date {
            return self.numbers.verdict(&numbers, name, habits);
        }
        let layouts = self.layouts();
        let is_usual = |trial: &&&FormatTrial| {
            trial.order().is_some_and(|(mark, order)| {
                habits.orders.get(&mark).is_some_and(|seen| seen.iter().eq([order]))
            })
        };
        let chosen = match (&layouts[..], layouts.iter().find(is_usual)) {
            ([], _) => self.fitting().find(|reading| !reading.is_number()),
            ([only], _) | (_, Some(only)) => Some(*only),
            ([first, second, ..], None) => {
                let [a, b] =
                    [first, second].map(|trial| trial.layout.as_deref().unwrap_or_default());
                let field_type = &first.format.field_type;
                return Err(format!(
                    r#"text, as the order of its parts is in doubt: add type="{field_type}" and format="{a}" or format="{b}""#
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
            Some(reading)
                if reading.order().is_some_and(|(mark, _)| mark == '-')
                    && reading.has_short_year()
                    && !suggests(name, words::DATES) =>
            {
                Err(format!(
                    r#"text, as it may be a code; for a date, add type="date" and format="{}""#,
                    reading.layout.as_deref().unwrap_or_default()
                ))
            }
            Some(reading) if reading.is_century_in_doubt() => {
                Err("text, as the century of its years is in doubt".into())
            }
            Some(reading) => Ok((
                reading.format.field_type.clone(),
                reading
                    .layout
                    .clone()
                    .map(|layout| ("format", layout))
                    .into_iter()
                    .collect::<Vec<_>>(),
            )),
            None => Err(self.near_miss()),
        }
    }

    fn near_miss(&self) -> String {
        let closest = self
            .readings
            .iter()
            .filter(|trial| trial.misfits * 2 < self.seen)
            .min_by_key(|trial| trial.misfits);
        let Some((reading, (text, place))) =
            closest.and_then(|trial| Some((trial, trial.first_misfit.as_ref()?)))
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

impl FileConventions {
    fn new(sketch: &PipelineDraft, format: Option<Format>, profile: &Profile) -> Self {
        let (mut marks, mut orders) = (Vec::new(), HashMap::<_, BTreeSet<_>>::new());
        for ColumnProfile { evidence, .. } in &profile.columns {
            if let [only] =
                evidence.fitting().filter_map(|reading| reading.format.decimal).collect::<Vec<_>>()
                    [..]
            {
                marks.push(only);
            }
            if let [only] = evidence.layouts()[..]
                && let Some((mark, order)) = only.order()
            {
                orders.entry(mark).or_default().insert(order.into());
            }
        }
        let given = sketch
            .get("decimal")
            .map(|mark| if mark == "," { DecimalMark::Comma } else { DecimalMark::Point });
        Self {
            decimal: given
                .or(marks.first().copied().filter(|first| marks.iter().all(|mark| mark == first))),
            orders,
            has_semicolons: sketch.get("delimiter") == Some(";"),
            has_own_numbers: matches!(
                format,
                Some(Format::Workbook | Format::Json | Format::JsonLines)
            ),
        }
    }
}

pub(super) fn give_types(sketch: &mut PipelineDraft, format: Option<Format>, profile: &Profile) {
    let habits = FileConventions::new(sketch, format, profile);
    let mut columns = profile.columns.iter();
    for table in &mut sketch.tables {
        for (place, column) in (0..table.fields.len()).zip(&mut columns) {
            let field = &mut table.fields[place];
            if field.is_declared {
                give_type(field, column, &habits);
            }
            if field.get("type").is_some_and(|name| !name.starts_with("list"))
                && column.evidence.mixes_currencies()
            {
                let wanted = format!("{}_currency", field.name);
                let name = table.free_name(&wanted);
                table.fields[place].attributes.push(("currency-into", name));
            }
        }
    }
}

fn give_type(field: &mut DraftField, column: &ColumnProfile, habits: &FileConventions) {
    if let Some(own) = &column.own_type {
        field.remark = format!("{}, as in the file", FieldType::describe(own));
        return;
    }
    let (evidence, is_list) = (&column.evidence, field.get("type").is_some());
    match evidence.verdict(&field.name, habits) {
        Ok((field_type, _))
            if is_list
                && (matches!(field_type, FieldType::List(_)) || evidence.mixes_currencies()) => {}
        Ok((field_type, attributes)) => {
            let field_type = if is_list { FieldType::List(field_type.into()) } else { field_type };
            let nulls =
                evidence.placeholders.iter().map(String::as_str).collect::<Vec<_>>().join(",");
            field.attributes.retain(|(name, _)| *name != "type");
            field.attributes.push(("type", field_type.to_string()));
            field.attributes.extend(
                attributes.into_iter().chain((!nulls.is_empty()).then_some(("null", nulls))),
            );
        }
        Err(why) => field.remark = why,
    }
}

#[test]
fn familiar_values_leave_the_same_evidence() {
    let file = std::sync::Arc::new(siftload_core::SourceFile {
        name: "in".into(),
        unit: siftload_core::Unit::Line,
    });
    let all = [
        "7",
        "12",
        "1.5",
        "1.10",
        "1.200",
        "950",
        "20260131",
        "20269999",
        "007",
        "123456789012",
        "2026-01-31",
        "1,5",
        "NA",
        "x",
        "yes",
        "99.95",
    ];
    for seed in 1..2000_usize {
        let (mut full, mut quick, mut seen) =
            (TypeEvidence::default(), TypeEvidence::default(), BTreeSet::new());
        let kinds = [seed, seed / 16, seed / 256].map(|number| all[number % 16]);
        for text in (0..40).map(|row| kinds[if row < 25 { row % 2 } else { (row * seed) % 3 }]) {
            let place = || Location { file: file.clone(), line: 1 };
            full.add(text, place);
            if !quick.add_familiar(text, !seen.insert(text)) {
                quick.add(text, place);
            }
        }
        let habits = FileConventions {
            decimal: None,
            orders: HashMap::new(),
            has_semicolons: false,
            has_own_numbers: false,
        };
        let outcome =
            |evidence: &TypeEvidence| (evidence.verdict("a", &habits), evidence.ends_in_sum());
        assert_eq!(outcome(&quick), outcome(&full), "{kinds:?}");
    }
}
