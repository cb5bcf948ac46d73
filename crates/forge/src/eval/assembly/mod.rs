//! Record caches and assemblers. Each record that they give is made of members: rows of their sides.

mod gather;

mod keys;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{ArrayRef, BooleanArray};
use arrow::compute::{concat, filter};
use arrow::error::ArrowError;
use foldhash::HashMap;
use siftload_core::{Batch, Location, Origins, Quoted, RowError};

use self::gather::nothing;
use self::keys::KeyEncoder;
use super::TermResult;

/// Repeated keys multiply records, and past this a key is surely the wrong one.
const MAX_MEMBERS: usize = 64 << 20;

/// What is made of the records of some sides.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JoinKind {
    /// All, one side after another.
    Switch,
    /// The same, in the order of their keys.
    Sorted,
    /// The first so many.
    Head(usize),
    /// Each of the first side, with each combination of its matches.
    Left,
    /// Each of the first side, with all the matches of any of its key's values.
    LeftFolded,
    /// Each combination of matches, for the keys that all sides have.
    Inner,
    /// The same for the keys that any side has.
    Outer,
    /// One for each key, of all that have it. A value that is repeated may be kept once.
    Combine {
        /// Repeats among the joined values are dropped.
        distinct: bool,
    },
    /// The first for each key.
    Unique,
    /// For each key, those of the first side that has it.
    FirstSide,
    /// Those whose key no other side has.
    Disjunct,
}

/// A column of a side or of the result.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Property {
    /// The name that the records have for it.
    pub name: String,
    /// It can have several values.
    pub is_list: bool,
}

/// A cache or an assembler.
#[derive(Debug)]
pub struct Assembly {
    name: String,
    joining: JoinKind,
    /// For each side, the columns of its key; one that it lacks is `None`.
    keys: Vec<Vec<Option<usize>>>,
    properties: Vec<Property>,
    /// For each of those, the sides that give it, each with its column there.
    places: Vec<Vec<(usize, usize)>>,
    sides: Vec<Vec<Property>>,
    dropped: AtomicUsize,
}

/// The records of one side, in memory.
#[derive(Debug)]
pub struct BufferedSide {
    columns: Vec<ArrayRef>,
    locations: Vec<Location>,
    /// The rows that have each key.
    index: HashMap<Box<[u8]>, Vec<u32>>,
}

/// Records, as the members of each.
#[derive(Debug, Default)]
pub struct Assembled {
    /// A side and a row of it.
    members: Vec<(u32, u32)>,
    ends: Vec<usize>,
}

impl Assembled {
    fn of(&self, record: usize) -> &[(u32, u32)] {
        &self.members
            [record.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[record]]
    }

    fn push(&mut self, members: impl IntoIterator<Item = (usize, u32)>) {
        self.members.extend(members.into_iter().map(|(side, row)| (side as u32, row)));
        self.ends.push(self.members.len());
    }

    /// Adds each combination of one row from every side that has any.
    fn multiply(&mut self, sides: &[&[u32]], name: &str) -> Result<(), ArrowError> {
        let count =
            sides.iter().fold(1_usize, |count, rows| count.saturating_mul(rows.len().max(1)));
        if count > 1
            && count.saturating_mul(sides.len()).saturating_add(self.members.len()) > MAX_MEMBERS
        {
            return Err(ArrowError::ComputeError(format!(
                "repeated keys make too many records in {}; check the keys, or combine records in the caches",
                Quoted(name)
            )));
        }
        for number in 0..count {
            let mut stride = count;
            self.push(sides.iter().enumerate().filter(|(_, rows)| !rows.is_empty()).map(
                |(side, rows)| {
                    stride /= rows.len();
                    (side, rows[number / stride % rows.len()])
                },
            ));
        }
        Ok(())
    }

    /// Stretches of at most `most` records that start in one file.
    pub fn stretches(&self, held: &[BufferedSide], most: usize) -> Vec<Range<usize>> {
        let file = |record| &location(held, self.of(record)).file;
        let mut stretches: Vec<Range<usize>> = Vec::new();
        for record in 0..self.ends.len() {
            match stretches
                .last_mut()
                .filter(|last| last.len() < most && Arc::ptr_eq(file(last.start), file(record)))
            {
                Some(last) => last.end += 1,
                None => stretches.push(record..record + 1),
            }
        }
        stretches
    }
}

fn location<'a>(held: &'a [BufferedSide], members: &[(u32, u32)]) -> &'a Location {
    &held[members[0].0 as usize].locations[members[0].1 as usize]
}

impl Assembly {
    /// Each side has its columns and the names of its key.
    pub fn new(name: &str, joining: JoinKind, sides: Vec<(Vec<Property>, Vec<String>)>) -> Self {
        let place =
            |side: &[Property], name: &str| side.iter().position(|other| other.name == name);
        let keys: Vec<_> = sides
            .iter()
            .map(|(listed, key)| key.iter().map(|name| place(listed, name)).collect::<Vec<_>>())
            .collect();
        let mut properties: Vec<Property> = Vec::new();
        for property in sides.iter().flat_map(|(listed, _)| listed) {
            properties
                .extend(place(&properties, &property.name).is_none().then(|| property.clone()));
        }
        let arrange = |property: &mut Property| {
            let mut places: Vec<_> = sides
                .iter()
                .enumerate()
                .filter_map(|(side, (listed, _))| Some((side, place(listed, &property.name)?)))
                .collect();
            // Members agree in a part of the key, so one of them says all there is of it.
            let part = |&(side, column): &(usize, usize)| {
                keys[side].iter().position(|&other| other == Some(column))
            };
            let is_key =
                places.iter().all(|place| part(place).is_some() && part(place) == part(&places[0]));
            if let (JoinKind::Left | JoinKind::LeftFolded | JoinKind::Inner, &first @ (0, _)) =
                (joining, &places[0])
            {
                places.retain(|place| {
                    *place == first || part(place).is_none() || part(place) != part(&first)
                });
            }
            let gathers = match joining {
                JoinKind::Left | JoinKind::Inner | JoinKind::Outer => places.len() > 1 && !is_key,
                JoinKind::LeftFolded => places.iter().any(|(side, _)| *side > 0),
                JoinKind::Combine { .. } => !is_key,
                _ => false,
            };
            property.is_list =
                gathers || places.iter().any(|&(side, column)| sides[side].0[column].is_list);
            places
        };
        let places = properties.iter_mut().map(arrange).collect();
        let sides = sides.into_iter().map(|(properties, _)| properties).collect();
        Self {
            name: name.into(),
            joining,
            keys,
            properties,
            places,
            sides,
            dropped: AtomicUsize::new(0),
        }
    }

    /// The columns that it gives.
    pub fn properties(&self) -> &[Property] {
        &self.properties
    }

    /// Returns the kind of its join.
    pub fn joining(&self) -> JoinKind {
        self.joining
    }

    /// What it has passed over so far.
    pub fn note(&self) -> Option<String> {
        let count = Some(self.dropped.load(Ordering::Relaxed)).filter(|&count| count > 0)?;
        let why =
            if self.joining == JoinKind::Unique { "repeat a key" } else { "are past MAX_RECORDS" };
        Some(format!("records that {} left out, as they {why}: {count}", Quoted(&self.name)))
    }

    /// Takes the live rows of all the batches of a side.
    ///
    /// # Errors
    ///
    /// Fails if a column has a type that Forge's records do not have, or would grow too large.
    pub fn hold(&self, side: usize, batches: Vec<Batch>) -> Result<BufferedSide, ArrowError> {
        let whole = |(column, property): (usize, &Property)| {
            let live = |batch: &Batch| {
                filter(&batch.columns()[column], &BooleanArray::new(batch.live().clone(), None))
            };
            let pieces = batches
                .iter()
                .map(live)
                .chain([Ok(nothing(property, 0))])
                .collect::<Result<Vec<_>, _>>()?;
            concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())
        };
        let columns =
            self.sides[side].iter().enumerate().map(whole).collect::<Result<Vec<_>, _>>()?;
        let locations: Vec<_> = batches
            .iter()
            .flat_map(|batch| batch.live().set_indices().map(|row| batch.origins().location(row)))
            .collect();
        let (keys, mut index) =
            (KeyEncoder::new(&self.keys[side], &columns)?, HashMap::<_, Vec<u32>>::default());
        for row in 0..locations.len() {
            keys.of(row, false)
                .into_iter()
                .for_each(|key| index.entry(key.into_boxed_slice()).or_default().push(row as u32));
        }
        Ok(BufferedSide { columns, locations, index })
    }

    /// For a left or an inner join: a batch of the first side, joined to the others.
    ///
    /// # Errors
    ///
    /// Fails if a column has a type that Forge's records do not have, or would grow too large.
    pub fn join(&self, batch: &Batch, others: &[BufferedSide]) -> Result<Batch, ArrowError> {
        let (keys, mut all) =
            (KeyEncoder::new(&self.keys[0], batch.columns())?, Assembled::default());
        let (mut live, mut firsts) = (Vec::new(), Vec::new());
        for row in 0..batch.rows() {
            let is_folded = self.joining == JoinKind::LeftFolded;
            let (own, keys) = (
                [row as u32],
                if batch.live().value(row) { keys.of(row, is_folded) } else { Vec::new() },
            );
            firsts.push(all.ends.len());
            let matches: Vec<_> = [&own[..]]
                .into_iter()
                .chain(others.iter().map(|held| held.rows(keys.first())))
                .collect();
            let is_kept = batch.live().value(row)
                && (self.joining != JoinKind::Inner || matches.iter().all(|rows| !rows.is_empty()));
            if is_folded {
                let found = others.iter().zip(1..).flat_map(|(held, side)| {
                    keys.iter().flat_map(|key| held.rows(Some(key))).map(move |&row| (side, row))
                });
                all.push([(0, own[0])].into_iter().chain(found));
            } else {
                all.multiply(&matches[..if is_kept { matches.len() } else { 1 }], &self.name)?;
            }
            live.resize(all.ends.len(), is_kept);
        }
        let sides: Vec<_> = [batch.columns()]
            .into_iter()
            .chain(others.iter().map(|held| &held.columns[..]))
            .collect();
        let records = 0..all.ends.len();
        let lines = records
            .clone()
            .map(|record| batch.origins().lines[all.of(record)[0].1 as usize])
            .collect();
        let mut joined = Batch::new(
            self.gather(&sides, &all, records)?,
            Origins::of_lines(batch.origins().file.clone(), lines),
        );
        joined.reject(
            batch.errors().iter().map(|error| RowError { row: firsts[error.row], ..error.clone() }),
        );
        joined.keep(&live.into());
        Ok(joined)
    }

    /// For any other joining: all records, in the order in which their keys first appear.
    ///
    /// # Errors
    ///
    /// Fails if a column has a type that Forge's records do not have, or would grow too large.
    pub fn assemble(&self, held: &[BufferedSide]) -> Result<Assembled, ArrowError> {
        let (mut all, mut sorted, mut dropped) = (Assembled::default(), Vec::new(), 0);
        for (side, buffered) in held.iter().enumerate() {
            let keys = KeyEncoder::new(&self.keys[side], &buffered.columns)?;
            for row in 0..buffered.locations.len() as u32 {
                let key = keys.of(row as usize, false).pop();
                let matches: Vec<_> = held.iter().map(|held| held.rows(key.as_ref())).collect();
                let has_earlier_side = matches[..side].iter().any(|rows| !rows.is_empty());
                let is_first = !has_earlier_side && matches[side].first() == Some(&row);
                match self.joining {
                    JoinKind::Head(most) if all.ends.len() >= most => dropped += 1,
                    JoinKind::Sorted => sorted.push((key, side, row)),
                    _ if key.is_none() => all.push([(side, row)]),
                    JoinKind::Outer if is_first => all.multiply(&matches, &self.name)?,
                    JoinKind::Combine { .. } if is_first => all.push(
                        matches
                            .iter()
                            .enumerate()
                            .flat_map(|(side, rows)| rows.iter().map(move |&row| (side, row))),
                    ),
                    JoinKind::Outer | JoinKind::Combine { .. } => {}
                    JoinKind::Unique if !is_first => dropped += 1,
                    JoinKind::FirstSide if has_earlier_side => {}
                    JoinKind::Disjunct
                        if matches.iter().filter(|rows| !rows.is_empty()).count() > 1 => {}
                    _ => all.push([(side, row)]),
                }
            }
        }
        sorted.sort();
        sorted.into_iter().for_each(|(_, side, row)| all.push([(side, row)]));
        self.dropped.store(dropped, Ordering::Relaxed);
        Ok(all)
    }
}

impl BufferedSide {
    fn rows(&self, key: Option<&Vec<u8>>) -> &[u32] {
        key.and_then(|key| self.index.get(&key[..])).map_or(&[], Vec::as_slice)
    }
}

impl Property {
    /// What a statement would have to give to make such a column.
    pub fn gives(&self) -> TermResult {
        if self.is_list { TermResult::Many } else { TermResult::One }
    }
}
