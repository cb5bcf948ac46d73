//! SQL expressions and lookups over Arrow columns.
//!
//! Types are checked once, when an expression is compiled. What can only fail on some values, such
//! as a division, fails for those rows alone.
//!
//! ```
//! use std::sync::Arc;
//! use arrow::array::{ArrayRef, Int64Array};
//! use arrow::buffer::BooleanBuffer;
//! use arrow::datatypes::DataType;
//! use arrow::util::display::array_value_to_string;
//! use siftload_transform::Formula;
//!
//! let formula = Formula::parse("round(9.99 / qty, 2)", &mut |_| None)?;
//! assert_eq!(formula.fields(), [["qty"]]);
//! let expression = formula.compile(&[DataType::Int64])?;
//!
//! let qty: ArrayRef = Arc::new(Int64Array::from(vec![4, 0]));
//! let result = expression.evaluate(&[qty], &BooleanBuffer::new_set(2))?;
//! assert_eq!(array_value_to_string(&result.values, 0)?, "2.50");
//! assert_eq!((result.faults[0].row, &*result.faults[0].reason), (1, "division by zero"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cast;
mod expression;
pub mod forge;
mod formula;
mod functions;
mod lists;
mod lookup;
mod operation;
mod rows;
mod types;

pub use expression::{Evaluated, Expression};
pub use formula::{Formula, FormulaError};
pub use functions::function_names;
pub use lookup::Lookup;
pub use operation::{Applied, Operation};
