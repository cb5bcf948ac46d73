//! The format of what comes through a pipe, which has no name to tell it.

use std::io::Read;

use siftload_extract::{ExtractError, Format, SourceOptions};

use super::sketch::PipelineDraft;
use crate::ToolError;

const STARTS: [(&[u8], &str); 9] = [
    (b"PAR1", "parquet"),
    (b"ARROW1", "arrow"),
    (b"\xff\xff\xff\xff", "arrow"),
    (b"PK\x03\x04", "xlsx"),
    (b"\xd0\xcf\x11\xe0", "xls"),
    (b"%PDF", "pdf"),
    (b"<", "xml"),
    (b"{", "json"),
    (b"[", "json"),
];

impl PipelineDraft {
    /// Gives a pipe the format that its first bytes look like, unless it has one.
    pub fn guess_piped_format(&mut self) -> Result<(), ToolError> {
        const REASON: &str = "A pipe has no name, so its format is guessed from its first bytes.";
        let options = self.options()?;
        if options.pipe().is_none() || self.format()?.is_some() {
            return Ok(());
        }
        let (any, mut start) =
            (SourceOptions { format: Some(Format::Text), ..options }, Vec::new());
        for input in siftload_extract::find(&any).map_err(ToolError::run)? {
            let read = input.stored().and_then(|file| file.take(4096).read_to_end(&mut start));
            read.map_err(|error| ToolError::run(ExtractError::reading(&input.file, error)))?;
        }
        let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&start).trim_ascii_start();
        let is_table = || {
            let mut table = self.clone();
            table.guess("format", "csv", "");
            table.open().map_or(true, |source| {
                source.header().count() > 1 || !start.windows(2).any(|pair| pair == b"  ")
            })
        };
        let known =
            STARTS.iter().find(|(mark, _)| start.starts_with(mark)).map(|&(_, format)| format);
        let format = known.unwrap_or_else(|| if is_table() { "csv" } else { "text" });
        self.guess("format", format, REASON);
        Ok(())
    }
}
