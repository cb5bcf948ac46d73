//! Writes dimensions.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use siftload_core::names;
use siftload_dimensions::{Dimension, forge};
use siftload_dsl::plan::{Export, Exported};
use siftload_loader::{Counts, Mode, Report, Session};
use siftload_matcher::Growing;

use crate::describe::Descriptions;
use crate::error::{Error, Result};
use crate::prepare::Project;
use crate::stamp::Stamp;
use crate::{LoadSummary, outputs, state};

impl Project {
    pub fn export(
        &self,
        export: &Export,
        dimensions: &[Growing],
        descriptions: &Descriptions,
        session: &Session,
    ) -> Result<LoadSummary> {
        let numbers = export.dimension.map_or(0..dimensions.len(), |only| only..only + 1);
        let all = numbers
            .clone()
            .map(|number| descriptions.apply(number, dimensions[number].matcher().dimension()));
        let all = all.collect::<Result<Vec<_>>>()?;
        let dimension = &all[0];
        let options = match &export.to {
            Exported::Table(options) => options,
            Exported::Forge(path) => {
                outputs::write(session, path, |file| forge::write(dimension, file))?;
                let rows = dimension.values().len() as u64;
                let report = Report {
                    counts: Counts { rows, inserted: rows, ..Counts::default() },
                    ..Report::default()
                };
                return Ok(LoadSummary {
                    to: path.display().to_string(),
                    mode: Mode::Replace,
                    report,
                });
            }
        };
        let column = |number: usize| {
            export.dimension.map_or_else(
                || format!("id in {}", state::name_of(&dimensions[number])),
                |_| "id".into(),
            )
        };
        let batches: Box<dyn Iterator<Item = _>> = if export.dimension.is_some() {
            Box::new(dimension.export())
        } else {
            Box::new(together(&all))
        };
        let (mut batches, columns) =
            (batches.peekable(), Vec::from_iter(numbers.map(|number| (column(number), number))));
        let schema = batches
            .peek()
            .map_or_else(|| arrow::datatypes::Schema::empty().into(), |first| first.schema());
        let mut load = session
            .load((**options).clone(), schema.into())
            .map_err(Error::writing(&options.to))?;
        let stamp = Stamp::checked(&load, options, &columns, dimensions, self)?;
        let write = || {
            let (mut refusals, mut first) = (Vec::new(), 0);
            for batch in batches {
                let rows = batch.num_rows() as u64;
                refusals.extend(load.push(&batch.into(), first)?);
                first += rows;
            }
            let resolved = load.resolve()?;
            match refusals
                .into_iter()
                .next()
                .map_or_else(|| resolved.refusals().next().transpose(), |first| Ok(Some(first)))?
            {
                Some(error) => Err(siftload_loader::LoadError::Row(error.into())),
                None => resolved.stage(stamp.renewed(&columns, dimensions)),
            }
        };
        Ok(LoadSummary::new(options, write().map_err(Error::writing(&options.to))?))
    }
}

/// The exports of several dimensions as one table, with the columns of all after their names.
fn together<'a>(all: &'a [Cow<Dimension>]) -> impl Iterator<Item = RecordBatch> + 'a {
    let mut fields: Vec<FieldRef> = vec![Field::new("dimension", DataType::Utf8, true).into()];
    for first in all.iter().filter_map(|dimension| dimension.export().next()) {
        for field in first.schema_ref().fields() {
            fields.extend(
                (!fields.iter().any(|other| names::same(other.name(), field.name())))
                    .then(|| field.clone()),
            );
        }
    }
    let schema = Arc::new(Schema::new(fields));
    all.iter().flat_map(|dimension| dimension.export().map(move |batch| (dimension, batch))).map(
        move |(dimension, batch)| {
            let name: ArrayRef =
                Arc::new(StringArray::new_repeated(&dimension.options().name, batch.num_rows()));
            let column = |field: &FieldRef| {
                let own = batch
                    .schema_ref()
                    .fields()
                    .iter()
                    .position(|own| names::same(own.name(), field.name()));
                own.map_or_else(
                    || new_null_array(field.data_type(), batch.num_rows()),
                    |own| batch.column(own).clone(),
                )
            };
            let columns = [name].into_iter().chain(schema.fields().iter().skip(1).map(column));
            RecordBatch::try_new(schema.clone(), columns.collect())
                .expect("the columns have the schema's types")
        },
    )
}
