//! Matches stored rows again.

use std::path::Path;
use std::sync::Mutex;

use siftload_core::names;
use siftload_dsl::syntax;
use siftload_engine::{Rematch, Settings};

use crate::Result;
use crate::document::Document;
use crate::pipeline::{EarlierTries, Pipeline};
use crate::prepare::Preparation;

/// Matches the stored rows of every table that a pipeline loads again, and rewrites the columns
/// that its matches wrote, in one commit. The files of its sources need not exist.
///
/// # Errors
///
/// Fails if the pipeline or a dimension has errors, or if a table cannot be read or written.
/// Nothing has been published then, unless the message lists it.
pub fn rematch(pipeline: &Path, settings: Settings) -> Result<Rematch> {
    let document = Document::read(pipeline)?;
    // A step may depend on what a header says, so one is read if that is the only way.
    let mut pipeline = bind(&document, settings.clone(), Headers::Assumed)
        .or_else(|error| bind(&document, settings, Headers::Read).map_err(|_| error))?;
    pipeline.project.pool.clone().install(|| {
        (pipeline.plan.logs, pipeline.plan.rejects) = Default::default();
        let ((session, mut dimensions), refused) = (pipeline.begin()?, Mutex::default());
        let mut outcome = siftload_engine::rematch(
            &pipeline.context(&session, &refused, false),
            &mut dimensions,
        )?;
        outcome.notes.extend(session.commit()?);
        Ok(outcome)
    })
}

#[derive(PartialEq)]
enum Headers {
    /// A source has the columns that the steps name.
    Assumed,
    Read,
}

fn bind(document: &Document, settings: Settings, headers: Headers) -> Result<Pipeline> {
    let (mut preparation, mut syntax) = Preparation::start(document, settings)?;
    preparation.project.pool.clone().install(|| {
        let mut declared = preparation.dimensions(&mut syntax);
        for syntax::Source { options, input, table, .. } in
            syntax.flow.sources.iter_mut().filter(|_| headers == Headers::Assumed)
        {
            let is_column = |name: &&String| {
                !options.provenance.iter().any(|(_, added)| names::same(added, name))
            };
            options.known_columns = options.expected.iter().filter(is_column).cloned().collect();
            (options.only, *input, *table) = (Some(Vec::new()), None, None);
        }
        let (plan, _) = preparation.bind(&mut syntax, &mut declared)?;
        let project = preparation.finish(declared)?;
        Ok(Pipeline {
            document: document.clone(),
            project,
            sources: Vec::new(),
            plan,
            inputs: None,
            earlier: EarlierTries::default(),
        })
    })
}
