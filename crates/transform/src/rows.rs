//! What kernels work with: their arguments, and builders that visit only the live rows.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray, BooleanBufferBuilder, Datum,
    ListArray, PrimitiveArray, StringArray, UInt32Array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, Int64Type};
use arrow::error::ArrowError;
use siftload_core::value::CellError;
use siftload_core::{Reason, size};

/// As long as the longest row of a file.
pub(crate) const MAX_TEXT_BYTES: usize = 64 << 20;
pub(crate) const TOO_LONG: &str = "the text would be longer than the limit of 64 MiB";

pub(crate) type KernelResult = Result<ArrayRef, ArrowError>;
/// One row's result: `None` is a null.
pub(crate) type CellResult<T> = Option<Result<T, Reason>>;

/// A column, or one value that stands for every row.
#[derive(Debug, Clone)]
pub(crate) struct Arg {
    pub array: ArrayRef,
    pub is_constant: bool,
}

impl Datum for Arg {
    fn get(&self) -> (&dyn Array, bool) {
        (&self.array, self.is_constant)
    }
}

impl Arg {
    pub fn column(array: ArrayRef) -> Self {
        Self { array, is_constant: false }
    }

    /// One value for each row.
    pub fn expand(&self, rows: usize) -> KernelResult {
        if self.is_constant {
            size::take(&self.array, &UInt32Array::from(vec![0; rows]))
        } else {
            Ok(self.array.clone())
        }
    }

    /// A row's place in the array, unless its value is null.
    pub fn places(&self) -> impl Fn(usize) -> Option<usize> + use<> {
        let (step, nulls) = (usize::from(!self.is_constant), self.array.logical_nulls());
        move |row| {
            Some(row * step)
                .filter(|&place| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(place)))
        }
    }

    pub fn values<T: ArrowPrimitiveType>(&self) -> impl Fn(usize) -> Option<T::Native> {
        let (place, values) = (self.places(), self.array.as_primitive::<T>().values());
        move |row| Some(values[place(row)?])
    }

    pub fn integers(&self) -> impl Fn(usize) -> Option<i64> {
        self.values::<Int64Type>()
    }

    pub fn texts<'a>(&'a self) -> impl Fn(usize) -> Option<&'a str> {
        let (place, values) = (self.places(), self.array.as_string::<i32>());
        move |row| Some(values.value(place(row)?))
    }

    /// Each row's places among the [`items`](Self::items).
    pub fn lists(&self) -> impl Fn(usize) -> Option<std::ops::Range<usize>> {
        let (place, offsets) = (self.places(), self.array.as_list::<i32>().offsets());
        move |row| place(row).map(|place| offsets[place] as usize..offsets[place + 1] as usize)
    }

    pub fn items(&self) -> Self {
        Self::column(self.array.as_list::<i32>().values().clone())
    }
}

/// The rows that an expression is evaluated for. Others may get any value, and never a fault.
pub(crate) struct ActiveRows<'a> {
    pub live: &'a BooleanBuffer,
    pub faults: &'a mut Vec<CellError>,
}

impl ActiveRows<'_> {
    pub fn len(&self) -> usize {
        self.live.len()
    }

    pub fn only<'b>(&'b mut self, live: &'b BooleanBuffer) -> ActiveRows<'b> {
        ActiveRows { live, faults: self.faults }
    }

    /// Calls `cell` for each live row, and returns the rows for which it gave a value.
    #[inline]
    pub fn each(&mut self, mut cell: impl FnMut(usize) -> CellResult<()>) -> Option<NullBuffer> {
        let mut valid = BooleanBufferBuilder::new(self.len());
        valid.append_buffer(self.live);
        for row in self.live.set_indices() {
            match cell(row) {
                Some(Ok(())) => continue,
                Some(Err(reason)) => self.faults.push(CellError { row, reason }),
                None => {}
            }
            valid.set_bit(row, false);
        }
        Some(NullBuffer::new(valid.finish())).filter(|nulls| nulls.null_count() > 0)
    }

    #[inline]
    pub fn primitive<T: ArrowPrimitiveType>(
        &mut self,
        data_type: &DataType,
        mut cell: impl FnMut(usize) -> CellResult<T::Native>,
    ) -> KernelResult {
        let mut values = vec![T::Native::default(); self.len()];
        let nulls = self.each(|row| Some(cell(row)?.map(|value| values[row] = value)));
        Ok(Arc::new(
            PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(data_type.clone()),
        ))
    }

    pub fn integer(&mut self, cell: impl FnMut(usize) -> CellResult<i64>) -> KernelResult {
        self.primitive::<Int64Type>(&DataType::Int64, cell)
    }

    pub fn boolean(&mut self, mut cell: impl FnMut(usize) -> CellResult<bool>) -> KernelResult {
        let mut values = vec![false; self.len()];
        let nulls = self.each(|row| Some(cell(row)?.map(|value| values[row] = value)));
        Ok(Arc::new(BooleanArray::new(values.into(), nulls)))
    }

    /// `cell` appends the row's text.
    pub fn text(
        &mut self,
        mut cell: impl FnMut(usize, &mut String) -> CellResult<()>,
    ) -> KernelResult {
        let (mut text, mut lengths) = (String::new(), vec![0; self.len()]);
        let mut last_row = 0;
        let nulls = self.each(|row| {
            let start = text.len();
            last_row = (start <= size::MAX_COLUMN_BYTES).then_some(row)?;
            let outcome = cell(row, &mut text).map(|done| {
                if text.len() - start > MAX_TEXT_BYTES { Err(TOO_LONG.into()) } else { done }
            });
            text.truncate(if outcome == Some(Ok(())) { text.len() } else { start });
            lengths[row] = text.len() - start;
            outcome
        });
        if text.len() > size::MAX_COLUMN_BYTES {
            return Err(ArrowError::OffsetOverflowError(text.len() / (last_row + 1) * self.len()));
        }
        Ok(Arc::new(StringArray::try_new(offsets(lengths)?, text.into_bytes().into(), nulls)?))
    }

    /// `cell` appends the row's items, and `items` makes an array of them all.
    pub fn list<T>(
        &mut self,
        mut cell: impl FnMut(usize, &mut Vec<T>) -> CellResult<()>,
        items: impl FnOnce(Vec<T>) -> KernelResult,
    ) -> KernelResult {
        let (mut all, mut lengths) = (Vec::new(), vec![0; self.len()]);
        let nulls = self.each(|row| {
            let start = all.len();
            let outcome = cell(row, &mut all);
            all.truncate(if outcome == Some(Ok(())) { all.len() } else { start });
            lengths[row] = all.len() - start;
            outcome
        });
        list_array(offsets(lengths)?, items(all)?, nulls)
    }

    pub fn text_list<'t>(
        &mut self,
        cell: impl FnMut(usize, &mut Vec<&'t str>) -> CellResult<()>,
    ) -> KernelResult {
        self.list(cell, |items| Ok(Arc::new(StringArray::from(items))))
    }

    /// One of `items` for each row.
    pub fn pick(
        &mut self,
        items: &dyn Array,
        mut cell: impl FnMut(usize) -> CellResult<usize>,
    ) -> KernelResult {
        let places = self.primitive::<arrow::datatypes::UInt32Type>(&DataType::UInt32, |row| {
            Some(cell(row)?.map(|place| place as u32))
        })?;
        size::take(items, places.as_primitive())
    }
}

/// Makes lists of nullable items.
///
/// # Errors
///
/// Fails if the offsets do not fit those.
pub fn list_array(
    offsets: OffsetBuffer<i32>,
    items: ArrayRef,
    nulls: Option<NullBuffer>,
) -> KernelResult {
    Ok(Arc::new(ListArray::try_new(
        Arc::new(Field::new_list_field(items.data_type().clone(), true)),
        offsets,
        items,
        nulls,
    )?))
}

/// Turns lengths into offsets.
///
/// # Errors
///
/// Fails if their sum is too large for that.
pub fn offsets(lengths: Vec<usize>) -> Result<OffsetBuffer<i32>, ArrowError> {
    match lengths.iter().sum::<usize>() {
        total if total > i32::MAX as usize => Err(ArrowError::OffsetOverflowError(total)),
        _ => Ok(OffsetBuffer::from_lengths(lengths)),
    }
}

/// The rows in which a condition is true: neither false nor null.
pub(crate) fn truths(condition: &Arg, rows: usize) -> BooleanBuffer {
    let values = condition.array.as_boolean();
    match (condition.is_constant, values.nulls()) {
        (true, _) if values.true_count() > 0 => BooleanBuffer::new_set(rows),
        (true, _) => BooleanBuffer::new_unset(rows),
        (false, Some(nulls)) => values.values() & nulls.inner(),
        (false, None) => values.values().clone(),
    }
}
