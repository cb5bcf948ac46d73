//! Dimensions with their saved ids, and the stamps that tie a table to those ids.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use siftload_core::names;
use siftload_dimensions::{Dimension, DimensionError, IdSpace, Journal, Ledger, Stamp};
use siftload_loader::{LoadError, LoadOptions};
use siftload_matcher::Growing;

use crate::error::{Error, Result};
use crate::prepare::{Declared, Origin, Project};

const STAMPS_VERSION: u32 = 1;

pub(crate) fn state_path(folder: &Path, dimension: &str) -> PathBuf {
    folder.join(Journal::file_name(dimension))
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
        let read = |path: &Path| match std::fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            text => text.map(Some).map_err(Error::reading(path)),
        };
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

/// Says which state the ids in one column of a table came from.
#[derive(Serialize, Deserialize)]
struct ColumnStamp {
    column: String,
    dimension: String,
    #[serde(flatten)]
    stamp: Stamp,
}

/// The columns of a table that hold ids, each with its dimension.
type IdColumns = [(String, usize)];

/// The stamp of a load's table, unless all its ids are declared ones. What the `kept` stamp says
/// of other columns still holds.
pub(crate) fn stamp(
    columns: &IdColumns,
    dimensions: &[Growing],
    kept: Option<&str>,
) -> Option<String> {
    if columns.is_empty() {
        return kept.map(Into::into);
    }
    let mut stamps = kept.and_then(|kept| read_stamps(kept).ok()).unwrap_or_default();
    stamps.retain(|old| !columns.iter().any(|(column, _)| names::same(column, &old.column)));
    let own = columns.iter().map(|(column, dimension)| ColumnStamp {
        column: column.clone(),
        dimension: name_of(&dimensions[*dimension]).into(),
        stamp: dimensions[*dimension].ledger().journal().stamp(),
    });
    stamps.extend(own.filter(|column| column.stamp.entries > 0));
    stamps.sort_by(|a, b| a.column.cmp(&b.column));
    let text = || serde_json::json!({ "version": STAMPS_VERSION, "columns": stamps }).to_string();
    (!stamps.is_empty()).then(text)
}

fn read_stamps(footer: &str) -> io::Result<Vec<ColumnStamp>> {
    let mut footer: serde_json::Map<_, _> = serde_json::from_str(footer)?;
    if footer.get("version").is_none_or(|version| version != STAMPS_VERSION) {
        return Err(io::Error::other("a later siftload wrote it; upgrade siftload"));
    }
    Ok(serde_json::from_value(footer.remove("columns").unwrap_or_default())?)
}

/// Refuses a load whose ids would mean something else than those in its table.
pub(crate) fn check_stamp(
    options: &LoadOptions,
    columns: &IdColumns,
    stored: Option<&str>,
    dimensions: &[Growing],
    project: &Project,
) -> Result<()> {
    let is_waived = columns.is_empty() || (project.settings.new_ids && options.clears());
    let Some(stored) = stored.filter(|_| !is_waived) else { return Ok(()) };
    let unreadable = |error| {
        Error::writing(&options.to)(LoadError::Table(format!("its stamp cannot be read: {error}")))
    };
    for old in read_stamps(stored).map_err(unreadable)? {
        // By either name, so that renaming the column or the dimension does not slip past.
        let by_dimension = columns
            .iter()
            .find(|(_, dimension)| names::same(name_of(&dimensions[*dimension]), &old.dimension));
        if let Some(&(_, dimension)) = by_dimension
            .or_else(|| columns.iter().find(|(column, _)| names::same(column, &old.column)))
            && let Err(how) = dimensions[dimension].ledger().journal().continues(&old.stamp)
        {
            return Err(Error::ForeignIds {
                table: options.to.to_string(),
                dimension: old.dimension,
                state: state_path(&project.state, name_of(&dimensions[dimension])),
                how,
            });
        }
    }
    Ok(())
}

pub(crate) fn name_of(growing: &Growing) -> &str {
    &growing.matcher().dimension().options().name
}
