//! The last stages of several loads: their full row groups are packed side by side, and appended in order.

use siftload_core::flow::{self, NextStage};
use siftload_loader::{Gatherer, Load, LoadPlan, ReadyRows, RowGroup};

use crate::error::Error;

/// Full groups, each with the place of its load.
pub(crate) type FullGroups = Vec<(usize, RowGroup)>;

/// Returns the plan and the gatherer of each load, and the stage that takes what those give.
pub(crate) fn stages<'a, 's: 'a>(
    loads: impl Iterator<Item = &'a mut Load<'s>>,
) -> (Vec<&'a LoadPlan>, Vec<&'a mut Gatherer>, NextStage<'a, FullGroups, Error>) {
    let (mut plans, mut gatherers, mut packers, mut appenders) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for stages in loads.map(Load::stages) {
        plans.push(stages.plan);
        gatherers.push(stages.gatherer);
        packers.push((stages.plan, stages.packer));
        appenders.push((stages.plan, stages.appender));
    }
    let pack = move |full: FullGroups| {
        let pack = |(load, group): (usize, _)| {
            let (plan, packer) = packers[load];
            Ok((load, packer.pack(group).map_err(Error::writing(plan.to()))?))
        };
        full.into_iter().map(pack).collect()
    };
    let append = move |packed: Vec<(usize, ReadyRows)>| {
        packed.into_iter().try_for_each(|(load, rows)| {
            let (plan, appender) = &mut appenders[load];
            appender.append(plan, rows).map_err(Error::writing(plan.to()))
        })
    };
    (plans, gatherers, flow::parallel(pack, flow::last(append)))
}
