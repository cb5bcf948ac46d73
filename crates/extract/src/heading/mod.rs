//! What delimited text and sheets share: which row is the header.

mod columns;

use std::collections::{HashMap, HashSet};

use siftload_core::{Reason, names};

pub(crate) use self::columns::NamedColumns;
pub use self::columns::TableHead;
use crate::non_records::is_placeholder;
use crate::{CsvOptions, NonRecordPolicy, SourceOptions};

/// The rows in which the header is looked for.
pub(crate) const SAMPLE_ROWS: usize = 200;

/// The top of a table.
pub(crate) struct Heading<R> {
    /// The rows that are not blank.
    pub rows: Vec<SampleRow<R>>,
    /// Which of them is the header, or the first of the data if there is no header.
    pub header: usize,
    pub expected_found: usize,
    /// The rows above the header could as well be a header with unnamed columns, and data.
    title_in_doubt: bool,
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
}

impl<R> Heading<R> {
    pub fn new(rows: Vec<SampleRow<R>>, options: &CsvOptions, expected: &[&str]) -> Self {
        let mut heading = Self { rows, header: 0, expected_found: 0, title_in_doubt: false };
        if options.header && !heading.rows.is_empty() {
            heading.choose_header(options, expected);
        }
        heading
    }

    /// Fails if what was taken for a title, `lines` long, may be the header.
    pub fn check_title(&self, lines: u64) -> Result<(), Reason> {
        match self.title_in_doubt && self.expected_found == 0 {
            true => Err(Reason::from("the first row has fewer names than there are columns").set(
                "skip",
                format!(r#"set skip="{lines}" if it is a title, or skip="0" if it is the header"#),
            )),
            false => Ok(()),
        }
    }

    /// The first row that holds the most expected names. The shape of the rows breaks a tie.
    fn choose_header(&mut self, options: &CsvOptions, expected: &[&str]) {
        let expected: HashSet<String> = expected.iter().map(|name| names::key(name)).collect();
        let found_in = |row: &SampleRow<R>| {
            let cells = row.cells.iter().map(|cell| names::key(cell));
            cells.filter(|cell| expected.contains(cell)).collect::<HashSet<_>>().len()
        };
        if options.skip.is_none() {
            (self.header, self.title_in_doubt) =
                self.title_rows(options.guesses).unwrap_or_default();
        }
        self.expected_found = found_in(&self.rows[self.header]);
        for (index, row) in self.rows.iter().enumerate() {
            if self.expected_found < expected.len()
                && found_in(row) > self.expected_found
                && (found_in(row) > 1 || !self.is_like_data(index))
            {
                (self.header, self.expected_found) = (index, found_in(row));
            }
        }
    }

    /// Whether a row could be data under the header so far, with one cell that chances to be a name.
    fn is_like_data(&self, index: usize) -> bool {
        let (header, row) = (&self.rows[self.header], &self.rows[index]);
        index > self.header
            && header.filled() >= row.filled().max(2)
            && header.cells.len() == row.cells.len()
            && !row.after_blank
            && !self.is_above_numbers(index)
    }

    /// Whether a row has a word at the top of a column of numbers.
    fn is_above_numbers(&self, index: usize) -> bool {
        let words = self.rows[index].cells.iter().enumerate().filter(|(_, cell)| !numeric(cell));
        words.map(|(column, _)| column).any(|column| {
            let cells = self.rows[index + 1..].iter().map(|row| row.cells.get(column));
            let mut filled =
                cells.filter(|cell| cell.is_none_or(|cell| !cell.is_empty())).peekable();
            filled.peek().is_some() && filled.all(|cell| cell.is_some_and(|cell| numeric(cell)))
        })
    }

    /// Whether a column holds numbers from a row on, but for a remark or two.
    pub fn is_mostly_numbers(&self, first_row: usize, cell: usize) -> bool {
        // The rows at the top may come again further down.
        let is_repeat = |text: &String| {
            self.rows[first_row.saturating_sub(2)..first_row.min(self.rows.len())]
                .iter()
                .any(|row| row.cells.get(cell) == Some(text))
        };
        let cells = self.rows.iter().skip(first_row).filter_map(|row| row.cells.get(cell));
        let filled = cells.filter(|text| {
            numeric(text) || !(text.is_empty() || is_placeholder(text) || is_repeat(text))
        });
        filled.clone().filter(|cell| numeric(cell)).count() * 4 > filled.count() * 3
    }

    /// The rows at the top that look like a title, and whether that is in doubt. A title is sparser
    /// than a row of names below it, and set off from it in a way that a header is not from its data.
    fn title_rows(&self, guesses: bool) -> Option<(usize, bool)> {
        let fullest = self.rows.iter().map(SampleRow::filled).max()?;
        let index = self.rows.iter().position(|row| row.filled() == fullest)?;
        let (title, candidate) = (&self.rows[..index], &self.rows[index]);
        if index + 1 == self.rows.len() {
            return None;
        }
        let one_cell = title.iter().all(|row| row.filled() == 1 && !row.cells[0].is_empty());
        let padded = title.iter().all(|row| row.cells.len() > 1);
        let sparse = title.iter().all(|row| row.filled() * 2 <= fullest);
        let numbers: Vec<_> = candidate.cells.iter().filter(|cell| numeric(cell)).collect();
        if !numbers.is_empty() {
            // It may have years or sizes for names.
            let has_periods = numbers.len() > 1 && numbers.iter().all(|cell| is_period(cell));
            let perhaps =
                index > 0 && padded && fullest > 2 && (one_cell || (sparse && has_periods));
            return perhaps.then_some((index, !guesses));
        }
        let (after_blank, above_numbers) = (candidate.after_blank, self.is_above_numbers(index));
        let plainly = (sparse && after_blank) || (one_cell && (padded || above_numbers));
        let perhaps = above_numbers && (after_blank || (sparse && padded));
        // A header that leaves only its first cell empty is that of a table with an index.
        let is_indexed =
            title.last().is_some_and(|row| row.cells[0].is_empty() && row.filled() + 1 == fullest);
        let has_numbers = || (0..fullest).any(|cell| self.is_mostly_numbers(index + 1, cell));
        let likely = || !is_indexed && (after_blank || has_numbers());
        if guesses && likely() {
            return Some((index, false));
        }
        (plainly || perhaps).then_some((index, !plainly))
    }

    /// Whether the header may be a record. It has a number above every column of numbers, and not as
    /// names are: years or days above other numbers, or counting up evenly.
    fn is_like_record(&self) -> bool {
        let header = &self.rows[self.header].cells;
        let heads_others = |(cell, name): (usize, &String)| {
            let below = self
                .data()
                .iter()
                .filter_map(|row| row.cells.get(cell))
                .filter(|text| !text.is_empty());
            numeric(name)
                && is_period(name)
                && below.clone().filter(|below| is_period(below)).count() * 2 < below.count()
        };
        let steps: Vec<_> =
            header.iter().filter_map(|cell| cell.parse::<i32>().ok().map(i64::from)).collect();
        let counts_up = match steps[..] {
            [0, 1] | [1, 2] => !numeric(&header[0]),
            [first, second, _, ..] => {
                first < second && steps.windows(2).all(|pair| pair[1] - pair[0] == second - first)
            }
            _ => false,
        };
        let is_word_above_numbers = |(cell, name): (usize, &String)| {
            !(name.is_empty() || numeric(name) || is_placeholder(name))
                && self.is_mostly_numbers(self.header + 1, cell)
        };
        header.iter().any(|cell| numeric(cell))
            && !counts_up
            && !header
                .iter()
                .enumerate()
                .any(|cell| heads_others(cell) || is_word_above_numbers(cell))
    }

    /// The units and the last few titles. Like the header, they come again where files are joined.
    pub fn around_header(
        &self,
        named: &NamedColumns,
        options: &SourceOptions,
    ) -> impl Iterator<Item = &SampleRow<R>> {
        const TITLES: usize = 4;
        let are_skipped = options.csv.units != NonRecordPolicy::Keep && self.width() > 1;
        let titles =
            self.rows[..self.header].iter().rev().take(if are_skipped { TITLES } else { 0 });
        let titles = titles.filter(|row| !row.cells.iter().any(|cell| numeric(cell)));
        titles.chain(named.top.units.map(|_| &self.data()[0]))
    }

    pub fn width(&self) -> usize {
        self.rows.get(self.header).map_or(0, |row| row.cells.len())
    }

    pub fn data(&self) -> &[SampleRow<R>] {
        self.rows.get(self.header + 1..).unwrap_or_default()
    }

    /// Unlike the [data](Self::data), these start with the first row if there is no header.
    pub fn below_header(&self, options: &CsvOptions) -> &[SampleRow<R>] {
        if options.header { self.data() } else { &self.rows }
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
        self.data().iter().any(|row| row.cells.get(cell).is_some_and(|text| !text.is_empty()))
    }
}

/// Whether a cell looks like a number, an amount or a date.
pub(crate) fn numeric(cell: &str) -> bool {
    cell.contains(|c: char| c.is_ascii_digit()) && !cell.contains(char::is_alphabetic)
}

/// Whether a cell looks like a year, a month or a day.
fn is_period(cell: &str) -> bool {
    let is_year = |word: &str| word.parse().is_ok_and(|year: u32| (1900..2100).contains(&year));
    cell.split(['-', '/', '.']).any(is_year)
        || (cell.matches(['-', '/']).count() == 2 && numeric(cell))
}
