//! The batches that a flow starts from, each with where it is from.

use siftload_core::source::{self, PendingBatch, RecordSource};
use siftload_dsl::plan::Flow;
use siftload_extract::Source;
use siftload_state::Agenda;

use crate::error::Result;

/// Where a chunk is from: the number of its source, and that of its file on the agenda.
#[derive(Clone, Copy)]
pub(crate) struct ChunkOrigin {
    pub source: usize,
    pub file: usize,
}

pub(crate) type PendingChunks<'a> =
    Box<dyn Iterator<Item = Result<(ChunkOrigin, PendingBatch<'a>)>> + Send + 'a>;

/// Returns the chunks of an agenda's files, in its order.
pub(crate) fn in_turn<'a>(
    agenda: &'a Agenda,
    sources: &'a [Source],
    rows: usize,
) -> PendingChunks<'a> {
    Box::new(source::in_turn(agenda.files.iter().enumerate().map(move |(file, input)| {
        let from = ChunkOrigin { source: input.source, file };
        let source = &sources[from.source];
        let batches = source.read_file(&input.path, rows).map(move |pending| Ok((from, pending?)));
        (source.size_of(&input.path), batches)
    })))
}

/// Returns those of a flow with no agenda, as if they were one file.
pub(crate) fn chunks<'a>(
    flow: &'a Flow,
    sources: &'a [impl RecordSource],
    rows: usize,
) -> Result<PendingChunks<'a>> {
    let sources: Vec<&dyn RecordSource> = sources.iter().map(|source| source as _).collect();
    let streams = match &flow.feed {
        Some(feed) => vec![feed.read(&sources, rows)?],
        None => sources.into_iter().map(|source| source.read(rows)).collect(),
    };
    Ok(Box::new(streams.into_iter().enumerate().flat_map(|(source, batches)| {
        batches.map(move |pending| Ok((ChunkOrigin { source, file: 0 }, pending?)))
    })))
}
