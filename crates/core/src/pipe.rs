//! Named pipes, and the standard streams, whose path is `-`.

use std::path::{Path, PathBuf};

/// Whether a path stands for standard input or standard output.
pub fn is_standard(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Returns the path of the pipe that a text names, if it names one. It starts in `folder`.
pub fn named(folder: &Path, text: &str) -> Option<PathBuf> {
    if matches!(text, "-" | "/dev/stdin" | "/dev/stdout") {
        return Some("-".into());
    }
    #[cfg(unix)]
    let is_pipe = |path: &PathBuf| {
        use std::os::unix::fs::FileTypeExt;
        path.metadata().is_ok_and(|found| found.file_type().is_fifo())
    };
    #[cfg(not(unix))]
    let is_pipe = |_: &PathBuf| false;
    Some(folder.join(text)).filter(is_pipe)
}

/// Lets a program that waits to read a named pipe go on, with nothing to read. Any other path is left alone.
pub fn release_reader(path: &Path) {
    // Opening it for reading too does not wait for the other end.
    if path
        .to_str()
        .and_then(|path| named(Path::new(""), path))
        .is_some_and(|path| !is_standard(&path))
    {
        _ = std::fs::File::options().read(true).write(true).open(path);
    }
}
