//! `tables`, which finds those of a PDF or a report.

use std::path::PathBuf;

use siftload::escape_controls;
use siftload_tools::{FoundTable, ToolError, counted, tables_in};

use crate::console::{self, Console};
use crate::options::assignment;
use crate::show::framed;

#[derive(clap::Args)]
pub struct Tables {
    /// A PDF, or text whose columns are aligned
    file: PathBuf,
    /// The pages of a PDF to search, as in 2-5 or 1,4-
    #[arg(long, value_name = "PAGES")]
    pages: Option<String>,
    /// Write each table to a CSV file in this folder
    #[arg(long, short = 'o', value_name = "DIR")]
    to: Option<PathBuf>,
    /// The most rows to show of each table
    #[arg(long, value_name = "N", default_value_t = 12)]
    limit: usize,
    /// Give an attribute of the <source>, such as edges or password
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = assignment)]
    attributes: Vec<(String, String)>,
}

impl Tables {
    pub fn execute(mut self, console: &Console) -> Result<(), ToolError> {
        self.attributes.extend(self.pages.take().map(|pages| ("pages".into(), pages)));
        let tables = tables_in(&self.file, &self.attributes)?;
        if tables.is_empty() {
            console.say(&format!("no table is found in {}", self.file.display()));
        }
        let stem = self
            .file
            .file_stem()
            .filter(|stem| *stem != "-")
            .map_or("table".into(), |stem| stem.to_string_lossy());
        for table in &tables {
            let shown = match &self.to {
                Some(folder) => format!(" in {}", table.save(folder, &stem)?.display()),
                None => self.rows(table),
            };
            let pages = match table.pages {
                (first, last) if first == last => format!("page {first}"),
                (first, last) => format!("pages {first}-{last}"),
            };
            let (rows, columns) = (
                counted((table.rows.len() - table.header_rows) as u64, "row"),
                table.rows[0].len(),
            );
            console::print(&format!(
                "table {}, {pages}: {rows} of {columns} columns{shown}",
                table.number
            ))?;
            let doubts = [
                (&table.straddling, "text in two columns"),
                (&table.loose, "a line that may stand alone"),
            ];
            for (rows, doubt) in doubts {
                let Some((page, text)) = rows.first() else { continue };
                let count = counted(rows.len() as u64, "row");
                console.say(&format!(
                    "note: table {} has {count} with {doubt}, first on page {page}: {}",
                    table.number,
                    escape_controls(text)
                ));
            }
        }
        Ok(())
    }

    fn rows(&self, table: &FoundTable) -> String {
        let mut rows = table
            .rows
            .iter()
            .map(|row| row.iter().map(|text| escape_controls(text)).collect::<Vec<_>>());
        let header = if table.header_rows > 0 { rows.next() } else { None };
        let mut shown = framed(header.unwrap_or_else(|| vec![String::new(); table.rows[0].len()]));
        shown.add_rows(rows.by_ref().take(self.limit));
        let more = if rows.len() > 0 {
            format!("and {} more; see --limit and --to\n", rows.len())
        } else {
            String::new()
        };
        format!("\n{shown}\n{more}")
    }
}
