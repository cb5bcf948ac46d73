//! For each dimension: how its matches fared, what did not match, and what is new.

use maud::{Markup, html};
use siftload::{Audit, DimensionSummary, MatchSummary};
use siftload_dimensions::Value;
use siftload_matcher::{Matcher, Query, Suggester};

use super::chart::{chart, percent, value};
use crate::Count;
use crate::{Review, ReviewRow, reference};

const NEW_VALUES: usize = 25;

pub(super) fn all(audit: Audit, is_published: bool) -> Markup {
    let (matchers, threads) = (audit.matchers.clone(), audit.threads);
    let homes: Vec<_> = audit.matches.iter().map(|step| step.dimensions[0]).collect();
    let Review { rows, summary, .. } = Review::new(audit);
    html! {
        @for (place, (dimension, matcher)) in summary.dimensions.iter().zip(&matchers).enumerate() {
            @let steps: Vec<_> = summary.matches.iter().zip(&homes).filter(|(_, home)| **home == place).collect();
            @if !steps.is_empty() {
                section {
                    h2 { "Dimension " bdi { (dimension.name) } " " span.quiet { (Count(dimension.values as u64)) " values" } }
                    @for (step, _) in &steps { (rate(step)) }
                    (unmatched(
                        &rows.iter().filter(|row| row.subject.dimension == dimension.name).collect::<Vec<_>>(),
                        steps.iter().all(|(step, _)| step.top_is_exact),
                    ))
                    (siftload_core::flow::on_threads(threads, || new_values(dimension, matcher, is_published)))
                }
            }
        }
    }
}

fn rate(MatchSummary { field, counts, .. }: &MatchSummary) -> Markup {
    html! {
        h3 {
            (value(field)) " "
            @if counts.values == 0 { "had no values" }
            @else { (percent(counts.matched, counts.values)) " of " (Count(counts.values)) " matched" }
        }
        (chart(&[
            (counts.matched, "matched", "good"),
            (counts.similar, "similar", "warn"),
            (counts.ancestor, "given an ancestor", "warn"),
            (counts.generated, "generated", "new"),
            (counts.ambiguous, "ambiguous", "warn"),
            (counts.unmatched - counts.ambiguous - counts.ancestor, "unmatched", "bad"),
        ]))
    }
}

fn unmatched(rows: &[&ReviewRow], is_exact: bool) -> Markup {
    html! {
        @if !rows.is_empty() {
            h3 { "Most frequent values with no id of their own" }
            table {
                tr { th { "Value" } th.number { "Count" } th { "Why" } th { "Perhaps" } th { "First seen" } }
                @for row in rows {
                    tr {
                        td { (value(&row.subject.text)) @if let Some(scope) = &row.subject.scope { " for " (value(scope)) } }
                        td.number { (Count(row.count)) @if !is_exact { "+" } }
                        td { (row.subject.status.word()) }
                        td { @for (suggestion, confidence) in row.suggestions.iter().zip(&row.confidences) {
                            (value(suggestion)) " "
                            @if let Some(percent) = confidence { span.quiet { (percent) "% " } }
                        } }
                        td.place { @if let Some(example) = &row.example { (example) } }
                    }
                }
            }
            p.quiet { code { "siftload dim review" } " lists them all, in a sheet to decide on." }
        }
    }
}

/// A new value that is like another may be a slip for it.
fn new_values(summary: &DimensionSummary, matcher: &Matcher, is_published: bool) -> Markup {
    let dimension = matcher.dimension();
    let new = dimension.values().skip(summary.values - summary.new_values).take(NEW_VALUES);
    let new: Vec<Value> = new.collect();
    if new.is_empty() {
        return html! {};
    }
    let names: Vec<_> = new
        .iter()
        .map(|&value| Query { text: dimension.name(value), ..Query::default() })
        .collect();
    let similar = Suggester::new(dimension).suggest(dimension, &names, 3);
    html! {
        h3 {
            "New values: " (Count(summary.new_values as u64))
            @if summary.new_values > new.len() { ", of which these are the first" }
            @if !is_published { " " span.quiet { "(not saved)" } }
        }
        table {
            tr { th { "Value" } th.number { "Id" } th { "Is like" } }
            @for (&own, similar) in new.iter().zip(similar) {
                tr {
                    td { (value(&dimension.path(own))) }
                    td.number { (dimension.id(own)) }
                    td {
                        @for other in similar.into_iter().filter(|other| other.value != own && other.confidence >= 10).take(2) {
                            (value(&reference::label(matcher, other.value))) " "
                            span.quiet { (other.confidence) "% " }
                        }
                    }
                }
            }
        }
    }
}
