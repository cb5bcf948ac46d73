//! Reads a pipeline and whatever it takes to find all its errors: dimensions and headers.

mod dimensions;

mod clashes;

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{BufReader, Read};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::{ThreadPool, ThreadPoolBuilder};
use siftload_core::xml::XmlText;
use siftload_dimensions::{Checked, Compare, Declarations, DimensionOptions, IdSpace, Places};
use siftload_dsl::plan::{Flow, Plan, Step, Transform};
use siftload_dsl::syntax::{self};
use siftload_dsl::{Diagnostics, Environment, Findings, Span};
use siftload_extract::{Conventions, ExtractError, Parsed, Source};
use siftload_transform::Operation;

use crate::error::{Error, Result};
use crate::inputs::{Inputs, SetAside, Version};
use crate::{Event, Settings};

/// Far above any pipeline; what is larger is a data file that was named by mistake.
const MAX_PIPELINE_BYTES: u64 = 64 << 20;

/// A pipeline that has no errors, with its dimensions read and its sources' headers known.
pub struct Pipeline {
    pub(crate) project: Project,
    pub(crate) sources: Vec<Source>,
    pub(crate) plan: Plan,
    pub(crate) path: PathBuf,
    /// Unless it is a Forge project.
    pub(crate) inputs: Option<Inputs>,
    /// How often the run has started again.
    pub(crate) round: usize,
    /// Another has changed a table while the input was read, so this time it does not let go.
    pub(crate) holds_databases: bool,
}

/// The part of a pipeline that does not depend on its sources.
pub(crate) struct Project {
    pub settings: Settings,
    pub pool: Arc<ThreadPool>,
    pub diagnostics: Diagnostics,
    pub state: PathBuf,
    pub declared: Vec<Declared>,
    pub notes: Vec<String>,
    /// The records that databases have refused so far, each with the number of its load.
    pub refused: std::sync::Mutex<Vec<(usize, siftload_core::RowError)>>,
    /// For a Forge project, the ids that its dimensions share.
    pub id_range: Option<RangeInclusive<i64>>,
    /// Their counter, once the dimensions are open.
    pub ids: Option<IdSpace>,
    /// Forge has left a file of the ids that it generated.
    pub has_forge_state: bool,
    /// The loads keep their first changes.
    pub samples: bool,
    /// The files that it reads besides the [`Inputs`], each as it was before that.
    watched: Vec<(PathBuf, Version)>,
}

pub(crate) struct Declared {
    pub values: Checked,
    pub origin: Origin,
}

/// Where each value of a dimension was written.
pub(crate) enum Origin {
    Pipeline(Vec<Span>),
    Files(Places),
}

impl Pipeline {
    /// Reads the pipeline at `path`.
    pub fn open(path: &Path, settings: Settings) -> Result<Self> {
        Self::open_without(path, settings, SetAside::new())
    }

    pub(crate) fn open_without(
        path: &Path,
        settings: Settings,
        set_aside: SetAside,
    ) -> Result<Self> {
        let (mut loader, mut syntax) = Loader::start(path, settings)?;
        let mut declared = loader.dimensions(&mut syntax);
        if let Some(project) = &mut syntax.forge {
            let read = crate::forge::read_properties(
                project,
                path.parent().unwrap_or(path),
                &mut loader.project.notes,
            );
            loader.attempt(read);
        }
        let Project { pool, settings, diagnostics, .. } = &loader.project;
        let inputs = (diagnostics.errors() == 0)
            .then(|| pool.install(|| Inputs::find(path, &mut syntax, settings, set_aside)));
        let inputs = inputs.and_then(|found| loader.attempt(found)).flatten();
        let (mut plan, sources) = loader.bind(&mut syntax, &mut declared)?;
        if let (Some(inputs), Some(failure), Project { pool, settings, .. }) =
            (&inputs, &loader.failure, &loader.project)
        {
            let damaged = pool.install(|| inputs.damaged(failure, settings))?;
            if !damaged.is_empty() {
                return Self::open_without(path, settings.clone(), damaged);
            }
        }
        loader.check_outputs(&syntax);
        let of_lookups =
            sources.iter().skip(syntax.flow.sources.len()).flatten().flat_map(Source::notes);
        loader.project.notes.extend(of_lookups);
        let project = loader.finish(declared)?;
        let sources = fill_lookups(&mut plan.flow, sources.into_iter().flatten().collect())?;
        Ok(Self {
            round: 0,
            holds_databases: false,
            project,
            sources,
            plan,
            path: path.into(),
            inputs,
        })
    }

    /// Its sources, in order.
    pub fn sources(&self) -> &[Source] {
        &self.sources
    }

    /// The line of the pipeline on which a [traced](siftload_extract::Trace) step stands.
    pub fn line(&self, site: &Span) -> usize {
        self.project.diagnostics.line(site)
    }
}

impl Project {
    pub fn open(path: &Path, settings: Settings) -> Result<Self> {
        let (mut loader, mut syntax) = Loader::start(path, settings)?;
        let declared = loader.dimensions(&mut syntax);
        loader.finish(declared)
    }

    pub fn check_unchanged(&self) -> Result<()> {
        self.watched.iter().try_for_each(|(path, version)| version.check(path))
    }
}

/// The environment variables that a pipeline can use.
pub fn variables() -> HashMap<String, String> {
    let text = |(name, value): (OsString, OsString)| {
        Some((name.into_string().ok()?, value.into_string().ok()?))
    };
    std::env::vars_os().filter_map(text).collect()
}

/// Forge's entities for the start of the run, here in UTC.
fn clock_entities() -> Vec<(String, String)> {
    let now = chrono::DateTime::<chrono::Utc>::from(std::time::SystemTime::now());
    [("current_date", "%m/%d/%Y"), ("current_time", "%H:%M:%S")]
        .map(|(name, layout)| (name.into(), now.format(layout).to_string()))
        .into()
}

/// Reads the table of each lookup into it, and returns the files that are left: the sources.
fn fill_lookups(flow: &mut Flow, mut files: Vec<Source>) -> Result<Vec<Source>> {
    let mut sources = files.len();
    for step in &mut flow.steps {
        let Step::Transform(Transform {
            operation: Operation::Lookup(table),
            lookup: Some(from),
            ..
        }) = step
        else {
            continue;
        };
        let mut conventions = Conventions::default();
        for chunk in files[from.file].chunks(Settings::BATCH_ROWS) {
            let Parsed { mut batch, sightings, .. } = chunk?.parse()?;
            table.add(&mut batch, &from.keys, &from.columns)?;
            batch.errors().first().map_or(Ok(()), |error| Err(error.locate(batch.origins())))?;
            conventions.check(batch.origins(), sightings)?;
        }
        table.seal()?;
        sources = sources.min(from.file);
    }
    files.truncate(sources);
    Ok(files)
}

struct Loader {
    project: Project,
    inputs: Vec<PathBuf>,
    /// The first failure to read something. Errors in the pipeline may be its cause, and go first.
    failure: Option<Error>,
    findings: Findings,
}

impl Loader {
    fn start(path: &Path, settings: Settings) -> Result<(Self, syntax::Pipeline)> {
        let mut text = String::new();
        let read = File::open(path).and_then(|file| {
            XmlText::new(BufReader::new(file))?.take(MAX_PIPELINE_BYTES).read_to_string(&mut text)
        });
        let mut diagnostics = Diagnostics::new(path.display().to_string(), text);
        let reason = match read {
            Ok(bytes) => (bytes as u64 == MAX_PIPELINE_BYTES)
                .then(|| "it is larger than the limit of 64 MiB".into()),
            Err(error) if error.raw_os_error().is_none() => {
                Some(format!("{error}; save it as UTF-8, or declare its encoding"))
            }
            Err(error) => Some(error.to_string()),
        };
        if let Some(reason) = reason {
            diagnostics
                .error(None, format!("cannot read the pipeline {}: {reason}", path.display()));
            return Err(Error::Pipeline(diagnostics.into()));
        }
        let folder = path.parent().unwrap_or(path).to_owned();
        let syntax = siftload_dsl::parse(
            &Environment {
                folder,
                params: settings.params.clone(),
                variables: variables(),
                folders: settings.folders.clone(),
                entities: clock_entities(),
            },
            &mut diagnostics,
        );
        let pool = Arc::new(ThreadPoolBuilder::new().num_threads(settings.threads).build()?);
        let project = Project {
            settings,
            pool,
            diagnostics,
            state: syntax.state.clone(),
            declared: Vec::new(),
            notes: Vec::new(),
            refused: Default::default(),
            id_range: syntax.forge.as_ref().map(|own| {
                own.ids.clone().unwrap_or(DimensionOptions::new("").first_id..=i64::MAX - 1)
            }),
            ids: None,
            samples: false,
            watched: Vec::new(),
            has_forge_state: syntax
                .forge
                .iter()
                .flat_map(|own| &own.saved_dimensions)
                .any(|path| path.exists()),
        };
        Ok((
            Self {
                project,
                inputs: vec![path.into()],
                failure: None,
                findings: Findings::default(),
            },
            syntax,
        ))
    }

    fn finish(self, declared: Vec<Option<Declared>>) -> Result<Project> {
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
        project.declared = declared.into_iter().flatten().collect();
        failure.map_or(Ok(project), Err)
    }

    /// Binds again as long as the data, or the last binding, has more to tell.
    fn bind(
        &mut self,
        syntax: &mut syntax::Pipeline,
        declared: &mut Vec<Option<Declared>>,
    ) -> Result<(Plan, Vec<Option<Source>>)> {
        let (mut findings, before) = (
            std::mem::take(&mut self.findings),
            (self.project.diagnostics.clone(), self.project.notes.clone()),
        );
        loop {
            let sources = self.open_sources(&syntax.flow);
            let dimensions = Vec::from_iter(
                declared.iter().map(|declared| Some(declared.as_ref()?.values.declared())),
            );
            let (known, has_failed) = (findings.wanted_dimensions.len(), self.failure.is_some());
            // With its dimensions unread, a Forge project would only have errors that follow from that.
            let opened = if has_failed && syntax.forge.is_some() {
                &Vec::from_iter(sources.iter().map(|_| None))
            } else {
                &sources
            };
            let mut plan = siftload_dsl::bind(
                syntax,
                opened,
                &dimensions,
                &mut findings,
                &mut self.project.diagnostics,
            );
            if has_failed
                || self.project.diagnostics.errors() > 0
                || (!findings.is_counting() && findings.wanted_dimensions.len() == known)
            {
                return Ok((plan, sources));
            } else if findings.is_counting() {
                let sources =
                    fill_lookups(&mut plan.flow, sources.into_iter().flatten().collect())?;
                self.project.pool.install(|| {
                    crate::feed::rehearse(&plan.flow, &sources, Settings::BATCH_ROWS)
                })?;
                findings.settle();
            }
            for name in &findings.wanted_dimensions[known..] {
                let options =
                    DimensionOptions { compare: Compare::Exact, ..DimensionOptions::new(name) };
                let values = Declarations::new(options.clone()).check().ok();
                declared.push(
                    values.map(|values| Declared { values, origin: Origin::Pipeline(Vec::new()) }),
                );
                syntax.dimensions.push(syntax::Dimension {
                    options,
                    span: Span::default(),
                    values: None,
                });
            }
            (self.project.diagnostics, self.project.notes) = before.clone();
        }
    }

    fn attempt<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.failure = self.failure.take().or(Some(error))).ok()
    }

    fn watch(&mut self, path: &Path) {
        self.project.watched.extend(Version::of(path).map(|version| (path.into(), version)));
    }

    fn open_sources(&mut self, flow: &syntax::Flow) -> Vec<Option<Source>> {
        let unlisted = flow.files().filter(|source| source.options.only.is_none());
        unlisted
            .flat_map(|source| siftload_extract::list(&source.options))
            .flatten()
            .for_each(|path| self.watch(&path));
        let open = |source: &syntax::Source| match Source::open(source.options.clone()) {
            Err(error @ ExtractError::UnknownFormat { .. }) => {
                self.project.diagnostics.error(&source.span, error.to_string());
                None
            }
            Err(ExtractError::Steps(errors)) => {
                errors
                    .into_iter()
                    .for_each(|(site, reason)| _ = self.project.diagnostics.error(&site, reason));
                None
            }
            opened => self.attempt(opened.map_err(Error::from)).inspect(|source| {
                self.inputs.extend(source.paths().map(Path::to_owned));
            }),
        };
        flow.files().map(open).collect()
    }
}
