//! Arithmetic. It is exact unless a float takes part, or a decimal is divided.

use arrow::array::AsArray;
use arrow::datatypes::{DECIMAL128_MAX_PRECISION as MAX_DIGITS, DataType, Float64Type, Int64Type};
use siftload_core::Reason;

use super::exact::{DIVISION_BY_ZERO, Rounding, divide, fit, multiply, rescale, units};
use super::{Call, Compiled, Function, temporal};
use crate::expression::Expr;
use crate::types::{decimal, number_literal};

pub(super) const FUNCTIONS: &[Function] = &[
    (&["+", "-"], add_or_subtract),
    (&["*"], |call| binary(call, Operator::Multiply)),
    (&["/"], |call| binary(call, Operator::Divide)),
    (&["%", "mod"], |call| binary(call, Operator::Remainder)),
    (&["abs"], |call| unary(call, i128::abs, f64::abs)),
    (&["sign"], sign),
    (&["round"], |call| round(call, Rounding::HalfAway)),
    (&["floor"], |call| round(call, Rounding::Down)),
    (&["ceil", "ceiling"], |call| round(call, Rounding::Up)),
    (&["trunc"], |call| round(call, Rounding::TowardZero)),
    (&["sqrt"], |call| of_floats(call, 1, |a, _| Ok(a.sqrt()))),
    (&["exp"], |call| of_floats(call, 1, |a, _| Ok(a.exp()))),
    (&["ln"], |call| of_floats(call, 1, |a, _| Ok(a.ln()))),
    (&["log10"], |call| of_floats(call, 1, |a, _| Ok(a.log10()))),
    (&["power", "pow"], |call| of_floats(call, 2, |a, b| Ok(a.powf(b)))),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Call {
    fn numeric(self, least: usize, most: usize) -> Result<Self, String> {
        let Self { name, args } = self.arity(least, most)?;
        Ok(Self { name, args: args.into_iter().map(Expr::numeric).collect::<Result<_, _>>()? })
    }
}

fn add_or_subtract(call: Call) -> Compiled {
    let subtract = call.name == "-";
    match call.args.len() {
        1 if subtract => unary(call, |units| -units, |value| -value),
        1 => unary(call, |units| units, |value| value),
        _ if call.args.iter().any(|arg| arg.data_type.is_temporal()) => {
            temporal::add_or_subtract(call, subtract)
        }
        _ => binary(call, if subtract { Operator::Subtract } else { Operator::Add }),
    }
}

fn binary(call: Call, operator: Operator) -> Compiled {
    let call = call.numeric(2, 2)?;
    let all = |data_type: DataType| call.args.iter().all(|arg| arg.data_type == data_type);
    let integers = all(DataType::Int64);
    if call.args.iter().any(|arg| arg.data_type == DataType::Float64)
        || (integers && operator == Operator::Divide)
    {
        return of_floats(call, 2, move |a, b| match operator {
            Operator::Divide | Operator::Remainder if b == 0.0 => Err(DIVISION_BY_ZERO.into()),
            Operator::Add => Ok(a + b),
            Operator::Subtract => Ok(a - b),
            Operator::Multiply => Ok(a * b),
            Operator::Divide => Ok(a / b),
            Operator::Remainder => Ok(a % b),
        });
    }
    let ((a_whole, a_scale), (b_whole, b_scale)) = (call.args[0].digits(), call.args[1].digits());
    let (whole, scale) = match operator {
        Operator::Add | Operator::Subtract | Operator::Remainder => {
            (a_whole.max(b_whole) + 1, a_scale.max(b_scale))
        }
        Operator::Multiply => (a_whole + b_whole, a_scale + b_scale),
        Operator::Divide => (a_whole + b_scale, (a_scale + 4).clamp(6, MAX_DIGITS)),
    };
    if scale > MAX_DIGITS {
        return Err(format!(
            "the result would have {scale} decimal places, and {MAX_DIGITS} is the most; round a factor first"
        ));
    }
    let result = if integers { DataType::Int64 } else { decimal(whole, scale) };
    let (a_scale, b_scale, scale) = (a_scale.into(), b_scale.into(), scale.into());
    call.gives(result.clone(), move |args, rows| {
        let (a, b) = (units(&args[0]), units(&args[1]));
        let aligned = |a, b| {
            rescale(a, a_scale, scale, Rounding::Down).zip(rescale(
                b,
                b_scale,
                scale,
                Rounding::Down,
            ))
        };
        fit(rows, &result, |row| {
            let (a, b) = (a(row)?, b(row)?);
            Some(match operator {
                Operator::Divide | Operator::Remainder if b == 0 => Err(DIVISION_BY_ZERO.into()),
                Operator::Add => Ok(aligned(a, b).and_then(|(a, b)| a.checked_add(b))),
                Operator::Subtract => Ok(aligned(a, b).and_then(|(a, b)| a.checked_sub(b))),
                Operator::Multiply => Ok(multiply(a, b)),
                Operator::Divide => Ok(divide(a, b, scale + b_scale - a_scale)),
                Operator::Remainder => Ok(aligned(a, b).and_then(|(a, b)| a.checked_rem(b))),
            })
        })
    })
}

fn unary(call: Call, exact: fn(i128) -> i128, float: fn(f64) -> f64) -> Compiled {
    let call = call.numeric(1, 1)?;
    match call.args[0].data_type.clone() {
        DataType::Float64 => of_floats(call, 1, move |value, _| Ok(float(value))),
        same => call.gives(same.clone(), move |args, rows| {
            let value = units(&args[0]);
            fit(rows, &same, |row| Some(Ok(Some(exact(value(row)?)))))
        }),
    }
}

fn sign(call: Call) -> Compiled {
    call.numeric(1, 1)?.takes(&[DataType::Float64], 0)?.gives(DataType::Int64, |args, rows| {
        let value = args[0].values::<Float64Type>();
        rows.integer(|row| Some(Ok(value(row)?.partial_cmp(&0.0)? as i64)))
    })
}

fn of_floats(
    call: Call,
    count: usize,
    compute: impl Fn(f64, f64) -> Result<f64, Reason> + Send + Sync + 'static,
) -> Compiled {
    call.numeric(count, count)?.takes(&[DataType::Float64, DataType::Float64][..count], 0)?.gives(
        DataType::Float64,
        move |args, rows| {
            let (a, b) = (args[0].values::<Float64Type>(), args[count - 1].values::<Float64Type>());
            rows.primitive::<Float64Type>(&DataType::Float64, |row| {
                let (a, b) = (a(row)?, b(row)?);
                Some(compute(a, b).and_then(|result| {
                    match a.is_finite() && b.is_finite() && !result.is_finite() {
                        true => Err("overflow: the result is not a finite number".into()),
                        false => Ok(result),
                    }
                }))
            })
        },
    )
}

fn round(call: Call, rounding: Rounding) -> Compiled {
    let mut call = call.numeric(1, 2)?;
    let places = if call.args.len() == 2 { call.args.remove(1) } else { number_literal("0")? };
    let places = places
        .as_constant()
        .and_then(|places| places.as_primitive_opt::<Int64Type>()?.iter().next()?)
        .filter(|places| places.abs() <= 38);
    let places = places.ok_or("the places must be a whole number from -38 to 38")? as i32;
    if call.args[0].data_type == DataType::Float64 {
        return of_floats(call, 1, move |value, _| Ok(round_float(value, places, rounding)));
    }
    let (whole, scale) = call.args[0].digits();
    let (from, kept) = (i32::from(scale), places.min(scale.into()));
    let result = if call.args[0].data_type == DataType::Int64 {
        DataType::Int64
    } else {
        decimal(whole + 1, kept.max(0) as u8)
    };
    call.gives(result.clone(), move |args, rows| {
        let value = units(&args[0]);
        fit(rows, &result, |row| {
            Some(Ok(rescale(value(row)?, from, kept, rounding)
                .and_then(|units| rescale(units, kept, kept.max(0), rounding))))
        })
    })
}

/// Rounds the number that the float is written as, so that 1.005 goes up and 0.29 is not cut to 0.28.
fn round_float(value: f64, places: i32, rounding: Rounding) -> f64 {
    let shift = |value: f64, by: i32| {
        if by == 0 { Some(value) } else { format!("{value}e{by}").parse::<f64>().ok() }
    };
    let whole = shift(value, places).filter(|shifted| shifted.is_finite()).map(match rounding {
        Rounding::HalfAway => f64::round,
        Rounding::Down => f64::floor,
        Rounding::Up => f64::ceil,
        Rounding::TowardZero => f64::trunc,
    });
    whole.and_then(|whole| shift(whole, -places)).unwrap_or(value)
}
