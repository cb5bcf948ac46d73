use std::collections::{BTreeSet, VecDeque};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::claim::Claim;
use crate::error::failed;
use crate::lock::Lock;
use crate::publish::{publish, recover, remove_draft, remove_staged, taken, withdraw};
use crate::record::{
    Intent, LED_VERSION, LockRecord, PublishAction, PublishStep, VERSION, intent_path,
    staged_prefix, steps_to_save, unique_name,
};
use crate::{CommitError, DatabaseError, Disk, RecoveryHooks, StagedFile, Target};
use crate::{FolderStage, Metadata, Purpose, folder_of, place};

/// The complete files that may be on their way to the disk while the next is made.
const SYNCS_UNDER_WAY: usize = 4;

/// Locks on a set of targets, and their new contents. Dropping it before [`commit`](Self::commit)
/// leaves everything as it was. Any number of threads may stage files.
pub struct Transaction {
    disk: Disk,
    run: String,
    targets: Vec<Target>,
    /// With the number of each one's target.
    locks: Vec<(usize, Lock)>,
    /// Those of its targets in buckets, the leader first.
    claims: Vec<Claim>,
    staging: Mutex<StagingArea>,
    made_folders: Vec<PathBuf>,
    /// The outcome is now for the records on disk to tell, so they must stay.
    in_doubt: bool,
}

#[derive(Default)]
struct StagingArea {
    files: usize,
    steps: Vec<PublishStep>,
    syncing: VecDeque<StagedFile>,
    /// Files in a bucket that have their names already, and must go unless it commits.
    in_place: Vec<PathBuf>,
}

impl Transaction {
    /// Locks the targets and cleans up after any earlier transaction on them. They are published
    /// in the order given.
    ///
    /// # Errors
    ///
    /// Fails if a target cannot be locked, if the wait is cancelled, or if an earlier transaction
    /// cannot be finished.
    pub fn begin(
        targets: &[Target],
        disk: Disk,
        surroundings: &dyn RecoveryHooks,
    ) -> Result<Self, CommitError> {
        let mut transaction = Self {
            run: unique_name(),
            targets: targets
                .iter()
                .map(|target| target.resolved(&disk).map_err(failed("write", target.path())))
                .collect::<Result<_, _>>()?,
            locks: Vec::new(),
            claims: Vec::new(),
            staging: Mutex::default(),
            made_folders: Vec::new(),
            in_doubt: false,
            disk,
        };
        // One order for everybody rules out a deadlock.
        let mut order: Vec<usize> = (0..targets.len()).collect();
        order.sort_by_key(|&number| transaction.targets[number].path().to_owned());
        let path = |number: usize| transaction.targets[number].path();
        if let Some(pair) = order.windows(2).find(|pair| path(pair[0]) == path(pair[1])) {
            return Err(failed("write", path(pair[0]))(io::Error::other("it is written twice")));
        }
        let leader = order.iter().find(|&&number| place::is_remote(path(number)));
        let leader = leader.map(|&number| transaction.targets[number].lock_path());
        order
            .into_iter()
            .try_for_each(|number| transaction.lock(number, leader.as_deref(), surroundings))?;
        Ok(transaction)
    }

    fn lock(
        &mut self,
        number: usize,
        leader: Option<&Path>,
        surroundings: &dyn RecoveryHooks,
    ) -> Result<(), CommitError> {
        let (target, path) = (&self.targets[number], self.targets[number].path());
        let refuse = |reason| Err(failed("write", path)(io::Error::other(reason)));
        // Found out now, this cannot stop the publishing halfway.
        let found = self.disk.stat(path);
        let found = if place::is_remote(path) {
            found.map_err(failed("write", path))?
        } else {
            found.ok().flatten()
        };
        match (target, found) {
            (Target::File(_), Some(Metadata::Folder | Metadata::Other)) => {
                return refuse("it is not a regular file");
            }
            (Target::Folder(_), Some(Metadata::Object { .. } | Metadata::Other)) => {
                return refuse("it is not a folder");
            }
            _ => {}
        }
        if let Some(leader) = leader.filter(|_| place::is_remote(path)) {
            self.claims.push(Claim::acquire(
                &self.disk,
                (number, target),
                &self.run,
                leader,
                surroundings,
            )?);
            return Ok(());
        }
        let mut lock = Lock::acquire(target, &self.disk, &mut self.made_folders, surroundings)
            .map_err(failed("lock", path))?;
        let abandoned =
            self.disk.read(&lock.path).map_err(failed("read", &lock.path))?.unwrap_or_default();
        recover(&self.disk, target, &abandoned, surroundings)?;
        let claim = LockRecord {
            version: if leader.is_some() { LED_VERSION } else { VERSION },
            run: self.run.clone(),
            number,
            intent_folder: place::relative(
                leader.map_or(self.targets[0].home(), folder_of),
                target.home(),
            ),
            leader: leader.map(Into::into),
        };
        let written = serde_json::to_vec(&claim)
            .map_err(io::Error::from)
            .and_then(|claim| lock.write(&self.disk, &claim));
        self.locks.push((number, lock));
        written.map_err(failed("lock", path))
    }

    /// Its name, which no other transaction has: letters and digits.
    pub fn run(&self) -> &str {
        &self.run
    }

    /// Whether it has nothing to publish yet.
    pub fn is_empty(&self) -> bool {
        self.staging().steps.is_empty()
    }

    fn staging(&self) -> MutexGuard<'_, StagingArea> {
        self.staging.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts a file for the target with this number. It gets the permissions of a target that is
    /// a file.
    ///
    /// # Errors
    ///
    /// Fails if the storage does.
    pub fn stage(&self, number: usize) -> Result<StagedFile, CommitError> {
        self.stage_for(
            number,
            match &self.targets[number] {
                Target::File(path) => Purpose::Replace(path),
                Target::Folder(_) => Purpose::Record,
            },
        )
    }

    /// Does the same for a file of any size that is to [`replace`](Self::replace) its target. It
    /// cannot be read back.
    ///
    /// # Errors
    ///
    /// If the file cannot be made.
    pub fn stage_large(&self, number: usize) -> Result<StagedFile, CommitError> {
        self.stage_for(number, Purpose::ReplaceLarge(self.targets[number].path()))
    }

    fn stage_for(&self, number: usize, purpose: Purpose) -> Result<StagedFile, CommitError> {
        let (target, mut staging) = (&self.targets[number], self.staging());
        staging.files += 1;
        let name = format!("{}{}.tmp", staged_prefix(&self.run, number), staging.files);
        StagedFile::create(&self.disk, number, target.home().join(name), purpose)
            .map_err(failed("write", target.path()))
    }

    /// Returns the means to stage files for the folder with this number.
    pub fn folder_stage(&self, number: usize) -> FolderStage {
        FolderStage { folder: self.targets[number].path().into(), run: self.run.clone(), number }
    }

    /// Makes a closed file of a [`FolderStage`] a new one in its folder.
    ///
    /// # Errors
    ///
    /// If it was staged on a disk that this machine does not share.
    pub fn adopt(&self, number: usize, name: &Path) -> Result<(), CommitError> {
        let (target, staged) = (self.targets[number].path(), self.folder_stage(number).draft(name));
        if place::is_remote(target) {
            self.staging().in_place.push(target.join(name));
        } else if self.disk.exists(&staged) {
            self.staging().steps.push(PublishStep {
                action: PublishAction::Create(name.into()),
                target: target.into(),
                staged,
                number,
            });
        } else {
            let reason =
                "a file that was staged for it is not there; all machines must share the folder";
            return Err(failed("write", target)(io::Error::other(reason)));
        }
        Ok(())
    }

    /// Checks that it has held its targets up to now. Only in a bucket can another take them over.
    ///
    /// # Errors
    ///
    /// If it has not, or the bucket does not answer.
    pub fn confirm(&self) -> Result<(), CommitError> {
        let Some(leader) = self.claims.first() else { return Ok(()) };
        leader.confirm(&self.disk).map_err(failed("lock", self.targets[leader.number].path()))
    }

    /// Makes a complete file the new content of its target.
    ///
    /// # Errors
    ///
    /// Fails if the storage does.
    pub fn replace(&self, file: StagedFile) -> Result<(), CommitError> {
        self.add(file, PublishAction::Replace)
    }

    /// Makes a complete file a new one in its target, a folder. They appear in the order of these
    /// calls, and never in the place of another.
    ///
    /// # Errors
    ///
    /// Fails if the storage does.
    pub fn create(&self, file: StagedFile, name: impl Into<PathBuf>) -> Result<(), CommitError> {
        self.add(file, PublishAction::Create(name.into()))
    }

    /// Makes the target of a complete file a database that takes part. The commit of the first is
    /// the commit point. [`RecoveryHooks`] get the file if the transaction is abandoned.
    ///
    /// # Errors
    ///
    /// Fails if the storage does.
    pub fn record(&self, file: StagedFile) -> Result<(), CommitError> {
        let is_first = self.staging().steps.iter().all(|step| step.action != PublishAction::Decide);
        self.add(file, if is_first { PublishAction::Decide } else { PublishAction::Redo })
    }

    fn add(&self, mut file: StagedFile, action: PublishAction) -> Result<(), CommitError> {
        let (number, target) = (file.number, self.targets[file.number].path());
        file.finish().map_err(failed("write", target))?;
        let mut staging = self.staging();
        staging.steps.push(PublishStep {
            action,
            target: target.into(),
            staged: file.path().into(),
            number,
        });
        staging.syncing.push_back(file);
        self.await_syncs(&mut staging, SYNCS_UNDER_WAY)
    }

    fn await_syncs(&self, staging: &mut StagingArea, but: usize) -> Result<(), CommitError> {
        let done = staging.syncing.len().saturating_sub(but);
        staging.syncing.drain(..done).try_for_each(|mut file| {
            file.upload.wait().map_err(failed("write", self.targets[file.number].path()))
        })
    }

    /// Publishes the complete files. The other targets stay as they are.
    ///
    /// # Errors
    ///
    /// After [`CommitError::Unfinished`], [`CommitError::InDoubt`] or [`CommitError::Overtaken`] it
    /// is committed, or may be. After any other error nothing is published.
    pub fn commit(self) -> Result<(), CommitError> {
        self.commit_with(|_| {
            Err(DatabaseError { source: io::Error::other("no database is open"), refused: true })
        })
    }

    /// The same, where databases take part. `commit_database` gets the number of each one's target.
    ///
    /// # Errors
    ///
    /// After [`CommitError::Unfinished`], [`CommitError::InDoubt`] or [`CommitError::Overtaken`] it
    /// is committed, or may be. After any other error nothing is published.
    pub fn commit_with(
        mut self,
        mut commit_database: impl FnMut(usize) -> Result<(), DatabaseError>,
    ) -> Result<(), CommitError> {
        let mut staging = std::mem::take(&mut *self.staging());
        self.staging().in_place = std::mem::take(&mut staging.in_place);
        self.await_syncs(&mut staging, 0)?;
        for folder in self.made_folders.iter().map(|made| folder_of(made)) {
            self.disk.sync_folder(folder).map_err(failed("sync", folder))?;
        }
        staging.steps.sort_by_key(|step| step.number);
        match &staging.steps[..] {
            [] => Ok(()),
            [PublishStep { action: PublishAction::Replace, target, staged, .. }]
                if self.claims.is_empty() =>
            {
                self.disk.rename(staged, target, true).map_err(failed("replace", target))?;
                let synced = self.disk.sync_folder(folder_of(target));
                synced.map_err(|error| CommitError::Unfinished {
                    published: vec![target.clone()],
                    cause: Box::new(failed("sync the folder of", target)(error)),
                })
            }
            steps => self.commit_several(steps, &mut commit_database),
        }
    }

    fn commit_several(
        &mut self,
        steps: &[PublishStep],
        commit_database: &mut dyn FnMut(usize) -> Result<(), DatabaseError>,
    ) -> Result<(), CommitError> {
        let (intent, decider) =
            (self.intent_path(), steps.iter().find(|step| step.action == PublishAction::Decide));
        let written = self.write_intent(steps, &intent);
        match &written {
            Ok(()) => {}
            Err(CommitError::InDoubt { .. }) => {
                self.in_doubt = true;
                return written;
            }
            // A network file system may rename and still report a failure.
            Err(_) if self.claims.is_empty() && !self.disk.lacks(&intent) => {}
            Err(_) => return written,
        }
        self.in_doubt = true;
        match (written, decider) {
            (Ok(()), None) => {}
            (Err(cause), None) => {
                return Err(CommitError::Unfinished { published: Vec::new(), cause: cause.into() });
            }
            (written, Some(decider)) => {
                let refusal = match written.map(|()| commit_database(decider.number)) {
                    Ok(Ok(())) => None,
                    Ok(Err(DatabaseError { source, refused: false })) => {
                        return Err(CommitError::InDoubt { source });
                    }
                    Ok(Err(DatabaseError { source, .. })) => Some(CommitError::Refused { source }),
                    Err(error) => Some(error),
                };
                if let Some(error) = refusal {
                    self.in_doubt = self.withdraw().is_err();
                    return Err(error);
                }
            }
        }
        // What a further database refuses now, it may take when the next run does it again.
        let mut follow = |step: &PublishStep| {
            commit_database(step.number).map_err(|error| DatabaseError { refused: false, ..error })
        };
        self.staging().in_place.clear();
        publish(&self.disk, steps, &mut follow, &mut || self.withdraw())?;
        self.in_doubt = false;
        Ok(())
    }

    fn intent_path(&self) -> PathBuf {
        let first = self.claims.first().map_or(0, |leader| leader.number);
        intent_path(self.targets[first].home(), &self.run)
    }

    fn withdraw(&self) -> Result<(), CommitError> {
        self.claims.first().map_or_else(
            || withdraw(&self.disk, &self.intent_path()),
            |leader| leader.end(&self.disk),
        )
    }

    fn write_intent(&self, steps: &[PublishStep], path: &Path) -> Result<(), CommitError> {
        // After a power cut, every target must still lead to the intent and have its staged files.
        for (_, lock) in &self.locks {
            lock.sync(&self.disk).map_err(failed("sync", &lock.path))?;
        }
        for folder in self.targets.iter().map(Target::home).collect::<BTreeSet<_>>() {
            self.disk.sync_folder(folder).map_err(failed("sync", folder))?;
        }
        let (folder, draft) = (folder_of(path), path.with_extension("tmp"));
        let write = || {
            let intent = Intent { version: VERSION, steps: steps_to_save(steps, path)? };
            let mut file = StagedFile::create(&self.disk, 0, draft.clone(), Purpose::Record)?;
            file.write_all(&serde_json::to_vec(&intent)?)?;
            file.close()
        };
        if self.claims.is_empty() {
            write().map_err(failed("write", path))?;
        }
        // Other programs do not take our locks. This is the last moment to give way to them.
        for step in steps {
            if matches!(&step.action, PublishAction::Create(name) if self.disk.exists(&step.target.join(name)))
            {
                return Err(failed("write", &step.target)(taken()));
            }
        }
        if let Some(leader) = self.claims.first() {
            return leader.commit(&self.disk, steps);
        }
        let renamed = self.disk.rename(&draft, path, true);
        renamed.and_then(|()| self.disk.sync_folder(folder)).map_err(failed("write", path))
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if !self.in_doubt {
            // Uploads that are under way end first.
            let in_place = std::mem::take(&mut *self.staging()).in_place;
            place::each(&in_place, true, |path| self.disk.remove(path));
        }
        // What cannot be removed keeps its claim, and the next holder tries again.
        let tidy = |number: usize| {
            !self.in_doubt
                && remove_staged(&self.disk, &self.targets[number], &self.run, number).is_ok()
        };
        if let Some((leader, others)) = self.claims.split_first() {
            place::each(others, true, |claim| claim.release(tidy(claim.number)));
            leader.release(tidy(leader.number));
        }
        for (number, lock) in &self.locks {
            if tidy(*number) && remove_draft(&self.disk, &self.intent_path()).is_ok() {
                let _ = self.disk.remove(&lock.path);
            }
        }
        for folder in self.made_folders.iter().rev().filter(|_| !self.in_doubt) {
            self.disk.remove_folder(folder);
        }
    }
}
