//! The level and upright lines of a page.

use crate::{Fill, Rect};

/// Lines this close are one, and those that come this close meet.
pub(crate) const SLACK: f32 = 2.5;
/// A fill that is no thicker is a rule.
const THIN: f32 = 3.5;
/// Each edge of a fill is compared with all other fills, so past this many they are passed over.
const MAX_FILLS: usize = 2_000;
const PAPER: [u8; 3] = [255; 3];

/// A line at some height from left to right, or at some distance from the left from top to bottom.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Rule {
    pub at: f32,
    pub from: f32,
    pub to: f32,
}

impl Rule {
    pub fn covers(&self, place: f32) -> bool {
        self.from <= place && place <= self.to
    }

    pub fn meets(&self, other: &Self) -> bool {
        let reaches = |a: &Self, b: &Self| a.from - SLACK <= b.at && b.at <= a.to + SLACK;
        reaches(self, other) && reaches(other, self)
    }
}

/// Each kind is in the order of `at`.
#[derive(Debug, Default)]
pub(crate) struct Rules {
    pub level: Vec<Rule>,
    pub upright: Vec<Rule>,
}

fn differ(a: [u8; 3], b: [u8; 3]) -> bool {
    a.iter().zip(b).any(|(a, b)| a.abs_diff(b) > 6)
}

impl Rules {
    pub fn new(strokes: impl Iterator<Item = Rect>, fills: &[Fill]) -> Self {
        let is_thin = |fill: &Fill| fill.bounds.width().min(fill.bounds.height()) <= THIN;
        let (thin, mut areas): (Vec<Fill>, Vec<Fill>) =
            fills.iter().filter(|fill| fill.bounds.is_sound()).partition(|fill| is_thin(fill));
        areas.truncate(if areas.len() > MAX_FILLS || thin.len() > 10 * MAX_FILLS {
            0
        } else {
            MAX_FILLS
        });
        let colour = |x, y| {
            areas.iter().rfind(|fill| fill.bounds.holds(x, y)).map_or(PAPER, |fill| fill.colour)
        };
        // An edge shows only where the colours beside it differ. Shading is often drawn line by line.
        let edges = areas.iter().flat_map(|&Fill { bounds, .. }| {
            let (x, y) = (bounds.centre(), bounds.middle());
            let level = [bounds.top, bounds.bottom]
                .into_iter()
                .filter(move |&at| differ(colour(x, at - 0.4), colour(x, at + 0.4)));
            let upright = [bounds.left, bounds.right]
                .into_iter()
                .filter(move |&at| differ(colour(at - 0.4, y), colour(at + 0.4, y)));
            level
                .map(move |at| Rect { top: at, bottom: at, ..bounds })
                .chain(upright.map(move |at| Rect { left: at, right: at, ..bounds }))
        });
        let shows = |fill: &&Fill| {
            let (x, y) = (fill.bounds.centre(), fill.bounds.middle());
            let step =
                if fill.bounds.width() > fill.bounds.height() { (0.0, THIN) } else { (THIN, 0.0) };
            [-1.0, 1.0]
                .iter()
                .all(|side| differ(fill.colour, colour(x + side * step.0, y + side * step.1)))
        };
        let mut rules = Self::default();
        for line in strokes
            .filter(|line| line.is_sound())
            .chain(thin.iter().filter(shows).map(|fill| fill.bounds))
            .chain(edges)
        {
            if line.width() >= line.height() {
                rules.level.push(Rule { at: line.middle(), from: line.left, to: line.right });
            } else {
                rules.upright.push(Rule { at: line.centre(), from: line.top, to: line.bottom });
            }
        }
        Self { level: joined(rules.level), upright: joined(rules.upright) }
    }

    /// Those that reach into some bounds.
    pub fn within(&self, bounds: Rect) -> Self {
        let some = |rules: &[Rule], (first, last): (f32, f32), (from, to): (f32, f32)| {
            between(rules, first - SLACK, last + SLACK)
                .iter()
                .filter(|rule| rule.to > from && rule.from < to)
                .copied()
                .collect()
        };
        let (across, down) = ((bounds.left, bounds.right), (bounds.top, bounds.bottom));
        Self { level: some(&self.level, down, across), upright: some(&self.upright, across, down) }
    }
}

/// The rules that stand between two places.
pub(crate) fn between(rules: &[Rule], first: f32, last: f32) -> &[Rule] {
    let rest = &rules[rules.partition_point(|rule| rule.at < first)..];
    &rest[..rest.partition_point(|rule| rule.at <= last)]
}

/// Joins the pieces of each line, and the two strokes of a double one.
fn joined(mut pieces: Vec<Rule>) -> Vec<Rule> {
    pieces.sort_by(|a, b| a.at.total_cmp(&b.at));
    let (mut rules, mut rest) = (Vec::<Rule>::new(), &mut pieces[..]);
    while let Some(&Rule { at, .. }) = rest.first() {
        let count = rest.partition_point(|piece| piece.at <= at + SLACK);
        let (level, start) = (rest.split_off_mut(..count).unwrap_or_default(), rules.len());
        level.sort_by(|a, b| a.from.total_cmp(&b.from));
        for piece in level {
            match rules[start..].last_mut() {
                Some(last) if piece.from <= last.to + SLACK => last.to = last.to.max(piece.to),
                _ => rules.push(*piece),
            }
        }
    }
    rules.retain(|rule| rule.to - rule.from > 2.0 * SLACK);
    rules.sort_by(|a, b| a.at.total_cmp(&b.at));
    rules
}
