//! A cluster that Python code drives, and the worker that its tasks open.

use std::io;
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use siftload::cluster::{self, Cluster, Round, TaskResults};
use siftload::{CancelToken, Settings};
use siftload_core::flow::lock;

use crate::errors::{Result, guarded};

/// It has the methods of `siftload._cluster.Cluster`.
struct PythonCluster {
    own: Py<PyAny>,
    task_bytes: Option<u64>,
    cancel: CancelToken,
}

/// Waiting for its tasks ends once `cancel` is set.
pub fn of(own: Py<PyAny>, cancel: CancelToken) -> Arc<dyn Cluster> {
    let task_bytes =
        Python::attach(|py| own.getattr(py, "task_bytes").and_then(|bytes| bytes.extract(py)).ok());
    Arc::new(PythonCluster { own, task_bytes, cancel })
}

fn failed(py: Python, error: PyErr) -> io::Error {
    io::Error::other(error.value(py).to_string())
}

impl Cluster for PythonCluster {
    fn slots(&self) -> io::Result<usize> {
        Python::attach(|py| {
            self.own
                .call_method0(py, "slots")
                .and_then(|slots| slots.extract(py))
                .map_err(|error| failed(py, error))
        })
    }

    fn task_bytes(&self) -> Option<u64> {
        self.task_bytes
    }

    fn run(&self, round: Round) -> TaskResults<'_> {
        let arguments = (
            round.job,
            round.parameters,
            round.briefing,
            round.tasks,
            round.kept,
            round.takes_kept,
        );
        match Python::attach(|py| {
            self.own.call_method1(py, "run", arguments).map_err(|error| failed(py, error))
        }) {
            Ok(generator) => Box::new(Results { generator, cancel: &self.cancel }),
            Err(error) => Box::new([Err(error)].into_iter()),
        }
    }
}

/// The generator yields `None` now and then while it waits.
struct Results<'a> {
    generator: Py<PyAny>,
    cancel: &'a CancelToken,
}

impl Iterator for Results<'_> {
    type Item = io::Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        let poll = |py: Python| -> io::Result<Option<PyBackedBytes>> {
            self.cancel.check()?;
            self.generator
                .call_method0(py, "__next__")
                .and_then(|result| Ok(result.extract(py)?))
                .map_err(|error| failed(py, error))
        };
        std::iter::repeat_with(|| Python::attach(poll))
            .find_map(Result::transpose)
            .map(|result| result.map(|bytes| bytes.to_vec()))
    }
}

impl Drop for Results<'_> {
    fn drop(&mut self) {
        Python::attach(|py| _ = self.generator.call_method0(py, "close"));
    }
}

/// The pipeline of one job, as a process of the cluster has opened it.
#[pyclass(frozen, module = "siftload._native")]
pub struct Worker(Mutex<cluster::Worker>);

#[pymethods]
impl Worker {
    #[new]
    fn new(py: Python, job: &[u8], parameters: &[u8]) -> Result<Self> {
        // The cluster gives each task one core.
        let open = || Ok(cluster::Worker::open(job, parameters, &Settings::default().threads(1))?);
        py.detach(|| guarded(open)).map(|worker| Self(worker.into()))
    }

    fn run<'py>(
        &self,
        py: Python<'py>,
        briefing: &[u8],
        task: &[u8],
        kept: Vec<PyBackedBytes>,
    ) -> Result<Vec<Bound<'py, PyBytes>>> {
        let kept: Vec<&[u8]> = kept.iter().map(AsRef::as_ref).collect();
        let outputs = py.detach(|| guarded(|| Ok(lock(&self.0).run(briefing, task, &kept)?)))?;
        Ok(outputs.into_iter().map(|output| PyBytes::new(py, &output)).collect())
    }
}
