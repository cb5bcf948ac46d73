//! The records of a file or a table, which are read as they are asked for.

use std::cell::Cell;
use std::sync::{Arc, Mutex};

use arrow::array::{RecordBatch, RecordBatchIterator};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use pyo3_arrow::ffi::to_schema_pycapsule;
use siftload::source::{RecordSource, SourceReader};
use siftload::{Error, Fault};
use siftload_core::flow::lock;

use crate::errors::{Result, Stop, guarded};
use crate::outputs::{Table, stream};
use crate::request::Request;

thread_local! {
    static IS_NESTED: Cell<bool> = const { Cell::new(false) };
}

/// Calls into another library, which may let go of the GIL and then read a stream of ours on this
/// thread. PyO3 would think that it still had the GIL, so that stream must leave Python alone.
pub fn calling_out<T>(call: impl FnOnce() -> T) -> T {
    let before = IS_NESTED.replace(true);
    let outcome = call();
    IS_NESTED.set(before);
    outcome
}

/// The one source of a pipeline. Each reading starts at its first record.
#[pyclass(frozen, module = "siftload._native")]
pub struct Records {
    source: Arc<dyn RecordSource>,
    schema: SchemaRef,
    opening_notes: Vec<String>,
    /// Whether it is a pipe, which a pipeline could not open again.
    #[pyo3(get)]
    is_pipe: bool,
}

pub fn start(source: Arc<dyn RecordSource>) -> Result<SourceReader> {
    Ok(SourceReader::new(source).map_err(Error::from)?)
}

impl Records {
    pub fn source(&self) -> Arc<dyn RecordSource> {
        self.source.clone()
    }

    /// Starts no thread until a batch is asked for, since DuckDB opens a stream only for its schema.
    fn reading(&self) -> impl Iterator<Item = Result<RecordBatch>> + Send + use<> {
        let (source, mut reader) = (self.source(), None);
        let mut next = move || {
            let reader = match &mut reader {
                Some(reader) => reader,
                none => none.insert(start(source.clone())?),
            };
            Ok(reader.next().transpose()?)
        };
        std::iter::from_fn(move || guarded(&mut next).transpose())
    }
}

#[pymethods]
impl Records {
    #[new]
    fn new(request: Request) -> PyResult<Self> {
        request.run(|document, settings| {
            let source = document
                .open(settings)?
                .into_sources()
                .pop()
                .ok_or_else(|| Stop::usage("there is no source"))?;
            let (schema, opening_notes) =
                (source.describe().flattened().0, source.notes().collect());
            Ok(Self { is_pipe: source.is_pipe(), source: Arc::new(source), schema, opening_notes })
        })
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let caller = std::thread::current().id();
        let batches = self.reading().map(move |batch| {
            // On another thread, the GIL may be held by one that waits for it.
            let outcome = if std::thread::current().id() == caller && !IS_NESTED.get() {
                batch.and_then(unless_interrupted)
            } else {
                batch
            };
            // The message passes through C, as a text that ends at a NUL.
            outcome
                .map_err(|stop| ArrowError::ExternalError(stop.message().replace('\0', " ").into()))
        });
        stream(py, RecordBatchIterator::new(batches, self.schema.clone()))
    }

    fn schema<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        Ok(to_schema_pycapsule(py, self.schema.as_ref())?)
    }

    fn batches(&self) -> Batches {
        Batches(Mutex::new(Box::new(self.reading())))
    }

    fn columns(&self) -> Vec<&str> {
        self.schema.fields().iter().map(|field| field.name().as_str()).collect()
    }

    fn notes(&self) -> Vec<String> {
        [self.opening_notes.clone(), self.source.closing_notes()].concat()
    }
}

/// A stream can only fail with a message. So the signal is raised again, for when the consumer has returned.
fn unless_interrupted(batch: RecordBatch) -> Result<RecordBatch> {
    Python::attach(|py| match py.check_signals() {
        Ok(()) => Ok(batch),
        Err(error) => {
            if error.is_instance_of::<pyo3::exceptions::PyKeyboardInterrupt>(py) {
                _ = py.import("_thread").and_then(|thread| thread.call_method0("interrupt_main"));
            }
            Err(Stop::new(
                Fault::Environment,
                "interrupted",
                format!("the reading was interrupted ({error})"),
            ))
        }
    })
}

/// One reading of some [`Records`].
#[pyclass(frozen, module = "siftload._native")]
pub struct Batches(Mutex<Box<dyn Iterator<Item = Result<RecordBatch>> + Send>>);

#[pymethods]
impl Batches {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&self, py: Python) -> Result<Option<Table>> {
        let batch = py.detach(|| lock(&self.0).next()).transpose()?;
        Ok(batch.map(|batch| Table { schema: batch.schema(), batches: vec![batch] }))
    }
}
