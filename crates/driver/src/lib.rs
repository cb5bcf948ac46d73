//! Runs siftload pipelines: files in, matched and keyed Parquet out.
//!
//! ```
//! use siftload::{Pipeline, Settings};
//!
//! let folder = tempfile::tempdir()?;
//! std::fs::write(folder.path().join("feed.csv"), "sku,brand\n1,Acme\n2,ACME\n3,Bolt\n")?;
//! std::fs::write(folder.path().join("p.xml"), r#"
//!     <pipeline>
//!       <dimension name="Brand"/>
//!       <source from="feed.csv"/>
//!       <match field="brand" dimension="Brand" unmatched="generate"/>
//!       <load to="products.parquet" mode="replace"/>
//!     </pipeline>"#)?;
//!
//! let summary = Pipeline::open(&folder.path().join("p.xml"), Settings::default())?.run()?;
//! assert_eq!((summary.read, summary.matches[0].counts.generated), (3, 2));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod audit;
mod describe;
mod engine;
mod error;
mod export;
mod feed;
mod forge;
mod gates;
mod loaded;
mod loading;
mod logs;
mod outputs;
mod prepare;
mod rejects;
mod run;
mod settings;
mod settle;
mod stamp;
mod state;
mod store;
mod summary;
mod trail;
mod work;

pub use audit::{Audit, AuditedMatch};
pub use error::{Error, Fault};
pub use prepare::{Pipeline, variables};
pub use settings::{Event, Settings};
pub use siftload_commit::{Disk, Operation};
pub use siftload_core::{Quoted, harmless};
pub use siftload_dsl::{Diagnostics, Folders};
pub use siftload_extract::Encoding;
pub use siftload_loader::{Change, Counts, Mode, Report, Sample, SampleCell};
pub use store::Store;
pub use summary::{
    DimensionSummary, LoadSummary, MatchSummary, RejectExample, RejectReason, Replaced,
    StepSummary, Summary,
};
