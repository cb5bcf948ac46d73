//! SQLite, embedded.

mod bystanders;
mod describe;
mod reader;
mod table;
mod types;

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use arrow::datatypes::Schema;
use rusqlite::{OpenFlags, OptionalExtension, params};
use siftload_commit::{DatabaseError, Disk};
use siftload_core::flow::lock;

use self::bystanders::Reference;
pub(super) use self::reader::SqliteReader;
use self::table::SqliteTable;
use super::deletions::{Deletions, Statements};
use super::sql::{MEMO_PART_BYTES, MEMOS, RUNS, RUNS_VERSION, cascade_error};
use super::{Connection, POLL};
use crate::error::{LoadError, Result};
use crate::read::Visitor;
use crate::table::StoredTable;

/// How long another program may hold the file. Other runs are waited for by their own lock.
const PATIENCE: Duration = Duration::from_secs(20);

pub(super) struct Sqlite {
    connection: Mutex<rusqlite::Connection>,
    /// The file, if opening it has made it.
    made: Option<PathBuf>,
    only_reads: bool,
    disk: Disk,
    is_changed: AtomicBool,
    deferred: Mutex<Vec<Deletions<Vec<Reference>>>>,
}

impl From<rusqlite::Error> for LoadError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            _ if let Some(table) = error.to_string().strip_prefix(bystanders::TOUCHED) => {
                cascade_error(table)
            }
            Some(rusqlite::ErrorCode::ConstraintViolation) => Self::Data(error.to_string()),
            Some(rusqlite::ErrorCode::DatabaseBusy) => Self::Table(format!(
                "another program has kept the database locked for {} s",
                PATIENCE.as_secs()
            )),
            _ if error.to_string().contains("generated column") => {
                Self::Mismatch(error.to_string())
            }
            _ => Self::Table(error.to_string()),
        }
    }
}

impl Statements for &rusqlite::Connection {
    fn attempt(&mut self, statement: &str) -> Result<Result<u64, String>> {
        match self.execute(statement, []).map_err(Into::into) {
            Err(LoadError::Data(reason)) => Ok(Err(reason)),
            other => Ok(Ok(other? as u64)),
        }
    }

    fn count(&mut self, rows: &str) -> Result<u64> {
        Ok(self
            .query_row(&format!("SELECT count(*) FROM {rows}"), [], |row| row.get::<_, i64>(0))?
            as u64)
    }
}

impl Sqlite {
    pub fn open(path: &Path, only_reads: bool, disk: &Disk) -> Result<Self> {
        // An absolute path is never taken for a URI.
        let (path, exists) = (std::path::absolute(path)?, path.try_exists()?);
        let connection = match (only_reads, exists) {
            (true, false) => rusqlite::Connection::open_in_memory(),
            // Even a reader must be able to roll back the journal of a writer that died.
            (true, true) => {
                rusqlite::Connection::open_with_flags(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)
            }
            (false, _) => rusqlite::Connection::open(&path),
        }?;
        let made = (!only_reads && !exists).then_some(path);
        let database = Self {
            connection: Mutex::new(connection),
            made,
            only_reads,
            disk: disk.clone(),
            is_changed: AtomicBool::new(false),
            deferred: Mutex::default(),
        };
        database.execute_patiently(
            "PRAGMA foreign_keys = ON; PRAGMA synchronous = EXTRA; PRAGMA cache_size = -65536",
        )?;
        Ok(database)
    }

    /// Waits for the file in short spells, so that an interruption ends the wait.
    fn execute_patiently(&self, statements: &str) -> Result<()> {
        let (connection, start) = (lock(&self.connection), Instant::now());
        connection.busy_timeout(POLL)?;
        while let Err(error) = connection.execute_batch(statements) {
            let is_busy = error.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseBusy);
            if !is_busy || start.elapsed() > PATIENCE {
                return Err(error.into());
            }
            self.disk.cancel.check()?;
        }
        Ok(connection.busy_timeout(PATIENCE)?)
    }

    /// A value of the latest row of the runs that has `value` in `column`.
    fn latest(&self, column: &str, value: &str) -> Result<Option<Option<String>>> {
        let connection = lock(&self.connection);
        if !connection.table_exists(Some("main"), RUNS)? {
            return Ok(None);
        }
        let query = format!(
            "SELECT version, stamp FROM {RUNS} WHERE {column} = ? ORDER BY id DESC LIMIT 1"
        );
        match connection
            .query_row(&query, [value], |row| Ok((row.get(0)?, row.get(1)?)))
            .optional()?
        {
            None => Ok(None),
            Some((RUNS_VERSION, stamp)) => Ok(Some(stamp)),
            Some(_) => Err(LoadError::later_version(RUNS)),
        }
    }

    fn memo(&self, table: &str) -> Result<Vec<u8>> {
        let connection = lock(&self.connection);
        if !connection.table_exists(Some("main"), MEMOS)? {
            return Ok(Vec::new());
        }
        let query = format!("SELECT bytes FROM {MEMOS} WHERE table_name = ? ORDER BY part");
        let mut statement = connection.prepare(&query)?;
        let parts = statement.query_map([table], |row| row.get(0))?;
        Ok(parts.collect::<Result<Vec<Vec<u8>>, _>>()?.concat())
    }

    fn save_memo(&self, table: &str, memo: &[u8]) -> Result<()> {
        let connection = lock(&self.connection);
        connection.execute_batch(&format!(
            "CREATE TABLE IF NOT EXISTS {MEMOS} (table_name TEXT, part INTEGER, bytes BLOB, PRIMARY KEY (table_name, part))"
        ))?;
        connection.execute(&format!("DELETE FROM {MEMOS} WHERE table_name = ?"), [table])?;
        let insert = format!("INSERT INTO {MEMOS} VALUES (?, ?, ?)");
        for (part, bytes) in (0..).zip(memo.chunks(MEMO_PART_BYTES)) {
            connection.execute(&insert, params![table, part, bytes])?;
        }
        Ok(())
    }

    fn note(&self, run: Option<&str>, table: Option<&str>, stamp: Option<&str>) -> Result<()> {
        let connection = lock(&self.connection);
        connection.execute_batch(&format!(
            "CREATE TABLE IF NOT EXISTS {RUNS} (id INTEGER PRIMARY KEY, version INTEGER, run TEXT, table_name TEXT, stamp TEXT)"
        ))?;
        let insert =
            format!("INSERT INTO {RUNS} (version, run, table_name, stamp) VALUES (?, ?, ?, ?)");
        connection.execute(&insert, params![RUNS_VERSION, run, table, stamp])?;
        Ok(())
    }
}

impl Connection for Sqlite {
    fn begin(&self) -> Result<()> {
        self.execute_patiently(if self.only_reads { "BEGIN" } else { "BEGIN IMMEDIATE" })
    }

    fn release(&self) -> Result<()> {
        Ok(lock(&self.connection).execute_batch("ROLLBACK")?)
    }

    /// A transaction that may write holds the whole file from its start.
    fn lock(&self, _: &[String], _: &dyn Fn()) -> Result<()> {
        Ok(())
    }

    fn finish_deletions(&self) -> Result<()> {
        let all = std::mem::take(&mut *lock(&self.deferred));
        Deletions::finish(all, &mut &*lock(&self.connection), |connection, guarded, is_on| {
            bystanders::protect(connection, guarded, is_on)
        })
    }

    fn table(
        &self,
        name: &str,
        input: &Schema,
        loaded: &[String],
    ) -> Result<Box<dyn StoredTable + '_>> {
        Ok(Box::new(SqliteTable::open(self, name, input, loaded)?))
    }

    fn is_changed(&self) -> bool {
        self.is_changed.load(Ordering::Relaxed)
    }

    fn mark(&self, run: &str, _: &str) -> Result<()> {
        self.note(Some(run), None, None)
    }

    fn is_marked(&self, run: &str, _: &str) -> Result<bool> {
        Ok(self.latest("run", run)?.is_some())
    }

    fn commit(&self) -> Result<(), DatabaseError> {
        let connection = lock(&self.connection);
        connection.execute_batch("COMMIT").map_err(|error| DatabaseError {
            // After a fault of the disk, only opening the file again can tell.
            refused: !connection.is_autocommit()
                || error.sqlite_error_code() == Some(rusqlite::ErrorCode::DiskFull),
            source: LoadError::from(error).into(),
        })
    }

    fn read(&self, name: &str, each: &mut Visitor) -> Result<()> {
        SqliteTable::open(self, name, &Schema::empty(), &[])?.read(each)
    }
}

impl Drop for Sqlite {
    fn drop(&mut self) {
        let _ = lock(&self.connection).execute_batch("ROLLBACK");
        if let Some(path) =
            self.made.as_ref().filter(|path| path.metadata().is_ok_and(|file| file.len() == 0))
        {
            let _ = std::fs::remove_file(path);
        }
    }
}
