//! Matches stored rows again.

use std::path::Path;
use std::sync::Mutex;

use siftload_engine::{Rematch, Settings};

use crate::Result;
use crate::document::Document;
use crate::pipeline::{EarlierTries, Pipeline};
use crate::prepare::{Preparation, assume_headers};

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
        if headers == Headers::Assumed {
            assume_headers(&mut syntax);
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
