//! Reads whatever it takes to find all the errors of a pipeline: dimensions and headers.

mod clashes;
mod dimensions;
mod sources;
mod spreading;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::ThreadPoolBuilder;
use siftload_dimensions::{Compare, Declarations, DimensionOptions};
use siftload_dsl::plan::Plan;
use siftload_dsl::{DiscoveredSchema, Span, syntax};
use siftload_engine::{Error, Event, Settings};
use siftload_extract::Source;
use siftload_state::{DeclaredDimension, FileVersion, SavedIds, ValueOrigins};

use self::sources::schemas;
pub(crate) use self::sources::{assume_headers, fill_lookups};
use crate::document::Document;
use crate::project::Project;
use crate::{OpenedInputs, Result};

/// A project on its way, which goes on after an error so as to report all the others with it.
pub(crate) struct Preparation {
    pub project: Project,
    /// The first failure to read something. Errors in the pipeline may be its cause, and go first.
    pub failure: Option<Error>,
    /// The files that are read, and so must not be written.
    inputs: Vec<PathBuf>,
    discovered: DiscoveredSchema,
    opened: OpenedInputs,
    /// It has taken all records through the steps, to find the fields.
    has_rehearsed: bool,
}

impl Preparation {
    pub fn start(document: &Document, settings: Settings) -> Result<(Self, syntax::Pipeline)> {
        let (mut syntax, diagnostics) = document.parse(&settings);
        syntax.flow.show_with_misses(&settings.shown);
        let pool = Arc::new(ThreadPoolBuilder::new().num_threads(settings.threads).build()?);
        let mut ids = SavedIds::new(settings.disk.clone(), syntax.state.clone(), Vec::new());
        ids.allows_new_ids = settings.new_ids;
        let project = Project {
            settings,
            pool,
            diagnostics,
            ids,
            notes: Vec::new(),
            samples: false,
            watched: Vec::new(),
        };
        Ok((
            Self {
                project,
                failure: None,
                inputs: vec![document.path.clone()],
                discovered: DiscoveredSchema::default(),
                opened: document.opened.clone(),
                has_rehearsed: false,
            },
            syntax,
        ))
    }

    pub fn finish(self, declared: Vec<Option<DeclaredDimension>>) -> Result<Project> {
        let Self { mut project, failure, .. } = self;
        if project.diagnostics.errors() > 0 {
            if let Some(failure) = failure {
                project.diagnostics.error(None, failure.to_string());
            }
            return Err(Error::Pipeline(project.diagnostics.into()));
        }
        if !project.diagnostics.is_empty() {
            (project.settings.observer)(Event::Warnings(&project.diagnostics));
        }
        project.ids.declared = declared.into_iter().flatten().collect();
        failure.map_or(Ok(project), Err)
    }

    /// Binds again as long as the data, or the last binding, has more to tell.
    pub fn bind(
        &mut self,
        syntax: &mut syntax::Pipeline,
        declared: &mut Vec<Option<DeclaredDimension>>,
    ) -> Result<(Plan, Vec<Option<Source>>)> {
        let mut discovered = std::mem::take(&mut self.discovered);
        let before = (self.project.diagnostics.clone(), self.project.notes.clone());
        loop {
            let sources = self.open_sources(&syntax.flow, syntax.custom.as_deref());
            let dimensions: Vec<_> = declared
                .iter()
                .map(|declared| Some(declared.as_ref()?.values.declared()))
                .collect();
            let known = discovered.wanted_dimensions.len();
            let mut plan = siftload_dsl::bind(
                syntax,
                &schemas(&sources),
                &dimensions,
                &mut discovered,
                &mut self.project.diagnostics,
            );
            let is_settled =
                !discovered.is_counting() && discovered.wanted_dimensions.len() == known;
            if is_settled || self.failure.is_some() || self.project.diagnostics.errors() > 0 {
                return Ok((plan, sources));
            } else if discovered.is_counting() {
                let sources =
                    fill_lookups(&mut plan.flow, sources.into_iter().flatten().collect())?;
                siftload_engine::rehearse(&plan.flow, &sources)?;
                discovered.settle();
                self.has_rehearsed = true;
            }
            for name in &discovered.wanted_dimensions[known..] {
                let options =
                    DimensionOptions { compare: Compare::Exact, ..DimensionOptions::new(name) };
                let values = Declarations::new(options.clone()).check().ok();
                declared.push(values.map(|values| DeclaredDimension {
                    values,
                    origin: ValueOrigins::Pipeline(Vec::new()),
                }));
                syntax.dimensions.push(syntax::Dimension {
                    options,
                    span: Span::default(),
                    values: None,
                });
            }
            (self.project.diagnostics, self.project.notes) = before.clone();
        }
    }

    fn attempt<T>(&mut self, outcome: Result<T, impl Into<Error>>) -> Option<T> {
        outcome.map_err(|error| _ = self.failure.get_or_insert(error.into())).ok()
    }

    fn watch(&mut self, path: &Path) {
        self.project.watched.extend(FileVersion::of(path).map(|version| (path.into(), version)));
    }
}
