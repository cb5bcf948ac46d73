//! A file of a tool's own, which appears whole or not at all.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use siftload_commit::{Disk, Target, Transaction};

use crate::ToolError;

/// The lock on a file that is about to be written.
pub(crate) struct PendingFile {
    path: PathBuf,
    transaction: Transaction,
}

impl PendingFile {
    pub fn begin(path: &Path, disk: Disk) -> Result<Self, ToolError> {
        let transaction = Transaction::begin(&[Target::File(path.into())], disk, &());
        Ok(Self { path: path.into(), transaction: transaction.map_err(ToolError::run)? })
    }

    pub fn publish(
        self,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<(), ToolError> {
        let Self { path, transaction } = self;
        let mut file = BufWriter::new(transaction.stage(0).map_err(ToolError::run)?);
        let file = fill(&mut file).and_then(|()| Ok(file.into_inner()?));
        let file = file.map_err(|source| ToolError::Write { path, source })?;
        transaction.replace(file).and_then(|()| transaction.commit()).map_err(ToolError::run)
    }
}
