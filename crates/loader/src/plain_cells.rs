//! Spells the cells of a column that need no quoting and no escape, which are nearly all.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Date32Type, Decimal128Type, Int64Type};

/// A text is copied this many bytes at a time, which takes no call.
const WINDOW: usize = 32;

/// A column's values, if [`ValueFormatter`](crate::ValueFormatter) is not needed for all of them.
pub(crate) enum PlainCells<'a> {
    Integers(&'a [i64]),
    Decimals(&'a [i128], usize),
    Dates(&'a [i32]),
    /// With a bit for each row that has a special byte.
    Texts(&'a [u8], &'a [i32], Vec<u64>),
    None,
}

impl<'a> PlainCells<'a> {
    /// A text is not plain if it has a byte that `is_special`.
    #[inline(always)]
    pub fn new(column: &'a dyn Array, is_special: impl Fn(u8) -> bool) -> Self {
        match *column.data_type() {
            DataType::Int64 => Self::Integers(column.as_primitive::<Int64Type>().values()),
            DataType::Decimal128(_, scale @ 0..=18) => {
                Self::Decimals(column.as_primitive::<Decimal128Type>().values(), scale as usize)
            }
            DataType::Date32 => Self::Dates(column.as_primitive::<Date32Type>().values()),
            DataType::Utf8 => {
                let (bytes, offsets) = (
                    column.as_string::<i32>().value_data(),
                    column.as_string::<i32>().value_offsets(),
                );
                let (own, mut row) = (offsets[0] as usize..offsets[column.len()] as usize, 0);
                let mut special = vec![0; column.len().div_ceil(64)];
                let marks: Vec<u8> =
                    bytes[own.clone()].iter().map(|&byte| is_special(byte).into()).collect();
                for at in memchr::memchr_iter(1, &marks) {
                    while offsets[row + 1] as usize <= own.start + at {
                        row += 1;
                    }
                    special[row / 64] |= 1 << (row % 64);
                }
                Self::Texts(bytes, offsets, special)
            }
            _ => Self::None,
        }
    }

    /// Whether JSON has its values in quotes.
    pub fn are_quoted(&self) -> bool {
        matches!(self, Self::Dates(_) | Self::Texts(..))
    }

    /// Appends a value that is not null, unless it is not plain. Nor is a text that starts with
    /// anything but a letter or a digit.
    #[inline(always)]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) -> Option<()> {
        match *self {
            Self::Integers(values) => {
                write_digits(values[row] < 0, values[row].unsigned_abs(), 0, out)
            }
            Self::Decimals(values, scale) => write_digits(
                values[row] < 0,
                values[row].unsigned_abs().try_into().ok()?,
                scale,
                out,
            ),
            Self::Dates(values) => {
                let [a, b, c, d, e, f, g, h] =
                    eight_digits(calendar_date(values[row])?).to_le_bytes();
                out.extend_from_slice(&[a, b, c, d, b'-', e, f, b'-', g, h]);
            }
            Self::Texts(bytes, offsets, ref special) => {
                let (text, length) =
                    (&bytes[offsets[row] as usize..], (offsets[row + 1] - offsets[row]) as usize);
                // Other scripts have spaces of their own, which a formula may follow.
                let starts_plainly = length > 0
                    && (text[0].is_ascii_alphanumeric()
                        || (text[0] > 0xc2 && !(0xe1..=0xe3).contains(&text[0])));
                (starts_plainly && special[row / 64] >> (row % 64) & 1 == 0).then_some(())?;
                append(text, length, out);
            }
            Self::None => return None,
        }
        Some(())
    }
}

/// Appends the first bytes of some.
#[inline(always)]
pub(crate) fn append(bytes: &[u8], length: usize, out: &mut Vec<u8>) {
    match bytes.first_chunk::<WINDOW>() {
        Some(window) if length <= WINDOW => {
            out.extend_from_slice(window);
            out.truncate(out.len() - WINDOW + length);
        }
        _ => out.extend_from_slice(&bytes[..length]),
    }
}

/// The day as the number 20261231, from the year 1 to 9999.
#[inline(always)]
fn calendar_date(days: i32) -> Option<u32> {
    // Years that start in March have their leap day last, and months of 30.6 days.
    let quarters =
        (-719_162..=2_932_896).contains(&days).then(|| 4 * (days + 719_468) as u32 + 3)?;
    let in_century = (quarters % 146_097) | 3;
    let (year, day) = (quarters / 146_097 * 100 + in_century / 1461, in_century % 1461 / 4);
    let (month, day) = ((5 * day + 2) / 153, (5 * day + 2) % 153 / 5 + 1);
    Some(
        if month < 10 {
            year * 10_000 + (month + 3) * 100
        } else {
            (year + 1) * 10_000 + (month - 9) * 100
        } + day,
    )
}

/// Splits a number below 100 million into fours, pairs and digits, the first in the lowest byte.
#[inline(always)]
fn eight_digits(number: u32) -> u64 {
    let fours = u64::from(number / 10_000) | u64::from(number % 10_000) << 32;
    let hundreds = (fours * 10_486) >> 20 & 0x7f_0000_007f;
    let pairs = hundreds | (fours - hundreds * 100) << 16;
    let tens = (pairs * 103) >> 10 & 0x000f_000f_000f_000f;
    tens | (pairs - tens * 10) << 8 | 0x3030_3030_3030_3030
}

#[inline(always)]
fn write_digits(is_negative: bool, units: u64, places: usize, out: &mut Vec<u8>) {
    const EIGHT: u64 = 100_000_000;
    let mut digits = [b'0'; 24 + WINDOW];
    digits[16..24].copy_from_slice(&eight_digits((units % EIGHT) as u32).to_le_bytes());
    if units >= EIGHT {
        digits[8..16].copy_from_slice(&eight_digits((units / EIGHT % EIGHT) as u32).to_le_bytes());
        digits[..8].copy_from_slice(&eight_digits((units / EIGHT / EIGHT) as u32).to_le_bytes());
    }
    let count = (units.checked_ilog10().unwrap_or(0) as usize).max(places) + 1;
    if is_negative {
        out.push(b'-');
    }
    append(&digits[24 - count..], count - places, out);
    if places > 0 {
        out.push(b'.');
        append(&digits[24 - places..], places, out);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Date32Array, Decimal128Array, Int64Array, StringArray};
    use proptest::prelude::*;

    use super::*;
    use crate::ValueFormatter;
    use crate::formulas::is_computed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn plain_cells_are_spelled_as_the_formatter_spells_them(
            numbers in prop::collection::vec((any::<i64>(), 0..64_u32).prop_map(|(number, shift)| -> i64 { number >> shift }), 1..50),
            scale in 0..=18_i8,
            texts in prop::collection::vec("[\u{a0}\u{2003}\u{3000} ]?[a1é,=я]{0,4}(x{31})?", 2..80),
        ) {
            let columns: [ArrayRef; 4] = [
                Arc::new(Int64Array::from(numbers.clone())),
                Arc::new(Decimal128Array::from_iter_values(numbers.iter().map(|&number| i128::from(number))).with_precision_and_scale(38, scale)?),
                Arc::new(Date32Array::from_iter_values(numbers.iter().map(|number| (number % 1_800_000 + 1_090_000) as i32))),
                Arc::new(StringArray::from(texts.clone()).slice(1, texts.len() - 1)),
            ];
            for column in &columns {
                let (cells, formatter) = (PlainCells::new(column, |byte| byte == b','), ValueFormatter::new(column)?);
                for row in 0..column.len() {
                    let (mut out, mut buffer) = (Vec::new(), String::new());
                    let (is_plain, text) = (cells.write(row, &mut out).is_some(), formatter.get(row, &mut buffer)?.unwrap());
                    prop_assert_eq!(str::from_utf8(&out)?, if is_plain { text } else { "" });
                    let is_right = if column.data_type().is_string() { !is_plain || !(text.contains(',') || is_computed(text)) } else { is_plain };
                    prop_assert!(is_right);
                }
            }
        }
    }
}
