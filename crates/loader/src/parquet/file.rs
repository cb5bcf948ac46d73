use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;
use std::sync::Arc;

use parquet::arrow::add_encoded_arrow_schema_to_metadata;
use parquet::file::metadata::{KeyValue, ParquetMetaDataReader};
use parquet::file::writer::SerializedFileWriter;

use super::encode::Chunk;
use super::{EncodedRowGroup, Encoder};
use crate::LoadError;

const WRITE_BYTES: usize = 256 << 10;

/// A Parquet file that is being written.
#[derive(Debug)]
pub struct ParquetFile<W: Write>(SerializedFileWriter<BufWriter<W>>);

impl<W: Write + Send> ParquetFile<W> {
    /// Starts a file for what `encoder` encodes.
    pub fn new(out: W, encoder: &Encoder) -> Result<Self, LoadError> {
        let mut properties = encoder.properties().build();
        add_encoded_arrow_schema_to_metadata(&encoder.schema, &mut properties);
        let out = BufWriter::with_capacity(WRITE_BYTES, out);
        Ok(Self(SerializedFileWriter::new(
            out,
            encoder.parquet_schema.root_schema_ptr(),
            Arc::new(properties),
        )?))
    }

    /// Writes the next row group.
    pub fn append(&mut self, group: EncodedRowGroup) -> Result<(), LoadError> {
        let mut writer = self.0.next_row_group()?;
        for chunk in group.0 {
            match chunk {
                Chunk::Quick((bytes, summary)) => writer.append_column(&bytes, summary)?,
                Chunk::Any(chunk) => chunk.append_to_row_group(&mut writer)?,
            }
        }
        writer.close()?;
        Ok(())
    }

    /// Writes the footer, with these keys and values in it.
    pub fn finish(
        mut self,
        metadata: impl IntoIterator<Item = (String, String)>,
    ) -> Result<W, LoadError> {
        metadata
            .into_iter()
            .for_each(|(key, value)| self.0.append_key_value_metadata(KeyValue::new(key, value)));
        Ok(self.0.into_inner()?.into_inner().map_err(io::IntoInnerError::into_error)?)
    }
}

/// A value from the footer of a file. A file that is absent, or is not Parquet, has none.
pub fn read_metadata(path: &Path, key: &str) -> Result<Option<String>, LoadError> {
    let file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    let metadata =
        match ParquetMetaDataReader::new().parse_and_finish(&file).map_err(LoadError::from) {
            Err(LoadError::Io(error)) if error.raw_os_error().is_some() => return Err(error.into()),
            Err(_) => return Ok(None),
            Ok(metadata) => metadata,
        };
    let mut pairs = metadata.file_metadata().key_value_metadata().into_iter().flatten();
    Ok(pairs.find(|pair| pair.key == key).and_then(|pair| pair.value.clone()))
}
