//! Work on records as Endeca Forge sees them: each property has any number of texts.
//!
//! A property that can have several is a list column, and any other a column of text.

mod assembly;
mod math;
mod statement;
mod term;
mod values;

pub use assembly::{Assembled, Assembly, BufferedSide, JoinKind, Property};
pub use math::{Coercion, MathOperator};
pub use statement::{TermKernel, TermResult, TypeKernel};
pub use term::{ForgeFunction, Lineages, Term};
pub use values::PropertyValue;
