//! What follows the commit point, in the run that reached it or in the next.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::error::failed;
use crate::record::{
    Intent, LockRecord, PublishAction, PublishStep, intent_path, parse, saved_steps, staged_prefix,
};
use crate::{CommitError, DatabaseError, Disk, RecoveryHooks, Target};
use crate::{claim, folder_of, if_found, place};

/// Finishes or undoes the transaction that left `claim` in the lock of `target`.
pub(crate) fn recover(
    disk: &Disk,
    target: &Target,
    claim: &[u8],
    surroundings: &dyn RecoveryHooks,
) -> Result<(), CommitError> {
    // A claim is written whole before anything is staged, so a broken one has nothing to undo.
    let claim = parse::<LockRecord>(claim).map_err(failed("read", &target.lock_path()))?;
    let Some(claim) = claim.filter(|claim| claim.run.chars().all(|c| c.is_ascii_alphanumeric()))
    else {
        return Ok(());
    };
    if let Some(leader) = &claim.leader {
        claim::settle(disk, leader, &claim.run, None, surroundings)?;
    }
    let intent = intent_path(&place::join(target.home(), &claim.intent_folder), &claim.run);
    if let Some(steps) = read_steps(disk, &intent).map_err(failed("read", &intent))? {
        finish(disk, &steps, surroundings, &|| disk.lacks(&intent), &mut |_| {
            withdraw(disk, &intent)
        })?;
    }
    remove_staged(disk, target, &claim.run, claim.number)?;
    remove_draft(disk, &intent)
}

/// Takes the steps of an abandoned transaction, unless its database has not committed it. Then
/// `end` is told which it was.
pub(crate) fn finish(
    disk: &Disk,
    steps: &[PublishStep],
    hooks: &dyn RecoveryHooks,
    is_settled: &dyn Fn() -> bool,
    end: &mut dyn FnMut(bool) -> Result<(), CommitError>,
) -> Result<(), CommitError> {
    let committed = match steps.iter().find(|step| step.action == PublishAction::Decide) {
        None => Ok(true),
        Some(step) => hooks.has_committed(&step.target, &step.staged),
    };
    match committed {
        Ok(true) => {
            publish(disk, steps, &mut |step| hooks.redo(&step.target, &step.staged), &mut || {
                end(true)
            })
        }
        Ok(false) => end(false),
        // Someone who holds another of the targets has settled it meanwhile.
        Err(_) if is_settled() => Ok(()),
        Err(source) => Err(CommitError::InDoubt { source }),
    }
}

fn read_steps(disk: &Disk, path: &Path) -> io::Result<Option<Vec<PublishStep>>> {
    let Some(bytes) = disk.read(path)? else { return Ok(None) };
    let intent: Intent = parse(&bytes)?.ok_or_else(|| io::Error::other("it is damaged"))?;
    saved_steps(disk, &intent.steps, path).map(Some)
}

/// Removes whatever a transaction staged for a target and did not publish.
pub(crate) fn remove_staged(
    disk: &Disk,
    target: &Target,
    run: &str,
    number: usize,
) -> Result<(), CommitError> {
    let home = target.home();
    let leftovers = disk.list(home, &staged_prefix(run, number)).map_err(failed("list", home))?;
    leftovers.iter().try_for_each(|(path, _)| disk.remove(path).map_err(failed("remove", path)))
}

/// Removes an intent that was being written. In a bucket there is none.
pub(crate) fn remove_draft(disk: &Disk, intent: &Path) -> Result<(), CommitError> {
    let draft = intent.with_extension("tmp");
    if place::is_remote(intent) {
        Ok(())
    } else {
        disk.remove(&draft).map_err(failed("remove", &draft))
    }
}

/// Removes an intent for good, so that it cannot come back without the files that it names.
pub(crate) fn withdraw(disk: &Disk, intent: &Path) -> Result<(), CommitError> {
    let removed = disk.remove(intent).and_then(|()| disk.sync_folder(folder_of(intent)));
    if_found(removed).map(drop).map_err(failed("remove", intent))
}

/// Takes each step that is still to take, then drops the intent. It needs no further locks: anyone
/// who holds one of these targets has been through here first, and a step works once.
pub(crate) fn publish(
    disk: &Disk,
    steps: &[PublishStep],
    commit_database: &mut dyn FnMut(&PublishStep) -> Result<(), DatabaseError>,
    withdraw: &mut dyn FnMut() -> Result<(), CommitError>,
) -> Result<(), CommitError> {
    let decided = steps.iter().filter(|step| step.action == PublishAction::Decide);
    let (mut published, mut overtaken) = (decided.map(|step| step.target.clone()).collect(), None);
    let mut take_all = || {
        for steps in steps.chunk_by(|a, b| a.target == b.target) {
            if let Some((step, source)) =
                publish_target(disk, steps, commit_database, &mut published)?
            {
                // Left in place, it would stop every later run too.
                let kept = step.staged.with_extension("unpublished");
                let kept = kept
                    .with_file_name(format!("_{}", kept.file_name().unwrap_or_default().display()));
                let renamed = if_found(disk.rename(&step.staged, &kept, true))
                    .map_err(failed("keep", &kept))?;
                let kept = renamed.map(|()| kept).unwrap_or_default();
                overtaken = Some((step.target.clone(), kept, source));
            }
        }
        withdraw()
    };
    match (take_all(), overtaken) {
        (Ok(()), None) => Ok(()),
        (_, Some((target, kept, source))) => {
            Err(CommitError::Overtaken { target, kept, source, published })
        }
        (Err(cause), None) => Err(CommitError::Unfinished { published, cause: Box::new(cause) }),
    }
}

/// Returns the step that can never be taken, if there is one, with the reason.
fn publish_target<'a>(
    disk: &Disk,
    steps: &'a [PublishStep],
    commit_database: &mut dyn FnMut(&PublishStep) -> Result<(), DatabaseError>,
    published: &mut Vec<PathBuf>,
) -> Result<Option<(&'a PublishStep, io::Error)>, CommitError> {
    let (target, mut unsynced) = (&steps[0].target, BTreeSet::<PathBuf>::new());
    // A target is durable before the next appears, and its last file after its others, so that no
    // table gets ahead of its state, and no log ahead of its data.
    let sync = |folders: BTreeSet<PathBuf>| {
        let sync = |folder: &PathBuf| {
            if_found(disk.sync_folder(folder)).map(drop).map_err(failed("sync", folder))
        };
        place::each(&Vec::from_iter(folders), true, sync).into_iter().collect::<Result<(), _>>()
    };
    for step in steps {
        match &step.action {
            PublishAction::Decide => return Ok(None),
            PublishAction::Redo => match commit_database(step) {
                Err(DatabaseError { source, refused: true }) => return Ok(Some((step, source))),
                Err(_) if disk.lacks(&step.staged) => {}
                outcome => outcome.map_err(|error| failed("commit", target)(error.source))?,
            },
            PublishAction::Replace => {
                match if_found(disk.rename(&step.staged, target, true)) {
                    Err(error) if error.kind() == ErrorKind::StaleNetworkFileHandle => {
                        return Ok(Some((step, error)));
                    }
                    outcome => _ = outcome.map_err(failed("replace", target))?,
                }
                unsynced.insert(folder_of(target).into());
            }
            PublishAction::Create(name) => {
                let to = target.join(name);
                if !place::is_remote(&to)
                    && !disk.exists(folder_of(&to))
                    && disk.exists(&step.staged)
                {
                    let made =
                        disk.storage(&to).and_then(|storage| storage.make_folder(folder_of(&to)));
                    unsynced.extend(
                        made.map_err(failed("create", &to))?
                            .iter()
                            .map(|made| folder_of(made).into()),
                    );
                }
                if std::ptr::eq(step, &steps[steps.len() - 1]) {
                    sync(std::mem::take(&mut unsynced))?;
                }
                unsynced.insert(folder_of(&to).into());
                match if_found(disk.rename(&step.staged, &to, false)) {
                    Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                        return Ok(Some((step, taken())));
                    }
                    outcome => _ = outcome.map_err(failed("create", &to))?,
                }
            }
        }
    }
    published.push(target.clone());
    sync(unsynced).map(|()| None)
}

pub(crate) fn taken() -> io::Error {
    io::Error::new(ErrorKind::AlreadyExists, "another program has changed it in the meantime")
}
