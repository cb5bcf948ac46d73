//! Headers below the first. The rows under them would be read by the wrong names.

use std::collections::HashSet;

use siftload_core::{ErrorKind, Reason, names};

use super::{is_placeholder, nulls};
use crate::heading::numeric;
use crate::{NonRecordPolicy, SourceOptions};

fn shuffled() -> Reason {
    ErrorKind::Header.because("the row looks like a header with other columns, or another order").set("units", r#"give each table a file or a sheet of its own, or set units="keep" if it is a record"#)
}

pub(crate) fn other_table(line: u64) -> Reason {
    ErrorKind::OtherTable.because("the row looks like the header of another table").set("skip", format!(r#"set skip="{}" to read that one, units="keep" if it is a record, or give each table a file or a sheet of its own"#, line - 1))
}

#[derive(Debug)]
pub(crate) struct Headers {
    keys: HashSet<String>,
    /// For each first byte of a name, in lower case, a bit for its length.
    shapes: [u64; 256],
    nulls: HashSet<String>,
}

/// Whether a row of trimmed cells has only words, and one of them above each number of the next.
pub(crate) fn heads_numbers(row: &[impl AsRef<str>], below: &[impl AsRef<str>]) -> bool {
    let (cells, below) = (row.iter().map(AsRef::as_ref), below.iter().map(AsRef::as_ref));
    let mut heads = cells
        .clone()
        .chain(std::iter::repeat(""))
        .zip(below)
        .filter(|(_, cell)| numeric(cell))
        .peekable();
    cells.clone().filter(|cell| !cell.is_empty()).count() > 1
        && !cells.clone().any(|cell| has_digit(cell.as_bytes()) || is_placeholder(cell))
        && heads.peek().is_some()
        && heads.all(|(head, _)| !head.is_empty())
}

#[inline]
pub(crate) fn has_digit(text: &[u8]) -> bool {
    let any = |bytes: &[u8]| bytes.iter().fold(false, |any, byte| any | byte.is_ascii_digit());
    let (blocks, rest) = text.as_chunks::<16>();
    text.first().is_some_and(u8::is_ascii_digit)
        || blocks.iter().any(|block| any(block))
        || rest.iter().any(u8::is_ascii_digit)
}

impl Headers {
    /// `None` if no row is to be doubted.
    pub fn new(header: &[String], options: &SourceOptions) -> Option<Box<Self>> {
        let named = header.iter().filter(|name| !name.is_empty());
        let mut shapes = [0; 256];
        for name in named.clone() {
            shapes[usize::from(name.as_bytes()[0].to_ascii_lowercase())] |= 1 << (name.len() % 64);
        }
        let (keys, nulls) = (named.map(|name| names::key(name)).collect(), nulls(options));
        (header.len() > 1 && options.csv.units != NonRecordPolicy::Keep)
            .then(|| Box::new(Self { keys, shapes, nulls }))
    }

    /// Whether a cell may be a name of the header. This rules out nearly every row by its first.
    #[inline]
    pub fn may_name(&self, cell: &[u8]) -> bool {
        let lengths = |first: &u8| self.shapes[usize::from(first.to_ascii_lowercase())];
        cell.first().is_some_and(|first| lengths(first) >> (cell.len() % 64) & 1 == 1)
    }

    /// Why a row that does not repeat the header is refused, if most of its cells are names of it.
    pub fn shuffled(&self, cells: &[impl AsRef<str>]) -> Option<Reason> {
        let cell_keys =
            cells.iter().map(|cell| names::key(cell.as_ref())).filter(|key| !key.is_empty());
        let named =
            HashSet::<String>::from_iter(cell_keys.clone().filter(|key| self.keys.contains(key)));
        (named.len() > 1 && named.len() * 2 > cell_keys.count()).then(shuffled)
    }

    /// The same for a row that follows a gap and [heads numbers](heads_numbers).
    pub fn of_other_table(&self, cells: &[impl AsRef<str>], line: u64) -> Option<Reason> {
        (!cells.iter().any(|cell| self.nulls.contains(cell.as_ref()))).then(|| other_table(line))
    }
}
