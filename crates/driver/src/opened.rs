//! The pipes and tables of a run. One that starts again must read the same records.

use std::sync::{Arc, Mutex};

use siftload_commit::Disk;
use siftload_core::flow::lock;
use siftload_dsl::syntax;
use siftload_engine::Error;
use siftload_extract::{PipeCopies, Source, SourceOptions};
use siftload_loader::{TableRequest, TableSource};

use crate::Result;

/// The pipes and tables that some sources have opened. Its clones open none of them anew.
#[derive(Clone, Default)]
pub struct OpenedInputs {
    pipes: PipeCopies,
    tables: Arc<Mutex<Vec<OpenedTable>>>,
}

type OpenedTable = (TableRequest, Arc<TableSource>);

impl OpenedInputs {
    /// Returns the options by which to read the files, or the pipe, of a source.
    pub fn options(&self, source: &syntax::Source) -> SourceOptions {
        SourceOptions { pipes: self.pipes.clone(), ..source.options.clone() }
    }

    /// The version at which each table stays, if it has versions.
    pub(crate) fn versions(&self) -> Vec<Option<u64>> {
        lock(&self.tables).iter().map(|(_, table)| table.version()).collect()
    }

    /// Opens a source, be it files, a pipe or a table.
    ///
    /// # Errors
    ///
    /// Fails if it cannot be read, or if its steps are wrong.
    pub fn open(&self, source: &syntax::Source, disk: &Disk) -> Result<Source> {
        let Some(request) = &source.table else { return Ok(Source::open(self.options(source))?) };
        let mut tables = lock(&self.tables);
        let (_, table) = match tables.iter().position(|(known, _)| known == request) {
            Some(known) => &tables[known],
            None => {
                let failed =
                    |source| Error::Table { action: "read", table: request.to_string(), source };
                tables.push_mut((
                    request.clone(),
                    TableSource::open(request, disk).map_err(failed)?.into(),
                ))
            }
        };
        Ok(Source::wrapping(table.clone(), source.options.clone())?)
    }
}
