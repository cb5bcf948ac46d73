//! The number formats of xlsx that say what a value is, and not only how it looks.

use siftload_core::value::{Number, ValueFormat};

/// What a format makes of a number.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum CellFormat {
    /// A code with leading zeros, such as `00000-0000`. `None` stands for a digit.
    Code(Vec<Option<char>>),
    /// A time of day with no date, which is a duration from 24:00 on.
    Clock,
    /// An amount, with the code of its currency.
    Money([u8; 3]),
}

impl CellFormat {
    pub fn parse(code: &str) -> Option<Self> {
        let (mut places, mut signs, mut chars) = (Vec::new(), String::new(), code.chars());
        let mut sign = String::new();
        while let Some(c) = chars.next() {
            match c {
                ';' => break,
                '"' => places.extend(chars.by_ref().take_while(|&c| c != '"').map(Some)),
                '[' => {
                    let bracketed: String = chars.by_ref().take_while(|&c| c != ']').collect();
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
        if signs.contains(['h', 's']) && !signs.contains(['d', 'y', 'g']) {
            return Some(Self::Clock);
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
    for code in ["0", "0.00", "#,##0", "# ##0", "00%", "General", "0.00E+00", "yyyy-mm-dd hh:mm"] {
        assert_eq!(CellFormat::parse(code), None, "{code}");
    }
    assert_eq!(CellFormat::parse("[$-F400]h:mm:ss AM/PM"), Some(CellFormat::Clock));
}
