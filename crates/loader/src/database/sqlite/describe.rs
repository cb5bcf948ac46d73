//! What only a query can tell of a column.

use arrow::datatypes::DataType;
use rusqlite::{Connection, OptionalExtension};

use crate::collation::Collation;
use crate::database::sql::quote;
use crate::error::Result;
use crate::table::TableColumn;

/// Adds to a column of a table how it compares text, and how it holds times.
pub(super) fn complete(
    connection: &Connection,
    table: &str,
    column: &mut TableColumn,
) -> Result<()> {
    let (name, from) = (quote(&column.name), format!("main.{}", quote(table)));
    if column.data_type == DataType::Utf8 {
        // A primary key may have a collation of its own.
        let of_key = "SELECT upper(x.coll) FROM pragma_index_list(?1, 'main') l, pragma_index_xinfo(l.name, 'main') x
            WHERE l.origin = 'pk' AND x.key AND x.name = ?2";
        // The column of a compound query has the collation of its first part.
        let text = format!(
            "SELECT CASE WHEN c = 'A' THEN 'NOCASE' WHEN c = 'a ' THEN 'RTRIM' ELSE '' END
            FROM (SELECT {name} AS c FROM {from} WHERE false UNION ALL SELECT 'a' LIMIT 1)"
        );
        let of_key = connection
            .prepare_cached(of_key)?
            .query_row([table, &column.name], |row| row.get(0))
            .optional()?;
        // A collation of another program's is an error only where the column is compared.
        let found: String = of_key.unwrap_or_else(|| {
            connection.query_row(&text, [], |row| row.get(0)).unwrap_or_default()
        });
        column.collation = match &*found {
            "NOCASE" => Collation::AsciiCase,
            "RTRIM" => Collation::LastSpaces,
            _ => Collation::Exact,
        };
    } else if matches!(column.data_type, DataType::Timestamp(..)) {
        // Smaller numbers are Julian days or dates such as 20260301, and larger ones are not seconds.
        let query = format!(
            "SELECT typeof({name}) IN ('integer', 'real') AND {name} BETWEEN 1e8 AND 1e11 FROM {from} WHERE {name} NOT NULL LIMIT 1"
        );
        column.is_unix_time =
            connection.query_row(&query, [], |row| row.get(0)).optional()? == Some(true);
    }
    Ok(())
}

/// What makes a comparison of a column follow its collation, even if that is only its key's.
pub(super) fn collate(column: &TableColumn) -> &'static str {
    match column.collation {
        Collation::AsciiCase => " COLLATE NOCASE",
        Collation::LastSpaces => " COLLATE RTRIM",
        _ => "",
    }
}
