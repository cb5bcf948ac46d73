//! The stored rows that a load's changes may touch.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::BooleanBuffer;
use siftload_core::flow;
use siftload_core::spool::Spool;

use super::keys::{KeyColumn, pick};
use super::partition::narrowest;
use crate::collation::Collations;
use crate::error::{LoadError, Result};
use crate::plan::LoadPlan;

/// With this many, about one other row in 200 passes the filter, and is dropped later.
const BITS_PER_KEY: usize = 16;

/// The rows that agree with some change in the columns of any probe.
pub(crate) struct KeyFilter {
    /// With none, every row is wanted.
    pub probes: Vec<Probe>,
    /// Null equals null, which no index of a database helps with.
    pub null_is_a_value: bool,
    /// It has no probes, and still only rows with the key of some change matter.
    #[cfg_attr(not(feature = "delta"), expect(dead_code))]
    is_for_keys: bool,
    changes: Spool,
    collations: Collations,
}

pub(crate) struct Probe {
    /// The columns that it compares, as numbers among the used ones.
    pub columns: Vec<usize>,
    /// The columns of the changes that hold values for them.
    sources: Vec<Vec<usize>>,
    /// A Bloom filter whose four bits for a key lie in one word.
    filter: Vec<AtomicU64>,
}

impl KeyFilter {
    pub fn new(plan: &LoadPlan, changes: &Spool, memory: usize) -> Result<Self> {
        let has_old_key = !plan.old_key.is_empty();
        let scope = if plan.counts_scopes() { &plan.scope[..] } else { &[] };
        let mut sets: Vec<&[usize]> =
            vec![plan.finder(), &plan.replace_by, &plan.parent_key, scope];
        sets.extend((!plan.input_key.is_empty()).then_some(&plan.key[..]));
        sets.retain(|set| !set.is_empty() && !plan.fetches_all());
        let sets = if has_old_key {
            sets.into_iter().map(<[_]>::to_vec).collect()
        } else {
            narrowest(&sets)
        };
        let probes = sets.into_iter().enumerate().map(|(number, columns)| {
            let mut sources = vec![columns.to_vec()];
            sources.extend(
                (number == 0 && has_old_key).then(|| plan.changes().old_key(columns.len())),
            );
            let words =
                (changes.rows() * sources.len() * BITS_PER_KEY / 64).min(memory / 64).max(1);
            Probe {
                columns: columns.to_vec(),
                sources,
                filter: (0..words).map(|_| AtomicU64::new(0)).collect(),
            }
        });
        let wanted = Self { probes: probes.collect(), ..Self::all(plan, changes.clone()) };
        let enter = |batch: RecordBatch| {
            for probe in &wanted.probes {
                for source in &probe.sources {
                    let keys =
                        KeyColumn::of(batch.columns(), source, &wanted.collations, plan.keyless)?;
                    let hashes = (0..keys.len()).filter_map(|row| keys.hash(row));
                    let places: Vec<_> =
                        hashes.map(|hash| bits_of(hash, probe.filter.len())).collect();
                    places
                        .into_iter()
                        .for_each(|(word, bits)| _ = probe.filter[word].fetch_or(bits, Relaxed));
                }
            }
            Ok::<_, LoadError>(())
        };
        let batches = changes.clone().map(|batch| Ok(batch?));
        flow::run(
            batches,
            rayon::current_num_threads() * 2,
            flow::parallel(enter, flow::last(Ok)),
        )?;
        Ok(wanted)
    }

    /// One that wants every row.
    pub fn all(plan: &LoadPlan, changes: Spool) -> Self {
        Self {
            probes: Vec::new(),
            null_is_a_value: plan.keyless,
            is_for_keys: false,
            changes,
            collations: Collations::of(plan),
        }
    }

    /// One for a caller that tests each row's key itself. A table may still pass over whole files.
    pub fn unsifted(plan: &LoadPlan, changes: Spool) -> Self {
        Self { is_for_keys: !plan.fetches_all(), ..Self::all(plan, changes) }
    }

    /// The changes, and the sets of used columns in which a wanted row agrees with one, each with
    /// the columns of the changes that hold the values. With no sets, any row may be wanted.
    #[cfg(feature = "delta")]
    pub fn reach<'a>(&'a self, plan: &'a LoadPlan) -> (Spool, Vec<[&'a [usize]; 2]>) {
        let probed = self
            .probes
            .iter()
            .flat_map(|probe| probe.sources.iter().map(|source| [&probe.columns[..], source]));
        (
            self.changes.clone(),
            probed.chain(self.is_for_keys.then_some([&plan.key[..]; 2])).collect(),
        )
    }

    pub fn changes(&self) -> usize {
        self.changes.rows()
    }

    /// The values of a probe, some of them null or repeated.
    pub fn values<'a>(
        &self,
        probe: &'a Probe,
    ) -> impl Iterator<Item = Result<Vec<ArrayRef>>> + use<'a> {
        let changes = self.changes.clone();
        probe
            .sources
            .iter()
            .flat_map(move |source| changes.clone().map(|batch| Ok(pick(batch?.columns(), source))))
    }

    /// The used columns that [`among`](Self::among) reads, in order.
    pub fn columns(&self) -> Vec<usize> {
        let mut columns: Vec<usize> =
            self.probes.iter().flat_map(|probe| probe.columns.clone()).collect();
        columns.sort_unstable();
        columns.dedup();
        columns
    }

    /// The wanted rows among some, and a few more.
    pub fn among(&self, rows: usize, column: impl Fn(usize) -> ArrayRef) -> Result<BooleanBuffer> {
        let hits = self.probes.iter().map(|probe| {
            let columns = self.collations.pick(&probe.columns, &column);
            let keys = KeyColumn::new(&columns, self.null_is_a_value)?;
            // Two passes, so that the reads of the filter do not wait for each other.
            let places: Vec<(usize, u64)> = (0..rows)
                .map(|row| bits_of(keys.hash(row).unwrap_or(0), probe.filter.len()))
                .collect();
            Ok(BooleanBuffer::collect_bool(rows, |row| {
                let (word, bits) = places[row];
                probe.filter[word].load(Relaxed) & bits == bits
            }))
        });
        let hits = hits.collect::<Result<Vec<_>>>()?.into_iter().reduce(|a, b| &a | &b);
        Ok(hits.unwrap_or_else(|| BooleanBuffer::new_set(rows)))
    }

    /// The wanted rows of a [batch](crate::layout::StoredLayout), and a few more.
    pub fn filter(&self, found: &RecordBatch) -> Result<RecordBatch> {
        let hits = self.among(found.num_rows(), |used| found.column(used).clone())?;
        Ok(arrow::compute::filter_record_batch(found, &hits.into())?)
    }
}

#[inline]
fn bits_of(hash: u64, words: usize) -> (usize, u64) {
    let word = (u128::from(hash) * words as u128) >> 64;
    (word as usize, [0, 6, 12, 18].iter().fold(0, |bits, shift| bits | 1 << (hash >> shift & 63)))
}
