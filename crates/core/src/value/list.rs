//! Lists in one cell: a JSON array, or the like with single quotes or none.

use std::str::Chars;

use super::{CellSpan, DecimalMark};
use crate::Reason;

const NOT_A_LIST: &str = r#"it is not a list such as ["a", "b"]; for a|b, use split="|""#;

/// Appends the text of each item to `text` and its span to `spans`. Null items are empty.
/// `mark` is that with which the items will be read, if they are numbers.
pub(super) fn split(
    cell: &str,
    mark: Option<DecimalMark>,
    text: &mut String,
    spans: &mut Vec<CellSpan>,
) -> Result<(), Reason> {
    let inner = cell.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let mut rest = inner.ok_or(NOT_A_LIST)?.trim();
    while !rest.is_empty() {
        let start = text.len();
        if rest.starts_with(['"', '\'']) {
            rest = unquote(rest, text).ok_or(NOT_A_LIST)?.trim_start();
        } else {
            let (item, after) = rest.split_at(rest.find(',').unwrap_or(rest.len()));
            if item.starts_with(['[', '{']) {
                return Err("a list cannot hold lists or objects".into());
            }
            // `[100 200]` is not one number with its thousands grouped.
            if mark.is_some() && item.trim_end().contains(' ') {
                return Err("the items of a list have commas between them".into());
            }
            match item.trim_end() {
                "null" | "None" => {}
                // Commas divide the items, so a number without quotes can only have a decimal point.
                number if mark == Some(DecimalMark::Comma) => {
                    text.push_str(&number.replace('.', ","))
                }
                item => text.push_str(item),
            }
            rest = after;
        }
        spans.push(CellSpan::new(start, text.len()));
        if !rest.is_empty() {
            rest = rest.strip_prefix(',').ok_or(NOT_A_LIST)?.trim_start();
        }
    }
    Ok(())
}

/// Copies the quoted item that starts `quoted`, and returns what follows it.
fn unquote<'a>(quoted: &'a str, text: &mut String) -> Option<&'a str> {
    let mut chars = quoted.chars();
    let quote = chars.next()?;
    loop {
        match chars.next()? {
            c if c == quote => return Some(chars.as_str()),
            '\\' => text.push(unescape(&mut chars)?),
            c => text.push(c),
        }
    }
}

fn unescape(chars: &mut Chars) -> Option<char> {
    Some(match chars.next()? {
        'n' => '\n',
        't' => '\t',
        'r' => '\r',
        'b' => '\u{8}',
        'f' => '\u{c}',
        'x' => char::from_u32(hex(chars, 2)?)?,
        'U' => char::from_u32(hex(chars, 8)?)?,
        'u' => match hex(chars, 4)? {
            high @ 0xd800..0xdc00 => {
                *chars = chars.as_str().strip_prefix("\\u")?.chars();
                char::decode_utf16([high as u16, hex(chars, 4)? as u16]).next()?.ok()?
            }
            code => char::from_u32(code)?,
        },
        c @ ('"' | '\'' | '\\' | '/') => c,
        _ => return None,
    })
}

fn hex(chars: &mut Chars, digits: usize) -> Option<u32> {
    (0..digits).try_fold(0, |code, _| Some(code * 16 + chars.next()?.to_digit(16)?))
}
