//! Comparisons, and the functions that pick by them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Datum};
use arrow::compute::kernels::{cmp, zip::zip};
use arrow::compute::{and_kleene, is_null, nullif, or_kleene};
use arrow::datatypes::{DataType, Float64Type};
use arrow::error::ArrowError;
use foldhash::HashSet;

use super::{Call, Compiled, Function};
use crate::expression::Expr;
use crate::rows::{Arg, truths};
use crate::types::{misfit, unify};

type Comparison = fn(&dyn Datum, &dyn Datum) -> Result<BooleanArray, ArrowError>;

pub(super) const FUNCTIONS: &[Function] = &[
    (&["="], |call| binary(call, cmp::eq)),
    (&["<>"], |call| binary(call, cmp::neq)),
    (&["<"], |call| binary(call, cmp::lt)),
    (&["<="], |call| binary(call, cmp::lt_eq)),
    (&[">"], |call| binary(call, cmp::gt)),
    (&[">="], |call| binary(call, cmp::gt_eq)),
    (&["is distinct from"], |call| binary(call, cmp::distinct)),
    (&["is null"], |call| {
        call.arity(1, 1)?.gives(DataType::Boolean, |args, _| Ok(Arc::new(is_null(&args[0].array)?)))
    }),
    (&["between"], between),
    (&["in"], is_in),
    (&["nullif"], null_if),
    (&["greatest"], |call| extreme(call, cmp::gt)),
    (&["least"], |call| extreme(call, cmp::lt)),
];

impl Call {
    /// Brings the arguments to one type that has an order.
    pub(super) fn comparable(self, least: usize, most: usize) -> Result<(Self, DataType), String> {
        let Self { name, args } = self.arity(least, most)?;
        let (args, common) = unify(args)?;
        if common.is_nested() {
            return Err(misfit("single values", &common));
        }
        let common = if common.is_null() { DataType::Utf8 } else { common };
        Ok((
            Self {
                name,
                args: args
                    .into_iter()
                    .map(|arg| arg.cast(&common, false))
                    .collect::<Result<_, _>>()?,
            },
            common,
        ))
    }
}

/// Arrow orders floats by their bits, under which zero is not minus zero.
pub(super) fn without_minus_zero(arg: &Arg) -> Arg {
    match arg.array.as_primitive_opt::<Float64Type>() {
        Some(floats) => {
            Arg { array: Arc::new(floats.unary::<_, Float64Type>(|value| value + 0.0)), ..*arg }
        }
        None => arg.clone(),
    }
}

fn compare(
    comparison: Comparison,
    a: &Arg,
    b: &Arg,
    rows: usize,
) -> Result<BooleanArray, ArrowError> {
    let a = if a.is_constant && b.is_constant { &Arg::column(a.expand(rows)?) } else { a };
    comparison(&without_minus_zero(a), &without_minus_zero(b))
}

fn binary(call: Call, comparison: Comparison) -> Compiled {
    call.comparable(2, 2)?.0.gives(DataType::Boolean, move |args, rows| {
        Ok(Arc::new(compare(comparison, &args[0], &args[1], rows.len())?))
    })
}

fn between(call: Call) -> Compiled {
    call.comparable(3, 3)?.0.gives(DataType::Boolean, |args, rows| {
        let (above, below) = (
            compare(cmp::gt_eq, &args[0], &args[1], rows.len())?,
            compare(cmp::lt_eq, &args[0], &args[2], rows.len())?,
        );
        Ok(Arc::new(and_kleene(&above, &below)?))
    })
}

fn is_in(call: Call) -> Compiled {
    let (mut call, _) = call.comparable(2, usize::MAX)?;
    if let Some(choices) = call.args[1..]
        .iter()
        .map(|arg| arg.as_literal().map(str::to_owned))
        .collect::<Option<HashSet<_>>>()
    {
        call.args.truncate(1);
        return call.gives(DataType::Boolean, move |args, rows| {
            let text = args[0].texts();
            rows.boolean(|row| Some(Ok(choices.contains(text(row)?))))
        });
    }
    call.gives(DataType::Boolean, |args, rows| {
        let mut any = compare(cmp::eq, &args[0], &args[1], rows.len())?;
        for choice in &args[2..] {
            any = or_kleene(&any, &compare(cmp::eq, &args[0], choice, rows.len())?)?;
        }
        Ok(Arc::new(any))
    })
}

fn null_if(call: Call) -> Compiled {
    let (call, common) = call.comparable(2, 2)?;
    call.gives(common, |args, rows| {
        nullif(&args[0].expand(rows.len())?, &compare(cmp::eq, &args[0], &args[1], rows.len())?)
    })
}

/// Nulls are passed over, as in PostgreSQL and DuckDB.
fn extreme(call: Call, beats: Comparison) -> Compiled {
    let (call, common) = call.comparable(1, usize::MAX)?;
    Ok(Expr::strict(common, call.args, move |args, rows| {
        args[1..].iter().try_fold(args[0].expand(rows.len())?, |best: ArrayRef, other| {
            let best = Arg::column(best);
            let better = truths(
                &Arg::column(Arc::new(compare(beats, other, &best, rows.len())?)),
                rows.len(),
            );
            let wanted =
                best.array.nulls().map_or(better.clone(), |nulls| &better | &!nulls.inner());
            zip(&BooleanArray::new(wanted, None), other, &best)
        })
    }))
}
