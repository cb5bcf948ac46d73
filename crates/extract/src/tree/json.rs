//! JSON as events. Numbers stay the text that they were.

use std::io::BufRead;

use siftload_core::{Quoted, reason};

use super::document::{Parser, SyntaxError};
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
            _ if is_number(word) => NodeKind::Number,
            _ => return Err(self.unexpected("a value")),
        };
        self.value.clear();
        self.value
            .extend(word.iter().map(|&byte| char::from(byte)).filter(|_| kind != NodeKind::Null));
        self.tape.consume(length);
        Ok(kind)
    }
}

fn is_number(word: &[u8]) -> bool {
    fn after_digits(bytes: &[u8]) -> Option<&[u8]> {
        let count = bytes.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then(|| &bytes[count..])
    }
    let unsigned = word.strip_prefix(b"-").unwrap_or(word);
    let rest = unsigned.strip_prefix(b"0").or_else(|| after_digits(unsigned));
    let rest = rest.and_then(|rest| rest.strip_prefix(b".").map_or(Some(rest), after_digits));
    match rest {
        Some([b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..]) => {
            after_digits(exponent) == Some(&[])
        }
        rest => rest == Some(&[]),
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
