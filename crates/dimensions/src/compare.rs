use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;

/// When two spellings count as the same.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Compare {
    /// Without letter case, Unicode form, invisible characters, and outer or repeated spaces.
    #[default]
    Loose,
    /// Texts are equal only byte for byte.
    Exact,
}

impl Compare {
    /// The form under which equal spellings are identical. It may be built in `scratch`.
    pub fn fold<'a>(self, text: &'a str, scratch: &'a mut String) -> &'a str {
        if self == Self::Exact {
            return text;
        }
        scratch.clear();
        for word in text
            .split_whitespace()
            .filter(|word| word.is_ascii() || !word.chars().all(is_invisible))
        {
            if !scratch.is_empty() {
                scratch.push(' ');
            }
            let start = scratch.len();
            if word.is_ascii() {
                scratch.push_str(word);
                scratch[start..].make_ascii_lowercase();
            } else if !push_common(word, scratch) {
                scratch.truncate(start);
                scratch.extend(fold_any(word));
            }
        }
        scratch
    }

    /// [`fold`](Self::fold), as a string of its own.
    pub fn folded(self, text: &str) -> String {
        self.fold(text, &mut String::new()).to_owned()
    }

    /// Whether two spellings are the same.
    pub fn same(self, a: &str, b: &str) -> bool {
        a == b || self.fold(a, &mut String::new()) == self.fold(b, &mut String::new())
    }

    /// A text as the name of a new value.
    pub fn tidy(self, text: &str) -> &str {
        if self == Self::Exact {
            text
        } else {
            text.trim_matches(|c: char| c.is_whitespace() || is_invisible(c))
        }
    }
}

/// Whether a character only steers line breaks, joining or direction, and shows nothing itself.
pub fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

/// Unicode's canonical caseless match, with full-width letters as plain ones. The other
/// compatibility forms stay apart: 10² is not 102.
fn fold_any(word: &str) -> impl Iterator<Item = char> {
    let narrow = |c: char| {
        char::from_u32((c as u32).wrapping_sub(0xfee0)).filter(char::is_ascii_graphic).unwrap_or(c)
    };
    word.chars().filter(|&c| !is_invisible(c)).map(narrow).nfd().default_case_fold().nfc()
}

/// Folds a word of the Latin-1 and Russian letters, which need no tables.
fn push_common(word: &str, folded: &mut String) -> bool {
    word.chars().all(|c| {
        let shift = match c {
            'A'..='Z' | 'À'..='Ö' | 'Ø'..='Þ' | 'А'..='Я' => 0x20,
            'Ѐ'..='Џ' => 0x50,
            '\0'..='\x7f' | 'à'..='ÿ' | 'а'..='џ' => 0,
            _ => return false,
        };
        folded.extend(char::from_u32(c as u32 + shift));
        true
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loose_comparison() {
        let same = [
            (" CAFE\u{301}\u{a0} NOIR ", "café noir"),
            ("STRASSE", "Straße"),
            ("ΟΔΟΣ", "οδος"),
            ("ＡＣＭＥ", "acme"),
            ("\u{feff}Nor\u{ad}th \u{200b} Star\u{200e}", "north star"),
        ];
        for (a, b) in same {
            assert!(Compare::Loose.same(a, b), "{a} {b}");
            assert!(!Compare::Exact.same(a, b));
        }
        assert!(!Compare::Loose.same("cafe", "café"));
        assert!(!Compare::Loose.same("a b", "ab"));
        assert!(!Compare::Loose.same("10²", "102"));
    }

    #[test]
    fn the_shortcut_agrees_with_unicode_and_folding_is_stable() {
        for c in ('\0'..'\u{3000}').filter(|c| !c.is_whitespace()) {
            let word = format!("é{c}И");
            let folded = Compare::Loose.folded(&word);
            assert_eq!(folded, fold_any(&word).collect::<String>(), "{c:?}");
            assert_eq!(Compare::Loose.folded(&folded), folded, "{c:?}");
        }
    }
}
