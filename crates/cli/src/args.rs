//! The command line.

use clap::{Parser, Subcommand};

use crate::options::PipelineArgs;

const AFTER_HELP: &str = "\
Examples:
  siftload init prices.xlsx
  siftload run pipeline.xml --report run.html
  siftload show out/prices.parquet

Exit codes:
  0  done
  1  the data stopped the run; nothing was published
  2  the command line or the pipeline is wrong; nothing was published
  3  the surroundings failed: a file, the disk, a lock, a database";

/// Turns supplier feeds into clean, keyed Parquet tables.
#[derive(Parser)]
#[command(name = "siftload", version, after_help = AFTER_HELP)]
pub struct Args {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a pipeline for a file, with every guess spelled out
    #[command(after_help = "\
Examples:
  siftload init prices.xlsx
  siftload init feed.csv --set encoding=windows-1252 --to feed.xml
  siftload init orders.json --set 'each=$.orders[*]' --to -")]
    Init(crate::init::Init),
    /// Run a pipeline
    #[command(after_help = "\
Examples:
  siftload run pipeline.xml
  siftload run pipeline.xml --set feed=in/2026-03.csv.gz --json
  siftload run pipeline.xml --dry-run --report run.html
  siftload run pipeline.epx --input-dir incoming --output-dir out")]
    Run(crate::run::RunArgs),
    /// Find everything wrong with a pipeline, its dimensions and its files' headers
    #[command(after_help = "\
Examples:
  siftload check pipeline.xml
  siftload check pipeline.epx --input-dir incoming")]
    Check(PipelineArgs),
    /// Show a file as steps will see it, or the first records that a pipeline extracts
    #[command(after_help = "\
Examples:
  siftload preview invoices.pdf --page 2
  siftload preview invoices.pdf --to page.html
  siftload preview listing.f06 --set format=text --set carriage=asa
  siftload preview pipeline.xml --trace")]
    Preview(crate::preview::Preview),
    /// Find the tables in a PDF or a text report
    #[command(after_help = "\
Examples:
  siftload tables invoices.pdf
  siftload tables invoices.pdf --pages 1-5 --to tables")]
    Tables(crate::tables::Tables),
    /// Review, explain and edit dimensions
    #[command(
        subcommand,
        after_help = "\
Examples:
  siftload dim review pipeline.xml
  siftload dim explain Brand 'ferrant tools'"
    )]
    Dim(crate::dim::DimCommand),
    /// Match the stored rows again after a fix to a dimension, without their files
    #[command(after_help = "\
Examples:
  siftload rematch pipeline.xml --dry-run --report impact.html
  siftload rematch pipeline.xml")]
    Rematch(crate::rematch::RematchArgs),
    /// Print a table
    #[command(after_help = "\
Examples:
  siftload show out/products
  siftload show shop.sqlite#products --format csv > products.csv")]
    Show(crate::show::Show),
    #[cfg(feature = "delta")]
    #[command(flatten)]
    Versions(crate::versions::VersionsCommand),
    /// Print shell completions, the man page, or a schema of pipelines for editors
    #[command(
        subcommand,
        after_help = "\
Examples:
  siftload generate completions bash > siftload.bash
  siftload generate man > siftload.1
  siftload generate xsd > siftload.xsd"
    )]
    Generate(crate::generate::GenerateCommand),
}
