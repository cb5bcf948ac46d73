//! Columns that Parquet stores as 32 or 64 signed bits.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{ArrowNativeType, DataType, TimeUnit};
use fearless_simd::{Level, dispatch};
use parquet::basic::Type;
use parquet::errors::Result;
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::levels::LeafArray;
use super::pages::PageSink;

/// The values that are not null, or `None` for a type that is stored in another way than it is held.
pub(super) fn gather(pieces: &[LeafArray]) -> Option<Vec<i64>> {
    let mut values = Vec::with_capacity(pieces.iter().map(LeafArray::values).sum());
    for leaves in pieces.iter().map(|piece| &piece.leaves) {
        match leaves.data_type() {
            DataType::Int32 | DataType::Date32 => extend::<i32>(&mut values, leaves, i64::from),
            DataType::Int64
            | DataType::Time64(_)
            | DataType::Timestamp(
                TimeUnit::Millisecond | TimeUnit::Microsecond | TimeUnit::Nanosecond,
                _,
            ) => {
                extend::<i64>(&mut values, leaves, |value| value);
            }
            DataType::Decimal128(..=18, _) => {
                extend::<i128>(&mut values, leaves, |value| value as i64)
            }
            _ => return None,
        }
    }
    Some(values)
}

fn extend<T: ArrowNativeType>(values: &mut Vec<i64>, leaves: &ArrayRef, widen: impl Fn(T) -> i64) {
    let data = leaves.to_data();
    let native = &data.buffer::<T>(0)[..leaves.len()];
    match leaves.nulls() {
        None => values.extend(native.iter().map(|&value| widen(value))),
        Some(nulls) => values.extend(nulls.valid_indices().map(|row| widen(native[row]))),
    }
}

pub(super) fn encode(
    values: &[i64],
    pieces: &[LeafArray],
    repeats: bool,
    pages: &mut PageSink,
) -> Result<Statistics> {
    let narrow = pages.column.physical_type() == Type::INT32;
    let plain = |values: &[i64], out: &mut Vec<u8>| match narrow {
        true => out.extend(values.iter().flat_map(|&value| (value as i32).to_le_bytes())),
        false => out.extend(values.iter().flat_map(|value| value.to_le_bytes())),
    };
    let mut done = 0;
    let mut next = |arrays: &[LeafArray]| {
        let start = done;
        done += arrays.iter().map(LeafArray::values).sum::<usize>();
        start..done
    };
    let bounds = bounds(values);
    let dictionary = bounds.filter(|_| repeats).and_then(|(min, max)| match max.abs_diff(min) {
        spread if spread < 2 * values.len() as u64 => by_table(values, min, spread as usize),
        _ => by_hashing(values),
    });
    match &dictionary {
        None => pages.write_data(
            pieces,
            |piece| piece.values() * 8,
            |arrays, page| plain(&values[next(arrays)], page),
        )?,
        Some((entries, indices)) => {
            let mut bytes = Vec::new();
            plain(entries, &mut bytes);
            pages.write_indexed(pieces, entries.len(), &bytes, indices)?;
        }
    }
    let (min, max) = bounds.unzip();
    Ok(match narrow {
        true => ValueStatistics::new(
            min.map(|min| min as i32),
            max.map(|max| max as i32),
            None,
            pages.nulls(),
            false,
        )
        .with_backwards_compatible_min_max(true)
        .into(),
        false => ValueStatistics::new(min, max, None, pages.nulls(), false)
            .with_backwards_compatible_min_max(true)
            .into(),
    })
}

fn bounds(values: &[i64]) -> Option<(i64, i64)> {
    let first = *values.first()?;
    let widen = |(min, max): (i64, i64), &value: &i64| (min.min(value), max.max(value));
    Some(dispatch!(Level::new(), _simd => values.iter().fold((first, first), widen)))
}

/// The different values, and each value's place among them. There is none if they are too many.
type Dictionary = (Vec<i64>, Vec<u16>);

/// For values that lie close together, as ids, days and counts do.
fn by_table(values: &[i64], min: i64, spread: usize) -> Option<Dictionary> {
    let mut places = vec![0_u16; spread + 1];
    values.iter().for_each(|value| places[(value - min) as usize] = 1);
    let count = places.iter().map(|&is_used| usize::from(is_used)).sum();
    u16::try_from(count).ok()?;
    let (mut entries, mut next) = (vec![0; count], 0);
    for (place, value) in places.iter_mut().zip(min..=min + spread as i64) {
        // An unused value is overwritten by the next, which saves a branch. The last is used.
        entries[usize::from(next)] = value;
        next += std::mem::replace(place, next);
    }
    Some((entries, values.iter().map(|value| places[(value - min) as usize]).collect()))
}

fn by_hashing(values: &[i64]) -> Option<Dictionary> {
    const VACANT: u16 = u16::MAX;
    let bits = (values.len().ilog2() + 3).min(18);
    let mut slots = vec![VACANT; 1 << bits];
    let (mut entries, mut indices) = (Vec::new(), vec![0; values.len()]);
    // Values that were made to collide give up the dictionary, not the speed.
    let mut patience = values.len() * 2 + 64;
    for (&value, index) in values.iter().zip(&mut indices) {
        // Multiplying by the golden ratio spreads a run of ids with hardly a collision.
        let mut slot = ((value as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)) as usize;
        while entries.get(usize::from(slots[slot])) != Some(&value) {
            if slots[slot] == VACANT {
                slots[slot] = u16::try_from(entries.len()).ok().filter(|&index| index != VACANT)?;
                entries.push(value);
            } else {
                patience = patience.checked_sub(1)?;
                slot = (slot + 1) % slots.len();
            }
        }
        *index = slots[slot];
    }
    Some((entries, indices))
}
