//! Extraction steps, and the one interpreter that runs them on every format.
//!
//! A reader gives units: pages, lines, rows or nodes. `cut` groups them into records, `run` takes
//! each record through the steps that `compile` has checked, and `gather` makes a batch of what
//! they extract.

mod compile;
mod cut;
mod gather;
mod options;
mod program;
mod read;
mod record;
mod run;

pub(crate) use compile::{Medium, compile};
pub(crate) use cut::{Cutter, Records};
pub use options::{
    Action, Append, Boundary, Branch, Check, Length, Location, Move, Read, Site, Spot, Step,
    StepOptions, Test, Unit,
};
pub(crate) use program::{Field, Place, Program};
pub(crate) use record::{Fault, Item, Kind, Listed, Piece, Record, Units, fault};
pub use run::Trace;
