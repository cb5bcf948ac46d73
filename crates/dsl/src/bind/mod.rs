//! From [`Pipeline`] to [`Plan`].

mod matching;
mod scope;
mod sources;

use siftload_dimensions::Dimension;
use siftload_extract::Source;

use self::scope::Scope;
use crate::Diagnostics;
use crate::parse::has_extension;
use crate::plan::{Flow, Load, Log, Plan, Rows, Step};
use crate::syntax::{self, Pipeline};

/// A source whose headers have been read, or `None` if that failed. Binding then finds what it can.
pub type Opened = Option<Source>;

/// Resolves a pipeline's names. `sources` and `dimensions` go with those of the pipeline, one for
/// one. The plan may be run only if all are there and `diagnostics` has no error afterwards.
pub fn bind(
    pipeline: &Pipeline,
    sources: &[Opened],
    dimensions: &[Option<&Dimension>],
    diagnostics: &mut Diagnostics,
) -> Plan {
    let mut binder = Binder::new(diagnostics);
    binder.dimensions = pipeline.dimensions.iter().zip(dimensions.iter().copied()).collect();
    binder.logs = pipeline.logs.iter().map(|log| log.value.clone()).collect();
    let flow = binder.bind_flow(&pipeline.flow, sources);
    if binder.loads.is_empty() && binder.diagnostics.errors() == 0 {
        binder.diagnostics.warning(None, "the pipeline has no <load>, so it writes no table");
    }
    Plan {
        flow,
        loads: binder.loads,
        logs: binder.logs,
        rejects: pipeline.rejects.as_ref().map(|rejects| rejects.value.clone()),
    }
}

/// Resolves the names of a flow that gives a dimension its table.
pub fn bind_table(flow: &syntax::Flow, sources: &[Opened], diagnostics: &mut Diagnostics) -> Flow {
    Binder::new(diagnostics).bind_flow(flow, sources)
}

struct Binder<'a> {
    diagnostics: &'a mut Diagnostics,
    dimensions: Vec<(&'a syntax::Dimension, Option<&'a Dimension>)>,
    logs: Vec<Log>,
    loads: Vec<Load>,
    scope: Scope,
}

impl<'a> Binder<'a> {
    fn new(diagnostics: &'a mut Diagnostics) -> Self {
        Self {
            diagnostics,
            dimensions: Vec::new(),
            logs: Vec::new(),
            loads: Vec::new(),
            scope: Scope::default(),
        }
    }

    fn bind_flow(&mut self, flow: &syntax::Flow, sources: &[Opened]) -> Flow {
        let inputs;
        (self.scope, inputs) = sources::bind(flow, sources, self.diagnostics);
        let needs_records = |step: &syntax::Step| !matches!(step, syntax::Step::Load(load) if load.dimension.is_some());
        if flow.sources.is_empty() && !flow.incomplete && flow.steps.iter().any(needs_records) {
            self.diagnostics.error(None, "there are steps, and no <source> to give them records");
            self.scope.incomplete = true;
        }
        let mut steps = Vec::new();
        for step in &flow.steps {
            match step {
                syntax::Step::Match(step) => steps.push(Step::Match(self.bind_match(step))),
                syntax::Step::Load(load) => steps.extend(self.bind_load(load)),
            }
        }
        Flow { inputs, steps, output: self.scope.projection() }
    }

    fn bind_load(&mut self, load: &syntax::Load) -> Option<Step> {
        let options = load.options.value.clone();
        if let Some(name) = &load.dimension {
            let dimension = self.dimension_named(name, &name.span)?;
            let rows = if has_extension(&options.to, "xml") {
                Rows::ForgeDimension(dimension)
            } else {
                Rows::Dimension(dimension)
            };
            self.loads.push(Load { options, rows, id_columns: vec![("id".into(), dimension)] });
            return None;
        }
        if self.scope.fields.is_empty() && !self.scope.incomplete {
            self.diagnostics.error(&load.options.span, "no field is left to load");
        }
        let ids_of = |(name, slot): &(String, usize)| {
            self.scope.slots[*slot]
                .ids_of
                .iter()
                .map(|&dimension| (name.clone(), dimension))
                .collect::<Vec<_>>()
        };
        let tap =
            self.loads.iter().filter(|load| matches!(load.rows, Rows::Records { .. })).count();
        let rows = Rows::Records { tap, fields: self.scope.projection() };
        self.loads.push(Load {
            options,
            rows,
            id_columns: self.scope.fields.iter().flat_map(ids_of).collect(),
        });
        Some(Step::Tap)
    }
}
