//! `preview`, of a file or of a pipeline.

use std::path::PathBuf;
use std::sync::Arc;

use clap::value_parser;
use siftload::{Pipeline, Settings};
use siftload_tools::{Extent, ToolError, is_pipeline, preview_file, preview_pipeline};

use crate::console::{self, Console};
use crate::options::PipelineOptions;

#[derive(clap::Args)]
pub struct Preview {
    /// A pipeline; or an input file, a table or - for standard input, for which --set gives the attributes of a <source>
    #[arg(value_name = "FILE")]
    path: PathBuf,
    /// For a pipeline, show the line and the text that each step used
    #[arg(long)]
    trace: bool,
    /// The most records to show of each source
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    records: u32,
    /// The first page to show of text or a PDF
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u64).range(1..))]
    page: u64,
    /// The most lines to show of text or a PDF, or paths of XML or JSON
    #[arg(long, value_name = "N", default_value_t = 150, value_parser = value_parser!(u32).range(1..))]
    lines: u32,
    #[command(flatten)]
    common: PipelineOptions,
}

impl Preview {
    pub fn execute(self, console: &Arc<Console>) -> Result<(), ToolError> {
        let (settings, records) =
            (Settings { reload: true, ..self.common.settings(console) }, self.records as usize);
        let shown = if is_pipeline(&self.path) {
            preview_pipeline(&Pipeline::open(&self.path, settings)?, records, self.trace)?
        } else if self.trace {
            return Err(ToolError::Request(format!(
                "--trace is for a pipeline, and {} is not one",
                self.path.display()
            )));
        } else {
            preview_file(
                &self.path,
                &settings.params,
                Extent { first_page: self.page, lines: self.lines as usize, records },
            )?
        };
        console::print(shown.trim_end())
    }
}
