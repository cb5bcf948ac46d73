//! JSON as events. Numbers stay the text that they were.

use std::io::BufRead;

use siftload_core::{Quoted, reason};

use super::document::{Parser, SyntaxError};
use super::skim::{self, SiblingRun};
use super::tape::Tape;
use super::{EventPosition, NodeKind, TreeEvent};

pub(super) struct Json {
    tape: Tape,
    /// No value goes on past a line end.
    by_lines: bool,
    /// For each open container, its closing bracket.
    open: Vec<u8>,
    is_first: bool,
    name: String,
    value: String,
}

impl Json {
    pub fn new(tape: Tape, by_lines: bool) -> Self {
        Self {
            tape,
            by_lines,
            open: Vec::new(),
            is_first: true,
            name: String::new(),
            value: String::new(),
        }
    }

    /// The next byte that is not white space.
    #[inline]
    fn peek(&mut self) -> Result<Option<u8>, SyntaxError> {
        let ends_at_line = self.by_lines && !self.open.is_empty();
        loop {
            match self.tape.fill_buf()?.first() {
                Some(b'\n' | b'\r') if ends_at_line => return Ok(None),
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.tape.consume(1),
                other => return Ok(other.copied()),
            }
        }
    }

    #[cold]
    fn unexpected(&mut self, wanted: &str) -> SyntaxError {
        let may_be_whole = self.by_lines && self.tape.line() == 1 && !self.tape.rest().is_empty();
        let rest = self.tape.rest();
        let found = String::from_utf8_lossy(&rest[..rest.len().min(20)]);
        SyntaxError::Syntax(
            match found.split(['\n', '\r']).next().filter(|found| !found.is_empty()) {
                Some(found) => {
                    format!("this is not JSON: {wanted} should stand before {}", Quoted(found))
                        .into()
                }
                None if may_be_whole => reason!("the line ends where {wanted} should be")
                    .set("format", r#"if values take several lines, set format="json""#),
                None => format!("this is not JSON: it ends where {wanted} should be").into(),
            },
        )
    }

    #[inline]
    fn expect(&mut self, byte: u8, wanted: &str) -> Result<(), SyntaxError> {
        if self.peek()? != Some(byte) {
            return Err(self.unexpected(wanted));
        }
        self.tape.consume(1);
        Ok(())
    }

    /// The length of the token that `end` finds, which may take more input.
    #[inline]
    fn length(&mut self, end: impl Fn(&[u8]) -> Option<usize>) -> Result<usize, SyntaxError> {
        loop {
            match end(self.tape.rest()) {
                Some(length) => return Ok(length),
                None if self.tape.is_ended => return Ok(self.tape.rest().len()),
                None => self.tape.read_more()?,
            }
        }
    }

    /// Reads the string whose opening quote is next into `value`.
    #[inline]
    fn string(&mut self) -> Result<(), SyntaxError> {
        let length = self.length(|rest| {
            let mut at = 1;
            loop {
                at += memchr::memchr3(b'"', b'\\', b'\n', rest.get(at..)?)?;
                match rest[at] {
                    b'\\' if rest.get(at + 1) != Some(&b'\n') => at += 2,
                    _ => return Some(at),
                }
            }
        })?;
        let Some(quoted @ [_, inner @ .., b'"']) = self.tape.rest().get(..=length) else {
            return Err(SyntaxError::Syntax(
                "this is not JSON: a string is not closed on its line".into(),
            ));
        };
        let inner = simdutf8::basic::from_utf8(inner).map_err(|_| SyntaxError::Undecodable)?;
        self.value.clear();
        if inner.bytes().fold(false, |any, byte| any | (byte == b'\\') | (byte < b' ')) {
            self.value = serde_json::from_slice(quoted).map_err(|_| {
                SyntaxError::Syntax(
                    format!(
                        "this is not JSON: {} has a wrong escape or a bare control character",
                        Quoted(inner)
                    )
                    .into(),
                )
            })?;
        } else {
            self.value.push_str(inner);
        }
        self.tape.consume(length + 1);
        Ok(())
    }

    fn word(&mut self) -> Result<NodeKind, SyntaxError> {
        let length = self.length(|rest| {
            rest.iter().position(|byte| !byte.is_ascii_alphanumeric() && !b"+-.".contains(byte))
        })?;
        let word = &self.tape.rest()[..length];
        let kind = match word {
            b"null" => NodeKind::Null,
            b"true" | b"false" => NodeKind::Boolean,
            _ if number_length(word) == Some(length) => NodeKind::Number,
            _ => return Err(self.unexpected("a value")),
        };
        self.value.clear();
        self.value
            .extend(word.iter().map(|&byte| char::from(byte)).filter(|_| kind != NodeKind::Null));
        self.tape.consume(length);
        Ok(kind)
    }
}

/// The bytes of the number at the start, unless it breaks off.
#[inline(always)]
pub(super) fn number_length(bytes: &[u8]) -> Option<usize> {
    let after_digits = |from: usize| {
        Some(from + bytes.get(from..)?.iter().take_while(|byte| byte.is_ascii_digit()).count())
            .filter(|&end| end > from)
    };
    let mut at = usize::from(bytes.starts_with(b"-"));
    at = if bytes.get(at) == Some(&b'0') { at + 1 } else { after_digits(at)? };
    if bytes.get(at) == Some(&b'.') {
        at = after_digits(at + 1)?;
    }
    match bytes[at..] {
        [b'e' | b'E', b'+' | b'-', ..] => after_digits(at + 2),
        [b'e' | b'E', ..] => after_digits(at + 1),
        _ => Some(at),
    }
}

impl Parser for Json {
    fn tape(&mut self) -> &mut Tape {
        &mut self.tape
    }

    fn next(&mut self) -> Result<Option<(TreeEvent<'_>, EventPosition)>, SyntaxError> {
        let is_first = std::mem::take(&mut self.is_first);
        self.name.clear();
        match (self.open.last().copied(), self.peek()?) {
            (None, None) => return Ok(None),
            (Some(closing), Some(byte)) if byte == closing => {
                self.tape.consume(1);
                self.open.pop();
                return Ok(Some((
                    TreeEvent::Close,
                    EventPosition { line: 0, raw: 0..self.tape.offset() },
                )));
            }
            (Some(b']'), _) if !is_first => self.expect(b',', "a comma or ]")?,
            (Some(b'}'), _) => {
                if !is_first {
                    self.expect(b',', "a comma or }")?;
                }
                if self.peek()? != Some(b'"') {
                    return Err(self.unexpected("a name in double quotes"));
                }
                self.string()?;
                std::mem::swap(&mut self.name, &mut self.value);
                self.expect(b':', "a colon")?;
            }
            _ => {}
        }
        let (first, line, start) = (self.peek()?, self.tape.line(), self.tape.offset());
        let kind = match first {
            Some(opening @ (b'{' | b'[')) => {
                self.tape.consume(1);
                self.value.clear();
                self.open.push(if opening == b'{' { b'}' } else { b']' });
                self.is_first = true;
                if opening == b'{' { NodeKind::Object } else { NodeKind::Array }
            }
            Some(b'"') => self.string().map(|()| NodeKind::String)?,
            _ => self.word()?,
        };
        Ok(Some((
            TreeEvent::Node(kind, &self.name, &self.value),
            EventPosition { line, raw: start..self.tape.offset() },
        )))
    }

    fn skim(&mut self, bytes: usize, most: usize) -> SiblingRun {
        match self.by_lines {
            _ if self.is_first => SiblingRun::default(),
            true => skim::json_lines(self.tape.ahead(bytes), most),
            false => skim::json(self.tape.ahead(bytes), most),
        }
    }

    fn fork(&self) -> Box<dyn Parser> {
        Box::new(Self {
            open: self.open.clone(),
            is_first: false,
            ..Self::new(Tape::over(Vec::new(), 1), self.by_lines)
        })
    }

    fn end_line(&mut self) -> Result<(), SyntaxError> {
        let length = self.length(|rest| rest.iter().position(|byte| !b" \t".contains(byte)))?;
        self.tape.consume(length);
        if matches!(self.tape.rest().first(), None | Some(b'\n' | b'\r')) {
            Ok(())
        } else {
            Err(self.unexpected("the end of the line"))
        }
    }

    fn skip_line(&mut self) -> Result<(), SyntaxError> {
        let length = self.length(|rest| memchr::memchr2(b'\n', b'\r', rest))?;
        self.tape.consume(length);
        self.open.clear();
        Ok(())
    }
}
