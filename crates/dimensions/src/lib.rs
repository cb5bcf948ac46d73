#![doc = include_str!("../README.md")]

mod children;
mod compare;
mod decisions;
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
mod similar;
mod space;
mod table;
mod texts;
mod twins;

pub use compare::{Compare, is_invisible};
pub use decisions::{Decision, DecisionKind};
pub use declare::NO_ID;
pub use declare::{CheckedValues, Declaration, Declarations, DimensionOptions, ParentRef};
pub use dimension::{
    Dimension, MAX_DEPTH, PATH_SEPARATOR, ReviewStatus, Spelling, Value, split_path,
};
pub use edit::Edit;
pub use error::{DimensionError, Problem, Problems};
pub use format::DimensionFormat;
pub use journal::{Journal, JournalStamp};
pub use ledger::Ledger;
pub use range::{Interval, Range, RangeBound, Scale, ScalePoint};
pub use similar::SimilarChoice;
pub use space::{IdSpace, SharedIds};
pub use table::{TABLE_COLUMNS, TableReader, ValueLocations};
