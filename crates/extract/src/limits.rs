//! The most that input may be. Each is far above what businesses send, and keeps a damaged or
//! hostile file from taking all the memory or time there is.

/// A row of a table or a line of text, and so any cell. Past it, a quote that never closes would
/// pull the whole file into memory.
pub(crate) const MAX_LINE_BYTES: usize = 64 << 20;
/// The most columns in a table, which is twice what a spreadsheet holds.
pub const MAX_COLUMNS: usize = 32_768;
/// A record is held whole.
pub(crate) const MAX_RECORD_BYTES: usize = 128 << 20;
/// The elements, attributes and values of one record. They take 40 bytes each.
pub(crate) const MAX_RECORD_NODES: usize = 8_000_000;
/// Low enough to recurse on.
pub(crate) const MAX_DEPTH: usize = 256;

/// How far a packed file may grow: to a size, or by a factor if that gives more.
#[derive(Clone, Copy)]
pub(crate) struct UnpackLimit {
    bytes: u64,
    factor: u64,
}

impl UnpackLimit {
    /// It is streamed, so only time is at stake. Text packs to a fifth, and sparse tables to a fiftieth.
    pub const OF_STREAM: Self = Self { bytes: 512 << 20, factor: 500 };
    /// Its strings and styles are held. A sheet's XML packs to between a fifth and a thirtieth.
    #[cfg(feature = "workbook")]
    pub const OF_WORKBOOK: Self = Self { bytes: 256 << 20, factor: 100 };

    pub fn allows(self, packed: u64) -> u64 {
        self.bytes.max(packed.saturating_mul(self.factor))
    }

    pub fn refusal(self) -> String {
        format!(
            "it unpacks to more than the limit of {} MiB or {} times its size",
            self.bytes >> 20,
            self.factor
        )
    }
}
