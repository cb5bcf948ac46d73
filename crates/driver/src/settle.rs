//! The ordered stage after the last step, where errors, counts and logs are settled.

use std::collections::BTreeMap;

use siftload_core::LocatedError;
use siftload_dsl::plan::{Limit, Match, Plan, Step};
use siftload_extract::Conventions;
use siftload_matcher::{Counts, Growing, Reason, Tally};

use crate::error::{Error, Result};
use crate::logs::OpenLog;
use crate::state::name_of;
use crate::work::{Report, Work};
use crate::{MatchSummary, Settings, Summary};

pub(crate) struct Accounts<'a> {
    plan: &'a Plan,
    settings: &'a Settings,
    conventions: Conventions,
    pub summary: Summary,
    first_reject: Option<LocatedError>,
    skipped_rows: BTreeMap<String, u64>,
    /// By the number of the step.
    matches: BTreeMap<usize, MatchAccount<'a>>,
    pub logs: Vec<OpenLog<'a>>,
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
            first_reject,
            skipped_rows,
            matches: matches.collect(),
            logs,
        }
    }

    pub fn settle(&mut self, work: Work) -> Result<()> {
        let contradiction = self.conventions.check(&work.origins, work.sightings).err();
        let stop_line = contradiction.as_ref().map_or(u64::MAX, |error| error.location.line);
        for batch in work.parts.iter().map(|part| &part.batch) {
            for error in batch
                .errors()
                .iter()
                .take_while(|error| batch.origins().lines[error.row] < stop_line)
            {
                let located = || error.locate(batch.origins());
                let rejects =
                    self.plan.rejects.as_ref().filter(|_| !error.fatal).ok_or_else(located)?;
                self.summary.rejected += 1;
                self.first_reject.get_or_insert_with(located);
                // A share can be judged only at the end.
                self.check_rejects(
                    rejects.max.filter(|max| matches!(max, Limit::Count(_))),
                    self.summary.read + error.row as u64 + 1,
                )?;
            }
            self.summary.read += batch.rows() as u64;
            self.summary.kept += batch.live().count_set_bits() as u64;
        }
        contradiction.map_or(Ok(()), Err)?;
        if work.skipped_rows > 0 {
            *self.skipped_rows.entry(work.origins.file.name.clone()).or_default() +=
                work.skipped_rows;
        }
        self.record_matches(&work.reports)
    }

    fn check_rejects(&self, max: Option<Limit>, read: u64) -> Result<()> {
        let rejected = self.summary.rejected;
        match (max, &self.first_reject) {
            (Some(max), Some(first)) if max.is_passed(rejected, read) => {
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
            rejects_to: self.plan.rejects.as_ref().map(|rejects| rejects.to.display().to_string()),
            first_reject: self.first_reject.as_ref().map(ToString::to_string),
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
