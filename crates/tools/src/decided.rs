//! Past decisions, in words and as a sheet.

use std::collections::HashSet;
use std::sync::Arc;

use siftload::{Store, Summary};
use siftload_dimensions::{Decision, DecisionKind, Dimension};
use siftload_matcher::Matcher;

use crate::reference::{self, describe};
use crate::{Review, ReviewRow, RowSubject, Status, ToolError};

pub(crate) fn in_words(decision: &Decision, dimension: &Dimension) -> String {
    match &decision.kind {
        DecisionKind::Synonym(value) => format!("synonym of {}", describe(dimension, *value)),
        DecisionKind::Merged(value) => format!("merged into {}", describe(dimension, *value)),
        DecisionKind::Similar(value, percent) => {
            format!("taken for {} at {percent}%", describe(dimension, *value))
        }
        DecisionKind::Ignored => "ignored".into(),
        DecisionKind::Kept => "kept as a value".into(),
        DecisionKind::Renamed(name) => format!("renamed to {}", siftload_core::Quoted(name)),
        DecisionKind::Moved(Some(parent)) => {
            format!("moved under {}", describe(dimension, *parent))
        }
        DecisionKind::Moved(None) => "moved to the top".into(),
    }
}

impl Review {
    /// Lists the decisions that have not been taken back, the latest of each dimension first. A new
    /// one in such a sheet replaces the old.
    ///
    /// # Errors
    ///
    /// Fails if the state is damaged.
    pub fn decided(store: &Store) -> Result<Self, ToolError> {
        let mut review = Self {
            rows: Vec::new(),
            summary: Summary::default(),
            shown: vec!["decided".into()],
            choices: Vec::new(),
        };
        for (number, (dimension, ledger)) in store.dimensions.iter().enumerate() {
            let (name, matcher) = (&dimension.options().name, Matcher::new(dimension.clone()));
            let mut seen = HashSet::new();
            for decision in ledger.decisions(dimension).map_err(ToolError::run)?.into_iter().rev() {
                let (mut decided, within) = (
                    in_words(&decision, dimension),
                    decision.within.map(|value| reference::label(&matcher, value)),
                );
                let says_meaning = !matches!(
                    decision.kind,
                    DecisionKind::Renamed(_) | DecisionKind::Moved(_) | DecisionKind::Kept
                );
                if says_meaning
                    && !seen.insert((
                        dimension.compare().folded(&decision.text),
                        decision.scope.clone(),
                        decision.within,
                    ))
                {
                    decided += ", until a later decision";
                }
                let subject = RowSubject {
                    dimension: name.clone(),
                    text: decision.text,
                    scope: decision.scope,
                    within,
                    status: Status::Decided,
                    path_separator: None,
                    sift_depth: 0,
                };
                review.rows.push_mut(ReviewRow::new(subject, number)).samples.push(decided);
            }
            review.choices.push((name.clone(), Arc::new(matcher)));
        }
        Ok(review)
    }
}
