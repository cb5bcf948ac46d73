//! What a table remembers besides its rows: the dates of its deliveries, and its tombstones.
//!
//! It is one line of JSON and then, if there are tombstones, a Parquet file of them. Each kind of
//! table keeps those bytes in its own commit, so they are restored and dropped with the rows.

use std::io;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde::{Deserialize, Serialize};
use siftload_core::names;
use siftload_core::spool::{Spool, numbers};

use crate::dates::DeliveryDates;
use crate::error::{LoadError, Result};
use crate::fit;
use crate::layout::StoredLayout;
use crate::plan::LoadPlan;
use crate::read::READ_ROWS;
use crate::table::StoredTable;

const VERSION: u32 = 1;

/// A memo as its table has it.
pub(crate) enum SavedMemo {
    /// These are empty if it has none.
    Bytes(Bytes),
    /// The table names one that is not there, as after another program has copied its rows.
    Lost,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct TableMemo {
    version: u32,
    /// The table had rows, so if it has none now it has been emptied, and none of this holds.
    pub has_rows: bool,
    /// The columns whose values name the scopes of the dates.
    pub scope: Vec<String>,
    pub dates: DeliveryDates,
    /// The columns of the tombstones: those that find a row, and then that of `order-by`.
    tombstone_columns: Vec<String>,
    #[serde(skip)]
    pub tombstones: Bytes,
    /// What the table has. `None` is unlike any memo.
    #[serde(skip)]
    saved: Option<Bytes>,
}

impl TableMemo {
    /// Also returns whether the table has lost its own.
    pub fn read(table: &mut dyn StoredTable) -> Result<(Self, bool)> {
        let SavedMemo::Bytes(bytes) = table.memo()? else { return Ok((Self::default(), true)) };
        let exists = !(table.stored().columns.is_empty() && table.stored().is_empty);
        let mut memo = if exists { Self::parse(&bytes)? } else { Self::default() };
        if memo.has_rows && table.stored().is_empty {
            memo = Self::default();
        }
        Ok((Self { saved: Some(bytes), ..memo }, false))
    }

    pub fn parse(bytes: &Bytes) -> Result<Self> {
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        let end = bytes.iter().position(|&byte| byte == b'\n').unwrap_or(bytes.len());
        let damaged = |error| LoadError::Table(format!("its memo cannot be read: {error}"));
        let head: serde_json::Value = serde_json::from_slice(&bytes[..end]).map_err(damaged)?;
        if head["version"] != VERSION {
            return Err(LoadError::later_version("its memo"));
        }
        let memo = serde_json::from_value(head).map_err(damaged)?;
        Ok(Self { tombstones: bytes.slice((end + 1).min(bytes.len())..), ..memo })
    }

    pub fn is_empty(&self) -> bool {
        self.dates.is_empty() && self.tombstones.is_empty()
    }

    /// Its bytes, unless the table has those already.
    pub fn changed(mut self) -> Result<Option<Bytes>> {
        let mut bytes = Vec::new();
        if !self.is_empty() {
            self.version = VERSION;
            serde_json::to_writer(&mut bytes, &self).map_err(io::Error::from)?;
            bytes.push(b'\n');
            bytes.extend(&self.tombstones[..]);
        }
        Ok(Some(Bytes::from(bytes)).filter(|bytes| self.saved.as_ref() != Some(bytes)))
    }

    pub fn forget_tombstones(&mut self) {
        (self.tombstones, self.tombstone_columns) = Default::default();
    }

    /// Adds its tombstones to a spool as [found](StoredLayout) rows, whose position is 1 if a snapshot
    /// made them. Returns false if they are of other columns than the load's.
    pub fn read_tombstones(&self, plan: &LoadPlan, into: &mut Spool) -> Result<bool> {
        let columns = plan.tombstone_columns();
        if self.tombstones.is_empty() || columns.is_empty() {
            return Ok(true);
        }
        let keys = columns.iter().map(|&used| names::key(&plan.column(used).name));
        if !keys.eq(self.tombstone_columns.iter().map(|name| names::key(name))) {
            return Ok(false);
        }
        let reader = ParquetRecordBatchReaderBuilder::try_new(self.tombstones.clone())?;
        for batch in reader.with_batch_size(READ_ROWS).build()? {
            let batch = batch?;
            let values = (0..plan.width()).map(|used| {
                let data_type = &plan.column(used).data_type;
                match columns.iter().position(|&column| column == used) {
                    Some(place) => Ok(fit::to_type(batch.column(place), data_type, fit::POINT)?.0),
                    None => Ok(new_null_array(data_type, batch.num_rows())),
                }
            });
            let kinds = numbers(&batch, columns.len()).to_vec();
            into.push(StoredLayout::batch(
                values.collect::<Result<Vec<ArrayRef>>>()?,
                kinds,
                None,
            )?)?;
        }
        Ok(true)
    }

    /// Takes batches of the [columns](LoadPlan::tombstone_columns), and then that 1 or 0.
    pub fn write_tombstones(&mut self, plan: &LoadPlan, all: Vec<Spool>) -> Result<()> {
        self.forget_tombstones();
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(Default::default()))
            .build();
        let mut writer = None;
        for batch in all.into_iter().flatten() {
            let batch = batch?;
            let named = (0..)
                .zip(batch.columns())
                .map(|(place, array)| (format!("c{place}"), array.clone(), true));
            let batch = RecordBatch::try_from_iter_with_nullable(named)?;
            let open = match writer.take() {
                Some(open) => open,
                None => ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.clone()))?,
            };
            writer.insert(open).write(&batch)?;
        }
        if let Some(writer) = writer {
            self.tombstones = writer.into_inner()?.into();
            let columns = plan.tombstone_columns().into_iter();
            self.tombstone_columns = columns.map(|used| plan.column(used).name.clone()).collect();
        }
        Ok(())
    }
}
