#![doc = include_str!("../README.md")]

mod error;
mod file;
mod ids;
mod inputs;
mod stamp;

pub use error::StateError;
pub use ids::{Declared, Origin, SavedIds, state_path};
pub use inputs::{Agenda, InputFile, Inputs, Reload, SetAside, Table, Version};
pub use stamp::{FilesStamp, Stamp};
