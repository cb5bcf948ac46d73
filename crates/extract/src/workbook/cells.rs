//! The rows of a sheet, with every cell as text.

use std::io;

use calamine::{Reader, Sheets};
use siftload_core::Reason;

use super::book::{Book, BookReader, damage, guarded};
use super::spelling::{XlsxSpeller, spell};
use super::xlsx::SheetItem;
use crate::limits::MAX_LINE_BYTES;
use crate::non_records::{TotalDetector, heads_numbers};
use crate::rows::CellRow;
use crate::steps::StoredType;

/// A row and a column, from 0.
pub(super) type CellPosition = (u32, u32);

/// The format itself allows no more.
pub(super) const MAX_COLUMNS: u32 = 16_384;
const TOO_LONG: &str = "a row is longer than the limit of 64 MiB";

/// An error of ours that passes through the library.
fn past_limit(cause: &str) -> calamine::Error {
    io::Error::new(io::ErrorKind::FileTooLarge, cause).into()
}

/// Collects cells, which come in the order of their rows.
struct RowCollector<'a> {
    row: CellRow,
    /// It waits to be told whether the table goes on.
    above: Option<CellRow>,
    /// Takes each row that is not blank, and returns whether to go on.
    each: &'a mut dyn FnMut(CellRow) -> bool,
    is_stopped: bool,
    epoch: u16,
}

impl RowCollector<'_> {
    fn push(
        &mut self,
        (row, column): CellPosition,
        text: &str,
        kind: StoredType,
    ) -> Result<(), calamine::Error> {
        if text.is_empty() {
            return Ok(());
        }
        let line = u64::from(row) + 1;
        let kind = if kind == StoredType::Number { StoredType::Serial(self.epoch) } else { kind };
        if line > self.row.line {
            self.flush();
            self.row.line = line;
        }
        if line < self.row.line || (column as usize) < self.row.cells.len() || column >= MAX_COLUMNS
        {
            let cause = format!(
                "its cells are out of order in row {line}, column {}",
                u64::from(column) + 1
            );
            return Err(io::Error::other(cause).into());
        }
        if self.row.text.len() + text.len() > MAX_LINE_BYTES {
            return Err(past_limit(TOO_LONG));
        }
        while self.row.cells.len() <= column as usize {
            self.row.text.extend((!self.row.cells.is_empty()).then_some('\t'));
            self.row
                .push_cell(if self.row.cells.len() == column as usize { text } else { "" }, kind);
        }
        Ok(())
    }

    fn flush(&mut self) {
        let (text, cells) = (
            String::with_capacity(self.row.text.len().min(512) * 5 / 4),
            Vec::with_capacity(self.row.cells.len().min(64)),
        );
        let next = CellRow { text, cells, ..CellRow::default() };
        let row =
            CellRow { raw_length: self.row.text.len(), ..std::mem::replace(&mut self.row, next) };
        if !row.text.trim().is_empty() {
            let has_gap = self.above.as_ref().is_some_and(|above| above.line + 1 < row.line);
            let mut follows_gap = has_gap;
            if let Some(above) = self.above.as_mut().filter(|above| above.follows_gap) {
                let cells = above.texts();
                follows_gap |= cells.iter().filter(|cell| !cell.is_empty()).count() == 1;
                above.starts_table = !has_gap && heads_numbers(&cells, &row.texts());
            }
            self.pass_on(
                has_gap
                    || TotalDetector::ends_table(
                        (0..row.cells.len()).map(|cell| row.cell(cell).trim()),
                    ),
            );
            self.above = Some(CellRow { follows_gap, ..row });
        }
    }

    fn pass_on(&mut self, ends_table: bool) {
        if let Some(row) = self.above.take().filter(|_| !self.is_stopped) {
            self.is_stopped = !(self.each)(CellRow { ends_table, ..row });
        }
    }
}

pub(super) fn read(
    book: &mut Book,
    sheet: &str,
    each: &mut dyn FnMut(CellRow) -> bool,
) -> Result<(), Reason> {
    let mut rows = RowCollector {
        row: CellRow::default(),
        above: None,
        each,
        is_stopped: false,
        epoch: book.epoch(),
    };
    guarded(|| {
        let book = match &mut book.reader {
            BookReader::Library(book) => &mut **book,
            BookReader::Xlsx(xlsx) => {
                let mut speller = XlsxSpeller::new(
                    &xlsx.shared,
                    book.keeps_currencies,
                    book.package.is_uncalculated,
                );
                let read = xlsx.walk(sheet, |item, shared| {
                    if let SheetItem::Cell(cell) = item {
                        let (text, kind) = speller.spell(&cell, shared)?;
                        rows.push(cell.place, text, kind)?;
                    }
                    Ok(!rows.is_stopped)
                });
                return read.map_err(damage);
            }
        };
        // As a range, a stray cell far away would take the memory of all between.
        if let Sheets::Xlsb(book) = book {
            let mut cells = book.worksheet_cells_reader(sheet)?;
            while !rows.is_stopped
                && let Some(cell) = cells.next_cell()?
            {
                let (text, kind) = spell(&cell.get_value().clone().into());
                rows.push(cell.get_position(), &text, kind)?;
            }
            return Ok(());
        }
        let range = book.worksheet_range(sheet)?;
        let (top, left) = range.start().unwrap_or_default();
        range.used_cells().try_for_each(|(row, column, value)| {
            let (text, kind) = spell(value);
            rows.push((top + row as u32, left + column as u32), &text, kind)
        })
    })?;
    rows.flush();
    rows.pass_on(true);
    Ok(())
}
