//! The tables that are found in a PDF or a report.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use siftload_commit::Disk;
use siftload_extract::{SourceOptions, find, find_tables};
use siftload_loader::{LineFormat, LineWriter};

use crate::ToolError;
use crate::draft::PendingFile;
use crate::init::PipelineDraft;

/// A table, with the rows of all its pages.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FoundTable {
    /// What `table="N"` calls it.
    pub number: usize,
    /// Its first page and its last.
    pub pages: (u64, u64),
    /// Those of its header first. The text of a cell that spans several stands at its top left.
    pub rows: Vec<Vec<String>>,
    /// The rows that name its columns.
    pub header_rows: usize,
    /// Text that lies in two columns, with its page.
    pub straddling: Vec<(u64, String)>,
    /// The first text of each line that may as well stand alone as be in its row, with its page.
    pub loose: Vec<(u64, String)>,
}

/// The options of a source that looks for tables in a file.
pub(crate) fn finding(
    path: &Path,
    attributes: &[(String, String)],
) -> Result<SourceOptions, ToolError> {
    let mut draft = PipelineDraft::new(path, attributes);
    if draft.get("edges").or(draft.get("loose-lines")).is_some() {
        draft.guess("table", "auto", "");
    }
    draft.guess_piped_format()?;
    draft.options()
}

/// Finds the tables of a PDF or a text file. `attributes` are those of a `<source>`.
///
/// # Errors
///
/// Fails if an attribute is wrong, or the file cannot be read.
pub fn tables_in(
    path: &Path,
    attributes: &[(String, String)],
) -> Result<Vec<FoundTable>, ToolError> {
    let options = &finding(path, attributes)?;
    let (input, mut tables) =
        (&find(options).map_err(ToolError::run)?[0], Vec::<FoundTable>::new());
    for page in find_tables(input, options).map_err(ToolError::run)? {
        let page = page.map_err(ToolError::run)?;
        for part in &page.tables {
            if !part.continues {
                let (rows, straddling, loose) = Default::default();
                tables.push(FoundTable {
                    number: part.number,
                    pages: (page.number, 0),
                    rows,
                    header_rows: part.table.header_rows,
                    straddling,
                    loose,
                });
            }
            let (table, rows) = (
                &mut tables[part.number - 1],
                if part.continues { part.table.body() } else { &part.table.rows },
            );
            table.pages.1 = page.number;
            table.rows.extend(rows.iter().map(|row| row.texts().map(String::from).collect()));
            table
                .straddling
                .extend(rows.iter().filter_map(|row| Some((page.number, row.straddling.clone()?))));
            table
                .loose
                .extend(rows.iter().filter_map(|row| Some((page.number, row.loose.clone()?))));
        }
    }
    Ok(tables)
}

impl FoundTable {
    /// Saves it as CSV in a folder, under a name that starts with `stem`, and returns the path.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be written.
    pub fn save(&self, folder: &Path, stem: &str) -> Result<PathBuf, ToolError> {
        let column = |column: usize| {
            let cells = self.rows.iter().map(|row| row.get(column).filter(|text| !text.is_empty()));
            (column.to_string(), Arc::new(cells.collect::<StringArray>()) as ArrayRef)
        };
        let batch = RecordBatch::try_from_iter((0..self.rows[0].len()).map(column));
        let text = batch
            .and_then(|batch| LineWriter::guarded(LineFormat::Csv).lines(&[batch]))
            .map_err(ToolError::run)?;
        let path = folder.join(format!("{stem}-{}.csv", self.number));
        PendingFile::begin(&path, Disk::default())?
            .publish(|out| out.write_all(text.as_bytes()))?;
        Ok(path)
    }
}
