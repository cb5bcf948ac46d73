//! A dry run that lists every value which a person should look at.

use std::sync::Arc;

use rayon::ThreadPool;
use siftload_dsl::plan::{Rejects, Step};
use siftload_matcher::{Frequent, MatchOptions, Matcher};

use crate::error::Result;
use crate::{Pipeline, Summary};

/// What a run would find.
pub struct Audit {
    /// The counts. The matches' lists of values have moved to [`matches`](Self::matches).
    pub summary: Summary,
    /// One for each match step.
    pub matches: Vec<AuditedMatch>,
    /// The dimensions as the run would leave them.
    pub matchers: Vec<Arc<Matcher>>,
    /// The threads that the settings asked for.
    pub pool: Arc<ThreadPool>,
}

/// The values of one match step that a person should look at.
pub struct AuditedMatch {
    /// Its dimensions.
    pub dimensions: Vec<usize>,
    /// Its options.
    pub options: MatchOptions,
    /// All of them, most frequent first.
    pub values: Vec<Frequent>,
}

impl Pipeline {
    /// Reads and matches everything, and writes nothing. Bad records are counted and passed over.
    pub fn audit(mut self) -> Result<Audit> {
        self.project.settings.dry_run = true;
        self.plan.rejects = Some(Rejects { table: None, max: None });
        (self.plan.loads, self.plan.exports, self.plan.descriptions) = Default::default();
        let mut matches = Vec::new();
        for step in &mut self.plan.flow.steps {
            if let Step::Match(step) = step {
                (step.options.audit, step.log) = (true, None);
                matches.push(AuditedMatch {
                    dimensions: step.dimensions.clone(),
                    options: step.options.clone(),
                    values: Vec::new(),
                });
            }
        }
        let pool = self.project.pool.clone();
        let (mut summary, dimensions) = pool.install(|| self.execute(usize::MAX, usize::MAX))?;
        matches.iter_mut().zip(&mut summary.matches).for_each(|(audited, counted)| {
            audited.values = std::mem::take(&mut counted.top_unmatched)
        });
        Ok(Audit {
            summary,
            matches,
            matchers: dimensions.iter().map(|growing| growing.matcher().clone()).collect(),
            pool,
        })
    }
}
