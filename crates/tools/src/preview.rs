//! The first records of a pipeline's sources, and what each step did for them.

use std::fmt::Write;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use siftload::Pipeline;
use siftload_core::{Batch, Location, Quoted, escape_controls};
use siftload_extract::{ParsedChunk, Source, Trace};

use crate::ToolError;

/// Shows at most `records` records of each source, as they are before any transform.
///
/// # Errors
///
/// Fails if an attribute is wrong, or a file cannot be read.
pub fn preview_pipeline(
    pipeline: &Pipeline,
    records: usize,
    is_traced: bool,
) -> Result<String, ToolError> {
    let step = |trace: &Trace| pipeline.line(&trace.site);
    let shown = pipeline
        .sources()
        .iter()
        .map(|source| preview_source(source, records, is_traced.then_some(&step)));
    Ok(shown.collect::<Result<Vec<_>, _>>()?.join("\n"))
}

/// With `step`, which gives the line of a step in its pipeline, the records are traced.
pub(crate) fn preview_source(
    source: &Source,
    records: usize,
    step: Option<&dyn Fn(&Trace) -> usize>,
) -> Result<String, ToolError> {
    let (mut out, mut shown) =
        (source.notes().map(|note| format!("note: {note}\n")).collect::<String>(), 0);
    let mut chunks =
        if step.is_some() { source.chunks(records).traced() } else { source.chunks(records) };
    while shown < records
        && let Some(chunk) = chunks.next()
    {
        let ParsedChunk { batch, traces, .. } =
            chunk.and_then(|chunk| chunk.parse()).map_err(ToolError::run)?;
        for row in 0..batch.rows() {
            let error = batch.errors().iter().find(|error| error.row == row);
            let is_record = batch.live().value(row) || error.is_some();
            if shown == records || !(is_record || step.is_some()) {
                continue;
            }
            shown += usize::from(is_record);
            let title = if is_record { format!("record {shown}") } else { "no record".into() };
            let _ = writeln!(out, "{title}: {}", batch.origins().location(row));
            for (trace, step) in traces
                .iter()
                .filter(|trace| trace.record == row)
                .filter_map(|trace| Some((trace, step?)))
            {
                let place =
                    Location { file: batch.origins().file.clone(), line: trace.line }.to_string();
                let place = place.rsplit(", ").next().unwrap_or_default();
                let text = trace
                    .text
                    .as_deref()
                    .map(|text| format!("{} ", Quoted(text)))
                    .unwrap_or_default();
                let _ = writeln!(
                    out,
                    "  | step on line {:<4} {place:<10} {text}=> {}",
                    step(trace),
                    escape_controls(&trace.outcome)
                );
            }
            match error {
                Some(error) => _ = writeln!(out, "  error: {}", error.locate(batch.origins())),
                None if is_record => {
                    write_record(source, &batch, row, &mut out).map_err(ToolError::run)?
                }
                None => {}
            }
        }
    }
    Ok(if shown == 0 { out + "there are no records\n" } else { out })
}

fn spell(column: &ArrayRef, row: usize) -> Result<String, arrow::error::ArrowError> {
    let text = ArrayFormatter::try_new(column, &FormatOptions::new().with_null("∅"))?
        .value(row)
        .try_to_string()?;
    Ok(if column.data_type().is_string() && column.is_valid(row) {
        Quoted(&text).to_string()
    } else {
        escape_controls(&text)
    })
}

fn write_record(
    source: &Source,
    batch: &Batch,
    row: usize,
    out: &mut String,
) -> Result<(), arrow::error::ArrowError> {
    let fields = source.schema().fields();
    let width = fields.iter().map(|field| field.name().chars().count()).max().unwrap_or(0);
    for (field, column) in fields.iter().zip(batch.columns()) {
        let _ =
            writeln!(out, "  {:<width$}  {}", escape_controls(field.name()), spell(column, row)?);
    }
    write_details(source, "", batch.columns(), row, out)
}

/// `columns` have one value for each row of the table at `path`, as far as they are its details'.
fn write_details(
    source: &Source,
    path: &str,
    columns: &[ArrayRef],
    row: usize,
    out: &mut String,
) -> Result<(), arrow::error::ArrowError> {
    let children = source.details().iter().filter(|detail| {
        detail.path.rsplit_once('.').map_or("", |(parent, _)| parent).eq_ignore_ascii_case(path)
    });
    for detail in children {
        let items = |column: &ArrayRef| {
            column
                .as_list_opt::<i32>()
                .filter(|lists| row < lists.len())
                .map_or_else(|| column.clone(), |lists| lists.value(row))
        };
        let columns: Vec<_> = columns.iter().map(items).collect();
        let indent = "  ".repeat(detail.path.split('.').count());
        for item in 0..columns[detail.positions].len() {
            let _ = write!(out, "{indent}{}[{}]", escape_controls(&detail.path), item + 1);
            for (field, column) in
                detail.schema.fields().iter().zip(&columns[detail.positions + 1..])
            {
                let _ = write!(out, "  {}={}", escape_controls(field.name()), spell(column, item)?);
            }
            out.push('\n');
            write_details(source, &detail.path, &columns, item, out)?;
        }
    }
    Ok(())
}
