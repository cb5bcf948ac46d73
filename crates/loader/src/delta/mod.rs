//! Delta Lake tables in a local folder. `delta_kernel` reads the log and writes checkpoints; the
//! commits and the data files are ours.

mod features;
mod log;
mod reader;
mod schema;
mod stats;
mod table;
mod upkeep;

pub(crate) use reader::reader;
pub(crate) use table::DeltaTable;
pub(crate) use upkeep::checkpoint;
pub use upkeep::{TableVersion, Vacuumed, history, read, restore, vacuum};
