//! Fast readers for the spellings that machines write. Each gives `None` for anything else, and
//! the full grammar then decides.

use super::{CellSpan, DecimalMark, TextCells};

const ONES: u64 = u64::from_le_bytes([1; 8]);

/// The powers of ten that fit 64 bits.
pub(super) const POWERS: [i64; 19] = {
    let mut powers = [1; 19];
    let mut i = 1;
    while i < powers.len() {
        powers[i] = powers[i - 1] * 10;
        i += 1;
    }
    powers
};

/// A number spelled `-123.45`, `123,45` or `1,234.50`.
#[derive(Debug, Clone, Copy)]
pub(super) struct PlainNumber {
    pub negative: bool,
    pub digits: u64,
    pub places: usize,
    pub mark: Option<DecimalMark>,
}

#[inline(always)]
pub(super) fn number(cells: &TextCells, span: CellSpan) -> Option<PlainNumber> {
    let window = cells.window::<9>(span)?;
    let negative = window[0] == b'-';
    let skip = usize::from(negative);
    let (digits, places, mark) = match span.len().checked_sub(skip)? {
        0 => return None,
        len @ 1..=8
            if let Some(short) =
                short_number(u64::from_le_bytes(*window[skip..].first_chunk()?), len) =>
        {
            short
        }
        _ => long_number(&cells.get(span).as_bytes()[skip..])?,
    };
    let mark = match mark {
        None => None,
        Some(_) if places == 0 => return None,
        Some(b'.') => Some(DecimalMark::Point),
        Some(b',') => Some(DecimalMark::Comma),
        Some(_) => return None,
    };
    Some(PlainNumber { negative, digits, places, mark })
}

/// The digits and the places of a short number with no sign, such as `12.5` with this mark.
#[inline]
pub fn plain_decimal(text: &str, mark: DecimalMark) -> Option<(u64, u32)> {
    let (whole, places) = match text
        .bytes()
        .position(|byte| !byte.is_ascii_digit())
        .map(|at| text.as_bytes().split_at(at))
    {
        None => (text.as_bytes(), &[][..]),
        Some((whole, [own, places @ ..]))
            if *own == (if mark == DecimalMark::Point { b'.' } else { b',' })
                && !places.is_empty() =>
        {
            (whole, places)
        }
        Some(_) => return None,
    };
    let is_plain = !whole.is_empty() && text.len() < 16 && places.iter().all(u8::is_ascii_digit);
    is_plain.then(|| {
        (
            whole
                .iter()
                .chain(places)
                .fold(0, |digits, digit| digits * 10 + u64::from(digit - b'0')),
            places.len() as u32,
        )
    })
}

/// Up to eight characters in one register. A loop would mispredict its end in every cell.
#[inline(always)]
fn short_number(word: u64, len: usize) -> Option<(u64, usize, Option<u8>)> {
    let word = (word ^ (ONES * 0x30)) << (64 - 8 * len);
    let others = non_digits(word);
    if others == 0 {
        return Some((eight_digits(word), 0, None));
    }
    if !others.is_power_of_two() {
        return None;
    }
    let at = others.trailing_zeros() - 7;
    let before = word & ((1 << at) - 1);
    let after = word & (!0xff << at);
    Some((eight_digits(after | before << 8), 7 - at as usize / 8, Some((word >> at) as u8 ^ 0x30)))
}

fn long_number(bytes: &[u8]) -> Option<(u64, usize, Option<u8>)> {
    if bytes.len() > 18 {
        return None;
    }
    // A bit for the place of each byte that is no digit.
    let (mut digits, mut marks) = (0, 0_u32);
    for (at, &byte) in bytes.iter().enumerate() {
        let is_digit = byte.is_ascii_digit();
        digits = if is_digit { digits * 10 + u64::from(byte - b'0') } else { digits };
        marks |= u32::from(!is_digit) << at;
    }
    let Some(last) = marks.checked_ilog2().map(|last| last as usize) else {
        return Some((digits, 0, None));
    };
    if !marks.is_power_of_two() {
        let group = if bytes[last] == b'.' { b',' } else { b'.' };
        let groups = (1..=last / 4).map(|count| last - 4 * count);
        let is_grouped = groups.clone().fold(1 << last, |all, at| all | 1 << at) == marks
            && groups.clone().all(|at| bytes[at] == group)
            && matches!(bytes[0], b'1'..=b'9');
        is_grouped.then_some(())?;
    }
    Some((digits, bytes.len() - 1 - last, Some(bytes[last])))
}

/// The top bit of each byte that is above 9.
#[inline(always)]
fn non_digits(word: u64) -> u64 {
    (((word & (ONES * 0x7f)) + ONES * 0x76) | word) & (ONES * 0x80)
}

/// Joins neighbouring digits, then pairs, then fours.
#[inline(always)]
fn eight_digits(word: u64) -> u64 {
    let pairs = (word * 10 + (word >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    (fours & 0xffff) * 10_000 + (fours >> 32)
}

/// `2026-12-31`, as days since 1970.
#[inline(always)]
pub(super) fn iso_date(bytes: &[u8; 10]) -> Option<i32> {
    let [y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1] = *bytes else { return None };
    let word = u64::from_le_bytes([y0, y1, y2, y3, m0, m1, d0, d1]) ^ (ONES * 0x30);
    if non_digits(word) != 0 {
        return None;
    }
    let [century, _, year, _, month, _, day, _] = (word * 10 + (word >> 8)).to_le_bytes();
    let (year, month, day) =
        (u32::from(century) * 100 + u32::from(year), u32::from(month), u32::from(day));
    // The full grammar decides on leap days, and on the year 0.
    const LENGTHS: [u8; 13] = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    if day.wrapping_sub(1) >= u32::from(*LENGTHS.get(month as usize)?) || year == 0 {
        return None;
    }
    // Years that start in March have their leap day last, and months of 30.6 days.
    let early = u32::from(month <= 2);
    let (year, month) = (year - early, month + 12 * early - 3);
    let days = year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day;
    Some(days as i32 - 719_469)
}

/// `2026-12-31 23:59:59` or the same with a `T`, as microseconds since 1970.
#[inline(always)]
pub(super) fn iso_timestamp(bytes: &[u8; 19]) -> Option<i64> {
    let [.., b' ' | b'T', h0, h1, b':', m0, m1, b':', s0, s1] = *bytes else { return None };
    let two = |tens: u8, ones: u8, limit: i64| {
        let value = (i64::from(tens) - 48) * 10 + i64::from(ones) - 48;
        (tens.is_ascii_digit() && ones.is_ascii_digit() && value < limit).then_some(value)
    };
    let seconds = two(h0, h1, 24)? * 3600 + two(m0, m1, 60)? * 60 + two(s0, s1, 60)?;
    Some((i64::from(iso_date(bytes.first_chunk()?)?) * 86_400 + seconds) * 1_000_000)
}

/// What may follow the seconds: up to six decimals, and `Z`.
#[inline(always)]
pub(super) fn micros(rest: &[u8]) -> Option<i64> {
    match rest.strip_suffix(b"Z").unwrap_or(rest) {
        [] => Some(0),
        [b'.', digits @ ..]
            if (1..=6).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit) =>
        {
            Some(
                digits.iter().fold(0, |all, digit| all * 10 + i64::from(digit - b'0'))
                    * POWERS[6 - digits.len()],
            )
        }
        _ => None,
    }
}
