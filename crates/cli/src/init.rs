//! `init`.

use std::path::{Path, PathBuf};

use siftload_tools::{Starter, ToolError};

use crate::console::{self, Console};
use crate::options::assignment;

#[derive(clap::Args)]
pub struct Init {
    /// CSV, a workbook, JSON, XML, Parquet, a table, a report or a PDF; or - for standard input
    file: PathBuf,
    /// The pipeline to write, or - for standard output. No file is overwritten
    #[arg(long, short = 'o', value_name = "FILE", default_value = "pipeline.xml")]
    to: PathBuf,
    /// Give an attribute of the <source>, in place of a guess
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = assignment)]
    attributes: Vec<(String, String)>,
}

impl Init {
    pub fn execute(self, console: &Console) -> Result<(), ToolError> {
        if self.to.as_os_str() == "-" {
            return console::print(
                Starter::new(&self.file, &self.attributes, Path::new(""))?.text.trim_end(),
            );
        }
        let starter = Starter::write(&self.file, &self.attributes, &self.to)?;
        starter
            .discovered
            .iter()
            .for_each(|(label, text)| console.say(&format!("{label:<10}{text}")));
        let to = self.to.display();
        console.say(&format!("wrote     {to}; read its guesses, and then try `siftload run {to}`"));
        Ok(())
    }
}
