//! Dimensions: trees of values with synonyms, ranges and ids that never change.
//!
//! [`Declarations`] collects what a user wrote. Together with the [`Journal`] of earlier runs it
//! becomes a [`Dimension`], which is plain data, and a [`Ledger`], through which it grows.
//!
//! ```
//! use siftload_dimensions::{Declaration, Declarations, DimensionOptions, Journal};
//!
//! let run = |saved: Journal, new_brand: &str| -> Result<_, Box<dyn std::error::Error>> {
//!     let mut declared = Declarations::new(DimensionOptions::new("Brand"));
//!     declared.add(Declaration { id: Some(1), ..Declaration::named("Acme") });
//!     let (mut brands, mut ledger) = declared.check()?.open(saved)?;
//!     let value = ledger.generate(&mut brands, None, new_brand)?;
//!     Ok((brands.id(value), ledger.journal().to_string()))
//! };
//!
//! let (zeta, saved) = run(Journal::new("Brand"), "Zeta")?;
//! let (yota, _) = run(Journal::parse("Brand", &saved)?, "Yota")?;
//! assert_eq!((zeta, yota), (1_000_000_000, 1_000_000_001));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod children;
mod compare;
mod declare;
mod dimension;
mod edit;
mod error;
mod export;
pub mod forge;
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
pub use declare::{Checked, Declaration, Declarations, DimensionOptions, Parent};
pub use dimension::{Dimension, MAX_DEPTH, PATH_SEPARATOR, Spelling, Standing, Value, split_path};
pub use edit::Edit;
pub use error::{DimensionError, Problem, Problems};
pub use journal::{Journal, Stamp};
pub use ledger::Ledger;
pub use range::{Bound, Interval, Position, Range, Scale};
pub use space::IdSpace;
pub use table::{Places, TABLE_COLUMNS, TableReader};
