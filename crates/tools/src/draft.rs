//! A file of a tool's own, which appears whole or not at all.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use siftload_commit::{Disk, Target, Transaction, place};

use crate::ToolError;

/// The lock on a file that is about to be written.
pub(crate) struct PendingFile {
    path: PathBuf,
    disk: Disk,
    /// An object is written in one step, and needs none.
    transaction: Option<Transaction>,
}

impl PendingFile {
    pub fn begin(path: &Path, disk: Disk) -> Result<Self, ToolError> {
        let begin = || Transaction::begin(&[Target::File(path.into())], disk.clone(), &());
        let transaction = (!place::is_remote(path)).then(begin).transpose();
        Ok(Self { path: path.into(), transaction: transaction.map_err(ToolError::run)?, disk })
    }

    pub fn publish(
        self,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), ToolError> {
        let Self { path, disk, transaction } = self;
        let Some(transaction) = transaction else {
            let mut bytes = Vec::new();
            let written = fill(&mut bytes).and_then(|()| disk.put(&path, &bytes));
            return written.map_err(|source| ToolError::Write { path, source });
        };
        let mut file = BufWriter::new(transaction.stage(0).map_err(ToolError::run)?);
        let file = fill(&mut file).and_then(|()| Ok(file.into_inner()?));
        let file = file.map_err(|source| ToolError::Write { path, source })?;
        transaction.replace(file).and_then(|()| transaction.commit()).map_err(ToolError::run)
    }
}
