//! One pass over the changes, for what no part can tell alone: which scopes each snapshot covers,
//! how new it is in each, and which files are late there.

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::{filter_record_batch, take};
use foldhash::{HashMap, HashSet};
use siftload_core::Quoted;
use siftload_core::spool::{Spool, numbers};

use super::keys::{KeyColumn, NONE};
use crate::collation::Collations;
use crate::error::Result;
use crate::follow::ParentOutcomes;
use crate::layout::{ChangeLayout, file_of, join, op};
use crate::load::rewrite;
use crate::memo::TableMemo;
use crate::order;
use crate::plan::LoadPlan;
use crate::report::Report;
use crate::text::shown;

/// The number of the scope of all rows, which is also that of rows with a null in their scope.
pub(super) const WHOLE_TABLE: u32 = 0;

pub(super) struct ScopeSurvey {
    /// The scopes other than the whole table, by the bytes of their values.
    numbers: HashMap<Vec<u8>, u32>,
    pub scopes: Vec<ScopeFiles>,
    /// The greatest `order-by` values of the snapshots.
    pub newest: Option<ArrayRef>,
    /// For each file, whether the table has had it before.
    pub is_replayed: Vec<bool>,
    /// The first moment at which a dated version may begin.
    pub earliest: i64,
    /// A file, and a later one that has gone.
    pub undoing: Option<(usize, String)>,
}

#[derive(Default)]
pub(super) struct ScopeFiles {
    /// As a message goes on after "its rows".
    pub name: String,
    /// The files that have rows in it.
    pub files: Vec<usize>,
    /// Those that delete what they lack in it.
    pub snapshots: Vec<Snapshot>,
}

#[derive(Clone, Copy)]
pub(super) struct Snapshot {
    pub delivery: usize,
    /// Its place in [`ScopeSurvey::newest`], or [`NONE`].
    pub newest: u32,
    /// The latest `valid-from` that it has.
    pub moment: Option<i64>,
}

impl ScopeSurvey {
    pub fn new(plan: &LoadPlan, changes: &Spool) -> Result<Self> {
        let schedule = &plan.schedule;
        let dates = schedule.deliveries.iter().filter_map(|delivery| delivery.as_of);
        let mut survey = Self {
            numbers: HashMap::default(),
            scopes: vec![ScopeFiles::default()],
            newest: None,
            is_replayed: (0..schedule.file_count()).map(|file| schedule.is_loaded(file)).collect(),
            earliest: dates.min().unwrap_or(i64::MAX),
            undoing: None,
        };
        let is_needed =
            plan.options.delete_missing.is_some() || schedule.is_dated() || plan.moment.is_some();
        let (mut candidates, mut owners, mut spared) = (Vec::new(), Vec::new(), HashSet::default());
        for batch in changes.clone().take_while(|_| is_needed) {
            let batch = batch?;
            let newest = survey.add(plan, &batch, &mut spared)?;
            if let Some(column) = plan.order_by {
                let rows: UInt32Array = newest.iter().map(|&(_, row)| row as u32).collect();
                candidates.push(take(batch.column(column), &rows, None)?);
                owners.extend(newest.into_iter().map(|(owner, _)| owner));
            }
        }
        if !owners.is_empty() {
            let values = join(&candidates)?;
            let order = order::order(&values)?;
            for (candidate, (scope, place)) in owners.into_iter().enumerate() {
                let newest = &mut survey.scopes[scope as usize].snapshots[place].newest;
                if *newest == NONE
                    || order(candidate, *newest as usize).is_some_and(|order| order.is_gt())
                {
                    *newest = candidate as u32;
                }
            }
            survey.newest = Some(values);
        }
        if plan.scope.is_empty() && plan.options.delete_missing.is_some() {
            survey.add_empty_snapshots(plan, &spared);
        }
        Ok(survey)
    }

    /// Returns the row of the batch that is the newest of each snapshot, known by its scope and its
    /// place there. `spared` gets the deliveries that have a rejected record.
    fn add(
        &mut self,
        plan: &LoadPlan,
        batch: &RecordBatch,
        spared: &mut HashSet<usize>,
    ) -> Result<Vec<((u32, usize), usize)>> {
        let (layout, schedule) = (plan.changes(), &plan.schedule);
        let (keys, sequence) = (
            KeyColumn::of(batch.columns(), &plan.dated_by, &Collations::of(plan), false)?,
            numbers(batch, layout.number()),
        );
        let order = plan.order_by.map(|column| order::order(batch.column(column))).transpose()?;
        let moments = plan.moment.map(|_| ChangeLayout::moments(batch));
        let mut newest: HashMap<(u32, usize), usize> = HashMap::default();
        for (row, &asked) in layout.ops(batch).iter().enumerate() {
            let file = file_of(sequence[row]);
            let delivery = schedule.number_of(file);
            let moment = moments.filter(|array| array.is_valid(row)).map(|array| array.value(row));
            self.earliest = self.earliest.min(moment.unwrap_or(i64::MAX));
            if !op::is_row(asked) && asked != op::CLEAR {
                spared.extend((asked == op::SPARE).then_some(delivery));
                continue;
            }
            let number = match keys.find(row) {
                None => WHOLE_TABLE,
                Some(key) => self.numbers.get(key).copied().unwrap_or_else(|| {
                    self.scopes.push(ScopeFiles {
                        name: scope_name(plan, batch, row),
                        ..ScopeFiles::default()
                    });
                    *self.numbers.entry(key.into()).or_insert(self.scopes.len() as u32 - 1)
                }),
            };
            let scope = &mut self.scopes[number as usize];
            let is_snapshot = schedule.deliveries[delivery].is_complete;
            if is_snapshot && (number == WHOLE_TABLE) != plan.scope.is_empty() {
                continue;
            }
            scope.files.extend((scope.files.last() != Some(&file)).then_some(file));
            if is_snapshot && plan.options.delete_missing.is_some() {
                if scope.snapshots.last().is_none_or(|last| last.delivery != delivery) {
                    scope.snapshots.push(Snapshot { delivery, newest: NONE, moment: None });
                }
                let place = scope.snapshots.len() - 1;
                scope.snapshots[place].moment = scope.snapshots[place].moment.max(moment);
                if let Some(order) = &order {
                    let best = newest.entry((number, place)).or_insert(row);
                    *best = if order(row, *best).is_some_and(|order| order.is_gt()) {
                        row
                    } else {
                        *best
                    };
                }
            }
        }
        Ok(newest.into_iter().collect())
    }

    /// A snapshot with no records says that there are none. One with only rejects says nothing.
    fn add_empty_snapshots(&mut self, plan: &LoadPlan, spared: &HashSet<usize>) {
        let (schedule, whole) = (&plan.schedule, &mut self.scopes[WHOLE_TABLE as usize]);
        let known: HashSet<usize> =
            whole.snapshots.iter().map(|snapshot| snapshot.delivery).collect();
        for (delivery, own) in schedule.deliveries.iter().enumerate() {
            if own.is_complete
                && own.doubt.is_none()
                && !known.contains(&delivery)
                && !spared.contains(&delivery)
            {
                whole.snapshots.push(Snapshot { delivery, newest: NONE, moment: None });
                whole.files.extend(schedule.files_of(delivery));
            }
        }
        whole.snapshots.sort_by_key(|snapshot| snapshot.delivery);
        whole.files.sort_unstable();
    }

    /// The number of a scope in which some change lies.
    pub fn number_of(&self, key: Option<&[u8]>) -> Option<u32> {
        key.map_or(Some(WHOLE_TABLE), |key| self.numbers.get(key).copied())
    }

    /// Holds the files against the table's dates, and takes the rows of the late ones out.
    pub fn drop_late(
        &mut self,
        plan: &LoadPlan,
        memo: &mut TableMemo,
        changes: &mut Spool,
        (report, fates): (&mut Report, &mut ParentOutcomes),
    ) -> Result<()> {
        let (schedule, options, layout) = (&plan.schedule, &plan.options, plan.changes());
        let (mut late, mut named) = (HashSet::default(), HashSet::default());
        let mut lost_parts = HashSet::default();
        for (number, scope) in (0..).zip(&mut self.scopes) {
            let verdict =
                memo.dates.admit(&scope.name, scope.files.iter().copied(), schedule, options)?;
            verdict.repeated.iter().for_each(|&file| self.is_replayed[file] = true);
            for (file, note) in verdict.late {
                late.insert((file, number));
                report.notes.extend(note.filter(|_| named.insert(file)));
            }
            self.undoing = self.undoing.take().or(verdict.undoing);
            if let Some((delivery, part)) = verdict.lost_part {
                let (to, scope_name) = (plan.to(), &scope.name);
                report.notes.extend(lost_parts.insert(part.clone()).then(|| {
                    format!("{to}: delete-missing deleted nothing{scope_name}, since the part {part} has gone")
                }));
                scope.snapshots.retain(|snapshot| snapshot.delivery != delivery);
            }
            let applied = scope.files.iter().filter(|&&file| !late.contains(&(file, number)));
            let applied: HashSet<usize> = applied.map(|&file| schedule.number_of(file)).collect();
            scope.snapshots.retain(|snapshot| applied.contains(&snapshot.delivery));
        }
        if options.delete_missing.is_some() {
            memo.scope = plan.scope.iter().map(|&used| plan.column(used).name.clone()).collect();
        }
        if late.is_empty() {
            return Ok(());
        }
        rewrite(changes, |batch| {
            let (keys, ops) = (
                KeyColumn::of(batch.columns(), &plan.dated_by, &Collations::of(plan), false)?,
                layout.ops(&batch),
            );
            let (sequence, records) =
                (numbers(&batch, layout.number()), numbers(&batch, layout.record()));
            let is_kept = |row: usize| {
                let scope = self.number_of(keys.find(row));
                let is_late =
                    scope.is_some_and(|scope| late.contains(&(file_of(sequence[row]), scope)));
                if is_late {
                    report.counts.withhold(op::is_row(ops[row]).into());
                    fates.withhold(records[row]);
                }
                Some(!is_late)
            };
            let kept: BooleanArray = (0..batch.num_rows()).map(is_kept).collect();
            Ok(filter_record_batch(&batch, &kept)?)
        })
    }

    /// Takes back the snapshots that may lack rows by accident, each with a note.
    pub fn spare_doubtful(&mut self, plan: &LoadPlan, notes: &mut Vec<String>) {
        let (to, deliveries) = (plan.to(), &plan.schedule.deliveries);
        for scope in &mut self.scopes {
            scope.snapshots.retain(|snapshot| deliveries[snapshot.delivery].doubt.is_none());
        }
        for delivery in
            deliveries.iter().filter(|delivery| delivery.is_complete && plan.deletes_missing())
        {
            let by =
                delivery.name().filter(|_| deliveries.len() > 1).map(|name| format!(" for {name}"));
            let note = |why| {
                format!(
                    "{to}: delete-missing deleted nothing{}, since {why}",
                    by.unwrap_or_default()
                )
            };
            notes.extend(delivery.doubt.as_ref().map(note));
        }
    }

    /// How many deliveries at the start are folded for their net effect: up to the last that the
    /// table has had. Rows that are only added, or whose keys move, cannot be told from their past.
    pub fn replayed_deliveries(&self, plan: &LoadPlan) -> usize {
        let options = &plan.options;
        let can_replay =
            options.mode.corrects() && !options.update_key_columns && options.old_key.is_empty();
        let last = self.is_replayed.iter().rposition(|&is_replayed| is_replayed && can_replay);
        last.filter(|_| !options.clears()).map_or(0, |file| plan.schedule.number_of(file) + 1)
    }
}

fn scope_name(plan: &LoadPlan, batch: &RecordBatch, row: usize) -> String {
    let cell = |&column: &usize| {
        let value = plan.column(column).collation.apply(&batch.column(column).slice(row, 1));
        let value = shown(&value, 0).unwrap_or_default();
        format!("{} is {:#}", plan.column(column).name, Quoted(&value))
    };
    format!(" where {}", plan.dated_by.iter().map(cell).collect::<Vec<_>>().join(" and "))
}
