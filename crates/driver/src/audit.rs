//! A run's account of the values that a person should look at.

use std::sync::Arc;

use siftload_dsl::plan::{Rejects, Step};
use siftload_engine::Summary;
use siftload_matcher::{GrowingMatcher, MatchOptions, Matcher};

use crate::Result;
use crate::pipeline::Pipeline;

/// What a run has found, or would find.
#[non_exhaustive]
pub struct Audit {
    /// The counts, and for each match its values.
    pub summary: Summary,
    /// One for each match step.
    pub matches: Vec<AuditedMatch>,
    /// The dimensions as the run leaves them. Its new values are the last of each.
    pub matchers: Vec<Arc<Matcher>>,
    /// The threads that the settings asked for; 0 is one for each core.
    pub threads: usize,
}

/// How a match step is set up.
#[non_exhaustive]
pub struct AuditedMatch {
    /// The numbers of its dimensions in [`Audit::matchers`].
    pub dimensions: Vec<usize>,
    /// How it reads and matches values.
    pub options: MatchOptions,
    /// For each of the fields that the settings show, whether its records have it.
    pub shown: Vec<(String, bool)>,
}

impl Pipeline {
    /// Reads and matches everything, and writes nothing. Bad records are counted and passed over,
    /// and each match lists all its values that are unmatched or not yet reviewed. For those of
    /// files that are loaded already, open it with [`reload`](crate::Settings::reload).
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be read, or the state is damaged.
    pub fn audit(self) -> Result<Audit> {
        let (audit, outcome) = self.execute(Self::only_match, true)?;
        outcome.map(|()| audit)
    }

    fn only_match(&mut self) {
        self.project.settings.dry_run = true;
        self.plan.rejects = Some(Rejects { table: None, max: None });
        (self.plan.loads, self.plan.exports, self.plan.annotations) = Default::default();
        self.inputs.iter_mut().for_each(|inputs| inputs.keep_opened(&self.sources));
        for step in &mut self.plan.flow.steps {
            if let Step::Match(step) = step {
                (step.options.audit, step.log, step.limits) = (true, None, Default::default());
            }
        }
    }

    pub(crate) fn audit_of(&self, summary: Summary, dimensions: &[GrowingMatcher]) -> Audit {
        let matches = self.plan.flow.steps.iter().filter_map(|step| match step {
            Step::Match(step) => Some(AuditedMatch {
                dimensions: step.dimensions.clone(),
                options: step.options.clone(),
                shown: self
                    .project
                    .settings
                    .shown
                    .iter()
                    .cloned()
                    .zip(step.shown.iter().map(Option::is_some))
                    .collect(),
            }),
            _ => None,
        });
        Audit {
            summary,
            matches: matches.collect(),
            matchers: dimensions.iter().map(|growing| growing.matcher().clone()).collect(),
            threads: self.project.settings.threads,
        }
    }
}
