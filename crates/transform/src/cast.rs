//! `CAST`. Text is read by the rules of a source; numbers round half away from zero, as in SQL.

use arrow::array::{Array, AsArray, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Date32Type, Time64MicrosecondType, TimestampMicrosecondType};
use siftload_core::Quoted;
use siftload_core::value::{CellError, DecimalMark, FieldType, MICROS_PER_DAY, ValueFormat};

use crate::expression::Expr;
use crate::functions::exact::{Rounding, fit, rescale, units};
use crate::rows::{ActiveRows, KernelResult, list_array};
use crate::types::{TIME, TIMESTAMP};

impl Expr {
    /// With `or_null`, a value that cannot be converted is a null and not a fault.
    pub fn cast(self, to: &DataType, or_null: bool) -> Result<Self, String> {
        if or_null {
            let conversion = Self::input(0, self.data_type.clone()).cast(to, false)?;
            return Ok(Self::strict(to.clone(), vec![self], move |args, rows| {
                Ok(conversion.evaluate_whole(&[args[0].expand(rows.len())?], rows.live)?.values)
            }));
        }
        let (from, target) = (self.data_type.clone(), to.clone());
        let value_format = FieldType::of(to).map(ValueFormat::new);
        Ok(match (&from, to, value_format) {
            _ if from == *to => self,
            (DataType::Null, ..) => Self::strict(to.clone(), vec![self], move |_, rows| {
                Ok(new_null_array(&target, rows.len()))
            }),
            (DataType::Utf8, _, Some(format)) => self.read_as(format)?,
            (DataType::Float64, DataType::Int64 | DataType::Decimal128(..), Some(format)) => {
                // The shortest text that gives the float back is the number that was meant.
                self.by_arrow(DataType::Utf8).read_as(ValueFormat {
                    round: true,
                    decimal: Some(DecimalMark::Point),
                    ..format
                })?
            }
            (
                DataType::Int64 | DataType::Decimal128(_, 0..),
                DataType::Int64 | DataType::Decimal128(..),
                _,
            ) => {
                let places = (self.digits().1, Self::input(0, to.clone()).digits().1);
                Self::strict(to.clone(), vec![self], move |args, rows| {
                    let value = units(&args[0]);
                    fit(rows, &target, |row| {
                        Some(Ok(rescale(
                            value(row)?,
                            places.0.into(),
                            places.1.into(),
                            Rounding::HalfAway,
                        )))
                    })
                })
            }
            (&TIMESTAMP, DataType::Date32 | &TIME, _) => {
                Self::strict(to.clone(), vec![self], move |args, rows| {
                    let micros = args[0].values::<TimestampMicrosecondType>();
                    match target {
                        DataType::Date32 => rows.primitive::<Date32Type>(&target, |row| {
                            Some(Ok(micros(row)?.div_euclid(MICROS_PER_DAY) as i32))
                        }),
                        _ => rows.primitive::<Time64MicrosecondType>(&target, |row| {
                            Some(Ok(micros(row)?.rem_euclid(MICROS_PER_DAY)))
                        }),
                    }
                })
            }
            (DataType::List(item), DataType::List(wanted), _) => self.each_item(
                Self::input(0, item.data_type().clone()).cast(wanted.data_type(), false)?,
            ),
            (DataType::Int64 | DataType::Decimal128(..), DataType::Float64, _)
            | (DataType::Boolean, DataType::Int64, _)
            | (DataType::Int64, DataType::Boolean, _)
            | (DataType::Date32, &TIMESTAMP, _) => self.by_arrow(target),
            (_, DataType::Utf8, _)
                if !from.is_binary() && arrow::compute::can_cast_types(&from, to) =>
            {
                self.by_arrow(target)
            }
            _ => {
                return Err(format!(
                    "{} cannot become {}",
                    FieldType::describe(&from),
                    FieldType::describe(to)
                ));
            }
        })
    }

    /// For conversions that no value of a sound file fails.
    pub fn by_arrow(self, to: DataType) -> Self {
        Self::strict(to.clone(), vec![self], move |args, _| {
            cast_with_options(
                &args[0].array,
                &to,
                &CastOptions { safe: false, ..Default::default() },
            )
        })
    }

    pub fn read_as(self, format: ValueFormat) -> Result<Self, String> {
        if let Some(text) = self.as_literal() {
            // In a pipeline, unlike in a file, a point is always a decimal point.
            let plain = ValueFormat {
                decimal: Some(DecimalMark::Point).filter(|_| !text.contains(',')),
                ..format
            };
            return plain.read_one(text).map(Self::constant).map_err(|reason| {
                format!("{} cannot be {}: {reason}", Quoted(text), plain.field_type)
            });
        }
        Ok(Self::strict(format.field_type.data_type(), vec![self], move |args, rows| {
            let texts = args[0].expand(rows.len())?;
            let column = format.read_strings(texts.as_string());
            let explain = |CellError { row, reason }| {
                let shown = Quoted(texts.as_string::<i32>().value(row));
                CellError {
                    row,
                    reason: reason.reworded(|cause| {
                        format!("{shown} cannot be {}: {cause}", format.field_type)
                    }),
                }
            };
            rows.faults.extend(
                column.faults.into_iter().filter(|fault| rows.live.value(fault.row)).map(explain),
            );
            Ok(column.values)
        }))
    }

    /// Applies an expression of one input to each item of a list.
    fn each_item(self, conversion: Self) -> Self {
        Self::strict(
            DataType::new_list(conversion.data_type.clone(), true),
            vec![self],
            move |args, rows: &mut ActiveRows| -> KernelResult {
                let lists = args[0].expand(rows.len())?;
                let lists = lists.as_list::<i32>();
                let items = conversion.evaluate_whole(
                    &[lists.values().clone()],
                    &BooleanBuffer::new_set(lists.values().len()),
                )?;
                for CellError { row: item, reason } in items.faults {
                    let row = lists
                        .offsets()
                        .partition_point(|&start| start as usize <= item)
                        .wrapping_sub(1);
                    rows.faults.extend(
                        (row < rows.len() && rows.live.value(row) && lists.is_valid(row))
                            .then_some(CellError { row, reason }),
                    );
                }
                list_array(lists.offsets().clone(), items.values, lists.nulls().cloned())
            },
        )
    }
}
