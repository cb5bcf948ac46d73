//! Keeps foreign keys from deleting or changing the rows of tables that a session does not load.

use rusqlite::Connection;
use siftload_core::names;

use crate::database::sql::{list, quote, reaches_others};
use crate::error::Result;
use crate::table::References;

/// What the error of such a change starts with, before the table's name.
pub(super) const TOUCHED: &str = "siftload has touched ";

/// A foreign key from `table` to `target`.
#[derive(Clone)]
pub(super) struct Reference {
    pub table: String,
    /// Each of its columns, with the target's.
    pub columns: Vec<(String, String)>,
    target: String,
    /// The key deletes or changes its own rows, and does not merely refuse.
    pub acts: bool,
}

impl Reference {
    /// A query of the rows that refer to the row `t` of its target.
    pub fn referrers(&self) -> String {
        let pairs: Vec<String> = self
            .columns
            .iter()
            .map(|(from, to)| format!("t.{} = r.{}", quote(to), quote(from)))
            .collect();
        format!("SELECT 1 FROM main.{} r WHERE {}", quote(&self.table), pairs.join(" AND "))
    }
}

/// Returns the foreign keys whose rows must stay as they are, and then the others to this table.
pub(super) fn find(
    connection: &Connection,
    name: &str,
    loaded: &[String],
) -> Result<([Vec<Reference>; 2], References)> {
    let query = r#"SELECT s.name, k."table", k.on_delete || k.on_update GLOB '*CASCADE*' OR k.on_delete || k.on_update GLOB '*SET *',
            k.seq, k."from", coalesce(k."to", (SELECT name FROM pragma_table_info(k."table", 'main') WHERE pk = k.seq + 1), '')
        FROM main.sqlite_schema s, pragma_foreign_key_list(s.name, 'main') k WHERE s.type = 'table' ORDER BY s.name, k.id, k.seq"#;
    let mut all: Vec<Reference> = Vec::new();
    for row in connection.prepare(query)?.query_map([], |row| row.try_into())? {
        let (table, target, acts, place, from, to): (_, _, _, i64, _, _) = row?;
        match all.last_mut().filter(|_| place > 0) {
            Some(reference) => reference.columns.push((from, to)),
            None => all.push(Reference { table, columns: vec![(from, to)], target, acts }),
        }
    }
    let key = |name: &String| names::key(name);
    let mut links: Vec<_> =
        all.iter().map(|reference| (Some(key(&reference.table)), key(&reference.target))).collect();
    // Only a trigger's text says when it fires, and this finds the words between its name and its table.
    let query = "SELECT tbl_name FROM main.sqlite_schema WHERE type = 'trigger'
        AND substr(sql, 1, instr(upper(sql), 'BEGIN')) LIKE '%DELETE%ON%'";
    for table in connection.prepare(query)?.query_map([], |row| row.get(0))? {
        links.push((None, key(&table?)));
    }
    let loaded: Vec<String> = loaded.iter().map(key).collect();
    let (guarded, mut others): (Vec<_>, Vec<_>) = all
        .into_iter()
        .partition(|reference| reference.acts && !loaded.contains(&key(&reference.table)));
    others.retain(|reference| names::same(&reference.target, name));
    let references = References {
        notice_emptying: reaches_others(&names::key(name), &links, &loaded),
        guarded: guarded.len(),
    };
    Ok(([guarded, others], references))
}

/// Makes it an error to change their rows, or with `is_on` false allows that again.
pub(super) fn protect(connection: &Connection, all: &[Reference], is_on: bool) -> Result<()> {
    for (number, of_table) in all.chunk_by(|a, b| a.table == b.table).enumerate() {
        let (table, columns) = (
            &of_table[0].table,
            list(
                of_table
                    .iter()
                    .flat_map(|reference| &reference.columns)
                    .map(|(from, _)| quote(from)),
            ),
        );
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
