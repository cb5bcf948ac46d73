//! Reads a print report into pages of lines.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use encoding_rs::Encoding;
use siftload_core::{Location, Quoted, Reason, SourceFile, reason};

use super::{Pages, byte_at, width};
use crate::files::{InputFile, check_text, undecodable};
use crate::limits::MAX_LINE_BYTES;
use crate::steps::PageUnit;
use crate::{ExtractError, PageOptions, SourceOptions};

const READ_BYTES: usize = 128 << 10;

pub(crate) struct TextReader<'a> {
    reader: Box<dyn Read + Send>,
    file: Arc<SourceFile>,
    encoding: &'static Encoding,
    options: &'a PageOptions,
    /// What has been read, and does not yet end a line.
    bytes: Vec<u8>,
    /// The number of the next line in the file, and the lines on the open page.
    number: u64,
    on_page: usize,
    /// Whether pages start with a blank line, going by the first. If not, a line end after a form
    /// feed only ends the form feed's own line.
    starts_blank: Option<bool>,
    /// It has had more than white space, or need not.
    is_filled: bool,
    /// Of all the text in hand, which is quicker to tell than of each line.
    is_ascii: bool,
}

impl<'a> TextReader<'a> {
    pub fn open(
        input: &InputFile,
        options: &'a SourceOptions,
        unit: PageUnit,
        progress: &Arc<AtomicU64>,
    ) -> Result<(Self, Pages), ExtractError> {
        let (reader, encoding) = input
            .open_text(options.encoding, progress)
            .map_err(|error| ExtractError::reading(&input.file, error))?;
        let mut pages =
            Pages::new(unit, &options.pages, options.pages.counts_bytes.then_some(encoding));
        pages.start_page(1.0);
        let (file, is_filled, options) = (input.file.clone(), options.may_be_empty, &options.pages);
        Ok((
            Self {
                reader,
                file,
                encoding,
                options,
                bytes: Vec::new(),
                number: 1,
                on_page: 0,
                starts_blank: None,
                is_ascii: false,
                is_filled,
            },
            pages,
        ))
    }

    fn error(&self, reason: impl Into<Reason>) -> ExtractError {
        ExtractError::at(Location { file: self.file.clone(), line: self.number }, reason)
    }

    /// Returns whether there may be more.
    pub fn fill(&mut self, pages: &mut Pages) -> Result<bool, ExtractError> {
        let (mut bytes, wanted) = (std::mem::take(&mut self.bytes), READ_BYTES);
        let wanted = wanted.max(bytes.len().min(MAX_LINE_BYTES / 4));
        bytes.reserve(wanted);
        let read = self.reader.by_ref().take(wanted as u64).read_to_end(&mut bytes);
        let is_last = read.map_err(|error| ExtractError::reading(&self.file, error))? < wanted;
        // Old programs end a file with Ctrl-Z.
        bytes.pop_if(|last| is_last && *last == 0x1a);
        let valid = check_text(&bytes, self.encoding).map_or_else(|at| at, str::len);
        let valid = memchr::memchr(0, &bytes[..valid]).unwrap_or(valid);
        // Short of its end, the last character may only be incomplete.
        let is_broken = bytes.len() - valid > if is_last { 0 } else { 3 };
        let text = check_text(&bytes[..valid], self.encoding).unwrap_or_default();
        self.is_filled = self.is_filled || !text.trim_ascii().is_empty();
        if is_last && !is_broken && !self.is_filled {
            return Err(ExtractError::file(
                &self.file,
                Reason::from("it is empty")
                    .set("allow-empty", r#"if it may be, set allow-empty="true" on the source"#),
            ));
        }
        self.is_ascii = text.is_ascii();
        let used = self.split(text, is_last && !is_broken, pages)?;
        if is_broken && bytes[valid] == 0 {
            return Err(self.error(
                r#"it has a NUL byte, so it is padded, binary, or needs encoding="utf-16le""#,
            ));
        } else if is_broken {
            return Err(self.error(undecodable(self.encoding)));
        }
        bytes.drain(..used);
        if bytes.len() > MAX_LINE_BYTES {
            let limit = MAX_LINE_BYTES >> 20;
            return Err(self.error(
                reason!("the line is longer than the limit of {limit} MiB")
                    .set("line-length", r#"if the file has no line ends, set line-length="…""#),
            ));
        }
        self.bytes = bytes;
        if is_last {
            pages.end();
        }
        Ok(!is_last)
    }

    /// Returns the bytes that it has used.
    fn split(
        &mut self,
        text: &str,
        is_last: bool,
        pages: &mut Pages,
    ) -> Result<usize, ExtractError> {
        let (bytes, mut start) = (text.as_bytes(), 0);
        let is_plain = !self.options.has_carriage_control && memchr::memchr(b'\t', bytes).is_none();
        for end in memchr::memchr3_iter(b'\n', b'\r', 0x0c, bytes) {
            let after = &bytes[end + 1..];
            if end < start {
                continue;
            } else if after.len() < 2 && bytes[end] != b'\n' && !is_last {
                return Ok(start);
            }
            let line_end = |bytes: &[u8]| match bytes {
                [b'\r', b'\n', ..] => 2,
                [b'\r' | b'\n', ..] => 1,
                _ => 0,
            };
            let is_page_end = bytes[end] == 0x0c;
            if !is_page_end || start < end {
                let rest = self.wrap(&text[start..end], is_plain, pages)?;
                self.add(rest, is_plain, pages)?;
            }
            start = end + line_end(&bytes[end..]);
            if is_page_end {
                start += 1 + if self.starts_blank == Some(true) { 0 } else { line_end(after) };
                self.start_page(pages);
            }
            self.number += u64::from(!is_page_end || start > end + 1);
        }
        let rest = self.wrap(&text[start..], is_plain, pages)?;
        if is_last && !rest.is_empty() {
            self.add(rest, is_plain, pages)?;
        }
        Ok(text.len() - if is_last { 0 } else { rest.len() })
    }

    /// Adds the lines of fixed length that have more after them, and returns the rest.
    #[inline]
    fn wrap<'t>(
        &mut self,
        mut text: &'t str,
        is_plain: bool,
        pages: &mut Pages,
    ) -> Result<&'t str, ExtractError> {
        while let Some(length) = self.options.line_length
            && let (line, rest @ [_, ..]) =
                text.as_bytes().split_at(byte_at(text, length, pages.counted_in))
        {
            self.add(&text[..line.len()], is_plain, pages)?;
            (text, self.number) = (&text[text.len() - rest.len()..], self.number + 1);
        }
        Ok(text)
    }

    fn start_page(&mut self, pages: &mut Pages) {
        pages.start_page(1.0);
        self.on_page = 0;
    }

    #[inline]
    fn add(&mut self, line: &str, is_plain: bool, pages: &mut Pages) -> Result<(), ExtractError> {
        self.starts_blank.get_or_insert_with(|| line.trim().is_empty());
        if is_plain {
            self.print(line, pages);
            return Ok(());
        }
        self.add_controlled(line, pages)
    }

    /// For a line that may have tabs or carriage control.
    #[inline(never)]
    fn add_controlled(&mut self, line: &str, pages: &mut Pages) -> Result<(), ExtractError> {
        let mut chars = line.chars();
        let control =
            if self.options.has_carriage_control { chars.next().unwrap_or(' ') } else { ' ' };
        let line = self.without_tabs(chars.as_str(), pages);
        match control {
            ' ' | '2'..='9' | 'A'..='C' => {}
            '0' => self.print("", pages),
            '-' => (0..2).for_each(|_| self.print("", pages)),
            '1' => self.start_page(pages),
            '+' => {
                let last = pages.open_lines().last().copied();
                if let Some((last, merged)) =
                    last.and_then(|last| Some((last, overprint(pages.text_of(&last), &line)?)))
                {
                    pages.pop_line();
                    pages.push_line(&merged, last.number, false);
                    return Ok(());
                }
            }
            other => {
                return Err(self.error(format!(
                    "{} is not a character of carriage control",
                    Quoted(other.encode_utf8(&mut [0; 4]))
                )));
            }
        }
        self.print(&line, pages);
        Ok(())
    }

    #[inline]
    fn print(&mut self, line: &str, pages: &mut Pages) {
        if self.options.page_lines == Some(self.on_page) {
            self.start_page(pages);
        }
        self.on_page += 1;
        pages.push_line(line, self.number, self.is_ascii);
    }

    fn without_tabs(&self, line: &str, pages: &Pages) -> String {
        let (mut out, mut column, stop) =
            (String::with_capacity(line.len()), 0, self.options.tab_width.max(1));
        for c in line.chars() {
            let columns = if c == '\t' { stop - column % stop } else { width(c, pages.counted_in) };
            if c == '\t' {
                out.extend(std::iter::repeat_n(' ', columns))
            } else {
                out.push(c)
            }
            column += columns;
        }
        out
    }
}

/// One line printed over another, unless two characters would share a place.
fn overprint(under: &str, over: &str) -> Option<String> {
    let length = under.chars().count().max(over.chars().count());
    let [under, over] =
        [under, over].map(|text| text.chars().chain(std::iter::repeat(' ')).take(length));
    let merged = under.zip(over).map(|pair| match pair {
        (' ', c) | (c, ' ') | ('_', c) | (c, '_') => Some(c),
        (a, b) => (a == b).then_some(a),
    });
    merged.collect()
}
