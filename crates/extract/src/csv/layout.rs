//! What the top of a delimited file says about the rest of it.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use arrow::datatypes::{DataType, Field, FieldRef};
use encoding_rs::Encoding;
use siftload_core::{Location, Quoted, names};

use super::Dialect;
use super::cut::{Cutter, MAX_ROW_BYTES};
use super::header::{self, Hints, MAX_COLUMNS, Reading, SAMPLE_ROWS};
use super::split::Grid;
use crate::files::{InputFile, check_text, undecodable};
use crate::{ExtractError, SourceOptions, Totals};

/// A batch of very wide rows has fewer of them, as padding makes cells out of no bytes.
const MAX_BATCH_CELLS: usize = 4 << 20;
/// The sample grows from this size until it holds enough rows.
const SAMPLE_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub(crate) struct Layout {
    pub columns: Vec<FieldRef>,
    pub notes: Vec<String>,
    /// For each column, its cell in a row.
    pub(super) cells: Vec<usize>,
    /// Cells with no name above them and, in the sample, no value.
    pub(super) unnamed: Vec<usize>,
    /// The cells in a row.
    pub(super) width: usize,
    /// The header's cells, or none if the file has no header.
    pub(super) header: Vec<String>,
    pub(super) dialect: Dialect,
    pub(super) encoding: &'static Encoding,
    pub(super) pad_short_rows: bool,
    pub(super) totals: Totals,
    /// The text before the data, and its lines.
    preamble: (Vec<u8>, u64),
}

impl Layout {
    pub fn read(
        input: &InputFile,
        options: &SourceOptions,
        expected: &[&str],
    ) -> Result<Self, ExtractError> {
        let failed = |error| ExtractError::reading(&input.file, error);
        let (mut reader, encoding) =
            input.open_text(options.encoding, &Arc::default()).map_err(failed)?;
        let mut sample = Vec::new();
        loop {
            let more = sample.len().max(SAMPLE_BYTES);
            let complete =
                reader.by_ref().take(more as u64).read_to_end(&mut sample).map_err(failed)? < more;
            let top = Top::new(&sample, options.csv.skip);
            let hints = Hints {
                options: &options.csv,
                expected,
                delimiter: options.csv.delimiter.or(top.delimiter),
                usual_delimiter: if input.is_tab_separated() { b'\t' } else { b',' },
                complete,
            };
            let found = header::find(&sample[top.bytes..], &hints);
            // Long rows give a smaller sample, so that a file is not read twice over.
            let wanted = if sample.len() < SAMPLE_BYTES << 5 { SAMPLE_ROWS } else { 1 };
            let enough = found.as_ref().map_or(true, |reading| reading.rows.len() >= wanted);
            if !(complete || enough || sample.len() >= MAX_ROW_BYTES) {
                continue;
            }
            let reading = found.map_err(|reason| ExtractError::file(&input.file, reason))?;
            let at = |line: u32| Location {
                file: input.file.clone(),
                line: top.lines + u64::from(line) + 1,
            };
            let Some(first) = reading.rows.get(reading.header) else {
                return Err(match reading.grid.rows.last() {
                    Some(row) if reading.grid.unclosed => {
                        ExtractError::at(at(row.line), "a quote opens in this row and never closes")
                    }
                    _ if complete => {
                        ExtractError::file(&input.file, "it is empty: it has not even a header")
                    }
                    _ => ExtractError::file(
                        &input.file,
                        format!("no row ends within the limit of {} MiB", MAX_ROW_BYTES >> 20),
                    ),
                });
            };
            let (end, lines) =
                if options.csv.header { after_row(&reading.grid, first.row.start) } else { (0, 0) };
            let preamble = &sample[..top.bytes + end];
            let header_at = at(first.row.line);
            if check_text(preamble, encoding).is_err()
                || reading.grid.raw_row(&first.row).contains(&0)
            {
                return Err(ExtractError::at(header_at, undecodable(encoding)));
            }
            let mut layout = Self {
                columns: Vec::new(),
                notes: Vec::new(),
                cells: Vec::new(),
                unnamed: Vec::new(),
                width: first.cells.len(),
                header: if options.csv.header { first.cells.clone() } else { Vec::new() },
                dialect: reading.grid.dialect,
                encoding,
                pad_short_rows: options.csv.pad_short_rows,
                totals: options.csv.totals,
                preamble: (preamble.to_vec(), top.lines + u64::from(lines)),
            };
            if reading.header > 0 {
                layout.notes.push(format!(
                    "the header is on line {}; the text above it was skipped",
                    header_at.line
                ));
            }
            let spaced = |cell| {
                reading.grid.bytes.get(reading.grid.bounds(&first.row, cell).0) == Some(&b' ')
            };
            if layout.header.len() > 1
                && (1..layout.header.len()).all(spaced)
                && options.undeclared.as_ref().is_some_and(|text| !text.trim)
            {
                layout.notes.push(
                    r#"a space follows each delimiter, and is kept in text; trim="true" drops it"#
                        .into(),
                );
            }
            layout
                .name_columns(&reading, expected)
                .map_err(|reason| ExtractError::at(header_at, reason))?;
            return Ok(layout);
        }
    }

    fn name_columns(&mut self, reading: &Reading, expected: &[&str]) -> Result<(), String> {
        if self.width > MAX_COLUMNS {
            return Err(format!("it has more columns than the limit of {MAX_COLUMNS}"));
        }
        let has_values = |cell: usize| {
            reading
                .data()
                .iter()
                .any(|row| row.cells.get(cell).is_some_and(|text| !text.is_empty()))
        };
        let mut taken = self.header.iter().map(|name| (names::key(name), 1)).collect();
        let mut seen = HashSet::new();
        for cell in 0..self.width {
            let written = self.header.get(cell).map(String::as_str);
            let name = match written {
                Some("") if !has_values(cell) => continue,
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
                self.notes.push(format!(
                    "column {} has no name of its own and is read as {}",
                    cell + 1,
                    Quoted(&name)
                ));
            }
            self.columns.push(Arc::new(Field::new(name, DataType::Utf8, true)));
            self.cells.push(cell);
        }
        // Some programs end the header with a delimiter and not the rows, or the other way round.
        let needed = self.cells.last().map_or(0, |cell| cell + 1);
        if let Some(usual) = reading.usual_width().filter(|_| !self.header.is_empty())
            && usual >= needed
            && !(self.width..usual).any(has_values)
        {
            self.width = usual;
        }
        self.unnamed =
            (0..self.width).filter(|cell| self.cells.binary_search(cell).is_err()).collect();
        Ok(())
    }

    /// Files with semicolons mostly come from where the decimal mark is a comma.
    pub fn point_may_group(&self) -> bool {
        self.dialect.delimiter == b';'
    }

    /// Opens the file again, at the start of its data.
    pub fn cutter(
        &self,
        input: &InputFile,
        rows: usize,
        progress: &Arc<AtomicU64>,
    ) -> Result<Cutter, ExtractError> {
        let failed = |error| ExtractError::reading(&input.file, error);
        let (mut reader, _) = input.open_text(self.encoding, progress).map_err(failed)?;
        let (preamble, lines) = &self.preamble;
        let mut again = Vec::new();
        reader.by_ref().take(preamble.len() as u64).read_to_end(&mut again).map_err(failed)?;
        if again != *preamble {
            let source = io::Error::other("it changed during the run");
            return Err(ExtractError::Io { file: input.file.name.clone(), source });
        }
        let start = Location { file: input.file.clone(), line: lines + 1 };
        Ok(Cutter::new(reader, start, self.dialect, rows.min(MAX_BATCH_CELLS / self.width)))
    }
}

/// The bytes and lines up to the row after the one at `start`.
fn after_row(grid: &Grid, start: u32) -> (usize, u32) {
    let next = grid.rows.iter().find(|row| row.start > start);
    next.map_or((grid.bytes.len(), 0), |row| (row.start as usize, row.line))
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

/// The lines that are passed over unparsed: those of `skip`, and Excel's `sep=;`.
struct Top {
    bytes: usize,
    lines: u64,
    delimiter: Option<u8>,
}

impl Top {
    fn new(sample: &[u8], skip: Option<u64>) -> Self {
        let delimiter = match *sample {
            [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..]
                if delimiter.is_ascii() && !b"\r\n\"".contains(&delimiter) =>
            {
                Some(delimiter)
            }
            _ => None,
        };
        let lines = skip.unwrap_or(0).max(delimiter.is_some().into());
        let mut ends = memchr::memchr2_iter(b'\r', b'\n', sample)
            .filter(|&at| !sample[at..].starts_with(b"\r\n"));
        let bytes = match lines.checked_sub(1) {
            Some(last) => ends.nth(last as usize).map_or(sample.len(), |at| at + 1),
            None => 0,
        };
        Self { bytes, lines, delimiter }
    }
}
