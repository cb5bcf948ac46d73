//! Runs that are interrupted, and output that nobody reads.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::cases::files;
use crate::siftload;

/// Its log fills the pipe, so a run stands still, with files staged, until that is read.
const PIPELINE: &str = r#"<pipeline>
  <log name="misses"/>
  <dimension name="Brand"/><dimension name="None"/>
  <source from="feed.csv"/>
  <match field="brand" dimension="Brand" unmatched="generate"/>
  <match field="brand" dimension="None" log="misses" into="none"/>
  <load to="out/a.parquet" mode="replace"/>
  <load to="out/delta" mode="auto-correct" key="brand"/>
  <load to="out/a.sqlite#t" mode="append"/>
</pipeline>"#;

fn prepare() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("p.xml"), PIPELINE).unwrap();
    let rows: String = (0..20_000).map(|row| format!("brand {row}\n")).collect();
    fs::write(folder.path().join("feed.csv"), format!("brand\n{rows}")).unwrap();
    folder
}

/// Returns once it has said something.
fn start(folder: &Path) -> (Child, impl Read + use<>, String) {
    let mut run = siftload(folder).args(["run", "p.xml"]).stderr(Stdio::piped()).spawn().unwrap();
    let (mut said, mut first) = (BufReader::new(run.stderr.take().unwrap()), String::new());
    said.read_line(&mut first).unwrap();
    (run, said, first)
}

fn stop(mut run: Child, mut said: impl Read, signal: i32) {
    let script = format!("kill -{signal} {}", run.id());
    assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    let mut rest = String::new();
    said.read_to_string(&mut rest).unwrap();
    assert_eq!(run.wait().unwrap().signal(), Some(signal));
    assert!(rest.ends_with("the run was interrupted; nothing was published\n"));
}

#[test]
fn a_signal_ends_a_run_and_one_that_waits_and_leaves_no_file() {
    for signal in [2, 15] {
        let folder = prepare();
        let before = files(folder.path());
        let (running, said, _) = start(folder.path());
        assert_ne!(files(folder.path()), before);
        let (waiting, said_waiting, first) = start(folder.path());
        assert!(first.starts_with("waiting for another run"));
        stop(waiting, said_waiting, signal);
        stop(running, said, signal);
        assert_eq!(files(folder.path()), before);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), before.len());
    }
}

fn closed() -> Stdio {
    let (_, writer) = std::io::pipe().unwrap();
    writer.into()
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_disk_is() {
    let folder = prepare();
    let commands = [
        "run p.xml --json",
        "show out/a.parquet --format csv",
        "show out/delta",
        "history out/delta",
        "preview feed.csv",
        "init feed.csv --to -",
        "dim tree p.xml",
        "generate completions bash",
        "generate man",
    ];
    for command in commands {
        let exit = |out: Stdio| {
            siftload(folder.path())
                .args(command.split(' '))
                .stdout(out)
                .stderr(closed())
                .status()
                .unwrap()
                .code()
        };
        assert_eq!(exit(closed()), Some(0), "{command}");
        if let Ok(full) = File::options().write(true).open("/dev/full") {
            assert_eq!(exit(full.into()), Some(3), "{command}");
        }
    }
    assert!(files(folder.path()).iter().all(|file| !file.to_string_lossy().contains("siftload-")));
}
