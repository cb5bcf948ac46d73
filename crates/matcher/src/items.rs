//! Flattens any input into one run of texts, without copying them.

use std::borrow::Cow;
use std::ops::Range;

use arrow::array::{
    Array, ArrayRef, AsArray, GenericStringArray, OffsetSizeTrait, StringArray, StringViewArray,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::compute::{can_cast_types, cast};
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};
use memchr::memmem::Finder;

use crate::MatchError;

/// One text. A null is an empty one.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct ItemSpan {
    pub start: usize,
    pub len: u32,
    pub buffer: u32,
}

/// Texts that lie in the buffers of the arrays they came from.
#[derive(Debug, Clone)]
pub(crate) struct Spans {
    pub buffers: Vec<Buffer>,
    pub spans: Vec<ItemSpan>,
}

impl Spans {
    /// The texts of an array that is not a list.
    pub fn of(array: &dyn Array) -> Result<Self, MatchError> {
        let mut texts = match array.data_type() {
            DataType::Utf8 => Self::of_offsets(array.as_string::<i32>()),
            DataType::LargeUtf8 => Self::of_offsets(array.as_string::<i64>()),
            DataType::Utf8View => Self::of_views(array.as_string_view()),
            DataType::Dictionary(..) if !array.as_any_dictionary().values().is_empty() => {
                let dictionary = array.as_any_dictionary();
                if dictionary.values().len() > array.len() * 4 {
                    // A slice of a large dictionary must not pay for all of it.
                    return Self::of(&arrow::compute::take(
                        dictionary.values(),
                        dictionary.keys(),
                        None,
                    )?);
                }
                let values = Self::of(dictionary.values())?;
                Self {
                    spans: dictionary
                        .normalized_keys()
                        .into_iter()
                        .map(|key| values.spans[key])
                        .collect(),
                    ..values
                }
            }
            _ => return Self::of(&cast(array, &DataType::Utf8)?),
        };
        if let Some(nulls) = array.nulls() {
            (!nulls.inner()).set_indices().for_each(|row| texts.spans[row] = ItemSpan::default());
        }
        Ok(texts)
    }

    fn of_offsets<O: OffsetSizeTrait>(array: &GenericStringArray<O>) -> Self {
        let offsets = array.value_offsets();
        let span = |(start, end): (&O, &O)| ItemSpan {
            start: start.as_usize(),
            len: (*end - *start).as_usize() as u32,
            buffer: 0,
        };
        Self {
            buffers: vec![array.values().clone()],
            spans: offsets.iter().zip(&offsets[1..]).map(span).collect(),
        }
    }

    /// Up to 12 bytes lie in the view itself, so the views are one more buffer.
    fn of_views(array: &StringViewArray) -> Self {
        let buffers = std::iter::once(array.views().inner())
            .chain(array.data_buffers().iter())
            .cloned()
            .collect();
        let spans = array.views().iter().enumerate().map(|(row, &view)| {
            let len = view as u32;
            let elsewhere = ((view >> 96) as usize, ((view >> 64) as u32).wrapping_add(1));
            let (start, buffer) =
                std::hint::select_unpredictable(len <= 12, (row * 16 + 4, 0), elsewhere);
            ItemSpan { start, len, buffer }
        });
        Self { buffers, spans: spans.collect() }
    }

    #[inline]
    pub fn bytes(&self, span: &ItemSpan) -> &[u8] {
        &self.buffers[span.buffer as usize][span.start..][..span.len as usize]
    }

    pub fn text(&self, item: usize) -> &str {
        self.str(&self.spans[item])
    }

    fn str(&self, span: &ItemSpan) -> &str {
        std::str::from_utf8(self.bytes(span)).unwrap_or_default()
    }

    /// The same text without its outer spaces.
    #[inline]
    fn trimmed(&self, span: ItemSpan, bytes: &[u8]) -> ItemSpan {
        match bytes {
            [] => span,
            [first, .., last] if first.is_ascii_graphic() & last.is_ascii_graphic() => span,
            _ => {
                let text = self.str(&span);
                ItemSpan {
                    start: span.start + text.len() - text.trim_start().len(),
                    len: text.trim().len() as u32,
                    ..span
                }
            }
        }
    }

    /// Appends the trimmed pieces of a text, less the empty ones.
    fn split(&self, span: ItemSpan, separator: &Finder, pieces: &mut Vec<ItemSpan>) {
        let bytes = self.bytes(&span);
        let mut start = 0;
        for end in separator.find_iter(bytes).chain([bytes.len()]) {
            let piece = self.trimmed(
                ItemSpan { start: span.start + start, len: (end - start) as u32, ..span },
                &bytes[start..end],
            );
            pieces.extend((piece.len > 0).then_some(piece));
            start = end + separator.needle().len();
        }
    }

    /// Splits a whole array at once, and gives where each row's pieces start. Empty pieces stay,
    /// and match nothing. A search in each cell would mispredict its end in every row.
    fn split_all(array: &StringArray, separator: u8) -> (Self, Vec<u32>) {
        let (ends, bytes) = (array.value_offsets(), array.value_data());
        let (first, last) = (ends[0] as usize, ends[array.len()] as usize);
        let mut cuts = Vec::with_capacity(array.len());
        dispatch!(Level::new(), simd => places_of(simd, separator, &bytes[first..last], first, &mut cuts));
        let pieces = cuts.len() + array.len();
        cuts.push(usize::MAX);

        let texts = Self { buffers: vec![array.values().clone()], spans: Vec::new() };
        let (mut offsets, mut spans) =
            (vec![0; array.len() + 1], vec![ItemSpan::default(); pieces]);
        let (mut start, mut row, mut cut) = (first, 1, 0);
        for (span, count) in spans.iter_mut().zip(1..) {
            let in_row = cuts[cut] < ends[row] as usize;
            let end = cuts[cut].min(ends[row] as usize);
            *span = texts.trimmed(
                ItemSpan { start, len: (end - start) as u32, buffer: 0 },
                &bytes[start..end],
            );
            offsets[row] = count;
            (start, cut, row) =
                (end + usize::from(in_row), cut + usize::from(in_row), row + usize::from(!in_row));
        }
        (Self { spans, ..texts }, offsets)
    }
}

/// Appends the places of a byte, counted from `offset`.
#[inline(always)]
fn places_of<S: Simd>(simd: S, byte: u8, bytes: &[u8], offset: usize, places: &mut Vec<usize>) {
    let (blocks, rest) = bytes.as_chunks::<64>();
    for (block, offset) in blocks.iter().zip((offset..).step_by(64)) {
        let mut bits = u8x64::from_slice(simd, block).simd_eq(byte).to_bitmask();
        let end = places.len() + bits.count_ones() as usize;
        while places.len() < end {
            let mut eight = [offset; 8];
            for place in &mut eight {
                *place += bits.trailing_zeros() as usize;
                bits &= bits.wrapping_sub(1);
            }
            places.extend_from_slice(&eight);
        }
        places.truncate(end);
    }
    places.extend(memchr::memchr_iter(byte, rest).map(|at| offset + blocks.len() * 64 + at));
}

/// The type of the values in a column, if it is one that can be matched.
pub(crate) fn item_type(data_type: &DataType) -> Option<&DataType> {
    let item = match list_item(data_type).unwrap_or(data_type) {
        DataType::Dictionary(_, values) => values,
        item => item,
    };
    (!item.is_nested() && !item.is_binary() && can_cast_types(item, &DataType::Utf8))
        .then_some(item)
}

pub(crate) fn list_item(data_type: &DataType) -> Option<&DataType> {
    match data_type {
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::FixedSizeList(item, _)
        | DataType::ListView(item)
        | DataType::LargeListView(item) => Some(item.data_type()),
        _ => None,
    }
}

/// The values to match, in the order of record, then column, then place in a list.
#[derive(Debug)]
pub(crate) struct Items {
    pub values: ItemValues,
    pub rows: usize,
    /// Where each row's items start, and where the last end. `None` is one item a row.
    offsets: Option<Vec<u32>>,
    /// The live rows that have any input. The items of the others mean nothing.
    pub present: Option<NullBuffer>,
    /// For each item, its column, if there are several.
    columns: Vec<u32>,
}

#[derive(Debug)]
pub(crate) enum ItemValues {
    Text(Spans),
    /// The commonest input, as it is: one text a row.
    Strings(StringArray),
    /// Numbers or dates that are only compared with bounds.
    Typed(ArrayRef),
}

impl Items {
    /// One item a row.
    pub fn whole(values: ItemValues, column: &ArrayRef, live: Option<&BooleanBuffer>) -> Self {
        Self {
            values,
            rows: column.len(),
            offsets: None,
            present: present(column, live),
            columns: Vec::new(),
        }
    }

    /// With `keep_empty`, a live row with no value in a column has one empty item for it.
    pub fn texts(
        columns: &[ArrayRef],
        live: Option<&BooleanBuffer>,
        split: Option<&str>,
        keep_empty: bool,
    ) -> Result<Self, MatchError> {
        let rows = columns[0].len();
        if let ([column], None, None) = (columns, split, list_item(columns[0].data_type())) {
            if let Some(strings) = column.as_string_opt().filter(|_| !keep_empty) {
                return Ok(Self::whole(ItemValues::Strings(strings.clone()), column, live));
            }
            let texts = Spans::of(column)?;

            let present =
                if keep_empty { live.cloned().map(NullBuffer::new) } else { present(column, live) };
            return Ok(Self {
                values: ItemValues::Text(texts),
                rows,
                offsets: None,
                present,
                columns: Vec::new(),
            });
        }
        if let ([column], Some(&[separator]), false) =
            (columns, split.map(str::as_bytes), keep_empty)
            && let Some(strings) = column.as_string_opt()
        {
            let ((texts, offsets), present) =
                (Spans::split_all(strings, separator), present(column, live));
            return Ok(Self {
                values: ItemValues::Text(texts),
                rows,
                offsets: Some(offsets),
                present,
                columns: Vec::new(),
            });
        }
        let split = split.filter(|separator| !separator.is_empty()).map(Finder::new);
        let mut all = Spans { buffers: Vec::new(), spans: Vec::new() };
        let mut parts = Vec::new();
        let mut any = BooleanBuffer::new_unset(rows);
        for column in columns {
            let (mut texts, offsets) = flatten(column)?;
            if !all.buffers.is_empty() {
                texts.spans.iter_mut().for_each(|span| span.buffer += all.buffers.len() as u32);
            }
            all.buffers.append(&mut texts.buffers);
            let present = present(column, live);
            any = present
                .as_ref()
                .map_or_else(|| BooleanBuffer::new_set(rows), |present| &any | present.inner());
            parts.push((texts.spans, offsets, present));
        }
        let (mut spans, mut offsets, mut origins) =
            (Vec::with_capacity(rows * 2), Vec::with_capacity(rows + 1), Vec::new());
        offsets.push(0);
        for row in 0..rows {
            for ((texts, own_offsets, present), column) in parts.iter().zip(0..) {
                let before = spans.len();
                if present.as_ref().is_none_or(|present| present.is_valid(row)) {
                    for &text in &texts[items_of(own_offsets, row)] {
                        match &split {
                            Some(separator) => all.split(text, separator, &mut spans),
                            None => spans.push(text),
                        }
                    }
                }
                if keep_empty && spans.len() == before && live.is_none_or(|live| live.value(row)) {
                    spans.push(ItemSpan::default());
                }
                if parts.len() > 1 {
                    origins.resize(spans.len(), column);
                }
            }
            offsets.push(spans.len() as u32);
        }
        let present = if keep_empty { live.cloned() } else { Some(any) }
            .map(NullBuffer::new)
            .filter(|present| present.null_count() > 0);
        Ok(Self {
            values: ItemValues::Text(Spans { spans, ..all }),
            rows,
            offsets: Some(offsets),
            present,
            columns: origins,
        })
    }

    #[inline]
    pub fn of_row(&self, row: usize) -> Range<usize> {
        items_of(&self.offsets, row)
    }

    pub fn row_of(&self, item: usize) -> usize {
        self.offsets
            .as_ref()
            .map_or(item, |offsets| offsets.partition_point(|&start| start as usize <= item) - 1)
    }

    pub fn len(&self) -> usize {
        self.offsets.as_ref().map_or(self.rows, |offsets| offsets[self.rows] as usize)
    }

    pub fn column_of(&self, item: usize) -> u32 {
        self.columns.get(item).copied().unwrap_or(0)
    }

    pub fn is_present(&self, row: usize) -> bool {
        self.present.as_ref().is_none_or(|present| present.is_valid(row))
    }

    pub fn text(&self, item: usize) -> Cow<'_, str> {
        match &self.values {
            ItemValues::Text(texts) => texts.text(item).into(),
            ItemValues::Strings(strings) => strings.value(item).into(),
            ItemValues::Typed(values) => {
                array_value_to_string(values, item).unwrap_or_default().into()
            }
        }
    }
}

#[inline]
fn items_of(offsets: &Option<Vec<u32>>, row: usize) -> Range<usize> {
    offsets
        .as_ref()
        .map_or(row..row + 1, |offsets| offsets[row] as usize..offsets[row + 1] as usize)
}

fn present(column: &ArrayRef, live: Option<&BooleanBuffer>) -> Option<NullBuffer> {
    NullBuffer::union(column.logical_nulls().as_ref(), live.cloned().map(NullBuffer::new).as_ref())
}

/// A column's texts and, for a list, where each row's start.
fn flatten(column: &ArrayRef) -> Result<(Spans, Option<Vec<u32>>), MatchError> {
    let Some(item) = list_item(column.data_type()) else { return Ok((Spans::of(column)?, None)) };
    let lists = cast(column, &DataType::new_large_list(item.clone(), true))?;
    let lists = lists.as_list::<i64>();
    let (first, last) = (lists.offsets()[0], lists.offsets()[lists.len()]);
    let texts = Spans::of(&lists.values().slice(first as usize, (last - first) as usize))?;
    Ok((texts, Some(lists.offsets().iter().map(|offset| (offset - first) as u32).collect())))
}
