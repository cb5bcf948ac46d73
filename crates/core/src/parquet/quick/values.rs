//! Gathers plain values, those of a page or of a dictionary, into arrays.

use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowPrimitiveType, PrimitiveArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use bytes::Bytes;

use crate::value::{CellSpan, TextBuilder};

/// The place of a null, which is past every value.
pub(super) const NULL: u32 = u32::MAX;

/// An array in the making. Each method gives `None` for what is damaged or too large.
pub(super) trait Values {
    /// Plain values, of which any is quickly found.
    type Entries;

    /// Finds the first `count`.
    fn entries(bytes: Bytes, count: usize) -> Option<Self::Entries>;

    /// Appends the entries at some places, to an array that will have `rows`.
    fn extend(&mut self, entries: &Self::Entries, places: &[u32], rows: usize) -> Option<()>;

    /// Takes the array, and starts another.
    fn finish(&mut self, nulls: Option<NullBuffer>) -> Option<ArrayRef>;
}

/// Numbers of which each is stored in `N` bytes.
pub(super) struct Numbers<'a, T: ArrowPrimitiveType, F, const N: usize> {
    values: Vec<T::Native>,
    data_type: &'a DataType,
    read: F,
}

pub(super) fn numbers<T: ArrowPrimitiveType, const N: usize>(
    data_type: &DataType,
    read: impl Fn([u8; N]) -> T::Native,
) -> impl Values {
    Numbers::<T, _, N> { values: Vec::new(), data_type, read }
}

impl<T: ArrowPrimitiveType, F: Fn([u8; N]) -> T::Native, const N: usize> Values
    for Numbers<'_, T, F, N>
{
    type Entries = Bytes;

    fn entries(bytes: Bytes, count: usize) -> Option<Bytes> {
        (count <= bytes.len() / N).then_some(bytes)
    }

    fn extend(&mut self, entries: &Bytes, places: &[u32], rows: usize) -> Option<()> {
        let (entries, read) = (entries.as_chunks().0, &self.read);
        self.values.reserve_exact(rows - self.values.len());
        self.values.extend(
            places.iter().map(|&place| read(*entries.get(place as usize).unwrap_or(&[0; N]))),
        );
        Some(())
    }

    fn finish(&mut self, nulls: Option<NullBuffer>) -> Option<ArrayRef> {
        let values = PrimitiveArray::<T>::new(std::mem::take(&mut self.values).into(), nulls);
        Some(Arc::new(values.with_data_type(self.data_type.clone())))
    }
}

#[derive(Default)]
pub(super) struct Texts {
    open: Option<TextBuilder>,
    /// The size of the last array, which the next is likely to have.
    bytes: usize,
}

impl Values for Texts {
    type Entries = (Bytes, Vec<CellSpan>);

    fn entries(bytes: Bytes, count: usize) -> Option<Self::Entries> {
        u32::try_from(bytes.len()).ok().filter(|_| count <= bytes.len() / 4)?;
        let (mut spans, mut end) = (vec![CellSpan::default(); count], 0);
        for span in &mut spans {
            let length = u32::from_le_bytes(*bytes.get(end..)?.first_chunk()?);
            let start = end + 4;
            end = start.checked_add(length as usize)?;
            *span = CellSpan::new(start, end);
        }
        (end <= bytes.len()).then_some((bytes, spans))
    }

    fn extend(&mut self, (bytes, all): &Self::Entries, places: &[u32], rows: usize) -> Option<()> {
        let spans: Vec<CellSpan> = places
            .iter()
            .map(|&place| all.get(place as usize).copied().unwrap_or_default())
            .collect();
        let room = if places.len() < rows { self.bytes + self.bytes / 16 } else { 0 };
        let open = self.open.take().unwrap_or_else(|| TextBuilder::with_capacity(rows, room));
        self.open =
            open.extend(bytes, &spans, |span| &bytes[span.start as usize..span.end as usize]);
        self.open.as_ref().map(drop)
    }

    fn finish(&mut self, nulls: Option<NullBuffer>) -> Option<ArrayRef> {
        let texts = self.open.take()?.finish(nulls)?;
        self.bytes = texts.value_data().len();
        Some(Arc::new(texts))
    }
}
