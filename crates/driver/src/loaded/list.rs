//! The saved list of what each run gave to each table.
//!
//! A run names the one before it, and a table's stamp names its last. So a table that is restored
//! or copied has just the files of its own past.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use siftload_dimensions::DimensionError;
use siftload_loader::Session;

use super::{Table, hexadecimal};
use crate::error::{Error, Result};
use crate::stamp::FilesStamp;
use crate::{outputs, state};

const FIRST_LINE: &str = r#"{"siftload-loaded-files":1}"#;

/// What one run gave to one table.
#[derive(Serialize, Deserialize)]
pub(super) struct Run {
    run: String,
    after: Option<String>,
    at: String,
    pub files: Vec<Content>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Content {
    /// The number of the source that read it.
    pub source: usize,
    pub name: String,
    pub bytes: u64,
    pub sha256: String,
}

pub(crate) struct List {
    path: PathBuf,
    runs: Vec<Run>,
}

impl List {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let text = state::read(path)?.unwrap_or_else(|| FIRST_LINE.into());
        let wrong = |line, reason: &str| Error::State {
            path: path.into(),
            source: DimensionError::State { line, reason: reason.into() },
        };
        if text.lines().next() != Some(FIRST_LINE) {
            return Err(wrong(1, "it is damaged, or a later siftload wrote it"));
        }
        let run =
            |(line, text)| serde_json::from_str(text).map_err(|_| wrong(line, "it is damaged"));
        Ok(Self {
            path: path.into(),
            runs: (1..).zip(text.lines()).skip(1).map(run).collect::<Result<_>>()?,
        })
    }

    /// A table's runs, the latest first. `None` if the list lacks its last.
    pub(super) fn past(&self, table: &Table) -> Option<Vec<&Run>> {
        let (mut wanted, mut past) = (table.stamp.as_ref().map(|stamp| &stamp.run), Vec::new());
        for run in self.runs.iter().rev() {
            if wanted == Some(&run.run) {
                wanted = past.push_mut(run).after.as_ref();
            }
        }
        wanted.is_none().then_some(past)
    }

    /// For each content, its place in the order in which files were last read.
    pub(super) fn order(&self) -> HashMap<&str, usize> {
        self.runs
            .iter()
            .flat_map(|run| &run.files)
            .map(|file| file.sha256.as_str())
            .zip(0..)
            .collect()
    }

    /// Returns the table's new stamp.
    pub(super) fn add(&mut self, table: &Table, files: Vec<Content>) -> FilesStamp {
        let now = chrono::DateTime::<chrono::Utc>::from(SystemTime::now());
        let run = hexadecimal(&Sha256::digest(format!("{now} {}", table.options.to))[..8]);
        let goes_on = !table.options.clears() && self.past(table).is_some();
        let after = table.stamp.as_ref().filter(|_| goes_on).map(|stamp| stamp.run.clone());
        self.runs.push(Run {
            run: run.clone(),
            after,
            at: now.format("%FT%TZ").to_string(),
            files,
        });
        FilesStamp { run, has_rows: !table.is_empty }
    }

    pub fn save(&self, session: &Session) -> Result<()> {
        outputs::write(session, &self.path, |file| {
            writeln!(file, "{FIRST_LINE}")?;
            self.runs.iter().try_for_each(|run| writeln!(file, "{}", serde_json::json!(run)))
        })
    }
}
