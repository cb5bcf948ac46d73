//! What the coordinator and the tasks say to each other. Both are of one build.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use siftload_extract::{FileTally, RowStart};
use siftload_loader::{LoadShare, ShareError, ShareOutcome, ShareStart};

use super::tasks::Piece;
use super::wire::WireChunk;
use crate::error::{Error, Result};

#[derive(Serialize, Deserialize)]
pub(super) enum Task {
    /// Gives [`Measured`].
    Measure { piece: Piece, is_known: bool },
    /// Gives the [seeds](super::growth::Seeds) of its records.
    Survey { number: usize, pieces: Vec<Piece> },
    /// Gives [`Loaded`], and then the changes for each bucket of each load that merges.
    Load { number: usize, pieces: Vec<Piece> },
    /// Gives [`Merged`].
    Merge { load: usize, bucket: usize },
}

/// What all the tasks of a round need.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Briefing<'a> {
    /// For each task, its [seeds](super::growth::Seeds) that truly add values. They are decoded only when needed.
    #[serde(borrow)]
    pub seeds: Vec<&'a [u8]>,
    /// For each load, unless the coordinator is sent its rows.
    pub shares: Vec<Option<LoadShare>>,
    pub late_files: Vec<Vec<usize>>,
    pub buckets: usize,
    /// For each load, where the changes of each task start.
    pub starts: Vec<Vec<ShareStart>>,
}

pub(super) type Measured = Result<[RowStart; 2], String>;
pub(super) type Merged = Result<ShareOutcome, ShareError>;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Loaded {
    /// Those that it has read, even if it failed afterwards.
    pub chunks: Vec<WireChunk>,
    /// One for each of its pieces.
    pub tallies: Vec<FileTally>,
    /// With the number of each one's load.
    pub outcomes: Vec<(usize, Merged)>,
    /// For each load, the changes that it has dealt.
    pub dealt: Vec<u64>,
    pub failure: Option<String>,
    pub has_diverged: bool,
}

/// The batches of changes that one task has for one bucket.
pub(super) type Dealt = Vec<Bytes>;

pub(super) fn encode(message: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(message)
        .map_err(|error| Error::Cluster(format!("a message cannot be written: {error}")))
}

pub(super) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    postcard::from_bytes(bytes)
        .map_err(|error| Error::Cluster(format!("a message cannot be read: {error}")))
}
