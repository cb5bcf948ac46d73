//! All or nothing, whatever fails.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use siftload_commit::{CommitError, Disk, Operation, Target, Transaction};

fn targets(folder: &Path) -> Vec<PathBuf> {
    ["state/ids", "out/a", "out/b"].map(|name| folder.join(name)).into()
}

fn begin(paths: &[PathBuf], disk: Disk) -> Result<Transaction, CommitError> {
    Transaction::begin(&paths.iter().cloned().map(Target::File).collect::<Vec<_>>(), disk, &())
}

fn write_all(targets: &[PathBuf], disk: Disk, text: &str) -> Result<(), CommitError> {
    let transaction = begin(targets, disk)?;
    for (number, path) in targets.iter().enumerate() {
        let mut file = transaction.stage(number)?;
        let failed = |source| CommitError::Io { action: "write", path: path.clone(), source };
        file.write_all(text.as_bytes()).map_err(failed)?;
        transaction.replace(file)?;
    }
    transaction.commit()
}

fn contents(targets: &[PathBuf]) -> Vec<String> {
    targets.iter().map(|path| fs::read_to_string(path).unwrap()).collect()
}

fn file_count(folder: &Path) -> usize {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.map(|path| if path.is_dir() { file_count(&path) } else { 1 }).sum()
}

/// Fails operation number `at`; with `crash`, every later one too, as if the process had died.
fn failing(at: usize, crash: bool) -> (Disk, Arc<AtomicUsize>) {
    let count = Arc::new(AtomicUsize::new(0));
    let counter = count.clone();
    let disk = Disk::observed(move |_, _| {
        let number = counter.fetch_add(1, Ordering::SeqCst);
        if number == at || (crash && number > at) {
            Err(io::Error::other("injected"))
        } else {
            Ok(())
        }
    });
    (disk, count)
}

#[test]
fn a_failure_at_any_step_leaves_all_old_or_all_new() {
    for (crash, count) in [(false, 1), (true, 1), (false, 3), (true, 3)] {
        let mut outcomes = Vec::new();
        for at in 0.. {
            let folder = tempfile::tempdir().unwrap();
            let before = &targets(&folder.path().join("before"))[..count];
            write_all(before, Disk::default(), "old").unwrap();
            let (disk, operations) = failing(at, crash);
            let expected = match write_all(before, disk, "new") {
                Err(CommitError::Io { .. }) => "old",
                Ok(()) | Err(CommitError::Unfinished { .. }) => "new",
                Err(other) => panic!("{other}"),
            };
            assert!(contents(before).is_sorted(), "a table got ahead of the state at step {at}");

            // Any one target leads to the recovery of all, even after the folder has moved.
            fs::rename(folder.path().join("before"), folder.path().join("after")).unwrap();
            let after = &targets(&folder.path().join("after"))[..count];
            drop(begin(&after[count - 1..], Disk::default()).unwrap());
            assert_eq!(contents(after), vec![expected; count], "step {at}");
            drop(begin(after, Disk::default()).unwrap());
            assert_eq!(file_count(folder.path()), count, "step {at} left files behind");
            outcomes.push(expected);
            if operations.load(Ordering::SeqCst) <= at {
                break;
            }
        }
        outcomes.dedup();
        assert_eq!(outcomes, ["old", "new"], "there is one commit point");
    }
}

#[test]
fn a_file_is_synced_before_it_is_renamed() {
    let folder = tempfile::tempdir().unwrap();
    let log = Arc::new(Mutex::new(Vec::new()));
    let seen = log.clone();
    let disk = Disk::observed(move |operation, path| {
        seen.lock().unwrap().push((operation, path.to_owned()));
        Ok(())
    });
    write_all(&targets(folder.path()), disk, "new").unwrap();
    let log = log.lock().unwrap();
    let renames: Vec<_> = (0..log.len()).filter(|&at| log[at].0 == Operation::Rename).collect();
    assert_eq!(renames.len(), 4);
    for at in renames {
        let last = log[..at].iter().rfind(|(_, path)| *path == log[at].1).unwrap();
        assert_eq!(last.0, Operation::Sync);
        assert_eq!(log[at + 1], (Operation::Sync, log[at].1.parent().unwrap().to_owned()));
    }
}

#[test]
fn writers_take_turns_whatever_their_order() {
    let folder = tempfile::tempdir().unwrap();
    let forward = targets(folder.path());
    write_all(&forward, Disk::default(), "0").unwrap();
    let backward: Vec<_> = forward.iter().rev().cloned().collect();
    thread::scope(|scope| {
        for targets in [&forward, &backward, &forward] {
            scope.spawn(move || {
                for _ in 0..10 {
                    let transaction = begin(targets, Disk::default()).unwrap();
                    for (number, old) in contents(targets).iter().enumerate() {
                        let mut file = transaction.stage(number).unwrap();
                        write!(file, "{}", old.parse::<u32>().unwrap() + 1).unwrap();
                        transaction.replace(file).unwrap();
                    }
                    transaction.commit().unwrap();
                }
            });
        }
    });
    assert_eq!(contents(&forward), ["30"; 3]);
}

#[test]
fn giving_up_leaves_no_folder_behind() {
    let folder = tempfile::tempdir().unwrap();
    let transaction = begin(&[folder.path().join("a/b/c")], Disk::default()).unwrap();
    transaction.stage(0).unwrap().write_all(b"never").unwrap();
    drop(transaction);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn a_newer_record_is_refused_and_kept() {
    let folder = tempfile::tempdir().unwrap();
    let lock = folder.path().join(".a.siftload-lock");
    fs::write(&lock, r#"{"version":3}"#).unwrap();
    let error = write_all(&[folder.path().join("a")], Disk::default(), "new").unwrap_err();
    assert!(error.to_string().contains("upgrade siftload"), "{error}");
    assert!(lock.exists());
}

#[cfg(unix)]
#[test]
fn links_and_permissions_survive() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let (real, link) = (folder.path().join("real"), folder.path().join("link"));
    fs::write(&real, "old").unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o600)).unwrap();
    symlink(&real, &link).unwrap();
    write_all(std::slice::from_ref(&link), Disk::default(), "new").unwrap();
    assert!(link.is_symlink());
    assert_eq!(fs::read_to_string(&real).unwrap(), "new");
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

/// Stages a state file, and a folder's data file and log entry.
fn stage_table(folder: &Path, disk: Disk) -> Transaction {
    let targets = [Target::File(folder.join("ids")), Target::Folder(folder.join("table"))];
    let transaction = Transaction::begin(&targets, disk, &()).unwrap();
    transaction.replace(transaction.stage(0).unwrap()).unwrap();
    for name in ["data", "log/1"] {
        transaction.create(transaction.stage(1).unwrap(), name).unwrap();
    }
    transaction
}

fn write_as_a_stranger(folder: &Path) {
    fs::create_dir_all(folder.join("table/log")).unwrap();
    fs::write(folder.join("table/log/1"), "theirs").unwrap();
}

#[test]
fn a_name_that_is_taken_before_the_commit_point_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let transaction = stage_table(folder.path(), Disk::default());
    write_as_a_stranger(folder.path());
    assert!(matches!(transaction.commit(), Err(CommitError::Io { .. })));
    assert_eq!(file_count(folder.path()), 1);
}

#[test]
fn a_name_that_is_taken_after_it_is_reported_once_and_not_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let dies_publishing = Disk::observed(|operation, path| {
        let in_table = path.parent().unwrap().ends_with("table");
        if operation == Operation::Rename && in_table {
            Err(io::Error::other("injected"))
        } else {
            Ok(())
        }
    });
    let outcome = stage_table(folder.path(), dies_publishing).commit();
    assert!(matches!(outcome, Err(CommitError::Unfinished { .. })));
    write_as_a_stranger(folder.path());

    let next = || begin(&[folder.path().join("ids")], Disk::default());
    let Err(CommitError::Overtaken { kept, published, .. }) = next() else { panic!() };
    assert!(kept.exists() && published.len() == 1);
    assert_eq!(fs::read_to_string(folder.path().join("table/log/1")).unwrap(), "theirs");
    next().unwrap();
}
