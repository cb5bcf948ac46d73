//! A Delta table as a load's target.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Field;
use bytes::Bytes;
use delta_kernel::schema::StructType;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use siftload_core::flow::lock;
use siftload_core::spool::MergedSpools;
use siftload_core::{Quoted, names};

use super::commit::Commit;
use super::file::DataFile;
use super::log::{DeltaSnapshot, UNBORN};
use super::partition::{self, Partition, PartitionedRows, Partitioning, WaitingRows};
use super::writer::DataWriter;
use super::{features, pruning, schema};
use crate::error::{LoadError, Result, mismatch};
use crate::memo::SavedMemo;
use crate::merge::KeyFilter;
use crate::parquet::{self, RowGroup};
use crate::plan::LoadPlan;
use crate::report::Counts;
use crate::session::StagingTarget;
use crate::share::Delegation;
use crate::table::{
    EncodedRows, KEY, MEMO, RowEncoding, STAMP, StoredSchema, StoredTable, TableColumn, Updates,
    foreign_package, read_key, write_key,
};
use crate::{LoadOptions, Session};

/// Other programs leave alone a file whose name starts with an underscore.
pub(super) const MEMO_PREFIX: &str = "_siftload-memo-";

pub(crate) struct DeltaTable<'s> {
    pub(super) log: DeltaSnapshot,
    place: StagingTarget<'s>,
    pub(super) files: Vec<(Partition, DataFile)>,
    stored: StoredSchema,
    /// The columns that it is to be partitioned by.
    partition_by: Vec<String>,
    partitioning: Option<Arc<Partitioning>>,
    /// Its files may be removed, and so also be merged with others.
    pub(super) may_remove: bool,
    /// The numbers of the files that go, and of those among them that come back with a deletion vector.
    pub(super) removed: BTreeSet<usize>,
    pub(super) marked: BTreeSet<usize>,
    /// Those of the files that are yet to be rewritten.
    pub(super) edits: MergedSpools,
    pub(super) rewritten: BTreeSet<usize>,
    pub(super) waiting: WaitingRows,
    output: Option<DataWriter>,
    pub(super) delegation: Option<&'s Delegation>,
    /// The files that other processes have written.
    taken_in: Vec<DataFile>,
}

/// What one process has staged for the commit of another.
#[derive(Serialize, Deserialize)]
struct StagedChanges {
    /// The version that it has read.
    version: Option<u64>,
    staged: Vec<String>,
    added: Vec<DataFile>,
    removed: BTreeSet<usize>,
}

impl<'s> DeltaTable<'s> {
    pub fn open(folder: &Path, options: &LoadOptions, session: &'s Session) -> Result<Self> {
        let place = session.place(folder)?;
        let (log, mut stored) =
            (DeltaSnapshot::open(place.disk, folder, None)?, StoredSchema::default());
        features::check_writable(&log)?;
        if log.snapshot.is_none()
            && log.is_remote()
            && !session.is_dry()
            && session.delegation().is_none()
        {
            place.disk.put(&log.folder.join(UNBORN), b"")?;
        }
        let files = log.partitioned_files()?;
        if let Some(snapshot) = &log.snapshot {
            let configuration = snapshot.metadata_configuration();
            stored.columns =
                snapshot.schema().fields().map(schema::column).collect::<Result<_>>()?;
            (stored.key, stored.stamp) = (
                read_key(configuration.get(KEY).map(String::as_str))?,
                configuration.get(STAMP).cloned(),
            );
        }
        let asked = options
            .partition_by
            .as_ref()
            .map(|names| names.iter().map(|name| schema::column_name(name)).collect());
        let partition_by: Vec<String> = asked.unwrap_or_else(|| log.partition_columns().into());
        let columns =
            stored.columns.into_iter().map(|column| checked(column, &partition_by)).collect();
        Ok(Self {
            may_remove: log
                .snapshot
                .as_ref()
                .is_none_or(|snapshot| snapshot.table_properties().append_only != Some(true)),
            stored: StoredSchema { is_empty: files.is_empty(), columns, ..stored },
            waiting: WaitingRows { empty: session.spool(true), partitions: BTreeMap::new() },
            log,
            place,
            files,
            partition_by,
            partitioning: None,
            removed: BTreeSet::new(),
            marked: BTreeSet::new(),
            edits: MergedSpools::default(),
            rewritten: BTreeSet::new(),
            output: None,
            delegation: session.delegation(),
            taken_in: Vec::new(),
        })
    }

    pub(super) fn partitioning(&self) -> Result<Arc<Partitioning>> {
        self.partitioning.clone().ok_or_else(foreign_package)
    }

    pub(super) fn numbered(
        &self,
        numbers: impl IntoIterator<Item = usize>,
    ) -> Vec<(usize, &DataFile)> {
        numbers.into_iter().map(|number| (number, &self.files[number].1)).collect()
    }

    /// Returns the name of its file, unless it is empty.
    fn add_memo(&self, bytes: &[u8]) -> Result<Option<String>> {
        if bytes.is_empty() {
            return Ok(None);
        }
        let (mut file, transaction) = (self.place.stage()?, self.place.transaction()?);
        let name = format!("{MEMO_PREFIX}{}", transaction.run());
        file.write_all(bytes)?;
        transaction.create(file, &name)?;
        Ok(Some(name))
    }

    fn schema(&self, plan: &LoadPlan) -> Result<StructType> {
        // Fields that stay keep their comments.
        let old = self.log.snapshot.as_ref().map(|snapshot| snapshot.schema());
        let fields = plan.table.iter().enumerate().map(|(place, column)| {
            let same = |table_column: &&TableColumn| {
                place < plan.kept_columns || table_column.field() == column.field()
            };
            let kept = self
                .stored
                .columns
                .get(place)
                .filter(same)
                .and_then(|column| old.as_ref()?.field(&column.name));
            kept.cloned().map_or_else(|| schema::field(column), Ok)
        });
        Ok(StructType::try_new(fields.collect::<Result<Vec<_>>>()?)?)
    }
}

fn checked(column: TableColumn, partition_by: &[String]) -> TableColumn {
    let divides = partition_by.iter().any(|name| names::same(name, &column.name));
    TableColumn { check: divides.then(partition::validator), ..column }
}

impl StoredTable for DeltaTable<'_> {
    fn stored(&self) -> &StoredSchema {
        &self.stored
    }

    fn memo(&mut self) -> Result<SavedMemo> {
        let text = self
            .log
            .snapshot
            .as_ref()
            .and_then(|snapshot| snapshot.metadata_configuration().get(MEMO));
        let Some(name) = text else { return Ok(SavedMemo::Bytes(Bytes::new())) };
        let bytes = self.log.disk.read(&self.log.path_of(name)?)?;
        Ok(bytes.map_or(SavedMemo::Lost, |bytes| SavedMemo::Bytes(bytes.into())))
    }

    fn column_name(&self, name: &str) -> String {
        schema::column_name(name)
    }

    fn new_column(&self, field: &Field) -> Result<TableColumn> {
        Ok(checked(schema::new_column(field)?, &self.partition_by))
    }

    fn packing(&mut self, plan: &LoadPlan) -> Result<RowEncoding> {
        let (own, keys) = (self.log.partition_columns(), |all: &[String]| {
            all.iter().map(|name| names::key(name)).collect::<BTreeSet<_>>()
        });
        if keys(own) == keys(&self.partition_by)
            && own.len() == self.partition_by.len()
            && !plan.options.clears()
        {
            self.partition_by = own.into();
        } else if !(self.files.is_empty() || plan.options.clears()) {
            let now = if own.is_empty() {
                "not partitioned".into()
            } else {
                format!("partitioned by {}", own.join(", "))
            };
            return mismatch(format!(
                "it is {now}, and only a load that replaces all its rows can change that"
            ));
        }
        let place = |name: &String| {
            let remedy = if plan.options.partition_by.is_some() {
                ""
            } else {
                r#"; set partition-by, or partition-by="" for none"#
            };
            plan.find(name).map_or_else(
                || {
                    mismatch(format!(
                        "there is no column {} to partition it by{remedy}",
                        Quoted(name)
                    ))
                },
                Ok,
            )
        };
        let columns = self.partition_by.iter().map(place).collect::<Result<_>>()?;
        let partitioning = Partitioning::new(&plan.schema, columns, plan.options.compression)?;
        Ok(RowEncoding::Delta(self.partitioning.insert(partitioning.into()).clone()))
    }

    fn partition_columns(&self) -> Option<&[usize]> {
        Some(&self.partitioning.as_ref()?.columns)
    }

    fn take_in(&mut self, changes: &[u8]) -> Result<bool> {
        let StagedChanges { version, staged, added, removed } =
            serde_json::from_slice(changes).map_err(io::Error::from)?;
        staged.iter().try_for_each(|name| self.place.adopt(name.as_ref()))?;
        if version != self.log.version() {
            return Err(LoadError::Table("a worker has seen another version of it; another program has changed it, or the machines do not share its folder".into()));
        }
        let is_changed = !(added.is_empty() && removed.is_empty());
        self.taken_in.extend(added);
        self.removed.extend(removed);
        Ok(is_changed)
    }

    fn count(&mut self) -> Result<u64> {
        let rows = |(_, file): &(_, DataFile)| match file.rows() {
            Some(rows) => Ok(rows),
            None => Ok(self.log.open_file(0, file)?.rows().saturating_sub(file.deleted())),
        };
        self.files.iter().map(rows).sum()
    }

    fn fetch(
        &mut self,
        plan: &LoadPlan,
        wanted: &KeyFilter,
        found: &(dyn Fn(RecordBatch) -> Result<()> + Sync),
    ) -> Result<()> {
        let is_needed = pruning::needed(&self.files, &*self.partitioning()?, plan, wanted)?;
        let needed = self.numbered((0..self.files.len()).filter(|&number| is_needed[number]));
        parquet::fetch(self.log.open_files(needed), plan, wanted, found)
    }

    fn start(&mut self, plan: &LoadPlan, updates: Updates, few: Option<RowGroup>) -> Result<()> {
        let (partitioning, clears) = (self.partitioning()?, plan.options.clears());
        if !self.may_remove && (updates.edits.rows() > 0 || (clears && !self.files.is_empty())) {
            return Err(LoadError::Data(
                "it is append-only (appendOnly), and the load would change or delete rows".into(),
            ));
        }
        let (stage, label) = match self.delegation {
            Some(Delegation { stage: Some(stage), label, .. }) => (stage.clone(), label.clone()),
            _ => (self.place.folder_stage()?, String::new()),
        };
        let mut output = DataWriter::new(self.place.disk, stage, label, partitioning.clone());
        let cleared = 0..if clears && self.delegation.is_none() { self.files.len() } else { 0 };
        self.removed.extend(cleared.clone());
        // In a bucket, the comparison would cost more than the new file does.
        for (number, file) in self.numbered(cleared.filter(|_| !self.log.is_remote())) {
            output.replaced.push((number, self.log.path_of(&file.name)?, file.clone()));
        }
        self.take_edits(plan, updates.edits, &mut output)?;
        self.waiting.add(partitioning.split(&few.unwrap_or_default().batches)?)?;
        // With one partition, nothing that follows has to wait.
        if partitioning.columns.is_empty() {
            self.write_waiting(plan, &mut output)?;
        }
        self.output = Some(output);
        Ok(())
    }

    fn append(&mut self, _: &LoadPlan, rows: EncodedRows) -> Result<()> {
        match (rows, &mut self.output) {
            (EncodedRows::Delta(PartitionedRows::One(partition, group)), Some(output)) => {
                output.add_new(&partition, group, self.log.file_bytes())
            }
            (EncodedRows::Delta(PartitionedRows::Several(parts)), _) => self.waiting.add(parts),
            _ => Err(foreign_package()),
        }
    }

    fn finish(
        &mut self,
        plan: &LoadPlan,
        counts: &Counts,
        stamp: Option<String>,
        memo: Option<Bytes>,
    ) -> Result<()> {
        let mut output = self.output.take().ok_or_else(foreign_package)?;
        self.write_waiting(plan, &mut output)?;
        let staged = output.finish()?;
        if let Some(delegation) = self.delegation {
            let changes = StagedChanges {
                version: self.log.version(),
                staged,
                added: output.added,
                removed: std::mem::take(&mut self.removed),
            };
            *lock(&delegation.changes) = serde_json::to_vec(&changes).map_err(io::Error::from)?;
            return Ok(());
        }
        staged.iter().try_for_each(|name| self.place.adopt(name.as_ref()))?;
        output.added.append(&mut self.taken_in);
        output.kept.iter().for_each(|number| _ = self.removed.remove(number));
        let (schema, old) = (self.schema(plan)?, self.log.metadata()["configuration"].take());
        let mut properties = old.as_object().cloned().unwrap_or_default();
        let memo = memo.map(|bytes| self.add_memo(&bytes)).transpose()?;
        let bookkeeping = [(KEY, write_key(&plan.saved_key)), (STAMP, stamp)]
            .into_iter()
            .chain(memo.map(|file| (MEMO, file)));
        for (name, value) in bookkeeping
            .chain(plan.options.deletion_vectors.then(|| (features::VECTORS, Some("true".into()))))
        {
            match value {
                Some(value) => properties.insert(name.into(), json!(value)),
                None => properties.remove(name),
            };
        }
        let (properties, partition_columns) =
            (Value::Object(properties), self.partitioning()?.names.clone());
        let is_same =
            self.log.snapshot.as_ref().is_some_and(|snapshot| *snapshot.schema() == schema)
                && self.log.partition_columns() == partition_columns;
        if is_same && properties == old && self.removed.is_empty() && output.added.is_empty() {
            return Ok(());
        }
        let commit = Commit {
            operation: plan.options.mode.name(),
            metrics: vec![
                ("numSourceRows", counts.rows),
                ("numTargetRowsInserted", counts.inserted),
                ("numTargetRowsUpdated", counts.updated),
                ("numTargetRowsDeleted", counts.deleted),
            ],
            added: output.added,
            removed: self.removed.iter().map(|&number| &self.files[number].1).collect(),
            schema,
            partition_columns,
            properties,
        };
        self.log.stage(commit, self.place).map(drop)
    }
}
