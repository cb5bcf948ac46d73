//! A Parquet file, which several threads read at once.

use std::io::{BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use siftload_commit::ObjectReader;

/// One request for this much mostly brings the footer, and all of a small file.
const TAIL_BYTES: u64 = 128 << 10;
/// Neighbouring column chunks are fetched as one up to this size.
const JOINED_BYTES: u64 = 4 << 20;

/// One version of a file, with the parts of it that are being fetched from a bucket.
#[derive(Debug, Clone)]
pub struct SharedFile {
    whole: ObjectReader,
    /// There are none unless reads take long.
    fetched: Arc<[(Range<u64>, ObjectReader)]>,
}

impl From<ObjectReader> for SharedFile {
    fn from(whole: ObjectReader) -> Self {
        let tail = whole.size().saturating_sub(TAIL_BYTES)..whole.size();
        let fetched = whole.fetching(tail.clone()).map(|reader| (tail, reader));
        Self { whole, fetched: fetched.into_iter().collect() }
    }
}

impl SharedFile {
    /// Starts to fetch some column chunks, and returns the file with those.
    #[must_use]
    pub fn ahead<'a>(&self, chunks: impl IntoIterator<Item = &'a ColumnChunkMetaData>) -> Self {
        if self.fetched.is_empty() {
            return self.clone();
        }
        let mut wanted: Vec<Range<u64>> = Vec::new();
        for range in
            chunks.into_iter().filter_map(range_of).filter(|range| self.holder(range).is_none())
        {
            match wanted.last_mut() {
                Some(last) if last.end == range.start && range.end - last.start <= JOINED_BYTES => {
                    last.end = range.end
                }
                _ => wanted.push(range),
            }
        }
        let new = wanted.into_iter().map(|range| (range.clone(), self.whole.ahead(range)));
        Self {
            whole: self.whole.clone(),
            fetched: new.chain(self.fetched.iter().cloned()).collect(),
        }
    }

    /// Checks that no read has failed, which the Parquet reader would report as damage.
    ///
    /// # Errors
    ///
    /// Repeats the first failure.
    pub fn check(&self) -> std::io::Result<()> {
        self.whole.check()
    }

    fn holder(&self, wanted: &Range<u64>) -> Option<&ObjectReader> {
        let holds =
            |(range, _): &&(Range<u64>, _)| range.start <= wanted.start && wanted.end <= range.end;
        self.fetched.iter().find(holds).map(|(_, reader)| reader)
    }

    fn at(&self, start: u64, length: u64) -> ObjectReader {
        self.holder(&(start..start.saturating_add(length))).unwrap_or(&self.whole).at(start)
    }
}

/// The library's own method panics over a damaged footer.
fn range_of(chunk: &ColumnChunkMetaData) -> Option<Range<u64>> {
    let start =
        u64::try_from(chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset())).ok()?;
    Some(start..start + u64::try_from(chunk.compressed_size()).ok()?)
}

impl Length for SharedFile {
    fn len(&self) -> u64 {
        self.whole.size()
    }
}

impl ChunkReader for SharedFile {
    type T = BufReader<ObjectReader>;

    fn get_read(&self, offset: u64) -> Result<Self::T> {
        Ok(BufReader::with_capacity(1024, self.at(offset, 1)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        if start.saturating_add(length as u64) > self.len() {
            return Err(ParquetError::EOF("it is cut short".into()));
        }
        let mut bytes = vec![0; length];
        self.at(start, length as u64).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
