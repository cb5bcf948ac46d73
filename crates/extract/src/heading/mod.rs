//! The top of a table, for delimited text and sheets alike. `kinds` weighs one row against the
//! columns below it, `locate` uses that to find the header, and `columns` names the columns.

mod columns;
mod kinds;
mod locate;

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use siftload_core::Reason;

pub(crate) use self::columns::NamedColumns;
pub use self::columns::TableHead;
pub(crate) use self::kinds::{is_mostly_numbers, numeric};
use crate::{CsvOptions, NonRecordPolicy, SourceOptions};

/// The rows in which the header is looked for.
pub(crate) const SAMPLE_ROWS: usize = 200;

/// The top of a table.
pub(crate) struct Heading<R> {
    /// The rows that are not blank.
    pub rows: Vec<SampleRow<R>>,
    /// Those that name the columns. If none does, it is empty, and starts at the first record.
    pub header: Range<usize>,
    /// The header's cells, with those of several rows joined.
    pub names: Vec<String>,
    pub expected_found: usize,
    /// Why the header may be another row, and the line that shows it.
    pub doubt: Option<(u64, Reason)>,
    /// The cells with no name that only rows below these fill.
    pub filled_late: BTreeSet<usize>,
}

pub(crate) struct SampleRow<R> {
    /// Where its reader finds it again.
    pub row: R,
    /// In the file, from 1.
    pub line: u64,
    /// Trimmed, and no more than one past the limit.
    pub cells: Vec<String>,
    pub after_blank: bool,
}

impl<R> SampleRow<R> {
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    pub fn cell(&self, cell: usize) -> &str {
        self.cells.get(cell).map_or("", String::as_str)
    }
}

impl<R> Heading<R> {
    pub fn new(rows: Vec<SampleRow<R>>, options: &CsvOptions, expected: &[&str]) -> Self {
        let (header, names, expected_found, doubt, filled_late) = Default::default();
        let mut heading = Self { rows, header, names, expected_found, doubt, filled_late };
        if options.header && !heading.rows.is_empty() {
            heading.locate(options, expected);
            heading.names = columns::joined(&heading.rows[heading.header.clone()]);
        }
        heading
    }

    /// The units, the rows of a header of several, and the last few titles. They come again where
    /// files are joined.
    pub fn around_header(
        &self,
        named: &NamedColumns,
        options: &SourceOptions,
    ) -> impl Iterator<Item = &SampleRow<R>> {
        const TITLES: usize = 4;
        let are_skipped = options.csv.units != NonRecordPolicy::Keep && self.width() > 1;
        let titles =
            self.rows[..self.header.start].iter().rev().take(if are_skipped { TITLES } else { 0 });
        let titles = titles.filter(|row| !row.cells.iter().any(|cell| numeric(cell)));
        let levels = self.rows[self.header.clone()].iter().filter(|_| self.header.len() > 1);
        titles.chain(levels).chain(named.top.units.map(|_| &self.data()[0]))
    }

    /// The cells in the header, or in the first record if there is none.
    pub fn width(&self) -> usize {
        self.rows.get(self.header.start).map_or(0, |row| row.cells.len()).max(self.names.len())
    }

    pub fn data(&self) -> &[SampleRow<R>] {
        &self.rows[self.header.end..]
    }

    /// The commonest number of cells in a row of data.
    pub fn usual_width(&self) -> Option<usize> {
        let mut counts = HashMap::new();
        for row in self.data() {
            *counts.entry(row.cells.len()).or_insert(0) += 1;
        }
        let rank = |&(width, count): &(usize, usize)| (count, width == self.width(), width);
        counts.into_iter().max_by_key(rank).map(|(width, _)| width)
    }

    pub fn has_values(&self, cell: usize) -> bool {
        self.filled_late.contains(&cell) || self.data().iter().any(|row| !row.cell(cell).is_empty())
    }

    /// Those of the first cells that have neither a name nor, so far, a value.
    pub fn vacant(&self, width: usize) -> Vec<usize> {
        let is_named = |cell: usize| match self.names.get(cell) {
            Some(name) => !name.is_empty(),
            None => self.names.is_empty() && cell < self.width(),
        };
        (0..width).filter(|&cell| !is_named(cell) && !self.has_values(cell)).collect()
    }
}
