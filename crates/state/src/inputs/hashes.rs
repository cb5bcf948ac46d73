//! The hashes by which `skip-loaded` knows files. They are cached by each file's version, so that
//! an archive is not read again every night.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::PathBuf;
use std::time::Duration;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use siftload_commit::{Disk, place};
use siftload_extract::unpacked;
use siftload_loader::Session;

use super::{FileVersion, ListedFile};
use crate::error::{Result, StateError};
use crate::file;

/// No path has it.
const BEFORE_MEMBER: char = '\0';
/// A file whose times take longer to settle is hashed again in the next run.
const LONGEST_WAIT: Duration = Duration::from_millis(20);

/// Of a file's unpacked bytes, since packing the same file again gives others.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Hash {
    pub bytes: u64,
    pub sha256: String,
}

impl Hash {
    /// Of at most so many bytes.
    pub fn of(file: &ListedFile, most: u64) -> io::Result<Self> {
        Self::of_reader(unpacked(&file.path, file.member.as_deref())?, most)
    }

    fn of_reader(reader: impl Read, most: u64) -> io::Result<Self> {
        let (mut reader, mut hasher) =
            (BufReader::with_capacity(1 << 17, reader.take(most)), Sha256::new());
        while let bytes @ [_, ..] = reader.fill_buf()? {
            hasher.update(bytes);
            reader.consume(reader.buffer().len());
        }
        Ok(Self { bytes: most - reader.get_ref().limit(), sha256: hexadecimal(&hasher.finalize()) })
    }

    /// A file that cannot be unpacked is known by its own bytes. Its source will say what is wrong.
    fn of_any(file: &ListedFile) -> io::Result<Self> {
        Self::of(file, u64::MAX).or_else(|error| match error.kind() {
            ErrorKind::ConnectionAborted | ErrorKind::StaleNetworkFileHandle => Err(error),
            _ => Self::of_reader(place::open(&file.path)?, u64::MAX),
        })
    }
}

pub(super) fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The cache, by absolute path. One that is lost or damaged only costs time.
pub(super) struct Hashes {
    pub path: PathBuf,
    all: BTreeMap<String, (FileVersion, Hash)>,
    is_changed: bool,
    /// The keys of the files that this run has found.
    listed: HashSet<String>,
}

impl Hashes {
    /// Gives each file its hash.
    pub fn fill(disk: &Disk, path: PathBuf, files: &mut [ListedFile]) -> Result<Self> {
        let saved =
            disk.read(&path).ok().flatten().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let mut cache = Self {
            path,
            all: saved.unwrap_or_default(),
            is_changed: false,
            listed: HashSet::new(),
        };
        let key = |file: &ListedFile| {
            let path = place::absolute(&file.path).display().to_string();
            file.member.iter().fold(path, |path, member| format!("{path}{BEFORE_MEMBER}{member}"))
        };
        let keys: Vec<String> = files.iter().map(key).collect();
        let is_unknown = |(key, file): &(&String, &ListedFile)| {
            cache.all.get(*key).is_none_or(|(version, _)| *version != file.version)
        };
        let unknown: BTreeMap<&String, &ListedFile> =
            keys.iter().zip(&*files).filter(is_unknown).collect();
        let waits = unknown.values().map(|file| file.version.time_to_settle());
        std::thread::sleep(waits.filter(|wait| *wait <= LONGEST_WAIT).max().unwrap_or_default());

        let hash = |(key, file): (&String, &ListedFile)| {
            let is_settled = file.version.time_to_settle().is_zero();
            let hash = Hash::of_any(file).map_err(StateError::reading(&file.path))?;
            Ok((key.clone(), (file.version, hash), is_settled))
        };
        let hashed: Vec<Result<_>> = match unknown.values().any(|file| place::is_remote(&file.path))
        {
            true => place::each(&Vec::from_iter(unknown), true, |&entry| hash(entry)),
            false => unknown.into_par_iter().map(hash).collect(),
        };
        let mut unsettled = Vec::new();
        for outcome in hashed {
            let (key, entry, is_settled) = outcome?;
            unsettled.extend((!is_settled).then(|| key.clone()));
            cache.is_changed |= is_settled;
            cache.all.insert(key, entry);
        }
        files.iter_mut().zip(&keys).for_each(|(file, key)| file.hash = cache.all[key].1.clone());
        unsettled.iter().for_each(|key| drop(cache.all.remove(key)));
        Ok(Self { listed: keys.into_iter().collect(), ..cache })
    }

    /// Adds it to the commit if it has learnt something, without the files that have gone.
    pub fn save(&self, session: &Session) -> Result<()> {
        if !self.is_changed {
            return Ok(());
        }
        let path_of =
            |key: &str| PathBuf::from(key.split(BEFORE_MEMBER).next().unwrap_or_default());
        let others: Vec<_> = self.all.keys().filter(|key| !self.listed.contains(*key)).collect();
        let waits = others.iter().any(place::is_remote);
        let gone = place::each(&others, waits, |&key| {
            matches!(Disk::default().stat(&path_of(key)), Ok(None)).then_some(key)
        });
        let gone: HashSet<_> = gone.into_iter().flatten().collect();
        let kept: BTreeMap<_, _> = self.all.iter().filter(|(key, _)| !gone.contains(key)).collect();
        file::write(session, &self.path, |file| Ok(serde_json::to_writer(file, &kept)?))
    }
}
