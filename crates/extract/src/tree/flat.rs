//! Reads a JSON object without building its tree, for paths that are made of names alone.
//!
//! Records mostly have the same members in the same order, so the text between two values is
//! compared with what stood there last time. This only ever accepts: whatever is malformed or in
//! doubt is left to the general parser, which has the rules and the messages.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use siftload_core::names;
use siftload_core::value::CellSpan;

use super::PathNames;
use super::json::number_length;
use super::path::Select;

/// What is nested deeper is left to the general parser.
pub(super) const DEEPEST: usize = 32;
/// The members that stand for the record itself, for anything within an array, and for a closing brace.
const RECORD: u32 = 0;
const ITEM: u32 = 1;
const END: u32 = u32::MAX;

/// What one path finds in one record.
#[derive(Clone, Copy, Default)]
pub(super) struct FlatCell {
    pub span: CellSpan,
    /// Counted from the first line of the text.
    pub line: u32,
    pub kind: FlatKind,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum FlatKind {
    #[default]
    Missing,
    /// A string, a boolean or, with no text, null.
    Text,
    Number,
    /// A string with escapes, which lies in the rewritten text.
    Rewritten,
    Container,
    /// Only the tree can tell.
    Unsure,
}

/// A name under some parent.
#[derive(Default)]
struct Member {
    /// The paths that end at it, and those that go on below it.
    ends: Vec<u32>,
    leads: Vec<u32>,
    /// Those that may mean it or not, by what else its parent has.
    doubts: Vec<u32>,
    depth: usize,
    /// It is a member of the record that no whole record has had yet, or whose name has two spellings.
    is_new: bool,
    has_rival: bool,
    /// What last followed its opening brace, and what last followed its value.
    guesses: [Guess; 2],
}

/// The text from one value up to the next, or up to the end of the object.
#[derive(Clone, Default)]
struct Guess {
    glue: Range<usize>,
    /// Its first bytes, and which of them count.
    head: u128,
    mask: u128,
    lines: u32,
    member: u32,
}

pub(super) struct FlatScanner<'a> {
    pub text: &'a str,
    names: &'a PathNames,
    is_by_lines: bool,
    members: Vec<Member>,
    by_name: HashMap<(u32, &'a str), u32>,
    keys: HashSet<String>,
    /// The new members of the record in hand.
    news: Vec<u32>,
    /// Where its cells start.
    row: usize,
    pub at: usize,
    pub line: u32,
    /// For each record, one for each of the paths.
    pub cells: Vec<FlatCell>,
    pub rewritten: String,
}

/// A record that has been read.
pub(super) struct FlatRecord {
    pub span: CellSpan,
    pub line: u32,
    /// It may have a name that no record before it had.
    pub has_news: bool,
}

impl<'a> FlatScanner<'a> {
    pub fn new(text: &'a str, names: &'a PathNames, is_by_lines: bool) -> Self {
        let (by_name, keys, news, row, at, line, cells, rewritten) = Default::default();
        let members = vec![Member::default(), Member::default()];
        Self {
            text,
            names,
            is_by_lines,
            members,
            by_name,
            keys,
            news,
            row,
            at,
            line,
            cells,
            rewritten,
        }
    }

    /// Reads the next record, or else stays where it is.
    #[inline]
    pub fn record(&mut self, follows_comma: bool) -> Option<FlatRecord> {
        let before = (self.at, self.line);
        self.row = self.cells.len();
        self.cells.resize(self.row + self.names.plain_paths.len(), FlatCell::default());
        self.news.clear();
        let Some(record) = self.whole_record(follows_comma) else {
            (self.at, self.line) = before;
            self.cells.truncate(self.row);
            return None;
        };
        for &member in &self.news {
            let member = &mut self.members[member as usize];
            member.is_new = member.has_rival;
        }
        Some(record)
    }

    #[inline]
    fn whole_record(&mut self, follows_comma: bool) -> Option<FlatRecord> {
        if follows_comma {
            self.pass_space();
            self.pass(b',')?;
        }
        self.pass_space();
        let (start, line) = (self.at, self.line);
        self.pass(b'{')?;
        self.object(RECORD, 0)?;
        let ends_line = || {
            self.line == line && matches!(self.text.as_bytes().get(self.at), Some(b'\n' | b'\r'))
        };
        (!self.is_by_lines || ends_line()).then(|| FlatRecord {
            span: CellSpan::new(start, self.at),
            line,
            has_news: !self.news.is_empty(),
        })
    }

    #[inline]
    fn pass(&mut self, byte: u8) -> Option<()> {
        (self.text.as_bytes().get(self.at) == Some(&byte)).then(|| self.at += 1)
    }

    #[inline]
    fn pass_space(&mut self) {
        let bytes = self.text.as_bytes();
        while let Some(&byte @ (b' ' | b'\t' | b'\n' | b'\r')) = bytes.get(self.at) {
            self.at += 1;
            self.line +=
                u32::from(byte == b'\n' || (byte == b'\r' && bytes.get(self.at) != Some(&b'\n')));
        }
    }

    /// Reads on from an opening brace.
    fn object(&mut self, parent: u32, depth: usize) -> Option<()> {
        let (bytes, mut last, mut side) = (self.text.as_bytes(), parent, 0);
        loop {
            let guess = &self.members[last as usize].guesses[side];
            let rest = &bytes[self.at..];
            let is_right = guess.mask != 0
                && rest
                    .first_chunk()
                    .is_some_and(|head| u128::from_le_bytes(*head) & guess.mask == guess.head)
                && (guess.glue.len() <= 16 || rest.starts_with(&bytes[guess.glue.clone()]));
            let member = if is_right {
                (self.at, self.line) = (self.at + guess.glue.len(), self.line + guess.lines);
                guess.member
            } else {
                self.learn(parent, last, side)?
            };
            if member == END {
                return Some(());
            }
            let cell = self.value(member, depth)?;
            let Member { ends, doubts, is_new, .. } = &self.members[member as usize];
            for &path in ends {
                let own = &mut self.cells[self.row + path as usize];
                *own = if own.kind == FlatKind::Missing {
                    cell
                } else {
                    FlatCell { kind: FlatKind::Unsure, ..cell }
                };
            }
            doubts
                .iter()
                .for_each(|&path| self.cells[self.row + path as usize].kind = FlatKind::Unsure);
            if *is_new {
                self.news.push(member);
            }
            (last, side) = (member, 1);
        }
    }

    /// Reads up to the next value, and remembers what led to it.
    #[inline(never)]
    fn learn(&mut self, parent: u32, last: u32, side: usize) -> Option<u32> {
        let (start, line) = (self.at, self.line);
        self.pass_space();
        let member = if self.pass(b'}').is_some() {
            END
        } else {
            if side == 1 {
                self.pass(b',')?;
                self.pass_space();
            }
            let (text, first) = (self.text, self.at);
            self.pass(b'"')?;
            self.string()?;
            let written = &text[first..self.at];
            self.pass_space();
            self.pass(b':')?;
            self.pass_space();
            self.by_name.get(&(parent, written)).copied().or_else(|| self.add(parent, written))?
        };
        let glue = &self.text.as_bytes()[start..self.at];
        let (mut head, length) = ([0; 16], glue.len().min(16));
        head[..length].copy_from_slice(&glue[..length]);
        // A line feed may follow that belongs to it.
        let mask = if glue.ends_with(b"\r") { 0 } else { u128::MAX >> (128 - 8 * length) };
        self.members[last as usize].guesses[side] = Guess {
            glue: start..self.at,
            head: u128::from_le_bytes(head),
            mask,
            lines: self.line - line,
            member,
        };
        Some(member)
    }

    #[cold]
    fn add(&mut self, parent: u32, written: &'a str) -> Option<u32> {
        let (name, above) =
            (serde_json::from_str::<String>(written).ok()?, &self.members[parent as usize]);
        let (depth, is_new) = (above.depth, parent == RECORD);
        let has_rival = is_new && !self.keys.insert(names::key(self.names.unaliased(&name)));
        let mut member = Member { depth: depth + 1, is_new, has_rival, ..Member::default() };
        for path in if is_new { self.names.paths_from(&name) } else { above.leads.clone() } {
            let steps = &self.names.plain_paths[path as usize];
            let (Select::Named(wanted) | Select::Member(wanted)) = &steps[depth] else { continue };
            let is_alias =
                matches!(steps[depth], Select::Member(_)) && self.names.is_alias(wanted, &name);
            if !is_alias && !names::same(wanted, &name) {
                continue;
            }
            match steps.len() - depth {
                1 => member.ends.push(path),
                _ if *wanted == name => member.leads.push(path),
                _ => member.doubts.push(path),
            }
        }
        self.by_name.insert((parent, written), self.members.len() as u32);
        self.members.push(member);
        Some(self.members.len() as u32 - 1)
    }

    #[inline(always)]
    fn value(&mut self, member: u32, depth: usize) -> Option<FlatCell> {
        if self.text.as_bytes().get(self.at).is_some_and(u8::is_ascii_whitespace) {
            self.pass_space();
        }
        let (start, line) = (self.at, self.line);
        let (length, kind) = match &self.text.as_bytes()[start..] {
            [b'"', ..] => {
                self.at += 1;
                return self.string().map(|(span, kind)| FlatCell { span, line, kind });
            }
            rest @ [b'-' | b'0'..=b'9', ..] => (number_length(rest)?, FlatKind::Number),
            [b't', b'r', b'u', b'e', ..] => (4, FlatKind::Text),
            [b'f', b'a', b'l', b's', b'e', ..] => (5, FlatKind::Text),
            [b'n', b'u', b'l', b'l', ..] => {
                self.at += 4;
                return Some(FlatCell { span: CellSpan::default(), line, kind: FlatKind::Text });
            }
            _ => {
                self.container(member, depth)?;
                (0, FlatKind::Container)
            }
        };
        self.at += length;
        Some(FlatCell { span: CellSpan::new(start, self.at), line, kind })
    }

    #[inline(never)]
    fn container(&mut self, member: u32, depth: usize) -> Option<()> {
        if depth == DEEPEST {
            return None;
        } else if self.pass(b'{').is_some() {
            self.object(member, depth + 1)?;
        } else {
            self.pass(b'[')?;
            // A name leads into each item of an array.
            let leads = self.members[member as usize].leads.iter();
            leads.for_each(|&path| self.cells[self.row + path as usize].kind = FlatKind::Unsure);
            self.pass_space();
            let first = self.at;
            while self.pass(b']').is_none() {
                if self.at > first {
                    self.pass(b',')?;
                }
                self.value(ITEM, depth + 1)?;
                self.pass_space();
            }
        }
        Some(())
    }

    /// Reads on from an opening quote.
    #[inline(always)]
    fn string(&mut self) -> Option<(CellSpan, FlatKind)> {
        let (bytes, start) = (self.text.as_bytes(), self.at);
        let end = start + plain_length(&bytes[start..]);
        if *bytes.get(end)? != b'"' {
            let start = self.rewritten.len();
            self.escaped_string(end)?;
            return Some((CellSpan::new(start, self.rewritten.len()), FlatKind::Rewritten));
        }
        self.at = end + 1;
        Some((CellSpan::new(start, end), FlatKind::Text))
    }

    #[inline(never)]
    fn escaped_string(&mut self, mut end: usize) -> Option<()> {
        let bytes = self.text.as_bytes();
        while *bytes.get(end)? == b'\\' {
            end += 2 + plain_length(bytes.get(end + 2..)?);
        }
        self.rewritten
            .push_str(&serde_json::from_str::<String>(self.text.get(self.at - 1..=end)?).ok()?);
        self.at = end + 1;
        Some(())
    }
}

/// The bytes before the first quote, backslash or control character.
#[inline(always)]
fn plain_length(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
    let (words, rest) = bytes.as_chunks::<8>();
    for (number, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let is = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let found = (is(b'"') | is(b'\\') | below(word, b' ')) & (ONES << 7);
        if found != 0 {
            return number * 8 + found.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8
        + rest.iter().take_while(|&&byte| byte >= b' ' && !b"\"\\".contains(&byte)).count()
}
