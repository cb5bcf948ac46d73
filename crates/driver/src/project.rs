//! The part of a pipeline that does not depend on its sources.

use std::path::PathBuf;
use std::sync::Arc;

use rayon::ThreadPool;
use siftload_dimensions::{Dimension, Ledger};
use siftload_dsl::Diagnostics;
use siftload_engine::{Event, Settings};
use siftload_loader::{Address, Session, SessionOptions};
use siftload_state::{FileVersion, SavedIds};

use crate::Result;

pub(crate) struct Project {
    pub settings: Settings,
    pub pool: Arc<ThreadPool>,
    pub diagnostics: Diagnostics,
    pub ids: SavedIds,
    pub notes: Vec<String>,
    /// The loads keep their first changes.
    pub samples: bool,
    /// The files of dimensions and lookups, each as it was before it was read.
    pub watched: Vec<(PathBuf, FileVersion)>,
}

impl Project {
    pub fn session_options(&self) -> SessionOptions {
        let observer = self.settings.observer.clone();
        SessionOptions {
            dry_run: self.settings.dry_run,
            samples: self.samples,
            memory: self.settings.memory,
            folder: self.ids.folder.clone(),
            disk: self.settings.disk.clone(),
            targets: self.settings.outputs.clone(),
            waiting: Arc::new(move |target| observer(Event::Waiting(target))),
        }
    }

    /// Takes the locks of these files and tables. They are published in this order.
    pub fn begin(&self, files: Vec<PathBuf>, tables: &[&Address]) -> Result<Session> {
        let files: Vec<PathBuf> = self.ids.counter_path().into_iter().chain(files).collect();
        Ok(Session::begin(&files, tables, self.session_options())?)
    }

    /// Joins the declared values to the saved ids.
    pub fn open_dimensions<T: Send>(
        &mut self,
        wrap: impl Fn(usize, Dimension, Ledger) -> T + Send + Sync,
    ) -> Result<Vec<T>> {
        Ok(self.pool.install(|| self.ids.open(&self.diagnostics, wrap))?)
    }
}
