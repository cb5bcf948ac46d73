//! The ordered stage after the last step, where errors, counts and logs are settled.

use std::collections::BTreeMap;

use siftload_core::{Limit, LocatedError, Origins, RowError};
use siftload_dsl::plan::{Match, Plan, Step};
use siftload_extract::Conventions;
use siftload_loader::Address;
use siftload_matcher::{Counts, Growing, Reason, Tally};

use crate::describe::Descriptions;
use crate::error::{Error, Result};
use crate::logs::OpenLog;
use crate::state::name_of;
use crate::trail::{Fate, Stretch};
use crate::work::{Report, Work};
use crate::{MatchSummary, Settings, Summary};

pub(crate) struct Accounts<'a> {
    plan: &'a Plan,
    settings: &'a Settings,
    conventions: Conventions,
    pub summary: Summary,
    /// The number of the record whose error has stopped the run.
    pub stopped_at: Option<u64>,
    /// With its number.
    first_reject: Option<(u64, LocatedError)>,
    skipped_rows: BTreeMap<String, u64>,
    /// By the number of the step.
    matches: BTreeMap<usize, MatchAccount<'a>>,
    pub logs: Vec<OpenLog<'a>>,
    pub descriptions: Descriptions<'a>,
}

struct MatchAccount<'a> {
    step: &'a Match,
    dimension: String,
    counts: Counts,
    tally: Tally,
}

impl<'a> Accounts<'a> {
    /// Each match keeps count of up to `tallied` different misses.
    pub fn new(
        plan: &'a Plan,
        settings: &'a Settings,
        dimensions: &[Growing],
        logs: Vec<OpenLog<'a>>,
        tallied: usize,
    ) -> Self {
        let matches = plan.flow.steps.iter().enumerate().filter_map(|(number, step)| {
            let Step::Match(step) = step else { return None };
            let names: Vec<_> =
                step.dimensions.iter().map(|&dimension| name_of(&dimensions[dimension])).collect();
            Some((
                number,
                MatchAccount {
                    step,
                    dimension: names.join(", "),
                    counts: Counts::default(),
                    tally: Tally::new(tallied),
                },
            ))
        });
        let (conventions, summary, first_reject, skipped_rows) = Default::default();
        Self {
            plan,
            settings,
            conventions,
            summary,
            stopped_at: None,
            first_reject,
            skipped_rows,
            matches: matches.collect(),
            logs,
            descriptions: Descriptions::new(&plan.descriptions),
        }
    }

    pub fn settle(&mut self, work: Work) -> Result<()> {
        let contradiction = self.conventions.check(&work.origins, work.sightings).err();
        let stop_line = contradiction.as_ref().map_or(u64::MAX, |error| error.location.line);
        for part in &work.parts {
            let (origins, live) = (part.batch.origins(), part.batch.live());
            let errors = part.errors.chunk_by(|a, b| a.row == b.row);
            self.summary.kept += live.count_set_bits() as u64;
            for errors in errors.take_while(|errors| origins.lines[errors[0].row] < stop_line) {
                let error = errors.iter().find(|error| error.fatal).unwrap_or(&errors[0]);
                self.summary.kept -= u64::from(live.value(error.row));
                self.reject(error, origins, self.summary.read)?;
            }
            self.descriptions.add(&part.batch);
            self.summary.read += part.batch.rows() as u64;
        }
        contradiction.map_or(Ok(()), Err)?;
        if work.skipped_rows > 0 {
            *self.skipped_rows.entry(work.origins.file.name.clone()).or_default() +=
                work.skipped_rows;
        }
        self.record_matches(&work.reports)
    }

    /// Sets a record aside, or stops the run. `first` is the number of the first of `origins`.
    fn reject(&mut self, error: &RowError, origins: &Origins, first: u64) -> Result<()> {
        let record = first + error.row as u64;
        let Some(rejects) = self.plan.rejects.as_ref().filter(|_| !error.fatal) else {
            self.stopped_at = Some(record).filter(|_| self.plan.rejects.is_none());
            return Err(error.locate(origins).into());
        };
        self.summary.rejected += 1;
        if self.first_reject.as_ref().is_none_or(|(earliest, _)| record < *earliest) {
            self.first_reject = Some((record, error.locate(origins)));
        }
        // A share can be judged only at the end.
        let read = self.summary.read.max(record + 1);
        self.check_rejects(rejects.max.filter(|max| matches!(max, Limit::Count(_))), read)
    }

    /// Counts a record that a load has refused after the input ended.
    pub fn refuse(&mut self, error: &RowError, stretch: &mut Stretch) -> Result<()> {
        match std::mem::replace(&mut stretch.fates[error.row], Fate::Rejected) {
            Fate::Rejected => return Ok(()),
            Fate::Kept => self.summary.kept -= 1,
            Fate::Filtered => {}
        }
        self.reject(error, &stretch.origins, stretch.first_record)
    }

    /// The error for a table that would be emptied, having itself `refused` some rows.
    pub fn empty(&self, table: &Address, refused: u64) -> Error {
        let Summary { read, kept, rejected, .. } = self.summary;
        if let Some((_, first)) = self.first_reject.as_ref().filter(|_| rejected == read) {
            return Error::AllRejected(first.clone());
        }
        Error::Empty {
            table: table.to_string(),
            read,
            filtered: read - rejected - kept,
            rejected: rejected.max(refused),
        }
    }

    fn check_rejects(&self, max: Option<Limit>, read: u64) -> Result<()> {
        let rejected = self.summary.rejected;
        match (max, &self.first_reject) {
            (Some(max), Some((_, first))) if max.is_passed(rejected, read) => {
                Err(Error::TooManyRejects { rejected, read, max, first: first.clone() })
            }
            _ => Ok(()),
        }
    }

    fn record_matches(&mut self, reports: &[Report]) -> Result<()> {
        let mut logged = Vec::new();
        for report in reports {
            let Some(account) = self.matches.get_mut(&report.step) else { continue };
            account.counts += report.counts;
            for miss in report.misses.iter() {
                account.tally.add(miss, &report.origins);
                if let Some(log) = account.step.log.filter(|_| miss.reason != Reason::Generated) {
                    logged.push((report.origins.location(miss.row), report.step, log, miss));
                }
            }
        }
        // By record and then step, however the input was cut.
        logged.sort_by_key(|(at, step, ..)| (at.line, *step));
        logged.into_iter().try_for_each(|(at, step, log, miss)| {
            let account = &self.matches[&step];
            self.logs[log].write(
                at,
                &account.step.fields[miss.column].0,
                miss,
                &account.dimension,
                self.settings,
            )
        })
    }

    /// The summary so far, with up to `listed` misses for each match.
    pub fn close(&mut self, listed: usize) -> Result<Summary> {
        self.check_rejects(
            self.plan.rejects.as_ref().and_then(|rejects| rejects.max),
            self.summary.read,
        )?;
        let matches = std::mem::take(&mut self.matches).into_values().map(|account| MatchSummary {
            field: account
                .step
                .fields
                .iter()
                .map(|(name, _)| name.as_str())
                .collect::<Vec<_>>()
                .join(", "),
            dimension: account.dimension,
            counts: account.counts,
            top_is_exact: account.tally.is_exact(),
            top_unmatched: account.tally.into_sorted().take(listed).collect(),
        });
        let summary = std::mem::take(&mut self.summary);
        Ok(Summary {
            filtered: summary.read - summary.rejected - summary.kept,
            matches: matches.collect(),
            rejects_to: self.plan.rejects_table().map(|table| table.to.to_string()),
            first_reject: self.first_reject.as_ref().map(|(_, first)| first.to_string()),
            notes: self
                .skipped_rows
                .iter()
                .map(|(file, count)| {
                    format!("{file}: rows of totals or repeated headers were skipped ({count})")
                })
                .collect(),
            dry_run: self.settings.dry_run,
            ..summary
        })
    }
}
