//! The side of a run that each process of a cluster has.

use std::collections::HashMap;
use std::hash::Hasher;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use rayon::ThreadPool;
use serde::{Deserialize, Serialize};
use siftload_commit::place;
use siftload_core::source::RecordSource;
use siftload_engine::{Cluster, Error, Settings, Spread, TaskRunner};
use siftload_extract::Source;
use siftload_matcher::GrowingMatcher;

use crate::document::Document;
use crate::pipeline::Pipeline;
use crate::{Result, variables};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// How the coordinator has opened its pipeline.
#[derive(Serialize, Deserialize)]
struct Job {
    /// It comes first, so that any version can read it.
    version: String,
    path: PathBuf,
    text: String,
    now: SystemTime,
    state: Option<PathBuf>,
    batch_rows: usize,
    memory: usize,
    sources: Vec<OpenedSource>,
    fingerprint: u64,
}

/// The files that a source has opened, and the columns that it has had before.
pub(crate) type OpenedSource = (Option<Vec<PathBuf>>, Vec<String>);

/// The parameters, and the environment variables that the pipeline names.
type Parameters = (Vec<(String, String)>, HashMap<String, String>);

fn unusable(error: postcard::Error) -> Error {
    Error::Cluster(format!("the job cannot be passed on: {error}"))
}

impl Pipeline {
    pub(crate) fn spread(
        &self,
        cluster: Arc<dyn Cluster>,
        sources: &[Source],
        dimensions: &[GrowingMatcher],
    ) -> Result<Spread> {
        let (settings, text) = (&self.project.settings, self.project.diagnostics.text());
        let job = Job {
            version: VERSION.into(),
            path: self.document.path.clone(),
            text: self.document.text.to_string(),
            now: self.document.now,
            state: settings.folders.state.clone(),
            batch_rows: settings.batch_rows,
            memory: settings.memory,
            sources: sources
                .iter()
                .map(|source| {
                    (source.options().only.clone(), source.options().known_columns.clone())
                })
                .collect(),
            fingerprint: self.fingerprint(sources, dimensions),
        };
        let named =
            variables().into_iter().filter(|(name, _)| text.contains(&format!("env.{name}")));
        let parameters: Parameters = (settings.params.clone(), named.collect());
        let (job, parameters) = (
            postcard::to_stdvec(&job).map_err(unusable)?,
            postcard::to_stdvec(&parameters).map_err(unusable)?,
        );
        Ok(Spread { cluster, job, parameters, surveys_alone: self.earlier.surveys_alone })
    }

    /// It differs between two machines that have other files under the same names. Objects are
    /// the same for all, and the coordinator checks at the end that none has changed.
    fn fingerprint(&self, sources: &[Source], dimensions: &[GrowingMatcher]) -> u64 {
        let paths = sources
            .iter()
            .flat_map(Source::paths)
            .chain(self.project.watched.iter().map(|(path, _)| &**path));
        let files = paths
            .filter(|path| !place::is_remote(path))
            .map(|path| path.metadata().ok().map(|file| (file.len(), file.modified().ok())));
        let columns = sources.iter().map(|source| {
            source
                .describe()
                .flattened()
                .0
                .fields()
                .iter()
                .map(|field| (field.name().clone(), field.data_type().to_string()))
                .collect::<Vec<_>>()
        });
        let ids = dimensions.iter().map(|growing| {
            (growing.matcher().dimension().values().len(), growing.ledger().journal().entries())
        });
        let all = (
            self.project.diagnostics.text(),
            files.collect::<Vec<_>>(),
            columns.collect::<Vec<_>>(),
            ids.collect::<Vec<_>>(),
            self.document.opened.versions(),
        );
        let mut hasher = twox_hash::XxHash64::default();
        std::hash::Hash::hash(&all, &mut hasher);
        hasher.finish()
    }
}

/// Runs the tasks of one job in a process of a [`Cluster`]. Relative paths must lead to the same
/// files as they do for the coordinator.
pub struct Worker {
    runner: TaskRunner,
    pool: Arc<ThreadPool>,
}

impl Worker {
    /// Opens the pipeline of a [round](crate::cluster::Round). Of the settings, only the threads
    /// and the disk count.
    ///
    /// # Errors
    ///
    /// Fails if it has another version of siftload, or sees other files, than the coordinator.
    pub fn open(job: &[u8], parameters: &[u8], settings: &Settings) -> Result<Self> {
        let version: &str = postcard::from_bytes(job).map_err(unusable)?;
        if version != VERSION {
            return Err(Error::Cluster(format!(
                "a worker has siftload {VERSION}, and the coordinator {version}"
            )));
        }
        let (job, (params, variables)): (Job, Parameters) = (
            postcard::from_bytes(job).map_err(unusable)?,
            postcard::from_bytes(parameters).map_err(unusable)?,
        );
        let Job { batch_rows, memory, .. } = job;
        let mut own = Settings {
            params,
            batch_rows,
            memory,
            threads: settings.threads,
            disk: settings.disk.clone(),
            dry_run: true,
            ..Settings::default()
        };
        own.folders.state = job.state;
        let document = Document {
            variables: Some(variables),
            now: job.now,
            opened_sources: Some(job.sources),
            ..Document::new(&job.path, &job.text)
        };
        let mut pipeline = Pipeline::prepare(document, own, Default::default())?;
        let dimensions = pipeline.open_dimensions()?;
        if pipeline.fingerprint(&pipeline.sources, &dimensions) != job.fingerprint {
            return Err(Error::Cluster("a worker sees other files or ids than the coordinator; either one has changed during the run, or they are neither in a bucket nor on a disk that all machines share".into()));
        }
        let Pipeline { plan, sources, project, .. } = pipeline;
        Ok(Self {
            runner: TaskRunner::new(plan, sources, project.settings, dimensions),
            pool: project.pool,
        })
    }

    /// Runs a task of a round with the kept outputs that it takes, and returns its own outputs.
    ///
    /// # Errors
    ///
    /// Fails if a message is damaged. Any other fault is reported to the coordinator in the outputs.
    pub fn run(&mut self, briefing: &[u8], task: &[u8], kept: &[&[u8]]) -> Result<Vec<Vec<u8>>> {
        self.pool.install(|| self.runner.run(briefing, task, kept))
    }
}
