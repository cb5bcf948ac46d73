//! From [`Pipeline`] to [`Plan`].

mod discovered;
mod load;
mod matching;
mod reshape;
pub(crate) mod scope;
mod sources;
mod transform;

use std::rc::Rc;

use siftload_core::ColumnRef;
use siftload_core::Quoted;
use siftload_core::source::SourceSchema;
use siftload_dimensions::Dimension;
use siftload_loader::{InputColumn, LoadOptions};

pub use self::discovered::DiscoveredSchema;
use self::scope::Scope;
use crate::Diagnostics;
use crate::Spanned;
use crate::plan::{Annotation, ElementSteps, Export, Flow, InputSlot, Load, Log, Plan, Step};
use crate::syntax::{self, Action, Pipeline};

/// The columns of a source, or `None` if it could not be opened. Binding then finds what it can.
pub type OpenedSchema = Option<SourceSchema>;

const UNDECLARED: &str = "declare it with <dimension>";

/// Resolves a pipeline's names. `sources` go with the [files](syntax::Flow::files) of its flow, and
/// `dimensions` with its dimensions. The plan may be run only if all are there and `diagnostics` has no error afterwards.
pub fn bind(
    pipeline: &Pipeline,
    sources: &[OpenedSchema],
    dimensions: &[Option<&Dimension>],
    discovered: &mut DiscoveredSchema,
    diagnostics: &mut Diagnostics,
) -> Plan {
    let mut binder = Binder::new(discovered, diagnostics);
    binder.dimensions = pipeline.dimensions.iter().zip(dimensions.iter().copied()).collect();
    binder.logs = pipeline.logs.iter().map(|log| log.value.clone()).collect();
    let flow = match &pipeline.custom {
        Some(custom) => {
            custom.bind(&mut binder, sources).unwrap_or_else(|| binder.finish_flow(Vec::new()))
        }
        None => binder.bind_flow(&pipeline.flow, sources),
    };
    if pipeline.custom.is_none()
        && binder.loads.is_empty()
        && binder.exports.is_empty()
        && binder.diagnostics.errors() == 0
    {
        binder.diagnostics.warning(None, "the pipeline has no <load>, so it writes no table");
    }
    if let Some(span) = pipeline
        .skip_loaded
        .as_ref()
        .filter(|_| binder.loads.is_empty() && binder.diagnostics.errors() == 0)
    {
        binder.diagnostics.error(
            span,
            "skip-loaded needs a <load> of records, whose table tells what has been loaded",
        );
    }
    binder.check_deliveries(pipeline);
    Plan {
        stages: binder.stages,
        unseen_fields: binder.unseen_fields,
        flow,
        loads: binder.loads,
        exports: binder.exports,
        annotations: binder.annotations,
        logs: binder.logs,
        rejects: pipeline.rejects.as_ref().map(|rejects| rejects.value.clone()),
    }
}

/// Resolves the names of a flow that gives a dimension its table.
pub fn bind_table(
    flow: &syntax::Flow,
    sources: &[OpenedSchema],
    diagnostics: &mut Diagnostics,
) -> Flow {
    Binder::new(&mut DiscoveredSchema::default(), diagnostics).bind_flow(flow, sources)
}

/// Changes how a load treats its columns, and may add some. Unless it describes them, the usual rules do.
pub type LoadHook = Rc<
    dyn Fn(
        &mut Binder,
        &mut Spanned<LoadOptions>,
        &mut Vec<(String, ColumnRef)>,
    ) -> Option<Vec<InputColumn>>,
>;

/// A plan that is being made, and the fields that its next step can see.
pub struct Binder<'a> {
    /// What is wrong with the pipeline so far.
    pub diagnostics: &'a mut Diagnostics,
    /// Each dimension as it is declared, and with its values if those could be read.
    pub dimensions: Vec<(&'a syntax::Dimension, Option<&'a Dimension>)>,
    /// The tables of the lookups that are still to come, each with its number among the files.
    lookup_files: std::vec::IntoIter<(usize, &'a OpenedSchema)>,
    /// The details that have a load of their own.
    loaded_details: Vec<String>,
    /// The fields at this point.
    pub scope: Scope,
    steps: Vec<Step>,
    stages: Vec<ElementSteps>,
    unseen_fields: Vec<String>,
    /// The logs that matches can write to.
    pub logs: Vec<Log>,
    loads: Vec<Load>,
    /// The dimensions that are written.
    pub exports: Vec<Export>,
    /// What records tell of dimension values.
    pub annotations: Vec<Box<dyn Annotation>>,
    /// What earlier bindings have learnt, and what this one wants to know.
    pub discovered: &'a mut DiscoveredSchema,
    /// Has a say in each load from here on.
    pub load_hook: Option<LoadHook>,
}

impl<'a> Binder<'a> {
    fn new(discovered: &'a mut DiscoveredSchema, diagnostics: &'a mut Diagnostics) -> Self {
        let (dimensions, lookup_files, loaded_details, steps, logs, loads, exports) =
            Default::default();
        Self {
            diagnostics,
            dimensions,
            lookup_files,
            loaded_details,
            scope: Scope::default(),
            steps,
            logs,
            loads,
            exports,
            stages: Vec::new(),
            unseen_fields: Vec::new(),
            annotations: Vec::new(),
            discovered,
            load_hook: None,
        }
    }

    fn bind_flow(&mut self, flow: &syntax::Flow, files: &'a [OpenedSchema]) -> Flow {
        let inputs;
        (self.scope, inputs) = sources::bind(flow, &files[..flow.sources.len()], self.diagnostics);
        self.lookup_files =
            files.iter().enumerate().skip(flow.sources.len()).collect::<Vec<_>>().into_iter();
        let loads = flow.steps.iter().filter(|step| matches!(step.action, Action::Load(_)));
        self.loaded_details =
            loads.filter_map(|step| Some(step.detail.as_ref()?.value.clone())).collect();
        if flow.sources.is_empty()
            && !flow.incomplete
            && flow.steps.iter().any(syntax::Step::needs_records)
        {
            self.diagnostics.error(None, "there are steps, and no <source> to give them records");
            self.scope.incomplete = true;
        }
        for step in &flow.steps {
            self.enter(step.detail.as_ref());
            match &step.action {
                Action::Match(step) => self.bind_match(step),
                Action::Custom(step) => step.bind(self),
                Action::Transform(step) => self.bind_transform(step),
                Action::Load(load) => self.bind_load(load),
                Action::Export(export) => {
                    let found = self.dimension_named(&export.dimension, UNDECLARED);
                    self.exports.extend(found.map(|dimension| Export {
                        dimension: Some(dimension),
                        to: export.to.value.clone(),
                    }));
                    continue;
                }
            }
            let title = match &step.action {
                Action::Load(load) => format!(r#"{} to="{}""#, *step.title, load.options.to),
                _ => step.title.value.clone(),
            };
            self.end_stage(title, Some(self.diagnostics.line(&step.title.span)));
        }
        self.bind_parents(flow);
        self.finish_flow(inputs)
    }

    /// Names the steps since the last stage.
    pub fn end_stage(&mut self, title: String, line: Option<usize>) {
        let steps = self.stages.last().map_or(0, |last| last.steps.end)..self.steps.len();
        self.stages.push(ElementSteps { title, line, steps });
    }

    /// Ends a flow that starts from these slots, with the steps so far.
    pub fn finish_flow(&mut self, inputs: Vec<InputSlot>) -> Flow {
        self.scope.current = 0;
        let fields =
            self.scope.here().fields.iter().map(|(name, slot)| {
                (name.clone(), siftload_core::ColumnRef { slot: *slot, depth: 0 })
            });
        Flow {
            feed: None,
            shares_ids: false,
            inputs,
            output: self.project(fields.collect()),
            steps: std::mem::take(&mut self.steps),
            marks: (0..self.scope.slots.len()).map(|slot| self.scope.marks(slot)).collect(),
        }
    }

    /// Makes a step's table the current one. In place of an unknown detail it takes the records.
    fn enter(&mut self, detail: Option<&crate::Spanned>) {
        self.scope.current = detail.and_then(|path| self.scope.detail_at(0, path)).unwrap_or(0);
        if let Some(path) = detail.filter(|_| self.scope.current == 0 && !self.scope.incomplete) {
            let known = self.scope.tables[1..].iter().map(|table| table.name.as_str());
            self.diagnostics
                .error(&path.span, format!("there is no detail table {}", Quoted(path)))
                .help(r#"<extract detail="…"> and <explode> make one"#)
                .suggest(path, known);
            self.scope.incomplete = true;
        }
    }
}
