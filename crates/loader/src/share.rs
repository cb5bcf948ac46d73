//! Lets other processes do the work of a load. They stage data files, and the load commits those.
//!
//! Rows that are only added go straight into files. Those of a keyed load are first dealt into
//! buckets by their partitions, and each bucket is then merged by one process.

use std::collections::BTreeSet;
use std::sync::Mutex;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::{filter_record_batch, interleave_record_batch};
use arrow::row::{RowConverter, SortField};
use serde::{Deserialize, Serialize};
use siftload_commit::FolderStage;
use siftload_core::RowError;
use siftload_core::flow::lock;
use siftload_core::spool::{Spool, from_bytes, numbers, to_bytes};

use crate::absent::Mention;
use crate::clearing::Clearing;
use crate::dates::DeliveryDates;
use crate::delivery::Schedule;
use crate::error::{LoadError, Result};
use crate::layout::{batch_of, whole};
use crate::memo::TableMemo;
use crate::parquet::RowGroups;
use crate::report::SAMPLES;
use crate::table::foreign_package;
use crate::{
    Counts, Delivery, FileStatus, InputSchema, Load, LoadOptions, LoadPlan, PreparedRows, Report,
    Sample, Session, SessionOptions,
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
    /// The load has already held its files against the dates, as one does that may empty its table.
    is_admitted: bool,
    /// Once all files are read, what they have mentioned, and those with rejects that have no key.
    mentions: Vec<(usize, Mention)>,
    in_doubt: BTreeSet<usize>,
    /// Its rows are [dealt](Load::deal), and [merged](Load::take_dealt) afterwards.
    pub merges: bool,
}

/// What a session has in place of a transaction, if it works for another's.
pub(crate) struct Delegation {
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
    notes: Vec<String>,
    refusals: Vec<RowError>,
    changes: Vec<u8>,
    undoing: Option<(usize, String)>,
    /// The scopes whose dates it has changed.
    dates: DeliveryDates,
    /// Batches of all those in its bucket.
    tombstones: Vec<Vec<u8>>,
    has_new_tombstones: bool,
}

/// What a load has taken in, and needs when it is resolved.
#[derive(Default)]
pub(crate) struct DoneElsewhere {
    pub is_changed: bool,
    pub notes: Vec<String>,
    pub undoing: Option<(usize, String)>,
    pub tombstones: Vec<Spool>,
    pub has_new_tombstones: bool,
}

/// A [`LoadError`] in a form that can be sent.
#[derive(Debug, Serialize, Deserialize)]
pub struct ShareError {
    message: String,
    row: Option<RowError>,
    /// Its code and its file.
    guard: Option<(String, Option<String>)>,
    is_about_data: bool,
}

/// Those that a merge has.
const GUARDS: [&str; 4] = ["late-snapshot", "later-changes-gone", "max-deleted", "max-updated"];

impl From<LoadError> for ShareError {
    fn from(error: LoadError) -> Self {
        let plain = Self {
            message: error.to_string(),
            row: None,
            guard: None,
            is_about_data: error.is_about_data(),
        };
        match error {
            LoadError::Row(row) => Self { row: Some(*row), ..plain },
            LoadError::Guard { code, file, .. } => {
                Self { guard: Some((code.into(), file)), ..plain }
            }
            _ => plain,
        }
    }
}

impl From<ShareError> for LoadError {
    fn from(ShareError { message, row, guard, is_about_data }: ShareError) -> Self {
        match (
            row,
            guard.and_then(|(code, file)| {
                Some((GUARDS.into_iter().find(|known| *known == code)?, file))
            }),
        ) {
            (Some(row), _) => Self::Row(row.into()),
            (_, Some((code, file))) => Self::Guard { code, file, reason: message },
            _ if is_about_data => Self::Data(message),
            _ => Self::Table(message),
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
        let (mut table, schedule) = (
            session.table(&self.options, &shape.schema)?,
            Schedule::new(self.deliveries.clone(), true),
        );
        let plan = LoadPlan::new(self.options.clone(), shape, schedule, self.now, table.as_ref())?;
        let mut memo =
            if self.merges { TableMemo::read(table.as_mut())?.0 } else { TableMemo::default() };
        if self.options.clears() {
            memo.forget_tombstones();
        }
        let mut load =
            Load::new(session, plan, table, memo, self.is_admitted.then(Clearing::default))?;
        load.gatherer.in_doubt.clone_from(&self.in_doubt);
        load.gatherer.mentions.all.extend(&self.mentions);
        Ok(load)
    }
}

impl LoadPlan {
    /// Whether a change bears only on rows that agree with it in these columns of the table.
    fn keeps_within(&self, columns: &[usize], keeps_dates: bool) -> bool {
        let (options, is_exact) =
            (&self.options, |place: usize| !self.table[place].data_type.is_floating());
        let are_among = |used: &[usize]| {
            columns.iter().all(|&place| {
                is_exact(place) && self.used_at(place).is_some_and(|own| used.contains(&own))
            })
        };
        let finds_by_key = [&self.input_key, &self.old_key, &self.replace_by]
            .iter()
            .all(|columns| columns.is_empty());
        let is_linked = self.reported.is_some() || options.parent_key.is_some();
        // Guards and dates go scope by scope, so each scope must lie within one partition.
        let is_narrow =
            |scope: &[usize]| are_among(scope) && scope.iter().all(|used| self.key.contains(used));
        let is_guarded = options.delete_missing.is_some() || options.max_updated.is_some();
        // Otherwise the dates of one scope may show that a file is replayed in all.
        let knows_files = || {
            self.schedule.taken().all(|file| self.schedule.file(file).status != FileStatus::Unknown)
        };
        !columns.is_empty()
            && are_among(&self.key)
            && finds_by_key
            && !is_linked
            && (!is_guarded || is_narrow(&self.scope))
            && (!keeps_dates || (is_narrow(&self.dated_by) && knows_files()))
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
        let keeps_dates =
            plan.schedule.is_dated() && self.clearing.is_none() && plan.options.updates();
        let can_share = if plan.merges() {
            plan.keeps_within(columns, keeps_dates)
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
            in_doubt: self.gatherer.in_doubt.clone(),
            is_admitted: self.clearing.is_some(),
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

        for batch in waiting.into_iter().flatten().map(Some).chain([None]) {
            let Some(group) =
                (if let Some(batch) = batch { groups.push(batch?)? } else { groups.finish() })
            else {
                continue;
            };
            let mut rows = vec![Vec::new(); buckets];
            for (number, batch) in group.batches.iter().enumerate() {
                self.buckets_of(batch, buckets)?
                    .into_iter()
                    .enumerate()
                    .for_each(|(row, bucket)| rows[bucket].push((number, row)));
            }
            let batches: Vec<_> = group.batches.iter().collect();
            for (bucket, rows) in rows.iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
                each(bucket, interleave_record_batch(&batches, rows)?)?;
            }
        }
        Ok(self.gatherer.numbered)
    }

    /// The bucket of each row of a batch that starts with the used columns. It is the same in every process.
    fn buckets_of(&self, batch: &RecordBatch, buckets: usize) -> Result<Vec<usize>> {
        let places = self.table().partition_columns().ok_or_else(foreign_package)?.iter();
        let columns: Vec<_> = places
            .filter_map(|&place| Some(batch.column(self.plan.used_at(place)?).clone()))
            .collect();
        let fields = columns.iter().map(|column| SortField::new(column.data_type().clone()));
        let rows = RowConverter::new(fields.collect())?.convert_columns(&columns)?;
        Ok(rows
            .iter()
            .map(|row| (twox_hash::XxHash64::oneshot(0, row.data()) % buckets as u64) as usize)
            .collect())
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

    /// Ends a share, and stages its files. One that merges has had this `bucket` of so many.
    ///
    /// # Errors
    ///
    /// Fails if the table cannot be read or written.
    pub fn stage_share(self, (bucket, buckets): (usize, usize)) -> Result<ShareOutcome> {
        let (delegation, before) =
            (self.session.delegation().ok_or_else(foreign_package)?, self.memo.clone());
        let resolved = self.resolve()?;
        let (load, after) =
            (&resolved.load, resolved.memo.as_ref().map_or(Ok(before.clone()), TableMemo::parse)?);
        let (mut all, mut columns) = (load.session.spool(true), load.plan.tombstone_columns());
        after.read_tombstones(&load.plan, &mut all)?;
        columns.push(load.plan.width());
        let own = |batch: Result<RecordBatch, _>| {
            let batch = batch?;
            let is_own: BooleanArray = load
                .buckets_of(&batch, buckets)?
                .into_iter()
                .map(|other| Some(other == bucket))
                .collect();
            Ok(to_bytes(&filter_record_batch(&batch.project(&columns)?, &is_own)?)?)
        };
        let (tombstones, refusals) =
            (all.map(own).collect::<Result<_>>()?, resolved.refusals().collect::<Result<_>>()?);
        let (undoing, Report { counts, samples, notes }) =
            (resolved.merge.undoing.clone(), resolved.stage(None)?);
        Ok(ShareOutcome {
            counts,
            samples,
            notes,
            refusals,
            undoing,
            tombstones,
            changes: std::mem::take(&mut lock(&delegation.changes)),
            dates: after.dates.changes_since(&before.dates),
            has_new_tombstones: after.tombstones != before.tombstones,
        })
    }

    /// Makes what another process has done its own.
    ///
    /// # Errors
    ///
    /// Fails if that has seen another table, or if its files are not there.
    pub fn take_in(&mut self, outcome: ShareOutcome) -> Result<()> {
        let ShareOutcome {
            counts,
            samples,
            notes,
            mut refusals,
            changes,
            undoing,
            dates,
            tombstones,
            has_new_tombstones,
        } = outcome;
        let elsewhere = &mut self.elsewhere;
        elsewhere.notes.extend(notes);
        elsewhere.undoing = elsewhere.undoing.take().or(undoing);
        elsewhere.has_new_tombstones |= has_new_tombstones;
        let spool = elsewhere.tombstones.push_mut(self.session.spool(true));
        tombstones.iter().try_for_each(|bytes| spool.push(from_bytes(&bytes[..])?))?;
        self.memo.dates.apply(dates);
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
            self.elsewhere.is_changed |= self.plan_and_table().1.take_in(&changes)?;
        }
        Ok(())
    }
}
