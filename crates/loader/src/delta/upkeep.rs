//! What is done to a table between loads: reading, checkpoints, history and restore.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use arrow::array::RecordBatch;
use delta_kernel::engine::arrow_conversion::TryIntoArrow;
use delta_kernel::engine::arrow_data::EngineDataArrowExt;
use delta_kernel::table_features::Operation;
use serde::Serialize;
use serde_json::Value;
use siftload_commit::{Disk, Entry, Metadata, place};

use super::commit::Commit;
use super::features::check_writable;
use super::file::DataFile;
use super::log::DeltaSnapshot;
use crate::error::{LoadError, Result};
use crate::read::Visitor;
use crate::{Address, Session, SessionOptions};

/// This is Delta's own default.
const CHECKPOINT_INTERVAL: u64 = 10;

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

/// Follows a commit, and writes a checkpoint if one is due.
pub(crate) fn checkpoint(disk: &Disk, folder: &Path) -> Result<()> {
    let log = DeltaSnapshot::open(disk, folder, None)?;
    let Some(snapshot) = &log.snapshot else { return Ok(()) };
    if snapshot.version() == 0 && log.is_remote() {
        // A vacuum removes it too.
        _ = disk.remove(&log.folder.join(super::log::UNBORN));
    }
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
pub(super) fn actions(disk: &Disk, (path, metadata): &Entry) -> Result<(Vec<Value>, i64)> {
    let (Some(text), Metadata::Object { modified, .. }) = (disk.read(path)?, *metadata) else {
        return Err(LoadError::Table(format!("{} is gone", path.display())));
    };
    let actions = serde_json::Deserializer::from_slice(&text).into_iter().collect::<Result<_, _>>();
    let actions = actions
        .map_err(|error| LoadError::Table(format!("{} is damaged: {error}", path.display())))?;
    Ok((actions, millis(modified)))
}

pub(super) fn millis(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}

/// The commits that a Delta table's log still has, the latest first.
///
/// # Errors
///
/// Fails if the folder is not a Delta table, or no longer has what is asked for.
pub fn history(folder: &Path) -> Result<Vec<TableVersion>> {
    let disk = &Disk::default();
    let log = DeltaSnapshot::open(disk, folder, None)?;
    log.existing()?;
    let describe = |&(version, entry): &(u64, &Entry)| {
        let (actions, written) = actions(disk, entry)?;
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
    place::each(&log.commits(), log.is_remote(), describe).into_iter().rev().collect()
}

/// Locks a table, and reads its latest version.
pub(super) fn lock(folder: &Path, options: SessionOptions) -> Result<(Session, DeltaSnapshot)> {
    let session = Session::begin(&[], &[&Address::Delta(folder.into())], options)?;
    let log = DeltaSnapshot::open(session.disk(), folder, None)?;
    check_writable(&log).map(|()| (session, log))
}

/// Makes a new version of a Delta table that has the rows, columns and properties of an old one.
/// Returns its number, unless the table was like that already.
///
/// # Errors
///
/// Fails if the table cannot be locked, read or written, or needs features that the loader lacks.
pub fn restore(folder: &Path, version: u64, options: SessionOptions) -> Result<Option<u64>> {
    let (session, log) = lock(folder, options)?;
    let (latest, files) = (log.existing()?.version(), log.files()?);
    if version > latest {
        return Err(LoadError::Mismatch(format!(
            "it has no version {version}; the latest is {latest}"
        )));
    }
    let old = DeltaSnapshot::open(&log.disk, folder, Some(version))?;
    let old_files = old.files()?;
    check_writable(&old)?;
    let [present, wanted] = [&files, &old_files]
        .map(|files| files.iter().map(DataFile::identity).collect::<HashSet<_>>());
    old.check_present(&old_files)?;
    if present == wanted && old.metadata() == log.metadata() {
        return Ok(None);
    }
    let commit = Commit {
        operation: "restore",
        metrics: vec![("restoredVersion", version)],
        added: old_files
            .iter()
            .filter(|file| !present.contains(&file.identity()))
            .cloned()
            .collect(),
        removed: files.iter().filter(|file| !wanted.contains(&file.identity())).collect(),
        schema: old.existing()?.schema().as_ref().clone(),
        partition_columns: old.partition_columns().into(),
        properties: old.metadata()["configuration"].take(),
    };
    let version = Some(log.stage(commit, session.place(folder)?)?);
    session.commit()?;
    Ok(version)
}
