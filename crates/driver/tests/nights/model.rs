//! What deliveries do to a table of products and one of their parts, with no thought of speed.

use std::collections::{BTreeMap, BTreeSet};

/// A row as its cells by name. A null has no cell.
pub type Cells = BTreeMap<&'static str, String>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Upsert,
    History,
    /// A snapshot empties the table.
    Replace,
}

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub mode: Mode,
    pub is_dated: bool,
    pub deletes_missing: bool,
    pub has_scope: bool,
    pub has_order: bool,
    /// Versions are dated by their deliveries.
    pub has_valid_from: bool,
    pub rejects_duplicates: bool,
    pub has_changes: bool,
    pub parts: Option<Mode>,
}

#[derive(Clone, Debug)]
pub struct Record {
    pub is_deletion: bool,
    pub sku: String,
    pub supplier: String,
    pub time: u32,
    pub price: Option<String>,
    pub title: Option<String>,
    pub parts: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Delivery {
    pub day: u32,
    pub is_complete: bool,
    /// Its files have that column.
    pub has_title: bool,
    pub records: Vec<Record>,
}

#[derive(Clone)]
struct Version {
    cells: Cells,
    time: u32,
    from: u32,
    to: Option<u32>,
}

/// The rows of a table, or with `keeps_versions` all that it has had.
#[derive(Default)]
struct Table {
    rows: Vec<Version>,
    keeps_versions: bool,
    is_dated: bool,
}

impl Table {
    fn current(&self) -> impl Iterator<Item = &Version> {
        self.rows.iter().filter(|row| row.to.is_none())
    }

    fn remove(&mut self, day: u32, goes: impl Fn(&Version) -> bool) {
        self.rows
            .iter_mut()
            .filter(|row| row.to.is_none() && goes(row))
            .for_each(|row| row.to = Some(day));
        self.rows.retain(|row| self.keeps_versions || row.to.is_none());
    }

    /// Gives the row that `is_it` finds these cells, or adds one.
    fn put(&mut self, cells: Cells, time: u32, day: u32, is_it: impl Fn(&Version) -> bool) {
        let is_open =
            |row: &&mut Version| row.to.is_none() || (self.is_dated && row.to == Some(day));
        if let Some(last) = self.rows.iter_mut().rfind(|row| is_it(row)).filter(is_open) {
            last.to = Some(day);
            if !self.keeps_versions || last.cells == cells || (self.is_dated && last.from == day) {
                *last = Version { cells, time, to: None, ..*last };
                return;
            }
        }
        self.rows.push(Version { cells, time, from: day, to: None });
    }

    fn shown(&self, only_current: bool) -> Vec<Cells> {
        let show = |row: &Version| {
            let mut cells = row.cells.clone();
            cells.extend(self.keeps_versions.then(|| ("is_current", row.to.is_none().to_string())));
            let dates = [("valid_from", Some(row.from)), ("valid_to", row.to)].into_iter();
            let dates = dates.filter(|_| self.is_dated && !only_current);
            cells.extend(
                dates.filter_map(|(name, day)| Some((name, format!("2026-03-{:02}", day?)))),
            );
            cells
        };
        let mut all: Vec<Cells> =
            self.rows.iter().filter(|row| row.to.is_none() || !only_current).map(show).collect();
        all.sort();
        all
    }
}

pub struct Model {
    rules: Rules,
    products: Table,
    parts: Table,
    /// For each deleted product, its time, and whether it was only missing.
    tombstones: BTreeMap<String, (u32, bool)>,
}

/// An undated snapshot would delete what is newer than itself.
pub struct LateSnapshot;

impl Rules {
    pub fn is_snapshot(self, delivery: &Delivery) -> bool {
        delivery.is_complete && (self.deletes_missing || self.mode == Mode::Replace)
    }

    /// The scopes that a delivery has rows in.
    pub fn scopes(self, delivery: &Delivery) -> BTreeSet<String> {
        let own = delivery.records.iter().map(|record| record.supplier.clone());
        if self.has_scope { own.collect() } else { [String::new()].into() }
    }

    pub fn scope_of(self, supplier: &str) -> &str {
        if self.has_scope { supplier } else { "" }
    }
}

impl Model {
    pub fn new(rules: Rules) -> Self {
        let table = |mode| {
            let keeps_versions = mode == Some(Mode::History);
            Table {
                keeps_versions,
                is_dated: keeps_versions && rules.has_valid_from,
                ..Table::default()
            }
        };
        Self {
            rules,
            products: table(Some(rules.mode)),
            parts: table(rules.parts),
            tombstones: BTreeMap::new(),
        }
    }

    pub fn tables(&self, only_current: bool) -> [Vec<Cells>; 2] {
        [self.products.shown(only_current), self.parts.shown(only_current)]
    }

    fn delete(&mut self, sku: &str, day: u32, (time, was_missing): (u32, bool)) {
        self.products.remove(day, |row| row.cells["sku"] == sku);
        self.parts.remove(day, |row| row.cells["sku"] == sku);
        if self.rules.has_order && self.tombstones.get(sku).is_none_or(|old| old.0 <= time) {
            self.tombstones.insert(sku.into(), (time, was_missing));
        }
    }

    /// Only the rows of these scopes are applied.
    pub fn apply(
        &mut self,
        delivery: &Delivery,
        scopes: &BTreeSet<String>,
    ) -> Result<(), LateSnapshot> {
        let (rules, day) = (self.rules, delivery.day);
        let is_snapshot = rules.is_snapshot(delivery) && !scopes.is_empty();
        if is_snapshot && rules.mode == Mode::Replace {
            self.products.rows.clear();
        }
        let (mut named, mut stale) = (BTreeSet::new(), BTreeSet::new());
        let records = delivery
            .records
            .iter()
            .filter(|record| scopes.contains(rules.scope_of(&record.supplier)));
        for record in records.clone() {
            let is_it = |row: &Version| row.cells["sku"] == record.sku;
            let old = self.products.current().find(|row| is_it(row)).cloned();
            let tombstone = self
                .tombstones
                .get(&record.sku)
                .filter(|(_, was_missing)| !(*was_missing && is_snapshot));
            let floor = old
                .as_ref()
                .map(|row| row.time)
                .or(tombstone.filter(|_| !record.is_deletion).map(|tombstone| tombstone.0));
            if old.is_some() && !named.insert(&record.sku) && rules.rejects_duplicates {
                continue;
            } else if rules.has_order && Some(record.time) < floor {
                stale.insert(rules.scope_of(&record.supplier));
            } else if record.is_deletion {
                self.delete(&record.sku, day, (record.time, false));
            } else {
                named.insert(&record.sku);
                self.put(record, delivery, old);
            }
        }
        for scope in scopes.iter().filter(|_| is_snapshot && rules.deletes_missing) {
            let newest = records
                .clone()
                .filter(|record| rules.scope_of(&record.supplier) == scope)
                .map(|record| record.time)
                .max();
            let missing = self
                .products
                .current()
                .filter(|row| rules.scope_of(&row.cells["supplier"]) == scope);
            let missing: Vec<Version> =
                missing.filter(|row| !named.contains(&row.cells["sku"])).cloned().collect();
            for row in missing {
                if !rules.is_dated && stale.contains(scope.as_str()) && Some(row.time) > newest {
                    return Err(LateSnapshot);
                }
                self.delete(&row.cells["sku"], day, (row.time.max(newest.unwrap_or(0)), true));
            }
        }
        Ok(())
    }

    fn put(&mut self, record: &Record, delivery: &Delivery, old: Option<Version>) {
        let (sku, day) = (&record.sku, delivery.day);
        // A version that closed on this very day is only corrected.
        let reopened = self.products.rows.iter().rfind(|row| row.cells["sku"] == *sku);
        let reopened =
            reopened.filter(|row| self.products.is_dated && row.to == Some(day)).cloned();
        let kept_title = old.or(reopened).and_then(|row| row.cells.get("title").cloned());
        let cells = [
            ("sku", Some(sku.clone())),
            ("supplier", Some(record.supplier.clone())),
            ("price", record.price.clone()),
            ("title", if delivery.has_title { record.title.clone() } else { kept_title }),
        ];
        let cells = cells.into_iter().filter_map(|(name, cell)| Some((name, cell?))).collect();
        self.products.put(cells, record.time, day, |row| row.cells["sku"] == *sku);
        self.tombstones.remove(sku);

        let line = |row: &Version| row.cells["line"].parse::<usize>().unwrap();
        self.parts.remove(day, |row| row.cells["sku"] == *sku && line(row) > record.parts.len());
        for (number, part) in (1..).zip(&record.parts).filter(|_| self.rules.parts.is_some()) {
            let cells =
                [("sku", sku.clone()), ("line", number.to_string()), ("parts", part.clone())];
            self.parts
                .put(cells.into(), 0, day, |row| row.cells["sku"] == *sku && line(row) == number);
        }
    }
}
