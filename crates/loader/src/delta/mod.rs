//! Delta Lake tables, in a local folder or in a bucket. `delta_kernel` reads the log and writes
//! checkpoints; the commits and the data files are ours.

mod commit;
mod features;
mod file;
mod log;
mod moves;
mod optimize;
mod partition;
mod pruning;
mod reader;
mod rewriting;
mod schema;
mod stats;
mod store;
mod table;
mod upkeep;
mod vacuum;
mod vectors;
mod writer;

pub use optimize::{Optimized, optimize};
pub(crate) use partition::{PartitionedRows, Partitioning};
pub(crate) use reader::reader;
pub(crate) use table::DeltaTable;
pub(crate) use upkeep::checkpoint;
pub use upkeep::{TableVersion, history, read, restore};
pub use vacuum::{Vacuumed, vacuum};
