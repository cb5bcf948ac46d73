//! The loads and files of one run, which are committed together or not at all.

use std::collections::HashMap;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use arrow::datatypes::{Schema, SchemaRef};
use siftload_commit::{Disk, StagedFile, Target, Transaction};
use siftload_core::flow::lock;
use siftload_core::names;
use siftload_core::spool::{MemoryBudget, Spool};

use crate::clearing::Clearing;
use crate::custom::{CustomTable, PendingCommit};
use crate::database::redo::{Recovery, Redo, RedoRecord};
use crate::database::{self, OpenDatabase};
use crate::delivery::Schedule;
use crate::error::{LoadError, Result};
use crate::lines::LinesFile;
use crate::memo::TableMemo;
use crate::merge::MergeContext;
use crate::parquet::ParquetTable;
use crate::pipe::PipeTable;
use crate::plan::LoadPlan;
use crate::share::Delegation;
use crate::sidecar::sidecar_path;
use crate::table::{StoredTable, TableColumn};
use crate::{
    Address, Database, Delivery, InputSchema, Load, LoadOptions, LoadTarget, Mode, Visitor,
};

/// Rows that only wait for their turn gain little from memory.
const QUEUE_BYTES: usize = 32 << 20;

/// How a session works.
#[derive(Clone)]
pub struct SessionOptions {
    /// Work everything out, take no lock and write nothing.
    pub dry_run: bool,
    /// Give each load's report its first changes, as a dry run does.
    pub samples: bool,
    /// The bytes of changes that may be held. More are spilled to temporary files.
    pub memory: usize,
    /// Where the lock and the recovery record of a database server are kept.
    pub folder: PathBuf,
    /// The storage that holds the tables, the locks and the files.
    pub disk: Disk,
    /// The tables that [`Address::Custom`] can name.
    pub targets: HashMap<String, Arc<dyn LoadTarget>>,
    /// Is told the name of each target that another run holds.
    pub waiting: Arc<dyn Fn(&str) + Send + Sync>,
}

impl SessionOptions {
    /// The default for [`memory`](Self::memory).
    pub const MEMORY: usize = 1 << 30;

    siftload_core::setters!(dry_run: bool, samples: bool, memory: usize, into folder: PathBuf, disk: Disk);

    /// Adds a table to the [`targets`](Self::targets).
    pub fn target(mut self, name: impl Into<String>, target: Arc<dyn LoadTarget>) -> Self {
        self.targets.insert(name.into(), target);
        self
    }
}

impl Default for SessionOptions {
    fn default() -> Self {
        Self {
            dry_run: false,
            samples: false,
            memory: Self::MEMORY,
            folder: std::env::temp_dir(),
            disk: Disk::default(),
            targets: HashMap::new(),
            waiting: Arc::new(|_| {}),
        }
    }
}

/// Locks on some tables and files, and what is staged for them. Dropping it leaves all as they were.
pub struct Session {
    /// These end before the locks do.
    databases: Vec<OpenDatabase>,
    transaction: Option<Transaction>,
    /// Only holds the locks of the custom targets, which are committed after that transaction.
    custom_locks: Option<Transaction>,
    custom_commits: Mutex<Vec<PendingCommit>>,
    delegation: Option<Delegation>,
    #[cfg(feature = "workbook")]
    pub(crate) sheets: crate::workbook::StagedSheets,
    targets: Vec<Target>,
    emptied: Vec<Address>,
    options: SessionOptions,
    context: MergeContext,
}

/// One target of a session, to stage files for.
#[derive(Clone, Copy)]
pub(crate) struct StagingTarget<'s> {
    pub disk: &'s Disk,
    transaction: Option<&'s Transaction>,
    target: usize,
}

impl<'s> StagingTarget<'s> {
    pub fn transaction(self) -> Result<&'s Transaction> {
        self.transaction.ok_or_else(|| LoadError::Mismatch("a dry run writes nothing".into()))
    }

    pub fn stage(self) -> Result<StagedFile> {
        Ok(self.transaction()?.stage(self.target)?)
    }

    /// Starts a table's new content, which may be of any size and is not read back.
    pub fn stage_large(self) -> Result<StagedFile> {
        Ok(self.transaction()?.stage_large(self.target)?)
    }

    pub fn folder_stage(self) -> Result<siftload_commit::FolderStage> {
        Ok(self.transaction()?.folder_stage(self.target))
    }

    #[cfg(feature = "delta")]
    pub fn adopt(self, name: &Path) -> Result<()> {
        Ok(self.transaction()?.adopt(self.target, name)?)
    }

    pub fn replace(self, file: StagedFile) -> Result<()> {
        Ok(self.transaction()?.replace(file)?)
    }
}

/// The new content of a file that is not a table. In a dry run it goes nowhere.
pub struct StagedOutput(Option<StagedFile>);

impl Write for StagedOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.as_mut().map_or(Ok(bytes.len()), |file| file.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn micros_now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64
}

impl Session {
    /// Locks the files and then the tables, which are published in that order, and finishes or
    /// undoes any run that died holding one of them. A table's password is used for that too.
    ///
    /// # Errors
    ///
    /// Fails if a target cannot be locked or reached, or if an earlier run cannot be finished.
    pub fn begin(files: &[PathBuf], tables: &[&Address], options: SessionOptions) -> Result<Self> {
        let mut targets: Vec<Target> = files.iter().cloned().map(Target::File).collect();
        let (mut databases, mut custom) = (Vec::<(RedoRecord, usize)>::new(), Vec::new());
        for &table in tables {
            match table {
                Address::Parquet(path) => targets.push(Target::File(path.clone())),
                Address::Lines(path, _) => {
                    targets.extend([sidecar_path(path, None), path.clone()].map(Target::File))
                }
                Address::Sheet(path, name) => {
                    targets.push(Target::File(sidecar_path(path, Some(name))));
                    if targets.iter().all(|target| target.path() != path) {
                        targets.push(Target::File(path.clone()));
                    }
                }
                Address::Pipe(..) => {}
                Address::Delta(folder) => targets.push(Target::Folder(folder.clone())),
                Address::Custom(name) => {
                    let hash = twox_hash::XxHash64::oneshot(0, name.as_bytes());
                    custom.push(Target::File(options.folder.join(format!("target-{hash:016x}"))));
                }
                Address::Table(database, name) => {
                    if let Some((known, _)) =
                        databases.iter_mut().find(|(known, _)| known.database.is(database))
                    {
                        known.tables.push(name.clone());
                        continue;
                    }
                    databases.push((RedoRecord::new(database, name), targets.len()));
                    targets.push(Target::File(database::stand_in(database, &options.folder)));
                }
            }
        }
        let recovery = Recovery { tables, options: &options };
        let begin = |targets: &[Target]| {
            (!options.dry_run)
                .then(|| Transaction::begin(targets, options.disk.clone(), &recovery))
                .transpose()
        };
        let (custom_locks, transaction) = (begin(&custom)?, begin(&targets)?);
        // One order for everybody rules out a deadlock.
        databases.sort_by_key(|(record, _)| record.database.to_string());
        let open = |(record, target): (RedoRecord, usize)| {
            Ok(OpenDatabase::new(record.open(&options)?, record, target))
        };
        let mut databases = databases.into_iter().map(open).collect::<Result<Vec<_>>>()?;
        databases.sort_by_key(|database| database.target);
        Ok(Self {
            transaction,
            custom_locks,
            targets,
            #[cfg(feature = "workbook")]
            sheets: crate::workbook::StagedSheets::of(tables),
            ..Self::on(databases, options, micros_now())
        })
    }

    /// Names the tables that its loads are to empty. Only those may lose rows by a foreign key
    /// when another is replaced.
    pub fn emptying(self, emptied: Vec<Address>) -> Self {
        Self { emptied, ..self }
    }

    /// Lets go of its databases until a load is resolved, so that no transaction idles and no other
    /// writer waits while the input is read. Call it once all loads are started.
    ///
    /// If a table's columns, stamp or memo change meanwhile, or it gets its first rows or loses its
    /// last, the resolution fails with [`LoadError::Conflict`].
    ///
    /// # Errors
    ///
    /// Fails if a database cannot be reached.
    pub fn pause(&self) -> Result<()> {
        self.databases.iter().try_for_each(OpenDatabase::pause)
    }

    pub(crate) fn resume(&self) -> Result<()> {
        let mut databases: Vec<_> = self.databases.iter().collect();
        databases.sort_by_cached_key(|open| lock(&open.record).database.to_string());
        databases.into_iter().try_for_each(|open| open.resume(&self.options))
    }

    /// Makes a dry session stage files for the transaction of another.
    pub(crate) fn delegated(
        mut self,
        delegation: Delegation,
        now: i64,
        with_samples: bool,
    ) -> Self {
        (self.options.dry_run, self.context.now, self.context.with_samples) =
            (delegation.stage.is_none(), now, with_samples);
        Self { delegation: Some(delegation), ..self }
    }

    pub(crate) fn delegation(&self) -> Option<&Delegation> {
        self.delegation.as_ref()
    }

    /// A session with no files.
    pub(crate) fn on(databases: Vec<OpenDatabase>, options: SessionOptions, now: i64) -> Self {
        let disk = options.disk.clone();
        let context = MergeContext {
            memory: options.memory,
            budget: MemoryBudget::new(options.memory / 2).asking(move || disk.cancel.check()),
            now,
            with_samples: options.dry_run || options.samples,
        };
        Self {
            databases,
            transaction: None,
            custom_locks: None,
            custom_commits: Mutex::default(),
            delegation: None,
            #[cfg(feature = "workbook")]
            sheets: Default::default(),
            targets: Vec::new(),
            emptied: Vec::new(),
            options,
            context,
        }
    }

    pub(crate) fn place(&self, path: &Path) -> Result<StagingTarget<'_>> {
        let target = self.targets.iter().position(|target| target.path() == path);
        Ok(StagingTarget {
            disk: &self.options.disk,
            transaction: self.transaction.as_ref(),
            target: target.ok_or_else(not_locked)?,
        })
    }

    pub(crate) fn database(&self, address: &Database) -> Result<&OpenDatabase> {
        self.databases
            .iter()
            .find(|open| lock(&open.record).database.is(address))
            .ok_or_else(not_locked)
    }

    /// Starts the load of one of its tables, with an input that is one complete delivery. Each
    /// table takes one load.
    ///
    /// # Errors
    ///
    /// Fails with [`LoadError::Mismatch`] if the table does not suit the options or the input, or
    /// if it cannot be read.
    pub fn load(&self, options: LoadOptions, shape: InputSchema) -> Result<Load<'_>> {
        self.load_deliveries(options, shape, vec![Delivery::default()])
    }

    /// The same for several deliveries. The result is that of one load for each, in turn.
    ///
    /// # Errors
    ///
    /// Fails with [`LoadError::Mismatch`] if the table does not suit the options or the input, or
    /// if it cannot be read.
    pub fn load_deliveries(
        &self,
        mut options: LoadOptions,
        mut shape: InputSchema,
        deliveries: Vec<Delivery>,
    ) -> Result<Load<'_>> {
        if let Some((attribute, why)) = options.conflicts().first() {
            return Err(LoadError::Mismatch(format!("{attribute} {why}")));
        }
        let mut table = self.table(&options, &shape.schema)?;
        let (mut memo, is_lost) = TableMemo::read(table.as_mut())?;
        let mut schedule = Schedule::new(deliveries, options.needs_all_rows());
        let plan = || Clearing::plan(&options, &mut schedule, &mut memo);
        let mut clearing = options.clears().then(plan).transpose()?;
        let mut notes = clearing
            .as_mut()
            .map(|clearing| std::mem::take(&mut clearing.notes))
            .unwrap_or_default();
        notes.extend(is_lost.then(|| {
            format!("{}: another program has rewritten it, so it has forgotten its deletions and the dates of its deliveries", options.to)
        }));
        if clearing.as_ref().is_some_and(|clearing| clearing.snapshot.is_none()) {
            options.delete_first = false;
            if options.mode == Mode::Replace {
                // The table stays as it is, even if the input has other columns.
                options = LoadOptions {
                    compression: options.compression,
                    ..LoadOptions::new(options.to, Mode::Append)
                };
                (0..schedule.file_count()).for_each(|file| schedule.skip(file));
                table = self.table(&options, &shape.schema)?;
                let fields: Vec<_> =
                    table.stored().columns.iter().map(TableColumn::field).collect();
                shape =
                    if fields.is_empty() { shape } else { Arc::new(Schema::new(fields)).into() };
            }
        }
        // Emptying it would break, or follow, the foreign keys of rows that are to stay.
        let stored = table.stored();
        let is_given = |name: &String| {
            shape.schema.fields().iter().any(|field| names::same(field.name(), name))
        };
        if stored.references.notice_emptying
            && (!options.key.is_empty() || stored.key.iter().all(is_given))
            && let Some(other) = options.by_difference(&stored.key)
        {
            (options, schedule) = (other, Schedule::new(schedule.deliveries, true));
        }
        let plan = LoadPlan::new(options, shape, schedule, self.context.now, table.as_ref())?;
        let mut load = Load::new(self, plan, table, memo, clearing)?;
        load.gatherer.report.notes = notes;
        Ok(load)
    }

    /// What a load would give as its [`stamp`](Load::stamp) and [`is_empty`](Load::is_empty).
    ///
    /// # Errors
    ///
    /// Fails if the table cannot be read.
    pub fn peek(&self, options: &LoadOptions) -> Result<(Option<String>, bool)> {
        let table = self.table(options, &Schema::empty().into())?;
        Ok((table.stored().stamp.clone(), table.stored().is_empty))
    }

    pub(crate) fn table(
        &self,
        options: &LoadOptions,
        input: &SchemaRef,
    ) -> Result<Box<dyn StoredTable + '_>> {
        Ok(match &options.to {
            Address::Parquet(path) => Box::new(ParquetTable::open(
                path,
                options.mode == Mode::Replace,
                self.place(path)?,
            )?),
            Address::Lines(path, format) => {
                Box::new(LinesFile::open(path, options, *format, input, self)?)
            }
            #[cfg(feature = "workbook")]
            Address::Sheet(path, name) => {
                Box::new(crate::workbook::SheetTable::open(self, path, name)?)
            }
            #[cfg(not(feature = "workbook"))]
            Address::Sheet(..) => return Err(LoadError::left_out("workbook")),
            #[cfg(feature = "delta")]
            Address::Delta(folder) => {
                Box::new(crate::delta::DeltaTable::open(folder, options, self)?)
            }
            #[cfg(not(feature = "delta"))]
            Address::Delta(_) => return Err(LoadError::left_out("delta")),
            Address::Pipe(_, format) => Box::new(PipeTable::new(*format, &self.custom_commits)),
            Address::Custom(name) => {
                let target = self.options.targets.get(name).cloned();
                let target = target.ok_or_else(|| {
                    LoadError::Mismatch("no target of this name was given".into())
                })?;
                Box::new(CustomTable::open(name, target, self.spool(false), &self.custom_commits)?)
            }
            Address::Table(database, name) => {
                self.resume()?;
                let open = self.database(database)?;
                let mut loaded = lock(&open.record).tables.clone();
                let is_emptied = |table: &String| {
                    self.emptied.iter().any(|address| matches!(address, Address::Table(other, own) if other.is(database) && own == table))
                };
                loaded.retain(|text| !options.clears() || text == name || is_emptied(text));
                open.connection.table(name, input, &loaded)?
            }
        })
    }

    /// Starts the new content of one of its files.
    ///
    /// # Errors
    ///
    /// Fails if the storage does, or if the session does not hold that file.
    pub fn create(&self, path: &Path) -> Result<StagedOutput> {
        let place = self.place(path)?;
        Ok(StagedOutput((!self.is_dry()).then(|| place.stage_large()).transpose()?))
    }

    /// Makes a complete file part of the commit.
    ///
    /// # Errors
    ///
    /// Fails if the storage does, or if the session does not hold that file.
    pub fn add(&self, output: StagedOutput) -> Result<()> {
        let staged = self.transaction.as_ref().zip(output.0);
        Ok(staged.map_or(Ok(()), |(transaction, file)| transaction.replace(file))?)
    }

    /// Creates, fills and adds one of its files.
    ///
    /// # Errors
    ///
    /// Fails if the storage does, or if the session does not hold that file.
    pub fn write(
        &self,
        path: &Path,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let place = self.place(path)?;
        let mut file =
            io::BufWriter::new(StagedOutput((!self.is_dry()).then(|| place.stage()).transpose()?));
        let output = fill(&mut file).and_then(|()| Ok(file.into_inner()?));
        self.add(output.map_err(|error| match error.kind() {
            ErrorKind::InvalidData => LoadError::Data(error.to_string()),
            _ => error.into(),
        })?)
    }

    /// Gives `each` the rows that a table had before the session, as [`read`](crate::read) does.
    ///
    /// # Errors
    ///
    /// Fails if the table cannot be read.
    pub fn read(&self, address: &Address, each: &mut Visitor) -> Result<()> {
        crate::read::read_from(&self.options.disk, address, each)
    }

    /// Returns the storage that it works on.
    pub fn disk(&self) -> &Disk {
        &self.options.disk
    }

    /// Whether, in a dry run, another has begun to commit to one of its targets and has not ended.
    pub fn is_behind(&self) -> bool {
        self.is_dry()
            && self.targets.iter().any(|target| target.is_being_published(&self.options.disk))
    }

    pub(crate) fn is_dry(&self) -> bool {
        self.options.dry_run
    }

    pub(crate) fn context(&self) -> &MergeContext {
        &self.context
    }

    /// A place for rows to wait: under the session's budget if they will be looked up.
    pub fn spool(&self, is_merged: bool) -> Spool {
        let queue = || self.context.budget.another(QUEUE_BYTES.min(self.options.memory / 8));
        Spool::new(if is_merged { self.context.budget.clone() } else { queue() })
    }

    /// Whether a table's database may have to follow another's commit.
    pub(crate) fn may_redo(&self, table: &Address) -> bool {
        let is_in = |open: &OpenDatabase| matches!(table, Address::Table(own, _) if lock(&open.record).database.is(own));
        self.databases.iter().skip(1).any(is_in)
    }

    pub(crate) fn keep_for_redo(&self, plan: &LoadPlan, redo: Redo) -> Result<()> {
        if let Address::Table(database, _) = &plan.options.to {
            lock(&self.database(database)?.record).loads.push(redo);
        }
        Ok(())
    }

    /// Publishes all that is staged. Returns notes on upkeep that failed and can wait.
    ///
    /// # Errors
    ///
    /// Nothing is published then, unless the error is [`LoadError::Commit`] or
    /// [`LoadError::Target`] and says so.
    pub fn commit(mut self) -> Result<Vec<String>> {
        #[cfg(feature = "workbook")]
        self.sheets.write(&self)?;
        self.options.disk.cancel.check()?;
        let Some(transaction) = self.transaction.take() else { return Ok(Vec::new()) };
        let mut databases = std::mem::take(&mut self.databases);
        databases.retain(|database| database.connection.is_changed());
        database::redo::commit(transaction, databases, &self.options.disk)?;
        // One that fails is no reason to keep the others behind the rest of the run.
        let failed = lock(&self.custom_commits)
            .drain(..)
            .filter_map(|(name, commit)| Some((name, commit().err()?)))
            .reduce(|(names, first), (name, _)| (format!("{names} and {name}"), first));
        if let Some((name, source)) = failed {
            return Err(LoadError::Target { name, source });
        }
        self.custom_locks = None;
        #[cfg(feature = "delta")]
        {
            let folders = self.targets.iter().filter(|target| matches!(target, Target::Folder(_)));
            let failure = |folder: &Target| {
                let error = crate::delta::checkpoint(&self.options.disk, folder.path()).err()?;
                Some(format!(
                    "{}: no checkpoint was written, and the next run tries again: {error}",
                    folder.path().display()
                ))
            };
            Ok(folders.filter_map(failure).collect())
        }
        #[cfg(not(feature = "delta"))]
        Ok(Vec::new())
    }
}

fn not_locked() -> LoadError {
    LoadError::Mismatch("it is not among the session's targets".into())
}
