//! From XML to [`Pipeline`]: one file for each family of elements.

mod dimension;
mod field;
mod flow;
mod include;
mod location;
pub(crate) mod matching;
pub(crate) mod output;
mod params;
pub(crate) mod source;
mod steps;
mod table;
pub(crate) mod tag;
mod transform;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use siftload_core::{Quoted, names};
use siftload_dimensions::DimensionFormat;
use siftload_loader::{Address, LoadOptions};

use self::tag::{ParseContext, Tag};
use crate::dialect::Dialect;
use crate::schema::Grammar;
use crate::syntax::{Pipeline, Source};
use crate::{Diagnostics, Span, xml};

/// What a pipeline's text depends on.
#[derive(Debug, Clone, Default)]
pub struct Environment {
    /// The folder that its relative paths start in.
    pub folder: PathBuf,
    /// The values of its parameters. The last for a name counts.
    pub params: Vec<(String, String)>,
    /// The environment variables that the pipeline may use.
    pub variables: HashMap<String, String>,
    /// The folders that take the place of its own.
    pub folders: Folders,
    /// Another language that it may use, in part or as a whole.
    pub dialect: Option<Arc<dyn Dialect>>,
    /// What `now()` gives in all its expressions.
    pub now: Option<std::time::SystemTime>,
}

/// Folders that a deployment gives.
#[derive(Debug, Clone, Default)]
pub struct Folders {
    /// For a dialect's document, that of every input file.
    pub input: Option<PathBuf>,
    /// For a dialect's document, that of every table.
    pub output: Option<PathBuf>,
    /// That of the saved ids.
    pub state: Option<PathBuf>,
}

/// Parses the text that `diagnostics` holds, and adds to it whatever is wrong.
pub fn parse(environment: &Environment, diagnostics: &mut Diagnostics) -> Pipeline {
    parse_noting(environment, diagnostics, None)
}

/// Also adds what it asks of each element to a grammar.
pub(crate) fn parse_noting(
    environment: &Environment,
    diagnostics: &mut Diagnostics,
    grammar: Option<&mut Grammar>,
) -> Pipeline {
    if let Some(pipeline) = environment
        .dialect
        .as_ref()
        .and_then(|dialect| dialect.parse_document(environment, diagnostics))
    {
        return pipeline;
    }
    match xml::parse(diagnostics.text(), Default::default()) {
        Ok(mut root) if *root.name == "pipeline" => {
            if !include::expand(&mut root, &environment.folder, diagnostics) {
                return Pipeline::default();
            }
            let mut cx = ParseContext::new(environment, diagnostics.clone());
            cx.grammar = grammar.as_deref().cloned().map(RefCell::new);
            let pipeline = pipeline(Tag::new(&cx, &root));
            *diagnostics = cx.diagnostics.into_inner();
            grammar
                .into_iter()
                .zip(cx.grammar)
                .for_each(|(grammar, noted)| *grammar = noted.into_inner());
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

    let (environment, state) = (cx.environment, root.path("state").map(|state| state.value));
    if environment.folders.input.is_some() || environment.folders.output.is_some() {
        cx.diagnostics
            .borrow_mut()
            .error(None, "--input-dir and --output-dir are for a Forge pipeline")
            .help("use a <param> and --set");
    }
    let skip_loaded =
        root.raw("skip-loaded").filter(|_| root.flag("skip-loaded")).map(|flag| flag.span.clone());
    let mut flow = flow::parse(
        &root,
        &[
            &["match", "load"][..],
            environment.dialect.as_ref().map_or(&[][..], |dialect| dialect.steps()),
        ]
        .concat(),
        &[],
    );
    if let Some(source) = flow.sources.iter().find(|source| !source.has_files())
        && (skip_loaded.is_some() || flow.sources.iter().any(Source::has_deliveries))
    {
        let kind = match source {
            Source { input: Some(_), .. } => "an input",
            Source { table: Some(_), .. } => "a table",
            _ => "a pipe",
        };
        cx.error(
            &source.span,
            format!(
                "records from {kind} are one delivery with all others, and are read in every run"
            ),
        )
        .help("remove skip-loaded, as-of, delivery and complete");
    }
    let is_pipe = |(load, _): &(&LoadOptions, _)| matches!(load.to, Address::Pipe(..));
    if let Some(span) = skip_loaded.as_ref().filter(|_| flow.loads().iter().any(is_pipe)) {
        cx.error(span, "skip-loaded cannot tell which files a pipe has had")
            .help("load a table, and pass on its changes-to");
    }
    for source in &mut flow.sources {
        source.options.namespaces.extend(source::namespaces(&root));
    }
    flow.reconcile(skip_loaded.is_some());
    Pipeline {
        custom: None,
        custom_outputs: Vec::new(),
        skip_loaded,
        state: environment
            .folders
            .state
            .clone()
            .or(state)
            .unwrap_or_else(|| environment.folder.join("state")),
        dimensions,
        logs,
        rejects: first_rejects,
        flow,
    }
}

fn check_unique<'a>(
    cx: &ParseContext,
    what: &str,
    named: impl Iterator<Item = (&'a str, &'a Span)>,
) {
    let mut seen = std::collections::HashSet::new();
    for (name, span) in named.filter(|(name, _)| !seen.insert(names::key(name))) {
        cx.error(span, format!("the {what} {} is declared twice", Quoted(name)));
    }
}

impl Environment {
    fn dimension_format(&self, path: &Path) -> Option<Arc<dyn DimensionFormat>> {
        self.dialect.as_ref()?.dimension_format(path)
    }
}
