//! Work on records as Endeca Forge sees them: each property has any number of texts.
//!
//! A property that can have several is a list column, and any other a column of text.

mod assembly;
mod math;
mod statement;
mod term;
mod values;

pub use assembly::{Assembled, Assembly, Held, Joining, Property};
pub use math::{Coercion, Operator};
pub use statement::{Gives, Statement, Typing};
pub use term::{Function, Lineages, Term};
pub use values::Value;
