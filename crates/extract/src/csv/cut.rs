//! The one sequential pass over the input: reads it and cuts it between rows.

use std::io::{ErrorKind, Read};
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use fearless_simd::{Level, Simd, dispatch};
use siftload_core::{Location, SourceFile, reason};

use super::scan::{BLOCK, BlockScanner, count_below};
use super::{CsvDialect, LOOKAHEAD};
use crate::ExtractError;
use crate::limits::MAX_LINE_BYTES;

/// Wide rows end a piece early, so that memory does not follow their width.
const PIECE_BYTES: usize = 2 << 20;
/// Small enough to be scanned while the copy from the kernel is still in the L2 cache.
const READ_BYTES: usize = 128 << 10;

/// Some whole rows of a file, which any thread can split.
#[derive(Debug)]
pub(crate) struct CsvChunk {
    pub(super) bytes: Bytes,
    pub(super) first_line: u64,
    /// A blank line stands above them, and perhaps titles.
    pub(super) follows_gap: bool,
    /// The start of what follows them.
    pub(super) below: Vec<u8>,
}

pub(crate) struct RowChunker {
    reader: Box<dyn Read + Send>,
    file: Arc<SourceFile>,
    dialect: CsvDialect,
    max_rows: usize,
    /// A small file takes no more room than it needs, unless it turns out to be packed.
    read_bytes: usize,
    buffer: BytesMut,
    at_end: bool,
    failure: Option<ExtractError>,
    line: u64,
    last_piece_bytes: usize,
    follows_gap: bool,
}

/// How far the buffer has been scanned for the next cut.
struct CutSearch {
    scanner: BlockScanner,
    scanned: usize,
    lines: u32,
    rows: usize,
    /// The end of the last whole row, and the lines up to it.
    cut: (usize, u32),
}

impl RowChunker {
    pub(super) fn new(
        reader: Box<dyn Read + Send>,
        start: Location,
        dialect: CsvDialect,
        max_rows: usize,
        file_bytes: u64,
    ) -> Self {
        let Location { file, line } = start;
        Self {
            reader,
            file,
            dialect,
            max_rows,
            read_bytes: file_bytes.saturating_add(1).min(READ_BYTES as u64) as usize,
            buffer: BytesMut::new(),
            at_end: false,
            failure: None,
            line,
            last_piece_bytes: 0,
            follows_gap: false,
        }
    }

    fn next_piece(&mut self) -> Result<Option<CsvChunk>, ExtractError> {
        let mut search = CutSearch {
            scanner: BlockScanner::new(self.dialect),
            scanned: 0,
            lines: 0,
            rows: 0,
            cut: (0, 0),
        };
        let (end, lines) = loop {
            if dispatch!(Level::new(), simd => search.advance(simd, &self.buffer, self.at_end, self.max_rows))
            {
                break search.cut;
            }
            let open = search.scanner.in_quotes();
            if self.at_end && !open {
                break (self.buffer.len(), search.lines);
            }
            if self.at_end || search.scanned > MAX_LINE_BYTES {
                if search.rows > 0 {
                    break search.cut;
                }
                return Err(self.endless_row(open));
            }
            self.fill()?;
        };
        let bytes = self.buffer.split_to(end).freeze();
        let follows_gap = self.follows_gap;
        self.follows_gap = self.dialect.ends_in_gap(&bytes, follows_gap);
        let piece =
            CsvChunk { bytes, first_line: self.line, follows_gap, below: self.look_ahead() };
        self.line += u64::from(lines);
        self.last_piece_bytes = end;
        Ok((end > 0).then_some(piece))
    }

    /// A failure to read on is left for the next piece to report.
    fn look_ahead(&mut self) -> Vec<u8> {
        if self.buffer.len() < LOOKAHEAD && !self.at_end {
            self.failure = self.fill().err();
        }
        self.buffer[..self.buffer.len().min(LOOKAHEAD)].into()
    }

    fn endless_row(&self, open: bool) -> ExtractError {
        let limit = MAX_LINE_BYTES >> 20;
        let reason = match (open, self.at_end) {
            (true, true) => super::stray_quote(
                &self.buffer,
                "a quote opens in this row and never closes",
                r#"if quotes are plain text in this file, set quote="""#,
            ),
            (true, false) => reason!(
                "a quote opens in this row and does not close within the limit of {limit} MiB for a row"
            ),
            (false, _) => format!("the row is longer than the limit of {limit} MiB").into(),
        };
        ExtractError::at(Location { file: self.file.clone(), line: self.line }, reason)
    }

    fn fill(&mut self) -> Result<(), ExtractError> {
        self.failure.take().map_or(Ok(()), Err)?;
        let (filled, wanted) =
            (self.buffer.len(), std::mem::replace(&mut self.read_bytes, READ_BYTES));
        // Room for a whole piece at once, so that it is not moved as it grows.
        self.buffer.reserve(self.last_piece_bytes.min(PIECE_BYTES).saturating_sub(filled) + wanted);
        self.buffer.resize(filled + wanted, 0);
        let mut end = filled;
        while end < self.buffer.len() && !self.at_end {
            match self.reader.read(&mut self.buffer[end..]) {
                Ok(0) => self.at_end = true,
                Ok(count) => end += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => {
                    self.buffer.truncate(end);
                    return Err(ExtractError::reading(&self.file, error));
                }
            }
        }
        self.buffer.truncate(end);
        Ok(())
    }
}

impl Iterator for RowChunker {
    type Item = Result<CsvChunk, ExtractError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_piece().transpose()
    }
}

impl CutSearch {
    /// Scans what has arrived, and says whether the piece is full.
    #[inline(always)]
    fn advance<S: Simd>(&mut self, simd: S, bytes: &[u8], at_end: bool, max_rows: usize) -> bool {
        // A block needs one byte more, to tell a lone CR from the start of CRLF.
        let end = if at_end { bytes.len() } else { bytes.len().saturating_sub(BLOCK) };
        while self.scanned < end {
            let marks = self.scanner.block(simd, &bytes[self.scanned..]);
            let mut row_ends = marks.row_ends;
            self.rows += row_ends.count_ones() as usize;
            while self.rows > max_rows {
                row_ends ^= 1 << row_ends.ilog2();
                self.rows -= 1;
            }
            let last = (row_ends | 1).ilog2();
            let cut = (
                self.scanned + last as usize + 1,
                self.lines + count_below(marks.line_ends, last) + 1,
            );
            self.cut = std::hint::select_unpredictable(row_ends != 0, cut, self.cut);
            self.lines += marks.line_ends.count_ones();
            self.scanned += BLOCK;
            if self.rows == max_rows || (self.scanned >= PIECE_BYTES && self.rows > 0) {
                return true;
            }
        }
        false
    }
}
