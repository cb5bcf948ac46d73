//! The ordered stage of a load, which numbers prepared rows and decides where they wait.

use std::collections::BTreeSet;

use arrow::array::RecordBatch;
use siftload_core::spool::{Spool, numbers};

use crate::PreparedRows;
use crate::absent::Mentions;
use crate::error::Result;
use crate::layout::{batch_of, first_number, whole};
use crate::parquet::{RowGroup, RowGroups};
use crate::plan::LoadPlan;
use crate::report::{Change, Counts, Report, SAMPLES, Sample, SampleCell};
use crate::text::shown;

/// Gathers prepared rows: into groups where they can be written as they come, and else for later.
#[derive(Default)]
pub struct Gatherer {
    /// None if the rows are written as they come.
    pub(crate) waiting: Option<Spool>,
    pub(crate) groups: RowGroups,
    pub(crate) is_dry: bool,
    pub(crate) with_samples: bool,
    pub(crate) report: Report,
    /// The files with a rejected record whose key is not known.
    pub(crate) in_doubt: BTreeSet<usize>,
    /// The deliveries that have given a row which is not wrong in itself.
    pub(crate) with_rows: BTreeSet<usize>,
    pub(crate) mentions: Mentions,
    pub(crate) numbered: u64,
}

impl Gatherer {
    /// `first_record` is the number in the whole input of the record that the rows call 0. Files
    /// must come in the order of their numbers.
    ///
    /// # Errors
    ///
    /// Fails if rows cannot be spilled to the temporary folder, or if the session is cancelled.
    pub fn push(
        &mut self,
        plan: &LoadPlan,
        rows: PreparedRows,
        first_record: u64,
    ) -> Result<Option<RowGroup>> {
        let (layout, count) = (plan.changes(), rows.changes.num_rows() as u64);
        self.report.counts +=
            Counts { rows: rows.given, rejected: rows.refused, ..Counts::default() };
        self.in_doubt.extend(rows.in_doubt.then_some(rows.file));
        self.with_rows
            .extend((rows.given > rows.refused).then(|| plan.schedule.number_of(rows.file)));
        self.mentions.add(plan, &rows.changes, rows.file, rows.mentions);
        if count == 0 {
            return Ok(None);
        }
        let Some(waiting) = &mut self.waiting else {
            self.count_inserts(plan, &rows.changes);
            return if self.is_dry {
                Ok(None)
            } else {
                Ok(self.groups.push(plan.table_rows(&rows.changes)?)?)
            };
        };
        let records = numbers(&rows.changes, layout.record());
        let mut columns = rows.changes.columns().to_vec();
        let first = first_number(rows.file) + self.numbered;
        columns[layout.record()] = whole(records.iter().map(|record| record + first_record));
        columns[layout.number()] = whole(first..first + count);
        self.numbered += count;
        waiting.push(batch_of(columns)?)?;
        Ok(None)
    }

    /// Accounts for changes that are simply added to the table.
    pub(crate) fn count_inserts(&mut self, plan: &LoadPlan, changes: &RecordBatch) {
        self.report.counts.inserted += changes.num_rows() as u64;
        let wanted = if self.with_samples { SAMPLES - self.report.samples.len() } else { 0 };
        for row in 0..changes.num_rows().min(wanted) {
            let cell = |column| SampleCell {
                column: plan.column(column).name.clone(),
                old: None,
                new: shown(changes.column(column), row),
            };
            let cells = (0..plan.inputs.len()).map(cell).collect();
            self.report.samples.push(Sample { change: Change::Insert, cells });
        }
    }
}
