//! The ordered stage after the last step, where errors, counts and logs are settled.

use std::collections::BTreeMap;

use siftload_core::{Origins, RowError};
use siftload_dsl::plan::{Match, Plan, Step, Transform};
use siftload_extract::Conventions;
use siftload_loader::Address;
use siftload_matcher::{GrowingMatcher, MatchCounts, MissTally};
use siftload_transform::LookupCounts;

use crate::error::{Error, Result};
use crate::logs::OpenLog;
use crate::origin_log::{ChunkOrigins, RecordStatus};
use crate::outcomes::CountsByFile;
use crate::rejects::RejectsByCause;
use crate::work::{ChunkInFlight, MatchReport};
use crate::{LookupSummary, MatchSummary, Settings, StepSummary, Summary};

pub(crate) struct RunStats<'a> {
    plan: &'a Plan,
    settings: &'a Settings,
    conventions: Conventions,
    pub summary: Summary,
    /// The number of the record whose error has stopped the run.
    pub stopped_at: Option<u64>,
    pub outcomes: CountsByFile,
    reasons: RejectsByCause,
    /// The records that the sources, and then each step, have filtered and rejected.
    losses: Vec<(u64, u64)>,
    /// By the number of the step.
    matches: BTreeMap<usize, MatchStats<'a>>,
    lookups: BTreeMap<usize, LookupCounts>,
    pub logs: Vec<OpenLog<'a>>,
}

struct MatchStats<'a> {
    step: &'a Match,
    dimension: String,
    /// By the number of the delivery.
    counts: BTreeMap<usize, MatchCounts>,
    tally: MissTally,
}

impl<'a> RunStats<'a> {
    /// Each match keeps count of up to `tallied` different misses.
    pub fn new(
        plan: &'a Plan,
        settings: &'a Settings,
        dimensions: &[GrowingMatcher],
        tallied: usize,
    ) -> Self {
        let matches = plan.flow.steps.iter().enumerate().filter_map(|(number, step)| {
            let Step::Match(step) = step else { return None };
            let names: Vec<_> =
                step.dimensions.iter().map(|&dimension| dimensions[dimension].name()).collect();
            Some((
                number,
                MatchStats {
                    step,
                    dimension: names.join(", "),
                    counts: BTreeMap::new(),
                    tally: MissTally::new(tallied),
                },
            ))
        });
        let (conventions, summary, lookups) = Default::default();
        Self {
            plan,
            settings,
            conventions,
            summary,
            stopped_at: None,
            outcomes: CountsByFile::new(None),
            lookups,
            reasons: RejectsByCause::without(&plan.unseen_fields),
            losses: vec![(0, 0); plan.flow.steps.len() + 1],
            matches: matches.collect(),
            logs: Vec::new(),
        }
    }

    pub fn settle(&mut self, mut work: ChunkInFlight) -> Result<()> {
        let contradiction = work.check(&mut self.conventions).err();
        let stop_line = contradiction.as_ref().map_or(u64::MAX, |error| error.location.line);
        for part in &work.parts {
            let (origins, live) = (part.batch.origins(), part.batch.live());
            let errors = part.errors.chunk_by(|a, b| a.row == b.row);
            let (rows, kept) = (part.batch.rows() as u64, live.count_set_bits() as u64);
            self.summary.kept += kept;
            self.outcomes.enter(work.file, self.summary.read).kept += kept;
            for errors in errors.take_while(|errors| origins.lines[errors[0].row] < stop_line) {
                let error = errors.iter().find(|error| error.fatal).unwrap_or(&errors[0]);
                self.summary.kept -= u64::from(live.value(error.row));
                self.outcomes.enter(work.file, self.summary.read).kept -=
                    u64::from(live.value(error.row));
                self.reject(error, origins, self.summary.read)?;
            }
            for loss in &part.losses {
                let sum = &mut self.losses[loss.step.map_or(0, |step| step + 1)];
                *sum = (sum.0 + loss.filtered, sum.1 + loss.rejected);
            }
            part.lookups
                .iter()
                .for_each(|(step, counts)| self.lookups.entry(*step).or_default().add(counts));
            self.plan.annotations.iter().for_each(|annotation| annotation.observe(&part.batch));
            let passed_over: u64 = part
                .losses
                .iter()
                .filter(|loss| loss.step.is_none())
                .map(|loss| loss.filtered)
                .sum();
            let file = self.outcomes.enter(work.file, self.summary.read);
            // A part that was cut up has all its losses in the first piece.
            (file.read, file.taken) =
                (file.read + rows, file.taken.wrapping_add(rows).wrapping_sub(passed_over));
            self.summary.read += rows;
        }
        self.outcomes.enter(work.file, self.summary.read).accepted += work.accepted;
        contradiction.map_or(Ok(()), Err)?;
        self.record_matches(&work.reports, self.outcomes.delivery_of(work.file))
    }

    /// Sets a record aside, or stops the run. `first` is the number of the first of `origins`.
    fn reject(&mut self, error: &RowError, origins: &Origins, first: u64) -> Result<()> {
        let record = first + error.row as u64;
        let Some(rejects) = self.plan.rejects.as_ref().filter(|_| !error.fatal) else {
            self.stopped_at = Some(record).filter(|_| self.plan.rejects.is_none());
            return Err(error.locate(origins).into());
        };
        self.summary.rejected += 1;
        self.reasons.add(error, origins);
        self.outcomes.reject(record, || error.locate(origins), rejects.max)
    }

    /// Counts a record that a load has refused after the input ended. It `was_accepted` until
    /// then, unless it is a detail.
    pub fn refuse(
        &mut self,
        error: &RowError,
        stretch: &mut ChunkOrigins,
        was_accepted: bool,
    ) -> Result<()> {
        let file = self.outcomes.of_record(stretch.first_record + error.row as u64);
        file.accepted = file.accepted.saturating_sub(was_accepted.into());
        match std::mem::replace(&mut stretch.fates[error.row], RecordStatus::Rejected) {
            RecordStatus::Rejected => return Ok(()),
            RecordStatus::Kept => {
                (self.summary.kept, file.kept) = (self.summary.kept - 1, file.kept - 1)
            }
            RecordStatus::Filtered => {}
        }
        self.reject(error, &stretch.origins, stretch.first_record)
    }

    /// Counts a file that is left out whole as one rejected record.
    pub fn set_aside(&mut self, error: &RowError, origins: &Origins) {
        self.summary.read += 1;
        self.summary.rejected += 1;
        self.losses[0].1 += 1;
        self.reasons.add(error, origins);
    }

    /// The error for a table that would be emptied, having itself `refused` some rows.
    pub fn empty(&self, table: &Address, refused: u64) -> Error {
        let Summary { read, kept, rejected, .. } = self.summary;
        Error::Empty {
            table: table.to_string(),
            read,
            filtered: read - rejected - kept,
            rejected: rejected.max(refused),
            first: self.outcomes.first_reject(),
        }
    }

    fn record_matches(&mut self, reports: &[MatchReport], delivery: usize) -> Result<()> {
        let mut logged = Vec::new();
        for report in reports {
            let Some(account) = self.matches.get_mut(&report.step) else { continue };
            *account.counts.entry(delivery).or_default() += report.counts;
            for miss in report.misses.iter() {
                account.tally.add(miss, &report.origins);
                if let Some(log) = account.step.log.filter(|_| !miss.reason.is_for_review()) {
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

    /// Ends the matches' accounts, each with up to `listed` misses. Fails if one is past a limit.
    pub fn close_matches(&mut self, listed: usize) -> Result<()> {
        let mut excess = None;
        for MatchStats { step, dimension, counts, tally } in
            std::mem::take(&mut self.matches).into_values()
        {
            let mut total = MatchCounts::default();
            counts.values().for_each(|counts| total += *counts);
            let match_summary = self.summary.matches.push_mut(MatchSummary {
                field: step
                    .fields
                    .iter()
                    .map(|(name, _)| name.as_str())
                    .collect::<Vec<_>>()
                    .join(", "),
                dimension,
                counts: total,
                top_is_exact: tally.is_exact(),
                top_unmatched: tally.into_sorted().take(listed).collect(),
            });
            let limits = counts.iter().flat_map(|(&delivery, counts)| {
                let both = [
                    ("unmatched", counts.unmatched, step.limits.unmatched),
                    ("generated", counts.generated, step.limits.generated),
                ];
                both.map(|limit| (delivery, *counts, limit))
            });
            excess = excess.or(limits.into_iter().find_map(
                |(delivery, counts, (outcome, count, max))| {
                    let max = max.filter(|max| max.is_passed(count, counts.values))?;
                    let (step, delivery) = (
                        MatchSummary { counts, ..match_summary.clone() }.into(),
                        self.outcomes.name_of(delivery),
                    );
                    Some(Error::PastLimit { step, outcome, count, max, delivery })
                },
            ));
        }
        excess.map_or(Ok(()), Err)
    }

    pub fn into_summary(self) -> Summary {
        let (summary, mut reached) = (&self.summary, self.summary.read);
        let mut loads = self.plan.loads.iter().zip(&summary.loads);
        let stages = self.plan.stages.iter().map(|stage| {
            (stage.title.as_str(), stage.line, stage.steps.start + 1..stage.steps.end + 1)
        });
        let steps =
            [("source", None, 0..1)].into_iter().chain(stages).map(|(title, line, steps)| {
                let taps = self.plan.flow.steps[steps.start.saturating_sub(1)..steps.end - 1]
                    .iter()
                    .filter(|step| matches!(step, Step::Tap));
                let own = loads
                    .by_ref()
                    .take(taps.count())
                    .filter(|(planned, _)| planned.fields.table.depth == 0);
                let refused = own.map(|(_, load)| load.report.counts.rejected).max().unwrap_or(0);
                let (filtered, rejected) = self.losses[steps]
                    .iter()
                    .fold((0, 0), |sum, pair| (sum.0 + pair.0, sum.1 + pair.1));
                let step =
                    StepSummary { step: title.into(), line, reached, filtered, rejected, refused };
                reached -= filtered + rejected;
                step
            });
        let lookups = self.lookups.into_iter().filter_map(
            |(step, LookupCounts { values, unmatched, examples })| {
                let Step::Transform(Transform { lookup: Some(table), .. }) =
                    &self.plan.flow.steps[step]
                else {
                    return None;
                };
                Some(LookupSummary {
                    from: table.from.clone(),
                    on: table.on.clone(),
                    values,
                    unmatched,
                    examples,
                })
            },
        );
        Summary {
            // A run that stops within a batch has counted only part of it.
            filtered: summary.read.saturating_sub(summary.rejected + summary.kept),
            steps: steps.collect(),
            rejects_to: self.plan.rejects_table().map(|table| table.to.to_string()),
            first_reject: self.outcomes.first_reject().map(|first| first.to_string()),
            lookups: lookups.collect(),
            reject_reasons: self.reasons.sorted(),
            dry_run: self.settings.dry_run,
            ..self.summary
        }
    }
}
