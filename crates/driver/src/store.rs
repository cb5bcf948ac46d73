//! A pipeline's dimensions, opened to be looked at or edited.

use std::path::{Path, PathBuf};

use siftload_dimensions::{Dimension, Ledger};
use siftload_loader::Session;

use crate::Settings;
use crate::error::Result;
use crate::outputs;
use crate::prepare::Project;

/// The dimensions of a pipeline with their saved ids. Its sources need not exist.
pub struct Store {
    /// In the order of their declaration.
    pub dimensions: Vec<(Dimension, Ledger)>,
    session: Session,
    paths: Vec<PathBuf>,
    project: Project,
}

impl Store {
    /// Opens them, and locks their state unless `settings.dry_run` is set.
    pub fn open(pipeline: &Path, settings: Settings) -> Result<Self> {
        let mut project = Project::open(pipeline, settings)?;
        let paths = project.state_paths();
        let session = project.begin(&paths, &[])?;
        Ok(Self {
            dimensions: project.open_dimensions(|_, dimension, ledger| (dimension, ledger))?,
            session,
            paths,
            project,
        })
    }

    /// Saves what the ledgers have recorded, for all dimensions or for none.
    pub fn save(self) -> Result<()> {
        self.dimensions.iter().zip(&self.paths).try_for_each(|((_, ledger), path)| {
            outputs::save(&self.session, path, ledger.journal())
        })?;
        self.project.save_counter(&self.session)?;
        Ok(self.session.commit().map(drop)?)
    }
}
