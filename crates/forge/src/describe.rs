//! The properties that records give to dimension values, by `ADD_DVAL_PROP`.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Mutex;

use arrow::array::{Array, AsArray};
use arrow::buffer::BooleanBuffer;
use siftload_core::flow::lock;
use siftload_core::{Batch, Quoted, unnest};
use siftload_dimensions::{Dimension, DimensionError, Value};
use siftload_dsl::plan::Annotation;

use crate::syntax::ValueRef;

/// One property of one value.
#[derive(Debug)]
pub(crate) struct Description {
    /// The dimension, by its place in the pipeline.
    pub dimension: usize,
    pub value: ValueRef,
    pub name: String,
    /// The slot of each record's texts for it.
    pub slot: usize,
    /// They take the place of earlier ones.
    pub replaces: bool,
    /// The different texts so far, in order and as a set.
    pub texts: Mutex<(Vec<String>, HashSet<String>)>,
}

impl Annotation for Description {
    fn observe(&self, batch: &Batch) {
        let (texts, seen) = &mut *lock(&self.texts);
        let (column, kept) =
            (&batch.columns()[self.slot], batch.unrejected(&BooleanBuffer::new_set(batch.rows())));
        for row in kept.set_indices().filter(|&row| column.is_valid(row)) {
            let mut items = column.slice(row, 1);
            while items.data_type().is_nested() {
                items = unnest(&items).1;
            }
            if self.replaces {
                (*texts, *seen) = Default::default();
            }
            let items = items.as_string::<i32>().iter().flatten();
            texts.extend(items.filter(|&text| seen.insert(text.into())).map(Into::into));
        }
    }

    fn apply(&self, number: usize, dimension: &mut Cow<Dimension>) -> Result<(), DimensionError> {
        let (texts, _) = &*lock(&self.texts);
        if number != self.dimension || texts.is_empty() {
            return Ok(());
        }
        let Some(value) = find(dimension, &self.value) else {
            let value = match &self.value {
                ValueRef::Id(id) => id.to_string(),
                ValueRef::Path(path) => Quoted(path).to_string(),
            };
            let name = &dimension.options().name;
            return Err(DimensionError::Refused(format!(
                "ADD_DVAL_PROP names the value {value}, which {name} does not have"
            )));
        };
        dimension.to_mut().attach(value, &self.name, texts, self.replaces);
        Ok(())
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
