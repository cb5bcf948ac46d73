//! Previews the input of a siftload pipeline, and reviews, explains and edits its dimensions.
//!
//! ```
//! use siftload::{Pipeline, Settings, Store};
//! use siftload_tools::{Review, Sheet};
//!
//! let folder = tempfile::tempdir()?;
//! let (pipeline, sheet) = (folder.path().join("p.xml"), folder.path().join("review.csv"));
//! std::fs::write(folder.path().join("feed.csv"), "brand\nAcme\nAcmee\n")?;
//! std::fs::write(&pipeline, r#"<pipeline>
//!     <dimension name="Brand"><value id="1" name="Acme"/></dimension>
//!     <source from="feed.csv"/>
//!     <match field="brand" dimension="Brand"/>
//! </pipeline>"#)?;
//! let review = || Pipeline::open(&pipeline, Settings::default())?.audit().map(Review::new);
//! assert_eq!(review()?.rows[0].suggestions, ["Acme"]);
//!
//! std::fs::write(&sheet, "dimension,value,decision\nBrand,Acmee,synonym of Acme\n")?;
//! let mut store = Store::open(&pipeline, Settings::default())?;
//! siftload_tools::apply(&Sheet::read(&sheet, None)?, &mut store)?;
//! store.save()?;
//! assert!(review()?.rows.is_empty());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod apply;
mod draft;
mod edit;
mod error;
mod explain;
mod init;
mod look;
mod preview;
mod reference;
mod report;
mod review;
mod sheet;
mod suggest;
mod tree;
mod written;

pub use apply::{Applied, apply};
pub use edit::{Change, edit};
pub use error::ToolError;
pub use explain::{Question, explain};
pub use init::Starter;
pub use look::{Extent, is_pipeline, preview_file};
pub use preview::preview_pipeline;
pub use report::{Reported, run_reported};
pub use review::{Review, ReviewRow};
pub use sheet::{Sheet, Status, Subject};
pub use suggest::Suggester;
pub use tree::tree;
