//! One counter of ids for several dimensions.

use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use foldhash::HashSet;
use siftload_core::Quoted;
use siftload_core::flow::lock;

use crate::history::IdHistory;
use crate::{Dimension, DimensionError, Journal};

const HEADING: &str = "siftload next id, version 1";
const IMPORTS: &str = "with imported ids";

/// Its clones share the counter. Ids are the same in every run only if they are taken in one order.
#[derive(Debug, Clone)]
pub struct IdSpace(Arc<Mutex<Counter>>);

#[derive(Debug)]
struct Counter {
    range: RangeInclusive<i64>,
    next: i64,
    /// Some of the declared ids are those that another program gave out.
    imports: bool,
    saved: (i64, bool),
    declared: HashSet<i64>,
}

impl IdSpace {
    /// Gives out the ids of a range, less those that are declared in any of the dimensions.
    pub fn new(
        range: RangeInclusive<i64>,
        declared: impl IntoIterator<Item = i64>,
        imports: bool,
    ) -> Self {
        let declared = declared.into_iter().filter(|id| range.contains(id)).collect();
        Self(Arc::new(Mutex::new(Counter {
            next: *range.start(),
            imports,
            saved: (*range.start(), false),
            range,
            declared,
        })))
    }

    /// Goes on from what [`to_save`](Self::to_save) gave in an earlier run. Returns whether that
    /// had imported ids.
    ///
    /// # Errors
    ///
    /// Fails if what was saved is damaged, or its ids do not fit the range.
    pub fn resume(&self, saved: &str) -> Result<bool, DimensionError> {
        let (imported, saved) =
            (saved.trim_end().ends_with(IMPORTS), saved.trim_end().trim_end_matches(IMPORTS));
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
            counter.next = counter.next.max(next);
        }
        counter.saved = (counter.next, imported);
        Ok(imported)
    }

    /// Steps past the ids in a dimension's journal. All must be seen before any is opened.
    ///
    /// # Errors
    ///
    /// Fails if what was saved is damaged, or its ids do not fit the range.
    pub fn step_past(&self, journal: &Journal, declared: &Dimension) -> Result<(), DimensionError> {
        let (history, mut counter) = (IdHistory::read(journal)?, lock(&self.0));
        let declared_ids: HashSet<_> = declared.ids().iter().copied().collect();
        if let Some(known) = history
            .known
            .iter()
            .find(|known| counter.declared.contains(&known.id) && !declared_ids.contains(&known.id))
        {
            let (id, name, dimension) = (known.id, Quoted(&known.name), &declared.options().name);
            return Err(DimensionError::Refused(format!(
                "the id {id} was generated for {name} in {dimension}, and is now declared in another dimension"
            )));
        }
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
        let imports = if counter.imports { format!("{IMPORTS}\n") } else { String::new() };
        ((counter.next, counter.imports) != counter.saved)
            .then(|| format!("{HEADING}\n{}\n{imports}", counter.next))
    }

    pub(crate) fn take(&self) -> Option<i64> {
        let mut counter = lock(&self.0);
        let id = (counter.next..=*counter.range.end()).find(|id| !counter.declared.contains(id))?;
        counter.next = id.checked_add(1)?;
        Some(id)
    }
}

/// How some dimensions share one [`IdSpace`].
#[derive(Debug, Clone)]
pub struct SharedIds {
    /// The ids that may be given out.
    pub range: RangeInclusive<i64>,
    /// Another program has left a file of the ids that it gave out.
    pub has_foreign_ids: bool,
    /// What messages call that file.
    pub foreign_file: &'static str,
}
