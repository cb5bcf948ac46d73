use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::SystemTime;

use crate::disk::{folder_of, unless_gone};
use crate::error::failed;
use crate::lock::Lock;
use crate::record::{self, Claim, Intent, VERSION, intent_path, relative, staged_path};
use crate::{CommitError, Disk, StagedFile, resolve};

/// Locks on a set of files, and their new contents. Dropping it before [`commit`](Self::commit)
/// leaves everything as it was.
#[derive(Debug)]
pub struct Transaction {
    disk: Disk,
    run: String,
    targets: Vec<PathBuf>,
    /// With the number of each one's target.
    locks: Vec<(usize, Lock)>,
    staged: BTreeSet<usize>,
    made_folders: Vec<PathBuf>,
    /// The outcome is now for the records on disk to tell, so they must stay.
    in_doubt: bool,
}

impl Transaction {
    /// Locks the targets and cleans up after any earlier transaction on them. `waiting` is told of
    /// each that another holds. They are published in the order given.
    pub fn begin(
        targets: &[PathBuf],
        disk: Disk,
        waiting: &dyn Fn(&Path),
    ) -> Result<Self, CommitError> {
        static RUNS: AtomicU32 = AtomicU32::new(0);
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let mut transaction = Self {
            disk,
            run: format!(
                "{now:x}p{:x}n{:x}",
                std::process::id(),
                RUNS.fetch_add(1, Ordering::Relaxed)
            ),
            targets: targets
                .iter()
                .map(|target| resolve(target).map_err(failed("write", target)))
                .collect::<Result<_, _>>()?,
            locks: Vec::new(),
            staged: BTreeSet::new(),
            made_folders: Vec::new(),
            in_doubt: false,
        };
        // One order for everybody rules out a deadlock.
        let mut order: Vec<usize> = (0..targets.len()).collect();
        order.sort_by_key(|&number| transaction.targets[number].clone());
        order.into_iter().try_for_each(|number| transaction.lock(number, waiting))?;
        Ok(transaction)
    }

    fn lock(&mut self, number: usize, waiting: &dyn Fn(&Path)) -> Result<(), CommitError> {
        let target = &self.targets[number];
        let refuse = |reason| Err(failed("write", target)(io::Error::other(reason)));
        if self.locks.last().is_some_and(|(other, _)| self.targets[*other] == *target) {
            return refuse("it is written twice");
        }
        let mut lock = Lock::acquire(target, &mut self.made_folders, waiting)
            .map_err(failed("lock", target))?;
        let abandoned = lock.read().map_err(failed("read", &lock.path))?;
        record::recover(&self.disk, target, &lock.path, &abandoned)?;
        let intent_folder = relative(folder_of(&self.targets[0]), folder_of(target));
        let claim = serde_json::to_vec(&Claim {
            version: VERSION,
            run: self.run.clone(),
            number,
            intent_folder,
        });
        let written =
            claim.map_err(io::Error::from).and_then(|claim| lock.write(&self.disk, &claim));
        self.locks.push((number, lock));
        written.map_err(failed("lock", target))?;
        // Found out now, this cannot stop the publishing halfway.
        if target.exists() && !target.is_file() {
            refuse("it is not a regular file")
        } else {
            Ok(())
        }
    }

    /// Starts the new content of the target with this number. It keeps the old one's permissions.
    pub fn stage(&self, number: usize) -> Result<StagedFile, CommitError> {
        let target = &self.targets[number];
        let path = staged_path(target, &self.run, number);
        let create = || {
            let file = self.disk.create(&path)?;
            unless_gone(target.metadata())?
                .map_or(Ok(()), |old| file.set_permissions(old.permissions()))?;
            Ok(file)
        };
        let file = create().map_err(failed("write", target))?;
        Ok(StagedFile::new(number, path, file, self.disk.clone()))
    }

    /// Makes a complete staged file durable, and part of the commit.
    pub fn add(&mut self, mut file: StagedFile) -> Result<(), CommitError> {
        file.sync().map_err(failed("write", &self.targets[file.number]))?;
        self.staged.insert(file.number);
        Ok(())
    }

    /// Publishes the files that were [added](Self::add). The other targets stay as they are.
    pub fn commit(mut self) -> Result<(), CommitError> {
        for folder in self.made_folders.iter().map(|made| folder_of(made)) {
            self.disk.sync_folder(folder).map_err(failed("sync", folder))?;
        }
        match Vec::from_iter(self.staged.iter().copied())[..] {
            [] => Ok(()),
            [number] => {
                let target = &self.targets[number];
                self.disk
                    .rename(&staged_path(target, &self.run, number), target)
                    .map_err(failed("replace", target))?;
                let synced = self
                    .disk
                    .sync_folder(folder_of(target))
                    .map_err(failed("sync the folder of", target));
                synced.map_err(|cause| CommitError::Unfinished {
                    published: vec![target.clone()],
                    cause: Box::new(cause),
                })
            }
            _ => self.commit_several(),
        }
    }

    fn commit_several(&mut self) -> Result<(), CommitError> {
        // After a power cut, every target must still lead to the intent and have its staged file.
        for (_, lock) in &self.locks {
            self.disk.sync(&lock.file, &lock.path).map_err(failed("sync", &lock.path))?;
        }
        for folder in self.targets.iter().map(|target| folder_of(target)).collect::<BTreeSet<_>>() {
            self.disk.sync_folder(folder).map_err(failed("sync", folder))?;
        }
        let folder = folder_of(&self.targets[0]);
        let targets =
            self.staged.iter().map(|&number| (number, relative(&self.targets[number], folder)));
        let intent = Intent { version: VERSION, targets: targets.collect() };
        let path = intent_path(folder, &self.run);
        let draft = path.with_extension("tmp");
        let write = || {
            let file = self.disk.create(&draft)?;
            self.disk.write(&file, &draft, &serde_json::to_vec(&intent)?)?;
            self.disk.sync(&file, &draft)?;
            self.disk.rename(&draft, &path)
        };
        let written = write().map_err(failed("write", &path));
        // A network file system may rename and still report a failure.
        if written.is_err() && matches!(path.try_exists(), Ok(false)) {
            return written;
        }
        self.in_doubt = true;
        let durable =
            written.and_then(|()| self.disk.sync_folder(folder).map_err(failed("sync", folder)));
        durable.map_err(|cause| CommitError::Unfinished {
            published: Vec::new(),
            cause: Box::new(cause),
        })?;
        record::publish(&self.disk, folder, &self.run, &intent)?;
        self.in_doubt = false;
        Ok(())
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if self.in_doubt {
            return;
        }
        for (number, lock) in &self.locks {
            let draft = intent_path(folder_of(&self.targets[0]), &self.run).with_extension("tmp");
            let leftovers =
                [&draft, &staged_path(&self.targets[*number], &self.run, *number), &lock.path];
            // What cannot be removed keeps its claim, and the next holder tries again.
            let _ = leftovers.into_iter().try_for_each(|path| self.disk.remove(path));
        }
        for folder in self.made_folders.iter().rev() {
            // This fails, rightly, for a folder that has come to hold something.
            let _ = std::fs::remove_dir(folder);
        }
    }
}
