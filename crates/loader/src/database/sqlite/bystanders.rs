//! Keeps foreign keys from deleting or changing the rows of tables that a session does not load.

use rusqlite::Connection;
use siftload_core::names;

use crate::database::sql::{list, quote, reaches_others};
use crate::error::Result;
use crate::table::References;

/// What the error of such a change starts with, before the table's name.
pub(super) const TOUCHED: &str = "siftload has touched ";

/// One column of a foreign key of a table that is not loaded.
pub(super) struct Reference {
    table: String,
    column: String,
    target: String,
    /// The key deletes or changes its own rows, and does not merely refuse.
    acts: bool,
    deletes: bool,
}

pub(super) fn find(
    connection: &Connection,
    name: &str,
    loaded: &[String],
) -> Result<(Vec<Reference>, References)> {
    let query = r#"SELECT s.name, k."from", k."table", k.on_delete || k.on_update GLOB '*CASCADE*' OR k.on_delete || k.on_update GLOB '*SET *', k.on_delete = 'CASCADE'
        FROM main.sqlite_schema s, pragma_foreign_key_list(s.name, 'main') k WHERE s.type = 'table'"#;
    let mut statement = connection.prepare(query)?;
    let all = statement.query_map([], |row| {
        Ok(Reference {
            table: row.get(0)?,
            column: row.get(1)?,
            target: row.get(2)?,
            acts: row.get(3)?,
            deletes: row.get(4)?,
        })
    })?;
    let mut all = all.collect::<Result<Vec<_>, _>>()?;
    let key = |name: &String| names::key(name);
    let mut links: Vec<_> =
        all.iter().map(|own| (Some(key(&own.table)), key(&own.target))).collect();
    // Only a trigger's text says when it fires, and this finds the words between its name and its table.
    let query = "SELECT tbl_name FROM main.sqlite_schema WHERE type = 'trigger'
        AND substr(sql, 1, instr(upper(sql), 'BEGIN')) LIKE '%DELETE%ON%'";
    for table in connection.prepare(query)?.query_map([], |row| row.get(0))? {
        links.push((None, key(&table?)));
    }
    let loaded: Vec<String> = loaded.iter().map(key).collect();
    let is_own = |table: &String| names::same(table, name);
    let cascade_to_itself =
        all.iter().any(|own| own.deletes && is_own(&own.table) && is_own(&own.target));
    all.retain(|own| own.acts && !loaded.contains(&key(&own.table)));
    let notice_emptying = reaches_others(&names::key(name), &links, &loaded);
    let references = References { notice_emptying, cascade_to_itself, guarded: all.len() };
    Ok((all, references))
}

/// Makes it an error to change their rows, or with `is_on` false allows that again.
pub(super) fn protect(connection: &Connection, all: &[Reference], is_on: bool) -> Result<()> {
    for (number, of_table) in all.chunk_by(|a, b| a.table == b.table).enumerate() {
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
