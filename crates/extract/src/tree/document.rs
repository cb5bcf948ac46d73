//! A file of either syntax as a stream of events.

use std::io::{self, BufReader};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use encoding_rs::{Encoding, UTF_8};
use siftload_core::xml::XmlText;
use siftload_core::{Location, Reason, SourceFile};

use super::json::Json;
use super::namespaces::Namespaces;
use super::skim::SiblingRun;
use super::tape::Tape;
use super::xml::Xml;
use super::{EventPosition, Syntax, TreeEvent};
use crate::files::{InputFile, undecodable};
use crate::limits::MAX_DEPTH;
use crate::{ExtractError, Format};

pub(super) enum SyntaxError {
    Io(io::Error),
    Undecodable,
    Syntax(Reason),
}

impl From<io::Error> for SyntaxError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::FileTooLarge {
            Self::Syntax(error.to_string().into())
        } else {
            Self::Io(error)
        }
    }
}

pub(super) trait Parser: Send {
    fn tape(&mut self) -> &mut Tape;

    fn next(&mut self) -> Result<Option<(TreeEvent<'_>, EventPosition)>, SyntaxError>;

    /// The siblings that follow, if they can be found without reading them.
    fn skim(&mut self, bytes: usize, most: usize) -> SiblingRun;

    /// One in the same state, with no text.
    fn fork(&self) -> Box<dyn Parser>;

    /// Whether no event is waiting that has been read from the tape.
    fn is_between_tokens(&self) -> bool {
        true
    }

    /// Fails if the line goes on after its value.
    fn end_line(&mut self) -> Result<(), SyntaxError> {
        Ok(())
    }

    /// Gives up on the line in hand.
    fn skip_line(&mut self) -> Result<(), SyntaxError> {
        Ok(())
    }
}

/// Reads an XML or JSON file as events.
pub(super) struct EventReader {
    pub parser: Box<dyn Parser>,
    pub syntax: Syntax,
    pub file: Arc<SourceFile>,
    pub encoding: &'static Encoding,
}

impl EventReader {
    pub fn open(
        input: &InputFile,
        declared: &'static Encoding,
        namespaces: Namespaces,
        progress: &Arc<AtomicU64>,
    ) -> Result<Self, ExtractError> {
        let syntax = if input.format == Format::Xml { Syntax::Xml } else { Syntax::Json };
        let opened = match syntax {
            Syntax::Xml if declared == UTF_8 => input
                .open(progress)
                .and_then(|bytes| Ok((Box::new(XmlText::new(BufReader::new(bytes))?) as _, UTF_8))),
            _ => input.open_text(declared, progress),
        };
        let (text, encoding) = opened.map_err(|error| ExtractError::reading(&input.file, error))?;
        let parser: Box<dyn Parser> = match syntax {
            Syntax::Xml => Box::new(Xml::new(Tape::new(text), namespaces)),
            Syntax::Json => Box::new(Json::new(Tape::new(text), input.format == Format::JsonLines)),
        };
        Ok(Self { parser, syntax, file: input.file.clone(), encoding })
    }

    pub fn error(&mut self, failure: SyntaxError) -> ExtractError {
        let at = Location { file: self.file.clone(), line: self.parser.tape().line() };
        match failure {
            SyntaxError::Io(error) => ExtractError::reading(&self.file, error),
            SyntaxError::Undecodable => ExtractError::at(at, undecodable(self.encoding)),
            SyntaxError::Syntax(reason) => ExtractError::at(at, reason),
        }
    }
}

pub(super) fn check_depth(depth: usize) -> Result<(), SyntaxError> {
    match depth > MAX_DEPTH {
        true => Err(SyntaxError::Syntax(
            format!("it is nested deeper than the limit of {MAX_DEPTH}").into(),
        )),
        false => Ok(()),
    }
}
