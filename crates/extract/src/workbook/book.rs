//! An open workbook of any kind.

use std::fs::File;
use std::io::{self, BufReader, Seek};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use calamine::{Dimensions, Reader, SheetType, Sheets};
use siftload_core::{Reason, reason};

use super::package::{self, BookKind, Package};
use crate::ExtractError;
use crate::files::InputFile;

pub(super) struct Book {
    pub sheets: Sheets<BufReader<File>>,
    pub package: Arc<Package>,
    /// A field takes the currencies that formats show.
    pub keeps_currencies: bool,
    pub input: InputFile,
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
        other => reason!("it is damaged, or no workbook ({other})"),
    })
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
            Ok(match package.kind {
                BookKind::Xlsx => Sheets::Xlsx(Reader::new(reader()?)?),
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
            })
        };
        Ok(Self {
            keeps_currencies: false,
            sheets: guarded(open).map_err(failed)?,
            package,
            input: input.clone(),
        })
    }

    pub fn worksheets(&self) -> Vec<calamine::Sheet> {
        self.sheets
            .sheets_metadata()
            .iter()
            .filter(|sheet| sheet.typ == SheetType::WorkSheet)
            .cloned()
            .collect()
    }

    /// The serial number of 1 January 1970.
    pub fn epoch(&self) -> u16 {
        let is_1904 = match &self.sheets {
            Sheets::Xls(book) => book.has_1904_epoch(),
            Sheets::Xlsx(book) => book.has_1904_epoch(),
            Sheets::Xlsb(book) => book.has_1904_epoch(),
            _ => false,
        };
        if is_1904 { 24_107 } else { 25_569 }
    }

    /// The number of columns that a sheet says it uses.
    pub fn width(&mut self, sheet: &str) -> Result<usize, Reason> {
        let last = guarded(|| {
            Ok(match &mut self.sheets {
                Sheets::Xlsx(book) => book.worksheet_cells_reader(sheet)?.dimensions().end,
                Sheets::Xlsb(book) => book.worksheet_cells_reader(sheet)?.dimensions().end,
                held => held.worksheet_range(sheet)?.end().unwrap_or_default(),
            })
        });
        Ok(last?.1.min(super::cells::MAX_COLUMNS) as usize + 1)
    }

    /// The merged cells of a sheet that span several rows.
    pub fn tall_merges(&mut self, sheet: &str) -> Result<Vec<Dimensions>, Reason> {
        let mut merges = guarded(|| {
            Ok(match &mut self.sheets {
                Sheets::Xlsx(book) if self.package.has_tall_merges => {
                    book.merge_cells_by_sheet_name(sheet)?
                }
                Sheets::Xlsb(book) => book.merge_cells_by_sheet_name(sheet)?,
                Sheets::Xls(book) => book.merge_cells_by_sheet_name(sheet)?,
                _ => self
                    .package
                    .merges
                    .iter()
                    .filter(|(own, _)| own == sheet)
                    .map(|(_, cells)| *cells)
                    .collect(),
            })
        })?;
        merges.retain(|cells| cells.end.0 > cells.start.0);
        Ok(merges)
    }
}
