//! What the interpreter needs of each format.

use std::borrow::Cow;
use std::ops::Range;

use regex::Regex;
use siftload_core::value::CellSpan;
use siftload_core::{ErrorKind, Reason, RowError};

use super::{CursorMove, Length, PageArea, RecordPosition, TableQuery};
use crate::tree::Path;

/// How a value was stored, where a format says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(feature = "workbook"), expect(dead_code, reason = "only sheets have some kinds"))]
pub(crate) enum StoredType {
    Text,
    /// It has a decimal point, whatever the source says of its text.
    Number,
    /// The same in a sheet, where it may be a date. It comes with the serial number of 1 January 1970.
    Serial(u16),
    /// A number of a sheet in the digits and signs of its format, as in `02134-1234`.
    Code,
    /// A number of a sheet whose format shows this currency.
    Money([u8; 3]),
    /// It is in ISO or plain form, whatever the source says.
    Plain,
    /// A spreadsheet's error, such as `#N/A`.
    Error,
}

/// The error that stands for a formula with no value.
pub(crate) const UNCALCULATED: &str = "#UNCALCULATED";

/// The text of one line, cell or node.
#[derive(Debug, Clone)]
pub(crate) struct CellText<'a> {
    pub text: Cow<'a, str>,
    pub kind: StoredType,
    pub line: u64,
}

/// A row error that has its line, and not yet its row.
pub(crate) type StepError = Box<RowError>;

pub(crate) fn fault(line: u64, reason: impl Into<Reason>) -> StepError {
    RowError { line: Some(line), ..RowError::new(0, ErrorKind::Extraction.because(reason)) }.into()
}

/// What came of looking for a table.
pub(crate) enum TableSearch<C> {
    /// Its rows, and the place below the last.
    Found(Vec<FoundRow>, C),
    /// The headers of the tables that there are.
    Others(Vec<Vec<String>>),
}

/// A row of a table that has been found, as a record of its own.
pub(crate) struct FoundRow {
    /// One for each column that is wanted.
    pub cells: Vec<(String, PageArea)>,
    pub line: u64,
    pub page: u64,
}

impl<'a> Record<'a> for FoundRow {
    type Cursor = ();
    const JOIN: Option<&'static str> = Some("");

    fn start(&self) {}

    fn is_past_end(&self, (): ()) -> bool {
        false
    }

    fn line(&self, (): ()) -> u64 {
        self.line
    }

    fn page(&self, (): ()) -> Option<u64> {
        Some(self.page)
    }

    fn moved(&self, (): (), _: CursorMove) {}

    fn read(
        &self,
        (): (),
        place: &RecordPosition,
        _: bool,
        out: &mut Vec<CellText<'a>>,
    ) -> Result<(), StepError> {
        let text = |column: usize| CellText {
            text: self.cells[column].0.clone().into(),
            kind: StoredType::Text,
            line: self.line,
        };
        out.extend(place.column.map(text));
        Ok(())
    }

    fn areas(&self, (): (), place: &RecordPosition, _: Option<&Regex>) -> Vec<PageArea> {
        place
            .column
            .iter()
            .map(|&column| &self.cells[column])
            .filter(|(text, _)| !text.is_empty())
            .map(|(_, area)| *area)
            .collect()
    }
}

/// One record, whose text lives for `'a`.
pub(crate) trait Record<'a> {
    /// A later place is greater.
    type Cursor: Copy + PartialOrd;

    /// What goes between several pieces if a location does not say; with `None` it must.
    const JOIN: Option<&'static str>;

    fn start(&self) -> Self::Cursor;

    fn is_past_end(&self, at: Self::Cursor) -> bool;

    /// Its line in the file, or the last one.
    fn line(&self, at: Self::Cursor) -> u64;

    /// Its page, or the last one, in a format that has pages.
    fn page(&self, _at: Self::Cursor) -> Option<u64> {
        None
    }

    fn moved(&self, at: Self::Cursor, by: CursorMove) -> Self::Cursor;

    fn next(&self, at: Self::Cursor) -> Self::Cursor {
        self.moved(at, CursorMove::By(Length::Count(1)))
    }

    /// Appends what is at a place. With `as_items`, an array gives its items.
    fn read(
        &self,
        at: Self::Cursor,
        place: &RecordPosition,
        as_items: bool,
        out: &mut Vec<CellText<'a>>,
    ) -> Result<(), StepError>;

    /// The same as [`read`](Self::read), as a part of the [units' text](Units::text), and its line,
    /// if the place is within one line of plain text.
    #[inline]
    fn read_quickly(
        &self,
        _at: Self::Cursor,
        _place: &RecordPosition,
    ) -> Option<(CellSpan, u64, StoredType)> {
        None
    }

    fn nodes(&self, _at: Self::Cursor, _path: &Path) -> Result<Vec<Self::Cursor>, StepError> {
        Ok(Vec::new())
    }

    /// Whether a path names a member or an element that is not there.
    fn lacks(&self, _at: Self::Cursor, _path: &Path) -> bool {
        false
    }

    /// The first table from the cursor on that has some columns, in a format that has pages.
    fn table(
        &self,
        _at: Self::Cursor,
        _wanted: &TableQuery,
        _marks: &mut Vec<bool>,
    ) -> Result<TableSearch<Self::Cursor>, StepError> {
        Ok(TableSearch::Others(Vec::new()))
    }

    /// Where on its pages the text of a place lies, or what a pattern takes of it.
    fn areas(
        &self,
        _at: Self::Cursor,
        _place: &RecordPosition,
        _pattern: Option<&Regex>,
    ) -> Vec<PageArea> {
        Vec::new()
    }

    /// What its reader found wrong with it.
    fn fault(&self) -> Option<StepError> {
        None
    }

    /// Whether it has nothing in it, and so is no record.
    fn is_blank(&self) -> bool {
        false
    }

    /// Leaves out lines: one flag for each.
    fn leave_out(&mut self, _flags: &[bool]) {}

    /// Notes that the lines of a place have been read.
    fn mark(&self, _at: Self::Cursor, _place: &RecordPosition, _marks: &mut Vec<bool>) {}

    /// Fails if the value from a place is not fit to be kept, although it may be tested. With none, all
    /// that is there counts.
    fn check_value(
        &self,
        _at: Self::Cursor,
        _place: &RecordPosition,
        _value: Option<&str>,
    ) -> Result<(), StepError> {
        Ok(())
    }

    /// Fails if an edge of a place goes through a word.
    fn check_edges(&self, _at: Self::Cursor, _place: &RecordPosition) -> Result<(), StepError> {
        Ok(())
    }

    /// Fails if a line with content, above `end` if that is given, has no mark.
    fn check_marks(&self, _marks: &[bool], _end: Option<Self::Cursor>) -> Result<(), StepError> {
        Ok(())
    }
}

/// Some units of one file, in order.
pub(crate) trait Units: Send + Sync + Sized {
    /// Those that are complete.
    fn len(&self) -> usize;

    fn bytes(&self) -> usize;

    /// What their records [read quickly](Record::read_quickly) from.
    fn text(&self) -> &str {
        ""
    }

    /// Takes away the units from this one on, and whatever is incomplete.
    fn split_off(&mut self, unit: usize) -> Self;

    fn record(&self, units: Range<usize>) -> impl Record<'_>;

    /// Appends the units as they were read.
    fn write_raw(&self, units: Range<usize>, out: &mut String);
}

/// A unit that stands alone: a row, or a node with all that it holds.
pub(crate) trait WholeUnit: Send + Sync {
    const JOIN: Option<&'static str>;

    fn bytes(&self) -> usize;

    /// The node at which a cursor starts.
    fn root(&self) -> u32 {
        0
    }

    fn line(&self, node: u32) -> u64;

    fn page(&self) -> Option<u64> {
        None
    }

    fn raw(&self) -> &str;

    fn fault(&self) -> Option<StepError>;

    fn read<'a>(
        &'a self,
        node: u32,
        place: &RecordPosition,
        as_items: bool,
        out: &mut Vec<CellText<'a>>,
    ) -> Result<(), StepError>;

    #[inline]
    fn read_quickly(
        &self,
        _node: u32,
        _place: &RecordPosition,
    ) -> Option<(CellSpan, u64, StoredType)> {
        None
    }

    fn check_value(&self, _node: u32, _place: &RecordPosition) -> Result<(), StepError> {
        Ok(())
    }

    fn lacks(&self, _node: u32, _path: &Path) -> bool {
        false
    }

    fn nodes(&self, _node: u32, _path: &Path) -> Result<Vec<u32>, StepError> {
        Ok(Vec::new())
    }
}

/// Units that each stand alone, held in a list.
pub(crate) struct UnitList<T> {
    pub items: Vec<T>,
    bytes: usize,
}

impl<T> Default for UnitList<T> {
    fn default() -> Self {
        Self { items: Vec::new(), bytes: 0 }
    }
}

impl<T: WholeUnit> UnitList<T> {
    pub fn push(&mut self, item: T) {
        self.bytes += item.bytes();
        self.items.push(item);
    }
}

impl<T: WholeUnit> FromIterator<T> for UnitList<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let items: Vec<T> = items.into_iter().collect();
        Self { bytes: items.iter().map(WholeUnit::bytes).sum(), items }
    }
}

impl<T: WholeUnit> Units for UnitList<T> {
    fn len(&self) -> usize {
        self.items.len()
    }

    fn bytes(&self) -> usize {
        self.bytes
    }

    fn split_off(&mut self, unit: usize) -> Self {
        self.items.drain(unit..).collect()
    }

    fn record(&self, units: Range<usize>) -> impl Record<'_> {
        &self.items[units]
    }

    fn write_raw(&self, units: Range<usize>, out: &mut String) {
        for (number, item) in self.items[units].iter().enumerate() {
            out.extend([if number > 0 { "\n" } else { "" }, item.raw()]);
        }
    }
}

impl<'a, T: WholeUnit> Record<'a> for &'a [T] {
    /// A unit, and a node of it.
    type Cursor = (usize, u32);

    const JOIN: Option<&'static str> = T::JOIN;

    fn start(&self) -> Self::Cursor {
        self.moved((0, 0), CursorMove::Pages(0))
    }

    fn is_past_end(&self, (unit, _): Self::Cursor) -> bool {
        unit >= self.len()
    }

    fn line(&self, (unit, node): Self::Cursor) -> u64 {
        self.get(unit)
            .map(|item| item.line(node))
            .or_else(|| self.last().map(|last| last.line(last.root())))
            .unwrap_or(0)
    }

    fn page(&self, (unit, _): Self::Cursor) -> Option<u64> {
        self.get(unit).or(self.last())?.page()
    }

    fn moved(&self, (unit, _): Self::Cursor, by: CursorMove) -> Self::Cursor {
        let count = if let CursorMove::By(Length::Count(count)) = by { count } else { 0 };
        let unit = unit.saturating_add_signed(count as isize).min(self.len());
        (unit, self.get(unit).map_or(0, WholeUnit::root))
    }

    fn read(
        &self,
        (unit, node): Self::Cursor,
        place: &RecordPosition,
        as_items: bool,
        out: &mut Vec<CellText<'a>>,
    ) -> Result<(), StepError> {
        let top = if let Length::Count(top) = place.top { top as isize } else { 0 };
        let (items, unit): (&'a [T], _) = (self, unit.checked_add_signed(top));
        unit.and_then(|unit| items.get(unit))
            .map_or(Ok(()), |item| item.read(node, place, as_items, out))
    }

    #[inline]
    fn read_quickly(
        &self,
        (unit, node): Self::Cursor,
        place: &RecordPosition,
    ) -> Option<(CellSpan, u64, StoredType)> {
        self.get(unit).filter(|_| matches!(place.top, Length::Count(0)))?.read_quickly(node, place)
    }

    fn nodes(
        &self,
        (unit, node): Self::Cursor,
        path: &Path,
    ) -> Result<Vec<Self::Cursor>, StepError> {
        let nodes = self.get(unit).map(|item| item.nodes(node, path)).transpose()?;
        Ok(nodes.into_iter().flatten().map(|node| (unit, node)).collect())
    }

    fn lacks(&self, (unit, node): Self::Cursor, path: &Path) -> bool {
        self.get(unit).is_some_and(|item| item.lacks(node, path))
    }

    fn check_value(
        &self,
        (unit, node): Self::Cursor,
        place: &RecordPosition,
        _: Option<&str>,
    ) -> Result<(), StepError> {
        self.get(unit).map_or(Ok(()), |item| item.check_value(node, place))
    }

    fn fault(&self) -> Option<StepError> {
        self.iter().find_map(WholeUnit::fault)
    }
}
