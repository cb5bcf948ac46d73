//! The options that several commands share.

use std::path::PathBuf;
use std::sync::Arc;

use clap::value_parser;
use siftload::{Folders, Settings};

use crate::console::Console;

#[derive(clap::Args)]
pub struct PipelineArgs {
    /// The pipeline's XML file, or a Forge pipeline.epx
    #[arg(value_name = "PIPELINE")]
    pub path: PathBuf,
    #[command(flatten)]
    pub common: PipelineOptions,
}

#[derive(clap::Args)]
pub struct PipelineOptions {
    /// Give a value to a <param>, or to an entity of a Forge pipeline
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = assignment)]
    params: Vec<(String, String)>,
    /// For a Forge pipeline, the folder of its input files
    #[arg(long, value_name = "DIR")]
    input_dir: Option<PathBuf>,
    /// For a Forge pipeline, the folder of its tables
    #[arg(long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
    /// The folder of the saved ids, in place of the pipeline's own
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Worker threads [default: one for each core]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// The most rows in a batch
    #[arg(long, value_name = "N", default_value_t = Settings::BATCH_ROWS as u32, value_parser = value_parser!(u32).range(1..))]
    batch_size: u32,
}

impl PipelineOptions {
    pub fn settings(&self, console: &Arc<Console>) -> Settings {
        let console = console.clone();
        Settings {
            params: self.params.clone(),
            folders: Folders {
                input: self.input_dir.clone(),
                output: self.output_dir.clone(),
                state: self.state_dir.clone(),
            },
            threads: self.threads.unwrap_or(0).into(),
            batch_rows: self.batch_size as usize,
            observer: Arc::new(move |event| console.observe(event)),
            disk: crate::interrupt::disk(),
            ..Settings::default()
        }
    }
}

pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.trim().into(), value.into()))
        .ok_or("write it as NAME=VALUE")
}
