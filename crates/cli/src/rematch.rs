//! `rematch`.

use std::path::PathBuf;
use std::sync::Arc;

use siftload::{Rematch, Settings, escape_controls};
use siftload_tools::{Count, ToolError, counted};

use crate::console::{self, Console};
use crate::interrupt;
use crate::options::PipelineArgs;

const SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct RematchArgs {
    #[command(flatten)]
    pipeline: PipelineArgs,
    /// Count the rows by their old and new value, and write no table
    #[arg(long)]
    dry_run: bool,
    /// Write those counts as one HTML page
    #[arg(long, value_name = "FILE.html", value_parser = crate::run::report_path)]
    report: Option<PathBuf>,
    /// Also print them all as one JSON object on standard output
    #[arg(long)]
    json: bool,
}

impl RematchArgs {
    pub fn execute(self, console: &Arc<Console>) -> Result<(), ToolError> {
        let (path, settings) = (
            &self.pipeline.path,
            Settings { dry_run: self.dry_run, ..self.pipeline.common.settings(console) },
        );
        interrupt::defer();
        let rematch = || siftload::rematch(path, settings);
        let done = match &self.report {
            Some(page) => siftload_tools::report_rematch(&path.to_string_lossy(), rematch, page)?,
            None => rematch()?,
        };
        console.say(&render(&done));
        if self.json { console::print(&serde_json::json!(done).to_string()) } else { Ok(()) }
    }
}

fn render(rematch: &Rematch) -> String {
    let mut lines = Vec::new();
    let mut add = |label: &str, text: String| lines.push(format!("{label:<10}{text}"));
    let shown = |value: &Option<String>| {
        value.as_deref().map_or("null".into(), |text| escape_controls(text).to_string())
    };
    for table in &rematch.tables {
        add(
            "rematch",
            format!(
                "{}: {}, {} changed",
                table.to,
                counted(table.rows, "row"),
                Count(table.changed)
            ),
        );
        for one in table.moves.iter().take(SHOWN) {
            add(
                "",
                format!(
                    "  {} × {}: {} → {}",
                    Count(one.rows),
                    one.column,
                    shown(&one.old),
                    shown(&one.new)
                ),
            );
        }
        if table.moves.len() > SHOWN {
            add("", format!("  … and {} more, which --json lists", table.moves.len() - SHOWN));
        }
    }
    rematch.notes.iter().for_each(|note| add("note", note.clone()));
    if rematch.tables.is_empty() && rematch.notes.is_empty() {
        add("rematch", "no table has a column that a match wrote".into());
    }
    if rematch.dry_run {
        add("dry run", "nothing was written".into());
    }
    lines.join("\n")
}
