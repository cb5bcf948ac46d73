//! Turns a piece of delimited text into a batch.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use siftload_core::value::{CellSpan, TextCells, ValueFormat};
use siftload_core::{ErrorKind, Origins, RawRecords, Reason, RowError, SourceFile, reason};

use super::extras::GapFinder;
use super::split::{Grid, RowBounds};
use super::{CsvChunk, CsvLayout, stray_quote};
use crate::columns::{BatchBuilder, OutputColumn};
use crate::files::{check_text, undecodable};
use crate::non_records::{NonRecordVerdict, units_refused};
use crate::{ExtractError, ParsedChunk};

/// The rows of a piece that are records.
struct RecordRows {
    /// A row with an error of its own has no cells.
    rows: Vec<RowBounds>,
    errors: Vec<RowError>,
    skipped_rows: u64,
    /// The text of the cells that had escaped quotes.
    rewritten: String,
    /// Their column, row and span, by column.
    patches: Vec<(usize, usize, CellSpan)>,
}

impl CsvLayout {
    pub fn parse(
        &self,
        piece: CsvChunk,
        file: &Arc<SourceFile>,
        outputs: &[OutputColumn],
        places: &[Option<usize>],
        skipped_rows: &AtomicU64,
    ) -> Result<ParsedChunk, ExtractError> {
        let mut grid = Grid::new(&piece.bytes, self.dialect);
        // The rows before undecodable bytes still count: an error in one of them comes first.
        let (text, undecoded) = match check_text(&piece.bytes, self.encoding) {
            Ok(text) => (text, None),
            Err(at) => {
                let good = grid.rows.partition_point(|row| row.start as usize <= at) - 1;
                let bad = grid.rows[good];
                grid.rows.truncate(good);
                (
                    check_text(&piece.bytes[..bad.start as usize], self.encoding)
                        .unwrap_or_default(),
                    Some(bad),
                )
            }
        };
        let mut records = self.records(&grid, &piece, text.len());
        if let Some(row) = undecoded {
            records
                .errors
                .push(RowError::new(records.rows.len(), undecodable(self.encoding)).fatal());
            records.rows.push(RowBounds { cells: 0, ..row });
        }

        let mut assembly =
            BatchBuilder::new(records.rows.len(), std::mem::take(&mut records.errors));
        let mut spans = Vec::with_capacity(records.rows.len());
        for (output, place) in outputs.iter().zip(places) {
            let Some(place) = *place else {
                assembly.push_absent(output);
                continue;
            };
            records.spans(&grid, self.named.cells[place], &mut spans);
            if self.is_spaced && self.named.cells[place] > 0 {
                spans.iter_mut().for_each(|span| self.drop_space(text, span));
            }
            let cells = TextCells { text, rewritten: &records.rewritten, spans: &spans };
            let format =
                ValueFormat { point_may_group: self.point_may_group(), ..output.format.clone() };
            assembly.push_read(output, format.read(cells), |row| cells.get(spans[row]));
        }
        let origins = Origins {
            file: file.clone(),
            lines: records.rows.iter().map(|row| piece.first_line + u64::from(row.line)).collect(),
            raw: RawRecords::Text(
                piece.bytes.clone(),
                records.rows.iter().map(|row| row.start..row.end).collect(),
            ),
        };
        skipped_rows.fetch_add(records.skipped_rows, Ordering::Relaxed);
        assembly.finish(outputs, origins)
    }

    fn records(&self, grid: &Grid, piece: &CsvChunk, text_len: usize) -> RecordRows {
        let mut records = RecordRows {
            rows: Vec::with_capacity(grid.rows.len()),
            errors: Vec::new(),
            skipped_rows: 0,
            rewritten: String::new(),
            patches: Vec::new(),
        };
        let (mut escaped, mut gap) = (grid.escaped.as_slice(), GapFinder::new(piece));
        for row in &grid.rows {
            let in_row =
                escaped.iter().take_while(|&&cell| cell < row.first_cell + row.cells).count();
            let escaped_cells = escaped.split_off(..in_row).unwrap_or_default();
            if grid.is_blank(row) && (!self.is_literal || grid.raw_row(row).trim_ascii().is_empty())
            {
                continue;
            }
            let aside = self.aside(grid, row, piece, &mut gap);
            if (!self.is_literal && self.is_header(grid, row))
                || self.around_header.iter().any(|bytes| bytes == grid.raw_row(row))
                || matches!(aside, Some(NonRecordVerdict::Skipped))
            {
                records.skipped_rows += 1;
                continue;
            }
            let index = records.rows.len();
            let units = self.named.doubtful_units.filter(|&(line, cell)| {
                line == piece.first_line + u64::from(row.line) && cell < row.cells as usize
            });
            let in_cell = |cell, reason: Reason| {
                self.cell_error(
                    index,
                    cell,
                    &grid.cell(row, cell).unwrap_or_else(Into::into),
                    reason,
                )
            };
            let mut error = if let Some(reason) = self.other_header(grid, row, piece, &mut gap) {
                Some(RowError::new(index, reason).fatal())
            } else if let Some(NonRecordVerdict::Refused(cell, reason)) = aside {
                Some(in_cell(cell, reason))
            } else {
                units.map(|(line, cell)| in_cell(cell, units_refused(line)))
            };
            for &cell in escaped_cells {
                let column = (cell - row.first_cell) as usize;
                match grid.cell(row, column) {
                    Ok(content) => {
                        let start = text_len + records.rewritten.len();
                        records
                            .rewritten
                            .push_str(std::str::from_utf8(&content).unwrap_or_default());
                        records.patches.push((
                            column,
                            index,
                            CellSpan::new(start, start + content.len()),
                        ));
                    }
                    // Where the rows in between begin and end is unknown, so none can be set aside.
                    Err(raw) if memchr::memchr2(b'\n', b'\r', raw).is_some() => {
                        let reason = stray_quote(
                            raw,
                            "a quote opens in this cell and takes in the lines below",
                            r#"double it inside quotes, or set quote="" to read quotes as plain text"#,
                        );
                        error = Some(self.cell_error(index, column, raw, reason).fatal());
                        break;
                    }
                    Err(raw) => {
                        let reason = stray_quote(
                            raw,
                            "text follows the closing quote",
                            r#"a quote inside quotes is written twice, and quote="" reads quotes as plain text"#,
                        );
                        error.get_or_insert_with(|| self.cell_error(index, column, raw, reason));
                    }
                }
            }
            if error.is_none() && (row.cells as usize != self.width || !self.unnamed.is_empty()) {
                error = self.shape_error(grid, row, index);
            }
            records
                .rows
                .push(RowBounds { cells: if error.is_some() { 0 } else { row.cells }, ..*row });
            if let Some(error) = error {
                records.errors.push(error);
            }
        }
        records.patches.retain(|&(_, row, _)| records.rows[row].cells > 0);
        records.patches.sort_by_key(|&(column, ..)| column);
        records
    }

    /// After the space, quotes still stand around a cell, although they cannot hold a delimiter.
    fn drop_space(&self, text: &str, span: &mut CellSpan) {
        let before = text.as_bytes().get((span.start as usize).wrapping_sub(1));
        let cell = text
            .as_bytes()
            .get(span.start as usize..span.end as usize)
            .filter(|_| before == Some(&self.dialect.delimiter));
        match (cell.unwrap_or_default(), self.dialect.quote) {
            ([b' ', open, inner @ .., close], Some(quote))
                if [*open, *close] == [quote; 2] && !inner.contains(&quote) =>
            {
                (span.start, span.end) = (span.start + 2, span.end - 1)
            }
            ([b' ', ..], _) => span.start += 1,
            _ => {}
        }
    }

    fn shape_error(&self, grid: &Grid, row: &RowBounds, index: usize) -> Option<RowError> {
        let cells = row.cells as usize;
        let needed = self.named.cells.last().map_or(0, |cell| cell + 1);
        // Without its empty last cells a row is whole only if its last named cell is in use.
        let whole = cells >= needed && !grid.is_blank_cell(row, needed.saturating_sub(1));
        if cells > self.width.max(self.header().len())
            || (cells < self.width && !whole && !self.options.pad_short_rows)
        {
            let plural = if cells == 1 { "" } else { "s" };
            let cause = reason!("the row has {cells} cell{plural} in place of {}", self.width);
            let (cause, delimiter) =
                (ErrorKind::BadRow.because(cause), char::from(self.dialect.delimiter));
            let reason = match (cells > self.width, self.width) {
                _ if self.is_literal => cause.advise("no value may hold a delimiter or a line end"),
                (true, 1) => cause
                    .set("skip", r#"quote the cell or, if the first row is a title, set skip="1""#),
                (true, _) if self.is_spaced => {
                    cause.advise("a quote opens only if no space stands before it")
                }
                (true, _)
                    if grid.rows.len() > 2
                        && !self.header().is_empty()
                        && grid.rows.iter().take(5).all(|other| other.cells == row.cells) =>
                {
                    cause.set(
                        "skip",
                        format!(
                            r#"quote the cell or, if line {0} is a title, set skip="{0}""#,
                            self.named.top.line
                        ),
                    )
                }
                (true, _) => {
                    cause.advise(format!("a cell that holds {delimiter:?} must be quoted"))
                }
                (false, _) => {
                    cause.set("short-rows", r#"short-rows="pad" fills the rest with null"#)
                }
            };
            return Some(RowError::new(index, reason));
        }
        let mut unnamed = self.unnamed.iter().copied().chain(self.width..cells);
        let column = unnamed.find(|&column| column < cells && !grid.is_blank_cell(row, column))?;
        let (start, end) = grid.bounds(row, column);
        Some(self.cell_error(
            index,
            column,
            &grid.bytes[start..end],
            ErrorKind::BadRow.because("the header has no name for this column"),
        ))
    }

    fn cell_error(&self, row: usize, cell: usize, raw: &[u8], reason: Reason) -> RowError {
        RowError::in_field(row, &self.named.name_of(cell), &String::from_utf8_lossy(raw), reason)
    }
}

impl RecordRows {
    /// Fills `spans` with the content of one column's cells.
    fn spans(&self, grid: &Grid, column: usize, spans: &mut Vec<CellSpan>) {
        // A byte that UTF-8 never holds stands for no quote.
        let quote = grid.dialect.quote.unwrap_or(0xff);
        spans.clear();
        spans.extend(self.rows.iter().map(|row| {
            if column >= row.cells as usize {
                return CellSpan::default();
            }
            let (start, end) = grid.bounds(row, column);
            let quoted = usize::from(grid.bytes.get(start) == Some(&quote));
            CellSpan::new(start + quoted, end - quoted)
        }));
        let first = self.patches.partition_point(|patch| patch.0 < column);
        for &(_, row, span) in self.patches[first..].iter().take_while(|patch| patch.0 == column) {
            spans[row] = span;
        }
    }
}
