//! Endeca Forge's dimension XML.

mod read;
mod taxonomy;
mod write;

pub use read::{Collection, read};
pub use write::write;
