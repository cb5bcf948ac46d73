//! From XML to [`Pipeline`]: one file for each family of elements.

mod dimension;
mod flow;
mod forge;
mod location;
mod matching;
mod output;
mod params;
mod source;
mod steps;
mod tag;
mod transform;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;

use siftload_core::{Quoted, names};

use self::params::Params;
use self::tag::{Context, Tag};
use crate::syntax::Pipeline;
use crate::{Diagnostics, Span, xml};

/// What a pipeline's text depends on.
#[derive(Debug, Clone, Default)]
pub struct Environment {
    /// The folder that its relative paths start in.
    pub folder: PathBuf,
    /// The values of its parameters. The last for a name counts.
    pub params: Vec<(String, String)>,
    /// The environment variables.
    pub variables: HashMap<String, String>,
}

/// Parses the text that `diagnostics` holds, and adds to it whatever is wrong.
pub fn parse(environment: &Environment, diagnostics: &mut Diagnostics) -> Pipeline {
    match xml::parse(diagnostics.text()) {
        Ok(root) if *root.name == "pipeline" => {
            let cx = Context {
                params: Params::new(environment),
                diagnostics: RefCell::new(diagnostics.clone()),
            };
            let pipeline = pipeline(Tag::new(&cx, &root));
            *diagnostics = cx.diagnostics.into_inner();
            return pipeline;
        }
        Ok(root) => diagnostics.error(
            &root.name.span,
            format!("a pipeline starts with <pipeline>, not <{}>", *root.name),
        ),
        Err(error) => diagnostics.error(&error.span, error.value),
    };
    Pipeline::default()
}

fn pipeline(root: Tag) -> Pipeline {
    let cx = root.cx;
    root.children(&["param"]).for_each(|param| cx.params.declare(&param));
    cx.params.check_given(&mut cx.diagnostics.borrow_mut());

    let dimensions: Vec<_> = root.children(&["dimension"]).filter_map(dimension::parse).collect();
    check_unique(
        cx,
        "dimension",
        dimensions.iter().map(|dimension| (dimension.options.name.as_str(), &dimension.span)),
    );
    let logs: Vec<_> = root.children(&["log"]).filter_map(output::log).collect();
    check_unique(cx, "log", logs.iter().map(|log| (log.name.as_str(), &log.span)));
    let mut rejects = root.children(&["rejects"]).filter_map(output::rejects);
    let first_rejects = rejects.next();
    rejects.for_each(|second| drop(cx.error(&second.span, "a pipeline has one <rejects>")));

    Pipeline {
        state: root
            .path("state")
            .map_or_else(|| cx.params.environment.folder.join("state"), |state| state.value),
        dimensions,
        logs,
        rejects: first_rejects,
        flow: flow::parse(&root, &["match", "EXPRESSION", "load"], &[]),
    }
}

fn check_unique<'a>(cx: &Context, what: &str, named: impl Iterator<Item = (&'a str, &'a Span)>) {
    let mut seen = std::collections::HashSet::new();
    for (name, span) in named.filter(|(name, _)| !seen.insert(names::key(name))) {
        cx.error(span, format!("the {what} {} is declared twice", Quoted(name)));
    }
}
