//! Pages of lines, which is what text and PDF both come to.

#[cfg(feature = "pdf")]
pub(crate) mod pdf;
mod printed;
mod record;
pub(crate) mod selection;
pub(crate) mod table_source;
mod table_step;
pub(crate) mod tables;
pub(crate) mod text;

use std::ops::Range;
use std::sync::Arc;

use encoding_rs::Encoding;

use self::record::PageRecord;
use crate::PageOptions;
use crate::steps::{Length, PageUnit, Record, Units};

pub(crate) struct Pages {
    /// The lines, each with a line feed after it.
    pub text: String,
    /// In a PDF, for each byte, the distance of its character's centre from the left edge.
    pub centres: Vec<f32>,
    pub lines: Vec<Line>,
    /// The last is open until the file ends.
    pub pages: Vec<Page>,
    /// For a PDF in which tables are to be found, what each page draws.
    pub layouts: Vec<Arc<PageLayout>>,
    pub keeps_layouts: bool,
    is_ended: bool,
    /// The closed pages that were not blank.
    counted: u64,
    unit: PageUnit,
    /// The encoding whose bytes are the columns, if characters are not.
    pub counted_in: Option<&'static Encoding>,
    header: Option<Length>,
    footer: Option<Length>,
}

/// The words and the rules of a page of a PDF.
pub(crate) struct PageLayout {
    pub number: u64,
    pub page: siftload_layout::Page,
    /// For each word, the middle of its [`Line`].
    pub middles: Vec<f32>,
}

#[derive(Clone, Copy)]
pub(crate) struct Line {
    pub start: u32,
    pub end: u32,
    pub page: u32,
    /// Its line in a text file, or its page in a PDF.
    pub number: u64,
    /// In a PDF, the distance of its middle from the top of the page, and half its height.
    pub middle: f32,
    pub reach: f32,
    is_ascii: bool,
    zone: Zone,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Zone {
    Header,
    Body,
    Footer,
}

#[derive(Clone, Copy)]
pub(crate) struct Page {
    pub first_line: usize,
    /// The heights of the pages before it. A page of text has the height 1.
    top: f64,
    pub height: f64,
    /// From 1. In text, blank pages do not count.
    pub number: u64,
    /// Some of its lines, which have been passed on, were not blank.
    had_text: bool,
}

impl Pages {
    pub fn new(
        unit: PageUnit,
        options: &PageOptions,
        counted_in: Option<&'static Encoding>,
    ) -> Self {
        let (text, centres, lines, pages) = Default::default();
        Self {
            text,
            centres,
            lines,
            pages,
            layouts: Vec::new(),
            keeps_layouts: false,
            is_ended: false,
            counted: 0,
            unit,
            counted_in,
            header: options.header,
            footer: options.footer,
        }
    }

    pub fn text_of(&self, line: &Line) -> &str {
        &self.text[line.start as usize..line.end as usize]
    }

    /// The lines of the open page.
    pub fn open_lines(&self) -> &[Line] {
        &self.lines[self.pages.last().map_or(0, |page| page.first_line)..]
    }

    pub fn start_page(&mut self, height: f64) {
        self.close_page();
        let top = self.pages.last().map_or(0.0, |last| last.top + last.height);
        self.pages.push(Page {
            first_line: self.lines.len(),
            top,
            height,
            number: self.counted + 1,
            had_text: false,
        });
    }

    /// Adds a line to the open page. In a PDF its centres have been pushed, and one for its end.
    #[inline]
    pub fn push_line(&mut self, text: &str, number: u64, is_surely_ascii: bool) -> &mut Line {
        let start = self.text.len() as u32;
        self.text.push_str(text);
        let (end, page) = (self.text.len() as u32, self.pages.len() as u32 - 1);
        self.text.push('\n');
        self.lines.push_mut(Line {
            start,
            end,
            page,
            number,
            middle: 0.0,
            reach: 0.0,
            is_ascii: is_surely_ascii || text.is_ascii(),
            zone: Zone::Body,
        })
    }

    /// Takes back the last line.
    pub fn pop_line(&mut self) {
        if let Some(line) = self.lines.pop() {
            self.text.truncate(line.start as usize);
        }
    }

    fn close_page(&mut self) {
        let Some(&page) = self.pages.last() else { return };
        let is_blank = self.open_lines().iter().all(|line| self.text_of(line).trim().is_empty());
        self.counted += u64::from(page.had_text || !is_blank);
        // A line may have been passed on as a unit before its page ends.
        if is_blank && self.unit != PageUnit::Line {
            (page.first_line..self.lines.len()).for_each(|_| self.pop_line());
            self.pages.pop();
            return;
        }
        let lines = &mut self.lines[page.first_line..];
        let (count, is_within) =
            (lines.len(), |edge: Option<Length>, lines: usize, distance: f64| match edge {
                Some(Length::Count(count)) => (lines as i64) < count,
                Some(Length::Points(points)) => distance < points,
                None => false,
            });
        for (number, line) in
            lines.iter_mut().enumerate().take_while(|_| self.header.or(self.footer).is_some())
        {
            if is_within(self.header, number, line.middle.into()) {
                line.zone = Zone::Header;
            } else if is_within(
                self.footer,
                count - 1 - number,
                page.height - f64::from(line.middle),
            ) {
                line.zone = Zone::Footer;
            }
        }
    }

    pub fn end(&mut self) {
        self.close_page();
        self.is_ended = true;
    }

    fn first_line(&self, unit: usize) -> usize {
        match self.unit {
            PageUnit::Line => unit,
            PageUnit::Page => self.pages.get(unit).map_or(self.lines.len(), |page| page.first_line),
            PageUnit::File => unit * self.lines.len(),
        }
    }

    fn lines_of(&self, units: Range<usize>) -> &[Line] {
        &self.lines[self.first_line(units.start)..self.first_line(units.end)]
    }
}

impl Units for Pages {
    fn len(&self) -> usize {
        let open = usize::from(!self.is_ended);
        match self.unit {
            // Headers and footers are known once a page is whole, and a line may still be overprinted.
            PageUnit::Line if self.header.or(self.footer).is_some() => {
                self.lines.len() - open * self.open_lines().len()
            }
            PageUnit::Line => self.lines.len().saturating_sub(open),
            PageUnit::Page => self.pages.len().saturating_sub(open),
            PageUnit::File => usize::from(self.is_ended && !self.lines.is_empty()),
        }
    }

    fn bytes(&self) -> usize {
        // Blank lines have hardly any text, and still take room.
        self.text.len().max(self.lines.len() * size_of::<Line>() / 4)
            * if self.layouts.is_empty() { 1 } else { 8 }
    }

    fn text(&self) -> &str {
        if self.centres.is_empty() { &self.text } else { "" }
    }

    fn split_off(&mut self, unit: usize) -> Self {
        let first_line = self.first_line(unit);
        let mut lines = self.lines.split_off(first_line);
        let first_byte = lines.first().map_or(self.text.len(), |line| line.start as usize);
        let first_page =
            lines.first().map_or(self.pages.len().saturating_sub(1), |line| line.page as usize);
        for line in &mut lines {
            (line.start, line.end) = (line.start - first_byte as u32, line.end - first_byte as u32);
            line.page -= first_page as u32;
        }
        let mut passed =
            self.lines.iter().rev().take_while(|line| line.page as usize == first_page);
        if passed.any(|line| !self.text_of(line).trim().is_empty()) {
            self.pages[first_page].had_text = true;
        }
        let pages = self.pages[first_page..]
            .iter()
            .map(|page| Page { first_line: page.first_line.saturating_sub(first_line), ..*page });
        let first_number = lines.first().map_or(u64::MAX, |line| line.number);
        let layouts = self.layouts
            [self.layouts.partition_point(|layout| layout.number < first_number)..]
            .into();
        let mut text = String::with_capacity(self.text.capacity().min(1 << 20));
        text.push_str(&self.text[first_byte..]);
        Self {
            text,
            centres: self.centres.get(first_byte..).unwrap_or_default().into(),
            lines,
            layouts,
            pages: pages.collect(),
            ..*self
        }
    }

    #[inline]
    fn record(&self, units: Range<usize>) -> impl Record<'_> {
        PageRecord::new(self, self.lines_of(units))
    }

    fn write_raw(&self, units: Range<usize>, out: &mut String) {
        for (number, page) in self.lines_of(units).chunk_by(|a, b| a.page == b.page).enumerate() {
            out.push_str(if number > 0 { "\n\x0c" } else { "" });
            out.push_str(&self.text[page[0].start as usize..page[page.len() - 1].end as usize]);
        }
    }
}

/// The columns that a character takes.
#[inline]
pub(crate) fn width(c: char, counted_in: Option<&'static Encoding>) -> usize {
    match counted_in {
        None => 1,
        Some(encoding)
            if encoding == encoding_rs::UTF_16LE || encoding == encoding_rs::UTF_16BE =>
        {
            2 * c.len_utf16()
        }
        Some(encoding) if c.is_ascii() || encoding.is_single_byte() => 1,
        Some(encoding) => encoding.encode(c.encode_utf8(&mut [0; 4])).0.len(),
    }
}

/// The first byte of the first character that starts in this column, from 0, or after it.
pub(crate) fn byte_at(text: &str, column: usize, counted_in: Option<&'static Encoding>) -> usize {
    let mut passed = 0;
    for (at, c) in text.char_indices() {
        if passed >= column {
            return at;
        }
        passed += width(c, counted_in);
    }
    text.len()
}
