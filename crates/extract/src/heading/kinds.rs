//! Weighs a row as a header, by how its cells differ in kind from the columns below.

use std::collections::HashSet;

use siftload_core::names;

use super::SampleRow;
use crate::non_records::{has_digit, is_placeholder};

/// What a row is, going by the rows below it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum RowKind {
    /// It has words or periods above columns of numbers, and no number that could be a value.
    Names,
    /// It has such numbers, and words above other numbers.
    Mixed,
    /// It has such numbers, and nothing that only a name would be.
    Record,
    /// No number tells either way.
    Words,
}

/// Whether a cell looks like a number, an amount or a date.
pub(crate) fn numeric(cell: &str) -> bool {
    has_digit(cell.as_bytes())
        && (cell.bytes().all(|byte| byte < b'A')
            || !cell.contains(char::is_alphabetic)
            || (cell.contains('.') && cell.parse::<f64>().is_ok()))
}

/// Whether a cell looks like a year, a month or a day.
fn is_period(cell: &str) -> bool {
    let is_year = |word: &str| word.parse().is_ok_and(|year: u32| (1900..2100).contains(&year));
    let is_month = |word: &str| word.len() == 2 && word <= "12";
    match cell.split_once('.').filter(|(_, rest)| !rest.contains('.')) {
        Some((month, year)) => is_month(month) && is_year(year),
        None => cell.split(['-', '/', '.']).any(is_year) || cell.matches(['-', '/']).count() == 2,
    }
}

fn column<R>(rows: &[SampleRow<R>], cell: usize) -> impl Iterator<Item = &str> + Clone {
    rows.iter()
        .map(move |row| row.cell(cell))
        .filter(|text| !text.is_empty() && !is_placeholder(text))
}

/// Whether a column holds numbers, but for a remark or two. The rows above may come again in it.
pub(crate) fn is_mostly_numbers<R>(rows: &[SampleRow<R>], first: usize, cell: usize) -> bool {
    let (above, below) = rows.split_at(first.min(rows.len()));
    let is_repeat = |text: &str| above.iter().rev().take(3).any(|row| row.cell(cell) == text);
    let (numbers, others) =
        column(below, cell).fold((0, 0), |(numbers, others), text| match numeric(text) {
            true => (numbers + 1, others),
            false => (numbers, others + usize::from(!is_repeat(text))),
        });
    numbers > others * 3
}

/// The whole numbers of a row, if they count up.
pub(super) fn rising(cells: &[String]) -> Vec<i64> {
    let numbers: Vec<i64> =
        cells.iter().filter_map(|cell| cell.parse::<i32>().ok()).map(i64::from).collect();
    if numbers.is_sorted_by(|a, b| a < b) { numbers } else { Vec::new() }
}

pub(super) fn kind_of<R>(rows: &[SampleRow<R>], index: usize) -> RowKind {
    let cells = &rows[index].cells;
    // The header may have further rows.
    let is_wordy = |row: &&SampleRow<R>| !row.cells.iter().any(|cell| numeric(cell));
    let body = index + 1 + rows[index + 1..].iter().take(3).take_while(is_wordy).count();
    let heads_others = |cell: usize| {
        let below = column(&rows[index + 1..], cell);
        is_period(&cells[cell])
            && below.clone().filter(|text| is_period(text)).count() * 2 < below.count().max(1)
    };
    let mut numbers = (0..cells.len()).filter(|&cell| numeric(&cells[cell]));
    let has_values = !numbers.clone().all(heads_others);
    let is_name = |(cell, text): (usize, &String)| {
        !(text.is_empty() || numeric(text) || is_placeholder(text))
            && is_mostly_numbers(rows, body, cell)
    };
    let is_scale = match rising(cells)[..] {
        [0, 1] | [1, 2] => !numeric(&cells[0]),
        ref steps @ [first, second, _, ..] => {
            steps.windows(2).all(|pair| pair[1] - pair[0] == second - first)
        }
        _ => false,
    };
    match (cells.iter().enumerate().any(is_name), has_values) {
        (true, false) => RowKind::Names,
        (false, false) if numbers.nth(1).is_some() => RowKind::Names,
        (false, false) => RowKind::Words,
        (false, true)
            if !is_scale && numbers.filter(|&cell| heads_others(cell)).nth(2).is_none() =>
        {
            RowKind::Record
        }
        (_, true) => RowKind::Mixed,
    }
}

/// The start of a code, an address or the like, with one sign for each run of letters or digits.
/// Plain words have none. Letters before digits stay, since `col1` is no `val1`.
fn shape(text: &str) -> Option<String> {
    let sign = |c: char| match c {
        '0'..='9' => '9',
        _ if c.is_alphabetic() || " _".contains(c) => 'a',
        _ => c,
    };
    let mut signs: Vec<char> = text.chars().take(40).map(sign).collect();
    signs.dedup();
    match signs[..] {
        ['a'] => None,
        ['a', '9', ..] => {
            text.split_once(|c: char| c.is_ascii_digit()).map(|(word, _)| format!("{word}9"))
        }
        _ => Some(signs.into_iter().take(3).collect()),
    }
}

/// Whether more cells of a row of words are like their columns than unlike them.
pub(super) fn blends_in<R>(rows: &[SampleRow<R>], index: usize) -> bool {
    /// Fewer values show no habit, and more add little.
    const VALUES: std::ops::Range<usize> = 3..60;
    let cells = &rows[index].cells;
    let repeats = |row: &SampleRow<R>| {
        row.cells.iter().zip(cells).skip(1).all(|(a, b)| names::same(a, b))
            && row.cell(0).trim_start_matches('\u{feff}') == cells[0]
    };
    let below: Vec<_> =
        rows[index + 1..].iter().filter(|row| !repeats(row)).take(VALUES.end).collect();
    // The names of a cross table are also its values.
    let is_elsewhere = |(cell, text): (usize, &String)| {
        below
            .iter()
            .any(|row| (0..cells.len()).any(|other| other != cell && row.cell(other) == text))
    };
    let is_cross_table = || {
        HashSet::<_>::from_iter(cells).len() == cells.len()
            && cells.iter().enumerate().take(8).filter(|&own| is_elsewhere(own)).count() > 2
    };
    let vote = |(cell, text): (usize, &String)| {
        let values: Vec<_> =
            below.iter().map(|row| row.cell(cell)).filter(|value| !value.is_empty()).collect();
        if text.is_empty() || values.len() < VALUES.start {
            return 0;
        } else if values.iter().filter(|value| *value == text).count() > 1 {
            return 1;
        }
        let mut shapes: Vec<_> = values.iter().map(|value| shape(value)).collect();
        shapes.sort_unstable();
        let usual = &shapes[shapes.len() / 2];
        match usual.is_some()
            && shapes.iter().filter(|shape| *shape == usual).count() * 3 >= shapes.len() * 2
        {
            true if shape(text) == *usual && !is_period(text) => 1,
            true => -1,
            false => -i32::from(HashSet::<_>::from_iter(&values).len() * 4 <= values.len()),
        }
    };
    cells.iter().enumerate().map(vote).sum::<i32>() > 0 && !is_cross_table()
}
