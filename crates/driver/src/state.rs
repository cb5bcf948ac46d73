//! Dimensions with their saved ids.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use siftload_dimensions::{Dimension, DimensionError, IdSpace, Journal, Ledger};
use siftload_matcher::Growing;

use crate::error::{Error, Result};
use crate::prepare::{Declared, Origin, Project};

pub(crate) fn state_path(folder: &Path, dimension: &str) -> PathBuf {
    folder.join(Journal::file_name(dimension))
}

/// The text of a state file, if there is one.
pub(crate) fn read(path: &Path) -> Result<Option<String>> {
    match std::fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        text => text.map(Some).map_err(Error::reading(path)),
    }
}

impl Project {
    pub fn state_paths(&self) -> Vec<PathBuf> {
        self.declared
            .iter()
            .map(|declared| state_path(&self.state, &declared.values.declared().options().name))
            .collect()
    }

    /// The file of the counter that a Forge project's dimensions share.
    pub fn counter_path(&self) -> Option<PathBuf> {
        self.id_range
            .as_ref()
            .filter(|_| !self.declared.is_empty() || self.ids.is_some())
            .map(|_| self.state.join("next-id"))
    }

    /// Joins the declarations to the saved ids. Lock the state first if it will be written.
    pub fn open_dimensions<T: Send>(
        &mut self,
        wrap: impl Fn(usize, Dimension, Ledger) -> T + Sync,
    ) -> Result<Vec<T>> {
        let (paths, counter, declared) =
            (self.state_paths(), self.counter_path(), std::mem::take(&mut self.declared));
        let journal = |(declared, path): (&Declared, &PathBuf)| {
            let name = &declared.values.declared().options().name;
            let parsed = read(path)?
                .map_or_else(|| Ok(Journal::new(name)), |text| Journal::parse(name, &text));
            parsed.map_err(|source| Error::State { path: path.clone(), source })
        };
        let journals: Vec<Result<Journal>> =
            self.pool.install(|| declared.par_iter().zip(&paths).map(journal).collect());
        let journals = journals.into_iter().collect::<Result<Vec<_>>>()?;
        if let Some((range, path)) = self.id_range.clone().zip(counter) {
            let dimensions = declared.iter().map(|own| own.values.declared());
            let ids =
                dimensions.flat_map(|own| own.ids().iter().copied().chain(own.options().forge_id));
            let space = IdSpace::new(range, ids, self.has_forge_state);
            let resumed = read(&path)?.map_or(Ok(false), |saved| space.resume(&saved));
            if resumed.map_err(|source| Error::State { path: path.clone(), source })?
                && !self.has_forge_state
                && !self.settings.new_ids
            {
                let reason = "earlier runs took ids from the file at PERSIST_URL, which is now missing; restore it, or pass --new-ids".into();
                return Err(Error::State {
                    path,
                    source: DimensionError::State { line: 3, reason },
                });
            }
            for ((journal, path), own) in journals.iter().zip(&paths).zip(&declared) {
                space.step_past(journal, own.values.declared()).map_err(|source| match source {
                    DimensionError::State { .. } => Error::State { path: path.clone(), source },
                    other => other.into(),
                })?;
            }
            self.ids = Some(space);
        }
        let open = |(number, ((Declared { values, origin }, path), journal)): (
            usize,
            ((Declared, PathBuf), Journal),
        )| {
            match (values.open_in(journal, self.ids.clone()), origin) {
                (Ok((dimension, ledger)), _) => Ok(wrap(number, dimension, ledger)),
                (Err(source @ DimensionError::State { .. }), _) => {
                    Err(Error::State { path, source })
                }
                (Err(DimensionError::Conflict(problem)), Origin::Files(places)) => {
                    Err(DimensionError::Declared(vec![(places.of(problem.value), problem.reason)])
                        .into())
                }
                (Err(DimensionError::Conflict(problem)), Origin::Pipeline(spans)) => {
                    let mut diagnostics = self.diagnostics.clone();
                    diagnostics.error(&spans[problem.value.index()], problem.reason);
                    Err(Error::Pipeline(diagnostics.into()))
                }
                (Err(other), _) => Err(other.into()),
            }
        };
        // Dimensions that share a counter must take their ids in order.
        let together = if self.ids.is_some() { usize::MAX } else { 1 };
        let all =
            declared.into_par_iter().zip(paths).zip(journals).enumerate().with_min_len(together);
        let opened: Vec<Result<T>> = self.pool.install(|| all.map(open).collect());
        opened.into_iter().collect()
    }
}

pub(crate) fn name_of(growing: &Growing) -> &str {
    &growing.matcher().dimension().options().name
}
