//! What the top of a delimited file says about the rest of it.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use encoding_rs::{Encoding, UTF_8};
use rayon::prelude::*;
use siftload_commit::ObjectReader;
use siftload_core::Location;

use super::CsvDialect;
use super::cut::{CutRule, PIECE_BYTES, RowChunker};
use super::header::{self, DelimiterTrial, HeaderHints};
use super::split::Grid;
use super::standard::standardised;
use super::stretch::{STRETCH_BYTES, Stretches};
use crate::files::{InputFile, check_text, undecodable};
use crate::heading::{NamedColumns, SAMPLE_ROWS};
use crate::limits::MAX_LINE_BYTES;
use crate::non_records::{Headers, NonRecordDetector};
use crate::{CsvOptions, ExtractError, RowStart, SourceOptions, TextRange};

/// A batch of very wide rows has fewer of them, as padding makes cells out of no bytes.
const MAX_BATCH_CELLS: usize = 4 << 20;
const MAX_BLANK_ROWS: usize = 1_000_000;
/// The sample grows from this size until it holds enough rows.
const SAMPLE_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub(crate) struct CsvLayout {
    pub named: NamedColumns,
    /// Cells that have no name above them, and must stay empty.
    pub(super) unnamed: Vec<usize>,
    /// The cells in a row.
    pub(super) width: usize,
    pub(super) dialect: CsvDialect,
    pub(super) encoding: &'static Encoding,

    pub non_records: NonRecordDetector,
    pub(super) headers: Option<Box<Headers>>,
    /// The titles and the units that may come again with the header.
    pub(super) around_header: Vec<Vec<u8>>,
    /// Every row that is more than white space is a record.
    pub(super) is_literal: bool,
    /// A space belongs to each delimiter.
    pub(super) is_spaced: bool,
    /// The text before the data, and its lines.
    preamble: (Vec<u8>, u64),
    pub(super) options: CsvOptions,
}

impl CsvLayout {
    pub fn read(
        input: &InputFile,
        options: &SourceOptions,
        expected: &[&str],
    ) -> Result<Self, ExtractError> {
        let failed = |error| ExtractError::reading(&input.file, error);
        let (reader, encoding) =
            input.open_text(options.encoding, &Arc::default()).map_err(failed)?;
        let mut reader = standardised(reader, &options.csv);
        let mut sample = Vec::with_capacity(SAMPLE_BYTES + 1);
        loop {
            let more = sample.len().max(SAMPLE_BYTES);
            let complete =
                reader.by_ref().take(more as u64).read_to_end(&mut sample).map_err(failed)? < more;
            let top = SkippedLines::new(&sample, options.csv.skip);
            let hints = HeaderHints {
                options: &options.csv,
                expected,
                delimiter: options.csv.delimiter.or(top.delimiter),
                usual_delimiter: if input.is_tab_separated() { b'\t' } else { b',' },
                complete,
                first_line: top.lines + 1,
            };
            let found = header::find(&sample[top.bytes..], &hints);
            // Long rows give a smaller sample, so that a file is not read twice over.
            let wanted = if sample.len() < SAMPLE_BYTES << 5 { SAMPLE_ROWS } else { 1 };
            let enough = found.as_ref().map_or(true, |reading| reading.rows.len() >= wanted);
            let is_blank = found.as_ref().is_ok_and(|trial| trial.grid.rows.len() > MAX_BLANK_ROWS);
            if !(complete || enough || is_blank || sample.len() >= MAX_LINE_BYTES) {
                continue;
            }
            let mut reading = found.map_err(|reason| ExtractError::file(&input.file, reason))?;
            if !options.csv.is_standard() && options.csv.delimiter.is_none() {
                let csv = CsvOptions {
                    delimiter: Some(reading.grid.dialect.delimiter),
                    ..options.csv.clone()
                };
                return Self::read(input, &SourceOptions { csv, ..options.clone() }, expected);
            }
            let at = |line: u32| Location {
                file: input.file.clone(),
                line: hints.first_line + u64::from(line),
            };
            if reading.rows.is_empty() {
                return Err(match reading.grid.rows.last() {
                    Some(row) if reading.grid.unclosed => {
                        ExtractError::at(at(row.line), "a quote opens in this row and never closes")
                    }
                    _ if complete => {
                        ExtractError::file(&input.file, "it is empty: it has not even a header")
                    }
                    _ if is_blank => ExtractError::file(
                        &input.file,
                        "it starts with more than the limit of a million blank rows",
                    ),
                    _ => ExtractError::file(
                        &input.file,
                        format!("no row ends within the limit of {} MiB", MAX_LINE_BYTES >> 20),
                    ),
                });
            }
            let mut layout = Self::of(&reading, &sample, &top, input, options, expected, encoding)?;
            let vacant = reading.vacant(reading.width());
            if !options.passes_columns() {
                layout.unnamed.retain(|cell| !vacant.contains(cell));
            } else if !vacant.is_empty() && (!complete || reading.rows.len() == SAMPLE_ROWS) {
                reading.heading.filled_late = layout.filled(input, &vacant)?;
                layout = Self::of(&reading, &sample, &top, input, options, expected, encoding)?;
            }
            return Ok(layout);
        }
    }

    fn of(
        reading: &DelimiterTrial,
        sample: &[u8],
        top: &SkippedLines,
        input: &InputFile,
        options: &SourceOptions,
        expected: &[&str],
        encoding: &'static Encoding,
    ) -> Result<Self, ExtractError> {
        let at =
            |line, reason| ExtractError::at(Location { file: input.file.clone(), line }, reason);
        let (first, named) =
            (&reading.rows[reading.header.start], reading.describe(options, expected, "line"));
        let has_units = named.as_ref().is_ok_and(|named| named.top.units.is_some());
        let last = reading.rows[..reading.header.end + usize::from(has_units)].last();
        let (end, lines) = last.map_or((0, 0), |last| after_row(&reading.grid, last.row.start));
        let preamble = &sample[..top.bytes + end];
        if check_text(preamble, encoding).is_err() || reading.grid.raw_row(&first.row).contains(&0)
        {
            return Err(at(first.line, undecodable(encoding)));
        } else if let Some((line, reason)) = reading.doubt.clone() {
            return Err(at(line, reason));
        }
        let named = named.map_err(|reason| at(first.line, reason))?;
        let around_header = reading.around_header(&named, options);
        let mut layout = Self {
            headers: Headers::new(&named.top.header, options),
            around_header: around_header.map(|row| reading.grid.raw_row(&row.row).into()).collect(),
            named,
            unnamed: Vec::new(),
            width: reading.width(),
            dialect: reading.grid.dialect,
            encoding,

            non_records: NonRecordDetector::new(reading, 0, &options.csv),
            is_literal: options.csv.is_literal,
            is_spaced: !options.csv.is_literal && !options.csv.keeps_spaces && reading.is_spaced(),
            preamble: (preamble.to_vec(), top.lines + u64::from(lines)),
            options: options.csv.clone(),
        };
        layout.named.top.delimiter = Some(layout.dialect.delimiter);
        layout.named.notes.extend(layout.is_spaced.then(|| {
            r#"a space follows each delimiter, and was dropped; trim="false" keeps it"#.into()
        }));
        layout.settle_width(reading);
        Ok(layout)
    }

    /// Those of some cells that any row of the file fills. A fault is left for the reading to report.
    fn filled(&self, input: &InputFile, cells: &[usize]) -> Result<BTreeSet<usize>, ExtractError> {
        let pieces = self.cutter(input, usize::MAX, None, &Arc::default())?.map_while(Result::ok);
        let filled = pieces.par_bridge().flat_map_iter(|piece| {
            let grid = Grid::new(&piece.bytes, self.dialect);
            let rows = || grid.rows.iter().filter(|row| row.cells as usize == self.header().len());
            let is_filled = |cell: &usize| rows().any(|row| !grid.is_blank_cell(row, *cell));
            cells.iter().copied().filter(is_filled).collect::<Vec<_>>()
        });
        Ok(filled.collect())
    }

    /// The header's cells, or none if the file has no header.
    #[inline]
    pub(super) fn header(&self) -> &[String] {
        &self.named.top.header
    }

    /// Some programs end the header with a delimiter and not the rows, or the other way round.
    fn settle_width(&mut self, reading: &DelimiterTrial) {
        let cells = &self.named.cells;
        if let Some(usual) = reading.usual_width().filter(|_| !self.header().is_empty())
            && usual >= cells.last().map_or(0, |cell| cell + 1)
            && !(self.width..usual).any(|cell| reading.has_values(cell))
        {
            self.width = usual;
        }
        self.unnamed = (0..self.width).filter(|cell| cells.binary_search(cell).is_err()).collect();
    }

    /// Files with semicolons mostly come from where the decimal mark is a comma.
    pub fn point_may_group(&self) -> bool {
        self.dialect.delimiter == b';'
    }

    /// Whether its text is in the file as it is, so that it can be read from any place.
    pub fn can_seek(&self, input: &InputFile) -> bool {
        self.encoding == UTF_8 && self.options.is_standard() && !input.is_packed()
    }

    pub(super) fn first_line(&self) -> u64 {
        self.preamble.1 + 1
    }

    /// Moves a place on to the start of a line, if one is near.
    pub fn next_line(&self, input: &InputFile, place: RowStart) -> Result<RowStart, ExtractError> {
        let Some(before) = place.offset.checked_sub(1) else { return Ok(place) };
        let find = || {
            let file = input.stored()?;
            let from = (past_mark(file.clone())?.1 + self.preamble.0.len()) as u64 + before;
            BufReader::with_capacity(SAMPLE_BYTES, file.at(from).take(PIECE_BYTES as u64))
                .skip_until(b'\n')
        };
        let skipped = find().map_err(|error| ExtractError::reading(&input.file, error))?;
        Ok(RowStart { offset: before + skipped.max(1) as u64, ..place })
    }

    /// Opens the file again, at the start of its data or of a range.
    pub fn cutter(
        &self,
        input: &InputFile,
        rows: usize,
        range: Option<TextRange>,
        progress: &Arc<AtomicU64>,
    ) -> Result<RowChunker, ExtractError> {
        let failed = |error| ExtractError::reading(&input.file, error);
        let is_plain =
            self.can_seek(input) && (range.is_some() || input.size > 2 * STRETCH_BYTES as u64);
        let file = is_plain
            .then(|| input.stored().map(|file| file.streamed()))
            .transpose()
            .map_err(failed)?;
        let (mut reader, mark): (Box<dyn Read + Send>, _) = match &file {
            Some(file) => past_mark(file.clone()).map_err(failed)?,
            None => (
                standardised(
                    input.open_text(self.encoding, progress).map_err(failed)?.0,
                    &self.options,
                ),
                0,
            ),
        };
        let (preamble, _) = &self.preamble;
        let mut again = Vec::new();
        reader.by_ref().take(preamble.len() as u64).read_to_end(&mut again).map_err(failed)?;
        if again != *preamble {
            let source = io::Error::other("it changed during the run");
            return Err(ExtractError::Io { file: input.file.name.clone(), source });
        }
        let start = Location { file: input.file.clone(), line: self.first_line() };
        let origin = (mark + preamble.len()) as u64;
        let stretches = match file {
            Some(file) if let Some(TextRange { start, limit }) = range => {
                let (start, end) =
                    (origin + start.offset, limit.saturating_add(origin + 2 * PIECE_BYTES as u64));
                Stretches::of_file(file.ahead(start..end), start, progress.clone())
            }
            Some(file) => Stretches::of_file(file, origin, progress.clone()),
            None => Stretches::InOrder {
                reader,
                room: usize::try_from(input.size + 1).unwrap_or(usize::MAX),
            },
        };
        let rule =
            CutRule { dialect: self.dialect, max_rows: rows.min(MAX_BATCH_CELLS / self.width) };
        // Each column of a batch has a cost of its own.
        let stretch_bytes = (self.width << 13).clamp(STRETCH_BYTES, PIECE_BYTES);
        let all = RowChunker::new(stretches, stretch_bytes, start, rule);
        Ok(if let Some(range) = range { all.within(range) } else { all })
    }
}

/// A file of UTF-8 after its byte-order mark, and the length of that.
fn past_mark(file: ObjectReader) -> io::Result<(Box<dyn Read + Send>, usize)> {
    let mut bytes = BufReader::new(file);
    let mark = Encoding::for_bom(bytes.fill_buf()?).map_or(0, |(_, length)| length);
    bytes.consume(mark);
    Ok((Box::new(bytes), mark))
}

/// The bytes and lines up to the row after the one at `start`.
fn after_row(grid: &Grid, start: u32) -> (usize, u32) {
    let next = grid.rows.iter().find(|row| row.start > start);
    next.map_or((grid.bytes.len(), 0), |row| (row.start as usize, row.line))
}

/// The lines that are passed over unparsed: those of `skip`, and Excel's `sep=;`.
struct SkippedLines {
    bytes: usize,
    lines: u64,
    delimiter: Option<u8>,
}

impl SkippedLines {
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
