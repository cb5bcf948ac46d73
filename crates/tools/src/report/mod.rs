//! A run as one page, which needs no other file and runs no script.

mod chart;
mod dimensions;
mod rematch;
mod sections;

use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use maud::{DOCTYPE, Markup, PreEscaped, html};
use siftload::{Audit, Disk, Error, Pipeline, Summary};

pub use self::rematch::report_rematch;
use crate::ToolError;
use crate::draft::PendingFile;

/// Even markup that slipped through could then load and run nothing.
pub(crate) const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// How a run went, and how the writing of its page did.
pub struct Reported {
    /// The counts, as far as the run got.
    pub summary: Summary,
    /// The outcome of the run itself.
    pub run: Result<(), Error>,
    /// The outcome of writing the page.
    pub page: Result<(), ToolError>,
}

/// Runs the pipeline that `open` gives, and writes the page whether the run succeeds or not, so that
/// an older one is not taken for its account.
///
/// # Errors
///
/// Fails before the run if the page cannot be written there.
pub fn run_reported(
    name: &str,
    open: impl FnOnce() -> Result<Pipeline, Error>,
    page: &Path,
) -> Result<Reported, ToolError> {
    let (started, clock) = (SystemTime::now(), Instant::now());
    let write = |text: Markup| {
        PendingFile::begin(page, Disk::default())?.publish(|file| file.write_all(text.0.as_bytes()))
    };
    // This one stays if the run is killed. And a page that cannot be written stops the run in time.
    write(render(name, started, Duration::ZERO, None, None))?;
    let (audit, outcome) = match open().and_then(Pipeline::run_audited) {
        Ok((audit, outcome)) => (Some(audit), outcome),
        Err(error) => (None, Err(error)),
    };
    let summary = audit.as_ref().map(|audit| audit.summary.clone()).unwrap_or_default();
    let text = render(name, started, clock.elapsed(), audit, outcome.as_ref().err());
    let written = write(text);
    Ok(Reported { summary, run: outcome, page: written })
}

/// Returns the page of a run that has ended well.
pub fn report_page(name: &str, started: SystemTime, elapsed: Duration, audit: Audit) -> String {
    render(name, started, elapsed, Some(audit), None).0
}

fn render(
    name: &str,
    started: SystemTime,
    elapsed: Duration,
    audit: Option<Audit>,
    error: Option<&Error>,
) -> Markup {
    let (class, status) = match audit.as_ref().map(|audit| &audit.summary) {
        _ if error.is_some() => ("bad", "Stopped"),
        Some(summary) if summary.dry_run => ("plain", "Dry run: nothing was written"),
        Some(summary) if !summary.is_all_read => ("plain", "No new file"),
        Some(summary) if summary.rejected > 0 => ("warn", "Done, with rejects"),
        Some(_) => ("good", "Done"),
        None => ("warn", "Started, and has not ended"),
    };
    let body = html! {
        @if let Some(error) = error { pre.error { (error) } }
        @if let Some(audit) = audit { (account(audit, error.is_none())) }
    };
    page(name, (class, status), started, elapsed, body)
}

fn page(
    name: &str,
    (class, status): (&str, &str),
    started: SystemTime,
    elapsed: Duration,
    body: Markup,
) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (name) ": " (status) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                header {
                    h1 { (name) " " span.status.(class) { (status) } }
                    p.quiet {
                        (humantime::format_rfc3339_seconds(started)) " · "
                        (format!("{:.2} s", elapsed.as_secs_f64())) " · siftload " (env!("CARGO_PKG_VERSION"))
                    }
                }
                (body)
            }
        }
    }
}

/// The counts of a run that stopped halfway would only mislead.
fn account(audit: Audit, is_done: bool) -> Markup {
    let summary = audit.summary.clone();
    let is_published = is_done && !summary.dry_run;
    html! {
        @if summary.is_all_read {
            (sections::totals(&summary))
            (sections::steps(&summary.steps))
            (sections::lookups(&summary.lookups))
            (dimensions::all(audit, is_published))
        }
        (sections::rejects(&summary, is_published))
        @if is_done { (sections::tables(&summary.loads)) }
        (sections::list("Files that were loaded before", &summary.skipped_files))
        (sections::list("Files that do not count as loaded", &summary.unloaded_files))
        (sections::list("Notes", &summary.notes))
    }
}
