//! Opens a pipeline.

use std::path::{Path, PathBuf};

use siftload_core::{RowError, pipe, timing};
use siftload_dsl::plan::Plan;
use siftload_dsl::{Span, syntax};
use siftload_engine::{Error, Settings};
use siftload_extract::Source;
use siftload_state::{DamagedFiles, Inputs};

use crate::Result;
use crate::document::Document;
use crate::prepare::{Preparation, assume_headers, fill_lookups};
use crate::project::Project;

/// A pipeline that has no errors, with its dimensions read and its sources' headers known.
pub struct Pipeline {
    pub(crate) document: Document,
    pub(crate) project: Project,
    pub(crate) sources: Vec<Source>,
    pub(crate) plan: Plan,
    /// The files of its sources, unless a dialect or the program gives the records.
    pub(crate) inputs: Option<Inputs>,
    pub(crate) earlier: EarlierTries,
}

/// What a run has learnt from the tries that it gave up.
#[derive(Default)]
pub(crate) struct EarlierTries {
    pub count: usize,
    /// The records that databases have refused, each with the number of its load.
    pub refused: Vec<(usize, RowError)>,
    /// Another has changed a table while the input was read, so this time it does not let go.
    pub holds_databases: bool,
    /// The workers of a cluster have overlooked a new value.
    pub surveys_alone: bool,
}

impl Pipeline {
    /// Reads the pipeline at `path`, its dimensions, its lookups and the headers of its sources.
    ///
    /// # Errors
    ///
    /// [`Error::Pipeline`](crate::Error::Pipeline) lists all that is wrong with the pipeline itself.
    /// Any other error is of a file that it names.
    pub fn open(path: &Path, settings: Settings) -> Result<Self> {
        Self::prepare(Document::read(path)?, settings, DamagedFiles::new())
    }

    /// Takes `text` as if it were the pipeline at `path`, which need not exist. Messages give that
    /// name, and relative paths and the state folder start beside it.
    ///
    /// # Errors
    ///
    /// Fails as [`open`](Self::open) does.
    pub fn from_text(text: &str, path: impl AsRef<Path>, settings: Settings) -> Result<Self> {
        Self::prepare(Document::new(path.as_ref(), text), settings, DamagedFiles::new())
    }

    pub(crate) fn prepare(
        document: Document,
        settings: Settings,
        set_aside: DamagedFiles,
    ) -> Result<Self> {
        let (preparation, syntax) = Preparation::start(&document, settings)?;
        let pool = preparation.project.pool.clone();
        let outputs: Vec<PathBuf> = syntax.outputs().map(|(path, ..)| path.into()).collect();
        let is_run = !preparation.project.settings.dry_run;
        pool.install(|| Self::read_headers(document, preparation, syntax, set_aside)).inspect_err(
            |_| outputs.iter().filter(|_| is_run).for_each(|path| pipe::release_reader(path)),
        )
    }

    fn read_headers(
        document: Document,
        mut preparation: Preparation,
        mut syntax: syntax::Pipeline,
        set_aside: DamagedFiles,
    ) -> Result<Self> {
        let _timer = timing::in_order("open");
        let is_spread = preparation.project.settings.cluster.is_some();
        if is_spread {
            let errors = preparation.project.diagnostics.errors();
            preparation.check_spreadable(&syntax);
            if preparation.project.diagnostics.errors() > errors {
                return Err(Error::Pipeline(preparation.project.diagnostics.into()));
            }
        }
        let mut declared = preparation.dimensions(&mut syntax);
        for (source, opened) in
            syntax.flow.sources.iter_mut().zip(document.opened_sources.iter().flatten())
        {
            (source.options.only, source.options.known_columns) = opened.clone();
        }
        let is_worker = document.opened_sources.is_some();
        let inputs = (!is_worker)
            .then(|| preparation.find_inputs(&document.path, &mut syntax, set_aside))
            .flatten();
        // A run that has nothing to load needs no header, and so downloads none.
        let is_blind = inputs.as_ref().is_some_and(|inputs| inputs.is_quiet_in_bucket)
            && !document.needs_headers
            && !preparation.project.settings.dry_run
            && syntax.flow.loads().iter().all(|(load, _)| load.changes_to.is_none());
        if is_blind {
            assume_headers(&mut syntax);
        }
        let (mut plan, sources) = preparation.bind(&mut syntax, &mut declared)?;
        if is_blind && preparation.project.diagnostics.errors() > 0 {
            let document = Document { needs_headers: true, ..document };
            return Self::prepare(document, preparation.project.settings, DamagedFiles::new());
        }

        if let (Some(inputs), Some(failure)) = (&inputs, &preparation.failure) {
            let damaged = inputs.damaged(failure.is_of_file())?;
            if !damaged.is_empty() {
                return Self::prepare(document, preparation.project.settings, damaged);
            }
        }
        if is_spread {
            preparation.check_opened_spreadable(&sources);
        }
        if !is_worker {
            preparation.check_outputs(&syntax);
        }
        let lookups = sources.iter().skip(syntax.flow.sources.len()).flatten();
        preparation.project.notes.extend(lookups.flat_map(Source::notes));
        let project = preparation.finish(declared)?;
        let sources = fill_lookups(&mut plan.flow, sources.into_iter().flatten().collect())?;
        Ok(Self { document, project, sources, plan, inputs, earlier: EarlierTries::default() })
    }

    /// Returns its sources, in order.
    pub fn sources(&self) -> &[Source] {
        &self.sources
    }

    /// Returns its sources, for a program that only wants their records.
    pub fn into_sources(self) -> Vec<Source> {
        self.sources
    }

    /// Whether it has a load to standard output.
    pub fn writes_standard_output(&self) -> bool {
        self.tables().iter().any(|load| load.to.path().is_some_and(pipe::is_standard))
    }

    /// Returns the line of the pipeline on which a [traced](siftload_extract::Trace) step stands.
    pub fn line(&self, site: &Span) -> usize {
        self.project.diagnostics.line(site)
    }
}
