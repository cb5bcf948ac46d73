//! The source of a delimited file, a workbook or a Parquet file.

use siftload_core::{ErrorKind, Quoted, RowError, names};
use siftload_extract::{Format, Source, Survey, TableHead, survey};

use super::profile::Profile;
use super::sketch::{DraftTable, PipelineDraft};
use super::words;

use crate::{ToolError, counted};

const SAMPLE_ROWS: usize = 200;
/// The good and the bad records at the top of a source.
fn sample(source: &Source) -> (usize, usize) {
    let parsed = source.chunks(SAMPLE_ROWS).next().and_then(|chunk| chunk.ok()?.parse().ok());
    parsed.map_or((0, 0), |chunk| (chunk.batch.live().count_set_bits(), chunk.batch.errors().len()))
}

/// A `.txt` file is as often a table as a report.
pub(super) fn try_as_delimited(sketch: &mut PipelineDraft) {
    let mut delimited = sketch.clone();
    delimited.guess("format", "csv", "The lines divide alike, so the file is read as a table.");
    let is_table = |source: Source| {
        let (good, bad) = sample(&source);
        source.header().count() > 1
            && good > 1
            && bad * 20 <= good
            && source.top().is_some_and(|top| top.line < 10)
    };
    if delimited.open().is_ok_and(is_table) {
        *sketch = delimited;
    }
}

pub(super) fn sketch(sketch: &mut PipelineDraft) -> Result<Profile, ToolError> {
    if sketch.format()? != Some(Format::Parquet) {
        choose_sheet(sketch)?;
    }
    let mut escaped = sketch.clone();
    let plain = describe(sketch);
    let needs_escape = match &plain {
        Ok(profile) => profile.faults.iter().any(|fault| fault.first.error.reason.sets("escape")),
        Err(error) => {
            matches!(error, ToolError::Run(error) if super::reason_of(error).is_some_and(|reason| reason.sets("escape")))
        }
    };
    if needs_escape
        && escaped.guess("escape", r"\", "A backslash escapes quotes.")
        && let Ok(profile) = describe(&mut escaped)
        && !plain.as_ref().is_ok_and(|plain| plain.rejected() <= profile.rejected())
    {
        *sketch = escaped;
        return Ok(profile);
    }
    plain
}

pub(super) fn describe(sketch: &mut PipelineDraft) -> Result<Profile, ToolError> {
    let unit = if sketch.format()? == Some(Format::Csv) { "line" } else { "row" };
    let mut source = sketch.open()?;
    if let Some(top) = source.top().cloned() {
        describe_top(sketch, &top, &source, unit);
        source = sketch.open()?;
    }
    sketch.tables[0] = fields(&source, sketch.options()?.provenance.len());
    // A run does not guess, and the fields may not be enough to show it the header.
    if let Some(TableHead { line, .. }) = source.top()
        && !sketch.open_exactly().is_ok_and(|run| run.top().is_some_and(|top| top.line == *line))
    {
        sketch.guess("skip", &(line - 1).to_string(), "");
    }

    // Each remedy can bring the next fault to light.
    let mut profile = Profile::read(&source, sketch)?;
    while apply_remedy(sketch, &profile)? {
        profile = Profile::read(&sketch.open()?, sketch)?;
    }
    Ok(profile)
}

/// All sheets if they have much the same header, and otherwise the one with the most cells at its top.
fn choose_sheet(sketch: &mut PipelineDraft) -> Result<(), ToolError> {
    let options = sketch.options()?;
    let Survey::Sheets(names) = survey(&options, 1, 0, 0).map_err(ToolError::run)? else {
        return Ok(());
    };
    let look = |name: String| {
        let mut draft = sketch.clone();
        draft.guess("sheet", &name, "");
        let source = draft.open().ok()?;
        let header: Vec<_> = source.header().map(names::key).collect();
        Some((sample(&source).0 * header.len(), header, name))
    };
    let sheets: Vec<_> = names.iter().cloned().filter_map(look).collect();
    let Some((_, header, best)) = sheets.iter().rev().max_by_key(|(cells, ..)| cells) else {
        return Ok(());
    };
    let others = sheets.iter().filter(|(.., name)| name != best);
    let listed =
        others.clone().map(|(.., name)| Quoted(name).to_string()).collect::<Vec<_>>().join(", ");
    let is_alike = |texts: &[String]| {
        texts.iter().filter(|name| header.contains(name)).count() * 5
            >= texts.len().max(header.len()) * 4
    };
    if listed.is_empty() {
        sketch.reasons.push(format!("{} is the only sheet with a table.", Quoted(best)));
        let mut unnamed = sketch.clone();
        unnamed.attributes.push(("sheet".into(), "*".into()));
        // Without a name it is still found when tomorrow's is called something else.
        if unnamed.open().is_err() {
            sketch.guess("sheet", best, "");
        }
    } else if let alike @ [_, _, ..] =
        &sheets.iter().filter(|(_, other, _)| is_alike(other)).collect::<Vec<_>>()[..]
        && let odd = names
            .iter()
            .filter(|name| alike.iter().all(|(.., own)| own != *name))
            .map(String::as_str)
            .collect::<Vec<_>>()
        && odd.iter().all(|name| !name.contains(','))
    {
        sketch.guess(
            "sheet",
            "*",
            format!("The {} sheets have like columns, so all are read.", alike.len()),
        );
        if !odd.is_empty() {
            sketch.guess("except-sheets", &odd.join(", "), "Those of another kind are left out.");
        }
        if alike.iter().any(|(_, other, _)| other != header) {
            sketch.guess("missing-columns", "null", "A column that a sheet lacks is null there.");
        }
        let mut names = DraftTable::default();
        sheets
            .iter()
            .flat_map(|(_, columns, _)| columns)
            .for_each(|name| _ = names.free_name(name));
        sketch.guess("sheet-into", &names.free_name("sheet"), "");
    } else {
        sketch.guess(
            "sheet",
            best,
            format!("{} is the fullest sheet. These are not read: {listed}.", Quoted(best)),
        );
    }
    Ok(())
}

fn describe_top(sketch: &mut PipelineDraft, top: &TableHead, source: &Source, unit: &str) {
    if let Some(delimiter) = top.delimiter.filter(|_| source.header().count() > 1) {
        let (written, name) = match delimiter {
            b'\t' => (r"\t".into(), "tabs"),
            b',' => (",".into(), "commas"),
            b';' => (";".into(), "semicolons"),
            b'|' => ("|".into(), "bars"),
            other => (char::from(other).to_string(), "this sign"),
        };
        sketch.guess("delimiter", &written, format!("Cells are divided by {name}."));
    }
    let above = if top.line > 1 { " What stands above it is skipped." } else { "" };
    // A run must be told where these start, and so must the next look at the file.
    let mut guess_at_top = |name: &str, value: &str, reason: &str| {
        sketch.guess(name, value, reason)
            && (top.line == 1 || sketch.guess("skip", &(top.line - 1).to_string(), ""))
    };
    if top.rows == 0 {
        guess_at_top(
            "header",
            "false",
            &format!(
                "{} is like those below it, so it is a record, and the columns have no names.{above}",
                if top.line > 1 {
                    format!("The row on {unit} {}", top.line)
                } else {
                    "The first row".into()
                }
            ),
        );
    } else if top.rows > 1 {
        guess_at_top(
            "header-rows",
            &top.rows.to_string(),
            &format!("The header has {} rows, from {unit} {} on.{above}", top.rows, top.line),
        );
    } else {
        sketch.reasons.push(format!("The header is on {unit} {}.{above}", top.line));
        if let Some(line) = top.units {
            sketch.reasons.push(format!("The units on {unit} {line} are skipped."));
        }
    }
}

/// The last `added` fields of the source are no columns.
fn fields(source: &Source, added: usize) -> DraftTable {
    let (mut table, written) =
        (DraftTable::default(), source.top().map_or(&[][..], |top| &top.header));
    let columns = source.schema().fields().iter().map(|field| field.name().as_str());
    columns.clone().for_each(|name| table.reserve(name));
    let mut counts = std::collections::HashMap::new();
    written.iter().for_each(|name| *counts.entry(names::key(name)).or_insert(0) += 1);
    for column in columns.take(source.schema().fields().len() - added) {
        let is_repeated = counts.get(&names::key(column)).is_some_and(|&count| count > 1);
        let is_plain = words::plain_name(column) == names::key(column);
        let name =
            if is_plain || is_repeated { names::key(column) } else { table.free_name(column) };
        let attributes: Vec<_> =
            (!is_plain).then(|| ("column", column.to_owned())).into_iter().collect();
        let field = table.add(name, attributes);
        if is_repeated {
            field.remark = format!(
                "text, as two columns are named {}; to give it a type, read it by its place, as in column=\"2\"",
                Quoted(column)
            );
            field.is_declared = false;
        }
    }
    table
}

/// Returns whether the sketch has changed.
fn apply_remedy(sketch: &mut PipelineDraft, profile: &Profile) -> Result<bool, ToolError> {
    let faults_with = |is_wanted: fn(&RowError) -> bool| {
        profile.faults.iter().filter(move |fault| is_wanted(&fault.first.error))
    };
    let trial = |name: &str, value: &str| {
        let mut trial = sketch.clone();
        trial.guess(name, value, "");
        Profile::read(&trial.open()?, &trial)
    };
    if profile.faults.iter().any(|fault| fault.are_comments)
        && sketch.get("comment").is_none()
        && sketch.get("delimiter").is_some()
        && trial("comment", "#").is_ok_and(|trial| {
            trial.records == profile.records && trial.rejected() < profile.rejected()
        })
    {
        return Ok(sketch.guess("comment", "#", "Lines that start with # are comments."));
    }
    // The supplier Total Tools and the share SUM must not be dropped unseen.
    if let Some(total) = faults_with(|error| error.reason.kind == ErrorKind::Total)
        .find(|total| total.records_above == profile.records)
        && faults_with(|error| error.reason.kind == ErrorKind::Subtotal).next().is_none()
        && sketch.get("totals").is_none()
    {
        let (kept, place) = (trial("totals", "keep")?, words::place(&total.first.location));
        let is_full = profile
            .columns
            .iter()
            .zip(&kept.columns)
            .all(|(own, kept)| own.values < profile.records || kept.values > own.values);
        return Ok(
            if total.count == 1
                && is_full
                && !kept.columns.iter().any(|column| column.evidence.ends_in_sum())
            {
                sketch.guess("totals", "keep", format!("What is named like a total on {place} is full and holds no sum, so it is a record."))
            } else {
                sketch.guess(
                    "totals",
                    "skip",
                    format!("A row of totals is skipped; the first is {place}."),
                )
            },
        );
    }
    if faults_with(|error| error.reason.sets("null") && error.value.as_deref() == Some("#N/A"))
        .next()
        .is_some()
        && sketch.guess("null", "#N/A", "#N/A is taken as null.")
    {
        return Ok(true);
    }
    // A few short rows are more likely damaged.
    let short: u64 =
        faults_with(|error| error.reason.sets("short-rows")).map(|fault| fault.count).sum();
    let reason =
        format!("{} lack their last cells, which are taken as null.", counted(short, "row"));
    Ok(short > 2 && short * 5 > profile.records && sketch.guess("short-rows", "pad", reason))
}
