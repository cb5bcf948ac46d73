//! Finds the paths that a source names, on a disk or in a bucket.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use siftload_commit::{Disk, Metadata, place};

use crate::{ExtractError, Format, SourceOptions};

const WILDCARDS: [char; 3] = ['*', '?', '['];
const VISIBLE: glob::MatchOptions = glob::MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

/// A path and, if the listing of a bucket has told that too, what it names.
pub type ListedPath = (PathBuf, Option<Metadata>);

impl SourceOptions {
    /// `from`, as it is reached from the working folder.
    pub fn literal(&self) -> PathBuf {
        place::join(&self.base, &self.from)
    }

    /// The whole pattern, unless `from` is a plain path.
    fn glob(&self) -> Option<String> {
        let (literal, base) = (self.literal(), glob::Pattern::escape(&self.base.to_string_lossy()));
        let is_remote = place::is_remote(&literal);
        let is_glob = self.from.contains(WILDCARDS)
            && ((is_remote && self.from.contains('*')) || !Disk::default().exists(&literal));
        let pattern = place::join(base.as_ref(), &self.from);
        is_glob.then(|| {
            if is_remote { place::absolute(&pattern) } else { pattern }
                .to_string_lossy()
                .into_owned()
        })
    }

    /// Whether `from` is a pattern.
    pub fn is_glob(&self) -> bool {
        self.glob().is_some()
    }

    /// Whether `from` is a glob that would find a file of this path.
    pub fn would_match(&self, path: &Path) -> bool {
        self.glob().and_then(|pattern| glob::Pattern::new(&pattern).ok()).is_some_and(|pattern| {
            pattern.matches_path_with(
                &if place::is_remote(path) { place::absolute(path) } else { path.into() },
                VISIBLE,
            )
        })
    }
}

/// The paths that a source names, in their order.
///
/// # Errors
///
/// Fails if the pattern is wrong, or finds no file.
pub fn list(options: &SourceOptions) -> Result<Vec<PathBuf>, ExtractError> {
    Ok(list_described(options)?.into_iter().map(|(path, _)| path).collect())
}

/// Does the same, and passes on what a bucket has said of them.
///
/// # Errors
///
/// Fails as [`list`] does.
pub fn list_described(options: &SourceOptions) -> Result<Vec<ListedPath>, ExtractError> {
    if let Some(only) = &options.only {
        return Ok(only.iter().map(|path| (path.clone(), None)).collect());
    }
    let literal = options.pipe().unwrap_or_else(|| options.literal());
    let Some(pattern) = options.glob() else { return Ok(vec![(literal, None)]) };
    let is_remote = place::is_remote(&pattern);
    let found = if is_remote { in_bucket(&pattern) } else { on_disk(&pattern) };
    let mut paths = found.map_err(ExtractError::io(&literal))?;
    // Excel keeps such a file beside a workbook that is open.
    paths.retain(|(path, _)| {
        path.file_name().is_none_or(|name| !name.as_encoded_bytes().starts_with(b"~$"))
    });
    paths.sort_by_cached_key(|(path, _)| {
        (path.iter().map(natural_key).collect::<Vec<_>>(), path.clone())
    });
    if paths.is_empty() {
        return Err(ExtractError::io(&literal)(io::Error::new(
            io::ErrorKind::NotFound,
            "no file matches",
        )));
    }
    let data = paths.iter().filter(|(path, _)| options.format_of(path) == Some(Format::Parquet));
    let data: Vec<PathBuf> = data.map(|(path, _)| place::absolute(path)).collect();
    let above = data.iter().flat_map(|path| path.ancestors().skip(1));
    let folders = Vec::from_iter(
        above.filter(|folder| place::is_remote(folder) == is_remote).collect::<BTreeSet<_>>(),
    );
    match place::each(&folders, is_remote, |folder| is_delta_table(folder))
        .into_iter()
        .position(|is_table| is_table)
    {
        Some(table) => Err(ExtractError::InDeltaTable {
            file: literal.display().to_string(),
            table: folders[table].file_name().unwrap_or_default().display().to_string(),
        }),
        None => Ok(paths),
    }
}

fn on_disk(pattern: &str) -> io::Result<Vec<ListedPath>> {
    let found = glob::glob_with(pattern, VISIBLE).map_err(|error| io::Error::other(error.msg))?;
    let paths = found.collect::<Result<Vec<_>, _>>().map_err(io::Error::other)?;
    Ok(paths.into_iter().filter(|path| !path.is_dir()).map(|path| (path, None)).collect())
}

/// Asks only for the keys that start as the pattern does.
fn in_bucket(pattern: &str) -> io::Result<Vec<ListedPath>> {
    let (fixed, rest) = pattern.split_at(pattern.find(WILDCARDS).unwrap_or(pattern.len()));
    let (folder, start) = fixed.rsplit_once('/').unwrap_or_default();
    let (disk, pattern) = (
        Disk::default(),
        glob::Pattern::new(pattern).map_err(|error| io::Error::other(error.msg))?,
    );
    let entries = if rest.contains('/') || rest.contains("**") {
        disk.walk(folder.as_ref(), start)?
    } else {
        disk.list(folder.as_ref(), start)?
    };
    let is_file = |(path, metadata): &(PathBuf, Metadata)| match metadata {
        Metadata::Object { .. } => pattern.matches_path_with(path, VISIBLE),
        _ => false,
    };
    let mut files: Vec<_> = entries.into_iter().filter(is_file).collect();
    files.dedup_by(|later, first| later.0 == first.0);
    // Consoles mark a folder with an empty object, whose last slash a listing drops.
    let is_marker = |(path, metadata): &(PathBuf, Metadata)| -> io::Result<bool> {
        let is_empty = matches!(metadata, Metadata::Object { size: 0, .. });
        Ok(is_empty && matches!(disk.stat(path)?, Some(Metadata::Folder)))
    };
    let markers =
        place::each(&files, true, is_marker).into_iter().collect::<io::Result<Vec<_>>>()?;
    let files = files.into_iter().zip(markers).filter(|(_, is_marker)| !is_marker);
    Ok(files.map(|((path, metadata), _)| (path, Some(metadata))).collect())
}

/// Whether a folder has the log of a Delta table.
pub fn is_delta_table(folder: &Path) -> bool {
    let is_pattern = place::is_remote(folder) && folder.to_string_lossy().contains('*');
    !is_pattern
        && matches!(Disk::default().stat(&folder.join("_delta_log")), Ok(Some(Metadata::Folder)))
}

/// Orders names by their letters, and the numbers in them by value: `feed_9` comes before `feed_10`.
pub(crate) fn natural_key(name: &std::ffi::OsStr) -> Vec<u8> {
    let mut key = Vec::new();
    for run in name.as_encoded_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        let zeros = run.iter().take_while(|&&byte| byte == b'0').count();
        if run[0].is_ascii_digit() {
            // A name has at most 255 bytes.
            key.extend([b'0', (run.len() - zeros) as u8]);
        }
        // A name goes before those that add to it: `feed.csv`, and then `feed-v2.csv`.
        key.extend(run[zeros..].iter().map(|&byte| if byte == b'.' { 0 } else { byte }));
    }
    key
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_in_names_are_ordered_by_value() {
        let names = [
            "2.csv", "10.csv", "a.csv", "a-1.csv", "a0.csv", "a9_2", "a9_10", "a010", "a11", "a_1",
            "b",
        ];
        assert!(names.map(|name| natural_key(name.as_ref())).is_sorted_by(|a, b| a < b));
    }
}
