//! Takes one record through the steps.

mod fill;

mod trace;

pub use self::trace::{PageArea, Trace};
use siftload_core::Reason;

use super::program::{
    Condition, Locator, LoopBody, Op, Predicate, Program, RecordBoundary, ValueOrigin,
};
use super::read::LocationReader;
use super::{Record, Site, StepAction, StepError, fault};

/// How some steps ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum StepsEnd {
    Done,
    Break,
    StopRecord,
    StopMapping,
    Skip,
}

pub(super) struct Interpreter<'a> {
    pub reader: LocationReader<'a>,
    /// Under `strict`, the lines of the record that have been read.
    marks: Vec<bool>,
    pub traces: Option<Vec<Trace>>,
}

/// The record in hand, and its cursor.
struct RecordCursor<'r, 'a, R: Record<'a>> {
    record: &'r R,
    cursor: R::Cursor,
}

impl<'a> Interpreter<'a> {
    pub fn new(program: &'a Program, input: &'a str, is_traced: bool) -> Self {
        Self {
            reader: LocationReader::new(program, input, is_traced),
            marks: Vec::new(),
            traces: is_traced.then(Vec::new),
        }
    }

    /// Leaves out the lines that the program ignores.
    pub fn tidy<R: Record<'a>>(&mut self, record: &mut R) -> Result<(), StepError> {
        let (ignored, mut flags, mut cursor) =
            (&self.reader.program.ignored, Vec::new(), record.start());
        while !ignored.is_empty() && !record.is_past_end(cursor) {
            flags.push(ignored.iter().try_fold(false, |any, test| {
                Ok::<_, StepError>(any || self.reader.passes(record, cursor, test)?)
            })?);
            cursor = record.next(cursor);
        }
        record.leave_out(&flags);
        Ok(())
    }

    /// Fills the row that has been started for a record.
    pub fn record<R: Record<'a>>(&mut self, record: &R) -> Result<StepsEnd, StepError> {
        let (program, mut at) =
            (self.reader.program, RecordCursor { record, cursor: record.start() });
        record.fault().map_or(Ok(()), Err)?;
        self.reader.properties.fill(None);
        self.marks.clear();
        let end = self.ops(&mut at, &program.ops)?;
        if end != StepsEnd::Skip {
            self.reader.gathered.check_complete()?;
        }
        if program.is_strict && end != StepsEnd::Skip {
            let cursor = std::mem::replace(&mut at.cursor, record.start());
            match &program.boundary {
                RecordBoundary::OnChange(from) => self.mark(&at, from),
                RecordBoundary::When(test) => self.mark_tested(&at, test, false)?,
                _ => {}
            }
            record.check_marks(&self.marks, (end != StepsEnd::Done).then_some(cursor))?;
        }
        Ok(end)
    }

    fn ops<R: Record<'a>>(
        &mut self,
        at: &mut RecordCursor<'_, 'a, R>,
        ops: &'a [Op],
    ) -> Result<StepsEnd, StepError> {
        for op in ops {
            let end = match op {
                Op::Extract { table, append, fills } => {
                    self.extract(at, *table, *append, fills).map(|()| StepsEnd::Done)?
                }
                Op::Table { query, table, fills } => {
                    self.table(at, query, *table, fills).map(|()| StepsEnd::Done)?
                }
                Op::Condition(branches) => self.condition(at, branches)?,
                Op::Repeat { each, pass, tables } => {
                    let end = match each {
                        Some(path) => {
                            let (nodes, all) =
                                (at.record.nodes(at.cursor, path)?, &self.reader.program.tables);
                            let is_tracked = tables.iter().any(|&table| all[table].absence != 0);
                            if is_tracked && nodes.is_empty() && at.record.lacks(at.cursor, path) {
                                self.reader.gathered.omit_tables(tables);
                            }
                            self.visit(at, nodes, pass)?
                        }
                        None => self.repeat(at, pass)?,
                    };
                    if end == StepsEnd::Break { StepsEnd::Done } else { end }
                }
                Op::Goto(by, site) => {
                    at.cursor = at.record.moved(at.cursor, *by);
                    self.trace_cursor(at, site);
                    StepsEnd::Done
                }
                Op::Find { test, optional } => self.find(at, test, *optional)?,
                Op::Property(number, from) => {
                    let value = self.take(at, from, false)?;
                    self.trace_value(at, from, value.as_ref(), || "remembered".into());
                    self.reader.properties[*number] = value;
                    StepsEnd::Done
                }
                Op::Action(action, site) => self.act(at, action, site)?,
            };
            if end != StepsEnd::Done {
                return Ok(end);
            }
        }
        Ok(StepsEnd::Done)
    }

    fn condition<R: Record<'a>>(
        &mut self,
        at: &mut RecordCursor<'_, 'a, R>,
        branches: &'a [(Option<Condition>, Vec<Op>)],
    ) -> Result<StepsEnd, StepError> {
        for (test, ops) in branches {
            if test.as_ref().map_or(Ok(true), |test| self.test(at, test, true))? {
                return self.ops(at, ops);
            }
        }
        Ok(StepsEnd::Done)
    }

    /// One pass of a loop. `Break` ends the loop.
    #[inline]
    fn pass<R: Record<'a>>(
        &mut self,
        at: &mut RecordCursor<'_, 'a, R>,
        pass: &'a LoopBody,
    ) -> Result<StepsEnd, StepError> {
        if !pass.before.as_ref().map_or(Ok(true), |test| self.test(at, test, false))? {
            return Ok(StepsEnd::Break);
        }
        Ok(match (self.ops(at, &pass.ops)?, &pass.after) {
            (StepsEnd::Done, Some(test)) if self.test(at, test, false)? => StepsEnd::Break,
            (end, _) => end,
        })
    }

    fn repeat<R: Record<'a>>(
        &mut self,
        at: &mut RecordCursor<'_, 'a, R>,
        pass: &'a LoopBody,
    ) -> Result<StepsEnd, StepError> {
        while !at.record.is_past_end(at.cursor) {
            let start = at.cursor;
            match self.pass(at, pass)? {
                StepsEnd::Done if at.cursor > start => {}
                StepsEnd::Done => {
                    return Err(fault(
                        at.record.line(start),
                        Reason::from("a <repeat> has stopped advancing here")
                            .advise("each pass needs a <goto> that moves down"),
                    ));
                }
                end => return Ok(end),
            }
        }
        Ok(StepsEnd::Done)
    }

    fn visit<R: Record<'a>>(
        &mut self,
        at: &RecordCursor<'_, 'a, R>,
        nodes: Vec<R::Cursor>,
        pass: &'a LoopBody,
    ) -> Result<StepsEnd, StepError> {
        for cursor in nodes {
            match self.pass(&mut RecordCursor { record: at.record, cursor }, pass)? {
                StepsEnd::Done => {}
                end => return Ok(end),
            }
        }
        Ok(StepsEnd::Done)
    }

    fn find<R: Record<'a>>(
        &mut self,
        at: &mut RecordCursor<'_, 'a, R>,
        test: &'a Condition,
        optional: bool,
    ) -> Result<StepsEnd, StepError> {
        let (record, mut cursor) = (at.record, at.cursor);
        while !record.is_past_end(cursor) {
            if self.reader.passes(record, cursor, test)? {
                // In a PDF the cursor may have been some way above its line.
                at.cursor = record.moved(cursor, super::CursorMove::By(super::Length::Count(0)));
                return self.test(at, test, false).map(|_| StepsEnd::Done);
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
        if optional {
            Ok(StepsEnd::StopRecord)
        } else {
            Err(fault(record.line(at.cursor), reason()))
        }
    }

    fn act<R: Record<'a>>(
        &mut self,
        at: &RecordCursor<'_, 'a, R>,
        action: &StepAction,
        site: &Site,
    ) -> Result<StepsEnd, StepError> {
        self.trace(site, || at.record.line(at.cursor), None, || "done".into());
        Ok(match action {
            StepAction::StopRecord => StepsEnd::StopRecord,
            StepAction::StopMapping => StepsEnd::StopMapping,
            StepAction::SkipRecord => StepsEnd::Skip,
            StepAction::Break => StepsEnd::Break,
            StepAction::Reject(reason) => {
                let cause =
                    reason.clone().unwrap_or_else(|| "an <action> rejects the record".into());
                let mut reason = Reason::from(cause.clone());
                reason.topic = cause.into();
                return Err(fault(at.record.line(at.cursor), reason));
            }
        })
    }

    /// A branch that is taken is for its lines, whatever its test. A loop's test or a search reads
    /// only the lines in which it has found something.
    #[inline]
    fn test<R: Record<'a>>(
        &mut self,
        at: &RecordCursor<'_, 'a, R>,
        test: &'a Condition,
        is_branch: bool,
    ) -> Result<bool, StepError> {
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
        at: &RecordCursor<'_, 'a, R>,
        test: &'a Condition,
        is_branch: bool,
    ) -> Result<(), StepError> {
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

    fn mark<R: Record<'a>>(&mut self, at: &RecordCursor<'_, 'a, R>, from: &Locator) {
        if let ValueOrigin::Input(place) = &from.origin {
            at.record.mark(at.cursor, place, &mut self.marks);
        }
    }
}
