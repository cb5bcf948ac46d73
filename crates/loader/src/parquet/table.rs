//! One Parquet file as a table.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use bytes::Bytes;
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::file::reader::{ChunkReader, Length};
use siftload_commit::{Disk, StagedFile};
use siftload_core::plain;

use super::{Encoder, OldFile, ParquetFile, Rewrite, RowGroup, fetch, rewrite};
use crate::error::{LoadError, Result};
use crate::memo::SavedMemo;
use crate::merge::KeyFilter;
use crate::plan::LoadPlan;
use crate::read::Visitor;
use crate::report::Counts;
use crate::session::StagingTarget;
use crate::table::{
    EncodedRows, KEY, MEMO, RowEncoding, STAMP, StoredSchema, StoredTable, TableColumn, Updates,
    foreign_package, read_key, write_key,
};

pub(crate) struct ParquetTable<'s> {
    place: StagingTarget<'s>,
    old: Option<Arc<OldFile>>,
    stored: StoredSchema,
    encoder: Option<Arc<Encoder>>,
    out: Option<ParquetFile<StagedFile>>,
}

impl OldFile {
    fn footer(&self) -> impl Iterator<Item = (&str, &str)> {
        let pairs =
            self.metadata.metadata().file_metadata().key_value_metadata().into_iter().flatten();
        pairs.filter_map(|pair| Some((pair.key.as_str(), pair.value.as_deref()?)))
    }

    /// The footer has the start, the length and the hash of a memo, which follows the row groups.
    /// A program that copies the file's rows may copy those words, and never the memo.
    fn memo(&self) -> Result<SavedMemo> {
        let Some((_, place)) = self.footer().find(|(key, _)| *key == MEMO) else {
            return Ok(SavedMemo::Bytes(Bytes::new()));
        };
        let numbers: Vec<u64> = place.split(' ').map_while(|word| word.parse().ok()).collect();
        Ok(match numbers[..] {
            [start, length, hash] if start.saturating_add(length) <= self.file.len() => {
                let bytes = self.file.get_bytes(start, length as usize)?;
                if hash_of(&bytes) == hash { SavedMemo::Bytes(bytes) } else { SavedMemo::Lost }
            }
            _ => SavedMemo::Lost,
        })
    }

    fn plain_fields(&self) -> impl Iterator<Item = Field> {
        let fields = self.metadata.schema().fields().iter();
        fields.map(|field| {
            // What the Parquet schema itself says, such as that bytes are a UUID.
            let is_in_schema =
                |key: &str| key.starts_with("ARROW:extension:") || key.starts_with("PARQUET:");
            let metadata = field.metadata().iter().filter(|(key, _)| is_in_schema(key));
            let metadata: HashMap<String, String> =
                metadata.map(|(key, value)| (key.to_string(), value.to_string())).collect();
            Field::new(field.name(), plain::data_type(field.data_type()), field.is_nullable())
                .with_metadata(metadata)
        })
    }
}

fn hash_of(memo: &[u8]) -> u64 {
    twox_hash::XxHash64::oneshot(0, memo)
}

impl<'s> ParquetTable<'s> {
    /// What is about to be `replaced` need not be readable.
    pub fn open(path: &Path, is_replaced: bool, place: StagingTarget<'s>) -> Result<Self> {
        let old = match OldFile::open(place.disk, path) {
            Err(LoadError::Io(error)) if error.kind() == ErrorKind::NotFound => None,
            Err(LoadError::Table(_)) if is_replaced => None,
            old => Some(old?),
        };
        let mut stored = StoredSchema { is_empty: true, ..StoredSchema::default() };
        if let Some(old) = &old {
            let value =
                |wanted| old.footer().find(|(key, _)| *key == wanted).map(|(_, value)| value);
            stored.columns = old.plain_fields().map(|field| TableColumn::of(&field)).collect();
            (stored.key, stored.stamp) = (read_key(value(KEY))?, value(STAMP).map(Into::into));
            stored.is_empty = old.rows() == 0;
        }
        Ok(Self { place, old, stored, encoder: None, out: None })
    }

    /// The old file, unless its columns are replaced too.
    fn kept(&self, plan: &LoadPlan) -> Option<&Arc<OldFile>> {
        self.old.as_ref().filter(|_| plan.kept_columns > 0)
    }
}

impl StoredTable for ParquetTable<'_> {
    fn stored(&self) -> &StoredSchema {
        &self.stored
    }

    fn memo(&mut self) -> Result<SavedMemo> {
        self.old.as_ref().map_or(Ok(SavedMemo::Bytes(Bytes::new())), |old| old.memo())
    }

    fn packing(&mut self, plan: &LoadPlan) -> Result<RowEncoding> {
        let encoder = Encoder::new(plan.schema.clone(), plan.options.compression)?;
        Ok(RowEncoding::Parquet(self.encoder.insert(encoder.into()).clone()))
    }

    fn count(&mut self) -> Result<u64> {
        Ok(self.old.as_ref().map_or(0, |old| old.rows()))
    }

    fn fetch(
        &mut self,
        plan: &LoadPlan,
        wanted: &KeyFilter,
        found: &(dyn Fn(RecordBatch) -> Result<()> + Sync),
    ) -> Result<()> {
        fetch(self.old.iter().cloned().map(Ok), plan, wanted, found)
    }

    fn start(&mut self, plan: &LoadPlan, updates: Updates, few: Option<RowGroup>) -> Result<()> {
        let encoder = self.encoder.as_deref().ok_or_else(foreign_package)?;
        let old = self.kept(plan).map(|old| old.metadata.schema().fields());
        let hints = plan.schema.fields().iter().enumerate().map(|(place, field)| {
            let is_written = plan.used_at(place).is_some();
            match old.and_then(|old| old.get(place)).map(|old| (old, old.data_type())) {
                // New values may outgrow a narrow index, or a list of them in the field's metadata.
                Some((_, DataType::Dictionary(_, values))) if is_written => Field::clone(field)
                    .with_data_type(DataType::Dictionary(DataType::Int32.into(), values.clone())),
                Some((old, data_type)) if !(is_written && data_type.is_nested()) => {
                    Field::clone(old)
                }
                _ => Field::clone(field),
            }
        });
        let hints = Schema::new(hints.collect::<Vec<_>>());
        let mut out = ParquetFile::with_hints(self.place.stage_large()?, encoder, &hints)?;
        match (self.kept(plan).filter(|_| !plan.options.clears()), few) {
            (Some(old), tail) => {
                let file = [Ok(Rewrite { file: Some(old.clone()), tail, label: () })].into_iter();
                let all: Vec<usize> = (0..plan.table.len()).collect();
                rewrite(file, updates.edits, (plan, &all), encoder, |group, (), _| {
                    Ok(out.append(group)?)
                })?;
            }
            (None, Some(few)) => out.append(encoder.encode(few)?)?,
            (None, None) => {}
        }
        self.out = Some(out);
        Ok(())
    }

    fn append(&mut self, _: &LoadPlan, rows: EncodedRows) -> Result<()> {
        let (EncodedRows::Parquet(group), Some(out)) = (rows, &mut self.out) else {
            return Err(foreign_package());
        };
        Ok(out.append(group)?)
    }

    fn finish(
        &mut self,
        plan: &LoadPlan,
        _: &Counts,
        stamp: Option<String>,
        memo: Option<Bytes>,
    ) -> Result<()> {
        let Some(mut out) = self.out.take() else { return Ok(()) };
        let memo = match memo.map_or_else(|| self.memo(), |new| Ok(SavedMemo::Bytes(new)))? {
            SavedMemo::Bytes(bytes) if !bytes.is_empty() => {
                Some(format!("{} {} {}", out.embed(&bytes)?, bytes.len(), hash_of(&bytes)))
            }
            _ => None,
        };
        let is_stale = |&(key, value): &(&str, &str)| match key {
            // An index that is only a range would be wrong for other rows.
            "pandas" => value.contains(r#""kind": "range""#),
            _ => [ARROW_SCHEMA_META_KEY, KEY, STAMP, MEMO].contains(&key),
        };
        let kept =
            self.kept(plan).into_iter().flat_map(|old| old.footer()).filter(|pair| !is_stale(pair));
        let own = [(KEY, write_key(&plan.saved_key)), (STAMP, stamp), (MEMO, memo)];
        let bookkeeping = own.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
        self.place.replace(
            out.finish(kept.map(|(key, value)| (key.into(), value.into())).chain(bookkeeping))?,
        )
    }
}

pub(crate) fn read(disk: &Disk, path: &Path, each: &mut Visitor) -> Result<()> {
    let file = OldFile::open(disk, path)?;
    let schema = Arc::new(Schema::new(file.plain_fields().collect::<Vec<_>>()));
    if each(RecordBatch::new_empty(schema.clone())).is_break() {
        return Ok(());
    }
    let fields: Vec<&Field> = schema.fields().iter().map(AsRef::as_ref).collect();
    for slice in file.slices() {
        for (_, arrays) in slice.read_live(&fields)? {
            if each(RecordBatch::try_new(schema.clone(), arrays)?).is_break() {
                return Ok(());
            }
        }
    }
    Ok(())
}
