//! `run`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use siftload::cluster::Cluster;
use siftload::{Diagnostics, Pipeline, Settings, Summary};
use siftload_core::timing;
use siftload_tools::{Reported, ToolError};

use crate::console::Console;
use crate::options::PipelineArgs;
use crate::{interrupt, json, summary};

#[derive(clap::Args)]
pub struct RunArgs {
    #[command(flatten)]
    pipeline: PipelineArgs,
    /// Count and sample the changes, and write no table
    #[arg(long)]
    dry_run: bool,
    /// Write an account of the run as one HTML page, even if it fails
    #[arg(long, value_name = "FILE.html", value_parser = report_path)]
    report: Option<PathBuf>,
    /// Also print the summary as one JSON object on standard output, even if the run fails
    #[arg(long)]
    json: bool,
    /// Show the CPU time of each stage, and the share that more cores could not speed up
    #[arg(long)]
    timings: bool,
    /// The memory for the changes of keyed loads; more are spilled to TMPDIR
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = memory_size)]
    memory: usize,
    /// Read every file, although the pipeline has skip-loaded
    #[arg(long)]
    reload: bool,
    /// With --reload, let the files that are there decide, although later ones have gone
    #[arg(long, requires = "reload")]
    force: bool,
    /// Replace a table even if the state that gave it its ids is lost
    #[arg(long)]
    new_ids: bool,
}

impl RunArgs {
    pub fn execute(
        self,
        console: &Arc<Console>,
        cluster: Option<Arc<dyn Cluster>>,
    ) -> Result<(), ToolError> {
        let Self { pipeline, dry_run, memory, reload, force, new_ids, .. } = self;
        let settings = Settings {
            dry_run,
            memory,
            reload,
            force,
            new_ids,
            cluster,
            ..pipeline.common.settings(console)
        };
        if self.timings {
            timing::start();
        }
        let _timer = timing::in_order("open");
        let (start, open) = (Instant::now(), || {
            let opened = Pipeline::open(&pipeline.path, settings);
            interrupt::defer();
            if self.json && opened.as_ref().is_ok_and(Pipeline::writes_standard_output) {
                let mut wrong = Diagnostics::new(pipeline.path.display().to_string(), "");
                wrong
                    .error(None, r#"--json and to="-" would both write to standard output"#)
                    .help("use --report");
                return Err(siftload::Error::Pipeline(wrong.into()));
            }
            opened
        });
        let reported = match &self.report {
            Some(page) => {
                siftload_tools::run_reported(&pipeline.path.to_string_lossy(), open, page)
            }
            None => {
                let counted = open().and_then(Pipeline::run_counted);
                let (summary, run) =
                    counted.unwrap_or_else(|error| (Summary::default(), Err(error)));
                Ok(Reported { summary, run, page: Ok(()) })
            }
        };
        console.end_progress();
        let of_run =
            reported.as_ref().ok().and_then(|reported| reported.run.as_ref().err()).map(Into::into);
        let (summary, is_done, outcome) = match reported {
            Ok(Reported { summary, run: Ok(()), page }) => {
                console.say(&summary::render(&summary, start.elapsed()));
                (summary, true, page)
            }
            Ok(Reported { summary, run: Err(error), page }) => {
                page.unwrap_or_else(|error| console.failure(&error));
                (summary, false, Err(error.into()))
            }
            Err(error) => (Summary::default(), false, Err(error)),
        };
        if self.timings {
            console.say(&summary::timings(&timing::stages()));
        }
        let failure = of_run.or_else(|| outcome.as_ref().err().map(json::failure_of_page));
        let printed = if self.json { json::print(&summary, is_done, failure) } else { Ok(()) };
        outcome.and(printed)
    }
}

/// Reads the name of a report.
///
/// # Errors
///
/// Fails unless it is that of a page, since a slip must not put one in the place of a feed or a table.
pub fn report_path(text: &str) -> Result<PathBuf, &'static str> {
    let is_page = [".html", ".htm"].iter().any(|ending| text.to_lowercase().ends_with(ending));
    if is_page { Ok(text.into()) } else { Err("its name must end in .html") }
}

/// Reads a size such as `512MiB`.
///
/// # Errors
///
/// Fails if it has no unit.
pub fn memory_size(text: &str) -> Result<usize, &'static str> {
    // A bare number is more likely meant as megabytes than as bytes.
    let size =
        text.parse::<bytesize::ByteSize>().ok().filter(|_| text.ends_with(char::is_alphabetic));
    size.map(|size| size.0.try_into().unwrap_or(usize::MAX))
        .ok_or("write it with its unit, as in 512MiB or 2GB")
}
