//! What a table keeps to tie it to a state folder.

use serde::{Deserialize, Serialize};
use siftload_core::names;
use siftload_loader::{Load, LoadError, LoadOptions};
use siftload_matcher::GrowingMatcher;

use crate::error::{Result, StateError};
use crate::ids::{SavedIds, state_path};

const VERSION: u32 = 1;

/// Says which ids and which files a table has had, so that it is never loaded from another state.
#[derive(Default, Serialize, Deserialize)]
pub struct TableStamp {
    version: u32,
    columns: Vec<ColumnStamp>,
    /// Which files the table has had, under `skip-loaded`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<FilesStamp>,
    /// The table keeps rows from before this run.
    #[serde(skip)]
    has_old_rows: bool,
}

/// Says which state the ids in one column came from.
#[derive(Serialize, Deserialize)]
struct ColumnStamp {
    column: String,
    dimension: String,
    #[serde(flatten)]
    stamp: siftload_dimensions::JournalStamp,
    /// The entries that there were when its oldest row was matched, if a decision has come since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    matched: Option<usize>,
}

/// The table's place in the list of loaded files.
#[derive(Clone, Serialize, Deserialize)]
pub struct FilesStamp {
    /// The last run that gave it files.
    pub run: String,
    /// That run surely left it some rows.
    pub has_rows: bool,
}

/// The columns of a table that hold ids, each with its dimension.
type IdColumns = [(String, usize)];

impl TableStamp {
    /// Returns the stamp of a load's table.
    ///
    /// # Errors
    ///
    /// Fails if the table's ids would mean something else under this state.
    pub fn checked(
        load: &Load,
        options: &LoadOptions,
        columns: &IdColumns,
        dimensions: &[GrowingMatcher],
        ids: &SavedIds,
    ) -> Result<Self> {
        let is_waived = columns.is_empty() || ids.allows_new_ids;
        let mut stamp = match Self::read(load.stamp(), load.is_empty()) {
            Err(_) if is_waived && load.clears() => Self::default(),
            read => read.map_err(StateError::writing(&options.to))?,
        };
        for old in stamp.columns.iter().filter(|_| !(is_waived && load.clears())) {
            // By either name, so that renaming the column or the dimension does not slip past.
            let by_dimension = columns
                .iter()
                .find(|(_, dimension)| names::same(dimensions[*dimension].name(), &old.dimension));
            if let Some(&(_, dimension)) = by_dimension
                .or_else(|| columns.iter().find(|(column, _)| names::same(column, &old.column)))
                && let Err(how) = dimensions[dimension].ledger().journal().continues(&old.stamp)
            {
                return Err(StateError::ForeignIds {
                    table: options.to.to_string(),
                    dimension: old.dimension.clone(),
                    state: state_path(&ids.folder, dimensions[dimension].name()),
                    how,
                    is_replaced: load.clears(),
                });
            }
        }
        stamp.columns.retain(|_| !load.clears());
        stamp.has_old_rows = !load.clears() && !load.is_empty();
        Ok(stamp)
    }

    /// Of a table that has been emptied, little still holds.
    ///
    /// # Errors
    ///
    /// Fails if a table cannot be read, or has a stamp that is damaged or from a later version.
    pub fn read(text: Option<&str>, is_empty: bool) -> Result<Self, LoadError> {
        let mut stamp = text.map(Self::parse).transpose()?.unwrap_or_default();
        stamp.columns.retain(|_| !is_empty);
        stamp.files.take_if(|files| is_empty && files.has_rows);
        Ok(stamp)
    }

    fn parse(text: &str) -> Result<Self, LoadError> {
        let unreadable =
            |cause: String| LoadError::Table(format!("its stamp cannot be read: {cause}"));
        let stamp: serde_json::Value =
            serde_json::from_str(text).map_err(|error| unreadable(error.to_string()))?;
        if stamp["version"] != VERSION {
            return Err(unreadable("a later siftload wrote it; upgrade siftload".into()));
        }
        serde_json::from_value(stamp).map_err(|error| unreadable(error.to_string()))
    }

    /// The entries of a column's journal that its oldest rows know of, if later ones may bear on them.
    fn behind(&self, column: &str, dimension: &GrowingMatcher) -> Option<usize> {
        let old = self.columns.iter().find(|old| names::same(&old.column, column));
        let entries = old.map_or(0, |old| old.matched.unwrap_or(old.stamp.entries));
        (self.has_old_rows && dimension.ledger().journal().has_decisions_after(entries))
            .then_some(entries)
    }

    /// Returns the first column that may hold ids from before a decision, with its dimension.
    pub fn outdated<'a>(
        &self,
        columns: &'a IdColumns,
        dimensions: &[GrowingMatcher],
    ) -> Option<&'a (String, usize)> {
        columns
            .iter()
            .find(|(column, dimension)| self.behind(column, &dimensions[*dimension]).is_some())
    }

    /// Says that all rows are matched anew.
    pub fn rematched(self) -> Self {
        Self { has_old_rows: false, ..self }
    }

    /// Its text after a load, unless it has nothing to say. What it says of other columns still holds.
    pub fn renewed(mut self, columns: &IdColumns, dimensions: &[GrowingMatcher]) -> Option<String> {
        let stamps = columns.iter().map(|(column, dimension)| ColumnStamp {
            column: column.clone(),
            dimension: dimensions[*dimension].name().into(),
            stamp: dimensions[*dimension].ledger().journal().stamp(),
            matched: self.behind(column, &dimensions[*dimension]),
        });
        let stamps: Vec<_> = stamps.filter(|column| column.stamp.entries > 0).collect();
        self.columns
            .retain(|old| !columns.iter().any(|(column, _)| names::same(column, &old.column)));
        self.columns.extend(stamps);
        self.columns.sort_by(|a, b| a.column.cmp(&b.column));
        (!self.columns.is_empty() || self.files.is_some())
            .then(|| serde_json::json!(Self { version: VERSION, ..self }).to_string())
    }
}
