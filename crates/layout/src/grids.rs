//! The regions that rules divide into cells.

use crate::Rect;
use crate::columns::Columns;
use crate::lines::Line;
use crate::page::Content;
use crate::regions::{Region, grow};
use crate::rules::{Rule, SLACK, between};

/// Returns them, and the lines of the words that are left.
pub(crate) fn find<'a>(content: &'a Content) -> (Vec<Region<'a>>, Vec<Line<'a>>) {
    let (mut is_free, mut regions) = (vec![true; content.words.len()], Vec::new());
    let mut grids = networks(content);
    // One that lies within another, such as a frame, goes first.
    grids.sort_by(|a, b| (a.0.width() * a.0.height()).total_cmp(&(b.0.width() * b.0.height())));
    let mut cores = Vec::new();
    for (bounds, uprights) in grids {
        let inner: Vec<Rule> =
            between(&uprights, bounds.left + 2.0 * SLACK, bounds.right - 2.0 * SLACK).into();
        let is_in =
            |number: usize, at: Rect| is_free[number] && bounds.holds(at.centre(), at.middle());
        let lines = if inner.is_empty() {
            Vec::new()
        } else {
            content.lines(|number, word| is_in(number, word.bounds))
        };
        let Some(region) = trimmed(lines, &inner, bounds, content) else { continue };
        let taken = region.bounds;
        (0..).zip(&content.words).for_each(|(number, word)| {
            is_free[number] &= !taken.holds(word.bounds.centre(), word.bounds.middle())
        });
        cores.push(region);
    }
    cores.sort_by(|a, b| a.bounds.top.total_cmp(&b.bounds.top));
    // A ruled header, or one stripe, may be only a part of its table.
    let is_part = |region: &Region| {
        region.lines.iter().filter(|line| line.is_parted()).count() < 2
            || between(
                &content.rules.level,
                region.bounds.top + 2.0 * SLACK,
                region.bounds.bottom - 2.0 * SLACK,
            )
            .is_empty()
                && region.lines.len() < 4
    };
    for part in cores.extract_if(.., |region| is_part(region)) {
        (0..).zip(&content.words).for_each(|(number, word)| {
            is_free[number] |= part.bounds.holds(word.bounds.centre(), word.bounds.middle())
        });
    }
    for mut region in cores {
        let bounds = region.bounds;
        let is_near = |number: usize, at: Rect| is_free[number] && at.shared_width(bounds) > 0.0;
        let (above, below): (Vec<_>, Vec<_>) = content
            .lines(|number, word| is_near(number, word.bounds))
            .into_iter()
            .partition(|line| line.middle < bounds.top);
        let columns = Columns::of(&region.lines, &content.rules.within(bounds), bounds);
        let fits = |line: &Line, next: Option<&Line>| {
            next.is_some_and(|next| line.gap(next) < 1.2) && columns.is_well_filled(line)
        };
        let seed = above.len()..above.len() + region.lines.len();
        let goes = (
            above.last().is_some_and(|line| fits(line, region.lines.first())),
            below.first().is_some_and(|line| fits(line, region.lines.last())),
        );
        if goes != (false, false) {
            let all = [above, region.lines, below].concat();
            let grown = grow(&all, seed.clone(), &columns, content);
            region.lines = all[if goes.0 { grown.start } else { seed.start }..if goes.1 {
                grown.end
            } else {
                seed.end
            }]
                .into();
            region.bounds = region.lines.iter().fold(bounds, |all, line| all.union(line.bounds));
            (0..).zip(&content.words).for_each(|(number, word)| {
                is_free[number] &= !region.bounds.holds(word.bounds.centre(), word.bounds.middle())
            });
        }
        regions.push(region);
    }
    (regions, content.lines(|number, _| is_free[number]))
}

/// The bounds of each set of rules that meet, with its upright ones.
fn networks(content: &Content) -> Vec<(Rect, Vec<Rule>)> {
    let (level, upright) = (&content.rules.level, &content.rules.upright);
    let (mut is_level_seen, mut is_upright_seen, mut found) =
        (vec![false; level.len()], vec![false; upright.len()], Vec::new());
    let crossing = |rule: &Rule, others: &[Rule], is_seen: &mut [bool]| {
        let first = others.partition_point(|other| other.at < rule.from - SLACK);
        let near = (first..others.len()).take_while(|&other| others[other].at <= rule.to + SLACK);
        near.filter(|&other| {
            rule.meets(&others[other]) && !std::mem::replace(&mut is_seen[other], true)
        })
        .map(|other| others[other])
        .collect::<Vec<_>>()
    };
    for (number, &first) in level.iter().enumerate() {
        if std::mem::replace(&mut is_level_seen[number], true) {
            continue;
        }
        let (mut open, mut uprights) = (vec![first], Vec::new());
        let mut bounds =
            Rect { left: first.from, right: first.to, top: first.at, bottom: first.at };
        while let Some(rule) = open.pop() {
            bounds = bounds.union(Rect {
                left: rule.from,
                right: rule.to,
                top: rule.at,
                bottom: rule.at,
            });
            for other in crossing(&rule, upright, &mut is_upright_seen) {
                bounds = bounds.union(Rect {
                    left: other.at,
                    right: other.at,
                    top: other.from,
                    bottom: other.to,
                });
                open.extend(crossing(&other, level, &mut is_level_seen));
                uprights.push(other);
            }
        }
        uprights.sort_by(|a: &Rule, b| a.at.total_cmp(&b.at));
        found.extend((!uprights.is_empty()).then_some((bounds, uprights)));
    }
    found
}

/// Leaves out a title and notes that share the table's frame. It is `None` for a chart or a diagram.
fn trimmed<'a>(
    mut lines: Vec<Line<'a>>,
    inner: &[Rule],
    mut bounds: Rect,
    content: &Content,
) -> Option<Region<'a>> {
    let text = lines.iter().map(|line| line.bounds).reduce(Rect::union)?;
    let inner = between(inner, text.left, text.right);
    let is_divided = |line: &Line| inner.iter().any(|rule| rule.covers(line.middle));
    let (first, last) = (lines.iter().position(is_divided)?, lines.iter().rposition(is_divided)?);
    let count = |lines: &[Line]| {
        lines
            .iter()
            .filter(|line| line.phrases.len() > 2 || line.has_data() && !line.phrases[1].is_wordy())
            .count()
    };
    let level = content.rules.within(bounds).level;
    if last + 1 < lines.len() && count(&lines[last + 1..]) == 0 {
        bounds.bottom = between(&level, lines[last].middle, lines[last + 1].middle)
            .first()
            .map_or(lines[last].bounds.bottom, |rule| rule.at);
        lines.truncate(last + 1);
    }
    if first > 0 && count(&lines[..first]) == 0 {
        bounds.top = between(&level, lines[first - 1].middle, lines[first].middle)
            .last()
            .map_or(lines[first].bounds.top, |rule| rule.at);
        lines.drain(..first);
    }
    let region = Region { lines, bounds, is_ruled: true };
    (!region.is_figure(content)).then_some(region)
}
