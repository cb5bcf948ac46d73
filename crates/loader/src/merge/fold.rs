//! Applies the changes of one part to its stored rows, one at a time. Only the numbers of cells are
//! moved, never values.

use std::borrow::Cow;

use super::index::{Hit, Index};
use super::keys::{self, Keys, NONE, pick};
use super::part::Part;
use crate::design::Design;
use crate::error::Result;
use crate::layout::{op, treatment};
use crate::order::{self, Order};
use crate::prepare::{NOT_NULL, NULL_KEY};
use crate::report::Counts;

/// A row of the table. The first are the stored ones.
#[derive(Clone, Copy)]
pub(super) struct Row {
    /// The change that made it, or the last that wrote to it.
    pub change: u32,
    /// The change that made it.
    pub birth: u32,
    pub is_live: bool,
    /// An input row has come for it, and is counted by what becomes of it.
    pub is_named: bool,
    /// It is not missing, though no input row has come for it.
    pub is_spared: bool,
    /// It is a stored row, or a later version of one.
    pub was_stored: bool,
    /// It is a version that has a later one, which is counted in its place.
    pub is_succeeded: bool,
}

pub(super) struct Refusal {
    pub change: usize,
    /// The used columns at fault.
    pub columns: Vec<usize>,
    pub reason: Cow<'static, str>,
}

/// A stored row's change of key.
pub(super) struct Move {
    pub row: usize,
    pub wave: u32,
    pub change: usize,
    /// The cell of the key before.
    pub from: u32,
}

pub(super) struct Fold<'a> {
    pub design: &'a Design,
    pub part: &'a Part,
    pub rows: Vec<Row>,
    /// For each row, a cell for each used column.
    pub cells: Vec<u32>,
    /// The stored rows in the order of their positions, without those that were fetched twice.
    pub stored: Vec<u32>,
    /// In a history, when each row began and ended.
    pub spans: Vec<(i64, Option<i64>)>,
    pub counts: Counts,
    pub refusals: Vec<Refusal>,
    pub moves: Vec<Move>,
    now: i64,
    key: Index,
    input_key: Index,
    parent: Index,
    /// The number of each change's old key.
    old_keys: Vec<u32>,
    /// For each key, the last wave of moves that concerned it; in a history, when it last ended.
    latest: Vec<i64>,
    order: Option<Order>,
}

type Verdict = std::result::Result<(), (Vec<usize>, Cow<'static, str>)>;

fn refuse(columns: &[usize], reason: impl Into<Cow<'static, str>>) -> Verdict {
    Err((columns.into(), reason.into()))
}

impl<'a> Fold<'a> {
    pub fn run(design: &'a Design, part: &'a Part, now: i64) -> Result<Self> {
        let keys = |columns: &[usize]| Keys::new(&pick(&part.values, columns), design.keyless);
        let index = |columns: &[usize]| -> Result<Index> {
            let ([of_cell], count) = keys::number([&keys(columns)?]);
            Ok(Index::new(of_cell, count))
        };
        let (numbered, mut stored) = rayon::join(
            || -> Result<_> {
                Ok(keys::number([&keys(&design.key)?, &Keys::new(&part.old_key, false)?]))
            },
            || {
                let mut stored: Vec<u32> = (0..part.stored() as u32).collect();
                stored.sort_by_key(|&row| part.positions[row as usize]);
                stored
            },
        );
        let ([of_cell, old_keys], key_count) = numbered?;
        stored.dedup_by_key(|row| part.positions[*row as usize]);
        let unnamed = Row {
            change: NONE,
            birth: NONE,
            is_live: true,
            is_named: false,
            is_spared: false,
            was_stored: true,
            is_succeeded: false,
        };
        let beginnings = design.valid_from().map(|column| part.beginnings(column)).transpose()?;
        let has_latest = beginnings.is_some() || design.options.update_key_columns;
        let mut fold = Self {
            design,
            part,
            rows: vec![unnamed; part.stored()],
            cells: (0..part.stored() as u32)
                .flat_map(|row| std::iter::repeat_n(row, design.width()))
                .collect(),
            stored,
            spans: beginnings.into_iter().flatten().map(|began| (began, None)).collect(),
            counts: Counts::default(),
            refusals: Vec::new(),
            moves: Vec::new(),
            now,
            key: Index::new(of_cell, key_count),
            input_key: index(&design.input_key)?,
            parent: index(&design.replace_by)?,
            old_keys,
            latest: vec![0; if has_latest { key_count } else { 0 }],
            order: design.order_by.map(|column| order::order(&part.values[column])).transpose()?,
        };
        for number in 0..fold.stored.len() {
            fold.enter(fold.stored[number] as usize, fold.stored[number]);
        }
        for change in 0..part.ops.len() {
            if let Err((columns, reason)) = fold.apply(change) {
                fold.counts.rejected += 1;
                fold.spare(change);
                fold.refusals.push(Refusal { change, columns, reason });
            }
        }
        Ok(fold)
    }

    pub fn cells_of(&self, row: usize) -> &[u32] {
        &self.cells[row * self.design.width()..][..self.design.width()]
    }

    /// Lets a row be found by the keys of a cell, or with [`NONE`] by none.
    fn enter(&mut self, row: usize, cell: u32) {
        for index in [&mut self.key, &mut self.input_key, &mut self.parent] {
            index.set(row, index.key_of_cell(cell));
        }
    }

    /// The index and the key by which a change finds its row.
    fn lookup(&mut self, change: usize) -> (&mut Index, u32) {
        let old = self.old_keys.get(change).copied().unwrap_or(NONE);
        // An old key that is gone has been changed before, as it has when a file is loaded again.
        if old != NONE && self.key.find(old) != Hit::Nothing {
            return (&mut self.key, old);
        }
        let index =
            if self.design.input_key.is_empty() { &mut self.key } else { &mut self.input_key };
        let key = index.key_of_cell(self.part.cell_of(change));
        (index, key)
    }

    fn rows_for(&mut self, change: usize) -> Vec<usize> {
        let (index, key) = self.lookup(change);
        index.rows(key)
    }

    fn spare(&mut self, change: usize) {
        if self.design.options.delete_missing.is_some() {
            self.rows_for(change).into_iter().for_each(|row| self.rows[row].is_spared = true);
        }
    }

    fn apply(&mut self, change: usize) -> Verdict {
        let (design, asked) = (self.design, self.part.ops[change]);
        match asked {
            op::SPARE => self.spare(change),
            op::CLEAR => {
                for row in self.parent.rows(self.parent.key_of_cell(self.part.cell_of(change))) {
                    self.remove(row, change as u32);
                }
            }
            op::DELETE => return self.delete(change),
            _ => {
                let (index, key) = self.lookup(change);
                let may_update = design.options.mode.corrects() || asked != op::INSERT;
                return match index.find(key) {
                    Hit::Nothing if asked == op::UPDATE && !design.options.mode.corrects() => {
                        refuse(&design.key, "no row has this key, so none can be updated")
                    }
                    Hit::Nothing => self.insert(change),
                    Hit::One(row) if !may_update && !self.rows[row].was_stored => {
                        refuse(&design.key, "an earlier row of the input has this key")
                    }
                    _ if !may_update => refuse(&design.key, "the table already has this key"),
                    Hit::One(row) => self.update(row, change),
                    Hit::Several if design.keyless => self.meet_copies(change),
                    Hit::Several => {
                        refuse(design.finder(), "several rows of the table have this key")
                    }
                };
            }
        }
        Ok(())
    }

    /// In a table with no key, a row that is there several times stays so.
    fn meet_copies(&mut self, change: usize) -> Verdict {
        let (index, key) = self.lookup(change);
        let first = index.first(key);
        if !self.rows[first].is_named {
            self.spare(change);
        }
        self.update(first, change)
    }

    /// Whether a change may write to a row, or is older than it.
    fn admits(
        &self,
        row: usize,
        change: usize,
    ) -> std::result::Result<bool, (Vec<usize>, Cow<'static, str>)> {
        if self.design.options.reject_duplicates && self.rows[row].is_named {
            refuse(self.design.finder(), "an earlier row of the input has this key")?;
        }
        let (Some(order), Some(column)) = (&self.order, self.design.order_by) else {
            return Ok(true);
        };
        let stored = self.cells_of(row)[column];
        let is_unread = self.part.is_null(column, stored)
            && self.part.unreadable.get(stored as usize) == Some(&true);
        match order(self.part.cell_of(change) as usize, stored as usize).filter(|_| !is_unread) {
            Some(ordering) => Ok(ordering.is_ge()),
            None => Err((
                vec![column],
                "the stored value is not of this kind, so neither is the later".into(),
            )),
        }
    }

    /// Counts a change that has been taken.
    fn name(&mut self, row: usize, is_stale: bool) {
        self.counts.stale += u64::from(is_stale);
        self.counts.duplicates += u64::from(std::mem::replace(&mut self.rows[row].is_named, true));
    }

    fn delete(&mut self, change: usize) -> Verdict {
        let rows = self.rows_for(change);
        let admitted =
            rows.iter().map(|&row| self.admits(row, change)).collect::<Result<Vec<_>, _>>()?;
        match rows.first() {
            Some(&first) => self.name(first, !admitted[0]),
            None => self.counts.unchanged += 1,
        }
        for (row, is_admitted) in rows.into_iter().zip(admitted) {
            if is_admitted {
                self.remove(row, change as u32)
            } else {
                self.rows[row].is_spared = true
            }
        }
        Ok(())
    }

    /// Deletes a row, or in a history closes it.
    pub fn remove(&mut self, row: usize, change: u32) {
        if let Some((began, ended)) = self.spans.get_mut(row) {
            // Each version gets a moment of its own, even within one run or after a clock went back.
            let end = *ended.insert(self.now.max(*began + 1));
            if let Some(latest) = self.latest.get_mut(self.key.key_of_row(row) as usize) {
                *latest = end;
            }
        }
        self.enter(row, NONE);
        self.rows[row] = Row { is_live: false, change, ..self.rows[row] };
    }

    /// A key that a row is about to get must be free.
    fn check_key(&mut self, key: u32) -> Verdict {
        match self.key.find(key) {
            _ if key == NONE => refuse(&self.design.key, NULL_KEY),
            Hit::Nothing => Ok(()),
            _ => refuse(&self.design.key, "another row of the table has this key"),
        }
    }

    fn check_null(&self, column: usize, cell: u32) -> Verdict {
        let stored = self.design.column(column);
        let is_refused = !stored.nullable
            && self.part.is_null(column, cell)
            && !(cell == NONE && stored.has_default);
        if is_refused { refuse(&[column], NOT_NULL) } else { Ok(()) }
    }

    fn insert(&mut self, change: usize) -> Verdict {
        let (design, part, cell) = (self.design, self.part, self.part.cell_of(change));
        if let Some(reason) = design.lacks() {
            return refuse(&[], reason);
        }
        if !design.input_key.is_empty() {
            self.check_key(self.key.key_of_cell(cell))?;
        }
        let cell_in =
            |column| if part.treatment(column, change) == treatment::ABSENT { NONE } else { cell };
        (0..design.inputs.len()).try_for_each(|column| self.check_null(column, cell_in(column)))?;
        self.cells.extend((0..design.width()).map(cell_in));
        self.enter(self.rows.len(), cell);
        self.add_row(change, false, self.now);
        Ok(())
    }

    /// Adds the row whose cells and keys are in place.
    fn add_row(&mut self, change: usize, was_stored: bool, began: i64) {
        if self.design.valid_from().is_some() {
            let latest = self.latest.get(self.key.key_of_row(self.rows.len()) as usize);
            self.spans.push((began.max(latest.copied().unwrap_or(0)), None));
        }
        self.rows.push(Row {
            change: change as u32,
            birth: change as u32,
            is_live: true,
            is_named: true,
            is_spared: false,
            was_stored,
            is_succeeded: false,
        });
    }

    fn update(&mut self, mut row: usize, change: usize) -> Verdict {
        let (design, part, cell) = (self.design, self.part, self.part.cell_of(change));
        if !self.admits(row, change)? {
            self.name(row, true);
            return Ok(());
        }
        let (old_key, new_key) = (self.key.key_of_row(row), self.key.key_of_cell(cell));
        let moves = design.options.update_key_columns && old_key != new_key;
        if moves {
            self.check_key(new_key)?;
        }
        let written = (0..design.inputs.len()).filter(|column| {
            if design.key.contains(column) {
                moves
            } else {
                part.treatment(*column, change) == treatment::WRITE
            }
        });
        written.clone().try_for_each(|column| self.check_null(column, cell))?;
        let is_history = design.valid_from().is_some();
        let opens_version = is_history
            && written.clone().any(|column| part.differs(column, self.cells_of(row)[column], cell));
        if opens_version && part.unreadable.get(row) == Some(&true) {
            return refuse(
                design.finder(),
                "the stored row has a value that its column's type cannot hold, which a new version would lose",
            );
        }
        self.name(row, false);
        if opens_version {
            row = self.open_version(row, change, if moves { new_key } else { old_key });
        } else if is_history {
            return Ok(());
        } else if moves {
            self.move_row(row, change, new_key);
        }
        written.for_each(|column| self.cells[row * design.width() + column] = cell);
        self.parent.set(row, self.parent.key_of_cell(cell));
        self.rows[row].change = change as u32;
        Ok(())
    }

    fn open_version(&mut self, old: usize, change: usize, key: u32) -> usize {
        let (new, width) = (self.rows.len(), self.design.width());
        self.input_key.set(new, self.input_key.key_of_row(old));
        self.remove(old, change as u32);
        self.key.set(new, key);
        self.rows[old].is_succeeded = true;
        self.cells.extend_from_within(old * width..(old + 1) * width);
        self.add_row(change, self.rows[old].was_stored, self.spans[old].1.unwrap_or(self.now));
        new
    }

    fn move_row(&mut self, row: usize, change: usize, to: u32) {
        if self.design.moves_in_order && row < self.part.stored() {
            // After the move that gave it its key, and after the one that freed the new key.
            let keys = [self.key.key_of_row(row), to].map(|key| key as usize);
            let wave = keys
                .iter()
                .filter_map(|&key| self.latest.get(key))
                .max()
                .map_or(0, |last| last + 1);
            keys.into_iter()
                .filter(|&key| key != NONE as usize)
                .for_each(|key| self.latest[key] = wave);
            let from = self.cells_of(row)[self.design.key[0]];
            self.moves.push(Move { row, wave: wave as u32, change, from });
        }
        self.key.set(row, to);
    }
}
