//! Values as the cells of a sheet. What a cell cannot hold exactly is written as text.

use std::io;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type, Schema, TimeUnit};
use calamine::{Data, Range};
use rust_xlsxwriter::{Format, Worksheet, XlsxError};
use siftload_commit::CancelToken;
use siftload_core::spool::Spool;
use siftload_core::value::{CellError, MICROS_PER_DAY};

use crate::ValueFormatter;
use crate::error::Result;

const MAX_CHARACTERS: usize = 32_767;
/// A spreadsheet keeps no more of a number.
const MAX_DIGITS: usize = 15;
/// The serial number of 1 January 1970.
const EPOCH: f64 = 25_569.0;
/// From March 1900, before which a spreadsheet's calendar is wrong, to the year 9999.
const DATES: std::ops::Range<f64> = 61.0..2_958_466.0;
const DATE: &str = "yyyy-mm-dd";
const TIME: &str = "hh:mm:ss";
const TIMESTAMP: &str = "yyyy-mm-dd hh:mm:ss";

pub(super) fn too_long(values: &ArrayRef) -> Vec<CellError> {
    let is_long =
        |text: &str| text.len() > MAX_CHARACTERS && text.encode_utf16().count() > MAX_CHARACTERS;
    let texts = values.as_string_opt::<i32>().into_iter().flatten().enumerate();
    let rows = texts.filter(|(_, text)| text.is_some_and(is_long));
    rows.map(|(row, _)| CellError {
        row,
        reason: "it is longer than the 32,767 characters that a cell holds".into(),
    })
    .collect()
}

/// Text has the format that keeps it text when someone edits it.
fn number_format(data_type: &DataType) -> String {
    match data_type {
        DataType::Date32 => DATE.into(),
        DataType::Timestamp(..) => TIMESTAMP.into(),
        DataType::Time32(_) | DataType::Time64(_) => TIME.into(),
        &DataType::Decimal128(_, scale @ 1..) => {
            format!("0.{}", "0".repeat(scale.min(30) as usize))
        }
        DataType::Utf8 => "@".into(),
        other if other.is_integer() => "0".into(),
        _ => "General".into(),
    }
}

/// A column as the numbers that a sheet stores, with a null for each value that has none.
fn numbers(column: &ArrayRef) -> Result<Option<Vec<Option<f64>>>> {
    let days = |unit: DataType, first: f64, range: std::ops::Range<f64>| {
        let micros = cast(&cast(column, &unit)?, &DataType::Int64)?;
        let serial = |micros: i64| {
            Some(first + micros as f64 / MICROS_PER_DAY as f64).filter(|day| range.contains(day))
        };
        Ok(Some(micros.as_primitive::<Int64Type>().iter().map(|micros| serial(micros?)).collect()))
    };
    match column.data_type() {
        DataType::Date32 => days(DataType::Timestamp(TimeUnit::Microsecond, None), EPOCH, DATES),
        DataType::Timestamp(_, zone) => {
            days(DataType::Timestamp(TimeUnit::Microsecond, zone.clone()), EPOCH, DATES)
        }
        DataType::Time32(_) | DataType::Time64(_) => {
            days(DataType::Time64(TimeUnit::Microsecond), 0.0, 0.0..1.0)
        }
        DataType::Float64 => Ok(Some(
            column
                .as_primitive::<Float64Type>()
                .iter()
                .map(|number| number.filter(|number| number.is_finite()))
                .collect(),
        )),
        other if other.is_numeric() => {
            let exact = |text: &str| {
                let digits =
                    text.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count();
                text.parse().ok().filter(|number: &f64| digits <= MAX_DIGITS && number.is_finite())
            };
            Ok(Some(crate::text::to_text(column)?.iter().map(|text| exact(text?)).collect()))
        }
        _ => Ok(None),
    }
}

pub(super) fn write(
    sheet: &mut Worksheet,
    schema: &Schema,
    rows: Spool,
    cancel: &CancelToken,
) -> Result<()> {
    let fields = schema.fields();
    let formats: Vec<_> = fields
        .iter()
        .map(|field| Format::new().set_num_format(number_format(field.data_type())))
        .collect();
    let names =
        fields.iter().map(|field| (field.name().as_str(), number_format(field.data_type()).len()));
    write_header(sheet, names).map_err(io::Error::other)?;
    let (mut line, mut buffer) = (0, String::new());
    for batch in rows {
        cancel.check()?;
        let batch = batch?;
        let texts = ValueFormatter::of_all(batch.columns())?;
        let numbers = batch.columns().iter().map(numbers).collect::<Result<Vec<_>>>()?;
        for row in 0..batch.num_rows() {
            line += 1;
            for (place, column) in
                batch.columns().iter().enumerate().filter(|(place, _)| !texts[*place].is_null(row))
            {
                let (at, format) = (place as u16, &formats[place]);
                let written = match (
                    numbers[place].as_ref().and_then(|numbers| numbers[row]),
                    column.as_boolean_opt(),
                ) {
                    (Some(number), _) => sheet.write_number_with_format(line, at, number, format),
                    (_, Some(truths)) => sheet.write_boolean(line, at, truths.value(row)),
                    _ => sheet.write_string_with_format(
                        line,
                        at,
                        texts[place].get(row, &mut buffer)?.unwrap_or_default(),
                        format,
                    ),
                };
                written.map_err(|error| {
                    crate::LoadError::Data(format!(
                        "row {}, column {}: {error}",
                        line + 1,
                        siftload_core::Quoted(fields[place].name())
                    ))
                })?;
            }
        }
    }
    Ok(())
}

/// Each name comes with the least width of its column. A date that does not fit would show as `####`.
fn write_header<'a>(
    sheet: &mut Worksheet,
    names: impl Iterator<Item = (&'a str, usize)>,
) -> Result<(), XlsxError> {
    let bold = Format::new().set_bold();
    for ((name, width), column) in names.zip(0..) {
        sheet.write_string_with_format(0, column, name, &bold)?;
        sheet
            .set_column_width(column, (name.chars().count().max(width) + 2).clamp(14, 40) as f64)?;
    }
    sheet.set_freeze_panes(1, 0).map(drop)
}

/// Writes a sheet of ours again as it was.
pub(super) fn copy(sheet: &mut Worksheet, old: &Range<Data>) -> Result<(), XlsxError> {
    let names = old.headers().unwrap_or_default();
    write_header(sheet, names.iter().map(|name| (name.as_str(), TIMESTAMP.len())))?;
    let formats = [TIME, DATE, TIMESTAMP].map(|code| Format::new().set_num_format(code));
    for (row, column, cell) in old.used_cells().filter(|(row, ..)| *row > 0) {
        let (row, column) = (row as u32, column as u16);
        match cell {
            Data::Float(number) => sheet.write_number(row, column, *number),
            Data::Bool(truth) => sheet.write_boolean(row, column, *truth),
            Data::DateTime(moment) => {
                let serial = moment.as_f64();
                let format =
                    &formats[if serial < 1.0 { 0 } else { 1 + usize::from(serial.fract() > 0.0) }];
                sheet.write_number_with_format(row, column, serial, format)
            }
            other => sheet.write_string(row, column, other.to_string()),
        }?;
    }
    Ok(())
}

pub(super) fn text(cell: &Data) -> Option<String> {
    let Data::DateTime(moment) = cell else {
        return Some(cell.to_string()).filter(|text| !text.is_empty());
    };
    let (year, month, day, hour, minute, second, _) = moment.to_ymd_hms_milli();
    let (date, time) =
        (format!("{year:04}-{month:02}-{day:02}"), format!("{hour:02}:{minute:02}:{second:02}"));
    Some(match moment.as_f64() {
        ..1.0 => time,
        serial if serial.fract() == 0.0 => date,
        _ => format!("{date}T{time}"),
    })
}
