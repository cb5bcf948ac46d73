//! XML as UTF-8 text, with line numbers.

use std::io::{self, BufRead, Read};

use quick_xml::Reader;
use quick_xml::encoding::DecodingReader;
use quick_xml::events::{BytesRef, Event};

/// Decodes a document by its byte-order mark or its declaration, and counts the lines consumed.
pub struct XmlText<R> {
    text: DecodingReader<R>,
    line: u64,
}

impl<R: BufRead> XmlText<R> {
    /// Starts at the top of a document.
    pub fn new(mut bytes: R) -> io::Result<Self> {
        let top = bytes.fill_buf()?;
        let declared = match Reader::from_reader(top).read_event() {
            Ok(Event::Decl(declaration)) if top.starts_with(b"<?") => declaration.encoder(),
            _ => None,
        };
        let mut text = DecodingReader::new(bytes);
        // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
        if let Some(encoding) = declared {
            text.set_encoding(encoding.output_encoding());
        }
        Ok(Self { text, line: 1 })
    }

    /// The line on which the next byte stands.
    pub fn line(&self) -> u64 {
        self.line
    }
}

impl<R: BufRead> Read for XmlText<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

impl<R: BufRead> BufRead for XmlText<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.text.fill_buf()
    }

    fn consume(&mut self, count: usize) {
        if count > 0
            && let Ok(text) = self.text.fill_buf()
        {
            self.line += text[..count].iter().filter(|&&byte| byte == b'\n').count() as u64;
        }
        self.text.consume(count);
    }
}

/// Appends what `&amp;` or `&#233;` stands for. No other entity is ever expanded.
pub fn push_reference(text: &mut String, reference: &BytesRef) -> Result<(), String> {
    match (reference.resolve_char_ref(), quick_xml::escape::resolve_xml_entity(reference)) {
        (Ok(Some(c)), _) => text.push(c),
        (_, Some(known)) => text.push_str(known),
        _ => return Err(format!("the entity &{}; is not one of XML's own", &**reference)),
    }
    Ok(())
}

/// The root cause of an error, since the reader's own words say only that something is wrong.
pub fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
