//! Workbooks: which sheets to read, and each as a table.

mod book;
mod cells;
mod formats;
mod merges;
mod package;
mod spelling;
mod xlsx;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::sync_channel;
use std::sync::{Arc, Mutex};

use calamine::SheetVisible;
use siftload_core::flow::lock;
use siftload_core::value::CurrencyRule;
use siftload_core::{Location, Quoted, Reason, SourceFile, names, reason};

use self::book::Book;
use self::merges::MergedCells;
use self::package::Package;
use crate::files::InputFile;
use crate::grid::{self, GridLayout};
use crate::heading::{Heading, SAMPLE_ROWS};
use crate::rows::CellRow;
use crate::steps::UnitList;
use crate::{ExtractError, SourceOptions};

const ROWS_AT_ONCE: usize = 512;
/// Cells may all share one long text.
const BYTES_AT_ONCE: usize = 4 << 20;

pub(crate) struct SheetLayout {
    pub grid: GridLayout,
    pub name: String,
    /// Its sheets share one opening of a file, which the last of them ends.
    book: Arc<Mutex<Option<Book>>>,
    is_last: bool,
    keeps_currencies: bool,
    package: Arc<Package>,
    file: InputFile,
}

impl std::fmt::Debug for SheetLayout {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Sheet").field(&self.name).finish()
    }
}

/// The top of a sheet, without the empty columns on its left.
struct SheetSample {
    name: String,
    is_visible: bool,
    heading: Heading<()>,
    /// The sheet may have rows below these.
    is_partial: bool,
    left: usize,
}

pub(crate) fn sheet_names(input: &InputFile) -> Result<Vec<String>, ExtractError> {
    Ok(Book::open(input, None)?.worksheets().into_iter().map(|sheet| sheet.name).collect())
}

fn sample(
    book: &mut Book,
    sheet: &calamine::Sheet,
    options: &SourceOptions,
    expected: &[&str],
) -> Result<SheetSample, Reason> {
    let (mut rows, mut bytes): (Vec<CellRow>, usize) = Default::default();
    cells::read(book, &sheet.name, &mut |row| {
        bytes += row.text.len();
        rows.extend(Some(row).filter(|row| row.line > options.csv.skip.unwrap_or(0)));
        rows.is_empty() || (rows.len() < SAMPLE_ROWS && bytes < BYTES_AT_ONCE)
    })?;
    let first_filled =
        |row: &CellRow| (0..row.cells.len()).find(|&cell| !row.cell(cell).trim().is_empty());
    let left =
        rows.iter().filter_map(first_filled).min().filter(|_| options.csv.header).unwrap_or(0);
    let is_partial = rows.len() >= SAMPLE_ROWS || bytes >= BYTES_AT_ONCE;
    let heading = grid::heading(&rows, left, &options.csv, expected);
    Ok(SheetSample {
        name: sheet.name.clone(),
        is_visible: sheet.visible == SheetVisible::Visible,
        heading,
        is_partial,
        left,
    })
}

fn choose(
    book: &mut Book,
    options: &SourceOptions,
    expected: &[&str],
) -> Result<Vec<SheetSample>, Reason> {
    let listed = |names: Vec<&String>| {
        names.into_iter().map(|name| Quoted(name).to_string()).collect::<Vec<_>>().join(", ")
    };
    let mut sheets = book.worksheets();
    sheets.retain(|sheet| {
        !options.except_sheets.iter().any(|name| names::same(sheet.name.trim(), name))
    });
    if let Some(wanted) = options.sheet.as_deref().filter(|&wanted| wanted != "*") {
        let all = listed(sheets.iter().map(|sheet| &sheet.name).collect());
        let is_exact = sheets.iter().any(|sheet| sheet.name == wanted);
        sheets.retain(|sheet| {
            sheet.name == wanted || (!is_exact && names::same(sheet.name.trim(), wanted.trim()))
        });
        if sheets.is_empty() {
            return Err(format!("it has no sheet {}, only {all}", Quoted(wanted)).into());
        }
    }
    let mut samples = sheets
        .iter()
        .map(|sheet| sample(book, sheet, options, expected))
        .collect::<Result<Vec<_>, _>>()?;
    samples.retain(|sample| !sample.heading.rows.is_empty());
    let rank = |sample: &SheetSample| (sample.heading.expected_found, sample.is_visible);
    let best = samples.iter().map(rank).max().ok_or("it is empty: it has not even a header")?;
    samples.retain(|sample| options.sheet.is_some() || rank(sample) == best);
    if options.sheet.is_none() && samples.len() > 1 {
        let rivals = listed(samples.iter().map(|sample| &sample.name).collect());
        return Err(reason!("the sheets {rivals} could each be meant")
            .set("sheet", r#"name one with sheet="…", or read all with sheet="*""#));
    }
    for SheetSample { name, heading, left, .. } in
        samples.iter_mut().filter(|sample| sample.is_partial && options.passes_columns())
    {
        // A column with no name may have its first value further down.
        let (vacant, late) = (
            heading.vacant(book.width(name)?.saturating_sub(*left).max(heading.width())),
            &mut heading.filled_late,
        );
        let last = heading.rows.last().map_or(0, |last| last.line);
        if !vacant.is_empty() {
            cells::read(book, name, &mut |row| {
                let cells = vacant
                    .iter()
                    .take_while(|&cell| cell + *left < row.cells.len() && row.line > last);
                late.extend(cells.filter(|&cell| !row.cell(cell + *left).trim().is_empty()));
                true
            })?;
        }
    }
    Ok(samples)
}

/// The sheets to read, each with the name that messages give it.
pub(crate) fn sheets(
    input: &InputFile,
    options: &SourceOptions,
    expected: &[&str],
) -> Result<Vec<(InputFile, SheetLayout)>, ExtractError> {
    let mut opened = Book::open(input, None)?;
    let samples = choose(&mut opened, options, expected)
        .map_err(|reason| ExtractError::file(&input.file, reason))?;
    let (book, count) = (Arc::<Mutex<_>>::default(), samples.len());
    let all = opened.worksheets();
    let unknown = options
        .except_sheets
        .iter()
        .filter(|name| !all.iter().any(|sheet| names::same(sheet.name.trim(), name)));
    let table = |(SheetSample { name, heading, left, .. }, number)| {
        let file = Arc::new(SourceFile {
            name: format!("{}#{name}", input.file.name),
            unit: input.file.unit,
        });

        let failed =
            |(line, reason)| ExtractError::at(Location { file: file.clone(), line }, reason);
        let mut grid = GridLayout::new(&heading, left, options, expected).map_err(failed)?;
        let unknown = unknown.clone().filter(|_| number == 1);
        grid.named.notes.extend(unknown.map(|name| {
            format!("except-sheets names {}, but the workbook has no such sheet", Quoted(name))
        }));
        let sheet = SheetLayout {
            grid,
            name,
            book: book.clone(),
            is_last: number == count,
            keeps_currencies: options
                .all_fields()
                .any(|field| field.format.currency == CurrencyRule::Only),
            package: opened.package.clone(),
            file: input.clone(),
        };
        Ok((InputFile { file, size: input.size / count as u64, ..input.clone() }, sheet))
    };
    let tables = samples.into_iter().zip(1..).map(table).collect();
    // Many open workbooks would hold all their strings.
    *lock(&book) = Some(opened).filter(|_| !options.is_glob() && input.member.is_none());
    tables
}

impl SheetLayout {
    /// Reads on a thread of its own, since the readers lend their cells and cannot be put down.
    pub fn reader<'a>(
        &'a self,
        input: &'a InputFile,
        places: &'a [Option<usize>],
        progress: &'a AtomicU64,
        skipped: &'a AtomicU64,
    ) -> Result<
        impl FnMut(&mut UnitList<CellRow>) -> Result<bool, ExtractError> + Send + 'a,
        ExtractError,
    > {
        let reopen = || Book::open(&self.file, Some(self.package.clone()));
        let mut book = lock(&self.book).take().map_or_else(reopen, Ok)?;
        book.keeps_currencies = self.keeps_currencies;
        let merges =
            book.tall_merges(&self.name).map_err(|reason| ExtractError::file(&input.file, reason));
        let mut merges = MergedCells::new(merges?);
        let (sender, receiver) = sync_channel(2);
        let (name, shared) = (self.name.clone(), Some(self.book.clone()).filter(|_| !self.is_last));
        let read = move || {
            let (mut rows, mut bytes) = (Vec::new(), 0);
            let outcome = cells::read(&mut book, &name, &mut |row| {
                bytes = if rows.is_empty() { 0 } else { bytes } + row.text.len();
                rows.push(row);
                (rows.len() < ROWS_AT_ONCE && bytes < BYTES_AT_ONCE)
                    || sender.send((std::mem::take(&mut rows), Ok(true))).is_ok()
            });
            shared.inspect(|shared| *lock(shared) = Some(book));
            drop(sender.send((rows, outcome.map(|()| false))));
        };
        std::thread::Builder::new()
            .spawn(read)
            .map_err(|source| ExtractError::Io { file: input.file.name.clone(), source })?;
        Ok(move |units: &mut UnitList<CellRow>| {
            let (rows, outcome) =
                receiver.recv().unwrap_or_else(|_| (Vec::new(), Err("it is damaged".into())));
            for row in rows.into_iter().filter(|row| row.line >= self.grid.first_line) {
                merges.enter(&row);
                match self.grid.record(row, places, |column| merges.get(column)) {
                    Some(row) => units.push(row),
                    None => _ = skipped.fetch_add(1, Ordering::Relaxed),
                }
            }
            progress.fetch_add(if outcome == Ok(true) { 0 } else { input.size }, Ordering::Relaxed);
            outcome.map_err(|reason| ExtractError::file(&input.file, reason))
        })
    }
}
