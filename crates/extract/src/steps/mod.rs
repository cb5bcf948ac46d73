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

pub(crate) use compile::{LocationKind, compile};
pub(crate) use cut::{RecordChunk, RecordChunker, run_each};
pub use options::{
    Append, Boundary, Branch, CursorMove, ExtractStep, Length, PageUnit, RelativePosition, Site,
    StepAction, StepOptions, Test, ValueCheck, ValueLocation, ValueSource,
};
pub(crate) use program::{Program, ProgramField, RecordPosition, TableQuery};
pub(crate) use record::{
    CellText, FoundRow, Record, StepError, StoredType, TableSearch, UNCALCULATED, UnitList, Units,
    WholeUnit, fault,
};
pub use run::{PageArea, Trace};
