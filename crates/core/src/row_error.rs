use std::fmt::{self, Write};

use crate::{Location, Origins, Reason};

/// Why one record cannot go on. Row errors are data: they travel with their batch.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct RowError {
    /// The row in its batch.
    pub row: usize,
    /// The line at fault, where a record has several.
    pub line: Option<u64>,
    /// The field at fault, if it is one field.
    pub field: Option<String>,
    /// The text that the field had.
    pub value: Option<String>,
    /// The kind of the fault, its cause and its remedies.
    pub reason: Reason,
    /// The fault puts other rows in doubt too, so setting this one aside is not enough.
    pub fatal: bool,
}

impl RowError {
    /// A fault of the row as a whole.
    pub fn new(row: usize, reason: impl Into<Reason>) -> Self {
        Self { row, line: None, field: None, value: None, reason: reason.into(), fatal: false }
    }

    /// A fault of one value.
    pub fn in_field(row: usize, field: &str, value: &str, reason: impl Into<Reason>) -> Self {
        Self { field: Some(field.into()), value: Some(value.into()), ..Self::new(row, reason) }
    }

    /// Makes the error stop the run even where rejects are allowed.
    pub fn fatal(self) -> Self {
        Self { fatal: true, ..self }
    }

    /// Adds the row's place in its file.
    pub fn locate(&self, origins: &Origins) -> LocatedError {
        let location = Location { file: origins.file.clone(), line: self.line_in(origins) };
        LocatedError { location, error: Box::new(self.clone()) }
    }

    /// Its own line, or else that on which its row starts.
    pub fn line_in(&self, origins: &Origins) -> u64 {
        self.line.unwrap_or_else(|| origins.lines[self.row])
    }
}

/// A row error with its file and line.
#[derive(Debug, Clone)]
pub struct LocatedError {
    /// The file and the line of the record.
    pub location: Location,
    /// What is wrong with it.
    pub error: Box<RowError>,
}

impl fmt::Display for LocatedError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.location)?;
        if let Some(field) = &self.error.field {
            write!(f, ", field {}", Quoted(field))?;
        }
        if let Some(value) = &self.error.value {
            write!(f, ", value {}", Quoted(value))?;
        }
        write!(f, ": {}", self.error.reason)
    }
}

impl std::error::Error for LocatedError {}

/// Shows users' text in a message: quoted, on one line, with no control codes for a terminal to
/// obey, and cut short unless the format is `{:#}`.
#[derive(Debug, Clone, Copy)]
pub struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = if f.alternate() { usize::MAX } else { 120 };
        let mut chars = self.0.chars();
        f.write_char('"')?;
        for c in chars.by_ref().take(shown) {
            if c.is_control() {
                write!(f, "{}", c.escape_default())?;
            } else {
                f.write_char(c)?;
            }
        }
        f.write_str(if chars.next().is_some() { "…\"" } else { "\"" })
    }
}

/// Users' text with a sign in place of each control code, which a terminal would obey and a page hide.
pub fn escape_controls(text: &str) -> String {
    let sign = |c: char| match c {
        '\0'..='\x1f' => char::from_u32(0x2400 + u32::from(c)).unwrap_or(c),
        _ if c.is_control() => char::REPLACEMENT_CHARACTER,
        _ => c,
    };
    text.chars().map(sign).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_text_is_one_harmless_line() {
        assert_eq!(Quoted("a\n\u{1b}[2Jé").to_string(), r#""a\n\u{1b}[2Jé""#);
        assert_eq!(escape_controls("a\n\u{1b}\u{9b}é"), "a␊␛\u{fffd}é");
        let long = "x".repeat(500);
        assert_eq!(Quoted(&long).to_string().chars().count(), 123);
        assert_eq!(format!("{:#}", Quoted(&long)).len(), 502);
    }
}
