//! Each folder under `fixtures/` is a case. Its `case.txt` holds commands and what they print.
//!
//! A line that starts with `$ ` is a command: `siftload …`, `show TABLE`, `cat FILE`, `ls`,
//! `write FILE LINE…`, `cp FROM TO` or `rm PATH`. One that starts with `# ` is a remark. Every case runs in a copy of
//! its folder, once for each of several settings. `BLESS=1` rewrites the files; `CASE=name` picks one.

use std::fs;
use std::path::{Path, PathBuf};

use arrow::util::display::{ArrayFormatter, FormatOptions};
use siftload_core::value::FieldType;

use crate::{read_table, siftload};

const SETTINGS: [&[&str]; 3] =
    [&[], &["--threads", "1", "--batch-size", "1"], &["--threads", "3", "--batch-size", "2"]];

#[test]
fn every_case_prints_what_it_should_under_every_setting() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures");
    let mut cases: Vec<PathBuf> =
        fs::read_dir(fixtures).unwrap().map(|entry| entry.unwrap().path()).collect();
    cases.retain(|case| {
        case.is_dir() && std::env::var("CASE").map_or(true, |name| case.ends_with(name))
    });
    assert!(!cases.is_empty());
    let mut failures = Vec::new();
    for case in &cases {
        let file = case.join("case.txt");
        if std::env::var_os("BLESS").is_some() {
            fs::write(&file, play(case, &fs::read_to_string(&file).unwrap(), &[])).unwrap();
        }
        let expected = fs::read_to_string(&file).unwrap();
        for settings in SETTINGS {
            let actual = play(case, &expected, settings);
            let ended = |text| str::lines(text).chain(["(the end)"]);
            if let Some((line, (actual, expected))) =
                (1..).zip(ended(&actual).zip(ended(&expected))).find(|(_, (a, b))| a != b)
            {
                failures.push(format!(
                    "{}:{line} {settings:?}\n  expected: {expected}\n  actual:   {actual}",
                    file.display()
                ));
            }
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

fn play(case: &Path, script: &str, settings: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    // Running an example by hand leaves these behind.
    for file in files(case).iter().filter(|file| {
        !file.starts_with("out") && !file.starts_with("state") && !file.starts_with("review.csv")
    }) {
        copy(&case.join(file), &folder.path().join(file));
    }
    transcript(script, folder.path(), settings)
}

/// Runs the commands of a script in a folder, and gives it back with what they print.
pub fn transcript(script: &str, folder: &Path, settings: &[&str]) -> String {
    let mut transcript = String::new();
    for line in script.lines() {
        if line.starts_with("# ") {
            transcript += &format!("{line}\n");
        } else if let Some(command) = line.strip_prefix("$ ") {
            transcript += &format!("{line}\n{}\n", run(&words(command), folder, settings));
        }
    }
    transcript.trim_end().to_owned() + "\n"
}

/// Splits at spaces, except within single quotes.
fn words(command: &str) -> Vec<&str> {
    let parts = command.split('\'').enumerate();
    parts
        .flat_map(
            |(place, part)| {
                if place % 2 == 1 { vec![part] } else { part.split_whitespace().collect() }
            },
        )
        .collect()
}

fn run(words: &[&str], folder: &Path, settings: &[&str]) -> String {
    match *words {
        ["siftload", ref args @ ..] => {
            let output = siftload(folder)
                .args(args)
                .args(if matches!(args[0], "run" | "check" | "dim") { settings } else { &[] })
                .args((args[0] == "run" && settings.contains(&"3")).then_some("--memory=1B"))
                .env("FEED_PASSWORD", "hunter2")
                .output()
                .unwrap();
            let printed = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
            let status = if output.status.success() {
                String::new()
            } else {
                format!("[exit {}]\n", output.status.code().unwrap())
            };
            printed.lines().map(|line| without_time(line.trim_end()) + "\n").collect::<String>()
                + &status
        }
        ["show" | "cat", file] if !folder.join(file).exists() => "there is no such file\n".into(),
        ["show", table] => show(&folder.join(table)),
        ["cat", file] => {
            fs::read_to_string(folder.join(file)).unwrap().trim_start_matches('\u{feff}').into()
        }
        ["ls"] => files(folder).iter().map(|file| format!("{}\n", file.display())).collect(),
        ["write", file, ref lines @ ..] => {
            let path = folder.join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, lines.join("\n") + "\n").unwrap();
            String::new()
        }
        ["cp", from, to] => {
            copy(&folder.join(from), &folder.join(to));
            String::new()
        }
        ["rm", path] => {
            fs::remove_dir_all(folder.join(path))
                .or_else(|_| fs::remove_file(folder.join(path)))
                .unwrap();
            String::new()
        }
        _ => panic!("unknown command: {words:?}"),
    }
}

fn without_time(line: &str) -> String {
    match line.split_once(" in ").filter(|_| line.starts_with("read ")) {
        Some((before, after)) => format!("{before} in 0.00 s{}", after.split_once(" s").unwrap().1),
        None => line.into(),
    }
}

fn show(path: &Path) -> String {
    let table = read_table(path);
    let options = FormatOptions::new().with_null("∅");
    let columns: Vec<Vec<String>> = (table.schema().fields().iter().zip(table.columns()))
        .map(|(field, column)| {
            let values = ArrayFormatter::try_new(column, &options).unwrap();
            let cells = (0..column.len())
                .map(|row| values.value(row).to_string().replace('\n', "\\n").replace('\r', "\\r"));
            let data_type =
                FieldType::of(field.data_type()).map_or("other".into(), |known| known.to_string());
            [field.name().clone(), data_type].into_iter().chain(cells).collect()
        })
        .collect();
    let line = |row: usize| {
        let cell = |column: &Vec<String>| {
            format!(
                "| {:1$} ",
                column[row],
                column.iter().map(|cell| cell.chars().count()).max().unwrap()
            )
        };
        columns.iter().map(cell).collect::<String>() + "|\n"
    };
    (0..table.num_rows() + 2).map(line).collect()
}

/// Every file below a folder, by its path from there, in order.
pub fn files(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        found.extend(if entry.path().is_dir() {
            files(&entry.path()).iter().map(|file| name.join(file)).collect()
        } else {
            vec![name]
        });
    }
    found.sort();
    found
}

pub fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to.parent().unwrap()).unwrap();
    fs::copy(from, to).unwrap();
}
