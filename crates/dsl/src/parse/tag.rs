//! Reads one element's attributes, and reports those that nobody asked for.

use std::cell::{RefCell, RefMut};
use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;

use siftload_commit::place;
use siftload_core::Quoted;

use super::Environment;
use super::params::Params;
use crate::schema::{ElementShape, Grammar};
use crate::xml::Element;
use crate::{Diagnostic, Diagnostics, Span, Spanned};

/// What the parsers of all the elements of a document share.
pub struct ParseContext<'a> {
    /// What the document depends on.
    pub environment: &'a Environment,
    pub(super) params: Params<'a>,
    /// What is wrong with it so far.
    pub diagnostics: RefCell<Diagnostics>,
    /// If this is set, `${…}` is text, and an empty attribute is one that is not set, unless it is listed here.
    pub literal: Option<&'static [&'static str]>,
    pub(super) grammar: Option<RefCell<Grammar>>,
}

impl<'a> ParseContext<'a> {
    /// Starts on the text that `diagnostics` holds.
    pub fn new(environment: &'a Environment, diagnostics: Diagnostics) -> Self {
        let (params, diagnostics) = (Params::new(environment), RefCell::new(diagnostics));
        Self { environment, params, diagnostics, literal: None, grammar: None }
    }

    /// Reports an error, to which the caller may add help.
    pub fn error(&self, span: &Span, message: impl Into<String>) -> RefMut<'_, Diagnostic> {
        RefMut::map(self.diagnostics.borrow_mut(), |diagnostics| diagnostics.error(span, message))
    }

    /// Reports a warning, to which the caller may add help.
    pub fn warning(&self, span: &Span, message: impl Into<String>) -> RefMut<'_, Diagnostic> {
        RefMut::map(self.diagnostics.borrow_mut(), |diagnostics| diagnostics.warning(span, message))
    }
}

/// An element that is being parsed. When it is dropped, whatever was not looked at is an error.
pub struct Tag<'a> {
    /// What it shares with the other elements.
    pub cx: &'a ParseContext<'a>,
    element: &'a Element,
    /// What has been asked of it.
    shape: RefCell<ElementShape>,
    abandoned: bool,
}

impl<'a> Tag<'a> {
    /// Starts on an element.
    pub fn new(cx: &'a ParseContext<'a>, element: &'a Element) -> Self {
        Self { cx, element, shape: RefCell::default(), abandoned: false }
    }

    /// Returns the element's name.
    pub fn name(&self) -> &'a str {
        &self.element.name
    }

    /// Returns where that name stands.
    pub fn span(&self) -> &'a Span {
        &self.element.name.span
    }

    /// The children that have one of these names.
    pub fn children(&self, names: &[&'static str]) -> impl Iterator<Item = Tag<'a>> + use<'a> {
        self.shape.borrow_mut().children.extend(names);
        let (cx, names) = (self.cx, names.to_vec());
        self.element
            .children
            .iter()
            .filter(move |child| names.contains(&child.name.as_str()))
            .map(move |child| Tag::new(cx, child))
    }

    /// Whether it has a child that no call of [`children`](Self::children) has asked for.
    pub fn has_unknown_child(&self) -> bool {
        self.element
            .children
            .iter()
            .any(|child| !self.shape.borrow().children.contains(child.name.as_str()))
    }

    /// Gives up on the element, without a word about what is in it.
    pub fn abandon(mut self) {
        self.abandoned = true;
    }

    /// Accepts text within the element, and returns it.
    pub fn content(&mut self) -> &'a str {
        self.shape.get_mut().takes_text = true;
        &self.element.text
    }

    /// An attribute as it was written.
    pub fn raw(&self, name: &'static str) -> Option<&'a Spanned> {
        self.shape.borrow_mut().attributes.insert(name);
        let found = self.element.attributes.iter().find(|(key, _)| key.value == name);
        found.map(|(_, value)| value).filter(|value| {
            !value.is_empty() || self.cx.literal.is_none_or(|kept| kept.contains(&name))
        })
    }

    /// All its attributes, none of which this accepts.
    pub fn written(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.element.attributes.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Accepts attributes that make no difference.
    pub fn allow(&self, names: &[&'static str]) {
        self.shape.borrow_mut().attributes.extend(names);
    }

    /// An attribute with its parameters filled in.
    pub fn text(&self, name: &'static str) -> Option<Spanned> {
        let raw = self.raw(name)?;
        if self.cx.literal.is_some() {
            return Some(raw.clone());
        }
        Some(Spanned {
            value: self.cx.params.fill(raw, &mut self.cx.diagnostics.borrow_mut())?,
            span: raw.span.clone(),
        })
    }

    /// The same, with no part of it in any message.
    pub fn secret(&self, name: &'static str) -> Option<String> {
        let raw = self.raw(name)?;
        let filled = self.cx.params.fill(raw, &mut Diagnostics::new("", ""));
        if filled.is_none() {
            self.cx
                .error(
                    &raw.span,
                    format!("{name} uses a parameter or a variable that has no value"),
                )
                .help("a plain ${ is written $${");
        }
        filled
    }

    /// Reports the attribute if it is missing.
    pub fn require(&self, name: &'static str) -> &Self {
        self.shape.borrow_mut().required.insert(name);
        if self.raw(name).is_none() {
            self.cx.error(self.span(), format!("<{}> needs the attribute {name}", self.name()));
        }
        self
    }

    /// Text that is not empty.
    pub fn filled(&self, name: &'static str) -> Option<Spanned> {
        self.convert(name, |text| {
            if text.is_empty() { Err("it cannot be empty") } else { Ok(text.to_owned()) }
        })
    }

    /// The name of a field, a dimension or the like.
    pub fn name_in(&self, name: &'static str) -> Option<Spanned> {
        self.convert(name, |text| {
            Some(text.trim().to_owned())
                .filter(|text| !text.is_empty())
                .ok_or("a name cannot be empty")
        })
    }

    /// Names with commas between them.
    pub fn names(&self, name: &'static str) -> Option<Vec<Spanned>> {
        let list = self.convert(name, |text| {
            if text.split(',').any(|name| name.trim().is_empty()) {
                Err("a name cannot be empty")
            } else {
                Ok(text.to_owned())
            }
        })?;
        let as_written = list.len() == list.span.len()
            && self.raw(name).is_some_and(|raw| raw.value == list.value);
        let spanned = |name: &str| {
            let start = list.span.start + name.as_ptr().addr() - list.as_ptr().addr();
            Spanned {
                value: name.into(),
                span: if as_written { start..start + name.len() } else { list.span.clone() },
            }
        };
        Some(list.split(',').map(str::trim).map(spanned).collect())
    }

    /// Returns a [name](Self::name_in) that must be there.
    pub fn required_name(&self, name: &'static str) -> Option<Spanned> {
        self.require(name).name_in(name)
    }

    /// A path, relative to the pipeline file.
    pub fn path(&self, name: &'static str) -> Option<Spanned<PathBuf>> {
        self.place(name).map(|text| Spanned {
            value: place::join(&self.cx.environment.folder, &text.value),
            span: text.span,
        })
    }

    /// Text that names local files or objects. Another URL is refused without being repeated.
    pub fn place(&self, name: &'static str) -> Option<Spanned> {
        let text = self.filled(name)?;
        if let Err(help) = place::check(&text) {
            self.cx
                .error(&text.span, format!("{name} must name a local file or one in a bucket"))
                .help(help);
            return None;
        }
        Some(text)
    }

    /// Text that names local files. A URL is refused without being repeated: it may hold a password.
    pub fn local(&self, name: &'static str) -> Option<Spanned> {
        let text = self.filled(name)?;
        if text.contains("://") {
            self.cx.error(&text.span, format!("{name} must name a local file, not a URL"));
            return None;
        }
        Some(text)
    }

    /// Returns what `convert` makes of an attribute, or reports why it cannot.
    pub fn convert<T, E: Display>(
        &self,
        name: &'static str,
        convert: impl FnOnce(&str) -> Result<T, E>,
    ) -> Option<Spanned<T>> {
        let Spanned { value, span } = self.text(name)?;
        match convert(&value) {
            Ok(value) => Some(Spanned { value, span }),
            Err(reason) => {
                self.cx
                    .error(&span, format!("{name} cannot be {}", Quoted(&value)))
                    .help(reason.to_string());
                None
            }
        }
    }

    /// Returns a whole number within a range.
    pub fn whole<T: FromStr + PartialOrd + Display>(
        &self,
        name: &'static str,
        range: std::ops::RangeInclusive<T>,
    ) -> Option<Spanned<T>> {
        let wrong =
            || format!("it must be a whole number from {} to {}", range.start(), range.end());
        self.convert(name, |text| {
            text.trim().parse().ok().filter(|number| range.contains(number)).ok_or_else(wrong)
        })
    }

    /// An id of a dimension or a value.
    pub fn id(&self, name: &'static str) -> Option<Spanned<i64>> {
        self.convert(name, |text| {
            text.trim().parse().ok().filter(|&id| id != i64::MIN).ok_or("it must be a whole number")
        })
    }

    /// Returns what one of some words stands for, in any letter case.
    pub fn choice<T: Copy>(&self, name: &'static str, choices: &[(&str, T)]) -> Option<Spanned<T>> {
        if self.cx.grammar.is_some() {
            self.shape
                .borrow_mut()
                .choices
                .insert(name, choices.iter().map(|&(word, _)| word.into()).collect());
        }
        let Spanned { value, span } = self.text(name)?;
        let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(value.trim()));
        if chosen.is_none() {
            self.cx
                .error(&span, format!("{name} cannot be {}", Quoted(&value)))
                .suggest(&value, choices.iter().map(|(word, _)| *word));
        }
        chosen.map(|&(_, value)| Spanned { value, span })
    }

    /// Returns `true` or `false`.
    pub fn boolean(&self, name: &'static str) -> Option<bool> {
        self.choice(name, &[("true", true), ("false", false)]).map(|flag| flag.value)
    }

    /// Whether a boolean attribute is set to `true`.
    pub fn flag(&self, name: &'static str) -> bool {
        self.boolean(name).unwrap_or(false)
    }

    /// Reports an attribute that is there, but makes no sense beside the others.
    pub fn refuse(&self, name: &'static str, why: &str) {
        if let Some(value) = self.raw(name) {
            self.cx.error(&value.span, format!("{name} {why}"));
        }
    }
}

impl Drop for Tag<'_> {
    fn drop(&mut self) {
        if self.abandoned {
            return;
        }
        let (shape, name) = (self.shape.take(), self.name());
        let ElementShape { attributes: asked, children, takes_text, .. } = &shape;
        let for_editors = |key: &str| key.starts_with("xmlns") || key.starts_with("xsi:");
        for (key, _) in self.element.attributes.iter().filter(|(key, value)| {
            !(asked.contains(key.as_str())
                || for_editors(key)
                || (self.cx.literal.is_some() && value.is_empty()))
        }) {
            self.cx
                .error(&key.span, format!("<{name}> has no attribute {}", Quoted(key)))
                .suggest(key, asked.iter().copied());
        }
        for child in
            self.element.children.iter().filter(|child| !children.contains(child.name.as_str()))
        {
            self.cx
                .error(&child.name.span, format!("<{name}> cannot hold <{}>", *child.name))
                .suggest(&child.name, children.iter().copied());
        }
        if !takes_text && !self.element.text.trim().is_empty() {
            self.cx.error(
                self.span(),
                format!("<{name}> cannot hold the text {}", Quoted(self.element.text.trim())),
            );
        }
        self.cx.grammar.iter().for_each(|grammar| grammar.borrow_mut().add(name, shape.clone()));
    }
}
