//! The types of a server's columns, and what they can hold.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::{DataType, Field, TimeUnit};
use siftload_core::flow::lock;
use siftload_core::value::CellError;

use super::{SharedClient, checked_name};
use crate::collation::Collation;
use crate::database::sql::{check_each, widened};
use crate::error::Result;
use crate::fit;
use crate::table::{TableColumn, ValueValidator};

/// A type modifier counts the four bytes of a value's header.
const HEADER: i32 = 4;

/// How a `numeric` with no scale is held if the input has none either. Its last zeros are not sent.
pub(super) const ANY_NUMBER: DataType = DataType::Decimal128(38, 18);

pub(super) fn new_column(shared: &SharedClient, field: &Field) -> Result<TableColumn> {
    let scalar = |data_type: &DataType| match (data_type, widened(data_type)) {
        (DataType::Int8 | DataType::Int16 | DataType::UInt8, _) => "smallint".into(),
        (DataType::Int32 | DataType::UInt16, _) => "integer".into(),
        (DataType::Float32, _) => "real".into(),
        (_, DataType::Int64) => "bigint".into(),
        (_, DataType::Float64) => "double precision".into(),
        (_, DataType::Decimal128(digits, scale)) => format!("numeric({digits},{scale})"),
        (_, DataType::Boolean) => "boolean".into(),
        (_, DataType::Binary) => "bytea".into(),
        (_, DataType::Date32) => "date".into(),
        (_, DataType::Time64(_)) => "time".into(),
        (_, DataType::Timestamp(_, None)) => "timestamp".into(),
        (_, DataType::Timestamp(..)) => "timestamptz".into(),
        _ => "text".to_owned(),
    };
    let declared = match field.data_type() {
        DataType::List(item) if !item.data_type().is_nested() && !item.data_type().is_binary() => {
            scalar(item.data_type()) + "[]"
        }
        other if other.is_nested() => "jsonb".into(),
        other => scalar(other),
    };
    let id = lock(&shared.client).query_one("SELECT $1::text::regtype::oid", &[&declared])?.get(0);
    let item = if let DataType::List(item) = field.data_type() {
        item.data_type()
    } else {
        field.data_type()
    };
    let modifier = match widened(item) {
        DataType::Decimal128(digits, scale) => {
            (i32::from(digits) << 16 | i32::from(scale)) + HEADER
        }
        _ => -1,
    };
    column(shared, checked_name(field.name())?, id, modifier, Some(field.data_type()))
}

/// A column of the type with this id and modifier. One that takes any number takes the `input`'s.
pub(super) fn column(
    shared: &SharedClient,
    name: &str,
    id: u32,
    modifier: i32,
    input: Option<&DataType>,
) -> Result<TableColumn> {
    let query = "SELECT CASE WHEN typnamespace = 'pg_catalog'::regnamespace THEN typname::text ELSE '' END,
        typbasetype, typtypmod, CASE WHEN typcategory = 'A' THEN typelem ELSE 0 END, typnotnull,
        typdefault IS NOT NULL, format_type(oid, $2), format_type(oid, -1) FROM pg_type WHERE oid = $1";
    let row = lock(&shared.client).query_one(query, &[&id, &modifier])?;
    let (base, item, declared): (u32, u32, String) = (row.get(1), row.get(3), row.get(6));
    if base != 0 {
        let table_column = column(shared, name, base, row.get(2), input)?;
        let (nullable, has_default) = (
            table_column.nullable && !row.get::<_, bool>(4),
            table_column.has_default || row.get(5),
        );
        return Ok(TableColumn { nullable, has_default, ..table_column });
    }
    if item != 0 {
        let input = input
            .map(|input| if let DataType::List(item) = input { item.data_type() } else { input });
        let table_column = column(shared, name, item, modifier, input)?;
        let item = if table_column.data_type.is_nested() || table_column.data_type.is_binary() {
            DataType::Utf8
        } else {
            table_column.data_type
        };
        return Ok(TableColumn {
            data_type: DataType::new_list(item, true),
            declared,
            takes_json: false,
            ..table_column
        });
    }
    let (kind, micros) = (row.get::<_, &str>(0), TimeUnit::Microsecond);
    let data_type = match (kind, input.map(widened)) {
        ("int2", _) => DataType::Int16,
        ("int4", _) => DataType::Int32,
        ("int8", _) => DataType::Int64,
        ("float4", _) => DataType::Float32,
        ("float8", _) => DataType::Float64,
        ("bool", _) => DataType::Boolean,
        ("bytea", _) => DataType::Binary,
        ("date", _) => DataType::Date32,
        ("time", _) => DataType::Time64(micros),
        ("timestamp", _) => DataType::Timestamp(micros, None),
        ("timestamptz", _) => DataType::Timestamp(micros, Some("UTC".into())),
        ("money", _) => DataType::Decimal128(19, 2),
        ("numeric", _) if modifier >= HEADER => {
            // The scale is eleven bits with a sign.
            let (digits, scale) = (
                (modifier - HEADER) >> 16,
                ((((modifier - HEADER) & 0x7ff) ^ 0x400) - 0x400).clamp(-38, 38),
            );
            DataType::Decimal128(digits.max(scale).min(38) as u8, scale as i8)
        }
        ("numeric", Some(DataType::Decimal128(_, scale))) => DataType::Decimal128(38, scale),
        ("numeric", Some(DataType::Int64)) => DataType::Decimal128(38, 0),
        ("numeric", Some(_)) => ANY_NUMBER,
        _ => DataType::Utf8,
    };
    let check = match kind {
        "time" | "timestamp" | "timestamptz" if (0..6).contains(&modifier) => {
            let step = 10_i64.pow(6 - modifier as u32);
            check_each(move |values, row| {
                (values.to_data().buffer::<i64>(0)[row] % step != 0)
                    .then_some("its last digits would be lost")
            })
        }
        _ if data_type == DataType::Utf8 => {
            let length = Some(modifier - HEADER).filter(|_| matches!(kind, "varchar" | "bpchar"));
            let server = (!matches!(kind, "text" | "varchar")).then(|| {
                // A cast would cut or round what the column's modifier, or a type of fixed size, cannot hold.
                let whole = if matches!(kind, "name" | "char") {
                    "v".into()
                } else {
                    format!("v::{}::text", row.get::<_, &str>(7))
                };
                (shared.clone(), format!("v::{declared}::text, v::{declared}::text <> {whole}"))
            });
            Some(text_check(length.and_then(|length| length.try_into().ok()), server))
        }
        _ => None,
    };
    let takes_json = matches!(kind, "text" | "varchar" | "json" | "jsonb");
    let collation = if declared.rsplit('.').next() == Some("citext") {
        Collation::Case
    } else {
        Collation::Exact
    };
    Ok(TableColumn { declared, takes_json, check, collation, ..TableColumn::new(name, data_type) })
}

/// A type that Arrow lacks, such as `uuid`, is left to the `server`. Its two expressions spell a
/// value `v`, and tell whether any of it is lost.
fn text_check(length: Option<usize>, server: Option<(SharedClient, String)>) -> ValueValidator {
    Arc::new(move |values: ArrayRef| {
        let texts = values.as_string::<i32>();
        let fault = |text: &str| match length {
            _ if text.contains('\0') => Some("PostgreSQL cannot store the character NUL"),
            Some(length) if text.len() > length && text.chars().count() > length => {
                Some("it is too long")
            }
            _ => None,
        };
        let faults = texts
            .iter()
            .enumerate()
            .filter_map(|(row, text)| Some(CellError { row, reason: fault(text?)?.into() }));
        let mut faults: Vec<CellError> = faults.collect();
        let Some((shared, expressions)) = &server else { return Ok((values, faults)) };
        let mut given: Vec<Option<&str>> = texts.iter().collect();
        faults.iter().for_each(|fault| given[fault.row] = None);
        let query = format!(
            "SELECT {expressions} FROM unnest($1::text[]) WITH ORDINALITY u(v, n) ORDER BY n"
        );
        // Halving finds the values that it refuses.
        let (mut spelled, mut pending) = (Vec::<Option<String>>::new(), vec![&given[..]]);
        while let Some(some) = pending.pop() {
            match shared.attempt(|client| Ok(client.query(&query, &[&some])?))? {
                Ok(rows) => {
                    for row in rows {
                        let fault =
                            || CellError { row: spelled.len(), reason: fit::CHANGED.into() };
                        faults.extend((row.get::<_, Option<bool>>(1) == Some(true)).then(fault));
                        spelled.push(row.get(0));
                    }
                }
                Err(reason) if some.len() <= 1 => {
                    faults.push(CellError { row: spelled.len(), reason: reason.into() });
                    spelled.push(None);
                }
                Err(_) => pending.extend([&some[some.len() / 2..], &some[..some.len() / 2]]),
            }
        }
        Ok((Arc::new(StringArray::from(spelled)) as ArrayRef, faults))
    })
}
