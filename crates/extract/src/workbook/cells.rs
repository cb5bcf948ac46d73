//! The rows of a sheet, with every cell as text.

use std::io;

use calamine::{Data, DataRef, ExcelDateTime, ExcelDateTimeType, Reader, Sheets};
use siftload_core::Reason;

use super::book::{Book, guarded};
use super::formats::CellFormat;
use crate::limits::MAX_LINE_BYTES;
use crate::non_records::{TotalDetector, heads_numbers};
use crate::rows::CellRow;
use crate::steps::{StoredType, UNCALCULATED};

/// A row and a column, from 0.
type CellPosition = (u32, u32);

/// The format itself allows no more.
pub(super) const MAX_COLUMNS: u32 = 16_384;
const TOO_LONG: &str = "a row is longer than the limit of 64 MiB";

/// A serial number below this may be hours, and not a date.
const FIRST_YEARS: f64 = 1000.0;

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
            return Err("its cells are out of order".into());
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
        let row = CellRow { raw_length: self.row.text.len(), ..std::mem::take(&mut self.row) };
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
        if let Sheets::Xlsx(_) = book.sheets {
            return stream(book, sheet, &mut rows);
        }
        // As a range, a stray cell far away would take the memory of all between.
        if let Sheets::Xlsb(book) = &mut book.sheets {
            let mut cells = book.worksheet_cells_reader(sheet)?;
            while !rows.is_stopped
                && let Some(cell) = cells.next_cell()?
            {
                let (text, kind) = spell(&cell.get_value().clone().into());
                rows.push(cell.get_position(), &text, kind)?;
            }
            return Ok(());
        }
        let range = book.sheets.worksheet_range(sheet)?;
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

fn stream(book: &mut Book, sheet: &str, rows: &mut RowCollector) -> Result<(), calamine::Error> {
    let (codes, mut clocks) = (styled_cells(book, sheet, false)?, None);
    let Book { sheets: Sheets::Xlsx(sheets), package, input, .. } = book else { return Ok(()) };
    let mut cells = sheets.worksheet_cells_reader(sheet)?;
    while !rows.is_stopped
        && let Some(cell) = cells.next_cell_with_formula_metadata()?
    {
        // A program that writes formulas may leave them empty, or 0, for a spreadsheet to work out.
        let is_zero = || {
            package.is_uncalculated && matches!(cell.value, DataRef::Float(0.0) | DataRef::Int(0))
        };
        let (text, kind) = match cell.value {
            DataRef::SharedString(text) => {
                rows.push(cell.pos, text, StoredType::Text)?;
                continue;
            }
            _ if cell.formula.is_some() && (cell.value == DataRef::Empty || is_zero()) => {
                (UNCALCULATED.into(), StoredType::Error)
            }
            // Only its format tells such a date from hours. That takes another pass, and is seldom needed.
            DataRef::DateTime(moment)
                if (1.0..FIRST_YEARS).contains(&moment.as_f64()) && !moment.is_duration() =>
            {
                if clocks.is_none() {
                    let again = Book::open(input, Some(package.clone())).map_err(io::Error::other);
                    clocks = Some(styled_cells(&mut again?, sheet, true)?);
                }
                spell_moment(
                    &moment,
                    clocks.as_ref().and_then(|clocks| format_at(clocks, cell.pos)).is_some(),
                )
            }
            value => spell(&value.into()),
        };
        match format_at(&codes, cell.pos).filter(|_| kind == StoredType::Number) {
            Some(CellFormat::Money(currency)) => {
                rows.push(cell.pos, &text, StoredType::Money(*currency))?
            }
            format => match format.and_then(|format| format.spell(&text)) {
                Some(code) => rows.push(cell.pos, &code, StoredType::Code)?,
                None => rows.push(cell.pos, &text, kind)?,
            },
        }
    }
    Ok(())
}

/// The formats of some kind, by their style, and the cells that have one of those, in order.
type StyledCells = (Vec<Option<CellFormat>>, Vec<(CellPosition, usize)>);

fn styled_cells(
    book: &mut Book,
    sheet: &str,
    are_clocks: bool,
) -> Result<StyledCells, calamine::Error> {
    let keeps_currencies = book.keeps_currencies;
    let Sheets::Xlsx(book) = &mut book.sheets else { return Ok(Default::default()) };
    let (mut cells, mut styled) = (book.worksheet_cells_reader(sheet)?, Vec::new());
    let formats = cells
        .styles()
        .iter()
        .map(|style| CellFormat::parse(&style.number_format.as_ref()?.format_code));
    let mut formats: Vec<_> = formats
        .map(|format| format.filter(|format| (*format == CellFormat::Clock) == are_clocks))
        .collect();
    // One currency that nobody asks for is not worth another pass.
    let is_money = |format: &CellFormat| matches!(format, CellFormat::Money(_));
    let currencies = || formats.iter().flatten().filter(|format| is_money(format));
    if !keeps_currencies && currencies().all(|format| Some(format) == currencies().next()) {
        formats.iter_mut().for_each(|format| _ = format.take_if(|format| is_money(format)));
    }
    let has_any = formats.iter().any(Option::is_some);
    while has_any && let Some((row, column, style)) = cells.next_style_id()? {
        styled.extend(formats[style].is_some().then_some(((row, column), style)));
    }
    Ok((formats, styled))
}

fn format_at((formats, cells): &StyledCells, place: CellPosition) -> Option<&CellFormat> {
    formats[cells[cells.binary_search_by_key(&place, |(own, _)| *own).ok()?].1].as_ref()
}

fn spell(value: &Data) -> (String, StoredType) {
    match value {
        Data::Empty | Data::String(_) => (value.to_string(), StoredType::Text),
        Data::Int(number) => (number.to_string(), StoredType::Number),
        Data::Float(number) => (without_noise(*number), StoredType::Number),
        Data::Bool(_) | Data::DateTimeIso(_) => (value.to_string(), StoredType::Plain),
        // With no format to go by, a time of day in the calendar's first years is hours.
        Data::DateTime(moment) => {
            spell_moment(moment, moment.as_f64() < FIRST_YEARS && moment.as_f64().fract() > 0.0)
        }
        Data::DurationIso(text) => {
            let part = |unit: char| {
                let before = &text[..text.find(unit)?];
                before[before.rfind(char::is_alphabetic)? + 1..].parse::<f64>().ok()
            };
            let seconds: f64 = [('D', 86_400.0), ('H', 3600.0), ('M', 60.0), ('S', 1.0)]
                .iter()
                .filter_map(|&(unit, size)| Some(part(unit)? * size))
                .sum();
            let days = seconds / if text.starts_with('-') { -86_400.0 } else { 86_400.0 };
            spell_moment(&ExcelDateTime::new(days, ExcelDateTimeType::TimeDelta, false), true)
        }
        Data::Error(error) => (error.to_string(), StoredType::Error),
    }
}

/// A spreadsheet shows 15 digits; any beyond them are left over from binary arithmetic.
fn without_noise(number: f64) -> String {
    if number as i32 as f64 == number && number != 0.0 {
        return (number as i32).to_string();
    }
    match number.to_string() {
        text if text.len() <= 15 || number.fract() == 0.0 => text,
        text => format!("{number:.14e}").parse::<f64>().map_or(text, |rounded| rounded.to_string()),
    }
}

fn spell_moment(moment: &ExcelDateTime, is_clock: bool) -> (String, StoredType) {
    const DAY: u64 = 86_400_000;
    const AFTER_THE_YEAR_9999: f64 = 2_958_466.0;
    let days = moment.as_f64();
    let millis = (days.abs() * DAY as f64).round() as u64;
    let clock = |millis: u64| {
        let fraction = if millis.is_multiple_of(1000) {
            String::new()
        } else {
            format!(".{:03}", millis % 1000)
        };
        format!(
            "{:02}:{:02}:{:02}{fraction}",
            millis / 3_600_000,
            millis / 60_000 % 60,
            millis / 1000 % 60
        )
    };
    if is_clock || moment.is_duration() || (0.0..1.0).contains(&days) {
        return (
            format!("{}{}", if days < 0.0 { "-" } else { "" }, clock(millis)),
            StoredType::Plain,
        );
    } else if !(0.0..AFTER_THE_YEAR_9999).contains(&days) {
        return (without_noise(days), StoredType::Number);
    }
    let (year, month, day, hour, minute, second, milli) = moment.to_ymd_hms_milli();
    let time = ((u64::from(hour) * 60 + u64::from(minute)) * 60 + u64::from(second)) * 1000
        + u64::from(milli);
    let time = if time == 0 { String::new() } else { format!("T{}", clock(time)) };
    (format!("{year:04}-{month:02}-{day:02}{time}"), StoredType::Plain)
}

#[cfg(test)]
mod tests {
    use calamine::ExcelDateTimeType::{DateTime, TimeDelta};

    use super::*;

    #[test]
    fn numbers_lose_their_noise_and_no_digit() {
        let spelled =
            [0.1 + 0.2, 1.1 * 3.0, 4_111_111_111_111_111.0, -1e-7, 1234.5].map(without_noise);
        assert_eq!(spelled, ["0.3", "3.3", "4111111111111111", "-0.0000001", "1234.5"]);
    }

    #[test]
    fn moments_are_iso() {
        let spelled =
            |days, kind, is_1904| spell(&Data::DateTime(ExcelDateTime::new(days, kind, is_1904))).0;
        assert_eq!(spelled(46_022.0, DateTime, false), "2025-12-31");
        assert_eq!(spelled(44_560.0, DateTime, true), "2025-12-31");
        assert_eq!(spelled(46_022.999_999_999_9, DateTime, false), "2026-01-01");
        assert_eq!(spelled(46_022.0 + 1.0 / 3.0, DateTime, false), "2025-12-31T08:00:00");
        assert_eq!(spelled(0.75, DateTime, false), "18:00:00");
        assert_eq!(spell(&Data::DurationIso("-PT01H30M".into())).0, "-01:30:00");
        assert_eq!(spelled(1.5, TimeDelta, false), "36:00:00");
        assert_eq!(spelled(25.0 / 24.0, DateTime, false), "25:00:00");
    }
}
