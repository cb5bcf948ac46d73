//! Deals changes and stored rows into parts that fit in memory and have no bearing on each other.

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use foldhash::HashMap;
use rayon::prelude::*;
use siftload_core::flow;
use siftload_core::spool::{Spool, size_of};

use super::keys::KeyColumn;
use crate::collation::Collations;
use crate::error::{LoadError, Result};
use crate::plan::LoadPlan;

pub(super) struct Partitioner {
    /// For changes and for stored rows, the sets of columns whose values tie rows together.
    ties: [Vec<Vec<usize>>; 2],
    null_is_a_value: bool,
    collations: Collations,
    /// Where one row has two such values, a forest over their hashes: each leads to its root.
    links: HashMap<u64, u64>,
    parts: usize,
}

#[derive(Clone, Copy)]
pub(super) enum MergeSide {
    Changes,
    Stored,
}

/// Some sets of columns, less those that hold all of another. Rows that agree in all of a set
/// agree in any part of it.
pub(super) fn narrowest(sets: &[&[usize]]) -> Vec<Vec<usize>> {
    let sets = sets.iter().filter(|set| !set.is_empty()).enumerate();
    let is_covered = |number: usize, set: &[usize]| {
        sets.clone().any(|(other, part)| {
            part.iter().all(|column| set.contains(column))
                && (part.len(), other) < (set.len(), number)
        })
    };
    sets.clone()
        .filter(|(number, set)| !is_covered(*number, set))
        .map(|(_, set)| set.to_vec())
        .collect()
}

impl Partitioner {
    pub fn new(plan: &LoadPlan, changes: &Spool, stored: &Spool, parts: usize) -> Result<Self> {
        // An old key is tied to the whole key, and an input key may be all that a change has.
        let of_stored = if plan.old_key.is_empty() && plan.input_key.is_empty() {
            narrowest(&[&plan.parent_key, &plan.replace_by, &plan.key])
        } else {
            let sets = [&plan.input_key, &plan.parent_key, &plan.key];
            sets.into_iter().filter(|set| !set.is_empty()).cloned().collect()
        };
        let mut of_changes = of_stored.clone();
        of_changes
            .extend((!plan.old_key.is_empty()).then(|| plan.changes().old_key(plan.key.len())));
        let mut partitioner = Self {
            ties: [of_changes, of_stored],
            null_is_a_value: plan.keyless,
            collations: Collations::of(plan),
            links: HashMap::default(),
            parts,
        };
        for (side, rows) in [(MergeSide::Changes, changes), (MergeSide::Stored, stored)] {
            if partitioner.ties[side as usize].len() > 1 {
                rows.clone().try_for_each(|batch| partitioner.link(side, &batch?))?;
            }
        }
        let nodes: Vec<u64> = partitioner.links.keys().copied().collect();
        for node in nodes {
            let root = partitioner.root(node);
            partitioner.links.insert(node, root);
        }
        Ok(partitioner)
    }

    fn keys(&self, side: MergeSide, batch: &RecordBatch) -> Result<Vec<KeyColumn>> {
        let ties = self.ties[side as usize].iter();
        ties.map(|columns| {
            KeyColumn::of(batch.columns(), columns, &self.collations, self.null_is_a_value)
        })
        .collect()
    }

    fn link(&mut self, side: MergeSide, batch: &RecordBatch) -> Result<()> {
        let keys = self.keys(side, batch)?;
        for row in 0..batch.num_rows() {
            let mut hashes = keys.iter().filter_map(|keys| keys.hash(row));
            let Some(first) = hashes.next() else { continue };
            for other in hashes {
                let (a, b) = (self.root(first), self.root(other));
                if a != b {
                    self.links.insert(a.max(b), a.min(b));
                }
            }
        }
        Ok(())
    }

    /// Halves the path on the way.
    fn root(&mut self, mut node: u64) -> u64 {
        while let Some(&parent) = self.links.get(&node) {
            let Some(&grandparent) = self.links.get(&parent) else { return parent };
            self.links.insert(node, grandparent);
            node = grandparent;
        }
        node
    }

    /// Each part keeps the order of the rows. They are dealt `bytes` at a time.
    pub fn deal(
        &self,
        side: MergeSide,
        rows: Spool,
        empty: &Spool,
        bytes: usize,
    ) -> Result<Vec<Spool>> {
        let (mut parts, mut rows) = (vec![empty.clone(); self.parts], rows.peekable());
        let handfuls = std::iter::from_fn(|| {
            let mut size = 0;
            let within = std::iter::from_fn(|| {
                rows.next_if(|_| size <= bytes).map(|batch| {
                    let batch = batch?;
                    size += size_of(&batch)?;
                    Ok::<_, LoadError>(batch)
                })
            });
            Some(within.collect::<Result<Vec<_>>>())
                .filter(|batches| !batches.as_ref().is_ok_and(Vec::is_empty))
        });
        let split = |batches: Vec<RecordBatch>| {
            let batch = concat_batches(batches[0].schema_ref(), &batches)?;
            drop(batches);
            let (keys, mut members) = (self.keys(side, &batch)?, vec![Vec::new(); self.parts]);
            for row in 0..batch.num_rows() {
                let hash = keys.iter().find_map(|keys| keys.hash(row)).unwrap_or(row as u64);
                let root = self.links.get(&hash).copied().unwrap_or(hash);
                members[(root % self.parts as u64) as usize].push(row as u32);
            }
            members
                .into_iter()
                .map(|members| Ok(take_record_batch(&batch, &UInt32Array::from(members))?))
                .collect()
        };
        let put = flow::last(|shares: Vec<RecordBatch>| {
            let pushed =
                flow::each(parts.par_iter_mut().zip(shares), |(part, share)| part.push(share));
            Ok(pushed.into_iter().collect::<Result<(), _>>()?)
        });
        flow::run(handfuls, rayon::current_num_threads(), flow::parallel(split, put))?;
        Ok(parts)
    }
}
