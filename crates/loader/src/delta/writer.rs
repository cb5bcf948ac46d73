//! Stages the data files that a commit adds.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader};
use std::path::PathBuf;
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use siftload_commit::{Disk, FolderStage, ObjectReader, StagedFile};

use super::file::DataFile;
use super::partition::{NULL_FOLDER, Partition, Partitioning};
use super::stats;
use crate::error::Result;
use crate::parquet::{EncodedRowGroup, ParquetFile};

const FILE_GROUPS: usize = 8;
/// The complete files that may be on their way to the storage while the next is made.
const UNDER_WAY: usize = 8;
/// Only the log says what a partition is, so its folder need not have all of a long value.
const FOLDER_BYTES: usize = 100;
const IN_FOLDER: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub(super) struct DataWriter {
    disk: Disk,
    stage: FolderStage,
    /// What tells its files from those of the transaction's other writers.
    label: String,
    partitioning: Arc<Partitioning>,
    open: Option<(Partition, String, ParquetFile<StagedFile>)>,
    started: usize,
    under_way: VecDeque<StagedFile>,
    /// The paths, from the table's folder, of the files that are complete.
    staged: Vec<String>,
    pub added: Vec<DataFile>,
    /// The files that a replacing load would remove. One that comes out the same stays instead.
    pub replaced: Vec<(usize, PathBuf, DataFile)>,
    pub kept: Vec<usize>,
}

/// Whether a data file is named as ours are: `part-`, and then a transaction's name.
pub(super) fn is_own(name: &str) -> bool {
    let run = name.strip_prefix("part-").and_then(|rest| rest.split('-').next()?.split_once('r'));
    let is_hexadecimal =
        |text: &str| text.len() >= 12 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    name.ends_with(".parquet")
        && run.is_some_and(|(time, chance)| is_hexadecimal(time) && is_hexadecimal(chance))
}

impl DataWriter {
    pub fn new(
        disk: &Disk,
        stage: FolderStage,
        label: String,
        partitioning: Arc<Partitioning>,
    ) -> Self {
        let (open, started, under_way, staged, added, replaced, kept) = Default::default();
        Self {
            disk: disk.clone(),
            stage,
            label,
            partitioning,
            open,
            started,
            under_way,
            staged,
            added,
            replaced,
            kept,
        }
    }

    /// Appends new rows, and closes the file if it is full then.
    pub fn add_new(
        &mut self,
        partition: &Partition,
        group: EncodedRowGroup,
        file_bytes: u64,
    ) -> Result<()> {
        let size = self.append(partition, group)?;
        let groups = self.open.as_ref().map_or(0, |(.., file)| file.groups().len());
        if size >= file_bytes || groups >= FILE_GROUPS { self.close() } else { Ok(()) }
    }

    /// Returns the bytes of the file that has taken it.
    pub fn append(&mut self, partition: &Partition, group: EncodedRowGroup) -> Result<u64> {
        if self.open.as_ref().is_some_and(|(own, ..)| own != partition) {
            self.close()?;
        }
        let open = match self.open.take() {
            Some(open) => open,
            None if group.is_empty() => return Ok(0),
            None => {
                let name = self.next_name(partition);
                let file = ParquetFile::new(self.stage(&name)?, &self.partitioning.encoder)?;
                (partition.clone(), name, file)
            }
        };
        let (.., file) = self.open.insert(open);
        file.append(group)?;
        Ok(file.size() as u64)
    }

    fn next_name(&mut self, partition: &Partition) -> String {
        let escaped = |text: &str| {
            let mut whole = String::new();
            for sign in text.split_inclusive(|_| true) {
                whole.extend(
                    (whole.len() < FOLDER_BYTES)
                        .then(|| utf8_percent_encode(sign, IN_FOLDER).to_string()),
                );
            }
            whole
        };
        let folders = self.partitioning.names.iter().zip(&**partition);
        let folders = folders.map(|(name, value)| {
            format!("{}={}/", escaped(name), escaped(value.as_deref().unwrap_or(NULL_FOLDER)))
        });
        self.started += 1;
        format!(
            "{}part-{}-{}{:05}.parquet",
            folders.collect::<String>(),
            self.stage.run(),
            self.label,
            self.started - 1
        )
    }

    pub fn stage(&self, name: &str) -> Result<StagedFile> {
        Ok(self.stage.stage(&self.disk, name.as_ref())?)
    }

    /// Takes a complete file.
    pub fn keep(&mut self, name: String, mut file: StagedFile) -> Result<()> {
        file.finish()?;
        self.staged.push(name);
        self.under_way.push_back(file);
        self.wait(UNDER_WAY)
    }

    fn wait(&mut self, but: usize) -> Result<()> {
        let done = self.under_way.len().saturating_sub(but);
        Ok(self.under_way.drain(..done).try_for_each(|mut file| file.close())?)
    }

    pub fn close(&mut self) -> Result<()> {
        let Some((partition, name, file)) = self.open.take() else { return Ok(()) };
        let stats = stats::of(&self.partitioning.encoder.schema, file.groups());
        let mut file = file.finish([])?;
        let partition =
            self.partitioning.names.iter().cloned().zip(partition.iter().cloned()).collect();
        // The log has a URL, in which the escapes of a folder's name are escaped again.
        let added = DataFile {
            name: name.replace('%', "%25"),
            size: file.size(),
            stats,
            partition,
            vector: None,
        };
        for (place, (_, path, old)) in self.replaced.iter().enumerate() {
            if (old.size, &old.partition, &old.vector) == (added.size, &added.partition, &None) {
                let written = file.read_back()?;
                if self.disk.open(path).and_then(|old| same_bytes(old, written)).unwrap_or(false) {
                    self.kept.push(self.replaced.swap_remove(place).0);
                    return Ok(());
                }
            }
        }
        self.added.push(added);
        self.keep(name, file)
    }

    /// Waits until all is durable, and returns the files that its transaction must adopt.
    pub fn finish(&mut self) -> Result<Vec<String>> {
        self.close()?;
        self.wait(0).map(|()| std::mem::take(&mut self.staged))
    }
}

fn same_bytes(a: ObjectReader, b: ObjectReader) -> io::Result<bool> {
    let (mut a, mut b) = (BufReader::new(a), BufReader::new(b));
    loop {
        let (ours, theirs) = (a.fill_buf()?, b.fill_buf()?);
        let length = ours.len().min(theirs.len());
        if length == 0 || ours[..length] != theirs[..length] {
            return Ok(ours == theirs);
        }
        a.consume(length);
        b.consume(length);
    }
}
