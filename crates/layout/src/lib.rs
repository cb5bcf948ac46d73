#![doc = include_str!("../README.md")]

mod body;
mod columns;
mod follow;
mod grids;
mod header;
mod lines;
mod loose;
mod page;
mod prose;
mod regions;
mod rules;
mod table;
mod words;

pub use page::{Fill, Page, Rect, TooDense, Word};
pub use table::{Cell, Row, Table};
