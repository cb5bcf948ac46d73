use std::io;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::SchemaRef;
use foldhash::HashSet;
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{self, ZstdLevel};
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;
use rayon::prelude::*;

use super::RowGroup;
use crate::{Compression, LoadError};

/// The values of a column that are looked at to see whether any repeat.
const SAMPLE: usize = 2048;

/// Encodes row groups of one schema. Any number of threads may share it.
#[derive(Debug)]
pub struct Encoder {
    pub(super) schema: SchemaRef,
    pub(super) parquet_schema: SchemaDescriptor,
    compression: Compression,
}

/// A row group that is ready for its file.
#[derive(Debug)]
pub struct EncodedRowGroup(pub(super) Vec<ArrowColumnChunk>);

impl Encoder {
    /// Fails if Parquet cannot hold the schema.
    pub fn new(schema: SchemaRef, compression: Compression) -> Result<Self, LoadError> {
        Ok(Self {
            parquet_schema: ArrowSchemaConverter::new().convert(&schema)?,
            schema,
            compression,
        })
    }

    pub(super) fn properties(&self) -> WriterPropertiesBuilder {
        let compression = match self.compression {
            Compression::Snappy => basic::Compression::SNAPPY,
            Compression::Zstd => basic::Compression::ZSTD(ZstdLevel::default()),
            Compression::None => basic::Compression::UNCOMPRESSED,
        };
        // Readers skip by the statistics of row groups; those of pages cost more than they give.
        WriterProperties::builder()
            .set_compression(compression)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_write_batch_size(8192)
    }

    /// Encodes a group, its columns in parallel.
    pub fn encode(&self, group: RowGroup) -> Result<EncodedRowGroup, LoadError> {
        let mut columns: Vec<Vec<ArrayRef>> = vec![Vec::new(); self.schema.fields().len()];
        for batch in group.batches {
            columns
                .iter_mut()
                .zip(batch.columns())
                .for_each(|(arrays, array)| arrays.push(array.clone()));
        }
        let mut properties = self.properties();
        let mut leaves = vec![0; columns.len()];
        for (leaf, descriptor) in self.parquet_schema.columns().iter().enumerate() {
            let column = self.parquet_schema.get_column_root_idx(leaf);
            leaves[column] += 1;
            if hardly_repeats(&columns[column]) {
                properties =
                    properties.set_column_dictionary_enabled(descriptor.path().clone(), false);
            }
        }
        // Column writers take their settings from a file writer, so each group makes a dummy.
        let settings = SerializedFileWriter::new(
            io::sink(),
            self.parquet_schema.root_schema_ptr(),
            Arc::new(properties.build()),
        )?;
        let mut writers = ArrowRowGroupWriterFactory::try_new(&settings, self.schema.clone())?
            .create_column_writers(0)?
            .into_iter();
        let jobs: Vec<_> = columns
            .into_iter()
            .zip(leaves)
            .map(|(arrays, leaves)| (arrays, Vec::from_iter(writers.by_ref().take(leaves))))
            .collect();
        let chunks = jobs.into_par_iter().zip(&self.schema.fields()[..]).with_max_len(1).map(
            |((arrays, mut writers), field)| {
                for array in arrays {
                    writers
                        .iter_mut()
                        .zip(compute_leaves(field, &array)?)
                        .try_for_each(|(writer, leaf)| writer.write(&leaf))?;
                }
                writers.into_iter().map(|writer| writer.close()).collect::<Result<Vec<_>, _>>()
            },
        );
        Ok(EncodedRowGroup(chunks.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect()))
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
    values.take(SAMPLE).collect::<HashSet<_>>().len() > SAMPLE * 98 / 100
}
