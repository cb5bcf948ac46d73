//! What stands for a lock in a bucket: a record beside the target, which only conditional writes change.
//!
//! A transaction's first claim is its *leader*, and the others name that. The write that puts the
//! steps into the leader is the commit point. The holder rewrites its leader now and then, and
//! others wait as long as they see that. They end a silent transaction by writing its leader
//! themselves, after which its own write must fail. So a clock decides how long they wait, and never
//! who commits.
//!
//! A claim is never removed, since a removal cannot have a condition and might hit the next holder.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::disk::bucket;
use crate::error::failed;
use crate::publish::{finish, remove_staged};
use crate::record::{
    Intent, PublishAction, PublishStep, VERSION, intent_path, parse, saved_steps, steps_to_save,
};
use crate::storage::Versioned;
use crate::{CommitError, Disk, Operation, RecoveryHooks, Target, folder_of, place};

const PATIENCE: Duration = Duration::from_secs(30);
const PATIENCE_VARIABLE: &str = "SIFTLOAD_TAKEOVER_SECONDS";
/// The signs of life within that time.
const BEATS: u32 = 6;
const POLL: Duration = Duration::from_millis(250);
/// S3 refuses a client whose clock is further off.
const CLOCK_SKEW: Duration = Duration::from_mins(15);

#[derive(Clone, Serialize, Deserialize)]
struct ClaimRecord {
    version: u32,
    run: String,
    /// The target's number in its transaction.
    number: usize,
    leader: PathBuf,
    phase: Phase,
    /// How many milliseconds of silence mean that the holder is gone.
    patience: u64,
    /// No two records are the same, so neither are their tags.
    beat: u64,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Phase {
    Working,
    Committed(Vec<PublishStep>),
    /// It is published or undone, and may have left staged files.
    Ended,
    Free,
}

impl ClaimRecord {
    fn is_open_for(&self, run: &str) -> bool {
        self.run == run && matches!(self.phase, Phase::Working | Phase::Committed(_))
    }

    fn leader(&self, disk: &Disk, own: &Path) -> io::Result<PathBuf> {
        disk.resolve(&place::join(folder_of(own), &self.leader))
    }
}

fn read(path: &Path) -> io::Result<Option<(ClaimRecord, Versioned)>> {
    let Some(found) = bucket(path)?.get(path)? else { return Ok(None) };
    let is_sound = |record: &ClaimRecord| record.run.chars().all(|c| c.is_ascii_alphanumeric());
    let record = parse(&found.bytes)?.filter(is_sound);
    let damaged =
        || io::Error::other(format!("{} is damaged; remove it while nothing runs", path.display()));
    Ok(Some((record.ok_or_else(damaged)?, found)))
}

fn swap(path: &Path, old: Option<&str>, record: &ClaimRecord) -> io::Result<Option<String>> {
    bucket(path)?.swap(path, old, &serde_json::to_vec(record)?)
}

/// Whether the transaction that has a claim is past its commit point, and still open.
pub(crate) fn is_committed(disk: &Disk, path: &Path) -> Option<bool> {
    let (own, _) = read(path).ok()??;
    let (leader, _) = read(&own.leader(disk, path).ok()?).ok()??;
    Some(leader.run == own.run && matches!(leader.phase, Phase::Committed(_)))
}

/// Returns once a transaction has ended, and ends it if its holder is gone. `wanted` is the target
/// that is waited for; with none, a local lock has shown the holder to be dead.
pub(crate) fn settle(
    disk: &Disk,
    leader: &Path,
    run: &str,
    wanted: Option<&Path>,
    hooks: &dyn RecoveryHooks,
) -> Result<(), CommitError> {
    let open = || read(leader).map(|found| found.filter(|(record, _)| record.is_open_for(run)));
    let mut last_sign: Option<(String, Instant)> = None;
    while let Some((record, found)) = open().map_err(failed("read", leader))? {
        let (is_first, patience) = (last_sign.is_none(), Duration::from_millis(record.patience));
        last_sign.take_if(|(tag, _)| *tag != found.tag);
        let (_, since) = last_sign.get_or_insert_with(|| (found.tag.clone(), Instant::now()));
        let age = found.modified.elapsed().unwrap_or_default().saturating_sub(CLOCK_SKEW);
        if let Some(wanted) = wanted.filter(|_| since.elapsed().max(age) < patience) {
            if is_first {
                hooks.waiting(wanted);
            }
            disk.cancel.check().map_err(failed("lock", wanted))?;
            std::thread::sleep(POLL);
            continue;
        }
        let end = || {
            let ended = ClaimRecord { phase: Phase::Ended, ..record.clone() };
            disk.before(Operation::Remove, leader)?;
            swap(leader, Some(&found.tag), &ended).map(drop)
        };
        let Phase::Committed(steps) = &record.phase else {
            end().map_err(failed("write", leader))?;
            continue;
        };
        let steps = saved_steps(disk, steps, leader).map_err(failed("read", leader))?;
        finish(disk, &steps, hooks, &|| matches!(open(), Ok(None)), &mut |is_committed| {
            if is_committed && wanted.is_some() {
                leave_local_steps(disk, &steps, &intent_path(folder_of(leader), run))
                    .map_err(failed("write", leader))?;
            }
            end().map_err(failed("write", leader))
        })?;
    }
    Ok(())
}

/// Local files may be another machine's, whose locks lead to this intent.
fn leave_local_steps(disk: &Disk, steps: &[PublishStep], intent: &Path) -> io::Result<()> {
    let is_left = |step: &&PublishStep| {
        !place::is_remote(&step.staged) && step.action != PublishAction::Decide
    };
    let steps: Vec<_> = steps.iter().filter(is_left).cloned().collect();
    if steps.is_empty() {
        Ok(())
    } else {
        disk.put(intent, &serde_json::to_vec(&Intent { version: VERSION, steps })?)
    }
}

struct Held {
    record: ClaimRecord,
    tag: String,
}

impl Held {
    /// Returns false if another has ended the transaction.
    fn update(&mut self, path: &Path, change: impl Fn(&mut ClaimRecord)) -> io::Result<bool> {
        loop {
            let mut record = ClaimRecord { beat: self.record.beat + 1, ..self.record.clone() };
            change(&mut record);
            if let Some(tag) = swap(path, Some(&self.tag), &record)? {
                *self = Self { record, tag };
                return Ok(true);
            }
            // An earlier write of ours may have arrived after its error.
            match read(path)?.filter(|(now, _)| now.is_open_for(&record.run)) {
                Some((record, found)) => *self = Self { record, tag: found.tag },
                None => return Ok(false),
            }
        }
    }
}

/// A transaction's hold on one target.
pub(crate) struct Claim {
    pub number: usize,
    path: PathBuf,
    held: Arc<Mutex<Held>>,
    /// A leader's heart beats until this is dropped.
    _alive: Option<Sender<()>>,
}

fn lock(held: &Mutex<Held>) -> MutexGuard<'_, Held> {
    held.lock().unwrap_or_else(PoisonError::into_inner)
}

fn patience() -> io::Result<Duration> {
    let Ok(text) = std::env::var(PATIENCE_VARIABLE) else { return Ok(PATIENCE) };
    let seconds = text.trim().parse().ok().filter(|seconds| (1..=86_400).contains(seconds));
    seconds.map(Duration::from_secs).ok_or_else(|| {
        io::Error::other(format!("{PATIENCE_VARIABLE} must be a whole number from 1 to 86400"))
    })
}

impl Claim {
    /// Waits for a target, and cleans up after whoever had it. The leader must be claimed first.
    pub fn acquire(
        disk: &Disk,
        (number, target): (usize, &Target),
        run: &str,
        leader: &Path,
        hooks: &dyn RecoveryHooks,
    ) -> Result<Self, CommitError> {
        let (path, refused) = (target.lock_path(), || failed("lock", target.path()));
        let patience = patience().map_err(refused())?;
        let record = ClaimRecord {
            version: VERSION,
            run: run.into(),
            number,
            leader: place::relative(leader, folder_of(&path)),
            phase: Phase::Working,
            patience: patience.as_millis() as u64,
            beat: 0,
        };
        let mut settled = None;
        let tag = loop {
            let (old, found) = read(&path).map_err(refused())?.unzip();
            if let Some(old) = old.filter(|old| {
                !matches!(old.phase, Phase::Free) && settled.as_ref() != Some(&old.run)
            }) {
                settle(
                    disk,
                    &old.leader(disk, &path).map_err(refused())?,
                    &old.run,
                    Some(target.path()),
                    hooks,
                )?;
                remove_staged(disk, target, &old.run, old.number)?;
                settled = Some(old.run);
                continue;
            }
            disk.before(Operation::Write, &path).map_err(refused())?;
            if let Some(tag) =
                swap(&path, found.as_ref().map(|found| &*found.tag), &record).map_err(refused())?
            {
                break tag;
            }
        };
        let check = || bucket(&path)?.check_conditions(&path, &serde_json::to_vec(&record)?);
        check().map_err(refused())?;
        let held = Arc::new(Mutex::new(Held { record, tag }));
        let alive = (path == leader).then(|| beat(path.clone(), held.clone(), patience / BEATS));
        Ok(Self { number, _alive: alive.transpose().map_err(refused())?, path, held })
    }

    /// Fails unless the transaction that it leads is still its own.
    pub fn confirm(&self, disk: &Disk) -> io::Result<()> {
        disk.before(Operation::Sync, &self.path)?;
        match lock(&self.held).update(&self.path, |_| {})? {
            true => Ok(()),
            false => Err(io::Error::other(
                "another run has taken it over, since this one gave no sign of life; run it again",
            )),
        }
    }

    /// Passes the commit point of the transaction that it leads.
    pub fn commit(&self, disk: &Disk, steps: &[PublishStep]) -> Result<(), CommitError> {
        // Others can end a transaction only long after this, so they are seldom a cause for doubt.
        let confirmed =
            self.confirm(disk).and_then(|()| disk.before(Operation::Rename, &self.path));
        let steps = confirmed
            .and_then(|()| steps_to_save(steps, &self.path))
            .map_err(failed("commit to", folder_of(&self.path)))?;
        let cause = match lock(&self.held)
            .update(&self.path, |record| record.phase = Phase::Committed(steps.clone()))
        {
            Ok(true) => return Ok(()),
            Ok(false) => io::Error::other("another run has taken it over"),
            Err(error) => error,
        };
        Err(CommitError::InDoubt {
            source: io::Error::other(failed("commit to", folder_of(&self.path))(cause)),
        })
    }

    /// Drops the steps of the transaction that it leads.
    pub fn end(&self, disk: &Disk) -> Result<(), CommitError> {
        let announced = disk.before(Operation::Remove, &self.path);
        let ended = announced.and_then(|()| {
            lock(&self.held).update(&self.path, |record| record.phase = Phase::Ended)
        });
        ended.map(drop).map_err(failed("write", &self.path))
    }

    /// Lets the next holder in at once. Unless all `is_tidy`, it finds the transaction abandoned.
    pub fn release(&self, is_tidy: bool) {
        _ = lock(&self.held).update(&self.path, |record| {
            record.patience = 0;
            if is_tidy {
                record.phase = Phase::Free;
            }
        });
    }
}

fn beat(path: PathBuf, held: Arc<Mutex<Held>>, interval: Duration) -> io::Result<Sender<()>> {
    let (alive, ended) = channel();
    std::thread::Builder::new().spawn(move || {
        while ended.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
            let mut held = lock(&held);
            if held.record.patience == 0 || matches!(held.update(&path, |_| {}), Ok(false)) {
                return;
            }
        }
    })?;
    Ok(alive)
}
