//! `preview`, of a file or of a pipeline.

use std::path::PathBuf;
use std::sync::Arc;

use clap::value_parser;
use siftload::{Pipeline, Settings};
use siftload_tools::{
    Extent, ToolError, draw_file, draw_pipeline, is_pipeline, preview_file, preview_pipeline,
};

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
    /// Draw the pages of text or a PDF in this HTML file, with their tables and what the steps read
    #[arg(long, short = 'o', value_name = "FILE", conflicts_with = "trace")]
    to: Option<PathBuf>,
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
        if let Some(to) = &self.to {
            if !to.extension().is_some_and(|ending| {
                ["html", "htm"].iter().any(|known| ending.eq_ignore_ascii_case(known))
            }) {
                return Err(ToolError::Request(format!("{} does not end in .html", to.display())));
            } else if is_pipeline(&self.path) {
                draw_pipeline(
                    &self.path.display().to_string(),
                    &Pipeline::open(&self.path, settings)?,
                    self.page,
                    to,
                )?;
            } else {
                draw_file(&self.path, &settings.params, self.page, to)?;
            }
            console.say(&format!("wrote     {}", to.display()));
            return Ok(());
        }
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
