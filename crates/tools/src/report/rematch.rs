//! What matching the stored rows again does, as a page.

use std::path::Path;
use std::time::{Instant, SystemTime};

use maud::{Markup, html};
use siftload::{Disk, Error, Rematch};

use super::chart::value;
use super::{page, sections};
use crate::draft::PendingFile;
use crate::{Count, ToolError};

const MOVES: usize = 1000;

/// Calls `rematch`, and writes the page whether that succeeds or not.
///
/// # Errors
///
/// Fails if it does, or if the page cannot be written.
pub fn report_rematch(
    name: &str,
    rematch: impl FnOnce() -> Result<Rematch, Error>,
    path: &Path,
) -> Result<Rematch, ToolError> {
    let (started, clock, draft) =
        (SystemTime::now(), Instant::now(), PendingFile::begin(path, Disk::default())?);
    let outcome = rematch();
    let (status, body) = match &outcome {
        Ok(done) if done.dry_run => (("plain", "Dry run: nothing was written"), account(done)),
        Ok(done) => (("good", "Matched again"), account(done)),
        Err(error) => (("bad", "Stopped"), html! { pre.error { (error) } }),
    };
    let written = draft.publish(|file| {
        file.write_all(page(name, status, started, clock.elapsed(), body).0.as_bytes())
    });
    let done = outcome?;
    written.map(|()| done)
}

fn account(rematch: &Rematch) -> Markup {
    let cell =
        |text: &Option<String>| text.as_deref().map_or(html! { span.quiet { "null" } }, value);
    html! {
        @for table in &rematch.tables {
            section {
                h2 { bdi { (table.to) } " " span.quiet { (Count(table.changed)) " of " (Count(table.rows)) " rows change" } }
                @if !table.moves.is_empty() {
                    table {
                        tr { th { "Column" } th { "Old" } th { "New" } th.number { "Rows" } }
                        @for one in table.moves.iter().take(MOVES) {
                            tr { td { (value(&one.column)) } td { (cell(&one.old)) } td { (cell(&one.new)) } td.number { (Count(one.rows)) } }
                        }
                    }
                }
                @if table.moves.len() > MOVES { p.quiet { "These are the most frequent. " code { "--json" } " lists them all." } }
            }
        }
        (sections::list("Notes", &rematch.notes))
    }
}
