//! The files in a zip archive.

use std::io::{self, BufReader, Read, Seek};
use std::ops::Range;
use std::path::Path;

use flate2::CrcReader;
use flate2::read::DeflateDecoder;
use siftload_commit::ObjectReader;
use siftload_core::{Quoted, Reason, reason};
use zip::{CompressionMethod, ZipArchive};

use crate::limits::UnpackLimit;
use crate::listing::natural_key;

const LISTED: usize = 10;

/// Where a file lies in its archive, and what it must unpack to.
#[derive(Debug, Clone)]
pub(crate) struct Member {
    pub name: String,
    start: u64,
    pub packed: u64,
    size: u64,
    checksum: u32,
    is_deflated: bool,
}

/// The files whose path or name fits a glob, in their order; without one, the only file.
pub(crate) fn members(file: &ObjectReader, wanted: Option<&str>) -> Result<Vec<Member>, Reason> {
    let damaged = |error| reason!("it is damaged, or no zip archive ({error})");
    let mut archive = ZipArchive::new(BufReader::new(file.at(0))).map_err(damaged)?;
    let pattern = wanted
        .map(glob::Pattern::new)
        .transpose()
        .map_err(|error| format!("member is no glob: {}", error.msg))?;
    let any_case = glob::MatchOptions { case_sensitive: false, ..Default::default() };
    let (mut all, mut chosen, mut entries) = (Vec::new(), Vec::new(), Vec::new());
    for number in 0..archive.len() {
        let entry = archive.by_index_raw(number).map_err(damaged)?;
        entries.push((entry.header_start(), entry.name_raw().to_vec()));
        let name = String::from_utf8_lossy(entry.name_raw()).replace('\\', "/");
        let own = name.rsplit('/').next().unwrap_or_default();
        // Folders end in a slash. The others are what macOS, Windows and Excel leave in them.
        if own.is_empty() || own.starts_with('.') || own.starts_with("~$") || own == "Thumbs.db" {
            continue;
        }
        all.push(Quoted(&name).to_string());
        let fits = |pattern: &glob::Pattern| {
            [own, &name]
                .iter()
                .any(|name| wanted == Some(name) || pattern.matches_with(name, any_case))
        };
        if !pattern.as_ref().is_none_or(fits) {
            continue;
        }
        let is_deflated = entry.compression() == CompressionMethod::DEFLATE;
        if entry.encrypted() || !(is_deflated || entry.compression() == CompressionMethod::STORE) {
            return Err(reason!(
                "{} in it is encrypted, or packed in an unusual way",
                Quoted(&name)
            )
            .advise("unpack it first"));
        }
        let (start, packed) = (entry.data_start().unwrap_or(0), entry.compressed_size());
        chosen.push(Member {
            name,
            start,
            packed,
            size: entry.size(),
            checksum: entry.crc32(),
            is_deflated,
        });
    }
    check_names(file.at(0), entries)?;
    let listed =
        all[..all.len().min(LISTED)].join(", ") + if all.len() > LISTED { ", …" } else { "" };
    match (chosen.len(), wanted) {
        _ if all.is_empty() => return Err("it is empty: it holds no file".into()),
        (0, Some(wanted)) => {
            return Err(reason!("no file in it fits {}; it has {listed}", Quoted(wanted)));
        }
        (2.., None) => {
            return Err(reason!("it holds several files: {listed}")
                .set("member", r#"choose with member="…", as in member="*.csv""#));
        }
        _ => {}
    }
    if chosen.iter().map(|member| member.size).fold(0, u64::saturating_add)
        > UnpackLimit::OF_STREAM.allows(file.size())
    {
        return Err(Reason::from(UnpackLimit::OF_STREAM.refusal())
            .advise("if that is right, unpack it first"));
    }
    chosen.sort_by_cached_key(|member| {
        Path::new(&member.name).iter().map(natural_key).collect::<Vec<_>>()
    });
    Ok(chosen)
}

/// No checksum covers the list of names, and a file under a wrong one would count as missing. So
/// each is compared with the name at the file's own start.
pub(crate) fn check_names(
    mut file: impl Read + Seek,
    entries: Vec<(u64, Vec<u8>)>,
) -> Result<(), Reason> {
    for (start, name) in entries {
        let mut header = vec![0; 30 + name.len()];
        let read = file.seek(io::SeekFrom::Start(start)).and_then(|_| file.read_exact(&mut header));
        // The library gives a name in UTF-8 where the archive has it in two spellings.
        let is_respelled = !name.is_ascii() && str::from_utf8(&name).is_ok();
        if read.is_err()
            || !(is_respelled
                || (header[26..28] == (name.len() as u16).to_le_bytes() && header[30..] == name))
        {
            return Err("it is damaged: the list of its parts is wrong".into());
        }
    }
    Ok(())
}

impl Member {
    pub fn range(&self) -> Range<u64> {
        self.start..self.start.saturating_add(self.packed)
    }

    /// Unpacks it from an archive that is read from its start on.
    pub fn unpack(&self, archive: impl Read + Send + 'static) -> Box<dyn Read + Send> {
        let packed = archive.take(self.packed);
        let bytes: Box<dyn Read + Send> =
            if self.is_deflated { Box::new(DeflateDecoder::new(packed)) } else { Box::new(packed) };
        Box::new(CheckedReader {
            bytes: CrcReader::new(bytes),
            left: self.size,
            checksum: self.checksum,
        })
    }
}

/// Fails as soon as there are more bytes than the archive states, so the limit holds for those too.
struct CheckedReader {
    bytes: CrcReader<Box<dyn Read + Send>>,
    left: u64,
    checksum: u32,
}

impl Read for CheckedReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read(buffer)?;
        let is_ended = count == 0 && !buffer.is_empty();
        match self.left.checked_sub(count as u64) {
            Some(left) if !is_ended || (left == 0 && self.bytes.crc().sum() == self.checksum) => {
                self.left = left
            }
            _ => return Err(io::Error::other("it does not have its stated size and checksum")),
        }
        Ok(count)
    }
}

/// Several files of an archive, of which one is open at a time.
pub(crate) struct JoinedMembers {
    file: ObjectReader,
    members: std::vec::IntoIter<Member>,
    open: Box<dyn Read + Send>,
}

impl JoinedMembers {
    pub fn new(file: ObjectReader, members: Vec<Member>) -> Self {
        Self { file, members: members.into_iter(), open: Box::new(io::empty()) }
    }
}

impl Read for JoinedMembers {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.open.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let Some(member) = self.members.next() else { return Ok(0) };
            self.open = member.unpack(self.file.ahead(member.range()));
        }
    }
}
