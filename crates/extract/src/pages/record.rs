//! Some lines as one record.

use std::borrow::Cow;
use std::ops::Range;

use regex::Regex;
use siftload_core::value::CellSpan;
use siftload_core::{Quoted, reason};
use siftload_layout::{Page, Rect};

use super::printed::PrintedLine;
use super::{Line, Pages, Zone, byte_at};
use crate::steps::{
    CellText, CursorMove, Length, PageArea, PageUnit, Record, RecordPosition, StepError,
    StoredType, TableQuery, TableSearch, fault,
};

pub(super) struct PageRecord<'a> {
    pages: &'a Pages,
    lines: Cow<'a, [Line]>,
}

/// A line, and a height at or above it that counts on from page to page.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct Cursor {
    line: usize,
    height: f64,
}

impl<'a> PageRecord<'a> {
    /// A record of pages keeps its first header and its last footer.
    #[inline]
    pub fn new(pages: &'a Pages, all: &'a [Line]) -> Self {
        let stays = |line: &&Line| match line.zone {
            Zone::Body => true,
            _ if pages.unit == PageUnit::Line => false,
            Zone::Header => line.page == all[0].page,
            Zone::Footer => line.page == all[all.len() - 1].page,
        };
        let has_zones = pages.header.or(pages.footer).is_some();
        Self {
            pages,
            lines: if has_zones { all.iter().filter(stays).copied().collect() } else { all.into() },
        }
    }

    #[inline]
    fn middle(&self, line: &Line) -> f64 {
        self.pages.pages[line.page as usize].top + f64::from(line.middle)
    }

    #[inline]
    fn on(&self, line: usize) -> Cursor {
        match self.lines.get(line) {
            Some(own) => Cursor { line, height: self.middle(own) - f64::from(own.reach) },
            None => Cursor { line: self.lines.len(), height: f64::MAX },
        }
    }

    fn at_height(&self, height: f64) -> Cursor {
        Cursor { line: self.lines.partition_point(|line| self.middle(line) < height), height }
    }

    #[inline]
    fn lines_at(&self, at: Cursor, place: &RecordPosition) -> Range<usize> {
        let first = match place.top {
            Length::Count(0) => at,
            // Lines above the record are not there, and still count towards the height.
            Length::Count(top) if (at.line as i64) < -top => {
                let end = if let Length::Count(lines @ 1..) = place.height {
                    at.line as i64 + top + lines
                } else if place.height == Length::Count(0) {
                    i64::MAX
                } else {
                    0
                };
                return 0..(end.max(0) as usize).min(self.lines.len());
            }
            top => self.moved(at, CursorMove::By(top)),
        };
        first.line..match place.height {
            Length::Count(0) => self.lines.len(),
            Length::Count(lines) => self.lines.len().min(first.line + lines as usize),
            Length::Points(points) => self.at_height(first.height + points).line.max(first.line),
        }
    }

    /// The bytes of a line that lie within a place.
    #[inline]
    fn within(&self, line: &Line, place: &RecordPosition) -> Range<usize> {
        let (pages, length) = (self.pages, (line.end - line.start) as usize);
        if let Some(centres) = pages
            .centres
            .get(line.start as usize..line.end as usize)
            .filter(|centre| !centre.is_empty())
        {
            let before = |edge: f64| centres.partition_point(|&centre| f64::from(centre) < edge);
            return before(place.left)..before(place.right);
        }
        let (left, right) = (place.left as usize, place.right as usize);
        if line.is_ascii && pages.counted_in.is_none() {
            return left.min(length)..right.min(length);
        }
        let text = pages.text_of(line);
        byte_at(text, left, pages.counted_in)..byte_at(text, right, pages.counted_in)
    }
}

impl<'a> Record<'a> for PageRecord<'a> {
    type Cursor = Cursor;

    const JOIN: Option<&'static str> = Some("\n");

    #[inline]
    fn start(&self) -> Cursor {
        match self.lines.first().filter(|_| self.pages.unit != PageUnit::Line) {
            Some(first) => Cursor { line: 0, height: self.pages.pages[first.page as usize].top },
            None => self.on(0),
        }
    }

    #[inline]
    fn is_past_end(&self, at: Cursor) -> bool {
        at.line >= self.lines.len()
    }

    fn page(&self, at: Cursor) -> Option<u64> {
        let line = self.lines.get(at.line).or(self.lines.last())?;
        let is_pdf = !self.pages.centres.is_empty();
        Some(if is_pdf { line.number } else { self.pages.pages[line.page as usize].number })
    }

    fn line(&self, at: Cursor) -> u64 {
        self.lines.get(at.line).or(self.lines.last()).map_or(0, |line| line.number)
    }

    #[inline]
    fn moved(&self, at: Cursor, by: CursorMove) -> Cursor {
        match by {
            CursorMove::By(Length::Count(lines)) => {
                self.on(at.line.saturating_add_signed(lines as isize))
            }
            CursorMove::By(Length::Points(points)) => {
                self.at_height((at.height + points).max(self.start().height))
            }
            CursorMove::Pages(count) => {
                // Text that reaches above its page's edge must not take the cursor to the page before.
                let reach = self
                    .lines
                    .get(at.line)
                    .map_or(0.0, |line| if at == self.on(at.line) { line.reach } else { 0.0 });
                let pages = &self.pages.pages;
                let own = pages
                    .partition_point(|page| page.top <= at.height + f64::from(reach))
                    .saturating_sub(1);
                let last = self.lines.last().map_or(0, |line| line.page as usize + 1);
                let page = pages[..last].get(own.min(last).saturating_add_signed(count as isize));
                page.map_or(self.on(usize::MAX), |page| {
                    self.at_height(page.top.max(self.start().height))
                })
            }
        }
    }

    #[inline]
    fn read(
        &self,
        at: Cursor,
        place: &RecordPosition,
        _: bool,
        out: &mut Vec<CellText<'a>>,
    ) -> Result<(), StepError> {
        for line in &self.lines[self.lines_at(at, place)] {
            let text = &self.pages.text_of(line)[self.within(line, place)];
            let text = if place.keeps_spaces {
                text
            } else if line.is_ascii {
                text.trim_ascii()
            } else {
                text.trim()
            };
            out.push(CellText { text: text.into(), kind: StoredType::Text, line: line.number });
        }
        Ok(())
    }

    #[inline]
    fn read_quickly(
        &self,
        at: Cursor,
        place: &RecordPosition,
    ) -> Option<(CellSpan, u64, StoredType)> {
        let (top, left, right) = place.in_line?;
        let line = self
            .lines
            .get(at.line + top)
            .filter(|line| line.is_ascii && self.pages.counted_in.is_none())?;
        let (start, length) = (line.start as usize, (line.end - line.start) as usize);
        let inner = without_blanks(
            &self.pages.text.as_bytes()[start..],
            left.min(length)..right.min(length),
        );
        Some((CellSpan::new(start + inner.start, start + inner.end), line.number, StoredType::Text))
    }

    #[inline]
    fn is_blank(&self) -> bool {
        self.lines.iter().all(|line| self.pages.text_of(line).trim().is_empty())
    }

    fn table(
        &self,
        at: Cursor,
        wanted: &TableQuery,
        marks: &mut Vec<bool>,
    ) -> Result<TableSearch<Cursor>, StepError> {
        Ok(match self.pages.search_table(&self.lines, at.line, wanted, marks)? {
            TableSearch::Found(rows, end) => TableSearch::Found(rows, self.on(end)),
            TableSearch::Others(headers) => TableSearch::Others(headers),
        })
    }

    fn areas(&self, at: Cursor, place: &RecordPosition, pattern: Option<&Regex>) -> Vec<PageArea> {
        let parts = self.lines[self.lines_at(at, place)].iter().map(|line| {
            let (text, within) = (self.pages.text_of(line), self.within(line, place));
            let end = within.start + text[within.clone()].trim_end().len();
            (line, end - text[within].trim().len()..end)
        });
        let taken = parts.clone().find_map(|(line, part)| {
            let groups = pattern?.captures(&self.pages.text_of(line)[part.clone()])?;
            let found = groups.iter().skip(usize::from(groups.len() > 1)).flatten().next()?;
            Some((line, part.start + found.start()..part.start + found.end()))
        });
        let area = |(line, Range { start, end }): (&Line, Range<usize>)| {
            let text = self.pages.text_of(line);
            let centres = self
                .pages
                .centres
                .get(line.start as usize + start..line.start as usize + end)
                .unwrap_or_default();
            let characters = |bytes: usize| text[..bytes].chars().count() as f32 * Page::CHARACTER;
            let bounds = match (centres.first(), centres.last()) {
                (Some(first), Some(last)) => Rect {
                    left: first - line.reach,
                    right: last + line.reach,
                    top: line.middle - line.reach,
                    bottom: line.middle + line.reach,
                },
                _ => Rect {
                    left: characters(start),
                    right: characters(end),
                    top: 1.0,
                    bottom: Page::LINE - 1.0,
                },
            };
            (start < end).then(|| self.pages.area_among(&[*line], bounds))
        };
        taken.map_or_else(
            || parts.filter_map(area).collect(),
            |part| area(part).into_iter().collect(),
        )
    }

    fn leave_out(&mut self, flags: &[bool]) {
        if flags.contains(&true) {
            self.lines = self
                .lines
                .iter()
                .zip(flags)
                .filter(|(_, is_out)| !**is_out)
                .map(|(line, _)| *line)
                .collect();
        }
    }

    fn mark(&self, at: Cursor, place: &RecordPosition, marks: &mut Vec<bool>) {
        marks.resize(self.lines.len(), false);
        let lines = self.lines_at(at, place);
        for number in lines.clone() {
            // Of several lines, one that has its content beside the place has not been read.
            let line = &self.lines[number];
            marks[number] |= lines.len() == 1
                || !self.pages.text_of(line)[self.within(line, place)].trim().is_empty();
        }
    }

    #[inline]
    fn check_value(
        &self,
        at: Cursor,
        place: &RecordPosition,
        value: Option<&str>,
    ) -> Result<(), StepError> {
        if self.pages.centres.is_empty() {
            return Ok(());
        }
        let mut lines = self.lines[self.lines_at(at, place)].iter();
        lines.try_for_each(|line| {
            let printed = PrintedLine::new(self.pages, line, self.within(line, place));
            printed.check(value, place.is_number).map_err(|reason| fault(line.number, reason))
        })
    }

    fn check_edges(&self, at: Cursor, place: &RecordPosition) -> Result<(), StepError> {
        let divides = |c: char| {
            c.is_whitespace() || "|¦:;=\"".contains(c) || ('\u{2500}'..='\u{257f}').contains(&c)
        };
        for line in &self.lines[self.lines_at(at, place)] {
            let (text, Range { start, end }) = (self.pages.text_of(line), self.within(line, place));
            for edge in [start, end] {
                let (before, after) = text.split_at(edge);
                let (head, tail) = (
                    before.rsplit(divides).next().unwrap_or_default(),
                    after.split(divides).next().unwrap_or_default(),
                );
                if !head.is_empty() && !tail.is_empty() {
                    let reason = format!(
                        "the location cuts {} into {} and {}",
                        Quoted(&[head, tail].concat()),
                        Quoted(head),
                        Quoted(tail)
                    );
                    return Err(fault(line.number, reason));
                }
            }
        }
        Ok(())
    }

    fn check_marks(&self, marks: &[bool], end: Option<Cursor>) -> Result<(), StepError> {
        let lines = self.lines.iter().enumerate().take(end.map_or(usize::MAX, |end| end.line));
        let mut unmarked = lines
            .filter(|(number, line)| line.zone == Zone::Body && marks.get(*number) != Some(&true));
        let unread = unmarked.find_map(|(_, line)| {
            Some((line, self.pages.text_of(line).trim())).filter(|(_, text)| !text.is_empty())
        });
        unread.map_or(Ok(()), |(line, text)| {
            Err(fault(
                line.number,
                reason!("no step has read the line {}", Quoted(text))
                    .advise("read it, test it, or <ignore> it"),
            ))
        })
    }
}

/// Trims part of a line. Its padding is of a length that a loop would mispredict, so a part of
/// usual size is looked at whole, eight bytes at a time.
#[inline]
fn without_blanks(line: &[u8], part: Range<usize>) -> Range<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let quickly = || {
        let words = line
            .get(part.start..part.start + part.len().next_multiple_of(8))
            .filter(|_| part.len() < 64)?;
        let filled = words.as_chunks::<8>().0.iter().zip((0..).step_by(8)).fold(
            0,
            |filled, (word, shift)| {
                let others = (u64::from_le_bytes(*word) ^ (ONES * 0x20)) & (ONES * 0x7f);
                let tops = (others + ONES * 0x7f) >> 7 & ONES;
                filled | (tops.wrapping_mul(0x0102_0408_1020_4080) >> 56) << shift
            },
        ) & ((1 << part.len()) - 1);
        let end = 64 - filled.leading_zeros() as usize;
        Some(part.start + end.min(filled.trailing_zeros() as usize)..part.start + end)
    };
    // A line has no white space in ASCII but the space, as its tabs have been replaced.
    quickly().unwrap_or_else(|| {
        let rest = line[part.clone()].trim_ascii_start();
        part.end - rest.len()..part.end - rest.len() + rest.trim_ascii_end().len()
    })
}
