//! Decodes the rows of a binary COPY.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, ListArray, PrimitiveArray, StringArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type,
    Int64Type, Schema, Time64MicrosecondType, TimestampMicrosecondType,
};
use siftload_core::value::FieldType;
use siftload_core::{ErrorKind, RowError};

use crate::error::{LoadError, Result};
use crate::source::Decoded;

/// The signature, the flags, and the length of an extension that no server sends.
pub(super) const HEADER_BYTES: usize = 19;
pub(super) const TRAILER: &[u8] = &[0xff, 0xff];

/// From 1970 to 2000, where the server starts to count.
const EPOCH_DAYS: i32 = 10_957;
const DAY_MICROS: i64 = 86_400_000_000;

type Cell<'a> = Option<&'a [u8]>;

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*first)
}

#[inline]
fn cell<'a>(bytes: &mut &'a [u8]) -> Option<Cell<'a>> {
    match i32::from_be_bytes(take(bytes)?) {
        -1 => Some(None),
        length => bytes.split_off(..usize::try_from(length).ok()?).map(Some),
    }
}

/// A value that Arrow's type cannot hold is null, and an error of its row.
pub(super) fn decode(mut bytes: &[u8], rows: usize, schema: &Schema) -> Result<Decoded> {
    let mut columns: Vec<Vec<Cell>> =
        schema.fields().iter().map(|_| Vec::with_capacity(rows)).collect();
    let split = (0..rows).try_for_each(|_| {
        (usize::from(u16::from_be_bytes(take(&mut bytes)?)) == columns.len()).then_some(())?;
        columns.iter_mut().try_for_each(|column| cell(&mut bytes).map(|cell| column.push(cell)))
    });
    if split.is_none() || !bytes.is_empty() {
        return Err(LoadError::Table("the server has sent rows that cannot be read".into()));
    }
    let (mut arrays, mut errors) = (Vec::new(), Vec::new());
    for (field, cells) in schema.fields().iter().zip(&columns) {
        let values = arrays.push_mut(values(cells, field.data_type())?);
        let lost = values.nulls().map(|valid| !valid.inner());
        for row in
            lost.iter().flat_map(|lost| lost.set_indices()).filter(|&row| cells[row].is_some())
        {
            let reason = ErrorKind::BadValue
                .because(format!("it does not fit {}", FieldType::describe(field.data_type())));
            let reason = reason.advise("a query can round it, or cast it to text");
            errors
                .push(RowError { field: Some(field.name().clone()), ..RowError::new(row, reason) });
        }
    }
    Ok((arrays, errors))
}

fn fixed<T: ArrowPrimitiveType, const N: usize>(
    cells: &[Cell],
    data_type: &DataType,
    read: impl Fn([u8; N]) -> Option<T::Native>,
) -> ArrayRef {
    let values = cells.iter().map(|&cell| read(cell?.try_into().ok()?));
    Arc::new(values.collect::<PrimitiveArray<T>>().with_data_type(data_type.clone()))
}

fn values<'a>(cells: &[Cell<'a>], data_type: &DataType) -> Result<ArrayRef> {
    Ok(match data_type {
        DataType::Int16 => {
            fixed::<Int16Type, 2>(cells, data_type, |bytes| Some(i16::from_be_bytes(bytes)))
        }
        DataType::Int32 => {
            fixed::<Int32Type, 4>(cells, data_type, |bytes| Some(i32::from_be_bytes(bytes)))
        }
        DataType::Int64 => {
            fixed::<Int64Type, 8>(cells, data_type, |bytes| Some(i64::from_be_bytes(bytes)))
        }
        DataType::Float32 => {
            fixed::<Float32Type, 4>(cells, data_type, |bytes| Some(f32::from_be_bytes(bytes)))
        }
        DataType::Float64 => {
            fixed::<Float64Type, 8>(cells, data_type, |bytes| Some(f64::from_be_bytes(bytes)))
        }
        // The least and the greatest number stand for infinity.
        DataType::Date32 => fixed::<Date32Type, 4>(cells, data_type, |bytes| {
            Some(i32::from_be_bytes(bytes))
                .filter(|&days| days != i32::MIN)?
                .checked_add(EPOCH_DAYS)
        }),
        DataType::Timestamp(..) => {
            fixed::<TimestampMicrosecondType, 8>(cells, data_type, |bytes| {
                let micros =
                    Some(i64::from_be_bytes(bytes)).filter(|&micros| micros != i64::MIN)?;
                micros.checked_add(i64::from(EPOCH_DAYS) * DAY_MICROS)
            })
        }
        DataType::Time64(_) => fixed::<Time64MicrosecondType, 8>(cells, data_type, |bytes| {
            Some(i64::from_be_bytes(bytes)).filter(|micros| (0..DAY_MICROS).contains(micros))
        }),
        &DataType::Decimal128(digits, scale) => {
            let limit = 10_u128.pow(digits.into());
            let values = cells
                .iter()
                .map(|&cell| unscaled(cell?, scale).filter(|value| value.unsigned_abs() < limit));
            Arc::new(
                values
                    .collect::<PrimitiveArray<Decimal128Type>>()
                    .with_data_type(data_type.clone()),
            )
        }
        DataType::Boolean => {
            Arc::new(cells.iter().map(|&cell| Some(cell? != [0])).collect::<BooleanArray>())
        }
        DataType::Binary => Arc::new(BinaryArray::from_opt_vec(cells.into())),
        DataType::List(item) => {
            let (mut items, mut ends) = (Vec::new(), vec![0]);
            let read = |&cell: &Cell<'a>| {
                let is_read = cell.and_then(|cell| list_items(cell, &mut items)).is_some();
                ends.push(items.len() as i32);
                is_read
            };
            let mut is_read: Vec<bool> = cells.iter().map(read).collect();
            let typed = values(&items, item.data_type())?;
            for (is_read, &[start, end]) in is_read.iter_mut().zip(ends.array_windows()) {
                *is_read &= (start as usize..end as usize)
                    .all(|item| items[item].is_none() || typed.is_valid(item));
            }
            Arc::new(ListArray::try_new(
                item.clone(),
                OffsetBuffer::new(ends.into()),
                typed,
                Some(is_read.into()),
            )?)
        }
        _ => Arc::new(StringArray::try_from_binary(cells.iter().copied().collect())?),
    })
}

/// Adds the items of an array, unless it has several dimensions.
fn list_items<'a>(mut bytes: &'a [u8], items: &mut Vec<Cell<'a>>) -> Option<()> {
    let (dimensions, _flags_and_type) =
        (u32::from_be_bytes(take(&mut bytes)?), take::<8>(&mut bytes)?);
    if dimensions == 0 {
        return Some(());
    }
    let (length, _first_index) = (u32::from_be_bytes(take(&mut bytes)?), take::<4>(&mut bytes)?);
    (dimensions == 1).then_some(())?;
    (0..length).try_for_each(|_| cell(&mut bytes).map(|item| items.push(item)))
}

/// A `numeric`, whose digits are to the base 10,000, unless it is no number or has more decimals.
fn unscaled(mut bytes: &[u8], scale: i8) -> Option<i128> {
    let [_count, weight, sign, _shown] = [(); 4].map(|()| take(&mut bytes).map(i16::from_be_bytes));
    let (mut value, mut exponent) = (0_i128, 4 * i32::from(weight?) + i32::from(scale));
    for digit in bytes.as_chunks().0.iter().map(|&digit| u16::from_be_bytes(digit)) {
        let part = match u32::try_from(exponent) {
            _ if digit == 0 => 0,
            Ok(zeros) => POWERS.get(zeros as usize)?.checked_mul(digit.into())?,
            Err(_) => {
                let divisor = 10_u16.checked_pow(exponent.unsigned_abs())?;
                (digit % divisor == 0).then(|| i128::from(digit / divisor))?
            }
        };
        (value, exponent) = (value.checked_add(part)?, exponent - 4);
    }
    match sign? {
        0 => Some(value),
        0x4000 => Some(-value),
        _ => None,
    }
}

static POWERS: [i128; 39] = {
    let (mut powers, mut place) = ([1; 39], 1);
    while place < powers.len() {
        powers[place] = powers[place - 1] * 10;
        place += 1;
    }
    powers
};

#[test]
fn any_bytes_give_rows_or_an_error() {
    use arrow::datatypes::{Field, TimeUnit};

    let mut random = fastrand::Rng::with_seed(7);
    let types = [
        DataType::Date32,
        DataType::Timestamp(TimeUnit::Microsecond, None),
        DataType::Utf8,
        DataType::Decimal128(38, 18),
        DataType::Decimal128(3, -2),
        DataType::new_list(DataType::Decimal128(9, 2), true),
    ];
    let mut whole = 0;
    for _ in 0..50_000 {
        let schema =
            Schema::new(vec![Field::new("a", types[random.usize(..types.len())].clone(), true)]);
        let value: Vec<u8> = (0..random.usize(..12) * 4)
            .map(|_| [0, 0, 0, 1, 8, 0x7f, 0xff][random.usize(..7)])
            .collect();
        let mut row = [&[0, 1], &(value.len() as u32).to_be_bytes()[..], &value].concat();
        row.truncate(if random.u8(..8) == 0 { random.usize(..row.len()) } else { row.len() });
        if let Ok((arrays, errors)) = decode(&row, 1, &schema) {
            arrays[0].to_data().validate_full().unwrap();
            assert_eq!((arrays[0].len(), arrays[0].null_count()), (1, errors.len()));
            whole += 1;
        }
    }
    assert!((30_000..45_000).contains(&whole), "{whole}");
}
