//! From [`Pipeline`] to [`Plan`].

mod forge;
mod load;
mod matching;
mod scope;
mod sources;
mod transform;

use siftload_core::Quoted;
use siftload_dimensions::Dimension;
use siftload_extract::Source;

pub use self::forge::Findings;
use self::scope::Scope;
use crate::Diagnostics;
use crate::plan::{Description, Export, Flow, Input, Load, Log, Plan, Stage, Step};
use crate::syntax::{self, Action, Pipeline};

/// A source whose headers have been read, or `None` if that failed. Binding then finds what it can.
pub type Opened = Option<Source>;

/// Resolves a pipeline's names. `sources` go with the [files](syntax::Flow::files) of its flow, and
/// `dimensions` with its dimensions. The plan may be run only if all are there and `diagnostics` has no error afterwards.
pub fn bind(
    pipeline: &Pipeline,
    sources: &[Opened],
    dimensions: &[Option<&Dimension>],
    findings: &mut Findings,
    diagnostics: &mut Diagnostics,
) -> Plan {
    let mut binder = Binder::new(findings, diagnostics);
    binder.dimensions = pipeline.dimensions.iter().zip(dimensions.iter().copied()).collect();
    binder.logs = pipeline.logs.iter().map(|log| log.value.clone()).collect();
    binder.reads_lineages = pipeline.flow.reads_lineages
        || pipeline.forge.as_ref().is_some_and(|own| own.reads_lineages);
    let flow = match &pipeline.forge {
        Some(project) => {
            binder.bind_project(project, sources).unwrap_or_else(|| binder.finish_flow(Vec::new()))
        }
        None => binder.bind_flow(&pipeline.flow, sources),
    };
    if pipeline.forge.is_none()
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
        descriptions: binder.descriptions,
        logs: binder.logs,
        rejects: pipeline.rejects.as_ref().map(|rejects| rejects.value.clone()),
    }
}

/// Resolves the names of a flow that gives a dimension its table.
pub fn bind_table(flow: &syntax::Flow, sources: &[Opened], diagnostics: &mut Diagnostics) -> Flow {
    Binder::new(&mut Findings::default(), diagnostics).bind_flow(flow, sources)
}

struct Binder<'a> {
    diagnostics: &'a mut Diagnostics,
    dimensions: Vec<(&'a syntax::Dimension, Option<&'a Dimension>)>,
    /// The tables of the lookups that are still to come, each with its number among the files.
    lookup_files: std::vec::IntoIter<(usize, &'a Opened)>,
    /// The details that have a load of their own.
    loaded_details: Vec<String>,
    scope: Scope,
    steps: Vec<Step>,
    stages: Vec<Stage>,
    unseen_fields: Vec<String>,
    logs: Vec<Log>,
    loads: Vec<Load>,
    exports: Vec<Export>,
    descriptions: Vec<Description>,
    findings: &'a mut Findings,
    /// Within a branch of `VOID IF`, the slot that says which records take it.
    guard: Option<usize>,
    /// Each match must also give the lineages of its values.
    reads_lineages: bool,
    /// The steps in hand come before a Forge cache or join.
    is_in_feed: bool,
    /// An adapter has no records, so a property may be missing by nobody's fault.
    has_empty_input: bool,
}

impl<'a> Binder<'a> {
    fn new(findings: &'a mut Findings, diagnostics: &'a mut Diagnostics) -> Self {
        let (dimensions, lookup_files, loaded_details, steps, logs, loads, exports) =
            Default::default();
        Self {
            diagnostics,
            dimensions,
            lookup_files,
            loaded_details,
            scope: Scope::new(),
            steps,
            logs,
            loads,
            exports,
            stages: Vec::new(),
            unseen_fields: Vec::new(),
            descriptions: Vec::new(),
            findings,
            guard: None,
            reads_lineages: false,
            is_in_feed: false,
            has_empty_input: false,
        }
    }

    fn bind_flow(&mut self, flow: &syntax::Flow, files: &'a [Opened]) -> Flow {
        let inputs;
        (self.scope, inputs) = sources::bind(flow, &files[..flow.sources.len()], self.diagnostics);
        self.lookup_files =
            Vec::from_iter(files.iter().enumerate().skip(flow.sources.len())).into_iter();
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
                Action::Match(step) => _ = self.bind_match(step),
                Action::Forge(statements) => self.bind_statements(statements),
                Action::Transform(step) => self.bind_transform(step),
                Action::Load(load) => self.bind_load(load),
                Action::Export(export) => {
                    let found = self.dimension_named(&export.dimension, &export.dimension.span);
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
    fn end_stage(&mut self, title: String, line: Option<usize>) {
        let steps = self.stages.last().map_or(0, |last| last.steps.end)..self.steps.len();
        self.stages.push(Stage { title, line, steps });
    }

    fn finish_flow(&mut self, inputs: Vec<Input>) -> Flow {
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
