//! The one Arrow type in which siftload holds each kind of value.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use arrow::error::ArrowError;

/// Returns the plain form of a type. Programs differ in how they hold text and lists in memory; the values are the same.
pub fn data_type(given: &DataType) -> DataType {
    match given {
        DataType::LargeUtf8 | DataType::Utf8View => DataType::Utf8,
        DataType::LargeBinary | DataType::BinaryView => DataType::Binary,
        DataType::Date64 => DataType::Date32,
        DataType::Dictionary(_, values) => data_type(values),
        DataType::Decimal32(precision, scale) | DataType::Decimal64(precision, scale) => {
            DataType::Decimal128(*precision, *scale)
        }
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(child).collect()),
        DataType::Map(entries, is_sorted) => DataType::Map(child(entries), *is_sorted),
        DataType::RunEndEncoded(_, values) => data_type(values.data_type()),
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::ListView(item)
        | DataType::LargeListView(item) => DataType::new_list(data_type(item.data_type()), true),
        other => other.clone(),
    }
}

fn child(given: &FieldRef) -> FieldRef {
    Arc::new(Field::clone(given).with_data_type(data_type(given.data_type())))
}

/// Returns a schema with the plain form of each type, in which every field may be null.
pub fn schema(given: &Schema) -> SchemaRef {
    let fields = given
        .fields()
        .iter()
        .map(|field| Field::new(field.name(), data_type(field.data_type()), true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// Converts a batch to its plain [`schema`].
///
/// # Errors
///
/// Fails if a value would be lost, as in more than 2 GiB of text.
pub fn batch(given: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    let columns =
        given.columns().iter().map(|column| exact_cast(column, &data_type(column.data_type())));
    let options = RecordBatchOptions::new().with_row_count(Some(given.num_rows()));
    RecordBatch::try_new_with_options(
        schema(given.schema_ref()),
        columns.collect::<Result<_, _>>()?,
        &options,
    )
}

/// Casts values to another type.
///
/// # Errors
///
/// Fails where Arrow's own cast would give a null.
pub fn exact_cast(values: &dyn Array, to: &DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(values, to, &CastOptions { safe: false, ..Default::default() })
}
