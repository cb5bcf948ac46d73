//! The tables that siftload keeps for itself, in the schema of each table that it loads.

use postgres::Client;
use siftload_core::flow::lock;

use super::{Postgres, TableName, lock_name};
use crate::database::sql::{MEMO_PART_BYTES, MEMOS, RUNS, RUNS_VERSION, quote};
use crate::error::{LoadError, Result};

impl TableName {
    fn sibling(&self, table: &str) -> String {
        format!("{}.{table}", quote(&self.schema))
    }
}

/// Asks the catalogue itself, which unlike `to_regclass` sees what others have just committed.
fn exists(client: &mut Client, beside: &TableName, table: &str) -> Result<bool> {
    let query = "SELECT FROM pg_tables WHERE schemaname = $1::text AND tablename = $2::text";
    Ok(client.query_opt(query, &[&beside.schema, &table])?.is_some())
}

/// A role that may not read one cannot write to it either, so it has left nothing there.
fn is_readable(client: &mut Client, beside: &TableName, table: &str) -> Result<bool> {
    let query = "SELECT has_table_privilege($1::text, 'SELECT')";
    Ok(exists(client, beside, table)? && client.query_one(query, &[&beside.sibling(table)])?.get(0))
}

/// Makes one unless it exists, or another run makes it meanwhile.
fn create(client: &mut Client, beside: &TableName, table: &str, columns: &str) -> Result<()> {
    if !exists(client, beside, table)? {
        lock_name(client, &beside.sibling(table), &|| {})?;
    }
    if !exists(client, beside, table)? {
        client.batch_execute(&format!("CREATE TABLE {} ({columns})", beside.sibling(table)))?;
    }
    Ok(())
}

impl Postgres {
    /// The stamp in the latest row of the runs that has `value` in `column`.
    pub(super) fn latest(
        &self,
        beside: &TableName,
        column: &str,
        value: &str,
    ) -> Result<Option<Option<String>>> {
        let client = &mut *lock(&self.client);
        // Whether a run was committed must not be guessed.
        let is_there = if column == "run" { exists } else { is_readable };
        if !is_there(client, beside, RUNS)? {
            return Ok(None);
        }
        let query = format!(
            "SELECT version, stamp FROM {} WHERE {column} = $1 ORDER BY id DESC LIMIT 1",
            beside.sibling(RUNS)
        );
        match client.query_opt(&query, &[&value])? {
            None => Ok(None),
            Some(row) if row.try_get::<_, i32>(0)? == RUNS_VERSION => Ok(Some(row.try_get(1)?)),
            Some(_) => Err(LoadError::later_version(RUNS)),
        }
    }

    pub(super) fn note(
        &self,
        beside: &TableName,
        run: Option<&str>,
        stamp: Option<&str>,
    ) -> Result<()> {
        let (client, runs) = (&mut *lock(&self.client), beside.sibling(RUNS));
        let mut note = || -> Result<()> {
            let columns = "id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, version integer, run text, table_name text, stamp text";
            create(client, beside, RUNS, columns)?;
            let insert = format!(
                "INSERT INTO {runs} (version, run, table_name, stamp) VALUES ($1, $2, $3, $4)"
            );
            let table = run.is_none().then_some(&beside.table);
            client.execute(&insert, &[&RUNS_VERSION, &run, &table, &stamp])?;
            Ok(())
        };
        note().map_err(|error| LoadError::Table(format!("cannot note the run in {runs}: {error}")))
    }

    pub(super) fn memo(&self, table: &TableName) -> Result<Vec<u8>> {
        let client = &mut *lock(&self.client);
        if !is_readable(client, table, MEMOS)? {
            return Ok(Vec::new());
        }
        let memos = table.sibling(MEMOS);
        let query = format!("SELECT bytes FROM {memos} WHERE table_name = $1 ORDER BY part");
        let rows = client.query(&query, &[&table.table])?;
        Ok(rows.iter().map(|row| row.try_get(0)).collect::<Result<Vec<&[u8]>, _>>()?.concat())
    }

    pub(super) fn save_memo(&self, table: &TableName, memo: &[u8]) -> Result<()> {
        let (client, memos) = (&mut *lock(&self.client), table.sibling(MEMOS));
        let mut save = || -> Result<()> {
            let columns =
                "table_name text, part integer, bytes bytea, PRIMARY KEY (table_name, part)";
            create(client, table, MEMOS, columns)?;
            client
                .execute(&format!("DELETE FROM {memos} WHERE table_name = $1"), &[&table.table])?;
            let insert = format!("INSERT INTO {memos} VALUES ($1, $2, $3)");
            for (part, bytes) in (0_i32..).zip(memo.chunks(MEMO_PART_BYTES)) {
                client.execute(&insert, &[&table.table, &part, &bytes])?;
            }
            Ok(())
        };
        save()
            .map_err(|error| LoadError::Table(format!("cannot keep its memo in {memos}: {error}")))
    }
}
