//! Tables and columns that go to Python, through the Arrow PyCapsule interface.

use std::io;
use std::sync::{Arc, Mutex};

use arrow::array::{
    ArrayRef, RecordBatch, RecordBatchIterator, RecordBatchReader, new_empty_array,
};
use arrow::compute::concat;
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyTuple};
use pyo3_arrow::ffi::{to_array_pycapsules, to_schema_pycapsule};
use pyo3_arrow::{PyArray, PyChunkedArray, PyRecordBatchReader};
use siftload::target::{Edit, LoadTarget, TableState};
use siftload_core::flow::lock;

use crate::errors::Result;

/// A consumer that asks for other types casts to them itself, by its own rules on what may be lost.
pub fn stream<'py>(
    py: Python<'py>,
    rows: impl RecordBatchReader + Send + 'static,
) -> PyResult<Bound<'py, PyAny>> {
    Bound::new(py, PyRecordBatchReader::new(Box::new(rows)))?.call_method0("__arrow_c_stream__")
}

/// Rows in memory, which `polars.DataFrame`, `pyarrow.table` and DuckDB take without a copy.
#[pyclass(frozen, module = "siftload")]
pub struct Table {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

#[pymethods]
impl Table {
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        drop(requested_schema);
        stream(
            py,
            RecordBatchIterator::new(self.batches.clone().into_iter().map(Ok), self.schema.clone()),
        )
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        Ok(to_schema_pycapsule(py, self.schema.as_ref())?)
    }

    pub fn __len__(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    fn __repr__(&self) -> String {
        format!("<siftload.Table: {} rows of {}>", self.__len__(), self.columns().join(", "))
    }

    /// The names of its columns.
    #[getter]
    fn columns(&self) -> Vec<&str> {
        self.schema.fields().iter().map(|field| field.name().as_str()).collect()
    }

    /// Returns the column of this name.
    fn column(&self, name: &str) -> PyResult<Column> {
        let place = self
            .schema
            .index_of(name)
            .map_err(|_| pyo3::exceptions::PyKeyError::new_err(name.to_owned()))?;
        Ok(self.column_at(place)?)
    }
}

impl Table {
    fn column_at(&self, place: usize) -> Result<Column> {
        let field = self.schema.fields()[place].clone();
        let values = match &self.batches[..] {
            [] => new_empty_array(field.data_type()),
            [only] => only.column(place).clone(),
            several => concat(
                &several.iter().map(|batch| batch.column(place).as_ref()).collect::<Vec<_>>(),
            )?,
        };
        Ok(Column { field, values })
    }
}

/// Values in memory, which `polars.Series` and `pyarrow.array` take without a copy.
#[pyclass(frozen, module = "siftload")]
pub struct Column {
    field: FieldRef,
    values: ArrayRef,
}

#[pymethods]
impl Column {
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_array__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyTuple>> {
        drop(requested_schema);
        Ok(to_array_pycapsules(py, self.field.clone(), &self.values, None)?)
    }

    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        drop(requested_schema);
        let chunks = PyChunkedArray::try_new(vec![self.values.clone()], self.field.clone())?;
        Bound::new(py, chunks)?.call_method0("__arrow_c_stream__")
    }

    fn __len__(&self) -> usize {
        self.values.len()
    }

    fn __repr__(&self) -> String {
        format!("<siftload.Column {}: {} values>", self.field.name(), self.values.len())
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, pyo3::types::PyIterator>> {
        self.to_list(py)?.try_iter()
    }

    /// Returns its values as Python's own.
    fn to_list<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Bound::new(py, PyArray::new(self.values.clone(), self.field.clone()))?
            .call_method0("to_pylist")
    }
}

/// A `<load output="…">` that keeps the rows which it is given.
#[derive(Default)]
pub struct Collector(Mutex<Option<Table>>);

impl Collector {
    pub fn take(&self) -> Table {
        lock(&self.0)
            .take()
            .unwrap_or_else(|| Table { schema: Arc::new(Schema::empty()), batches: Vec::new() })
    }
}

impl LoadTarget for Collector {
    fn state(&self) -> io::Result<Option<TableState>> {
        Ok(None)
    }

    fn scan(&self) -> io::Result<Box<dyn RecordBatchReader + '_>> {
        Ok(Box::new(RecordBatchIterator::new([], Arc::new(Schema::empty()))))
    }

    fn commit(
        &self,
        after: TableState,
        edits: &mut dyn Iterator<Item = io::Result<Edit>>,
    ) -> io::Result<()> {
        let inserted = |edit| if let Edit::Insert(rows) = edit { Some(rows) } else { None };
        let batches =
            edits.filter_map(|edit| edit.map(inserted).transpose()).collect::<io::Result<_>>()?;
        *lock(&self.0) = Some(Table { schema: after.schema, batches });
        Ok(())
    }
}
