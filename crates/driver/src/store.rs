//! A pipeline's dimensions, opened to be looked at or edited.

use std::path::Path;

use siftload_dimensions::{Dimension, Ledger};
use siftload_engine::Settings;
use siftload_loader::Session;
use siftload_state::SavedIds;

use crate::Result;
use crate::document::Document;
use crate::prepare::Preparation;

/// The dimensions of a pipeline with their saved ids. Its sources need not exist.
pub struct Store {
    /// The dimensions, in the order of their declaration, each with the ledger that records edits.
    pub dimensions: Vec<(Dimension, Ledger)>,
    session: Session,
    ids: SavedIds,
}

impl Store {
    /// Opens them, and locks their state unless `settings.dry_run` is set.
    ///
    /// # Errors
    ///
    /// Fails if the pipeline or a dimension has errors, or if the state is damaged or cannot be locked.
    pub fn open(pipeline: &Path, settings: Settings) -> Result<Self> {
        let (mut preparation, mut syntax) =
            Preparation::start(&Document::read(pipeline)?, settings)?;
        let declared = preparation.dimensions(&mut syntax);
        let mut project = preparation.finish(declared)?;
        let session = project.begin(project.ids.paths(), &[])?;
        let dimensions = project.open_dimensions(|_, dimension, ledger| (dimension, ledger))?;
        Ok(Self { dimensions, session, ids: project.ids })
    }

    /// Saves what the ledgers have recorded, for all dimensions or for none.
    ///
    /// # Errors
    ///
    /// Fails if the state folder cannot be written.
    pub fn save(self) -> Result<()> {
        self.ids.save(
            &self.session,
            self.dimensions.iter().map(|(dimension, ledger)| (dimension, ledger)),
        )?;
        Ok(self.session.commit().map(drop)?)
    }
}
