/// What becomes of a value that matches nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Unmatched {
    /// It is listed among the misses.
    #[default]
    Log,
    /// It is only counted.
    Ignore,
    /// It is listed among the misses, and the caller rejects its record.
    Reject,
    /// It becomes a new value.
    Generate,
    /// It becomes a synonym of the record's first matching value, or else a new value.
    Synonym,
    /// It is listed among the misses, and a path gets its nearest known ancestor.
    Ancestor,
}

impl Unmatched {
    /// Whether the dimension grows.
    pub fn grows(self) -> bool {
        matches!(self, Self::Generate | Self::Synonym)
    }
}

/// How a column is matched.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct MatchOptions {
    /// Cut each text at this separator. Pieces are trimmed and empty ones dropped.
    pub split: Option<String>,
    /// Give a list of every matching value, even for a single text.
    pub multiple: bool,
    /// What becomes of a value that matches nothing.
    pub unmatched: Unmatched,
    /// Null and empty text match the value whose name is empty.
    pub match_empty: bool,
    /// Read each text as a path from the top, with this between its names.
    pub path_separator: Option<String>,
    /// Sort generated values under this many levels of their first letters.
    pub sift_depth: usize,
    /// Find spellings as whole words inside the text, longest first.
    pub scan: bool,
    /// Take an unknown text for its first [suggestion](crate::Suggestion), if that has this confidence or more.
    pub accept_similar: Option<u8>,
    /// List every value that a person should look at: ignored misses too, and each match of a
    /// generated value that nobody has reviewed.
    pub audit: bool,
    /// How numbers are written in text that is compared with ranges.
    pub marks: siftload_core::value::NumberMarks,
}

impl MatchOptions {
    /// Whether it may add to its dimension or to the choices that are saved with it.
    pub fn grows(&self) -> bool {
        self.unmatched.grows() || self.accept_similar.is_some()
    }
}
