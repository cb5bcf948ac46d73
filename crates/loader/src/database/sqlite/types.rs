//! SQLite converts a value by its column's affinity and refuses none, so the declared type is
//! taken at its word here.

use std::fmt::Write;

use arrow::array::{Array, ArrayRef, AsArray, StringBuilder};
use arrow::datatypes::{
    DataType, Decimal128Type, Field, Float64Type, Int64Type, TimeUnit, TimestampMicrosecondType,
};
use arrow::temporal_conversions::timestamp_us_to_datetime;
use rusqlite::types::ValueRef;
use siftload_core::value::FieldType;

use crate::ValueFormatter;
use crate::database::sql::{check_each, widened};
use crate::error::Result;
use crate::table::TableColumn;
use crate::text::shown;

/// The digits that survive being stored as a float.
const FLOAT_DIGITS: usize = 15;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Affinity {
    Integer,
    Text,
    None,
    Real,
    Numeric,
}

pub(super) fn affinity(declared: &str) -> Affinity {
    let declared = declared.to_uppercase();
    let has = |parts: &[&str]| parts.iter().any(|part| declared.contains(part));
    match () {
        () if has(&["INT"]) => Affinity::Integer,
        () if has(&["CHAR", "CLOB", "TEXT"]) => Affinity::Text,
        () if has(&["BLOB"]) || declared.is_empty() || declared == "ANY" => Affinity::None,
        () if has(&["REAL", "FLOA", "DOUB"]) => Affinity::Real,
        () => Affinity::Numeric,
    }
}

/// A strict table has only five types.
pub(super) fn new_column(field: &Field, is_strict: bool) -> TableColumn {
    let declared = match widened(field.data_type()) {
        DataType::Boolean if is_strict => "INTEGER".into(),
        DataType::Decimal128(..) if is_strict => "REAL".into(),
        other if is_strict && other.is_temporal() => "TEXT".into(),
        DataType::Int64 => "INTEGER".into(),
        DataType::Float64 => "REAL".into(),
        DataType::Boolean => "BOOLEAN".into(),
        DataType::Binary => "BLOB".into(),
        DataType::Date32 => "DATE".into(),
        DataType::Time64(_) => "TIME".into(),
        DataType::Timestamp(..) => "TIMESTAMP".into(),
        DataType::Decimal128(digits, scale) => format!("DECIMAL({digits},{scale})"),
        _ => "TEXT".into(),
    };
    column(field.name(), declared, Some(field.data_type()))
}

/// A column by its declared type or, where that says nothing, by the input's.
pub(super) fn column(name: &str, declared: String, input: Option<&DataType>) -> TableColumn {
    let (words, affinity) = (declared.to_uppercase(), affinity(&declared));
    let is_decimal = words.starts_with("DEC") || words.starts_with("NUM");
    let digits = words
        .find('(')
        .and_then(|open| format!("decimal{}", &words[open..]).parse::<FieldType>().ok());
    let data_type = match (affinity, input.map(widened)) {
        _ if is_decimal && let Some(digits) = digits => digits.data_type(),
        (Affinity::Integer, _) => DataType::Int64,
        (Affinity::Text, _) => DataType::Utf8,
        (Affinity::Real, _) => DataType::Float64,
        _ if words.starts_with("BOOL") => DataType::Boolean,
        _ if words.starts_with("DATETIME") || words.starts_with("TIMESTAMP") => {
            DataType::Timestamp(TimeUnit::Microsecond, None)
        }
        _ if words == "DATE" => DataType::Date32,
        _ if words == "TIME" => DataType::Time64(TimeUnit::Microsecond),
        (_, Some(DataType::Utf8)) if is_decimal => DataType::Decimal128(38, FLOAT_DIGITS as i8),
        (_, None) if words == "BLOB" => DataType::Binary,
        (_, input) => input.unwrap_or(DataType::Utf8),
    };
    let check = match (&data_type, affinity) {
        (DataType::Float64, _) => check_each(|values, row| {
            values
                .as_primitive::<Float64Type>()
                .value(row)
                .is_nan()
                .then_some("SQLite would store NaN as null")
        }),
        (DataType::Decimal128(digits, _), Affinity::Numeric)
            if usize::from(*digits) > FLOAT_DIGITS =>
        {
            check_each(|values, row| {
                let unscaled = values.as_primitive::<Decimal128Type>().value(row).unsigned_abs();
                let text = (unscaled >= 10_u128.pow(FLOAT_DIGITS as u32))
                    .then(|| shown(values, row))??;
                let digits =
                    text.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count();
                let is_lost =
                    digits > FLOAT_DIGITS && !matches!(number(&text), ValueRef::Integer(_));
                is_lost.then_some("SQLite would keep only 15 of its digits; round it, or make the column a DECIMAL_TEXT(p,s)")
            })
        }
        (DataType::Utf8, Affinity::Numeric) => check_each(|values, row| {
            let text = values.as_string::<i32>().value(row);
            let is_number =
                text.trim().parse::<f64>().is_ok() && text.contains(|c: char| c.is_ascii_digit());
            let stays = text.parse::<i64>().is_ok_and(|whole| whole.to_string() == text);
            (is_number && !stays).then_some("SQLite would turn this text into a number")
        }),
        _ => None,
    };
    TableColumn {
        takes_json: data_type == DataType::Utf8,
        check,
        declared,
        ..TableColumn::new(name, data_type)
    }
}

/// A decimal as the number that a numeric column would make of it.
fn number(text: &str) -> ValueRef<'static> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    match whole.parse() {
        Ok(whole) if fraction.bytes().all(|digit| digit == b'0') => ValueRef::Integer(whole),
        _ => text.parse().map_or(ValueRef::Null, ValueRef::Real),
    }
}

/// Gives the values of one column to a statement.
pub(super) struct Binding<'a> {
    values: &'a ArrayRef,
    spelling: ValueFormatter<'a>,
    affinity: Affinity,
    is_unix_time: bool,
    buffer: String,
}

impl<'a> Binding<'a> {
    pub fn new(values: &'a ArrayRef, column: &TableColumn) -> Result<Self> {
        Ok(Self {
            values,
            spelling: ValueFormatter::new(values)?,
            affinity: affinity(&column.declared),
            is_unix_time: column.is_unix_time,
            buffer: String::new(),
        })
    }

    pub fn get(&mut self, row: usize) -> Result<ValueRef<'_>> {
        let values = self.values;
        Ok(match values.data_type() {
            _ if values.is_null(row) => ValueRef::Null,
            DataType::Int64 => ValueRef::Integer(values.as_primitive::<Int64Type>().value(row)),
            DataType::Float64 => ValueRef::Real(values.as_primitive::<Float64Type>().value(row)),
            DataType::Boolean => ValueRef::Integer(values.as_boolean().value(row).into()),
            DataType::Binary => ValueRef::Blob(values.as_binary::<i32>().value(row)),
            DataType::Timestamp(..) if self.is_unix_time => {
                match values.as_primitive::<TimestampMicrosecondType>().value(row) {
                    micros if micros % 1_000_000 == 0 => ValueRef::Integer(micros / 1_000_000),
                    micros => ValueRef::Real(micros as f64 / 1e6),
                }
            }
            DataType::Timestamp(..) => {
                // As SQLite's own functions spell it, so that the two compare.
                let text = self.spelling.get(row, &mut self.buffer)?.unwrap_or_default();
                self.buffer = text.trim_end_matches('Z').replacen('T', " ", 1);
                ValueRef::Text(self.buffer.as_bytes())
            }
            other => match self.spelling.get(row, &mut self.buffer)?.unwrap_or_default() {
                text if other.is_numeric() && self.affinity == Affinity::Numeric => number(text),
                text => ValueRef::Text(text.as_bytes()),
            },
        })
    }
}

/// Appends a stored value as text. Returns false if that is not what its column holds.
pub(super) fn push_text(value: ValueRef, column: &TableColumn, texts: &mut StringBuilder) -> bool {
    let micros = match value {
        ValueRef::Integer(seconds) if column.is_unix_time => seconds.checked_mul(1_000_000),
        ValueRef::Real(seconds) if column.is_unix_time => Some((seconds * 1e6).round() as i64),
        _ => None,
    };
    let _ = match value {
        _ if let Some(moment) = micros.and_then(timestamp_us_to_datetime) => {
            write!(texts, "{moment}")
        }
        ValueRef::Null => {
            texts.append_null();
            return true;
        }
        ValueRef::Integer(whole) => write!(texts, "{whole}"),
        ValueRef::Real(number) => write!(texts, "{number:?}"),
        ValueRef::Text(bytes) => texts.write_str(&String::from_utf8_lossy(bytes)),
        ValueRef::Blob(bytes) => texts
            .write_str("\\x")
            .and_then(|()| bytes.iter().try_for_each(|byte| write!(texts, "{byte:02x}"))),
    };
    texts.append_value("");
    match value {
        ValueRef::Blob(_) => column.data_type == DataType::Binary,
        ValueRef::Text(bytes) => str::from_utf8(bytes).is_ok(),
        _ => true,
    }
}
