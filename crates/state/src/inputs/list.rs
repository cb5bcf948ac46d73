//! The saved list of what each run gave to each table.
//!
//! A run names the one before it, and a table's stamp names its last. So a table that is restored
//! or copied has just the files of its own past.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use siftload_commit::Disk;
use siftload_dimensions::DimensionError;
use siftload_loader::Session;

use super::hashes::{Hash, hexadecimal};
use super::{FileIdentity, LoadedTable};
use crate::error::{Result, StateError};
use crate::file;

/// The last is written. Version 1 has no dates and no `whole`.
const FIRST_LINES: [&str; 2] = [r#"{"siftload-loaded-files":1}"#, r#"{"siftload-loaded-files":2}"#];

/// What one run gave to one table.
#[derive(Serialize, Deserialize)]
pub(super) struct LoadedRun {
    pub run: String,
    after: Option<String>,
    at: String,
    /// Those that were new, in the order in which they were applied.
    pub files: Vec<LoadedFile>,
    /// For a table that takes snapshots, the [`digest`] of the files that make up one between them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub whole: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct LoadedFile {
    /// The number of the source that read it.
    pub source: usize,
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
    #[serde(flatten)]
    pub hash: Hash,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub as_of: Option<i64>,
}

impl LoadedFile {
    pub fn identity(&self) -> FileIdentity<'_> {
        (&self.name, self.member.as_deref())
    }
}

/// Stands for some contents, in any order.
pub(super) fn digest<'a>(hashes: impl Iterator<Item = &'a Hash>) -> String {
    let mut all: Vec<&str> = hashes.map(|hash| hash.sha256.as_str()).collect();
    all.sort_unstable();
    hexadecimal(&Sha256::digest(all.concat()))
}

impl LoadedRun {
    /// One that follows the table's last, unless the list has lost that.
    pub fn new(table: &LoadedTable, follows: bool, whole: Option<String>) -> Self {
        let now = chrono::DateTime::<chrono::Utc>::from(SystemTime::now());
        Self {
            run: hexadecimal(&Sha256::digest(format!("{now} {}", table.options.to))[..8]),
            after: table.stamp.as_ref().filter(|_| follows).map(|stamp| stamp.run.clone()),
            at: now.format("%FT%TZ").to_string(),
            files: Vec::new(),
            whole,
        }
    }
}

pub(super) struct LoadedFiles {
    pub path: PathBuf,
    pub runs: Vec<LoadedRun>,
}

impl LoadedFiles {
    pub fn read(disk: &Disk, path: &Path) -> Result<Self> {
        let text = file::read(disk, path)?.unwrap_or_else(|| FIRST_LINES[1].into());
        let wrong = |line, reason: &str| StateError::Damaged {
            path: path.into(),
            source: DimensionError::State { line, reason: reason.into() },
        };
        if !text.lines().next().is_some_and(|line| FIRST_LINES.contains(&line)) {
            return Err(wrong(1, "it is damaged, or a later siftload wrote it"));
        }
        let run =
            |(line, text)| serde_json::from_str(text).map_err(|_| wrong(line, "it is damaged"));
        Ok(Self {
            path: path.into(),
            runs: (1..).zip(text.lines()).skip(1).map(run).collect::<Result<_>>()?,
        })
    }

    /// A table's runs, the earliest first. `None` if the list lacks one of them.
    pub fn past(&self, table: &LoadedTable) -> Option<Vec<&LoadedRun>> {
        let (mut wanted, mut past) = (table.stamp.as_ref().map(|stamp| &stamp.run), Vec::new());
        for run in self.runs.iter().rev() {
            if wanted == Some(&run.run) {
                wanted = past.push_mut(run).after.as_ref();
            }
        }
        past.reverse();
        wanted.is_none().then_some(past)
    }

    pub fn save(&self, session: &Session) -> Result<()> {
        file::write(session, &self.path, |file| {
            writeln!(file, "{}", FIRST_LINES[1])?;
            self.runs.iter().try_for_each(|run| writeln!(file, "{}", serde_json::json!(run)))
        })
    }
}
