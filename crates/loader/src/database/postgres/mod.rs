//! PostgreSQL, a server.

mod binary;
mod bookkeeping;
mod bystanders;
mod connect;
mod copy;
mod fallback;
mod reader;
mod settings;
mod table;
mod types;

use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use arrow::datatypes::Schema;
use postgres::Client;
use postgres::error::{Severity, SqlState};
use siftload_commit::{DatabaseError, Disk};
use siftload_core::Quoted;
use siftload_core::flow::lock;

use self::bystanders::Bystanders;
use self::connect::Canceller;
pub(super) use self::reader::PostgresReader;
use self::table::PostgresTable;
use super::Connection;
use super::deletions::{Deletions, Statements};
use super::sql::quote;
use crate::PostgresUrl;
use crate::error::{LoadError, Result};
use crate::read::Visitor;
use crate::table::StoredTable;

/// The server would cut a longer name short.
const NAME_BYTES: usize = 63;

/// Values pass as text, so nothing about their spelling is left to the server's settings.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL DateStyle = 'ISO, YMD'; SET LOCAL extra_float_digits = 3;
    SET LOCAL bytea_output = 'hex'; SET LOCAL lc_monetary = 'C'; SET LOCAL work_mem = '64MB'";

pub(super) struct Postgres {
    client: Arc<Mutex<Client>>,
    canceller: Mutex<Option<Canceller>>,
    is_in_transaction: Arc<AtomicBool>,
    is_changed: AtomicBool,
    deferred: Mutex<Vec<Deletions<Bystanders>>>,
}

impl From<postgres::Error> for LoadError {
    fn from(error: postgres::Error) -> Self {
        let Some(db_error) = error.as_db_error() else {
            let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
            return Self::Table(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "));
        };
        let detail = db_error
            .detail()
            .map(|detail| format!(" ({})", Quoted(detail).to_string().trim_matches('"')));
        let message = format!("{}{}", db_error.message(), detail.unwrap_or_default());
        // A bad value, a constraint, a value too large for an index, or a trigger's exception.
        let is_about_data =
            ["22", "23", "54", "P0"].iter().any(|class| db_error.code().code().starts_with(class));
        match *db_error.code() {
            SqlState::GENERATED_ALWAYS => Self::Mismatch(message),
            _ if is_about_data => Self::Data(message),
            _ => Self::Table(message),
        }
    }
}

fn checked_name(name: &str) -> Result<&str> {
    match name.len() {
        1..=NAME_BYTES if !name.contains('\0') => Ok(name),
        _ => Err(LoadError::Mismatch(format!(
            "the name {} does not have 1 to {NAME_BYTES} bytes",
            Quoted(name)
        ))),
    }
}

/// Runs statements of which a failure need not end the transaction.
fn attempt<T>(
    client: &mut Client,
    work: impl FnOnce(&mut Client) -> Result<T>,
) -> Result<Result<T, String>> {
    client.batch_execute("SAVEPOINT attempt")?;
    let outcome = match work(client) {
        Err(LoadError::Data(reason)) => {
            client.batch_execute("ROLLBACK TO attempt")?;
            Err(reason)
        }
        other => Ok(other?),
    };
    client.batch_execute("RELEASE attempt")?;
    Ok(outcome)
}

impl Statements for Client {
    fn attempt(&mut self, statement: &str) -> Result<Result<u64, String>> {
        attempt(self, |client| Ok(client.execute(statement, &[])?))
    }

    fn count(&mut self, rows: &str) -> Result<u64> {
        Ok(self.query_one(&format!("SELECT count(*) FROM {rows}"), &[])?.get::<_, i64>(0) as u64)
    }
}

/// A table as the catalogue has it, or would have.
struct TableName {
    schema: String,
    table: String,
    /// Its id and its kind.
    found: Option<(u32, String)>,
}

impl TableName {
    /// As it is spelled or, if there is none such, in lower case as the server reads bare names.
    fn find(client: &mut Client, name: &str) -> Result<Self> {
        let (schema, table) =
            name.split_once('.').map_or((None, name), |(schema, table)| (Some(schema), table));
        let parts = schema.into_iter().chain([table]).map(|part| checked_name(part).map(quote));
        let quoted = parts.collect::<Result<Vec<_>>>()?.join(".");
        let query = "SELECT n.nspname::text, c.relname::text, c.oid, c.relkind::text
            FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
            WHERE c.oid = coalesce(to_regclass($1), to_regclass(lower($1)))";
        if let Some(row) = client.query_opt(query, &[&quoted])? {
            return Ok(Self {
                schema: row.get(0),
                table: row.get(1),
                found: Some((row.get(2), row.get(3))),
            });
        }
        let query = "SELECT coalesce((SELECT nspname FROM pg_namespace WHERE nspname IN ($1::text, lower($1))
            ORDER BY nspname = $1 DESC LIMIT 1), $1, current_schema(), 'public')::text";
        Ok(Self {
            schema: client.query_one(query, &[&schema])?.get(0),
            table: table.into(),
            found: None,
        })
    }

    fn quoted(&self) -> String {
        format!("{}.{}", quote(&self.schema), quote(&self.table))
    }
}

/// Takes a lock on a name until the transaction ends.
fn lock_name(client: &mut Client, name: &str, waiting: &dyn Fn()) -> Result<()> {
    let key =
        twox_hash::XxHash64::oneshot(0, format!("siftload {}", name.to_lowercase()).as_bytes())
            as i64;
    if !client.query_one("SELECT pg_try_advisory_xact_lock($1)", &[&key])?.get::<_, bool>(0) {
        waiting();
        client.execute("SELECT pg_advisory_xact_lock($1)", &[&key])?;
    }
    Ok(())
}

impl Postgres {
    pub fn open(url: &PostgresUrl, disk: &Disk) -> Result<Self> {
        let (client, canceller) = connect::connect(url, disk)?;
        Ok(Self {
            client: Arc::new(Mutex::new(client)),
            canceller: Mutex::new(Some(canceller)),
            is_in_transaction: Arc::default(),
            is_changed: AtomicBool::new(false),
            deferred: Mutex::default(),
        })
    }

    fn shared(&self) -> SharedClient {
        SharedClient {
            client: self.client.clone(),
            is_in_transaction: self.is_in_transaction.clone(),
        }
    }
}

/// The connection, for the checks that ask the server about values while the input is read.
#[derive(Clone)]
struct SharedClient {
    client: Arc<Mutex<Client>>,
    is_in_transaction: Arc<AtomicBool>,
}

impl SharedClient {
    /// An [`attempt`], in a transaction of its own if none is open.
    fn attempt<T>(&self, work: impl FnOnce(&mut Client) -> Result<T>) -> Result<Result<T, String>> {
        let client = &mut *lock(&self.client);
        if self.is_in_transaction.load(Ordering::Relaxed) {
            return attempt(client, work);
        }
        client.batch_execute(BEGIN)?;
        let outcome = attempt(client, work);
        client.batch_execute("ROLLBACK")?;
        outcome
    }
}

impl Connection for Postgres {
    fn begin(&self) -> Result<()> {
        let client = &mut *lock(&self.client);
        self.is_in_transaction.store(true, Ordering::Relaxed);
        Ok(client.batch_execute(BEGIN)?)
    }

    fn release(&self) -> Result<()> {
        let client = &mut *lock(&self.client);
        self.is_in_transaction.store(false, Ordering::Relaxed);
        Ok(client.batch_execute("ROLLBACK")?)
    }

    fn lock(&self, tables: &[String], waiting: &dyn Fn()) -> Result<()> {
        let client = &mut *lock(&self.client);
        let names = tables
            .iter()
            .map(|table| Ok((TableName::find(client, table)?.quoted().to_lowercase(), table)));
        let mut names = names.collect::<Result<Vec<_>>>()?;
        names.sort();
        if let Some([(name, _), _]) = names.array_windows().find(|[a, b]| a.0 == b.0) {
            return Err(LoadError::Mismatch(format!("the table {name} is written twice")));
        }
        names.iter().try_for_each(|(name, _)| lock_name(client, name, waiting))?;
        // Taking a table's lock makes the session notice the tables that were made while it waited.
        client.batch_execute("SELECT FROM pg_tables LIMIT 0")?;
        // Other runs are waited for to their end, and other programs are not.
        client.batch_execute("SELECT set_config('lock_timeout', '10min', true) WHERE current_setting('lock_timeout') = '0'")?;
        for (_, table) in names {
            // Readers go on. Rows stay where they are, which their positions rely on.
            let name @ TableName { found: Some(_), .. } = TableName::find(client, table)? else {
                continue;
            };
            // A role that can only insert may not take this lock, and relies on no position.
            let may_lock = "SELECT has_table_privilege($1::text, 'UPDATE, DELETE, TRUNCATE')";
            if !client.query_one(may_lock, &[&name.quoted()])?.get::<_, bool>(0) {
                continue;
            }
            let lock = format!("LOCK TABLE {} IN SHARE ROW EXCLUSIVE MODE", name.quoted());
            if client
                .batch_execute(&format!("SAVEPOINT at_once; {lock} NOWAIT; RELEASE at_once"))
                .is_err()
            {
                waiting();
                client
                    .batch_execute(&format!("ROLLBACK TO at_once; RELEASE at_once; {lock}"))
                    .map_err(|error| {
                        LoadError::Table(format!(
                            "another program holds {}: {}",
                            name.quoted(),
                            LoadError::from(error)
                        ))
                    })?;
            }
        }
        Ok(())
    }

    fn table(
        &self,
        name: &str,
        input: &Schema,
        loaded: &[String],
    ) -> Result<Box<dyn StoredTable + '_>> {
        Ok(Box::new(PostgresTable::open(self, name, input, loaded)?))
    }

    fn is_changed(&self) -> bool {
        self.is_changed.load(Ordering::Relaxed)
    }

    fn finish_deletions(&self) -> Result<()> {
        let all = std::mem::take(&mut *lock(&self.deferred));
        Deletions::finish(all, &mut *lock(&self.client), |client, bystanders, starts| {
            if starts { bystanders.watch(client) } else { bystanders.check(client) }
        })
    }

    fn mark(&self, run: &str, beside: &str) -> Result<()> {
        let beside = TableName::find(&mut lock(&self.client), beside)?;
        self.note(&beside, Some(run), None)?;
        lock(&self.client).batch_execute("SET CONSTRAINTS ALL IMMEDIATE")?;
        // Only the commit is left, which must not be cancelled once another has been made.
        lock(&self.canceller).take();
        Ok(())
    }

    fn is_marked(&self, run: &str, beside: &str) -> Result<bool> {
        let beside = TableName::find(&mut lock(&self.client), beside)?;
        Ok(self.latest(&beside, "run", run)?.is_some())
    }

    fn commit(&self) -> Result<(), DatabaseError> {
        // The SELECT fails in a broken transaction, whose COMMIT would roll back without a word.
        lock(&self.client).batch_execute("SELECT; COMMIT").map_err(|error| DatabaseError {
            refused: error
                .as_db_error()
                .is_some_and(|error| error.parsed_severity() == Some(Severity::Error)),
            source: LoadError::from(error).into(),
        })
    }

    fn read(&self, name: &str, each: &mut Visitor) -> Result<()> {
        PostgresTable::open(self, name, &Schema::empty(), &[])?.read(each)
    }
}
