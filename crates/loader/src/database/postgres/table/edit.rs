//! Edits are copied into a staging table, and applied from there in sets.

use super::super::bystanders::Bystanders;
use super::super::copy;
use super::{PLACE_BITS, PostgresTable, STAGING, StagedEdits};
use crate::database::deletions::{Deletions, Statements};
use crate::database::sql::{list, refused};
use crate::error::{LoadError, Result};
use crate::layout::{moves, whole};
use crate::plan::LoadPlan;
use arrow::array::{ArrayRef, RecordBatch, StringArray, new_null_array};
use arrow::datatypes::DataType;
use postgres::Client;
use siftload_core::flow::lock;
use siftload_core::spool::{MergedSpools, numbers};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

impl PostgresTable<'_> {
    pub(super) fn stage_edits(
        &self,
        client: &mut Client,
        plan: &LoadPlan,
        edits: impl Iterator<Item = Result<RecordBatch>>,
        are_stored: bool,
    ) -> Result<StagedEdits> {
        let (layout, mut staged) = (plan.edits(), StagedEdits::default());
        let own = [
            ("n", "bigint"),
            ("record", "bigint"),
            ("mask", "text"),
            ("part", "oid"),
            ("place", "tid"),
        ];
        let values =
            (0..plan.width()).map(|used| (format!("v{used}"), plan.column(used).declared.as_str()));
        let columns: Vec<_> = own
            .map(|(name, declared)| (name.to_owned(), declared))
            .into_iter()
            .chain(values)
            .collect();
        let batches = edits.map(|edits| {
            let edits = edits?;
            let (rows, deleted) = (edits.num_rows(), layout.deleted(&edits));
            let written: Vec<_> =
                (0..plan.width()).map(|used| layout.written(&edits, used)).collect();
            let masks = StringArray::from_iter_values((0..rows).map(|row| {
                let digits = written.iter().filter(|_| !deleted.value(row));
                digits.map(|written| if written.value(row) { '1' } else { '0' }).collect::<String>()
            }));
            for mask in masks.iter().flatten() {
                match staged.masks.get_mut(mask) {
                    Some(count) => *count += 1,
                    None => drop(staged.masks.insert(mask.into(), 1)),
                }
            }
            let positions = numbers(&edits, layout.place()).iter();
            let [part, place]: [ArrayRef; 2] = match are_stored {
                false => [(); 2].map(|()| new_null_array(&DataType::Utf8, rows)),
                true => [
                    StringArray::from_iter_values(
                        positions.clone().map(|at| &self.partitions[(at >> PLACE_BITS) as usize]),
                    ),
                    StringArray::from_iter_values(
                        positions.map(|&at| format!("({},{})", (at >> 16) as u32, at as u16)),
                    ),
                ]
                .map(|texts| Arc::new(texts) as ArrayRef),
            };
            staged.rows += rows as u64;
            let leading = [
                whole(staged.rows - rows as u64..staged.rows),
                signed(layout.records(&edits)),
                Arc::new(masks),
                part,
                place,
            ];
            Ok(leading.into_iter().chain(edits.columns()[..plan.width()].iter().cloned()).collect())
        });
        copy::stage(client, STAGING, &columns, batches)?;
        Ok(staged)
    }

    /// Deletes and updates, and returns the deletions that have to wait.
    pub(super) fn update(
        &self,
        client: &mut Client,
        plan: &LoadPlan,
        edits: MergedSpools,
    ) -> Result<Option<Deletions<Bystanders>>> {
        let staged = self.stage_edits(client, plan, edits.map(|edits| Ok(edits?)), true)?;
        let (table, at_place) = (self.name.quoted(), "t.ctid = s.place AND t.tableoid = s.part");
        let mut deletions = None;
        if let Some(&left) = staged.masks.get("") {
            let places = temporary_name(client)?;
            client.batch_execute(&format!("CREATE TEMP TABLE {places} ON COMMIT DROP AS SELECT part, place FROM {STAGING} WHERE mask = ''; ANALYZE {places}"))?;
            let waiting = deletions.insert(Deletions {
                name: self.name.table.clone(),
                table: table.clone(),
                statement: format!("DELETE FROM {table} t USING {places} s WHERE {at_place}"),
                rows: format!("{table} t, {places} s WHERE {at_place}"),
                referrers: self.referrers.clone(),
                forget: None,
                left,
                keeps_the_rest: plan.keeps_the_rest(),
                cascades: plan.options.cascade,
                bystanders: self.bystanders.clone(),
            });
            waiting.delete_free(client)?;
        }
        // The edits are in the order of their places, so going straight to each reads pages in turn.
        client.batch_execute("SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL enable_material = off; SET LOCAL jit = off")?;
        let masks = staged.masks.iter().filter(|(mask, _)| mask.contains('1'));
        let is_written =
            |&used: &usize| masks.clone().any(|(mask, _)| mask.as_bytes()[used] == b'1');
        let sets = list((0..plan.width()).filter(is_written).map(|used| {
            let name = plan.quoted(used);
            format!(
                "{name} = CASE WHEN substr(s.mask, {}, 1) = '1' THEN s.v{used} ELSE t.{name} END",
                used + 1
            )
        }));
        let update = format!(
            "UPDATE {table} t SET {sets} FROM {STAGING} s WHERE {at_place} AND strpos(s.mask, '1') > 0"
        );
        self.apply(client, &update, 0..staged.rows, masks.map(|(_, rows)| rows).sum())?;
        client.batch_execute(
            "RESET enable_hashjoin; RESET enable_mergejoin; RESET enable_material",
        )?;
        Ok(deletions)
    }

    pub(super) fn move_keys(
        &self,
        client: &mut Client,
        plan: &LoadPlan,
        mut all: MergedSpools,
    ) -> Result<()> {
        let own = ["n", "record"].map(|name| (name.to_owned(), "bigint"));
        let keys = ["old", "new"].into_iter().flat_map(|age| {
            plan.key
                .iter()
                .map(move |&used| (format!("{age}{used}"), plan.column(used).declared.as_str()))
        });
        let (mut waves, mut rows) = (BTreeMap::<u64, u64>::new(), 0);
        let batches = all.by_ref().map(|batch| {
            let batch = batch?;
            numbers(&batch, moves::WAVE)
                .iter()
                .for_each(|&wave| *waves.entry(wave).or_default() += 1);
            rows += batch.num_rows() as u64;
            let leading = [
                whole(rows - batch.num_rows() as u64..rows),
                signed(numbers(&batch, moves::RECORD)),
            ];
            Ok(leading.into_iter().chain(batch.columns()[moves::KEYS..].iter().cloned()).collect())
        });
        copy::stage(client, STAGING, &own.into_iter().chain(keys).collect::<Vec<_>>(), batches)?;
        client.batch_execute(&format!("CREATE INDEX ON {STAGING} (n); ANALYZE {STAGING}"))?;
        let sets =
            list(plan.key.iter().map(|&used| format!("{} = s.new{used}", plan.quoted(used))));
        let found: Vec<_> =
            plan.key.iter().map(|&used| format!("t.{} = s.old{used}", plan.quoted(used))).collect();
        let update = format!(
            "UPDATE {} t SET {sets} FROM {STAGING} s WHERE {}",
            self.name.quoted(),
            found.join(" AND ")
        );
        let each_wave = |first, count| {
            self.apply(client, &update, first..first + count, count).map(|()| first + count)
        };
        waves.into_values().try_fold(0, each_wave).map(drop)
    }

    /// Runs a statement that ends in a condition, for these rows of the staging table `s`. If the
    /// server refuses, halving finds each row that it refuses.
    pub(super) fn apply(
        &self,
        client: &mut Client,
        statement: &str,
        all: Range<u64>,
        expected: u64,
    ) -> Result<()> {
        let (mut pending, mut done) =
            ((expected > 0).then_some(all).into_iter().collect::<Vec<_>>(), 0);
        // The rows that are refused outlast the staging table in one of their own.
        let mut kept: Option<String> = None;
        while let Some(rows) = pending.pop() {
            let some = format!("{statement} AND s.n >= {} AND s.n < {}", rows.start, rows.end);
            let reason = match client.attempt(&some)? {
                Ok(count) => {
                    done += count;
                    continue;
                }
                Err(reason) => reason,
            };
            let aside = match kept.take() {
                Some(name) => kept.insert(name),
                None => kept.insert(prepare_search(client)?),
            };
            if rows.end - rows.start > 1 {
                let middle = rows.start.midpoint(rows.end);
                pending.extend([middle..rows.end, rows.start..middle]);
            } else {
                let keep = format!(
                    "INSERT INTO {aside} SELECT * FROM {STAGING} WHERE n = {} RETURNING record",
                    rows.start
                );
                let record = client.query_one(&keep, &[])?.get::<_, i64>(0) as u64;
                self.postpone(
                    some.replace(&format!("{STAGING} s"), &format!("{aside} s")),
                    record,
                    reason,
                )?;
                done += 1;
            }
        }
        self.check_count(statement, done, expected)
    }

    pub(super) fn postpone(&self, statement: String, record: u64, reason: String) -> Result<()> {
        lock(&self.postponed).push((statement, record), refused(record, reason))
    }

    pub(super) fn check_count(&self, statement: &str, done: u64, expected: u64) -> Result<()> {
        if done == expected || (self.has_heirs && statement.starts_with("INSERT")) {
            return Ok(());
        }
        Err(LoadError::Data(format!(
            "only {done} of {expected} rows could be written; a trigger, a foreign key or a policy has kept the others"
        )))
    }
}

/// Records as `bigint` holds them.
pub(super) fn signed(records: &[u64]) -> ArrayRef {
    Arc::new(arrow::array::Int64Array::from_iter_values(
        records.iter().map(|&record| record as i64),
    ))
}

/// Indexes the staging table, and returns the name of an empty one like it.
fn prepare_search(client: &mut Client) -> Result<String> {
    let name = temporary_name(client)?;
    client.batch_execute(&format!(
        "CREATE INDEX IF NOT EXISTS siftload_staging_n ON {STAGING} (n); CREATE TEMP TABLE {name} (LIKE {STAGING}, PRIMARY KEY (n)) ON COMMIT DROP"
    ))?;
    Ok(name)
}

fn temporary_name(client: &mut Client) -> Result<String> {
    Ok(client.query_one("SELECT 'pg_temp.siftload_' || md5(random()::text)", &[])?.get(0))
}
