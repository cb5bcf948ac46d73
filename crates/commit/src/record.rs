//! What a transaction leaves on disk for whoever has to clean up after it.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Disk, folder_of, place};

pub(crate) const VERSION: u32 = 1;
/// That of a lock's record which has a leader, so that no release without buckets undoes its run.
pub(crate) const LED_VERSION: u32 = 2;

/// The content of a lock file. Paths are relative, so that a folder can be moved after a crash.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct LockRecord {
    pub version: u32,
    pub run: String,
    /// The target's number in its transaction.
    pub number: usize,
    /// Where the intent file is, if the transaction got that far.
    pub intent_folder: PathBuf,
    /// The claim in a bucket that says what became of the transaction, if it has targets there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leader: Option<PathBuf>,
}

/// Its existence commits a transaction, unless a database [decides](PublishAction::Decide).
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Intent {
    pub version: u32,
    /// In the order of publishing.
    pub steps: Vec<PublishStep>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct PublishStep {
    pub action: PublishAction,
    pub target: PathBuf,
    pub staged: PathBuf,
    #[serde(skip)]
    pub number: usize,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum PublishAction {
    /// The staged file becomes the target.
    Replace,
    /// It gets this name within the target, which no file may have yet.
    Create(PathBuf),
    /// It names the database whose commit is the transaction's.
    Decide,
    /// It holds the changes of a further database.
    Redo,
}

impl PublishStep {
    fn with_paths(&self, map: impl Fn(&Path) -> io::Result<PathBuf>) -> io::Result<Self> {
        Ok(Self { target: map(&self.target)?, staged: map(&self.staged)?, ..self.clone() })
    }
}

/// Returns steps as a record at this path keeps them.
pub(crate) fn steps_to_save(steps: &[PublishStep], record: &Path) -> io::Result<Vec<PublishStep>> {
    steps
        .iter()
        .map(|step| step.with_paths(|path| Ok(place::relative(path, folder_of(record)))))
        .collect()
}

pub(crate) fn saved_steps(
    disk: &Disk,
    steps: &[PublishStep],
    record: &Path,
) -> io::Result<Vec<PublishStep>> {
    steps
        .iter()
        .map(|step| step.with_paths(|path| disk.resolve(&place::join(folder_of(record), path))))
        .collect()
}

/// Returns letters and digits that no other call gives, on any machine. Later ones sort later.
pub(crate) fn unique_name() -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    format!("{now:x}r{:012x}", RandomState::new().hash_one(std::process::id()) >> 16)
}

/// What the names of one target's staged files start with.
pub(crate) fn staged_prefix(run: &str, number: usize) -> String {
    format!(".siftload-{run}-{number}-")
}

pub(crate) fn intent_path(folder: &Path, run: &str) -> PathBuf {
    folder.join(format!(".siftload-{run}.commit"))
}

/// `None` for a record that was cut short.
pub(crate) fn parse<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<Option<T>> {
    let Ok(record) = serde_json::from_slice::<serde_json::Value>(bytes) else { return Ok(None) };
    if record["version"] != VERSION && record["version"] != LED_VERSION {
        let reason = format!(
            "it has format version {}, and this siftload reads up to {LED_VERSION}; upgrade siftload",
            record["version"]
        );
        return Err(io::Error::new(ErrorKind::InvalidData, reason));
    }
    Ok(Some(serde_json::from_value(record)?))
}
