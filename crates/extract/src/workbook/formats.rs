//! The number formats of xlsx that say what a value is, and not only how it looks.

use siftload_core::value::{Number, ValueFormat};

/// What a format makes of a number.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum CellFormat {
    /// A code with leading zeros, such as `00000-0000`. `None` stands for a digit.
    Code(Vec<Option<char>>),
    /// A date, with or without a time.
    Date,
    /// Hours, minutes or seconds that do not wrap around.
    Duration,
    /// A time of day with no date, which is a duration from 24:00 on.
    Clock,
    /// An amount, with the code of its currency.
    Money([u8; 3]),
}

impl CellFormat {
    /// One of the formats that a file names by number only.
    pub fn built_in(id: u32) -> Option<Self> {
        match id {
            5..=8 | 42 | 44 => Some(Self::Money(*b"$  ")),
            18..=21 | 32 | 33 | 45 | 47 => Some(Self::Clock),
            14..=17 | 22 | 27..=31 | 34..=36 | 50..=58 => Some(Self::Date),
            46 => Some(Self::Duration),
            _ => None,
        }
    }

    pub fn parse(code: &str) -> Option<Self> {
        let (mut places, mut signs, mut chars) = (Vec::new(), String::new(), code.chars());
        let mut sign = String::new();
        while let Some(c) = chars.next() {
            match c {
                ';' => break,
                '"' => places.extend(chars.by_ref().take_while(|&c| c != '"').map(Some)),
                '[' => {
                    let bracketed: String = chars.by_ref().take_while(|&c| c != ']').collect();
                    if !bracketed.is_empty() && bracketed.chars().all(|c| "hmsHMS".contains(c)) {
                        return Some(Self::Duration);
                    }
                    sign.extend(
                        bracketed.strip_prefix('$').and_then(|rest| rest.split('-').next()),
                    );
                }
                '\\' => places.extend(chars.next().map(Some)),
                '_' | '*' => _ = chars.next(),
                '-' | ' ' | '(' | ')' | '+' | '$' | '€' | '£' | '¥' => places.push(Some(c)),
                _ => {
                    places.push(None);
                    signs.push(c.to_ascii_lowercase());
                }
            }
        }
        // Scripts write a unit after the digits without quotes, as in `0.00 USD`.
        let letters = signs.replace("general", "");
        let letters = &letters[..letters.find(['0', '#', '?']).unwrap_or(letters.len())];
        let has_digits = letters.len() < signs.len() && !letters.ends_with("s.");
        if !has_digits && letters.contains(['h', 's']) && !letters.contains(['d', 'y', 'g']) {
            return Some(Self::Clock);
        } else if !has_digits
            && (letters.contains(['d', 'm', 'y', 'h', 'b', 'e', 'g']) || letters.contains("aaa"))
        {
            return Some(Self::Date);
        }
        let is_code = signs.starts_with('0')
            && (2..=32).contains(&signs.len())
            && signs.chars().all(|c| "0#".contains(c));
        sign.extend(places.iter().flatten().filter(|c| !" -()+".contains(**c)));
        if let Some(currency) = Number::read(&format!("1 {sign}"), &ValueFormat::default())
            .ok()
            .and_then(|number| number.currency)
        {
            let mut code = [b' '; 3];
            code[..currency.code().len()].copy_from_slice(currency.code().as_bytes());
            return Some(Self::Money(code));
        }
        is_code.then_some(Self::Code(places))
    }

    /// Lays the digits of a whole number out. The first place takes any that are left over.
    pub fn spell(&self, digits: &str) -> Option<String> {
        let Self::Code(places) = self else { return None };
        let width = places.iter().filter(|place| place.is_none()).count();
        let padded = digits
            .bytes()
            .all(|byte| byte.is_ascii_digit())
            .then(|| format!("{digits:0>width$}"))?;
        let (mut rest, mut count, mut out) =
            (padded.as_str(), padded.len() - width + 1, String::new());
        for place in places {
            match place {
                Some(c) => out.push(*c),
                None => {
                    out.push_str(&rest[..count]);
                    (rest, count) = (&rest[count..], 1);
                }
            }
        }
        Some(out)
    }
}

#[test]
fn codes_are_spelled_as_a_spreadsheet_shows_them() {
    let spelled = |code, digits| CellFormat::parse(code).and_then(|format| format.spell(digits));
    assert_eq!(spelled(r"00000\-0000", "21341234").unwrap(), "02134-1234");
    assert_eq!(spelled(r###"0#" "##" "##"###, "12345").unwrap(), "01 23 45");
    assert_eq!(spelled("(000) 000", "1234567").unwrap(), "(1234) 567");
    assert_eq!(spelled(r#"000" kg""#, "5").unwrap(), "005 kg");
    assert_eq!(spelled(r#""A-"0000"#, "42").unwrap(), "A-0042");
    for (code, currency) in
        [("#,##0.00 [$€-407]", b"EUR"), ("\"£\"#,##0", b"GBP"), ("$#,##0_);($#,##0)", b"$  ")]
    {
        assert_eq!(CellFormat::parse(code), Some(CellFormat::Money(*currency)));
    }
    for code in
        ["0", "0.00", "#,##0", "# ##0", "00%", "General", "0.00E+00", "0.0 kg", "[Red]0", "@"]
    {
        assert_eq!(CellFormat::parse(code), None, "{code}");
    }
    for code in ["yyyy-mm-dd hh:mm", "mmm", "[$-411]ge.m.d", "d/m/yy;@", "yyyy-mm-dd hh:mm:ss.000"]
    {
        assert_eq!(CellFormat::parse(code), Some(CellFormat::Date), "{code}");
    }
    assert_eq!(CellFormat::parse("[hh]:mm"), Some(CellFormat::Duration));
    assert_eq!(CellFormat::parse("[$-F400]h:mm:ss AM/PM"), Some(CellFormat::Clock));
}
