//! Cuts the input between rows.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use fearless_simd::{Level, Simd, dispatch};
use siftload_core::{Location, SourceFile, reason};

use super::scan::{BLOCK, BlockScanner, count_below};
use super::stretch::{Stretch, Stretches};
use super::{CsvDialect, CsvLayout, LOOKAHEAD};
use crate::limits::MAX_LINE_BYTES;
use crate::{ExtractError, RowStart, TextRange};

/// Wide rows end a piece early, so that memory does not follow their width.
pub(super) const PIECE_BYTES: usize = 2 << 20;

/// Some whole rows of a file, which any thread can split.
#[derive(Debug)]
pub(crate) struct CsvChunk {
    pub(super) bytes: Bytes,
    pub(super) first_line: u64,
    /// A blank line stands above them, and perhaps titles.
    pub(super) follows_gap: bool,
    /// The start of what follows them.
    pub(super) below: Bytes,
}

/// Where pieces may end.
#[derive(Clone, Copy)]
pub(super) struct CutRule {
    pub dialect: CsvDialect,
    pub max_rows: usize,
}

/// The pieces of a stretch. What follows the last is no whole row.
#[derive(Default)]
pub(super) struct Cuts {
    /// The end of each, and the lines in it.
    ends: VecDeque<(usize, u32)>,
    ends_in_quotes: bool,
}

pub(crate) struct RowChunker {
    stretches: Stretches,
    stretch_bytes: usize,
    file: Arc<SourceFile>,
    rule: CutRule,
    stretch: Stretch,
    cuts: Cuts,
    /// Where the next piece starts, in the stretch and in the file.
    at: usize,
    line: u64,
    follows_gap: bool,
    is_done: bool,
    /// The bytes that it has given, and those after which it starts no further row.
    given: u64,
    limit: u64,
}

impl RowChunker {
    pub(super) fn new(
        stretches: Stretches,
        stretch_bytes: usize,
        Location { file, line }: Location,
        rule: CutRule,
    ) -> Self {
        let (stretch, cuts, at, follows_gap, is_done) = Default::default();
        Self {
            stretches,
            stretch_bytes,
            file,
            rule,
            stretch,
            cuts,
            at,
            line,
            follows_gap,
            is_done,
            given: 0,
            limit: u64::MAX,
        }
    }

    /// Makes it give only the rows of a range, at whose start its stretches begin.
    pub(super) fn within(self, TextRange { start, limit }: TextRange) -> Self {
        Self {
            line: self.line + start.lines,
            follows_gap: start.follows_gap,
            limit: limit.saturating_sub(start.offset),
            ..self
        }
    }

    /// The place after the rows that it has given since `start`.
    pub fn reached(&self, start: RowStart, layout: &CsvLayout) -> RowStart {
        RowStart {
            offset: start.offset + self.given,
            lines: self.line - layout.first_line(),
            follows_gap: self.follows_gap,
        }
    }

    /// Shortens a piece to the rows that start before the limit.
    fn limited(&self, end: usize, lines: u32) -> (usize, u32) {
        let (length, left) = (end - self.at, self.limit - self.given);
        if length as u64 <= left {
            return (end, lines);
        }
        let piece = Stretch {
            bytes: self.stretch.bytes.slice(self.at..end),
            length,
            cuts: None,
            end: Some(Ok(())),
        };
        let rows = CutRule { max_rows: 1, ..self.rule }.cuts(&piece).ends;
        let last = rows.partition_point(|&(end, _)| (end as u64) < left);
        rows.get(last).map_or((end, lines), |(end, _)| {
            (self.at + end, rows.range(..=last).map(|(_, lines)| lines).sum())
        })
    }

    fn piece(&mut self, end: usize, lines: u32) -> CsvChunk {
        let all = &self.stretch.bytes;
        let piece = CsvChunk {
            bytes: all.slice(self.at..end),
            first_line: self.line,
            follows_gap: self.follows_gap,
            below: all.slice(end..all.len().min(end + LOOKAHEAD)),
        };
        self.follows_gap = self.rule.dialect.ends_in_gap(&piece.bytes, self.follows_gap);
        self.given += piece.bytes.len() as u64;
        (self.at, self.line) = (end, self.line + u64::from(lines));
        piece
    }

    fn endless_row(&self, is_at_end: bool) -> ExtractError {
        let limit = MAX_LINE_BYTES >> 20;
        let reason = match (self.cuts.ends_in_quotes, is_at_end) {
            (true, true) => super::stray_quote(
                &self.stretch.bytes[self.at..],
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
}

impl Iterator for RowChunker {
    type Item = Result<CsvChunk, ExtractError>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.is_done && self.given < self.limit {
            let cut = self.cuts.ends.pop_front();
            let rest = cut.map_or(self.stretch.length, |(end, _)| end) - self.at;
            let is_too_long = rest > MAX_LINE_BYTES + BLOCK;
            if let Some((end, lines)) = cut.filter(|_| !is_too_long) {
                let (end, lines) = self.limited(end, lines);
                return Some(Ok(self.piece(end, lines)));
            }
            self.is_done = is_too_long || self.stretch.end.is_some();
            match self.stretch.end.take() {
                _ if is_too_long => return Some(Err(self.endless_row(false))),
                Some(Ok(())) => return (rest > 0).then(|| Err(self.endless_row(true))),
                Some(Err(error)) => return Some(Err(ExtractError::reading(&self.file, error))),
                None => {}
            }
            self.stretch =
                self.stretches.after(&self.stretch, self.at, self.stretch_bytes, self.rule);
            self.cuts = self.stretch.cuts.take().unwrap_or_else(|| self.rule.cuts(&self.stretch));
            self.at = 0;
        }
        None
    }
}

impl CutRule {
    /// The pieces of a stretch that starts a row.
    pub fn cuts(self, stretch: &Stretch) -> Cuts {
        let (mut text, is_last) =
            (&stretch.bytes[..stretch.length], matches!(stretch.end, Some(Ok(()))));
        // It may be the start of CRLF.
        if let ([before @ .., b'\r'], false) = (text, is_last) {
            text = before;
        }
        let (mut cuts, mut at) = (Cuts::default(), 0);
        while at < text.len() {
            let (mut scanner, rest) = (BlockScanner::new(self.dialect), &text[at..]);
            let (length, lines) =
                dispatch!(Level::new(), simd => self.first_cut(simd, &mut scanner, rest));
            cuts.ends_in_quotes = scanner.in_quotes();
            at += match length {
                0 if is_last && !cuts.ends_in_quotes => rest.len(),
                0 => break,
                length => length,
            };
            cuts.ends.push_back((at, lines));
        }
        cuts
    }

    /// The bytes and the lines of as many whole rows as a piece takes.
    #[inline(always)]
    fn first_cut<S: Simd>(self, simd: S, scanner: &mut BlockScanner, text: &[u8]) -> (usize, u32) {
        let (mut cut, mut rows, mut lines) = ((0, 0), 0, 0);
        for scanned in (0..text.len()).step_by(BLOCK) {
            let marks = scanner.block(simd, &text[scanned..]);
            let mut row_ends = marks.row_ends;
            rows += row_ends.count_ones() as usize;
            while rows > self.max_rows {
                row_ends ^= 1 << row_ends.ilog2();
                rows -= 1;
            }
            let last = (row_ends | 1).ilog2();
            let here =
                (scanned + last as usize + 1, lines + count_below(marks.line_ends, last) + 1);
            cut = std::hint::select_unpredictable(row_ends != 0, here, cut);
            lines += marks.line_ends.count_ones();
            if rows == self.max_rows || (scanned >= PIECE_BYTES && rows > 0) {
                break;
            }
        }
        cut
    }
}
