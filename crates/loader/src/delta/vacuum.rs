//! Removes the files that no recent version of a table has.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::Value;
use siftload_commit::{Entry, Metadata, place};

use super::log::{DeltaSnapshot, LOG_FOLDER, UNBORN};
use super::table::MEMO_PREFIX;
use super::upkeep::{actions, lock, millis};
use super::vectors::{self, DeletionVector};
use super::writer;
use crate::SessionOptions;
use crate::error::Result;
use crate::table::MEMO;

/// This is Delta's own default.
const RETENTION: Duration = Duration::from_hours(7 * 24);
/// A file that no commit names may be one that another program is about to commit.
const STRAY_RETENTION: Duration = Duration::from_hours(24);
/// The commits that are held in memory, and that a bucket is asked for side by side.
const COMMITS_AT_ONCE: usize = 32;

/// What [`vacuum`] did, or in a dry run would do.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Vacuumed {
    /// The files that it removed.
    pub files: Vec<PathBuf>,
    /// The size of the removed files together.
    pub bytes: u64,
    /// The unused files that are too young.
    pub spared: u64,
}

/// Removes the files that no version has had for longer than `keep`, or than the table's own
/// retention, and those that killed runs have left.
///
/// # Errors
///
/// Fails if the table cannot be locked, read or written, or needs features that the loader lacks.
pub fn vacuum(folder: &Path, keep: Option<Duration>, options: SessionOptions) -> Result<Vacuumed> {
    let (session, log) = lock(folder, options)?;
    let (disk, stored) = (&log.disk, stored_files(&log)?);
    // Only in a bucket can a first run that was killed have left files.
    let unborn = log.folder.join(UNBORN);
    let has_mark = stored.iter().any(|(path, _)| *path == unborn);
    if !has_mark {
        log.existing()?;
    }
    let own_keep = log
        .snapshot
        .as_ref()
        .and_then(|snapshot| snapshot.table_properties().deleted_file_retention_duration);
    let (keep, mut live) = (keep.or(own_keep).unwrap_or(RETENTION), HashSet::new());
    for file in log.files()? {
        live.extend(paths_of(&log, &file.name, file.vector.as_ref())?);
    }
    if let Some(memo) = log.metadata()["configuration"][MEMO].as_str() {
        live.extend(paths_of(&log, memo, None)?);
    }
    let removals = removals(&log)?;
    // Our runs take turns, so none can still commit a file of ours that the whole log never names.
    let knows_all = log.is_remote()
        && log.commits().iter().zip(0..).all(|((version, _), number)| *version == number)
        && log.commits().is_empty() == log.snapshot.is_none();
    let older_than = |age: Duration| {
        millis(SystemTime::now()).saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX))
    };
    let mut vacuumed = Vacuumed::default();
    for (path, metadata) in stored {
        let (name, Metadata::Object { size, modified, .. }) =
            (path.file_name().unwrap_or_default().to_string_lossy(), metadata)
        else {
            continue;
        };
        let is_data = name.ends_with(".parquet") && !name.starts_with(['.', '_']);
        let is_aid = name.starts_with(MEMO_PREFIX)
            || (name.starts_with("deletion_vector_") && name.ends_with(".bin"));
        // A task that outlives its run may leave one of these, and so may a checkpoint that is cut short.
        let is_staged = name.starts_with(".siftload-")
            && (name.ends_with(".tmp") || name.ends_with(".siftload-upload"));
        // A link may stand for a file that is in use.
        if !(is_data || is_aid || is_staged) || live.contains(&path) || disk.resolve(&path)? != path
        {
            continue;
        }
        let is_old = match removals.get(&path) {
            Some(&removed) => removed <= older_than(keep),
            None if knows_all
                && (writer::is_own(&name) || name.starts_with(vectors::OWN_PREFIX)) =>
            {
                true
            }
            None => {
                (!is_data || name.starts_with("part-"))
                    && millis(modified) <= older_than(keep.max(STRAY_RETENTION))
            }
        };
        if is_old {
            vacuumed.bytes += size;
            vacuumed.files.push(path);
        } else {
            vacuumed.spared += 1;
        }
    }
    vacuumed.files.sort();
    if !session.is_dry() {
        // If another has taken the table over, the listing may have files that it is about to commit.
        session.place(folder)?.transaction()?.confirm()?;
        place::each(&vacuumed.files, log.is_remote(), |path| disk.remove(path))
            .into_iter()
            .collect::<Result<(), _>>()?;
        let above = vacuumed
            .files
            .iter()
            .flat_map(|path| path.ancestors().skip(1).take_while(|above| *above != log.folder));
        above.for_each(|partition| disk.remove_folder(partition));
        if has_mark {
            disk.remove(&unborn)?;
        }
    }
    Ok(vacuumed)
}

/// The files in a table's folder and in those of its partitions. Any other may be another table's.
fn stored_files(log: &DeltaSnapshot) -> Result<Vec<Entry>> {
    let all = log.disk.walk(&log.folder, "")?;
    let tables: HashSet<PathBuf> = all
        .iter()
        .filter_map(|(path, _)| {
            path.ancestors().find(|above| above.ends_with(LOG_FOLDER))?.parent().map(Into::into)
        })
        .collect();
    let is_own = |(path, _): &Entry| {
        let is_draft = path.parent() == Some(&log.folder.join(LOG_FOLDER))
            && path.extension().is_some_and(|ending| ending == "tmp");
        let mut folders = path.ancestors().skip(1).take_while(|above| *above != log.folder);
        // Some writers spread their files over folders of two random signs.
        is_draft
            || folders.all(|folder| {
                !tables.contains(folder)
                    && folder
                        .file_name()
                        .is_some_and(|name| name.len() == 2 || name.to_string_lossy().contains('='))
            })
    };
    Ok(all.iter().filter(|entry| is_own(entry)).cloned().collect())
}

fn paths_of(
    log: &DeltaSnapshot,
    name: &str,
    vector: Option<&DeletionVector>,
) -> Result<Vec<PathBuf>> {
    let vector = vector.map(|vector| vector.file(log)).transpose()?.flatten();
    [name]
        .into_iter()
        .chain(vector.as_deref())
        .map(|name| Ok(log.disk.resolve(&log.path_of(name)?)?))
        .collect()
}

/// When each file that the log names was last removed, in milliseconds since 1970.
fn removals(log: &DeltaSnapshot) -> Result<HashMap<PathBuf, i64>> {
    let (mut removals, mut memo) = (HashMap::new(), Vec::new());
    for commits in log.commits().chunks(COMMITS_AT_ONCE) {
        for read in place::each(commits, log.is_remote(), |(_, entry)| actions(&log.disk, entry)) {
            let (actions, written) = read?;
            for action in actions {
                let removal = &action["remove"];
                if let Some(name) = removal["path"].as_str() {
                    let (vector, time) = (
                        serde_json::from_value(removal["deletionVector"].clone()).ok(),
                        removal["deletionTimestamp"].as_i64(),
                    );
                    removals.extend(
                        paths_of(log, name, vector.as_ref())?
                            .into_iter()
                            .map(|path| (path, time.unwrap_or(written))),
                    );
                } else if let Some(metadata) = action.get("metaData") {
                    let name = metadata["configuration"].get(MEMO).and_then(Value::as_str);
                    let next = name.map_or(Ok(Vec::new()), |name| paths_of(log, name, None))?;
                    removals.extend(
                        std::mem::replace(&mut memo, next).into_iter().map(|old| (old, written)),
                    );
                }
            }
        }
    }
    Ok(removals)
}
