//! Everyday jobs, small and large, each beside its fastest peer. `bench/wide_jobs.py` lists them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::jobs::ratio;
use crate::rig::{Contestant, Figures, Rig, run};

const SMALL_ROWS: u64 = 9_000;

struct Outcome {
    name: String,
    is_headline: bool,
    ours: Figures,
    peer: (String, Figures),
}

impl Outcome {
    fn ratio(&self) -> f64 {
        self.peer.1.seconds / self.ours.seconds
    }
}

pub fn all(rig: &Rig) -> Result<()> {
    let (large, small) = (of_size(rig, rig.rows * 3 / 10)?, of_size(rig, SMALL_ROWS)?);
    let mut outcomes: Vec<_> = large.iter().zip(&small).collect();
    outcomes.sort_by(|a, b| a.0.ratio().total_cmp(&b.0.ratio()));
    println!("\n| Job | Seconds | Peak MiB | Fastest peer | Its seconds | Ratio | Ratio, small |");
    println!("|---|---|---|---|---|---|---|");
    for (outcome @ Outcome { name, is_headline, ours, peer: (peer, theirs) }, small) in outcomes {
        let mark = if *is_headline { " \\*" } else { "" };
        print!("| {name}{mark} | {:.2} | {:.0} | {peer} ", ours.seconds, ours.mebibytes);
        println!("| {:.2} | {:.2} | {:.0} |", theirs.seconds, outcome.ratio(), small.ratio());
    }
    let logs: Vec<_> =
        large.iter().filter(|job| job.is_headline).map(|job| job.ratio().ln()).collect();
    let mean = (logs.iter().sum::<f64>() / logs.len() as f64).exp();
    if !logs.is_empty() {
        ratio("as fast as the fastest peer, as the geometric mean of the marked jobs", mean);
    }
    if rig.only.as_ref().is_none_or(|only| only.contains("Python")) {
        print!("{}", rig.time_python_calls(&folder(rig, rig.rows * 3 / 10))?);
    }
    Ok(())
}

fn folder(rig: &Rig, rows: u64) -> PathBuf {
    rig.data.join(format!("wide-{rows}"))
}

fn of_size(rig: &Rig, rows: u64) -> Result<Vec<Outcome>> {
    let folder = folder(rig, rows);
    if !folder.join("seed.parquet").exists() {
        fs::create_dir_all(&folder)?;
        let mut write = rig.python("wide.py", "write-data", &folder);
        run(write.arg(rig.binary("siftload").get_program()).arg(rows.to_string()))?;
    }
    let listed = run(&mut rig.python("wide.py", "list", &folder))?;
    let is_wanted = |line: &&str| {
        rig.only.as_ref().is_none_or(|only| {
            only.split(',').any(|word| line.split('\t').take(1).any(|name| name.contains(word)))
        })
    };
    listed.lines().filter(is_wanted).map(|line| race(rig, &folder, line)).collect()
}

fn race(rig: &Rig, folder: &Path, line: &str) -> Result<Outcome> {
    let cells: [&str; 6] =
        line.split('\t').collect::<Vec<_>>().try_into().ok().context("a job has six cells")?;
    let [name, words, out, seed, peers, is_headline] = cells;
    let (program, arguments) = words.split_once(' ').context("a command has arguments")?;
    let (mut command, output) = (rig.binary(program), folder.join(out));
    command.current_dir(folder).args(arguments.split(' '));
    let (from, to) = (folder.join(seed), output.clone());
    let reset =
        (!seed.is_empty()).then(|| Box::new(move || Ok(fs::copy(&from, &to).map(drop)?)) as _);
    let mut field = vec![Contestant { name: "siftload".into(), command, output, reset }];
    field.extend(peers.split(',').map(|peer| {
        let (mut command, output) =
            (rig.python("wide.py", peer, folder), folder.join(format!("{peer}-{out}")));
        command.arg(name).arg(&output);
        Contestant { name: peer.into(), command, output, reset: None }
    }));
    let figures = rig.race_any(name, &mut field)?;
    for peer in &field[1..] {
        run(rig.python("wide.py", "compare", folder).args([&field[0].output, &peer.output]))?;
    }
    field.iter().for_each(Contestant::clear);
    let peers = field.iter().map(|peer| peer.name.clone()).zip(figures.iter().copied()).skip(1);
    let peer =
        peers.min_by(|a, b| a.1.seconds.total_cmp(&b.1.seconds)).context("a job has a peer")?;
    Ok(Outcome { name: name.into(), is_headline: is_headline == "1", ours: figures[0], peer })
}
