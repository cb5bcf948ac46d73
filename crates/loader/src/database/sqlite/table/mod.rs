//! One table of a SQLite file.

mod edit;

use std::ops::ControlFlow;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, RecordBatch, StringBuilder};
use arrow::datatypes::{DataType, Field, Schema};
use bytes::Bytes;
use rusqlite::{Connection, OptionalExtension};
use siftload_core::flow::lock;
use siftload_core::{Quoted, names};

use self::edit::{bind, bindings};
use super::bystanders::{self, Reference};
use super::types::{self, Affinity, affinity, push_text};
use super::{Sqlite, describe};
use crate::database::deletions::{Deletions, Referrer, Statements};
use crate::database::sql::{Postponed, input_type, list, quote, shown_batch};
use crate::error::{LoadError, Result};
use crate::memo::SavedMemo;
use crate::merge::{KeyFilter, Probe};
use crate::parquet::RowGroup;
use crate::plan::{HISTORY_COLUMNS, LoadPlan};
use crate::read::{READ_BYTES, READ_ROWS, Visitor};
use crate::report::Counts;
use crate::table::{
    EncodedRows, RowEncoding, StoredSchema, StoredTable, TableColumn, Updates, foreign_package,
};

pub(super) struct SqliteTable<'s> {
    database: &'s Sqlite,
    name: String,
    /// Its name in a statement.
    table: String,
    stored: StoredSchema,
    /// What the runs' table says of it, even if it has since been dropped.
    last_stamp: Option<String>,
    /// The name of its row id. Without one, a temporary table numbers the keys of the found rows.
    row_id: Option<&'static str>,
    is_view: bool,
    is_strict: bool,
    /// What a statement says to overrule the table's own conflict clauses, which lose rows.
    on_conflict: &'static str,
    /// The foreign keys that its deletions wait for.
    referrers: Vec<Referrer>,
    /// Those of them that refer to a column which the input lacks, so that no new row can stand in.
    ties: Vec<String>,
    deletions: Option<Deletions<Vec<Reference>>>,
    /// The foreign keys whose rows must stay as they are.
    bystanders: Vec<Reference>,
    postponed: Mutex<Postponed<(EditKind, RecordBatch)>>,
}

#[derive(Clone, Copy)]
enum EditKind {
    Update,
    Insert,
}

impl<'s> SqliteTable<'s> {
    pub fn open(
        database: &'s Sqlite,
        name: &str,
        input: &Schema,
        loaded: &[String],
    ) -> Result<Self> {
        let connection = lock(&database.connection);
        let query = "SELECT name, type = 'view', wr, strict FROM pragma_table_list(?) WHERE schema = 'main'";
        let found = connection.query_row(query, [name], |row| row.try_into()).optional()?;
        let (name, is_view, without_row_id, is_strict): (String, bool, bool, bool) =
            found.unwrap_or((name.into(), false, false, false));
        let query = r#"SELECT name, type, "notnull", dflt_value NOT NULL, pk, hidden FROM pragma_table_xinfo(?, 'main')"#;
        let mut described: Vec<(String, String, bool, bool, i64, i64)> = connection
            .prepare(query)?
            .query_map([&name], |row| row.try_into())?
            .collect::<Result<_, _>>()?;
        described.retain(|(.., hidden)| *hidden != 1);
        let mut key: Vec<_> = described
            .iter()
            .filter(|column| column.4 > 0)
            .map(|own| (own.4, own.0.clone()))
            .collect();
        key.sort();
        let column = |(name, declared, not_null, has_default, in_key, hidden): (
            String,
            String,
            _,
            _,
            i64,
            i64,
        )| {
            let is_row_id = in_key > 0
                && key.len() == 1
                && !without_row_id
                && declared.eq_ignore_ascii_case("integer");
            let is_generated = is_row_id || hidden > 1;
            let mut column = types::column(&name, declared, input_type(input, &name));
            // What a load only carries over keeps its spelling.
            let is_carried = !input.fields().is_empty() && input_type(input, &name).is_none();
            if is_carried
                && column.data_type.is_temporal()
                && !HISTORY_COLUMNS.iter().any(|other| names::same(other, &name))
            {
                column.data_type = DataType::Utf8;
            }
            let not_null: bool = not_null;
            TableColumn {
                nullable: !not_null,
                has_default: has_default || is_generated,
                is_generated,
                ..column
            }
        };
        let mut columns: Vec<TableColumn> = described.into_iter().map(column).collect();
        // A column that no load writes keeps its spelling.
        for table_column in columns
            .iter_mut()
            .filter(|column| input.fields().is_empty() || input_type(input, &column.name).is_some())
        {
            describe::complete(&connection, &name, table_column)?;
        }
        let is_free = |alias: &&str| {
            !without_row_id && columns.iter().all(|column| !names::same(&column.name, alias))
        };
        let (table, row_id) = (
            format!("main.{}", quote(&name)),
            ["rowid", "_rowid_", "oid"].into_iter().find(is_free),
        );
        let is_empty = columns.is_empty()
            || !connection.prepare(&format!("SELECT 1 FROM {table}"))?.exists([])?;
        let is = |query: &str| connection.prepare(query)?.exists([&name]);
        let has_clauses =
            is("SELECT 1 FROM sqlite_schema WHERE name = ? AND sql LIKE '%ON%CONFLICT%'")?;
        let on_conflict = if has_clauses { "OR ABORT" } else { "" };
        let ([bystanders, others], references) = bystanders::find(&connection, &name, loaded)?;
        let is_tie = |key: &&Reference| {
            !key.acts && key.columns.iter().any(|(_, to)| input_type(input, to).is_none())
        };
        let referrers = others
            .iter()
            .map(|key| Referrer {
                query: key.referrers(),
                is_foreign: !names::same(&key.table, &name),
            })
            .collect();
        let ties = others.iter().filter(is_tie).map(Reference::referrers).collect();
        drop(connection);
        let last_stamp = database.latest("table_name", &name)?.flatten();
        let exists = !columns.is_empty();
        let stored = StoredSchema {
            columns,
            key: key.into_iter().map(|(_, name)| name).collect(),
            enforces_key: true,
            references,
            stamp: last_stamp.clone().filter(|_| exists),
            is_empty,
        };
        Ok(Self {
            database,
            name,
            table,
            stored,
            last_stamp,
            row_id,
            is_view,
            is_strict,
            on_conflict,
            referrers,
            ties,
            deletions: None,
            bystanders,
            postponed: Mutex::new(Postponed::new()),
        })
    }

    pub fn read(&self, each: &mut Visitor) -> Result<()> {
        let columns = &self.stored.columns;
        if columns.is_empty() {
            return Err(LoadError::Table(format!("there is no table {}", Quoted(&self.name))));
        }
        let query = format!(
            "SELECT 0, {} FROM {}",
            list(columns.iter().map(|column| quote(&column.name))),
            self.table
        );
        select(&lock(&self.database.connection), &query, columns.iter(), |texts, _, _| {
            Ok(each(shown_batch(columns, texts)?))
        })
    }

    /// The temporary table of the found rows' keys.
    fn found(&self) -> String {
        format!("temp.{}", quote(&format!("found in {}", self.name)))
    }

    fn own_key(&self, of: &str) -> String {
        list(self.stored.key.iter().map(|name| format!("{of}.{}", quote(name))))
    }

    /// The condition for the rows at some positions, which are a parameter, a column or a query.
    fn at_positions(&self, positions: &str) -> String {
        match self.row_id {
            Some(row_id) => format!("t.{row_id} IN ({positions})"),
            None => format!(
                "({}) IN (SELECT * FROM {} WHERE _rowid_ IN ({positions}))",
                self.own_key("t"),
                self.found()
            ),
        }
    }

    /// Puts a probe's values in a temporary table, and returns the condition for its rows.
    fn probe(
        &self,
        connection: &Connection,
        plan: &LoadPlan,
        wanted: &KeyFilter,
        (number, probe): (usize, &Probe),
    ) -> Result<String> {
        let (table, places) = (format!("temp.wanted{number}"), 1..=probe.columns.len());
        connection.execute_batch(&format!(
            "DROP TABLE IF EXISTS {table}; CREATE TABLE {table} ({})",
            list(places.clone().map(|place| format!("c{place}")))
        ))?;
        let mut insert = connection
            .prepare(&format!("INSERT INTO {table} VALUES ({})", list(places.map(|_| "?"))))?;
        for values in wanted.values(probe) {
            let values = values?;
            let mut bindings = bindings(plan, values.iter().zip(probe.columns.iter().copied()))?;
            for row in 0..values[0].len() {
                bind(&mut insert, 1, &mut bindings, row)?;
                insert.raw_execute()?;
            }
        }
        let columns = list(probe.columns.iter().map(|&used| {
            format!("t.{}{}", plan.quoted(used), describe::collate(plan.column(used)))
        }));
        Ok(format!("({columns}) IN (SELECT * FROM {table})"))
    }
}

/// Gives the rows of a query of a position and these columns, as text, in one batch or more.
fn select<'a>(
    connection: &Connection,
    query: &str,
    columns: impl Iterator<Item = &'a TableColumn> + Clone,
    mut each: impl FnMut(Vec<ArrayRef>, Vec<u64>, Vec<bool>) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let mut statement = connection.prepare(query)?;
    let mut rows = statement.query([])?;
    loop {
        let mut texts: Vec<_> =
            columns.clone().map(|column| (column, StringBuilder::new())).collect();
        let (mut positions, mut unreadable) = (Vec::new(), Vec::new());
        let mut is_full = false;
        while !is_full && let Some(row) = rows.next()? {
            positions.push(row.get::<_, i64>(0)? as u64);
            let mut is_read = true;
            for (place, (wanted, texts)) in texts.iter_mut().enumerate() {
                is_read &= push_text(row.get_ref(place + 1)?, wanted, texts);
            }
            unreadable.push(!is_read);
            let bytes: usize = texts.iter().map(|(_, texts)| texts.values_slice().len()).sum();
            is_full = positions.len() == READ_ROWS || bytes > READ_BYTES;
        }
        let texts = texts.iter_mut().map(|(_, texts)| Arc::new(texts.finish()) as ArrayRef);
        if each(texts.collect(), positions, unreadable)?.is_break() || !is_full {
            return Ok(());
        }
    }
}

impl StoredTable for SqliteTable<'_> {
    fn stored(&self) -> &StoredSchema {
        &self.stored
    }

    fn memo(&mut self) -> Result<SavedMemo> {
        Ok(SavedMemo::Bytes(self.database.memo(&self.name)?.into()))
    }

    fn replaces_columns(&self) -> bool {
        false
    }

    fn new_column(&self, field: &Field) -> Result<TableColumn> {
        Ok(types::new_column(field, self.is_strict))
    }

    fn packing(&mut self, plan: &LoadPlan) -> Result<RowEncoding> {
        self.bystanders.retain(|_| !plan.options.cascade);
        if self.is_view {
            Err(LoadError::Mismatch("it is a view".into()))
        } else {
            Ok(RowEncoding::Edits)
        }
    }

    fn count(&mut self) -> Result<u64> {
        if self.stored.is_empty {
            Ok(0)
        } else {
            Statements::count(&mut &*lock(&self.database.connection), &self.table)
        }
    }

    fn clear(&mut self) -> Result<()> {
        let connection = lock(&self.database.connection);
        if !self.stored.is_empty {
            // A deferred foreign key would be content with whichever new row got the old one's id.
            for referrers in &self.ties {
                if connection
                    .prepare(&format!("SELECT 1 FROM {} t WHERE EXISTS ({referrers})", self.table))?
                    .exists([])?
                {
                    return Err(LoadError::Data("the database refuses to empty it: other rows refer to a column that the input does not have".into()));
                }
            }
            bystanders::protect(&connection, &self.bystanders, true)?;
            connection.execute_batch(&format!("DELETE FROM {}", self.table))?;
            bystanders::protect(&connection, &self.bystanders, false)?;
        }
        Ok(())
    }

    fn fetch(
        &mut self,
        plan: &LoadPlan,
        wanted: &KeyFilter,
        found: &(dyn Fn(RecordBatch) -> Result<()> + Sync),
    ) -> Result<()> {
        let connection = lock(&self.database.connection);
        // Any other value has several spellings, of which an index would find only ours.
        let has_one_spelling = |used: usize| {
            let column = plan.column(used);
            plan.used[used] < plan.kept_columns
                && matches!(
                    (&column.data_type, affinity(&column.declared)),
                    (DataType::Int64, Affinity::Integer) | (DataType::Utf8, Affinity::Text)
                )
        };
        let is_indexable =
            !wanted.null_is_a_value && wanted.columns().into_iter().all(has_one_spelling);
        let probes = wanted.probes.iter().enumerate().filter(|_| is_indexable);
        let conditions = probes
            .map(|probe| self.probe(&connection, plan, wanted, probe))
            .collect::<Result<Vec<_>>>()?;
        let condition = if conditions.is_empty() { "true".into() } else { conditions.join(" OR ") };
        let (table, columns) = (
            &self.table,
            list(plan.stored_columns().map(|column| format!("t.{}", quote(&column.name)))),
        );
        let query = match self.row_id {
            Some(row_id) => format!("SELECT {row_id}, {columns} FROM {table} t WHERE {condition}"),
            None => {
                let (found, key) = (self.found(), self.own_key("t"));
                connection.execute_batch(&format!(
                    "DROP TABLE IF EXISTS {found}; CREATE TABLE {found} AS SELECT {key} FROM {table} t WHERE {condition}"
                ))?;
                format!(
                    "SELECT f._rowid_, {columns} FROM {found} f JOIN {table} t ON ({key}) = ({})",
                    self.own_key("f")
                )
            }
        };
        select(&connection, &query, plan.stored_columns(), |texts, positions, unreadable| {
            found(wanted.filter(&plan.found_in_text(texts, positions, unreadable)?)?)
                .map(ControlFlow::Continue)
        })
    }

    fn start(&mut self, plan: &LoadPlan, updates: Updates, few: Option<RowGroup>) -> Result<()> {
        self.database.is_changed.store(true, Ordering::Relaxed);
        let connection = lock(&self.database.connection);
        bystanders::protect(&connection, &self.bystanders, true)?;
        plan.preparation(&self.table)
            .iter()
            .try_for_each(|statement| connection.execute_batch(statement))?;
        self.deletions = Some(self.delete(&connection, plan, updates.edits.clone())?);
        drop(connection);
        updates
            .edits
            .into_iter()
            .try_for_each(|edits| self.apply(EditKind::Update, plan, &edits?))?;
        for batch in updates.moves {
            self.move_keys(&lock(&self.database.connection), plan, &batch?)?;
        }
        self.append(plan, EncodedRows::Edits(few.unwrap_or_default().batches))
    }

    fn append(&mut self, plan: &LoadPlan, rows: EncodedRows) -> Result<()> {
        let EncodedRows::Edits(batches) = rows else { return Err(foreign_package()) };
        batches.iter().try_for_each(|edits| self.apply(EditKind::Insert, plan, edits))
    }

    fn finish(
        &mut self,
        plan: &LoadPlan,
        _: &Counts,
        stamp: Option<String>,
        memo: Option<Bytes>,
    ) -> Result<()> {
        let (mut deletions, connection) = (self.deletions.take(), &self.database.connection);
        let retry = |(kind, edit)| self.apply(kind, plan, &edit);
        Postponed::retry(&self.postponed, retry, || {
            deletions
                .as_mut()
                .map_or(Ok(false), |deletions| deletions.delete_free(&mut &*lock(connection)))
        })?;
        bystanders::protect(&lock(connection), &self.bystanders, false)?;
        lock(&self.database.deferred).extend(deletions.filter(|deletions| deletions.left > 0));
        memo.map_or(Ok(()), |memo| self.database.save_memo(&self.name, &memo))?;
        if stamp == self.last_stamp {
            Ok(())
        } else {
            self.database.note(None, Some(&self.name), stamp.as_deref())
        }
    }
}
