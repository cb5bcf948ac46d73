#![doc = include_str!("../README.md")]

mod error;
mod file;
mod ids;
mod inputs;
mod stamp;

pub use error::StateError;
pub use ids::{DeclaredDimension, SavedIds, ValueOrigins, state_path};
pub use inputs::{Agenda, DamagedFiles, FileVersion, Inputs, ListedFile, LoadedTable, Reload};
pub use stamp::{FilesStamp, TableStamp};
