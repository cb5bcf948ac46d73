//! What is evaluated only where it is needed, so that `qty <> 0 AND price / qty > 1` has no fault.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{and_kleene, is_not_null, not, or_kleene};
use arrow::datatypes::DataType;

use super::{Call, Compiled, Function};
use crate::expression::Expr;
use crate::rows::{Arg, KernelResult, truths};
use crate::types::unify;

pub(super) const FUNCTIONS: &[Function] = &[
    (&["and", "or"], and_or),
    (&["not"], |call| {
        call.takes(&[DataType::Boolean], 0)?
            .gives(DataType::Boolean, |args, _| Ok(Arc::new(not(args[0].array.as_boolean())?)))
    }),
    (&["case"], case),
    (&["if"], |call| case(call.arity(3, 3)?)),
    (&["coalesce", "ifnull"], coalesce),
];

fn and_or(call: Call) -> Compiled {
    let is_and = call.name == "and";
    Ok(Expr::lazy(
        DataType::Boolean,
        call.takes(&[DataType::Boolean, DataType::Boolean], 0)?.args,
        move |args, inputs, rows| {
            let left = args[0].evaluate(inputs, rows)?.expand(rows.len())?;
            let decisive: ArrayRef =
                if is_and { Arc::new(not(left.as_boolean())?) } else { left.clone() };
            let open = rows.live & &!&truths(&Arg::column(decisive), rows.len());
            let right = args[1].evaluate(inputs, &mut rows.only(&open))?.expand(rows.len())?;
            Ok(Arc::new(if is_and { and_kleene } else { or_kleene }(
                left.as_boolean(),
                right.as_boolean(),
            )?))
        },
    ))
}

/// Takes `new` in the chosen rows.
fn overlay(old: &ArrayRef, chosen: BooleanBuffer, new: &Arg) -> KernelResult {
    if old.data_type().is_null() {
        Ok(old.clone())
    } else {
        zip(&BooleanArray::new(chosen, None), new, old)
    }
}

fn case(call: Call) -> Compiled {
    let last = call.args.len().saturating_sub(1);
    let (conditions, results): (Vec<_>, Vec<_>) =
        call.args.into_iter().enumerate().partition(|(place, _)| place % 2 == 0 && *place < last);
    let conditions = conditions
        .into_iter()
        .map(|(_, condition)| condition.coerce(&DataType::Boolean))
        .collect::<Result<Vec<_>, _>>()?;
    let (results, common) = unify(results.into_iter().map(|(_, result)| result).collect())?;
    Ok(Expr::lazy(common.clone(), results, move |results, inputs, rows| {
        let (mut values, mut open) = (new_null_array(&common, rows.len()), rows.live.clone());
        for (place, result) in results.iter().enumerate() {
            let chosen = match conditions.get(place) {
                Some(condition) => {
                    &open & &truths(&condition.evaluate(inputs, &mut rows.only(&open))?, rows.len())
                }
                None => open.clone(),
            };
            if chosen.count_set_bits() > 0 {
                open = &open & &!&chosen;
                let new = result.evaluate(inputs, &mut rows.only(&chosen))?;
                values = overlay(&values, chosen, &new)?;
            }
        }
        Ok(values)
    }))
}

fn coalesce(call: Call) -> Compiled {
    let (args, common) = unify(call.arity(1, usize::MAX)?.args)?;
    Ok(Expr::lazy(common, args, |args, inputs, rows| {
        let mut values = args[0].evaluate(inputs, rows)?.expand(rows.len())?;
        for arg in &args[1..] {
            let open = rows.live & &!is_not_null(&values)?.values();
            if open.count_set_bits() > 0 {
                let new = arg.evaluate(inputs, &mut rows.only(&open))?;
                values = overlay(&values, open, &new)?;
            }
        }
        Ok(values)
    }))
}
