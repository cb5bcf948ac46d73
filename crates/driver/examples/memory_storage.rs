//! A storage of your own: this one keeps the state and the tables in a map, and touches no disk.
//!
//! Run it with `cargo run --example memory_storage`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use siftload::source::MemorySource;
use siftload::storage::{Entry, Lease, Metadata, Object, Purpose, Storage, Upload};
use siftload::{Disk, Pipeline, Settings};

#[derive(Clone, Default)]
struct Memory {
    objects: Arc<Mutex<BTreeMap<PathBuf, Arc<Bytes>>>>,
    locks: Arc<Mutex<BTreeSet<PathBuf>>>,
}

struct Bytes(Vec<u8>, SystemTime);

impl Memory {
    fn objects(&self) -> MutexGuard<'_, BTreeMap<PathBuf, Arc<Bytes>>> {
        self.objects.lock().unwrap()
    }

    fn put(&self, path: &Path, bytes: Vec<u8>) {
        self.objects().insert(path.into(), Arc::new(Bytes(bytes, SystemTime::now())));
    }
}

impl Storage for Memory {
    fn open(&self, path: &Path) -> io::Result<Arc<dyn Object>> {
        Ok(self.objects().get(path).ok_or(ErrorKind::NotFound)?.clone())
    }

    fn stat(&self, path: &Path) -> io::Result<Metadata> {
        let object = self.objects().get(path).map(|bytes| Metadata::Object {
            size: bytes.size(),
            modified: bytes.1,
            tag: None,
        });
        object.map_or_else(|| self.list(path, "").map(|_| Metadata::Folder), Ok)
    }

    fn list(&self, folder: &Path, start: &str) -> io::Result<Vec<Entry>> {
        let child =
            |path: &PathBuf| Some(folder.join(path.strip_prefix(folder).ok()?.iter().next()?));
        let children: BTreeSet<PathBuf> = self.objects().keys().filter_map(child).collect();
        if children.is_empty() {
            return Err(ErrorKind::NotFound.into());
        }
        let is_wanted = |path: &PathBuf| {
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(start))
        };
        children
            .into_iter()
            .filter(is_wanted)
            .map(|path| Ok((path.clone(), self.stat(&path)?)))
            .collect()
    }

    fn create(&self, path: &Path, _: Purpose) -> io::Result<Box<dyn Upload>> {
        Ok(Box::new(Put(self.clone(), path.into(), Vec::new())))
    }

    fn rename(&self, from: &Path, to: &Path, replaces: bool) -> io::Result<()> {
        let mut objects = self.objects();
        if !replaces && objects.contains_key(from) && objects.contains_key(to) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        let bytes = objects.remove(from).ok_or(ErrorKind::NotFound)?;
        objects.insert(to.into(), bytes);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        Ok(self.objects().remove(path).map(drop).ok_or(ErrorKind::NotFound)?)
    }

    fn try_lock(&self, path: &Path) -> io::Result<Option<Box<dyn Lease>>> {
        let is_free = self.locks.lock().unwrap().insert(path.into());
        Ok(is_free.then(|| Box::new(Lock(self.clone(), path.into())) as _))
    }
}

impl Object for Bytes {
    fn size(&self) -> u64 {
        self.0.len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.get(offset as usize..).unwrap_or_default().read(buffer)
    }
}

/// An object that nobody sees until it is finished.
struct Put(Memory, PathBuf, Vec<u8>);

impl Write for Put {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.2.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for Put {
    fn finish(&mut self) -> io::Result<()> {
        self.0.put(&self.1, std::mem::take(&mut self.2));
        Ok(())
    }
}

struct Lock(Memory, PathBuf);

impl Lease for Lock {
    fn write(&mut self, record: &[u8]) -> io::Result<()> {
        self.0.put(&self.1, record.into());
        Ok(())
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.0.locks.lock().unwrap().remove(&self.1);
    }
}

const PIPELINE: &str = r#"
<pipeline>
  <dimension name="Brand"/>
  <source input="feed"/>
  <match field="brand" dimension="Brand" unmatched="generate"/>
  <load to="products.parquet" mode="auto-correct" key="sku"/>
</pipeline>"#;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let memory = Memory::default();
    let mut outcomes = Vec::new();
    for (skus, brands) in [(["1", "2"], ["Acme", "Bolt"]), (["2", "3"], ["ACME", "Crow"])] {
        let column = |texts: [&str; 2]| Arc::new(StringArray::from_iter_values(texts)) as ArrayRef;
        let rows = RecordBatch::try_from_iter([("sku", column(skus)), ("brand", column(brands))])?;
        let feed = MemorySource::new("feed", rows.schema(), vec![rows]);
        let settings =
            Settings::default().input("feed", feed).disk(Disk::new(Arc::new(memory.clone())));
        let summary = Pipeline::from_text(PIPELINE, "/shop/pipeline.xml", settings)?.run()?;
        outcomes.push((summary.dimensions[0].new_values, summary.loads[0].report.counts.updated));
    }
    memory.objects().keys().for_each(|path| println!("{}", path.display()));
    // The second night has found the ids and the table of the first.
    assert_eq!(outcomes, [(2, 0), (1, 1)]);
    assert!(memory.objects().len() == 2 && !Path::new("/shop").exists());
    Ok(())
}

#[test]
fn it_runs() {
    main().unwrap();
}
