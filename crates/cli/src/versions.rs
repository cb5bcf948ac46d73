//! `history`, `restore`, `optimize` and `vacuum`: the versions of a Delta table.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use indicatif::HumanBytes;
use siftload::Event;
use siftload_commit::place;
use siftload_loader::{Address, Session, SessionOptions, delta};
use siftload_tools::{ToolError, counted};

use crate::console::{self, Console};
use crate::interrupt;
use crate::show::{address, failed, folder, framed};

#[derive(clap::Subcommand)]
pub enum VersionsCommand {
    /// List the versions of a Delta table, the latest first
    #[command(after_help = "Examples:\n  siftload history out/products --json")]
    History {
        /// Its folder
        table: String,
        /// Print one JSON object for each version
        #[arg(long)]
        json: bool,
    },
    /// Make a Delta table what it was, as a new version
    #[command(after_help = "Examples:\n  siftload restore out/products --version 0")]
    Restore {
        /// Its folder
        table: String,
        /// The version to go back to
        #[arg(long, value_name = "N")]
        version: u64,
    },
    /// Compact the small files of a Delta table, and those with deleted rows
    #[command(after_help = "Examples:\n  siftload optimize out/products")]
    Optimize {
        /// Its folder
        table: String,
        /// Count the files, and write none
        #[arg(long)]
        dry_run: bool,
    },
    /// Remove the files that only old versions of a Delta table need, and what killed runs left
    #[command(after_help = "Examples:\n  siftload vacuum out/products --keep 30days --dry-run")]
    Vacuum {
        /// Its folder
        table: String,
        /// How long a replaced version stays readable [default: the table's own setting, or 7days]
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
        keep: Option<Duration>,
        /// List the files, and remove none
        #[arg(long)]
        dry_run: bool,
    },
}

pub fn execute(command: VersionsCommand, console: &Arc<Console>) -> Result<(), ToolError> {
    let (VersionsCommand::History { table, .. }
    | VersionsCommand::Restore { table, .. }
    | VersionsCommand::Optimize { table, .. }
    | VersionsCommand::Vacuum { table, .. }) = &command;
    let (table, observer) = (address(table)?, console.clone());
    let options = SessionOptions {
        waiting: Arc::new(move |target| observer.observe(Event::Waiting(target))),
        disk: interrupt::disk(),
        ..SessionOptions::default()
    };
    interrupt::defer();
    match command {
        VersionsCommand::History { json, .. } => {
            let versions = delta::history(folder(&table)?).map_err(failed("read", &table))?;
            if json {
                versions.iter().try_for_each(|version| {
                    console::print(&serde_json::json!(version).to_string())
                })?;
            } else {
                console::print(&render(&versions))?;
            }
        }
        VersionsCommand::Restore { version, .. } => {
            console.say(&match delta::restore(folder(&table)?, version, options)
                .map_err(failed("restore", &table))?
            {
                Some(new) => {
                    format!("{table} is as it was in version {version}, and that is version {new}")
                }
                None => format!("{table} is already as it was in version {version}"),
            });
        }
        VersionsCommand::Optimize { dry_run, .. } => {
            let done = delta::optimize(folder(&table)?, options.dry_run(dry_run))
                .map_err(failed("optimize", &table))?;
            let (old, new) = (
                counted(done.files_removed as u64, "file"),
                counted(done.files_added as u64, "file"),
            );
            console.say(&match done.version {
                Some(version) => {
                    format!("compacted {old} into {new}, and that is version {version}")
                }
                None if done.files_removed > 0 => format!("would have compacted {old}"),
                None => format!("{table} is compact already"),
            });
        }
        // Whoever takes a table clears up after the run that had it before.
        VersionsCommand::Vacuum { dry_run: false, keep: None, .. }
            if !matches!(table, Address::Delta(_))
                && table.path().is_some_and(place::is_remote) =>
        {
            Session::begin(&[], &[&table], options).map_err(failed("vacuum", &table))?;
            console
                .say(&format!("{table} has no old versions, and nothing is left of killed runs"));
        }
        VersionsCommand::Vacuum { keep, dry_run, .. } => {
            let options = SessionOptions { dry_run, ..options };
            let done =
                delta::vacuum(folder(&table)?, keep, options).map_err(failed("vacuum", &table))?;
            done.files
                .iter()
                .filter(|_| dry_run)
                .try_for_each(|file| console::print(&file.display().to_string()))?;
            console.say(&format!(
                "{} {} ({}), and kept {} that recent versions may need",
                if dry_run { "would have removed" } else { "removed" },
                counted(done.files.len() as u64, "file"),
                HumanBytes(done.bytes),
                done.spared
            ));
        }
    }
    Ok(())
}

fn render(versions: &[delta::TableVersion]) -> String {
    let header = ["version", "time", "operation", "inserted", "updated", "deleted", "files"];
    let mut table = framed(header.map(String::from));
    for version in versions {
        // The last second that the format can spell.
        let seconds = (version.timestamp / 1000).clamp(0, 253_402_300_799) as u64;
        let time = humantime::format_rfc3339_seconds(
            SystemTime::UNIX_EPOCH + Duration::from_secs(seconds),
        );
        let counts = [version.inserted, version.updated, version.deleted]
            .map(|count| count.map(|count| count.to_string()).unwrap_or_default());
        let first = [
            version.version.to_string(),
            time.to_string(),
            version.operation.escape_debug().to_string(),
        ];
        table.add_row(
            first
                .into_iter()
                .chain(counts)
                .chain([format!("+{} -{}", version.files_added, version.files_removed)]),
        );
    }
    table.to_string()
}
