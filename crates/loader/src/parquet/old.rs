//! A Parquet file that holds stored rows, whoever wrote it.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanBufferBuilder, UInt32Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use arrow::datatypes::{Field, Schema};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, RowSelection};
use parquet::errors::ParquetError;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::schema::types::{SchemaDescriptor, Type};
use siftload_commit::Disk;
use siftload_core::parquet::{
    RowChoice, SharedFile, column_of_intervals, decode, guarded, read_columns, read_metadata,
    row_bytes,
};
use siftload_core::{Quoted, flow, names};

use crate::error::{LoadError, Result};
use crate::fit;
use siftload_core::size::MAX_COLUMN_BYTES;
use siftload_parquet::{GROUP_BYTES, GROUP_ROWS, leaves_of};

/// A position is a file's number above this many bits, and a row's number in the file below.
pub(crate) const ROW_BITS: u32 = 40;
/// The rows of one array. Its bytes then stay in the cache while it is hashed or patched.
const DECODED_ROWS: usize = 8192;
/// Another writer's row group that is this many times the size of ours is taken in slices.
const OVERSIZE: usize = 8;

pub(crate) struct OldFile {
    pub(super) file: SharedFile,
    pub(super) metadata: ArrowReaderMetadata,
    name: String,
    /// The rows of one array, which are fewer if they are long.
    batch_rows: usize,
    /// Its columns by their names, and then by the keys of those.
    places: [HashMap<String, usize>; 2],
    leaves: Vec<Range<usize>>,
    /// The position of its first row.
    base: u64,
    overlay: Overlay,
}

/// What a table's log says of a file's rows.
#[derive(Default)]
pub(crate) struct Overlay {
    /// The one value that all have in some columns, by the keys of their names.
    pub constants: HashMap<String, ArrayRef>,
    /// The numbers of those that are deleted, in order.
    pub deleted: Vec<u64>,
}

/// Rows of a file that are read together: one row group, or a slice of a huge one.
#[derive(Clone)]
pub(crate) struct RowGroupSlice {
    pub file: Arc<OldFile>,
    /// Those of the file, with what is being fetched of this group.
    pub(super) bytes: SharedFile,
    pub group: usize,
    pub rows: Range<usize>,
    /// The position of the first.
    pub start: u64,
}

impl OldFile {
    pub fn open(disk: &Disk, path: &Path) -> Result<Arc<Self>> {
        Self::in_table(disk, path, 0, Overlay::default())
    }

    pub fn in_table(
        disk: &Disk,
        path: &Path,
        number: usize,
        overlay: Overlay,
    ) -> Result<Arc<Self>> {
        let named =
            |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", path.display()));
        let file = SharedFile::from(disk.open(path).map_err(named)?);
        let name = path.display().to_string();
        let metadata = checked(&name, &file, || sound(read_metadata(&file)?))?;
        let all: Vec<_> = (0..metadata.schema().fields().len()).collect();
        if let Some(column) = column_of_intervals(metadata.parquet_schema(), &all) {
            let column = Quoted(metadata.schema().field(column).name());
            return Err(LoadError::Table(format!(
                "the column {column} of {name} holds intervals, which cannot be read"
            )));
        }
        let fields = || metadata.schema().fields().iter().enumerate().rev();
        let places = [str::to_owned, names::key]
            .map(|spell| fields().map(|(place, field)| (spell(field.name()), place)).collect());
        let leaves = leaves_of(metadata.parquet_schema());
        Ok(Arc::new(Self {
            batch_rows: (MAX_COLUMN_BYTES / row_bytes(metadata.metadata()) as usize)
                .clamp(1, DECODED_ROWS),
            file,
            metadata,
            name,
            places,
            leaves,
            base: (number as u64) << ROW_BITS,
            overlay,
        }))
    }

    pub fn rows(&self) -> u64 {
        self.metadata.metadata().row_groups().iter().map(|group| group.num_rows() as u64).sum()
    }

    pub(crate) fn slices(self: &Arc<Self>) -> Vec<RowGroupSlice> {
        let (mut start, mut all) = (self.base, Vec::new());
        for (group, own) in self.metadata.metadata().row_groups().iter().enumerate() {
            let rows = own.num_rows() as usize;
            // In the file, a repeated text takes next to no room.
            let texts =
                own.columns().iter().filter_map(|column| column.unencoded_byte_array_data_bytes());
            let bytes = own.total_byte_size().max(texts.fold(0, i64::saturating_add));
            let size = (rows / GROUP_ROWS).max(bytes as usize / GROUP_BYTES);
            let step = rows.div_ceil(if size >= OVERSIZE { size / 2 } else { 1 }).max(1);
            for first in (0..rows).step_by(step) {
                let rows = first..rows.min(first + step);
                all.push(RowGroupSlice {
                    file: self.clone(),
                    bytes: self.file.clone(),
                    group,
                    start: start + first as u64,
                    rows,
                });
            }
            start += rows as u64;
        }
        all
    }

    /// Its column of this name.
    pub(super) fn column(&self, name: &str) -> Option<usize> {
        let [exact, loose] = &self.places;
        exact
            .get(name)
            .or_else(|| loose.get(&names::key(name)))
            .copied()
            .filter(|_| self.constant(name).is_none())
    }

    fn constant(&self, name: &str) -> Option<&ArrayRef> {
        let constants = Some(&self.overlay.constants).filter(|all| !all.is_empty())?;
        constants.get(&names::key(name))
    }

    #[cfg(feature = "delta")]
    pub fn deleted(&self) -> &[u64] {
        &self.overlay.deleted
    }

    /// The numbers of the Parquet columns that make up one of its own.
    pub(super) fn leaves(&self, column: usize) -> Range<usize> {
        self.leaves[column].clone()
    }
}

/// Memory is set aside by these counts, so they must agree.
fn sound(metadata: ArrowReaderMetadata) -> Result<ArrowReaderMetadata> {
    let (file, groups) = (metadata.metadata().file_metadata(), metadata.metadata().row_groups());
    let is_sound = |group: &RowGroupMetaData| {
        let has_rows = |values| (0..=values).contains(&group.num_rows());
        group.total_byte_size() >= 0
            && group.columns().iter().all(|chunk| has_rows(chunk.num_values()))
    };
    let rows = groups.iter().try_fold(0_i64, |rows, group| rows.checked_add(group.num_rows()));
    if groups.iter().all(is_sound)
        && rows == Some(file.num_rows())
        && file.num_rows() >> ROW_BITS == 0
    {
        Ok(metadata)
    } else {
        Err(ParquetError::General("its counts of rows do not agree".into()).into())
    }
}

/// Names the file in whatever is wrong with its bytes.
fn checked<T>(name: &str, file: &SharedFile, read: impl FnOnce() -> Result<T>) -> Result<T> {
    let damaged = |cause: &dyn std::fmt::Display| {
        LoadError::Table(format!("{name} is not a readable Parquet file ({cause})"))
    };
    let outcome = guarded(read, |cause| damaged(&cause));
    file.check().map_err(|error| io::Error::new(error.kind(), format!("{name}: {error}")))?;
    outcome.map_err(|error| match error {
        LoadError::Parquet(_) | LoadError::Arrow(_) | LoadError::Mismatch(_) => damaged(&error),
        other => other,
    })
}

impl RowGroupSlice {
    pub fn metadata(&self) -> &RowGroupMetaData {
        self.file.metadata.metadata().row_group(self.group)
    }

    /// Starts to fetch some columns at once, if they are in a bucket.
    pub fn ahead<'a>(&self, fields: impl IntoIterator<Item = &'a Field>) -> Self {
        let mut columns: Vec<usize> =
            fields.into_iter().filter_map(|field| self.file.column(field.name())).collect();
        columns.sort_unstable();
        let chunks = columns
            .into_iter()
            .flat_map(|column| &self.metadata().columns()[self.file.leaves(column)]);
        Self { bytes: self.bytes.ahead(chunks), ..self.clone() }
    }

    /// Its rows that are not deleted, if any is.
    pub fn live(&self) -> Option<BooleanBuffer> {
        let (all, first) = (&self.file.overlay.deleted, self.start - self.file.base);
        let before = |end: u64| all.partition_point(|&row| row < end);
        let deleted = Some(&all[before(first)..before(first + self.rows.len() as u64)])
            .filter(|rows| !rows.is_empty())?;
        let mut live = BooleanBufferBuilder::new(self.rows.len());
        live.append_n(self.rows.len(), true);
        deleted.iter().for_each(|row| live.set_bit((row - first) as usize, false));
        Some(live.finish())
    }

    /// Some columns of its live rows, which are read side by side, in batches with their lengths.
    pub fn read_live(&self, fields: &[&Field]) -> Result<Vec<(usize, Vec<ArrayRef>)>> {
        let selection: Option<Vec<u32>> = self.live().map(|live| live.set_indices_u32().collect());
        let (slice, rows) = (
            self.ahead(fields.iter().copied()),
            selection.as_ref().map_or(self.rows.len(), Vec::len),
        );
        let columns = flow::each(fields, |field| slice.read(field, selection.as_deref()))
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        let batch = |(number, first): (usize, usize)| {
            (
                self.file.batch_rows.min(rows - first),
                columns.iter().map(|arrays| arrays[number].clone()).collect(),
            )
        };
        Ok((0..rows).step_by(self.file.batch_rows).enumerate().map(batch).collect())
    }

    pub fn is_whole(&self) -> bool {
        self.rows.len() == self.metadata().num_rows() as usize
    }

    pub fn checked<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        checked(&self.file.name, &self.bytes, read)
    }

    /// The footer of a file that has only this column of its row group. The library takes as long to
    /// start on one column as the footer has columns.
    fn metadata_of(&self, column: usize) -> Result<ArrowReaderMetadata> {
        let (whole, rows) = (&self.file.metadata, self.metadata().num_rows());
        let field = whole.parquet_schema().root_schema().get_fields()[column].clone();
        let root = Type::group_type_builder("schema").with_fields(vec![field]).build()?;
        let schema = Arc::new(SchemaDescriptor::new(root.into()));
        let group = RowGroupMetaData::builder(schema.clone())
            .set_num_rows(rows)
            .set_column_metadata(self.metadata().columns()[self.file.leaves(column)].to_vec())
            .build()?;
        let footer =
            ParquetMetaData::new(FileMetaData::new(1, rows, None, None, schema, None), vec![group]);
        let hint = Schema::new(vec![whole.schema().field(column).clone()]);
        Ok(ArrowReaderMetadata::try_new(
            footer.into(),
            ArrowReaderOptions::new().with_schema(hint.into()),
        )?)
    }

    fn decode(&self, column: usize, rows: &RowChoice) -> Result<Vec<ArrayRef>> {
        let (file, batch_rows) = (self.bytes.clone(), self.file.batch_rows);
        let data_type = self.file.metadata.schema().field(column).data_type();
        if let [chunk] = &self.metadata().columns()[self.file.leaves(column)]
            && let Some(arrays) = decode(file.clone(), chunk, data_type, rows, batch_rows)
        {
            return Ok(arrays);
        }
        let Range { start, end } = self.rows;
        let selection = match rows.only {
            Some(only) => {
                let rows = only.iter().map(|&row| start + row as usize);
                Some(RowSelection::from_consecutive_ranges(rows.map(|row| row..row + 1), end))
            }
            None if self.is_whole() => None,
            None => Some(RowSelection::from_consecutive_ranges(std::iter::once(start..end), end)),
        };
        read_columns(
            file,
            &self.metadata_of(column)?,
            ProjectionMask::all(),
            batch_rows,
            selection,
        )?
        .map(|batch| Ok(batch?.column(0).clone()))
        .collect()
    }

    /// A column of the table, for all its rows or `only` for those with some rising numbers. Arrays
    /// of the same rows have the same lengths.
    pub fn read(&self, field: &Field, only: Option<&[u32]>) -> Result<Vec<ArrayRef>> {
        let choice = RowChoice { within: self.rows.clone(), only };
        let rows = choice.count();
        let Some(column) = self.file.column(field.name()) else {
            let same = |first| {
                let length = self.file.batch_rows.min(rows - first);
                match self.file.constant(field.name()) {
                    Some(value) => Ok(take(value, &UInt32Array::from_value(0, length), None)?),
                    None => Ok(new_null_array(field.data_type(), length)),
                }
            };
            return (0..rows).step_by(self.file.batch_rows).map(same).collect();
        };
        self.checked(|| {
            let arrays =
                self.decode(column, &choice)?.into_iter().map(|read| {
                    match fit::to_type(&read, field.data_type(), fit::POINT)? {
                        (values, faults) if faults.is_empty() => Ok(values),
                        _ => Err(LoadError::Mismatch(format!(
                            "{} has values of another type",
                            Quoted(field.name())
                        ))),
                    }
                });
            let arrays = arrays.collect::<Result<Vec<_>>>()?;
            if arrays.iter().map(|array| array.len()).sum::<usize>() != rows {
                return Err(
                    ParquetError::General("a column is shorter than its row group".into()).into()
                );
            }
            Ok(arrays)
        })
    }
}
