//! A chunk on its way from a task to the coordinator, with only what that still needs of it.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray};
use arrow::buffer::BooleanBuffer;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use siftload_core::source::FormatEvidence;
use siftload_core::spool::{from_bytes, to_bytes};
use siftload_core::{Batch, Origins, RawRecords, RowError, SourceFile, Unit};
use siftload_dsl::plan::Load;
use siftload_loader::{PreparedRows, RowTally};
use siftload_matcher::{MatchCounts, Miss, MissReason, Misses};
use siftload_transform::LookupCounts;

use super::growth::as_batch;
use crate::error::Result;
use crate::origin_log::{pack_lines, unpack_lines};
use crate::rows::{DetailCounts, LoadInput};
use crate::work::{ChunkInFlight, ChunkPart, DroppedRecords, MatchReport};

/// What the coordinator needs of the records for the loads that it does itself.
pub(super) struct Needs {
    slots: BTreeSet<usize>,
    /// It may reject any record, and so needs each as it was read.
    all_raw: bool,
}

impl Needs {
    pub fn of<'a>(loads: impl Iterator<Item = &'a Load>, has_rejects: bool) -> Self {
        let slots = loads.flat_map(|load| {
            let flags = load
                .absences
                .iter()
                .flat_map(|absences| &absences.flags)
                .chain(&load.detail_absences);
            let columns = load.fields.columns.iter().chain(&load.replace_by).chain(flags);
            columns
                .map(|column| column.slot)
                .chain((load.fields.table.depth > 0).then_some(load.fields.table.shape))
        });
        let slots: BTreeSet<usize> = slots.collect();
        Self { all_raw: has_rejects && !slots.is_empty(), slots }
    }
}

/// One part of a chunk.
#[derive(Serialize, Deserialize)]
pub(super) struct WireChunk {
    /// The number of its file on the agenda, and what messages call that or its sheet.
    pub file: (usize, String, Unit),
    pub rows: usize,
    lines: Bytes,
    raw: WireRaw,
    columns: Option<Bytes>,
    live: Bits,
    taps: Vec<Bits>,
    errors: Vec<RowError>,
    losses: Vec<DroppedRecords>,
    evidence: Vec<FormatEvidence>,
    lookups: Vec<(usize, u64, u64, Vec<String>)>,
    reports: Vec<WireReport>,
    prepared: Vec<WireInput>,
}

#[derive(Serialize, Deserialize)]
enum WireRaw {
    /// The texts of some rows, in order.
    Some(Vec<(usize, String)>),
    Text(Bytes, Vec<std::ops::Range<u32>>),
    Columns(Bytes),
}

/// It is `None` if all are set.
type Bits = Option<Bytes>;

#[derive(Serialize, Deserialize)]
struct WireReport {
    step: usize,
    counts: MatchCounts,
    /// The line of each miss.
    lines: Vec<u64>,
    misses: Vec<WireMiss>,
}

#[derive(Serialize, Deserialize)]
struct WireMiss {
    column: usize,
    text: String,
    scope: Option<String>,
    reason: MissReason,
    id: Option<i64>,
}

#[derive(Serialize, Deserialize)]
struct WireInput {
    load: usize,
    tally: RowTally,
    errors: Vec<RowError>,
    listing: DetailCounts,
    accepted: u64,
}

fn pack_bits(bits: &BooleanBuffer) -> Bits {
    (bits.count_set_bits() < bits.len()).then(|| bits.sliced().to_vec().into())
}

/// The raw records of `rows` rows, of which only some have their texts. Those come in order.
pub(super) fn some_raw(rows: usize, texts: Vec<(usize, String)>) -> RawRecords {
    let (mut all, mut spans) = (String::new(), vec![0..0; rows]);
    for (row, text) in texts {
        spans[row] = all.len() as u32..(all.len() + text.len()) as u32;
        all.push_str(&text);
    }
    RawRecords::Text(all.into(), spans)
}

impl WireChunk {
    /// Takes the counts and the errors out of the `inputs`.
    pub fn new(
        (part, file): (&ChunkPart, usize),
        reports: &[MatchReport],
        inputs: &mut [LoadInput],
        needs: &Needs,
    ) -> Result<Self> {
        let (batch, origins) = (&part.batch, part.batch.origins());
        let raw = match &origins.raw {
            RawRecords::Text(text, spans) if needs.all_raw => {
                // A small part has the text of its whole chunk.
                let (start, end) = (
                    spans.iter().map(|span| span.start).min().unwrap_or(0),
                    spans.iter().map(|span| span.end).max().unwrap_or(0),
                );
                WireRaw::Text(
                    text.slice(start as usize..end as usize),
                    spans.iter().map(|span| span.start - start..span.end - start).collect(),
                )
            }
            RawRecords::Columns(rows) if needs.all_raw => WireRaw::Columns(to_bytes(rows)?.into()),
            _ => {
                let errors =
                    batch.errors().iter().chain(inputs.iter().flat_map(|input| &input.rows.errors));
                let rows: BTreeSet<usize> = errors.map(|error| error.row).collect();
                WireRaw::Some(rows.into_iter().map(|row| (row, origins.raw_text(row))).collect())
            }
        };
        let needed = |(slot, column): (usize, &ArrayRef)| {
            if needs.slots.contains(&slot) {
                column.clone()
            } else {
                Arc::new(NullArray::new(batch.rows()))
            }
        };
        let columns = || {
            Ok::<_, crate::Error>(
                to_bytes(&as_batch(
                    batch.columns().iter().enumerate().map(needed).collect(),
                    batch.rows(),
                )?)?
                .into(),
            )
        };
        let report = |MatchReport { step, origins, counts, misses }: &MatchReport| {
            let miss = |Miss { column, text, scope, reason, id, .. }| WireMiss {
                column,
                text: text.into(),
                scope: scope.map(Into::into),
                reason,
                id,
            };
            WireReport {
                step: *step,
                counts: *counts,
                lines: misses.iter().map(|miss| origins.lines[miss.row]).collect(),
                misses: misses.iter().map(miss).collect(),
            }
        };
        let input = |LoadInput { load, rows, listing, accepted, .. }: &mut LoadInput| WireInput {
            load: *load,
            tally: rows.take_tally(),
            errors: std::mem::take(&mut rows.errors),
            listing: *listing,
            accepted: *accepted,
        };
        Ok(Self {
            file: (file, origins.file.name.clone(), origins.file.unit),
            rows: batch.rows(),
            lines: pack_lines(&origins.lines).into(),
            raw,
            columns: (!needs.slots.is_empty()).then(columns).transpose()?,
            live: pack_bits(batch.live()),
            taps: part.taps.iter().map(pack_bits).collect(),
            errors: batch.errors().into(),
            losses: part.losses.clone(),
            evidence: part.evidence.clone(),
            lookups: part
                .lookups
                .iter()
                .map(|(step, counts)| {
                    (*step, counts.values, counts.unmatched, counts.examples.clone())
                })
                .collect(),
            reports: reports.iter().map(report).collect(),
            prepared: inputs.iter_mut().map(input).collect(),
        })
    }

    /// The chunks of one file must be given the same `file`, since that is how they are known to be.
    pub fn open(self, file: Arc<SourceFile>) -> Result<ChunkInFlight> {
        let bits = |bits: Bits| {
            bits.map_or_else(
                || BooleanBuffer::new_set(self.rows),
                |bytes| BooleanBuffer::new(bytes.into(), 0, self.rows),
            )
        };
        let raw = match self.raw {
            WireRaw::Some(texts) => some_raw(self.rows, texts),
            WireRaw::Text(text, spans) => RawRecords::Text(text, spans),
            WireRaw::Columns(bytes) => RawRecords::Columns(from_bytes(&bytes[..])?),
        };
        let columns = self.columns.map(|bytes| from_bytes(&bytes[..])).transpose()?;
        let origins = Origins { file: file.clone(), lines: unpack_lines(&self.lines), raw };
        let mut batch =
            Batch::new(columns.map_or(Vec::new(), |rows| rows.columns().into()), origins);
        batch.reject(self.errors);
        batch.keep(&bits(self.live));
        let lookups = self.lookups.into_iter().map(|(step, values, unmatched, examples)| {
            (step, LookupCounts { values, unmatched, examples })
        });
        let part = ChunkPart {
            taps: self.taps.into_iter().map(bits).collect(),
            losses: self.losses,
            evidence: self.evidence,
            lookups: lookups.collect(),
            ..batch.into()
        };
        let report = |WireReport { step, counts, lines, misses: listed }| {
            let mut misses = Misses::default();
            for (row, &WireMiss { column, ref text, ref scope, reason, id }) in
                listed.iter().enumerate()
            {
                misses.add(Miss {
                    row,
                    column,
                    text,
                    scope: scope.as_deref(),
                    within: None,
                    reason,
                    id,
                    samples: &[],
                });
            }
            MatchReport {
                step,
                origins: Origins::of_lines(file.clone(), lines).into(),
                counts,
                misses,
            }
        };
        let input = |WireInput { load, tally, errors, listing, accepted }| {
            let mut rows = PreparedRows::from(tally);
            rows.errors = errors;
            LoadInput { load, rows, offset: 0, listing, accepted }
        };
        Ok(ChunkInFlight {
            reports: self.reports.into_iter().map(report).collect(),
            prepared: self.prepared.into_iter().map(input).collect(),
            ..ChunkInFlight::of(part, self.file.0)
        })
    }
}
