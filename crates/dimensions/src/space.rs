//! One counter of ids for several dimensions.

use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use foldhash::HashSet;
use siftload_core::flow::lock;

use crate::history::History;
use crate::{DimensionError, Journal};

const HEADING: &str = "siftload next id, version 1";

/// Its clones share the counter. Ids are the same in every run only if they are taken in one order.
#[derive(Debug, Clone)]
pub struct IdSpace(Arc<Mutex<Counter>>);

#[derive(Debug)]
struct Counter {
    range: RangeInclusive<i64>,
    next: i64,
    saved: i64,
    declared: HashSet<i64>,
}

impl IdSpace {
    /// Gives out the ids of a range, less those that are declared in any of the dimensions.
    pub fn new(range: RangeInclusive<i64>, declared: impl IntoIterator<Item = i64>) -> Self {
        let declared = declared.into_iter().filter(|id| range.contains(id)).collect();
        Self(Arc::new(Mutex::new(Counter {
            next: *range.start(),
            saved: *range.start(),
            range,
            declared,
        })))
    }

    /// Goes on from what [`to_save`](Self::to_save) gave in an earlier run.
    pub fn resume(&self, saved: &str) -> Result<(), DimensionError> {
        let next = saved
            .trim_start_matches('\u{feff}')
            .strip_prefix(HEADING)
            .and_then(|rest| rest.trim().parse::<i64>().ok());
        let next = next.ok_or_else(|| DimensionError::State {
            line: 1,
            reason: format!("it is not `{HEADING}` and a number"),
        })?;
        let mut counter = lock(&self.0);
        // After a change of the range, the journals say which of its ids are used.
        if counter.range.contains(&next.saturating_sub(1)) {
            (counter.next, counter.saved) = (counter.next.max(next), next);
        }
        Ok(())
    }

    /// Steps past the ids in a dimension's journal. All must be seen before any is opened.
    pub fn step_past(&self, journal: &Journal) -> Result<(), DimensionError> {
        let (history, mut counter) = (History::read(journal)?, lock(&self.0));
        let last = history
            .known
            .iter()
            .map(|known| known.id)
            .filter(|id| counter.range.contains(id))
            .max();
        counter.next = counter.next.max(last.map_or(i64::MIN, |last| last.saturating_add(1)));
        Ok(())
    }

    /// The counter as text, if it has moved.
    pub fn to_save(&self) -> Option<String> {
        let counter = lock(&self.0);
        (counter.next != counter.saved).then(|| format!("{HEADING}\n{}\n", counter.next))
    }

    pub(crate) fn take(&self) -> Option<i64> {
        let mut counter = lock(&self.0);
        let id = (counter.next..=*counter.range.end()).find(|id| !counter.declared.contains(id))?;
        counter.next = id.checked_add(1)?;
        Some(id)
    }
}
