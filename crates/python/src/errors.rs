//! Errors and panics as the package's exceptions.

use std::panic::{self, AssertUnwindSafe};

use pyo3::prelude::*;
use siftload::{Error, Failure, FailurePlace, Fault, Summary};
use siftload_tools::ToolError;

/// What an exception is made from, on any thread.
pub struct Stop {
    fault: Fault,
    failure: Box<Failure>,
    summary: Option<Box<Summary>>,
}

pub type Result<T, E = Stop> = std::result::Result<T, E>;

impl Stop {
    pub fn new(fault: Fault, code: &'static str, message: impl ToString) -> Self {
        Self { fault, failure: Failure::new(code, message.to_string()).into(), summary: None }
    }

    pub fn usage(message: impl ToString) -> Self {
        Self::new(Fault::Pipeline, "usage", message)
    }

    /// Adds the counts as far as the run got.
    pub fn after(self, summary: Summary) -> Self {
        Self { summary: Some(summary.into()), ..self }
    }

    pub fn message(&self) -> &str {
        &self.failure.message
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self { fault: error.fault(), failure: Failure::from(&error).into(), summary: None }
    }
}

impl From<arrow::error::ArrowError> for Stop {
    fn from(error: arrow::error::ArrowError) -> Self {
        match error {
            arrow::error::ArrowError::ExternalError(cause) => {
                match cause.downcast::<siftload::source::ExtractError>() {
                    Ok(cause) => Error::from(*cause).into(),
                    Err(other) => Self::new(Fault::Environment, "internal", other),
                }
            }
            other => Error::from(other).into(),
        }
    }
}

impl From<ToolError> for Stop {
    fn from(error: ToolError) -> Self {
        let (code, place) = match error {
            ToolError::Run(error) => return error.into(),
            ToolError::Sheet(ref rows) => {
                let first = rows.first().map(|(place, _)| place);
                let (file, line) = first.map(|place| (place.file.name.clone(), place.line)).unzip();
                ("bad-file", FailurePlace { file, line, ..FailurePlace::default() })
            }
            ToolError::Write { ref path, .. } => (
                "report",
                FailurePlace { file: Some(path.display().to_string()), ..FailurePlace::default() },
            ),
            _ => ("usage", FailurePlace::default()),
        };
        let mut stop = Self::new(error.fault(), code, &error);
        stop.failure.place = place;
        stop
    }
}

impl From<Stop> for PyErr {
    fn from(Stop { fault, failure, summary }: Stop) -> Self {
        let account = serde_json::json!({ "error": failure, "summary": summary }).to_string();
        Python::attach(|py| {
            let made = py
                .import("siftload._errors")
                .and_then(|errors| errors.call_method1("make", (fault as u8, account)));
            made.map_or_else(|error| error, PyErr::from_value)
        })
    }
}

/// A reader turns a panic in a library into an error about the file, which is then all there is to say.
pub fn keep_panics_quiet() {
    panic::set_hook(Box::new(|_| {}));
}

/// Turns a panic into an error.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        let message =
            format!("this is a bug in siftload: {}", message.unwrap_or("it has panicked"));
        Err(Stop::new(Fault::Environment, "internal", message))
    })
}
