//! Rewrites text that has escapes or comments as standard CSV, line for line, so that the vector
//! kernels need to know neither.

use std::collections::VecDeque;
use std::io::{self, Read};

use super::DELIMITERS;
use crate::CsvOptions;
use crate::limits::MAX_LINE_BYTES;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cell {
    Empty,
    Plain,
    Quoted,
    /// Its quotes have closed, unless another follows.
    Closed,
    /// It had no quotes, and needs them for what is escaped in it.
    Wrapped,
}

struct StandardCsv {
    input: Box<dyn Read + Send>,
    /// The start of a line.
    waiting: Vec<u8>,
    ready: VecDeque<u8>,
    cell: Cell,
    /// Its `skip` counts down.
    options: CsvOptions,
}

/// Until the delimiter is known, any of the usual ones ends a cell.
pub(super) fn standardised(
    input: Box<dyn Read + Send>,
    options: &CsvOptions,
) -> Box<dyn Read + Send> {
    if options.is_standard() {
        return input;
    }
    let (waiting, ready) = Default::default();
    Box::new(StandardCsv { input, waiting, ready, cell: Cell::Empty, options: options.clone() })
}

impl CsvOptions {
    pub(super) fn is_standard(&self) -> bool {
        self.escape.is_none() && self.comment.is_none()
    }
}

impl StandardCsv {
    fn rewrite(&mut self, line: &[u8], out: &mut Vec<u8>) {
        let CsvOptions { delimiter, quote, escape, comment, skip, .. } = &mut self.options;
        // A byte that UTF-8 never holds stands for none.
        let (quote, escape) = (quote.unwrap_or(0xff), quote.and(*escape).unwrap_or(0xff));
        let is_end = |byte: &u8| b"\r\n".contains(byte);
        if let Some(lines @ 1..) = skip {
            *lines -= 1;
            return out.extend(line);
        } else if self.cell == Cell::Empty {
            if comment.as_ref().is_some_and(|sign| line.starts_with(sign.as_bytes())) {
                // The space keeps two line ends from becoming one CRLF.
                return out.extend(b" ".iter().chain(line.iter().filter(|byte| is_end(byte))));
            } else if memchr::memchr2(quote, escape, line).is_none() {
                return out.extend(line);
            }
        }
        let divides = |byte: u8| {
            is_end(&byte) || delimiter.map_or(DELIMITERS.contains(&byte), |known| known == byte)
        };
        let in_quotes = |byte: &u8| std::iter::repeat_n(*byte, if *byte == quote { 2 } else { 1 });
        let (mut rest, mut start) = (line, out.len());
        while let Some(&byte) = rest.split_off_first() {
            self.cell = match (self.cell, rest.first()) {
                (cell, Some(&next))
                    if byte == escape
                        && cell != Cell::Closed
                        && (next == quote || next == escape || divides(next)) =>
                {
                    if matches!(cell, Cell::Empty | Cell::Plain) {
                        let plain = out.split_off(start);
                        out.extend([quote].into_iter().chain(plain.iter().flat_map(in_quotes)));
                    }
                    let escaped = rest.split_off(..if is_end(&next) { rest.len() } else { 1 });
                    out.extend(escaped.into_iter().flatten().flat_map(in_quotes));
                    self.cell = if cell == Cell::Quoted { cell } else { Cell::Wrapped };
                    continue;
                }
                (Cell::Empty | Cell::Closed, _) if byte == quote => Cell::Quoted,
                (Cell::Quoted, _) => {
                    if byte == quote {
                        Cell::Closed
                    } else {
                        Cell::Quoted
                    }
                }
                (cell, _) if divides(byte) => {
                    out.extend((cell == Cell::Wrapped).then_some(quote));
                    start = out.len() + 1;
                    Cell::Empty
                }
                (Cell::Wrapped, _) => {
                    out.extend((byte == quote).then_some(quote));
                    Cell::Wrapped
                }
                (Cell::Empty, _) => Cell::Plain,
                (cell, _) => cell,
            };
            out.push(byte);
        }
    }

    /// Returns whether there may be more.
    fn fill(&mut self) -> io::Result<bool> {
        let mut text = std::mem::take(&mut self.waiting);
        let wanted = text.len().max(128 << 10);
        let is_last = self.input.by_ref().take(wanted as u64).read_to_end(&mut text)? == 0;
        let (mut out, mut start) = (Vec::with_capacity(text.len()), 0);
        for end in memchr::memchr2_iter(b'\r', b'\n', &text) {
            if text[end] == b'\n' || text.get(end + 1).is_some_and(|&next| next != b'\n') {
                self.rewrite(&text[std::mem::replace(&mut start, end + 1)..=end], &mut out);
            }
        }
        // A line past the limit is passed on, to be refused there.
        if is_last || text.len() - start > MAX_LINE_BYTES {
            self.rewrite(&text[std::mem::replace(&mut start, text.len())..], &mut out);
            out.extend(self.options.quote.filter(|_| self.cell == Cell::Wrapped));
            self.cell = Cell::Empty;
        }
        (self.waiting, self.ready) = (text.split_off(start), out.into());
        Ok(!is_last)
    }
}

impl Read for StandardCsv {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.is_empty() && self.fill()? {}
        self.ready.read(buffer)
    }
}
