//! One table on a server. Edits are copied into a staging table, and applied from there in sets.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray, new_null_array};
use arrow::datatypes::{DataType, Field, Schema};
use postgres::Client;
use siftload_core::Quoted;
use siftload_core::flow::lock;
use siftload_core::spool::{Merged, numbers};

use super::{Name, Postgres, attempt, copy, types};
use crate::database::sql::{Postponed, input_type, list, refused, shown_batch};
use crate::design::Design;
use crate::error::{LoadError, Result};
use crate::layout::{moves, whole};
use crate::merge::Wanted;
use crate::parquet::RowGroup;
use crate::read::Visitor;
use crate::report::Counts;
use crate::table::{Column, Package, Packing, Stored, Table, Updates, foreign_package};

const STAGING: &str = "pg_temp.siftload_staging";

/// Finding each costs a search by halves.
const MOST_POSTPONED: usize = 32;

/// A position has the number of the partition above these bits, and the page and item below.
const PLACE_BITS: u32 = 48;

pub(super) struct PostgresTable<'s> {
    database: &'s Postgres,
    name: Name,
    stored: Stored,
    /// What the runs' table says of it, even if it has since been dropped.
    last_stamp: Option<String>,
    /// The ids of the partitions in which rows were found. A plain table is its own only one.
    partitions: Vec<String>,
    refers_to_itself: bool,
    /// A trigger may route new rows to tables that inherit from it, and then none is counted.
    has_heirs: bool,
    /// Each a statement, and the temporary table that has its one row.
    postponed: Mutex<Postponed<(String, String)>>,
}

/// What has been put in the staging table. Each row there has its number `n`, its `record`, and a
/// `mask` with a digit for each column that it writes.
#[derive(Default)]
struct Staged {
    rows: u64,
    /// The rows with each mask. That of a deletion is empty.
    masks: BTreeMap<String, u64>,
}

impl<'s> PostgresTable<'s> {
    pub fn open(database: &'s Postgres, name: &str, input: &Schema) -> Result<Self> {
        let (client, mut stored) =
            (&database.client, Stored { enforces_key: true, is_empty: true, ..Stored::default() });
        let name = Name::find(&mut lock(client), name)?;
        if let Some((id, _)) = &name.found {
            let query = "SELECT attname::text, atttypid, atttypmod, attnotnull, atthasdef OR attidentity <> '',
                    attidentity <> '' OR attgenerated <> ''
                        OR pg_get_serial_sequence(attrelid::regclass::text, attname) IS NOT NULL,
                    (SELECT array_position(conkey, attnum) FROM pg_constraint WHERE conrelid = attrelid AND contype = 'p')
                FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum";
            let (rows, mut key) =
                (lock(client).query(query, &[id])?, BTreeMap::<i32, String>::new());
            for row in rows {
                let own = types::column(
                    client,
                    row.get(0),
                    row.get(1),
                    row.get(2),
                    input_type(input, row.get(0)),
                )?;
                key.extend(row.get::<_, Option<i32>>(6).map(|place| (place, own.name.clone())));
                let (nullable, has_default) =
                    (own.nullable && !row.get::<_, bool>(3), own.has_default || row.get(4));
                stored.columns.push(Column {
                    nullable,
                    has_default,
                    is_generated: row.get(5),
                    ..own
                });
            }
            stored.key = key.into_values().collect();
            stored.is_empty = lock(client)
                .query_opt(&format!("SELECT FROM {} LIMIT 1", name.quoted()), &[])?
                .is_none();
        }
        let last_stamp = database.latest(&name, "table_name", &name.table)?.flatten();
        stored.stamp = last_stamp.clone().filter(|_| !stored.columns.is_empty());
        let query =
            "SELECT EXISTS (SELECT FROM pg_constraint WHERE conrelid = $1 AND confrelid = $1),
            EXISTS (SELECT FROM pg_class WHERE oid = $1 AND relkind = 'r' AND relhassubclass)";
        let row = lock(client).query_one(query, &[&name.found.as_ref().map(|(id, _)| id)])?;
        Ok(Self {
            database,
            name,
            stored,
            last_stamp,
            partitions: Vec::new(),
            refers_to_itself: row.get(0),
            has_heirs: row.get(1),
            postponed: Mutex::new(Postponed::new(MOST_POSTPONED)),
        })
    }

    pub fn read(&self, each: &mut Visitor) -> Result<()> {
        if self.name.found.is_none() {
            return Err(LoadError::Table(format!(
                "there is no table {}",
                Quoted(&self.name.table)
            )));
        }
        let (columns, from) = (&self.stored.columns, format!("{} t", self.name.quoted()));
        copy::select(&mut lock(&self.database.client), &[], columns.iter(), &from, |texts| {
            Ok(each(shown_batch(columns, texts)?))
        })
    }

    fn stage_edits(
        &self,
        client: &mut Client,
        design: &Design,
        edits: impl Iterator<Item = Result<RecordBatch>>,
        are_stored: bool,
    ) -> Result<Staged> {
        let (layout, mut staged) = (design.edits(), Staged::default());
        let own = [
            ("n", "bigint"),
            ("record", "bigint"),
            ("mask", "text"),
            ("part", "oid"),
            ("place", "tid"),
        ];
        let values = (0..design.width())
            .map(|used| (format!("v{used}"), design.column(used).declared.as_str()));
        let columns: Vec<_> = own
            .map(|(name, declared)| (name.to_owned(), declared))
            .into_iter()
            .chain(values)
            .collect();
        let batches = edits.map(|edits| {
            let edits = edits?;
            let (rows, deleted) = (edits.num_rows(), layout.deleted(&edits));
            let written: Vec<_> =
                (0..design.width()).map(|used| layout.written(&edits, used)).collect();
            let masks = StringArray::from_iter_values((0..rows).map(|row| {
                let digits = written.iter().filter(|_| !deleted.value(row));
                digits.map(|written| if written.value(row) { '1' } else { '0' }).collect::<String>()
            }));
            for mask in masks.iter().flatten() {
                match staged.masks.get_mut(mask) {
                    Some(count) => *count += 1,
                    None => drop(staged.masks.insert(mask.into(), 1)),
                }
            }
            let positions = numbers(&edits, layout.place()).iter();
            let [part, place]: [ArrayRef; 2] = match are_stored {
                false => [(); 2].map(|()| new_null_array(&DataType::Utf8, rows)),
                true => [
                    StringArray::from_iter_values(
                        positions.clone().map(|at| &self.partitions[(at >> PLACE_BITS) as usize]),
                    ),
                    StringArray::from_iter_values(
                        positions.map(|&at| format!("({},{})", (at >> 16) as u32, at as u16)),
                    ),
                ]
                .map(|texts| Arc::new(texts) as ArrayRef),
            };
            staged.rows += rows as u64;
            let own = [
                whole(staged.rows - rows as u64..staged.rows),
                signed(layout.records(&edits)),
                Arc::new(masks),
                part,
                place,
            ];
            Ok(own.into_iter().chain(edits.columns()[..design.width()].iter().cloned()).collect())
        });
        copy::stage(client, STAGING, &columns, batches)?;
        Ok(staged)
    }

    fn update(&self, client: &mut Client, design: &Design, edits: Merged) -> Result<()> {
        let staged = self.stage_edits(client, design, edits.map(|edits| Ok(edits?)), true)?;
        let (table, at_place) = (self.name.quoted(), "t.ctid = s.place AND t.tableoid = s.part");
        // The edits are in the order of their places, so going straight to each reads pages in turn.
        client.batch_execute("SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL enable_material = off; SET LOCAL jit = off")?;
        let delete =
            format!("DELETE FROM {table} t USING {STAGING} s WHERE {at_place} AND s.mask = ''");
        let masks = staged.masks.iter().filter(|(mask, _)| mask.contains('1'));
        let is_written =
            |&used: &usize| masks.clone().any(|(mask, _)| mask.as_bytes()[used] == b'1');
        let sets = list((0..design.width()).filter(is_written).map(|used| {
            let name = design.quoted(used);
            format!(
                "{name} = CASE WHEN substr(s.mask, {}, 1) = '1' THEN s.v{used} ELSE t.{name} END",
                used + 1
            )
        }));
        let update = format!(
            "UPDATE {table} t SET {sets} FROM {STAGING} s WHERE {at_place} AND strpos(s.mask, '1') > 0"
        );
        let mut statements = [
            (delete, staged.masks.get("").copied().unwrap_or(0)),
            (update, masks.map(|(_, rows)| rows).sum()),
        ];
        // A deletion would act on rows that are about to stop referring to it.
        statements.rotate_left(self.refers_to_itself.into());
        for (statement, expected) in statements {
            self.apply(client, &statement, 0..staged.rows, expected)?;
        }
        Ok(client.batch_execute(
            "RESET enable_hashjoin; RESET enable_mergejoin; RESET enable_material",
        )?)
    }

    fn move_keys(&self, client: &mut Client, design: &Design, mut all: Merged) -> Result<()> {
        let own = ["n", "record"].map(|name| (name.to_owned(), "bigint"));
        let keys = ["old", "new"].into_iter().flat_map(|age| {
            design
                .key
                .iter()
                .map(move |&used| (format!("{age}{used}"), design.column(used).declared.as_str()))
        });
        let (mut waves, mut rows) = (BTreeMap::<u64, u64>::new(), 0);
        let batches = all.by_ref().map(|batch| {
            let batch = batch?;
            numbers(&batch, moves::WAVE)
                .iter()
                .for_each(|&wave| *waves.entry(wave).or_default() += 1);
            rows += batch.num_rows() as u64;
            let own = [
                whole(rows - batch.num_rows() as u64..rows),
                signed(numbers(&batch, moves::RECORD)),
            ];
            Ok(own.into_iter().chain(batch.columns()[moves::KEYS..].iter().cloned()).collect())
        });
        copy::stage(client, STAGING, &Vec::from_iter(own.into_iter().chain(keys)), batches)?;
        client.batch_execute(&format!("CREATE INDEX ON {STAGING} (n); ANALYZE {STAGING}"))?;
        let sets =
            list(design.key.iter().map(|&used| format!("{} = s.new{used}", design.quoted(used))));
        let found = Vec::from_iter(
            design.key.iter().map(|&used| format!("t.{} = s.old{used}", design.quoted(used))),
        );
        let update = format!(
            "UPDATE {} t SET {sets} FROM {STAGING} s WHERE {}",
            self.name.quoted(),
            found.join(" AND ")
        );
        let each_wave = |first, count| {
            self.apply(client, &update, first..first + count, count).map(|()| first + count)
        };
        waves.into_values().try_fold(0, each_wave).map(drop)
    }
}

/// Records as `bigint` holds them.
fn signed(records: &[u64]) -> ArrayRef {
    Arc::new(arrow::array::Int64Array::from_iter_values(
        records.iter().map(|&record| record as i64),
    ))
}

impl PostgresTable<'_> {
    /// Runs a statement that ends in a condition, for these rows of the staging table `s`. If the
    /// server refuses, halving finds each row that it refuses.
    fn apply(
        &self,
        client: &mut Client,
        statement: &str,
        all: Range<u64>,
        expected: u64,
    ) -> Result<()> {
        let (mut pending, mut done) = (Vec::from_iter((expected > 0).then_some(all)), 0);
        while let Some(rows) = pending.pop() {
            let some = format!("{statement} AND s.n >= {} AND s.n < {}", rows.start, rows.end);
            match attempt(client, |client| Ok(client.execute(&some, &[])?))? {
                Ok(count) => done += count,
                Err(_) if rows.end - rows.start > 1 => {
                    let middle = rows.start.midpoint(rows.end);
                    pending.extend([middle..rows.end, rows.start..middle]);
                }
                Err(reason) => {
                    let own = format!(
                        "pg_temp.siftload_{}",
                        client.query_one("SELECT md5(random()::text)", &[])?.get::<_, &str>(0)
                    );
                    client.batch_execute(&format!("CREATE TEMP TABLE {own} ON COMMIT DROP AS SELECT * FROM {STAGING} WHERE n = {}", rows.start))?;
                    self.postpone(
                        client,
                        statement.replace(&format!("{STAGING} s"), &format!("{own} s")),
                        own,
                        reason,
                    )?;
                    done += 1;
                }
            }
        }
        self.check_count(statement, done, expected)
    }

    fn postpone(
        &self,
        client: &mut Client,
        statement: String,
        table: String,
        reason: String,
    ) -> Result<()> {
        let record =
            client.query_one(&format!("SELECT record FROM {table}"), &[])?.get::<_, i64>(0) as u64;
        lock(&self.postponed).push((statement, table), record, refused(record, reason))
    }

    fn check_count(&self, statement: &str, done: u64, expected: u64) -> Result<()> {
        if done == expected || (self.has_heirs && statement.starts_with("INSERT")) {
            return Ok(());
        }
        Err(LoadError::Data(format!(
            "only {done} of {expected} rows could be written; a trigger, a foreign key or a policy has kept the others"
        )))
    }
}

impl Table for PostgresTable<'_> {
    fn stored(&self) -> &Stored {
        &self.stored
    }

    fn replaces_columns(&self) -> bool {
        false
    }

    fn new_column(&self, field: &Field) -> Result<Column> {
        types::new_column(&self.database.client, field)
    }

    fn packing(&mut self, _: &Design) -> Result<Packing> {
        match &self.name.found {
            Some((_, kind)) if kind != "r" && kind != "p" => Err(LoadError::Mismatch(
                "it is a view or the like, and only a table can be loaded".into(),
            )),
            _ => Ok(Packing::Edits),
        }
    }

    fn count(&mut self) -> Result<u64> {
        let query = format!("SELECT count(*) FROM {}", self.name.quoted());
        let count = || lock(&self.database.client).query_one(&query, &[]);
        Ok(if self.stored.is_empty { 0 } else { count()?.get::<_, i64>(0) as u64 })
    }

    /// Unlike TRUNCATE, this leaves the old rows to those who read until the commit.
    fn clear(&mut self) -> Result<()> {
        let clear = || {
            lock(&self.database.client)
                .batch_execute(&format!("DELETE FROM {}", self.name.quoted()))
        };
        if self.stored.is_empty { Ok(()) } else { Ok(clear()?) }
    }

    fn fetch(
        &mut self,
        design: &Design,
        wanted: &Wanted,
        found: &(dyn Fn(RecordBatch) -> Result<()> + Sync),
    ) -> Result<()> {
        let (client, table, partitions) =
            (&mut *lock(&self.database.client), self.name.quoted(), &mut self.partitions);
        let mut select = |client: &mut Client, from: &str| {
            copy::select(
                client,
                &["t.tableoid", "t.ctid"],
                design.stored_columns(),
                from,
                |mut texts| {
                    let values = texts.split_off(2);
                    let places =
                        texts[0].as_string::<i32>().iter().zip(texts[1].as_string::<i32>());
                    let positions = places
                        .map(|(part, place)| position(partitions, part?, place?))
                        .collect::<Option<Vec<_>>>();
                    let positions =
                        positions.ok_or_else(|| LoadError::Table("a row has no place".into()))?;
                    let unreadable = vec![false; positions.len()];
                    found(wanted.filter(&design.found_in_text(values, positions, unreadable)?)?)
                        .map(ControlFlow::Continue)
                },
            )
        };
        let is_stored = |used: usize| design.used[used] < design.kept_columns;
        if wanted.probes.is_empty()
            || wanted.null_is_a_value
            || !wanted.columns().into_iter().all(is_stored)
        {
            return select(client, &format!("{table} t"));
        }
        for probe in &wanted.probes {
            let columns = probe
                .columns
                .iter()
                .map(|&used| (format!("v{used}"), design.column(used).declared.as_str()));
            copy::stage(client, STAGING, &Vec::from_iter(columns), wanted.values(probe))?;
            client.batch_execute(&format!("ANALYZE {STAGING}"))?;
            let columns =
                list(probe.columns.iter().map(|&used| format!("t.{}", design.quoted(used))));
            select(client, &format!("{table} t WHERE ({columns}) IN (SELECT * FROM {STAGING})"))?;
        }
        Ok(())
    }

    fn start(&mut self, design: &Design, updates: Updates, few: Option<RowGroup>) -> Result<()> {
        self.database.is_changed.store(true, Ordering::Relaxed);
        let mut client = lock(&self.database.client);
        design
            .preparation(&self.name.quoted())
            .iter()
            .try_for_each(|statement| client.batch_execute(statement))?;
        if updates.edits.rows() > 0 {
            self.update(&mut client, design, updates.edits)?;
        }
        if updates.moves.rows() > 0 {
            self.move_keys(&mut client, design, updates.moves)?;
        }
        drop(client);
        few.map_or(Ok(()), |few| self.append(design, Package::Edits(few.batches)))
    }

    fn append(&mut self, design: &Design, rows: Package) -> Result<()> {
        let Package::Edits(batches) = rows else { return Err(foreign_package()) };
        let client = &mut *lock(&self.database.client);
        let staged = self.stage_edits(client, design, batches.into_iter().map(Ok), false)?;
        // A column that is not written gets its default.
        staged.masks.iter().try_for_each(|(mask, &count)| {
            let columns = mask.match_indices('1').map(|(used, _)| used);
            let names = Some(list(columns.clone().map(|used| design.quoted(used))))
                .filter(|names| !names.is_empty());
            let insert = format!(
                "INSERT INTO {} {} SELECT {} FROM {STAGING} s WHERE s.mask = '{mask}'",
                self.name.quoted(),
                names.map(|names| format!("({names})")).unwrap_or_default(),
                list(columns.map(|used| format!("v{used}")))
            );
            self.apply(client, &insert, 0..staged.rows, count)
        })
    }

    fn finish(&mut self, _: &Design, _: &Counts, stamp: Option<String>) -> Result<()> {
        Postponed::retry(&self.postponed, |(statement, table)| {
            let client = &mut *lock(&self.database.client);
            match attempt(client, |client| Ok(client.execute(&statement, &[])?))? {
                Ok(count) => self.check_count(&statement, count, 1),
                Err(reason) => self.postpone(client, statement, table, reason),
            }
        })?;
        if stamp == self.last_stamp {
            Ok(())
        } else {
            self.database.note(&self.name, None, stamp.as_deref())
        }
    }
}

/// The position of the row at `(page,item)` of a partition.
fn position(partitions: &mut Vec<String>, partition: &str, place: &str) -> Option<u64> {
    let number = partitions.iter().rposition(|known| known == partition).unwrap_or_else(|| {
        partitions.push(partition.into());
        partitions.len() - 1
    });
    let (page, item) = place.trim_matches(['(', ')']).split_once(',')?;
    Some(
        u64::from(u16::try_from(number).ok()?) << PLACE_BITS
            | page.parse::<u64>().ok()? << 16
            | item.parse::<u64>().ok()?,
    )
}
