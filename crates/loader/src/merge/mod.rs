//! Works out what a load's changes do to its table, as if they were applied one at a time.
//!
//! The table is asked for the rows that the changes may touch. Those and the changes are folded in
//! memory, whole or in parts that have no bearing on each other. What comes out are exact edits, so
//! a table needs to know none of the rules.

mod fold;
mod index;
mod keys;
mod outcome;
mod part;
mod partition;
mod wanted;

use std::sync::Mutex;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::DataType;
use rayon::prelude::*;
use siftload_core::flow::lock;
use siftload_core::spool::{Budget, Merged, Spool, numbers};
use siftload_core::{Quoted, RowError};

use self::fold::Fold;
use self::keys::Keys;
use self::outcome::{Scope, Scopes};
use self::part::Part;
use self::partition::{Partitioner, Side};
#[cfg(feature = "sqlite")]
pub(crate) use self::wanted::Probe;
pub(crate) use self::wanted::Wanted;
use crate::design::Design;
use crate::error::{LoadError, Result};
use crate::layout::{moves, op};
use crate::report::{Report, SAMPLES, Sample};
use crate::table::{Table, Updates};
use crate::text::shown;
use crate::{DeleteMissing, fit};

/// A part of this size is folded within a core's cache, which is three times as fast as a large one.
const QUICK_PART: usize = 3 << 20;
/// Merging the parts' edits costs more with each, so past this many they grow instead.
const USUAL_PARTS: usize = 64;
const MOST_PARTS: usize = 1 << 14;
/// The bytes that are dealt into parts at a time.
const LARGEST_DEAL: usize = 16 << 20;

/// What a merge needs besides its rows.
#[derive(Clone)]
pub(crate) struct Means {
    /// The bytes that it may hold.
    pub memory: usize,
    /// The part of them that is for rows which wait.
    pub budget: Budget,
    /// The moment of a history's changes, in microseconds.
    pub now: i64,
    pub with_samples: bool,
}

pub(crate) struct Merge {
    pub report: Report,
    pub updates: Updates,
    /// [Edits](crate::layout::Edits), in the order of the input.
    pub inserts: Merged,
    pub refusals: Merged,
}

/// The outcomes of the parts so far.
#[derive(Default)]
struct Totals {
    report: Report,
    /// Updates, inserts, moves and refusals.
    runs: [Vec<Spool>; 4],
    samples: Vec<((u64, u64), Sample)>,
    scopes: foldhash::HashMap<Vec<u8>, (u64, u64)>,
}

/// With `may_delete` false, no row counts as missing.
pub(crate) fn merge(
    design: &Design,
    table: &mut dyn Table,
    changes: Spool,
    may_delete: bool,
    means: &Means,
) -> Result<Merge> {
    let stored = fetch(design, table, &changes, means)?;
    let missing = design.options.delete_missing.as_ref().filter(|_| may_delete);
    let mut scopes = missing.map(|_| scopes(design, &changes)).transpose()?;

    let bytes = changes.bytes() + stored.bytes();
    // A part takes about four times its size while it is folded, and its text must stay below 2 GiB.
    let share = (means.memory / 8 / rayon::current_num_threads()).clamp(1, 256 << 20);
    let count = bytes.div_ceil(QUICK_PART).min(USUAL_PARTS).max(bytes.div_ceil(share));
    let count = count.min(MOST_PARTS).min(changes.rows() + stored.rows());
    let one_of_many =
        || Spool::new(means.budget.clone()).with_blocks_of(means.memory / 8 / count.max(1));
    let parts = if count <= 1 {
        vec![(changes, stored)]
    } else {
        let share = share.min(LARGEST_DEAL);
        let partitioner = Partitioner::new(design, &changes, &stored, count)?;
        let changes = partitioner.deal(Side::Changes, changes, &one_of_many(), share)?;
        changes
            .into_iter()
            .zip(partitioner.deal(Side::Stored, stored, &one_of_many(), share)?)
            .collect()
    };

    let (totals, output, parts) = (Mutex::new(Totals::default()), one_of_many(), Mutex::new(parts));
    let fold_next = || {
        while let Some((changes, stored)) = { lock(&parts).pop() } {
            let part = Part::read(design, changes, stored)?;
            let mut fold = Fold::run(design, &part, means.now)?;
            let counted = scopes.as_ref().map(|scopes| fold.delete_missing(scopes)).transpose()?;
            let outcome = fold.finish(means.with_samples)?;
            drop(part);
            let batches =
                [outcome.updates, outcome.inserts, vec![outcome.moves], vec![outcome.refusals]];
            let mut runs = [(); 4].map(|()| output.clone());
            for (run, batches) in runs.iter_mut().zip(batches) {
                batches.into_iter().try_for_each(|batch| run.push(batch))?;
                run.flush()?;
            }
            let mut totals = lock(&totals);
            totals.report.counts += outcome.counts;
            totals.runs.iter_mut().zip(runs).for_each(|(all, run)| all.push(run));
            totals.samples.extend(outcome.samples);
            for (scope, (rows, missing)) in counted.into_iter().flatten() {
                let total = totals.scopes.entry(scope).or_default();
                *total = (total.0 + rows, total.1 + missing);
            }
        }
        Ok::<_, LoadError>(())
    };
    // One loop for each thread, since a thread that waits within a part must not take up another.
    (0..rayon::current_num_threads()).into_par_iter().try_for_each(|_| fold_next())?;

    let Totals {
        mut report,
        runs: [updates, inserts, moved, refusals],
        mut samples,
        scopes: counted,
    } = std::mem::take(&mut *lock(&totals));
    if let Some((missing, scopes)) = missing.zip(scopes.as_mut()) {
        for (scope, counts) in counted {
            scopes.entry(scope).and_modify(|scope| (scope.rows, scope.missing) = counts);
        }
        check_missing(missing, scopes)?;
    }
    samples.sort_by_key(|(rank, sample)| (sample.change, *rank));
    let kinds = samples.chunk_by(|a, b| a.1.change == b.1.change);
    report.samples =
        kinds.flat_map(|kind| kind.iter().take(SAMPLES)).map(|(_, own)| own.clone()).collect();
    let place = design.edits().place();
    Ok(Merge {
        report,
        updates: Updates {
            edits: Merged::new(place, updates),
            moves: Merged::new(moves::WAVE, moved),
        },
        inserts: Merged::new(place, inserts),
        refusals: Merged::new(0, refusals),
    })
}

fn fetch(design: &Design, table: &mut dyn Table, changes: &Spool, means: &Means) -> Result<Spool> {
    let stored = Mutex::new(Spool::new(means.budget.clone()));
    if design.kept_columns > 0 && !design.options.clears() && !table.stored().is_empty {
        let keep = |mut found: RecordBatch| {
            if let Some(valid_from) = design.valid_from() {
                let (current, _) =
                    fit::to_type(found.column(valid_from + 2), &DataType::Boolean, fit::POINT)?;
                found = filter_record_batch(&found, current.as_boolean())?;
            }
            Ok(lock(&stored).push(found)?)
        };
        table.fetch(design, &Wanted::new(design, changes, means.memory)?, &keep)?;
    }
    Ok(stored.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner))
}

/// The scopes that the input has rows in. Without columns for them, the table is one.
fn scopes(design: &Design, changes: &Spool) -> Result<Scopes> {
    let mut scopes = Scopes::default();
    if design.scope.is_empty() {
        scopes.insert(Vec::new(), Scope::default());
        return Ok(scopes);
    }
    for batch in changes.clone() {
        let batch = batch?;
        let (keys, ops) = (Keys::of(&batch, &design.scope, false)?, design.changes().ops(&batch));
        for row in (0..keys.len()).filter(|&row| ops[row] != op::SPARE) {
            if let Some(key) = keys.get(row).filter(|key| !scopes.contains_key(*key)) {
                let cell = |&column: &usize| {
                    let value = shown(batch.column(column), row).unwrap_or_default();
                    format!("{} is {}", design.column(column).name, Quoted(&value))
                };
                let name = format!(
                    " where {}",
                    Vec::from_iter(design.scope.iter().map(cell)).join(" and ")
                );
                scopes.insert(key.into(), Scope { name, ..Scope::default() });
            }
        }
    }
    Ok(scopes)
}

fn check_missing(DeleteMissing { max, .. }: &DeleteMissing, scopes: &Scopes) -> Result<()> {
    let past = scopes.values().filter(|scope| max.is_passed(scope.missing, scope.rows));
    past.min_by_key(|scope| &scope.name).map_or(Ok(()), |Scope { name, rows, missing }| {
        Err(LoadError::Data(format!(
            r#"{missing} of its {rows} rows{name} are not in the input, which is past max-deleted="{max}"; if the input is complete, raise that"#
        )))
    })
}

/// The rows that a merge refused, in order, each by its record.
pub(crate) fn refusals(refusals: Merged) -> impl Iterator<Item = Result<RowError>> {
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
            Ok(RowError {
                field,
                value,
                ..RowError::new(record as usize, reason.unwrap_or_default())
            })
        });
        errors.collect()
    })
}
