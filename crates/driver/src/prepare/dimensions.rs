//! Reads the values that the dimensions declare.

use super::{Declared, Loader, Origin, fill_lookups};
use crate::error::Error;
use crate::{Settings, engine, feed};
use siftload_core::{SourceFile, Unit, flow};
use siftload_dimensions::{Checked, DimensionOptions, Places, TableReader, forge};
use siftload_dsl::Span;
use siftload_dsl::syntax::{self, Values};
use siftload_extract::{Conventions, ExtractError, Source};
use std::fs::File;
use std::io::BufReader;
use std::sync::Arc;

impl Loader {
    pub(super) fn dimensions(&mut self, pipeline: &mut syntax::Pipeline) -> Vec<Option<Declared>> {
        if let Some(project) = &pipeline.forge {
            let read = crate::forge::dimensions(project, &mut self.inputs);
            let (all, count) = self.attempt(read).unwrap_or_default();
            self.findings.wanted_dimensions.extend(
                all[count..].iter().map(|(values, _)| values.declared().options().name.clone()),
            );
            let declare = |(values, places): (Checked, Places)| {
                pipeline.dimensions.push(syntax::Dimension {
                    options: values.declared().options().clone(),
                    span: Span::default(),
                    values: None,
                });
                Some(Declared { values, origin: Origin::Files(places) })
            };
            return all.into_iter().map(declare).collect();
        }
        let read = |dimension: &mut syntax::Dimension| {
            let options = dimension.options.clone();
            let (values, places) = match dimension.values.take()? {
                Values::Inline(values, spans) => {
                    return Some(Declared { values: *values, origin: Origin::Pipeline(spans) });
                }
                Values::Table(flow) => self.dimension_table(&flow, options)?,
                Values::Forge(path) => {
                    let name =
                        Arc::new(SourceFile { name: path.display().to_string(), unit: Unit::Line });
                    self.watch(&path);
                    let file = File::open(&path).map_err(Error::reading(&path));
                    self.inputs.push(path.clone());
                    self.attempt(
                        file.and_then(|file| Ok(forge::read(BufReader::new(file), name, options)?)),
                    )?
                }
            };
            Some(Declared { values, origin: Origin::Files(places) })
        };
        pipeline.dimensions.iter_mut().map(read).collect()
    }

    fn dimension_table(
        &mut self,
        syntax: &syntax::Flow,
        options: DimensionOptions,
    ) -> Option<(Checked, Places)> {
        let errors = self.project.diagnostics.errors();
        let sources = self.open_sources(syntax);
        let mut plan = siftload_dsl::bind_table(syntax, &sources, &mut self.project.diagnostics);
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
        let mut reader = self.attempt(
            reader.map_err(|reason| ExtractError::File { file: file.clone(), reason }.into()),
        )?;
        self.project.notes.extend(reader.notes().iter().map(|note| format!("{file}: {note}")));
        let mut conventions = Conventions::default();
        let tail = flow::last(|work: crate::work::Work| {
            work.parts.iter().try_for_each(|part| reader.read(&part.batch))?;
            Ok(conventions.check(&work.origins, work.sightings)?)
        });
        let streamed = self.project.pool.install(|| {
            engine::stream(
                &plan,
                feed::chunks(&plan, &sources, Settings::BATCH_ROWS)?,
                &mut [],
                tail,
            )
        });
        let (values, places) = self.attempt(streamed.and_then(|()| Ok(reader.finish()?)))?;
        let is_empty = values.declared().values().len() == 0;
        self.project.notes.extend(
            is_empty.then(|| format!("{file}: it has no values, so its dimension starts empty")),
        );
        self.project.notes.extend(sources.iter().flat_map(Source::closing_notes));
        Some((values, places))
    }
}
