//! Notes below a table, which look like records with most of their cells empty.

use std::sync::Arc;

use siftload_core::SourceFile;

/// With more, they are the records of a sparse table.
const MAX_NOTES: usize = 200;

/// The rows so far, as long as the sparse ones all stand at the end of their file or sheet.
pub(super) struct Footers {
    /// For each column, whether every other row has a value in it.
    is_always_filled: Vec<bool>,
    full_rows: usize,
    /// The filled cells of each sparse row.
    notes: Vec<Vec<bool>>,
    /// The file of the last row, if that was sparse.
    open: Option<Arc<SourceFile>>,
}

/// What tells the notes from the records.
pub(super) struct Footer {
    pub rows: usize,
    /// The element that combines the tests: each note lacks `all` of the columns, or `any`.
    pub lacks: &'static str,
    pub columns: Vec<usize>,
}

impl Footers {
    pub fn new(columns: usize) -> Option<Self> {
        (columns > 2).then(|| Self {
            is_always_filled: vec![true; columns],
            full_rows: 0,
            notes: Vec::new(),
            open: None,
        })
    }

    /// A row that starts with a code is a record, however sparse. Returns whether it still holds.
    pub fn add(
        &mut self,
        filled: impl Iterator<Item = bool> + Clone,
        first: &str,
        file: &Arc<SourceFile>,
    ) -> bool {
        let has_code = first.contains(|c: char| c.is_ascii_digit()) && !first.contains(' ');
        if !has_code
            && filled.clone().filter(|&is_filled| is_filled).count() * 2
                <= self.is_always_filled.len()
        {
            self.notes.push(filled.collect());
            self.open = Some(file.clone());
            return self.notes.len() <= MAX_NOTES;
        }
        self.is_always_filled.iter_mut().zip(filled).for_each(|(always, here)| *always &= here);
        self.full_rows += 1;
        self.open.take().is_none_or(|open| !Arc::ptr_eq(&open, file))
    }

    pub fn notes(&self) -> usize {
        self.notes.len()
    }

    pub fn found(&self) -> Option<Footer> {
        const TRIED: usize = 30;
        let needed: Vec<_> = (0..self.is_always_filled.len())
            .filter(|&column| self.is_always_filled[column])
            .collect();
        if self.notes.is_empty()
            || self.full_rows <= self.notes.len().max(2)
            || needed.len() * 2 <= self.is_always_filled.len()
        {
            return None;
        }
        let is_telling = |a: usize, b: usize| self.notes.iter().all(|note| !(note[a] && note[b]));
        let alone: Vec<_> =
            needed.iter().copied().filter(|&column| is_telling(column, column)).take(3).collect();
        let mut pairs = needed
            .iter()
            .take(TRIED)
            .flat_map(|&a| needed.iter().take(TRIED).map(move |&b| (a, b)));
        let (lacks, columns) = match alone[..] {
            [] => pairs.find(|&(a, b)| is_telling(a, b)).map(|(a, b)| ("any", vec![a, b]))?,
            _ => ("all", alone),
        };
        Some(Footer { rows: self.notes.len(), lacks, columns })
    }
}
