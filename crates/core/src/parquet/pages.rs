//! The library's reader of columns, over pages that are unpacked here if they are in Snappy.

use std::sync::Arc;

use bytes::Bytes;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, RowGroups, RowSelection,
};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::Compression;
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::reader::ChunkReader;
use parquet::file::serialized_reader::SerializedPageReader;

use super::{SharedFile, snappy};

/// Reads some columns of a file, in batches of `rows`.
///
/// # Errors
///
/// Fails if Arrow has no type for one of them, or the file is damaged.
pub fn read_columns(
    file: SharedFile,
    metadata: &ArrowReaderMetadata,
    columns: ProjectionMask,
    rows: usize,
    selection: Option<RowSelection>,
) -> Result<ParquetRecordBatchReader> {
    let levels = parquet_to_arrow_field_levels(
        metadata.parquet_schema(),
        columns,
        Some(metadata.schema().fields()),
    )?;
    let groups = Groups { file, footer: metadata.metadata().clone() };
    let rows = rows.min(groups.num_rows()).max(1);
    ParquetRecordBatchReader::try_new_with_row_groups(&levels, &groups, rows, selection)
}

struct Groups {
    file: SharedFile,
    footer: Arc<ParquetMetaData>,
}

impl RowGroups for Groups {
    fn num_rows(&self) -> usize {
        self.footer.file_metadata().num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>> {
        let (file, footer) = (self.file.clone(), self.footer.clone());
        // Each chunk is asked for while the one before it is read.
        let mut next = file.ahead(footer.row_groups().first().map(|group| group.column(leaf)));
        Ok(Box::new(Chunks((0..footer.num_row_groups()).map(move |group| {
            let following =
                file.ahead(footer.row_groups().get(group + 1).map(|group| group.column(leaf)));
            pages_of(
                std::mem::replace(&mut next, following).into(),
                footer.row_group(group).column(leaf),
            )
        }))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(self.footer.row_groups().iter())
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.footer
    }
}

pub(super) fn pages_of(
    file: Arc<impl ChunkReader + 'static>,
    chunk: &ColumnChunkMetaData,
) -> Result<Box<dyn PageReader>> {
    // The count of rows matters only with an index of the pages.
    let pages = |chunk: &_| SerializedPageReader::new(file, chunk, 0, None);
    if chunk.compression() != Compression::SNAPPY {
        return Ok(Box::new(pages(chunk)?));
    }
    let as_stored = chunk.clone().into_builder().set_compression(Compression::UNCOMPRESSED);
    Ok(Box::new(SnappyPages(pages(&as_stored.build()?)?)))
}

struct Chunks<I>(I);

impl<I: Iterator> Iterator for Chunks<I> {
    type Item = I::Item;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }
}

impl<I: Iterator<Item = Result<Box<dyn PageReader>>> + Send> PageIterator for Chunks<I> {}

struct SnappyPages<F: ChunkReader>(SerializedPageReader<F>);

impl<F: ChunkReader> PageReader for SnappyPages<F> {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let mut page = self.0.get_next_page()?;
        let (bytes, levels) = match &mut page {
            None | Some(Page::DataPageV2 { is_compressed: false, .. }) => return Ok(page),
            Some(Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. }) => (buf, 0),
            Some(Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. }) => {
                (buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)
            }
        };
        // A page of nulls may have nothing after its levels.
        if levels != bytes.len() {
            let unpacked = bytes
                .split_at_checked(levels)
                .and_then(|(levels, values)| snappy::unpack(levels, values));
            *bytes = Bytes::from(
                unpacked.ok_or_else(|| ParquetError::General("a page does not unpack".into()))?,
            );
        }
        Ok(page)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.0.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.0.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.0.at_record_boundary()
    }
}

impl<F: ChunkReader> Iterator for SnappyPages<F> {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
