//! The header: which lines it has, and its cells.

use std::ops::Range;

use crate::lines::{Line, Phrase};
use crate::rules::between;
use crate::table::{Cell, Frame, Row};
use crate::words::is_in_capitals;

const MAX_LINES: usize = 12;

/// The number of lines that name the columns.
pub(crate) fn length(frame: &Frame, lines: &[Line]) -> usize {
    let top = &lines[..lines.len().min(MAX_LINES + 1)];
    let is_row = |line: &Line| {
        line.has_data()
            && line.phrases.iter().filter(|phrase| phrase.is_value).count() * 2
                >= frame.columns.0.iter().filter(|column| column.has_values()).count()
    };
    let is_ruled = |end: &usize| {
        frame.columns.is_spanned(between(
            &frame.rules.level,
            lines[end - 1].middle,
            lines[*end].middle,
        ))
    };
    let names = |end: &usize| {
        let mut named: Vec<usize> = lines[..*end]
            .iter()
            .flat_map(|line| &line.phrases)
            .map(|phrase| frame.columns.at(phrase.bounds.centre()))
            .collect();
        named.sort_unstable();
        named.dedup();
        named.len() * 2 > frame.columns.len() || named.len() + 1 >= frame.columns.len()
    };
    // Values may stand halfway between two lines of their label.
    let has_label = |row: usize| {
        top[row.saturating_sub(1)..=row]
            .iter()
            .any(|line| line.gap(&top[row]) < 0.0 && frame.columns.starts_row(&line.phrases[0]))
    };
    let first_row = (0..top.len()).find(|&row| is_row(&top[row]) && has_label(row));
    let by_rule = (1..top.len()).filter(is_ruled).find(names).filter(|&end| {
        lines[..end]
            .iter()
            .filter(|line| is_row(line) && frame.columns.starts_row(&line.phrases[0]))
            .count()
            < 2
    });
    let by_values = || {
        // Headings and wrapped labels stand between the header and the first values.
        let is_name = |line: &Line| {
            line.is_parted()
                && (frame.columns.is_well_filled(line) || frame.columns.is_over_values(line))
        };
        let first_row = top.iter().position(is_row).filter(|&row| row > 0).or(first_row)?;
        let end = top[..first_row].iter().rposition(is_name).map_or(0, |last| last + 1);
        Some(first_sparse_row(frame, lines, end).unwrap_or(end))
    };
    // A line of values above the first rule is a row, as where rows are striped or a page has no header,
    // unless it is set off as the others are not from each other, or completes the names above it.
    let has_row = |end: &usize| {
        first_row.filter(|row| row < end).is_some_and(|row| {
            let rows: Vec<&Line> = lines.iter().filter(|line| is_row(line)).take(4).collect();
            let is_set_off = rows.len() > 3
                && between(&frame.rules.level, rows[1].middle, rows[3].middle).is_empty();
            let above = lines[..row].iter().rfind(|line| line.is_parted());
            let has_counts = lines[row].phrases.iter().any(|phrase| phrase.text.contains('='));
            !is_set_off
                && !has_counts
                && above.is_none_or(|names| names.phrases.len() >= lines[row].phrases.len())
        })
    };
    match by_rule {
        Some(end) if has_row(&end) => first_row
            .and_then(|row| lines[..row].iter().rposition(Line::is_parted))
            .map_or(0, |last| last + 1),
        Some(end) => end,
        None => by_values().unwrap_or(1).min(lines.len() - 1),
    }
}

/// A line before `end` that is below the names of the values, and is more like a row than like those.
fn first_sparse_row(frame: &Frame, lines: &[Line], end: usize) -> Option<usize> {
    let last = lines[..end].iter().rposition(|line| frame.columns.is_over_values(line))?;
    let names = Some(&lines[last]).filter(|names| frame.columns.is_well_filled(names))?;
    let is_sparse_row = |line: &Line| frame.columns.is_sparse_row(line);
    let is_upper = |line: &Line| line.phrases.iter().all(|phrase| is_in_capitals(&phrase.text));
    let row = (last + 1..end).find(|&row| lines[row].is_parted())?;
    let is_unlike_names = names.gap(&lines[row]) > 1.0
        || is_upper(names) && !is_upper(&lines[row])
        || lines[row].phrases[0].is_value
        || lines[row + 1..].iter().any(is_sparse_row);
    (is_sparse_row(&lines[row]) && is_unlike_names).then_some(last + 1)
}

/// Text of the header, with the columns that it names.
struct Name {
    cell: Cell,
    columns: Range<usize>,
    level: usize,
    /// The middle of its last line.
    middle: f32,
}

/// Its rows. A name stands in the highest that no other above it, and no rule, keeps it from.
pub(crate) fn rows(frame: &Frame, lines: &[Line]) -> Vec<Row> {
    let mut names: Vec<Name> = Vec::new();
    for (number, line) in lines.iter().enumerate() {
        let phrases: Vec<Phrase> = line
            .phrases
            .iter()
            .flat_map(|phrase| parts(frame, phrase, &lines[number + 1..]))
            .collect();
        for (place, phrase) in phrases.iter().enumerate() {
            let columns = named(frame, &phrases, place, &lines[number + 1..]);
            let is_above =
                |name: &Name| name.columns.start < columns.end && columns.start < name.columns.end;
            let rules_from = |top: f32| frame.rules_over(phrase.bounds.centre(), top, line.middle);
            let above = names.iter().rposition(is_above);
            match above.map(|above| &mut names[above]) {
                Some(name)
                    if (name.columns == columns || name.middle == line.middle)
                        && rules_from(name.middle) == 0 =>
                {
                    name.cell.push(phrase);
                    name.middle = line.middle;
                }
                above => {
                    let level =
                        above.map_or(0, |name| name.level + 1).max(rules_from(lines[0].middle));
                    names.push(Name {
                        cell: Cell::of(phrase, columns.len()),
                        columns,
                        level,
                        middle: line.middle,
                    });
                }
            }
        }
    }
    let mut rows = vec![
        Row::blank(frame.columns.len());
        names.iter().map(|name| name.level + 1).max().unwrap_or(0)
    ];
    names.into_iter().for_each(|name| rows[name.level].put(name.columns.start, name.cell));
    rows.retain(|row| row.filled().next().is_some());
    rows
}

/// The rule that sets a phrase off from further lines of the header.
fn underline(frame: &Frame, phrase: &Phrase, below: &[Line]) -> Option<crate::rules::Rule> {
    let rules = between(&frame.rules.level, phrase.bounds.middle(), below.last()?.middle);
    rules.iter().find(|rule| rule.covers(phrase.bounds.centre())).copied()
}

/// Names of neighbouring columns may have no more than a space between them.
fn parts<'a>(frame: &Frame, phrase: &Phrase<'a>, below: &[Line]) -> Vec<Phrase<'a>> {
    let parts = frame.cut_at_edges(phrase);
    let is_apart = || parts.iter().all(|part| frame.columns.under(part.bounds).len() == 1);
    let is_over_names = || {
        below
            .iter()
            .flat_map(|line| &line.phrases)
            .any(|other| other.bounds.shared_width(phrase.bounds) > 0.0)
    };
    let is_unruled = || {
        parts[1..]
            .iter()
            .all(|part| !frame.columns.0[frame.columns.at(part.bounds.centre())].is_ruled)
    };
    let are_names = frame.columns.under(phrase.bounds).len() > 1
        && is_apart()
        && is_unruled()
        && (!is_over_names()
            || underline(frame, phrase, below).is_none()
                && (parts.len() > 2 || frame.are_aligned(&parts)));
    if are_names { parts } else { vec![phrase.clone()] }
}

/// The columns that one of the phrases of a line names.
fn named(frame: &Frame, phrases: &[Phrase], place: usize, below: &[Line]) -> Range<usize> {
    let (phrase, columns) = (&phrases[place], &frame.columns.0);
    let (own, centre) = (frame.columns.under(phrase.bounds), phrase.bounds.centre());
    let middle_of = |column: usize| columns[column].left.midpoint(columns[column].right);
    let open = frame.unruled_around(own.clone(), phrase.bounds.middle());
    let rule = underline(frame, phrase, below);
    let is_nearest = |column: usize| {
        let neighbours = [place.checked_sub(1), Some(place + 1)]
            .into_iter()
            .filter_map(|other| phrases.get(other?));
        let mut rivals = neighbours.filter(|other| {
            open.contains(&frame.columns.at(other.bounds.centre()))
                && rule.is_none_or(|rule| rule.covers(other.bounds.centre()))
        });
        rivals.all(|other| {
            (other.bounds.centre() - middle_of(column)).abs() > (centre - middle_of(column)).abs()
        })
    };
    let is_between = || !frame.columns.is_inside(phrase) && !below.is_empty();
    let is_free = |column: &usize| {
        let is_boxed = columns[*column.max(&own.start).min(&(columns.len() - 1))].is_ruled
            && !below.is_empty();
        let is_under = rule.map_or(is_boxed || is_between() && *column > 0, |rule| {
            rule.covers(middle_of(*column))
                && (*column > 0 || is_boxed || !frame.columns.is_spanned(&[rule]))
        });
        open.contains(column) && is_under && is_nearest(*column)
    };
    let (mut start, mut end) = (
        (0..own.start).rev().take_while(is_free).last().unwrap_or(own.start),
        (own.end..columns.len()).take_while(is_free).last().map_or(own.end, |last| last + 1),
    );
    // With no rule to show its reach, it is taken to stand in the middle of its columns.
    while rule.is_none() && !columns[own.start].is_ruled && (start < own.start || end > own.end) {
        let off = |start: usize, end: usize| {
            (columns[start].left.midpoint(columns[end - 1].right) - centre).abs()
        };
        match () {
            () if start < own.start && off(start + 1, end) < off(start, end) => start += 1,
            () if end > own.end && off(start, end - 1) < off(start, end) => end -= 1,
            () => break,
        }
    }
    start..end
}
