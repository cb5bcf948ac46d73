//! The end of a delivery in one part: deletes what a snapshot lacks, and counts what the delivery
//! has done to each scope, for the guards.

use super::fold::Fold;
use super::guards::{ChangeOrder, ScopeCounts};
use super::index::KeyIndex;
use super::keys::{self, KeyColumn, NONE};
use super::survey::{ScopeSurvey, Snapshot, WHOLE_TABLE};
use crate::collation::Collations;
use crate::error::Result;
use crate::follow::fate;
use crate::plan::LoadPlan;

/// The scopes that the cells of a part lie in. Unless some rule needs them, there are none.
#[derive(Clone, Default)]
pub(super) struct Scopes {
    pub index: KeyIndex,
    /// The survey's number for each, or [`NONE`] if no change lies in it.
    numbers: Vec<u32>,
    /// The snapshots of each, in the order of their deliveries.
    pub snapshots: Vec<(u32, Snapshot)>,
    /// What the delivery in hand has done to each, and those that it has done anything to.
    current: Vec<Option<ScopeCounts>>,
    touched: Vec<u32>,
    /// The same for earlier ones, by the survey's numbers.
    pub tallies: Vec<((u32, ChangeOrder), ScopeCounts)>,
}

impl Scopes {
    pub fn new(
        plan: &LoadPlan,
        survey: &ScopeSurvey,
        values: &[arrow::array::ArrayRef],
    ) -> Result<Self> {
        let cells = values[0].len();
        let (of_cell, numbers) = if !plan.counts_scopes() {
            return Ok(Self::default());
        } else if plan.scope.is_empty() {
            (vec![0; cells], vec![WHOLE_TABLE])
        } else {
            let keys = KeyColumn::of(values, &plan.scope, &Collations::of(plan), false)?;
            let ([of_cell], count) = keys::number([&keys]);
            let mut numbers = Vec::with_capacity(count);
            for (cell, &scope) in of_cell.iter().enumerate() {
                if scope as usize == numbers.len() {
                    numbers.push(survey.number_of(keys.get(cell)).unwrap_or(NONE));
                }
            }
            (of_cell, numbers)
        };
        let known = (0..)
            .zip(&numbers)
            .filter_map(|(own, &number)| Some((own, survey.scopes.get(number as usize)?)));
        let mut snapshots: Vec<(u32, Snapshot)> = known
            .flat_map(|(own, scope)| scope.snapshots.iter().map(move |&snapshot| (own, snapshot)))
            .collect();
        snapshots.sort_by_key(|(_, snapshot)| snapshot.delivery);
        let index = KeyIndex::new(&plan.scope, of_cell, numbers.len());
        Ok(Self {
            index,
            current: vec![None; numbers.len()],
            numbers,
            snapshots,
            ..Self::default()
        })
    }

    /// Counts something in a scope, if it is one.
    #[inline]
    pub fn count(&mut self, scope: u32, count: impl FnOnce(&mut ScopeCounts)) {
        if let Some(tally) = self.current.get_mut(scope as usize) {
            self.touched.extend(tally.is_none().then_some(scope));
            count(tally.get_or_insert_default());
        }
    }

    /// Puts a row into a scope, or with [`NONE`] into none.
    #[inline]
    pub fn set(&mut self, row: usize, scope: u32) {
        let old = self.index.key_of_row(row);
        if old != scope {
            self.count(old, |tally| tally.growth -= 1);
            self.count(scope, |tally| tally.growth += 1);
            self.index.set(row, scope);
        }
    }

    /// Files what has been counted under a step.
    pub fn end(&mut self, step: ChangeOrder) {
        for scope in self.touched.drain(..) {
            let (number, tally) =
                (self.numbers[scope as usize], self.current[scope as usize].take());
            self.tallies
                .extend(tally.filter(|_| number != NONE).map(|tally| ((number, step), tally)));
        }
    }
}

impl Fold<'_> {
    /// Deletes the rows that the delivery in hand has not named, in the scopes that it covers.
    pub fn delete_missing(&mut self) {
        let all = &self.part.scopes.snapshots;
        let first = all.partition_point(|(_, snapshot)| snapshot.delivery < self.delivery);
        let count =
            all[first..].partition_point(|(_, snapshot)| snapshot.delivery == self.delivery);
        for (place, &(scope, snapshot)) in all.iter().enumerate().skip(first).take(count) {
            let (newest, as_of) = (self.part.newest_cell(place), self.delivery().as_of);
            for row in self.scopes.index.rows(scope) {
                if !self.is_missing(row) {
                    continue;
                }
                let is_newer = self.bury_missing(row, newest);
                self.scopes.count(scope, |tally| {
                    tally.missing += 1;
                    tally.newer += u64::from(is_newer);
                });
                self.report_row(fate::DELETED, row, NONE, as_of.or(snapshot.moment));
                self.remove(row, NONE, as_of.or(snapshot.moment));
            }
        }
    }

    /// A row that a replay has yet to reach did not exist at this point.
    pub fn is_missing(&self, row: usize) -> bool {
        let folded = self.rows[row];
        !self.is_named_now(row) && folded.spared_in != self.delivery as u32 && !folded.is_ahead()
    }
}
