//! A session's hold on one database, which it can give up while the input is read.

use std::hash::{Hash, Hasher};
use std::sync::Mutex;

use arrow::datatypes::Schema;
use siftload_core::flow::lock;

use super::Connection;
use super::redo::RedoRecord;
use crate::SessionOptions;
use crate::error::{LoadError, Result};
use crate::memo::SavedMemo;

pub(crate) struct OpenDatabase {
    pub connection: Box<dyn Connection>,
    pub record: Mutex<RedoRecord>,
    /// Its place among the session's targets.
    pub target: usize,
    /// While no transaction is open, the fingerprint that each table had at the end of the last.
    paused: Mutex<Option<Vec<u64>>>,
}

impl OpenDatabase {
    pub fn new(connection: Box<dyn Connection>, record: RedoRecord, target: usize) -> Self {
        Self { connection, record: Mutex::new(record), target, paused: Mutex::new(None) }
    }

    /// Ends the transaction, unless it has written something.
    pub fn pause(&self) -> Result<()> {
        let mut paused = lock(&self.paused);
        if paused.is_none() && !self.connection.is_changed() {
            let tables = &lock(&self.record).tables;
            *paused =
                Some(tables.iter().map(|name| self.fingerprint(name)).collect::<Result<_>>()?);
            self.connection.release()?;
        }
        Ok(())
    }

    /// Takes the tables again, and fails if what the loads were planned on no longer holds.
    pub fn resume(&self, options: &SessionOptions) -> Result<()> {
        let Some(before) = lock(&self.paused).take() else { return Ok(()) };
        let record = lock(&self.record);
        record.lock(self.connection.as_ref(), options)?;
        for (name, before) in record.tables.iter().zip(before) {
            if self.fingerprint(name)? != before {
                return Err(LoadError::Conflict(format!("{}#{name}", record.database)));
            }
        }
        Ok(())
    }

    /// A hash of all that a load knows of its table before it reads any row of it.
    fn fingerprint(&self, name: &str) -> Result<u64> {
        let mut table = self.connection.table(name, &Schema::empty(), &[])?;
        let mut hasher = twox_hash::XxHash64::default();
        if let SavedMemo::Bytes(memo) = table.memo()? {
            memo.hash(&mut hasher);
        }
        let stored = table.stored();
        (&stored.key, &stored.stamp, stored.is_empty, stored.references).hash(&mut hasher);
        for column in &stored.columns {
            (&column.name, &column.declared, column.nullable, column.has_default).hash(&mut hasher);
        }
        Ok(hasher.finish())
    }
}
