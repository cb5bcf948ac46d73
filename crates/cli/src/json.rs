//! The one object that `run --json` prints, however the run ends.

use std::ffi::OsString;

use serde::Serialize;
use siftload::{Failure, Summary};
use siftload_tools::ToolError;

use crate::console;

#[derive(Serialize)]
struct JsonSummary<'a> {
    status: &'static str,
    #[serde(flatten)]
    summary: &'a Summary,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Failure>,
}

/// `is_done` says that the run was committed, though something may have failed after that.
pub fn print(summary: &Summary, is_done: bool, error: Option<Failure>) -> Result<(), ToolError> {
    let error = error.map(|mut failure| {
        failure.message = failure.message.trim_start_matches("error: ").trim_end().into();
        failure
    });
    let account = JsonSummary { status: if is_done { "ok" } else { "failed" }, summary, error };
    console::print(&serde_json::json!(account).to_string())
}

pub fn failure_of_page(error: &ToolError) -> Failure {
    Failure::new("report", error.to_string())
}

/// For a command that fails outside of a run, if its words ask for JSON.
pub fn print_if_asked(words: &[OsString], code: &'static str, message: String) {
    let has = |word: &str| words.iter().any(|text| text == word);
    if has("run") && has("--json") {
        let _ = print(&Summary::default(), false, Some(Failure::new(code, message)));
    }
}
