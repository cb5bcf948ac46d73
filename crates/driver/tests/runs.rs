//! Whole runs, held equal to a model that takes one record at a time.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use arrow::util::display::array_value_to_string;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use siftload::{Disk, Error, Fault, Pipeline, Settings, Summary};
use siftload_commit::place;
use siftload_loader::Address;

fn run(folder: &Path, settings: Settings) -> Result<Summary, Error> {
    Pipeline::open(&folder.join("p.xml"), settings)?.run()
}

fn integers(table: &Path, column: &str) -> Vec<Option<i64>> {
    let batches = ParquetRecordBatchReaderBuilder::try_new(File::open(table).unwrap())
        .unwrap()
        .build()
        .unwrap();
    let own =
        |batch: RecordBatch| batch[column].as_primitive::<Int64Type>().iter().collect::<Vec<_>>();
    batches.map(Result::unwrap).flat_map(own).collect()
}

/// Between its matches it filters, either without their ids or by them, which needs a serial gate.
#[test]
fn ids_follow_the_records_for_every_thread_count_and_batch_size() {
    let mut rng = fastrand::Rng::with_seed(1);
    let rows: Vec<[usize; 4]> =
        (0..3000).map(|row| [(); 4].map(|()| rng.usize(..row / 4 + 2))).collect();
    let line = |[a, b, c, n]: &[usize; 4]| {
        format!("p{a},\"P{b}\",p{c},{}\n", if n % 50 == 7 { "bad".into() } else { n.to_string() })
    };
    let feed = "a,b,c,n\n".to_owned() + &rows.iter().map(line).collect::<String>();
    for by_id in [false, true] {
        let (mut ids, mut expected) = (HashMap::new(), Vec::new());
        for &[a, b, c, n] in rows.iter().filter(|row| row[3] % 50 != 7) {
            let mut generate = |place: usize| {
                let next = ids.len() as i64 + 1;
                *ids.entry(place).or_insert(next)
            };
            let a = generate(a);
            if (if by_id { a } else { n as i64 }) % 3 != 0 {
                let b = generate(b);
                expected.push([Some(a), Some(b), ids.get(&c).copied()]);
            }
        }
        for (threads, batch_rows) in [(1, 4096), (2, 1), (4, 7), (3, 300)] {
            let folder = tempfile::tempdir().unwrap();
            let pipeline = format!(
                r#"<pipeline><dimension name="Place" first-id="1"/><rejects to="rejects.parquet"/>
                <source from="in.csv"><field name="n" type="integer"/></source>
                <match field="a" dimension="Place" unmatched="generate"/>
                <filter where="{} % 3 != 0"/>
                <match field="b" dimension="Place" unmatched="generate"/>
                <match field="c" dimension="Place"/>
                <load to="out.parquet" mode="replace"/></pipeline>"#,
                if by_id { "a_id" } else { "n" }
            );
            fs::write(folder.path().join("p.xml"), pipeline)
                .and(fs::write(folder.path().join("in.csv"), &feed))
                .unwrap();
            let summary =
                run(folder.path(), Settings { threads, batch_rows, ..Settings::default() })
                    .unwrap();
            for (place, column) in ["a_id", "b_id", "c_id"].into_iter().enumerate() {
                assert_eq!(
                    integers(&folder.path().join("out.parquet"), column),
                    expected.iter().map(|row| row[place]).collect::<Vec<_>>()
                );
            }
            let bad_lines =
                (2..).zip(&rows).filter(|(_, row)| row[3] % 50 == 7).map(|(line, _)| Some(line));
            assert_eq!(
                integers(&folder.path().join("rejects.parquet"), "line"),
                bad_lines.collect::<Vec<_>>()
            );
            assert_eq!(
                (summary.read, summary.kept, summary.dimensions[0].new_values),
                (3000, expected.len() as u64, ids.len())
            );
        }
    }
}

#[test]
fn rows_keep_their_order_across_row_groups() {
    let folder = tempfile::tempdir().unwrap();
    let pipeline = r#"<pipeline><source from="in.csv"><field name="n" type="integer"/></source><load to="out.parquet" mode="replace"/></pipeline>"#;
    fs::write(folder.path().join("p.xml"), pipeline).unwrap();
    fs::write(
        folder.path().join("in.csv"),
        "n\n".to_owned() + &(0..600_000).map(|n| format!("{n}\n")).collect::<String>(),
    )
    .unwrap();
    run(folder.path(), Settings { threads: 4, ..Settings::default() }).unwrap();
    assert!(
        integers(&folder.path().join("out.parquet"), "n").into_iter().eq((0..600_000).map(Some))
    );
}

/// The values of a column of any table, in order.
fn cells(folder: &Path, table: &str, column: &str) -> Vec<String> {
    let mut cells = Vec::new();
    siftload_loader::read(&Address::parse(table, folder).unwrap(), &mut |batch| {
        cells.extend(
            (0..batch.num_rows()).map(|row| array_value_to_string(&batch[column], row).unwrap()),
        );
        ControlFlow::Continue(())
    })
    .unwrap();
    cells.sort();
    cells
}

/// Fails each operation of a run in turn, and as in a crash all that follow it.
fn fail_at_every_point(tables: &[&str]) {
    fail_at_every_point_with("state", tables);
}

/// `{own}` in an address stands for a name that no other run has.
fn fail_at_every_point_with(state: &str, tables: &[&str]) {
    for crashes in [false, true] {
        let (folder, mut outcomes, mut expected) =
            (tempfile::tempdir().unwrap(), Vec::new(), vec!["1".to_owned()]);
        let folder = folder.path();
        let own = |place: &str| {
            place.replace("{own}", &format!("t{}", folder.file_name().unwrap().display()))
        };
        let (state, tables) =
            (own(state), tables.iter().map(|table| own(table)).collect::<Vec<_>>());
        let loads = tables.iter().map(|to| format!(r#"<load to="{to}" mode="${{mode}}"/>"#));
        let pipeline = format!(
            r#"<pipeline state="{state}"><param name="mode" default="append"/><dimension name="Brand" first-id="1"/><source from="in.csv"/>
            <match field="brand" dimension="Brand" unmatched="generate"/>{}</pipeline>"#,
            loads.collect::<String>()
        );
        let state = place::join(folder, &state);
        let run_on = |brand: &str, disk: Disk| {
            fs::write(folder.join("in.csv"), format!("brand\n{brand}\n")).unwrap();
            let params: Vec<_> =
                (brand == "Old").then(|| ("mode".into(), "replace".into())).into_iter().collect();
            run(folder, Settings { disk, params, new_ids: true, threads: 1, ..Settings::default() })
        };
        fs::write(folder.join("p.xml"), &pipeline).unwrap();
        run_on("Old", Disk::default()).unwrap();
        for at in 0.. {
            let (count, brand) = (Arc::new(AtomicUsize::new(0)), format!("New {at}."));
            let counter = count.clone();
            let full = Disk::observed(move |_, _| match counter.fetch_add(1, Ordering::SeqCst) {
                number if number == at || (crashes && number > at) => {
                    Err(io::ErrorKind::StorageFull.into())
                }
                _ => Ok(()),
            });
            let error = run_on(&brand, full).err();
            assert!(
                error.as_ref().is_none_or(|error| error.fault() == Fault::Environment),
                "{error:?}"
            );
            let is_committed = error.is_none_or(|error| error.to_string().contains("is committed"));
            expected.extend(is_committed.then(|| (expected.len() + 1).to_string()));
            expected.sort();

            // This run recovers, and then stops at its data.
            assert!(matches!(run_on("too,many", Disk::default()), Err(Error::Row(_))));
            tables.iter().for_each(|table| {
                assert_eq!(cells(folder, table, "brand_id"), expected, "{table} at {at}")
            });
            assert_eq!(
                String::from_utf8(Disk::default().read(&state.join("brand.ids")).unwrap().unwrap())
                    .unwrap()
                    .contains(&brand),
                is_committed
            );
            let remote = tables
                .iter()
                .map(Path::new)
                .chain([&*state])
                .filter(|path| place::is_remote(path))
                .filter_map(Path::parent);
            let names =
                remote.chain([folder]).flat_map(|folder| Disk::default().walk(folder, "").unwrap());
            // The draft of a checkpoint is left for a vacuum.
            let names = names.filter(|(path, _)| !path.parent().unwrap().ends_with("_delta_log"));
            let names: Vec<_> =
                names.map(|(path, _)| path.file_name().unwrap().display().to_string()).collect();
            let is_meant = |name: &String| {
                !name.contains(".siftload-") || name.ends_with("-ids") || name.ends_with("-claim")
            };
            assert!(names.iter().all(is_meant), "{names:?}");
            outcomes.push(is_committed);
            if count.load(Ordering::SeqCst) <= at {
                break;
            }
        }
        outcomes.dedup();
        assert_eq!(outcomes, [false, true], "there is one commit point");
    }
}

#[test]
fn a_failure_at_any_point_publishes_all_files_or_none() {
    fail_at_every_point(&["out.parquet", "delta", "out.csv"]);
}

#[test]
fn a_failure_at_any_point_commits_all_databases_or_none() {
    fail_at_every_point(&["a.sqlite#t", "out.parquet", "b.sqlite#t", "b.sqlite#u"]);
}

#[test]
#[ignore = "needs a bucket"]
fn a_failure_at_any_point_publishes_all_in_a_bucket_or_none() {
    let bucket = std::env::var("SIFTLOAD_TEST_BUCKET").unwrap();
    let [state, file, delta, lines] =
        ["state", "out.parquet", "delta", "out.csv"].map(|name| format!("{bucket}/{{own}}/{name}"));
    fail_at_every_point_with(&state, &[&file, &delta, &lines]);
    fail_at_every_point_with("state", &[&delta, "out.parquet"]);
    fail_at_every_point_with(&state, &["delta", "a.sqlite#t", "b.sqlite#t"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_failure_at_any_point_commits_all_servers_or_none() {
    let server = std::env::var("SIFTLOAD_TEST_POSTGRES").unwrap();
    let table = |name: &str| format!("{server}#{name}");
    fail_at_every_point(&[&table("decides"), "a.sqlite#t"]);
    fail_at_every_point(&["a.sqlite#t", &table("follows")]);
}

#[test]
fn a_parent_and_its_details_are_replaced_under_a_foreign_key_and_kept_if_refused() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let tables = "CREATE TABLE p (k TEXT PRIMARY KEY); CREATE TABLE c (k TEXT REFERENCES p, n INT)";
    rusqlite::Connection::open(folder.join("db.sqlite")).unwrap().execute_batch(tables).unwrap();
    let run_on = |feed: &str, parents: &str, details: &str| {
        let pipeline = format!(
            r#"<pipeline><rejects to="r.csv"/><source from="in.csv"/><split field="n" by=";"/><explode field="n" to-detail="c"/>
            <load to="db.sqlite#p" {parents}/><load detail="c" with="k" to="db.sqlite#c" {details}/></pipeline>"#
        );
        fs::write(folder.join("p.xml"), pipeline).unwrap();
        fs::write(folder.join("in.csv"), format!("k,n\n{feed}")).unwrap();
        run(folder, Settings::default()).unwrap();
        cells(folder, "db.sqlite#c", "n")
    };
    let replace = r#"mode="replace""#;
    run_on("a,9", replace, replace);
    assert_eq!(run_on("a,1;2\nb,3", replace, replace), ["1", "2", "3"]);
    assert_eq!(
        run_on("a,4;bad\nb,5", r#"mode="auto-correct""#, r#"mode="append" replace-by="k""#),
        ["1", "2", "5"]
    );
}

/// The database has checks on both tables, and the details also go to a file.
fn set_aside_what_is_refused(database: &str, folder: &Path) {
    let pipeline = format!(
        r#"<pipeline><rejects to="r.csv"/><source from="in.csv"/><split field="n" by=";"/><explode field="n" to-detail="c"/>
        <load to="{database}#checked" mode="auto-correct" delete-missing="true" max-deleted="100%"/>
        <load detail="c" with="k" replace-by="k" to="{database}#lines" mode="append"/>
        <load detail="c" with="k" replace-by="k" to="c.parquet" mode="append"/></pipeline>"#
    );
    fs::write(folder.join("p.xml"), pipeline).unwrap();
    let run_on = |feed: &str| {
        fs::write(folder.join("in.csv"), format!("k,qty,n\n{feed}")).unwrap();
        run(folder, Settings::default()).unwrap()
    };
    run_on("a,1,x\nb,2,y");
    let many: String = (0..100).map(|row| format!("m{row},-1,m\n")).collect();
    let summary = run_on(&format!("a,-1,new\nb,3,v;bad\nc,4,w\n{many}"));
    assert_eq!((summary.rejected, summary.loads[0].report.counts.inserted), (102, 1));
    assert_eq!(cells(folder, &format!("{database}#checked"), "qty"), ["1", "3", "4"]);
    assert_eq!(cells(folder, &format!("{database}#lines"), "n"), ["w", "x", "y"]);
    assert_eq!(cells(folder, "c.parquet", "n"), ["bad", "v", "w", "x"]);
    assert_eq!(cells(folder, "r.csv", "line").len(), 102);
}

const CHECKED: &str = "CREATE TABLE checked (k text PRIMARY KEY, qty int CHECK (qty > 0));
    CREATE TABLE lines (k text REFERENCES checked, n text CHECK (n <> 'bad'))";

#[test]
fn rows_that_sqlite_refuses_are_set_aside_with_their_details() {
    let folder = tempfile::tempdir().unwrap();
    rusqlite::Connection::open(folder.path().join("db.sqlite"))
        .unwrap()
        .execute_batch(CHECKED)
        .unwrap();
    set_aside_what_is_refused("db.sqlite", folder.path());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn rows_that_a_server_refuses_are_set_aside_with_their_details() {
    let server = std::env::var("SIFTLOAD_TEST_POSTGRES").unwrap();
    assert!(
        std::process::Command::new("psql")
            .args(["-Xq", &server, "-c", CHECKED])
            .status()
            .unwrap()
            .success()
    );
    set_aside_what_is_refused(&server, tempfile::tempdir().unwrap().path());
}

#[test]
fn messy_files_give_the_same_table_and_rejects_at_every_batch_size() {
    const LINES: [&str; 10] = ["a,1", "b,2", "c,3", "a,4", "d,many", ",5", "e,6,7", "", ",", "k,n"];
    for seed in 0..100 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let mut file = || {
            (0..rng.usize(..8)).map(|_| format!("{}\n", LINES[rng.usize(..10)])).collect::<String>()
        };
        let files = [file(), file(), file()];
        let load =
            [r#"mode="auto-correct" duplicates="reject""#, r#"mode="append""#, r#"mode="replace""#]
                [seed as usize % 3];
        let outcome = |batch_rows| {
            let folder = tempfile::tempdir().unwrap();
            let folder = folder.path();
            let pipeline = format!(
                r#"<pipeline><rejects to="r.csv"/><source from="?.txt" delimiter=","><field name="n" type="integer"/></source>
                <load to="t.parquet" key="k" {load}/></pipeline>"#
            );
            fs::write(folder.join("p.xml"), pipeline).unwrap();
            for (number, lines) in files.iter().enumerate() {
                fs::write(
                    folder.join(format!("{number}.txt")),
                    format!("k,n\nz{number},0\n{lines}"),
                )
                .unwrap();
            }
            let ran = run(folder, Settings { batch_rows, ..Settings::default() });
            let ran = ran.map_err(|error| error.to_string().replace(folder.to_str().unwrap(), ""));
            ran.map(|summary| {
                (summary.read, cells(folder, "t.parquet", "k"), cells(folder, "r.csv", "raw"))
            })
        };
        let whole = outcome(4096);
        (1..4).for_each(|rows| assert_eq!(outcome(rows), whole, "seed {seed}, {rows} rows"));
    }
}

/// Runs some loads on a feed, into a database that is made at the first call.
fn load_into(folder: &Path, tables: &str, loads: &str, feed: &str) -> Result<Summary, Error> {
    if !folder.join("db.sqlite").exists() {
        rusqlite::Connection::open(folder.join("db.sqlite"))
            .unwrap()
            .execute_batch(tables)
            .unwrap();
    }
    let pipeline =
        format!(r#"<pipeline><rejects to="r.csv"/><source from="in.csv"/>{loads}</pipeline>"#);
    fs::write(folder.join("p.xml"), pipeline).and(fs::write(folder.join("in.csv"), feed)).unwrap();
    run(folder, Settings::default())
}

#[test]
fn a_database_refuses_the_record_that_is_at_fault_or_stops_the_run() {
    let tables = "CREATE TABLE t (k TEXT, v INT CHECK (v > 0), w INT);
        CREATE TABLE h (k TEXT, v INT CHECK (v > 0), valid_from TIMESTAMP, valid_to TIMESTAMP, is_current BOOLEAN)";
    for (load, feed, expected) in [
        (r#"t" mode="append""#, "k,v\na,1\nb,-1", Some("b,-1")),
        (r#"h" mode="history" key="k""#, "k,v\na,-1\na,4", Some("a,-1")),
        (
            r#"t" mode="auto-correct" key="k" ignore-nulls="true""#,
            "k,v,w\na,-1,\na,,9\nb,1,1",
            None,
        ),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let ran =
            load_into(folder.path(), tables, &format!(r#"<load to="db.sqlite#{load}/>"#), feed);
        let rejects = ran.ok().map(|_| cells(folder.path(), "r.csv", "raw").concat());
        assert_eq!(rejects.as_deref(), expected, "{load}");
    }
}

#[test]
fn replacing_a_table_keeps_its_ids_and_the_rows_of_one_that_is_only_added_to() {
    let tables = "CREATE TABLE b (id INTEGER PRIMARY KEY, k TEXT UNIQUE); CREATE TABLE p (k TEXT REFERENCES b (k) ON DELETE CASCADE)";
    let loads =
        r#"<load to="db.sqlite#b" mode="replace" key="k"/><load to="db.sqlite#p" mode="append"/>"#;
    let folder = tempfile::tempdir().unwrap();
    for feed in ["k\na\nb", "k\nb\na"] {
        load_into(folder.path(), tables, loads, feed).unwrap();
    }
    assert_eq!(cells(folder.path(), "db.sqlite#p", "k"), ["a", "a", "b", "b"]);
    assert!(
        load_into(folder.path(), tables, loads, "k\na")
            .unwrap_err()
            .to_string()
            .contains("cascade")
    );
}

#[test]
fn a_run_starts_again_if_its_table_is_made_while_it_reads() {
    let folder = tempfile::tempdir().unwrap();
    let pipeline = r#"<pipeline><source from="in.csv"/><load to="db.sqlite#t" mode="auto-correct" key="k"/></pipeline>"#;
    fs::write(folder.path().join("p.xml"), pipeline).unwrap();
    fs::write(folder.path().join("in.csv"), "k,v\na,new\n").unwrap();
    let (database, once) = (folder.path().join("db.sqlite"), std::sync::Once::new());
    let make = "CREATE TABLE t (k text PRIMARY KEY, v text); INSERT INTO t VALUES ('a', 'old'), ('b', 'own')";
    let observer = Arc::new(move |_: siftload::Event| {
        once.call_once(|| {
            rusqlite::Connection::open(&database).unwrap().execute_batch(make).unwrap()
        });
    });
    let summary = run(folder.path(), Settings { observer, ..Settings::default() }).unwrap();
    assert_eq!(summary.loads[0].report.counts.updated, 1);
    assert_eq!(cells(folder.path(), "db.sqlite#t", "v"), ["new", "own"]);
}
