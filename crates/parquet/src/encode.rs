use std::io;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use foldhash::HashSet;
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{self, ZstdLevel};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::file::reader::ChunkReader;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use siftload_core::{flow, timing};

use super::{RowGroup, quick};

/// The values of a column that are looked at to see whether any repeat.
const SAMPLE: usize = 2048;

/// How Parquet pages are packed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Compression {
    /// Quick, and read by everything.
    #[default]
    Snappy,
    /// Zstandard at level 1: smaller, and slower to write.
    Zstd,
    /// Pages are stored as they are.
    None,
}

/// Encodes row groups of one schema. Any number of threads may share it.
#[derive(Debug)]
pub struct Encoder {
    /// The columns that it encodes.
    pub schema: SchemaRef,
    pub(super) parquet_schema: SchemaDescriptor,
    leaves: Vec<Range<usize>>,
    compression: Compression,
}

/// A row group that is ready for its file.
#[derive(Debug, Default)]
pub struct EncodedRowGroup(pub(super) Vec<ColumnChunk>);

impl EncodedRowGroup {
    /// Whether it has no rows, and so adds nothing to a file.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// The bytes of one Parquet column in one row group.
#[derive(Debug)]
pub struct ColumnChunk(pub(super) EncodedChunk);

#[derive(Debug)]
pub(super) enum EncodedChunk {
    Bytes(quick::QuickChunk),
    Any(ArrowColumnChunk),
}

impl Encoder {
    /// Prepares to encode batches of a schema.
    ///
    /// # Errors
    ///
    /// Fails if Parquet cannot hold the schema.
    pub fn new(schema: SchemaRef, compression: Compression) -> Result<Self> {
        let parquet_schema = ArrowSchemaConverter::new().convert(&schema)?;
        Ok(Self { schema, leaves: leaves_of(&parquet_schema), parquet_schema, compression })
    }

    pub(super) fn properties(&self) -> WriterPropertiesBuilder {
        // Readers skip by the statistics of row groups; those of pages cost more than they give.
        WriterProperties::builder()
            .set_compression(self.compression.into())
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_write_batch_size(8192)
    }

    /// Encodes a group, its columns in parallel.
    ///
    /// # Errors
    ///
    /// Fails if the values do not have the types of the schema.
    pub fn encode(&self, group: RowGroup) -> Result<EncodedRowGroup> {
        let mut columns: Vec<Vec<ArrayRef>> = vec![Vec::new(); self.schema.fields().len()];
        for batch in group.batches {
            columns
                .iter_mut()
                .zip(batch.columns())
                .for_each(|(arrays, array)| arrays.push(array.clone()));
        }
        self.each_column(columns, |column, arrays| self.encode_column(column, arrays))
    }

    /// Makes a group of the chunks that `chunks` gives for each column, in parallel.
    ///
    /// # Errors
    ///
    /// Fails if the values do not have the types of the schema.
    pub fn each_column<T: Send, E: Send>(
        &self,
        columns: Vec<T>,
        chunks: impl Fn(usize, T) -> Result<Vec<ColumnChunk>, E> + Send + Sync,
    ) -> Result<EncodedRowGroup, E> {
        let _timer = timing::parallel("encode");
        let all =
            flow::each(columns.into_par_iter().with_max_len(1).enumerate(), |(column, own)| {
                chunks(column, own)
            });
        Ok(EncodedRowGroup(
            all.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect(),
        ))
    }

    /// Encodes the values of the column with this number. A nested one has several chunks.
    ///
    /// # Errors
    ///
    /// Fails if the values do not have the types of the schema.
    pub fn encode_column(&self, column: usize, arrays: Vec<ArrayRef>) -> Result<Vec<ColumnChunk>> {
        let repeats = !hardly_repeats(&arrays);
        if let [leaf] = &self.parquet_schema.columns()[self.leaves[column].clone()]
            && let Some(chunk) = quick::encode(&arrays, leaf, repeats, self.compression)?
        {
            return Ok(vec![ColumnChunk(EncodedChunk::Bytes(chunk))]);
        }
        self.encode_any(&self.schema.fields()[column], arrays, repeats)
    }

    /// Takes a column's chunks from another file as they are. Returns `None` if that file stores it
    /// in another way, so that it must be decoded.
    ///
    /// # Errors
    ///
    /// Fails if that file cannot be read.
    pub fn copy_column(
        &self,
        column: usize,
        file: &impl ChunkReader,
        chunks: &[ColumnChunkMetaData],
        rows: u64,
    ) -> Result<Option<Vec<ColumnChunk>>> {
        let wanted = &self.parquet_schema.columns()[self.leaves[column].clone()];
        if !chunks.iter().map(|chunk| chunk.column_descr()).eq(wanted.iter().map(Arc::as_ref)) {
            return Ok(None);
        }
        let copy = |chunk: &ColumnChunkMetaData| {
            let (start, length) = chunk.byte_range();
            let metadata = (chunk.clone().into_builder())
                .set_dictionary_page_offset(chunk.dictionary_page_offset().map(|_| 0))
                .set_data_page_offset(chunk.data_page_offset() - start as i64)
                .build()?;
            let summary = ColumnCloseResult {
                bytes_written: length,
                rows_written: rows,
                metadata,
                bloom_filter: None,
                column_index: None,
                offset_index: None,
            };
            Ok(ColumnChunk(EncodedChunk::Bytes((file.get_bytes(start, length as usize)?, summary))))
        };
        chunks.iter().map(copy).collect::<Result<_>>().map(Some)
    }

    fn encode_any(
        &self,
        field: &FieldRef,
        arrays: Vec<ArrayRef>,
        repeats: bool,
    ) -> Result<Vec<ColumnChunk>> {
        // Column writers take their settings from a file writer, so each column gets a dummy.
        let schema = Arc::new(Schema::new([field.clone()]));
        let root = ArrowSchemaConverter::new().convert(&schema)?.root_schema_ptr();
        let settings = SerializedFileWriter::new(
            io::sink(),
            root,
            Arc::new(self.properties().set_dictionary_enabled(repeats).build()),
        )?;
        let mut writers =
            ArrowRowGroupWriterFactory::try_new(&settings, schema)?.create_column_writers(0)?;
        for array in arrays {
            writers
                .iter_mut()
                .zip(compute_leaves(field, &array)?)
                .try_for_each(|(writer, leaf)| writer.write(&leaf))?;
        }
        writers
            .into_iter()
            .map(|writer| Ok(ColumnChunk(EncodedChunk::Any(writer.close()?))))
            .collect()
    }
}

/// For each column of a schema, the numbers of the Parquet columns that make it up.
pub fn leaves_of(schema: &SchemaDescriptor) -> Vec<Range<usize>> {
    let mut leaves = vec![0..0; schema.root_schema().get_fields().len()];
    for leaf in 0..schema.num_columns() {
        let range = &mut leaves[schema.get_column_root_idx(leaf)];
        *range = leaf - range.len()..leaf + 1;
    }
    leaves
}

impl From<Compression> for basic::Compression {
    fn from(compression: Compression) -> Self {
        match compression {
            Compression::Snappy => Self::SNAPPY,
            Compression::Zstd => Self::ZSTD(ZstdLevel::default()),
            Compression::None => Self::UNCOMPRESSED,
        }
    }
}

/// Whether a dictionary would be built only to overflow, as it is for keys and free text.
fn hardly_repeats(arrays: &[ArrayRef]) -> bool {
    let data: Vec<_> = arrays.iter().take(SAMPLE).map(|array| array.to_data()).collect();
    let values = arrays.iter().zip(&data).flat_map(|(array, data)| {
        let (strings, width) = (array.as_string_opt::<i32>(), data.data_type().primitive_width());
        (0..array.len()).filter(|&row| array.is_valid(row)).map_while(move |row| {
            match (strings, width) {
                (Some(strings), _) => Some(strings.value(row).as_bytes()),
                (_, Some(width)) => {
                    Some(&data.buffers()[0][(data.offset() + row) * width..][..width])
                }
                _ => None,
            }
        })
    });
    let sample: Vec<&[u8]> = values.take(SAMPLE).collect();
    sample.iter().collect::<HashSet<_>>().len() * 100 > sample.len() * 98
}
