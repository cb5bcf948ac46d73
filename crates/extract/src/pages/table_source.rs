//! One of the tables of a file, read as a sheet is.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use siftload_core::flow::lock;
use siftload_core::{Location, Quoted, Reason, RowError, reason};

use super::tables::{PageTables, TablePart, doubt_about, filled_down, find_tables, in_doubt};
use crate::files::InputFile;
use crate::grid::{self, GridLayout};
use crate::heading::{Heading, SAMPLE_ROWS};
use crate::non_records::{PrintedKind, PrintedRows, TotalDetector};
use crate::rows::CellRow;
use crate::steps::{StoredType, UnitList, WholeUnit};
use crate::{CsvOptions, ExtractError, SourceOptions, TableChoice};

/// The pages of a larger table are searched again when it is read. A glob may hold thousands open.
const KEPT_BYTES: usize = 64 << 20;
const KEPT_BYTES_IN_GLOB: usize = 32 << 10;
const ROWS_AT_ONCE: usize = 512;
const LISTED_TABLES: usize = 8;

/// A row whose `line` counts the rows of its table, and its own line or page in the file.
type PlacedRow = (CellRow, u64);

pub(crate) struct FoundLayout {
    pub grid: GridLayout,
    printed: PrintedRows,
    number: usize,
    /// All its rows, if they are few, until they are read.
    kept: Mutex<Option<Vec<PlacedRow>>>,
}

impl std::fmt::Debug for FoundLayout {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Found").field(&self.number).finish()
    }
}

/// Whether the lines of a table's header are made one row, as they are unless a source counts them itself.
fn joins_header(part: &TablePart, options: &CsvOptions) -> bool {
    options.header
        && options.skip.is_none()
        && part.table.header_lines >= options.header_rows.max(1)
}

/// The rows that a page adds to a table, which has had `count`.
fn rows_of(
    page: &PageTables,
    part: &TablePart,
    count: &mut u64,
    options: &CsvOptions,
) -> Vec<PlacedRow> {
    let (table, names) = (&part.table, part.table.names());
    let header: Vec<Vec<&str>> = match () {
        () if part.continues && options.header => Vec::new(),
        () if joins_header(part, options) => vec![names.iter().map(String::as_str).collect()],
        () => table.rows[..table.header_rows].iter().map(|row| row.texts().collect()).collect(),
    };
    let rows = header
        .into_iter()
        .zip(&table.rows)
        .chain(filled_down(table.body()).into_iter().zip(table.body()));
    let placed = rows.map(|(texts, found)| {
        *count += 1;
        let fault = doubt_about(found).map(|reason| RowError::new(0, reason).into());
        let mut row =
            CellRow { line: *count, page: Some(page.number), fault, ..CellRow::default() };
        for text in texts {
            row.text.extend((!row.cells.is_empty()).then_some('\t'));
            row.push_cell(text, StoredType::Text);
        }
        row.raw_length = row.text.len();
        (row, page.line_of(found))
    });
    placed.filter(|(row, _)| row.line > options.skip.unwrap_or(0)).collect()
}

/// A table that may be the one to read.
struct Candidate {
    number: usize,
    pages: (u64, u64),
    width: usize,
    is_joined: bool,
    count: u64,
    bytes: usize,
    /// Beyond a sample, only while they are few.
    rows: Vec<PlacedRow>,
    /// The page of a table with no header that may be more of it.
    doubtful_sequel: Option<u64>,
}

impl Candidate {
    fn heading(&mut self, options: &CsvOptions, expected: &[&str]) -> Heading<()> {
        let header_rows = if self.is_joined { 1 } else { options.header_rows };
        let (sample, places): (Vec<_>, Vec<_>) =
            self.rows.drain(..self.rows.len().min(SAMPLE_ROWS)).unzip();
        let heading =
            grid::heading(&sample, 0, &CsvOptions { header_rows, ..options.clone() }, expected);
        self.rows.splice(..0, sample.into_iter().zip(places));
        heading
    }

    fn title(&self) -> String {
        match self.pages {
            (first, last) if first == last => format!("table {} (page {first})", self.number),
            (first, last) => format!("table {} (pages {first}-{last})", self.number),
        }
    }
}

/// The best of the tables that have ended.
#[derive(Default)]
struct Contest {
    best: Option<(Candidate, Heading<()>)>,
    /// The first few that have as many of the expected columns, the best among them.
    rivals: Vec<String>,
}

impl Contest {
    fn enter(&mut self, mut table: Candidate, options: &CsvOptions, expected: &[&str]) {
        let heading = table.heading(options, expected);
        let most = self.best.as_ref().map(|(_, best)| best.expected_found);
        if heading.rows.is_empty() || Some(heading.expected_found) < most {
            return;
        }
        let names: Vec<_> = heading.rows[heading.header.start]
            .cells
            .iter()
            .take(3)
            .map(|name| Quoted(name).to_string())
            .collect();
        let title = format!("{} with {}", table.title(), names.join(", "));
        if Some(heading.expected_found) > most {
            (self.best, self.rivals) = (Some((table, heading)), vec![title]);
        } else if self.rivals.len() < LISTED_TABLES {
            self.rivals.push(title);
        }
    }
}

impl FoundLayout {
    pub fn read(
        input: &InputFile,
        options: &SourceOptions,
        expected: &[&str],
    ) -> Result<Self, ExtractError> {
        let wanted = match options.pages.table {
            Some(TableChoice::Number(number)) => Some(number),
            _ => None,
        };
        let room = if options.is_glob() { KEPT_BYTES_IN_GLOB } else { KEPT_BYTES };
        let (mut open, mut contest, mut tables) = (Vec::<Candidate>::new(), Contest::default(), 0);
        for page in find_tables(input, options)? {
            let page = page?;
            let has_ended = |table: &mut Candidate| {
                !page.tables.is_empty()
                    && page.tables.iter().all(|part| part.number != table.number)
            };
            let mut ended: Vec<_> = open.extract_if(.., has_ended).collect();
            for part in &page.tables {
                tables = tables.max(part.number);
                if !part.continues && wanted.is_none_or(|wanted| wanted == part.number) {
                    let (width, is_joined) = (part.table.width(), joins_header(part, &options.csv));
                    open.push(Candidate {
                        number: part.number,
                        pages: (page.number, 0),
                        width,
                        is_joined,
                        count: 0,
                        bytes: 0,
                        rows: Vec::new(),
                        doubtful_sequel: None,
                    });
                }
                let Some(table) = open.iter_mut().find(|table| table.number == part.number) else {
                    continue;
                };
                let rows = rows_of(&page, part, &mut table.count, &options.csv);
                table.bytes += rows.iter().map(|(row, _)| row.bytes()).sum::<usize>();
                table.rows.extend(rows);
                table.rows.truncate(if table.bytes > room { SAMPLE_ROWS } else { usize::MAX });
                table.pages.1 = page.number;
            }

            for table in open.iter_mut().chain(&mut ended) {
                let sequel =
                    page.tables.iter().find(|part| part.may_continue(table.number, table.width));
                table.doubtful_sequel =
                    table.doubtful_sequel.or(sequel.map(|part| page.line_of(&part.table.rows[0])));
            }
            ended.into_iter().for_each(|table| contest.enter(table, &options.csv, expected));
        }
        open.into_iter().for_each(|table| contest.enter(table, &options.csv, expected));
        let refused = |reason: Reason| {
            ExtractError::file(
                &input.file,
                reason.set(
                    "table",
                    r#"`siftload tables` lists them; choose one with pages="…" or table="N""#,
                ),
            )
        };
        let Some((table, heading)) = contest.best else {
            return Err(match wanted {
                Some(number) if tables > 0 => refused(reason!(
                    "it has no rows in a table {number}; its last table is {tables}"
                )),
                _ => ExtractError::file(
                    &input.file,
                    Reason::from("no table is found in it")
                        .advise("`siftload preview FILE --to page.html` shows its pages"),
                ),
            });
        };
        if contest.rivals.len() > 1 {
            return Err(refused(reason!(
                "each of these could be meant: {}",
                contest.rivals.join("; ")
            )));
        }
        let at = |line: u64, reason| {
            ExtractError::at(Location { file: input.file.clone(), line }, reason)
        };
        if let Some(line) = table.doubtful_sequel.filter(|_| wanted.is_none()) {
            let advice =
                format!(r#"if they do, give edges="…"; if not, set table="{}""#, table.number);
            return Err(at(line, in_doubt(&table.title()).set("edges", advice)));
        }
        let place = |row: u64| {
            table
                .rows
                .iter()
                .find(|(own, _)| own.line == row)
                .map_or(table.rows[0].1, |(_, line)| *line)
        };
        let mut grid = GridLayout::new(&heading, 0, options, expected)
            .map_err(|(row, reason)| at(place(row), reason))?;
        grid.named.notes.extend(
            (tables > 1 && wanted.is_none())
                .then(|| format!("of its {tables} tables, {} is read", table.title())),
        );
        let printed = PrintedRows::new(
            heading.data().iter().map(|row| &row.cells[..]),
            options.csv.totals,
            options.csv.notes,
        );
        Ok(Self {
            grid,
            printed,
            number: table.number,
            kept: Mutex::new(Some(table.rows).filter(|_| table.bytes <= room)),
        })
    }

    pub fn reader<'a>(
        &'a self,
        input: &'a InputFile,
        options: &'a SourceOptions,
        places: &'a [Option<usize>],
        progress: &'a AtomicU64,
        skipped: &'a AtomicU64,
    ) -> Result<
        impl FnMut(&mut UnitList<CellRow>) -> Result<bool, ExtractError> + Send + 'a,
        ExtractError,
    > {
        let kept = lock(&self.kept).take();
        let (pages, mut count) =
            (kept.is_none().then(|| find_tables(input, options)).transpose()?, 0);
        let found = pages.into_iter().flatten().flat_map(move |page| match page {
            Ok(page) => {
                let parts = page.tables.iter().filter(|part| part.number == self.number);
                parts
                    .flat_map(|part| rows_of(&page, part, &mut count, &options.csv))
                    .map(Ok)
                    .collect()
            }
            Err(error) => vec![Err(error)],
        });
        let (mut rows, mut kind) =
            (kept.into_iter().flatten().map(Ok).chain(found).peekable(), PrintedKind::Full);
        Ok(move |units: &mut UnitList<CellRow>| {
            for _ in 0..ROWS_AT_ONCE {
                let Some((mut row, line)) = rows.next().transpose()? else {
                    progress.fetch_add(input.size, Ordering::Relaxed);
                    return Ok(false);
                };
                if row.line < self.grid.first_line {
                    continue;
                }
                // A total may also close a page.
                let next = rows.peek().and_then(|next| next.as_ref().ok());
                row.ends_table = next.is_none_or(|(next, _)| {
                    next.page != row.page || TotalDetector::ends_table(next.texts().into_iter())
                });
                kind = self.printed.kind(&row.texts(), kind);
                let keeps = self.printed.keeps(&row.texts(), kind, "source");
                row.fault =
                    keeps.clone().err().map(|reason| RowError::new(0, reason).into()).or(row.fault);
                match self
                    .grid
                    .record(row, places, |_| None)
                    .filter(|_| !matches!(keeps, Ok(false)))
                {
                    Some(mut row) => {
                        row.fault.iter_mut().for_each(|fault| fault.line = Some(line));
                        units.push(CellRow { line, ..row });
                    }
                    None => _ = skipped.fetch_add(1, Ordering::Relaxed),
                }
            }
            Ok(true)
        })
    }
}
