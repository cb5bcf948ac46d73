//! A first pipeline for a file.
//!
//! A `sketch` of its source is made for a `table` or a `tree`, and read as a run would read it. A
//! `profile` of each field then gives its type, by `typing`, and `roles` finds a key and dimensions.

mod document;
mod hints;
mod pages;
mod piped;
mod profile;
mod roles;
mod sketch;
mod table;
mod text;
mod tree;
mod typing;
mod words;

use std::path::Path;

use siftload_commit::{Disk, resolve};
use siftload_core::{Reason, pipe};
use siftload_extract::{ExtractError, Format};

pub(crate) use self::sketch::PipelineDraft;
use crate::ToolError;
use crate::draft::PendingFile;

/// A pipeline that runs, with the reason for each guess in a comment.
pub struct Starter {
    /// The XML of the pipeline.
    pub text: String,
    /// The main guesses, each with a label.
    pub discovered: Vec<(&'static str, String)>,
}

impl Starter {
    /// Reads all of `file`. `attributes` are those of a `<source>`, and win over any guess. The
    /// pipeline is meant for `folder`.
    ///
    /// # Errors
    ///
    /// Fails if an attribute is wrong, or a file cannot be read.
    pub fn new(
        file: &Path,
        attributes: &[(String, String)],
        folder: &Path,
    ) -> Result<Self, ToolError> {
        Self::guess(file, attributes, folder).map_err(|error| match error {
            ToolError::Run(error) if is_settled_by_attribute(&error) => {
                ToolError::Unguessed(error.into())
            }
            other => other,
        })
    }

    /// Does the same as [`new`](Self::new), and saves the pipeline.
    ///
    /// # Errors
    ///
    /// Fails as that does, or if there is a file of that name.
    pub fn write(
        file: &Path,
        attributes: &[(String, String)],
        to: &Path,
    ) -> Result<Self, ToolError> {
        let check_free = || match to.symlink_metadata().is_ok() || Disk::default().exists(to) {
            true => Err(ToolError::Request(format!(
                "{} exists; name another file with --to",
                to.display()
            ))),
            false => Ok(()),
        };
        check_free()?;
        let starter = Self::new(file, attributes, to.parent().unwrap_or(to))?;
        let draft = PendingFile::begin(to, Disk::default())?;
        check_free()?;
        draft.publish(|out| out.write_all(starter.text.as_bytes())).map(|()| starter)
    }

    fn guess(
        file: &Path,
        attributes: &[(String, String)],
        folder: &Path,
    ) -> Result<Self, ToolError> {
        let mut sketch = PipelineDraft::new(file, attributes);
        sketch.guess_piped_format()?;
        if sketch.format()? == Some(Format::Text)
            && attributes.iter().all(|(name, _)| ["encoding", "member"].contains(&name.as_str()))
        {
            table::try_as_delimited(&mut sketch);
        }
        let (from, format) = (seen_from(file, folder), sketch.format()?);
        let profile = match format {
            Some(Format::Text | Format::Pdf) => match document::sketch(&mut sketch)? {
                Some(profile) => profile,
                None => return pages::skeleton(sketch, &from),
            },
            Some(Format::Xml | Format::Json | Format::JsonLines) => tree::sketch(&mut sketch)?,
            _ => table::sketch(&mut sketch)?,
        };
        // Then it is the layout that is wrong, and not the records.
        let commonest = profile.faults.iter().rev().max_by_key(|fault| fault.count);
        if let Some(fault) = commonest.filter(|_| profile.rejected() > profile.records) {
            return Err(ToolError::run(fault.first.clone()));
        }
        typing::give_types(&mut sketch, format, &profile);
        Ok(text::write(&sketch, &profile, &from))
    }
}

/// A relative path stays relative, so that the pipeline and the file can move together.
fn seen_from(file: &Path, folder: &Path) -> String {
    let moved = || {
        let home = resolve(&Path::new(".").join(file.parent()?)).ok()?;
        Some(
            pathdiff::diff_paths(home, resolve(&Path::new(".").join(folder)).ok()?)?
                .join(file.file_name()?),
        )
    };
    if file.to_string_lossy().contains("://") {
        return siftload_dsl::hide_passwords(&file.to_string_lossy());
    }
    let is_moved = file.is_relative() && !folder.as_os_str().is_empty() && !pipe::is_standard(file);
    is_moved.then(moved).flatten().as_deref().unwrap_or(file).to_string_lossy().into()
}

fn is_settled_by_attribute(error: &siftload::Error) -> bool {
    matches!(error, siftload::Error::Extract(ExtractError::UnknownFormat { .. }))
        || reason_of(error).is_some_and(|reason| reason.attributes().next().is_some())
}

fn reason_of(error: &siftload::Error) -> Option<&Reason> {
    Some(match error {
        siftload::Error::Extract(ExtractError::File { reason, .. }) => reason,
        siftload::Error::Extract(ExtractError::At(row)) | siftload::Error::Row(row) => {
            &row.error.reason
        }
        _ => return None,
    })
}
