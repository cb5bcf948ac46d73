//! Columns as the values that each record has.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, ListArray, StringArray, StringBuilder};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;

use siftload_transform::{list_array, offsets};

/// One value of a property or an expression.
#[derive(Debug, Clone, PartialEq)]
pub enum PropertyValue<'a> {
    /// A text, which may still be read as a number.
    Text(Cow<'a, str>),
    /// A whole number, which as a condition is true unless it is 0.
    Integer(i64),
    /// A number that is not an integer.
    Float(f64),
}

impl<'a> PropertyValue<'a> {
    pub(super) fn into_text(self) -> Cow<'a, str> {
        match self {
            Self::Text(text) => text,
            Self::Integer(number) => number.to_string().into(),
            Self::Float(number) => number.to_string().into(),
        }
    }
}

pub(super) struct PropertyColumn {
    lists: Option<ListArray>,
    items: PropertyItems,
}

enum PropertyItems {
    Texts(StringArray),
    Integers(Int64Array),
}

impl PropertyColumn {
    pub fn new(column: &ArrayRef) -> Result<Self, ArrowError> {
        let lists = column.as_list_opt::<i32>().cloned();
        let items = lists.as_ref().map_or(column, ListArray::values);
        let items = match items.data_type() {
            DataType::Int8 | DataType::Int64 => {
                PropertyItems::Integers(cast(items, &DataType::Int64)?.as_primitive().clone())
            }
            _ => PropertyItems::Texts(cast(items, &DataType::Utf8)?.as_string().clone()),
        };
        Ok(Self { lists, items })
    }

    #[inline]
    pub fn of(&self, row: usize) -> impl Iterator<Item = PropertyValue<'_>> {
        let range = match &self.lists {
            Some(lists) if lists.is_null(row) => 0..0,
            Some(lists) => lists.offsets()[row] as usize..lists.offsets()[row + 1] as usize,
            None => row..row + 1,
        };
        range.filter_map(|item| match &self.items {
            PropertyItems::Texts(texts) => {
                texts.is_valid(item).then(|| PropertyValue::Text(texts.value(item).into()))
            }
            PropertyItems::Integers(numbers) => {
                numbers.is_valid(item).then(|| PropertyValue::Integer(numbers.value(item)))
            }
        })
    }
}

/// Builds a column in which a record with no value is null.
pub(super) struct PropertyBuilder {
    texts: StringBuilder,
    /// For a list, the number of values in each record.
    lengths: Option<Vec<usize>>,
}

impl PropertyBuilder {
    pub fn new(is_list: bool) -> Self {
        Self { texts: StringBuilder::new(), lengths: is_list.then(Vec::new) }
    }

    /// Unless it is a list, it takes the first value.
    #[inline]
    pub fn push<'a>(
        &mut self,
        values: impl IntoIterator<Item = PropertyValue<'a>>,
    ) -> Result<(), ArrowError> {
        let mut count = 0;
        for text in values
            .into_iter()
            .take(if self.lengths.is_some() { usize::MAX } else { 1 })
            .map(PropertyValue::into_text)
        {
            if self.texts.values_slice().len() + text.len() > i32::MAX as usize {
                return Err(ArrowError::ComputeError(
                    "a property has more text in one batch than the limit of 2 GiB".into(),
                ));
            }
            self.texts.append_value(text);
            count += 1;
        }
        match &mut self.lengths {
            Some(lengths) => lengths.push(count),
            None if count == 0 => self.texts.append_null(),
            None => {}
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<ArrayRef, ArrowError> {
        let texts = Arc::new(self.texts.finish());
        match self.lengths {
            Some(lengths) => lists(texts, lengths),
            None => Ok(texts),
        }
    }
}

pub(super) fn lists(items: ArrayRef, lengths: Vec<usize>) -> Result<ArrayRef, ArrowError> {
    let nulls = NullBuffer::from_iter(lengths.iter().map(|&length| length > 0));
    list_array(offsets(lengths)?, items, Some(nulls))
}

/// Keeps the first of each value from `start` on.
pub(super) fn drop_repeats(values: &mut Vec<PropertyValue>, start: usize) {
    if values.len() - start > 1 {
        let (mut seen, property_values) = (foldhash::HashSet::default(), values.split_off(start));
        values.extend(
            property_values.into_iter().filter(|value| seen.insert(value.clone().into_text())),
        );
    }
}
