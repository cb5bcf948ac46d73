//! A table's log, and what it says of one version.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::Field;
use delta_kernel::engine::arrow_conversion::TryIntoArrow;
use delta_kernel::engine::arrow_data::EngineDataArrowExt;
use delta_kernel::{Engine, KernelError, Snapshot, SnapshotRef};
use delta_kernel_default_engine::DefaultEngineBuilder;
use delta_kernel_default_engine::executor::tokio::TokioMultiThreadExecutor;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use siftload_commit::{Disk, Entry, Metadata, place};
use siftload_core::{Quoted, names, plain};
use url::Url;

use super::file::DataFile;
use super::partition::{Partition, spelling};
use super::store::{ROOT, TableStore};
use super::{vectors, writer};
use crate::error::{LoadError, Result, mismatch};
use crate::parquet::{OldFile, Overlay};

pub(super) const LOG_FOLDER: &str = "_delta_log";
/// The files that are opened side by side in a bucket, ahead of their turn.
const OPENED_AT_ONCE: usize = 16;

impl From<KernelError> for LoadError {
    fn from(error: KernelError) -> Self {
        match error {
            KernelError::Backtraced { source, .. } => (*source).into(),
            KernelError::ObjectStore(delta_kernel::object_store::Error::Generic {
                source, ..
            }) => Self::Table(source.to_string()),
            other => Self::Table(other.to_string().replace(ROOT, "")),
        }
    }
}

/// One version of a table.
pub(super) struct DeltaSnapshot {
    pub engine: Arc<dyn Engine>,
    pub disk: Disk,
    pub folder: PathBuf,
    /// Where the kernel takes that to be.
    pub root: Url,
    /// What the folder of the log held.
    pub listing: Vec<Entry>,
    /// `None` until the table has been made.
    pub snapshot: Option<SnapshotRef>,
}

/// A folder is no table yet if it holds only what is hidden.
fn is_hidden((path, _): &Entry) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(['.', '_']))
}

/// In a bucket, data files have their names before the commit. This object says that a folder was
/// empty when a first run began, which tells what that has left from a table that lacks its log.
pub(super) const UNBORN: &str = ".siftload-new";

/// A folder with no log may hold only what is hidden, and what a first run left when it was killed.
fn check_vacant(disk: &Disk, folder: &Path) -> Result<()> {
    let entries = disk.list(folder, "")?;
    let was_begun = entries.iter().any(|(path, _)| path.ends_with(UNBORN));
    let is_own = |(path, _): &Entry| {
        path.file_name().is_some_and(|name| writer::is_own(&name.to_string_lossy()))
    };
    for entry @ (path, metadata) in entries.iter().filter(|entry| !is_hidden(entry)) {
        let is_left_over = was_begun
            && match metadata {
                Metadata::Folder => disk.walk(path, "")?.iter().all(is_own),
                _ => {
                    is_own(entry)
                        || path.file_name().is_some_and(|name| {
                            name.to_string_lossy().starts_with(vectors::OWN_PREFIX)
                        })
                }
            };
        if !is_left_over {
            return mismatch(format!(
                "the folder holds other files and no {LOG_FOLDER}, so it is not a Delta table; a table needs a folder of its own"
            ));
        }
    }
    Ok(())
}

impl DeltaSnapshot {
    pub fn open(disk: &Disk, folder: &Path, version: Option<u64>) -> Result<Self> {
        let folder = disk.resolve(folder)?;
        let listing = disk.list(&folder.join(LOG_FOLDER), "")?;
        let exists = !listing.iter().all(is_hidden);
        if !exists {
            check_vacant(disk, &folder)?;
        }
        // With any other executor, a checkpoint waits for itself.
        let executor = Arc::new(TokioMultiThreadExecutor::new_owned_runtime(Some(1), None)?);
        let store = Arc::new(TableStore::new(disk, folder.clone(), &listing));
        let engine: Arc<dyn Engine> =
            Arc::new(DefaultEngineBuilder::new(store).with_task_executor(executor).build());
        let latest = Snapshot::builder_for(ROOT);
        let builder = if let Some(version) = version { latest.at_version(version) } else { latest };
        let snapshot = exists.then(|| builder.build(engine.as_ref())).transpose()?;
        Ok(Self {
            disk: disk.clone(),
            engine,
            folder,
            root: Url::parse(ROOT).map_err(KernelError::from)?,
            listing,
            snapshot,
        })
    }

    /// Returns the JSON files of the log with their versions, oldest first.
    pub fn commits(&self) -> Vec<(u64, &Entry)> {
        let version = |path: &Path| path.file_name()?.to_str()?.strip_suffix(".json")?.parse().ok();
        let mut found: Vec<_> =
            self.listing.iter().filter_map(|entry| Some((version(&entry.0)?, entry))).collect();
        found.sort_by_key(|(version, _)| *version);
        found
    }

    pub fn version(&self) -> Option<u64> {
        self.snapshot.as_ref().map(|snapshot| snapshot.version())
    }

    pub fn is_remote(&self) -> bool {
        place::is_remote(&self.folder)
    }

    pub fn partition_columns(&self) -> &[String] {
        self.snapshot
            .as_ref()
            .map_or(&[], |snapshot| snapshot.table_configuration().metadata().partition_columns())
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
        let decoded = |text| percent_decode_str(text).decode_utf8().ok();
        let path = match name.split_once(":/") {
            Some(("file", _)) => Url::parse(name).ok().and_then(|url| url.to_file_path().ok()),
            Some(("s3" | "s3a", rest)) => decoded(rest).map(|rest| format!("s3:/{rest}").into()),
            Some((scheme, _)) if !scheme.contains(['=', '/']) => None,
            _ => decoded(name).map(|name| self.folder.join(&*name)),
        };
        // A table in a bucket must not lead to the files of whoever reads it.
        let path = path.filter(|path| place::is_remote(path) == self.is_remote());
        path.ok_or_else(|| {
            LoadError::Table("it has a data file in another storage than its own".into())
        })
    }

    pub fn check_present(&self, files: &[DataFile]) -> Result<()> {
        let check = |file: &DataFile| {
            let vector =
                file.vector.as_ref().map(|vector| vector.file(self)).transpose()?.flatten();
            for name in [&file.name].into_iter().chain(&vector) {
                if self.disk.stat(&self.path_of(name)?)?.is_none() {
                    let version = self.existing()?.version();
                    return Err(LoadError::Table(format!(
                        "{name} of version {version} is gone, as it is after a vacuum"
                    )));
                }
            }
            Ok(())
        };
        place::each(files, self.is_remote(), check).into_iter().collect()
    }

    /// In the order of their names, which for ours is that of their age.
    pub fn files(&self) -> Result<Vec<DataFile>> {
        let (Some(snapshot), mut files) = (&self.snapshot, Vec::new()) else {
            return Ok(Vec::new());
        };
        for metadata in
            snapshot.clone().scan_builder().build()?.scan_metadata(self.engine.as_ref())?
        {
            let (rows, live) = metadata?.scan_files.into_parts();
            let rows = rows.try_into_record_batch()?;
            let live = (0..rows.num_rows()).filter(|&row| live.get(row) != Some(&false));
            files.extend(live.map(|row| DataFile::of_scan(&rows, row)));
        }
        files.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(files)
    }

    /// The same with their partitions, by which they are ordered first.
    pub fn partitioned_files(&self) -> Result<Vec<(Partition, DataFile)>> {
        let described = |file: DataFile| {
            // Writers spell one value in several ways.
            let partition = self
                .constants(&file)?
                .iter()
                .map(|value| spelling(value, 0))
                .collect::<Result<_>>()?;
            Ok((partition, file))
        };
        let mut files =
            self.files()?.into_iter().map(described).collect::<Result<Vec<(Partition, _)>>>()?;
        files.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(files)
    }

    /// The value that a file has in each partition column.
    fn constants(&self, file: &DataFile) -> Result<Vec<ArrayRef>> {
        let value = |name: &String| {
            let (schema, damaged) = (self.existing()?.schema(), || {
                LoadError::Table(format!("its partition column {} has no plain type", Quoted(name)))
            });
            let field = schema
                .fields()
                .find(|field| names::same(field.name(), name))
                .ok_or_else(damaged)?;
            let text = file
                .partition
                .iter()
                .find(|(own, _)| names::same(own, name))
                .and_then(|(_, text)| text.as_deref());
            let value = field
                .data_type()
                .as_primitive_opt()
                .ok_or_else(damaged)?
                .parse_scalar(text.unwrap_or_default())?;
            let field: Field = field.try_into_arrow()?;
            Ok(plain::exact_cast(&value.to_array(1)?, field.data_type())?)
        };
        self.partition_columns().iter().map(value).collect()
    }

    /// Opens files as they are asked for. The positions of their rows have the numbers given.
    pub fn open_files<'a>(
        &'a self,
        files: Vec<(usize, &'a DataFile)>,
    ) -> impl Iterator<Item = Result<Arc<OldFile>>> + Send + 'a {
        let step = if self.is_remote() { OPENED_AT_ONCE } else { 1 };
        (0..files.len()).step_by(step).flat_map(move |first| {
            place::each(&files[first..files.len().min(first + step)], true, |&(number, file)| {
                self.open_file(number, file)
            })
        })
    }

    pub fn open_file(&self, number: usize, file: &DataFile) -> Result<Arc<OldFile>> {
        let overlay = Overlay {
            constants: self
                .partition_columns()
                .iter()
                .map(|name| names::key(name))
                .zip(self.constants(file)?)
                .collect(),
            deleted: file.vector.as_ref().map_or(Ok(Vec::new()), |vector| vector.read(self))?,
        };
        OldFile::in_table(&self.disk, &self.path_of(&file.name)?, number, overlay)
    }
}
