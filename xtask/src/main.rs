//! `cargo xtask bench`: generates the data, sets up the peers, checks that the answers agree and
//! prints the ratios.

mod extraction;
mod growth;
mod invoices;
mod jobs;
mod remote;
mod rig;
mod upsert;
mod wide;
mod workload;

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

use crate::jobs::Job;
use crate::rig::Rig;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Race siftload against Polars, DuckDB, pyarrow, delta-rs, mawk and pdfplumber
    Bench {
        /// The jobs to run [default: match, core, variants, dimensions, upsert, report, pdf, forge]
        jobs: Vec<Job>,
        /// The rows in the feed
        #[arg(long, default_value_t = 10_000_000)]
        rows: u64,
        /// How often each contestant runs; the median counts
        #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
        runs: u8,
        /// Where the data and the peers go [default: target/bench]
        #[arg(long)]
        dir: Option<PathBuf>,
        /// Of the wide jobs, only those whose names have one of these words, with commas between
        #[arg(long)]
        only: Option<String>,
    },
    #[command(hide = true)]
    Time { program: OsString, args: Vec<OsString> },
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Bench { jobs, rows, runs, dir, only } => {
            let rig = Rig::set_up(dir, rows, runs.into(), only)?;
            let jobs = if jobs.is_empty() { Job::USUAL.to_vec() } else { jobs };
            jobs.into_iter().try_for_each(|job| job.run(&rig))
        }
        Task::Time { program, args } => rig::time(&program, &args),
    }
}
