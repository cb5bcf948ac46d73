/// Many short strings in one allocation, so that a million of them are small and quick to copy.
#[derive(Debug, Clone, Default)]
pub(crate) struct Texts(String);

/// One string of a [`Texts`]. The default is the empty string.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct TextRef {
    start: u32,
    len: u32,
}

impl Texts {
    /// Kept well below what 32 bits address, so that checking once for each value is enough.
    const MAX_BYTES: usize = 2 << 30;

    pub fn add(&mut self, text: &str) -> TextRef {
        let Ok(end) = u32::try_from(self.0.len() + text.len()) else { return TextRef::default() };
        self.0.push_str(text);
        TextRef { start: end - text.len() as u32, len: text.len() as u32 }
    }

    #[inline]
    pub fn get(&self, text: TextRef) -> &str {
        &self.0[text.start as usize..][..text.len as usize]
    }

    pub fn is_full(&self) -> bool {
        self.0.len() > Self::MAX_BYTES
    }
}
