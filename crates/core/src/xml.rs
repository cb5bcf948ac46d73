//! XML as UTF-8 text, with line numbers.

use std::borrow::Cow;
use std::collections::hash_map::{Entry, HashMap};
use std::io::{self, BufRead, Read};

use quick_xml::Reader;
use quick_xml::encoding::DecodingReader;
use quick_xml::events::{BytesRef, BytesStart, Event};

/// Decodes a document by its byte-order mark or its declaration, and counts the lines consumed.
pub struct XmlText<R> {
    text: DecodingReader<R>,
    line: u64,
}

impl<R: BufRead> XmlText<R> {
    /// Starts at the top of a document.
    ///
    /// # Errors
    ///
    /// Fails if the input cannot be read, or declares an encoding that is not known.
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
///
/// # Errors
///
/// Fails for a reference that is unknown or malformed.
pub fn push_reference(text: &mut String, reference: &BytesRef) -> Result<(), String> {
    match (reference.resolve_char_ref(), quick_xml::escape::resolve_xml_entity(reference)) {
        (Ok(Some(c)), _) => text.push(c),
        (_, Some(known)) => text.push_str(known),
        _ => return Err(format!("the entity &{}; is not one of XML's own", &**reference)),
    }
    Ok(())
}

/// The entities and default attributes that a DOCTYPE declares in the document itself. No other file is ever read.
#[derive(Debug, Default)]
pub struct Entities {
    /// Each with its text, or why it has none.
    declared: HashMap<String, Result<String, &'static str>>,
    /// For each element, the names and the written values of its default attributes.
    defaults: HashMap<String, Vec<(String, String)>>,
    /// The bytes that references have stood for, beyond what is allowed for each.
    excess: usize,
}

impl Entities {
    const MAX_BYTES: usize = 64 << 10;
    const MAX_NESTING: usize = 16;
    const FREE_BYTES: usize = 256;
    const FREE_DEFAULTS: usize = 64;
    const MAX_EXCESS: usize = 16 << 20;

    /// Whether nothing has been declared.
    pub fn is_empty(&self) -> bool {
        self.declared.is_empty() && self.defaults.is_empty()
    }

    /// Adds an entity, unless there is one of that name.
    pub fn define(&mut self, name: &str, text: &str) {
        self.declared.entry(name.into()).or_insert_with(|| Ok(text.into()));
    }

    /// Adds those of a DOCTYPE in the same way.
    pub fn declare(&mut self, doctype: &str) {
        let mut waiting = Vec::new();
        for words in declarations(doctype) {
            let (name, value) = match words[..] {
                ["ENTITY", name, value, ..] if name != "%" => (name, value),
                ["ATTLIST", element, ref attributes @ ..] => {
                    self.defaults.entry(element.into()).or_default().extend(defaults(attributes));
                    continue;
                }
                _ => continue,
            };
            let Entry::Vacant(entry) = self.declared.entry(name.into()) else { continue };
            entry.insert(Err(match unquoted(value) {
                None => "is external, and an external entity is never read",
                Some(text) if text.contains('<') => "holds markup, and only text is expanded",
                Some(text) => {
                    waiting.push((name, text));
                    "is longer than the limit of 64 KiB, or uses an entity that has no text"
                }
            }));
        }
        // One may use another that is declared below it.
        for _ in 0..Self::MAX_NESTING {
            waiting.retain(|&(name, text)| {
                // An ampersand by number is expanded where it is declared, and starts a reference where it is used.
                let text = self
                    .expand(&text.replace("&#38;#", "&#").replace("&#x26;#", "&#"))
                    .ok()
                    .filter(|text| text.len() <= Self::MAX_BYTES);
                text.map(|text| self.declared.insert(name.into(), Ok(text))).is_none()
            });
        }
    }

    /// Appends what a reference stands for.
    ///
    /// # Errors
    ///
    /// Fails for a reference that is unknown or malformed.
    pub fn push(&mut self, text: &mut String, reference: &BytesRef) -> Result<(), String> {
        match self.declared.get(&**reference) {
            Some(Ok(own)) => {
                text.push_str(own);
                self.count(own.len())
            }
            Some(Err(why)) => Err(format!("the entity &{}; {why}", &**reference)),
            None => push_reference(text, reference),
        }
    }

    /// The value of an attribute, from its text between the quotes.
    ///
    /// # Errors
    ///
    /// Fails for a reference that is unknown or malformed.
    pub fn attribute<'a>(&mut self, written: &'a str) -> Result<Cow<'a, str>, String> {
        if !written.bytes().any(|byte| byte == b'&' || byte < b' ') {
            return Ok(written.into());
        }
        self.expand(&written.replace("\r\n", " ").replace(['\t', '\n', '\r'], " ")).map(Into::into)
    }

    /// Returns the default attributes of an element that it does not have itself.
    ///
    /// # Errors
    ///
    /// Fails for a reference that is unknown or malformed.
    pub fn lacking(&mut self, tag: &BytesStart) -> Result<Vec<(String, String)>, String> {
        let mut lacking: Vec<(String, String)> = Vec::new();
        for (name, written) in self.defaults.get(tag.name().0).cloned().into_iter().flatten() {
            self.count(
                name.len()
                    + written.len()
                    + if lacking.len() < Self::FREE_DEFAULTS { 0 } else { 2 * Self::FREE_BYTES },
            )?;
            if matches!(tag.try_get_attribute(&name), Ok(None))
                && lacking.iter().all(|(other, _)| *other != name)
            {
                lacking.push((name, self.attribute(&written)?.into()));
            }
        }
        Ok(lacking)
    }

    /// Whether any element has default attributes.
    pub fn has_defaults(&self) -> bool {
        !self.defaults.is_empty()
    }

    fn count(&mut self, bytes: usize) -> Result<(), String> {
        self.excess += bytes.saturating_sub(Self::FREE_BYTES);
        match self.excess > Self::MAX_EXCESS {
            true => Err("entity references stand for more than the limit of 16 MiB".into()),
            false => Ok(()),
        }
    }

    fn expand(&mut self, written: &str) -> Result<String, String> {
        let mut parts = written.split('&');
        let mut text = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let (name, rest) = part.split_once(';').ok_or("an & must be written &amp;")?;
            self.push(&mut text, &BytesRef::new(name))?;
            text.push_str(rest);
        }
        Ok(text)
    }
}

/// The words of each declaration in a DOCTYPE. A quoted text or a list in brackets is one word.
fn declarations(mut rest: &str) -> Vec<Vec<&str>> {
    let (mut all, mut is_open) = (Vec::<Vec<&str>>::new(), false);
    while let Some(first) = rest.chars().next() {
        let through = |end: &str| rest[1..].find(end).map_or(rest.len(), |at| 1 + at + end.len());
        let length = match first {
            '<' if rest.starts_with("<!--") => through("-->"),
            '<' if rest.starts_with("<?") => through("?>"),
            '<' if rest.starts_with("<!") => 2,
            '"' | '\'' => through(&rest[..1]),
            '(' => through(")"),
            _ => rest
                .find(|c: char| c.is_whitespace() || "<>\"'(".contains(c))
                .unwrap_or(rest.len())
                .max(first.len_utf8()),
        };
        match (&rest[..length], all.last_mut()) {
            ("<!", _) => {
                all.push(Vec::new());
                is_open = true;
            }
            (">", _) => is_open = false,
            (word, Some(words)) if is_open && !first.is_whitespace() => words.push(word),
            _ => {}
        }
        rest = &rest[length..];
    }
    all
}

fn unquoted(word: &str) -> Option<&str> {
    ['"', '\''].into_iter().find_map(|quote| word.strip_prefix(quote)?.strip_suffix(quote))
}

/// The attributes of an `ATTLIST` that have a value. Each ends in that, or in the word that it has none.
fn defaults(words: &[&str]) -> impl Iterator<Item = (String, String)> {
    let attributes = words.split_inclusive(|word| {
        matches!(*word, "#REQUIRED" | "#IMPLIED") || unquoted(word).is_some()
    });
    attributes.filter_map(|words| Some((words[0].into(), unquoted(words.last()?)?.into())))
}

/// The root cause of an error, since the reader's own words say only that something is wrong.
pub fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
