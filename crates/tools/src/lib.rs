#![doc = include_str!("../README.md")]

mod apply;
mod count;
mod decided;
mod draft;
mod edit;
mod error;
mod explain;
mod init;
mod look;
mod page_view;
mod preview;
mod reference;
mod report;
mod review;
mod sheet;
mod tables;
mod tree;
mod written;

pub use apply::{AppliedSheet, apply};
pub use count::{Count, counted};
pub use edit::{ValueChange, edit, undo};
pub use error::ToolError;
pub use explain::{Question, explain};
pub use init::Starter;
pub use look::{Extent, is_pipeline, preview_file};
pub use page_view::{draw_file, draw_pipeline};
pub use preview::preview_pipeline;
pub use report::{Reported, report_page, report_rematch, run_reported};
pub use review::{Review, ReviewRow};
pub use sheet::{RowSubject, Sheet, Status};
pub use tables::{FoundTable, tables_in};
pub use tree::tree;
