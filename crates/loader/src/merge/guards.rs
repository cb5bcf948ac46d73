//! Stops a delivery that looks wrong, by what it has done to each scope in all parts together.

use std::collections::BTreeMap;

use super::survey::{ScopeFiles, ScopeSurvey};
use crate::error::{LoadError, Result};
use crate::plan::LoadPlan;

/// Something that has changed the table. Later ones are greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ChangeOrder {
    /// The change was made by an earlier run.
    Stored,
    /// The deliveries that are applied again, and any among them that is new.
    Replay,
    Delivery(usize),
}

/// What one step has done to the rows of one scope.
#[derive(Clone, Copy, Default)]
pub(super) struct ScopeCounts {
    pub growth: i64,
    pub updated: u64,
    pub missing: u64,
    /// The input rows that were older than the stored ones.
    pub stale: u64,
    /// The missing rows that were newer than all of the snapshot's.
    pub newer: u64,
}

/// By the number of the scope.
#[derive(Default)]
pub(super) struct CountsByScope(BTreeMap<(u32, ChangeOrder), ScopeCounts>);

impl CountsByScope {
    pub fn add(&mut self, all: impl IntoIterator<Item = ((u32, ChangeOrder), ScopeCounts)>) {
        for (key, more) in all {
            let sum = self.0.entry(key).or_default();
            sum.growth += more.growth;
            sum.updated += more.updated;
            sum.missing += more.missing;
            sum.stale += more.stale;
            sum.newer += more.newer;
        }
    }

    /// Says how many rows a scope had, where not all were fetched.
    pub fn set_stored(&mut self, scope: u32, rows: u64) {
        self.0.insert(
            (scope, ChangeOrder::Stored),
            ScopeCounts { growth: rows as i64, ..ScopeCounts::default() },
        );
    }

    /// Fails for the earliest step that is past a limit.
    pub fn check(&self, plan: &LoadPlan, survey: &ScopeSurvey) -> Result<()> {
        let (mut rows, mut last_scope, mut first) = (0, None, None);
        for (&(scope, step), tally) in &self.0 {
            if last_scope.replace(scope) != Some(scope) {
                rows = 0;
            }
            let files @ ScopeFiles { name, .. } = &survey.scopes[scope as usize];
            if first.as_ref().is_none_or(|(earliest, _)| (step, name) < *earliest)
                && let Some(error) = judge(plan, step, tally, (rows as u64, files))
            {
                first = Some(((step, name), error));
            }
            rows += tally.growth;
        }
        first.map_or(Ok(()), |(_, error)| Err(error))
    }
}

fn judge(
    plan: &LoadPlan,
    step: ChangeOrder,
    tally: &ScopeCounts,
    (rows, scope): (u64, &ScopeFiles),
) -> Option<LoadError> {
    let (options, schedule) = (&plan.options, &plan.schedule);
    let delivery = if let ChangeOrder::Delivery(number) = step {
        Some(&schedule.deliveries[number])
    } else {
        None
    };
    let of_step =
        if let ChangeOrder::Delivery(number) = step { schedule.files_of(number) } else { 0..0 };
    let from = scope.files.partition_point(|file| *file < of_step.start);
    let mut files: Vec<_> =
        scope.files[from..].iter().copied().take_while(|file| of_step.contains(file)).collect();
    files.extend(if files.is_empty() { of_step } else { 0..0 });
    let file = files
        .first()
        .map(|&file| schedule.file(file).name.as_str())
        .filter(|name| !name.is_empty());
    let input = match (file, files.len()) {
        (None, _) => "the input".into(),
        (Some(name), 1) => name.into(),
        (Some(name), count) => format!("{name} and {} more", count - 1),
    };
    let scope = &scope.name;
    let ScopeCounts { updated, missing, stale, newer, .. } = *tally;
    let max_deleted = options.delete_missing.as_ref().map(|delete_missing| delete_missing.max);
    let (code, reason) = if stale > 0
        && newer > 0
        && delivery.is_some_and(|delivery| delivery.as_of.is_none())
    {
        let reason = format!(
            r#"{input} looks like a late snapshot: {stale} of its rows{scope} are older than the stored ones, and it would delete {newer} that are newer than all of its own; move it away, or date the files with as-of="…" on the <source>"#
        );
        ("late-snapshot", reason)
    } else if let Some(max) = max_deleted.filter(|max| max.is_passed(missing, rows)) {
        let reason = format!(
            r#"{missing} of its {rows} rows{scope} are not in {input}, which is past max-deleted="{max}"; if the input is complete, raise that"#
        );
        ("max-deleted", reason)
    } else {
        let max = options.max_updated.filter(|max| max.is_passed(updated, rows))?;
        let reason = format!(
            r#"{updated} of its {rows} rows{scope} would be changed by {input}, which is past max-updated="{max}"; if the input is right, raise that"#
        );
        ("max-updated", reason)
    };
    Some(LoadError::Guard { code, file: file.map(Into::into), reason })
}
