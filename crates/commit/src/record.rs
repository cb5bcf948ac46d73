//! What a transaction leaves on disk for whoever has to clean up after it.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::disk::{folder_of, unless_gone};
use crate::error::failed;
use crate::{CommitError, Disk};

pub(crate) const VERSION: u32 = 1;

/// The content of a lock file. Paths are relative, so that a folder can be moved after a crash.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub version: u32,
    pub run: String,
    /// The target's number in its transaction.
    pub number: usize,
    /// Where the intent file is, if the transaction got that far.
    pub intent_folder: PathBuf,
}

/// Its existence commits a transaction of several files.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Intent {
    pub version: u32,
    /// The number and path of each staged target, in the order of publishing.
    pub targets: Vec<(usize, PathBuf)>,
}

pub(crate) fn staged_path(target: &Path, run: &str, number: usize) -> PathBuf {
    target.with_file_name(format!(".siftload-{run}-{number}.tmp"))
}

pub(crate) fn intent_path(folder: &Path, run: &str) -> PathBuf {
    folder.join(format!(".siftload-{run}.commit"))
}

pub(crate) fn relative(path: &Path, from: &Path) -> PathBuf {
    pathdiff::diff_paths(path, from).unwrap_or_else(|| path.into())
}

/// `None` for a record that was cut short.
fn parse<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<Option<T>> {
    let Ok(record) = serde_json::from_slice::<serde_json::Value>(bytes) else { return Ok(None) };
    if record["version"] != VERSION {
        let reason = format!(
            "it has format version {}, and this siftload reads up to {VERSION}; upgrade siftload",
            record["version"]
        );
        return Err(io::Error::new(ErrorKind::InvalidData, reason));
    }
    Ok(Some(serde_json::from_value(record)?))
}

/// Finishes or undoes the transaction that left `claim` in the lock of `target`.
pub(crate) fn recover(
    disk: &Disk,
    target: &Path,
    lock: &Path,
    claim: &[u8],
) -> Result<(), CommitError> {
    // A claim is written whole before anything is staged, so a broken one has nothing to undo.
    let claim = parse::<Claim>(claim).map_err(failed("read", lock))?;
    let Some(claim) = claim.filter(|claim| claim.run.chars().all(|c| c.is_ascii_alphanumeric()))
    else {
        return Ok(());
    };
    let folder = folder_of(target).join(&claim.intent_folder);
    let path = intent_path(&folder, &claim.run);
    if let Some(bytes) = unless_gone(std::fs::read(&path)).map_err(failed("read", &path))? {
        let intent = parse(&bytes)
            .and_then(|intent| intent.ok_or_else(|| io::Error::other("it is damaged")));
        publish(disk, &folder, &claim.run, &intent.map_err(failed("read", &path))?)?;
    }
    for leftover in [staged_path(target, &claim.run, claim.number), path.with_extension("tmp")] {
        disk.remove(&leftover).map_err(failed("remove", &leftover))?;
    }
    Ok(())
}

/// Renames each staged file that is still there, then drops the intent. It needs no further locks:
/// anyone who holds one of these targets has been through here first, and a rename works once.
pub(crate) fn publish(
    disk: &Disk,
    folder: &Path,
    run: &str,
    intent: &Intent,
) -> Result<(), CommitError> {
    let mut published = Vec::new();
    let mut rename_all = || {
        for (number, target) in &intent.targets {
            let target = crate::resolve(&folder.join(target)).map_err(failed("find", target))?;
            unless_gone(disk.rename(&staged_path(&target, run, *number), &target))
                .map_err(failed("replace", &target))?;
            published.push(target.clone());
            // Each is durable before the next appears, so that no table gets ahead of its state.
            unless_gone(disk.sync_folder(folder_of(&target)))
                .map_err(failed("sync the folder of", &target))?;
        }
        let path = intent_path(folder, run);
        disk.remove(&path).map_err(failed("remove", &path))
    };
    let outcome = rename_all();
    outcome.map_err(|cause| CommitError::Unfinished { published, cause: Box::new(cause) })
}
