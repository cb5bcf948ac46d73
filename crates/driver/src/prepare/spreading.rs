//! What keeps a pipeline from being spread over a cluster.

use siftload_dsl::syntax::{self, Values};
use siftload_extract::Source;
use siftload_loader::{Address, TableRequest};

use super::Preparation;

const REMEDY: &str = "run it on one machine";

impl Preparation {
    /// Looks at what can be told before any file is read.
    pub fn check_spreadable(&mut self, pipeline: &syntax::Pipeline) {
        let diagnostics = &mut self.project.diagnostics;
        if pipeline.custom.is_some() {
            diagnostics.error(None, "a Forge pipeline cannot be spread over a cluster, since its joins and its ids need all records in one place").help(REMEDY);
            return;
        }
        let of_dimensions =
            pipeline.dimensions.iter().filter_map(|dimension| match &dimension.values {
                Some(Values::Table(flow)) => Some(flow.files()),
                _ => None,
            });
        for (number, source) in pipeline.flow.files().chain(of_dimensions.flatten()).enumerate() {
            let why = match &source.table {
                _ if source.has_files() => continue,
                Some(_) if number < pipeline.flow.sources.len() => {
                    "tasks take files, and this is a table"
                }
                Some(TableRequest::Table(Address::Delta(_)) | TableRequest::Version(..)) => {
                    continue;
                }
                Some(_) => "each worker would ask the database at another moment",
                None => "only this process can read it",
            };
            diagnostics
                .error(&source.span, format!("it cannot be spread over a cluster, since {why}"))
                .help("write it to files first, or run it on one machine");
        }
    }

    /// Looks at what has shown while they were opened.
    pub fn check_opened_spreadable(&mut self, sources: &[Option<Source>]) {
        if self.has_rehearsed || sources.iter().flatten().any(Source::counts_first) {
            let message = "it cannot be spread over a cluster, since a split has to see all records to know how many fields it makes";
            self.project
                .diagnostics
                .error(None, message)
                .help(format!("name those fields, or {REMEDY}"));
        }
    }
}
