//! What follows the commit point, in the run that reached it or in the next.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::error::failed;
use crate::record::{
    Intent, LockRecord, PublishAction, PublishStep, intent_path, parse, staged_prefix,
};
use crate::{CommitError, DatabaseError, Disk, RecoveryHooks, Target};
use crate::{folder_of, if_found};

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
    let intent = intent_path(&target.home().join(&claim.intent_folder), &claim.run);
    if let Some(steps) = read_steps(disk, &intent).map_err(failed("read", &intent))? {
        let committed = match steps.iter().find(|step| step.action == PublishAction::Decide) {
            None => Ok(true),
            Some(step) => surroundings.has_committed(&step.target, &step.staged),
        };
        match committed {
            Ok(true) => {
                let mut redo = |step: &PublishStep| surroundings.redo(&step.target, &step.staged);
                publish(disk, &intent, &steps, &mut redo)?;
            }
            Ok(false) => withdraw(disk, &intent)?,
            // Someone who holds another of the targets has settled it meanwhile.
            Err(_) if disk.lacks(&intent) => {}
            Err(source) => return Err(CommitError::InDoubt { source }),
        }
    }
    remove_staged(disk, target, &claim.run, claim.number, &intent)
}

fn read_steps(disk: &Disk, path: &Path) -> io::Result<Option<Vec<PublishStep>>> {
    let Some(bytes) = disk.read(path)? else { return Ok(None) };
    let intent: Intent = parse(&bytes)?.ok_or_else(|| io::Error::other("it is damaged"))?;
    let absolute = |relative: &Path| disk.resolve(&folder_of(path).join(relative));
    intent.steps.iter().map(|step| step.with_paths(absolute).map(Some)).collect()
}

/// Removes whatever a transaction staged for a target and did not publish.
pub(crate) fn remove_staged(
    disk: &Disk,
    target: &Target,
    run: &str,
    number: usize,
    intent: &Path,
) -> Result<(), CommitError> {
    let (home, prefix) = (target.home(), staged_prefix(run, number));
    let mut leftovers = disk.list(home).map_err(failed("list", home))?;
    leftovers.retain(|path| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
    });
    leftovers.insert(0, intent.with_extension("tmp"));
    leftovers.iter().try_for_each(|path| disk.remove(path).map_err(failed("remove", path)))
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
    intent: &Path,
    steps: &[PublishStep],
    commit_database: &mut dyn FnMut(&PublishStep) -> Result<(), DatabaseError>,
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
                if_found(disk.rename(&step.staged, &kept, true)).map_err(failed("keep", &kept))?;
                overtaken = Some((step.target.clone(), kept, source));
            }
        }
        withdraw(disk, intent)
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
    let (target, mut unsynced) = (&steps[0].target, None::<PathBuf>);
    // Each is durable before the next appears, so that no table gets ahead of its state, and no
    // log ahead of its data.
    let sync = |folder: Option<PathBuf>| {
        let Some(folder) = folder else { return Ok(()) };
        if_found(disk.sync_folder(&folder)).map(drop).map_err(failed("sync", &folder))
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
                if_found(disk.rename(&step.staged, target, true))
                    .map_err(failed("replace", target))?;
                unsynced = Some(folder_of(target).into());
            }
            PublishAction::Create(name) => {
                let to = target.join(name);
                if unsynced.as_deref() != Some(folder_of(&to)) {
                    if !disk.exists(folder_of(&to)) && disk.exists(&step.staged) {
                        disk.storage.make_folder(folder_of(&to)).map_err(failed("create", &to))?;
                        sync(unsynced.replace(target.clone()).filter(|folder| folder != target))?;
                    }
                    sync(unsynced.replace(folder_of(&to).into()))?;
                }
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
