//! Moves rows to and from the server in bulk, as text.

use std::io::Write;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListBuilder, StringBuilder};
use arrow::datatypes::DataType;
use postgres::Client;
use postgres::fallible_iterator::FallibleIterator;

use super::types::ANY_NUMBER;
use crate::ValueFormatter;
use crate::database::sql::{list, quote};
use crate::error::Result;
use crate::read::{READ_BYTES, READ_ROWS};
use crate::table::TableColumn;

/// The bytes that are sent at a time.
const SENT_BYTES: usize = 64 << 10;

/// Makes a temporary table whose columns have these names and types, and fills it. The server
/// reads one batch while the next is spelled.
pub(super) fn stage(
    client: &mut Client,
    table: &str,
    columns: &[(String, &str)],
    batches: impl Iterator<Item = Result<Vec<ArrayRef>>>,
) -> Result<()> {
    let columns = list(columns.iter().map(|(name, declared)| format!("{name} {declared}")));
    client.batch_execute(&format!(
        "DROP TABLE IF EXISTS {table}; CREATE TEMP TABLE {table} ({columns}) ON COMMIT DROP"
    ))?;
    let mut writer = client.copy_in(&format!("COPY {table} FROM STDIN"))?;
    let (mut lines, mut buffer) = (String::new(), String::new());
    for arrays in batches {
        let arrays = arrays?;
        let items = arrays.iter().map(|array| {
            ValueFormatter::new(array.as_list_opt::<i32>().map_or(array, |lists| lists.values()))
        });
        let spellings = items.collect::<Result<Vec<_>, _>>()?;
        for row in 0..arrays[0].len() {
            for (array, spelling) in arrays.iter().zip(&spellings) {
                write_cell(array, spelling, row, &mut buffer, &mut lines)?;
                lines.push('\t');
            }
            lines.pop();
            lines.push('\n');
            if lines.len() >= SENT_BYTES {
                writer.write_all(lines.as_bytes())?;
                lines.clear();
            }
        }
    }
    writer.write_all(lines.as_bytes())?;
    writer.finish()?;
    Ok(())
}

/// For a list, `spelling` is that of the items.
fn write_cell(
    array: &ArrayRef,
    spelling: &ValueFormatter,
    row: usize,
    buffer: &mut String,
    out: &mut String,
) -> Result<()> {
    match array.data_type() {
        _ if array.is_null(row) => out.push_str("\\N"),
        DataType::List(_) => {
            let offsets = array.as_list::<i32>().offsets();
            let items = (offsets[row]..offsets[row + 1]).map(|item| {
                let text = spelling.get(item as usize, buffer)?;
                Ok(text.map_or("NULL".into(), |text| {
                    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
                }))
            });
            escape(&format!("{{{}}}", items.collect::<Result<Vec<String>>>()?.join(",")), out);
        }
        &ANY_NUMBER => out.push_str(
            spelling
                .get(row, buffer)?
                .unwrap_or_default()
                .trim_end_matches('0')
                .trim_end_matches('.'),
        ),
        other => {
            out.push_str(if other.is_binary() { "\\\\x" } else { "" });
            escape(spelling.get(row, buffer)?.unwrap_or_default(), out);
        }
    }
    Ok(())
}

fn escape(mut text: &str, out: &mut String) {
    while let Some(at) = text.bytes().position(|byte| matches!(byte, b'\\' | b'\t' | b'\n' | b'\r'))
    {
        out.push_str(&text[..at]);
        out.extend(char::from(text.as_bytes()[at]).escape_default());
        text = &text[at + 1..];
    }
    out.push_str(text);
}

/// Gives the `leading` expressions and the columns of the rows `from` somewhere, where the table
/// is `t`. They come as text or lists of text, in one batch or more.
pub(super) fn select<'a>(
    client: &mut Client,
    leading: &[&str],
    columns: impl Iterator<Item = &'a TableColumn>,
    from: &str,
    mut each: impl FnMut(Vec<ArrayRef>) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let columns = columns.map(|column| {
        // The connection's zone may have had offsets with seconds, which are not read back.
        let is_zoned = matches!(column.data_type, DataType::Timestamp(_, Some(_)));
        let zone = if is_zoned { " AT TIME ZONE 'UTC'" } else { "" };
        (format!("(t.{}{zone})", quote(&column.name)), column.data_type.is_nested())
    });
    let wanted: Vec<(String, bool)> =
        leading.iter().map(|&text| (text.into(), false)).chain(columns).collect();
    let casts = wanted
        .iter()
        .map(|(value, is_list)| format!("{value}::text{}", if *is_list { "[]" } else { "" }));
    let mut rows = client.query_raw(&format!("SELECT {} FROM {from}", list(casts)), [0; 0])?;
    loop {
        let (mut builders, mut count) =
            (wanted.iter().map(|_| ListBuilder::new(StringBuilder::new())).collect::<Vec<_>>(), 0);
        let (mut bytes, mut is_full) = (0, false);
        while !is_full && let Some(row) = rows.next()? {
            for (place, (builder, (_, is_list))) in builders.iter_mut().zip(&wanted).enumerate() {
                if *is_list {
                    builder.append_option(row.try_get::<_, Option<Vec<Option<&str>>>>(place)?);
                } else {
                    builder.values().append_option(row.try_get::<_, Option<&str>>(place)?);
                }
            }
            (count, bytes) = (count + 1, bytes + row.raw_size_bytes());
            is_full = count == READ_ROWS || bytes > READ_BYTES;
        }
        let arrays = builders.iter_mut().zip(&wanted).map(|(builder, (_, is_list))| -> ArrayRef {
            if *is_list { Arc::new(builder.finish()) } else { Arc::new(builder.values().finish()) }
        });
        if each(arrays.collect())?.is_break() || !is_full {
            return Ok(());
        }
    }
}
