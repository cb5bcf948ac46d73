//! Matches the stored rows of a plan's tables again, without their sources.

mod layout;
mod rows;

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, make_comparator};
use arrow::compute::take;
use arrow::datatypes::Int64Type;
use arrow::util::display::array_value_to_string;
use serde::Serialize;
use siftload_core::flow::lock;
use siftload_dimensions::Dimension;
use siftload_dsl::plan::Load;
use siftload_loader::{LoadError, StoredRows};
use siftload_matcher::{GrowingMatcher, GrowingStep, Label, MatchCounts, grow};
use siftload_state::TableStamp;

use self::layout::{StoredOutput, TableLayout};
use crate::RunContext;
use crate::error::{Error, Result};
use crate::export::export;

/// What matching the stored rows again has changed.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Rematch {
    /// One for each table that has rows and columns to redo.
    pub tables: Vec<RematchedTable>,
    /// What could not be redone.
    pub notes: Vec<String>,
    /// Nothing was written.
    pub dry_run: bool,
}

/// What became of one table.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RematchedTable {
    /// Its address, without any password.
    pub to: String,
    /// Its rows or, of a history, its current ones.
    pub rows: u64,
    /// Those in which any column has changed.
    pub changed: u64,
    /// The rows by their old and new value, the most first.
    pub moves: Vec<ValueMove>,
}

/// The rows that went from one value to another.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ValueMove {
    /// The first column of the match that has changed in them.
    pub column: String,
    /// What it held, with the name of an id.
    pub old: Option<String>,
    /// What it holds now.
    pub new: Option<String>,
    /// The number of such rows.
    pub rows: u64,
}

/// What a pass over a table has found.
#[derive(Default)]
struct Findings {
    /// By the column, and the old and the new value.
    moves: HashMap<(usize, [Option<String>; 2]), u64>,
    /// The rows with a text to save something for: the first position, the match, and all columns.
    unknown: Vec<(u64, usize, Vec<ArrayRef>)>,
    lost: usize,
    /// By the match.
    counts: BTreeMap<usize, MatchCounts>,
}

/// Stages every table, the exports and the state in the session.
///
/// # Errors
///
/// Fails if a table cannot be read or written, or has its ids from another state.
pub fn rematch(cx: &RunContext, dimensions: &mut [GrowingMatcher]) -> Result<Rematch> {
    let mut outcome = Rematch { dry_run: cx.settings.dry_run, ..Rematch::default() };
    for load in &cx.plan.loads {
        let table = rematch_table(cx, load, dimensions, &mut outcome.notes);
        outcome.tables.extend(table.map_err(|error| error.or_unpublished(cx.session))?);
    }
    // What records say of values is known only in a run.
    for planned in cx.plan.exports.iter().filter(|_| cx.plan.annotations.is_empty()) {
        export(cx, planned, dimensions)?;
    }
    cx.ids.save(
        cx.session,
        dimensions.iter().map(|growing| (growing.matcher().dimension(), growing.ledger())),
    )?;
    Ok(outcome)
}

fn rematch_table(
    cx: &RunContext,
    load: &Load,
    dimensions: &mut [GrowingMatcher],
    notes: &mut Vec<String>,
) -> Result<Option<RematchedTable>> {
    let (options, to) = (&load.options, &load.options.to);
    if !to.can_be_revised() {
        let fields: Vec<_> =
            load.fields.schema.fields().iter().map(|field| (field.name().clone(), false)).collect();
        let has_matches = !TableLayout::new(cx.plan, load, &fields).matches.is_empty();
        notes.extend(has_matches.then(|| format!("{to}: it stays as it is, since only Parquet, Delta and database tables can be matched again")));
        return Ok(None);
    }
    let stored = cx.session.stored_columns(options).map_err(Error::writing(to))?;
    let layout = TableLayout::new(cx.plan, load, &stored);
    notes.extend(stored.is_empty().then(|| format!("{to}: it has no rows")));
    notes.extend(layout.gaps.iter().map(|gap| format!("{to}: {gap}")));
    if layout.matches.is_empty() {
        return Ok(None);
    }
    let mut revision = cx.session.revise(options, &layout.columns).map_err(Error::writing(to))?;
    let stamp =
        TableStamp::checked(revision.load(), options, &load.id_columns, dimensions, cx.ids)?;
    let entries = |dimensions: &[GrowingMatcher]| {
        dimensions.iter().map(|growing| growing.ledger().journal().entries()).sum::<usize>()
    };
    // A pass finds the unknown texts, which get their ids in the order of the table. Then it is made again.
    let Findings { moves, lost, counts, .. } = loop {
        let findings = Mutex::<Findings>::default();
        let redo = |rows: StoredRows| {
            layout
                .redo(&rows, dimensions, &findings)
                .map_err(|error| LoadError::Data(error.to_string()))
        };
        revision.pass(redo).map_err(Error::writing(to))?;
        let (mut findings, before): (Findings, _) =
            (std::mem::take(&mut *lock(&findings)), entries(dimensions));
        // A later match may look under the ids of an earlier one, so it waits for the next pass.
        findings.unknown.sort_by_key(|&(position, number, _)| (number, position));
        for rows in findings.unknown.chunk_by(|a, b| a.1 == b.1) {
            for (_, number, columns) in rows {
                let own = &layout.matches[*number];
                let Some(input) = &own.input else { continue };
                let (mut lookup, _) = own.look_up(input, columns, dimensions)?;
                let step =
                    GrowingStep { lookup: &mut lookup, dimensions: &[0], record_starts: None };
                grow(&mut [&mut dimensions[own.step.dimensions[0]]], &mut [step])?;
            }
            if entries(dimensions) > before {
                break;
            }
        }
        if entries(dimensions) == before {
            break findings;
        }
    };
    notes.extend((lost > 0).then(|| {
        format!("{to}: ids that their dimension no longer has stay as they are ({lost})")
    }));
    let report = revision
        .stage(stamp.rematched().renewed(&load.id_columns, dimensions))
        .map_err(Error::writing(to))?;
    let of_matches = counts.iter().map(|(&number, counts)| {
        (
            "max-unmatched",
            layout.matches[number].step.limits.unmatched,
            counts.unmatched,
            counts.values,
        )
    });
    for (attribute, limit, count, all) in of_matches.chain([(
        "max-updated",
        options.max_updated,
        report.counts.updated,
        report.counts.rows,
    )]) {
        let Some(limit) = limit.filter(|limit| limit.is_passed(count, all)) else { continue };
        let reason = format!(
            "matching it again gives {count} of {all}, which is past {attribute}=\"{limit}\"; check the dimensions, or raise that"
        );
        // A dry run is there to show the impact.
        if !cx.settings.dry_run {
            return Err(Error::writing(to)(LoadError::Data(reason)));
        }
        notes.push(format!("{to}: {reason}"));
    }
    let named = |((column, [old, new]), rows): ((usize, [_; 2]), u64)| ValueMove {
        column: layout.columns[column].clone(),
        old,
        new,
        rows,
    };
    let mut moves: Vec<_> = moves.into_iter().map(named).collect();
    moves.sort_by(|a, b| {
        (b.rows, &a.column, &a.old, &a.new).cmp(&(a.rows, &b.column, &b.old, &b.new))
    });
    Ok(Some(RematchedTable {
        to: to.to_string(),
        rows: report.counts.rows,
        changed: report.counts.updated,
        moves,
    }))
}

impl TableLayout<'_> {
    fn redo(
        &self,
        rows: &StoredRows,
        dimensions: &[GrowingMatcher],
        findings: &Mutex<Findings>,
    ) -> Result<Vec<(usize, ArrayRef)>> {
        let (mut columns, mut written) = (rows.columns[..self.columns.len()].to_vec(), Vec::new());
        for (number, own) in self.matches.iter().enumerate() {
            let redone = own.redo(&columns, dimensions)?;
            let (mut is_counted, mut moves) = (vec![false; rows.positions.len()], HashMap::new());
            for (output, new) in own.outputs.iter().zip(redone.columns) {
                let (old, dimension) = (
                    rows::comparable(&columns[output.column], &new)?,
                    dimensions[output.dimension].matcher().dimension(),
                );
                let compare = make_comparator(&old, &new, Default::default())?;
                for (row, is_counted) in is_counted
                    .iter_mut()
                    .enumerate()
                    .filter(|(row, is_counted)| !**is_counted && compare(*row, *row).is_ne())
                {
                    *moves
                        .entry((
                            output.column,
                            [&old, &new].map(|values| shown(values, row, output, dimension)),
                        ))
                        .or_insert(0) += 1;
                    *is_counted = true;
                }
                columns[output.column] = new.clone();
                written.push((output.column, new));
            }
            let places =
                UInt32Array::from_iter_values(redone.unknown.iter().map(|&row| row as u32));
            let unknown = columns
                .iter()
                .map(|column| take(column, &places, None))
                .collect::<Result<Vec<_>, _>>()?;
            let mut findings = lock(findings);
            findings
                .unknown
                .extend(redone.unknown.first().map(|&row| (rows.positions[row], number, unknown)));
            moves
                .into_iter()
                .for_each(|(key, rows)| *findings.moves.entry(key).or_default() += rows);
            findings.lost += redone.lost;
            *findings.counts.entry(number).or_default() += redone.counts;
        }
        Ok(written)
    }
}

fn shown(
    values: &ArrayRef,
    row: usize,
    output: &StoredOutput,
    dimension: &Dimension,
) -> Option<String> {
    let text =
        values.is_valid(row).then(|| array_value_to_string(values, row).unwrap_or_default())?;
    let ids = values.as_primitive_opt::<Int64Type>().filter(|_| output.label == Label::Id);
    Some(match ids.and_then(|ids| dimension.holder_of(ids.value(row))) {
        Some(value) => format!("{} (id {text})", dimension.path(value)),
        None => text,
    })
}
