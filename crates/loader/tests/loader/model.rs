//! The rules of a load, one row at a time, with no thought of speed.

use std::collections::BTreeMap;

use siftload_loader::{LoadOptions, Mode};

/// A column that a row does not have is null.
pub type Row = BTreeMap<String, String>;

pub enum Input {
    Row(Row),
    /// A parent, by its value of the column `s`.
    Parent(String),
}

#[derive(Clone, Default)]
struct Stored {
    cells: Row,
    is_closed: bool,
    is_named: bool,
    is_spared: bool,
    /// In a history, its parent has come, and has not brought it again so far.
    is_unlisted: bool,
}

/// By the values that found each deleted row, its `order-by` and whether it was only missing.
type Tombstones = BTreeMap<Vec<Option<String>>, (Option<String>, bool)>;

#[derive(Clone, Default)]
pub struct Table(Vec<Stored>, Tombstones);

fn values<'a>(row: &'a Row, columns: &[String]) -> Vec<Option<&'a String>> {
    columns.iter().map(|column| row.get(column)).collect()
}

impl Table {
    /// Each row, with `is_current` in a history.
    pub fn rows(&self, options: &LoadOptions) -> Vec<Row> {
        let current = |row: &Stored| ("is_current".to_owned(), (!row.is_closed).to_string());
        let with_flag = |row: &Stored| {
            row.cells
                .clone()
                .into_iter()
                .chain((options.mode == Mode::History).then(|| current(row)))
                .collect()
        };
        self.0.iter().map(with_flag).collect()
    }

    /// Applies rows that have these stored columns. Returns the numbers of those that are refused,
    /// or `None` if they are a late snapshot, which changes nothing.
    pub fn load(
        &mut self,
        options: &LoadOptions,
        columns: &[String],
        input: &[Input],
    ) -> Option<Vec<usize>> {
        let before = self.clone();
        self.0.retain(|_| !options.clears());
        self.1.retain(|_, _| !options.clears());
        self.0.iter_mut().for_each(|row| (row.is_named, row.is_spared) = (false, false));
        let mut run = Run {
            table: &mut self.0,
            tombstones: &mut self.1,
            newest: BTreeMap::new(),
            with_stale_rows: Vec::new(),
            options,
            columns,
            scopes: Vec::new(),
            in_doubt: false,
        };
        let mut refused = Vec::new();
        for (number, input) in input.iter().enumerate() {
            match input {
                Input::Parent(parent) if options.mode == Mode::History => {
                    run.close_unlisted();
                    for row in run.table.iter_mut().filter(|row| row.cells.get("s") == Some(parent))
                    {
                        (row.is_unlisted, row.is_spared) = (true, false);
                    }
                }
                Input::Parent(parent) => run.table.retain(|row| row.cells.get("s") != Some(parent)),
                Input::Row(row) if run.apply(row).is_none() => {
                    refused.push(number);
                    run.spare(row);
                }
                Input::Row(_) => {}
            }
        }
        run.close_unlisted();
        // An input of nothing but refused rows is no snapshot.
        run.in_doubt |=
            run.newest.is_empty() && options.replace_by.is_empty() && !refused.is_empty();
        if let Some(missing) = options.delete_missing.as_ref().filter(|_| !run.in_doubt) {
            let is_in_scope = |row: &Row| {
                missing.scope.is_empty()
                    || row.get("s").is_some_and(|text| run.scopes.contains(text))
            };
            let is_missing = |row: &Stored| {
                !row.is_closed && !row.is_named && !row.is_spared && is_in_scope(&row.cells)
            };
            let missing: Vec<usize> =
                (0..run.table.len()).filter(|&place| is_missing(&run.table[place])).collect();
            for place in missing.into_iter().rev() {
                let row = run.table[place].cells.clone();
                let newest = run.newest.get(&run.scope_of(&row)).cloned().flatten();
                if run.with_stale_rows.contains(&run.scope_of(&row))
                    && row.get("t") > newest.as_ref()
                {
                    *self = before;
                    return None;
                }
                run.bury(&row, row.get("t").cloned().max(newest), true);
                run.remove(place);
            }
        }
        Some(refused)
    }
}

struct Run<'a> {
    table: &'a mut Vec<Stored>,
    tombstones: &'a mut Tombstones,
    /// The greatest `order-by` in each scope.
    newest: BTreeMap<Option<String>, Option<String>>,
    with_stale_rows: Vec<Option<String>>,
    options: &'a LoadOptions,
    columns: &'a [String],
    scopes: Vec<String>,
    in_doubt: bool,
}

impl Run<'_> {
    fn is_keyless(&self) -> bool {
        self.options.key.is_empty() && self.options.mode.corrects()
    }

    fn finder(&self) -> &[String] {
        match &self.options.input_key[..] {
            _ if self.is_keyless() => self.columns,
            [] => &self.options.key,
            texts => texts,
        }
    }

    fn having(&self, columns: &[String], wanted: Vec<Option<&String>>) -> Vec<usize> {
        let can_match = !columns.is_empty() && (self.is_keyless() || !wanted.contains(&None));
        let has =
            |row: &Stored| can_match && !row.is_closed && values(&row.cells, columns) == wanted;
        (0..self.table.len()).filter(|&place| has(&self.table[place])).collect()
    }

    fn find(&self, row: &Row) -> Vec<usize> {
        let by_old_key = self.having(
            &self.options.key[..self.options.old_key.len()],
            values(row, &self.options.old_key),
        );
        if by_old_key.is_empty() {
            self.having(self.finder(), values(row, self.finder()))
        } else {
            by_old_key
        }
    }

    fn found_by(&self, row: &Row) -> Vec<Option<String>> {
        values(row, self.finder()).into_iter().map(Option::<&String>::cloned).collect()
    }

    fn scope_of(&self, row: &Row) -> Option<String> {
        row.get(self.options.delete_missing.as_ref()?.scope.first()?).cloned()
    }

    fn bury(&mut self, row: &Row, time: Option<String>, was_missing: bool) {
        let key = self.found_by(row);
        let is_newest = self.tombstones.get(&key).is_none_or(|(old, _)| *old <= time);
        if self.options.order_by.is_some() && is_newest && !key.contains(&None) {
            self.tombstones.insert(key, (time, was_missing));
        }
    }

    fn close_unlisted(&mut self) {
        for row in self.table.iter_mut() {
            row.is_closed |= std::mem::take(&mut row.is_unlisted) && !row.is_spared;
        }
    }

    fn spare(&mut self, row: &Row) {
        self.find(row).into_iter().for_each(|place| self.table[place].is_spared = true);
    }

    fn remove(&mut self, place: usize) {
        if self.options.mode == Mode::History {
            self.table[place].is_closed = true;
        } else {
            self.table.remove(place);
        }
    }

    /// Whether nothing is wrong with the row in itself.
    fn is_sound(&mut self, row: &Row, op: &str) -> bool {
        let options = self.options;
        let has = |columns: &[String]| !values(row, columns).contains(&None);
        let has_key = self.is_keyless() || has(self.finder());
        let scope = options.delete_missing.as_ref().map_or(&[][..], |missing| &missing.scope);
        let is_sound = has(options.order_by.as_slice())
            && match op {
                "D" => has_key || (!options.old_key.is_empty() && has(&options.old_key)),
                "I" | "U" => has_key && has(scope),
                _ => false,
            };
        self.in_doubt |= !is_sound && (!has_key || self.is_keyless());
        self.scopes.extend(row.get("s").filter(|_| is_sound).cloned());
        is_sound
    }

    /// `None` if the row is refused.
    fn apply(&mut self, row: &Row) -> Option<()> {
        let options = self.options;
        let op = options
            .operation
            .as_ref()
            .map_or("I", |column| row.get(column).map_or("", String::as_str));
        self.is_sound(row, op).then_some(())?;
        let newest = self.newest.entry(self.scope_of(row)).or_default();
        *newest = newest.clone().max(row.get("t").cloned());
        let tombstone = self.tombstones.get(&self.found_by(row));
        let is_buried = tombstone
            .is_some_and(|(time, was_missing)| !was_missing && row.get("t") < time.as_ref());
        let (found, may_update) = (self.find(row), options.mode.corrects() || op == "U");
        let is_key_free = !values(row, &options.key).contains(&None)
            && self.having(&options.key, values(row, &options.key)).is_empty();
        let place = match found[..] {
            [] if op == "D" => {
                self.bury(row, row.get("t").cloned(), false);
                return Some(());
            }
            [] if is_buried => {
                self.with_stale_rows.push(self.scope_of(row));
                return Some(());
            }
            [] => {
                (is_key_free && (op != "U" || options.mode.corrects())).then_some(())?;
                self.tombstones.remove(&self.found_by(row));
                let cells = row
                    .iter()
                    .filter(|(name, _)| self.columns.contains(name))
                    .map(|(name, cell)| (name.clone(), cell.clone()));
                self.table.push(Stored {
                    cells: cells.collect(),
                    is_named: true,
                    ..Stored::default()
                });
                return Some(());
            }
            [place] if op == "D" || may_update => place,
            [_] => return None,
            _ => panic!("no load here stores a key twice"),
        };
        let old = self.table[place].clone();
        (!(options.reject_duplicates && old.is_named)).then_some(())?;
        let is_stale =
            options.order_by.as_ref().is_some_and(|column| row.get(column) < old.cells.get(column));
        let moves = options.update_key_columns
            && values(row, &options.key) != values(&old.cells, &options.key);
        (is_stale || op == "D" || !moves || is_key_free).then_some(())?;
        (self.table[place].is_named, self.table[place].is_unlisted) = (true, false);
        if is_stale {
            self.with_stale_rows.push(self.scope_of(row));
            return Some(());
        } else if op == "D" {
            self.bury(&old.cells, row.get("t").cloned(), false);
            self.remove(place);
            return Some(());
        }
        let mut cells = old.cells.clone();
        for column in self.columns {
            let (ignore, cell) =
                (options.own_ignore(column).unwrap_or(&options.ignore), row.get(column));
            let scope = options.delete_missing.as_ref().map_or(&[][..], |missing| &missing.scope);
            let finds =
                [&options.input_key, &options.replace_by, options.order_by.as_slice(), scope]
                    .iter()
                    .any(|texts| texts.contains(column));
            let is_ignored =
                !finds && if cell.is_none() { ignore.nulls } else { cell == ignore.value.as_ref() };
            match cell {
                _ if options.key.contains(column) && !moves => {}
                _ if !options.key.contains(column) && is_ignored => {}
                Some(cell) => drop(cells.insert(column.clone(), cell.clone())),
                None => drop(cells.remove(column)),
            }
        }
        if cells != old.cells {
            self.remove(place);
            self.table.push(Stored { cells, is_named: true, ..Stored::default() });
        }
        Some(())
    }
}
