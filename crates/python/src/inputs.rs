//! Frames, streams and columns that come from Python.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, Float64Array, Int64Array, LargeStringArray, RecordBatch,
    RecordBatchOptions, RecordBatchReader, new_empty_array, new_null_array,
};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyList, PyTuple};
use pyo3_arrow::input::{AnyArray, AnyRecordBatch};
use siftload::source::{
    ExtractError, MemorySource, PendingBatches, RecordSource, SourceFile, SourceSchema, Unit,
    in_slices,
};
use siftload::{Error, Settings};
use siftload_core::plain;
use siftload_core::spool::{MemoryBudget, Spool};

use crate::errors::{Result, Stop};
use crate::job;
use crate::outputs::Table;
use crate::reader::{Records, calling_out};

/// The rows of one piece of a long column, which fit a core's cache with their results.
const PIECE_ROWS: usize = 16 << 10;

/// The records of a `<source input="…">`.
pub enum Input {
    Records(Arc<dyn RecordSource>),
    /// Its rows are in memory already.
    Frame(Box<dyn RecordBatchReader + Send>),
    /// It makes its rows as it is read, perhaps only once.
    Stream(Box<dyn RecordBatchReader + Send>),
}

fn speaks_arrow(object: &Bound<PyAny>) -> PyResult<bool> {
    let py = object.py();
    Ok(object.hasattr(intern!(py, "__arrow_c_stream__"))?
        || object.hasattr(intern!(py, "__arrow_c_array__"))?)
}

impl<'py> FromPyObject<'_, 'py> for Input {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if let Ok(records) = object.cast::<Records>() {
            return Ok(Self::Records(records.get().source()));
        }
        let reader = calling_out(|| object.extract::<AnyRecordBatch>()?.into_reader())?;
        // The frames of Polars and pandas have the first, and the tables of pyarrow the second.
        let is_frame = object.is_instance_of::<Table>()
            || object.get_type().hasattr("__setitem__")?
            || object.get_type().hasattr("nbytes")?;
        Ok(if is_frame { Self::Frame(reader) } else { Self::Stream(reader) })
    }
}

type Rows = Box<dyn Iterator<Item = Result<RecordBatch>>>;

/// A column of nothing but nulls has no type, and is taken for text, as in a CSV file.
fn rows_of(
    reader: Box<dyn RecordBatchReader + Send>,
    name: &str,
    settings: &Settings,
) -> (SchemaRef, Rows) {
    let (given, cancel, file) = (reader.schema(), settings.disk.cancel.clone(), name.to_owned());
    let typed = |field: &FieldRef| {
        if field.data_type().is_null() {
            Field::new(field.name(), DataType::Utf8, true).into()
        } else {
            field.clone()
        }
    };
    let schema = Arc::new(Schema::new(given.fields().iter().map(typed).collect::<Vec<FieldRef>>()));
    let own = schema.clone();
    let rows = reader.map(move |batch| {
        cancel.check().map_err(|_| Error::Interrupted)?;
        let failed =
            |error| ExtractError::Io { file: file.clone(), source: std::io::Error::other(error) };
        let (_, mut columns, rows) =
            batch.map_err(|error| Error::from(failed(error)))?.into_parts();
        columns
            .iter_mut()
            .filter(|column| column.data_type().is_null())
            .for_each(|column| *column = new_null_array(&DataType::Utf8, rows));
        Ok(RecordBatch::try_new_with_options(
            own.clone(),
            columns,
            &RecordBatchOptions::new().with_row_count(Some(rows)),
        )?)
    });
    (schema, Box::new(rows))
}

impl Input {
    /// A run may start again, so a stream is kept, and spilled if it is long.
    pub fn into_source(self, name: &str, settings: &Settings) -> Result<Arc<dyn RecordSource>> {
        Ok(match self {
            Self::Records(source) => source,
            Self::Frame(reader) => {
                let (schema, rows) = rows_of(reader, name, settings);
                Arc::new(MemorySource::new(name, schema, rows.collect::<Result<_>>()?))
            }
            Self::Stream(reader) => {
                let (schema, mut rows) = rows_of(reader, name, settings);
                let mut spool = Spool::new(MemoryBudget::new(settings.memory / 4));
                rows.try_for_each(|batch| Ok::<_, Stop>(spool.push(plain::batch(&batch?)?)?))?;
                spool.flush()?;
                Arc::new(SpooledSource {
                    file: SourceFile { name: name.into(), unit: Unit::Row }.into(),
                    schema,
                    spool,
                })
            }
        })
    }
}

struct SpooledSource {
    file: Arc<SourceFile>,
    schema: SchemaRef,
    spool: Spool,
}

impl RecordSource for SpooledSource {
    fn describe(&self) -> SourceSchema {
        self.schema.clone().into()
    }

    fn read(&self, rows: usize) -> PendingBatches<'_> {
        in_slices(self.spool.clone().map(|batch| Ok(batch?)), &self.file, rows)
    }
}

/// Reads all the rows of a frame, a stream or a file into memory.
#[pyfunction]
pub fn collect(py: Python, rows: Input) -> PyResult<Table> {
    job::run(py, None, |settings| {
        let (schema, batches) = match rows {
            Input::Frame(reader) | Input::Stream(reader) => rows_of(reader, "the frame", &settings),
            Input::Records(source) => {
                let (reader, cancel) = (crate::reader::start(source)?, settings.disk.cancel);
                let schema = reader.schema();
                let checked = move |batch: Result<_, _>| {
                    Ok(cancel.check().map_err(|_| Error::Interrupted).map(|()| batch)??)
                };
                (schema, Box::new(reader.map(checked)) as Rows)
            }
        };
        Ok(Table { schema, batches: batches.collect::<Result<_>>()? })
    })
}

fn of_list(list: &Bound<PyAny>) -> PyResult<ArrayRef> {
    let texts = list
        .extract::<Vec<Option<String>>>()
        .map(|texts| Arc::new(LargeStringArray::from(texts)) as ArrayRef);
    let truths = || {
        list.extract::<Vec<Option<bool>>>().map(|truths| Arc::new(BooleanArray::from(truths)) as _)
    };
    // Anything else that has `__float__`, such as a decimal or a long integer, might be rounded.
    let are = |is_fit: fn(&Bound<PyAny>) -> bool| {
        list.try_iter().is_ok_and(|mut items| {
            items.all(|item| item.is_ok_and(|item| item.is_none() || is_fit(&item)))
        })
    };
    let whole =
        || list.extract::<Vec<Option<i64>>>().map(|whole| Arc::new(Int64Array::from(whole)) as _);
    let is_exact =
        |item: &Bound<PyAny>| item.is_instance_of::<PyFloat>() || item.extract::<i32>().is_ok();
    let numbers = || {
        list.extract::<Vec<Option<f64>>>()
            .ok()
            .filter(|_| are(is_exact))
            .map(|numbers| Arc::new(Float64Array::from(numbers)) as _)
    };
    texts.or_else(|_| truths()).or_else(|_| whole()).ok().or_else(numbers).ok_or_else(|| {
        PyTypeError::new_err("a list holds texts, booleans, floats or signed 64-bit integers, and None; give anything else as an Arrow column")
    })
}

/// A column, in one array or more.
pub struct Chunks(pub Vec<ArrayRef>);

impl<'py> FromPyObject<'_, 'py> for Chunks {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
            return Ok(Self(vec![of_list(&object)?]));
        } else if !speaks_arrow(&object)? {
            let kind = object.get_type().name()?;
            return Err(PyTypeError::new_err(format!(
                "a column is a list, or one of Polars, pandas or pyarrow, and not {kind}"
            )));
        }
        let reader = calling_out(|| object.extract::<AnyArray>()?.into_reader())?;
        let empty = new_empty_array(reader.field().data_type());
        let mut arrays =
            calling_out(|| reader.collect::<Result<Vec<_>, _>>()).map_err(Stop::from)?;
        arrays.extend(arrays.is_empty().then_some(empty));
        Ok(Self(arrays))
    }
}

impl Chunks {
    pub fn len(&self) -> usize {
        self.0.iter().map(|array| array.len()).sum()
    }
}

/// Makes a table of columns of one length, in batches that are worth a thread's while.
#[pyfunction]
pub fn table_of(columns: Vec<(String, Chunks)>) -> Result<Table> {
    let rows = columns.first().map_or(0, |(_, first)| first.len());
    if let Some((name, other)) = columns.iter().find(|(_, column)| column.len() != rows) {
        return Err(Stop::usage(format!(
            "{name} has {} rows, and {} has {rows}",
            other.len(),
            columns[0].0
        )));
    }
    let fields = columns
        .iter()
        .map(|(name, column)| Field::new(name, column.0[0].data_type().clone(), true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let arrays = |(_, column): (String, Chunks)| {
        column.0.into_iter().filter(|array| !array.is_empty()).rev().collect()
    };
    let (mut left, mut batches): (Vec<Vec<ArrayRef>>, _) =
        (columns.into_iter().map(arrays).collect(), Vec::new());
    while let Some(length) =
        left.iter().filter_map(|column| Some(column.last()?.len().min(PIECE_ROWS))).min()
    {
        let piece = |column: &mut Vec<ArrayRef>| {
            let array = column.pop()?;
            column
                .extend((array.len() > length).then(|| array.slice(length, array.len() - length)));
            Some(array.slice(0, length))
        };
        batches.push(RecordBatch::try_new(
            schema.clone(),
            left.iter_mut().filter_map(piece).collect(),
        )?);
    }
    Ok(Table { schema, batches })
}
