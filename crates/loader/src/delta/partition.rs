//! The columns by which a table's rows are divided into folders. Only the log has their values.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::interleave_record_batch;
use arrow::datatypes::{DataType, Schema};
use arrow::row::{RowConverter, SortField};
use delta_kernel::engine::arrow_conversion::scalar::extract_primitive_scalar;
use delta_kernel::partition::serialization::serialize_partition_value;
use foldhash::HashMap;
use siftload_core::spool::Spool;
use siftload_core::value::{CellError, FieldType};
use siftload_core::{Quoted, Reason, timing};
use siftload_parquet::{GROUP_BYTES, GROUP_ROWS};

use crate::Compression;
use crate::error::{LoadError, Result, mismatch};
use crate::parquet::{EncodedRowGroup, Encoder, RowGroup};
use crate::table::ValueValidator;

/// What Hive calls the folder of a null, and what some readers take for one.
pub(super) const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";

/// A value for each partition column, spelled as we would in the log.
pub(crate) type Partition = Arc<[Option<String>]>;

/// How the columns of a table are divided between its log and its data files.
#[derive(Debug)]
pub(crate) struct Partitioning {
    pub(super) names: Vec<String>,
    /// The places of those among the table's columns.
    pub(super) columns: Vec<usize>,
    /// The places of the others, and their encoder.
    pub(super) stored: Vec<usize>,
    pub(super) encoder: Encoder,
}

/// New rows, without their partition columns.
#[derive(Debug)]
pub(crate) enum PartitionedRows {
    One(Partition, EncodedRowGroup),
    /// These wait for others, or each partition would have many small files.
    Several(Vec<(Partition, RecordBatch)>),
}

impl Partitioning {
    pub(super) fn new(
        schema: &Schema,
        columns: Vec<usize>,
        compression: Compression,
    ) -> Result<Self> {
        let stored: Vec<usize> =
            (0..schema.fields().len()).filter(|place| !columns.contains(place)).collect();
        if stored.len() + columns.len() > schema.fields().len() {
            return mismatch("partition-by names a column twice");
        } else if stored.is_empty() {
            return mismatch("it cannot be partitioned by all its columns");
        }
        let is_unfit = |data_type: &DataType| data_type.is_nested() || data_type.is_binary();
        if let Some(field) = columns
            .iter()
            .map(|&place| schema.field(place))
            .find(|field| is_unfit(field.data_type()))
        {
            let (name, kind) = (Quoted(field.name()), FieldType::describe(field.data_type()));
            return mismatch(format!("it cannot be partitioned by {name}, which is {kind}"));
        }
        let names = columns.iter().map(|&place| schema.field(place).name().clone()).collect();
        Ok(Self {
            names,
            encoder: Encoder::new(schema.project(&stored)?.into(), compression)?,
            columns,
            stored,
        })
    }

    pub(crate) fn pack(&self, mut group: RowGroup) -> Result<PartitionedRows> {
        let mut parts = self.locate(&group.batches)?;
        group.batches = self.without_columns(&group.batches)?;
        match parts.len() {
            1 => Ok(PartitionedRows::One(parts.remove(0).0, self.encoder.encode(group)?)),
            _ => gather(&group.batches, parts).map(PartitionedRows::Several),
        }
    }

    /// Divides rows of the table by their partitions.
    pub(super) fn split(&self, batches: &[RecordBatch]) -> Result<Vec<(Partition, RecordBatch)>> {
        if self.columns.is_empty() {
            return Ok(batches.iter().map(|batch| (Partition::default(), batch.clone())).collect());
        }
        gather(&self.without_columns(batches)?, self.locate(batches)?)
    }

    fn locate(&self, batches: &[RecordBatch]) -> Result<Vec<PartitionRows>> {
        let values = |batch: &RecordBatch| {
            self.columns.iter().map(|&place| batch.column(place).clone()).collect()
        };
        match self.columns.is_empty() {
            true => Ok(vec![Default::default()]),
            false => locate(&batches.iter().map(values).collect::<Vec<_>>()),
        }
    }

    fn without_columns(&self, batches: &[RecordBatch]) -> Result<Vec<RecordBatch>> {
        batches.iter().map(|batch| Ok(batch.project(&self.stored)?)).collect()
    }
}

/// A partition, and the batch and the row of each of its rows.
pub(super) type PartitionRows = (Partition, Vec<(usize, usize)>);

/// Groups the rows of some batches of one or more columns by their values.
pub(super) fn locate(batches: &[Vec<ArrayRef>]) -> Result<Vec<PartitionRows>> {
    let _timer = timing::parallel("encode");
    let fields = batches
        .first()
        .into_iter()
        .flatten()
        .map(|column| SortField::new(column.data_type().clone()));
    let converter = RowConverter::new(fields.collect())?;
    let keys = batches
        .iter()
        .map(|columns| converter.convert_columns(columns))
        .collect::<Result<Vec<_>, _>>()?;
    let (mut numbers, mut parts) = (HashMap::default(), Vec::<PartitionRows>::new());
    for (batch, keys) in keys.iter().enumerate() {
        for (row, key) in keys.iter().enumerate() {
            let number = *numbers.entry(key).or_insert(parts.len());
            if number == parts.len() {
                let values = batches[batch].iter().map(|column| spelling(column, row));
                parts.push((values.collect::<Result<_>>()?, Vec::new()));
            }
            parts[number].1.push((batch, row));
        }
    }
    Ok(parts)
}

pub(super) fn spelling(column: &dyn Array, row: usize) -> Result<Option<String>> {
    let spelled = serialize_partition_value(&extract_primitive_scalar(column, row)?);
    spelled.map_err(|error| LoadError::Data(format!("a value cannot name a partition: {error}")))
}

fn gather(
    batches: &[RecordBatch],
    parts: Vec<PartitionRows>,
) -> Result<Vec<(Partition, RecordBatch)>> {
    let batches: Vec<_> = batches.iter().collect();
    parts
        .into_iter()
        .map(|(partition, rows)| Ok((partition, interleave_record_batch(&batches, &rows)?)))
        .collect()
}

/// Refuses the texts that would be read back as a null.
pub(super) fn validator() -> ValueValidator {
    Arc::new(|values: ArrayRef| {
        let texts = values.as_string_opt::<i32>().into_iter().flatten().enumerate();
        let lost = texts.filter(|(_, text)| matches!(text, Some("" | NULL_FOLDER)));
        let reason =
            Reason::from("as the value of a partition, this text would be read back as a null");
        let faults = lost.map(|(row, _)| CellError { row, reason: reason.clone() }).collect();
        Ok((values, faults))
    })
}

/// New rows that wait for the others of their partitions.
pub(super) struct WaitingRows {
    /// Its copies share a budget and a temporary file.
    pub empty: Spool,
    pub partitions: BTreeMap<Partition, Spool>,
}

impl WaitingRows {
    /// Each takes a file, so far more than this mean that a wrong column was chosen.
    const MOST: usize = 100_000;

    pub fn add(&mut self, parts: Vec<(Partition, RecordBatch)>) -> Result<()> {
        for (partition, rows) in parts {
            let spool = self.partitions.entry(partition).or_insert_with(|| self.empty.clone());
            spool.push(rows).and_then(|()| spool.flush())?;
            if self.partitions.len() > Self::MOST {
                return Err(LoadError::Data(format!(
                    "the load has rows for more than the limit of {} partitions; partition by columns with fewer values",
                    Self::MOST
                )));
            }
        }
        Ok(())
    }

    /// Adds rows, and takes out those of their partitions that have enough for a row group.
    pub fn add_and_take_full(
        &mut self,
        parts: Vec<(Partition, RecordBatch)>,
    ) -> Result<Vec<(Partition, RowGroup)>> {
        let touched: Vec<Partition> =
            parts.iter().map(|(partition, _)| partition.clone()).collect();
        self.add(parts)?;
        let take = |partition| match self.partitions.entry(partition) {
            Entry::Occupied(rows) if fills_a_group(rows.get()) => Some(rows.remove_entry()),
            _ => None,
        };
        let read = |(partition, rows): (_, Spool)| {
            Ok((partition, RowGroup::from_batches(rows.collect::<Result<_, _>>()?)))
        };
        touched.into_iter().filter_map(take).map(read).collect()
    }
}

pub(super) fn fills_a_group(rows: &Spool) -> bool {
    rows.rows() >= GROUP_ROWS || rows.bytes() >= GROUP_BYTES
}
