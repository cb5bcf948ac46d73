//! Reads the values that an extract keeps.

use super::super::program::{FillOp, Locator, ValueOrigin};
use super::super::read::cut_out;
use super::super::{Append, CellText, Record, StepError, StoredType, UNCALCULATED, fault};
use super::super::{Length, RecordPosition, TableQuery, TableSearch};
use super::{Interpreter, RecordCursor};
use siftload_core::{ErrorKind, Quoted, Reason};

impl<'a> Interpreter<'a> {
    /// Reads a value that is to be kept.
    #[inline]
    pub(super) fn take<R: Record<'a>>(
        &mut self,
        at: &RecordCursor<'_, 'a, R>,
        from: &'a Locator,
        is_list: bool,
    ) -> Result<Option<CellText<'a>>, StepError> {
        let value = if is_list {
            self.reader.list(at.record, at.cursor, from)?
        } else {
            self.reader.value(at.record, at.cursor, from)?
        };
        if let ValueOrigin::Input(place) = &from.origin {
            let text = value.as_ref().filter(|_| !is_list).map(|value| &*value.text);
            at.record.check_value(at.cursor, place, text)?;
        }
        if let (true, Some(_), ValueOrigin::Input(place)) =
            (self.reader.program.is_strict, &value, &from.origin)
        {
            at.record.check_edges(at.cursor, place)?;
            self.mark(at, from);
        }
        Ok(value)
    }

    pub(super) fn extract<R: Record<'a>>(
        &mut self,
        at: &RecordCursor<'_, 'a, R>,
        table: usize,
        append: Append,
        fills: &'a [FillOp],
    ) -> Result<(), StepError> {
        let line = || at.record.line(at.cursor);
        let (program, mut is_ready) = (self.reader.program, append == Append::No);
        // Text that is appended may be blank, and then needs no row.
        let joins = is_ready && self.reader.gathered.open_row(table, append, &line)?;
        let is_fresh = append == Append::No && !joins;
        for fill in fills {
            if let (true, &[(field, format)]) =
                (is_fresh && !fill.is_list && !fill.splits_lines, &fill.targets[..])
                && let Some((part, line, kind)) =
                    self.reader.quickly(at.record, at.cursor, &fill.from)
                && self.reader.gathered.set_first(field, (format, kind), part, line)
            {
                continue;
            }
            let named = |mut error: StepError| {
                let field = &program.fields[fill.targets[0].0];
                error
                    .field
                    .get_or_insert_with(|| program.qualified(field.table, &field.output.name));
                error
            };
            let mut values =
                if fill.splits_lines { self.lines(at, fill).map_err(named)? } else { Vec::new() };
            for (place, &(field, format)) in fill.targets.iter().enumerate() {
                let value = match values.get_mut(place) {
                    Some(value) => value.take(),
                    None if fill.splits_lines => None,
                    None => self.take(at, &fill.from, fill.is_list).map_err(named)?,
                };
                self.trace_value(at, &fill.from, value.as_ref(), || {
                    program.qualified(table, &program.fields[field].output.name)
                });
                if !is_ready && (value.is_some() || table == 0) {
                    self.reader.gathered.open_row(table, append, &line).map_err(named)?;
                    is_ready = true;
                }
                if let Some(CellText { text, kind: StoredType::Error, line }) = &value
                    && !program.fields[field].output.format.nulls.iter().any(|null| null == text)
                {
                    let mut error = fault(
                        *line,
                        Reason::from(match &**text {
UNCALCULATED => "the formula has never been calculated, so the workbook must be saved by a spreadsheet first",
_ => "the cell has an error in place of a value",
})
                            .set("null", format!("if it means none, set null={}", Quoted(text))),
                    );
                    (error.value, error.reason.kind) =
                        (Some(text.to_string()), ErrorKind::BadValue);
                    return Err(named(error));
                }
                let join = (fill.continues || joins || append == Append::Next)
                    .then(|| fill.from.join.as_deref().unwrap_or(" "));
                if is_ready {
                    if let (None, ValueOrigin::Input(place)) = (&value, &fill.from.origin)
                        && program.fields[field].absence != 0
                        && at.record.lacks(at.cursor, &place.path)
                    {
                        self.reader.gathered.omit(field);
                    }
                    self.reader.gathered.set(field, format, value, join, &line).map_err(named)?;
                }
            }
        }
        Ok(())
    }

    /// Extracts each row of a table, and moves the cursor past them.
    pub(super) fn table<R: Record<'a>>(
        &mut self,
        at: &mut RecordCursor<'_, 'a, R>,
        query: &TableQuery,
        table: usize,
        fills: &'a [FillOp],
    ) -> Result<(), StepError> {
        match at.record.table(at.cursor, query, &mut self.marks)? {
            TableSearch::Found(rows, end) => {
                self.reader.gathered.has_extracted = true;
                for record in &rows {
                    self.extract(&RecordCursor { record, cursor: () }, table, Append::No, fills)?;
                }
                at.cursor = end;
                self.trace_cursor(at, &query.site);
            }
            TableSearch::Others(_) if query.is_optional => self.trace(
                &query.site,
                || at.record.line(at.cursor),
                None,
                || "no such table".into(),
            ),
            TableSearch::Others(headers) => {
                return Err(fault(at.record.line(at.cursor), query.not_among(&headers)));
            }
        }
        Ok(())
    }

    /// The lines of a split.
    fn lines<R: Record<'a>>(
        &mut self,
        at: &RecordCursor<'_, 'a, R>,
        fill: &'a FillOp,
    ) -> Result<Vec<Option<CellText<'a>>>, StepError> {
        self.take(at, &fill.from, true)?;
        self.reader.read(at.record, at.cursor, &fill.from, true)?;
        let mut lines: Vec<_> =
            self.reader.pieces.drain(..).map(|piece| cut_out(piece, &fill.from)).collect();
        // Where the height does not fix their places, blank lines take none.
        if !matches!(
            fill.from.origin,
            ValueOrigin::Input(RecordPosition { height: Length::Count(1..), .. })
        ) {
            lines.retain(Option::is_some);
        }
        match lines.get(fill.targets.len()) {
            Some(_) => Err(fault(
                at.record.line(at.cursor),
                "it has more lines than when the source was opened",
            )),
            None => Ok(lines),
        }
    }
}
