//! One XML part of an xlsx file.

use std::io::{BufRead, BufReader, Read};

use calamine::Dimensions;
use encoding_rs_io::DecodeReaderBytesBuilder;
use quick_xml::events::{BytesStart, Event};
use siftload_core::xml::{Entities, push_reference};

use crate::workbook::cells::CellPosition;

/// Why a part cannot be read.
pub(super) type Damage = Box<dyn std::error::Error + Send + Sync>;
pub(super) type Result<T> = std::result::Result<T, Damage>;

pub(super) const BUFFER_BYTES: usize = 64 << 10;

pub(super) struct Part<'a> {
    xml: quick_xml::Reader<BufReader<Box<dyn Read + 'a>>>,
    buffer: Vec<u8>,
    depth: usize,
}

pub(super) enum Tag<'a> {
    Start(BytesStart<'a>),
    End,
}

impl<'a> Part<'a> {
    pub fn new(bytes: impl Read + 'a, buffer_bytes: usize) -> Self {
        let text: Box<dyn Read> = Box::new(
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes),
        );
        let mut xml = quick_xml::Reader::from_reader(BufReader::with_capacity(buffer_bytes, text));
        xml.config_mut().expand_empty_elements = true;
        Self { xml, buffer: Vec::new(), depth: 0 }
    }

    /// The elements that are open.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// Gives `each` every start tag that is left.
    pub fn starts(
        mut self,
        mut each: impl FnMut(&str, &BytesStart, usize) -> Result<()>,
    ) -> Result<()> {
        while let (depth, Some(tag)) = (self.depth, self.next(None)?) {
            if let Tag::Start(tag) = tag {
                each(tag.local_name().as_ref(), &tag, depth)?;
            }
        }
        Ok(())
    }

    /// The next tag. The text before it is added to `text`.
    pub fn next(&mut self, mut text: Option<&mut String>) -> Result<Option<Tag<'_>>> {
        let (name_length, length) = loop {
            self.buffer.clear();
            match (self.xml.read_event_into(&mut self.buffer)?, &mut text) {
                (Event::Start(tag), _) => break (tag.name().0.len(), tag.len()),
                (Event::End(_), _) => {
                    self.depth -= 1;
                    return Ok(Some(Tag::End));
                }
                (Event::Text(piece), Some(text)) => text.push_str(&piece.xml10_content()),
                (Event::CData(piece), Some(text)) => text.push_str(&piece.xml10_content()),
                (Event::GeneralRef(reference), Some(text)) => push_reference(text, &reference)?,
                (Event::Eof, _) if self.depth > 0 => return Err("a part is cut short".into()),
                (Event::Eof, _) => return Ok(None),
                _ => {}
            }
        };
        self.depth += 1;
        // The event cannot leave the loop that borrows its buffer, so it is made again.
        let start = usize::from(self.buffer.starts_with(b"<"));
        Ok(Some(Tag::Start(BytesStart::from_content(
            str::from_utf8(&self.buffer[start..][..length])?,
            name_length,
        ))))
    }

    /// Adds the text of the element that has just started, and reads to its end.
    pub fn content(&mut self, text: &mut String) -> Result<()> {
        let depth = self.depth;
        while self.depth >= depth {
            self.next(Some(text))?;
        }
        Ok(())
    }

    /// The same for a string, which may be in runs, and may have readings that are no part of it.
    pub fn string(&mut self, text: &mut String) -> Result<()> {
        let (depth, mut run) = (self.depth, String::new());
        while self.depth >= depth {
            let Some(Tag::Start(tag)) = self.next(None)? else { continue };
            let (is_text, is_reading) =
                (tag.local_name().as_ref() == "t", tag.local_name().as_ref() == "rPh");
            let keeps_spaces = attribute(&tag, "space")?.is_some_and(|space| space == "preserve");
            run.clear();
            if is_text || is_reading {
                self.content(&mut run)?;
            }
            if is_text {
                push_unescaped(text, if keeps_spaces { &run } else { run.trim_ascii() });
            }
        }
        Ok(())
    }

    /// After a tag, offers `read` the bytes that have arrived. It returns how many it took, which
    /// must be whole elements.
    pub fn quickly(&mut self, read: impl FnOnce(&[u8]) -> Result<usize>) -> Result<()> {
        let count = read(self.xml.get_mut().fill_buf()?)?;
        self.xml.get_mut().consume(count);
        Ok(())
    }
}

/// An attribute by its name without a prefix.
pub(super) fn attribute(tag: &BytesStart, name: &str) -> Result<Option<String>> {
    for attribute in tag.attributes().with_checks(false) {
        let attribute = attribute?;
        if attribute.key.local_name().as_ref() == name
            && attribute.key.as_namespace_binding().is_none()
        {
            return Ok(Some(Entities::default().attribute(&attribute.value)?.into()));
        }
    }
    Ok(None)
}

/// A character that XML cannot hold is written in UTF-16, as in `_x000D_`.
pub(super) fn push_unescaped(text: &mut String, mut written: &str) {
    while let Some(at) = written.find("_x") {
        let (before, mut rest) = written.split_at(at);
        text.push_str(before);
        let units = std::iter::from_fn(|| {
            let digits = rest
                .get(..7)?
                .strip_prefix("_x")?
                .strip_suffix('_')
                .filter(|code| !code.starts_with('+'))?;
            u16::from_str_radix(digits, 16).ok().inspect(|_| rest = &rest[7..])
        });
        text.extend(char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)));
        if rest.len() == written.len() - at {
            text.push_str("_x");
            rest = &rest[2..];
        }
        written = rest;
    }
    text.push_str(written);
}

/// The text up to the next tag and the bytes after `end`, if it stands there and the text is as it is meant.
#[inline]
pub(super) fn plain_text<'a>(bytes: &'a [u8], end: &[u8]) -> Option<(&'a str, &'a [u8])> {
    let mut length = 0;
    loop {
        length +=
            bytes[length..].iter().position(|byte| matches!(byte, b'<' | b'&' | b'\r' | b'_'))?;
        match bytes[length..] {
            [b'_', next, ..] if next != b'x' => length += 1,
            _ => break,
        }
    }
    let (text, rest) = (str::from_utf8(&bytes[..length]).ok()?, bytes[length..].strip_prefix(end)?);
    (text.trim_ascii().len() == length).then_some((text, rest))
}

/// The number at the start of some bytes, and the rest of them.
#[inline]
pub(super) fn leading_number(bytes: &[u8]) -> Option<(u32, &[u8])> {
    let (digits, rest) =
        bytes.split_at(bytes.iter().take(9).take_while(|byte| byte.is_ascii_digit()).count());
    (!digits.is_empty()).then(|| {
        (digits.iter().fold(0, |number, digit| number * 10 + u32::from(digit - b'0')), rest)
    })
}

/// The same for a place such as `B7`.
#[inline]
pub(super) fn leading_place(bytes: &[u8]) -> Option<(CellPosition, &[u8])> {
    let (letters, rest) =
        bytes.split_at(bytes.iter().take(4).take_while(|byte| byte.is_ascii_alphabetic()).count());
    let column = letters.iter().fold(0_u32, |number, letter| number * 26 + u32::from(letter % 32));
    let (row, rest) = leading_number(rest)?;
    Some(((row.checked_sub(1)?, column.checked_sub(1)?), rest))
}

/// The cells that an attribute names, as in `B7` or `B7:C9`.
pub(super) fn range(text: &str) -> Option<Dimensions> {
    let text = text.replace('$', "");
    let place = |text: &str| {
        leading_place(text.as_bytes()).filter(|(_, rest)| rest.is_empty()).map(|(place, _)| place)
    };
    let (start, end) = text.split_once(':').unwrap_or((&text, &text));
    Some(Dimensions::new(place(start)?, place(end)?))
}
