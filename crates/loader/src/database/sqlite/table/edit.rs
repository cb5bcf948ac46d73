//! Deletes rows in sets, and updates them one at a time.

use super::super::bystanders::Reference;
use super::super::types::Binding;
use super::{EditKind, SqliteTable};
use crate::database::deletions::Deletions;
use crate::database::sql::{list, quote, refused};
use crate::error::{LoadError, Result};
use crate::layout::moves;
use crate::plan::LoadPlan;
use arrow::array::{ArrayRef, RecordBatch};
use rusqlite::{Connection, Statement};
use siftload_core::flow::lock;
use siftload_core::spool::{MergedSpools, numbers};

/// The values in one statement that inserts several rows.
const VALUES_AT_ONCE: usize = 512;

impl SqliteTable<'_> {
    pub(super) fn apply(&self, kind: EditKind, plan: &LoadPlan, edits: &RecordBatch) -> Result<()> {
        let apply = [Self::update, Self::insert][kind as usize];
        apply(self, &lock(&self.database.connection), plan, edits)
    }

    pub(super) fn settle(
        &self,
        outcome: rusqlite::Result<usize>,
        kind: EditKind,
        plan: &LoadPlan,
        edits: &RecordBatch,
        row: usize,
    ) -> Result<()> {
        let record = plan.edits().records(edits)[row];
        changed_one(outcome, record)
            .or_else(|error| lock(&self.postponed).push((kind, edits.slice(row, 1)), error))
    }

    /// Deletes, and returns the deletions that have to wait.
    pub(super) fn delete(
        &self,
        mut connection: &Connection,
        plan: &LoadPlan,
        edits: MergedSpools,
    ) -> Result<Deletions<Vec<Reference>>> {
        let (layout, table, mut left) = (plan.edits(), self.table.clone(), 0);
        let places = format!("temp.{}", quote(&format!("deleted from {}", self.name)));
        connection.execute_batch(&format!(
            "DROP TABLE IF EXISTS {places}; CREATE TABLE {places} (position INTEGER PRIMARY KEY)"
        ))?;
        let mut insert = connection.prepare(&format!("INSERT INTO {places} VALUES (?)"))?;
        for edits in edits {
            let edits = edits?;
            for row in layout.deleted(&edits).set_indices() {
                left += insert.execute([numbers(&edits, layout.place())[row] as i64])? as u64;
            }
        }
        let rows = format!(
            "{table} AS t WHERE {}",
            self.at_positions(&format!("SELECT position FROM {places}"))
        );
        let mut deletions = Deletions {
            name: self.name.clone(),
            statement: format!("DELETE FROM {rows}"),
            rows,
            forget: Some(format!(
                "DELETE FROM {places} AS d WHERE NOT EXISTS (SELECT 1 FROM {table} t WHERE {})",
                self.at_positions("d.position")
            )),
            table,
            referrers: self.referrers.clone(),
            left,
            keeps_the_rest: plan.keeps_the_rest(),
            cascades: plan.options.cascade,
            bystanders: self.bystanders.clone(),
        };
        deletions.delete_free(&mut connection)?;
        Ok(deletions)
    }

    fn update(&self, connection: &Connection, plan: &LoadPlan, edits: &RecordBatch) -> Result<()> {
        let layout = plan.edits();
        let columns: Vec<_> = (0..plan.width())
            .filter(|&used| layout.written(edits, used).count_set_bits() > 0)
            .collect();
        if columns.is_empty() {
            return Ok(());
        }
        let sets = columns.iter().enumerate().map(|(place, &used)| {
            let (name, value, is_written) =
                (plan.quoted(used), 2 + place, 2 + columns.len() + place);
            format!("{name} = CASE WHEN ?{is_written} THEN ?{value} ELSE {name} END")
        });
        let mut update = connection.prepare(&format!(
            "UPDATE {} {} AS t SET {} WHERE {}",
            self.on_conflict,
            self.table,
            list(sets),
            self.at_positions("?1")
        ))?;
        let mut bindings = bindings(plan, columns.iter().map(|&used| (edits.column(used), used)))?;
        let masks: Vec<_> = columns.iter().map(|&used| layout.written(edits, used)).collect();
        for row in (0..edits.num_rows()).filter(|&row| masks.iter().any(|mask| mask.value(row))) {
            update.raw_bind_parameter(1, numbers(edits, layout.place())[row] as i64)?;
            bind(&mut update, 2, &mut bindings, row)?;
            for (place, mask) in masks.iter().enumerate() {
                update.raw_bind_parameter(2 + columns.len() + place, mask.value(row))?;
            }
            self.settle(update.raw_execute(), EditKind::Update, plan, edits, row)?;
        }
        Ok(())
    }

    pub(super) fn move_keys(
        &self,
        connection: &Connection,
        plan: &LoadPlan,
        batch: &RecordBatch,
    ) -> Result<()> {
        let equals = |first: usize| {
            plan.key
                .iter()
                .zip(first..)
                .map(|(&used, place)| format!("{} = ?{place}", plan.quoted(used)))
        };
        let (sets, old) =
            (list(equals(1 + plan.key.len())), equals(1).collect::<Vec<_>>().join(" AND "));
        let mut update = connection.prepare(&format!(
            "UPDATE {} {} SET {sets} WHERE {old}",
            self.on_conflict, self.table
        ))?;
        let mut bindings = bindings(
            plan,
            batch.columns()[moves::KEYS..].iter().zip(plan.key.iter().copied().cycle()),
        )?;
        for (row, &record) in numbers(batch, moves::RECORD).iter().enumerate() {
            bind(&mut update, 1, &mut bindings, row)?;
            changed_one(update.raw_execute(), record)?;
        }
        Ok(())
    }

    /// A column that is not written gets its default.
    fn insert(&self, connection: &Connection, plan: &LoadPlan, edits: &RecordBatch) -> Result<()> {
        let layout = plan.edits();
        let masks: Vec<_> = (0..plan.width()).map(|used| layout.written(edits, used)).collect();
        let rows: Vec<_> = (0..edits.num_rows()).collect();
        for rows in rows.chunk_by(|&a, &b| masks.iter().all(|mask| mask.value(a) == mask.value(b)))
        {
            let columns = (0..plan.width()).filter(|&used| masks[used].value(rows[0]));
            let (names, places) = (
                list(columns.clone().map(|used| plan.quoted(used))),
                list(columns.clone().map(|_| "?")),
            );
            let statement = |rows: usize| {
                let values = match names.is_empty() {
                    true => "DEFAULT VALUES".into(),
                    false => format!(
                        "({names}) VALUES {}",
                        list((0..rows).map(|_| format!("({places})")))
                    ),
                };
                connection.prepare_cached(&format!(
                    "INSERT {} INTO {} {values}",
                    self.on_conflict, self.table
                ))
            };
            let mut bindings = bindings(plan, columns.map(|used| (edits.column(used), used)))?;
            let (width, mut rows) = (bindings.len(), rows);
            // A table that this load has made has no rule that could refuse one row among several.
            let together = VALUES_AT_ONCE
                .checked_div(width)
                .filter(|&count| plan.kept_columns == 0 && (2..=rows.len()).contains(&count));
            if let Some(count) = together {
                let mut insert = statement(count)?;
                while let Some(several) = rows.split_off(..count) {
                    for (place, &row) in several.iter().enumerate() {
                        bind(&mut insert, 1 + place * width, &mut bindings, row)?;
                    }
                    insert.raw_execute()?;
                }
            }
            let mut insert = statement(1)?;
            for &row in rows {
                bind(&mut insert, 1, &mut bindings, row)?;
                self.settle(insert.raw_execute(), EditKind::Insert, plan, edits, row)?;
            }
        }
        Ok(())
    }
}

pub(super) fn bindings<'a>(
    plan: &LoadPlan,
    columns: impl Iterator<Item = (&'a ArrayRef, usize)>,
) -> Result<Vec<Binding<'a>>> {
    columns.map(|(values, used)| Binding::new(values, plan.column(used))).collect()
}

pub(super) fn bind(
    statement: &mut Statement,
    first: usize,
    bindings: &mut [Binding],
    row: usize,
) -> Result<()> {
    (first..).zip(bindings).try_for_each(|(place, binding)| {
        Ok(statement.raw_bind_parameter(place, binding.get(row)?)?)
    })
}

fn changed_one(outcome: rusqlite::Result<usize>, record: u64) -> Result<()> {
    match outcome.map_err(LoadError::from) {
        Ok(1) => Ok(()),
        Ok(_) => Err(refused(
            record,
            "a trigger, a foreign key or a conflict clause has kept it from its row",
        )),
        Err(LoadError::Data(reason)) => Err(refused(record, reason)),
        Err(other) => Err(other),
    }
}
