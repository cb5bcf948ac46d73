/// The bytes of one cell. An empty span is a null.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct CellSpan {
    /// The offset of its first byte in the text.
    pub start: u32,
    /// One past the last byte.
    pub end: u32,
}

impl CellSpan {
    /// The span of `start..end`, both below 4 GiB.
    #[inline]
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    #[inline]
    pub(super) fn len(self) -> usize {
        (self.end - self.start) as usize
    }
}

/// A column of cells that still lie in the text they were found in.
#[derive(Debug, Clone, Copy)]
pub struct TextCells<'a> {
    /// The text that the spans point into.
    pub text: &'a str,
    /// Cells that had to be rewritten, such as unescaped ones. Spans count on from `text` into it.
    pub rewritten: &'a str,
    /// One span for each row.
    pub spans: &'a [CellSpan],
}

impl<'a> TextCells<'a> {
    /// The text of a cell.
    #[inline]
    pub fn get(&self, span: CellSpan) -> &'a str {
        let (start, end) = (span.start as usize, span.end as usize);
        match start.checked_sub(self.text.len()) {
            Some(start) => &self.rewritten[start..end - self.text.len()],
            None => &self.text[start..end],
        }
    }

    /// `N` bytes from a cell's start, whatever its length: loads of a fixed size need no loop.
    #[inline]
    pub(super) fn window<const N: usize>(&self, span: CellSpan) -> Option<&'a [u8; N]> {
        self.text.as_bytes().get(span.start as usize..)?.first_chunk()
    }
}
