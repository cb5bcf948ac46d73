//! XML as events. Nothing outside the file is ever read.

use std::collections::VecDeque;
use std::io;

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event as Token};
use siftload_core::xml::{Entities, describe};

use super::document::{Parser, SyntaxError};
use super::namespaces::Namespaces;
use super::skim::{self, SiblingRun};
use super::tape::{Tape, too_large};
use super::{EventPosition, NodeKind, TreeEvent};
use crate::limits::MAX_RECORD_BYTES;

pub(super) struct Xml {
    reader: Reader<Tape>,
    buffer: Vec<u8>,
    entities: Entities,
    namespaces: Namespaces,
    /// Events that have been read, with the ends of their names and values in `text`. One with no
    /// kind is a close.
    queue: VecDeque<(Option<NodeKind>, [usize; 3], EventPosition)>,
    text: String,
    /// For each open element, whether it has had text, and whether it has had an element.
    open: Vec<(bool, bool)>,
    has_root: bool,
    is_ended: bool,
}

fn malformed(reason: impl std::fmt::Display) -> SyntaxError {
    SyntaxError::Syntax(format!("this is not well-formed XML: {reason}").into())
}

impl From<quick_xml::Error> for SyntaxError {
    fn from(error: quick_xml::Error) -> Self {
        match error {
            quick_xml::Error::Encoding(_) => Self::Undecodable,
            quick_xml::Error::Io(error) => match error.raw_os_error() {
                Some(code) => io::Error::from_raw_os_error(code).into(),
                None if error
                    .get_ref()
                    .is_some_and(|cause| cause.is::<quick_xml::encoding::EncodingError>()) =>
                {
                    Self::Undecodable
                }
                None => io::Error::new(error.kind(), error.to_string()).into(),
            },
            other => malformed(describe(&other)),
        }
    }
}

impl Xml {
    pub fn new(tape: Tape, namespaces: Namespaces) -> Self {
        let (buffer, entities, text, open) = Default::default();
        let queue =
            [(Some(NodeKind::Document), [0; 3], EventPosition { line: 1, raw: 0..0 })].into();
        Self {
            reader: Reader::from_reader(tape),
            buffer,
            entities,
            namespaces,
            queue,
            text,
            open,
            has_root: false,
            is_ended: false,
        }
    }

    /// Queues the text up to the next tag, or else that tag.
    fn read(&mut self, buffer: &mut Vec<u8>) -> Result<(), SyntaxError> {
        self.text.clear();
        let text_line = self.tape().line();
        loop {
            buffer.clear();
            let (line, start) = (self.tape().line(), self.tape().offset());
            let token = self.reader.read_event_into(buffer)?;
            let mark = EventPosition { line, raw: start..self.tape().offset() };
            match token {
                Token::Text(text) => self.text.push_str(&text.xml10_content()),
                Token::CData(text) => self.text.push_str(&text.xml10_content()),
                Token::GeneralRef(reference) => self
                    .entities
                    .push(&mut self.text, &reference)
                    .map_err(|cause| SyntaxError::Syntax(cause.into()))?,
                Token::DocType(declaration) => self.entities.declare(&declaration),
                Token::Start(ref tag) | Token::Empty(ref tag) => {
                    self.end_text(true, text_line)?;
                    self.start(tag, &mark)?;
                    if matches!(token, Token::Empty(_)) {
                        self.close(mark);
                    }
                    return Ok(());
                }
                Token::End(_) => return self.end_text(false, text_line).map(|()| self.close(mark)),
                Token::Eof if !self.open.is_empty() => {
                    return Err(malformed("it is cut short, with elements still open"));
                }
                Token::Eof => {
                    self.end_text(false, text_line)?;
                    self.close(mark);
                    self.is_ended = true;
                    return if self.has_root {
                        Ok(())
                    } else {
                        Err(malformed("it has no element"))
                    };
                }
                Token::Comment(_) | Token::Decl(_) | Token::PI(_) => {}
            }
            if self.text.len() > MAX_RECORD_BYTES {
                return Err(SyntaxError::Syntax(too_large()));
            }
        }
    }

    fn end_text(&mut self, is_before_element: bool, line: u64) -> Result<(), SyntaxError> {
        let is_blank = self.text.trim_ascii().is_empty();
        let Some((has_text, has_element)) = self.open.last_mut() else {
            return if is_blank {
                Ok(())
            } else {
                Err(malformed("there is text outside the root element"))
            };
        };
        (*has_text, *has_element) = (*has_text || !is_blank, *has_element || is_before_element);
        // White space between elements is only their layout.
        if !self.text.is_empty() && (*has_text || !*has_element) {
            self.queue.push_back((
                Some(NodeKind::Text),
                [0, 0, self.text.len()],
                EventPosition { line, raw: 0..0 },
            ));
        }
        Ok(())
    }

    fn start(&mut self, tag: &BytesStart, mark: &EventPosition) -> Result<(), SyntaxError> {
        if self.open.is_empty() && std::mem::replace(&mut self.has_root, true) {
            return Err(malformed("there is a second root element"));
        }
        self.open.push((false, false));
        self.namespaces.enter(self.open.len(), tag);
        let mut push = |kind, name: &str, value: &str| {
            let name = self
                .namespaces
                .spell(name, kind == NodeKind::Element)
                .map_err(SyntaxError::Syntax)?;
            let start = self.text.len();
            self.text.extend([&name, value]);
            self.queue.push_back((
                Some(kind),
                [start, start + name.len(), self.text.len()],
                mark.clone(),
            ));
            Ok::<_, SyntaxError>(())
        };
        let unknown = |cause: String| SyntaxError::Syntax(cause.into());
        push(NodeKind::Element, tag.name().0, "")?;
        for attribute in tag.attributes() {
            let attribute = attribute.map_err(|error| malformed(describe(&error)))?;
            if attribute.key.as_namespace_binding().is_none() {
                push(
                    NodeKind::Attribute,
                    attribute.key.0,
                    &self.entities.attribute(&attribute.value).map_err(unknown)?,
                )?;
            }
        }
        if self.entities.has_defaults() {
            let defaults = self.entities.lacking(tag).map_err(unknown)?;
            let mut defaults = defaults.iter().filter(|(name, _)| !name.starts_with("xmlns"));
            defaults.try_for_each(|(name, value)| push(NodeKind::Attribute, name, value))?;
        }
        Ok(())
    }

    fn close(&mut self, mark: EventPosition) {
        self.open.pop();
        self.queue.push_back((None, [0; 3], mark));
    }
}

impl Parser for Xml {
    fn tape(&mut self) -> &mut Tape {
        self.reader.get_mut()
    }

    fn skim(&mut self, bytes: usize, most: usize) -> SiblingRun {
        // What entities stand for is limited for the document as a whole.
        match self.open.is_empty() || !self.entities.is_empty() {
            true => SiblingRun { bytes: 0, is_last: true },
            false => skim::xml(self.tape().ahead(bytes), most),
        }
    }

    fn fork(&self) -> Box<dyn Parser> {
        Box::new(Self {
            queue: VecDeque::new(),
            open: self.open.clone(),
            has_root: true,
            ..Self::new(Tape::over(Vec::new(), 1), self.namespaces.clone())
        })
    }

    fn is_between_tokens(&self) -> bool {
        self.queue.is_empty()
    }

    fn next(&mut self) -> Result<Option<(TreeEvent<'_>, EventPosition)>, SyntaxError> {
        if self.queue.is_empty() && !self.is_ended {
            let mut buffer = std::mem::take(&mut self.buffer);
            self.read(&mut buffer)?;
            self.buffer = buffer;
        }
        Ok(self.queue.pop_front().map(|(kind, [start, middle, end], mark)| {
            (
                kind.map_or(TreeEvent::Close, |kind| {
                    TreeEvent::Node(kind, &self.text[start..middle], &self.text[middle..end])
                }),
                mark,
            )
        }))
    }
}
