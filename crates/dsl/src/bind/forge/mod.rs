//! Binds Forge's expressions and pipelines to the steps that native ones have.
//!
//! A record's properties and its `NAME_ids` are the fields of the scope. What else Forge keeps of
//! a record is in fields whose names no file can have.

mod branch;
mod feed;
mod mapper;
mod sink;
mod statement;
mod term;
mod update;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

pub(super) const HIDDEN: char = '\0';

/// What only the data, or a first binding, can tell the next.
#[derive(Debug, Default)]
pub struct Findings {
    /// By the place of each `SPLIT` that enumerates: the most pieces that it gives.
    pub(super) pieces: HashMap<usize, usize>,
    /// The first of those whose pieces are not known. Running the plan's transforms counts them.
    pub(super) counting: Option<(usize, Arc<AtomicUsize>)>,
    /// The dimensions that a mapper's default would create.
    pub wanted_dimensions: Vec<String>,
}

impl Findings {
    /// Whether the plan only serves to count, and must be bound again after that.
    pub fn is_counting(&self) -> bool {
        self.counting.is_some()
    }

    /// Takes the count.
    pub fn settle(&mut self) {
        self.pieces.extend(
            self.counting
                .take()
                .map(|(place, most)| (place, most.load(std::sync::atomic::Ordering::Relaxed))),
        );
    }
}
