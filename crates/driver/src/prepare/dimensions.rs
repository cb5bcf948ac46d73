//! Reads the values that the dimensions declare.

use std::io::BufReader;
use std::sync::Arc;

use siftload_core::source::RecordSource;
use siftload_core::{SourceFile, Unit};
use siftload_dimensions::{CheckedValues, DimensionOptions, TableReader, ValueLocations};
use siftload_dsl::Span;
use siftload_dsl::dialect::DeclareError;
use siftload_dsl::syntax::{self, Values};
use siftload_engine::Error;
use siftload_extract::{ExtractError, Source};
use siftload_state::{DeclaredDimension, ValueOrigins};

use super::Preparation;
use super::sources::{fill_lookups, schemas};

impl Preparation {
    pub fn dimensions(
        &mut self,
        pipeline: &mut syntax::Pipeline,
    ) -> Vec<Option<DeclaredDimension>> {
        if let Some(custom) = &mut pipeline.custom {
            let found = custom.declare().map_err(|error| match error {
                DeclareError::File(error) => Error::from(error),
                DeclareError::Dimension(error) => error.into(),
            });
            let found = self.attempt(found).unwrap_or_default();
            self.inputs.extend(found.files);
            self.discovered.wanted_dimensions = found.wanted;
            (self.project.ids.shared, self.project.notes) = (found.shared_ids, found.notes);
            let declare = |(values, places): (CheckedValues, ValueLocations)| {
                pipeline.dimensions.push(syntax::Dimension {
                    options: values.declared().options().clone(),
                    span: Span::default(),
                    values: None,
                });
                Some(DeclaredDimension { values, origin: ValueOrigins::Files(places) })
            };
            return found.dimensions.into_iter().map(declare).collect();
        }
        let read = |dimension: &mut syntax::Dimension| {
            let options = dimension.options.clone();
            let (values, places) = match dimension.values.take()? {
                Values::Inline(values, spans) => {
                    return Some(DeclaredDimension {
                        values: *values,
                        origin: ValueOrigins::Pipeline(spans),
                    });
                }
                Values::Table(flow) => self.dimension_table(&flow, options)?,
                Values::File(path, format) => {
                    let name =
                        Arc::new(SourceFile { name: path.display().to_string(), unit: Unit::Line });
                    self.watch(&path);
                    let file = siftload_commit::place::open(&path).map_err(ExtractError::io(&path));
                    self.inputs.push(path.clone());
                    let file = self.attempt(file)?;
                    self.attempt(format.read(&mut BufReader::new(file), name, options))?
                }
            };
            Some(DeclaredDimension { values, origin: ValueOrigins::Files(places) })
        };
        pipeline.dimensions.iter_mut().map(read).collect()
    }

    fn dimension_table(
        &mut self,
        syntax: &syntax::Flow,
        options: DimensionOptions,
    ) -> Option<(CheckedValues, ValueLocations)> {
        let errors = self.project.diagnostics.errors();
        let sources = self.open_sources(syntax, None);
        let mut plan =
            siftload_dsl::bind_table(syntax, &schemas(&sources), &mut self.project.diagnostics);
        let sources: Vec<Source> = sources
            .into_iter()
            .collect::<Option<_>>()
            .filter(|_| self.project.diagnostics.errors() == errors)?;
        self.project.notes.extend(sources.iter().flat_map(Source::notes));
        let sources = self.attempt(fill_lookups(&mut plan, sources))?;
        let file = sources.first()?.paths().next()?.display().to_string();
        let reader = TableReader::new(
            options,
            &plan.output.schema,
            plan.output.columns.iter().map(|column| column.slot).collect(),
        );
        let reader = reader
            .map(|reader| reader.with_marks(|column| plan.marks[plan.output.columns[column].slot]));
        let mut reader =
            self.attempt(reader.map_err(|reason| ExtractError::File {
                file: file.clone(),
                reason: reason.into(),
            }))?;
        self.project.notes.extend(reader.notes().iter().map(|note| format!("{file}: {note}")));
        let streamed =
            siftload_engine::for_each_batch(&plan, &sources, |batch| Ok(reader.read(batch)?));
        let (values, places) = self.attempt(streamed.and_then(|()| Ok(reader.finish()?)))?;
        let is_empty = values.declared().values().len() == 0;
        self.project.notes.extend(
            is_empty.then(|| format!("{file}: it has no values, so its dimension starts empty")),
        );
        self.project.notes.extend(sources.iter().flat_map(Source::closing_notes));
        Some((values, places))
    }
}
