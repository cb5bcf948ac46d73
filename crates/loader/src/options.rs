use std::path::PathBuf;

/// What a load does to its table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// The table becomes the input.
    Replace,
}

/// How Parquet pages are packed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Compression {
    /// Quick, and read by everything.
    #[default]
    Snappy,
    /// Zstandard at level 1: smaller, and slower to write.
    Zstd,
    /// Not at all.
    None,
}

/// Where rows go, and how.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LoadOptions {
    /// The file.
    pub to: PathBuf,
    /// What happens to the rows that it has.
    pub mode: Mode,
    /// An input with no rows may empty the table.
    pub allow_empty: bool,
    /// How its pages are packed.
    pub compression: Compression,
}
