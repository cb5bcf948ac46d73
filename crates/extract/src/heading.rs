//! What delimited text and sheets share: which row is the header, and what it names.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use siftload_core::{Quoted, names};

use crate::asides::{UnitsRow, is_placeholder};
use crate::limits::MAX_COLUMNS;
use crate::{CsvOptions, SourceOptions};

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
    /// Its place in the file.
    pub row: R,
    /// Trimmed, and no more than one past the limit.
    pub cells: Vec<String>,
    pub after_blank: bool,
}

impl<R> SampleRow<R> {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }
}

/// The columns of a table.
#[derive(Debug, Default)]
pub(crate) struct Named {
    pub columns: Vec<FieldRef>,
    /// For each column, its cell in a row.
    pub cells: Vec<usize>,
    pub notes: Vec<String>,
    pub top: Top,
    /// The line of a row that may be units, and the cell that suggests it.
    pub doubtful_units: Option<(u64, usize)>,
}

/// What was found at the top of a delimited file or a sheet.
#[derive(Debug, Clone, Default)]
pub struct Top {
    /// In delimited text, what divides the cells.
    pub delimiter: Option<u8>,
    /// The line of the header, or of the first row if there is none.
    pub line: u64,
    /// The header's cells as they are written.
    pub header: Vec<String>,
    /// The line of a row of units that is skipped.
    pub units: Option<u64>,
}

impl Named {
    /// The name of a cell's column, or what it would be called.
    pub fn name_of(&self, cell: usize) -> String {
        match self.cells.binary_search(&cell) {
            Ok(column) => self.columns[column].name().clone(),
            Err(_) => format!("column{}", cell + 1),
        }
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
    pub fn check_title(&self, lines: u64) -> Result<(), String> {
        match self.title_in_doubt && self.expected_found == 0 {
            true => Err(format!(
                r#"the first row has fewer names than there are columns; set skip="{lines}" if it is a title, or skip="0" if it is the header"#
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
        if candidate.cells.iter().any(|cell| numeric(cell)) || index + 1 == self.rows.len() {
            return None;
        }
        let one_cell = title.iter().all(|row| row.filled() == 1 && !row.cells[0].is_empty());
        let padded = title.iter().all(|row| row.cells.len() > 1);
        let sparse = title.iter().all(|row| row.filled() * 2 <= fullest);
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

    pub fn width(&self) -> usize {
        self.rows.get(self.header).map_or(0, |row| row.cells.len())
    }

    pub fn data(&self) -> &[SampleRow<R>] {
        self.rows.get(self.header + 1..).unwrap_or_default()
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

    /// The columns, and what stands above and below their names. `line` gives the place of a row.
    pub fn describe(
        &self,
        options: &SourceOptions,
        expected: &[&str],
        unit: &str,
        line: impl Fn(&R) -> u64,
    ) -> Result<Named, String> {
        let first = &self.rows[self.header];
        let header = if options.csv.header { &first.cells[..] } else { &[] };
        let mut named = self.name_columns(header, first.cells.len(), expected)?;
        let units = self.units_row(options).map(|verdict| (line(&self.data()[0].row), verdict));
        named.top = Top {
            delimiter: None,
            line: line(&first.row),
            header: header.into(),
            units: units.filter(|(_, verdict)| *verdict == UnitsRow::Skipped).map(|(line, _)| line),
        };
        if self.header > 0 {
            named.notes.insert(
                0,
                format!(
                    "the header is on {unit} {}; the text above it was skipped",
                    named.top.line
                ),
            );
        }
        match units {
            Some((line, UnitsRow::Skipped)) => {
                named.notes.push(format!("{unit} {line} holds units, and was skipped"))
            }
            Some((line, UnitsRow::Refused(cell))) => named.doubtful_units = Some((line, cell)),
            None => {}
        }
        Ok(named)
    }

    /// `header` is empty if no row names the columns.
    fn name_columns(
        &self,
        header: &[String],
        width: usize,
        expected: &[&str],
    ) -> Result<Named, String> {
        if width > MAX_COLUMNS {
            return Err(format!("it has more columns than the limit of {MAX_COLUMNS}"));
        }
        let mut named = Named::default();
        let mut taken = header.iter().map(|name| (names::key(name), 1)).collect();
        let mut seen = HashSet::new();
        for cell in 0..width {
            let written = header.get(cell).map(String::as_str);
            let name = match written {
                Some("") if !self.has_values(cell) => continue,
                Some("") | None => unused_name(&mut taken, format!("column{}", cell + 1)),
                Some(name) if seen.insert(names::key(name)) => name.into(),
                Some(name) if expected.iter().any(|used| names::same(used, name)) => {
                    return Err(format!(
                        "two columns are named {}, and either could be meant",
                        Quoted(name)
                    ));
                }
                Some(name) => unused_name(&mut taken, name.into()),
            };
            if written.is_some_and(|written| written != name) {
                named.notes.push(format!(
                    "column {} has no name of its own and is read as {}",
                    cell + 1,
                    Quoted(&name)
                ));
            }
            named.columns.push(Arc::new(Field::new(name, DataType::Utf8, true)));
            named.cells.push(cell);
        }
        Ok(named)
    }
}

/// `taken` has each name's key, and the last suffix that was tried after it.
fn unused_name(taken: &mut HashMap<String, usize>, wanted: String) -> String {
    let (mut name, key) = (wanted.clone(), names::key(&wanted));
    let mut number = taken.get(&key).copied().unwrap_or(1);
    while taken.contains_key(&names::key(&name)) {
        number += 1;
        name = format!("{wanted}_{number}");
    }
    taken.extend([(names::key(&name), 1), (key, number)]);
    name
}

/// Whether a cell looks like a number, an amount or a date.
pub(crate) fn numeric(cell: &str) -> bool {
    cell.contains(|c: char| c.is_ascii_digit()) && !cell.contains(char::is_alphabetic)
}
