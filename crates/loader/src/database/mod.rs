//! Tables in databases. All loads into one database share one transaction.

#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod deletions;
mod open;
#[cfg(feature = "postgres")]
mod postgres;
pub(crate) mod redo;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::path::{Path, PathBuf};
use std::sync::Arc;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
use std::time::Duration;

use arrow::datatypes::Schema;
use siftload_commit::{DatabaseError, Disk};

pub(crate) use self::open::OpenDatabase;
use crate::Database;
use crate::error::Result;
use crate::read::Visitor;
use crate::source::{Selection, TableReader};
use crate::table::StoredTable;

/// How often a wait looks for an interruption.
#[cfg(any(feature = "postgres", feature = "sqlite"))]
const POLL: Duration = Duration::from_millis(100);

/// A connection, whose transaction is rolled back unless it is committed.
pub(crate) trait Connection: Send + Sync {
    /// Begins a transaction that only reads, unless it goes on to [`lock`](Self::lock).
    fn begin(&self) -> Result<()>;

    /// Ends a transaction that has written nothing, and gives up its locks.
    fn release(&self) -> Result<()>;

    /// Keeps other writers from these tables, whether they exist or not. Afterwards no earlier
    /// commit to them is still under way.
    fn lock(&self, tables: &[String], waiting: &dyn Fn()) -> Result<()>;

    /// A column that can hold several types takes that of the `input`. `loaded` names the
    /// tables whose rows a foreign key may change along with this one's.
    fn table(
        &self,
        name: &str,
        input: &Schema,
        loaded: &[String],
    ) -> Result<Box<dyn StoredTable + '_>>;

    fn is_changed(&self) -> bool;

    /// Makes the deletions that had to wait for the other loads.
    fn finish_deletions(&self) -> Result<()>;

    /// Makes a run's name part of the transaction, in the schema of a table, and checks whatever
    /// would otherwise wait for the commit.
    fn mark(&self, run: &str, beside: &str) -> Result<()>;

    fn is_marked(&self, run: &str, beside: &str) -> Result<bool>;

    fn commit(&self) -> Result<(), DatabaseError>;

    fn read(&self, name: &str, each: &mut Visitor) -> Result<()>;
}

#[cfg_attr(not(feature = "sqlite"), allow(unused_variables))]
pub(crate) fn connect(
    database: &Database,
    only_reads: bool,
    disk: &Disk,
) -> Result<Box<dyn Connection>> {
    match database {
        #[cfg(feature = "sqlite")]
        Database::Sqlite(path) => Ok(Box::new(sqlite::Sqlite::open(path, only_reads, disk)?)),
        #[cfg(not(feature = "sqlite"))]
        Database::Sqlite(_) => Err(crate::LoadError::left_out("sqlite")),
        #[cfg(feature = "postgres")]
        Database::Postgres(url) => Ok(Box::new(postgres::Postgres::open(url, disk)?)),
        #[cfg(not(feature = "postgres"))]
        Database::Postgres(_) => Err(crate::LoadError::left_out("postgres")),
    }
}

#[cfg_attr(not(any(feature = "postgres", feature = "sqlite")), allow(unused_variables))]
pub(crate) fn reader(
    database: &Database,
    selection: Selection,
    disk: &Disk,
) -> Result<Arc<dyn TableReader>> {
    match database {
        #[cfg(feature = "sqlite")]
        Database::Sqlite(path) => Ok(Arc::new(sqlite::SqliteReader::open(path, selection, disk)?)),
        #[cfg(not(feature = "sqlite"))]
        Database::Sqlite(_) => Err(crate::LoadError::left_out("sqlite")),
        #[cfg(feature = "postgres")]
        Database::Postgres(url) => {
            Ok(Arc::new(postgres::PostgresReader::open(url, selection, disk)?))
        }
        #[cfg(not(feature = "postgres"))]
        Database::Postgres(_) => Err(crate::LoadError::left_out("postgres")),
    }
}

/// The local path beside which a database's lock and record are kept.
pub(crate) fn stand_in(database: &Database, folder: &Path) -> PathBuf {
    match database {
        Database::Sqlite(path) => path.clone(),
        Database::Postgres(url) => {
            let hash =
                twox_hash::XxHash64::oneshot(0, serde_json::json!(url).to_string().as_bytes());
            folder.join(format!("postgres-{hash:016x}"))
        }
    }
}
