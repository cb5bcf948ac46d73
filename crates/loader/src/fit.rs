//! Gives values the type of the column that stores them. A value fits if it would come back whole.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, StructArray, make_array, make_comparator, new_null_array,
};
use arrow::compute::{can_cast_types, cast};
use arrow::datatypes::{DataType, TimeUnit};
use siftload_core::value::{CellError, DecimalMark, FieldType, NumberMarks, ValueFormat};
use siftload_core::{Reason, names, plain::exact_cast, unnest};

use crate::error::{LoadError, Result};
use crate::table::TableColumn;
use crate::text::to_text;

/// The values, and those among them that mean nothing because they do not fit.
pub(crate) type Fitted = (ArrayRef, Vec<CellError>);

/// How programs write numbers.
pub(crate) const POINT: NumberMarks = NumberMarks {
    decimal: Some(DecimalMark::Point),
    point_may_group: false,
    has_stored_values: false,
};

pub(crate) const CHANGED: &str = "it would not stay the same";

/// [Converts](convert) values, and then checks them as the column asks.
pub(crate) fn fit(values: &ArrayRef, column: &TableColumn, marks: NumberMarks) -> Result<Fitted> {
    let (values, mut faults) = convert(values, column, marks)?;
    let Some(check) = &column.check else { return Ok((values, faults)) };
    let (values, more) = match values.data_type() {
        DataType::List(item) => each_item(&values, item.clone(), |items| check(items))?,
        _ => check(values)?,
    };
    faults.extend(more);
    Ok((values, faults))
}

/// Fails if no value of this type could fit.
pub(crate) fn convert(
    values: &ArrayRef,
    column: &TableColumn,
    marks: NumberMarks,
) -> Result<Fitted> {
    let is_uuid = column.declared == "uuid" && *values.data_type() == DataType::FixedSizeBinary(16);
    if is_uuid || (column.takes_json && values.data_type().is_nested()) {
        return Ok((Arc::new(to_text(values)?), Vec::new()));
    }
    to_type(values, &column.data_type, marks)
}

pub(crate) fn to_type(values: &ArrayRef, to: &DataType, marks: NumberMarks) -> Result<Fitted> {
    let unrelated = || LoadError::Mismatch(format!("{} cannot become {to}", values.data_type()));
    match (values.data_type(), to) {
        (from, _) if from == to => Ok((values.clone(), Vec::new())),
        (DataType::Null, _) => Ok((new_null_array(to, values.len()), Vec::new())),
        (DataType::List(_), DataType::List(item)) => {
            each_item(values, item.clone(), |items| to_type(&items, item.data_type(), marks))
        }
        (DataType::FixedSizeList(item, _) | DataType::LargeList(item), _) => {
            to_type(&cast(values, &DataType::List(item.clone()))?, to, marks)
        }
        (DataType::Dictionary(_, plain), _) => to_type(&cast(values, plain)?, to, marks),
        (DataType::LargeUtf8 | DataType::Utf8View, _) => {
            to_type(&exact_cast(values, &DataType::Utf8)?, to, marks)
        }
        (DataType::Struct(own), DataType::Struct(fields)) => {
            // A table may have replaced the signs that it forbids in a name.
            let loose = |name: &str| names::key(name).replace(|c: char| !c.is_alphanumeric(), "_");
            let find = |name: &str| {
                let exact = own.iter().position(|field| field.name() == name);
                exact.or_else(|| own.iter().position(|field| loose(field.name()) == loose(name)))
            };
            let places: Vec<_> = fields.iter().map(|field| find(field.name())).collect();
            if (0..own.len()).any(|place| !places.contains(&Some(place))) {
                return Err(unrelated());
            }
            let (structs, mut columns, mut faults) = (values.as_struct(), Vec::new(), Vec::new());
            for (field, place) in fields.iter().zip(places) {
                let nulls = || new_null_array(&DataType::Null, values.len());
                let column = place.map_or_else(nulls, |place| structs.column(place).clone());
                let (column, more) = to_type(&column, field.data_type(), marks)?;
                columns.push(column);
                faults.extend(more.into_iter().filter(|fault| structs.is_valid(fault.row)));
            }
            let structs = StructArray::try_new(fields.clone(), columns, structs.nulls().cloned())?;
            Ok((Arc::new(structs), faults))
        }
        (from, DataType::Utf8) if !from.is_nested() && !from.is_binary() => {
            Ok((Arc::new(to_text(values)?), Vec::new()))
        }
        (DataType::Utf8, _) => read(values, to, marks).unwrap_or_else(|| Err(unrelated())),
        (from, _) if family(from) == family(to) && can_cast_types(from, to) => {
            round_trip(values, to)
        }
        _ => Err(unrelated()),
    }
}

/// Types whose values can stand for each other.
fn family(data_type: &DataType) -> std::mem::Discriminant<DataType> {
    std::mem::discriminant(&match data_type {
        DataType::Date32 | DataType::Date64 | DataType::Timestamp(..) => DataType::Date32,
        DataType::Time32(_) | DataType::Time64(_) => DataType::Time64(TimeUnit::Microsecond),
        other if other.is_numeric() || *other == DataType::Boolean => DataType::Int64,
        other if other.is_binary() => DataType::Binary,
        other => other.clone(),
    })
}

pub(crate) fn each_item(
    lists: &ArrayRef,
    item: arrow::datatypes::FieldRef,
    work: impl FnOnce(ArrayRef) -> Result<Fitted>,
) -> Result<Fitted> {
    let (offsets, items) = unnest(lists);
    let (items, mut faults) = work(items)?;
    for fault in &mut faults {
        fault.row = offsets.partition_point(|&start| start as usize <= fault.row) - 1;
    }
    faults.retain(|fault| lists.is_valid(fault.row));
    Ok((Arc::new(ListArray::try_new(item, offsets, items, lists.nulls().cloned())?), faults))
}

/// The type in which text is read on its way to this one.
fn natural(data_type: &DataType) -> Option<FieldType> {
    Some(match data_type {
        DataType::UInt64 => FieldType::Decimal { precision: 20, scale: 0 },
        DataType::Timestamp(..) => FieldType::Timestamp,
        DataType::Time32(_) | DataType::Time64(_) => FieldType::Time,
        DataType::List(item) if !item.data_type().is_nested() => {
            FieldType::List(natural(item.data_type())?.into())
        }
        other if other.is_integer() => FieldType::Integer,
        other if other.is_floating() => FieldType::Float,
        other => FieldType::of(other).filter(|_| !other.is_nested())?,
    })
}

/// Reads text by the rules of a source. Unlike there, nobody has said that it is not a code.
fn read(values: &ArrayRef, to: &DataType, marks: NumberMarks) -> Option<Result<Fitted>> {
    let texts = values.as_string::<i32>();
    let mut column = ValueFormat { field_type: natural(to)?, ..marks.format() }.read_strings(texts);
    if to.is_numeric() {
        let is_code = |text: &str| matches!(text.trim().as_bytes(), [b'0', b'0'..=b'9', ..]);
        let codes = texts.iter().enumerate().filter(|(_, text)| text.is_some_and(is_code));
        let reason = Reason::from("its leading zeros would be lost")
            .advise("if they mean nothing, give the field a type");
        column.faults.extend(codes.map(|(row, _)| CellError { row, reason: reason.clone() }));
    }
    let fitted = to_type(&column.values, to, marks);
    Some(fitted.map(|(values, more)| (values, [column.faults, more].concat())))
}

fn round_trip(values: &ArrayRef, to: &DataType) -> Result<Fitted> {
    // A time with no zone is taken as UTC, which is what sources give.
    let without_zone = |data_type: &DataType| match data_type {
        DataType::Timestamp(unit, _) => DataType::Timestamp(*unit, None),
        other => other.clone(),
    };
    let relabel = |array: &ArrayRef, data_type: DataType| -> Result<ArrayRef> {
        Ok(make_array(array.to_data().into_builder().data_type(data_type).build()?))
    };
    let from = without_zone(values.data_type());
    let values = relabel(values, from.clone())?;
    let there = nearest(&values, &without_zone(to))?;
    let mut ways_back = vec![nearest(&there, &from)?];
    if to.is_floating() && from.is_floating() {
        // The 0.1 of a narrow float is another number than that of a wide one, and means the same.
        ways_back.push(cast(&to_text(&there)?, &from)?);
    }
    let comparisons =
        ways_back.iter().map(|back| make_comparator(&values, back, Default::default()));
    let comparisons = comparisons.collect::<Result<Vec<_>, _>>()?;
    let changed = (0..values.len())
        .filter(|&row| !comparisons.iter().any(|compare| compare(row, row).is_eq()));
    let faults = changed.map(|row| CellError { row, reason: CHANGED.into() }).collect();
    Ok((relabel(&there, to.clone())?, faults))
}

/// The nearest values, or nulls.
fn nearest(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    // The shortest text that gives a float back is the number that was meant.
    Ok(match (values.data_type(), to) {
        (DataType::Decimal128(..), _) if to.is_floating() => cast(&to_text(values)?, to)?,
        (from, DataType::Decimal128(_, 0..)) if from.is_floating() => {
            to_type(&(Arc::new(to_text(values)?) as ArrayRef), to, POINT)?.0
        }
        _ => cast(values, to)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::shown;

    #[test]
    fn a_value_fits_only_if_nothing_of_it_is_lost() {
        let millis = DataType::Timestamp(TimeUnit::Millisecond, Some("Europe/Paris".into()));
        let short_items = DataType::new_list(DataType::Int16, true);
        for (from, text, to, expected) in [
            ("integer", "32767", DataType::Int16, Some("32767")),
            ("integer", "32768", DataType::Int16, None),
            ("integer", "-1", DataType::UInt32, None),
            ("integer", "9007199254740993", DataType::Float64, None),
            ("integer", "1000", DataType::Decimal128(5, 2), None),
            ("integer", "2", DataType::Boolean, None),
            ("integer", "7", DataType::Utf8, Some("7")),
            ("decimal(9,3)", "1.50", DataType::Decimal128(5, 2), Some("1.50")),
            ("decimal(9,3)", "1.505", DataType::Decimal128(5, 2), None),
            ("decimal(9,2)", "7.00", DataType::Int64, Some("7")),
            ("decimal(9,2)", "7.50", DataType::Int64, None),
            ("decimal(9,2)", "0.10", DataType::Float32, Some("0.1")),
            ("decimal(30,2)", "1234567890123456789.01", DataType::Float64, None),
            ("float", "0.1", DataType::Float32, Some("0.1")),
            ("float", "16777217", DataType::Float32, None),
            ("float", "1e-7", DataType::Decimal128(20, 8), Some("0.00000010")),
            ("float", "0.125", DataType::Decimal128(9, 2), None),
            ("float", "1.5", DataType::Int64, None),
            ("float", "NaN", DataType::Int64, None),
            ("timestamp", "2026-03-01 00:00:00", DataType::Date32, Some("2026-03-01")),
            ("timestamp", "2026-03-01 00:00:01", DataType::Date32, None),
            ("timestamp", "2026-03-01 12:00:00", millis.clone(), Some("2026-03-01T13:00:00+01:00")),
            ("timestamp", "2026-03-01 12:00:00.0001", millis, None),
            ("text", "12", DataType::Int32, Some("12")),
            ("text", "012", DataType::Int32, None),
            ("text", "twelve", DataType::Int32, None),
            ("text", "31 Dec 2026", DataType::Date32, Some("2026-12-31")),
            ("text", "01/02/2026", DataType::Date32, None),
            ("list(integer)", "[1, 2]", short_items.clone(), Some("[1,2]")),
            ("list(integer)", "[1, 70000]", short_items, None),
        ] {
            let format = ValueFormat { field_type: from.parse().unwrap(), ..POINT.format() };
            let (values, faults) = to_type(&format.read_one(text).unwrap(), &to, POINT).unwrap();
            assert_eq!(*values.data_type(), to);
            let fitted = shown(&values, 0).filter(|_| faults.is_empty());
            assert_eq!(fitted.as_deref(), expected, "{from} {text} as {to}");
        }
    }

    #[test]
    fn unrelated_types_never_fit() {
        let list = DataType::new_list(DataType::Utf8, true);
        for (from, to) in [
            (DataType::Date32, DataType::Int32),
            (DataType::Int64, DataType::Date32),
            (list, DataType::Utf8),
        ] {
            assert!(to_type(&new_null_array(&from, 0), &to, POINT).is_err(), "{from} as {to}");
        }
    }
}
