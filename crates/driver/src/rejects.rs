//! The table of rejected records.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use siftload_core::{Origins, RowError};
use siftload_loader::{Address, Rows};

pub(crate) static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    let field = |name| {
        Field::new(name, if name == "line" { DataType::Int64 } else { DataType::Utf8 }, true)
    };
    Arc::new(Schema::new(["file", "line", "field", "value", "reason", "raw"].map(field).to_vec()))
});

pub(crate) fn rows(errors: &[RowError], origins: &Origins) -> Result<Rows, ArrowError> {
    let text = |cell: &dyn Fn(&RowError) -> Option<String>| {
        Arc::new(errors.iter().map(cell).collect::<StringArray>()) as ArrayRef
    };
    let columns = vec![
        text(&|_| Some(origins.file.name.clone())),
        Arc::new(errors.iter().map(|error| error.line_in(origins) as i64).collect::<Int64Array>()),
        text(&|error| error.field.clone()),
        text(&|error| error.value.clone()),
        text(&|error| Some(error.reason.clone())),
        text(&|error| Some(origins.raw_text(error.row))),
    ];
    RecordBatch::try_new(SCHEMA.clone(), columns).map(Rows::from)
}

/// Says which table an error is from, since the record still goes to the others.
pub(crate) fn refused_by(table: &Address, error: RowError) -> RowError {
    RowError { reason: format!("{table} refuses it: {}", error.reason), ..error }
}
