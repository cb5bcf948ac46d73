//! Nights that a model of deliveries does not cover: changed files, constraints, older tables.

use std::fs::{self, File};
use std::path::Path;

use siftload::{Failure, Pipeline, Settings, Summary};

use crate::read;

fn open(folder: &Path, pipeline: &str) -> Pipeline {
    fs::write(folder.join("p.xml"), pipeline).unwrap();
    Pipeline::open(&folder.join("p.xml"), Settings::default()).unwrap()
}

fn upsert(skips_loaded: bool) -> String {
    format!(
        r#"<pipeline skip-loaded="{skips_loaded}"><rejects to="rejects.csv"/><source from="in.csv"/>
        <load to="out.parquet" mode="auto-correct" key="sku"/></pipeline>"#
    )
}

/// Writes a file as `cp -p` would, so that it keeps its time.
fn overwrite(path: &Path, text: &str) {
    let modified = path.metadata().unwrap().modified().unwrap();
    // Clocks of files go in ticks.
    std::thread::sleep(std::time::Duration::from_millis(25));
    fs::write(path, text).unwrap();
    File::options().write(true).open(path).unwrap().set_modified(modified).unwrap();
}

#[test]
fn an_input_that_changes_during_a_run_stops_it() {
    for skips_loaded in [false, true] {
        for later in ["sku,qty\nA,2\n", "sku,qty\nA,\"", "sku,qty\nA,1\nB,2\n"] {
            let folder = tempfile::tempdir().unwrap();
            let input = folder.path().join("in.csv");
            fs::write(&input, "sku,qty\nA,1\n").unwrap();
            let pipeline = open(folder.path(), &upsert(skips_loaded));
            overwrite(&input, later);
            assert_eq!(Failure::from(&pipeline.run().unwrap_err()).code, "input-changed");
            assert!(!folder.path().join("out.parquet").exists());
        }
    }
}

#[test]
fn a_file_is_hashed_again_only_if_it_has_been_written_to() {
    let folder = tempfile::tempdir().unwrap();
    let (input, cache) =
        (folder.path().join("in.csv"), folder.path().join("state/file-hashes.json"));
    let run = || -> Summary { open(folder.path(), &upsert(true)).run().unwrap() };
    fs::write(&input, "sku,qty\nA,1\n").unwrap();
    assert_eq!((run().read, run().read), (1, 0));
    overwrite(&input, "sku,qty\nA,2\n");
    assert_eq!((run().read, run().read), (1, 0));

    fs::write(&cache, "damaged").unwrap();
    assert_eq!(run().read, 0);
    // A false hash is believed, which shows that the file was not hashed.
    let text = fs::read_to_string(&cache).unwrap();
    fs::write(&cache, text.replace(r#""sha256":""#, r#""sha256":"0"#)).unwrap();
    assert_eq!(run().read, 1);
}

#[test]
fn details_leave_before_their_parent_and_those_that_stay_keep_their_own_columns() {
    let folder = tempfile::tempdir().unwrap();
    let database = rusqlite::Connection::open(folder.path().join("db.sqlite")).unwrap();
    let tables = "CREATE TABLE p (k TEXT PRIMARY KEY);
        CREATE TABLE c (id INTEGER PRIMARY KEY AUTOINCREMENT, k TEXT REFERENCES p, n TEXT NOT NULL, picked INT)";
    database.execute_batch(tables).unwrap();
    let run = |feed: &str| {
        fs::write(folder.path().join("in.csv"), format!("op,k,n\n{feed}")).unwrap();
        let pipeline = r#"<pipeline><rejects to="rejects.csv"/><source from="in.csv"/><split field="n" by=";"/><explode field="n" to-detail="c"/>
            <set detail="c" field="n" value="nullif(n, '-')"/>
            <load to="db.sqlite#p" mode="auto-correct" operation="op"/>
            <load detail="c" with="k" replace-by="k" to="db.sqlite#c" mode="append"/></pipeline>"#;
        open(folder.path(), pipeline).run().unwrap();
        let rows = read("db.sqlite#c", folder.path()).into_iter();
        rows.map(|row| row.into_values().collect::<Vec<_>>().join(" ")).collect::<Vec<_>>()
    };
    run("I,a,x;y\nI,b,z");
    database.execute_batch("UPDATE c SET picked = 7").unwrap();
    assert_eq!(run("U,a,x;y\nD,b,\nI,c,w"), ["1 a x 7", "2 a y 7", "4 c w"]);
    // A parent keeps its rows if one of the new ones cannot be stored.
    assert_eq!(run("U,a,-;v"), ["1 a x 7", "2 a y 7", "4 c w"]);
}

#[test]
fn dates_before_those_of_a_history_overwrite_no_version() {
    let folder = tempfile::tempdir().unwrap();
    for (price, dating) in [(1, ""), (2, r#"valid-from="day""#), (3, r#"valid-from="day""#)] {
        fs::write(
            folder.path().join("in.csv"),
            format!("sku,price,day\nA,{price},2001-01-0{price}\n"),
        )
        .unwrap();
        let pipeline = format!(
            r#"<pipeline><source from="in.csv"/><load to="t.parquet" mode="history" key="sku" {dating}/></pipeline>"#
        );
        open(folder.path(), &pipeline).run().unwrap();
    }
    let prices = read("t.parquet", folder.path()).into_iter().map(|row| row["price"].clone());
    assert_eq!(prices.collect::<Vec<_>>(), ["1", "2", "3"]);
}
