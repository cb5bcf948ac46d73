//! Dimensions with their saved ids.

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use siftload_commit::Disk;
use siftload_dimensions::{
    CheckedValues, Dimension, DimensionError, IdSpace, Journal, Ledger, SharedIds, ValueLocations,
};
use siftload_dsl::{Diagnostics, Span};
use siftload_loader::Session;

use crate::error::{Result, StateError};
use crate::file;

/// Returns the file in which a state folder keeps the ids of a dimension.
pub fn state_path(folder: &Path, dimension: &str) -> PathBuf {
    folder.join(Journal::file_name(dimension))
}

/// A dimension as its author wrote it.
pub struct DeclaredDimension {
    /// Its values, not all of which need have ids.
    pub values: CheckedValues,
    /// Where each of those was written.
    pub origin: ValueOrigins,
}

/// Where each value of a dimension was written.
pub enum ValueOrigins {
    /// In the pipeline itself.
    Pipeline(Vec<Span>),
    /// In a table or a dimension file.
    Files(ValueLocations),
}

/// The ids that a state folder keeps for some dimensions.
pub struct SavedIds {
    /// The folder that holds a file for each dimension.
    pub folder: PathBuf,
    disk: Disk,
    /// The dimensions, until they are [opened](Self::open).
    pub declared: Vec<DeclaredDimension>,
    /// Set if they take their ids from one counter.
    pub shared: Option<SharedIds>,
    /// Lets a table be replaced although it holds ids that the folder does not know of.
    pub allows_new_ids: bool,
    counter: Option<IdSpace>,
}

impl SavedIds {
    /// Names the folder and the dimensions, and reads nothing yet.
    pub fn new(disk: Disk, folder: PathBuf, declared: Vec<DeclaredDimension>) -> Self {
        Self { folder, disk, declared, shared: None, allows_new_ids: false, counter: None }
    }

    /// Returns the file of each dimension that is yet to be opened.
    pub fn paths(&self) -> Vec<PathBuf> {
        let names = self.declared.iter().map(|declared| &declared.values.declared().options().name);
        names.map(|name| state_path(&self.folder, name)).collect()
    }

    /// Returns the file of the counter, if the dimensions share one.
    pub fn counter_path(&self) -> Option<PathBuf> {
        let is_used =
            self.shared.is_some() && (!self.declared.is_empty() || self.counter.is_some());
        is_used.then(|| self.folder.join("next-id"))
    }

    /// Adds the journals that have changed, and the counter, to the commit of a session that holds their files.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be staged.
    pub fn save<'a>(
        &self,
        session: &Session,
        dimensions: impl Iterator<Item = (&'a Dimension, &'a Ledger)>,
    ) -> Result<()> {
        for (dimension, ledger) in dimensions.filter(|(_, ledger)| ledger.journal().is_changed()) {
            let path = state_path(&self.folder, &dimension.options().name);
            file::write(session, &path, |file| write!(file, "{}", ledger.journal()))?;
        }
        let counter = self.counter_path().zip(self.counter.as_ref().and_then(IdSpace::to_save));
        counter.map_or(Ok(()), |(path, text)| {
            file::write(session, &path, |file| file.write_all(text.as_bytes()))
        })
    }

    /// Joins the declarations to the saved ids. Lock the state first if it will be written.
    ///
    /// # Errors
    ///
    /// Fails if a file is damaged or from a later version, or if a declared value takes a saved id.
    pub fn open<T: Send>(
        &mut self,
        diagnostics: &Diagnostics,
        wrap: impl Fn(usize, Dimension, Ledger) -> T + Sync,
    ) -> Result<Vec<T>> {
        let (paths, counter, declared) =
            (self.paths(), self.counter_path(), std::mem::take(&mut self.declared));
        let journal = |(declared, path): (&DeclaredDimension, &PathBuf)| {
            let name = &declared.values.declared().options().name;
            let parsed = file::read(&self.disk, path)?
                .map_or_else(|| Ok(Journal::new(name)), |text| Journal::parse(name, &text));
            parsed.map_err(|source| StateError::Damaged { path: path.clone(), source })
        };
        let journals: Vec<Result<Journal>> = declared.par_iter().zip(&paths).map(journal).collect();
        let journals = journals.into_iter().collect::<Result<Vec<_>>>()?;
        if let Some((shared, path)) = self.shared.clone().zip(counter) {
            let dimensions = declared.iter().map(|dimension| dimension.values.declared());
            let ids = dimensions.flat_map(|dimension| {
                dimension.ids().iter().copied().chain(dimension.options().number)
            });
            let space = IdSpace::new(shared.range, ids, shared.has_foreign_ids);
            let resumed =
                file::read(&self.disk, &path)?.map_or(Ok(false), |saved| space.resume(&saved));
            if resumed.map_err(|source| StateError::Damaged { path: path.clone(), source })?
                && !shared.has_foreign_ids
                && !self.allows_new_ids
            {
                let reason = format!(
                    "earlier runs took ids from {}, which is now missing; restore it, or pass --new-ids",
                    shared.foreign_file
                );
                return Err(StateError::Damaged {
                    path,
                    source: DimensionError::State { line: 3, reason },
                });
            }
            for ((journal, path), dimension) in journals.iter().zip(&paths).zip(&declared) {
                space.step_past(journal, dimension.values.declared()).map_err(
                    |source| match source {
                        DimensionError::State { .. } => {
                            StateError::Damaged { path: path.clone(), source }
                        }
                        other => other.into(),
                    },
                )?;
            }
            self.counter = Some(space);
        }
        let open = |(number, ((DeclaredDimension { values, origin }, path), journal)): (
            usize,
            ((DeclaredDimension, PathBuf), Journal),
        )| {
            match (values.open_in(journal, self.counter.clone()), origin) {
                (Ok((dimension, ledger)), _) => Ok(wrap(number, dimension, ledger)),
                (Err(source @ DimensionError::State { .. }), _) => {
                    Err(StateError::Damaged { path, source })
                }
                (Err(DimensionError::Conflict(problem)), ValueOrigins::Files(places)) => {
                    Err(DimensionError::Declared(vec![(places.of(problem.value), problem.reason)])
                        .into())
                }
                (Err(DimensionError::Conflict(problem)), ValueOrigins::Pipeline(spans)) => {
                    let mut diagnostics = diagnostics.clone();
                    diagnostics.error(&spans[problem.value.index()], problem.reason);
                    Err(StateError::Pipeline(diagnostics.into()))
                }
                (Err(other), _) => Err(other.into()),
            }
        };
        // Dimensions that share a counter must take their ids in order.
        let together = if self.counter.is_some() { usize::MAX } else { 1 };
        let all =
            declared.into_par_iter().zip(paths).zip(journals).enumerate().with_min_len(together);
        let opened: Vec<Result<T>> = all.map(open).collect();
        opened.into_iter().collect()
    }
}
