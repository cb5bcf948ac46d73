//! What is done to a table between loads: reading, checkpoints, history, restore and vacuum.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arrow::array::RecordBatch;
use delta_kernel::engine::arrow_conversion::TryIntoArrow;
use delta_kernel::engine::arrow_data::EngineDataArrowExt;
use delta_kernel::table_features::Operation;
use serde::Serialize;
use serde_json::Value;
use siftload_commit::{Disk, Metadata};

use super::features::check_writable;
use super::log::{Commit, DataFile, DeltaSnapshot, commit_files};
use super::table::MEMO_PREFIX;
use crate::error::{LoadError, Result};
use crate::read::Visitor;
use crate::table::MEMO;
use crate::{Address, Session, SessionOptions};

/// This and the next are Delta's own defaults.
const CHECKPOINT_INTERVAL: u64 = 10;
const RETENTION: Duration = Duration::from_hours(7 * 24);
/// A file that no commit names may be one that another program is about to commit.
const STRAY_RETENTION: Duration = Duration::from_hours(24);

/// Gives `each` the rows of a version of a Delta table, or of the latest.
///
/// # Errors
///
/// Fails if the folder is not a Delta table, or no longer has what is asked for.
pub fn read(folder: &Path, version: Option<u64>, each: &mut Visitor) -> Result<()> {
    let log = DeltaSnapshot::open(&Disk::default(), folder, version)?;
    log.check_present(&log.files()?)?;
    let scan = log.existing()?.clone().scan_builder().build()?;
    let empty = RecordBatch::new_empty(Arc::new(scan.logical_schema().as_ref().try_into_arrow()?));
    let batches = scan.execute(log.engine.clone())?.map(|rows| rows?.try_into_record_batch());
    for batch in [Ok(empty)].into_iter().chain(batches) {
        if each(batch?).is_break() {
            break;
        }
    }
    Ok(())
}

/// Writes a checkpoint if one is due.
pub(crate) fn checkpoint(disk: &Disk, folder: &Path) -> Result<()> {
    let log = DeltaSnapshot::open(disk, folder, None)?;
    let Some(snapshot) = &log.snapshot else { return Ok(()) };
    let interval =
        snapshot.table_properties().checkpoint_interval.map_or(CHECKPOINT_INTERVAL, Into::into);
    if snapshot.version() - snapshot.log_segment().checkpoint_version.unwrap_or(0) >= interval {
        // The kernel writes none for a table whose version allows constraints.
        if snapshot.table_configuration().ensure_operation_supported(Operation::Write).is_ok() {
            snapshot.checkpoint(log.engine.as_ref(), None)?;
        }
    }
    Ok(())
}

/// One commit to a Delta table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TableVersion {
    /// The number of the commit, from 0.
    pub version: u64,
    /// When it was made, in milliseconds since 1970.
    pub timestamp: i64,
    /// The mode of its load, or what another program calls it.
    pub operation: String,
    /// The rows that it inserted, if it says.
    pub inserted: Option<u64>,
    /// Those that it updated.
    pub updated: Option<u64>,
    /// Those that it deleted.
    pub deleted: Option<u64>,
    /// The data files that it added.
    pub files_added: usize,
    /// Those that it removed.
    pub files_removed: usize,
}

/// A commit's actions, and when its file was written.
fn actions(disk: &Disk, path: &Path) -> Result<(Vec<Value>, i64)> {
    let (Some(text), Some(Metadata::Object { modified, .. })) =
        (disk.read(path)?, disk.stat(path)?)
    else {
        return Err(LoadError::Table(format!("{} is gone", path.display())));
    };
    let actions = serde_json::Deserializer::from_slice(&text).into_iter().collect::<Result<_, _>>();
    let actions = actions
        .map_err(|error| LoadError::Table(format!("{} is damaged: {error}", path.display())))?;
    Ok((actions, millis(modified)))
}

fn millis(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}

/// The commits that a Delta table's log still has, the latest first.
///
/// # Errors
///
/// Fails if the folder is not a Delta table, or no longer has what is asked for.
pub fn history(folder: &Path) -> Result<Vec<TableVersion>> {
    let disk = &Disk::default();
    DeltaSnapshot::open(disk, folder, None)?.existing()?;
    let describe = |(version, path): (u64, PathBuf)| {
        let (actions, written) = actions(disk, &path)?;
        let info =
            actions.iter().find_map(|action| action.get("commitInfo")).unwrap_or(&Value::Null);
        let count = |what: &str| {
            let metrics = &info["operationMetrics"];
            let (ours, theirs) = (
                format!("numTargetRows{what}"),
                format!("num_target_rows_{}", what.to_lowercase()),
            );
            metrics[ours].as_str().and_then(|count| count.parse().ok()).or(metrics[theirs].as_u64())
        };
        let files = |kind| actions.iter().filter(|action| action.get(kind).is_some()).count();
        Ok(TableVersion {
            version,
            timestamp: info["timestamp"].as_i64().unwrap_or(written),
            operation: info["operationParameters"]["load"]
                .as_str()
                .or(info["operation"].as_str())
                .unwrap_or_default()
                .into(),
            inserted: count("Inserted"),
            updated: count("Updated"),
            deleted: count("Deleted"),
            files_added: files("add"),
            files_removed: files("remove"),
        })
    };
    commit_files(disk, folder)?.into_iter().rev().map(describe).collect()
}

/// Locks a table that must exist, and reads its latest version.
fn lock(folder: &Path, options: SessionOptions) -> Result<(Session, DeltaSnapshot, Vec<DataFile>)> {
    let session = Session::begin(&[], &[&Address::Delta(folder.into())], options)?;
    let log = DeltaSnapshot::open(session.disk(), folder, None)?;
    log.existing()?;
    let files = log.files()?;
    check_writable(&log, &files)?;
    Ok((session, log, files))
}

/// Makes a new version of a Delta table that has the rows, columns and properties of an old one.
/// Returns its number, unless the table was like that already.
///
/// # Errors
///
/// Fails if the table cannot be locked, read or written, or needs features that the loader lacks.
pub fn restore(folder: &Path, version: u64, options: SessionOptions) -> Result<Option<u64>> {
    let (session, log, files) = lock(folder, options)?;
    let latest = log.existing()?.version();
    if version > latest {
        return Err(LoadError::Mismatch(format!(
            "it has no version {version}; the latest is {latest}"
        )));
    }
    let old = DeltaSnapshot::open(&log.disk, folder, Some(version))?;
    let old_files = old.files()?;
    check_writable(&old, &old_files)?;
    fn names(files: &[DataFile]) -> HashSet<&str> {
        files.iter().map(|file| file.name.as_str()).collect()
    }
    let (present, wanted) = (names(&files), names(&old_files));
    old.check_present(&old_files)?;
    if present == wanted && old.metadata() == log.metadata() {
        return Ok(None);
    }
    let commit = Commit {
        operation: "restore",
        metrics: vec![("restoredVersion", version)],
        added: old_files
            .iter()
            .filter(|file| !present.contains(file.name.as_str()))
            .cloned()
            .collect(),
        removed: files.iter().filter(|file| !wanted.contains(file.name.as_str())).collect(),
        schema: old.existing()?.schema().as_ref().clone(),
        properties: old.metadata()["configuration"].take(),
    };
    let version = Some(log.stage(commit, session.place(folder)?)?);
    session.commit()?;
    Ok(version)
}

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

/// Removes the data files that no version has had for longer than `keep`, or than the table's own
/// retention.
///
/// # Errors
///
/// Fails if the table cannot be locked, read or written, or needs features that the loader lacks.
pub fn vacuum(folder: &Path, keep: Option<Duration>, options: SessionOptions) -> Result<Vacuumed> {
    let is_dry = options.dry_run;
    let (_session, log, files) = lock(folder, options)?;
    let snapshot = log.existing()?;
    let keep =
        keep.or(snapshot.table_properties().deleted_file_retention_duration).unwrap_or(RETENTION);
    let disk = &log.disk;
    let real = |name: &str| Ok(disk.resolve(&log.path_of(name)?)?);
    let names =
        files.iter().map(|file| &file.name).chain(snapshot.metadata_configuration().get(MEMO));
    let live = names.map(|name| real(name)).collect::<Result<HashSet<_>>>()?;
    let (mut removals, mut memo) = (HashMap::new(), None);
    for (version, path) in commit_files(disk, folder)? {
        let (actions, written) = actions(disk, &path)?;
        for action in actions {
            let (removal, added) = (&action["remove"], action["add"]["path"].as_str());
            if let Some(name) = removal["path"].as_str() {
                removals
                    .insert(real(name)?, removal["deletionTimestamp"].as_i64().unwrap_or(written));
            } else if let Some(name) = added.filter(|_| version > snapshot.version()) {
                removals.insert(real(name)?, i64::MAX);
            } else if let Some(metadata) = action.get("metaData") {
                let next = metadata["configuration"][MEMO].as_str().map(real).transpose()?;
                removals.extend(std::mem::replace(&mut memo, next).map(|old| (old, written)));
            }
        }
    }
    let older_than = |age: Duration| {
        millis(SystemTime::now()).saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX))
    };
    let mut vacuumed = Vacuumed::default();
    for path in disk.list(&disk.resolve(folder)?)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_data = name.ends_with(".parquet") && !name.starts_with(['.', '_']);
        let is_memo = name.starts_with(MEMO_PREFIX);
        // A link may stand for a file that is in use.
        if !(is_data || is_memo) || live.contains(&path) || disk.resolve(&path)? != path {
            continue;
        }
        let Some(Metadata::Object { size, modified }) = disk.stat(&path)? else { continue };
        let is_old = match removals.get(&path) {
            Some(&removed) => removed <= older_than(keep),
            None => {
                (is_memo || name.starts_with("part-"))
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
    vacuumed.files.iter().filter(|_| !is_dry).try_for_each(|path| disk.remove(path))?;
    Ok(vacuumed)
}
