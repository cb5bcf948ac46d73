//! The races of the loader. Each run starts from a fresh copy of a seeded table.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::jobs::ratio;
use crate::rig::{Contestant, Rig, copy, run};
use crate::workload::Feed;

pub fn changes(rig: &Rig, name: &'static str, count: u64) -> Result<&'static str> {
    rig.feed(Feed::Usual)?;
    rig.input(name, |path| rig.workload.write_changes(path, rig.rows, count))
}

/// Gives a contestant the table that `seeder` makes, as its output.
fn seeded(rig: &Rig, mut contestant: Contestant, mut seeder: Contestant) -> Result<Contestant> {
    eprintln!("seeding {}", seeder.output.display());
    seeder.clear();
    run(&mut seeder.command)?;
    let (seed, output) = (seeder.output, contestant.output.clone());
    contestant.command.current_dir(&rig.data);
    Ok(Contestant { reset: Some(Box::new(move || Ok(copy(&seed, &output)?))), ..contestant })
}

fn ours(rig: &Rig, name: &str, args: &[&str]) -> Result<Contestant> {
    seeded(
        rig,
        rig.siftload_to(name, "", &["run"], "upsert.xml", args),
        rig.siftload_to("seed", "", &["run"], "seed.xml", &[]),
    )
}

pub fn delta(rig: &Rig) -> Result<()> {
    changes(rig, "changes.csv", rig.rows / 10)?;
    let peer = |name: &str, job: &str, extension: &str| {
        let [upsert, seed] =
            ["upsert", "seed"].map(|verb| rig.peer(name, &format!("{verb}-{job}"), extension));
        seeded(rig, upsert, seed)
    };
    let mut field = [
        ours(rig, "siftload", &[])?,
        ours(rig, "with deletion vectors", &["--set", "vectors=true"])?,
        peer("DuckDB", "duckdb", "duckdb")?,
        peer("delta-rs", "deltars", "")?,
    ];
    let [siftload, vectors, duckdb, deltars] = rig.race("upsert", &mut field)?;
    for peer in &field[1..] {
        run(rig.peers("same-table").args([&field[0].output, &peer.output]))?;
    }
    ratio(
        "as fast as DuckDB's MERGE into its own table, with equal answers",
        duckdb.seconds / siftload.seconds,
    );
    ratio("as fast as delta-rs, with equal answers", deltars.seconds / siftload.seconds);
    ratio("as fast as DuckDB with deletion vectors", duckdb.seconds / vectors.seconds);
    Ok(())
}

pub fn rematch(rig: &Rig) -> Result<()> {
    rig.feed(Feed::Usual)?;
    let fewer = rig.input("fewer-brands.csv", |path| {
        let all = std::fs::read_to_string(rig.data.join("brand.csv"))?;
        let lines = all.split_inclusive('\n').enumerate().filter(|(number, _)| number % 100 != 1);
        std::fs::write(path, lines.map(|(_, line)| line).collect::<String>())
    })?;
    let ours = |name, verb| {
        let seeder = rig.siftload_to(
            "seed",
            "",
            &["run"],
            "rematch.xml",
            &["--set", &format!("brands={fewer}")],
        );
        seeded(rig, rig.siftload_to(name, "", &[verb], "rematch.xml", &[]), seeder)
    };
    let mut field = [ours("rematch", "rematch")?, ours("loading again", "run")?];
    let [rematch, again] = rig.race("a hundredth of the brands added", &mut field)?;
    run(rig.peers("same-table").args([&field[0].output, &field[1].output]))?;
    ratio("as fast as loading the rows again, with equal answers", again.seconds / rematch.seconds);
    Ok(())
}

pub fn spill(rig: &Rig) -> Result<()> {
    let set =
        |name, count| Ok::<_, anyhow::Error>(format!("changes={}", changes(rig, name, count)?));
    let (many, one) = (set("many-changes.csv", rig.rows)?, set("one-change.csv", 1)?);
    let mut field = [
        ours(rig, "one change", &["--set", &one])?,
        ours(rig, "as many as rows", &["--set", &many])?,
        ours(rig, "as many, in 128 MiB", &["--set", &many, "--memory", "128MiB"])?,
    ];
    rig.race("upserts of other sizes", &mut field)?;
    run(rig.peers("same-table").args([&field[1].output, &field[2].output])).map(drop)
}

pub fn snapshots(rig: &Rig) -> Result<()> {
    rig.feed(Feed::Usual)?;
    if !rig.data.join("snapshots").exists() {
        run(rig.peers("write-snapshots").arg((rig.rows / 10).to_string()))?;
    }
    let ours = |name, days: &str| {
        rig.siftload_to(name, "", &["run"], "snapshots.xml", &["--set", &format!("days={days}")])
    };
    let theirs = |job, days| {
        let mut peer = rig.peer("DuckDB", "history-duckdb", job);
        peer.command.arg(days);
        peer
    };
    let week = [ours("siftload", "*"), theirs("duckdb", "*")];
    let night = [
        seeded(rig, ours("siftload", "7"), ours("seed", "[1-6]"))?,
        seeded(rig, theirs("duckdb", "7"), theirs("seed.duckdb", "[1-6]"))?,
    ];
    for (title, mut field) in [("seven snapshots", week), ("the seventh alone", night)] {
        let [siftload, duckdb] = rig.race(title, &mut field)?;
        run(rig.peers("same-table").args([&field[0].output, &field[1].output]))?;
        ratio("as fast as DuckDB, with equal answers", duckdb.seconds / siftload.seconds);
    }
    Ok(())
}

fn psql(database: &str, folder: &Path) -> Command {
    let mut command = Command::new("psql");
    command
        .args(["--no-psqlrc", "--quiet", "--tuples-only", "-v", "ON_ERROR_STOP=1", database])
        .current_dir(folder);
    command
}

pub fn postgres(rig: &Rig) -> Result<()> {
    let server =
        std::env::var("SIFTLOAD_TEST_POSTGRES").context("run this job under .ci/postgres")?;
    let database =
        |name: &str| format!("{}/bench_{name}", server.rsplit_once('/').unwrap_or_default().0);
    let sql = |database: &str, folder: &Path, statements: &[&str]| {
        run(psql(database, folder).args(statements.iter().flat_map(|statement| ["-c", statement])))
    };
    changes(rig, "changes.csv", rig.rows / 10)?;
    sql(&server, &rig.data, &["DROP DATABASE IF EXISTS bench_seed", "CREATE DATABASE bench_seed"])?;
    let seed = [
        "CREATE TABLE t (sku text, title text, brand text, category text, colours text, price numeric(12,2), qty bigint, updated date)",
        r"\copy t FROM 'feed.csv' (FORMAT csv, HEADER)",
        "ALTER TABLE t ADD PRIMARY KEY (sku)",
        "VACUUM (FREEZE, ANALYZE) t",
    ];
    sql(&database("seed"), &rig.data, &seed)?;

    let mut by_hand = psql(&database("hand"), &rig.data);
    by_hand.arg("-f").arg(rig.script("merge.sql"));
    let mut field = [
        rig.siftload_to(
            "siftload",
            "",
            &["run"],
            "postgres.xml",
            &["--set", &format!("database={}", database("ours"))],
        ),
        Contestant {
            name: "COPY and MERGE".into(),
            command: by_hand,
            output: rig.data.join("by-hand"),
            reset: None,
        },
    ];
    for (contestant, name) in field.iter_mut().zip(["ours", "hand"]) {
        let (server, folder): (_, PathBuf) = (server.clone(), rig.data.clone());
        let statements = [
            format!("DROP DATABASE IF EXISTS bench_{name}"),
            format!("CREATE DATABASE bench_{name} TEMPLATE bench_seed STRATEGY FILE_COPY"),
        ];
        contestant.reset = Some(Box::new(move || {
            sql(&server, &folder, &statements.each_ref().map(String::as_str)).map(drop)
        }));
    }
    let [siftload, by_hand] = rig.race("auto-correct into PostgreSQL", &mut field)?;
    let digest = |name| {
        sql(
            &database(name),
            &rig.data,
            &["SELECT count(*), sum(hashtextextended(t::text, 0)) FROM t"],
        )
    };
    ensure!(digest("ours")? == digest("hand")?, "the tables differ");
    ratio(
        "the time of COPY and MERGE by hand, with equal answers",
        siftload.seconds / by_hand.seconds,
    );
    read_postgres(rig, &database("seed"))
}

fn read_postgres(rig: &Rig, database: &str) -> Result<()> {
    let mut copy = psql(database, &rig.data);
    copy.args(["-c", r"\copy t TO 'copied.csv' (FORMAT csv, HEADER)"]);
    let mut field = [
        rig.siftload(
            "siftload",
            &["run"],
            "read-postgres.xml",
            &["--set", &format!("database={database}")],
        ),
        Contestant {
            name: r"psql's \copy".into(),
            command: copy,
            output: rig.data.join("copied.csv"),
            reset: None,
        },
    ];
    let [siftload, copy] = rig.race("reading from PostgreSQL", &mut field)?;
    run(rig.python("wide.py", "compare", &rig.data).args([&field[0].output, &field[1].output]))?;
    ratio(r"as fast as \copy to a file, with equal answers", copy.seconds / siftload.seconds);
    Ok(())
}
