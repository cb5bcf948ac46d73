//! Builds the contestants and times them.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use wait4::Wait4;

use crate::workload::{Feed, Workload};

pub struct Rig {
    /// The inputs and outputs.
    pub data: PathBuf,
    pub rows: u64,
    pub workload: Workload,
    pub only: Option<String>,
    pub runs: usize,
    scripts: PathBuf,
    binaries: PathBuf,
    python: PathBuf,
}

/// One entry in a race.
pub struct Contestant {
    pub name: String,
    pub command: Command,
    /// The file or folder that it writes. It is removed before each run, with its state.
    pub output: PathBuf,
    /// What is done after that, off the clock.
    pub reset: Option<Box<dyn Fn() -> Result<()>>>,
}

/// The medians of a contestant's runs.
#[derive(Clone, Copy)]
pub struct Figures {
    pub seconds: f64,
    pub mebibytes: f64,
    pub file_bytes: f64,
}

impl Rig {
    pub fn set_up(
        dir: Option<PathBuf>,
        rows: u64,
        runs: usize,
        only: Option<String>,
    ) -> Result<Self> {
        let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
        let root = xtask.parent().context("xtask is in the workspace")?;
        let target =
            std::env::var_os("CARGO_TARGET_DIR").map_or_else(|| root.join("target"), PathBuf::from);
        let dir = std::path::absolute(dir.unwrap_or_else(|| target.join("bench")))?;
        let (data, peers, scripts) =
            (dir.join(rows.to_string()), dir.join("peers"), xtask.join("bench"));
        fs::create_dir_all(&data)?;

        run(Command::new(env!("CARGO")).current_dir(root).args([
            "build",
            "--release",
            "-p",
            "siftload-cli",
            "-p",
            "siftload-benches",
        ]))?;
        let python = peers.join(if cfg!(windows) { "Scripts/python" } else { "bin/python" });
        if !peers.exists() {
            run(Command::new("python3").args(["-m", "venv"]).arg(&peers))?;
        }
        run(Command::new(&python)
            .args(["-m", "pip", "install", "--quiet", "-r"])
            .arg(scripts.join("requirements.txt")))?;
        let workload = Workload::new();
        workload.write_dimensions(&data)?;
        println!(
            "{} rows, {} cores, medians of {runs} runs",
            rows,
            std::thread::available_parallelism()?
        );
        Ok(Self {
            data,
            rows,
            workload,
            only,
            runs,
            scripts,
            binaries: target.join("release"),
            python,
        })
    }

    /// Writes an input unless it is there already. Returns its name.
    pub fn input<'a>(
        &self,
        name: &'a str,
        write: impl FnOnce(&Path) -> std::io::Result<()>,
    ) -> Result<&'a str> {
        let (path, draft) = (self.data.join(name), self.data.join("draft"));
        if !path.exists() {
            eprintln!("writing {}", path.display());
            write(&draft)?;
            fs::File::open(&draft)?.sync_all()?;
            fs::rename(draft, path)?;
        }
        Ok(name)
    }

    pub fn feed(&self, feed: Feed) -> Result<&'static str> {
        self.input(feed.file_name(), |path| self.workload.write_feed(path, feed, self.rows))
    }

    pub fn binary(&self, name: &str) -> Command {
        Command::new(self.binaries.join(name))
    }

    pub fn peers(&self, job: &str) -> Command {
        self.python("peers.py", job, &self.data)
    }

    pub fn python(&self, script: &str, job: &str, folder: &Path) -> Command {
        let mut command = Command::new(&self.python);
        command.arg(self.scripts.join(script)).arg(job).arg(folder);
        command
    }

    /// Installs the Python package beside the peers, with some others.
    pub fn install_package(&self, others: &[&str]) -> Result<()> {
        let pip = || {
            let mut pip = Command::new(&self.python);
            pip.args(["-m", "pip", "install", "--quiet"]);
            pip
        };
        others.iter().try_for_each(|other| run(pip().arg(other)).map(drop))?;
        run(pip().arg("--force-reinstall").arg(self.scripts.join("../../crates/python"))).map(drop)
    }

    /// Returns the table that `calls.py` prints.
    pub fn time_python_calls(&self, folder: &Path) -> Result<String> {
        self.install_package(&[])?;
        let counts = [self.rows.to_string(), self.runs.to_string()];
        run(Command::new(&self.python).arg(self.script("calls.py")).arg(folder).args(counts))
    }

    pub fn peer(&self, name: &str, job: &str, extension: &str) -> Contestant {
        let (mut command, output) =
            (self.peers(job), self.data.join(job).with_extension(extension));
        command.arg(&output);
        Contestant { name: name.into(), command, output, reset: None }
    }

    pub fn script(&self, name: &str) -> PathBuf {
        self.scripts.join(name)
    }

    /// `siftload VERB… PIPELINE` with the folder of the data, a Parquet file, and further arguments.
    pub fn siftload(&self, name: &str, verb: &[&str], pipeline: &str, args: &[&str]) -> Contestant {
        self.siftload_to(name, "parquet", verb, pipeline, args)
    }

    /// The same for an output with another extension.
    pub fn siftload_to(
        &self,
        name: &str,
        extension: &str,
        verb: &[&str],
        pipeline: &str,
        args: &[&str],
    ) -> Contestant {
        let output = self.data.join(name.replace([' ', ','], "-")).with_extension(extension);
        let mut command = self.binary("siftload");
        command.args(verb).arg(self.scripts.join(pipeline)).args(args);
        command.args([
            "--set",
            &format!("dir={}", self.data.display()),
            "--set",
            &format!("out={}", output.display()),
        ]);
        Contestant { name: name.into(), command, output, reset: None }
    }

    /// Runs the contestants in turn, so that the machine's moods fall on all alike, after one round
    /// that is not counted. Prints a table, and returns its figures.
    pub fn race<const N: usize>(
        &self,
        title: &str,
        contestants: &mut [Contestant; N],
    ) -> Result<[Figures; N]> {
        self.race_any(title, contestants).map(|figures| std::array::from_fn(|index| figures[index]))
    }

    pub fn race_any(&self, title: &str, contestants: &mut [Contestant]) -> Result<Vec<Figures>> {
        let mut rounds = Vec::new();
        for _ in 0..=self.runs {
            rounds.push(contestants.iter_mut().map(Contestant::time).collect::<Result<Vec<_>>>()?);
        }
        println!("\n{title:<34}{:>9}{:>15}{:>10}{:>10}", "seconds", "range", "peak MiB", "new MB");
        Ok((0..contestants.len())
            .map(|index| {
                let sorted = |figure: fn(&Figures) -> f64| {
                    let mut values: Vec<f64> =
                        rounds[1..].iter().map(|round| figure(&round[index])).collect();
                    values.sort_by(f64::total_cmp);
                    values
                };
                let (times, middle) = (sorted(|run| run.seconds), self.runs / 2);
                let median = Figures {
                    seconds: times[middle],
                    mebibytes: sorted(|run| run.mebibytes)[middle],
                    file_bytes: sorted(|run| run.file_bytes)[middle],
                };
                let range = format!("{:.2} to {:.2}", times[0], times[self.runs - 1]);
                println!(
                    "  {:<32}{:>9.2}{range:>15}{:>10.0}{:>10.1}",
                    contestants[index].name,
                    median.seconds,
                    median.mebibytes,
                    median.file_bytes / 1e6
                );
                median
            })
            .collect())
    }
}

impl Contestant {
    pub fn clear(&self) {
        let _ = fs::remove_file(&self.output).or_else(|_| fs::remove_dir_all(&self.output));
        let _ = fs::remove_dir_all(self.output.with_added_extension("state"));
    }

    pub fn time(&mut self) -> Result<Figures> {
        self.clear();
        self.reset.as_ref().map_or(Ok(()), |reset| reset())?;
        let seeded_bytes = sync(&self.output)?;
        let log = self.output.with_extension("log");
        let mut timer = Command::new(std::env::current_exe()?);
        timer.args(["time", "--"]).arg(self.command.get_program()).args(self.command.get_args());
        timer.current_dir(self.command.get_current_dir().unwrap_or(Path::new(".")));
        let timed = timer.stderr(fs::File::create(&log)?).output()?;
        ensure!(timed.status.success(), "{} failed:\n{}", self.name, fs::read_to_string(log)?);
        let printed = String::from_utf8(timed.stdout)?;
        let (seconds, peak) = printed.trim().split_once(' ').context("a timing has two figures")?;
        // Off the clock: the peers do not sync, and the next run must not pay for that.
        let file_bytes = sync(&self.output)?.saturating_sub(seeded_bytes) as f64;
        Ok(Figures {
            seconds: seconds.parse()?,
            mebibytes: peak.parse::<f64>()? / f64::from(1 << 20),
            file_bytes,
        })
    }
}

/// Syncs a file or the files in a folder, if there is one, and returns their size.
fn sync(path: &Path) -> io::Result<u64> {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| sync(&entry?.path())).sum(),
        Err(_) if !path.exists() => Ok(0),
        Err(_) => fs::File::open(path)
            .and_then(|file| file.sync_all().and(file.metadata()))
            .map(|file| file.len()),
    }
}

/// Copies a file or a folder.
pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_file() {
        return fs::copy(from, to).map(drop);
    }
    fs::create_dir(to)?;
    fs::read_dir(from)?.try_for_each(|entry| {
        entry.and_then(|entry| copy(&entry.path(), &to.join(entry.file_name())))
    })
}

/// Prints a command's seconds and peak bytes. A child's peak starts at its parent's, so this runs
/// in a fresh process, not in the one that generated the data.
pub fn time(program: &OsStr, args: &[OsString]) -> Result<()> {
    let start = Instant::now();
    let usage = Command::new(program).args(args).stdout(Stdio::null()).spawn()?.wait4()?;
    ensure!(usage.status.success(), "it ended with {}", usage.status);
    println!("{} {}", start.elapsed().as_secs_f64(), usage.rusage.maxrss);
    Ok(())
}

/// Runs a command to its end, and returns what it printed.
pub fn run(command: &mut Command) -> Result<String> {
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot start {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(String::from_utf8(output.stdout)?)
}
