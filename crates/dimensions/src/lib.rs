#![doc = include_str!("../README.md")]

mod children;
mod compare;
mod declare;
mod dimension;
mod edit;
mod error;
mod export;
mod format;
mod history;
mod identity;
mod journal;
mod ledger;
mod range;
mod recognise;
mod space;
mod table;
mod texts;
mod twins;

pub use compare::Compare;
pub use declare::NO_ID;
pub use declare::{Checked, Declaration, Declarations, DimensionOptions, Parent};
pub use dimension::{Dimension, MAX_DEPTH, PATH_SEPARATOR, Spelling, Standing, Value, split_path};
pub use edit::Edit;
pub use error::{DimensionError, Problem, Problems};
pub use format::DimensionFormat;
pub use journal::{Journal, Stamp};
pub use ledger::Ledger;
pub use range::{Bound, Interval, Position, Range, Scale};
pub use space::{IdSpace, SharedIds};
pub use table::{Places, TABLE_COLUMNS, TableReader};
