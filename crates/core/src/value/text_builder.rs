//! Gathers pieces of other buffers into an array of text.

use arrow::array::StringArray;
use arrow::buffer::{NullBuffer, OffsetBuffer};

use super::CellSpan;

/// Most cells are shorter, and copying this much takes no call and no branch on the length.
const WINDOW: usize = 64;

pub(crate) struct TextBuilder {
    bytes: Vec<u8>,
    offsets: Vec<i32>,
}

impl TextBuilder {
    pub fn with_capacity(rows: usize, bytes: usize) -> Self {
        let mut offsets = Vec::with_capacity(rows + 1);
        offsets.push(0);
        Self { bytes: Vec::with_capacity(bytes), offsets }
    }

    /// Appends spans of `source`. `whole` gives the bytes of any, also of one that lies elsewhere.
    /// Returns `None` if an array cannot hold so much.
    #[inline]
    pub fn extend<'a>(
        mut self,
        source: &[u8],
        spans: &[CellSpan],
        whole: impl Fn(CellSpan) -> &'a [u8],
    ) -> Option<Self> {
        let (mut total, mut bytes) = (self.bytes.len(), self.bytes);
        self.offsets.extend(spans.iter().map(|span| {
            total += span.len();
            total as i32
        }));
        i32::try_from(total).ok()?;
        bytes.reserve(total - bytes.len() + WINDOW);
        for &span in spans {
            match source.get(span.start as usize..).and_then(<[u8]>::first_chunk::<WINDOW>) {
                Some(window) if span.len() <= WINDOW => {
                    let end = bytes.len() + span.len();
                    bytes.extend_from_slice(window);
                    bytes.truncate(end);
                }
                _ => bytes.extend_from_slice(whole(span)),
            }
        }
        (bytes.len() == total).then_some(Self { bytes, offsets: self.offsets })
    }

    /// Returns `None` unless each piece is UTF-8, and has its bit among the nulls.
    pub fn finish(self, nulls: Option<NullBuffer>) -> Option<StringArray> {
        let Self { bytes, offsets } = self;
        let has_whole_letters =
            |text: &str| offsets.iter().all(|&at| text.is_char_boundary(at as usize));
        let is_text =
            bytes.is_ascii() || simdutf8::basic::from_utf8(&bytes).is_ok_and(has_whole_letters);
        if !is_text || nulls.as_ref().is_some_and(|nulls| nulls.len() + 1 != offsets.len()) {
            return None;
        }
        #[expect(
            unsafe_code,
            reason = "Arrow's own check takes a fifteenth of a run on Cyrillic text"
        )]
        // SAFETY: the offsets rise from 0 to the length of the bytes, which are UTF-8 between any two.
        Some(unsafe {
            StringArray::new_unchecked(OffsetBuffer::new(offsets.into()), bytes.into(), nulls)
        })
    }
}
