//! The saved list of what each run gave to each table.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use siftload_dimensions::DimensionError;
use siftload_loader::{LoadOptions, Session};

use super::{Input, hexadecimal};
use crate::error::{Error, Result};
use crate::stamp::FilesStamp;
use crate::{outputs, state};

const FIRST_LINE: &str = r#"{"siftload-loaded-files":1}"#;

/// What one run gave to one table.
#[derive(Serialize, Deserialize)]
struct Run {
    table: String,
    at: String,
    files: Vec<Content>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Content {
    pub name: String,
    pub sha256: String,
}

pub(crate) struct List {
    path: PathBuf,
    runs: Vec<Run>,
}

impl List {
    pub(super) fn read(path: &Path) -> Result<Self> {
        Ok(Self { path: path.into(), runs: read(path)? })
    }

    /// Which of the files a table must be given.
    pub(super) fn needs(
        &self,
        options: &LoadOptions,
        stamp: Option<&FilesStamp>,
        inputs: &[Input],
    ) -> Result<Vec<bool>> {
        let runs = Vec::from_iter(
            self.runs.iter().filter(|run| stamp.is_some_and(|stamp| stamp.table == run.table)),
        );
        let is_current = stamp.is_none_or(|stamp| stamp.runs <= runs.len());
        // Such a load would delete the rows of a file that is left out.
        if options.clears() || options.delete_missing.is_some() {
            let hashes = || inputs.iter().map(|input| &input.content.sha256);
            let is_same = is_current
                && runs
                    .last()
                    .is_some_and(|last| last.files.iter().map(|file| &file.sha256).eq(hashes()));
            return Ok(vec![!is_same; inputs.len()]);
        } else if !is_current {
            return Err(Error::LostFiles {
                table: options.to.to_string(),
                list: self.path.clone(),
            });
        }
        let loaded: HashSet<_> =
            runs.iter().flat_map(|run| &run.files).map(|file| &file.sha256).collect();
        // Two sources may read different parts of one file.
        let mut seen = HashSet::new();
        Ok(inputs
            .iter()
            .map(|Input { source, content, .. }| {
                !loaded.contains(&content.sha256) && seen.insert((source, &content.sha256))
            })
            .collect())
    }

    /// Returns the table's new stamp.
    pub(super) fn add(
        &mut self,
        options: &LoadOptions,
        mut stamp: Option<FilesStamp>,
        files: Vec<Content>,
    ) -> FilesStamp {
        let now = chrono::DateTime::<chrono::Utc>::from(SystemTime::now());
        let count =
            |runs: &[Run], table: &str| runs.iter().filter(|run| run.table == table).count();
        if let Some(old) =
            stamp.take_if(|old| options.clears() || old.runs > count(&self.runs, &old.table))
        {
            self.runs.retain(|run| run.table != old.table);
        }
        let new_name = || hexadecimal(&Sha256::digest(format!("{now} {}", options.to))[..8]);
        let (table, has_rows) =
            stamp.map_or_else(|| (new_name(), false), |old| (old.table, old.has_rows));
        self.runs.push(Run { table: table.clone(), at: now.format("%FT%TZ").to_string(), files });
        FilesStamp { runs: count(&self.runs, &table), table, has_rows }
    }

    pub fn save(&self, session: &Session) -> Result<()> {
        outputs::write(session, &self.path, |file| {
            writeln!(file, "{FIRST_LINE}")?;
            self.runs.iter().try_for_each(|run| writeln!(file, "{}", serde_json::json!(run)))
        })
    }
}

fn read(path: &Path) -> Result<Vec<Run>> {
    let Some(text) = state::read(path)? else { return Ok(Vec::new()) };
    let wrong = |line, reason: String| Error::State {
        path: path.into(),
        source: DimensionError::State { line, reason },
    };
    if text.lines().next() != Some(FIRST_LINE) {
        return Err(wrong(1, "it is damaged, or a later siftload wrote it".into()));
    }
    let run =
        |(line, text)| serde_json::from_str(text).map_err(|_| wrong(line, "it is damaged".into()));
    (1..).zip(text.lines()).skip(1).map(run).collect()
}
