//! Holds dated deliveries against the dates that a table has had, scope by scope.

use std::collections::{BTreeMap, BTreeSet};

use arrow::temporal_conversions::timestamp_us_to_datetime;
use serde::{Deserialize, Serialize};

use crate::delivery::Schedule;
use crate::error::{LoadError, Result};
use crate::plan::LoadPlan;
use crate::session::micros_now;
use crate::{FileStatus, LoadOptions};

/// The name of the scope of all rows.
pub(crate) const WHOLE_TABLE: &str = "";

/// The dates of the deliveries that a table has had, by the name of their scope.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct DeliveryDates(BTreeMap<String, ScopeDates>);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct ScopeDates {
    snapshot: Option<i64>,
    /// The files of that.
    parts: BTreeSet<String>,
    /// The files of changes that no snapshot has superseded.
    changes: BTreeMap<i64, BTreeSet<String>>,
}

/// A dated file that has rows in some scope.
#[derive(Clone, Copy)]
struct DatedFile {
    file: usize,
    as_of: i64,
    is_snapshot: bool,
    status: FileStatus,
}

impl DatedFile {
    fn run(&self) -> usize {
        if let FileStatus::Loaded { run } = self.status { run } else { usize::MAX }
    }
}

/// What the dates say of the files of one scope.
#[derive(Default)]
pub(crate) struct ScopeVerdict {
    /// Those that a later snapshot has superseded, each with a note unless it is no news.
    pub late: Vec<(usize, Option<String>)>,
    /// Those of which it was not known that the table has had them.
    pub repeated: Vec<usize>,
    /// A snapshot's delivery, and the part of it that has gone.
    pub lost_part: Option<(usize, String)>,
    /// A file that is read again, and a later one that has gone.
    pub undoing: Option<(usize, String)>,
}

impl DeliveryDates {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The scopes in which it differs from what it was. One that it has lost has no dates.
    pub fn changes_since(&self, before: &Self) -> Self {
        let lost = before
            .0
            .keys()
            .filter(|scope| !self.0.contains_key(*scope))
            .map(|scope| (scope.clone(), ScopeDates::default()));
        let changed = self.0.iter().filter(|(scope, dates)| before.0.get(*scope) != Some(dates));
        Self(changed.map(|(scope, dates)| (scope.clone(), dates.clone())).chain(lost).collect())
    }

    pub fn apply(&mut self, changes: Self) {
        self.0.extend(changes.0);
        self.0.retain(|_, dates| *dates != ScopeDates::default());
    }

    /// Judges the files that have rows in a scope, and takes the dates of those that are applied.
    /// Fails if a new one would undo later changes that are not among them.
    pub fn admit(
        &mut self,
        scope: &str,
        files: impl IntoIterator<Item = usize>,
        schedule: &Schedule,
        options: &LoadOptions,
    ) -> Result<ScopeVerdict> {
        let arrival = |file| {
            let (delivery, status) = (schedule.delivery_of(file), schedule.file(file).status);
            Some(DatedFile {
                file,
                as_of: delivery.as_of?,
                is_snapshot: delivery.is_complete,
                status,
            })
        };
        if schedule.is_forced() {
            self.0.remove(scope);
        }
        let arrivals: Vec<DatedFile> = files.into_iter().filter_map(arrival).collect();
        let known = [scope, WHOLE_TABLE].into_iter().filter_map(|name| self.0.get(name));
        let snapshot = known.clone().filter_map(|dates| dates.snapshot).max();
        let (late, mut applied) = split_late(&arrivals, snapshot);
        let scope_dates = self.0.get(scope);
        let note = |(file, date)| {
            let is_of_table =
                Some(date) == snapshot && scope_dates.and_then(|dates| dates.snapshot) != snapshot;
            let scope = if is_of_table { WHOLE_TABLE } else { scope };
            (file, late_note((file, date), scope, schedule, options))
        };
        let mut verdict =
            ScopeVerdict { late: late.into_iter().map(note).collect(), ..ScopeVerdict::default() };

        let last = applied.iter().rfind(|file| file.is_snapshot).copied();
        if let Some(last) = last {
            let further = scope_dates.filter(|dates| {
                dates.snapshot == Some(last.as_of) && schedule.delivery_of(last.file).has_parts
            });
            let lost = further
                .and_then(|dates| dates.parts.iter().find(|part| !schedule.has(last.as_of, part)));
            verdict.lost_part = lost.map(|part| (schedule.number_of(last.file), part.clone()));
            // A past with gaps would bring back older values. The snapshot names every row anyway.
            let has_gaps = lost.is_some() || schedule.delivery_of(applied[0].file).is_outdone;
            let is_past = |file: &mut DatedFile| {
                has_gaps && file.as_of < last.as_of && file.status != FileStatus::New
            };
            verdict.late.extend(applied.extract_if(.., is_past).map(|file| (file.file, None)));
        }
        if let Some(first) = applied.iter().find(|file| file.is_snapshot || options.overwrites()) {
            // Within a date, changes follow the snapshot.
            let later = known.clone().flat_map(|dates| {
                dates.changes.range(last.map_or(first.as_of + 1, |file| file.as_of)..)
            });
            let mut files =
                later.flat_map(|(&date, files)| files.iter().map(move |file| (date, file)));
            if let Some((_, gone)) = files.find(|(date, file)| !schedule.has(*date, file)) {
                let first = last.unwrap_or(*first).file;
                if !schedule.is_loaded(first) {
                    return Err(undoing_error(&schedule.file(first).name, gone));
                }
                verdict.undoing = Some((first, gone.clone()));
            }
        }
        let is_repeated = |file: &&DatedFile| {
            let has_had = if file.is_snapshot {
                snapshot == Some(file.as_of)
            } else {
                known.clone().any(|dates| dates.changes.contains_key(&file.as_of))
            };
            has_had && file.status == FileStatus::Unknown
        };
        verdict.repeated = applied.iter().filter(is_repeated).map(|file| file.file).collect();
        if !applied.is_empty() {
            self.0.entry(scope.into()).or_default().take(&applied, schedule);
        }
        Ok(verdict)
    }
}

impl ScopeDates {
    fn take(&mut self, applied: &[DatedFile], schedule: &Schedule) {
        for file in applied {
            let name = schedule.file(file.file).known_as.clone();
            if !file.is_snapshot {
                self.changes.entry(file.as_of).or_default().insert(name);
            } else if Some(file.as_of) > self.snapshot {
                (self.snapshot, self.parts) = (Some(file.as_of), [name].into());
            } else if Some(file.as_of) == self.snapshot {
                self.parts.insert(name);
            }
        }
        self.changes.retain(|&date, _| Some(date) >= self.snapshot);
    }
}

pub(crate) fn undoing_error(file: &str, gone: &str) -> LoadError {
    let reason = format!(
        "{file} might undo {gone}, which comes after it and is not there to be applied again; bring that back, move this one away, or pass --reload --force to let the files that are there decide"
    );
    LoadError::Guard { code: "later-changes-gone", file: Some(file.into()), reason }
}

/// A file is late if a snapshot of a later date came before it did. So one that is read again
/// fares as it did at first, provided that the table's last snapshot is read again too.
fn split_late(
    arrivals: &[DatedFile],
    snapshot: Option<i64>,
) -> (Vec<(usize, i64)>, Vec<DatedFile>) {
    let is_loaded = |file: &DatedFile| matches!(file.status, FileStatus::Loaded { .. });
    let is_rebuilt = arrivals
        .iter()
        .any(|file| file.is_snapshot && is_loaded(file) && Some(file.as_of) >= snapshot);
    let (mut late, mut applied) = (Vec::new(), Vec::new());
    // Of the snapshots after the date in hand, the one that came first.
    let mut earliest: Option<DatedFile> = None;
    for of_one_date in arrivals.chunk_by(|a, b| a.as_of == b.as_of).rev() {
        for file in of_one_date.iter().rev() {
            let stored =
                snapshot.filter(|&date| date > file.as_of && !(is_rebuilt && is_loaded(file)));
            let at_hand =
                earliest.filter(|later| later.run() < file.run()).map(|later| later.as_of);
            match stored.or(at_hand) {
                Some(date) => late.push((file.file, date)),
                None => applied.push(*file),
            }
        }
        let snapshots = of_one_date.iter().copied().filter(|file| file.is_snapshot);
        earliest = snapshots.chain(earliest).min_by_key(DatedFile::run);
    }
    late.reverse();
    applied.reverse();
    (late, applied)
}

/// The note on a late file, unless it was named when it came.
fn late_note(
    (file, snapshot): (usize, i64),
    scope: &str,
    schedule: &Schedule,
    options: &LoadOptions,
) -> Option<String> {
    let is_ahead = snapshot > micros_now();
    let help =
        ". That date has yet to come; if it is wrong, take its file away and pass --reload --force";
    (is_ahead || !schedule.is_loaded(file)).then(|| {
        let (name, to, date) = (&schedule.file(file).name, &options.to, shown_date(snapshot));
        let help = if is_ahead { help } else { "" };
        format!("{name}: {to} has the later snapshot of {date}{scope}, so it changed nothing there{help}")
    })
}

fn shown_date(micros: i64) -> String {
    let text = timestamp_us_to_datetime(micros).unwrap_or_default().to_string();
    text.trim_end_matches(" 00:00:00").into()
}

impl LoadPlan {
    /// The first file that [might undo](crate::Delivery::undoes) one that has gone, and that one.
    pub(crate) fn undoing(&self) -> Option<(usize, String)> {
        let matters = self.options.needs_all_rows() || self.options.overwrites();
        let mut files = self.schedule.taken().filter(|_| matters);
        files.find_map(|file| Some((file, self.schedule.delivery_of(file).undoes.clone()?)))
    }
}
