//! The summary of a run, for people.

use std::time::Duration;

use siftload::{
    Change, DimensionSummary, LoadSummary, MatchSummary, Mode, Quoted, Sample, Summary,
};
use siftload_core::timing::StageTime;
use siftload_tools::{Count, counted};

/// Lines of one kind past this many are only counted; `--json` has more.
const SHOWN: usize = 5;

pub fn render(summary: &Summary, elapsed: Duration) -> String {
    let mut lines = Vec::new();
    let mut add = |label: &str, text: String| lines.push(format!("{label:<10}{text}"));
    let shares =
        [(summary.kept, "kept"), (summary.filtered, "filtered"), (summary.rejected, "rejected")];
    add(
        "read",
        format!(
            "{} in {:.2} s{}",
            counted(summary.read, "record"),
            elapsed.as_secs_f64(),
            breakdown(&shares)
        ),
    );
    if !summary.skipped_files.is_empty() {
        let outcome =
            if summary.is_all_read { "" } else { "; there is no new one, so nothing was written" };
        add(
            "skipped",
            format!(
                "{} loaded before{outcome}",
                counted(summary.skipped_files.len() as u64, "file")
            ),
        );
    }
    for step in &summary.matches {
        add("match", describe_match(step));
        for miss in step.top_unmatched.iter().take(SHOWN) {
            let scope = miss
                .scope
                .as_ref()
                .map(|scope| format!(" for {}", Quoted(scope)))
                .unwrap_or_default();
            let more = if step.top_is_exact { "" } else { "+" };
            add(
                "",
                format!(
                    "  {}{more} × {}{scope} ({})",
                    Count(miss.count),
                    Quoted(&miss.text),
                    miss.reason
                ),
            );
        }
    }
    for lookup in summary.lookups.iter().filter(|lookup| lookup.unmatched > 0) {
        let shares = [(lookup.values - lookup.unmatched, "found"), (lookup.unmatched, "not found")];
        add(
            "lookup",
            format!(
                "{} in {}, {}{}",
                lookup.on,
                lookup.from,
                counted(lookup.values, "value"),
                breakdown(&shares)
            ),
        );
        let examples: Vec<String> =
            lookup.examples.iter().map(|key| Quoted(key).to_string()).collect();
        add("", format!("  such as {}", examples.join(", ")));
    }
    summary.dimensions.iter().flat_map(describe_dimension).for_each(|text| add("dimension", text));
    if let (Some(to), Some(first)) = (&summary.rejects_to, &summary.first_reject) {
        add("rejects", format!("{to}: {}; the first:", counted(summary.rejected, "record")));
        add("", format!("  {first}"));
    }
    for load in &summary.loads {
        add("load", describe_load(load));
        load.report
            .samples
            .iter()
            .filter(|_| summary.dry_run)
            .for_each(|sample| add("", format!("  {}", describe_sample(sample))));
    }
    first_few(summary.notes.clone()).into_iter().for_each(|note| add("note", note));
    if summary.dry_run {
        add("dry run", "nothing was written".into());
    }
    lines.join("\n")
}

fn describe_match(step: &MatchSummary) -> String {
    let counts = step.counts;
    let shares = [
        (counts.matched, "matched"),
        (counts.similar, "similar"),
        (counts.generated, "generated"),
        (counts.ancestor, "given an ancestor"),
        (counts.unmatched - counts.ambiguous - counts.ancestor, "unmatched"),
        (counts.ambiguous, "ambiguous"),
    ];
    format!(
        "{} to {}, {}{}",
        step.field,
        step.dimension,
        counted(counts.values, "value"),
        breakdown(&shares)
    )
}

fn describe_load(load: &LoadSummary) -> String {
    let counts = load.report.counts;
    // A table that others refer to gets only the difference.
    let replaces =
        load.mode == Mode::Replace && counts.updated + counts.unchanged == counts.withheld;
    let shares = [
        (if replaces && counts.rejected == 0 { 0 } else { counts.inserted }, "inserted"),
        (counts.updated, "updated"),
        (counts.unchanged, "unchanged"),
        (counts.deleted - counts.removed, "deleted"),
        (counts.duplicates, "repeating a key"),
        (counts.rejected, "rejected"),
    ];
    let mut text = format!("{}: {}{}", load.to, counted(counts.rows, "row"), breakdown(&shares));
    if counts.stale > 0 {
        text += &format!("; {} older than the stored row", Count(counts.stale));
    }
    if counts.withheld > 0 {
        text += &format!("; {} withheld", Count(counts.withheld));
    }
    if counts.guarded > 0 {
        text += &format!("; {} given an apostrophe", counted(counts.guarded, "formula"));
    }
    if counts.removed > 0 && replaces {
        text += &format!(", in place of {}", Count(counts.removed));
    } else if counts.removed > 0 {
        text += &format!("; {} deleted", counted(counts.removed, "other row"));
    }
    text
}

fn describe_sample(sample: &Sample) -> String {
    const CELLS: usize = 8;
    let shown = |value: &Option<String>| {
        value.as_ref().map_or("null".into(), |text| Quoted(text).to_string())
    };
    let cells = sample.cells.iter().take(CELLS).map(|cell| {
        let value = match sample.change {
            Change::Update if cell.old != cell.new => {
                format!("{} → {}", shown(&cell.old), shown(&cell.new))
            }
            Change::Delete => shown(&cell.old),
            _ => shown(&cell.new),
        };
        format!("{} {value}", cell.column.escape_debug())
    });
    let cells: Vec<String> =
        cells.chain((sample.cells.len() > CELLS).then(|| "…".into())).collect();
    format!("{} {}", ["+", "~", "-"][sample.change as usize], cells.join(", "))
}

fn describe_dimension(dimension: &DimensionSummary) -> Vec<String> {
    let name = &dimension.name;
    let grown = format!(
        "{name} has {}, {} of them new",
        counted(dimension.values as u64, "value"),
        Count(dimension.new_values as u64)
    );
    let replaced = dimension.replaced.iter().map(|replaced| {
        format!(
            "{name}: {} is now declared, and gets the id {} in place of {}",
            Quoted(&replaced.value),
            replaced.new_id,
            replaced.old_id
        )
    });
    (dimension.new_values > 0)
        .then_some(grown)
        .into_iter()
        .chain(first_few(replaced.collect()))
        .collect()
}

pub fn timings(stages: &[StageTime]) -> String {
    let line = |name: &str, total: Duration, in_order: Duration| {
        format!("{name:<10}{:>9.3} s{:>9.3} s\n", total.as_secs_f64(), in_order.as_secs_f64())
    };
    let lines: String =
        stages.iter().map(|stage| line(stage.name, stage.total, stage.in_order)).collect();
    let (total, in_order) = (
        stages.iter().map(|stage| stage.total).sum(),
        stages.iter().map(|stage| stage.in_order).sum(),
    );
    let share =
        100.0 * Duration::div_duration_f64(in_order, Duration::max(total, Duration::from_nanos(1)));
    format!(
        "\nstage        CPU time   in order\n{lines}{}{share:.1}% of the CPU time ran in order",
        line("all", total, in_order)
    )
}

fn first_few(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > SHOWN + 1 {
        let more = lines.split_off(SHOWN).len();
        lines.push(format!("… and {more} more, which --json lists"));
    }
    lines
}

/// The shares that are not zero.
pub fn breakdown(shares: &[(u64, &str)]) -> String {
    let parts: Vec<_> = shares
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("{} {what}", Count(*count)))
        .collect();
    if parts.is_empty() { String::new() } else { format!(": {}", parts.join(", ")) }
}
