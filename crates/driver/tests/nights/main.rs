//! The law of later nights, for every kind of table: however deliveries are grouped into runs,
//! the tables are those of a model that takes one at a time. Running again changes nothing, and
//! nor does a reload. One seed in five runs on a cluster.
//!
//! `SIFTLOAD_TEST_ALL=1` tries twenty times as many seeds.

mod files;
mod model;
#[path = "../cluster/threads.rs"]
mod threads;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::{ControlFlow, Range};
use std::path::Path;

use fastrand::Rng;
use siftload::{Failure, Pipeline, Settings};
use siftload_loader::{Address, ValueFormatter};

use crate::model::{Cells, Delivery, Mode, Model, Record, Rules};

fn rules(rng: &mut Rng) -> Rules {
    let mode =
        [Mode::Upsert, Mode::Upsert, Mode::History, Mode::History, Mode::Replace][rng.usize(..5)];
    let (corrects, is_dated) = (mode != Mode::Replace, rng.u8(..3) > 0);
    let (deletes_missing, has_changes) = (corrects && rng.u8(..4) > 0, rng.u8(..4) > 0);
    Rules {
        mode,
        is_dated,
        deletes_missing,
        has_scope: deletes_missing && rng.bool(),
        has_order: corrects && rng.bool(),
        has_valid_from: corrects && is_dated && rng.bool(),
        rejects_duplicates: !corrects || rng.u8(..4) == 0,
        has_changes,
        parts: [None, Some(Mode::Upsert), Some(Mode::History)][rng.usize(..3)].filter(|_| corrects),
    }
}

fn pipeline(rules: Rules, [products, parts]: &[String; 2]) -> String {
    let when = |is_set: bool, text: &'static str| if is_set { text } else { "" };
    let delivery =
        if rules.is_dated { r#"as-of="%Y-%m-%d" as-of-into="day""# } else { r#"delivery="file""# };
    let source = |name: &str, more: &str| {
        format!(
            r#"<source from="{name}-*.csv" {delivery} {more} file-into="file"><field name="time" type="integer"/></source>"#
        )
    };
    let history = |mode| match mode {
        Mode::History if rules.has_valid_from => r#"mode="history" valid-from="day""#,
        _ => r#"mode="history""#,
    };
    let load = [
        match rules.mode {
            Mode::Upsert => r#"mode="auto-correct" operation="op" run-into="run""#,
            Mode::History => history(rules.mode),
            Mode::Replace => r#"mode="replace" allow-empty="true""#,
        },
        when(rules.mode == Mode::History, r#"operation="op" untracked="time""#),
        when(rules.deletes_missing, r#"delete-missing="true" max-deleted="100%""#),
        when(rules.has_scope, r#"scope="supplier""#),
        when(rules.has_order, r#"order-by="time""#),
        when(rules.rejects_duplicates, r#"duplicates="reject""#),
    ];
    let details = match rules.parts {
        None => r#"<drop fields="items"/>"#.into(),
        Some(mode) => format!(
            r#"<load detail="items" with="sku{}" position="line" replace-by="sku" to="{parts}" {}/>"#,
            when(rules.is_dated, ",day"),
            if mode == Mode::History {
                format!(r#"key="sku,line" {}"#, history(mode))
            } else {
                r#"mode="append""#.into()
            }
        ),
    };
    format!(
        r#"<pipeline skip-loaded="true"><rejects to="rejects.csv"/>{}{}
        <split field="parts" by=";"/><explode field="parts" to-detail="items"/>
        {details}<load to="{products}" key="sku" add-columns="true" {}/></pipeline>"#,
        source("all", ""),
        if rules.has_changes { source("changes", r#"complete="false""#) } else { String::new() },
        load.join(" ")
    )
}

/// Where files come late, every one has all columns, and times and suppliers follow the days and
/// the keys. What a late file would have led to otherwise, the table cannot know.
fn deliveries(rules: Rules, some_are_late: bool, rng: &mut Rng) -> Vec<Delivery> {
    let (mut all, mut day) = (Vec::<Delivery>::new(), 0);
    for number in 0..rng.usize(3..9) {
        let is_complete = number == 0 || !rules.has_changes || (number > 1 && rng.u8(..3) == 0);
        // Changes may follow a snapshot of the same day.
        day += u32::from(is_complete || !all[number - 1].is_complete || rng.bool());
        let mut keys: Vec<usize> = (0..5).filter(|_| rng.u8(..4) > 0).collect();
        if !is_complete {
            keys = (0..rng.usize(1..6)).map(|_| rng.usize(..5)).collect();
        } else if rules.has_scope && rng.bool() {
            let supplier = rng.usize(..2);
            keys.retain(|key| key % 2 == supplier);
        }
        let mut record = |key: usize| {
            let mut pick = |values: &[&str]| {
                values.get(rng.usize(..values.len() + 1)).map(|&value| value.to_owned())
            };
            Record {
                price: pick(&["1", "1", "1", "2"]),
                title: pick(&["Saw", "Saw", "Axe"]),
                parts: (0..3).filter_map(|_| pick(&["x", "y"])).collect(),
                is_deletion: !is_complete && rules.mode != Mode::Replace && rng.u8(..4) == 0,
                sku: format!("K{key}"),
                supplier: ["m", "n"][(key + usize::from(!some_are_late && rng.u8(..8) == 0)) % 2]
                    .into(),
                time: if some_are_late { day } else { day + rng.u32(..4) },
            }
        };
        let records = keys.into_iter().map(&mut record).collect();
        all.push(Delivery {
            day,
            is_complete,
            has_title: some_are_late || rng.u8(..3) > 0,
            records,
        });
    }
    for _ in 0..if some_are_late { 3 } else { 0 } {
        let late = all.remove(rng.usize(..all.len()));
        all.insert(rng.usize(..=all.len()), late);
    }
    all
}

/// A dated snapshot may come in two parts, and any dated file a second time under another name.
fn deliver(folder: &Path, rules: Rules, delivery: &Delivery, rng: &mut Rng) {
    let title = |text: &str| if delivery.has_title { format!(",{text}") } else { String::new() };
    let line = |record: &Record| {
        let (op, price) =
            (if record.is_deletion { "D" } else { "U" }, record.price.clone().unwrap_or_default());
        let title = title(record.title.as_deref().unwrap_or_default());
        format!(
            "{op},{},{},{},{price},{}{title}\n",
            record.sku,
            record.supplier,
            record.time,
            record.parts.join(";")
        )
    };
    let cut = if rules.is_dated && delivery.is_complete {
        rng.usize(..=delivery.records.len())
    } else {
        0
    };
    let parts = [&delivery.records[..cut], &delivery.records[cut..]];
    for (number, records) in
        parts.into_iter().enumerate().filter(|(number, own)| *number == 1 || !own.is_empty())
    {
        let kind = if delivery.is_complete { "all" } else { "changes" };
        let name = format!("{kind}-2026-03-{:02}-{number}", delivery.day);
        let text = format!(
            "op,sku,supplier,time,price,parts{}\n{}",
            title("title"),
            records.iter().map(line).collect::<String>()
        );
        fs::write(folder.join(format!("{name}.csv")), &text).unwrap();
        if rules.is_dated && rng.u8(..6) == 0 {
            fs::write(folder.join(format!("{name}_again.csv")), &text).unwrap();
        }
    }
}

/// Every cell of a table, which may not exist.
fn read(to: &str, folder: &Path) -> Vec<BTreeMap<String, String>> {
    let mut rows = Vec::new();
    let _ = siftload_loader::read(&Address::parse(to, folder).unwrap(), &mut |batch| {
        let (columns, schema) = (ValueFormatter::of_all(batch.columns()).unwrap(), batch.schema());
        rows.extend((0..batch.num_rows()).map(|row| {
            let cell = |column: &ValueFormatter| {
                column.get(row, &mut String::new()).unwrap().map(String::from)
            };
            let cells = schema.fields().iter().zip(&columns);
            cells
                .filter_map(|(field, column)| Some((field.name().clone(), cell(column)?)))
                .collect()
        }));
        ControlFlow::Continue(())
    });
    rows.sort();
    rows
}

/// The cells that the model knows of.
fn known(rows: &[BTreeMap<String, String>], has_dates: bool, only_current: bool) -> Vec<Cells> {
    let names = [
        "sku",
        "supplier",
        "price",
        "title",
        "line",
        "parts",
        "is_current",
        "valid_from",
        "valid_to",
    ];
    let names = &names[..if has_dates && !only_current { 9 } else { 7 }];
    let cells = |row: &BTreeMap<String, String>| -> Cells {
        names
            .iter()
            .filter_map(|&name| Some((name, row.get(name)?.chars().take(10).collect())))
            .collect()
    };
    let is_shown =
        |row: &Cells| !only_current || row.get("is_current").is_none_or(|text| text == "true");
    let mut all: Vec<Cells> = rows.iter().map(cells).filter(is_shown).collect();
    all.sort();
    all
}

/// The deliveries in the order of their dates, each without the scopes in which it came after a
/// later snapshot. `runs` has the number of the run that brought each.
fn expected(rules: Rules, all: &[Delivery], runs: &[usize]) -> Option<Model> {
    let (mut model, mut order) = (Model::new(rules), (0..runs.len()).collect::<Vec<_>>());
    order.sort_by_key(|&own| (all[own].day, !all[own].is_complete));
    for own in order {
        let is_later = |&other: &usize| {
            rules.is_snapshot(&all[other])
                && all[other].day > all[own].day
                && runs[other] < runs[own]
        };
        let late: BTreeSet<String> =
            (0..runs.len()).filter(is_later).flat_map(|other| rules.scopes(&all[other])).collect();
        model.apply(&all[own], &(&rules.scopes(&all[own]) - &late)).ok()?;
    }
    Some(model)
}

fn check(seed: u64, tables: [String; 2]) {
    let (rng, folder) = (&mut Rng::with_seed(seed), tempfile::tempdir().unwrap());
    let (rules, folder) = (rules(rng), folder.path());
    let some_are_late = rules.is_dated && rng.bool();
    let (all, xml) = (deliveries(rules, some_are_late, rng), pipeline(rules, &tables));
    fs::write(folder.join("p.xml"), &xml).unwrap();
    let (mut runs, mut stored) = (Vec::new(), Default::default());
    while runs.len() < all.len() {
        let (first, run) = (runs.len(), runs.last().map_or(0, |last| last + 1));
        // A glob must find a file, and undated ones go in the order of their sources.
        let must_go_on = |next: usize| {
            let has = |is_complete| {
                all[..next].iter().any(|delivery| delivery.is_complete == is_complete)
            };
            next == first || !has(true) || (rules.has_changes && !has(false))
        };
        let is_in_order =
            |next: usize| rules.is_dated || !all[next].is_complete || all[next - 1].is_complete;
        while runs.len() < all.len()
            && (must_go_on(runs.len()) || (is_in_order(runs.len()) && rng.bool()))
        {
            deliver(folder, rules, &all[runs.len()], rng);
            runs.push(run);
        }
        let context = format!(
            "seed {seed}, runs {runs:?}\n{xml}\n{}",
            all.iter().map(|delivery| format!("{delivery:?}\n")).collect::<String>()
        );
        let mut run = |reload| {
            let (batch_rows, memory) =
                ([1, 3, 4096][rng.usize(..3)], [0, 4000, 1 << 30, 1 << 30][rng.usize(..4)]);
            let cluster = threads::cluster(seed, 100).filter(|_| seed % 5 == 4);
            let settings =
                Settings { reload, batch_rows, memory, cluster, threads: 2, ..Settings::default() };
            let outcome = Pipeline::open(&folder.join("p.xml"), settings).and_then(Pipeline::run);
            for counts in
                outcome.iter().flat_map(|summary| &summary.loads).map(|load| load.report.counts)
            {
                let shares = counts.inserted
                    + counts.updated
                    + counts.unchanged
                    + counts.duplicates
                    + counts.rejected;
                assert_eq!(
                    counts.rows,
                    shares + counts.deleted - counts.removed,
                    "{counts:?} {context}"
                );
            }
            (
                outcome.map_err(|error| Failure::from(&error)),
                tables.each_ref().map(|to| read(to, folder)),
            )
        };
        let (outcome, now) = run(false);
        let Some(model) = expected(rules, &all, &runs) else {
            assert_eq!(
                outcome.err().map(|failure| failure.code),
                Some("late-snapshot"),
                "{context}"
            );
            return assert_eq!(now, stored, "{context}");
        };
        assert_eq!(outcome.err(), None, "{context}");
        let actual = now.each_ref().map(|rows| known(rows, rules.has_valid_from, some_are_late));
        assert_eq!(actual, model.tables(some_are_late), "{context}");
        stored = now;

        let list = || fs::read(folder.join("state/loaded-files.jsonl")).unwrap();
        let before = list();
        for reload in [false, true] {
            let (outcome, now) = run(reload);
            assert_eq!(
                outcome.map(|summary| summary.read > 0 && !reload),
                Ok(false),
                "reload {reload}, {context}"
            );
            assert_eq!(now, stored, "reload {reload}, {context}");
            assert_eq!(list(), before, "reload {reload}, {context}");
        }
    }
}

fn check_seeds(seeds: Range<u64>, tables: impl Fn(u64) -> [String; 2]) {
    let rounds = if std::env::var_os("SIFTLOAD_TEST_ALL").is_some() { 20 } else { 1 };
    let all = (0..rounds).flat_map(|round| seeds.clone().map(move |seed| seed + 1000 * round));
    all.for_each(|seed| check(seed, tables(seed)));
}

#[test]
fn parquet_files_keep_the_law() {
    check_seeds(0..150, |_| ["products.parquet", "parts.parquet"].map(Into::into));
}

#[test]
fn sqlite_tables_keep_the_law() {
    check_seeds(200..280, |_| ["db.sqlite#products", "db.sqlite#parts"].map(Into::into));
}

#[test]
fn delta_tables_keep_the_law() {
    check_seeds(400..425, |_| ["products", "parts"].map(Into::into));
}

#[test]
#[ignore = "needs a bucket"]
fn tables_in_a_bucket_keep_the_law() {
    let (bucket, run) = (std::env::var("SIFTLOAD_TEST_BUCKET").unwrap(), std::process::id());
    check_seeds(800..815, |seed| {
        ["products", "parts.parquet"].map(|name| format!("{bucket}/law-{run}-{seed}/{name}"))
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_tables_keep_the_law() {
    let server =
        std::env::var("SIFTLOAD_TEST_POSTGRES").expect("SIFTLOAD_TEST_POSTGRES names the server");
    let run = std::process::id();
    check_seeds(600..625, |seed| {
        ["products", "parts"].map(|name| format!("{server}#{name}_{run}_{seed}"))
    });
}
