//! Writes dimensions.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use siftload_core::names;
use siftload_dimensions::Dimension;
use siftload_dsl::plan::{Export, Exported};
use siftload_loader::{Counts, LoadError, Mode, Report};
use siftload_matcher::GrowingMatcher;
use siftload_state::TableStamp;

use crate::error::{Error, Result};
use crate::{LoadSummary, RunContext};

pub(crate) fn export(
    cx: &RunContext,
    export: &Export,
    dimensions: &[GrowingMatcher],
) -> Result<LoadSummary> {
    let numbers = export.dimension.map_or(0..dimensions.len(), |only| only..only + 1);
    let mut all = Vec::new();
    for number in numbers.clone() {
        let dimension = all.push_mut(Cow::Borrowed(dimensions[number].matcher().dimension()));
        cx.plan
            .annotations
            .iter()
            .try_for_each(|annotation| annotation.apply(number, dimension))?;
    }
    let options = match &export.to {
        Exported::Table(options) => options,
        Exported::File(path, format) => {
            cx.session
                .write(path, |file| format.write(&all[0], file))
                .map_err(Error::writing(path.display()))?;
            let rows = all[0].values().len() as u64;
            let report = Report {
                counts: Counts { rows, inserted: rows, ..Counts::default() },
                ..Report::default()
            };
            return Ok(LoadSummary { to: path.display().to_string(), mode: Mode::Replace, report });
        }
    };
    let (batches, columns): (Box<dyn Iterator<Item = _>>, _) = match export.dimension {
        Some(only) => (Box::new(all[0].export()), vec![("id".into(), only)]),
        None => (
            Box::new(together(&all)),
            numbers
                .map(|number| (format!("id in {}", dimensions[number].name()), number))
                .collect(),
        ),
    };
    let mut batches = batches.peekable();
    let schema = batches.peek().map_or_else(|| Schema::empty().into(), RecordBatch::schema);
    let load =
        cx.session.load((**options).clone(), schema.into()).map_err(Error::writing(&options.to))?;
    let stamp = TableStamp::checked(&load, options, &columns, dimensions, cx.ids)?;
    let staged = load.resolve_all(batches.map(Ok)).and_then(|(resolved, refused)| {
        match refused.into_iter().next() {
            Some(error) => Err(LoadError::Row(error.into())),
            None => resolved.stage(stamp.renewed(&columns, dimensions)),
        }
    });
    Ok(LoadSummary::new(options, staged.map_err(Error::writing(&options.to))?))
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
                    .position(|other| names::same(other.name(), field.name()));
                own.map_or_else(
                    || new_null_array(field.data_type(), batch.num_rows()),
                    |place| batch.column(place).clone(),
                )
            };
            let columns = [name].into_iter().chain(schema.fields().iter().skip(1).map(column));
            RecordBatch::try_new(schema.clone(), columns.collect())
                .expect("the columns have the schema's types")
        },
    )
}
