//! One table on a server.

mod edit;

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Mutex;
use std::sync::atomic::Ordering;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Field, Schema};
use bytes::Bytes;
use postgres::Client;
use siftload_core::Quoted;
use siftload_core::flow::lock;

use super::bystanders::Bystanders;
use super::{Postgres, TableName, copy, types};
use crate::database::deletions::{Deletions, Referrer, Statements};
use crate::database::sql::{Postponed, input_type, list, shown_batch};
use crate::error::{LoadError, Result};
use crate::memo::SavedMemo;
use crate::merge::KeyFilter;
use crate::parquet::RowGroup;
use crate::plan::LoadPlan;
use crate::read::Visitor;
use crate::report::Counts;
use crate::table::{
    EncodedRows, RowEncoding, StoredSchema, StoredTable, TableColumn, Updates, foreign_package,
};

const STAGING: &str = "pg_temp.siftload_staging";

/// A position has the number of the partition above these bits, and the page and item below.
const PLACE_BITS: u32 = 48;

pub(super) struct PostgresTable<'s> {
    database: &'s Postgres,
    name: TableName,
    stored: StoredSchema,
    /// What the runs' table says of it, even if it has since been dropped.
    last_stamp: Option<String>,
    /// The ids of the partitions in which rows were found. A plain table is its own only one.
    partitions: Vec<String>,
    /// The foreign keys that its deletions wait for.
    referrers: Vec<Referrer>,
    deletions: Option<Deletions<Bystanders>>,
    bystanders: Bystanders,
    /// A trigger may route new rows to tables that inherit from it, and then none is counted.
    has_heirs: bool,
    /// Each a statement for one row, and the record of that.
    postponed: Mutex<Postponed<(String, u64)>>,
}

/// What has been put in the staging table. Each row there has its number `n`, its `record`, and a
/// `mask` with a digit for each column that it writes.
#[derive(Default)]
struct StagedEdits {
    rows: u64,
    /// The rows with each mask. That of a deletion is empty.
    masks: BTreeMap<String, u64>,
}

impl<'s> PostgresTable<'s> {
    pub fn open(
        database: &'s Postgres,
        name: &str,
        input: &Schema,
        loaded: &[String],
    ) -> Result<Self> {
        let (client, mut stored) = (
            &database.client,
            StoredSchema { enforces_key: true, is_empty: true, ..StoredSchema::default() },
        );
        let name = TableName::find(&mut lock(client), name)?;
        if let Some((id, _)) = &name.found {
            let query = "SELECT attname::text, atttypid, atttypmod, attnotnull, atthasdef OR attidentity <> '',
                    attidentity <> '' OR attgenerated <> ''
                        OR pg_get_serial_sequence(attrelid::regclass::text, attname) IS NOT NULL,
                    (SELECT array_position(conkey, attnum) FROM pg_constraint WHERE conrelid = attrelid AND contype = 'p')
                FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum";
            let (rows, mut key) =
                (lock(client).query(query, &[id])?, BTreeMap::<i32, String>::new());
            for row in rows {
                let table_column = types::column(
                    &database.shared(),
                    row.get(0),
                    row.get(1),
                    row.get(2),
                    input_type(input, row.get(0)),
                )?;
                key.extend(
                    row.get::<_, Option<i32>>(6).map(|place| (place, table_column.name.clone())),
                );
                let (nullable, has_default) = (
                    table_column.nullable && !row.get::<_, bool>(3),
                    table_column.has_default || row.get(4),
                );
                stored.columns.push(TableColumn {
                    nullable,
                    has_default,
                    is_generated: row.get(5),
                    ..table_column
                });
            }
            stored.key = key.into_values().collect();
            stored.is_empty = lock(client)
                .query_opt(&format!("SELECT FROM {} LIMIT 1", name.quoted()), &[])?
                .is_none();
        }
        let (bystanders, referrers);
        (bystanders, stored.references, referrers) =
            Bystanders::find(&mut lock(client), &name, loaded)?;
        let last_stamp = database.latest(&name, "table_name", &name.table)?.flatten();
        stored.stamp = last_stamp.clone().filter(|_| !stored.columns.is_empty());
        let query = "SELECT EXISTS (SELECT FROM pg_class WHERE oid = $1 AND relkind = 'r' AND relhassubclass)";
        let row = lock(client).query_one(query, &[&name.found.as_ref().map(|(id, _)| id)])?;
        Ok(Self {
            database,
            name,
            stored,
            last_stamp,
            partitions: Vec::new(),
            bystanders,
            referrers,
            deletions: None,
            has_heirs: row.get(0),
            postponed: Mutex::new(Postponed::new()),
        })
    }

    /// Moves the sequence of each column that was loaded past its values, where the role may.
    fn advance_sequences(&self, plan: &LoadPlan) -> Result<()> {
        let (client, table) = (&mut *lock(&self.database.client), self.name.quoted());
        let query = "SELECT seqrelid::regclass::text, seqmax FROM pg_sequence
            WHERE seqrelid = pg_get_serial_sequence($1, $2)::regclass AND seqincrement > 0
                AND has_sequence_privilege(seqrelid, 'SELECT') AND has_sequence_privilege(seqrelid, 'UPDATE')";
        for used in (0..plan.inputs.len()).filter(|&used| plan.column(used).is_generated) {
            let Some(found) = client.query_opt(query, &[&table, &plan.column(used).name])? else {
                continue;
            };
            let (sequence, most): (&str, i64) = (found.get(0), found.get(1));
            let advance = format!(
                "SELECT setval($1::text::regclass, least(own, {most})) FROM {sequence}, (SELECT max({})::bigint AS own FROM {table}) t WHERE own >= last_value",
                plan.quoted(used)
            );
            client.execute(&advance, &[&sequence])?;
        }
        Ok(())
    }

    pub fn read(&self, each: &mut Visitor) -> Result<()> {
        if self.name.found.is_none() {
            return Err(LoadError::Table(format!(
                "there is no table {}",
                Quoted(&self.name.table)
            )));
        }
        let (columns, from) = (&self.stored.columns, format!("{} t", self.name.quoted()));
        copy::select(&mut lock(&self.database.client), &[], columns.iter(), &from, |texts| {
            Ok(each(shown_batch(columns, texts)?))
        })
    }
}

impl StoredTable for PostgresTable<'_> {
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
        types::new_column(&self.database.shared(), field)
    }

    fn packing(&mut self, plan: &LoadPlan) -> Result<RowEncoding> {
        if plan.options.cascade {
            self.bystanders = Bystanders::default();
        }
        match &self.name.found {
            Some((_, kind)) if kind != "r" && kind != "p" => Err(LoadError::Mismatch(
                "it is a view or the like, and only a table can be loaded".into(),
            )),
            _ => Ok(RowEncoding::Edits),
        }
    }

    fn count(&mut self) -> Result<u64> {
        if self.stored.is_empty {
            Ok(0)
        } else {
            lock(&self.database.client).count(&self.name.quoted())
        }
    }

    /// Unlike TRUNCATE, this leaves the old rows to those who read until the commit.
    fn clear(&mut self) -> Result<()> {
        let client = &mut *lock(&self.database.client);
        if !self.stored.is_empty {
            self.bystanders.watch(client)?;
            client.batch_execute(&format!("DELETE FROM {}", self.name.quoted()))?;
            self.bystanders.check(client)?;
        }
        Ok(())
    }

    fn fetch(
        &mut self,
        plan: &LoadPlan,
        wanted: &KeyFilter,
        found: &(dyn Fn(RecordBatch) -> Result<()> + Sync),
    ) -> Result<()> {
        let (client, table, partitions) =
            (&mut *lock(&self.database.client), self.name.quoted(), &mut self.partitions);
        let mut select = |client: &mut Client, from: &str| {
            copy::select(
                client,
                &["t.tableoid", "t.ctid"],
                plan.stored_columns(),
                from,
                |mut texts| {
                    let values = texts.split_off(2);
                    let places =
                        texts[0].as_string::<i32>().iter().zip(texts[1].as_string::<i32>());
                    let positions = places
                        .map(|(part, place)| position(partitions, part?, place?))
                        .collect::<Option<Vec<_>>>();
                    let positions =
                        positions.ok_or_else(|| LoadError::Table("a row has no place".into()))?;
                    let unreadable = vec![false; positions.len()];
                    found(wanted.filter(&plan.found_in_text(values, positions, unreadable)?)?)
                        .map(ControlFlow::Continue)
                },
            )
        };
        let is_stored = |used: usize| plan.used[used] < plan.kept_columns;
        if wanted.probes.is_empty()
            || wanted.null_is_a_value
            || !wanted.columns().into_iter().all(is_stored)
        {
            return select(client, &format!("{table} t"));
        }
        for probe in &wanted.probes {
            let columns = probe
                .columns
                .iter()
                .map(|&used| (format!("v{used}"), plan.column(used).declared.as_str()));
            copy::stage(client, STAGING, &columns.collect::<Vec<_>>(), wanted.values(probe))?;
            client.batch_execute(&format!("ANALYZE {STAGING}"))?;
            let columns =
                list(probe.columns.iter().map(|&used| format!("t.{}", plan.quoted(used))));
            select(client, &format!("{table} t WHERE ({columns}) IN (SELECT * FROM {STAGING})"))?;
        }
        Ok(())
    }

    fn start(&mut self, plan: &LoadPlan, updates: Updates, few: Option<RowGroup>) -> Result<()> {
        self.database.is_changed.store(true, Ordering::Relaxed);
        let mut client = lock(&self.database.client);
        if updates.edits.rows() + updates.moves.rows() > 0 {
            self.bystanders.watch(&mut client)?;
        }
        plan.preparation(&self.name.quoted())
            .iter()
            .try_for_each(|statement| client.batch_execute(statement))?;
        if updates.edits.rows() > 0 {
            self.deletions = self.update(&mut client, plan, updates.edits)?;
        }
        if updates.moves.rows() > 0 {
            self.move_keys(&mut client, plan, updates.moves)?;
        }
        drop(client);
        few.map_or(Ok(()), |few| self.append(plan, EncodedRows::Edits(few.batches)))
    }

    fn append(&mut self, plan: &LoadPlan, rows: EncodedRows) -> Result<()> {
        let EncodedRows::Edits(batches) = rows else { return Err(foreign_package()) };
        let client = &mut *lock(&self.database.client);
        let staged = self.stage_edits(client, plan, batches.into_iter().map(Ok), false)?;
        // A column that is not written gets its default.
        staged.masks.iter().try_for_each(|(mask, &count)| {
            let columns = mask.match_indices('1').map(|(used, _)| used);
            let names = Some(list(columns.clone().map(|used| plan.quoted(used))))
                .filter(|names| !names.is_empty());
            let insert = format!(
                "INSERT INTO {} {} SELECT {} FROM {STAGING} s WHERE s.mask = '{mask}'",
                self.name.quoted(),
                names.map(|names| format!("({names})")).unwrap_or_default(),
                list(columns.map(|used| format!("v{used}")))
            );
            self.apply(client, &insert, 0..staged.rows, count)
        })
    }

    fn finish(
        &mut self,
        plan: &LoadPlan,
        _: &Counts,
        stamp: Option<String>,
        memo: Option<Bytes>,
    ) -> Result<()> {
        let mut deletions = self.deletions.take();
        let retry = |(statement, record): (String, u64)| {
            let client = &mut *lock(&self.database.client);
            match client.attempt(&statement)? {
                Ok(count) => self.check_count(&statement, count, 1),
                Err(reason) => self.postpone(statement, record, reason),
            }
        };
        Postponed::retry(&self.postponed, retry, || {
            deletions.as_mut().map_or(Ok(false), |deletions| {
                deletions.delete_free(&mut *lock(&self.database.client))
            })
        })?;
        self.bystanders.check(&mut lock(&self.database.client))?;
        lock(&self.database.deferred).extend(deletions.filter(|deletions| deletions.left > 0));
        self.advance_sequences(plan)?;
        memo.map_or(Ok(()), |memo| self.database.save_memo(&self.name, &memo))?;
        if stamp == self.last_stamp {
            Ok(())
        } else {
            self.database.note(&self.name, None, stamp.as_deref())
        }
    }
}

/// The position of the row at `(page,item)` of a partition.
fn position(partitions: &mut Vec<String>, partition: &str, place: &str) -> Option<u64> {
    let number = partitions.iter().rposition(|known| known == partition).unwrap_or_else(|| {
        partitions.push(partition.into());
        partitions.len() - 1
    });
    let (page, item) = place.trim_matches(['(', ')']).split_once(',')?;
    Some(
        u64::from(u16::try_from(number).ok()?) << PLACE_BITS
            | page.parse::<u64>().ok()? << 16
            | item.parse::<u64>().ok()?,
    )
}
