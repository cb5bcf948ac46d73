//! What every siftload stage shares: the [`Batch`], where its rows came from, row errors, and
//! the rules for reading text as typed [values](value).
//!
//! ```
//! use arrow::array::{AsArray, StringArray};
//! use siftload_core::value::{FieldType, ValueFormat};
//!
//! let price = ValueFormat::new(FieldType::Decimal { precision: 9, scale: 2 });
//! let column = price.read_strings(&StringArray::from(vec!["(1,234.50)", "1,234"]));
//!
//! let prices = column.values.as_primitive::<arrow::datatypes::Decimal128Type>();
//! assert_eq!(prices.value_as_string(0), "-1234.50");
//! assert_eq!(column.faults[0].row, 1); // 1234 or 1.234? It is not guessed.
//! ```

mod batch;
pub mod flow;
mod level;
mod limit;
pub mod names;
mod origin;
#[cfg(feature = "parquet")]
pub mod parquet;
mod row_error;
pub mod spool;
pub mod template;
pub mod value;
pub mod xml;

pub use batch::Batch;
pub use level::{ColumnRef, Level, Table, unnest};
pub use limit::Limit;
pub use origin::{Location, Origins, Raw, SourceFile, Unit};
pub use row_error::{LocatedError, Quoted, RowError, harmless};

/// A dimension value's lineage is the id and the name of each value from the top down to it, with
/// this after each.
pub const LINEAGE_SEPARATOR: char = '\u{1f}';
