#![doc = include_str!("../README.md")]

mod cast;
mod expression;
mod formula;
mod functions;
mod key_index;
mod lists;
mod lookup;
mod operation;
mod rows;
mod types;
mod unpivot;

pub use expression::{Evaluated, Expression};
pub use formula::{Formula, FormulaError};
pub use functions::function_names;
pub use lists::pieces;
pub use lookup::{LookupCounts, LookupTable};
pub use operation::{Kernel, Operation, OperationOutput};
pub use rows::{list_array, offsets};
pub use unpivot::{Unpivot, UnpivotedColumn};
