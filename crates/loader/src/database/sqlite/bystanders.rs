//! Keeps foreign keys from deleting or changing the rows of tables that a session does not load.

use rusqlite::Connection;
use siftload_core::names;

use crate::database::sql::{list, quote};
use crate::error::Result;

/// What the error of such a change starts with, before the table's name.
pub(super) const TOUCHED: &str = "siftload has touched ";

/// One column of a foreign key of a table that is not loaded.
pub(super) struct Reference {
    table: String,
    column: String,
    pub target: String,
    /// The key deletes or changes its own rows, and does not merely refuse.
    acts: bool,
}

pub(super) fn references(connection: &Connection, loaded: &[String]) -> Result<Vec<Reference>> {
    let query = r#"SELECT s.name, k."from", k."table", k.on_delete || k.on_update GLOB '*CASCADE*' OR k.on_delete || k.on_update GLOB '*SET *'
        FROM main.sqlite_schema s, pragma_foreign_key_list(s.name, 'main') k WHERE s.type = 'table'"#;
    let mut statement = connection.prepare(query)?;
    let all = statement.query_map([], |row| {
        Ok(Reference {
            table: row.get(0)?,
            column: row.get(1)?,
            target: row.get(2)?,
            acts: row.get(3)?,
        })
    })?;
    let mut all = all.collect::<Result<Vec<_>, _>>()?;
    all.retain(|own| !loaded.iter().any(|name| names::same(name, &own.table)));
    Ok(all)
}

/// Makes it an error to change their rows, or with `is_on` false allows that again.
pub(super) fn protect(connection: &Connection, all: &[Reference], is_on: bool) -> Result<()> {
    let acting = Vec::from_iter(all.iter().filter(|own| own.acts));
    for (number, of_table) in acting.chunk_by(|a, b| a.table == b.table).enumerate() {
        let (table, columns) =
            (&of_table[0].table, list(of_table.iter().map(|own| quote(&own.column))));
        let message = format!("{TOUCHED}{table}").replace('\'', "''");
        for (name, event) in
            [("deleted", "DELETE".into()), ("updated", format!("UPDATE OF {columns}"))]
        {
            let trigger = format!("siftload_{name}_{number}");
            connection.execute_batch(&match is_on {
                true => format!("CREATE TEMP TRIGGER IF NOT EXISTS {trigger} BEFORE {event} ON main.{} BEGIN SELECT RAISE(ABORT, '{message}'); END", quote(table)),
                false => format!("DROP TRIGGER IF EXISTS temp.{trigger}"),
            })?;
        }
    }
    Ok(())
}
