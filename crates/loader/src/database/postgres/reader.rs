//! A table or a query of a server as a source, through binary COPY.

use std::io::BufRead;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use postgres::error::SqlState;
use siftload_commit::Disk;
use siftload_core::Quoted;
use siftload_core::flow::lock;

use super::{Postgres, TableName, binary, types};
use crate::PostgresUrl;
use crate::database::sql::list;
use crate::error::{LoadError, Result, mismatch};
use crate::read::READ_BYTES;
use crate::source::{
    Piece, PieceSink, Pieces, QUOTED_VALUE, Query, Selection, TableReader, in_background,
};

/// A scan that joins one under way would start at any row.
const BEGIN: &str =
    "BEGIN READ ONLY; SET LOCAL DateStyle = 'ISO, YMD'; SET LOCAL synchronize_seqscans = off";

/// It holds no connection between readings, so that no transaction idles.
pub(in crate::database) struct PostgresReader {
    url: PostgresUrl,
    disk: Disk,
    /// COPY takes no parameters. So they are bound to settings of the transaction, which this text reads.
    query: String,
    values: Vec<String>,
    schema: SchemaRef,
}

fn connect(url: &PostgresUrl, disk: &Disk) -> Result<Postgres> {
    let database = Postgres::open(url, disk)?;
    lock(&database.client).batch_execute(BEGIN)?;
    Ok(database)
}

/// What the server finds wrong with a statement is to be mended in the pipeline.
fn wrong_query(error: postgres::Error) -> LoadError {
    match error.code() {
        Some(&SqlState::INDETERMINATE_DATATYPE) => LoadError::Mismatch(format!(
            "{}; give it one, as in ${{day}}::date, and put no quotes around a parameter",
            LoadError::from(error)
        )),
        Some(code)
            if code.code().starts_with("42") && *code != SqlState::INSUFFICIENT_PRIVILEGE =>
        {
            LoadError::Mismatch(LoadError::from(error).to_string())
        }
        Some(&SqlState::FEATURE_NOT_SUPPORTED) => {
            LoadError::Mismatch(LoadError::from(error).to_string())
        }
        _ => error.into(),
    }
}

/// The type in which the server is to send values.
fn sent_as(data_type: &DataType) -> String {
    match data_type {
        DataType::List(item) => return sent_as(item.data_type()) + "[]",
        DataType::Int16 => "int2",
        DataType::Int32 => "int4",
        DataType::Int64 => "int8",
        DataType::Float32 => "float4",
        DataType::Float64 => "float8",
        DataType::Boolean => "bool",
        DataType::Binary => "bytea",
        DataType::Date32 => "date",
        DataType::Time64(_) => "time",
        DataType::Timestamp(TimeUnit::Microsecond, None) => "timestamp",
        DataType::Timestamp(..) => "timestamptz",
        DataType::Decimal128(..) => "numeric",
        _ => "text",
    }
    .into()
}

impl PostgresReader {
    pub fn open(url: &PostgresUrl, selection: Selection, disk: &Disk) -> Result<Self> {
        let database = connect(url, disk)?;
        let query = match selection {
            Selection::Query(query) => query.clone(),
            Selection::Table(name) => match TableName::find(&mut lock(&database.client), name)? {
                TableName { found: None, .. } => {
                    return Err(LoadError::Table(format!("there is no table {}", Quoted(name))));
                }
                table => {
                    Query { start: format!("SELECT * FROM {}", table.quoted()), ..Query::default() }
                }
            },
        };
        // On its own it must be one whole statement, so that nothing in it can end the COPY around it.
        let text = query.text(|number| format!("${number}"));
        let statement = lock(&database.client).prepare(&text).map_err(wrong_query)?;
        if statement.params().len() != query.values.len() {
            return mismatch(QUOTED_VALUE);
        } else if statement.columns().is_empty()
            || lock(&database.client).prepare(&format!("SELECT FROM ({text}\n) q")).is_err()
        {
            return mismatch("a query must be a SELECT, and cannot write");
        }
        let name_of = |parameter: &postgres::types::Type| {
            Ok(lock(&database.client)
                .query_one("SELECT format_type($1, -1)", &[&parameter.oid()])?
                .get(0))
        };
        let kinds = statement.params().iter().map(name_of).collect::<Result<Vec<String>>>()?;
        let field = |column: &postgres::Column| {
            // A number of no stated scale gets the widest that is of use.
            let (id, any_number) = (column.type_().oid(), Some(&DataType::Float64));
            let typed = types::column(
                &database.shared(),
                column.name(),
                id,
                column.type_modifier(),
                any_number,
            )?;
            Ok(Field::new(column.name(), typed.data_type, true))
        };
        Ok(Self {
            url: url.clone(),
            disk: disk.clone(),
            query: query.text(|number| {
                format!("(current_setting('siftload.value_{number}')::{})", kinds[number - 1])
            }),
            values: query.values.into_iter().map(|(value, _)| value).collect(),
            schema: Schema::new(statement.columns().iter().map(field).collect::<Result<Vec<_>>>()?)
                .into(),
        })
    }

    fn fetch(&self, columns: &[usize], most: usize, sink: &mut PieceSink) -> Result<()> {
        let (database, schema) =
            (connect(&self.url, &self.disk)?, Arc::new(self.schema.project(columns)?));
        let client = &mut *lock(&database.client);
        for (value, number) in self.values.iter().zip(1..) {
            client.execute(
                "SELECT set_config($1, $2, true)",
                &[&format!("siftload.value_{number}"), value],
            )?;
        }
        let sent = columns.iter().map(|&column| {
            format!("c{column}::{}", sent_as(self.schema.field(column).data_type()))
        });
        let (sent, all) =
            (list(sent), list((0..self.schema.fields().len()).map(|column| format!("c{column}"))));
        let mut messages = client.copy_out(&format!(
            "COPY (SELECT {sent} FROM ({}\n) q({all})) TO STDOUT (FORMAT binary)",
            self.query
        ))?;
        let failed = |error: std::io::Error| {
            error.downcast::<postgres::Error>().map_or_else(LoadError::from, LoadError::from)
        };
        let (mut bytes, mut rows, mut header) = (Vec::new(), 0, binary::HEADER_BYTES);
        loop {
            // The server sends each row as one message, and the first with the header before it.
            let message = messages.fill_buf().map_err(failed)?;
            let (length, row) =
                (message.len(), message.get(std::mem::take(&mut header)..).unwrap_or_default());
            let is_row = length > 0 && row != binary::TRAILER;
            if is_row {
                bytes.extend_from_slice(row);
                rows += 1;
            }
            if rows == most || bytes.len() > READ_BYTES || (length == 0 && rows > 0) {
                let next = Vec::with_capacity(bytes.len() + bytes.len() / 8);
                let (bytes, rows, schema) = (
                    std::mem::replace(&mut bytes, next),
                    std::mem::take(&mut rows),
                    schema.clone(),
                );
                let digest = twox_hash::XxHash64::oneshot(0, &bytes);
                if sink(Piece {
                    rows,
                    digest,
                    decode: Box::new(move || binary::decode(&bytes, rows, &schema)),
                })
                .is_break()
                {
                    return Ok(());
                }
            }
            if length == 0 {
                return Ok(());
            }
            messages.consume(length);
        }
    }
}

impl TableReader for PostgresReader {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn read(self: Arc<Self>, columns: Vec<usize>, rows: usize) -> Pieces<'static> {
        in_background(self.disk.cancel.clone(), move |sink| self.fetch(&columns, rows, sink))
    }
}
