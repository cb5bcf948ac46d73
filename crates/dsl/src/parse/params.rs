//! `${name}` and `${env.NAME}`.

use std::cell::RefCell;

use siftload_core::template::{self, TemplateError};
use siftload_core::{Quoted, names};

use super::Environment;
use super::tag::Tag;
use crate::{Diagnostics, Span, Spanned};

pub(super) struct Params<'a> {
    pub environment: &'a Environment,
    /// A parameter with no value has been reported already.
    declared: RefCell<Vec<(String, Option<String>)>>,
}

impl<'a> Params<'a> {
    pub fn new(environment: &'a Environment) -> Self {
        Self { environment, declared: RefCell::default() }
    }

    pub fn declare(&self, tag: &Tag) {
        let has_default = tag.raw("default").is_some();
        let Some(name) = tag.required_name("name") else { return };
        if self.declared.borrow().iter().any(|(other, _)| names::same(other, &name)) {
            tag.cx.error(&name.span, format!("the parameter {} is declared twice", Quoted(&name)));
            return;
        }
        let given = self
            .environment
            .params
            .iter()
            .rfind(|(other, _)| names::same(other, &name))
            .map(|(_, value)| value.clone());
        if given.is_none() && !has_default {
            tag.cx
                .error(&name.span, format!("the parameter {} has no value", Quoted(&name)))
                .help(format!("pass --set {}=VALUE, or give it a default", *name));
        }
        let value = given.or_else(|| tag.text("default").map(|default| default.value));
        self.declared.borrow_mut().push((name.value, value));
    }

    /// Reports values that were given for parameters that do not exist.
    pub fn check_given(&self, diagnostics: &mut Diagnostics) {
        let declared = self.declared.borrow();
        for (name, _) in self
            .environment
            .params
            .iter()
            .filter(|(name, _)| !declared.iter().any(|(other, _)| names::same(other, name)))
        {
            let message =
                format!("--set names {}, and the pipeline has no such <param>", Quoted(name));
            diagnostics
                .error(None, message)
                .suggest(name, declared.iter().map(|(name, _)| name.as_str()));
        }
    }

    /// The value of `name` or `env.NAME`.
    pub fn value(&self, name: &str, span: &Span, diagnostics: &mut Diagnostics) -> Option<String> {
        if let Some(variable) = name.strip_prefix("env.") {
            let value = self.environment.variables.get(variable).cloned();
            if value.is_none() {
                diagnostics.error(
                    span,
                    format!("the environment variable {} is not set", Quoted(variable)),
                );
            }
            return value;
        }
        let declared = self.declared.borrow();
        let found = declared.iter().find(|(other, _)| names::same(other, name));
        if found.is_none() {
            let known = declared.iter().map(|(name, _)| name.as_str());
            diagnostics
                .error(span, format!("there is no parameter {}", Quoted(name)))
                .help("declare it with <param>")
                .suggest(name, known);
        }
        found?.1.clone()
    }

    pub fn fill(&self, raw: &Spanned, diagnostics: &mut Diagnostics) -> Option<String> {
        let filled = template::fill(raw, |name| self.value(name, &raw.span, diagnostics));
        if let Err(error @ (TemplateError::Unclosed | TemplateError::TooLong)) = filled {
            diagnostics.error(&raw.span, error.to_string());
        }
        filled.ok()
    }
}
