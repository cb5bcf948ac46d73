//! XML as a tree in which everything knows its place.

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};
use siftload_core::xml::{Entities, describe};

use crate::{Span, Spanned};

/// Room for the deepest dimension, written inline.
const MAX_NESTING: usize = 300;

/// An element of a pipeline, with the place of each part for messages.
#[derive(Debug)]
pub struct Element {
    /// The name in its tag.
    pub name: Spanned,
    /// The name and the value of each attribute, in order.
    pub attributes: Vec<(Spanned, Spanned)>,
    /// The elements in it, in order.
    pub children: Vec<Element>,
    /// All the text that is directly in it.
    pub text: String,
}

/// Returns the root element.
///
/// # Errors
///
/// Gives the first place where the text is not XML.
pub fn parse(text: &str, entities: Entities) -> Result<Element, Spanned> {
    parse_at(text, 0, entities)
}

/// The same for a text whose spans start at `offset`.
pub(crate) fn parse_at(
    text: &str,
    offset: usize,
    mut entities: Entities,
) -> Result<Element, Spanned> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let (mut open, mut root): (Vec<Element>, _) = (Vec::new(), None);
    let at = |position: u64, message: String| {
        let start = text.floor_char_boundary(position as usize);
        Spanned {
            value: message,
            span: offset + start..offset + text.ceil_char_boundary(start + 1),
        }
    };
    loop {
        let start = reader.buffer_position();
        let event = reader.read_event().map_err(|error| {
            at(
                reader.error_position(),
                format!("this is not well-formed XML: {}", describe(&error)),
            )
        })?;
        match (event, open.last_mut()) {
            (Event::Start(_), None) if root.is_some() => {
                return Err(at(start, "there is a second root element".into()));
            }
            (Event::Start(tag), _) => {
                let element = element(text, offset, &tag, &mut entities).map_err(|message| {
                    at(start, format!("this is not well-formed XML: {message}"))
                })?;
                open.push(element);
                if open.len() > MAX_NESTING {
                    return Err(at(
                        start,
                        format!("elements are nested deeper than the limit of {MAX_NESTING}"),
                    ));
                }
            }
            (Event::End(_), _) => match (open.pop(), open.last_mut()) {
                (closed, Some(parent)) => parent.children.extend(closed),
                (closed, None) => root = closed,
            },
            (Event::Text(content), Some(parent)) => parent.text.push_str(&content.xml10_content()),
            (Event::CData(content), Some(parent)) => parent.text.push_str(&content.xml10_content()),
            (Event::GeneralRef(reference), Some(parent)) => {
                entities.push(&mut parent.text, &reference).map_err(|message| at(start, message))?
            }
            (Event::DocType(declaration), None) => {
                entities.declare(&declaration);
                // The DTDs of other products have these.
                [
                    ("end_of_line", "\n"),
                    ("default_column_delimiter", "\t"),
                    ("default_record_delimiter", "EOR"),
                ]
                .into_iter()
                .for_each(|(name, text)| entities.define(name, text));
            }
            (Event::Text(content), None) if !content.trim().is_empty() => {
                return Err(at(start, "there is text outside the root element".into()));
            }
            (Event::Eof, Some(unclosed)) => {
                return Err(Spanned {
                    value: format!("<{}> is never closed", *unclosed.name),
                    span: unclosed.name.span.clone(),
                });
            }
            (Event::Eof, None) => {
                return root.ok_or_else(|| at(0, "there is no <pipeline> element".into()));
            }
            _ => {}
        }
    }
}

fn element(
    text: &str,
    offset: usize,
    tag: &BytesStart,
    entities: &mut Entities,
) -> Result<Element, String> {
    // The reader lends slices of the text, so their addresses give their places.
    let span = |part: &str| -> Span {
        let start = part.as_ptr().addr().saturating_sub(text.as_ptr().addr()).min(text.len());
        offset + start..offset + (start + part.len()).min(text.len())
    };
    let spanned = |part: &str| Spanned { value: part.to_owned(), span: span(part) };
    let mut attributes = Vec::new();
    for attribute in tag.attributes() {
        let attribute = attribute.map_err(|error| describe(&error))?;
        let name = attribute.key.0;
        // XML would turn a typed tab, which is a fine delimiter, into a space.
        let value = match &*attribute.value {
            "\t" => "\t".into(),
            // With its line ends as spaces, a comment in SQL would take in all that follows.
            written if name == "query" => entities
                .attribute(&written.replace('\n', "&#10;"))
                .map_err(|reason| format!("in query: {reason}"))?
                .into_owned()
                .into(),
            written => entities.attribute(written).map_err(|reason| match name {
                "password" => "in a password, & is written &amp;".into(),
                _ => format!("in {name}: {reason}"),
            })?,
        };
        attributes.push((
            spanned(name),
            Spanned { value: value.into_owned(), span: span(&attribute.value) },
        ));
    }
    Ok(Element {
        name: spanned(tag.name().0),
        attributes,
        children: Vec::new(),
        text: String::new(),
    })
}
