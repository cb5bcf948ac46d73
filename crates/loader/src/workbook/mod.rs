//! Sheets of xlsx workbooks, which are replaced. The loads of a session only gather their rows, and
//! each workbook is written once, when that commits.

mod cells;

use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field, SchemaRef};
use bytes::Bytes;
use calamine::{Data, Range, Reader, Xlsx};
use rust_xlsxwriter::Workbook;
use siftload_commit::{Disk, if_found};
use siftload_core::flow::lock;
use siftload_core::spool::Spool;
use siftload_core::{Quoted, names};

use crate::error::{LoadError, Result, mismatch};
use crate::memo::SavedMemo;
use crate::merge::KeyFilter;
use crate::plan::LoadPlan;
use crate::read::{Visitor, visit_texts};
use crate::sidecar::{Sidecar, sidecar_path};
use crate::table::{
    EncodedRows, RowEncoding, StoredSchema, StoredTable, TableColumn, Updates, foreign_package,
};
use crate::{Address, Counts, RowGroup, Session};

/// A sheet holds no more, besides its header.
const MAX_ROWS: usize = 1_048_575;

type OldBook = Xlsx<Cursor<Vec<u8>>>;

fn unreadable(error: impl std::fmt::Display) -> LoadError {
    LoadError::Table(format!("it is not a readable workbook ({error})"))
}

fn old_book(disk: &Disk, path: &Path) -> Result<Option<OldBook>> {
    let (Some(file), mut bytes) = (if_found(disk.open(path))?, Vec::new()) else {
        return Ok(None);
    };
    file.streamed().read_to_end(&mut bytes)?;
    Xlsx::new(Cursor::new(bytes)).map(Some).map_err(unreadable)
}

fn own_name(book: &OldBook, sheet: &str) -> Option<String> {
    book.sheet_names().into_iter().find(|name| names::same(name, sheet))
}

fn old_cells(disk: &Disk, path: &Path, sheet: &str) -> Result<Option<Range<Data>>> {
    let Some(mut book) = old_book(disk, path)? else { return Ok(None) };
    own_name(&book, sheet).map(|name| book.worksheet_range(&name).map_err(unreadable)).transpose()
}

/// The sheets of a session, in their order.
#[derive(Default)]
pub(crate) struct StagedSheets(Vec<StagedSheet>);

struct StagedSheet {
    book: PathBuf,
    name: String,
    /// Without new rows, it keeps those that it has.
    rows: Mutex<Option<(SchemaRef, Spool)>>,
}

impl StagedSheets {
    pub fn of(tables: &[&Address]) -> Self {
        let sheet = |table: &&Address| match table {
            Address::Sheet(book, name) => {
                Some(StagedSheet { book: book.clone(), name: name.clone(), rows: Mutex::default() })
            }
            _ => None,
        };
        Self(tables.iter().filter_map(sheet).collect())
    }

    fn in_book(&self, path: &Path) -> impl Iterator<Item = &StagedSheet> {
        self.0.iter().filter(move |sheet| sheet.book == path)
    }

    /// Stages each workbook in which a sheet has new rows.
    pub fn write(&self, session: &Session) -> Result<()> {
        while let Some(changed) = self.0.iter().find(|sheet| lock(&sheet.rows).is_some()) {
            let (path, mut book) = (&changed.book, Workbook::new());
            for StagedSheet { name, rows, .. } in self.in_book(path) {
                let new = lock(rows).take();
                let old = if new.is_none() { old_cells(session.disk(), path, name)? } else { None };
                let sheet = book
                    .add_worksheet_with_constant_memory()
                    .and_then(|sheet| sheet.set_name(name))
                    .map_err(io::Error::other)?;
                old.map_or(Ok(()), |old| cells::copy(sheet, &old)).map_err(io::Error::other)?;
                new.map_or(Ok(()), |(schema, rows)| {
                    cells::write(sheet, &schema, rows, &session.disk().cancel)
                })?;
            }
            let (place, mut out) =
                (session.place(path)?, io::BufWriter::new(session.place(path)?.stage_large()?));
            book.save_to_writer(&mut out).map_err(io::Error::other)?;
            place.replace(out.into_inner().map_err(io::IntoInnerError::into_error)?)?;
        }
        Ok(())
    }
}

pub(crate) struct SheetTable<'s> {
    staged: &'s StagedSheet,
    sidecar: Sidecar<'s>,
    stored: StoredSchema,
    old_rows: u64,
    rows: Spool,
}

impl<'s> SheetTable<'s> {
    pub fn open(session: &'s Session, path: &Path, name: &str) -> Result<Self> {
        let mut sidecar = Sidecar::new(session, sidecar_path(path, Some(name)))?;
        let named = |name: &str| {
            session
                .sheets
                .0
                .iter()
                .find(|sheet| sheet.book == path && names::same(&sheet.name, name))
        };
        let (mut stored, mut old_rows) = (StoredSchema::default(), 0);
        if let Some(mut book) = old_book(session.disk(), path)? {
            if let Some(other) = book.sheet_names().iter().find(|other| named(other).is_none()) {
                return mismatch(format!(
                    "the workbook is written anew, and would lose its sheet {}; write to another file",
                    Quoted(other)
                ));
            }
            if let Some(name) = own_name(&book, name) {
                old_rows = book
                    .worksheet_cells_reader(&name)
                    .map_err(unreadable)?
                    .dimensions()
                    .end
                    .0
                    .into();
                stored.stamp = sidecar.read()?;
            }
        }
        stored.is_empty = old_rows == 0;
        let staged = named(name).ok_or_else(foreign_package)?;
        Ok(Self { staged, sidecar, stored, old_rows, rows: session.spool(false) })
    }
}

impl StoredTable for SheetTable<'_> {
    fn stored(&self) -> &StoredSchema {
        &self.stored
    }

    fn memo(&mut self) -> Result<SavedMemo> {
        Ok(SavedMemo::Bytes(self.sidecar.memo.clone()))
    }

    fn new_column(&self, field: &Field) -> Result<TableColumn> {
        let check = Arc::new(|values: ArrayRef| Ok((values.clone(), cells::too_long(&values))));
        Ok(TableColumn {
            check: Some(check),
            ..TableColumn::new(field.name(), field.data_type().clone())
        })
    }

    fn packing(&mut self, _: &LoadPlan) -> Result<RowEncoding> {
        Ok(RowEncoding::Edits)
    }

    fn count(&mut self) -> Result<u64> {
        Ok(self.old_rows)
    }

    fn fetch(
        &mut self,
        _: &LoadPlan,
        _: &KeyFilter,
        _: &(dyn Fn(RecordBatch) -> Result<()> + Sync),
    ) -> Result<()> {
        mismatch("its rows cannot be found by a key")
    }

    fn start(&mut self, plan: &LoadPlan, _: Updates, few: Option<RowGroup>) -> Result<()> {
        self.append(plan, EncodedRows::Edits(few.unwrap_or_default().batches))
    }

    fn append(&mut self, plan: &LoadPlan, rows: EncodedRows) -> Result<()> {
        let EncodedRows::Edits(batches) = rows else { return Err(foreign_package()) };
        batches
            .iter()
            .try_for_each(|edits| Ok::<_, LoadError>(self.rows.push(plan.table_rows(edits)?)?))?;
        match self.rows.rows() {
            1.. if !plan.options.clears() => mismatch("rows cannot be added to a sheet"),
            ..=MAX_ROWS => Ok(()),
            _ => Err(LoadError::Data(format!(
                "it would have more rows than the limit of {MAX_ROWS} for a sheet"
            ))),
        }
    }

    fn finish(
        &mut self,
        plan: &LoadPlan,
        _: &Counts,
        stamp: Option<String>,
        memo: Option<Bytes>,
    ) -> Result<()> {
        *lock(&self.staged.rows) =
            plan.options.clears().then(|| (plan.schema.clone(), self.rows.clone()));
        self.sidecar.write(stamp, memo)
    }
}

/// The rows of a sheet, as text.
pub(crate) fn read(disk: &Disk, path: &Path, sheet: &str, each: &mut Visitor) -> Result<()> {
    disk.open(path)?;
    let Some(old) = old_cells(disk, path, sheet)? else {
        return mismatch("the workbook has no such sheet");
    };
    let mut rows = old.rows().map(|row| row.iter().map(cells::text).collect::<Vec<_>>());
    let names: Vec<_> = rows.next().into_iter().flatten().map(Option::unwrap_or_default).collect();
    visit_texts(&names, rows.map(Ok), each)
}
