//! Divides a flow's steps into parallel segments and ordered gates.

use std::collections::BTreeSet;
use std::ops::Range;

use siftload_dsl::plan::{Match, Step};
use siftload_matcher::Unmatched;

/// A run of steps.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Segment {
    pub steps: Range<usize>,
    pub kind: SegmentKind,
    /// The dimensions that grow in it. No step outside it reads them.
    pub dimensions: Vec<usize>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum SegmentKind {
    /// Nothing grows, so batches pass side by side.
    Parallel,
    /// All steps run side by side, except that the matches on growing dimensions only look up;
    /// their misses are then given ids in order.
    Gate,
    /// A step needs an id that an earlier step of the same gate gives, so all of them run in order.
    Serial,
}

/// Dimensions that share a counter of ids must all grow in one gate.
pub(crate) fn segments(steps: &[Step], shares_ids: bool) -> Vec<Segment> {
    let matches = || {
        steps.iter().enumerate().filter_map(|(number, step)| {
            if let Step::Match(step) = step { Some((number, step)) } else { None }
        })
    };
    let mut growing: BTreeSet<usize> = BTreeSet::new();
    // A step that reads a growing dimension takes its other dimensions into the gate.
    while let Some((_, step)) = matches().find(|(_, step)| {
        let gated = step.options.grows()
            || step.dimensions.iter().any(|dimension| growing.contains(dimension));
        gated && !step.dimensions.iter().all(|dimension| growing.contains(dimension))
    }) {
        growing.extend(&step.dimensions);
    }
    let last_use = |dimension: &usize| {
        matches()
            .rfind(|(_, step)| {
                step.dimensions.contains(dimension)
                    || (shares_ids && growing.contains(&step.dimensions[0]))
            })
            .map_or(0, |(number, _)| number)
    };

    let mut segments: Vec<Segment> = Vec::new();
    for (number, step) in steps.iter().enumerate() {
        let own = match step {
            Step::Match(step) if growing.contains(&step.dimensions[0]) => {
                step.dimensions.as_slice()
            }
            _ => &[],
        };
        let goes_on = |open: &&mut Segment| match open.kind {
            SegmentKind::Parallel => own.is_empty(),
            _ => open.dimensions.iter().any(|dimension| last_use(dimension) >= number),
        };
        let segment = match segments.last_mut().filter(goes_on) {
            Some(open) => open,
            None => segments.push_mut(Segment {
                steps: number..number,
                kind: if own.is_empty() { SegmentKind::Parallel } else { SegmentKind::Gate },
                dimensions: Vec::new(),
            }),
        };
        let mut earlier =
            steps[segment.steps.clone()].iter().filter_map(|step| segment.gated(step));
        if earlier.any(|earlier| must_finish_before(earlier, step)) {
            segment.kind = SegmentKind::Serial;
        }
        segment.steps.end += 1;
        for dimension in own {
            segment
                .dimensions
                .extend((!segment.dimensions.contains(dimension)).then_some(dimension));
        }
    }
    segments
}

impl Segment {
    /// The step, if it is a match on a dimension that grows here.
    pub fn gated<'a>(&self, step: &'a Step) -> Option<&'a Match> {
        match step {
            Step::Match(step) if self.dimensions.contains(&step.dimensions[0]) => Some(step),
            _ => None,
        }
    }
}

fn must_finish_before(earlier: &Match, later: &Step) -> bool {
    let reads = later.reads();
    earlier.options.unmatched == Unmatched::Reject
        || earlier.outputs.iter().any(|output| reads.contains(&output.slot))
}
