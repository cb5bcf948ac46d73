//! Decides which data files a load writes again, marks or merges, and writes them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use arrow::array::RecordBatch;
use delta_kernel::actions::deletion_vector_writer::KernelDeletionVector;
use siftload_core::flow;
use siftload_core::spool::{MergedSpools, Spool, numbers};

use super::log::DeltaSnapshot;
use super::moves::{self, Moves};
use super::partition::{Partition, fills_a_group};
use super::table::DeltaTable;
use super::vectors;
use super::writer::DataWriter;
use crate::error::{LoadError, Result};
use crate::parquet::{self, ROW_BITS, Rewrite, RowGroup, RowGroups};
use crate::plan::LoadPlan;

/// One changed row costs the rewriting of a file, and each file costs every reader a little.
const FILE_BYTES: u64 = 64 << 20;
/// The sizes of small files in one tier differ by up to this factor, and so many are merged.
const TIER: u64 = 8;
/// Writing a file of this size again costs no more than the commit does.
const TINY_BYTES: u64 = 16 << 10;

impl DeltaSnapshot {
    /// The size at which a data file is full.
    pub fn file_bytes(&self) -> u64 {
        let own = self
            .snapshot
            .as_ref()
            .and_then(|snapshot| snapshot.table_properties().target_file_size);
        own.map_or(FILE_BYTES, Into::into)
    }
}

impl DeltaTable<'_> {
    fn files_of(&self, partition: &Partition) -> Range<usize> {
        self.files.partition_point(|(own, _)| own < partition)
            ..self.files.partition_point(|(own, _)| own <= partition)
    }

    /// The numbers of a partition's small files that may be written again.
    fn small_files(&self, partition: &Partition) -> impl Iterator<Item = usize> {
        let small = if self.may_remove { self.log.file_bytes() / TIER } else { 0 };
        self.files_of(partition).filter(move |number| {
            self.files[*number].1.size < small && !self.marked.contains(number)
        })
    }

    /// The file that takes a few new rows: a small one that is rewritten anyway, or else the
    /// smallest, unless it is far larger than they are.
    fn file_with_room(&self, partition: &Partition, rows: u64) -> Option<usize> {
        let is_cheap = |number: &usize| {
            let (_, file) = &self.files[*number];
            self.rewritten.contains(number)
                || file.size < TINY_BYTES
                || file.rows().is_some_and(|own| own < TIER * rows)
        };
        self.small_files(partition)
            .filter(is_cheap)
            .min_by_key(|number| (!self.rewritten.contains(number), self.files[*number].1.size))
    }

    /// The small files of a partition's lowest tier that has many. A row is then written again once
    /// for each tier, and the files follow the rows and not the runs.
    fn crowded_tier(&self, partition: &Partition) -> Vec<usize> {
        let mut tiers = BTreeMap::<u32, Vec<usize>>::new();
        for number in self.small_files(partition).filter(|number| !self.rewritten.contains(number))
        {
            tiers.entry(self.files[number].1.size.max(1).ilog(TIER)).or_default().push(number);
        }
        tiers.into_values().find(|files| files.len() as u64 >= TIER).unwrap_or_default()
    }

    /// Decides for each file that has edits whether it is rewritten or gets a deletion vector.
    pub(super) fn take_edits(
        &mut self,
        plan: &LoadPlan,
        edits: MergedSpools,
        output: &mut DataWriter,
    ) -> Result<()> {
        let (partitioning, mut counts, mut has_moves) =
            (self.partitioning()?, BTreeMap::<usize, u64>::new(), false);
        for batch in edits.unordered() {
            let batch = batch?;
            for positions in numbers(&batch, plan.edits().place())
                .chunk_by(|a, b| a >> ROW_BITS == b >> ROW_BITS)
            {
                *counts.entry((positions[0] >> ROW_BITS) as usize).or_default() +=
                    positions.len() as u64;
            }
            has_moves |= moves::leaving(&batch, plan, &partitioning).count_set_bits() > 0;
        }
        if plan.options.deletion_vectors {
            let touched: BTreeSet<&Partition> =
                counts.keys().map(|&number| &self.files[number].0).collect();
            let crowded: Vec<usize> =
                touched.into_iter().flat_map(|partition| self.crowded_tier(partition)).collect();
            self.rewritten.extend(crowded);
            // A file that is mostly deleted would cost its readers more than it saves here.
            let is_marked = |(number, edits): &(&usize, &u64)| {
                let (_, file) = &self.files[**number];
                !self.rewritten.contains(number)
                    && file.rows().is_none_or(|rows| rows >= file.deleted() + 2 * **edits)
            };
            self.marked = counts.iter().filter(is_marked).map(|(number, _)| *number).collect();
        }
        self.rewritten.extend(counts.keys().filter(|number| !self.marked.contains(number)));
        self.removed.extend(self.rewritten.iter().chain(&self.marked));
        if self.marked.is_empty() && !has_moves {
            self.edits = edits;
            return Ok(());
        }
        let (Self { log, files, marked, waiting, .. }, place) = (&mut *self, plan.edits().place());
        let (mut left, mut vectors) = (waiting.empty.clone(), BTreeMap::new());
        let opened =
            log.open_files(counts.keys().map(|&number| (number, &files[number].1)).collect());
        let note = |moves| {
            let Some(Moves { file, edits, rows }) = moves else { return Ok(None) };
            let positions = numbers(&edits, place);
            let number = (positions[0] >> ROW_BITS) as usize;
            if marked.contains(&number) {
                let (.., deleted) = vectors.entry(number).or_insert_with(|| {
                    let mut deleted = KernelDeletionVector::new();
                    deleted.add_deleted_row_indexes(file.deleted());
                    (&files[number].1, file.rows(), deleted)
                });
                deleted.add_deleted_row_indexes(
                    positions.iter().map(|position| position & ((1 << ROW_BITS) - 1)),
                );
            } else {
                left.push(edits)?;
            }
            waiting.add_and_take_full(rows).map(Some)
        };
        let encode = |full: Vec<(Partition, RowGroup)>| {
            let encode = |(partition, group)| Ok((partition, partitioning.encoder.encode(group)?));
            full.into_iter().map(encode).collect()
        };
        let write = flow::last(|groups: Vec<_>| {
            let add = |(partition, group)| output.add_new(&partition, group, log.file_bytes());
            groups.into_iter().try_for_each(add)
        });
        let stages = flow::ordered(note, flow::parallel(encode, write));
        moves::each_move(opened, edits, marked, (plan, &partitioning), stages)?;
        vectors::write(
            vectors
                .into_values()
                .filter(|(_, rows, deleted)| deleted.cardinality() < *rows)
                .collect(),
            output,
        )?;
        self.edits = MergedSpools::new(place, [left]);
        Ok(())
    }

    /// Rewrites the files that have edits, and writes the rows that wait, partition by partition.
    pub(super) fn write_waiting(&mut self, plan: &LoadPlan, output: &mut DataWriter) -> Result<()> {
        let (partitioning, mut waiting) =
            (self.partitioning()?, std::mem::take(&mut self.waiting.partitions));
        let mut tails = BTreeMap::<usize, Spool>::new();
        waiting.retain(|partition, rows| {
            // Only a merge has its partitions to itself.
            if plan.options.clears()
                || fills_a_group(rows)
                || (self.delegation.is_some() && !plan.merges())
            {
                return true;
            }
            let taker = self
                .file_with_room(partition, rows.rows() as u64)
                .filter(|_| !plan.options.deletion_vectors);
            self.rewritten.extend(taker);
            self.rewritten.extend(self.crowded_tier(partition));
            tails.extend(taker.map(|taker| (taker, rows.clone())));
            taker.is_none()
        });
        let rewritten = std::mem::take(&mut self.rewritten);
        self.removed.extend(&rewritten);
        let (edits, file_bytes) = (std::mem::take(&mut self.edits), self.log.file_bytes());
        let mut old = rewritten
            .iter()
            .zip(self.log.open_files(self.numbered(rewritten.iter().copied())))
            .peekable();
        let mut new = waiting
            .into_iter()
            .flat_map(|(partition, rows)| groups(rows).map(move |group| (partition.clone(), group)))
            .peekable();
        let next = || {
            let is_first = |(number, _): &(&usize, _)| {
                new.peek().is_none_or(|(partition, _)| self.files[**number].0 <= *partition)
            };
            let Some((&number, file)) = old.next_if(is_first) else {
                return new.next().map(|(partition, group)| {
                    Ok(Rewrite { file: None, tail: Some(group?), label: (partition, true) })
                });
            };
            let tail = tails
                .remove(&number)
                .map(|rows| rows.collect::<Result<_, _>>().map(RowGroup::from_batches))
                .transpose();
            Some(file.and_then(|file| {
                Ok(Rewrite {
                    file: Some(file),
                    tail: tail?,
                    label: (self.files[number].0.clone(), false),
                })
            }))
        };
        let write = |group, (partition, is_new): (Partition, bool), ends_file| {
            if is_new {
                return output.add_new(&partition, group, file_bytes);
            }
            // What is left small shares a file with what follows.
            let size = output.append(&partition, group)?;
            if ends_file && size >= file_bytes / TIER { output.close() } else { Ok(()) }
        };
        parquet::rewrite(
            std::iter::from_fn(next),
            edits,
            (plan, &partitioning.stored),
            &partitioning.encoder,
            write,
        )
    }
}

fn groups(rows: Spool) -> impl Iterator<Item = Result<RowGroup>> {
    let mut groups = RowGroups::default();
    let gather = move |batch: Option<Result<RecordBatch, _>>| match batch {
        Some(batch) => Ok(groups.push(batch?)?),
        None => Ok::<_, LoadError>(groups.finish()),
    };
    rows.map(Some).chain([None]).map(gather).filter_map(Result::transpose)
}
