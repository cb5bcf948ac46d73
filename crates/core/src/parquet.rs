//! What sources and targets both need to read the Parquet files of other programs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, FieldRef, Fields, Schema, TimeUnit};
use arrow::error::ArrowError;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{ConvertedType, Type as PhysicalType};
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::reader::ChunkReader;
use parquet::schema::types::SchemaDescriptor;

const MAX_DEPTH: usize = 100;

/// The Parquet reader asserts on some damaged files; that is bad input, not a crash.
pub fn guarded<T, E>(
    read: impl FnOnce() -> Result<T, E>,
    damaged: impl FnOnce(&'static str) -> E,
) -> Result<T, E> {
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(damaged("its pages are damaged")))
}

/// Reads a file's footer.
pub fn read_metadata(file: &impl ChunkReader) -> Result<ArrowReaderMetadata, ParquetError> {
    let footer = ParquetMetaDataReader::new().parse_and_finish(file)?;
    // Arrow works through a schema by recursion.
    if footer
        .file_metadata()
        .schema_descr()
        .columns()
        .iter()
        .any(|leaf| leaf.path().parts().len() > MAX_DEPTH)
    {
        return Err(ParquetError::General(format!(
            "it is nested deeper than the limit of {MAX_DEPTH}"
        )));
    }
    let found = ArrowReaderMetadata::try_new(footer.into(), Default::default())?;
    let mut leaves = found.parquet_schema().columns().iter().map(|leaf| leaf.physical_type());
    let fields: Fields =
        found.schema().fields().iter().map(|field| widen_int96(field, &mut leaves)).collect();
    if fields == *found.schema().fields() {
        return Ok(found);
    }
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    ArrowReaderMetadata::try_new(found.metadata().clone(), options)
}

/// As nanoseconds, the timestamps of Spark and Hive would wrap around outside 1677 to 2262.
fn widen_int96(field: &FieldRef, leaves: &mut impl Iterator<Item = PhysicalType>) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| widen_int96(field, leaves)).collect())
        }
        DataType::List(item) => DataType::List(widen_int96(item, leaves)),
        DataType::LargeList(item) => DataType::LargeList(widen_int96(item, leaves)),
        DataType::FixedSizeList(item, size) => {
            DataType::FixedSizeList(widen_int96(item, leaves), *size)
        }
        DataType::Map(entries, sorted) => DataType::Map(widen_int96(entries, leaves), *sorted),
        leaf => match (leaves.next(), leaf) {
            (Some(PhysicalType::INT96), DataType::Timestamp(_, zone)) => {
                DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            _ => leaf.clone(),
        },
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

/// A column with intervals, of which the Parquet reader would drop the months.
pub fn column_of_intervals(schema: &SchemaDescriptor, wanted: &[usize]) -> Option<usize> {
    let leaves = schema.columns().iter().enumerate();
    let intervals = leaves.filter(|(_, leaf)| leaf.converted_type() == ConvertedType::INTERVAL);
    intervals.map(|(leaf, _)| schema.get_column_root_idx(leaf)).find(|root| wanted.contains(root))
}

/// Writers differ in how they hold text and lists in memory; the values are the same.
pub fn plain(data_type: &DataType) -> DataType {
    match data_type {
        DataType::LargeUtf8 | DataType::Utf8View => DataType::Utf8,
        DataType::LargeBinary | DataType::BinaryView => DataType::Binary,
        DataType::Date64 => DataType::Date32,
        DataType::Dictionary(_, values) => plain(values),
        DataType::Decimal32(precision, scale) | DataType::Decimal64(precision, scale) => {
            DataType::Decimal128(*precision, *scale)
        }
        DataType::List(item) | DataType::LargeList(item) => {
            DataType::new_list(plain(item.data_type()), true)
        }
        other => other.clone(),
    }
}

/// A cast that fails where Arrow's would give a null.
pub fn exact_cast(values: &dyn Array, to: &DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(values, to, &CastOptions { safe: false, ..Default::default() })
}
