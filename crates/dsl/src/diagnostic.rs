//! What is wrong with a pipeline, and where.

use std::fmt;
use std::ops::{Deref, Range};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use siftload_core::{Quoted, names};

use crate::passwords;

/// Bytes of the pipeline's text, which is followed by that of each file that it includes.
pub type Span = Range<usize>;

/// A value, and where it was written.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct Spanned<T = String> {
    /// What was parsed from that place.
    pub value: T,
    /// Where it stands in the pipeline's text.
    pub span: Span,
}

impl<T> Deref for Spanned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// One error or warning.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnostic {
    is_error: bool,
    span: Option<Span>,
    message: String,
    help: Option<String>,
}

impl Diagnostic {
    /// Adds a way to mend it.
    pub fn help(&mut self, help: impl Into<String>) -> &mut Self {
        self.help = Some(help.into());
        self
    }

    /// Suggests the closest of the known names or, if none is close, lists them.
    pub fn suggest<'a>(
        &mut self,
        wrong: &str,
        known: impl IntoIterator<Item = &'a str>,
    ) -> &mut Self {
        const LISTED: usize = 24;
        let known: Vec<&str> = known.into_iter().collect();
        let listed: Vec<_> =
            known.iter().take(LISTED).map(|name| Quoted(name).to_string()).collect();
        match names::closest(wrong, known.iter().copied()) {
            Some(name) => self.help(format!("did you mean {}?", Quoted(name))),
            None if known.is_empty() => self,
            None => self.help(format!(
                "the choices are {}{}",
                listed.join(", "),
                if known.len() > LISTED { ", …" } else { "" }
            )),
        }
    }
}

/// A pipeline's text and everything found wrong with it. It displays as a report.
#[derive(Debug, Clone)]
pub struct Diagnostics {
    /// The name of each file, and where it starts in the text.
    files: Vec<(String, usize)>,
    text: String,
    found: Vec<Diagnostic>,
}

impl Diagnostics {
    /// Nothing is wrong with this text yet.
    pub fn new(file: impl Into<String>, text: impl Into<String>) -> Self {
        Self { files: vec![(file.into(), 0)], text: text.into(), found: Vec::new() }
    }

    /// Adds the text of an included file, and returns where its spans start.
    pub(crate) fn add_file(&mut self, name: String, text: &str) -> usize {
        self.text.push('\n');
        let start = self.files.push_mut((name, self.text.len())).1;
        self.text.push_str(text);
        start
    }

    /// The name and the bytes of the file that has a span.
    fn file_of(&self, span: &Span) -> (&str, Span) {
        let next = self.files.partition_point(|(_, start)| *start <= span.start);
        let (name, start) = &self.files[next - 1];
        (name, *start..self.files.get(next).map_or(self.text.len(), |(_, start)| start - 1))
    }

    /// The line of its file on which a span starts.
    pub fn line(&self, span: &Span) -> usize {
        self.text
            .bytes()
            .take(span.start)
            .skip(self.file_of(span).1.start)
            .filter(|&byte| byte == b'\n')
            .count()
            + 1
    }

    /// Returns the text of the pipeline.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Adds an error. One with no span is about the pipeline as a whole.
    pub fn error<'a>(
        &mut self,
        span: impl Into<Option<&'a Span>>,
        message: impl Into<String>,
    ) -> &mut Diagnostic {
        self.found.push_mut(Diagnostic {
            is_error: true,
            span: span.into().cloned(),
            message: message.into(),
            help: None,
        })
    }

    /// Adds a warning, which does not keep the pipeline from running.
    pub fn warning<'a>(
        &mut self,
        span: impl Into<Option<&'a Span>>,
        message: impl Into<String>,
    ) -> &mut Diagnostic {
        let diagnostic = self.error(span, message);
        diagnostic.is_error = false;
        diagnostic
    }

    /// The number of errors.
    pub fn errors(&self) -> usize {
        self.found.iter().filter(|diagnostic| diagnostic.is_error).count()
    }

    /// The file and the line of the first error that has a place, or else the name of the pipeline.
    pub fn first_error(&self) -> (&str, Option<usize>) {
        let spans = self
            .found
            .iter()
            .filter(|diagnostic| diagnostic.is_error)
            .filter_map(|diagnostic| diagnostic.span.as_ref());
        spans
            .min_by_key(|span| span.start)
            .map_or((&self.files[0].0, None), |span| (self.file_of(span).0, Some(self.line(span))))
    }

    /// Whether there is neither error nor warning.
    pub fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    /// The report, in the order of the text, with or without terminal colours.
    pub fn render(&self, colour: bool) -> String {
        let (text, secrets) = (passwords::hide(&self.text), passwords::find(&self.text));
        let mut found: Vec<_> = self.found.iter().collect();
        found.sort_by_key(|diagnostic| diagnostic.span.as_ref().map(|span| span.start));
        found.dedup();
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        let reports = found.into_iter().map(|diagnostic| {
            let level = if diagnostic.is_error { Level::ERROR } else { Level::WARNING };
            let snippet = diagnostic.span.clone().map(|span| {
                let (name, file) = self.file_of(&span);
                let span = span.start - file.start..span.end - file.start;
                Snippet::source(&text[file])
                    .path(name)
                    .annotation(AnnotationKind::Primary.span(span))
            });
            let help = diagnostic.help.as_ref().map(|help| Level::HELP.message(help));
            let message = passwords::hide_repeated(&diagnostic.message, &self.text, &secrets);
            renderer.render(&[Group::with_title(level.primary_title(message))
                .elements(snippet)
                .elements(help)])
        });
        reports.collect::<Vec<_>>().join("\n\n")
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}
