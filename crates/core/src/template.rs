//! Text with `${name}` in it.

use std::fmt;

/// A value may be built from earlier ones, and could otherwise double in size at each.
const MAX_BYTES: usize = 1 << 20;

/// Why a text cannot be filled in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TemplateError {
    /// A `${` has no `}`.
    Unclosed,
    /// Some name has no value.
    NoValue,
    /// The result is past the limit.
    TooLong,
}

impl fmt::Display for TemplateError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unclosed => "${ is never closed; write $${ for a plain ${",
            Self::NoValue => "a parameter has no value",
            Self::TooLong => "with its parameters, the value is longer than the limit of 1 MiB",
        })
    }
}

/// Replaces each `${name}`; `$${` is a plain `${`. What is put in is not looked at again. Every
/// name is asked for, even after one that has no value.
///
/// # Errors
///
/// Fails if a `${` is not closed, or a name has no value.
pub fn fill(
    mut text: &str,
    mut value: impl FnMut(&str) -> Option<String>,
) -> Result<String, TemplateError> {
    let (mut filled, mut complete) = (String::new(), true);
    while let Some((before, after)) = text.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            filled.extend([before, "${"]);
            text = after;
            continue;
        }
        let (name, after) = after.split_once('}').ok_or(TemplateError::Unclosed)?;
        let value = value(name.trim());
        complete &= value.is_some();
        filled.extend([before, &value.unwrap_or_default()]);
        text = after;
        if filled.len() > MAX_BYTES {
            return Err(TemplateError::TooLong);
        }
    }
    if complete { Ok(filled + text) } else { Err(TemplateError::NoValue) }
}
