//! Compresses pages and strings them into a column chunk.

use parquet::basic::{Encoding, Type};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::QuickChunk;
use super::hybrid;
use super::levels::{self, LeafArray};
use super::snappy::Snappy;
use crate::Compression;

/// A page is closed at the first end of an array past this, and so is compressed from the L2 cache.
const PAGE_BYTES: usize = 256 << 10;

pub(super) struct PageSink {
    pub column: ColumnDescPtr,
    compression: Compression,
    snappy: Snappy,
    out: TrackedWrite<Vec<u8>>,
    data_offset: usize,
    uncompressed_bytes: usize,
    levels: usize,
    values: usize,
}

impl PageSink {
    pub fn new(column: ColumnDescPtr, compression: Compression) -> Self {
        Self {
            column,
            compression,
            snappy: Snappy::new(),
            out: TrackedWrite::new(Vec::new()),
            data_offset: 0,
            uncompressed_bytes: 0,
            levels: 0,
            values: 0,
        }
    }

    /// The levels written so far that stand for no value.
    pub fn nulls(&self) -> Option<u64> {
        Some((self.levels - self.values) as u64)
    }

    /// Writes a dictionary that is not empty, and then each value's place in it.
    pub fn write_indexed(
        &mut self,
        pieces: &[LeafArray],
        entries: usize,
        bytes: &[u8],
        mut indices: &[u16],
    ) -> Result<()> {
        self.write(bytes, |buf| Page::DictionaryPage {
            buf,
            num_values: entries as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        })?;
        self.data_offset = self.out.bytes_written();
        let width = (entries - 1).max(1).ilog2() as usize + 1;
        let fill = |arrays: &[LeafArray], page: &mut Vec<u8>| {
            page.push(width as u8);
            let count = arrays.iter().map(LeafArray::values).sum();
            hybrid::encode(indices.split_off(..count).unwrap_or_default(), width, page);
        };
        self.write_data(pieces, |piece| piece.values() * 4, fill)
    }

    /// Writes the pieces as pages. `size` tells how large a piece's values are, and `fill` appends
    /// those of one page.
    pub fn write_data(
        &mut self,
        mut pieces: &[LeafArray],
        size: impl Fn(&LeafArray) -> usize,
        mut fill: impl FnMut(&[LeafArray], &mut Vec<u8>),
    ) -> Result<()> {
        let (encoding, mut page) = (self.value_encoding(), Vec::new());
        while !pieces.is_empty() {
            let mut sizes = pieces.iter().scan(0, |bytes, piece| {
                *bytes += size(piece);
                Some(*bytes)
            });
            let count =
                sizes.position(|bytes| bytes >= PAGE_BYTES).map_or(pieces.len(), |last| last + 1);
            let arrays = pieces.split_off(..count).unwrap_or_default();
            page.clear();
            let levels = levels::encode(arrays, &mut page);
            fill(arrays, &mut page);
            self.levels += levels;
            self.values += arrays.iter().map(LeafArray::values).sum::<usize>();
            let (def_level_encoding, rep_level_encoding) = (Encoding::RLE, Encoding::RLE);
            self.write(&page, |buf| Page::DataPage {
                buf,
                num_values: levels as u32,
                encoding,
                def_level_encoding,
                rep_level_encoding,
                statistics: None,
            })?;
        }
        Ok(())
    }

    fn value_encoding(&self) -> Encoding {
        if self.data_offset > 0 { Encoding::RLE_DICTIONARY } else { Encoding::PLAIN }
    }

    fn write(&mut self, bytes: &[u8], page: impl FnOnce(bytes::Bytes) -> Page) -> Result<()> {
        let packed = match self.compression {
            Compression::None => bytes.to_vec(),
            Compression::Zstd => zstd::bulk::compress(bytes, 1)?,
            Compression::Snappy => {
                let is_text =
                    self.column.physical_type() == Type::BYTE_ARRAY && self.data_offset == 0;
                self.snappy.compress(bytes, is_text)?
            }
        };
        let written = SerializedPageWriter::new(&mut self.out)
            .write_page(CompressedPage::new(page(packed.into()), bytes.len()))?;
        self.uncompressed_bytes += written.uncompressed_size;
        Ok(())
    }

    pub fn finish(self, statistics: Statistics, rows: usize) -> Result<QuickChunk> {
        let encodings = vec![Encoding::PLAIN, Encoding::RLE, self.value_encoding()];
        let bytes = self.out.into_inner()?;
        let metadata = ColumnChunkMetaData::builder(self.column)
            .set_compression(self.compression.into())
            .set_encodings(encodings)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(self.uncompressed_bytes as i64)
            .set_num_values(self.levels as i64)
            .set_dictionary_page_offset((self.data_offset > 0).then_some(0))
            .set_data_page_offset(self.data_offset as i64)
            .set_statistics(statistics)
            .build()?;
        let (bytes_written, rows_written) = (bytes.len() as u64, rows as u64);
        Ok((
            bytes.into(),
            ColumnCloseResult {
                bytes_written,
                rows_written,
                metadata,
                bloom_filter: None,
                column_index: None,
                offset_index: None,
            },
        ))
    }
}
