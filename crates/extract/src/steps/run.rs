//! Takes one record through the steps.

use siftload_core::Quoted;

use super::program::{Condition, Cut, Fill, Locator, Op, Origin, Pass, Predicate, Program};
use super::read::{Reader, cut_out};
use super::{Action, Append, Fault, Kind, Piece, Record, Site, fault};

/// What one step did with one record.
#[derive(Debug, Clone, PartialEq, Eq)]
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
}

/// How some steps ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    Done,
    Break,
    StopRecord,
    StopMapping,
    Skip,
}

pub(super) struct Run<'a> {
    pub reader: Reader<'a>,
    /// Under `strict`, the lines of the record that have been read.
    marks: Vec<bool>,
    pub traces: Option<Vec<Trace>>,
}

/// The record in hand, and its cursor.
struct At<'r, 'a, R: Record<'a>> {
    record: &'r R,
    cursor: R::Cursor,
}

impl<'a> Run<'a> {
    pub fn new(program: &'a Program, input: &'a str, is_traced: bool) -> Self {
        Self {
            reader: Reader::new(program, input, is_traced),
            marks: Vec::new(),
            traces: is_traced.then(Vec::new),
        }
    }

    /// Leaves out the lines that the program ignores.
    pub fn tidy<R: Record<'a>>(&mut self, record: &mut R) -> Result<(), Fault> {
        let (ignored, mut flags, mut cursor) =
            (&self.reader.program.ignored, Vec::new(), record.start());
        while !ignored.is_empty() && !record.is_past_end(cursor) {
            flags.push(ignored.iter().try_fold(false, |any, test| {
                Ok::<_, Fault>(any || self.reader.passes(record, cursor, test)?)
            })?);
            cursor = record.next(cursor);
        }
        record.leave_out(&flags);
        Ok(())
    }

    /// Fills the row that has been started for a record.
    pub fn record<R: Record<'a>>(&mut self, record: &R) -> Result<End, Fault> {
        let (program, mut at) = (self.reader.program, At { record, cursor: record.start() });
        record.fault().map_or(Ok(()), Err)?;
        self.reader.properties.fill(None);
        self.marks.clear();
        let end = self.ops(&mut at, &program.ops)?;
        if end != End::Skip {
            self.reader.gathered.check_complete()?;
        }
        if program.is_strict && end != End::Skip {
            let cursor = std::mem::replace(&mut at.cursor, record.start());
            match &program.boundary {
                Cut::OnChange(from) => self.mark(&at, from),
                Cut::When(test) => self.mark_tested(&at, test, false)?,
                _ => {}
            }
            record.check_marks(&self.marks, (end != End::Done).then_some(cursor))?;
        }
        Ok(end)
    }

    #[inline]
    fn trace(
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
            });
        }
    }

    fn trace_cursor<R: Record<'a>>(&mut self, at: &At<'_, 'a, R>, site: &Site) {
        let outcome = || {
            if at.record.is_past_end(at.cursor) { "at the end of the record" } else { "moved here" }
                .into()
        };
        self.trace(site, || at.record.line(at.cursor), None, outcome);
    }

    fn ops<R: Record<'a>>(&mut self, at: &mut At<'_, 'a, R>, ops: &'a [Op]) -> Result<End, Fault> {
        for op in ops {
            let end = match op {
                Op::Extract { table, append, fills } => {
                    self.extract(at, *table, *append, fills).map(|()| End::Done)?
                }
                Op::Condition(branches) => self.condition(at, branches)?,
                Op::Repeat { each, pass } => {
                    let end = match each {
                        Some(path) => self.visit(at, at.record.nodes(at.cursor, path)?, pass)?,
                        None => self.repeat(at, pass)?,
                    };
                    if end == End::Break { End::Done } else { end }
                }
                Op::Goto(by, site) => {
                    at.cursor = at.record.moved(at.cursor, *by);
                    self.trace_cursor(at, site);
                    End::Done
                }
                Op::Find { test, optional } => self.find(at, test, *optional)?,
                Op::Property(number, from) => {
                    let value = self.take(at, from, false)?;
                    self.trace_value(at, from, value.as_ref(), || "remembered".into());
                    self.reader.properties[*number] = value;
                    End::Done
                }
                Op::Action(action, site) => self.act(at, action, site)?,
            };
            if end != End::Done {
                return Ok(end);
            }
        }
        Ok(End::Done)
    }

    fn condition<R: Record<'a>>(
        &mut self,
        at: &mut At<'_, 'a, R>,
        branches: &'a [(Option<Condition>, Vec<Op>)],
    ) -> Result<End, Fault> {
        for (test, ops) in branches {
            if test.as_ref().map_or(Ok(true), |test| self.test(at, test, true))? {
                return self.ops(at, ops);
            }
        }
        Ok(End::Done)
    }

    /// One pass of a loop. `Break` ends the loop.
    #[inline]
    fn pass<R: Record<'a>>(
        &mut self,
        at: &mut At<'_, 'a, R>,
        pass: &'a Pass,
    ) -> Result<End, Fault> {
        if !pass.before.as_ref().map_or(Ok(true), |test| self.test(at, test, false))? {
            return Ok(End::Break);
        }
        Ok(match (self.ops(at, &pass.ops)?, &pass.after) {
            (End::Done, Some(test)) if self.test(at, test, false)? => End::Break,
            (end, _) => end,
        })
    }

    fn repeat<R: Record<'a>>(
        &mut self,
        at: &mut At<'_, 'a, R>,
        pass: &'a Pass,
    ) -> Result<End, Fault> {
        while !at.record.is_past_end(at.cursor) {
            let start = at.cursor;
            match self.pass(at, pass)? {
                End::Done if at.cursor > start => {}
                End::Done => {
                    return Err(fault(
                        at.record.line(start),
                        "a <repeat> has stopped advancing here; each pass needs a <goto> that moves down",
                    ));
                }
                end => return Ok(end),
            }
        }
        Ok(End::Done)
    }

    fn visit<R: Record<'a>>(
        &mut self,
        at: &At<'_, 'a, R>,
        nodes: Vec<R::Cursor>,
        pass: &'a Pass,
    ) -> Result<End, Fault> {
        for cursor in nodes {
            match self.pass(&mut At { record: at.record, cursor }, pass)? {
                End::Done => {}
                end => return Ok(end),
            }
        }
        Ok(End::Done)
    }

    fn find<R: Record<'a>>(
        &mut self,
        at: &mut At<'_, 'a, R>,
        test: &'a Condition,
        optional: bool,
    ) -> Result<End, Fault> {
        let (record, mut cursor) = (at.record, at.cursor);
        while !record.is_past_end(cursor) {
            if self.reader.passes(record, cursor, test)? {
                // In a PDF the cursor may have been some way above its line.
                at.cursor = record.moved(cursor, super::Move::By(super::Length::Count(0)));
                return self.test(at, test, false).map(|_| End::Done);
            }
            cursor = record.next(cursor);
        }
        self.trace(
            &test.site(),
            || record.line(at.cursor),
            None,
            || "no line passes from here on".into(),
        );
        let reason = || {
            format!(
                "from here to the end of the record, no line passes the <goto>{}",
                test.describe()
            )
        };
        if optional { Ok(End::StopRecord) } else { Err(fault(record.line(at.cursor), reason())) }
    }

    fn act<R: Record<'a>>(
        &mut self,
        at: &At<'_, 'a, R>,
        action: &Action,
        site: &Site,
    ) -> Result<End, Fault> {
        self.trace(site, || at.record.line(at.cursor), None, || "done".into());
        Ok(match action {
            Action::StopRecord => End::StopRecord,
            Action::StopMapping => End::StopMapping,
            Action::SkipRecord => End::Skip,
            Action::Break => End::Break,
            Action::Reject(reason) => {
                return Err(fault(
                    at.record.line(at.cursor),
                    reason.as_deref().unwrap_or("an <action> rejects the record"),
                ));
            }
        })
    }

    /// A branch that is taken is for its lines, whatever its test. A loop's test or a search reads
    /// only the lines in which it has found something.
    #[inline]
    fn test<R: Record<'a>>(
        &mut self,
        at: &At<'_, 'a, R>,
        test: &'a Condition,
        is_branch: bool,
    ) -> Result<bool, Fault> {
        let passes = self.reader.passes(at.record, at.cursor, test)?;
        if self.reader.program.is_strict && (passes || !is_branch) {
            self.mark_tested(at, test, is_branch)?;
        }
        if self.traces.is_some() {
            let from = test.first();
            let value =
                from.and_then(|from| self.reader.value(at.record, at.cursor, from).ok().flatten());
            from.into_iter().for_each(|from| {
                self.trace_value(at, from, value.as_ref(), || {
                    if passes { "passes" } else { "fails" }.into()
                })
            });
        }
        Ok(passes)
    }

    fn mark_tested<R: Record<'a>>(
        &mut self,
        at: &At<'_, 'a, R>,
        test: &'a Condition,
        is_branch: bool,
    ) -> Result<(), Fault> {
        match test {
            Condition::One(from, predicate) => {
                let finds = !matches!(predicate, Predicate::Empty(_));
                if (is_branch || finds) && self.reader.passes(at.record, at.cursor, test)? {
                    self.mark(at, from);
                }
            }
            Condition::Not(part) => match part.first().filter(|_| is_branch) {
                Some(from) => self.mark(at, from),
                None => self.mark_tested(at, part, false)?,
            },
            Condition::All(_) if !self.reader.passes(at.record, at.cursor, test)? => {}
            Condition::All(parts) | Condition::Any(parts) => {
                parts.iter().try_for_each(|part| self.mark_tested(at, part, is_branch))?
            }
        }
        Ok(())
    }

    fn mark<R: Record<'a>>(&mut self, at: &At<'_, 'a, R>, from: &Locator) {
        if let Origin::Input(place) = &from.origin {
            at.record.mark(at.cursor, place, &mut self.marks);
        }
    }

    #[inline]
    fn trace_value<R: Record<'a>>(
        &mut self,
        at: &At<'_, 'a, R>,
        from: &Locator,
        value: Option<&Piece>,
        outcome: impl FnOnce() -> String,
    ) {
        let line = || value.map_or_else(|| at.record.line(at.cursor), |value| value.line);
        self.trace(&from.site, line, value.map(|value| &*value.text), outcome);
    }

    /// Reads a value that is to be kept.
    #[inline]
    fn take<R: Record<'a>>(
        &mut self,
        at: &At<'_, 'a, R>,
        from: &'a Locator,
        is_list: bool,
    ) -> Result<Option<Piece<'a>>, Fault> {
        if let Origin::Input(place) = &from.origin {
            at.record.check_value(at.cursor, place)?;
        }
        let value = if is_list {
            self.reader.list(at.record, at.cursor, from)?
        } else {
            self.reader.value(at.record, at.cursor, from)?
        };
        if let (true, Some(_), Origin::Input(place)) =
            (self.reader.program.is_strict, &value, &from.origin)
        {
            at.record.check_edges(at.cursor, place)?;
            self.mark(at, from);
        }
        Ok(value)
    }

    fn extract<R: Record<'a>>(
        &mut self,
        at: &At<'_, 'a, R>,
        table: usize,
        append: Append,
        fills: &'a [Fill],
    ) -> Result<(), Fault> {
        let line = || at.record.line(at.cursor);
        let (program, mut is_ready) = (self.reader.program, append == Append::No);
        // Text that is appended may be blank, and then needs no row.
        let joins = is_ready && self.reader.gathered.open_row(table, append, &line)?;
        let is_fresh = append == Append::No && !joins;
        for fill in fills {
            if let (true, &[(field, format)]) =
                (is_fresh && !fill.is_list && !fill.splits_lines, &fill.targets[..])
                && let Some((part, line)) = self.reader.quickly(at.record, at.cursor, &fill.from)
                && self.reader.gathered.set_first(field, format, part, line)
            {
                continue;
            }
            let named = |mut error: Fault| {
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
                if let Some(Piece { text, kind: Kind::Error, line }) = &value
                    && !program.fields[field].output.format.nulls.iter().any(|null| null == text)
                {
                    let mut error = fault(
                        *line,
                        format!(
                            "the cell has an error in place of a value; if it means none, set null={}",
                            Quoted(text)
                        ),
                    );
                    error.value = Some(text.to_string());
                    return Err(named(error));
                }
                let join = (fill.continues || joins || append == Append::Next)
                    .then(|| fill.from.join.as_deref().unwrap_or(" "));
                if is_ready {
                    self.reader.gathered.set(field, format, value, join, &line).map_err(named)?;
                }
            }
        }
        Ok(())
    }

    /// The lines of a split.
    fn lines<R: Record<'a>>(
        &mut self,
        at: &At<'_, 'a, R>,
        fill: &'a Fill,
    ) -> Result<Vec<Option<Piece<'a>>>, Fault> {
        self.take(at, &fill.from, true)?;
        self.reader.read(at.record, at.cursor, &fill.from, true)?;
        let mut lines =
            Vec::from_iter(self.reader.pieces.drain(..).map(|piece| cut_out(piece, &fill.from)));
        // Where the height does not fix their places, blank lines take none.
        if !matches!(
            fill.from.origin,
            Origin::Input(super::Place { height: super::Length::Count(1..), .. })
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

impl Condition {
    fn first(&self) -> Option<&Locator> {
        match self {
            Self::One(from, _) => Some(from),
            Self::All(parts) | Self::Any(parts) => parts.first()?.first(),
            Self::Not(part) => part.first(),
        }
    }

    /// What it looks for, to end a message with.
    fn describe(&self) -> String {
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
