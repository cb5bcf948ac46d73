//! Runs that are killed, and runs that meet.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;

use crate::{read_table, siftload};

const PIPELINE: &str = r#"<pipeline>
  <param name="feed"/>
  <param name="out" default="out"/>
  <dimension name="Brand"/>
  <source from="${feed}.csv"/>
  <match field="brand" dimension="Brand" unmatched="generate"/>
  <load to="${out}/a.parquet" mode="replace"/>
  <load to="${out}/b.parquet" mode="replace"/>
</pipeline>"#;

fn start(folder: &Path, feed: usize, out: &str) -> Child {
    let brands = (0..400).map(|row| format!("brand {}\n", feed * 100 + row));
    fs::write(
        folder.join(format!("{feed}.csv")),
        "brand\n".to_owned() + &brands.collect::<String>(),
    )
    .unwrap();
    let args = ["run", "p.xml", "--set", &format!("feed={feed}"), "--set", &format!("out={out}")];
    siftload(folder).args(args).stderr(Stdio::null()).spawn().unwrap()
}

/// Checks that a table agrees with every one seen before on the brands and their ids.
fn remember(table: &Path, ids: &mut HashMap<String, i64>, brands: &mut HashMap<i64, String>) {
    let table = read_table(table);
    for (brand, &id) in table
        .column(0)
        .as_string::<i32>()
        .iter()
        .flatten()
        .zip(table.column(1).as_primitive::<Int64Type>().values())
    {
        assert_eq!(*ids.entry(brand.into()).or_insert(id), id);
        assert_eq!(brands.entry(id).or_insert(brand.into()), brand);
    }
}

#[test]
fn runs_that_share_a_state_folder_agree_on_every_id() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("p.xml"), PIPELINE).unwrap();
    let runs: Vec<Child> =
        (0..6).map(|feed| start(folder.path(), feed, &format!("out{feed}"))).collect();
    let (mut ids, mut brands) = Default::default();
    for (feed, mut run) in runs.into_iter().enumerate() {
        assert!(run.wait().unwrap().success());
        remember(&folder.path().join(format!("out{feed}/a.parquet")), &mut ids, &mut brands);
    }
    assert_eq!(ids.len(), 900);
}

#[test]
fn a_killed_run_is_undone_or_finished_by_the_next() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, mut rng) = (folder.path(), fastrand::Rng::with_seed(1));
    fs::write(folder.join("p.xml"), PIPELINE).unwrap();
    fs::write(folder.join("bad.csv"), "brand\ntoo,many\n").unwrap();
    let clock = Instant::now();
    assert!(start(folder, 0, "out").wait().unwrap().success());
    let (whole_run, (mut ids, mut brands)) = (clock.elapsed(), Default::default());
    for feed in 1..40 {
        let mut run = start(folder, feed, "out");
        std::thread::sleep(whole_run.mul_f64(rng.f64() * 1.2));
        run.kill().and_then(|()| run.wait()).unwrap();
        remember(&folder.join("out/a.parquet"), &mut ids, &mut brands);

        // This run recovers, and then stops at its data without writing anything of its own.
        assert_eq!(
            siftload(folder)
                .args(["run", "p.xml", "--set", "feed=bad"])
                .output()
                .unwrap()
                .status
                .code(),
            Some(1)
        );
        assert_eq!(
            read_table(&folder.join("out/a.parquet")),
            read_table(&folder.join("out/b.parquet"))
        );
        remember(&folder.join("out/a.parquet"), &mut ids, &mut brands);
        assert_eq!(
            ["out", "state"].map(|name| fs::read_dir(folder.join(name)).unwrap().count()),
            [2, 1]
        );
    }
}

const TABLES: [&str; 4] = ["out/a.parquet", "out/delta", "out/a.sqlite#t", "out/b.sqlite#t"];

/// A run that corrects all the tables with 200 keys from `first` on.
fn correct(folder: &Path, first: usize) -> Command {
    let loads =
        TABLES.map(|to| format!(r#"<load to="{to}" mode="auto-correct" key="id"/>"#)).concat();
    let rows = (first..first + 200)
        .map(|id| format!("{id},from {first} {}\n", fastrand::Rng::with_seed(id as u64).u128(..)));
    fs::write(folder.join(format!("{first}.csv")), "id,v\n".to_owned() + &rows.collect::<String>())
        .unwrap();
    fs::write(
        folder.join(format!("{first}.xml")),
        format!(r#"<pipeline><source from="{first}.csv"/>{loads}</pipeline>"#),
    )
    .unwrap();
    let mut command = siftload(folder);
    command.args(["run", &format!("{first}.xml")]).stderr(Stdio::null());
    command
}

/// Lets a run recover and fail, and returns the rows that all the tables must then agree on.
fn settled_rows(folder: &Path) -> Vec<String> {
    let mut failing = correct(folder, 999_000);
    fs::write(folder.join("999000.csv"), "id,v\ntoo,many,cells\n").unwrap();
    assert_eq!(failing.status().unwrap().code(), Some(1));
    let [first, others @ ..] = TABLES.map(|table| {
        let shown = siftload(folder).args(["show", table, "--format", "csv"]).output().unwrap();
        let mut rows: Vec<_> =
            String::from_utf8(shown.stdout).unwrap().lines().skip(1).map(String::from).collect();
        rows.sort();
        rows
    });
    assert!(others.iter().all(|rows| *rows == first));
    first
}

#[test]
fn keyed_loads_at_once_lose_no_update() {
    let folder = tempfile::tempdir().unwrap();
    let runs: Vec<_> =
        (0..5).map(|run| correct(folder.path(), run * 100).spawn().unwrap()).collect();
    runs.into_iter().for_each(|mut run| assert!(run.wait().unwrap().success()));
    assert_eq!(settled_rows(folder.path()).len(), 600);
}

#[test]
fn killed_keyed_loads_reach_every_table_or_none() {
    let (folder, mut rng, clock) =
        (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(2), Instant::now());
    assert!(correct(folder.path(), 0).status().unwrap().success());
    let whole_run = clock.elapsed();
    for run in 1..16 {
        let mut child = correct(folder.path(), run * 100).spawn().unwrap();
        std::thread::sleep(whole_run.mul_f64(0.5 + rng.f64() * 1.5));
        child.kill().and_then(|()| child.wait()).unwrap();
        let text = format!("from {} ", run * 100);
        let rows = settled_rows(folder.path()).iter().filter(|row| row.contains(&text)).count();
        assert!(rows == 0 || rows == 200);
    }
}

/// A limit on the size of files fills the disk for every library alike.
#[cfg(unix)]
#[test]
fn a_full_disk_changes_every_table_or_none() {
    let (folder, mut outcomes) = (tempfile::tempdir().unwrap(), Vec::new());
    assert!(correct(folder.path(), 0).status().unwrap().success());
    for blocks in [1, 16, 40, 64, 96, 4096] {
        correct(folder.path(), 100);
        let script = format!(r#"trap "" XFSZ; ulimit -f {blocks}; exec "$0" run 100.xml"#);
        let mut shell = Command::new("sh");
        let ran = shell
            .args(["-c", &script, env!("CARGO_BIN_EXE_siftload")])
            .current_dir(folder.path())
            .output()
            .unwrap();
        outcomes.push((ran.status.code(), settled_rows(folder.path()).len()));
    }
    outcomes.dedup();
    assert_eq!(outcomes, [(Some(3), 200), (Some(0), 300)]);
}
