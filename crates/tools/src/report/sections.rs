//! The parts of the page that come straight from the summary.

use maud::{Markup, html};
use siftload::{Change, LoadSummary, LookupSummary, Sample, StepSummary, Summary};

use super::chart::{bar, chart, value};
use crate::Count;

const LISTED: usize = 50;
const SAMPLE_CELLS: usize = 12;

pub(super) fn totals(summary: &Summary) -> Markup {
    let totals = [
        (summary.read, "records read"),
        (summary.kept, "kept"),
        (summary.filtered, "filtered"),
        (summary.rejected, "rejected"),
        (summary.matches.iter().map(|step| step.counts.unmatched).sum(), "values unmatched"),
        (
            summary.dimensions.iter().map(|dimension| dimension.new_values as u64).sum(),
            "new values",
        ),
    ];
    html! { ul.totals { @for (count, what) in totals { li { b { (Count(count)) } (what) } } } }
}

pub(super) fn steps(steps: &[StepSummary]) -> Markup {
    let read = steps.first().map_or(0, |source| source.reached);
    let unless_none = |count| html! { td.number { @if count > 0 { (Count(count)) } } };
    html! {
        section {
            h2 { "Records through each step" }
            table {
                tr {
                    th.number { "Line" } th { "Step" } th.wide {}
                    @for name in ["In", "Filtered", "Rejected", "Out"] { th.number { (name) } }
                }
                @for step in steps {
                    @let rejected = step.rejected + step.refused;
                    @let out = step.reached.saturating_sub(step.filtered + rejected);
                    tr {
                        td.number.quiet { @if let Some(line) = step.line { (line) } }
                        td { code { (step.step) } }
                        td { (bar(&[(out, "out", "good"), (step.filtered, "filtered", "plain"), (rejected, "rejected", "bad")], read)) }
                        td.number { (Count(step.reached)) }
                        (unless_none(step.filtered))
                        (unless_none(rejected))
                        td.number { (Count(out)) }
                    }
                }
            }
        }
    }
}

pub(super) fn lookups(lookups: &[LookupSummary]) -> Markup {
    html! {
        @for lookup in lookups.iter().filter(|lookup| lookup.unmatched > 0) {
            section {
                h2 { "Lookup in " bdi { (lookup.from) } " " span.quiet { "by " (lookup.on) } }
                (chart(&[(lookup.values - lookup.unmatched, "found", "good"), (lookup.unmatched, "not found", "warn")]))
                p { "The first that were not: " @for key in &lookup.examples { (value(key)) " " } }
            }
        }
    }
}

pub(super) fn rejects(summary: &Summary, is_published: bool) -> Markup {
    html! {
        @if !summary.reject_reasons.is_empty() {
            section {
                h2 {
                    "Rejects" @if !summary.is_all_read { " until the run stopped" }
                    @if let Some(to) = summary.rejects_to.as_ref().filter(|_| is_published) { " " span.quiet { "all in " (to) } }
                }
                @for reason in &summary.reject_reasons {
                    h3 {
                        (Count(reason.count)) " × "
                        @if let Some(field) = &reason.field { (value(field)) " " }
                        span.cause { (reason.reason) }
                    }
                    table.even {
                        tr { th { "Where" } th { "Value" } th.wide { "As it was read" } }
                        @for example in &reason.examples {
                            tr {
                                td.place { (example.location) }
                                td { @if let Some(text) = &example.value { (value(text)) } }
                                td { @if !example.raw.is_empty() { (value(&example.raw)) } }
                            }
                        }
                    }
                }
            }
        }
    }
}

pub(super) fn tables(loads: &[LoadSummary]) -> Markup {
    html! {
        @for LoadSummary { to, mode, report, .. } in loads {
            @let counts = report.counts;
            section {
                h2 { "Table " bdi { (to) } " " span.quiet { (mode.name()) ", " (Count(counts.rows)) " rows in" } }
                (chart(&[
                    (counts.inserted, "inserted", "good"),
                    (counts.updated, "updated", "new"),
                    (counts.unchanged, "unchanged", "plain"),
                    (counts.duplicates, "repeating a key", "faint"),
                    (counts.deleted - counts.removed, "deleted", "warn"),
                    (counts.rejected, "refused", "bad"),
                ]))
                @if counts.removed > 0 { p { "Earlier rows that were removed: " b { (Count(counts.removed)) } } }
                @if counts.stale > 0 { p { "Rows older than the stored one: " b { (Count(counts.stale)) } } }
                @if counts.withheld > 0 { p { "Rows that came late, or whose parent was not loaded: " b { (Count(counts.withheld)) } } }
                @if !report.samples.is_empty() {
                    h3 { "The first changes" }
                    table { @for change in &report.samples { (sample(change)) } }
                }
            }
        }
    }
}

fn sample(Sample { change, cells }: &Sample) -> Markup {
    let shown = |cell: &Option<String>| {
        cell.as_deref().map_or_else(|| html! { span.quiet { "null" } }, value)
    };
    html! {
        tr {
            td.quiet { (["insert", "update", "delete"][*change as usize]) }
            td {
                @for cell in cells.iter().take(SAMPLE_CELLS) {
                    span.cell {
                        bdi.quiet { (cell.column) } " "
                        @if *change == Change::Update && cell.old != cell.new { (shown(&cell.old)) " → " }
                        (shown(if *change == Change::Delete { &cell.old } else { &cell.new }))
                    }
                    " "
                }
                @if cells.len() > SAMPLE_CELLS { "…" }
            }
        }
    }
}

pub(super) fn list(title: &str, items: &[String]) -> Markup {
    html! {
        @if !items.is_empty() {
            section {
                h2 { (title) }
                ul {
                    @for item in items.iter().take(LISTED) { li { (item) } }
                    @if items.len() > LISTED { li.quiet { "… and " (Count((items.len() - LISTED) as u64)) " more" } }
                }
            }
        }
    }
}
