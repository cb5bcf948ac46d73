//! Divides large files, so that several processes can each read a part.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};
use siftload_core::flow::lock;
use siftload_core::source::PendingBatches;

use crate::table::{FileLayout, FileTable};
use crate::{ExtractError, Source};

/// Some of the records of a file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum FilePart {
    /// All that it has.
    Whole,
    /// Some rows of delimited text.
    Rows(TextRange),
    /// The row groups of a Parquet file that have these numbers.
    Groups(std::ops::Range<usize>),
}

/// The rows of delimited text that start in a range of bytes, which are counted from its first row.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct TextRange {
    /// Where the first of them starts.
    pub start: RowStart,
    /// No row of them starts here or later.
    pub limit: u64,
}

/// A place between two rows of delimited text, with all that a reader must know of what is above.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowStart {
    /// The bytes of the rows above it.
    pub offset: u64,
    /// The lines that those take.
    pub lines: u64,
    /// Whether a blank line, and perhaps titles, stand right above it.
    pub follows_gap: bool,
}

/// What reading has shown of a file besides its records, for the closing notes of its source.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct FileTally {
    tables: Vec<(u64, Option<HashMap<usize, bool>>)>,
    /// For each field of the steps, whether some record has had a value.
    seen: Vec<bool>,
}

impl Source {
    pub(crate) fn tables_at(&self, path: &Path) -> &[FileTable] {
        &self.tables[self.tables_of.get(path).cloned().unwrap_or_default()]
    }

    /// Divides one of its files into parts of about so many bytes, each with its size. A range of
    /// text must be [measured](Self::measure) before it is read.
    pub fn divide(&self, path: &Path, bytes: u64) -> Vec<(FilePart, u64)> {
        let (size, tables) = (self.size_of(path), self.tables_at(path));
        // Steps and filled values may need any record above.
        let stands_alone = self.program.is_none() && self.fills_down().is_empty();
        match tables {
            [] => Vec::new(),
            [FileTable { layout: FileLayout::Csv(layout), input, .. }]
                if stands_alone && size > bytes && layout.can_seek(input) =>
            {
                let count = size.div_ceil(bytes.max(1));
                let step = size.div_ceil(count);
                let part = |number: u64| {
                    let start = RowStart { offset: number * step, ..RowStart::default() };
                    let limit = if number + 1 == count { u64::MAX } else { start.offset + step };
                    (FilePart::Rows(TextRange { start, limit }), step)
                };
                (0..count).map(part).collect()
            }
            #[cfg(feature = "parquet")]
            [FileTable { layout: FileLayout::Parquet(layout), input, .. }]
                if stands_alone && size > bytes && !input.is_packed() =>
            {
                let (mut parts, mut first, mut sum) = (Vec::new(), 0, 0_u64);
                for (group, own) in layout.group_bytes.iter().enumerate() {
                    sum = sum.saturating_add(*own);
                    if sum >= bytes || group + 1 == layout.group_bytes.len() {
                        parts.push((
                            FilePart::Groups(std::mem::replace(&mut first, group + 1)..group + 1),
                            std::mem::take(&mut sum),
                        ));
                    }
                }
                parts
            }
            _ => vec![(FilePart::Whole, size)],
        }
    }

    /// Finds where the rows of a range start and where they end. Unless the start `is_known`, it is
    /// taken to be that of the next line, which is wrong if that is within quotes. Rows that cannot
    /// be cut end at the greatest offset, so that whoever reads them finds the fault.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read, or has no such ranges.
    pub fn measure(
        &self,
        path: &Path,
        range: TextRange,
        is_known: bool,
    ) -> Result<[RowStart; 2], ExtractError> {
        let [FileTable { layout: FileLayout::Csv(layout), input, .. }] = self.tables_at(path)
        else {
            return Err(ExtractError::io(path)(std::io::Error::other("it changed during the run")));
        };
        let start = if is_known { range.start } else { layout.next_line(input, range.start)? };
        let mut rows = layout.cutter(
            input,
            usize::MAX,
            Some(TextRange { start, ..range }),
            &Default::default(),
        )?;
        match rows.by_ref().find_map(Result::err) {
            None => Ok([start, rows.reached(start, layout)]),
            Some(error @ ExtractError::Io { .. }) => Err(error),
            Some(_) => Ok([start, RowStart { offset: u64::MAX, ..start }]),
        }
    }

    /// Starts to read a part of one of its files.
    pub fn read_part(&self, path: &Path, part: FilePart, rows: usize) -> PendingBatches<'_> {
        let chunks = self.chunks_of(path, rows).within(part);
        Box::new(chunks.map(|chunk| chunk.map(|chunk| Box::new(|| Ok(chunk.parse()?.into())) as _)))
    }

    /// Returns what it has noted of one of its files, and forgets that.
    pub fn take_tally(&self, path: &Path) -> FileTally {
        let tables = self
            .tables_at(path)
            .iter()
            .map(|table| (table.skipped_rows.swap(0, Relaxed), lock(&table.never_had).take()));
        FileTally {
            tables: tables.collect(),
            seen: self.fields().flatten().map(|(_, field)| field.is_seen.load(Relaxed)).collect(),
        }
    }

    /// Notes what another process has.
    pub fn add_tally(&self, path: &Path, tally: FileTally) {
        for (table, (skipped, lacking)) in self.tables_at(path).iter().zip(tally.tables) {
            table.skipped_rows.fetch_add(skipped, Relaxed);
            lacking.into_iter().for_each(|lacking| table.note_lacking(&lacking));
        }
        self.fields()
            .flatten()
            .zip(tally.seen)
            .for_each(|((_, field), is_seen)| _ = field.is_seen.fetch_or(is_seen, Relaxed));
    }

    /// Whether it has read all its records to find its columns.
    pub fn counts_first(&self) -> bool {
        self.counts_first
    }
}
