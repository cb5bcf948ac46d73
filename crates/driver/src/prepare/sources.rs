//! Opens the sources and the tables of lookups.

use std::path::Path;

use siftload_core::source::{
    BATCHES_PER_THREAD, Conventions, PendingBatch, RecordSource, SourceBatch,
};
use siftload_core::{Quoted, flow, names};
use siftload_dsl::dialect::CustomFlow;
use siftload_dsl::plan::{Flow, Step, Transform};
use siftload_dsl::{OpenedSchema, syntax};
use siftload_engine::{Error, Settings};
use siftload_extract::{ExtractError, Source};
use siftload_loader::LoadError;
use siftload_state::{DamagedFiles, Inputs, Reload};
use siftload_transform::Operation;

use super::Preparation;
use crate::Result;

impl Preparation {
    /// Lists the files of the sources, and leaves each source those that it is to open.
    pub fn find_inputs(
        &mut self,
        path: &Path,
        syntax: &mut syntax::Pipeline,
        set_aside: DamagedFiles,
    ) -> Option<Inputs> {
        let project = Some(&self.project).filter(|project| project.diagnostics.errors() == 0)?;
        let reload = match project.settings {
            Settings { reload: false, .. } => Reload::No,
            Settings { force: false, .. } => Reload::Yes,
            _ => Reload::Forced,
        };
        let found = Inputs::find(path, syntax, &project.session_options(), reload, set_aside);
        self.attempt(found)?
    }

    pub(super) fn open_sources(
        &mut self,
        flow: &syntax::Flow,
        custom: Option<&dyn CustomFlow>,
    ) -> Vec<Option<Source>> {
        let unlisted =
            flow.files().filter(|source| source.has_files() && source.options.only.is_none());
        for path in unlisted.flat_map(|source| siftload_extract::list(&source.options)).flatten() {
            self.watch(&path);
            self.inputs.push(path);
        }
        flow.files()
            .enumerate()
            .map(|(number, source)| self.open_source(source, custom.zip(Some(number))))
            .collect()
    }

    fn open_source(
        &mut self,
        syntax: &syntax::Source,
        custom: Option<(&dyn CustomFlow, usize)>,
    ) -> Option<Source> {
        let (options, given, diagnostics) =
            (syntax.options.clone(), &self.project.settings.inputs, &mut self.project.diagnostics);
        let opened = match (&syntax.input, custom) {
            (Some(name), _) => {
                let Some(records) = given.get(&name.value) else {
                    diagnostics
                        .error(&name.span, format!("no input {} was given", Quoted(name)))
                        .help("a program gives it with `Settings::input`; a file is named with `from`");
                    return None;
                };
                Source::wrapping(records.clone(), options).map_err(Error::from)
            }
            (None, Some((flow, number))) => flow.open(number, options).map_err(Error::from),
            (None, None) => self.opened.open(syntax, &self.project.settings.disk),
        };
        let source = match opened {
            Err(Error::Extract(error @ ExtractError::UnknownFormat { .. })) => {
                diagnostics.error(&syntax.span, error.to_string());
                return None;
            }
            Err(Error::Extract(ExtractError::Steps(errors))) => {
                errors.into_iter().for_each(|(site, reason)| _ = diagnostics.error(&site, reason));
                return None;
            }
            Err(error @ Error::Table { source: LoadError::Mismatch(_), .. }) => {
                diagnostics.error(&syntax.span, error.to_string());
                return None;
            }
            opened => self.attempt(opened)?,
        };
        for field in source.missing_fields().iter().map(|&field| &syntax.options.fields[field]) {
            let Some(column) = field.column() else { continue };
            let file = source.paths().next().unwrap_or(Path::new(""));
            let message = format!("{} has no column {}", file.display(), Quoted(column));
            self.project.diagnostics.error(&field.site, message).suggest(column, source.header());
        }
        self.inputs.extend(source.paths().map(Path::to_owned));
        Some(source)
    }
}

/// Makes each source read nothing, and have the columns that the steps name.
pub(crate) fn assume_headers(syntax: &mut syntax::Pipeline) {
    for syntax::Source { options, input, table, .. } in &mut syntax.flow.sources {
        let is_column =
            |name: &&String| !options.provenance.iter().any(|(_, added)| names::same(added, name));
        options.known_columns = options.expected.iter().filter(is_column).cloned().collect();
        (options.only, *input, *table) = (Some(Vec::new()), None, None);
    }
}

pub(super) fn schemas(sources: &[Option<Source>]) -> Vec<OpenedSchema> {
    sources.iter().map(|source| source.as_ref().map(Source::describe)).collect()
}

/// Reads the table of each lookup into it, and returns the files that are left: the sources.
pub(crate) fn fill_lookups(flow: &mut Flow, mut files: Vec<Source>) -> Result<Vec<Source>> {
    let mut sources = files.len();
    for step in &mut flow.steps {
        let Step::Transform(Transform {
            operation: Operation::Lookup(table),
            lookup: Some(from),
            ..
        }) = step
        else {
            continue;
        };
        files[from.file]
            .read_only(|column| from.keys.contains(&column) || from.columns.contains(&column));
        let mut conventions = Conventions::default();
        let add = flow::last(|SourceBatch { mut batch, evidence, .. }| {
            table.add(&mut batch, &from.keys, &from.columns)?;
            batch.errors().first().map_or(Ok(()), |error| Err(error.locate(batch.origins())))?;
            Ok::<_, Error>(conventions.check(batch.origins(), evidence)?)
        });
        let batches = files[from.file].read(Settings::BATCH_ROWS).map(|pending| Ok(pending?));
        flow::run(
            batches,
            rayon::current_num_threads() * BATCHES_PER_THREAD,
            flow::parallel(|pending: PendingBatch| Ok(pending()?), add),
        )?;
        table.seal()?;
        sources = sources.min(from.file);
    }
    files.truncate(sources);
    Ok(files)
}
