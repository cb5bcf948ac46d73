//! A quick decoder for the commonest columns: text and numbers, plain or with a dictionary. The
//! `parquet` crate decodes all the rows between scattered ones, and this only those that are wanted.

mod hybrid;
#[cfg(test)]
mod tests;
mod values;

use std::ops::Range;

use arrow::array::{ArrayRef, NullBufferBuilder};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float64Type, Int32Type, Int64Type, TimeUnit,
    TimestampMicrosecondType,
};
use bytes::Bytes;
use parquet::basic::{Encoding, Type};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::ChunkReader;

use self::hybrid::Runs;
use self::values::{NULL, Texts, Values, numbers};

/// Some rows of a row group.
#[derive(Debug, Clone)]
pub struct RowChoice<'a> {
    /// Those among which they are.
    pub within: Range<usize>,
    /// Their numbers from the first of those, in rising order, unless all are wanted.
    pub only: Option<&'a [u32]>,
}

impl RowChoice<'_> {
    /// Returns how many they are.
    pub fn count(&self) -> usize {
        self.only.map_or(self.within.len(), <[u32]>::len)
    }

    /// Returns those that are in a page, by their numbers there.
    fn in_page(&self, page: &Range<usize>) -> Vec<u32> {
        let Range { start: first, end: last } = self.within;
        let [start, end] = [page.start, page.end].map(|row| row.clamp(first, last) - first);
        let shift = first.wrapping_sub(page.start) as u32;
        match self.only {
            None => (start..end).map(|row| shift.wrapping_add(row as u32)).collect(),
            Some(only) => {
                let before = |end| only.partition_point(|&row| (row as usize) < end);
                only[before(start)..before(end)]
                    .iter()
                    .map(|&row| shift.wrapping_add(row))
                    .collect()
            }
        }
    }
}

/// Decodes some rows of a column chunk, as arrays of `batch_rows`. Gives `None` if it is not of a
/// kind that this decoder takes, or is damaged; the library then reads it, or says what is wrong.
/// It takes its pages from the library, so it must be [`guarded`](super::guarded) too.
pub fn decode(
    file: impl ChunkReader + 'static,
    chunk: &ColumnChunkMetaData,
    data_type: &DataType,
    rows: &RowChoice,
    batch_rows: usize,
) -> Option<Vec<ArrayRef>> {
    let column = chunk.column_descr();
    if column.max_rep_level() > 0 || column.max_def_level() > 1 {
        return None;
    }
    let job = Decoding {
        pages: super::pages::pages_of(file.into(), chunk).ok()?,
        is_nullable: column.max_def_level() == 1,
        rows,
        batch_rows,
    };
    let (narrow, wide) = (i32::from_le_bytes, i64::from_le_bytes);
    match (column.physical_type(), data_type) {
        (Type::BYTE_ARRAY, DataType::Utf8) => job.run(Texts::default()),
        (Type::INT32, DataType::Int32) => job.run(numbers::<Int32Type, _>(data_type, narrow)),
        (Type::INT32, DataType::Date32) => job.run(numbers::<Date32Type, _>(data_type, narrow)),
        (Type::INT64, DataType::Int64) => job.run(numbers::<Int64Type, _>(data_type, wide)),
        (Type::INT64, DataType::Timestamp(TimeUnit::Microsecond, _)) => {
            job.run(numbers::<TimestampMicrosecondType, _>(data_type, wide))
        }
        (Type::DOUBLE, DataType::Float64) => {
            job.run(numbers::<Float64Type, _>(data_type, f64::from_le_bytes))
        }
        (Type::INT32, DataType::Decimal128(..)) => {
            job.run(numbers::<Decimal128Type, _>(data_type, |bytes| narrow(bytes).into()))
        }
        (Type::INT64, DataType::Decimal128(..)) => {
            job.run(numbers::<Decimal128Type, _>(data_type, |bytes| wide(bytes).into()))
        }
        _ => None,
    }
}

struct Decoding<'a> {
    pages: Box<dyn PageReader>,
    is_nullable: bool,
    rows: &'a RowChoice<'a>,
    batch_rows: usize,
}

impl Decoding<'_> {
    fn run<V: Values>(mut self, mut values: V) -> Option<Vec<ArrayRef>> {
        let (mut arrays, mut nulls) = (Vec::new(), NullBufferBuilder::new(self.batch_rows));
        let (mut left, mut page_rows, mut dictionary) = (self.rows.count(), 0..0_usize, None);
        while left > 0 {
            let next = self.pages.peek_next_page().ok()??;
            if next.is_dict {
                let Page::DictionaryPage {
                    buf,
                    num_values,
                    encoding: Encoding::PLAIN | Encoding::PLAIN_DICTIONARY,
                    ..
                } = self.pages.get_next_page().ok()??
                else {
                    return None;
                };
                let entries = V::entries(buf, num_values as usize)?;
                dictionary.replace((entries, num_values)).is_none().then_some(())?;
                continue;
            }
            page_rows = page_rows.end..page_rows.end.checked_add(next.num_levels?)?;
            let mut places = self.rows.in_page(&page_rows);
            if places.is_empty() {
                self.pages.skip_next_page().ok()?;
                continue;
            }
            let page = self.pages.get_next_page().ok()??;
            let (levels, bytes) = split(&page, self.is_nullable)?;
            let has_nulls = levels.map_or(Some(false), |levels| skip_nulls(levels, &mut places))?;
            let own;
            let entries = match page.encoding() {
                Encoding::PLAIN => {
                    let last = places.iter().rfind(|&&place| place != NULL);
                    own = V::entries(bytes, last.map_or(0, |&last| last as usize + 1))?;
                    &own
                }
                Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY => {
                    let (entries, count) = dictionary.as_ref()?;
                    look_up(&bytes, *count, &mut places)?;
                    entries
                }
                _ => return None,
            };
            let mut places = &places[..];
            while !places.is_empty() {
                let rows = self.batch_rows.min(nulls.len() + left);
                let piece = places.split_off(..places.len().min(rows - nulls.len()))?;
                values.extend(entries, piece, rows)?;
                if has_nulls {
                    let valid = BooleanBuffer::collect_bool(piece.len(), |row| piece[row] != NULL);
                    nulls.append_buffer(&valid.into());
                } else {
                    nulls.append_n_non_nulls(piece.len());
                }
                left -= piece.len();
                if nulls.len() == rows {
                    arrays.push(values.finish(nulls.finish())?);
                }
            }
        }
        Some(arrays)
    }
}

/// Returns a page's definition levels, if it has any, and its values.
fn split(page: &Page, is_nullable: bool) -> Option<(Option<&[u8]>, Bytes)> {
    let bytes = page.buffer();
    let levels = match *page {
        Page::DataPage { .. } if !is_nullable => 0..0,
        Page::DataPage { def_level_encoding: Encoding::RLE, .. } => {
            4..(u32::from_le_bytes(*bytes.first_chunk()?) as usize).checked_add(4)?
        }
        Page::DataPageV2 {
            rep_levels_byte_len: 0,
            def_levels_byte_len,
            num_values,
            num_rows,
            ..
        } if num_values == num_rows => 0..def_levels_byte_len as usize,
        _ => return None,
    };
    Some((is_nullable.then_some(bytes.get(levels.clone())?), bytes.slice(levels.end..)))
}

/// Turns some rows of a page into the places of their values. Returns whether any may be null.
fn skip_nulls(levels: &[u8], rows: &mut [u32]) -> Option<bool> {
    let mut levels = Runs::new(levels, 1)?;
    if levels.starts_with(1, *rows.last()? as usize + 1) {
        return Some(false);
    }
    let (mut next, mut values) = (0, 0);
    for row in rows {
        let mut level = 0;
        for passed in next..=*row {
            level = levels.get(passed as usize).filter(|&level| level <= 1)?;
            values += level;
        }
        next = *row + 1;
        *row = if level == 1 { values - 1 } else { NULL };
    }
    Some(true)
}

/// Turns places in a page into places in its dictionary, which has `count` values.
fn look_up(page: &[u8], count: u32, places: &mut [u32]) -> Option<()> {
    let (&width, indices) = page.split_first()?;
    let mut indices = Runs::new(indices, width)?;
    for place in places.iter_mut().filter(|place| **place != NULL) {
        *place = indices.get(*place as usize).filter(|&index| index < count)?;
    }
    Some(())
}
