//! What a binding wants to know of the data, for the next one.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

/// What only the data, or a first binding, can tell the next.
#[derive(Debug, Default)]
pub struct DiscoveredSchema {
    /// By the place of each step that makes a field of each piece of a text: the most pieces that it gives.
    pub pieces: HashMap<usize, usize>,
    /// The first of those whose pieces are not known. Running the plan's transforms counts them.
    pub counting: Option<(usize, Arc<AtomicUsize>)>,
    /// The dimensions that the pipeline needs and nobody has declared.
    pub wanted_dimensions: Vec<String>,
}

impl DiscoveredSchema {
    /// Whether the plan only serves to count, and must be bound again after that.
    pub fn is_counting(&self) -> bool {
        self.counting.is_some()
    }

    /// Keeps what has been counted, for the next binding.
    pub fn settle(&mut self) {
        self.pieces.extend(
            self.counting
                .take()
                .map(|(place, most)| (place, most.load(std::sync::atomic::Ordering::Relaxed))),
        );
    }
}
