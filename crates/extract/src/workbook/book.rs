//! An open workbook of any kind.

use std::fs::File;
use std::io::{self, BufReader, Seek};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use calamine::{Dimensions, Reader, SheetType, Sheets};
use siftload_core::{Reason, reason};

use super::package::{self, BookKind, Package};
use super::xlsx::{SheetItem, Xlsx};
use crate::ExtractError;
use crate::files::InputFile;

pub(super) enum BookReader {
    Xlsx(Box<Xlsx>),
    Library(Box<Sheets<BufReader<File>>>),
}

pub(super) struct Book {
    pub reader: BookReader,
    pub package: Arc<Package>,
    /// A field takes the currencies that formats show.
    pub keeps_currencies: bool,
}

/// The library asserts on some damaged files.
pub(super) fn guarded<T>(read: impl FnOnce() -> Result<T, calamine::Error>) -> Result<T, Reason> {
    use calamine::{Error, OdsError, XlsError, XlsbError, XlsxError};
    let outcome = catch_unwind(AssertUnwindSafe(read)).map_err(|_| "it is damaged")?;
    outcome.map_err(|error| match error {
        Error::Io(limit) if limit.kind() == io::ErrorKind::FileTooLarge => limit.to_string().into(),
        Error::Xls(XlsError::CellLimitExceeded { .. }) => package::TOO_SPREAD.into(),
        Error::Ods(OdsError::Password)
        | Error::Xls(XlsError::Password)
        | Error::Xlsb(XlsbError::Password)
        | Error::Xlsx(XlsxError::Password) => {
            Reason::from("it is encrypted").advise("save it without a password")
        }
        Error::Io(cause) => reason!("it is damaged, or no workbook ({cause})"),
        other => reason!("it is damaged, or no workbook ({other})"),
    })
}

/// An error of the xlsx reader as one of the library's.
pub(super) fn damage(error: Box<dyn std::error::Error + Send + Sync>) -> calamine::Error {
    error.downcast().map_or_else(|other| io::Error::other(other).into(), |own| *own)
}

impl Book {
    /// The package is looked through, unless that has been done.
    pub fn open(input: &InputFile, known: Option<Arc<Package>>) -> Result<Self, ExtractError> {
        let (file, failed) = (input.seekable()?, |reason| ExtractError::file(&input.file, reason));
        let package =
            known.map_or_else(|| package::inspect(&file).map(Arc::new), Ok).map_err(failed)?;
        let reader =
            || file.try_clone().and_then(|mut file| file.rewind().map(|()| BufReader::new(file)));
        let open = || {
            Ok(BookReader::Library(Box::new(match package.kind {
                BookKind::Xlsx => {
                    return Ok(BookReader::Xlsx(Xlsx::open(reader()?).map_err(damage)?.into()));
                }
                BookKind::Xlsb => Sheets::Xlsb(Reader::new(reader()?)?),
                BookKind::Ods => Sheets::Ods(Reader::new(reader()?)?),
                // An encrypted xlsx file is in the same kind of container.
                BookKind::Xls
                    if let Err(error @ calamine::XlsxError::Password) =
                        calamine::Xlsx::new(reader()?) =>
                {
                    return Err(error.into());
                }
                BookKind::Xls => {
                    // The library holds all its sheets as rectangles.
                    let mut options = calamine::XlsOptions::default();
                    options.max_cells =
                        (package::MAX_SPREAD_CELLS + file.metadata()?.len()) as usize;
                    Sheets::Xls(calamine::Xls::new_with_options(reader()?, options)?)
                }
            })))
        };
        Ok(Self { keeps_currencies: false, reader: guarded(open).map_err(failed)?, package })
    }

    pub fn worksheets(&self) -> Vec<calamine::Sheet> {
        match &self.reader {
            BookReader::Xlsx(book) => book.sheets.iter().map(|(sheet, _)| sheet.clone()).collect(),
            BookReader::Library(book) => book
                .sheets_metadata()
                .iter()
                .filter(|sheet| sheet.typ == SheetType::WorkSheet)
                .cloned()
                .collect(),
        }
    }

    /// The serial number of 1 January 1970.
    pub fn epoch(&self) -> u16 {
        let is_1904 = match &self.reader {
            BookReader::Xlsx(book) => book.shared.is_1904,
            BookReader::Library(book) => match &**book {
                Sheets::Xls(book) => book.has_1904_epoch(),
                Sheets::Xlsb(book) => book.has_1904_epoch(),
                _ => false,
            },
        };
        if is_1904 { 24_107 } else { 25_569 }
    }

    /// The number of columns that a sheet says it uses.
    pub fn width(&mut self, sheet: &str) -> Result<usize, Reason> {
        let last = guarded(|| match &mut self.reader {
            BookReader::Xlsx(book) => {
                let mut last = (0, 0);
                let first = book.walk(sheet, |item, _| {
                    if let SheetItem::Extent(cells) = item {
                        last = cells.end;
                    }
                    Ok(false)
                });
                first.map(|()| last).map_err(damage)
            }
            BookReader::Library(book) => Ok(match &mut **book {
                Sheets::Xlsb(book) => book.worksheet_cells_reader(sheet)?.dimensions().end,
                held => held.worksheet_range(sheet)?.end().unwrap_or_default(),
            }),
        });
        Ok(last?.1.min(super::cells::MAX_COLUMNS) as usize + 1)
    }

    /// The merged cells of a sheet that span several rows.
    pub fn tall_merges(&mut self, sheet: &str) -> Result<Vec<Dimensions>, Reason> {
        let of_ods = self.package.merges.iter().filter(|(own, _)| own == sheet);
        let mut merges: Vec<_> = of_ods.map(|(_, cells)| *cells).collect();
        guarded(|| match &mut self.reader {
            BookReader::Xlsx(_) if !self.package.has_tall_merges => Ok(()),
            BookReader::Xlsx(book) => {
                let all = book.walk(sheet, |item, _| {
                    if let SheetItem::Merge(cells) = item {
                        merges.push(cells);
                    }
                    Ok(true)
                });
                all.map_err(damage)
            }
            BookReader::Library(book) => {
                match &mut **book {
                    Sheets::Xlsb(book) => merges = book.merge_cells_by_sheet_name(sheet)?,
                    Sheets::Xls(book) => merges = book.merge_cells_by_sheet_name(sheet)?,
                    _ => {}
                }
                Ok(())
            }
        })?;
        merges.retain(|cells| cells.end.0 > cells.start.0);
        Ok(merges)
    }
}
