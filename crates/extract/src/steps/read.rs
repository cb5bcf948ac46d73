//! Reads locations and evaluates tests.

use std::borrow::Cow;

use siftload_core::value::{CellSpan, DecimalMark, Moment, Number, ValueFormat};
use siftload_core::{Quoted, reason};

use super::gather::RecordBuilder;
use super::program::{ComparisonBound, Condition, Locator, Predicate, Program, ValueOrigin};
use super::{CellText, Record, StepError, StoredType, fault};

/// What a location can see besides its record.
pub(super) struct LocationReader<'a> {
    pub program: &'a Program,
    pub gathered: RecordBuilder<'a>,
    pub properties: Vec<Option<CellText<'a>>>,
    /// Room for the pieces of one location.
    pub pieces: Vec<CellText<'a>>,
    /// The units' text, if nothing needs to know what is read, and so short cuts may be taken.
    input: &'a str,
}

impl<'a> LocationReader<'a> {
    pub fn new(program: &'a Program, input: &'a str, is_traced: bool) -> Self {
        let input = if is_traced || program.is_strict { "" } else { input };
        Self {
            program,
            gathered: RecordBuilder::new(program, input),
            properties: vec![None; program.properties],
            pieces: Vec::new(),
            input,
        }
    }

    /// The text at a location and its line, if that is simple.
    #[inline]
    pub fn quickly<R: Record<'a>>(
        &self,
        record: &R,
        at: R::Cursor,
        from: &Locator,
    ) -> Option<(CellSpan, u64, StoredType)> {
        match &from.origin {
            ValueOrigin::Input(place) if !self.input.is_empty() && from.pattern.is_none() => {
                record.read_quickly(at, place)
            }
            _ => None,
        }
    }

    /// Puts the text at a location in [`pieces`](Self::pieces).
    #[inline]
    pub fn read<R: Record<'a>>(
        &mut self,
        record: &R,
        at: R::Cursor,
        from: &'a Locator,
        as_items: bool,
    ) -> Result<(), StepError> {
        self.pieces.clear();
        match &from.origin {
            ValueOrigin::Input(place) => record.read(at, place, as_items, &mut self.pieces)?,
            ValueOrigin::Line | ValueOrigin::Page => {
                let line = record.line(at);
                let number = if matches!(from.origin, ValueOrigin::Line) {
                    Some(line)
                } else {
                    record.page(at)
                };
                let piece = |number: u64| CellText {
                    text: number.to_string().into(),
                    kind: StoredType::Plain,
                    line,
                };
                self.pieces.extend(number.map(piece))
            }
            ValueOrigin::Property(number) => self.pieces.extend(self.properties[*number].clone()),
            ValueOrigin::Field(field) => self.pieces.extend(self.gathered.current(*field)),
            ValueOrigin::Constant(text, kind) => {
                self.pieces.push(CellText { text: text.into(), kind: *kind, line: record.line(at) })
            }
        }
        Ok(())
    }

    /// The value at a location; `None` is null.
    #[inline]
    pub fn value<R: Record<'a>>(
        &mut self,
        record: &R,
        at: R::Cursor,
        from: &'a Locator,
    ) -> Result<Option<CellText<'a>>, StepError> {
        self.read(record, at, from, from.join.is_some())?;
        let whole = if self.pieces.len() > 1 {
            self.joined(from.join.as_deref().or(R::JOIN))?
        } else {
            self.pieces.pop()
        };
        Ok(whole.and_then(|piece| cut_out(piece, from)))
    }

    fn joined(&mut self, join: Option<&str>) -> Result<Option<CellText<'a>>, StepError> {
        let Some(join) = join else {
            let reason = reason!("the path finds {} values", self.pieces.len())
                .set("join", r#"set join="…" or a list type, or visit them with <repeat each>"#);
            return Err(fault(self.pieces[0].line, reason));
        };
        let is_filled = |piece: &CellText| !piece.text.is_empty();
        let (Some(first), Some(last)) =
            (self.pieces.iter().position(is_filled), self.pieces.iter().rposition(is_filled))
        else {
            return Ok(None);
        };
        // Between paragraphs a blank line says something; between commas it does not.
        let texts =
            self.pieces[first..=last].iter().filter(|piece| join == "\n" || is_filled(piece));
        let text = texts.map(|piece| &*piece.text).collect::<Vec<_>>().join(join);
        let kind = if first == last { self.pieces[first].kind } else { StoredType::Text };
        Ok(Some(CellText { text: text.into(), kind, line: self.pieces[first].line }))
    }

    /// The pieces at a location as the text of a list. One that is such a text already stays.
    pub fn list<R: Record<'a>>(
        &mut self,
        record: &R,
        at: R::Cursor,
        from: &'a Locator,
    ) -> Result<Option<CellText<'a>>, StepError> {
        self.read(record, at, from, false)?;
        let is_list = |piece: &CellText| {
            piece.text.trim().starts_with('[') && piece.text.trim_end().ends_with(']')
        };
        let is_one_cell = R::JOIN == Some("") || !matches!(from.origin, ValueOrigin::Input(_));
        if let [only] = &self.pieces[..]
            && from.pattern.is_none()
            && (is_list(only) || is_one_cell)
        {
            return Ok(self.pieces.pop().filter(|piece| !piece.text.is_empty()));
        }
        self.read(record, at, from, true)?;
        let items: Vec<_> =
            self.pieces.drain(..).filter_map(|piece| cut_out(piece, from)).collect();
        let kind = if items.iter().all(|item| item.kind == StoredType::Number) {
            StoredType::Number
        } else {
            StoredType::Text
        };
        let spell = |item: &CellText| match item.kind {
            StoredType::Number => item.text.to_string(),
            _ => serde_json::Value::from(&*item.text).to_string(),
        };
        let text = format!("[{}]", items.iter().map(spell).collect::<Vec<_>>().join(","));
        Ok(items.first().map(|first| CellText { text: text.into(), kind, line: first.line }))
    }

    pub fn passes<R: Record<'a>>(
        &mut self,
        record: &R,
        at: R::Cursor,
        test: &'a Condition,
    ) -> Result<bool, StepError> {
        let (parts, decisive) = match test {
            Condition::One(from, predicate) if R::JOIN.is_none() && from.join.is_none() => {
                return self.any_passes(record, at, from, predicate);
            }
            Condition::One(from, predicate) => {
                let value = match self.quickly(record, at, from).filter(|_| R::JOIN.is_some()).map(
                    |(part, line, _)| (&self.input[part.start as usize..part.end as usize], line),
                ) {
                    Some((text, _)) if let Predicate::Empty(is_empty) = predicate => {
                        return Ok(text.is_empty() == *is_empty);
                    }
                    Some(("", _)) => None,
                    Some((text, line)) => {
                        Some(CellText { text: text.into(), kind: StoredType::Text, line })
                    }
                    None => self.value(record, at, from)?,
                };
                return predicate.holds(value.as_ref(), &self.program.numbers);
            }
            Condition::Not(part) => return Ok(!self.passes(record, at, part)?),
            Condition::All(parts) => (parts, false),
            Condition::Any(parts) => (parts, true),
        };
        for part in parts {
            if self.passes(record, at, part)? == decisive {
                return Ok(decisive);
            }
        }
        Ok(!decisive)
    }

    /// Of several nodes any may pass, as in XPath.
    fn any_passes<R: Record<'a>>(
        &mut self,
        record: &R,
        at: R::Cursor,
        from: &'a Locator,
        predicate: &Predicate,
    ) -> Result<bool, StepError> {
        self.read(record, at, from, true)?;
        let values = self.pieces.drain(..).filter_map(|piece| cut_out(piece, from));
        let mut values = values.filter(|value| !value.text.trim().is_empty()).peekable();
        if values.peek().is_none() {
            return predicate.holds(None, &self.program.numbers);
        }
        values.try_fold(false, |any, value| {
            Ok(any || predicate.holds(Some(&value), &self.program.numbers)?)
        })
    }
}

/// Applies a location's pattern, and makes a null of what is empty.
#[inline]
pub(super) fn cut_out<'a>(mut piece: CellText<'a>, from: &Locator) -> Option<CellText<'a>> {
    if let Some(pattern) = from.pattern.as_ref().filter(|_| piece.kind != StoredType::Error) {
        let groups = pattern.captures(&piece.text)?;
        // With alternatives, each may have a group of its own.
        let found = groups.iter().skip(usize::from(groups.len() > 1)).flatten().next()?.range();
        let keeps_spaces = matches!(&from.origin, ValueOrigin::Input(place) if place.keeps_spaces);
        let trim: fn(&str) -> &str = if keeps_spaces { |text| text } else { str::trim };
        piece.text = match &piece.text {
            Cow::Borrowed(text) => trim(&text[found]).into(),
            Cow::Owned(text) => trim(&text[found]).to_owned().into(),
        };
    }
    Some(piece).filter(|piece| !piece.text.is_empty())
}

impl Predicate {
    #[inline]
    fn holds(&self, value: Option<&CellText>, numbers: &ValueFormat) -> Result<bool, StepError> {
        let text = value.map_or("", |value| value.text.trim());
        Ok(match self {
            Self::Equals(wanted) => text == wanted,
            Self::Contains(wanted) => text.contains(wanted),
            Self::Matches(pattern) => pattern.is_match(text),
            Self::Empty(is_empty) => text.is_empty() == *is_empty,
            Self::Compares(wanted, bound) => match value {
                Some(value) if value.kind == StoredType::Error => {
                    return Err(fault(
                        value.line,
                        format!("a test cannot compare the error {} in a cell", Quoted(text)),
                    ));
                }
                Some(value) => bound.compare(text, value, numbers)? == Some(*wanted),
                None => false,
            },
        })
    }
}

impl ComparisonBound {
    /// `None` for text of another kind. Text that could be of this kind in two ways is an error.
    fn compare(
        self,
        text: &str,
        value: &CellText,
        numbers: &ValueFormat,
    ) -> Result<Option<std::cmp::Ordering>, StepError> {
        let with = |mark| ValueFormat { decimal: Some(mark), ..numbers.clone() };
        let format =
            if value.kind == StoredType::Text { numbers.clone() } else { with(DecimalMark::Point) };
        let outcome = match self {
            Self::Number(bound) => {
                Number::read(text, &format).map(|number| number.to_f64().partial_cmp(&bound))
            }
            Self::Moment(bound) => Moment::read(text, &format)
                .and_then(|moment| Ok(Some(moment.micros(&format)?.cmp(&bound)))),
        };
        outcome.or_else(|reason| {
            let is_in_doubt =
                reason.sets("format") || (format.decimal.is_none() && reason.sets("decimal"));
            let has_digits = text.starts_with(|c: char| !c.is_alphabetic())
                && text.contains(|c: char| c.is_ascii_digit());
            if is_in_doubt && has_digits {
                Err(fault(
                    value.line,
                    reason
                        .reworded(|cause| format!("{} cannot be compared: {cause}", Quoted(text))),
                ))
            } else {
                Ok(None)
            }
        })
    }
}
