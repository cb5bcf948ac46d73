//! Every target against the model, under every combination of options.
//!
//! Each target takes its own share of the combinations, and with `SIFTLOAD_TEST_ALL=1` all of them.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::buffer::BooleanBuffer;
use fastrand::Rng;
use siftload_core::Limit;
use siftload_loader::{
    Address, Counts, DeleteMissing, Ignore, InputRows, LoadError, LoadOptions, Mode, ParentRows,
    Session, SessionOptions,
};

use crate::cells;
use crate::memory_target::MemoryTable;
use crate::model::{Input, Row, Table};
use crate::{batch, in_bucket, read, server};

/// Each with the values that it may have. An empty one is a null.
const COLUMNS: [(&str, &[&str]); 9] = [
    ("k:integer", &["1", "1", "2", "2", "3", "3", "4", "5", ""]),
    ("j", &["p", "p", "q", "q", "r", "r", "0", ""]),
    ("a", &["x", "y", "0", ""]),
    ("b:integer", &["7", "0", ""]),
    ("t:integer", &["0", "1", "1", "2", "2", "3", "3", ""]),
    ("s", &["m", "m", "m", "n", "n", "0", ""]),
    ("was:integer", &["1", "2", "3", "4", "", ""]),
    ("op", &["I", "I", "I", "U", "U", "U", "D", "D", "?"]),
    ("x", &["u", "v", ""]),
];

fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.into()).collect()
}

fn combinations() -> Vec<LoadOptions> {
    type Choose = fn(&mut LoadOptions, usize);
    let choices: [(usize, Choose); 9] = [
        (4, |load, choice| load.mode = Mode::NAMED[choice].1),
        (3, |load, choice| load.key = names(&["k", "j"][..choice])),
        (5, |load, choice| {
            load.input_key = names(if matches!(choice, 1 | 2) { &["j"] } else { &[] });
            load.old_key =
                names(&["was", "j"][..if choice > 2 { load.key.len().max(1) } else { 0 }]);
            load.update_key_columns = choice == 2 || choice == 4;
        }),
        (2, |load, choice| load.operation = (choice == 1).then(|| "op".into())),
        (2, |load, choice| load.order_by = (choice == 1).then(|| "t".into())),
        (2, |load, choice| load.reject_duplicates = choice == 1),
        (4, |load, choice| {
            load.delete_first = choice == 1;
            let scope = names(&["s"][..choice % 2]);
            load.delete_missing =
                (choice > 1).then_some(DeleteMissing { scope, max: Limit::Percent(100.0) });
        }),
        (2, |load, choice| load.replace_by = names(&["s"][..choice])),
        (5, |load, choice| {
            load.ignore =
                Ignore { nulls: choice % 2 == 1, value: (choice > 1).then(|| "0".into()) };
            let other_way = Ignore { nulls: true, value: Some("x".into()) };
            load.columns.extend((choice == 4).then(|| ("a".into(), other_way)));
        }),
    ];
    let mut all = vec![LoadOptions::new(Address::Delta("".into()), Mode::Replace)];
    for (count, choose) in choices {
        let chosen = |load: &LoadOptions, choice| {
            let mut options = load.clone();
            choose(&mut options, choice);
            options
        };
        all = all
            .iter()
            .flat_map(|load| (0..count).map(move |choice| chosen(load, choice)))
            .collect();
    }
    all.retain(|load| {
        let needs_key = load.mode == Mode::History
            || load.ignore != Ignore::default()
            || load.order_by.is_some()
            || !(load.input_key.is_empty() && load.old_key.is_empty());
        load.conflicts().is_empty() && !(load.key.is_empty() && needs_key)
    });
    Rng::with_seed(1).shuffle(&mut all);
    all
}

/// The input of one run, and the headers of its columns.
fn input(options: &LoadOptions, has_extra: bool, rng: &mut Rng) -> (Vec<&'static str>, Vec<Input>) {
    let name = |header: &str| header.split(':').next().unwrap().to_owned();
    let columns = COLUMNS.iter().filter(|(header, _)| match name(header).as_str() {
        "was" => !options.old_key.is_empty(),
        "op" => options.operation.is_some(),
        "x" => has_extra,
        _ => true,
    });
    // With fewer values, whole rows repeat.
    let few = if options.key.is_empty() || rng.u8(..4) == 0 { 2 } else { usize::MAX };
    let (mut input, mut parent) = (Vec::new(), None);
    for _ in 0..rng.usize(..12) {
        while !options.replace_by.is_empty() && (parent.is_none() || rng.u8(..3) == 0) {
            input.push(Input::Parent(
                parent.insert(["m", "n", "0"][rng.usize(..3)].to_owned()).clone(),
            ));
        }
        let cells = columns.clone().map(|(header, values)| {
            let count = if header.starts_with(['k', 'o', 'w']) {
                values.len()
            } else {
                values.len().min(few)
            };
            (name(header), values[values.len() - 1 - rng.usize(..count)].to_owned())
        });
        let mut row: Row = cells.filter(|(_, cell)| !cell.is_empty()).collect();
        if few == 2 && !options.key.is_empty() {
            row.extend(
                [("j", "p"), ("t", "1"), ("s", "m")].map(|(name, cell)| (name.into(), cell.into())),
            );
        }
        row.extend(parent.clone().map(|parent| ("s".into(), parent)));
        input.push(Input::Row(row));
    }
    (columns.map(|(header, _)| *header).collect(), input)
}

/// Some of the input, whose records are its numbers.
fn rows(headers: &[&str], input: &[Input], has_parents: bool) -> InputRows {
    let (mut lines, mut records) = (vec![headers.join("|")], Vec::new());
    let (mut keys, mut starts, mut parent_records) = (Vec::new(), Vec::new(), Vec::new());
    for (number, input) in input.iter().enumerate() {
        match input {
            Input::Parent(key) => {
                keys.push(key.as_str());
                starts.push(records.len());
                parent_records.push(number);
            }
            Input::Row(row) => {
                let cells = headers.iter().map(|header| {
                    row.get(header.split(':').next().unwrap()).cloned().unwrap_or_default()
                });
                lines.push(cells.collect::<Vec<_>>().join("|"));
                records.push(number);
            }
        }
    }
    let parents = has_parents.then(|| ParentRows {
        live: BooleanBuffer::new_set(keys.len()),
        keys: vec![Arc::new(StringArray::from(keys)) as ArrayRef],
        starts,
        records: parent_records,
        absences: None,
    });
    InputRows { records: Some(records), parents, ..batch(&lines.join("\n")).into() }
}

/// Returns the numbers of the refused rows and the counts, unless the input is a late snapshot.
fn run(
    options: &LoadOptions,
    headers: &[&str],
    input: &[Input],
    session: SessionOptions,
    rng: &mut Rng,
) -> Option<(Vec<usize>, Counts)> {
    let has_parents = !options.replace_by.is_empty();
    let session = Session::begin(&[], &options.addresses().collect::<Vec<_>>(), session).unwrap();
    let mut load =
        session.load(options.clone(), rows(headers, &[], false).batch.schema().into()).unwrap();
    let (mut refused, mut first) = (Vec::new(), 0);
    for some in
        input.chunk_by(|_, next| (has_parents && matches!(next, Input::Row(_))) || rng.u8(..4) > 0)
    {
        refused.extend(load.push(&rows(headers, some, has_parents), first).unwrap());
        first += some.len() as u64;
    }
    let resolved = match load.resolve() {
        Err(LoadError::Guard { code: "late-snapshot", .. }) => return None,
        other => other.unwrap(),
    };
    refused.extend(resolved.refusals().map(Result::unwrap));
    let counts = resolved.stage(None).unwrap().counts;
    session.commit().unwrap();
    let mut refused: Vec<_> = refused.into_iter().map(|error| error.row).collect();
    refused.sort_unstable();
    Some((refused, counts))
}

fn named(names: &[String], cells: &[Option<String>]) -> Row {
    names.iter().zip(cells).filter_map(|(name, cell)| Some((name.clone(), cell.clone()?))).collect()
}

/// Applies a file of changes to a copy of its table, a row at a time and by key.
fn follow(copy: &mut Vec<Row>, changes: &Address, options: &LoadOptions, context: &str) {
    let key = if options.key.is_empty() { &options.input_key } else { &options.key };
    let key: Vec<&str> = key.iter().map(String::as_str).chain(["valid_from"]).collect();
    let mut listed = Vec::new();
    siftload_loader::read(changes, &mut |batch| {
        listed.extend((0..batch.num_rows()).map(|row| cells([batch.slice(row, 1)])));
        std::ops::ControlFlow::Continue(())
    })
    .unwrap();
    for (names, rows) in listed {
        let row = named(&names[1..], &rows[0][1..]);
        let has_key = |other: &Row| key.iter().all(|&name| other.get(name) == row.get(name));
        match (rows[0][0].as_deref(), copy.iter().position(has_key)) {
            (Some("insert"), taken) if taken.is_none() || key.len() == 1 => copy.push(row),
            (Some("update"), Some(place)) if copy[place] != row => copy[place] = row,
            (Some("delete"), _)
                if let Some(place) = copy.iter().position(|other| *other == row) =>
            {
                drop(copy.remove(place))
            }
            other => panic!("{other:?} {row:?} does not fit {copy:?}: {context}"),
        }
    }
    copy.sort();
}

fn check(options: &LoadOptions, seed: u64, folder: &Path) {
    let (rng, mut model) = (&mut Rng::with_seed(seed), Table::default());
    let (custom, mut follower) = (Arc::new(MemoryTable::default()), Vec::new());
    let listing = options.clone().changes_to(Address::Parquet(folder.join("changes.parquet")));
    let options =
        if !seed.is_multiple_of(3) && listing.conflicts().is_empty() { &listing } else { options };
    for round in 0..3 {
        let has_extra =
            round == 0 || options.mode == Mode::Replace || options.key.is_empty() || rng.bool();
        let (headers, input) = input(options, has_extra, rng);
        let stored = headers.iter().map(|header| header.split(':').next().unwrap().to_owned());
        let stored: Vec<String> = stored.filter(|name| name != "was" && name != "op").collect();
        let current = |rows: Vec<Row>| {
            rows.iter()
                .filter(|row| row.get("is_current").is_none_or(|text| text == "true"))
                .count() as u64
        };
        let before = if options.clears() {
            model.rows(options).len() as u64
        } else {
            current(model.rows(options))
        };
        let expected_refusals = model.load(options, &stored, &input);

        let session = SessionOptions {
            folder: folder.into(),
            memory: [0, 4000, 4000, 1 << 30, 1 << 30, 1 << 30][rng.usize(..6)],
            ..Default::default()
        }
        .target("custom", custom.clone());
        let context = format!(
            "seed {seed}, round {round}, memory {}, {options:?}\n{:?}",
            session.memory,
            rows(&headers, &input, true)
        );
        let dry = (round == 2).then(|| {
            run(
                options,
                &headers,
                &input,
                SessionOptions { dry_run: true, memory: 1 << 30, ..session.clone() },
                rng,
            )
        });
        let outcome = run(options, &headers, &input, session, rng);
        assert_eq!(
            outcome.as_ref().map(|outcome| &outcome.0),
            expected_refusals.as_ref(),
            "{context}"
        );
        assert!(dry.is_none_or(|dry| dry == outcome), "{context}");
        let Some((refused, counts)) = outcome else { continue };

        let (names, rows) = match options.to {
            Address::Custom(_) => cells(custom.rows()),
            _ => read(&options.to),
        };
        if let Some(changes) = &options.changes_to {
            follow(&mut follower, changes, options, &context);
            let mut stored: Vec<Row> = rows.iter().map(|cells| named(&names, cells)).collect();
            stored.sort();
            assert_eq!(follower, stored, "{context}");
        }
        let row = |cells: Vec<Option<String>>| -> Row {
            let cells = names.iter().zip(cells).filter(|(name, _)| !name.starts_with("valid_"));
            cells.filter_map(|(name, cell)| Some((name.clone(), cell?))).collect()
        };
        let (mut actual, mut expected) =
            (rows.into_iter().map(row).collect::<Vec<_>>(), model.rows(options));
        actual.sort();
        expected.sort();
        assert_eq!(actual, expected, "{context}");

        let Counts {
            rows,
            inserted,
            updated,
            unchanged,
            deleted,
            removed,
            duplicates,
            rejected,
            ..
        } = counts;
        assert_eq!(
            rows,
            inserted + updated + unchanged + deleted - removed + duplicates + rejected,
            "{counts:?} {context}"
        );
        assert_eq!(rejected, refused.len() as u64, "{context}");
        // In a history, a row that came and went within the run counts as inserted.
        let (counted, after) = (before + inserted - deleted, current(expected));
        assert!(
            counted == after || (options.mode == Mode::History && counted > after),
            "{counts:?} {context}"
        );
    }
}

/// Checks the combinations whose numbers, divided by 16, leave one of these remainders.
fn check_share(
    remainders: std::ops::Range<usize>,
    address: impl Fn(usize, &Path) -> Address + Sync,
) {
    check_adapted(remainders, |number, folder, options| LoadOptions {
        to: address(number, folder),
        ..options
    });
}

fn check_adapted(
    remainders: std::ops::Range<usize>,
    adapt: impl Fn(usize, &Path, LoadOptions) -> LoadOptions + Sync,
) {
    let (all, wants_all) = (combinations(), std::env::var_os("SIFTLOAD_TEST_ALL").is_some());
    assert!(all.len() > 3000);
    let own: Vec<_> = all
        .into_iter()
        .enumerate()
        .filter(|(number, _)| wants_all || remainders.contains(&(number % 16)))
        .collect();
    // Threads of their own, since a load blocks while it waits for a database.
    std::thread::scope(|scope| {
        for own in own.chunks(own.len().div_ceil(3)) {
            scope.spawn(|| {
                for (number, options) in own.iter() {
                    let folder = tempfile::tempdir().unwrap();
                    check(
                        &adapt(*number, folder.path(), options.clone()),
                        *number as u64,
                        folder.path(),
                    );
                }
            });
        }
    });
}

#[test]
fn a_parquet_file_follows_the_model() {
    check_share(0..9, |_, folder| Address::parse("t.parquet", folder).unwrap());
}

#[test]
fn a_sqlite_table_follows_the_model() {
    check_share(9..15, |_, folder| Address::parse("db.sqlite#t", folder).unwrap());
}

#[test]
fn a_delta_table_follows_the_model() {
    check_share(15..16, |_, folder| Address::parse("t", folder).unwrap());
}

/// Partitions by columns within the key and outside it, with and without deletion vectors.
fn laid_out(number: usize, folder: &Path, options: LoadOptions) -> LoadOptions {
    let columns: [&[&str]; 5] = [&[], &["k"], &["j", "k"], &["s"], &["b", "a"]];
    let (columns, has_vectors) = (
        columns[number / 16 % 5],
        (number / 16).is_multiple_of(5) || (number / 80).is_multiple_of(2),
    );
    LoadOptions { to: Address::parse("t", folder).unwrap(), ..options }
        .partition_by(columns.iter().copied())
        .deletion_vectors(has_vectors)
}

#[test]
fn a_delta_table_with_partitions_or_deletion_vectors_follows_the_model() {
    check_adapted(13..15, laid_out);
}

#[test]
#[ignore = "needs a bucket"]
fn tables_in_a_bucket_follow_the_model() {
    check_share(0..1, |_, folder| Address::parse("t.parquet", &in_bucket(folder)).unwrap());
    check_adapted(1..2, |number, folder, options| laid_out(number, &in_bucket(folder), options));
}

#[test]
fn the_example_of_a_custom_target_follows_the_model() {
    check_share(3..7, |_, _| Address::Custom("custom".into()));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_postgres_table_follows_the_model() {
    let schema = crate::postgres::Schema::new("model");
    check_share(0..2, |number, folder| {
        Address::parse(&format!("{}#{}.t{number}", server(), schema.name), folder).unwrap()
    });
}
