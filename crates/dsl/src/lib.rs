#![doc = include_str!("../README.md")]

mod bind;
mod diagnostic;
pub mod dialect;
mod parse;
mod passwords;
pub mod plan;
mod schema;
pub mod syntax;
mod xml;

pub use bind::{DiscoveredSchema, OpenedSchema, bind, bind_table};
pub use diagnostic::{Diagnostic, Diagnostics, Span, Spanned};
pub use parse::{Environment, Folders, parse};
pub use passwords::hide as hide_passwords;
pub use schema::schema;
