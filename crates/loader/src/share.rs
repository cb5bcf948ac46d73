//! Lets other processes do the work of a load. They stage data files, and the load commits those.
//!
//! Rows that are only added go straight into files. Those of a keyed load are first dealt into
//! buckets by their partitions, and each bucket is then merged by one process.

use std::sync::Mutex;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::interleave_record_batch;
use serde::{Deserialize, Serialize};
use siftload_commit::FolderStage;
use siftload_core::RowError;
use siftload_core::flow::lock;
use siftload_core::spool::numbers;

use crate::absent::Mention;
use crate::delivery::Schedule;
use crate::error::{LoadError, Result};
use crate::layout::{batch_of, whole};
use crate::memo::TableMemo;
use crate::parquet::RowGroups;
use crate::report::SAMPLES;
use crate::table::foreign_package;
use crate::{
    Counts, Delivery, InputSchema, Load, LoadOptions, LoadPlan, PreparedRows, Sample, Session,
    SessionOptions,
};

/// All that another process needs to take part in a load.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LoadShare {
    options: LoadOptions,
    deliveries: Vec<Delivery>,
    now: i64,
    /// A dry run has none.
    stage: Option<FolderStage>,
    with_samples: bool,
    /// What the files have mentioned, once all are read.
    mentions: Vec<(usize, Mention)>,
    /// Its rows are [dealt](Load::deal), and [merged](Load::take_dealt) afterwards.
    pub merges: bool,
}

/// What a session has in place of a transaction, if it works for another's.
pub(crate) struct Delegation {
    #[cfg_attr(not(feature = "delta"), expect(dead_code))]
    pub stage: Option<FolderStage>,
    /// It starts the names of its files, which are ordered by it.
    #[cfg_attr(not(feature = "delta"), expect(dead_code))]
    pub label: String,
    /// What its table would have committed, in that table's own words.
    pub changes: Mutex<Vec<u8>>,
}

/// What prepared rows tell their load besides their values.
#[derive(Debug, Serialize, Deserialize)]
pub struct RowTally {
    file: usize,
    mentions: Vec<Mention>,
    given: u64,
    refused: u64,
    in_doubt: bool,
}

/// The records and the changes that come before those of one process.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct ShareStart {
    /// The number of its first record in the whole input.
    pub record: u64,
    /// The changes that others have dealt before it.
    pub change: u64,
}

/// What one process has done for a load.
#[derive(Debug, Serialize, Deserialize)]
pub struct ShareOutcome {
    counts: Counts,
    samples: Vec<Sample>,
    refusals: Vec<RowError>,
    changes: Vec<u8>,
}

/// A [`LoadError`] in a form that can be sent.
#[derive(Debug, Serialize, Deserialize)]
pub struct ShareError {
    message: String,
    row: Option<RowError>,
    is_about_data: bool,
}

impl From<LoadError> for ShareError {
    fn from(error: LoadError) -> Self {
        let (message, is_about_data) = (error.to_string(), error.is_about_data());
        Self {
            message,
            is_about_data,
            row: if let LoadError::Row(row) = error { Some(*row) } else { None },
        }
    }
}

impl From<ShareError> for LoadError {
    fn from(ShareError { message, row, is_about_data }: ShareError) -> Self {
        match row {
            Some(row) => Self::Row(row.into()),
            None if is_about_data => Self::Data(message),
            None => Self::Table(message),
        }
    }
}

impl PreparedRows {
    /// Takes their counts away, for the load that another process holds.
    pub fn take_tally(&mut self) -> RowTally {
        let (given, refused) = (std::mem::take(&mut self.given), std::mem::take(&mut self.refused));
        RowTally {
            file: self.file,
            mentions: std::mem::take(&mut self.mentions),
            given,
            refused,
            in_doubt: self.in_doubt,
        }
    }
}

impl From<RowTally> for PreparedRows {
    fn from(RowTally { file, mentions, given, refused, in_doubt }: RowTally) -> Self {
        let changes = RecordBatch::new_empty(arrow::datatypes::Schema::empty().into());
        Self { changes, file, mentions, given, refused, in_doubt, errors: Vec::new() }
    }
}

impl LoadShare {
    /// Begins a session for it, which takes no lock. Files are ordered by the `task` that writes them.
    ///
    /// # Errors
    ///
    /// Fails as [`Session::begin`] does.
    pub fn begin(&self, task: usize, options: SessionOptions) -> Result<Session> {
        // A task may run twice, even at the same time.
        let attempt =
            std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::process::id());
        let delegation = Delegation {
            stage: self.stage.clone(),
            label: format!("{task:07}-{attempt:016x}-"),
            changes: Mutex::default(),
        };
        let session = Session::begin(&[], &[&self.options.to], options.dry_run(true))?;
        Ok(session.delegated(delegation, self.now, self.with_samples))
    }

    /// Starts its part of the load in that session.
    ///
    /// # Errors
    ///
    /// Fails if the table cannot be read.
    pub fn load<'s>(&self, session: &'s Session, shape: InputSchema) -> Result<Load<'s>> {
        let (table, schedule) = (
            session.table(&self.options, &shape.schema)?,
            Schedule::new(self.deliveries.clone(), true),
        );
        let plan = LoadPlan::new(self.options.clone(), shape, schedule, self.now, table.as_ref())?;
        let mut load = Load::new(session, plan, table, TableMemo::default(), None)?;
        load.gatherer.mentions.all.extend(&self.mentions);
        Ok(load)
    }
}

impl LoadPlan {
    /// Whether a change bears only on rows that agree with it in these columns of the table.
    fn keeps_within(&self, columns: &[usize]) -> bool {
        let (options, is_exact) =
            (&self.options, |place: usize| !self.table[place].data_type.is_floating());
        let is_in_key = |&place: &usize| {
            is_exact(place) && self.used_at(place).is_some_and(|used| self.key.contains(&used))
        };
        let finds_by_key = [&self.input_key, &self.old_key, &self.replace_by]
            .iter()
            .all(|columns| columns.is_empty());
        // Each of these needs the table's memo, or counts or rows from all of it.
        let needs_whole = options.delete_missing.is_some()
            || options.max_updated.is_some()
            || self.order_by.is_some()
            || (self.schedule.is_dated() && !options.clears());
        let is_linked = self.reported.is_some() || options.parent_key.is_some();
        !columns.is_empty()
            && columns.iter().all(is_in_key)
            && finds_by_key
            && !needs_whole
            && !is_linked
    }
}

impl Load<'_> {
    /// Returns what other processes need to do its work, unless it must see all its rows itself.
    ///
    /// # Errors
    ///
    /// Fails if its session does not hold its table.
    pub fn share(&self) -> Result<Option<LoadShare>> {
        let (plan, Some(columns)) = (&self.plan, self.table().partition_columns()) else {
            return Ok(None);
        };
        let can_share = if plan.merges() {
            plan.keeps_within(columns)
        } else {
            self.gatherer.waiting.is_none()
        };
        let Some(folder) = plan.to().path().filter(|_| {
            can_share && plan.options.changes_to.is_none() && plan.schedule.taken().next().is_some()
        }) else {
            return Ok(None);
        };
        Ok(Some(LoadShare {
            options: plan.options.clone(),
            deliveries: plan.schedule.deliveries.clone(),
            now: plan.now,
            stage: (!self.session.is_dry())
                .then(|| self.session.place(folder)?.folder_stage())
                .transpose()?,
            with_samples: self.gatherer.with_samples,
            mentions: self.gatherer.mentions.all.iter().copied().collect(),
            merges: plan.merges(),
        }))
    }

    /// Ends a share that merges, and gives `each` its changes by the buckets of their partitions.
    /// Returns their number.
    ///
    /// # Errors
    ///
    /// Fails if rows cannot be spilled, or if `each` does.
    pub fn deal(
        mut self,
        buckets: usize,
        mut each: impl FnMut(usize, RecordBatch) -> Result<()>,
    ) -> Result<u64> {
        let (waiting, mut groups) = (self.gatherer.waiting.take(), RowGroups::default());
        let columns = self.table().partition_columns().ok_or_else(foreign_package)?;
        for batch in waiting.into_iter().flatten().map(Some).chain([None]) {
            let Some(group) =
                (if let Some(batch) = batch { groups.push(batch?)? } else { groups.finish() })
            else {
                continue;
            };
            let mut rows = vec![Vec::new(); buckets];
            for (number, batch) in group.batches.iter().enumerate() {
                let values: Vec<_> = columns
                    .iter()
                    .filter_map(|&place| Some(batch.column(self.plan.used_at(place)?).clone()))
                    .collect();
                hashes(&values)?.into_iter().enumerate().for_each(|(row, hash)| {
                    rows[(hash % buckets as u64) as usize].push((number, row))
                });
            }
            let batches: Vec<_> = group.batches.iter().collect();
            for (bucket, rows) in rows.iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
                each(bucket, interleave_record_batch(&batches, rows)?)?;
            }
        }
        Ok(self.gatherer.numbered)
    }

    /// Takes changes that have been dealt. They must come in the order of the input.
    ///
    /// # Errors
    ///
    /// Fails if rows cannot be spilled.
    pub fn take_dealt(&mut self, changes: &RecordBatch, start: ShareStart) -> Result<()> {
        let (layout, mut columns) = (self.plan.changes(), changes.columns().to_vec());
        for (column, first) in [(layout.record(), start.record), (layout.number(), start.change)] {
            columns[column] = whole(numbers(changes, column).iter().map(|number| number + first));
        }
        self.gatherer.mentions.add(&self.plan, changes, 0, Vec::new());
        Ok(self.gatherer.waiting.as_mut().ok_or_else(foreign_package)?.push(batch_of(columns)?)?)
    }

    /// Ends a share, and stages its files.
    ///
    /// # Errors
    ///
    /// Fails if the table cannot be read or written.
    pub fn stage_share(self) -> Result<ShareOutcome> {
        let (delegation, resolved) =
            (self.session.delegation().ok_or_else(foreign_package)?, self.resolve()?);
        let (refusals, report) =
            (resolved.refusals().collect::<Result<_>>()?, resolved.stage(None)?);
        Ok(ShareOutcome {
            counts: report.counts,
            samples: report.samples,
            refusals,
            changes: std::mem::take(&mut lock(&delegation.changes)),
        })
    }

    /// Makes what another process has done its own.
    ///
    /// # Errors
    ///
    /// Fails if that has seen another table, or if its files are not there.
    pub fn take_in(
        &mut self,
        ShareOutcome { counts, samples, mut refusals, changes }: ShareOutcome,
    ) -> Result<()> {
        let report = &mut self.gatherer.report;
        report.counts += counts;
        for sample in samples {
            let end = report.samples.partition_point(|other| other.change <= sample.change);
            if report.samples.iter().filter(|other| other.change == sample.change).count() < SAMPLES
            {
                report.samples.insert(end, sample);
            }
        }
        self.refused.append(&mut refusals);
        if !changes.is_empty() {
            self.is_changed_elsewhere |= self.plan_and_table().1.take_in(&changes)?;
        }
        Ok(())
    }
}

/// These are the same in every process.
fn hashes(columns: &[ArrayRef]) -> Result<Vec<u64>> {
    let fields =
        columns.iter().map(|column| arrow::row::SortField::new(column.data_type().clone()));
    let rows = arrow::row::RowConverter::new(fields.collect())?.convert_columns(columns)?;
    Ok(rows.iter().map(|row| twox_hash::XxHash64::oneshot(0, row.data())).collect())
}
