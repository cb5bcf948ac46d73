//! The properties that records give to dimension values, by `ADD_DVAL_PROP`.

use std::borrow::Cow;
use std::collections::HashSet;

use arrow::array::{Array, AsArray};
use siftload_core::{Batch, Quoted, unnest};
use siftload_dimensions::{Dimension, DimensionError, Value};
use siftload_dsl::forge::ValueRef;
use siftload_dsl::plan::Description;

use crate::error::Result;

/// For each of a plan's descriptions, its different texts so far.
pub(crate) struct Descriptions<'a>(Vec<(&'a Description, Vec<String>, HashSet<String>)>);

impl<'a> Descriptions<'a> {
    pub fn new(planned: &'a [Description]) -> Self {
        Self(planned.iter().map(|own| (own, Vec::new(), HashSet::new())).collect())
    }

    /// Takes the next records.
    pub fn add(&mut self, batch: &Batch) {
        for (planned, texts, seen) in &mut self.0 {
            let (column, kept) = (
                &batch.columns()[planned.slot],
                batch.unrejected(&arrow::buffer::BooleanBuffer::new_set(batch.rows())),
            );
            for row in kept.set_indices().filter(|&row| column.is_valid(row)) {
                let mut items = column.slice(row, 1);
                while items.data_type().is_nested() {
                    items = unnest(&items).1;
                }
                if planned.replaces {
                    (*texts, *seen) = Default::default();
                }
                texts.extend(
                    items
                        .as_string::<i32>()
                        .iter()
                        .flatten()
                        .filter(|&text| seen.insert(text.into()))
                        .map(Into::into),
                );
            }
        }
    }

    /// A dimension with what it has been given.
    pub fn apply<'d>(&self, number: usize, dimension: &'d Dimension) -> Result<Cow<'d, Dimension>> {
        let mut dimension = Cow::Borrowed(dimension);
        for (planned, texts, _) in self
            .0
            .iter()
            .filter(|(planned, texts, _)| planned.dimension == number && !texts.is_empty())
        {
            let missing = || {
                let value = match &planned.value {
                    ValueRef::Id(id) => id.to_string(),
                    ValueRef::Path(path) => Quoted(path).to_string(),
                };
                DimensionError::Refused(format!(
                    "ADD_DVAL_PROP names the value {value}, which {} does not have",
                    dimension.options().name
                ))
            };
            let value = find(&dimension, &planned.value).ok_or_else(missing)?;
            dimension.to_mut().attach(value, &planned.name, texts, planned.replaces);
        }
        Ok(dimension)
    }
}

/// A path may start with the name of its dimension.
fn find(dimension: &Dimension, value: &ValueRef) -> Option<Value> {
    let path = match value {
        ValueRef::Id(id) => return dimension.by_id(*id),
        ValueRef::Path(path) => path.trim_matches('/'),
    };
    let descend = |path: &str| {
        let child = |parent, name| {
            let mut found = Vec::new();
            dimension.children_named(parent, name, &mut found);
            found.first().copied().map(Some)
        };
        path.split('/').try_fold(None, child).flatten()
    };
    descend(path)
        .or_else(|| descend(path.strip_prefix(&dimension.options().name)?.strip_prefix('/')?))
}
