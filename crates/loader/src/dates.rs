//! Holds dated deliveries against the dates that a table has had, scope by scope.

use std::collections::{BTreeMap, BTreeSet};

use arrow::temporal_conversions::timestamp_us_to_datetime;
use serde::{Deserialize, Serialize};

use crate::delivery::Schedule;
use crate::error::{LoadError, Result};
use crate::{FileStatus, LoadOptions};

/// The name of the scope of all rows.
pub(crate) const WHOLE_TABLE: &str = "";

/// The dates of the deliveries that a table has had, by the name of their scope.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Dates(BTreeMap<String, ScopeDates>);

#[derive(Clone, Default, Serialize, Deserialize)]
struct ScopeDates {
    snapshot: Option<i64>,
    /// Those of the changes that no snapshot has superseded.
    changes: BTreeSet<i64>,
}

/// A dated file that has rows in some scope.
#[derive(Clone, Copy)]
struct Arrival {
    file: usize,
    as_of: i64,
    is_snapshot: bool,
    status: FileStatus,
}

impl Arrival {
    fn run(&self) -> usize {
        if let FileStatus::Loaded { run } = self.status { run } else { usize::MAX }
    }
}

/// What the dates say of the files of one scope.
#[derive(Default)]
pub(crate) struct Verdict {
    /// Those that came after a later snapshot, each with the date of that.
    pub late: Vec<(usize, i64)>,
    /// Those of which it was not known that the table has had them.
    pub repeated: Vec<usize>,
}

impl Dates {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Judges the files that have rows in a scope, and takes the dates of those that are applied.
    /// Fails if one would undo later changes that are not among them.
    pub fn admit(
        &mut self,
        scope: &str,
        files: impl IntoIterator<Item = usize>,
        schedule: &Schedule,
        options: &LoadOptions,
    ) -> Result<Verdict> {
        let arrival = |file| {
            let (delivery, status) = (schedule.delivery_of(file), schedule.file(file).status);
            Some(Arrival {
                file,
                as_of: delivery.as_of?,
                is_snapshot: delivery.is_complete,
                status,
            })
        };
        let arrivals: Vec<Arrival> = files.into_iter().filter_map(arrival).collect();
        if arrivals.is_empty() {
            return Ok(Verdict::default());
        }
        let known = [scope, WHOLE_TABLE].into_iter().filter_map(|name| self.0.get(name));
        let snapshot = known.clone().filter_map(|dates| dates.snapshot).max();
        let changes: BTreeSet<i64> = known.flat_map(|dates| &dates.changes).copied().collect();

        let (late, applied) = split_late(&arrivals, snapshot);
        let last_snapshot = applied.iter().rfind(|own| own.is_snapshot).map(|own| own.as_of);
        // Changes need no order if each row has its own, or if they only add rows.
        let is_ordered = options.order_by.is_some() || options.valid_from.is_some();
        let overwrites = !is_ordered && (options.updates() || !options.replace_by.is_empty());
        if let Some(first) = applied.iter().find(|own| own.is_snapshot || overwrites) {
            // Within a date, changes follow the snapshot.
            let from = last_snapshot.unwrap_or(first.as_of + 1);
            let at_hand: BTreeSet<i64> = schedule
                .taken()
                .map(|file| schedule.delivery_of(file))
                .filter_map(|delivery| delivery.as_of.filter(|_| !delivery.is_complete))
                .collect();
            if let Some(&gone) = changes.range(from..).find(|date| !at_hand.contains(date)) {
                let file = &schedule.file(first.file).name;
                return Err(LoadError::Guard {
                    code: "later-changes-gone",
                    file: Some(file.clone()),
                    reason: format!(
                        "{file} would undo the changes of {}{scope}, whose files are not all there to be applied again; bring them back, or move this one away",
                        shown_date(gone)
                    ),
                });
            }
        }
        let is_repeated = |own: &&Arrival| {
            let has_had = if own.is_snapshot {
                snapshot == Some(own.as_of)
            } else {
                changes.contains(&own.as_of)
            };
            has_had && own.status == FileStatus::Unknown
        };
        let repeated = applied.iter().filter(is_repeated).map(|own| own.file).collect();
        if !applied.is_empty() {
            let dates = self.0.entry(scope.into()).or_default();
            dates.snapshot = dates.snapshot.max(last_snapshot);
            dates
                .changes
                .extend(applied.iter().filter(|own| !own.is_snapshot).map(|own| own.as_of));
            dates.changes.retain(|&date| Some(date) >= dates.snapshot);
        }
        Ok(Verdict { late, repeated })
    }
}

/// A file is late if a snapshot of a later date came before it did. So one that is read again
/// fares as it did at first, provided that the table's last snapshot is read again too.
fn split_late(arrivals: &[Arrival], snapshot: Option<i64>) -> (Vec<(usize, i64)>, Vec<Arrival>) {
    let is_loaded = |own: &Arrival| matches!(own.status, FileStatus::Loaded { .. });
    let is_rebuilt =
        arrivals.iter().any(|own| own.is_snapshot && is_loaded(own) && Some(own.as_of) >= snapshot);
    let (mut late, mut applied) = (Vec::new(), Vec::new());
    // Of the snapshots after the date in hand, the one that came first.
    let mut earliest: Option<Arrival> = None;
    for of_one_date in arrivals.chunk_by(|a, b| a.as_of == b.as_of).rev() {
        for own in of_one_date.iter().rev() {
            let stored =
                snapshot.filter(|&date| date > own.as_of && !(is_rebuilt && is_loaded(own)));
            let at_hand = earliest.filter(|later| later.run() < own.run()).map(|later| later.as_of);
            match stored.or(at_hand) {
                Some(date) => late.push((own.file, date)),
                None => applied.push(*own),
            }
        }
        let snapshots = of_one_date.iter().copied().filter(|own| own.is_snapshot);
        earliest = snapshots.chain(earliest).min_by_key(Arrival::run);
    }
    late.reverse();
    applied.reverse();
    (late, applied)
}

/// The note on a late file, unless it was named when it came.
pub(crate) fn late_note(
    (file, snapshot): (usize, i64),
    scope: &str,
    schedule: &Schedule,
    options: &LoadOptions,
) -> Option<String> {
    (!schedule.is_loaded(file)).then(|| {
        let (to, date) = (&options.to, shown_date(snapshot));
        format!(
            "{}: {to} has the later snapshot of {date}{scope}, so it changed nothing there",
            schedule.file(file).name
        )
    })
}

fn shown_date(micros: i64) -> String {
    let text = timestamp_us_to_datetime(micros).unwrap_or_default().to_string();
    text.trim_end_matches(" 00:00:00").into()
}
