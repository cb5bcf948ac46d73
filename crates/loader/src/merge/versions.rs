//! When the versions of a history begin and end: by the clock, or under `valid-from` by the data.

use super::fold::{Fold, FoldedRow};

#[derive(Clone, Copy)]
pub(super) struct ValidityPeriod {
    pub began: i64,
    pub ended: Option<i64>,
}

#[derive(Clone)]
pub(super) struct Versions {
    /// One for each row.
    pub spans: Vec<ValidityPeriod>,
    /// For each key, the row that ended last.
    pub last: Vec<u32>,
}

impl Fold<'_> {
    fn is_dated(&self) -> bool {
        self.plan.options.valid_from.is_some()
    }

    /// The last version of a key that has no current one, and when it ended.
    fn last_version(&self, key: u32) -> Option<(usize, i64)> {
        let versions = self.versions.as_ref()?;
        let row = *versions.last.get(key as usize)? as usize;
        Some((row, versions.spans.get(row)?.ended?))
    }

    /// When a change takes effect, if the data says so.
    pub fn moment_of(&self, change: usize) -> Option<i64> {
        self.part.moment(change).or(self.plan.schedule.delivery_of(self.part.file(change)).as_of)
    }

    /// When a version begins that may not begin before `floor`. A row whose own date is too
    /// early, as that of a product which returns, takes that of its delivery.
    fn beginning(&self, change: usize, floor: i64) -> i64 {
        if !self.is_dated() {
            return self.plan.now.max(floor);
        }
        self.date_from(change, floor).unwrap_or(floor)
    }

    fn date_from(&self, change: usize, floor: i64) -> Option<i64> {
        let as_of = self.plan.schedule.delivery_of(self.part.file(change)).as_of;
        [self.part.moment(change), as_of].into_iter().flatten().find(|&time| time >= floor)
    }

    /// Where the date is not stored, and so orders no rows, whether a change is dated before the
    /// last thing that happened to its key.
    pub fn is_backdated(&self, row: Option<usize>, key: u32, change: usize) -> bool {
        let Some(versions) =
            self.versions.as_ref().filter(|_| self.is_dated() && self.plan.order_by.is_none())
        else {
            return false;
        };
        let floor = match row {
            Some(row) => Some(versions.spans[row].began),
            None if self.delivery().is_complete || self.plan.options.parent_key.is_some() => None,
            None => self.last_version(key).map(|(_, ended)| ended),
        };
        self.part.moment(change).is_some_and(|moment| Some(moment) < floor)
    }

    /// Ends a version at a moment of the data, or else now.
    pub fn close_version(&mut self, row: usize, moment: Option<i64>) {
        let (key, is_dated, now) = (self.key.key_of_row(row), self.is_dated(), self.plan.now);
        let Some(Versions { spans, last }) = &mut self.versions else { return };
        let ValidityPeriod { began, ended } = &mut spans[row];
        // By the clock each version gets a moment of its own, even in one run or after a clock went back.
        let dated = moment.filter(|moment| is_dated && moment >= began);
        let is_backdated = is_dated && moment.is_some();
        *ended = Some(dated.unwrap_or(if is_backdated { *began + 1 } else { now.max(*began + 1) }));
        if let Some(last) = last.get_mut(key as usize) {
            *last = row as u32;
        }
    }

    /// Gives the row that is about to be added its span.
    pub fn begin_version(&mut self, key: u32, change: usize, floor: i64) {
        if self.versions.is_some() {
            let floor = self.last_version(key).map_or(floor, |(_, ended)| ended.max(floor));
            let span = ValidityPeriod { began: self.beginning(change, floor), ended: None };
            self.versions.iter_mut().for_each(|versions| versions.spans.push(span));
        }
    }

    /// Makes the last version of a key current again, if it ended just when a change takes effect.
    /// That happens when the row is in a further part of the snapshot that closed it.
    pub fn reopen_version(&mut self, key: u32, change: usize) -> Option<usize> {
        let (row, ended) = self.last_version(key).filter(|_| self.is_dated())?;
        if self.beginning(change, ended) != ended || self.rows[row].is_succeeded {
            return None;
        }
        self.versions.as_mut()?.spans[row].ended = None;
        self.rows[row].is_live = true;
        self.enter(row);
        Some(row)
    }

    /// The row that a change of tracked values is written to. That is a new version, unless this
    /// one began at the same date and is only corrected.
    pub fn next_version(&mut self, old: usize, change: usize, moves_to: Option<u32>) -> usize {
        let Some(versions) = &self.versions else { return old };
        let began = versions.spans[old].began;
        // A version that began by the clock, after all dates of the data, is not overwritten.
        let moment = self.date_from(change, began).unwrap_or(began + 1);
        if self.is_dated() && moment == began && moves_to.is_none() {
            return old;
        }
        let (key, width) = (moves_to.unwrap_or(self.key.key_of_row(old)), self.plan.width());
        self.remove(old, change as u32, Some(moment));
        let ended = self.versions.as_ref().and_then(|versions| versions.spans[old].ended);
        self.begin_version(key, change, ended.unwrap_or(moment));
        self.cells.extend_from_within(old * width..(old + 1) * width);
        self.rows.push(FoldedRow {
            birth: change as u32,
            is_live: true,
            was_closed: false,
            ..self.rows[old]
        });
        self.rows[old].is_succeeded = true;
        self.rows.len() - 1
    }
}
