//! The columns of some lines, by the rules and the white space between them.

use std::ops::Range;

use crate::Rect;
use crate::lines::{Line, PHRASE_GAP, Phrase};
use crate::rules::{Rule, Rules, SLACK, between};
use crate::words::runs_on;

/// A phrase reaches into a column if it covers more of it than this, in points.
const REACH: f32 = 1.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Column {
    /// Where its values stand.
    pub left: f32,
    pub right: f32,
    /// Where it starts, between that and the column before.
    pub edge: f32,
    /// A rule stands at its edge, in some rows at least.
    pub is_ruled: bool,
    pub texts: usize,
    pub values: usize,
}

impl Column {
    pub fn has_values(&self) -> bool {
        self.values > self.texts
    }

    fn around(bounds: Rect) -> Self {
        Self {
            left: bounds.left,
            right: bounds.right,
            edge: bounds.left,
            is_ruled: false,
            texts: 0,
            values: 0,
        }
    }
}

/// From left to right. There is one at least.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Columns(pub Vec<Column>);

fn reached(columns: &[Column], at: Rect) -> Range<usize> {
    let reach = REACH.min(at.width() / 3.0);
    let first = columns.partition_point(|column| column.right <= at.left + reach);
    first..first + columns[first..].partition_point(|column| column.left < at.right - reach)
}

impl Columns {
    pub fn of(lines: &[Line], rules: &Rules, bounds: Rect) -> Self {
        let is_beside_text = |rule: &&Rule| {
            lines[lines.partition_point(|line| line.middle < rule.from)..]
                .first()
                .is_some_and(|line| line.middle <= rule.to)
        };
        let inner = between(&rules.upright, bounds.left + SLACK, bounds.right - SLACK)
            .iter()
            .filter(is_beside_text);
        let mut edges: Vec<f32> = [f32::MIN].into_iter().chain(inner.map(|rule| rule.at)).collect();
        edges.dedup_by(|next, last| *next - *last < 2.0 * SLACK);
        let mut parts: Vec<Vec<(&Line, Vec<&Phrase>)>> = vec![Vec::new(); edges.len()];
        for line in lines {
            let part = |x: f32| edges.partition_point(|&edge| edge <= x).saturating_sub(1);
            let slack = |phrase: &Phrase| SLACK.min(phrase.bounds.width() / 2.0);
            for phrase in line.phrases.iter().filter(|phrase| {
                part(phrase.bounds.left + slack(phrase))
                    == part(phrase.bounds.right - slack(phrase))
            }) {
                match parts[part(phrase.bounds.centre())].last_mut() {
                    Some((last, phrases)) if std::ptr::eq(*last, line) => phrases.push(phrase),
                    _ => parts[part(phrase.bounds.centre())].push((line, vec![phrase])),
                }
            }
        }
        let (mut all, ruled) = (Vec::new(), parts.iter().filter(|part| !part.is_empty()).count());
        for (part, edge) in parts.iter().zip(edges).filter(|(part, _)| !part.is_empty()) {
            let mut columns = by_white_space(part);
            if ruled > 1 && !is_divided(part, &columns, ruled) {
                columns = part
                    .iter()
                    .flat_map(|(_, phrases)| phrases)
                    .map(|phrase| phrase.bounds)
                    .reduce(Rect::union)
                    .map(Column::around)
                    .into_iter()
                    .collect();
            }
            (columns[0].edge, columns[0].is_ruled) = (edge, !all.is_empty());
            all.append(&mut columns);
        }
        all.extend(all.is_empty().then(|| Column::around(bounds)));
        all[0].edge = bounds.left;
        Self(all).counted(lines)
    }

    /// Those between some edges, which text must not cross.
    pub fn given(edges: &[f32], bounds: Rect) -> Self {
        let (first, last) = (
            edges.first().map_or(bounds.left, |edge| bounds.left.min(edge - 1.0)),
            edges.last().map_or(bounds.right, |edge| bounds.right.max(edge + 1.0)),
        );
        let all: Vec<f32> = [first].iter().chain(edges).chain(&[last]).copied().collect();
        Self(
            all.array_windows()
                .map(|&[left, right]| Column::around(Rect { left, right, ..bounds }))
                .collect(),
        )
    }

    /// Counts the values and the other texts of each.
    pub fn counted(mut self, lines: &[Line]) -> Self {
        let has_data = lines.iter().any(Line::has_data);
        for phrase in
            lines.iter().filter(|line| line.has_data() || !has_data).flat_map(|line| &line.phrases)
        {
            if let [column] = &mut {
                let range = reached(&self.0, phrase.bounds);
                &mut self.0[range]
            }[..]
            {
                *if phrase.is_value { &mut column.values } else { &mut column.texts } += 1;
            }
        }
        self
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn bounds(&self) -> Rect {
        Rect { left: self.0[0].left, right: self.0[self.len() - 1].right, ..Rect::default() }
    }

    /// The column between whose edges a place lies.
    pub fn at(&self, x: f32) -> usize {
        self.0.partition_point(|column| column.edge <= x).saturating_sub(1)
    }

    /// The columns whose values something stands over or, if there are none, the one that it is in.
    pub fn under(&self, at: Rect) -> Range<usize> {
        let (mut range, own) = (reached(&self.0, at), self.at(at.centre()));
        if range.is_empty() {
            range = own..own + 1;
        }
        range
    }

    pub fn is_inside(&self, phrase: &Phrase) -> bool {
        reached(&self.0, phrase.bounds).len() == 1
    }

    pub fn holds_values(&self, phrase: &Phrase) -> bool {
        self.0[self.under(phrase.bounds)].iter().any(Column::has_values)
    }

    /// Whether it starts where the first column's values do.
    pub fn starts_row(&self, phrase: &Phrase) -> bool {
        phrase.bounds.left
            < self.0[0].left + self.0[0].right.min(self.0[0].left + 3.0 * phrase.bounds.height())
                - self.0[0].left
    }

    /// Whether it is a line of running text, which goes across most of them.
    pub fn is_run_over(&self, phrase: &Phrase) -> bool {
        let all = self.bounds();
        phrase.is_wordy()
            && reached(&self.0, phrase.bounds).len() > 1
            && phrase.bounds.left < self.0[0].right
            && phrase.bounds.shared_width(all) > 0.7 * all.width()
    }

    /// The phrases of a line that are in a column each, and those that are in several.
    fn fit(&self, line: &Line) -> (usize, usize) {
        let mut ranges: Vec<Range<usize>> =
            line.phrases.iter().map(|phrase| reached(&self.0, phrase.bounds)).collect();
        ranges.dedup();
        (
            ranges.iter().filter(|range| range.len() == 1).count(),
            ranges.iter().filter(|range| range.len() > 1).count(),
        )
    }

    pub fn is_row(&self, line: &Line) -> bool {
        let (inside, across) = self.fit(line);
        let is_lone_value = inside == 1
            && line.phrases[line.phrases.len() - 1].is_value
            && self.holds_values(&line.phrases[line.phrases.len() - 1]);
        line.is_parted()
            && (inside > 1 || is_lone_value)
            && inside >= across
            && (inside + across) * 2 >= line.phrases.len()
    }

    /// Whether a line has something in most of them, and nothing across any two.
    pub fn is_well_filled(&self, line: &Line) -> bool {
        let (inside, across) = self.fit(line);
        across == 0 && inside > 1 && inside * 2 > self.len() && inside + 1 >= line.phrases.len()
    }

    pub fn is_over_values(&self, line: &Line) -> bool {
        line.phrases.iter().any(|phrase| self.holds_values(phrase))
    }

    /// Whether a line stands as a row does, but leaves all the columns of values empty.
    pub fn is_sparse_row(&self, line: &Line) -> bool {
        self.0.iter().any(Column::has_values)
            && !self.is_over_values(line)
            && self.is_well_filled(line)
            && self.starts_row(&line.phrases[0])
            && !line.phrases.iter().any(|phrase| runs_on(&phrase.text))
    }

    /// Whether some of these rules, at one height, run under nearly all of them.
    pub fn is_spanned(&self, rules: &[Rule]) -> bool {
        let is_under = |level: &[Rule]| {
            self.0.iter().all(|column| {
                level.iter().any(|rule| rule.covers(column.left.midpoint(column.right)))
            })
        };
        rules.chunk_by(|a, b| b.at - a.at < SLACK).any(is_under)
    }
}

/// Whether the space between two rules has columns of its own, and not only gaps within cells.
fn is_divided(lines: &[(&Line, Vec<&Phrase>)], columns: &[Column], ruled: usize) -> bool {
    let parted = || lines.iter().filter(|(_, phrases)| phrases.len() > 1);
    let has_values = parted().filter(|(_, phrases)| phrases[phrases.len() - 1].is_value).count()
        * 2
        > parted().count();
    let has_names = parted().next().is_some_and(|(line, _)| !line.has_data());
    columns.len() > 1
        && parted().count() * 2 > lines.len()
        && parted().count() > 2
        && (has_values && (has_names || columns.len() > 2)
            || ruled == 2 && (has_values || columns.len() > 2))
}

/// The narrowest phrases found the columns, and wider ones widen them, unless they reach across two.
fn by_white_space(lines: &[(&Line, Vec<&Phrase>)]) -> Vec<Column> {
    let has_data = lines.iter().any(|(line, _)| line.has_data());
    let first_row = lines.iter().position(|(line, _)| line.has_data()).unwrap_or(0);
    let is_body = |number: usize| lines[number].0.is_parted() && (!has_data || number >= first_row);
    let mut phrases: Vec<Rect> = (0..lines.len())
        .filter(|&number| is_body(number))
        .flat_map(|number| &lines[number].1)
        .map(|phrase| phrase.bounds)
        .collect();
    phrases.sort_by(|a, b| a.width().total_cmp(&b.width()));
    let mut columns: Vec<Column> = Vec::new();
    for at in phrases {
        let first = columns.partition_point(|column| column.right <= at.left);
        match columns[first..].partition_point(|column| column.left < at.right) {
            0 => columns.insert(first, Column::around(at)),
            1 => {
                (columns[first].left, columns[first].right) =
                    (columns[first].left.min(at.left), columns[first].right.max(at.right))
            }
            _ => {}
        }
    }
    // A column may have a name and no values.
    for (_, phrases) in lines[..first_row].iter().rev().filter(|(line, _)| line.is_parted()).take(1)
    {
        for (place, phrase) in phrases.iter().enumerate() {
            let range = reached(&columns, phrase.bounds);
            let is_named = |column: Option<usize>, other: Option<usize>| {
                column.is_none_or(|column| {
                    column >= columns.len()
                        || other.and_then(|other| phrases.get(other)).is_some_and(|other| {
                            reached(&columns, other.bounds).contains(&column)
                                || reached(&columns, other.bounds).is_empty() && range.start > 0
                        })
                })
            };
            if range.is_empty()
                && phrases.len() > columns.len()
                && is_named(range.start.checked_sub(1), place.checked_sub(1))
                && is_named(Some(range.start), Some(place + 1))
            {
                columns.insert(range.start, Column::around(phrase.bounds));
            }
        }
    }
    let columns = join_groups_of_digits(columns, lines, first_row);
    let (mut parted, mut crossed, mut values) =
        (vec![0; columns.len()], vec![0; columns.len()], vec![0_i32; columns.len()]);
    for (number, (_, phrases)) in lines.iter().enumerate() {
        let nearest = |phrase: &&Phrase| match reached(&columns, phrase.bounds) {
            none if none.is_empty() && !columns.is_empty() => {
                let off = |&column: &usize| {
                    (columns[column].left.midpoint(columns[column].right) - phrase.bounds.centre())
                        .abs()
                };
                let column = [none.start.saturating_sub(1), none.start.min(columns.len() - 1)]
                    .into_iter()
                    .min_by(|a, b| off(a).total_cmp(&off(b)))
                    .unwrap_or(0);
                column..column + 1
            }
            some => some,
        };
        let ranges: Vec<Range<usize>> = phrases.iter().map(nearest).collect();
        ranges
            .array_windows()
            .filter(|[a, b]| a.end == b.start && !b.is_empty())
            .for_each(|[_, b]| parted[b.start] += 1);
        for (range, phrase) in ranges.into_iter().zip(phrases).filter(|_| is_body(number)) {
            range.clone().skip(1).for_each(|column| crossed[column] += 1);
            range.for_each(|column| values[column] += if phrase.is_value { 1 } else { -1 });
        }
    }
    let mut kept: Vec<Column> = Vec::new();
    for (number, column) in columns.into_iter().enumerate() {
        match kept.last_mut() {
            Some(last)
                if crossed[number] >= parted[number].max(1)
                    || (parted[number] == 0 && values[number].min(values[number - 1]) <= 0) =>
            {
                last.right = column.right
            }
            Some(last) => {
                let edge = clearest(lines, last.right, column.left);
                kept.push(Column { edge, ..column });
            }
            None => kept.push(column),
        }
    }
    kept.extend(kept.is_empty().then(|| {
        Column::around(
            lines
                .iter()
                .flat_map(|(_, phrases)| phrases)
                .map(|phrase| phrase.bounds)
                .reduce(Rect::union)
                .unwrap_or_default(),
        )
    }));
    kept
}

/// Numbers with one space between them are one value, such as a telephone's, if the header has too few words to name each.
fn join_groups_of_digits(
    columns: Vec<Column>,
    lines: &[(&Line, Vec<&Phrase>)],
    first_row: usize,
) -> Vec<Column> {
    let (header, body) = lines.split_at(first_row);
    let mut is_tight = vec![None; columns.len() + 1];
    for [a, b] in body.iter().flat_map(|(_, phrases)| phrases.array_windows()) {
        let is_near = a.is_value
            && b.is_value
            && b.bounds.left - a.bounds.right < PHRASE_GAP * b.bounds.height();
        *is_tight[reached(&columns, b.bounds).start].get_or_insert(true) &= is_near;
    }
    let numbers: Vec<usize> = (0..columns.len()).collect();
    let runs = numbers.chunk_by(|_, &next| is_tight[next] == Some(true));
    runs.flat_map(|numbers| {
        let run = &columns[numbers[0]..][..numbers.len()];
        let whole = Column { right: run[run.len() - 1].right, ..run[0] };
        let words = header.iter().flat_map(|(_, phrases)| phrases).flat_map(|name| &name.words);
        let names = words.filter(|word| !reached(&[whole], word.bounds).is_empty());
        if run.len() > 1 && (1..run.len()).contains(&names.count()) {
            vec![whole]
        } else {
            run.to_vec()
        }
    })
    .collect()
}

/// The place in a gutter that the fewest words of the first lines cover, and of those the most open.
fn clearest(lines: &[(&Line, Vec<&Phrase>)], left: f32, right: f32) -> f32 {
    const STEPS: usize = 24;
    let words = lines
        .iter()
        .take(12)
        .flat_map(|(_, phrases)| phrases)
        .filter(|phrase| phrase.bounds.right > left && phrase.bounds.left < right);
    let place = |step: usize| left + (right - left) * (step as f32 + 0.5) / STEPS as f32;
    let mut covers = [0; STEPS];
    for phrase in words {
        let is_over = |at: Rect, x| usize::from(at.left < x && x < at.right);
        (0..STEPS).for_each(|step| {
            covers[step] += is_over(phrase.bounds, place(step))
                + 2 * phrase
                    .words
                    .iter()
                    .map(|word| is_over(word.bounds, place(step)))
                    .sum::<usize>()
        });
    }
    let steps: Vec<usize> = (0..STEPS).collect();
    let best = steps
        .chunk_by(|&a, &b| covers[a] == covers[b])
        .min_by_key(|run| (covers[run[0]], STEPS - run.len()))
        .unwrap_or(&[0]);
    place(best[0]).midpoint(place(best[best.len() - 1]))
}
