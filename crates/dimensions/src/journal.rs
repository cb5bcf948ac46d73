//! The saved state of a dimension: a list of decisions that only ever grows.

use std::borrow::Cow;
use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};
use siftload_core::{Quoted, names};
use twox_hash::XxHash64;

use crate::DimensionError;

const MAGIC: &str = "siftload-ids";
/// Version 2 adds two kinds of entry. A journal that has neither is written as version 1.
const VERSION: u32 = 2;
const HEADER_LINES: usize = 3;

/// One line of a journal. Empty text stands for no code and no scope.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum JournalEntry<'a> {
    /// The data brought a value in.
    Generated {
        id: i64,
        parent: Option<i64>,
        name: Cow<'a, str>,
        sift: bool,
    },
    /// A value that was declared without an id has this one.
    Assigned {
        id: i64,
        parent: Option<i64>,
        name: Cow<'a, str>,
        code: Cow<'a, str>,
    },
    /// These ids were declared, and are not to be given out.
    Reserved {
        first: i64,
        last: i64,
    },
    /// A declaration has taken over the id.
    Declared {
        id: i64,
    },
    Synonym {
        id: i64,
        text: Cow<'a, str>,
        scope: Cow<'a, str>,
        /// The ancestor under which a review decided so.
        within: Option<i64>,
        reviewed: bool,
    },
    Ignored {
        text: Cow<'a, str>,
        scope: Cow<'a, str>,
    },
    Reviewed {
        id: i64,
    },
    Renamed {
        id: i64,
        name: Cow<'a, str>,
        was: Cow<'a, str>,
    },
    Moved {
        id: i64,
        parent: Option<i64>,
        was: Option<i64>,
    },
    /// A match took a text for this value, which it is like.
    Similar {
        id: i64,
        within: Option<i64>,
        percent: u8,
        text: Cow<'a, str>,
    },
    /// The entry with this number, from 1, no longer holds.
    Undone {
        entry: usize,
    },
    /// It tells what the value was, so that its id outlives its declaration.
    Merged {
        id: i64,
        into: i64,
        parent: Option<i64>,
        name: Cow<'a, str>,
    },
}

/// The decisions made for one dimension, in order.
#[derive(Debug, Clone)]
pub struct Journal {
    dimension: String,
    /// One entry a line, cells separated by tabs.
    lines: String,
    entries: usize,
    saved_entries: usize,
}

/// Identifies a journal as it was at one time. A table keeps the stamps of the ids it holds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JournalStamp {
    /// The entries that the journal had.
    pub entries: usize,
    /// Their XXH64, in hexadecimal.
    pub hash: String,
}

impl Journal {
    /// The journal of a dimension that has no saved state.
    pub fn new(dimension: &str) -> Self {
        Self { dimension: dimension.into(), lines: String::new(), entries: 0, saved_entries: 0 }
    }

    /// The name of a dimension's file in the state folder.
    pub fn file_name(dimension: &str) -> String {
        let mut name = String::new();
        for byte in names::key(dimension).bytes() {
            match byte {
                b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' => name.push(byte.into()),
                _ => name += &format!("%{byte:02x}"),
            }
        }
        name + ".ids"
    }

    /// Reads what a journal displays as, with either line end.
    ///
    /// # Errors
    ///
    /// Fails if the text is damaged, or is from a later version.
    pub fn parse(dimension: &str, text: &str) -> Result<Self, DimensionError> {
        let wrong = |line, reason: String| DimensionError::State { line, reason };
        let mut lines =
            text.trim_start_matches('\u{feff}').lines().map(|line| line.trim_end_matches('\r'));
        let mut header = |line, key: &str| {
            let value = lines.next().and_then(|text| text.strip_prefix(key)?.strip_prefix('\t'));
            value.ok_or_else(|| {
                wrong(line, format!("the state file is damaged: this line should start with {key}"))
            })
        };
        let version = header(1, MAGIC)?;
        if !version.parse().is_ok_and(|version| (1..=VERSION).contains(&version)) {
            let reason = format!(
                "the state has format version {}, and this siftload reads up to {VERSION}; upgrade siftload",
                Quoted(version)
            );
            return Err(wrong(1, reason));
        }
        let owner = unescape(header(2, "dimension")?);
        if !names::same(&owner, dimension) {
            return Err(wrong(2, format!("this is the state of dimension {}", Quoted(&owner))));
        }
        let expected = header(3, "entries")?;
        let mut journal = Self::new(dimension);
        journal.lines.reserve(text.len());
        for line in lines.filter(|line| !line.is_empty()) {
            journal.lines.extend([line, "\n"]);
            journal.entries += 1;
        }
        if expected.parse() != Ok(journal.entries) || !text.ends_with('\n') {
            return Err(wrong(
                3,
                format!(
                    "the state file is damaged: it has {} entries, or a cut one, and should have {expected}",
                    journal.entries
                ),
            ));
        }
        Ok(Self { saved_entries: journal.entries, ..journal })
    }

    pub(crate) fn followed_by(mut self, later: Self) -> Self {
        self.lines = if self.lines.is_empty() { later.lines } else { self.lines + &later.lines };
        self.entries += later.entries;
        self
    }

    /// How many decisions it holds.
    pub fn entries(&self) -> usize {
        self.entries
    }

    /// Whether it has entries that are not in the text it was read from.
    pub fn is_changed(&self) -> bool {
        self.entries > self.saved_entries
    }

    /// The stamp of the journal as it is now.
    pub fn stamp(&self) -> JournalStamp {
        JournalStamp { entries: self.entries, hash: hash(&self.lines) }
    }

    /// Checks that the saved journal grew out of the one that had this stamp.
    ///
    /// # Errors
    ///
    /// The error finishes the sentence "the state …".
    pub fn continues(&self, stamp: &JournalStamp) -> Result<(), &'static str> {
        let bytes = self.lines.split_inclusive('\n').take(stamp.entries).map(str::len).sum();
        match self.saved_entries {
            0 if stamp.entries > 0 => Err("is missing"),
            saved if saved < stamp.entries => Err("is older than the table, or another one"),
            _ if hash(&self.lines[..bytes]) != stamp.hash => Err("is another one"),
            _ => Ok(()),
        }
    }

    /// Whether a person has decided anything after so many entries that may give a text another
    /// id, or a value another name or place.
    pub fn has_decisions_after(&self, entries: usize) -> bool {
        self.has_kind(entries, &["synonym", "ignored", "renamed", "moved", "merged", "undone"])
    }

    fn has_kind(&self, skipped: usize, kinds: &[&str]) -> bool {
        let mut lines = self.lines.split_terminator('\n').skip(skipped);
        lines.any(|line| kinds.iter().any(|kind| line.starts_with(kind)))
    }

    /// The numbers of the entries that have been taken back.
    pub(crate) fn undone(&self) -> foldhash::HashSet<usize> {
        let lines = self.lines.split("\nundone\t").skip(1);
        lines.filter_map(|rest| rest.split('\n').next()?.parse().ok()).collect()
    }

    pub(crate) fn read(&self) -> impl Iterator<Item = Result<JournalEntry<'_>, DimensionError>> {
        self.lines.split_terminator('\n').enumerate().map(|(index, line)| {
            read_entry(line).ok_or_else(|| DimensionError::State {
                line: HEADER_LINES + index + 1,
                reason: format!("the state file is damaged: {} is no entry", Quoted(line)),
            })
        })
    }

    pub(crate) fn push(&mut self, entry: &JournalEntry) {
        let (kind, ids, texts): (&str, &[Option<i64>], &[&str]) = match entry {
            JournalEntry::Generated { id, parent, name, sift } => {
                (if *sift { "sift" } else { "generated" }, &[Some(*id), *parent], &[name])
            }
            JournalEntry::Assigned { id, parent, name, code } => {
                ("assigned", &[Some(*id), *parent], &[name, code])
            }
            JournalEntry::Declared { id } => ("declared", &[Some(*id)], &[]),
            JournalEntry::Reserved { first, last } => {
                ("reserved", &[Some(*first), Some(*last)], &[])
            }
            JournalEntry::Synonym { id, text, scope, within, reviewed } => (
                if *reviewed { "synonym" } else { "learned" },
                &[Some(*id), *within],
                &[text, scope],
            ),
            JournalEntry::Ignored { text, scope } => ("ignored", &[], &[text, scope]),
            JournalEntry::Similar { id, within, percent, text } => {
                ("similar", &[Some(*id), *within, Some((*percent).into())], &[text])
            }
            JournalEntry::Undone { entry } => ("undone", &[Some(*entry as i64)], &[]),
            JournalEntry::Reviewed { id } => ("reviewed", &[Some(*id)], &[]),
            JournalEntry::Renamed { id, name, was } => ("renamed", &[Some(*id)], &[name, was]),
            JournalEntry::Moved { id, parent, was } => ("moved", &[Some(*id), *parent, *was], &[]),
            JournalEntry::Merged { id, into, parent, name } => {
                ("merged", &[Some(*id), Some(*into), *parent], &[name])
            }
        };
        self.lines.push_str(kind);
        for id in ids {
            match id {
                Some(id) => write!(self.lines, "\t{id}").expect("a String takes any text"),
                None => self.lines.push_str("\t-"),
            }
        }
        let used = texts.iter().rposition(|text| !text.is_empty()).map_or(0, |last| last + 1);
        texts[..used].iter().for_each(|text| push_text(&mut self.lines, text));
        self.lines.push('\n');
        self.entries += 1;
    }
}

/// The text of the state file.
impl fmt::Display for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut name = String::new();
        push_text(&mut name, &self.dimension);
        let version = if self.has_kind(0, &["similar", "undone"]) { VERSION } else { 1 };
        write!(f, "{MAGIC}\t{version}\ndimension{name}\nentries\t{}\n{}", self.entries, self.lines)
    }
}

fn hash(lines: &str) -> String {
    format!("{:016x}", XxHash64::oneshot(0, lines.as_bytes()))
}

fn read_entry(line: &str) -> Option<JournalEntry<'_>> {
    let mut cells = line.split('\t');
    let kind = cells.next()?;
    let id_count = match kind {
        "ignored" => 0,
        "generated" | "sift" | "assigned" | "reserved" | "synonym" | "learned" => 2,
        "moved" | "merged" | "similar" => 3,
        _ => 1,
    };
    let mut ids = [None; 3];
    for id in &mut ids[..id_count] {
        *id = Some(cells.next()?).filter(|&cell| cell != "-").map(str::parse).transpose().ok()?;
    }
    let [id, second, third] = ids;
    let mut text = || unescape(cells.next().unwrap_or_default());
    let entry = match kind {
        "generated" | "sift" => {
            JournalEntry::Generated { id: id?, parent: second, name: text(), sift: kind == "sift" }
        }
        "assigned" => {
            JournalEntry::Assigned { id: id?, parent: second, name: text(), code: text() }
        }
        "reserved" => JournalEntry::Reserved { first: id?, last: second? },
        "declared" => JournalEntry::Declared { id: id? },
        "synonym" | "learned" => JournalEntry::Synonym {
            id: id?,
            text: text(),
            scope: text(),
            within: second,
            reviewed: kind == "synonym",
        },
        "ignored" => JournalEntry::Ignored { text: text(), scope: text() },
        "similar" => JournalEntry::Similar {
            id: id?,
            within: second,
            percent: third?.try_into().ok()?,
            text: text(),
        },
        "undone" => JournalEntry::Undone { entry: id?.try_into().ok()? },
        "reviewed" => JournalEntry::Reviewed { id: id? },
        "renamed" => JournalEntry::Renamed { id: id?, name: text(), was: text() },
        "moved" => JournalEntry::Moved { id: id?, parent: second, was: third },
        "merged" => JournalEntry::Merged { id: id?, into: second?, parent: third, name: text() },
        _ => return None,
    };
    cells.next().is_none().then_some(entry)
}

fn push_text(line: &mut String, text: &str) {
    line.push('\t');
    if !text.bytes().any(|byte| matches!(byte, b'\\' | b'\t' | b'\n' | b'\r')) {
        return line.push_str(text);
    }
    line.push_str(
        &text.replace('\\', r"\\").replace('\t', r"\t").replace('\n', r"\n").replace('\r', r"\r"),
    );
}

fn unescape(cell: &str) -> Cow<'_, str> {
    if !cell.contains('\\') {
        return cell.into();
    }
    let plain = |part: &str| part.replace(r"\t", "\t").replace(r"\n", "\n").replace(r"\r", "\r");
    cell.split(r"\\").map(plain).collect::<Vec<_>>().join("\\").into()
}
