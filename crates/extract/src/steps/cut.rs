//! Groups a file's units into records, and those into chunks that any thread can run.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use siftload_core::{Batch, Location, Origins, RawRecords, RowError, SourceFile, reason};

use super::program::RecordBoundary;
use super::run::{Interpreter, StepsEnd};
use super::{Program, Record, StepError, UnitList, Units, WholeUnit};
use crate::limits::MAX_RECORD_BYTES;
use crate::{ExtractError, ParsedChunk};

/// A chunk's text and its columns then fit a core's cache.
const CHUNK_BYTES: usize = 256 << 10;

/// A record takes room for each field, even one that it lacks.
const CHUNK_CELLS: usize = 1 << 19;

impl Program {
    pub fn most_records(&self, wanted: usize) -> usize {
        wanted.min(CHUNK_CELLS / self.fields.len().max(1)).max(1)
    }

    /// Whether each unit is a record, whatever becomes of the others.
    pub fn has_independent_units(&self) -> bool {
        matches!(self.boundary, RecordBoundary::Each) && !self.stops_mapping
    }
}

impl<T: WholeUnit> UnitList<T> {
    /// Whether a chunk would take more.
    pub fn is_short(&self) -> bool {
        self.bytes() < CHUNK_BYTES
    }
}

/// Whole records of one file.
pub(crate) trait RecordChunk: Send {
    /// Also returns whether a record has ended the file.
    fn run(
        self: Box<Self>,
        point_may_group: bool,
        is_traced: bool,
    ) -> Result<(ParsedChunk, bool), ExtractError>;
}

struct StepChunk<'a, U> {
    program: &'a Program,
    file: Arc<SourceFile>,
    units: Arc<U>,
    records: Vec<Range<usize>>,
}

/// Reads more units, and returns whether there may be more still.
type UnitReader<'a, U> = Box<dyn FnMut(&mut U) -> Result<bool, ExtractError> + Send + 'a>;

pub(crate) struct RecordChunker<'a, U> {
    program: &'a Program,
    file: Arc<SourceFile>,
    most_records: usize,
    /// `None` once the file has ended.
    fill: Option<UnitReader<'a, U>>,
    units: U,
    /// The units that have been looked at, and the first of each record among them.
    seen: usize,
    starts: Vec<usize>,
    /// The units of the open record that count, and the last value of an `on-change`.
    counted: usize,
    last_value: Option<String>,
    ready: VecDeque<Result<Box<dyn RecordChunk + 'a>, ExtractError>>,
}

impl<'a, U: Units + 'a> RecordChunker<'a, U> {
    pub fn new(
        program: &'a Program,
        file: &Arc<SourceFile>,
        most_records: usize,
        units: U,
        fill: impl FnMut(&mut U) -> Result<bool, ExtractError> + Send + 'a,
    ) -> Self {
        let most_records = program.most_records(most_records);
        let (file, fill) = (file.clone(), Some(Box::new(fill) as UnitReader<U>));
        let (seen, starts, counted, last_value, ready) = Default::default();
        Self { program, file, most_records, fill, units, seen, starts, counted, last_value, ready }
    }

    fn find_starts(&mut self) -> Result<(), StepError> {
        let (program, mut run) =
            (self.program, Interpreter::new(self.program, self.units.text(), false));
        for unit in self.seen..self.units.len() {
            let mut record = self.units.record(unit..unit + 1);
            let is_hit = match &program.boundary {
                RecordBoundary::Each => true,
                // A unit that is left out whole neither counts nor starts a record.
                _ if run.tidy(&mut record).map(|()| record.is_past_end(record.start()))? => false,
                RecordBoundary::Count(count) => {
                    self.counted += 1;
                    (self.counted - 1).is_multiple_of(*count)
                }
                RecordBoundary::OnChange(from) => {
                    let value = run.reader.value(&record, record.start(), from)?;
                    let text = value
                        .as_ref()
                        .map(|value| value.text.trim())
                        .filter(|text| !text.is_empty());
                    let is_change = text.is_some() && text != self.last_value.as_deref();
                    if is_change {
                        self.last_value = text.map(Into::into);
                    }
                    is_change
                }
                RecordBoundary::When(test) => run.reader.passes(&record, record.start(), test)?,
            };
            self.starts.extend((is_hit || self.starts.is_empty()).then_some(unit));
            self.seen = unit + 1;
        }
        Ok(())
    }

    fn advance(&mut self) {
        let Some(fill) = &mut self.fill else { return };
        let filled = fill(&mut self.units);
        let found = self.find_starts().map_err(|fault| {
            ExtractError::at(
                Location { file: self.file.clone(), line: fault.line.unwrap_or(1) },
                fault.reason,
            )
        });
        let outcome = found.and(filled);
        // The last record is open as long as a further unit could belong to it.
        let is_closed =
            matches!(outcome, Ok(false)) || matches!(self.program.boundary, RecordBoundary::Each);
        let end = if is_closed { self.seen } else { self.starts.last().copied().unwrap_or(0) };
        let is_due = !matches!(outcome, Ok(true)) || self.units.bytes() >= CHUNK_BYTES;
        if is_due && end > 0 {
            self.emit(end);
        }
        let outcome = outcome.and_then(|has_more| match self.units.bytes() > MAX_RECORD_BYTES {
            true => Err(self.too_large()),
            false => Ok(has_more),
        });
        if !matches!(outcome, Ok(true)) {
            self.fill = None;
            self.ready.extend(outcome.err().map(Err));
        }
    }

    fn too_large(&self) -> ExtractError {
        let limit = MAX_RECORD_BYTES >> 20;
        ExtractError::file(
            &self.file,
            reason!("a record is larger than the limit of {limit} MiB")
                .set("unit", r#"check the <boundary>, or for text try unit="line""#),
        )
    }

    fn emit(&mut self, end: usize) {
        let rest = self.units.split_off(end);
        let units = Arc::new(std::mem::replace(&mut self.units, rest));
        let open = self.starts.pop_if(|last| *last == end).map(|_| 0);
        let starts = std::mem::replace(&mut self.starts, open.into_iter().collect::<Vec<_>>());
        self.seen -= end;
        let records: Vec<_> = starts
            .iter()
            .zip(starts.iter().skip(1).chain([&end]))
            .map(|(&start, &end)| start..end)
            .collect();
        self.ready.extend(records.chunks(self.most_records).map(|records| {
            let chunk = StepChunk {
                program: self.program,
                file: self.file.clone(),
                units: units.clone(),
                records: records.into(),
            };
            Ok(Box::new(chunk) as Box<dyn RecordChunk>)
        }));
    }
}

impl<'a, U: Units + 'a> Iterator for RecordChunker<'a, U> {
    type Item = Result<Box<dyn RecordChunk + 'a>, ExtractError>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() && self.fill.is_some() {
            self.advance();
        }
        self.ready.pop_front()
    }
}

impl<U: Units> RecordChunk for StepChunk<'_, U> {
    fn run(
        self: Box<Self>,
        point_may_group: bool,
        is_traced: bool,
    ) -> Result<(ParsedChunk, bool), ExtractError> {
        StepRun {
            program: self.program,
            file: &self.file,
            units: &*self.units,
            text: self.units.text(),
        }
        .run(&self.records, point_may_group, is_traced)
    }
}

/// Runs units that are a record each, and that [read quickly](Record::read_quickly) from `text`.
pub(crate) fn run_each(
    program: &Program,
    file: &Arc<SourceFile>,
    units: &impl Units,
    text: &str,
    is_traced: bool,
) -> Result<(ParsedChunk, bool), ExtractError> {
    let records: Vec<_> = (0..units.len()).map(|unit| unit..unit + 1).collect();
    StepRun { program, file, units, text }.run(&records, false, is_traced)
}

struct StepRun<'a, U> {
    program: &'a Program,
    file: &'a Arc<SourceFile>,
    units: &'a U,
    text: &'a str,
}

impl<U: Units> StepRun<'_, U> {
    fn run(
        &self,
        records: &[Range<usize>],
        point_may_group: bool,
        is_traced: bool,
    ) -> Result<(ParsedChunk, bool), ExtractError> {
        let mut run = Interpreter::new(self.program, self.text, is_traced);
        run.reader.gathered.reserve(records.len());
        let share = self.text.len() / self.units.len().max(1)
            * records.iter().map(Range::len).sum::<usize>()
            * 9
            / 8;
        let (mut lines, mut raw, mut spans) =
            (Vec::new(), String::with_capacity(share), Vec::new());
        let (mut kept, mut errors, mut pages, mut ends_file) =
            (Vec::new(), Vec::new(), Vec::new(), false);
        for units in records {
            let mut record = self.units.record(units.clone());
            let tidied = run.tidy(&mut record);
            if record.is_blank() {
                continue;
            }
            run.reader.gathered.start_record();
            let end = tidied.and_then(|()| run.record(&record));
            let is_kept = end.as_ref().is_ok_and(|end| *end != StepsEnd::Skip)
                && run.reader.gathered.has_extracted;
            if !is_kept {
                run.reader.gathered.clear_record();
            }
            ends_file = matches!(end, Ok(StepsEnd::StopMapping));
            kept.push(is_kept || end.is_err());
            errors.extend(end.err().map(|error| RowError { row: lines.len(), ..*error }));
            lines.push(record.line(record.start()));
            pages.extend(record.page(record.start()));
            let start = raw.len() as u32;
            self.units.write_raw(units.clone(), &mut raw);
            spans.push(start..raw.len() as u32);
            if ends_file {
                break;
            }
        }
        let typed = run
            .reader
            .gathered
            .finish(point_may_group)
            .map_err(|error| ExtractError::file(self.file, error.to_string()))?;
        let mut batch = Batch::new(
            typed.columns,
            Origins { file: self.file.clone(), lines, raw: RawRecords::Text(raw.into(), spans) },
        );
        batch.keep(&BooleanBuffer::from(kept));
        let unread = errors.iter().map(|error: &RowError| error.row).collect();
        batch.reject(errors.into_iter().chain(typed.errors));
        Ok((
            ParsedChunk {
                batch,
                evidence: typed.evidence,
                absences: typed.absences,
                pages,
                traces: run.traces.unwrap_or_default(),
                unread,
            },
            ends_file,
        ))
    }
}
