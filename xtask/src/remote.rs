//! The races in a bucket and on Ray. They run beside MinIO, cut off from any network.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::jobs::ratio;
use crate::rig::{Contestant, Rig, run};
use crate::upsert::changes;
use crate::workload::Feed;

const BUCKET_VARIABLE: &str = "SIFTLOAD_TEST_BUCKET";

/// Starts this program again under `.ci/minio`, for one job.
fn cut_off(rig: &Rig, job: &str) -> Result<()> {
    let mut again = Command::new(rig.script("../../.ci/minio"));
    again.arg(std::env::current_exe()?).args([
        "bench",
        job,
        "--rows",
        &rig.rows.to_string(),
        "--runs",
        &rig.runs.to_string(),
        "--dir",
    ]);
    ensure!(again.arg(rig.data.join("..")).status()?.success(), "the job {job} has failed");
    Ok(())
}

fn remote(rig: &Rig, job: &str, args: &[&str]) -> Command {
    let mut command = rig.python("remote.py", job, &rig.data);
    command.args(args);
    command
}

/// A contestant whose output is in the bucket, where `reset` prepares it.
fn in_bucket(rig: &Rig, name: &str, command: Command, reset: Command) -> Contestant {
    let reset = std::cell::RefCell::new(reset);
    Contestant {
        name: name.into(),
        command,
        output: rig.data.join("in-bucket"),
        reset: Some(Box::new(move || run(&mut reset.borrow_mut()).map(drop))),
    }
}

pub fn bucket(rig: &Rig) -> Result<()> {
    let Ok(bucket) = std::env::var(BUCKET_VARIABLE) else { return cut_off(rig, "bucket") };
    changes(rig, "changes.csv", rig.rows / 10)?;
    for file in ["feed.csv", "changes.csv", "brand.csv", "category.csv", "colour.csv"] {
        run(&mut remote(rig, "upload", &[file, &format!("{bucket}/{file}")]))?;
    }
    let ours = |pipeline: &str, out: &str| {
        let mut command = rig.binary("siftload");
        command.arg("run").arg(rig.script(pipeline)).args([
            "--set",
            &format!("dir={bucket}"),
            "--set",
            &format!("out={out}"),
        ]);
        command
    };
    let theirs = |job: &str, args: &[&str]| {
        let mut command = rig.peers(job);
        command.args(args);
        command
    };

    let outputs = ["ours.parquet", "theirs.parquet"].map(|name| format!("{bucket}/{name}"));
    let clear = |out: &str| remote(rig, "clear", &[out, &format!("{out}.state")]);
    let mut field = [
        in_bucket(rig, "siftload", ours("match.xml", &outputs[0]), clear(&outputs[0])),
        in_bucket(
            rig,
            "Polars",
            theirs("match-polars", &[&outputs[1], &bucket]),
            clear(&outputs[1]),
        ),
    ];
    let [siftload, polars] = rig.race("match job in a bucket", &mut field)?;
    let copies = ["ours.parquet", "theirs.parquet"];
    outputs
        .iter()
        .zip(copies)
        .try_for_each(|(url, copy)| run(&mut remote(rig, "download", &[url, copy])).map(drop))?;
    run(&mut theirs("agree", &copies))?;
    ratio("as fast as Polars, with equal answers", polars.seconds / siftload.seconds);

    let mut seeders = [
        rig.siftload_to("seed", "", &["run"], "seed.xml", &[]),
        rig.peer("delta-rs", "seed-deltars", ""),
    ];
    for seeder in &mut seeders {
        seeder.clear();
        run(&mut seeder.command)?;
    }
    let tables = ["ours", "theirs"].map(|name| format!("{bucket}/{name}"));
    let seed = |side: usize| {
        remote(rig, "upload", &[&seeders[side].output.to_string_lossy(), &tables[side]])
    };
    let mut field = [
        in_bucket(rig, "siftload", ours("upsert.xml", &tables[0]), seed(0)),
        in_bucket(rig, "delta-rs", theirs("upsert-deltars", &[&tables[1]]), seed(1)),
    ];
    let [siftload, deltars] = rig.race("upsert in a bucket", &mut field)?;
    run(&mut theirs("same-table", &[&tables[0], &tables[1]]))?;
    ratio("as fast as delta-rs, with equal answers", deltars.seconds / siftload.seconds);
    Ok(())
}

pub fn ray(rig: &Rig) -> Result<()> {
    if std::env::var_os(BUCKET_VARIABLE).is_none() {
        rig.install_package(&["ray[data]==2.61.0"])?;
        return cut_off(rig, "ray");
    }
    rig.feed(Feed::Usual)?;
    print!(
        "{}",
        run(&mut remote(rig, "race-on-ray", &[&rig.runs.to_string(), rig.feed(Feed::NewBrands)?]))?
    );
    run(rig.peers("same-table").args(["ray-siftload", "ray-siftload-alone"]))?;
    run(rig.peers("agree").args(["ray-siftload/*.parquet", "ray-ray-data/*.parquet"])).map(drop)
}
