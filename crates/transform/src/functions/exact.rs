//! Integers and decimals as counts of their smallest unit.

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Decimal128Type, Int64Type, i256};
use siftload_core::value::FieldType;

use crate::rows::{ActiveRows, Arg, CellResult, KernelResult};

pub(crate) const DIVISION_BY_ZERO: &str = "division by zero";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rounding {
    HalfAway,
    Down,
    Up,
    TowardZero,
}

/// The units of an integer or a decimal.
pub(crate) fn units(arg: &Arg) -> impl Fn(usize) -> Option<i128> {
    let (place, integers) = (arg.places(), arg.array.as_primitive_opt::<Int64Type>());
    let decimals = arg.array.as_primitive_opt::<Decimal128Type>();
    move |row| {
        place(row).and_then(|place| {
            integers
                .map(|values| values.value(place).into())
                .or_else(|| Some(decimals?.value(place)))
        })
    }
}

/// Builds an integer or a decimal column. Units that are `None` or do not fit are a fault.
#[inline]
pub(crate) fn fit(
    rows: &mut ActiveRows,
    data_type: &DataType,
    mut units: impl FnMut(usize) -> CellResult<Option<i128>>,
) -> KernelResult {
    let overflow = || {
        format!("overflow: the result is too large for {}", FieldType::describe(data_type)).into()
    };
    match *data_type {
        DataType::Decimal128(precision, _) => {
            let limit = 10_u128.pow(precision.into());
            let check = |units: Option<i128>| {
                units.filter(|units| units.unsigned_abs() < limit).ok_or_else(overflow)
            };
            rows.primitive::<Decimal128Type>(data_type, |row| Some(units(row)?.and_then(check)))
        }
        _ => rows.integer(|row| {
            Some(units(row)?.and_then(|units| {
                units.and_then(|units| units.try_into().ok()).ok_or_else(overflow)
            }))
        }),
    }
}

#[inline]
pub(crate) fn multiply(a: i128, b: i128) -> Option<i128> {
    match (i64::try_from(a), i64::try_from(b)) {
        (Ok(a), Ok(b)) => Some(i128::from(a) * i128::from(b)),
        _ => a.checked_mul(b),
    }
}

pub(crate) fn power_of_ten(exponent: i32) -> Option<i128> {
    const POWERS: [i128; 39] = {
        let (mut powers, mut exponent) = ([1; 39], 1);
        while exponent < powers.len() {
            powers[exponent] = powers[exponent - 1] * 10;
            exponent += 1;
        }
        powers
    };
    POWERS.get(usize::try_from(exponent).ok()?).copied()
}

/// The same number with other decimal places.
#[inline]
pub(crate) fn rescale(units: i128, from: i32, to: i32, rounding: Rounding) -> Option<i128> {
    if to >= from {
        return if to == from { Some(units) } else { multiply(units, power_of_ten(to - from)?) };
    }
    let unit = power_of_ten(from - to).unwrap_or(i128::MAX);
    let (whole, rest) = (units / unit, units % unit);
    let away = match rounding {
        Rounding::HalfAway => rest.abs() >= unit - rest.abs(),
        Rounding::Down => rest < 0,
        Rounding::Up => rest > 0,
        Rounding::TowardZero => false,
    };
    Some(whole + if away { rest.signum() } else { 0 })
}

/// `a × 10^shift / b`, rounded half away from zero. `b` is not zero.
pub(crate) fn divide(a: i128, b: i128, shift: i32) -> Option<i128> {
    let away = if (a < 0) == (b < 0) { 1 } else { -1 };
    if let Some(a) = power_of_ten(shift).and_then(|power| multiply(a, power)) {
        let rest = a.checked_rem(b)?.abs();
        return (a / b).checked_add(if rest >= b.abs() - rest { away } else { 0 });
    }
    let (a, b) = (
        i256::from_i128(a).checked_mul(i256::from(10).checked_pow(shift.try_into().ok()?)?)?,
        i256::from_i128(b),
    );
    let rest = (a % b).wrapping_abs();
    (a / b).to_i128()?.checked_add(if rest >= b.wrapping_abs() - rest { away } else { 0 })
}
