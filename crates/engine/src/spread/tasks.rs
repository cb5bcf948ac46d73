//! Divides the files of a run into tasks.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use siftload_core::source;
use siftload_extract::{FilePart, RowStart, Source, TextRange};
use siftload_state::Agenda;

use crate::error::Result;
use crate::feed::{ChunkOrigin, PendingChunks};

/// Many small files are slow for their size.
const MOST_PIECES: usize = 256;

/// A file, or a part of one.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Piece {
    pub source: usize,
    /// The number of its file on the agenda.
    pub file: usize,
    pub path: PathBuf,
    pub part: FilePart,
    pub bytes: u64,
}

pub(super) fn pieces(agenda: &Agenda, sources: &[Source], task_bytes: u64) -> Vec<Piece> {
    let files = agenda.files.iter().enumerate().flat_map(|(file, input)| {
        let parts = sources[input.source].divide(&input.path, task_bytes).into_iter();
        parts.map(move |(part, bytes)| Piece {
            source: input.source,
            file,
            path: input.path.clone(),
            part,
            bytes,
        })
    });
    files.collect()
}

/// Gives each range of text its true start. `measure` is given pieces, each with whether its start
/// is known, and returns where the rows of each start and end.
///
/// All are first measured side by side from a guessed start. One is right if the range before it
/// ends there, and is otherwise measured again, so each round settles at least one more.
pub(super) fn settle_ranges(
    pieces: &mut Vec<Piece>,
    mut measure: impl FnMut(Vec<(Piece, bool)>) -> Result<Vec<[RowStart; 2]>>,
) -> Result<()> {
    let mut measured: Vec<Option<[RowStart; 2]>> = vec![None; pieces.len()];
    loop {
        let (mut reached, mut file, mut doubtful) = (Some(RowStart::default()), None, Vec::new());
        for (number, piece) in pieces.iter_mut().enumerate() {
            let FilePart::Rows(TextRange { start, limit }) = &mut piece.part else { continue };
            if file.replace(piece.file) != Some(piece.file) {
                reached = Some(RowStart::default());
            }
            *start = reached.unwrap_or(*start);
            // Nothing follows the last, and the rows above may have taken all of a range.
            if *limit == u64::MAX || (reached.is_some() && start.offset >= *limit) {
                continue;
            }
            let is_right = measured[number].is_some_and(|[first, _]| {
                (first.offset, first.follows_gap) == (start.offset, start.follows_gap)
            });
            doubtful.extend((!is_right).then_some((number, reached.is_some())));
            reached = measured[number].map(|[first, end]| RowStart {
                lines: start.lines + (end.lines - first.lines),
                ..end
            });
        }
        if doubtful.is_empty() {
            break;
        }
        let results = measure(
            doubtful.iter().map(|&(number, is_known)| (pieces[number].clone(), is_known)).collect(),
        )?;
        doubtful
            .into_iter()
            .zip(results)
            .for_each(|((number, _), result)| measured[number] = Some(result));
    }
    pieces.retain(|piece| !matches!(piece.part, FilePart::Rows(TextRange { start, limit }) if start.offset >= limit));
    Ok(())
}

/// Joins neighbouring pieces into tasks of about so many bytes.
pub(super) fn group(pieces: Vec<Piece>, task_bytes: u64) -> Vec<Vec<Piece>> {
    let (mut tasks, mut bytes) = (Vec::<Vec<Piece>>::new(), 0_u64);
    for piece in pieces {
        bytes = bytes.saturating_add(piece.bytes);
        match tasks.last_mut().filter(|task| task.len() < MOST_PIECES && bytes <= task_bytes) {
            Some(task) => task.push(piece),
            None => {
                bytes = piece.bytes;
                tasks.push(vec![piece]);
            }
        }
    }
    tasks
}

/// Returns the chunks of a task, in order.
pub(super) fn read<'a>(
    pieces: &'a [Piece],
    sources: &'a [Source],
    rows: usize,
) -> PendingChunks<'a> {
    Box::new(source::in_turn(pieces.iter().map(move |piece| {
        let from = ChunkOrigin { source: piece.source, file: piece.file };
        let batches = sources[piece.source].read_part(&piece.path, piece.part.clone(), rows);
        (piece.bytes, batches.map(move |pending| Ok((from, pending?))))
    })))
}
