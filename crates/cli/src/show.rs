//! `show`, which prints any table.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::ops::ControlFlow;
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use comfy_table::{CellAlignment, Table, presets};
use siftload::escape_controls;
use siftload_loader::{Address, LineFormat, LineWriter, LoadError, ValueFormatter};
use siftload_tools::ToolError;

use crate::console::{self, Console};

/// A table for people is held whole, to find the widths of its columns.
const SHOWN_ROWS: usize = 50;

#[derive(clap::Args)]
pub struct Show {
    /// A file, the folder of a Delta table, FILE.sqlite#table, or postgres://…#table
    table: String,
    /// How to print the rows
    #[arg(long, value_enum, default_value_t = OutputFormat::Table)]
    format: OutputFormat,
    /// The most rows to print [default: 50 as a table, and otherwise all]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// An earlier version of a Delta table
    #[cfg(feature = "delta")]
    #[arg(long, value_name = "N")]
    version: Option<u64>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum OutputFormat {
    Table,
    Csv,
    Jsonl,
}

pub fn address(text: &str) -> Result<Address, ToolError> {
    Address::parse(text, Path::new("")).map_err(ToolError::Request)
}

#[cfg(feature = "delta")]
pub fn folder(table: &Address) -> Result<&Path, ToolError> {
    match table {
        Address::Delta(folder) => Ok(folder),
        _ => Err(ToolError::Request(format!("{table} has no versions; only a Delta table has"))),
    }
}

pub fn failed(action: &'static str, table: &Address) -> impl FnOnce(LoadError) -> ToolError {
    move |source| siftload::Error::Table { action, table: table.to_string(), source }.into()
}

/// Columns in a frame, with a rule below their names.
pub fn framed(header: impl IntoIterator<Item = String>) -> Table {
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN).set_header(header);
    table
}

impl Show {
    pub fn execute(self, console: &Console) -> Result<(), ToolError> {
        let address = address(&self.table)?;
        let format = match self.format {
            OutputFormat::Table => None,
            OutputFormat::Csv => Some(LineFormat::Csv),
            OutputFormat::Jsonl => Some(LineFormat::Json),
        };
        let limit = self.limit.unwrap_or(if format.is_some() { usize::MAX } else { SHOWN_ROWS });
        let (mut left, mut is_cut, mut is_first, mut table, mut outcome) =
            (limit, false, true, None, Ok(()));
        let mut each = |batch: RecordBatch| {
            is_cut = batch.num_rows() > left;
            let batch = batch.slice(0, batch.num_rows().min(left));
            left -= batch.num_rows();
            outcome = match format {
                Some(format) => print_lines(format, &batch, std::mem::take(&mut is_first)),
                None => add_rows(&batch, &mut table).map_err(LoadError::from),
            };
            if is_cut || outcome.is_err() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        let read = match () {
            #[cfg(feature = "delta")]
            () if self.version.is_some() => {
                siftload_loader::delta::read(folder(&address)?, self.version, &mut each)
            }
            // Its values would otherwise all be shown as text.
            () if let (Address::Lines(path, LineFormat::Json), OutputFormat::Jsonl) =
                (&address, self.format) =>
            {
                let print = |line: io::Result<String>| writeln!(io::stdout(), "{}", line?);
                siftload_commit::place::open(path)
                    .and_then(|file| BufReader::new(file).lines().take(limit).try_for_each(print))
                    .map_err(Into::into)
            }
            () => siftload_loader::read(&address, &mut each),
        };
        match read.and(outcome) {
            Err(LoadError::Io(error)) if error.kind() == ErrorKind::BrokenPipe => return Ok(()),
            other => other.map_err(failed("show", &address))?,
        }
        table.map_or(Ok(()), |table| console::print(&table.to_string()))?;
        if is_cut && self.limit.is_none() {
            console
                .say(&format!("these are the first {limit} rows; --limit or --format shows more"));
        }
        Ok(())
    }
}

fn print_lines(format: LineFormat, batch: &RecordBatch, is_first: bool) -> Result<(), LoadError> {
    let writer = LineWriter::new(format);
    let header = if is_first { writer.header(batch.schema_ref()) } else { String::new() };
    let lines = header + &writer.lines(std::slice::from_ref(batch))?;
    Ok(io::stdout().write_all(lines.as_bytes())?)
}

fn add_rows(batch: &RecordBatch, table: &mut Option<Table>) -> Result<(), ArrowError> {
    let fields = batch.schema_ref().fields();
    let table = table
        .get_or_insert_with(|| framed(fields.iter().map(|field| escape_controls(field.name()))));
    for (column, _) in
        table.column_iter_mut().zip(fields).filter(|(_, field)| field.data_type().is_numeric())
    {
        column.set_cell_alignment(CellAlignment::Right);
    }
    let (columns, mut buffer) = (ValueFormatter::of_all(batch.columns())?, String::new());
    for row in 0..batch.num_rows() {
        let cells = columns
            .iter()
            .map(|column| Ok(escape_controls(column.get(row, &mut buffer)?.unwrap_or("∅"))));
        table.add_row(cells.collect::<Result<Vec<_>, ArrowError>>()?);
    }
    Ok(())
}
