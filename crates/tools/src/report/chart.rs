//! Bars, numbers and users' text, as the page shows them.

use maud::{Markup, html};
use siftload_core::escape_controls;

use crate::Count;

/// A count, what it counts, and the class that gives its colour.
pub(super) type BarSegment<'a> = (u64, &'a str, &'a str);

/// The parts of `whole`, side by side.
pub(super) fn bar(shares: &[BarSegment], whole: u64) -> Markup {
    let shares = || shares.iter().filter(|share| share.0 > 0);
    let words: Vec<_> =
        shares().map(|(count, what, _)| format!("{} {what}", Count(*count))).collect();
    html! {
        div.bar role="img" aria-label=(words.join(", ")) {
            @for (&(count, _, class), title) in shares().zip(&words) {
                span.(class) title=(title) style={ "width:" (format!("{:.2}%", count as f64 * 100.0 / whole as f64)) } {}
            }
        }
    }
}

/// A whole bar, with its key below it.
pub(super) fn chart(shares: &[BarSegment]) -> Markup {
    let whole = shares.iter().map(|share| share.0).sum();
    html! {
        (bar(shares, whole))
        ul.key {
            @for &(count, what, class) in shares.iter().filter(|share| share.0 > 0) {
                li { i.(class) {} b { (Count(count)) } " " (what) " " span.quiet { (percent(count, whole)) } }
            }
        }
    }
}

/// Only none is 0%, and only all is 100%.
pub(super) fn percent(part: u64, whole: u64) -> String {
    let share = part as f64 * 100.0 / whole.max(1) as f64;
    match share {
        _ if part == 0 || part == whole => format!("{share:.0}%"),
        ..0.1 => "<0.1%".into(),
        _ => format!("{:.1}%", share.min(99.9)),
    }
}

/// Set apart from the page's own words, with its spaces kept and its direction its own.
pub(super) fn value(text: &str) -> Markup {
    const SHOWN: usize = 300;
    let end = text.char_indices().nth(SHOWN).map_or(text.len(), |(at, _)| at);
    html! { bdi.value { (escape_controls(&text[..end])) @if end < text.len() { "…" } } }
}

#[test]
fn rounding_hides_no_miss() {
    let shown = [0, 1, 5_000, 99_999, 100_000].map(|part| percent(part, 100_000));
    assert_eq!(shown, ["0%", "<0.1%", "5.0%", "99.9%", "100%"]);
}
