//! The rows that a `<table>` step takes from the lines of a record.

use std::ops::Range;

use siftload_core::{Quoted, Reason, names, reason};
use siftload_layout::Row;

use super::tables::{
    PageTables, TableJoiner, doubt_about, edges_of, filled_down, in_doubt, too_dense,
};
use super::{Line, Pages, Zone};
use crate::NonRecordPolicy;
use crate::aliases::rename;
use crate::heading::numeric;
use crate::non_records::{PrintedKind, PrintedRows};
use crate::steps::{FoundRow, PageArea, StepError, TableQuery, TableSearch, fault};

/// A row below the header.
struct BodyRow {
    texts: Vec<String>,
    areas: Vec<PageArea>,
    doubt: Option<Reason>,
    /// Its lines among the record's. The first row of a page has those of the header too.
    lines: Range<usize>,
    line: u64,
}

impl TableQuery {
    /// The place of each of its columns in a header.
    fn places(&self, mut header: Vec<String>) -> Result<Option<Vec<usize>>, Reason> {
        rename(self.fields.iter(), &mut header)?;
        let places = |column: &String| {
            (0..header.len())
                .filter(|&place| names::same(&header[place], column))
                .collect::<Vec<_>>()
        };
        let found: Vec<_> = self.columns.iter().map(places).collect();
        match found.iter().position(|places| places.len() > 1) {
            _ if found.iter().any(Vec::is_empty) => Ok(None),
            Some(column) => Err(reason!(
                "two columns are named {}, and either could be meant",
                Quoted(&self.columns[column])
            )),
            None => Ok(Some(found.concat())),
        }
    }

    /// Why none of the tables with these headers will do.
    pub(crate) fn not_among(&self, headers: &[Vec<String>]) -> Reason {
        let listed = |names: &[String]| {
            names
                .iter()
                .take(24)
                .map(|name| Quoted(name).to_string())
                .collect::<Vec<_>>()
                .join(", ")
        };
        let shared = |header: &&Vec<String>| {
            header
                .iter()
                .filter(|name| self.columns.iter().any(|column| names::same(column, name)))
                .count()
        };
        let closest = headers
            .iter()
            .rev()
            .max_by_key(shared)
            .map(|header| format!("; the closest has {}", listed(header)));
        reason!(
            "from here to the end of the record, no table has the columns {}{}",
            listed(&self.columns),
            closest.unwrap_or_default()
        )
        .set("optional", r#"if there need be none, set optional="true""#)
    }

    /// Takes out the totals and the headings. What follows the first total below the last full row is
    /// no part of the table.
    fn sort_out(
        &self,
        mut rows: Vec<BodyRow>,
    ) -> Result<(Vec<BodyRow>, Vec<Range<usize>>), StepError> {
        let printed =
            PrintedRows::new(rows.iter().map(|row| &row.texts[..]), self.totals, self.notes);
        let kinds: Vec<_> = rows
            .iter()
            .scan(PrintedKind::Full, |above, row| {
                *above = printed.kind(&row.texts, *above);
                Some(*above)
            })
            .collect();
        let last_full = kinds.iter().rposition(|&kind| kind == PrintedKind::Full).unwrap_or(0);
        let end = (last_full..rows.len())
            .find(|&row| kinds[row] == PrintedKind::Total && self.totals == NonRecordPolicy::Skip);
        rows.truncate(end.unwrap_or(rows.len()));
        let (mut kept, mut read) = (Vec::new(), Vec::new());
        for (row, kind) in rows.into_iter().zip(kinds) {
            read.push(row.lines.clone());
            if printed
                .keeps(&row.texts, kind, "<table>")
                .map_err(|reason| fault(row.line, reason))?
            {
                if let Some(doubt) = row.doubt {
                    return Err(fault(row.line, doubt));
                }
                kept.push(row);
            }
        }
        Ok((kept, read))
    }
}

impl Pages {
    /// Looks in the lines of a record from `start` on, and marks those that it takes.
    pub(super) fn search_table(
        &self,
        lines: &[Line],
        start: usize,
        query: &TableQuery,
        marks: &mut Vec<bool>,
    ) -> Result<TableSearch<usize>, StepError> {
        let body: Vec<_> =
            (start..lines.len()).filter(|&line| lines[line].zone == Zone::Body).collect();
        let (mut joiner, mut width, edges) =
            (TableJoiner::new(query.loose_lines), 0, edges_of(&query.edges));
        let (mut chosen, mut others, mut rows, mut end) =
            (None::<(usize, Vec<usize>)>, Vec::new(), Vec::new(), start);
        for numbers in body.chunk_by(|&a, &b| lines[a].page == lines[b].page) {
            let own: Vec<_> = numbers.iter().map(|&line| lines[line]).collect();
            let mut page = self.layout_of(&own);
            page.page
                .tables(&edges)
                .and_then(|found| joiner.join(&mut page, found))
                .map_err(|error| fault(own[0].number, too_dense(error)))?;
            for part in &page.tables {
                if chosen.is_some() {
                    break;
                }
                // With nothing to set it off, a header is taken for the first row.
                let header = match part.table.header_rows {
                    0 => part.table.rows[0].texts().map(Into::into).collect(),
                    _ => part.table.names(),
                };
                let places = query
                    .places(header.clone())
                    .map_err(|reason| fault(page.line_of(&part.table.rows[0]), reason))?;
                chosen = places.map(|places| (part.number, places));
                others.push(header);
            }
            let Some((number, places)) = &chosen else { continue };
            let own_part = page.tables.iter().find(|part| part.number == *number);
            width = own_part.map_or(width, |part| part.table.width());
            if let Some(sequel) = page.tables.iter().find(|part| part.may_continue(*number, width))
            {
                return Err(fault(
                    page.line_of(&sequel.table.rows[0]),
                    in_doubt("the table above")
                        .set("edges", r#"if they do, give edges="…"; if not, <ignore> them"#),
                ));
            }
            let Some(part) = own_part else {
                if page.tables.is_empty() { continue } else { break }
            };
            let is_header = |row: &Row| {
                query
                    .places(row.texts().map(Into::into).collect())
                    .is_ok_and(|own| own.as_ref() == Some(places))
                    && query.columns.iter().any(|name| !numeric(name))
            };
            let skipped = part.table.header_rows.max(usize::from(is_header(&part.table.rows[0])));
            let line_below = |page: &PageTables, y: f32| {
                numbers
                    .get(page.lines.partition_point(|&(middle, _)| middle < y))
                    .copied()
                    .unwrap_or(numbers[numbers.len() - 1] + 1)
            };
            let mut top = line_below(&page, part.table.rows[0].bounds.top);
            let header_end = part.table.rows[..skipped]
                .last()
                .map_or(top, |row| line_below(&page, row.bounds.bottom));
            marks.resize(lines.len(), false);
            marks[top..header_end.max(top)].fill(true);
            end = if rows.is_empty() { header_end } else { end };
            let found = &part.table.rows[skipped..];
            for (texts, row) in filled_down(found).into_iter().zip(found) {
                let bottom = line_below(&page, row.bounds.bottom).max(top);
                let areas =
                    row.cells.iter().map(|cell| self.area_among(&own, cell.bounds)).collect();
                let texts = texts.into_iter().map(Into::into).collect();
                rows.push(BodyRow {
                    texts,
                    areas,
                    doubt: doubt_about(row),
                    lines: std::mem::replace(&mut top, bottom)..bottom,
                    line: page.line_of(row),
                });
            }
        }
        let Some((_, places)) = chosen else { return Ok(TableSearch::Others(others)) };
        let (rows, read) = query.sort_out(rows)?;
        read.iter().for_each(|lines| marks[lines.clone()].fill(true));
        let wanted = |row: BodyRow| FoundRow {
            cells: places
                .iter()
                .map(|&place| (row.texts[place].clone(), row.areas[place]))
                .collect(),
            line: row.line,
            page: row.areas[0].page,
        };
        Ok(TableSearch::Found(
            rows.into_iter().map(wanted).collect(),
            read.last().map_or(end, |lines| lines.end),
        ))
    }
}
