//! The rows that a `<table>` step takes from the lines of a record.

use std::ops::Range;

use siftload_core::{ErrorKind, Quoted, Reason, names, reason};
use siftload_layout::Row;

use super::tables::{PageTables, TableJoiner, edges_of, filled_down, straddles, too_dense};
use super::{Line, Pages, Zone};
use crate::NonRecordPolicy;
use crate::aliases::rename;
use crate::heading::numeric;
use crate::non_records::names_sum;
use crate::steps::{FoundRow, PageArea, StepError, TableQuery, TableSearch, fault};

/// A row below the header.
struct BodyRow {
    texts: Vec<String>,
    areas: Vec<PageArea>,
    straddling: Option<String>,
    /// Its lines among the record's. The first row of a page has those of the header too.
    lines: Range<usize>,
    line: u64,
}

impl BodyRow {
    fn filled(&self) -> impl Iterator<Item = &str> + Clone {
        self.texts.iter().map(String::as_str).filter(|text| !text.is_empty())
    }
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
        let label = |row: &BodyRow| row.filled().find(|text| !numeric(text)).is_some_and(names_sum);
        let plain: Vec<_> =
            rows.iter().filter(|row| !label(row) && row.filled().count() > 1).collect();
        let is_needed = |&column: &usize| {
            plain.iter().filter(|row| !row.texts[column].is_empty()).count() * 2 > plain.len()
        };
        let needed: Vec<_> =
            (0..rows.first().map_or(0, |row| row.texts.len())).filter(is_needed).collect();
        let fullest = plain.iter().map(|row| row.filled().count()).max().unwrap_or(0);
        let is_full = |row: &BodyRow| {
            needed.iter().all(|&column| !row.texts[column].is_empty())
                && row.filled().count() * 3 > fullest * 2
        };
        // A product may be named Total, and then has all that the others have.
        let is_total = |row: &BodyRow| {
            self.totals != NonRecordPolicy::Keep
                && label(row)
                && row.filled().any(|text| text.contains(|c: char| c.is_ascii_digit()))
                && (!is_full(row)
                    || (row.filled().count() == 2
                        && row.filled().any(crate::non_records::is_label)))
        };
        let last_full = rows.iter().rposition(|row| is_full(row) && !is_total(row)).unwrap_or(0);
        let end = (last_full..rows.len()).find(|&row| is_total(&rows[row])).unwrap_or(rows.len());
        rows.truncate(if self.totals == NonRecordPolicy::Refuse { rows.len() } else { end });
        let (mut kept, mut read) = (Vec::new(), Vec::new());
        for row in rows {
            let is_note = self.notes != NonRecordPolicy::Keep
                && needed.len() > 1
                && row.filled().count() == 1
                && !row.filled().any(numeric);
            let refused = |kind: ErrorKind, what: &str, name: &'static str| {
                let first = Quoted(row.filled().next().unwrap_or_default());
                let reason = kind
                    .because(reason!("the row {first} looks like {what}"))
                    .set(name, format!(r#"set {name}="skip" or {name}="keep" on the <table>"#));
                Err(fault(row.line, reason))
            };
            read.push(row.lines.clone());
            match (is_total(&row), is_note, &row.straddling) {
                (true, ..) if self.totals == NonRecordPolicy::Refuse => {
                    return refused(ErrorKind::Total, "a total", "totals");
                }
                (false, true, _) if self.notes == NonRecordPolicy::Refuse => {
                    return refused(ErrorKind::BadRow, "a heading or a note", "notes");
                }
                (false, false, Some(text)) => return Err(fault(row.line, straddles(text))),
                (false, false, None) => kept.push(row),
                _ => {}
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
        let (mut joiner, edges) = (TableJoiner::default(), edges_of(&query.edges));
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
            let Some(part) = page.tables.iter().find(|part| part.number == *number) else { break };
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
                    straddling: row.straddling.clone(),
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
