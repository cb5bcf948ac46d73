//! A Delta table as a load's target.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Field;
use bytes::Bytes;
use delta_kernel::schema::StructType;
use serde_json::{Value, json};
use siftload_commit::{ObjectReader, StagedFile};
use siftload_core::spool::numbers;

use super::log::{Commit, DataFile, DeltaSnapshot};
use super::{features, schema, stats};
use crate::error::{LoadError, Result};
use crate::memo::SavedMemo;
use crate::merge::KeyFilter;
use crate::parquet::{
    self, EncodedRowGroup, Encoder, OldFile, ParquetFile, ROW_BITS, Rewrite, RowGroup,
};
use crate::plan::LoadPlan;
use crate::report::Counts;
use crate::session::StagingTarget;
use crate::table::{
    EncodedRows, KEY, MEMO, RowEncoding, STAMP, StoredSchema, StoredTable, TableColumn, Updates,
    foreign_package, read_key, write_key,
};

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
    files: Vec<DataFile>,
    stored: StoredSchema,
    file_bytes: u64,
    is_append_only: bool,
    /// The numbers of the files that go.
    removed: BTreeSet<usize>,
    encoder: Option<Arc<Encoder>>,
    output: AddedFiles<'s>,
}

/// The files that a load adds.
struct AddedFiles<'s> {
    place: StagingTarget<'s>,
    open: Option<ParquetFile<StagedFile>>,
    added: Vec<DataFile>,
    /// The files that a replacing load would remove. One that comes out the same stays instead.
    replaced: Vec<(usize, std::path::PathBuf, u64)>,
    kept: Vec<usize>,
}

impl AddedFiles<'_> {
    fn append(
        &mut self,
        group: EncodedRowGroup,
        encoder: &Encoder,
    ) -> Result<&ParquetFile<StagedFile>> {
        let file = match self.open.take() {
            Some(file) => file,
            None => ParquetFile::new(self.place.stage()?, encoder)?,
        };
        let file = self.open.insert(file);
        file.append(group)?;
        Ok(file)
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

    fn close(&mut self, encoder: &Encoder) -> Result<()> {
        let Some(file) = self.open.take().filter(|file| !file.groups().is_empty()) else {
            return Ok(());
        };
        let stats = stats::of(&encoder.schema, file.groups());
        let (mut file, transaction) = (file.finish([])?, self.place.transaction()?);
        let written = file.read_back()?;
        let size = written.size();
        let is_twin = |(_, path, other_size): &(_, std::path::PathBuf, u64)| {
            *other_size == size
                && self
                    .place
                    .disk
                    .open(path)
                    .and_then(|old| same_bytes(old, written.clone()))
                    .unwrap_or(false)
        };
        if let Some(twin) = self.replaced.iter().position(is_twin) {
            self.kept.push(self.replaced.swap_remove(twin).0);
            return Ok(());
        }
        let name = format!("part-{}-{:05}.parquet", transaction.run(), self.added.len());
        transaction.create(file, &name)?;
        self.added.push(DataFile { name, size, stats, has_deletion_vector: false });
        Ok(())
    }
}

fn same_bytes(a: ObjectReader, b: ObjectReader) -> io::Result<bool> {
    let (mut a, mut b) = (BufReader::new(a), BufReader::new(b));
    loop {
        let (ours, theirs) = (a.fill_buf()?, b.fill_buf()?);
        let length = ours.len().min(theirs.len());
        if length == 0 || ours[..length] != theirs[..length] {
            return Ok(ours == theirs);
        }
        a.consume(length);
        b.consume(length);
    }
}

impl<'s> DeltaTable<'s> {
    pub fn open(folder: &Path, place: StagingTarget<'s>) -> Result<Self> {
        let log = DeltaSnapshot::open(place.disk, folder, None)?;
        let (files, mut stored) = (log.files()?, StoredSchema::default());
        features::check_writable(&log, &files)?;
        let properties = log.snapshot.as_ref().map(|snapshot| snapshot.table_properties());
        if let Some(snapshot) = &log.snapshot {
            let configuration = snapshot.metadata_configuration();
            stored.columns =
                snapshot.schema().fields().map(schema::column).collect::<Result<_>>()?;
            (stored.key, stored.stamp) = (
                read_key(configuration.get(KEY).map(String::as_str))?,
                configuration.get(STAMP).cloned(),
            );
        }
        Ok(Self {
            file_bytes: properties
                .and_then(|properties| properties.target_file_size)
                .map_or(FILE_BYTES, Into::into),
            is_append_only: properties.and_then(|properties| properties.append_only) == Some(true),
            stored: StoredSchema { is_empty: files.is_empty(), ..stored },
            log,
            files,
            removed: BTreeSet::new(),
            encoder: None,
            output: AddedFiles {
                place,
                open: None,
                added: Vec::new(),
                replaced: Vec::new(),
                kept: Vec::new(),
            },
        })
    }

    /// The numbers of the small files that may be written again.
    fn small_files(&self) -> impl Iterator<Item = usize> {
        (0..self.files.len()).filter(|&number| {
            !self.is_append_only && self.files[number].size < self.file_bytes / TIER
        })
    }

    /// The file that takes a few new rows: a small one that is rewritten anyway, or else the
    /// smallest, unless it is far larger than they are.
    fn file_with_room(&self, few: &RowGroup) -> Option<usize> {
        let most = TIER * few.batches.iter().map(|batch| batch.num_rows() as u64).sum::<u64>();
        let is_cheap = |number: &usize| {
            let file = &self.files[*number];
            let rows = file.stats.as_deref().and_then(stats::rows);
            self.removed.contains(number)
                || file.size < TINY_BYTES
                || rows.is_some_and(|rows| rows < most)
        };
        self.small_files()
            .filter(is_cheap)
            .min_by_key(|number| (!self.removed.contains(number), self.files[*number].size))
    }

    /// The small files of the lowest tier that has many. A row is then written again once for each
    /// tier, and the files follow the rows and not the runs.
    fn crowded_tier(&self) -> Vec<usize> {
        let mut tiers = BTreeMap::<u32, Vec<usize>>::new();
        for number in self.small_files().filter(|number| !self.removed.contains(number)) {
            tiers.entry(self.files[number].size.max(1).ilog(TIER)).or_default().push(number);
        }
        tiers.into_values().find(|files| files.len() as u64 >= TIER).unwrap_or_default()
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

fn open_file(log: &DeltaSnapshot, files: &[DataFile], number: usize) -> Result<Arc<OldFile>> {
    OldFile::open(&log.disk, &log.path_of(&files[number].name)?, number)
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
        schema::new_column(field)
    }

    fn packing(&mut self, plan: &LoadPlan) -> Result<RowEncoding> {
        let encoder = Encoder::new(plan.schema.clone(), plan.options.compression)?;
        Ok(RowEncoding::Parquet(self.encoder.insert(encoder.into()).clone()))
    }

    fn count(&mut self) -> Result<u64> {
        let rows = |(number, file): (usize, &DataFile)| match file
            .stats
            .as_deref()
            .and_then(stats::rows)
        {
            Some(rows) => Ok(rows),
            None => Ok(open_file(&self.log, &self.files, number)?.rows()),
        };
        self.files.iter().enumerate().map(rows).sum()
    }

    fn fetch(
        &mut self,
        plan: &LoadPlan,
        wanted: &KeyFilter,
        found: &(dyn Fn(RecordBatch) -> Result<()> + Sync),
    ) -> Result<()> {
        let (log, files) = (&self.log, &self.files);
        parquet::fetch(
            (0..files.len()).map(|number| open_file(log, files, number)),
            plan,
            wanted,
            found,
        )
    }

    fn start(
        &mut self,
        plan: &LoadPlan,
        updates: Updates,
        mut few: Option<RowGroup>,
    ) -> Result<()> {
        let encoder = self.encoder.clone().ok_or_else(foreign_package)?;
        for edits in updates.edits.unordered() {
            let files = numbers(&edits?, plan.edits().place())
                .chunk_by(|a, b| a >> ROW_BITS == b >> ROW_BITS)
                .map(|positions| (positions[0] >> ROW_BITS) as usize)
                .collect::<Vec<_>>();
            self.removed.extend(files);
        }
        let clears = plan.options.clears();
        self.removed.extend((0..self.files.len()).filter(|_| clears));
        if self.is_append_only && !self.removed.is_empty() {
            return Err(LoadError::Data(
                "it is append-only (appendOnly), and the load would change or delete rows".into(),
            ));
        }
        if clears {
            let described = |(number, file): (usize, &DataFile)| {
                Ok((number, self.log.path_of(&file.name)?, file.size))
            };
            self.output.replaced =
                self.files.iter().enumerate().map(described).collect::<Result<_>>()?;
        } else {
            let taker = few.as_ref().and_then(|few| self.file_with_room(few));
            self.removed.extend(taker);
            self.removed.extend(self.crowded_tier().into_iter().filter(|_| few.is_some()));
            let (log, files, output, small) =
                (&self.log, &self.files, &mut self.output, self.file_bytes / TIER);
            let rewritten = self.removed.iter().map(|&number| {
                Ok(Rewrite {
                    file: open_file(log, files, number)?,
                    tail: few.take_if(|_| taker == Some(number)),
                })
            });
            parquet::rewrite(rewritten, updates.edits, plan, &encoder, |group, ends_file| {
                // What is left small shares a file with what follows.
                let size = output.append(group, &encoder)?.size() as u64;
                if ends_file && size >= small { output.close(&encoder) } else { Ok(()) }
            })?;
        }
        few.map_or(Ok(()), |few| self.append(plan, EncodedRows::Parquet(encoder.encode(few)?)))
    }

    fn append(&mut self, _: &LoadPlan, rows: EncodedRows) -> Result<()> {
        let (EncodedRows::Parquet(group), Some(encoder)) = (rows, &self.encoder) else {
            return Err(foreign_package());
        };
        let file = self.output.append(group, encoder)?;
        let is_full = file.size() as u64 >= self.file_bytes || file.groups().len() >= FILE_GROUPS;
        if is_full { self.output.close(encoder) } else { Ok(()) }
    }

    fn finish(
        &mut self,
        plan: &LoadPlan,
        counts: &Counts,
        stamp: Option<String>,
        memo: Option<Bytes>,
    ) -> Result<()> {
        self.output.close(self.encoder.as_deref().ok_or_else(foreign_package)?)?;
        self.output.kept.iter().for_each(|number| _ = self.removed.remove(number));
        let (schema, old) = (self.schema(plan)?, self.log.metadata()["configuration"].take());
        let mut properties = old.as_object().cloned().unwrap_or_default();
        let memo = memo.map(|bytes| self.output.add_memo(&bytes)).transpose()?;
        let bookkeeping = [(KEY, write_key(&plan.saved_key)), (STAMP, stamp)];
        for (name, value) in bookkeeping.into_iter().chain(memo.map(|file| (MEMO, file))) {
            match value {
                Some(value) => properties.insert(name.into(), json!(value)),
                None => properties.remove(name),
            };
        }
        let properties = Value::Object(properties);
        let is_same =
            self.log.snapshot.as_ref().is_some_and(|snapshot| *snapshot.schema() == schema);
        if is_same && properties == old && self.removed.is_empty() && self.output.added.is_empty() {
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
            added: std::mem::take(&mut self.output.added),
            removed: self.removed.iter().map(|&number| &self.files[number]).collect(),
            schema,
            properties,
        };
        self.log.stage(commit, self.output.place).map(drop)
    }
}
