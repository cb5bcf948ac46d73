//! Dates and times. A date stays a date unless a time of day comes into it.

use std::fmt::Write;
use std::time::SystemTime;

use arrow::array::{AsArray, TimestampMicrosecondArray};
use arrow::datatypes::{
    DataType, Date32Type, Int64Type, Time64MicrosecondType, TimestampMicrosecondType,
};
use chrono::format::StrftimeItems;
use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveDateTime, TimeDelta, Timelike};
use siftload_core::value::{FieldType, MICROS_PER_DAY, ValueFormat};

use super::{Call, Compiled, Function};
use crate::expression::Expr;
use crate::rows::{ActiveRows, Arg, CellResult, KernelResult};
use crate::types::{TIME, TIMESTAMP, misfit};

pub(super) const FUNCTIONS: &[Function] = &[
    (
        &[
            "year",
            "quarter",
            "month",
            "week",
            "day",
            "dayofweek",
            "isodow",
            "dayofyear",
            "hour",
            "minute",
            "second",
            "epoch",
        ],
        |call| {
            let name = call.name.clone();
            part(call.arity(1, 1)?, &name)
        },
    ),
    (&["date_part"], |call| with_unit(call, 2, part)),
    (&["date_trunc"], |call| with_unit(call, 2, truncate)),
    (&["date_add"], |call| with_unit(call, 3, add)),
    (&["date_diff", "datediff"], |call| with_unit(call, 3, difference)),
    (&["last_day"], last_day),
    (&["make_date"], make_date),
    (&["strftime"], strftime),
    (&["strptime", "to_date"], strptime),
    (CLOCKS, now),
];

const OUT_OF_RANGE: &str = "overflow: the date is out of range";

#[derive(Clone, Copy)]
enum TimeStep {
    Months(i64),
    Micros(i64),
}

fn unit(name: &str) -> Result<TimeStep, String> {
    Ok(match name {
        "year" => TimeStep::Months(12),
        "quarter" => TimeStep::Months(3),
        "month" => TimeStep::Months(1),
        "week" => TimeStep::Micros(7 * MICROS_PER_DAY),
        "day" => TimeStep::Micros(MICROS_PER_DAY),
        "hour" => TimeStep::Micros(3_600_000_000),
        "minute" => TimeStep::Micros(60_000_000),
        "second" => TimeStep::Micros(1_000_000),
        _ => {
            return Err(format!(
                "the units are year, quarter, month, week, day, hour, minute and second, not {name}"
            ));
        }
    })
}

impl TimeStep {
    /// 1970 began on a Thursday, and weeks begin on Mondays.
    const MONDAY: i64 = 4 * MICROS_PER_DAY;

    /// The number of the unit that a moment lies in.
    fn number(self, moment: NaiveDateTime) -> i64 {
        match self {
            Self::Months(size) => {
                (i64::from(moment.year()) * 12 + i64::from(moment.month0())).div_euclid(size)
            }
            Self::Micros(size) => {
                (moment.and_utc().timestamp_micros() - Self::MONDAY).div_euclid(size)
            }
        }
    }

    fn start(self, number: i64) -> Option<NaiveDateTime> {
        match self {
            Self::Months(size) => Some(
                NaiveDate::from_ymd_opt(
                    (number * size).div_euclid(12) as i32,
                    (number * size).rem_euclid(12) as u32 + 1,
                    1,
                )?
                .into(),
            ),
            Self::Micros(size) => from_micros(number * size + Self::MONDAY),
        }
    }

    fn add(self, moment: NaiveDateTime, count: i64) -> Option<NaiveDateTime> {
        match self {
            Self::Micros(size) => {
                moment.checked_add_signed(TimeDelta::microseconds(count.checked_mul(size)?))
            }
            Self::Months(size) => {
                let months = Months::new(count.checked_mul(size)?.unsigned_abs().try_into().ok()?);
                if count < 0 {
                    moment.checked_sub_months(months)
                } else {
                    moment.checked_add_months(months)
                }
            }
        }
    }
}

fn from_micros(micros: i64) -> Option<NaiveDateTime> {
    DateTime::from_timestamp_micros(micros).map(|moment| moment.naive_utc())
}

/// A date, a timestamp, or a time on the first day of 1970.
fn moments(arg: &Arg) -> impl Fn(usize) -> CellResult<NaiveDateTime> {
    let place = arg.places();
    let micros =
        arg.array.as_primitive_opt::<TimestampMicrosecondType>().map(|array| array.values());
    let micros = micros.or_else(|| {
        arg.array.as_primitive_opt::<Time64MicrosecondType>().map(|array| array.values())
    });
    let days = arg.array.as_primitive_opt::<Date32Type>();
    move |row| {
        let place = place(row)?;
        let moment = micros.map_or_else(
            || NaiveDate::from_epoch_days(days?.value(place)).map(Into::into),
            |micros| from_micros(micros[place]),
        );
        Some(moment.ok_or(OUT_OF_RANGE.into()))
    }
}

fn build(
    rows: &mut ActiveRows,
    data_type: &DataType,
    cell: impl Fn(usize) -> CellResult<Option<NaiveDateTime>>,
) -> KernelResult {
    let cell = |row| Some(cell(row)?.and_then(|moment| moment.ok_or(OUT_OF_RANGE.into())));
    match data_type {
        DataType::Date32 => rows.primitive::<Date32Type>(data_type, |row| {
            Some(cell(row)?.map(|moment| moment.date().to_epoch_days()))
        }),
        _ => rows.primitive::<TimestampMicrosecondType>(data_type, |row| {
            Some(cell(row)?.map(|moment| moment.and_utc().timestamp_micros()))
        }),
    }
}

impl Call {
    /// Makes sure that an argument is a date or a timestamp, or perhaps a time. Returns its type.
    fn moment(&mut self, place: usize, or_time: bool) -> Result<DataType, String> {
        let arg = self.args[place].clone();
        self.args[place] = match &arg.data_type {
            DataType::Date32 | &TIMESTAMP => arg,
            &TIME if or_time => arg,
            DataType::Null => arg.coerce(&DataType::Date32)?,
            _ if arg.as_literal().is_some() => {
                arg.clone().coerce(&DataType::Date32).or_else(|_| arg.coerce(&TIMESTAMP))?
            }
            other => return Err(misfit("a date or a timestamp", other)),
        };
        Ok(self.args[place].data_type.clone())
    }
}

fn with_unit(call: Call, count: usize, compile: fn(Call, &str) -> Compiled) -> Compiled {
    let mut call = call.arity(count, count)?;
    let name = call.literal(0, "unit")?.unwrap_or_default().to_lowercase();
    compile(call, name.trim().trim_end_matches('s'))
}

fn part(mut call: Call, name: &str) -> Compiled {
    call.moment(0, matches!(name, "hour" | "minute" | "second"))?;
    let read: fn(NaiveDateTime) -> i64 = match name {
        "year" => |at| at.year().into(),
        "quarter" => |at| at.quarter().into(),
        "month" => |at| at.month().into(),
        "week" => |at| at.iso_week().week().into(),
        "day" => |at| at.day().into(),
        "dayofweek" | "dow" => |at| at.weekday().num_days_from_sunday().into(),
        "isodow" => |at| at.weekday().number_from_monday().into(),
        "dayofyear" | "doy" => |at| at.ordinal().into(),
        "hour" => |at| at.hour().into(),
        "minute" => |at| at.minute().into(),
        "second" => |at| at.second().into(),
        "epoch" => |at| at.and_utc().timestamp(),
        _ => return Err(format!("a date has no part {name}")),
    };
    call.gives(DataType::Int64, move |args, rows| {
        let moment = moments(&args[0]);
        rows.integer(|row| Some(moment(row)?.map(read)))
    })
}

fn truncate(mut call: Call, name: &str) -> Compiled {
    let (unit, same) = (unit(name)?, call.moment(0, false)?);
    call.gives(same.clone(), move |args, rows| {
        let moment = moments(&args[0]);
        build(rows, &same, |row| Some(moment(row)?.map(|moment| unit.start(unit.number(moment)))))
    })
}

/// The arguments are a count and a moment.
fn add(mut call: Call, name: &str) -> Compiled {
    let (unit, data_type) = (unit(name)?, call.moment(1, false)?);
    call.args[0] = call.args[0].clone().coerce(&DataType::Int64)?;
    let result =
        if matches!(unit, TimeStep::Micros(..MICROS_PER_DAY)) { TIMESTAMP } else { data_type };
    call.gives(result.clone(), move |args, rows| {
        let (count, moment) = (args[0].values::<Int64Type>(), moments(&args[1]));
        build(rows, &result, |row| {
            count(row)
                .zip(moment(row))
                .map(|(count, moment)| moment.map(|moment| unit.add(moment, count)))
        })
    })
}

/// The starts of a unit that lie between the first moment and the second.
fn difference(mut call: Call, name: &str) -> Compiled {
    let unit = unit(name)?;
    (0..2).try_for_each(|place| call.moment(place, false).map(drop))?;
    call.gives(DataType::Int64, move |args, rows| {
        let (from, to) = (moments(&args[0]), moments(&args[1]));
        rows.integer(|row| {
            from(row).zip(to(row)).map(|(from, to)| Ok(unit.number(to?) - unit.number(from?)))
        })
    })
}

/// `date + 7`, `date - 7` and `date - date` count days.
pub(super) fn add_or_subtract(call: Call, subtract: bool) -> Compiled {
    let Call { name, mut args } = call.arity(2, 2)?;
    if args.iter().any(|arg| matches!(arg.data_type, TIMESTAMP | TIME)) {
        return Err("use INTERVAL, date_add or date_diff with a timestamp".into());
    }
    let is_count = |arg: &Expr| arg.clone().numeric().is_ok();
    if is_count(&args[1]) {
        let count = super::call(&name, args.split_off(1))?;
        args.insert(0, count);
    } else if subtract {
        args.reverse();
        return difference(Call { name, args }, "day");
    }
    add(Call { name, args }, "day")
}

fn last_day(call: Call) -> Compiled {
    let mut call = call.arity(1, 1)?;
    call.moment(0, false)?;
    call.gives(DataType::Date32, |args, rows| {
        let moment = moments(&args[0]);
        build(rows, &DataType::Date32, |row| {
            Some(moment(row)?.map(|moment| moment.with_day(moment.num_days_in_month().into())))
        })
    })
}

fn make_date(call: Call) -> Compiled {
    call.takes(&[const { DataType::Int64 }; 3], 0)?.gives(DataType::Date32, |args, rows| {
        let [year, month, day] = [0, 1, 2].map(|place| args[place].integers());
        let date = |year: i64, month: i64, day: i64| {
            NaiveDate::from_ymd_opt(
                year.try_into().ok()?,
                month.try_into().ok()?,
                day.try_into().ok()?,
            )
        };
        rows.primitive::<Date32Type>(&DataType::Date32, |row| {
            Some(
                date(year(row)?, month(row)?, day(row)?)
                    .map(|date| date.to_epoch_days())
                    .ok_or("the calendar has no such day".into()),
            )
        })
    })
}

fn strftime(call: Call) -> Compiled {
    let mut call = call.arity(2, 2)?;
    let format = call.literal(1, "format")?.unwrap_or_default();
    let items = StrftimeItems::new(&format)
        .parse_to_owned()
        .map_err(|_| "the format is made of strftime codes, as in '%d/%m/%Y'")?;
    call.moment(0, true)?;
    call.gives(DataType::Utf8, move |args, rows| {
        let moment = moments(&args[0]);
        let write = |moment: NaiveDateTime, out: &mut String| {
            write!(out, "{}", moment.and_utc().format_with_items(items.iter()))
        };
        rows.text(|row, out| {
            Some(moment(row)?.and_then(|moment| {
                write(moment, out).map_err(|_| "the format cannot be written".into())
            }))
        })
    })
}

fn strptime(call: Call) -> Compiled {
    let mut call = call.takes(&[DataType::Utf8, DataType::Utf8], 0)?;
    let pattern = Some(call.literal(1, "format")?.unwrap_or_default().parse()?);
    let field_type = if call.name == "to_date" { FieldType::Date } else { FieldType::Timestamp };
    call.args.remove(0).read_as(ValueFormat { pattern, ..ValueFormat::new(field_type) })
}

/// In UTC, and the same for every row.
pub(crate) const CLOCKS: &[&str] = &["current_date", "current_timestamp", "now"];

pub(crate) fn micros(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_micros() as i64
}

pub(crate) fn moment(micros: i64) -> Expr {
    Expr::constant(std::sync::Arc::new(TimestampMicrosecondArray::from(vec![micros])))
}

fn now(call: Call) -> Compiled {
    let now = moment(micros(SystemTime::now()));
    if call.arity(0, 0)?.name == "current_date" {
        now.cast(&DataType::Date32, false)
    } else {
        Ok(now)
    }
}
