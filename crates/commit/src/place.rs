//! Paths that name objects in buckets. They are spelled `s3://bucket/key`.

use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

const SCHEME: &str = "s3://";

/// A request mostly waits, so many more are worth making than there are cores.
const REQUESTS_AT_ONCE: usize = 16;

/// Whether a path names something in a bucket.
pub fn is_remote(path: impl AsRef<Path>) -> bool {
    let start = path.as_ref().as_os_str().as_encoded_bytes().get(..SCHEME.len());
    start.is_some_and(|start| start.eq_ignore_ascii_case(SCHEME.as_bytes()))
}

/// Returns a path that starts in `folder`, unless it is absolute or in a bucket.
pub fn join(folder: &Path, path: impl AsRef<Path>) -> PathBuf {
    if is_remote(&path) { path.as_ref().into() } else { folder.join(path) }
}

/// Opens an object, or a local file of any kind, to be read once.
///
/// # Errors
///
/// Fails if it does not exist, or may not be read.
pub fn open(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    Ok(match is_remote(path) {
        true => Box::new(crate::Disk::default().open(path)?.streamed()),
        false => Box::new(std::fs::File::open(path)?),
    })
}

/// Returns a path that does not depend on the working folder. Links are not followed.
pub fn absolute(path: &Path) -> PathBuf {
    let found = if is_remote(path) { crate::resolve(path) } else { std::path::absolute(path) };
    found.unwrap_or_else(|_| path.into())
}

/// Checks that a text is a local path, or a place in a bucket.
///
/// # Errors
///
/// The reason does not repeat the text, which may hold a secret.
pub fn check(text: &str) -> Result<(), &'static str> {
    if !is_remote(text) {
        // With one slash, the output would go to a local folder named `s3:`.
        let is_misspelled = text.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("s3:"));
        return match is_misspelled || text.contains("://") {
            true => Err("a file is local, or in a bucket as in s3://bucket/folder/file"),
            false => Ok(()),
        };
    }
    let bucket = text[SCHEME.len()..].split('/').next().unwrap_or_default();
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || ".-_".contains(c);
    match bucket.starts_with(|c: char| c.is_ascii_alphanumeric()) && bucket.chars().all(is_allowed)
    {
        true => Ok(()),
        false => Err(
            "s3:// is followed by the name of a bucket; keys and the endpoint come from the AWS_ variables",
        ),
    }
}

/// Returns the bucket and the key of a remote path, with no `.` or `..` in that.
pub(crate) fn split(path: &Path) -> (String, String) {
    let mut parts = Vec::new();
    for part in path.components().skip(1) {
        match part {
            Component::Normal(name) => parts.push(name.to_string_lossy()),
            Component::ParentDir if parts.len() > 1 => _ = parts.pop(),
            _ => {}
        }
    }
    parts
        .split_first()
        .map_or_else(Default::default, |(bucket, key)| (bucket.to_string(), key.join("/")))
}

pub(crate) fn in_bucket(bucket: &str, key: &str) -> PathBuf {
    format!("{SCHEME}{bucket}/{key}").trim_end_matches('/').into()
}

/// Returns what leads from a folder to a path, so that the two can be moved together.
pub(crate) fn relative(path: &Path, from: &Path) -> PathBuf {
    let bucket = |path| is_remote(path).then(|| split(path).0);
    let within = (bucket(path) == bucket(from)).then(|| pathdiff::diff_paths(path, from));
    within.flatten().unwrap_or_else(|| path.into())
}

/// Does some work for each item, and returns the results in order. If `waits` is set, the work is
/// mostly that of a server, and many items are taken at once.
pub fn each<T: Sync, U: Send>(items: &[T], waits: bool, work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    if !waits || items.len() < 2 {
        return items.iter().map(work).collect();
    }
    let next = AtomicUsize::new(0);
    let take_some = || {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        numbers.map_while(|number| Some((number, work(items.get(number)?)))).collect::<Vec<_>>()
    };
    let mut done = std::thread::scope(|scope| {
        let start = |_| std::thread::Builder::new().spawn_scoped(scope, take_some).ok();
        let threads: Vec<_> = (1..REQUESTS_AT_ONCE.min(items.len())).filter_map(start).collect();
        let mut done = take_some();
        for thread in threads {
            done.extend(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        done
    });
    done.sort_by_key(|(number, _)| *number);
    done.into_iter().map(|(_, result)| result).collect()
}

#[test]
fn a_place_in_a_bucket_keeps_its_spelling() {
    let (local, folder) = (Path::new("/jobs"), Path::new("s3://shop/out"));
    assert_eq!(join(local, "s3://shop/a").as_os_str(), "s3://shop/a");
    assert_eq!(split(&join(folder, "../../state/./a b")), ("shop".into(), "state/a b".into()));
    for path in ["s3://shop/state/a", "s3://other/a", "/jobs/a"].map(Path::new) {
        assert_eq!(crate::resolve(&join(folder, relative(path, folder))).unwrap(), path);
    }
    for wrong in ["s3://key:secret@shop/a", "s3:///a", "s3://*/a", "gs://shop/a", "s3:/shop/a"] {
        assert!(check(wrong).is_err(), "{wrong}");
    }
    let squares: Vec<_> = (0..99).map(|n| n * n).collect();
    assert_eq!(each(&(0..99).collect::<Vec<_>>(), true, |n| n * n), squares);
}
