//! A table's log: what it says of one version, and the commit that makes the next.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use delta_kernel::engine::arrow_data::EngineDataArrowExt;
use delta_kernel::object_store::local::LocalFileSystem;
use delta_kernel::schema::StructType;
use delta_kernel::{Engine, KernelError, Snapshot, SnapshotRef};
use delta_kernel_default_engine::DefaultEngineBuilder;
use delta_kernel_default_engine::executor::tokio::TokioMultiThreadExecutor;
use serde_json::{Value, json};
use siftload_commit::Disk;
use url::Url;

use super::features;
use crate::error::{LoadError, Result};
use crate::session::{StagingTarget, micros_now};

pub(super) const LOG_FOLDER: &str = "_delta_log";
const WRITER: &str = concat!("siftload/", env!("CARGO_PKG_VERSION"));

impl From<KernelError> for LoadError {
    fn from(error: KernelError) -> Self {
        match error {
            KernelError::Backtraced { source, .. } => (*source).into(),
            other => Self::Table(other.to_string()),
        }
    }
}

/// One version of a table.
pub(super) struct DeltaSnapshot {
    pub engine: Arc<dyn Engine>,
    pub disk: Disk,
    root: Url,
    /// `None` until the table has been made.
    pub snapshot: Option<SnapshotRef>,
}

/// A data file that a version has.
#[derive(Clone)]
pub(super) struct DataFile {
    /// As the log spells it.
    pub name: String,
    pub size: u64,
    pub stats: Option<String>,
    pub has_deletion_vector: bool,
}

/// What a commit does.
pub(super) struct Commit<'a> {
    pub operation: &'a str,
    pub metrics: Vec<(&'a str, u64)>,
    pub added: Vec<DataFile>,
    pub removed: Vec<&'a DataFile>,
    pub schema: StructType,
    /// The table's properties afterwards.
    pub properties: Value,
}

/// Returns the JSON files of the log with their versions, oldest first.
pub(super) fn commit_files(disk: &Disk, folder: &Path) -> Result<Vec<(u64, PathBuf)>> {
    let version = |path: &Path| path.file_name()?.to_str()?.strip_suffix(".json")?.parse().ok();
    let paths = disk.list(&folder.join(LOG_FOLDER))?.into_iter();
    let mut found: Vec<_> = paths.filter_map(|path| Some((version(&path)?, path))).collect();
    found.sort();
    Ok(found)
}

/// A folder is no table yet if it holds only what is hidden.
fn is_table(disk: &Disk, folder: &Path) -> Result<bool> {
    let shows = |folder: &Path| -> Result<bool> {
        let paths = disk.list(folder)?;
        let mut names = paths.iter().filter_map(|path| path.file_name());
        Ok(names.any(|name| !name.to_string_lossy().starts_with(['.', '_'])))
    };
    match shows(&folder.join(LOG_FOLDER))? {
        false if shows(folder)? => Err(LoadError::Mismatch(format!(
            "the folder holds other files and no {LOG_FOLDER}, so it is not a Delta table; a table needs a folder of its own"
        ))),
        has_log => Ok(has_log),
    }
}

impl DeltaSnapshot {
    pub fn open(disk: &Disk, folder: &Path, version: Option<u64>) -> Result<Self> {
        let root = Url::from_directory_path(disk.resolve(folder)?)
            .map_err(|()| LoadError::Table("its path cannot be a URL".into()))?;
        // With any other executor, a checkpoint waits for itself.
        let executor = Arc::new(TokioMultiThreadExecutor::new_owned_runtime(Some(1), None)?);
        // The kernel spells the URL of a listed file without escapes, so it is never shown a path that has any.
        let (exists, is_odd) =
            (is_table(disk, folder)?, root.path().contains("%25") || root.path().contains("%5C"));
        let (store, start) = match exists && is_odd {
            true => {
                (LocalFileSystem::new_with_prefix(folder).map_err(KernelError::from)?, "file:///")
            }
            false => (LocalFileSystem::new(), root.as_str()),
        };
        let store = Arc::new(store.with_fsync(true));
        let engine: Arc<dyn Engine> =
            Arc::new(DefaultEngineBuilder::new(store).with_task_executor(executor).build());
        let latest = Snapshot::builder_for(start);
        let builder = if let Some(version) = version { latest.at_version(version) } else { latest };
        let snapshot = exists.then(|| builder.build(engine.as_ref())).transpose()?;
        Ok(Self { disk: disk.clone(), engine, root, snapshot })
    }

    pub fn existing(&self) -> Result<&SnapshotRef> {
        self.snapshot
            .as_ref()
            .ok_or_else(|| LoadError::Table("there is no Delta table there".into()))
    }

    pub fn metadata(&self) -> Value {
        json!(self.snapshot.as_ref().map(|snapshot| snapshot.table_configuration().metadata()))
    }

    pub fn protocol(&self) -> Value {
        json!(self.snapshot.as_ref().map(|snapshot| snapshot.table_configuration().protocol()))
    }

    pub fn path_of(&self, name: &str) -> Result<PathBuf> {
        let path = self.root.join(name).ok().and_then(|url| url.to_file_path().ok());
        path.ok_or_else(|| {
            LoadError::Table("it has a data file that is not on this machine".into())
        })
    }

    pub fn check_present(&self, files: &[DataFile]) -> Result<()> {
        for file in files {
            if self.disk.stat(&self.path_of(&file.name)?)?.is_none() {
                let version = self.existing()?.version();
                return Err(LoadError::Table(format!(
                    "{} of version {version} is gone, as it is after a vacuum",
                    file.name
                )));
            }
        }
        Ok(())
    }

    /// The kernel's rows for its files, with those that are live.
    fn scan(&self) -> Result<Vec<(RecordBatch, Vec<bool>)>> {
        let Some(snapshot) = &self.snapshot else { return Ok(Vec::new()) };
        let scan = snapshot.clone().scan_builder().build()?;
        let batches = scan.scan_metadata(self.engine.as_ref())?.map(|metadata| {
            let (rows, mut live) = metadata?.scan_files.into_parts();
            live.resize(rows.len(), true);
            Ok((rows.try_into_record_batch()?, live))
        });
        batches.collect()
    }

    /// In the order of their names, which for ours is that of their age.
    pub fn files(&self) -> Result<Vec<DataFile>> {
        let mut files = Vec::new();
        for (rows, live) in self.scan()? {
            let (names, stats) =
                (rows["path"].as_string::<i32>(), rows["stats"].as_string::<i32>());
            files.extend((0..rows.num_rows()).filter(|&row| live[row]).map(|row| DataFile {
                name: names.value(row).into(),
                size: rows["size"].as_primitive::<Int64Type>().value(row) as u64,
                stats: stats.is_valid(row).then(|| stats.value(row).into()),
                has_deletion_vector: rows["deletionVector"].is_valid(row),
            }));
        }
        files.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(files)
    }

    /// Stages the next version, after the data files that it adds. Returns its number.
    pub fn stage(&self, commit: Commit, place: StagingTarget) -> Result<u64> {
        // The kernel can neither set a property nor replace a schema, and writes to no table whose
        // version merely allows a feature that it lacks.
        let now = micros_now() / 1000;
        let mut actions = vec![self.commit_info(&commit, now)?];
        actions.extend(commit.removed.iter().map(|file| {
            json!({ "remove": {
                "path": file.name,
                "deletionTimestamp": now,
                "dataChange": true,
                "extendedFileMetadata": true,
                "partitionValues": {},
                "size": file.size,
            }})
        }));
        let mut metadata = self.metadata();
        if metadata.is_null() {
            metadata = json!({
                "id": uuid::Uuid::new_v4().to_string(),
                "format": { "provider": "parquet", "options": {} },
                "partitionColumns": [],
                "createdTime": now,
            });
        }
        if self.snapshot.as_ref().is_none_or(|old| *old.schema() != commit.schema) {
            metadata["schemaString"] = json!(commit.schema).to_string().into();
        }
        metadata["configuration"] = commit.properties;
        let protocol = features::protocol_for(self.protocol(), &commit.schema);
        actions.extend((protocol != self.protocol()).then(|| json!({ "protocol": protocol })));
        actions.extend((metadata != self.metadata()).then(|| json!({ "metaData": metadata })));
        actions.extend(commit.added.iter().map(|file| {
            json!({ "add": {
                "path": file.name,
                "partitionValues": {},
                "size": file.size,
                "modificationTime": now,
                "dataChange": true,
                "stats": file.stats,
            }})
        }));
        let version = self.snapshot.as_ref().map_or(0, |snapshot| snapshot.version() + 1);
        let mut file = place.stage()?;
        file.write_all(
            actions.iter().map(|action| format!("{action}\n")).collect::<String>().as_bytes(),
        )?;
        place
            .transaction()?
            .create(file, Path::new(LOG_FOLDER).join(format!("{version:020}.json")))?;
        Ok(version)
    }

    /// A commit's first action.
    fn commit_info(&self, commit: &Commit, now: i64) -> Result<Value> {
        let operation = match commit.operation {
            _ if self.snapshot.is_none() => "CREATE TABLE",
            "restore" => "RESTORE",
            "replace" | "append" => "WRITE",
            _ => "MERGE",
        };
        let metrics =
            commit.metrics.iter().map(|(name, count)| (name.to_string(), json!(count.to_string())));
        let mut info = json!({
            "timestamp": now,
            "operation": operation,
            "operationParameters": { "load": commit.operation },
            "operationMetrics": Value::Object(metrics.collect()),
            "engineInfo": WRITER,
        });
        let last = self
            .snapshot
            .as_ref()
            .map(|snapshot| snapshot.get_in_commit_timestamp(self.engine.as_ref()));
        if let Some(last) = last.transpose()?.flatten() {
            info["inCommitTimestamp"] = now.max(last + 1).into();
        }
        Ok(json!({ "commitInfo": info }))
    }
}
