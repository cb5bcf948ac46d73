//! From [`Pipeline`] to [`Plan`].

mod load;
mod matching;
mod scope;
mod sources;
mod transform;

use siftload_core::Quoted;
use siftload_dimensions::Dimension;
use siftload_extract::Source;

use self::scope::Scope;
use crate::Diagnostics;
use crate::plan::{Export, Flow, Load, Log, Plan, Step};
use crate::syntax::{self, Action, Pipeline};

/// A source whose headers have been read, or `None` if that failed. Binding then finds what it can.
pub type Opened = Option<Source>;

/// Resolves a pipeline's names. `sources` go with the [files](syntax::Flow::files) of its flow, and
/// `dimensions` with its dimensions. The plan may be run only if all are there and `diagnostics` has no error afterwards.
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
    if binder.loads.is_empty() && binder.exports.is_empty() && binder.diagnostics.errors() == 0 {
        binder.diagnostics.warning(None, "the pipeline has no <load>, so it writes no table");
    }
    Plan {
        flow,
        loads: binder.loads,
        exports: binder.exports,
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
    /// The tables of the lookups that are still to come, each with its number among the files.
    lookup_files: std::vec::IntoIter<(usize, &'a Opened)>,
    /// The details that have a load of their own.
    loaded_details: Vec<String>,
    scope: Scope,
    steps: Vec<Step>,
    logs: Vec<Log>,
    loads: Vec<Load>,
    exports: Vec<Export>,
}

impl<'a> Binder<'a> {
    fn new(diagnostics: &'a mut Diagnostics) -> Self {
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
                Action::Match(step) => self.bind_match(step),
                Action::Transform(step) => self.bind_transform(step),
                Action::Load(load) => self.bind_load(load),
                Action::Export(export) => {
                    let found = self.dimension_named(&export.dimension, &export.dimension.span);
                    self.exports.extend(
                        found.map(|dimension| Export { dimension, to: export.to.value.clone() }),
                    );
                }
            }
        }
        self.scope.current = 0;
        let fields =
            self.scope.here().fields.iter().map(|(name, slot)| {
                (name.clone(), siftload_core::ColumnRef { slot: *slot, depth: 0 })
            });
        Flow {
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
