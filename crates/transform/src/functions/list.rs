//! Lists, and so the columns of a detail table as its parent sees them.

use std::cmp::Ordering;

use arrow::array::{Array, DynComparator, UInt32Array, make_comparator};
use arrow::compute::{SortOptions, interleave};
use arrow::datatypes::{DataType, Float64Type};
use arrow::error::ArrowError;
use siftload_core::size;

use super::compare::without_minus_zero;
use super::exact::{fit, units};
use super::{Call, Compiled, Function};
use crate::expression::Expr;
use crate::rows::Arg;
use crate::types::{decimal, misfit, unify};

pub(super) const FUNCTIONS: &[Function] = &[
    (&["list_value"], list_value),
    (&["list_extract"], extract),
    (&["list_contains", "array_contains"], contains),
    (&["list_concat"], concat),
    (&["list_sort", "list_distinct"], reorder),
    (&["array_to_string", "list_join"], join),
    (&["array_length"], length),
    (&["count"], count),
    (&["sum", "list_sum"], sum),
    (&["avg", "list_avg"], average),
    (&["min", "list_min"], |call| extreme(call, Ordering::Less)),
    (&["max", "list_max"], |call| extreme(call, Ordering::Greater)),
];

impl Call {
    /// Checks that the first of `count` arguments is a list. Also returns the type of its items.
    fn of_list(self, count: usize) -> Result<(Self, DataType), String> {
        let call = self.arity(count, count)?;
        match call.args[0].data_type.clone() {
            DataType::List(item) => Ok((call, item.data_type().clone())),
            other => Err(format!(
                "it needs a list or a column of a detail table, not {}",
                siftload_core::value::FieldType::describe(&other)
            )),
        }
    }

    fn cast_items(&mut self, to: &DataType) -> Result<(), String> {
        self.args[0] = self.args[0].clone().cast(&DataType::new_list(to.clone(), true), false)?;
        Ok(())
    }
}

/// The index of item `number`, counted from 1, or from the end if it is negative.
pub(super) fn place(number: i64, length: usize) -> Option<usize> {
    usize::try_from(if number < 0 { number + length as i64 } else { number - 1 })
        .ok()
        .filter(|&place| place < length)
}

fn comparator(a: &Arg, b: &Arg) -> Result<DynComparator, ArrowError> {
    make_comparator(
        &without_minus_zero(a).array,
        &without_minus_zero(b).array,
        SortOptions { descending: false, nulls_first: false },
    )
}

fn list_value(call: Call) -> Compiled {
    let (args, item) = unify(call.args)?;
    Ok(Expr::strict(DataType::new_list(item.clone(), true), args, move |args, rows| {
        let arrays: Vec<&dyn Array> = args.iter().map(|arg| arg.array.as_ref()).collect();
        rows.list(
            |row, out| {
                out.extend(
                    args.iter().map(|arg| if arg.is_constant { 0 } else { row }).enumerate(),
                );
                Some(Ok(()))
            },
            |places| {
                if arrays.is_empty() {
                    Ok(arrow::array::new_empty_array(&item))
                } else {
                    interleave(&arrays, &places)
                }
            },
        )
    }))
}

pub(super) fn length(call: Call) -> Compiled {
    call.of_list(1)?.0.gives(DataType::Int64, |args, rows| {
        let list = args[0].lists();
        rows.integer(|row| Some(Ok(list(row)?.len() as i64)))
    })
}

fn count(call: Call) -> Compiled {
    call.of_list(1)?.0.gives(DataType::Int64, |args, rows| {
        let (list, item) = (args[0].lists(), args[0].items().places());
        rows.integer(|row| Some(Ok(list(row).unwrap_or_default().filter_map(&item).count() as i64)))
    })
}

fn extract(call: Call) -> Compiled {
    let (mut call, item) = call.of_list(2)?;
    call.args[1] = call.args[1].clone().coerce(&DataType::Int64)?;
    call.gives(item, |args, rows| {
        let (list, number) = (args[0].lists(), args[1].integers());
        rows.pick(&args[0].items().array, |row| {
            let items = list(row)?;
            Some(Ok(items.start + place(number(row)?, items.len())?))
        })
    })
}

pub(super) fn contains(call: Call) -> Compiled {
    let (mut call, item) = call.of_list(2)?;
    let (mut both, common) = unify(vec![Expr::input(0, item), call.args.remove(1)])?;
    call.cast_items(&common)?;
    call.args.push(both.remove(1));
    call.gives(DataType::Boolean, |args, rows| {
        let (list, wanted, compare) =
            (args[0].lists(), args[1].places(), comparator(&args[0].items(), &args[1])?);
        rows.boolean(|row| {
            list(row)
                .zip(wanted(row))
                .map(|(mut items, wanted)| Ok(items.any(|item| compare(item, wanted).is_eq())))
        })
    })
}

/// A null list counts as an empty one.
pub(super) fn concat(call: Call) -> Compiled {
    let (args, common) = unify(call.arity(1, usize::MAX)?.args)?;
    let DataType::List(_) = common else { return Err(misfit("lists", &common)) };
    Ok(Expr::strict(common, args, |args, rows| {
        let (lists, items): (Vec<_>, Vec<_>) =
            args.iter().map(|arg| (arg.lists(), arg.items().array)).unzip();
        let places = |row| {
            lists.iter().enumerate().flat_map(move |(source, list)| {
                list(row).unwrap_or_default().map(move |item| (source, item))
            })
        };
        rows.list(
            |row, out| {
                out.extend(places(row));
                Some(Ok(()))
            },
            |places| interleave(&items.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &places),
        )
    }))
}

/// `list_distinct` keeps the first of each value, in order, and drops nulls.
fn reorder(call: Call) -> Compiled {
    let (call, _) = call.of_list(1)?;
    let (distinct, same) = (call.name == "list_distinct", call.args[0].data_type.clone());
    call.gives(same, move |args, rows| {
        let (list, items, mut own) = (args[0].lists(), args[0].items(), Vec::new());
        let (compare, valid) = (comparator(&items, &items)?, items.places());
        let cell = |row, out: &mut Vec<u32>| {
            own.clear();
            own.extend(list(row)?.filter(|&item| !distinct || valid(item).is_some()));
            own.sort_by(|&a, &b| compare(a, b));
            if distinct {
                own.dedup_by(|a, b| compare(*a, *b).is_eq());
                own.sort_unstable();
            }
            out.extend(own.iter().map(|&item| item as u32));
            Some(Ok(()))
        };
        rows.list(cell, |places| size::take(&items.array, &UInt32Array::from(places)))
    })
}

fn join(call: Call) -> Compiled {
    let (mut call, _) = call.of_list(2)?;
    call.cast_items(&DataType::Utf8)?;
    call.args[1] = call.args[1].clone().coerce(&DataType::Utf8)?;
    call.gives(DataType::Utf8, |args, rows| {
        let (list, items, separator) = (args[0].lists(), args[0].items(), args[1].texts());
        let text = items.texts();
        rows.text(|row, out| {
            let separator = separator(row)?;
            list(row)?.filter_map(&text).enumerate().for_each(|(place, text)| {
                out.extend([if place > 0 { separator } else { "" }, text])
            });
            Some(Ok(()))
        })
    })
}

/// The sum of nothing is 0.
fn sum(call: Call) -> Compiled {
    let (call, item) = call.of_list(1)?;
    let result = match item {
        DataType::Int64 | DataType::Float64 => item,
        DataType::Decimal128(_, scale @ 0..) => decimal(38, scale as u8),
        other => return Err(misfit("numbers", &other)),
    };
    call.gives(result.clone(), move |args, rows| {
        let (list, items) = (args[0].lists(), args[0].items());
        let items_of = |row| list(row).unwrap_or_default();
        if result == DataType::Float64 {
            let value = items.values::<Float64Type>();
            return rows.primitive::<Float64Type>(&result, |row| {
                Some(Ok(items_of(row).filter_map(&value).fold(0.0, |sum, value| sum + value)))
            });
        }
        let value = units(&items);
        fit(rows, &result, |row| {
            Some(Ok(items_of(row).filter_map(&value).try_fold(0, i128::checked_add)))
        })
    })
}

fn average(call: Call) -> Compiled {
    let (Call { name, args }, _) = call.of_list(1)?;
    let total = sum(Call { name, args: args.clone() })?;
    let count = super::call(
        "nullif",
        vec![super::call("count", args)?, crate::types::number_literal("0")?],
    )?;
    super::call("/", vec![total, count])
}

fn extreme(call: Call, beats: Ordering) -> Compiled {
    let (call, item) = call.of_list(1)?;
    call.gives(item, move |args, rows| {
        let (list, items) = (args[0].lists(), args[0].items());
        let (compare, valid) = (comparator(&items, &items)?, items.places());
        rows.pick(&items.array, |row| {
            list(row)?
                .filter_map(&valid)
                .reduce(|best, item| if compare(item, best) == beats { item } else { best })
                .map(Ok)
        })
    })
}
