//! One load, from its first row to its staged table.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt8Array};
use arrow::compute::filter_record_batch;
use arrow::datatypes::Schema;
use arrow::error::ArrowError;
use bytes::Bytes;
use siftload_core::spool::{Spool, numbers};
use siftload_core::{RowError, flow, timing};

use crate::changes::ChangeFile;
use crate::clearing::Clearing;
use crate::database::redo::Redo;
use crate::dates::undoing_error;
use crate::error::{LoadError, Result, mismatch};
use crate::layout::{batch_of, op};
use crate::memo::TableMemo;
use crate::merge::{self, Merge};
use crate::parquet::{RowGroup, RowGroups};
use crate::plan::LoadPlan;
use crate::report::{Counts, Report, SAMPLES};
use crate::share::DoneElsewhere;
use crate::table::{ReadyRows, RowEncoder, RowEncoding, StoredTable, Updates};
use crate::{Address, Gatherer, InputRows, Session};

/// Lines need no large groups, and those of a small one stay in the cache until they are written.
const LINES_BYTES: usize = 512 << 10;

/// A load that is under way. Rows pass its four [stages](Self::stages), or all at once through
/// [`push`](Self::push).
pub struct Load<'s> {
    pub(crate) session: &'s Session,
    pub(crate) plan: LoadPlan,
    pub(crate) gatherer: Gatherer,
    packer: RowEncoder,
    appender: Appender<'s>,
    pub(crate) memo: TableMemo,
    /// For a load that may empty its table, what its deliveries leave of that.
    pub(crate) clearing: Option<Clearing>,
    /// The rows that the table had, once it has been cleared.
    cleared: Option<u64>,
    /// The table of each load that follows it, and the places of their link among what it reports.
    pub(crate) links: Vec<(Address, Vec<usize>)>,
    /// The records that the database has refused in an earlier session, in order.
    pub(crate) refused: Vec<RowError>,
    pub(crate) change_file: Option<ChangeFile>,
    pub(crate) elsewhere: DoneElsewhere,
}

/// The parts of a load, which may work on different rows at once.
pub struct LoadStages<'a, 's> {
    /// [Prepares](LoadPlan::prepare) rows, on any thread, and is needed by the others.
    pub plan: &'a LoadPlan,
    /// Takes those in order.
    pub gatherer: &'a mut Gatherer,
    /// Packs the groups that it gives, on any thread.
    pub packer: &'a RowEncoder,
    /// Takes those in order.
    pub appender: &'a mut Appender<'s>,
}

/// Writes packed groups to the table.
pub struct Appender<'s> {
    table: Box<dyn StoredTable + 's>,
    is_started: bool,
}

/// A load whose effect is known, and is not yet staged.
pub struct ResolvedLoad<'s> {
    pub(crate) load: Load<'s>,
    pub(crate) merge: Merge,
    /// Unless the table has it already.
    pub(crate) memo: Option<Bytes>,
    /// Kept where a database may have to be given them again.
    changes: Option<Spool>,
    needs_stamp: bool,
}

impl Appender<'_> {
    /// Writes the next group.
    ///
    /// # Errors
    ///
    /// Fails if the table cannot be written.
    pub fn append(&mut self, plan: &LoadPlan, rows: ReadyRows) -> Result<()> {
        let _timer = timing::in_order("write");
        self.start(plan, Updates::default(), None)?;
        self.table.append(plan, rows.0)
    }

    fn start(&mut self, plan: &LoadPlan, updates: Updates, few: Option<RowGroup>) -> Result<()> {
        let is_started = std::mem::replace(&mut self.is_started, true);
        if is_started { Ok(()) } else { self.table.start(plan, updates, few) }
    }
}

impl<'s> Load<'s> {
    pub(crate) fn new(
        session: &'s Session,
        mut plan: LoadPlan,
        mut table: Box<dyn StoredTable + 's>,
        memo: TableMemo,
        clearing: Option<Clearing>,
    ) -> Result<Self> {
        // Changes that another pipeline brings are still late or not by the table's own scopes.
        if !plan.options.needs_all_rows() {
            plan.dated_by = plan.used_columns(&memo.scope).unwrap_or_default();
        }
        let packer = RowEncoder(table.packing(&plan)?);
        let waits = plan.merges() || matches!(packer.0, RowEncoding::Edits);
        let gatherer = Gatherer {
            waiting: waits.then(|| session.spool(plan.merges())),
            is_dry: session.is_dry(),
            with_samples: session.context().with_samples,
            groups: if matches!(packer.0, RowEncoding::Lines(_)) {
                RowGroups::of_bytes(LINES_BYTES)
            } else {
                RowGroups::default()
            },
            ..Gatherer::default()
        };
        let appender = Appender { table, is_started: false };
        Ok(Self {
            session,
            change_file: ChangeFile::of(&plan, |name| plan.fills(name))?,
            plan,
            gatherer,
            packer,
            appender,
            memo,
            clearing,
            cleared: None,
            links: Vec::new(),
            refused: Vec::new(),
            elsewhere: DoneElsewhere::default(),
        })
    }

    /// Returns its rules, with every name resolved.
    pub fn plan(&self) -> &LoadPlan {
        &self.plan
    }

    /// What the last load [left](ResolvedLoad::stage) with the table's rows.
    pub fn stamp(&self) -> Option<&str> {
        self.appender.table.stored().stamp.as_deref()
    }

    /// Whether the table has no rows. Another program may have emptied it since it
    /// got its stamp.
    pub fn is_empty(&self) -> bool {
        self.appender.table.stored().is_empty
    }

    /// Whether it empties its table. One that would does not if none of its deliveries is a snapshot in time.
    pub fn clears(&self) -> bool {
        self.plan.options.clears()
    }

    /// The files that it knows to be late before it has seen a row, as a load that replaces does.
    pub fn late_files(&self) -> &[usize] {
        self.clearing.as_ref().map_or(&[], |clearing| &clearing.late)
    }

    /// Says why a file's rows are not all known, so that its delivery deletes nothing as missing.
    pub fn doubt(&mut self, file: usize, reason: impl Into<String>) {
        let schedule = &mut self.plan.schedule;
        let delivery = schedule.number_of(file);
        schedule.deliveries[delivery].doubt.get_or_insert_with(|| reason.into());
    }

    /// Leaves out the rows of some records, as [refusals](ResolvedLoad::refusals) of its own.
    pub fn refuse(&mut self, records: impl IntoIterator<Item = RowError>) {
        self.refused.extend(records);
    }

    /// Whether only its [resolution](Self::resolve) tells which records it takes.
    pub fn decides_late(&self) -> bool {
        self.plan.merges() || !self.refused.is_empty()
    }

    fn drop_refused(&mut self) -> Result<()> {
        let Self { plan, gatherer, refused, .. } = self;
        let Some(waiting) = gatherer.waiting.as_mut().filter(|_| !refused.is_empty()) else {
            return Ok(());
        };
        let (layout, spares) = (plan.changes(), plan.options.delete_missing.is_some());
        rewrite(waiting, |batch| {
            let (mut ops, mut kept) = (layout.ops(&batch).to_vec(), vec![true; batch.num_rows()]);
            for (row, &record) in numbers(&batch, layout.record()).iter().enumerate() {
                if refused.binary_search_by_key(&record, |error| error.row as u64).is_ok() {
                    gatherer.report.counts.rejected += u64::from(op::is_row(ops[row]));
                    (kept[row], ops[row]) = (spares && op::is_row(ops[row]), op::SPARE);
                }
            }
            let mut columns = batch.columns().to_vec();
            columns[layout.op()] = Arc::new(UInt8Array::from(ops));
            Ok(filter_record_batch(&batch_of(columns)?, &kept.into())?)
        })
    }

    /// Returns its stages, which a caller can run on threads of its own.
    pub fn stages(&mut self) -> LoadStages<'_, 's> {
        let Self { plan, gatherer, packer, appender, .. } = self;
        LoadStages { plan, gatherer, packer, appender }
    }

    /// Takes rows through all stages, and returns the errors of those that are wrong in themselves.
    ///
    /// # Errors
    ///
    /// A wrong row is no failure here. It fails if the columns are not those of the load, or if
    /// rows cannot be spilled or written.
    pub fn push(&mut self, rows: &InputRows, first_record: u64) -> Result<Vec<RowError>> {
        let mut prepared = self.plan.prepare(rows)?;
        let mut errors = std::mem::take(&mut prepared.errors);
        errors.iter_mut().for_each(|error| error.row += first_record as usize);
        if let Some(group) = self.gatherer.push(&self.plan, prepared, first_record)? {
            self.appender.append(&self.plan, self.packer.pack(group)?)?;
        }
        Ok(errors)
    }

    /// Takes all the rows of a reader, and works out their effect. Also returns every row that is
    /// refused, in order, each by its number in the input. Staging leaves those out.
    ///
    /// # Errors
    ///
    /// Fails if the table or the input cannot be read, or with [`LoadError::Guard`] if a limit such
    /// as `max-deleted` stops the load.
    pub fn resolve_all(
        mut self,
        batches: impl IntoIterator<Item = Result<RecordBatch, ArrowError>>,
    ) -> Result<(ResolvedLoad<'s>, Vec<RowError>)> {
        let (mut refused, mut first) = (Vec::new(), 0);
        let names = |schema: &Schema| {
            schema.fields().iter().map(|field| field.name().clone()).collect::<Vec<_>>()
        };
        let expected = names(&*self.plan.input_schema()?);
        for batch in batches {
            let rows = InputRows::from(batch?);
            if names(rows.batch.schema_ref()) != expected {
                return mismatch("a batch does not have the columns of the load's schema");
            }
            refused.extend(self.push(&rows, first)?);
            first += rows.batch.num_rows() as u64;
        }
        let resolved = self.resolve()?;
        resolved.refusals().try_for_each(|error| error.map(|error| refused.push(error)))?;
        refused.sort_by_key(|error| error.row);
        Ok((resolved, refused))
    }

    pub(crate) fn table(&self) -> &dyn StoredTable {
        self.appender.table.as_ref()
    }

    pub(crate) fn plan_and_table(&mut self) -> (&LoadPlan, &mut dyn StoredTable) {
        (&self.plan, self.appender.table.as_mut())
    }

    /// Stages an empty file of changes, if it has one, for a run that has nothing to load.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be written.
    pub fn skip(mut self) -> Result<()> {
        self.list_changes(&Merge::default())
    }

    fn list_changes(&mut self, merge: &Merge) -> Result<()> {
        let Some(file) = self.change_file.as_ref().filter(|_| !self.session.is_dry()) else {
            return Ok(());
        };
        file.stage(self.session, (&mut self.plan, self.appender.table.as_mut()), merge)
    }

    /// Takes an effect that was worked out without any input.
    pub(crate) fn resolved_as(self, merge: Merge) -> ResolvedLoad<'s> {
        ResolvedLoad { load: self, merge, memo: None, changes: None, needs_stamp: false }
    }

    /// Gives it changes that were prepared and numbered by an earlier run.
    pub(crate) fn restore(&mut self, changes: Spool) {
        self.gatherer.report.counts.rows = changes.rows() as u64;
        self.gatherer.waiting = Some(changes);
    }

    /// Empties the table now, if the load is to. Tables that refer to each other are emptied with
    /// this, the referring ones first, before any is resolved.
    ///
    /// # Errors
    ///
    /// Fails if the table cannot be written.
    pub fn clear(&mut self) -> Result<()> {
        self.session.resume()?;
        if self.plan.options.clears()
            && self.cleared.is_none()
            && self.session.delegation().is_none()
        {
            self.cleared = Some(self.appender.table.count()?);
            if !self.session.is_dry() {
                self.appender.table.clear()?;
            }
        }
        Ok(())
    }

    /// The same as [`resolve`](Self::resolve) for an input that was cut short, only to learn of its refusals.
    ///
    /// # Errors
    ///
    /// Fails if the table or the input cannot be read, or with [`LoadError::Guard`] if a limit such
    /// as `max-deleted` stops the load.
    pub fn abandon(mut self) -> Result<impl Iterator<Item = Result<RowError>>> {
        (0..self.plan.schedule.file_count()).for_each(|file| self.doubt(file, "it was cut short"));
        Ok(self.resolve()?.refusals())
    }

    /// Ends the input, and works out its effect on the table.
    ///
    /// # Errors
    ///
    /// Fails if the table or the input cannot be read, or with [`LoadError::Guard`] if a limit such
    /// as `max-deleted` stops the load.
    pub fn resolve(mut self) -> Result<ResolvedLoad<'s>> {
        let _timer = timing::in_order("merge");
        self.clear()?;
        self.refused.sort_by_key(|error| error.row);
        self.drop_refused()?;
        let files = std::mem::take(&mut self.gatherer.in_doubt);
        files
            .into_iter()
            .for_each(|file| self.doubt(file, "a rejected record has no key that can be trusted"));
        let (plan, gatherer, memo, session) =
            (&self.plan, &mut self.gatherer, &mut self.memo, self.session);
        let table = self.appender.table.as_mut();
        if let Some(waiting) = gatherer.waiting.as_mut().filter(|_| gatherer.mentions.is_needed) {
            rewrite(waiting, |changes| gatherer.mentions.settle(plan, &changes))?;
        }
        if self.elsewhere.has_new_tombstones {
            memo.write_tombstones(plan, std::mem::take(&mut self.elsewhere.tombstones))?;
        }
        let changes = gatherer.waiting.clone().filter(|_| session.may_redo(&plan.options.to));
        let mut merge = Merge::default();
        if let Some(waiting) = gatherer.waiting.take_if(|_| plan.merges()) {
            // Details leave it to their parent to tell what is late.
            let is_led = plan.options.parent_key.is_some() && !plan.options.needs_all_rows();
            let keeps_dates = self.clearing.is_none()
                && !is_led
                && (plan.options.updates() || !plan.replace_by.is_empty());
            merge = merge::merge(plan, table, waiting, (memo, keeps_dates), session.context())?;
        } else if let Some(waiting) = gatherer.waiting.clone() {
            let inserted = waiting.rows() as u64;
            for changes in waiting.take(SAMPLES) {
                gatherer.count_inserts(plan, &changes?);
            }
            gatherer.report.counts.inserted = inserted;
        }
        self.refused.iter().for_each(|error| merge.fates.withhold(error.row as u64));
        let report = &mut merge.report;
        report.counts += gatherer.report.counts;
        report.samples.append(&mut gatherer.report.samples);
        report.notes.append(&mut gatherer.report.notes);
        for note in self.elsewhere.notes.drain(..) {
            report.notes.extend((!report.notes.contains(&note)).then_some(note));
        }
        if let Some(removed) = self.cleared {
            report.counts += Counts { deleted: removed, removed, ..Counts::default() };
        }
        let Counts { inserted, updated, deleted, .. } = report.counts;
        if let Some((file, gone)) =
            merge.undoing.clone().or(self.elsewhere.undoing.take()).or_else(|| plan.undoing())
            && inserted + updated + deleted > 0
            && session.delegation().is_none()
        {
            return Err(undoing_error(&plan.schedule.file(file).name, &gone));
        }
        let was_empty = table.stored().is_empty || self.cleared.is_some();
        memo.has_rows = !memo.is_empty()
            && (inserted > 0
                || !was_empty
                    && (deleted == 0 || plan.valid_from().is_some() || table.count()? > deleted));
        let memo = std::mem::take(memo).changed()?;
        Ok(ResolvedLoad { load: self, merge, memo, changes, needs_stamp: false })
    }
}

/// Puts each batch of a spool through a change.
pub(crate) fn rewrite(
    spool: &mut Spool,
    mut change: impl FnMut(RecordBatch) -> Result<RecordBatch>,
) -> Result<()> {
    for batch in std::mem::replace(spool, spool.emptied()) {
        spool.push(change(batch?)?)?;
    }
    Ok(())
}

impl ResolvedLoad<'_> {
    /// Returns what the load will have done once it is committed.
    pub fn report(&self) -> &Report {
        &self.merge.report
    }

    /// The rows that are refused for the sake of others, in order, each by its record. Staging
    /// leaves them out.
    pub fn refusals(&self) -> impl Iterator<Item = Result<RowError>> + use<> {
        let mut earlier = self.load.refused.clone().into_iter().peekable();
        let mut of_merge = merge::refusals(self.merge.refusals.clone()).peekable();
        std::iter::from_fn(move || {
            let next = of_merge
                .peek()
                .map_or(usize::MAX, |error| error.as_ref().map_or(0, |error| error.row));
            earlier.next_if(|error| error.row <= next).map(Ok).or_else(|| of_merge.next())
        })
    }

    /// Whether it empties the table for a snapshot that has no row to put there.
    pub fn only_clears(&self) -> bool {
        let counts = self.report().counts;
        let snapshot = self.load.clearing.as_ref().and_then(|clearing| clearing.snapshot);
        snapshot.is_some_and(|snapshot| {
            !self.load.gatherer.with_rows.contains(&snapshot) || counts.rows == counts.rejected
        })
    }

    /// Whether the snapshot for which it empties the table is [in doubt](Load::doubt).
    pub fn is_in_doubt(&self) -> bool {
        let snapshot = self.load.clearing.as_ref().and_then(|clearing| clearing.snapshot);
        snapshot
            .is_some_and(|snapshot| self.load.plan.schedule.deliveries[snapshot].doubt.is_some())
    }

    /// Makes staging write the stamp even if no row changes.
    pub fn needing_stamp(self, needs_stamp: bool) -> Self {
        Self { needs_stamp, ..self }
    }

    /// Makes it part of the session's commit. `stamp` stays with the rows, for the next load.
    ///
    /// # Errors
    ///
    /// Fails if the table cannot be written, or with [`LoadError::Refused`] if a database refuses
    /// rows.
    pub fn stage(mut self, stamp: Option<String>) -> Result<Report> {
        self.load.list_changes(&self.merge)?;
        let Load { session, plan, mut gatherer, packer, mut appender, elsewhere, .. } = self.load;
        let Merge { mut report, updates, inserts, refusals, .. } = self.merge;
        let new_rows = inserts.rows() + gatherer.waiting.as_ref().map_or(0, Spool::rows);
        let is_changed = self.needs_stamp
            || elsewhere.is_changed
            || self.memo.is_some()
            || plan.options.clears()
            || plan.table.len() > plan.kept_columns
            || report.counts.inserted > 0
            || new_rows + updates.edits.rows() + updates.moves.rows() > 0;
        if session.is_dry() || !is_changed {
            return Ok(report);
        }
        if let Some(changes) = self.changes {
            let redo = Redo::new(&plan, changes, refusals.rows(), stamp.clone())?;
            session.keep_for_redo(&plan, redo)?;
        }
        let unmerged = gatherer.waiting.take().into_iter().flatten();
        let unmerged = unmerged.map(|changes| plan.changes().as_inserts(&changes?));
        let (mut edits, groups) =
            (inserts.map(|edits| Ok(edits?)).chain(unmerged), &mut gatherer.groups);
        let mut next_full = || {
            for edits in edits.by_ref() {
                let rows = if matches!(packer.0, RowEncoding::Edits) {
                    edits?
                } else {
                    plan.table_rows(&edits?)?
                };
                if let Some(group) = groups.push(rows)? {
                    return Ok(Some(group));
                }
            }
            Ok::<_, LoadError>(None)
        };
        if let Some(first) = next_full()? {
            appender.start(&plan, updates, None)?;
            let full =
                [Ok(first)].into_iter().chain(std::iter::from_fn(|| next_full().transpose()));
            let append = flow::last(|rows| appender.append(&plan, rows));
            flow::run(
                full,
                rayon::current_num_threads() + 1,
                flow::parallel(|group| packer.pack(group), append),
            )?;
        } else if !appender.is_started {
            appender.start(&plan, updates, gatherer.groups.finish())?;
        }
        if let Some(last) = gatherer.groups.finish() {
            appender.append(&plan, packer.pack(last)?)?;
        }
        appender.table.finish(&plan, &report.counts, stamp, self.memo)?;
        report.counts.guarded = appender.table.guarded();
        Ok(report)
    }
}
