//! Collects the text that steps extract, and makes typed, nested columns of it.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, ListArray, UInt8Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::interleave;
use arrow::datatypes::Field;
use arrow::error::ArrowError;
use arrow::util::display::array_value_to_string;
use siftload_core::value::{
    CellSpan, Convention, CurrencyRule, DecimalMark, TextCells, ValueFormat,
};
use siftload_core::{Quoted, Reason, RowError};

use super::{Append, CellText, Program, StepError, StoredType, fault};
use crate::{Absence, FormatEvidence};

/// Offsets into a column have 31 bits.
const MAX_COLUMN_BYTES: usize = 1 << 30;

/// The rows of some records.
pub(super) struct RecordBuilder<'a> {
    program: &'a Program,
    /// Text that cells may lie in without being copied. Spans count on from it into a column's own.
    input: &'a str,
    tables: Vec<TableBuilder>,
    columns: Vec<FieldBuilder>,
    /// Whether the record in hand has run an extract.
    pub has_extracted: bool,
}

#[derive(Default)]
struct TableBuilder {
    /// For each row, its row in the parent table.
    parents: Vec<u32>,
    /// The line of text that waits for the last row to be started.
    waiting: Option<u64>,
    /// The records that lack the member with these rows.
    omitted: Vec<usize>,
}

/// A column's last cell is the last of its text, if it lies there, so it can grow and be taken back.
#[derive(Default)]
struct FieldBuilder {
    text: String,
    spans: Vec<CellSpan>,
    lines: Vec<u64>,
    /// How each cell is read; `None` until a step fills it.
    ways: Vec<Option<(u8, StoredType)>>,
    /// The rows for which a path has found nothing.
    omitted: Vec<usize>,
}

/// The columns of a batch, and what was found in them. Rows are records.
#[derive(Default)]
pub(super) struct TypedColumns {
    pub columns: Vec<ArrayRef>,
    pub errors: Vec<RowError>,
    pub evidence: Vec<FormatEvidence>,
    pub absences: Vec<(usize, Absence)>,
}

impl<'a> RecordBuilder<'a> {
    pub fn new(program: &'a Program, input: &'a str) -> Self {
        let tables = program.tables.iter().map(|_| TableBuilder::default()).collect();
        let columns = program.fields.iter().map(|_| FieldBuilder::default()).collect();
        Self { program, input, tables, columns, has_extracted: false }
    }

    pub fn reserve(&mut self, records: usize) {
        for column in &mut self.columns {
            column.spans.reserve(records);
            column.lines.reserve(records);
            column.ways.reserve(records);
        }
    }

    pub fn records(&self) -> usize {
        self.tables[0].parents.len()
    }

    pub fn start_record(&mut self) {
        self.has_extracted = false;
        self.push_row(0, 0);
    }

    #[inline(always)]
    fn push_row(&mut self, table: usize, parent: usize) {
        self.tables[table].parents.push(parent as u32);
        for &field in &self.program.tables[table].fields {
            let column = &mut self.columns[field];
            column.spans.push(CellSpan::default());
            column.lines.push(0);
            column.ways.push(None);
        }
    }

    /// The last row of a table, if it belongs to the current row of its parent.
    #[inline]
    fn current_row(&self, table: usize) -> Option<usize> {
        let parents = &self.tables[table].parents;
        let parent =
            if table == 0 { 0 } else { self.current_row(self.program.tables[table].parent)? };
        (*parents.last()? as usize == parent).then(|| parents.len() - 1)
    }

    /// Makes ready the row that an extract fills. Returns whether text was waiting in it.
    #[inline(always)]
    pub fn open_row(
        &mut self,
        table: usize,
        append: Append,
        line: &impl Fn() -> u64,
    ) -> Result<bool, StepError> {
        self.has_extracted = true;
        if table == 0 {
            return Ok(false);
        }
        let no_row = |table: usize| {
            fault(
                line(),
                format!(
                    "the detail table {} has no row yet for this to belong to",
                    Quoted(&self.program.tables[table].name)
                ),
            )
        };
        if append == Append::Current {
            return self.current_row(table).map(|_| false).ok_or_else(|| no_row(table));
        }
        let parent = self.program.tables[table].parent;
        let parent = self.current_row(parent).ok_or_else(|| no_row(parent))?;
        let waiting = self.tables[table].waiting.take();
        match waiting {
            Some(line) if self.current_row(table).is_none() => {
                return Err(self.left_waiting(table, line));
            }
            Some(_) => {}
            None => self.push_row(table, parent),
        }
        self.tables[table].waiting = (append == Append::Next).then(|| waiting.unwrap_or_else(line));
        Ok(waiting.is_some())
    }

    fn left_waiting(&self, table: usize, line: u64) -> StepError {
        fault(
            line,
            format!(
                "no row of {} follows for this text to belong to",
                Quoted(&self.program.tables[table].name)
            ),
        )
    }

    /// Fails if text still waits for its row.
    pub fn check_complete(&self) -> Result<(), StepError> {
        let waiting =
            self.tables.iter().enumerate().find_map(|(table, rows)| Some((table, rows.waiting?)));
        waiting.map_or(Ok(()), |(table, line)| Err(self.left_waiting(table, line)))
    }

    /// Fills a cell of the current row. With `join`, one that is filled grows.
    #[inline]
    pub fn set(
        &mut self,
        field: usize,
        format: u8,
        value: Option<CellText>,
        join: Option<&str>,
        line: &impl Fn() -> u64,
    ) -> Result<(), StepError> {
        let column = &mut self.columns[field];
        let row = column.spans.len() - 1;
        if column.ways[row].is_some() && join.is_none() {
            return Err(fault(
                line(),
                Reason::from("it is extracted a second time")
                    .set("continue", r#"for many values use a detail table, or continue="true""#),
            ));
        }
        let Some(CellText { mut text, kind, line }) = value else {
            column.ways[row].get_or_insert((format, StoredType::Text));
            return Ok(());
        };
        let output = &self.program.fields[field].output;
        match kind {
            StoredType::Code if output.data_type.is_numeric() => {
                text.to_mut().retain(|c| c.is_ascii_digit())
            }
            StoredType::Money(code)
                if output.data_type.is_numeric()
                    || output.format.currency == CurrencyRule::Only =>
            {
                text = format!("{text} {}", String::from_utf8_lossy(&code).trim()).into()
            }
            _ => {}
        }
        if column.text.len() + text.len() > MAX_COLUMN_BYTES {
            return Err(fault(
                line,
                "its text is past the limit of 1 GiB for one batch of records",
            ));
        }
        let (span, end) = (&mut column.spans[row], (self.input.len() + column.text.len()) as u32);
        if *span == CellSpan::default() {
            (span.start, column.lines[row], column.ways[row]) = (end, line, Some((format, kind)));
        } else {
            if let Some(lent) = self.input.get(span.start as usize..span.end as usize) {
                column.text.push_str(lent);
                span.start = end;
            }
            column.text.push_str(join.unwrap_or_default());
        }
        column.text.push_str(&text);
        span.end = (self.input.len() + column.text.len()) as u32;
        Ok(())
    }

    /// Fills a field with a part of the input, unless anything about that needs [`set`](Self::set).
    #[inline]
    pub fn set_first(
        &mut self,
        field: usize,
        way: (u8, StoredType),
        part: CellSpan,
        line: u64,
    ) -> bool {
        let column = &mut self.columns[field];
        let row = column.spans.len() - 1;
        if column.ways[row].is_some()
            || (part.start == part.end && self.program.fields[field].table > 0)
        {
            return false;
        }
        let part = if part.start == part.end { CellSpan::default() } else { part };
        (column.spans[row], column.lines[row], column.ways[row]) = (part, line, Some(way));
        true
    }

    /// Notes that the current row does not have a field at all.
    pub fn omit(&mut self, field: usize) {
        let column = &mut self.columns[field];
        column.omitted.push(column.spans.len() - 1);
    }

    /// The same for some detail tables of the record in hand.
    pub fn omit_tables(&mut self, tables: &[usize]) {
        let record = self.records() - 1;
        tables.iter().for_each(|&table| self.tables[table].omitted.push(record));
    }

    fn cells<'c>(&'c self, column: &'c FieldBuilder) -> TextCells<'c> {
        let (text, rewritten) =
            if self.input.is_empty() { (&*column.text, "") } else { (self.input, &*column.text) };
        TextCells { text, rewritten, spans: &column.spans }
    }

    /// What a field has in the current row of its table.
    pub fn current(&self, field: usize) -> Option<CellText<'a>> {
        let (row, column) =
            (self.current_row(self.program.fields[field].table)?, &self.columns[field]);
        let text = self.cells(column).get(column.spans[row]).to_owned();
        Some(CellText { text: text.into(), kind: column.ways[row]?.1, line: column.lines[row] })
    }

    /// Takes back all that the record in hand has extracted.
    pub fn clear_record(&mut self) {
        let mut firsts = vec![self.records() - 1];
        for (table, plan) in self.program.tables.iter().enumerate() {
            let rows = &mut self.tables[table];
            if table > 0 {
                firsts.push(
                    rows.parents.partition_point(|&parent| (parent as usize) < firsts[plan.parent]),
                );
            }
            rows.parents.truncate(firsts[table]);
            rows.waiting = None;
        }
        for (column, field) in self.columns.iter_mut().zip(&self.program.fields) {
            let first = firsts[field.table];
            let gone =
                column.spans.drain(first..).find(|span| span.end as usize > self.input.len());
            column.text.truncate(
                gone.map_or(column.text.len(), |span| span.start as usize - self.input.len()),
            );
            column.lines.truncate(first);
            column.ways.truncate(first);
            column.omitted.truncate(column.omitted.partition_point(|&row| row < first));
        }
        self.start_record();
        // It must not count as a record that has them.
        let program = self.program;
        let fields =
            program.tables[0].fields.iter().filter(|&&field| program.fields[field].absence != 0);
        fields.for_each(|&field| self.omit(field));
        let tables = (0..program.tables.len()).filter(|&table| program.tables[table].absence != 0);
        tables.for_each(|table| self.omit_tables(&[table]));
    }

    /// The records' fields, and then for each detail table its positions and its fields.
    pub fn finish(self, point_may_group: bool) -> Result<TypedColumns, ArrowError> {
        let (program, mut typed) = (self.program, TypedColumns::default());
        let mut offsets: Vec<OffsetBuffer<i32>> = Vec::new();
        for (number, (table, rows)) in program.tables.iter().zip(&self.tables).enumerate() {
            let mut lengths =
                vec![0; if number == 0 { 1 } else { self.tables[table.parent].parents.len() }];
            rows.parents.iter().for_each(|&parent| lengths[parent as usize] += 1);
            offsets.push(OffsetBuffer::from_lengths(lengths.iter().copied()));
            let lineage =
                std::iter::successors(Some(number), |&child| Some(program.tables[child].parent))
                    .take_while(|&successor| successor > 0);
            let nest = |values: ArrayRef| {
                lineage.clone().fold(values, |items, level| {
                    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
                    Arc::new(ListArray::new(field, offsets[level].clone(), items, None))
                })
            };
            let record = |row: usize| {
                lineage.clone().fold(row, |row, level| self.tables[level].parents[row] as usize)
            };
            if number > 0 {
                let omitted = rows.omitted.iter().filter(|&&record| lengths[record] == 0);
                let flags = flagged(lengths.len(), omitted, table.absence);
                typed
                    .absences
                    .extend(flags.map(|flags| (typed.columns.len(), Absence::Some(flags))));
                let positions = lengths.iter().flat_map(|&length| 1..=length as i64);
                typed.columns.push(nest(Arc::new(Int64Array::from_iter_values(positions))));
            }
            for &field in &table.fields {
                let values = self.read(field, point_may_group, &record, &mut typed)?;
                let column = &self.columns[field];
                let omitted =
                    column.omitted.iter().filter(|&&row| column.spans[row] == CellSpan::default());
                let flags = flagged(values.len(), omitted, program.fields[field].absence);
                typed
                    .absences
                    .extend(flags.map(|flags| (typed.columns.len(), Absence::Some(nest(flags)))));
                typed.columns.push(nest(values));
            }
        }
        typed.errors.sort_by_key(|error| (error.row, error.line));
        Ok(typed)
    }

    /// Reads the cells of each way apart from the others, and puts them together again.
    fn read(
        &self,
        field: usize,
        point_may_group: bool,
        record: &dyn Fn(usize) -> usize,
        typed: &mut TypedColumns,
    ) -> Result<ArrayRef, ArrowError> {
        let (column, plan) = (&self.columns[field], &self.program.fields[field]);
        let filled =
            column.ways.iter().zip(&column.spans).filter(|(_, span)| **span != CellSpan::default());
        let mut ways = Vec::new();
        for way in filled.filter_map(|(way, _)| *way) {
            if ways.last() != Some(&way) && !ways.contains(&way) {
                ways.push(way);
            }
        }
        plan.is_seen.fetch_or(!ways.is_empty(), Ordering::Relaxed);
        ways.resize(ways.len().max(1), (0, StoredType::Text));
        let error = |row: usize, reason: Reason| {
            let (span, name) =
                (column.spans[row], self.program.qualified(plan.table, &plan.output.name));
            let error =
                RowError::in_field(record(row), &name, self.cells(column).get(span), reason);
            RowError { line: Some(column.lines[row]), ..error }
        };
        let mut parts = Vec::new();
        for &way @ (format, kind) in &ways {
            let own = |(span, other): (&CellSpan, &Option<_>)| {
                if *other == Some(way) { *span } else { CellSpan::default() }
            };
            let spans = (ways.len() > 1)
                .then(|| column.spans.iter().zip(&column.ways).map(own).collect::<Vec<_>>());
            let mut format =
                ValueFormat { point_may_group, ..plan.formats[usize::from(format)].clone() };
            format.decimal =
                if kind == StoredType::Text { format.decimal } else { Some(DecimalMark::Point) };
            format.percent &= kind == StoredType::Text;
            match kind {
                StoredType::Plain => (format.pattern, format.implied) = (None, 0),
                StoredType::Serial(epoch) => format.serial_epoch = Some(epoch.into()),
                _ => {}
            }
            let read = format.read(TextCells {
                spans: spans.as_ref().unwrap_or(&column.spans),
                ..self.cells(column)
            });
            typed
                .errors
                .extend(read.faults.iter().map(|fault| error(fault.row, fault.reason.clone())));
            let evidence = read.evidence.iter().filter(|(shown, _)| {
                kind == StoredType::Text || matches!(shown, Convention::Currency(_))
            });
            typed.evidence.extend(evidence.map(|(convention, row)| FormatEvidence {
                slot: field,
                convention,
                error: error(row, "".into()),
            }));
            parts.push(read.values);
        }
        let values = match &parts[..] {
            [only] => only.clone(),
            _ => {
                let part_of = |way: &Option<_>| {
                    ways.iter().position(|known| Some(*known) == *way).unwrap_or(0)
                };
                let order: Vec<_> = column.ways.iter().map(part_of).zip(0..).collect();
                interleave(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &order)?
            }
        };
        plan.output.filled(values)
    }
}

/// Flags for so many rows, unless there are some and none of them is omitted.
fn flagged<'a>(
    rows: usize,
    omitted: impl Iterator<Item = &'a usize>,
    flags: u8,
) -> Option<ArrayRef> {
    let mut omitted = omitted.peekable();
    if flags == 0 || (rows > 0 && omitted.peek().is_none()) {
        return None;
    }
    let mut all = vec![0; rows];
    omitted.for_each(|&row| all[row] = flags);
    Some(Arc::new(UInt8Array::from(all)))
}

/// The first list of an array, as the text of a list.
pub(super) fn list_text(lists: &ArrayRef) -> Option<String> {
    let items = lists.as_list::<i32>().iter().next()??;
    let texts = (0..items.len()).map(|item| array_value_to_string(&items, item).ok());
    Some(serde_json::Value::from_iter(texts).to_string())
}
