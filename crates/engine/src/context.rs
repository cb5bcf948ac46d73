//! What a run has to work with once it holds its locks.

use std::path::PathBuf;
use std::sync::Mutex;

use siftload_core::RowError;
use siftload_dsl::plan::Plan;
use siftload_loader::Session;
use siftload_state::{FileVersion, Inputs, SavedIds};

use crate::{Settings, Spread};

/// Everything that a run only reads. Its caller opens these, and commits the session afterwards.
pub struct RunContext<'a> {
    /// The steps and the loads of the run.
    pub plan: &'a Plan,
    /// How to do it.
    pub settings: &'a Settings,
    /// Holds the locks of every table and file that the plan writes.
    pub session: &'a Session,
    /// The state that the dimensions were opened from.
    pub ids: &'a SavedIds,
    /// The files of the sources. Without this, all records are one delivery.
    pub inputs: Option<&'a Inputs>,
    /// Other files that must not change during the run, each as it was before.
    pub watched: &'a [(PathBuf, FileVersion)],
    /// The records that databases have refused, each with the number of its load. The run leaves
    /// these out. If it fails for further ones, it adds them, and another run can do without.
    pub refused: &'a Mutex<Vec<(usize, RowError)>>,
    /// Databases stay locked while the input is read.
    pub holds_databases: bool,
    /// Each match lists all its misses, and not only the most frequent.
    pub lists_all_misses: bool,
    /// The cluster that reads the records, if this process does not.
    pub spread: Option<&'a Spread>,
}
