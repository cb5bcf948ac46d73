//! `run`, `check` and `rematch`.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use pyo3::prelude::*;
use siftload::Disk;
use siftload::{Audit, Pipeline, Summary};
use siftload_core::flow::lock;
use siftload_matcher::Matcher;
use siftload_tools::Reported;

use crate::dimension::Values;
use crate::errors::{Result, Stop, guarded};
use crate::outputs::{Collector, Table};
use crate::request::Request;

/// The name of the `<load output>` whose rows a [`Run`] keeps.
const OUTPUT: &str = "python";

/// A run that has ended well.
#[pyclass(frozen, module = "siftload._native")]
pub struct Run {
    /// As JSON.
    #[pyo3(get)]
    summary: String,
    matchers: Vec<Arc<Matcher>>,
    output: Arc<Collector>,
    /// What the report is made from, until somebody looks at it.
    account: Mutex<Option<(String, SystemTime, Duration, Audit)>>,
    page: OnceLock<String>,
}

#[pymethods]
impl Run {
    fn page(&self, py: Python) -> Result<&str> {
        let render = || match lock(&self.account).take() {
            Some((name, started, elapsed, audit)) => {
                siftload_tools::report_page(&name, started, elapsed, audit)
            }
            None => String::new(),
        };
        py.detach(|| guarded(|| Ok(self.page.get_or_init(render).as_str())))
    }

    fn dimension(&self) -> Result<Values> {
        self.matchers
            .first()
            .cloned()
            .map(Values::new)
            .ok_or_else(|| Stop::usage("there is no dimension"))
    }

    fn output(&self) -> Table {
        self.output.take()
    }
}

fn checked(report: Option<PathBuf>) -> Result<Option<PathBuf>> {
    let checked =
        report.map(|page| siftload_cli::report_path(&page.to_string_lossy()).map(|_| page));
    checked.transpose().map_err(|reason| Stop::usage(format!("report: {reason}")))
}

fn ended(summary: &Summary, outcome: Result<(), impl Into<Stop>>) -> Result<String> {
    outcome.map_err(|error| error.into().after(summary.clone()))?;
    Ok(serde_json::json!(summary).to_string())
}

#[pyfunction]
pub fn run(request: Request, report: Option<PathBuf>) -> PyResult<Run> {
    request.run(|document, settings| {
        let (output, name) = (Arc::new(Collector::default()), document.path.display().to_string());
        let (settings, started, clock) =
            (settings.output(OUTPUT, output.clone()), SystemTime::now(), Instant::now());
        let Some(path) = checked(report)? else {
            let (audit, outcome) =
                document.open(settings).and_then(Pipeline::run_with_dimensions)?;
            let (summary, matchers) = (ended(&audit.summary, outcome)?, audit.matchers.clone());
            let account = Mutex::new(Some((name, started, clock.elapsed(), audit)));
            return Ok(Run { summary, matchers, output, account, page: OnceLock::new() });
        };
        let Reported { summary, run, page } =
            siftload_tools::run_reported(&name, || document.open(settings), &path)?;
        let summary = ended(&summary, run).and_then(|_| ended(&summary, page))?;
        let page = Disk::default().read(&path).ok().flatten().unwrap_or_default();
        let page = String::from_utf8_lossy(&page).into_owned().into();
        Ok(Run { summary, matchers: Vec::new(), output, account: Mutex::default(), page })
    })
}

#[pyfunction]
pub fn check(request: Request) -> PyResult<Vec<String>> {
    request.run(|document, settings| Ok(document.open(settings)?.check()?))
}

/// Returns JSON.
#[pyfunction]
pub fn rematch(request: Request, report: Option<PathBuf>) -> PyResult<String> {
    request.run(|document, settings| {
        let rematch = || siftload::rematch(&document.path, settings);
        let done = match checked(report)? {
            Some(page) => {
                siftload_tools::report_rematch(&document.path.to_string_lossy(), rematch, &page)?
            }
            None => rematch()?,
        };
        Ok(serde_json::json!(done).to_string())
    })
}
