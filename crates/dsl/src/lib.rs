//! Turns pipeline XML into a [`Plan`](plan::Plan). It does no I/O.
//!
//! [`parse`] reads the text into a [`Pipeline`](syntax::Pipeline), which says what files to open.
//! [`bind`] then resolves its names against those files' schemas. Both add to one list of
//! [`Diagnostics`] and carry on, so that every error is reported at once.
//!
//! ```
//! use siftload_dsl::{Diagnostics, Environment, parse};
//!
//! let text = r#"<pipeline><source from="in.csv" delimeter=";"/></pipeline>"#;
//! let mut diagnostics = Diagnostics::new("p.xml", text);
//! let pipeline = parse(&Environment::default(), &mut diagnostics);
//!
//! assert_eq!(pipeline.flow.sources.len(), 1);
//! assert!(diagnostics.to_string().contains(r#"did you mean "delimiter"?"#));
//! ```

mod bind;
mod diagnostic;
pub mod forge;
mod parse;
pub mod plan;
mod schema;
pub mod syntax;
mod xml;

pub use bind::{Findings, Opened, bind, bind_table};
pub use diagnostic::{Diagnostic, Diagnostics, Span, Spanned};
pub use parse::{Environment, Folders, parse};
pub use schema::schema;
