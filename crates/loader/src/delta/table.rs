//! A Delta table as a load's target.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Field;
use bytes::Bytes;
use delta_kernel::actions::deletion_vector_writer::KernelDeletionVector;
use delta_kernel::schema::StructType;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use siftload_core::flow::lock;
use siftload_core::spool::{MergedSpools, Spool, numbers};
use siftload_core::{Quoted, names};

use super::commit::Commit;
use super::file::DataFile;
use super::log::DeltaSnapshot;
use super::moves::{self, Moves, WaitingRows};
use super::partition::{self, Partition, PartitionedRows, Partitioning};
use super::writer::DataWriter;
use super::{features, pruning, schema, vectors};
use crate::error::{LoadError, Result, mismatch};
use crate::memo::SavedMemo;
use crate::merge::KeyFilter;
use crate::parquet::{self, ROW_BITS, Rewrite, RowGroup, RowGroups};
use crate::plan::LoadPlan;
use crate::report::Counts;
use crate::session::StagingTarget;
use crate::share::Delegation;
use crate::table::{
    EncodedRows, KEY, MEMO, RowEncoding, STAMP, StoredSchema, StoredTable, TableColumn, Updates,
    foreign_package, read_key, write_key,
};
use crate::{LoadOptions, Session};

/// One changed row costs the rewriting of a file, and each file costs every reader a little.
const FILE_BYTES: u64 = 64 << 20;
const FILE_GROUPS: usize = 8;
/// The sizes of small files in one tier differ by up to this factor, and so many are merged.
const TIER: u64 = 8;
/// Writing a file of this size again costs no more than the commit does.
const TINY_BYTES: u64 = 16 << 10;
/// Other programs leave alone a file whose name starts with an underscore.
pub(super) const MEMO_PREFIX: &str = "_siftload-memo-";

pub(crate) struct DeltaTable<'s> {
    log: DeltaSnapshot,
    place: StagingTarget<'s>,
    files: Vec<(Partition, DataFile)>,
    stored: StoredSchema,
    /// The columns that it is to be partitioned by.
    partition_by: Vec<String>,
    partitioning: Option<Arc<Partitioning>>,
    /// Its files may be removed, and so also be merged with others.
    may_remove: bool,
    /// The numbers of the files that go, and of those among them that come back with a deletion vector.
    removed: BTreeSet<usize>,
    marked: BTreeSet<usize>,
    /// Those of the files that are yet to be rewritten.
    edits: MergedSpools,
    rewritten: BTreeSet<usize>,
    waiting: WaitingRows,
    output: Option<DataWriter>,
    delegation: Option<&'s Delegation>,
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

impl DeltaSnapshot {
    /// The size at which a data file is full.
    pub fn file_bytes(&self) -> u64 {
        let own = self
            .snapshot
            .as_ref()
            .and_then(|snapshot| snapshot.table_properties().target_file_size);
        own.map_or(FILE_BYTES, Into::into)
    }
}

impl<'s> DeltaTable<'s> {
    pub fn open(folder: &Path, options: &LoadOptions, session: &'s Session) -> Result<Self> {
        let place = session.place(folder)?;
        let (log, mut stored) =
            (DeltaSnapshot::open(place.disk, folder, None)?, StoredSchema::default());
        features::check_writable(&log)?;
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

    fn partitioning(&self) -> Result<Arc<Partitioning>> {
        self.partitioning.clone().ok_or_else(foreign_package)
    }

    fn numbered(&self, numbers: impl IntoIterator<Item = usize>) -> Vec<(usize, &DataFile)> {
        numbers.into_iter().map(|number| (number, &self.files[number].1)).collect()
    }

    fn files_of(&self, partition: &Partition) -> Range<usize> {
        self.files.partition_point(|(own, _)| own < partition)
            ..self.files.partition_point(|(own, _)| own <= partition)
    }

    /// The numbers of a partition's small files that may be written again.
    fn small_files(&self, partition: &Partition) -> impl Iterator<Item = usize> {
        let small = if self.may_remove { self.log.file_bytes() / TIER } else { 0 };
        self.files_of(partition).filter(move |number| {
            self.files[*number].1.size < small && !self.marked.contains(number)
        })
    }

    /// The file that takes a few new rows: a small one that is rewritten anyway, or else the
    /// smallest, unless it is far larger than they are.
    fn file_with_room(&self, partition: &Partition, rows: u64) -> Option<usize> {
        let is_cheap = |number: &usize| {
            let (_, file) = &self.files[*number];
            self.rewritten.contains(number)
                || file.size < TINY_BYTES
                || file.rows().is_some_and(|own| own < TIER * rows)
        };
        self.small_files(partition)
            .filter(is_cheap)
            .min_by_key(|number| (!self.rewritten.contains(number), self.files[*number].1.size))
    }

    /// The small files of a partition's lowest tier that has many. A row is then written again once
    /// for each tier, and the files follow the rows and not the runs.
    fn crowded_tier(&self, partition: &Partition) -> Vec<usize> {
        let mut tiers = BTreeMap::<u32, Vec<usize>>::new();
        for number in self.small_files(partition).filter(|number| !self.rewritten.contains(number))
        {
            tiers.entry(self.files[number].1.size.max(1).ilog(TIER)).or_default().push(number);
        }
        tiers.into_values().find(|files| files.len() as u64 >= TIER).unwrap_or_default()
    }

    /// Decides for each file that has edits whether it is rewritten or gets a deletion vector.
    fn take_edits(
        &mut self,
        plan: &LoadPlan,
        edits: MergedSpools,
        output: &mut DataWriter,
    ) -> Result<()> {
        let (partitioning, mut counts, mut has_moves) =
            (self.partitioning()?, BTreeMap::<usize, u64>::new(), false);
        for batch in edits.unordered() {
            let batch = batch?;
            for positions in numbers(&batch, plan.edits().place())
                .chunk_by(|a, b| a >> ROW_BITS == b >> ROW_BITS)
            {
                *counts.entry((positions[0] >> ROW_BITS) as usize).or_default() +=
                    positions.len() as u64;
            }
            has_moves |= moves::leaving(&batch, plan, &partitioning).count_set_bits() > 0;
        }
        if plan.options.deletion_vectors {
            let touched: BTreeSet<&Partition> =
                counts.keys().map(|&number| &self.files[number].0).collect();
            let crowded: Vec<usize> =
                touched.into_iter().flat_map(|partition| self.crowded_tier(partition)).collect();
            self.rewritten.extend(crowded);
            // A file that is mostly deleted would cost its readers more than it saves here.
            let is_marked = |(number, edits): &(&usize, &u64)| {
                let (_, file) = &self.files[**number];
                !self.rewritten.contains(number)
                    && file.rows().is_none_or(|rows| rows >= file.deleted() + 2 * **edits)
            };
            self.marked = counts.iter().filter(is_marked).map(|(number, _)| *number).collect();
        }
        self.rewritten.extend(counts.keys().filter(|number| !self.marked.contains(number)));
        self.removed.extend(self.rewritten.iter().chain(&self.marked));
        if self.marked.is_empty() && !has_moves {
            self.edits = edits;
            return Ok(());
        }
        let (Self { log, files, marked, waiting, .. }, place) = (&mut *self, plan.edits().place());
        let (mut left, mut vectors) = (waiting.empty.clone(), BTreeMap::new());
        let opened =
            log.open_files(counts.keys().map(|&number| (number, &files[number].1)).collect());
        moves::each_move(
            opened,
            edits,
            marked,
            (plan, &partitioning),
            |Moves { file, edits, rows }| {
                let positions = numbers(&edits, place);
                let number = (positions[0] >> ROW_BITS) as usize;
                if marked.contains(&number) {
                    let (.., deleted) = vectors.entry(number).or_insert_with(|| {
                        let mut deleted = KernelDeletionVector::new();
                        deleted.add_deleted_row_indexes(file.deleted());
                        (&files[number].1, file.rows(), deleted)
                    });
                    deleted.add_deleted_row_indexes(
                        positions.iter().map(|position| position & ((1 << ROW_BITS) - 1)),
                    );
                } else {
                    left.push(edits)?;
                }
                waiting.add(rows)
            },
        )?;
        vectors::write(
            vectors
                .into_values()
                .filter(|(_, rows, deleted)| deleted.cardinality() < *rows)
                .collect(),
            output,
        )?;
        self.edits = MergedSpools::new(place, [left]);
        Ok(())
    }

    /// Rewrites the files that have edits, and writes the rows that wait, partition by partition.
    fn write_waiting(&mut self, plan: &LoadPlan, output: &mut DataWriter) -> Result<()> {
        let (partitioning, mut waiting) =
            (self.partitioning()?, std::mem::take(&mut self.waiting.partitions));
        let mut tails = BTreeMap::<usize, Spool>::new();
        waiting.retain(|partition, rows| {
            let is_few = rows.rows() < siftload_parquet::GROUP_ROWS
                && rows.bytes() < siftload_parquet::GROUP_BYTES;
            // Only a merge has its partitions to itself.
            if plan.options.clears() || !is_few || (self.delegation.is_some() && !plan.merges()) {
                return true;
            }
            let taker = self
                .file_with_room(partition, rows.rows() as u64)
                .filter(|_| !plan.options.deletion_vectors);
            self.rewritten.extend(taker);
            self.rewritten.extend(self.crowded_tier(partition));
            tails.extend(taker.map(|taker| (taker, rows.clone())));
            taker.is_none()
        });
        let rewritten = std::mem::take(&mut self.rewritten);
        self.removed.extend(&rewritten);
        let (edits, file_bytes) = (std::mem::take(&mut self.edits), self.log.file_bytes());
        let mut old = rewritten
            .iter()
            .zip(self.log.open_files(self.numbered(rewritten.iter().copied())))
            .peekable();
        let mut new = waiting
            .into_iter()
            .flat_map(|(partition, rows)| groups(rows).map(move |group| (partition.clone(), group)))
            .peekable();
        let next = || {
            let is_first = |(number, _): &(&usize, _)| {
                new.peek().is_none_or(|(partition, _)| self.files[**number].0 <= *partition)
            };
            let Some((&number, file)) = old.next_if(is_first) else {
                return new.next().map(|(partition, group)| {
                    Ok(Rewrite { file: None, tail: Some(group?), label: (partition, true) })
                });
            };
            let tail = tails
                .remove(&number)
                .map(|rows| rows.collect::<Result<_, _>>().map(RowGroup::from_batches))
                .transpose();
            Some(file.and_then(|file| {
                Ok(Rewrite {
                    file: Some(file),
                    tail: tail?,
                    label: (self.files[number].0.clone(), false),
                })
            }))
        };
        let write = |group, (partition, is_new): (Partition, bool), ends_file| {
            let (size, groups) = output.append(&partition, group)?;
            // What is left small shares a file with what follows.
            let is_full = if is_new {
                is_full(size, groups, file_bytes)
            } else {
                ends_file && size >= file_bytes / TIER
            };
            if is_full { output.close() } else { Ok(()) }
        };
        parquet::rewrite(
            std::iter::from_fn(next),
            edits,
            (plan, &partitioning.stored),
            &partitioning.encoder,
            write,
        )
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

fn is_full(size: u64, groups: usize, file_bytes: u64) -> bool {
    size >= file_bytes || groups >= FILE_GROUPS
}

fn groups(rows: Spool) -> impl Iterator<Item = Result<RowGroup>> {
    let mut groups = RowGroups::default();
    let gather = move |batch: Option<Result<RecordBatch, _>>| match batch {
        Some(batch) => Ok(groups.push(batch?)?),
        None => Ok::<_, LoadError>(groups.finish()),
    };
    rows.map(Some).chain([None]).map(gather).filter_map(Result::transpose)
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
                let (size, groups) = output.append(&partition, group)?;
                if is_full(size, groups, self.log.file_bytes()) { output.close() } else { Ok(()) }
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
