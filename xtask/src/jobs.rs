//! The races. Each fails if the answers differ.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};

use crate::rig::{Contestant, Rig, run};
use crate::workload::{self, Feed};
use crate::{extraction, growth, remote, upsert, wide};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Job {
    /// CSV in, four dimensions matched, Parquet out
    Match,
    /// Strings to ids in memory, on one thread
    Core,
    /// The match job on one thread, with a million new values, and in upper case
    Variants,
    /// Loading a dimension of a million values, and reviewing 10,000 values against 100,000
    Dimensions,
    /// A tenth as many changes as rows, into a Delta table
    Upsert,
    /// Matching the rows of a Delta table again, beside loading them again
    Rematch,
    /// One change, and as many changes as rows with and without much memory
    Spill,
    /// The same changes into PostgreSQL; run it under .ci/postgres
    Postgres,
    /// The match job and the upsert in a bucket of MinIO
    Bucket,
    /// The match job on Ray beside Ray Data, and what its coordinator costs
    Ray,
    /// A week of daily snapshots, each of a tenth of the rows, into a history
    Snapshots,
    /// The match job on ten times the rows; needs 17 GB of disk at the usual size
    Memory,
    /// Brands and categories matched by a Forge pipeline, beside the same native one
    Forge,
    /// Invoices with their lines from a print report; needs mawk
    Report,
    /// The same from a PDF
    Pdf,
    /// The same from text, XML and JSON, at the usual size and ten times that
    Streams,
    /// Every feature at its usual size and ten times that; fails if one grows faster than its job
    Growth,
    /// Everyday jobs on three tenths of the rows, and on a few, sorted by their ratio
    Wide,
}

impl Job {
    pub const USUAL: [Self; 8] = [
        Self::Match,
        Self::Core,
        Self::Variants,
        Self::Dimensions,
        Self::Upsert,
        Self::Report,
        Self::Pdf,
        Self::Forge,
    ];

    pub fn run(self, rig: &Rig) -> Result<()> {
        match self {
            Self::Match => match_job(rig),
            Self::Core => core(rig),
            Self::Variants => variants(rig),
            Self::Dimensions => dimensions(rig),
            Self::Upsert => upsert::delta(rig),
            Self::Rematch => upsert::rematch(rig),
            Self::Spill => upsert::spill(rig),
            Self::Snapshots => upsert::snapshots(rig),
            Self::Postgres => upsert::postgres(rig),
            Self::Bucket => remote::bucket(rig),
            Self::Ray => remote::ray(rig),
            Self::Memory => memory(rig),
            Self::Forge => forge(rig),
            Self::Report => extraction::report(rig),
            Self::Pdf => extraction::pdf(rig),
            Self::Streams => extraction::streams(rig),
            Self::Wide => wide::all(rig),
            Self::Growth => growth::all(rig),
        }
    }
}

fn ours(rig: &Rig, name: &str, feed: Feed, args: &[&str]) -> Result<Contestant> {
    Ok(rig.siftload(
        name,
        &["run"],
        "match.xml",
        &[&["--set", &format!("feed={}", rig.feed(feed)?)], args].concat(),
    ))
}

pub fn ratio(what: &str, value: f64) {
    println!("  => {value:.2} × {what}");
}

fn match_job(rig: &Rig) -> Result<()> {
    let mut field = [
        ours(rig, "siftload", Feed::Usual, &[])?,
        rig.peer("Polars", "match-polars", "parquet"),
        rig.peer("DuckDB", "match-duckdb", "parquet"),
    ];
    let [siftload, polars, duckdb] = rig.race("match job", &mut field)?;
    for peer in &field[1..] {
        run(rig.peers("agree").args([&field[0].output, &peer.output]))?;
    }
    run(rig.peers("generated-in-order").arg(&field[0].output).arg(Feed::Usual.file_name()))?;
    ratio(
        "as fast as the faster peer, with equal answers",
        polars.seconds.min(duckdb.seconds) / siftload.seconds,
    );
    ratio("the size of Polars' file", siftload.file_bytes / polars.file_bytes);
    Ok(())
}

fn core(rig: &Rig) -> Result<()> {
    rig.feed(Feed::Usual)?;
    let values = (rig.rows / 2).to_string();
    let printed = run(rig.binary("matcher-core").arg(&rig.data).arg(&values))?
        + &run(rig.peers("core").arg(&values))?;
    println!("\n{:<34}{:>9}", "matcher core, one thread", "ns/value");
    let mut results = Vec::new();
    for line in printed.lines() {
        let [name, nanoseconds, total] = line
            .split('\t')
            .collect::<Vec<_>>()
            .try_into()
            .ok()
            .context("a result has three cells")?;
        let nanoseconds: f64 = nanoseconds.parse()?;
        println!("  {name:<32}{nanoseconds:>9.1}");
        results.push((nanoseconds, total));
    }
    ensure!(
        results.iter().all(|(_, total)| *total == results[0].1),
        "the sums of the ids differ: {results:?}"
    );
    let fastest_peer =
        results[3..].iter().map(|(nanoseconds, _)| *nanoseconds).fold(f64::MAX, f64::min);
    ratio("as fast as the fastest peer, with equal answers", fastest_peer / results[0].0);
    ratio("the same, if the index is built in the timed call", fastest_peer / results[2].0);
    ratio("the time in Cyrillic", results[1].0 / results[0].0);
    Ok(())
}

fn variants(rig: &Rig) -> Result<()> {
    let two = ["--threads", "2"];
    let mut field = [
        ours(rig, "two threads", Feed::Usual, &two)?,
        ours(rig, "one thread", Feed::Usual, &["--threads", "1"])?,
        ours(rig, "a million new brands", Feed::NewBrands, &two)?,
        ours(rig, "upper case", Feed::UpperCase, &two)?,
    ];
    let [usual, one_thread, new_brands, upper_case] =
        rig.race("variants of the match job", &mut field)?;
    for same in [&field[1], &field[3]] {
        run(rig.peers("agree").args([&field[0].output, &same.output]))?;
    }
    for (contestant, feed) in
        field.iter().zip([Feed::Usual, Feed::Usual, Feed::NewBrands, Feed::UpperCase])
    {
        run(rig.peers("generated-in-order").arg(&contestant.output).arg(feed.file_name()))?;
    }
    ratio("as fast on two threads as on one", one_thread.seconds / usual.seconds);
    ratio("the time with a million new brands", new_brands.seconds / usual.seconds);
    ratio("the time in upper case", upper_case.seconds / usual.seconds);
    Ok(())
}

fn forge(rig: &Rig) -> Result<()> {
    let in_data = |pipeline| {
        let mut command = rig.binary("siftload");
        run(command
            .arg("run")
            .arg(rig.script(pipeline))
            .arg("--set")
            .arg(format!("dir={}", rig.data.display())))
    };
    in_data("forge/dimensions.xml")?;
    // Forge knows no quoting.
    let quoted = rig.data.join(rig.feed(Feed::Usual)?);
    let with_tabs = |path: &std::path::Path| {
        let mut writer = csv::WriterBuilder::new()
            .delimiter(b'\t')
            .quote_style(csv::QuoteStyle::Never)
            .from_path(path)?;
        let mut reader = csv::ReaderBuilder::new().has_headers(false).from_path(quoted)?;
        reader.records().try_for_each(|row| {
            writer.write_record(row?.iter().map(|cell| cell.replace('\n', " ")))
        })?;
        writer.flush()
    };
    let feed = format!("feed={}", rig.input("feed.tsv", with_tabs)?);
    let mut field = [
        rig.siftload("native", &["run"], "forge/native.xml", &["--set", &feed]),
        rig.siftload_to("pipeline.epx", "d", &["run"], "forge/pipeline.epx", &["--set", &feed]),
    ];
    let [native, epx] = rig.race("brands and categories", &mut field)?;
    run(rig.peers("same-ids").arg(&field[0].output).arg(field[1].output.join("feed.parquet")))?;
    ratio("the time of the native pipeline, with equal answers", epx.seconds / native.seconds);
    Ok(())
}

fn memory(rig: &Rig) -> Result<()> {
    let mut field = [
        ours(rig, "the usual rows", Feed::Usual, &[])?,
        ours(rig, "ten times the rows", Feed::TenTimes, &[])?,
    ];
    let [usual, larger] = rig.race("memory of the match job", &mut field)?;
    ratio("the peak memory", larger.mebibytes / usual.mebibytes);
    Ok(())
}

fn dimensions(rig: &Rig) -> Result<()> {
    let names = workload::words(1_000_000, 4..=7, &mut fastrand::Rng::with_seed(9));
    // With their synonyms, these make 100,000 spellings.
    let (known, meant) = (&names[..75_000], &names[..10_000]);
    let large =
        rig.input("million.csv", |path| workload::write_dimension(path, 1, &names, Some(8)))?;
    let small = rig.input("known.csv", |path| workload::write_dimension(path, 1, known, None))?;
    let slips = rig.input("slips.csv", |path| workload::write_slips(path, meant))?;
    let ours = |name: &str, verb: &[&str], values: &str| {
        rig.siftload(
            name,
            verb,
            "dimension.xml",
            &["--set", &format!("values={values}"), "--set", &format!("feed={slips}")],
        )
    };
    let mut field =
        [ours("a million values", &["run"], large), ours("review", &["dim", "review"], small)];
    field[1].command.arg("--to").arg(&field[1].output);
    rig.race("dimensions", &mut field)?;

    let sheet = std::fs::read_to_string(&field[1].output)?;
    let rows: Vec<&str> = sheet.lines().skip(1).collect();
    ensure!(rows.len() == meant.len(), "the sheet has {} rows", rows.len());
    // The sheet groups its rows, so they are not in the order of the slips.
    let named: HashSet<&str> = rows.iter().flat_map(|row| row.split('"')).collect();
    let found = meant.iter().filter(|meant| named.contains(meant.as_str())).count();
    println!("  => the value that was meant is suggested for {found} of {} slips", meant.len());
    Ok(())
}
