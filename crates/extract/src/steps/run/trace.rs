//! What the steps did, for a person who is writing them.

use super::super::program::{Condition, Locator, Predicate, ValueOrigin};
use super::super::{CellText, Record, Site};
use super::{Interpreter, RecordCursor};
use siftload_core::Quoted;

impl<'a> Interpreter<'a> {
    #[inline]
    pub(super) fn trace(
        &mut self,
        site: &Site,
        line: impl FnOnce() -> u64,
        text: Option<&str>,
        outcome: impl FnOnce() -> String,
    ) {
        if let Some(traces) = &mut self.traces {
            let record = self.reader.gathered.records() - 1;
            traces.push(Trace {
                record,
                site: site.clone(),
                line: line(),
                text: text.map(Into::into),
                outcome: outcome(),
                areas: Vec::new(),
            });
        }
    }

    pub(super) fn trace_cursor<R: Record<'a>>(
        &mut self,
        at: &RecordCursor<'_, 'a, R>,
        site: &Site,
    ) {
        let outcome = || {
            if at.record.is_past_end(at.cursor) { "at the end of the record" } else { "moved here" }
                .into()
        };
        self.trace(site, || at.record.line(at.cursor), None, outcome);
    }

    #[inline]
    pub(super) fn trace_value<R: Record<'a>>(
        &mut self,
        at: &RecordCursor<'_, 'a, R>,
        from: &Locator,
        value: Option<&CellText>,
        outcome: impl FnOnce() -> String,
    ) {
        let line = || value.map_or_else(|| at.record.line(at.cursor), |value| value.line);
        self.trace(&from.site, line, value.map(|value| &*value.text), outcome);
        if let (Some(trace), ValueOrigin::Input(place)) =
            (self.traces.as_mut().and_then(|traces| traces.last_mut()), &from.origin)
        {
            trace.areas = at.record.areas(at.cursor, place, from.pattern.as_ref());
        }
    }
}

/// What one step did with one record.
#[derive(Debug, Clone, PartialEq)]
pub struct Trace {
    /// The record's row in its batch.
    pub record: usize,
    /// The step, the field or the test.
    pub site: Site,
    /// The line, row or page of the input.
    pub line: u64,
    /// The text that it used.
    pub text: Option<String>,
    /// What came of it.
    pub outcome: String,
    /// In text or a PDF, where it has read: one for each line.
    pub areas: Vec<PageArea>,
}

/// A part of a page, measured as [`find_tables`](crate::find_tables) measures it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct PageArea {
    /// From 1.
    pub page: u64,
    /// Where on that it lies.
    pub bounds: siftload_layout::Rect,
}

impl Condition {
    pub(super) fn first(&self) -> Option<&Locator> {
        match self {
            Self::One(from, _) => Some(from),
            Self::All(parts) | Self::Any(parts) => parts.first()?.first(),
            Self::Not(part) => part.first(),
        }
    }

    /// What it looks for, to end a message with.
    pub(super) fn describe(&self) -> String {
        match self {
            Self::One(_, Predicate::Equals(text) | Predicate::Contains(text)) => {
                format!(" for {}", Quoted(text))
            }
            Self::One(_, Predicate::Matches(pattern)) => {
                format!(" for {}", Quoted(pattern.as_str()))
            }
            _ => String::new(),
        }
    }
}
