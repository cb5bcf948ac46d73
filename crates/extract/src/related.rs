//! Finds the file that does not belong among a source's others, such as a saved error page.

use std::collections::HashSet;

use siftload_core::names;

use crate::table::FileTable;
use crate::{ExtractError, FieldOptions, SourceOptions};

fn columns(table: &FileTable) -> impl Iterator<Item = String> {
    table.layout.columns().iter().map(|column| names::key(column.name()))
}

/// Whether it has columns, and none that is declared, used or known.
pub(crate) fn is_stranger(table: &FileTable, options: &SourceOptions) -> bool {
    let declared =
        options.fields.iter().filter_map(FieldOptions::column).chain(options.steps.columns());
    let wanted =
        declared.chain(options.expected.iter().chain(&options.known_columns).map(String::as_str));
    let ours: HashSet<String> = columns(table).collect();
    !ours.is_empty() && !wanted.map(names::key).any(|name| ours.contains(&name))
}

pub(crate) fn stranger_error(table: &FileTable) -> ExtractError {
    table.misfit(
        "it has none of the columns that the pipeline uses; its header may be missing".into(),
    )
}

/// Whether it is one of all sheets, which may lack any column. Workbooks often have one of another kind.
pub(crate) fn is_odd_sheet(table: &FileTable, options: &SourceOptions) -> bool {
    options.missing_columns_null
        && options.sheet.as_deref() == Some("*")
        && table.layout.sheet().is_some()
}

/// Fails for a stranger that shares no column with the files that are none.
pub(crate) fn check_strangers(
    tables: &[FileTable],
    options: &SourceOptions,
) -> Result<(), ExtractError> {
    let (strangers, others): (Vec<_>, Vec<_>) = tables
        .iter()
        .filter(|table| !is_odd_sheet(table, options))
        .partition(|table| is_stranger(table, options));
    let known: HashSet<String> =
        others.into_iter().filter(|_| !strangers.is_empty()).flat_map(columns).collect();
    let is_unrelated =
        |table: &&FileTable| !known.is_empty() && !columns(table).any(|name| known.contains(&name));
    strangers.into_iter().find(is_unrelated).map_or(Ok(()), |table| Err(stranger_error(table)))
}

/// Where columns may be missing, nothing else would show that a file lacks its header.
pub(crate) fn check_related(
    tables: &[FileTable],
    options: &SourceOptions,
) -> Result<(), ExtractError> {
    let mut known: HashSet<_> =
        options.fields.iter().filter_map(FieldOptions::column).map(names::key).collect();
    let is_lenient =
        options.missing_columns_null || options.columns_may_vary || options.absent.is_some();
    if is_lenient {
        check_strangers(tables, options)?;
    }
    for (place, table) in tables.iter().enumerate().filter(|_| is_lenient) {
        let texts: Vec<_> = columns(table).collect();
        if place > 0
            && table.layout.named().is_some()
            && !is_odd_sheet(table, options)
            && !texts.iter().any(|name| known.contains(name))
        {
            return Err(table.misfit(
                "it has none of the columns of those before it; its header may be missing".into(),
            ));
        }
        known.extend(texts);
    }
    Ok(())
}
