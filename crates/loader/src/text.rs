//! Values as text, and as JSON.

use std::fmt::Write;

use arrow::array::{Array, AsArray, StringArray, StringBuilder};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};

const ISO: FormatOptions = FormatOptions::new().with_display_error(false);

/// Spells the values of one column: ISO dates and times, every digit of a number, bytes in
/// hexadecimal, and lists and structures as JSON.
pub struct ValueFormatter<'a> {
    nulls: Option<NullBuffer>,
    kind: SpellingKind<'a>,
}

enum SpellingKind<'a> {
    Text(&'a StringArray),
    /// JSON has it without quotes, unless it is NaN or infinite.
    Bare(ArrayFormatter<'a>),
    Quoted(ArrayFormatter<'a>),
    List(&'a [i32], Box<ValueFormatter<'a>>),
    Map(&'a [i32], Box<[ValueFormatter<'a>; 2]>),
    Struct(Vec<(&'a str, ValueFormatter<'a>)>),
}

impl<'a> ValueFormatter<'a> {
    /// Fails for a type that has no spelling.
    ///
    /// # Errors
    ///
    /// Fails for a type that has no spelling as text.
    pub fn new(array: &'a dyn Array) -> Result<Self, ArrowError> {
        let kind = match array.data_type() {
            DataType::Utf8 => SpellingKind::Text(array.as_string()),
            DataType::List(_) => {
                let lists = array.as_list::<i32>();
                SpellingKind::List(lists.offsets(), Self::new(lists.values())?.into())
            }
            DataType::Map(..) => {
                let maps = array.as_map();
                SpellingKind::Map(
                    maps.offsets(),
                    [Self::new(maps.keys())?, Self::new(maps.values())?].into(),
                )
            }
            DataType::Struct(fields) => {
                let columns = fields.iter().zip(array.as_struct().columns());
                let own =
                    columns.map(|(field, column)| Ok((field.name().as_str(), Self::new(column)?)));
                SpellingKind::Struct(own.collect::<Result<_, ArrowError>>()?)
            }
            other if other.is_numeric() || *other == DataType::Boolean => {
                SpellingKind::Bare(ArrayFormatter::try_new(array, &ISO)?)
            }
            _ => SpellingKind::Quoted(ArrayFormatter::try_new(array, &ISO)?),
        };
        Ok(Self { nulls: array.logical_nulls(), kind })
    }

    /// One for each column.
    ///
    /// # Errors
    ///
    /// Fails for a type that has no spelling as text.
    pub fn of_all(columns: &'a [arrow::array::ArrayRef]) -> Result<Vec<Self>, ArrowError> {
        columns.iter().map(|column| Self::new(column)).collect()
    }

    /// Whether a row has no value.
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// A value as plain text, for which `buffer` is room.
    ///
    /// # Errors
    ///
    /// Fails if a value cannot be converted.
    pub fn get<'b>(
        &'b self,
        row: usize,
        buffer: &'b mut String,
    ) -> Result<Option<&'b str>, ArrowError> {
        buffer.clear();
        match &self.kind {
            _ if self.is_null(row) => return Ok(None),
            SpellingKind::Text(texts) => return Ok(Some(texts.value(row))),
            SpellingKind::Bare(values) | SpellingKind::Quoted(values) => {
                values.value(row).write(buffer)?
            }
            _ => self.write_json(row, buffer)?,
        }
        Ok(Some(buffer))
    }

    /// Appends a value as JSON.
    ///
    /// # Errors
    ///
    /// Fails if a value cannot be converted.
    pub fn write_json(&self, row: usize, out: &mut String) -> Result<(), ArrowError> {
        let items = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
        match &self.kind {
            _ if self.is_null(row) => out.push_str("null"),
            SpellingKind::Text(texts) => write_string(texts.value(row), out),
            SpellingKind::Quoted(values) => write_string(&values.value(row).try_to_string()?, out),
            SpellingKind::Bare(values) => {
                let start = out.len();
                values.value(row).write(out)?;
                if out.ends_with(['N', 'f']) {
                    out.insert(start, '"');
                    out.push('"');
                }
            }
            SpellingKind::List(offsets, values) => {
                write_all(['[', ']'], items(offsets), out, |item, out| {
                    values.write_json(item, out)
                })?
            }
            SpellingKind::Map(offsets, entries) => {
                write_all(['{', '}'], items(offsets), out, |item, out| {
                    let mut buffer = String::new();
                    write_member(
                        entries[0].get(item, &mut buffer)?.unwrap_or_default(),
                        &entries[1],
                        item,
                        out,
                    )
                })?
            }
            SpellingKind::Struct(fields) => {
                write_all(['{', '}'], fields, out, |(name, values), out| {
                    write_member(name, values, row, out)
                })?
            }
        }
        Ok(())
    }
}

fn write_member(
    name: &str,
    values: &ValueFormatter,
    row: usize,
    out: &mut String,
) -> Result<(), ArrowError> {
    write_string(name, out);
    out.push(':');
    values.write_json(row, out)
}

fn write_all<T>(
    [open, close]: [char; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut String,
    mut write: impl FnMut(T, &mut String) -> Result<(), ArrowError>,
) -> Result<(), ArrowError> {
    out.push(open);
    for (number, item) in items.into_iter().enumerate() {
        out.extend((number > 0).then_some(','));
        write(item, out)?;
    }
    out.push(close);
    Ok(())
}

fn write_string(text: &str, out: &mut String) {
    if text.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
        let _ = write!(out, "{}", serde_json::Value::from(text));
    } else {
        out.extend(["\"", text, "\""]);
    }
}

/// A whole column as plain text.
pub(crate) fn to_text(array: &dyn Array) -> Result<StringArray, ArrowError> {
    let (spelling, mut buffer, mut texts) =
        (ValueFormatter::new(array)?, String::new(), StringBuilder::new());
    for row in 0..array.len() {
        texts.append_option(spelling.get(row, &mut buffer)?);
    }
    Ok(texts.finish())
}

/// One value for a message.
pub(crate) fn shown(array: &dyn Array, row: usize) -> Option<String> {
    ValueFormatter::new(array).ok()?.get(row, &mut String::new()).ok()?.map(Into::into)
}
