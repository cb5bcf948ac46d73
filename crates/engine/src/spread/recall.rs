//! Reads a task again, for the few records that a load refuses after they have passed.

use std::sync::Arc;

use siftload_core::Origins;
use siftload_extract::Source;

use super::tasks::{self, Piece};
use super::wire::some_raw;
use crate::error::{Error, Result};
use crate::feed::PendingChunks;
use crate::origin_log::ChunkOrigins;

pub(crate) struct Recall<'a> {
    pub(super) tasks: &'a [Vec<Piece>],
    /// The number of each one's first record.
    pub(super) first_records: &'a [u64],
    pub(super) sources: &'a [Source],
    pub(super) batch_rows: usize,
    pub(super) open: Option<OpenTask<'a>>,
}

pub(super) struct OpenTask<'a> {
    number: usize,
    chunks: PendingChunks<'a>,
    /// The chunk in hand, and the number of the record after it.
    origins: Option<Arc<Origins>>,
    end: u64,
}

impl Recall<'_> {
    /// Gives some rows of a chunk their raw texts. Records must be asked for in order.
    pub fn fill(
        &mut self,
        chunk: &mut ChunkOrigins,
        rows: impl Iterator<Item = usize>,
    ) -> Result<()> {
        let texts = rows.map(|row| Ok((row, self.raw_text(chunk.first_record + row as u64)?)));
        chunk.origins.raw = some_raw(chunk.fates.len(), texts.collect::<Result<_>>()?);
        Ok(())
    }

    fn raw_text(&mut self, record: u64) -> Result<String> {
        let number = self.first_records.partition_point(|&first| first <= record) - 1;
        self.open.take_if(|open| open.number != number);
        let open = self.open.get_or_insert_with(|| OpenTask {
            number,
            chunks: tasks::read(&self.tasks[number], self.sources, self.batch_rows),
            origins: None,
            end: self.first_records[number],
        });
        loop {
            if let Some(origins) = open.origins.as_ref().filter(|_| record < open.end) {
                return Ok(origins.raw_text(origins.lines.len() - (open.end - record) as usize));
            }
            let (_, pending) = open.chunks.next().ok_or_else(|| {
                Error::Cluster("a worker has read other records than the coordinator does".into())
            })??;
            open.end += open.origins.insert(pending()?.batch.origins().clone()).lines.len() as u64;
        }
    }
}
