//! A table or a query of a SQLite file as a source.

use std::hash::Hasher;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryBuilder, Float64Builder, Int64Builder, StringBuilder,
};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use rusqlite::Statement;
use rusqlite::config::DbConfig;
use rusqlite::types::ValueRef;
use siftload_commit::Disk;
use siftload_core::flow::lock;
use siftload_core::value::FieldType;
use siftload_core::{ErrorKind, Quoted, RowError};

use super::Sqlite;
use super::types::{self, Affinity, affinity, push_text};
use crate::database::sql::{from_text, list, quote};
use crate::error::{LoadError, Result, mismatch};
use crate::read::READ_BYTES;
use crate::source::{
    Piece, PieceSink, Pieces, QUOTED_VALUE, Query, Selection, TableReader, in_background,
};
use crate::table::TableColumn;

/// Smaller numbers are Julian days or dates such as 20260301, and larger ones are not seconds.
const UNIX_TIMES: std::ops::Range<f64> = 1e8..1e11;

/// It holds no connection between readings, which would keep a load from committing to the same file.
pub(in crate::database) struct SqliteReader {
    path: PathBuf,
    disk: Disk,
    /// The name of the table in a statement, if it is one.
    table: Option<String>,
    query: Query,
    columns: Vec<TableColumn>,
}

fn connect(path: &Path, disk: &Disk) -> Result<Sqlite> {
    path.metadata()?;
    let database = Sqlite::open(path, true, disk)?;
    database.execute_patiently("PRAGMA query_only = ON; PRAGMA cache_size = -2048")?;
    // Otherwise a misspelt name in double quotes would be a text.
    lock(&database.connection).set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    Ok(database)
}

fn prepare<'c>(connection: &'c rusqlite::Connection, query: &Query) -> Result<Statement<'c>> {
    let name = |number| format!(":siftload_{number}_");
    let mut statement = connection.prepare(&query.text(name)).map_err(|error| match error {
        rusqlite::Error::SqlInputError { msg, .. } => LoadError::Mismatch(msg),
        rusqlite::Error::MultipleStatement => {
            LoadError::Mismatch("a query is one statement".into())
        }
        other if other.sqlite_error_code() == Some(rusqlite::ErrorCode::Unknown) => {
            LoadError::Mismatch(other.to_string())
        }
        other => other.into(),
    })?;
    if !statement.readonly() || statement.column_count() == 0 {
        return mismatch("a query must give rows, and cannot write");
    }
    for ((value, _), number) in query.values.iter().zip(1..) {
        let Some(index) = statement.parameter_index(&name(number))? else {
            return mismatch(QUOTED_VALUE);
        };
        statement.raw_bind_parameter(index, value)?;
    }
    match statement.parameter_count() == query.values.len() {
        true => Ok(statement),
        false => {
            mismatch("the query has a placeholder with no value; write a parameter as ${name}")
        }
    }
}

impl SqliteReader {
    pub fn open(path: &Path, selection: Selection, disk: &Disk) -> Result<Self> {
        let database = connect(path, disk)?;
        let connection = lock(&database.connection);
        let (table, query) = match selection {
            Selection::Query(query) => (None, query.clone()),
            Selection::Table(name) => {
                if !connection.prepare("SELECT 1 FROM pragma_table_list(?)")?.exists([name])? {
                    return Err(LoadError::Table(format!("there is no table {}", Quoted(name))));
                }
                (
                    Some(quote(name)),
                    Query { start: format!("SELECT * FROM {}", quote(name)), ..Query::default() },
                )
            }
        };
        let mut statement = prepare(&connection, &query)?;
        let described = |column: rusqlite::Column| {
            types::column(column.name(), column.decl_type().unwrap_or_default().into(), None)
        };
        let mut columns: Vec<TableColumn> = statement.columns().map(described).collect();
        type_by_values(&mut statement, &mut columns, disk)?;
        Ok(Self { path: path.into(), disk: disk.clone(), table, query, columns })
    }

    fn fetch(&self, wanted: &[usize], most: usize, sink: &mut PieceSink) -> Result<()> {
        let (query, places) = match &self.table {
            Some(table) => {
                let names = wanted
                    .iter()
                    .map(|&column| quote(&self.columns[column].name))
                    .chain(["0".into()]);
                // An index that has those columns would give the rows in another order.
                let start = format!("SELECT {} FROM {table} NOT INDEXED", list(names));
                (Query { start, ..Query::default() }, (0..wanted.len()).collect())
            }
            None => (self.query.clone(), wanted.to_vec()),
        };
        let database = connect(&self.path, &self.disk)?;
        let connection = lock(&database.connection);
        let mut statement = prepare(&connection, &query)?;
        let is_same = |(&place, &column): (&usize, &usize)| {
            statement.column_name(place).is_ok_and(|name| name == self.columns[column].name)
        };
        if self.table.is_none() && !places.iter().zip(wanted).all(is_same) {
            return Err(LoadError::Table("its columns changed during the run".into()));
        }
        let mut found = statement.raw_query();
        loop {
            let mut columns: Vec<_> = wanted
                .iter()
                .map(|&column| ColumnBuilder::new(&self.columns[column], most))
                .collect();
            let (mut rows, mut bytes, mut errors) = (0, 0, Vec::new());
            let mut is_full = false;
            while !is_full && let Some(row) = found.next()? {
                for (column, &place) in columns.iter_mut().zip(&places) {
                    let value = row.get_ref(place)?;
                    if let ValueRef::Text(long) | ValueRef::Blob(long) = value {
                        bytes += long.len();
                    }
                    if !column.push(value) {
                        errors.push(column.refuse(rows, value));
                    }
                }
                rows += 1;
                is_full = rows == most || bytes > READ_BYTES;
            }
            if (rows > 0 && sink(piece(columns, rows, errors)).is_break()) || !is_full {
                return Ok(());
            }
        }
    }
}

/// Gives a column whose declaration does not settle its type the one that holds all its values.
fn type_by_values(
    statement: &mut Statement,
    columns: &mut [TableColumn],
    disk: &Disk,
) -> Result<()> {
    let is_open = |column: &TableColumn| {
        column.data_type == DataType::Utf8 && affinity(&column.declared) != Affinity::Text
    };
    let mut open: Vec<(usize, DataType)> = (0..columns.len())
        .filter(|&place| is_open(&columns[place]))
        .map(|place| (place, DataType::Null))
        .collect();
    let mut rows = statement.raw_query();
    while open.iter().any(|(_, seen)| *seen != DataType::Utf8)
        && let Some(row) = rows.next()?
    {
        disk.cancel.check()?;
        for (place, seen) in &mut open {
            *seen = match (&*seen, row.get_ref(*place)?) {
                (_, ValueRef::Null) => continue,
                (DataType::Null | DataType::Int64, ValueRef::Integer(_)) => DataType::Int64,
                (
                    DataType::Null | DataType::Int64 | DataType::Float64,
                    ValueRef::Integer(_) | ValueRef::Real(_),
                ) => DataType::Float64,
                (DataType::Null | DataType::Binary, ValueRef::Blob(_)) => DataType::Binary,
                _ => DataType::Utf8,
            };
        }
    }
    open.into_iter()
        .filter(|(_, seen)| !seen.is_null())
        .for_each(|(place, seen)| columns[place].data_type = seen);
    Ok(())
}

struct ColumnBuilder {
    column: TableColumn,
    values: Values,
}

enum Values {
    Integers(Int64Builder),
    Reals(Float64Builder),
    Blobs(BinaryBuilder),
    /// Text, and all types that SQLite has no storage for.
    Texts(StringBuilder),
}

impl ColumnBuilder {
    fn new(column: &TableColumn, rows: usize) -> Self {
        let rows = rows.min(crate::read::READ_ROWS);
        let values = match column.data_type {
            DataType::Int64 => Values::Integers(Int64Builder::with_capacity(rows)),
            DataType::Float64 => Values::Reals(Float64Builder::with_capacity(rows)),
            DataType::Binary => Values::Blobs(BinaryBuilder::new()),
            _ => Values::Texts(StringBuilder::with_capacity(rows, rows * 16)),
        };
        Self { column: column.clone(), values }
    }

    /// Adds a value, or something else in its place if it is not of the column's type.
    #[inline]
    fn push(&mut self, value: ValueRef) -> bool {
        // The `.import` of SQLite's shell makes empty text of an empty cell.
        let is_null = matches!(value, ValueRef::Null | ValueRef::Text([]));
        match (&mut self.values, value) {
            (Values::Integers(values), ValueRef::Integer(whole)) => values.append_value(whole),
            (Values::Reals(values), ValueRef::Real(number)) => values.append_value(number),
            (Values::Reals(values), ValueRef::Integer(whole))
                if whole.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS =>
            {
                values.append_value(whole as f64)
            }
            (Values::Blobs(values), ValueRef::Blob(bytes) | ValueRef::Text(bytes)) => {
                values.append_value(bytes)
            }
            (Values::Texts(texts), ValueRef::Text(bytes))
                if let Ok(text) = str::from_utf8(bytes) =>
            {
                texts.append_option(
                    Some(text).filter(|_| !is_null || self.column.data_type == DataType::Utf8),
                )
            }
            (Values::Texts(texts), _) => {
                let seconds = value.as_f64().or(value.as_i64().map(|whole| whole as f64));
                self.column.is_unix_time = matches!(self.column.data_type, DataType::Timestamp(..))
                    && seconds.is_ok_and(|seconds| UNIX_TIMES.contains(&seconds));
                return push_text(value, &self.column, texts);
            }
            (other, _) => {
                match other {
                    Values::Integers(values) => values.append_null(),
                    Values::Reals(values) => values.append_null(),
                    Values::Blobs(values) => values.append_null(),
                    Values::Texts(values) => values.append_null(),
                }
                return is_null;
            }
        }
        true
    }

    #[cold]
    fn refuse(&self, row: usize, value: ValueRef) -> RowError {
        let mut text = StringBuilder::new();
        push_text(value, &self.column, &mut text);
        misfit(&self.column, row, text.finish().value(0))
    }
}

fn misfit(column: &TableColumn, row: usize, value: &str) -> RowError {
    let reason = ErrorKind::BadValue.because(format!(
        "it is not of its column's type, {}",
        FieldType::describe(&column.data_type)
    ));
    RowError::in_field(row, &column.name, value, reason.advise("a query can CAST it"))
}

fn piece(builders: Vec<ColumnBuilder>, rows: usize, mut errors: Vec<RowError>) -> Piece {
    let finish = |ColumnBuilder { column, values }| -> (TableColumn, ArrayRef) {
        let values: ArrayRef = match values {
            Values::Integers(mut values) => Arc::new(values.finish()),
            Values::Reals(mut values) => Arc::new(values.finish()),
            Values::Blobs(mut values) => Arc::new(values.finish()),
            Values::Texts(mut values) => Arc::new(values.finish()),
        };
        (column, values)
    };
    let (columns, mut digest): (Vec<_>, _) =
        (builders.into_iter().map(finish).collect(), twox_hash::XxHash64::default());
    for data in columns.iter().map(|(_, values)| values.to_data()) {
        data.buffers()
            .iter()
            .chain(data.nulls().map(|nulls| nulls.buffer()))
            .for_each(|buffer| digest.write(buffer));
    }
    let decode = move || {
        let mut typed = Vec::new();
        for (column, values) in columns {
            if *values.data_type() == column.data_type {
                typed.push(values);
                continue;
            }
            let (read, lost) = from_text(&values, &column.data_type)?;
            errors.extend(
                lost.set_indices()
                    .map(|row| misfit(&column, row, values.as_string::<i32>().value(row))),
            );
            typed.push(read);
        }
        Ok((typed, errors))
    };
    Piece { rows, digest: digest.finish(), decode: Box::new(decode) }
}

impl TableReader for SqliteReader {
    fn schema(&self) -> SchemaRef {
        Schema::new(self.columns.iter().map(TableColumn::field).collect::<Vec<Field>>()).into()
    }

    fn read(self: Arc<Self>, columns: Vec<usize>, rows: usize) -> Pieces<'static> {
        in_background(self.disk.cancel.clone(), move |sink| self.fetch(&columns, rows, sink))
    }
}
