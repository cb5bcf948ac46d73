//! Running text that stands beside other text.

use crate::Rect;
use crate::lines::Line;
use crate::page::Content;
use crate::rules::between;
use crate::words::{is_caption, runs_on};

/// The open paragraphs that a phrase is held against.
const OPEN: usize = 12;

/// Some phrases, one below the other, each as its line and its place in that.
struct Paragraph {
    phrases: Vec<(usize, usize)>,
    bounds: Rect,
    last: Rect,
}

/// Leaves out each paragraph that has lines of its own beside it, as in a page of two columns. That
/// of a wrapped cell has values beside one line only, or a rule over it that its neighbours share.
pub(crate) fn without_prose<'a>(lines: &[Line<'a>], content: &Content) -> Vec<Line<'a>> {
    let mut paragraphs: Vec<Paragraph> = Vec::new();
    for (number, line) in lines.iter().enumerate() {
        for (place, phrase) in line.phrases.iter().enumerate() {
            let at = phrase.bounds;
            let goes_on = |open: &&mut Paragraph| {
                let (size, last) = (at.height(), open.last);
                (0.5 * size..2.1 * size).contains(&(at.middle() - last.middle()))
                    && (at.left - last.left).abs() < 3.0 * size
                    && (phrase.is_wordy() || runs_on(&phrase.text))
                    && at.right < open.bounds.right + 0.3 * open.bounds.width()
            };
            if let Some(open) = paragraphs.iter_mut().rev().take(OPEN).find(goes_on) {
                (open.bounds, open.last) = (open.bounds.union(at), at);
                open.phrases.push((number, place));
            } else if phrase.is_wordy() && !is_caption(&phrase.text) {
                paragraphs.push(Paragraph { phrases: vec![(number, place)], bounds: at, last: at });
            }
        }
    }
    let mut is_prose: Vec<Vec<bool>> =
        lines.iter().map(|line| vec![false; line.phrases.len()]).collect();
    for Paragraph { phrases, bounds, .. } in
        paragraphs.into_iter().filter(|paragraph| paragraph.phrases.len() > 2)
    {
        let own = || phrases.iter().map(|&(line, place)| &lines[line].phrases[place]);
        let is_flowing = own().filter(|phrase| runs_on(&phrase.text)).count() * 2 >= phrases.len()
            && own().filter(|phrase| phrase.bounds.width() > 0.8 * bounds.width()).count() * 2
                > phrases.len();
        let around = &lines[phrases[0].0..=phrases[phrases.len() - 1].0];
        let beside = |line: &Line| {
            line.phrases
                .iter()
                .map(|phrase| phrase.bounds)
                .find(|other| other.shared_width(bounds) < 0.0)
        };
        let neighbours: Vec<Rect> = around.iter().filter_map(beside).collect();
        let near =
            between(&content.rules.level, bounds.top - 2.0 * around[0].size, bounds.top + 2.0);
        let is_cell = neighbours.first().is_some_and(|other| {
            near.iter().any(|rule| rule.covers(bounds.centre()) && rule.covers(other.centre()))
        }) && phrases.len() < 9;
        // Wrapped cells, one below the other, each start a sentence and have one line of values.
        let starts = own().filter(|phrase| !runs_on(&phrase.text)).count();
        let are_cells = neighbours.len() <= starts
            && around.iter().filter(|line| line.has_data()).count() * 2 > neighbours.len();
        if is_flowing && neighbours.len() > 2 && !is_cell && !are_cells {
            phrases.iter().for_each(|&(line, place)| is_prose[line][place] = true);
        }
    }
    let rest = |(line, is_prose): (&Line<'a>, Vec<bool>)| {
        line.with(
            line.phrases
                .iter()
                .zip(is_prose)
                .filter(|(_, is_prose)| !is_prose)
                .map(|(phrase, _)| phrase.clone())
                .collect(),
        )
    };
    lines.iter().zip(is_prose).filter_map(rest).collect()
}
