//! A pipeline and its settings, as the package hands them over.

use std::path::PathBuf;

use pyo3::prelude::*;
use siftload::{Folders, Pipeline, Settings};

use crate::errors::{Result, Stop};
use crate::inputs::Input;
use crate::job;

#[derive(FromPyObject)]
pub struct Request<'py> {
    path: PathBuf,
    text: Option<String>,
    params: Vec<(String, String)>,
    inputs: Bound<'py, PyAny>,
    options: Options,
    monitor: Bound<'py, PyAny>,
    cluster: Option<Py<PyAny>>,
}

#[derive(FromPyObject)]
struct Options {
    threads: Option<u16>,
    batch_size: Option<std::num::NonZeroU32>,
    memory: Option<String>,
    dry_run: bool,
    reload: bool,
    force: bool,
    new_ids: bool,
    input_dir: Option<PathBuf>,
    output_dir: Option<PathBuf>,
    state_dir: Option<PathBuf>,
}

/// A pipeline that is yet to be opened.
pub struct Document {
    pub path: PathBuf,
    text: Option<String>,
}

impl Document {
    pub fn open(&self, settings: Settings) -> Result<Pipeline, siftload::Error> {
        match &self.text {
            Some(text) => Pipeline::from_text(text, &self.path, settings),
            None => Pipeline::open(&self.path, settings),
        }
    }
}

impl Request<'_> {
    /// Takes the inputs in, and does some work with the pipeline, as a [job](job::run).
    pub fn run<T: Send + 'static>(
        self,
        work: impl FnOnce(Document, Settings) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let Self { path, text, params, inputs, options, monitor, cluster } = self;
        let inputs: Vec<(String, Input)> = inputs.extract()?;
        job::run(monitor.py(), Some(&monitor), move |usual| {
            let Options { dry_run, reload, force, new_ids, .. } = options;
            let memory = options.memory.as_deref().map(siftload_cli::memory_size).transpose();
            let mut settings = Settings {
                params,
                folders: Folders {
                    input: options.input_dir,
                    output: options.output_dir,
                    state: options.state_dir,
                },
                threads: options.threads.unwrap_or(0).into(),
                batch_rows: options.batch_size.map_or(usual.batch_rows, |rows| rows.get() as usize),
                memory: memory
                    .map_err(|reason| Stop::usage(format!("memory: {reason}")))?
                    .unwrap_or(usual.memory),
                dry_run,
                reload,
                force,
                new_ids,
                cluster: cluster.map(|own| crate::cluster::of(own, usual.disk.cancel.clone())),
                ..usual
            };
            for (name, input) in inputs {
                let source = input.into_source(&name, &settings)?;
                settings.inputs.insert(name, source);
            }
            work(Document { path, text }, settings)
        })
    }
}
