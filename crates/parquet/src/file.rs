use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use arrow::datatypes::Schema;
use parquet::arrow::add_encoded_arrow_schema_to_metadata;
use parquet::errors::Result;
use parquet::file::metadata::KeyValue;
use parquet::file::writer::SerializedFileWriter;

use super::encode::EncodedChunk;
use super::{EncodedRowGroup, Encoder};

const WRITE_BYTES: usize = 256 << 10;

/// A Parquet file that is being written.
#[derive(Debug)]
pub struct ParquetFile<W: Write>(SerializedFileWriter<Sink<W>>);

/// Holds back the end of a file, so that its footer can be amended.
#[derive(Debug)]
struct Sink<W: Write> {
    out: BufWriter<W>,
    end: Option<Vec<u8>>,
}

impl<W: Write> Write for Sink<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.end {
            Some(end) => end.write(bytes),
            None => self.out.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Gives each column the order of its type. The `parquet` crate gives floats a newer one, and
/// readers that do not know that refuse the whole file. The orders are the last field of the
/// footer, as three bytes of Thrift each, before its stop, its length and the magic.
fn use_type_orders(end: &mut [u8], columns: usize) -> io::Result<()> {
    const TYPE_ORDER: u8 = 0x1c;
    let orders =
        end.len().checked_sub(9 + 3 * columns).map(|start| &mut end[start..][..3 * columns]);
    let are_orders =
        |bytes: &&mut [u8]| bytes.chunks(3).all(|bytes| matches!(bytes, [TYPE_ORDER | 0x2c, 0, 0]));
    let orders = orders
        .filter(are_orders)
        .ok_or_else(|| io::Error::other("its footer does not end in column orders"))?;
    orders.iter_mut().step_by(3).for_each(|order| *order = TYPE_ORDER);
    Ok(())
}

impl<W: Write + Send> ParquetFile<W> {
    /// Starts a file for what `encoder` encodes.
    ///
    /// # Errors
    ///
    /// Fails if the output cannot be written.
    pub fn new(out: W, encoder: &Encoder) -> Result<Self> {
        Self::with_hints(out, encoder, &encoder.schema)
    }

    /// `hints` tell Arrow readers how to hold the columns in memory.
    ///
    /// # Errors
    ///
    /// Fails if the output cannot be written.
    pub fn with_hints(out: W, encoder: &Encoder, hints: &Schema) -> Result<Self> {
        let mut properties = encoder.properties().build();
        add_encoded_arrow_schema_to_metadata(hints, &mut properties);
        let out = Sink { out: BufWriter::with_capacity(WRITE_BYTES, out), end: None };
        Ok(Self(SerializedFileWriter::new(
            out,
            encoder.parquet_schema.root_schema_ptr(),
            Arc::new(properties),
        )?))
    }

    /// Writes the next row group.
    ///
    /// # Errors
    ///
    /// Fails if the output cannot be written.
    pub fn append(&mut self, group: EncodedRowGroup) -> Result<()> {
        if group.0.is_empty() {
            return Ok(());
        }
        let mut writer = self.0.next_row_group()?;
        for chunk in group.0 {
            match chunk.0 {
                EncodedChunk::Bytes((bytes, summary)) => writer.append_column(&bytes, summary)?,
                EncodedChunk::Any(chunk) => chunk.append_to_row_group(&mut writer)?,
            }
        }
        writer.close()?;
        Ok(())
    }

    /// Returns the bytes that it has written.
    pub fn size(&self) -> usize {
        self.0.bytes_written()
    }

    /// Describes the row groups that it has written.
    pub fn groups(&self) -> &[parquet::file::metadata::RowGroupMetaData] {
        self.0.flushed_row_groups()
    }

    /// Writes bytes that readers pass over, and returns where they start.
    ///
    /// # Errors
    ///
    /// Fails if the output cannot be written.
    pub fn embed(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let start = self.0.bytes_written();
        self.0.write_all(bytes).map(|()| start)
    }

    /// Writes the footer, with these keys and values in it.
    ///
    /// # Errors
    ///
    /// Fails if the output cannot be written.
    pub fn finish(mut self, metadata: impl IntoIterator<Item = (String, String)>) -> Result<W> {
        metadata
            .into_iter()
            .for_each(|(key, value)| self.0.append_key_value_metadata(KeyValue::new(key, value)));
        let columns = self.0.schema_descr().num_columns();
        self.0.inner_mut().end = Some(Vec::new());
        let Sink { mut out, end } = self.0.into_inner()?;
        let mut end = end.unwrap_or_default();
        use_type_orders(&mut end, columns)?;
        out.write_all(&end)?;
        Ok(out.into_inner().map_err(io::IntoInnerError::into_error)?)
    }
}
