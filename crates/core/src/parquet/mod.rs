//! What sources and targets both need to read the Parquet files of other programs.

mod file;
mod pages;
mod quick;
mod snappy;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::thread;

use arrow::datatypes::{DataType, FieldRef, Fields, Schema, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{ConvertedType, Type as PhysicalType};
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    FileMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
};
use parquet::file::reader::ChunkReader;
use parquet::schema::types::{SchemaDescriptor, Type};

pub use self::file::SharedFile;
pub use self::pages::read_columns;
pub use self::quick::{RowChoice, decode};
#[doc(hidden)]
pub use self::snappy::unpack as unpack_snappy;

const MAX_DEPTH: usize = 100;
/// The groups and leaves of a schema. A list takes three.
const MAX_NODES: usize = 100_000;
/// What the Parquet reader needs for a level of nesting, even when it is not optimised.
const STACK_PER_LEVEL: usize = 8192;

/// Runs a call of the Parquet reader, which asserts on some damaged files.
///
/// # Errors
///
/// Passes on the reader's error, and turns its panic into one with `damaged`.
pub fn guarded<T, E>(
    read: impl FnOnce() -> Result<T, E>,
    damaged: impl FnOnce(&'static str) -> E,
) -> Result<T, E> {
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(damaged("its pages are damaged")))
}

/// Returns the number of up to five bytes that some bytes start with, and how many it takes.
fn varint(bytes: &[u8]) -> Option<(u64, usize)> {
    let digits = &bytes[..=bytes.iter().take(5).position(|&digit| digit < 0x80)?];
    let number = digits.iter().rfold(0, |number, &digit| number << 7 | u64::from(digit & 0x7f));
    Some((number, digits.len()))
}

/// How many nodes the schema has. In the footer's Thrift, the length of their list follows the version.
fn schema_nodes(file: &impl ChunkReader) -> Option<usize> {
    let end = file.len().checked_sub(8)?;
    let length = u32::from_le_bytes(*file.get_bytes(end, 4).ok()?.first_chunk()?);
    let head = file.get_bytes(end.checked_sub(length.into())?, 9).ok()?;
    match head[..] {
        [0x15, _, 0x19, 0xfc, ref digits @ ..] => usize::try_from(varint(digits)?.0).ok(),
        [0x15, _, 0x19, short, ..] => Some(usize::from(short >> 4)),
        _ => None,
    }
}

/// The reader builds and drops a schema by recursion, and so gets a stack for the deepest it can be.
fn read_footer(file: &impl ChunkReader) -> Result<ParquetMetaData, ParquetError> {
    let past = |limit: String| Err(ParquetError::General(limit));
    let read = || {
        let footer = ParquetMetaDataReader::new().parse_and_finish(file)?;
        match depth(footer.file_metadata().schema()) {
            ..=MAX_DEPTH => Ok(footer),
            _ => past(format!("it is nested deeper than the limit of {MAX_DEPTH}")),
        }
    };
    match schema_nodes(file).unwrap_or(MAX_NODES) {
        ..=MAX_DEPTH => read(),
        nodes @ ..=MAX_NODES => thread::scope(|scope| {
            let builder = thread::Builder::new().stack_size((1 << 20) + nodes * STACK_PER_LEVEL);
            builder.spawn_scoped(scope, read)?.join().unwrap_or_else(|panic| resume_unwind(panic))
        }),
        _ => past(format!("its schema has more nodes than the limit of {MAX_NODES}")),
    }
}

/// Some writers leave the count of a file's rows at 0, and the reader would then stop there.
fn recounted(footer: ParquetMetaData) -> ParquetMetaData {
    let rows =
        footer.row_groups().iter().map(RowGroupMetaData::num_rows).fold(0, i64::saturating_add);
    let file = footer.file_metadata();
    if rows == file.num_rows() {
        return footer;
    }
    let file = FileMetaData::new(
        file.version(),
        rows,
        file.created_by().map(Into::into),
        file.key_value_metadata().cloned(),
        file.schema_descr_ptr(),
        file.column_orders().cloned(),
    );
    ParquetMetaData::new(file, footer.row_groups().into())
}

/// Returns the footer of a file that had only some of its row groups, or `None` if it lacks them.
pub fn with_groups(
    whole: &ArrowReaderMetadata,
    groups: std::ops::Range<usize>,
) -> Option<ArrowReaderMetadata> {
    let footer = whole.metadata();
    let footer = recounted(ParquetMetaData::new(
        footer.file_metadata().clone(),
        footer.row_groups().get(groups)?.into(),
    ));
    ArrowReaderMetadata::try_new(
        footer.into(),
        ArrowReaderOptions::new().with_schema(whole.schema().clone()),
    )
    .ok()
}

fn depth(node: &Type) -> usize {
    let fields = if node.is_group() { node.get_fields() } else { &[] };
    fields.iter().map(|field| 1 + depth(field)).max().unwrap_or(0)
}

/// Reads a file's footer.
///
/// # Errors
///
/// Fails if the file is not Parquet, is damaged, or has a schema past the limits.
pub fn read_metadata(file: &impl ChunkReader) -> Result<ArrowReaderMetadata, ParquetError> {
    let footer = recounted(read_footer(file)?);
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

/// Returns the size of a group's rows in memory. In the file, a repeated value takes next to no room.
fn group_bytes(group: &RowGroupMetaData) -> i64 {
    let columns = group.columns().iter().map(|column| {
        let texts = column.unencoded_byte_array_data_bytes().unwrap_or(0);
        column.uncompressed_size().max(texts).max(column.num_values().saturating_mul(8))
    });
    columns.fold(0, i64::saturating_add)
}

/// Returns the mean size in memory of the rows of a file's widest group, which is at least 1.
pub fn row_bytes(footer: &ParquetMetaData) -> i64 {
    footer
        .row_groups()
        .iter()
        .map(|group| group_bytes(group) / group.num_rows().max(1))
        .fold(1, i64::max)
}
