//! Works out what a load's changes do to its table, as if they were applied one at a time.
//!
//! The table is asked for the rows that the changes may touch. Those and the changes are folded in
//! memory, whole or in parts that have no bearing on each other. What comes out are exact edits, so
//! a table needs to know none of the rules.

mod absences;
mod events;
mod fold;
mod guards;
mod index;
mod keys;
mod lone;
mod missing;
mod outcome;
mod parents;
mod part;
mod partition;
mod replay;
mod survey;
mod tombstones;
mod versions;
mod wanted;
mod writes;

use std::sync::Mutex;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::DataType;
use siftload_core::flow::{self, lock};
use siftload_core::spool::{MemoryBudget, MergedSpools, Spool, numbers};
use siftload_core::{Reason, RowError};

use self::fold::Fold;
use self::guards::{ChangeOrder, CountsByScope, ScopeCounts};
use self::lone::LoneChanges;
pub(crate) use self::lone::equal;
use self::outcome::MergeOutcome;
pub(crate) use self::part::moments;
use self::part::{MergePartition, PartitionRows};
use self::partition::{MergeSide, Partitioner};
use self::survey::{ScopeSurvey, WHOLE_TABLE};
pub(crate) use self::wanted::KeyFilter;
#[cfg(feature = "sqlite")]
pub(crate) use self::wanted::Probe;
use crate::error::{LoadError, Result};
use crate::fit;
use crate::follow::ParentOutcomes;
use crate::layout::moves;
use crate::memo::TableMemo;
use crate::plan::LoadPlan;
use crate::report::{Counts, Report, SAMPLES, Sample};
use crate::table::{StoredTable, Updates};

/// A part of this size is folded within a core's cache, which is three times as fast as a large one.
const QUICK_PART: usize = 3 << 20;
/// Merging the parts' edits costs more with each, so past this many they grow instead.
const USUAL_PARTS: usize = 64;
const MOST_PARTS: usize = 1 << 14;
/// The bytes that one thread deals into parts at a time.
const LARGEST_DEAL: usize = 8 << 20;

/// What a merge needs besides its rows.
#[derive(Clone)]
pub(crate) struct MergeContext {
    /// The bytes that it may hold.
    pub memory: usize,
    /// The part of them that is for rows which wait.
    pub budget: MemoryBudget,
    /// The moment of a history's changes, in microseconds.
    pub now: i64,
    pub with_samples: bool,
}

#[derive(Default)]
pub(crate) struct Merge {
    pub report: Report,
    pub updates: Updates,
    /// [Edits](crate::layout::EditLayout), in the order of the input.
    pub inserts: MergedSpools,
    pub refusals: MergedSpools,
    pub fates: ParentOutcomes,
    /// By the table's dates, a file that is read again, and a later one that has gone.
    pub undoing: Option<(usize, String)>,
    /// For a file of changes, the filter by which the stored rows were found.
    pub fetched: Option<KeyFilter>,
}

/// The outcomes of the parts so far.
#[derive(Default)]
struct MergeTotals {
    report: Report,
    /// Updates, inserts, moves, refusals, events and tombstones.
    runs: [Vec<Spool>; 6],
    samples: Vec<((u64, u64), Sample)>,
    tallies: CountsByScope,
    fates: ParentOutcomes,
    fatal: Option<RowError>,
    has_new_tombstones: bool,
    fetched: Option<KeyFilter>,
}

impl MergeTotals {
    /// `output` is an empty spool.
    fn add(all: &Mutex<Self>, outcome: MergeOutcome, output: &Spool) -> Result<()> {
        let (tombstones, has_new_tombstones) = outcome.tombstones.unzip();
        let batches = [
            outcome.updates,
            outcome.inserts,
            vec![outcome.moves],
            vec![outcome.refusals],
            outcome.events.iter().cloned().collect(),
            tombstones.into_iter().collect(),
        ];
        let mut runs = [(); 6].map(|()| output.clone());
        for (run, batches) in runs.iter_mut().zip(batches) {
            batches.into_iter().try_for_each(|batch| run.push(batch))?;
            run.flush()?;
        }
        let mut all = lock(all);
        all.report.counts += outcome.counts;
        all.runs.iter_mut().zip(runs).for_each(|(all, run)| all.push(run));
        all.samples.extend(outcome.samples);
        all.tallies.add(outcome.tallies);
        all.fatal = all.fatal.take().into_iter().chain(outcome.fatal).min_by_key(|error| error.row);
        all.has_new_tombstones |= has_new_tombstones == Some(true);
        outcome.events.iter().for_each(|events| all.fates.note(events));
        Ok(())
    }
}

/// Also brings the memo up to date. With `keeps_dates`, late deliveries are left out.
pub(crate) fn merge(
    plan: &LoadPlan,
    table: &mut dyn StoredTable,
    mut changes: Spool,
    (memo, keeps_dates): (&mut TableMemo, bool),
    context: &MergeContext,
) -> Result<Merge> {
    let (mut survey, mut totals) = (ScopeSurvey::new(plan, &changes)?, MergeTotals::default());
    if keeps_dates && plan.schedule.is_dated() {
        survey.drop_late(plan, memo, &mut changes, (&mut totals.report, &mut totals.fates))?;
    }
    survey.spare_doubtful(plan, &mut totals.report.notes);
    let (changes, stored) = unsettled(plan, table, changes, &survey, &mut totals, context)?;
    let mut tombstones = Spool::new(context.budget.clone());
    if !memo.read_tombstones(plan, &mut tombstones)? {
        totals.has_new_tombstones = true;
        totals.report.notes.push(format!(
            "{}: it has forgotten its deletions, which were by another key or order-by",
            plan.to()
        ));
    }

    let (parts, output) = divide(plan, PartitionRows { changes, stored, tombstones }, context)?;
    let (totals, parts) = (Mutex::new(totals), Mutex::new(parts));
    let fold_next = || {
        while let Some(inputs) = { lock(&parts).pop() } {
            let part = MergePartition::read(plan, &survey, inputs)?;
            let outcome = Fold::run(plan, &part, &survey)?.finish(context.with_samples)?;
            drop(part);
            MergeTotals::add(&totals, outcome, &output)?;
        }
        Ok::<_, LoadError>(())
    };
    // One loop for each thread, since a thread that waits within a part must not take up another.
    flow::each(0..rayon::current_num_threads(), |_| fold_next())
        .into_iter()
        .collect::<Result<()>>()?;

    let MergeTotals {
        mut report,
        runs,
        mut samples,
        mut tallies,
        mut fates,
        fatal,
        has_new_tombstones,
        fetched,
    } = std::mem::take(&mut *lock(&totals));
    let [updates, inserts, moved, refusals, events, tombstones] = runs;
    fatal.map_or(Ok(()), |error| Err(LoadError::Row(error.into())))?;
    if plan.counts_scopes()
        && plan.scope.is_empty()
        && !plan.fetches_all()
        && !plan.options.clears()
    {
        tallies.set_stored(WHOLE_TABLE, table.count()?);
    }
    tallies.check(plan, &survey)?;
    if has_new_tombstones {
        memo.write_tombstones(plan, tombstones)?;
    }
    samples.sort_by_key(|(rank, sample)| (sample.change, *rank));
    let kinds = samples.chunk_by(|a, b| a.1.change == b.1.change);
    report.samples = kinds
        .flat_map(|kind| kind.iter().take(SAMPLES))
        .map(|(_, sample)| sample.clone())
        .collect();
    fates.events = events;
    let place = plan.edits().place();
    Ok(Merge {
        report,
        updates: Updates {
            edits: MergedSpools::new(place, updates),
            moves: MergedSpools::new(moves::WAVE, moved),
        },
        inserts: MergedSpools::new(place, inserts),
        refusals: MergedSpools::new(0, refusals),
        fates,
        undoing: survey.undoing,
        fetched,
    })
}

/// The changes and the stored rows that must be folded. The totals get the others.
fn unsettled(
    plan: &LoadPlan,
    table: &mut dyn StoredTable,
    mut changes: Spool,
    survey: &ScopeSurvey,
    totals: &mut MergeTotals,
    context: &MergeContext,
) -> Result<(Spool, Spool)> {
    let empty = changes.emptied();
    let has_rows = (changes.rows() > 0 || plan.deletes_missing())
        && plan.kept_columns > 0
        && !plan.options.clears()
        && !table.stored().is_empty;
    if lone::applies(plan, survey, table, &changes, context)? {
        let wanted = has_rows.then(|| KeyFilter::unsifted(plan, changes.clone()));
        let lone = LoneChanges::new(plan, changes)?;
        let stored = fetch(plan, table, wanted, totals, context, |found| lone.meet(&found))?;
        if let Some(settled) = lone.settle(&empty)? {
            totals.report.counts += Counts {
                inserted: settled.inserts.rows() as u64,
                unchanged: settled.unchanged,
                ..Counts::default()
            };
            let kept = ScopeCounts { growth: settled.unchanged as i64, ..ScopeCounts::default() };
            totals.tallies.add(
                (plan.counts_scopes() && settled.unchanged > 0)
                    .then_some(((WHOLE_TABLE, ChangeOrder::Stored), kept)),
            );
            let [_, inserts, ..] = &mut totals.runs;
            inserts.push(settled.inserts);
            return Ok((settled.folded, stored));
        }
        changes = lone.into_changes(&empty)?;
    }
    let wanted = has_rows.then(|| KeyFilter::new(plan, &changes, context.memory)).transpose()?;
    let stored = fetch(plan, table, wanted, totals, context, |found| {
        relevant_versions(plan, found, survey.earliest)
    })?;
    Ok((changes, stored))
}

/// What `sift` leaves of the wanted rows. With no filter, the table is not asked.
fn fetch(
    plan: &LoadPlan,
    table: &mut dyn StoredTable,
    wanted: Option<KeyFilter>,
    totals: &mut MergeTotals,
    context: &MergeContext,
    sift: impl Fn(RecordBatch) -> Result<RecordBatch> + Sync,
) -> Result<Spool> {
    let stored = Mutex::new(Spool::new(context.budget.clone()));
    if let Some(wanted) = wanted {
        table.fetch(plan, &wanted, &|found| {
            let rows = sift(found)?;
            Ok(lock(&stored).push(rows)?)
        })?;
        totals.fetched = plan.options.changes_to.is_some().then_some(wanted);
    }
    Ok(stored.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner))
}

/// Returns the parts, and an empty spool of the kind that their outcomes should wait in.
fn divide(
    plan: &LoadPlan,
    all: PartitionRows,
    context: &MergeContext,
) -> Result<(Vec<PartitionRows>, Spool)> {
    let PartitionRows { changes, stored, tombstones } = &all;
    let bytes = changes.bytes() + stored.bytes() + tombstones.bytes();
    // A part takes about four times its size while it is folded, and its text must stay below 2 GiB.
    let share = (context.memory / 8 / rayon::current_num_threads()).clamp(1, 256 << 20);
    let count = bytes.div_ceil(QUICK_PART).min(USUAL_PARTS).max(bytes.div_ceil(share));
    let count = count.min(MOST_PARTS).min(changes.rows() + stored.rows() + tombstones.rows());
    let empty =
        || Spool::new(context.budget.clone()).with_blocks_of(context.memory / 8 / count.max(1));
    if count <= 1 {
        return Ok((vec![all], empty()));
    }
    let partitioner = Partitioner::new(plan, changes, stored, count)?;
    let deal = |side, rows| partitioner.deal(side, rows, &empty(), share.min(LARGEST_DEAL));
    let (changes, stored) =
        (deal(MergeSide::Changes, all.changes)?, deal(MergeSide::Stored, all.stored)?);
    let parts = changes.into_iter().zip(stored).zip(deal(MergeSide::Stored, all.tombstones)?);
    let parts =
        parts.map(|((changes, stored), tombstones)| PartitionRows { changes, stored, tombstones });
    Ok((parts.collect(), empty()))
}

/// Of a history it keeps the current versions, and any that ended so late that a dated one could overlap it.
fn relevant_versions(plan: &LoadPlan, found: RecordBatch, earliest: i64) -> Result<RecordBatch> {
    let Some(valid_from) = plan.valid_from() else { return Ok(found) };
    let (current, _) = fit::to_type(found.column(valid_from + 2), &DataType::Boolean, fit::POINT)?;
    let mut wanted = current.as_boolean().clone();
    if plan.options.valid_from.is_some() {
        let ends = part::moments(found.column(valid_from + 1))?;
        let is_wanted =
            |(is_current, ended)| Some(is_current == Some(true) || ended >= Some(earliest));
        wanted = wanted.iter().zip(&ends).map(is_wanted).collect::<BooleanArray>();
    }
    Ok(filter_record_batch(&found, &wanted)?)
}

/// The rows that a merge refused, in order, each by its record.
pub(crate) fn refusals(refusals: MergedSpools) -> impl Iterator<Item = Result<RowError>> {
    refusals.flat_map(|batch| {
        let batch = match batch {
            Ok(batch) => batch,
            Err(error) => return vec![Err(error.into())],
        };
        let text = |column: usize| {
            batch.column(column).as_string::<i32>().iter().map(|text| text.map(String::from))
        };
        let cells = numbers(&batch, 1).iter().zip(text(2)).zip(text(3)).zip(text(4));
        let errors = cells.map(|(((&record, field), value), reason)| {
            let reason = serde_json::from_str::<Reason>(&reason.unwrap_or_default());
            let reason = reason.map_err(std::io::Error::from)?;
            Ok(RowError { field, value, ..RowError::new(record as usize, reason) })
        });
        errors.collect()
    })
}
