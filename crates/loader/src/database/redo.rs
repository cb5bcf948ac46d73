//! Commits databases together with files, and settles such a commit after a crash.
//!
//! The first database's commit is the run's, and carries the run's name. Any further one has the
//! changes of its loads in a staged record, from which the loads are made again if need be.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};
use siftload_commit::{
    CommitError, DatabaseError, Disk, ObjectReader, Operation, RecoveryHooks, Transaction,
};
use siftload_core::flow::lock;
use siftload_core::spool::{MemoryBudget, Spool, from_bytes, to_bytes};

use super::{Connection, OpenDatabase, connect};
use crate::error::{LoadError, Result};
use crate::plan::LoadPlan;
use crate::{Address, Database, Delivery, InputSchema, LoadOptions, Session, SessionOptions};

/// Version 1 has no deliveries.
const VERSION: u32 = 2;

/// One line of JSON. Then, for each load, blocks of Arrow IPC, each after its length as eight
/// bytes: one with the input's columns, those of the changes, and an empty one.
#[derive(Serialize, Deserialize)]
pub(crate) struct RedoRecord {
    version: u32,
    run: String,
    pub database: Database,
    pub tables: Vec<String>,
    pub loads: Vec<Redo>,
}

/// What it takes to make a load again.
#[derive(Serialize, Deserialize)]
pub(crate) struct Redo {
    options: LoadOptions,
    hidden: Vec<bool>,
    #[serde(default)]
    computed_from: Vec<(Vec<usize>, bool)>,
    now: i64,
    /// The changes that were refused, and so may be again.
    refused: usize,
    deliveries: Option<Vec<Delivery>>,
    /// Without those, the input is one, in which this says that no row is missing.
    #[serde(default, skip_serializing)]
    in_doubt: bool,
    stamp: Option<String>,
    #[serde(skip)]
    blocks: Option<(RecordBatch, Spool)>,
}

impl Redo {
    pub fn new(
        plan: &LoadPlan,
        changes: Spool,
        refused: usize,
        stamp: Option<String>,
    ) -> Result<Self> {
        Ok(Self {
            options: plan.options.clone(),
            hidden: plan.shape.columns.iter().map(|column| column.hidden).collect(),
            computed_from: plan
                .shape
                .columns
                .iter()
                .map(|column| (column.computed_from.clone(), column.has_unseen_input))
                .collect(),
            now: plan.now,
            refused,
            deliveries: Some(plan.schedule.deliveries.clone()),
            in_doubt: false,
            stamp,
            blocks: Some((RecordBatch::new_empty(plan.input_schema()?), changes)),
        })
    }
}

impl RedoRecord {
    pub fn new(database: &Database, table: &str) -> Self {
        let (database, tables) = (database.clone(), vec![table.into()]);
        Self { version: VERSION, run: String::new(), database, tables, loads: Vec::new() }
    }

    /// Connects, and locks the tables.
    pub fn open(&self, options: &SessionOptions) -> Result<Box<dyn Connection>> {
        let open = || {
            let connection = connect(&self.database, options.dry_run, &options.disk)?;
            self.lock(connection.as_ref(), options)?;
            Ok(connection)
        };
        open().map_err(|error: LoadError| {
            LoadError::Table(format!("cannot open {}: {error}", self.database))
        })
    }

    /// Begins a transaction, which holds the tables unless the run is dry.
    pub fn lock(&self, connection: &dyn Connection, options: &SessionOptions) -> Result<()> {
        connection.begin()?;
        if options.dry_run {
            return Ok(());
        }
        connection.lock(&self.tables, &|| (options.waiting)(&self.database.to_string()))
    }

    fn write(&mut self, out: impl Write) -> Result<()> {
        let mut out = BufWriter::new(out);
        writeln!(out, "{}", serde_json::to_string(self).map_err(io::Error::from)?)?;
        for (columns, changes) in self.loads.iter_mut().filter_map(|load| load.blocks.take()) {
            for batch in [Ok(columns)].into_iter().chain(changes) {
                let bytes = to_bytes(&batch?)?;
                out.write_all(&(bytes.len() as u64).to_le_bytes())?;
                out.write_all(&bytes)?;
            }
            out.write_all(&[0; 8])?;
        }
        Ok(out.flush()?)
    }

    fn failure(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("cannot commit to {}: {error}", self.database))
    }
}

fn read_block(from: &mut impl Read) -> Result<Option<RecordBatch>> {
    let (mut length, mut bytes) = ([0; 8], Vec::new());
    from.read_exact(&mut length)?;
    from.take(u64::from_le_bytes(length)).read_to_end(&mut bytes)?;
    Ok((length != [0; 8]).then(|| from_bytes(&bytes[..])).transpose()?)
}

/// Commits a transaction with the databases that have changed.
pub(crate) fn commit(
    transaction: Transaction,
    databases: Vec<OpenDatabase>,
    disk: &Disk,
) -> Result<()> {
    let commit_one = |open: &OpenDatabase| {
        let record = lock(&open.record);
        let name = record.database.to_string();
        let announced = disk.before(Operation::Commit, Path::new(&name));
        let outcome = announced.map_err(|source| DatabaseError { source, refused: true });
        let outcome = outcome.and_then(|()| open.connection.commit());
        outcome.map_err(|error| DatabaseError { source: record.failure(error.source), ..error })
    };
    databases.iter().try_for_each(|open| open.connection.finish_deletions())?;
    if let [only] = &databases[..]
        && transaction.is_empty()
    {
        let outcome = commit_one(only);
        drop(databases);
        return match outcome {
            Ok(()) => Ok(transaction.commit()?),
            Err(DatabaseError { source, refused: true }) => {
                Err(CommitError::Refused { source }.into())
            }
            Err(DatabaseError { source, .. }) => Err(LoadError::Table(format!(
                "{source}\nIt is not known whether the load was committed. It is there whole or not at all"
            ))),
        };
    }
    for (number, open) in databases.iter().enumerate() {
        let mut record = lock(&open.record);
        record.run = transaction.run().into();
        let marked = open.connection.mark(&record.run, &record.tables[0]);
        marked.map_err(|error| CommitError::Refused { source: record.failure(error.into()) })?;
        record.loads.retain(|_| number > 0);
        let mut file = transaction.stage(open.target)?;
        record.write(&mut file)?;
        transaction.record(file)?;
    }
    // The closure owns the connections, so that they end while the files are still locked.
    Ok(transaction.commit_with(move |target| {
        databases.iter().filter(|open| open.target == target).try_for_each(commit_one)
    })?)
}

/// Reaches the databases of a run that died.
pub(crate) struct Recovery<'a> {
    /// These have the passwords that a record lacks.
    pub tables: &'a [&'a Address],
    pub options: &'a SessionOptions,
}

/// A record, the rest of its file, its locked database, and whether that has the run.
type Reopened = (RedoRecord, BufReader<ObjectReader>, Box<dyn Connection>, bool);

impl Recovery<'_> {
    fn open(&self, target: &Path, path: &Path) -> Result<Reopened> {
        let named = |error: io::Error| {
            io::Error::new(error.kind(), format!("cannot read {}: {error}", path.display()))
        };
        let (mut file, mut line) = (
            BufReader::new(self.options.disk.open(path).map_err(named)?.streamed()),
            String::new(),
        );
        file.read_line(&mut line).map_err(named)?;
        let header: serde_json::Value =
            serde_json::from_str(&line).map_err(|error| named(error.into()))?;
        if !(1..=VERSION).any(|version| header["version"] == version) {
            return Err(LoadError::later_version(&path.display().to_string()));
        }
        let mut record: RedoRecord =
            serde_json::from_value(header).map_err(|error| named(error.into()))?;
        let database = self.tables.iter().find_map(|table| match table {
            Address::Table(own, _) if own.is(&record.database) => Some(own.clone()),
            _ => None,
        });
        record.database = match record.database {
            Database::Sqlite(_) => Database::Sqlite(target.into()),
            server => database.unwrap_or(server),
        };
        let connection = record.open(self.options)?;
        let is_marked =
            connection.is_marked(&record.run, record.tables.first().map_or("", String::as_str))?;
        Ok((record, file, connection, is_marked))
    }

    fn load_again(&self, target: &Path, path: &Path) -> Result<()> {
        let (mut record, mut file, connection, false) = self.open(target, path)? else {
            return Ok(());
        };
        let (database, run, loads) =
            (record.database.clone(), record.run.clone(), std::mem::take(&mut record.loads));
        let beside = record.tables[0].clone();
        let open = OpenDatabase::new(connection, record, 0);
        let session =
            Session::on(vec![open], self.options.clone(), loads.first().map_or(0, |load| load.now));
        let altered = || LoadError::Data("its table has changed in the meantime".into());
        let mut restored = Vec::new();
        for Redo {
            mut options, hidden, computed_from, refused, deliveries, in_doubt, stamp, ..
        } in loads
        {
            if let Address::Table(own, _) = &mut options.to {
                *own = database.clone();
            }
            let mut shape = InputSchema::from(read_block(&mut file)?.ok_or_else(altered)?.schema());
            shape
                .columns
                .iter_mut()
                .zip(hidden)
                .for_each(|(column, hidden)| column.hidden = hidden);
            shape
                .columns
                .iter_mut()
                .zip(computed_from)
                .for_each(|(column, from)| (column.computed_from, column.has_unseen_input) = from);
            let whole =
                || vec![Delivery { doubt: in_doubt.then(String::new), ..Delivery::default() }];
            let mut load =
                session.load_deliveries(options, shape, deliveries.unwrap_or_else(whole))?;
            let mut changes = Spool::new(MemoryBudget::new(0));
            while let Some(batch) = read_block(&mut file)? {
                let plan = load.plan();
                let fits = |used| *batch.column(used).data_type() == plan.column(used).data_type;
                (0..plan.inputs.len()).all(fits).then_some(()).ok_or_else(altered)?;
                changes.push(batch)?;
            }
            load.restore(changes);
            restored.push((load, refused, stamp));
        }
        restored.iter_mut().rev().try_for_each(|(load, ..)| load.clear())?;
        for (load, refused, stamp) in restored {
            let resolved = load.resolve()?.needing_stamp(true);
            if resolved.report().counts.rejected > refused as u64 {
                return Err(altered());
            }
            resolved.stage(stamp)?;
        }
        let connection = &session.database(&database)?.connection;
        connection.finish_deletions()?;
        connection.mark(&run, &beside)?;
        Ok(connection.commit().map_err(|error| error.source)?)
    }
}

impl RecoveryHooks for Recovery<'_> {
    fn waiting(&self, target: &Path) {
        (self.options.waiting)(&target.display().to_string());
    }

    fn has_committed(&self, target: &Path, record: &Path) -> io::Result<bool> {
        self.open(target, record).map(|(.., is_marked)| is_marked).map_err(io::Error::other)
    }

    fn redo(&self, target: &Path, record: &Path) -> Result<(), DatabaseError> {
        self.load_again(target, record).map_err(|error| DatabaseError {
            refused: matches!(
                error,
                LoadError::Data(_)
                    | LoadError::Guard { .. }
                    | LoadError::Mismatch(_)
                    | LoadError::Row(_)
                    | LoadError::Refused(_)
            ),
            source: io::Error::other(error),
        })
    }
}
