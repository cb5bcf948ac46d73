use std::collections::HashMap;
use std::sync::Arc;

use siftload_commit::Disk;
use siftload_core::source::{BATCH_ROWS, RecordSource};
use siftload_dsl::{Diagnostics, Folders};
use siftload_loader::LoadTarget;

/// How to run. Rows, ids and rejects do not depend on `threads` or `batch_rows`.
#[derive(Clone)]
pub struct Settings {
    /// The values of the pipeline's parameters.
    pub params: Vec<(String, String)>,
    /// The folders that take the place of the pipeline's own.
    pub folders: Folders,
    /// The worker threads; 0 is one for each core.
    pub threads: usize,
    /// The most rows in a batch.
    pub batch_rows: usize,
    /// The bytes of changes that keyed loads may hold. More are spilled to temporary files.
    pub memory: usize,
    /// Do everything but write.
    pub dry_run: bool,
    /// Replace a table even if it holds ids that the state does not know of.
    pub new_ids: bool,
    /// Read every file, although the pipeline has `skip-loaded`.
    pub reload: bool,
    /// With `reload`, lets the files that are there decide, though the tables have had later ones.
    pub force: bool,
    /// The fields that an audit keeps of the first record with each listed value.
    pub shown: Vec<String>,
    /// The records of each `<source input="…">`.
    pub inputs: HashMap<String, Arc<dyn RecordSource>>,
    /// The table of each `<load output="…">`.
    pub outputs: HashMap<String, Arc<dyn LoadTarget>>,
    /// Hears what happens on the way, on any thread.
    pub observer: Arc<dyn Fn(Event) + Send + Sync>,
    /// The storage of the state and the tables. [Interrupting](Disk::interrupted_by) it stops the run.
    pub disk: Disk,
    /// The machines over which a run is spread.
    pub cluster: Option<Arc<dyn crate::Cluster>>,
}

impl Settings {
    /// The default for [`batch_rows`](Self::batch_rows).
    pub const BATCH_ROWS: usize = BATCH_ROWS;

    siftload_core::setters!(threads: usize, batch_rows: usize, memory: usize, dry_run: bool, new_ids: bool, reload: bool, force: bool, folders: Folders, disk: Disk);

    /// Gives a `<param>` its value.
    #[must_use]
    pub fn param(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.params.push((name.into(), value.into()));
        self
    }

    /// Gives `<source input="NAME">` its records.
    #[must_use]
    pub fn input(mut self, name: impl Into<String>, source: impl RecordSource + 'static) -> Self {
        self.inputs.insert(name.into(), Arc::new(source));
        self
    }

    /// Gives `<load output="NAME">` its table.
    #[must_use]
    pub fn output(mut self, name: impl Into<String>, target: Arc<dyn LoadTarget>) -> Self {
        self.outputs.insert(name.into(), target);
        self
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            params: Vec::new(),
            folders: Folders::default(),
            threads: 0,
            batch_rows: BATCH_ROWS,
            memory: siftload_loader::SessionOptions::MEMORY,
            dry_run: false,
            new_ids: false,
            reload: false,
            force: false,
            shown: Vec::new(),
            inputs: HashMap::new(),
            outputs: HashMap::new(),
            observer: Arc::new(|_| {}),
            disk: Disk::default(),
            cluster: None,
        }
    }
}

/// Something that happens during a run.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The pipeline can run, but has warnings.
    Warnings(&'a Diagnostics),
    /// Another run holds this file or database.
    Waiting(&'a str),
    /// A line of a log that has no file.
    Log(&'a str),
    /// A batch is done.
    Progress {
        /// The records so far.
        records: u64,
        /// The input read so far, as it is on disk.
        bytes: u64,
        /// All of the input.
        total_bytes: u64,
    },
}
