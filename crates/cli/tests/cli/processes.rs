//! Runs that are killed, and runs that meet.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::process::{Child, Stdio};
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
