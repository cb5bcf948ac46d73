use std::io::{self, Write};

use foldhash::HashMap;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};
use siftload_core::Quoted;

use siftload_dimensions::{Dimension, Scale, Value};

/// Writes a dimension as a file of its own. Forge has no scopes, so scoped synonyms are left out;
/// a code becomes a synonym, and a merged value leaves its spellings to its survivor.
pub fn write(dimension: &Dimension, out: impl Write) -> io::Result<()> {
    let mut tree =
        XmlTree { dimension, children: HashMap::default(), synonyms: HashMap::default() };
    for value in dimension.values() {
        let survivor = dimension.survivor(value);
        if survivor == value {
            tree.children.entry(dimension.parent(value)).or_default().push(value);
        }
        let former_name = dimension
            .name_spelling(value)
            .filter(|_| survivor != value)
            .map(|spelling| spelling.text);
        for text in former_name.into_iter().chain(dimension.code(value)) {
            tree.synonyms.entry(survivor).or_default().push(text);
        }
    }
    for synonym in dimension.synonyms().filter(|synonym| synonym.scope.is_none()) {
        tree.synonyms.entry(synonym.value).or_default().push(synonym.text);
    }
    let name = writable(&dimension.options().name)?;
    // The root is a value too, so its id must be free.
    let root = dimension
        .options()
        .number
        .into_iter()
        .chain(1..)
        .find(|&id| dimension.holder_of(id).is_none());
    let root = root.unwrap_or_default().to_string();

    let mut xml = Writer::new_with_indent(out, b' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), Some("no"))))?;
    xml.write_event(Event::DocType(BytesText::from_escaped(
        r#"DIMENSIONS SYSTEM "dimensions.dtd""#,
    )))?;
    xml.create_element("DIMENSIONS").with_attribute(("VERSION", "1.0.0")).write_inner_content(
        |xml| {
            xml.create_element("DIMENSION")
                .with_attributes([("NAME", name), ("SRC_TYPE", "INTERNAL")])
                .write_inner_content(|xml| {
                    xml.create_element("DIMENSION_ID")
                        .with_attribute(("ID", root.as_str()))
                        .write_empty()?;
                    xml.create_element("DIMENSION_NODE").write_inner_content(|xml| {
                        xml.create_element("DVAL")
                            .with_attribute(("TYPE", "EXACT"))
                            .write_inner_content(|xml| {
                                xml.create_element("DVAL_ID")
                                    .with_attribute(("ID", root.as_str()))
                                    .write_empty()?;
                                synonym(xml, name, true, false)
                            })?;
                        tree.write_children(xml, None)
                    })?;
                    Ok(())
                })?;
            Ok(())
        },
    )?;
    xml.get_mut().write_all(b"\n")
}

struct XmlTree<'a> {
    dimension: &'a Dimension,
    children: HashMap<Option<Value>, Vec<Value>>,
    synonyms: HashMap<Value, Vec<&'a str>>,
}

impl XmlTree<'_> {
    fn write_children<W: Write>(
        &self,
        xml: &mut Writer<W>,
        parent: Option<Value>,
    ) -> io::Result<()> {
        for &value in self.children.get(&parent).into_iter().flatten() {
            let kind = match (self.dimension.range(value), self.dimension.is_sift_node(value)) {
                (Some(_), true) => "SIFT",
                (Some(_), false) => "RANGE",
                (None, _) => "EXACT",
            };
            xml.create_element("DIMENSION_NODE").write_inner_content(|xml| {
                xml.create_element("DVAL")
                    .with_attribute(("TYPE", kind))
                    .write_inner_content(|xml| self.write_value(xml, value))?;
                self.write_children(xml, Some(value))
            })?;
        }
        Ok(())
    }

    fn write_value<W: Write>(&self, xml: &mut Writer<W>, value: Value) -> io::Result<()> {
        let dimension = self.dimension;
        xml.create_element("DVAL_ID")
            .with_attribute(("ID", dimension.id(value).to_string().as_str()))
            .write_empty()?;
        synonym(xml, dimension.name(value), true, dimension.name_spelling(value).is_some())?;
        for text in self.synonyms.get(&value).into_iter().flatten() {
            synonym(xml, text, false, true)?;
        }
        let kind = match dimension.scale() {
            _ if dimension.is_sift_node(value) => "STRING",
            Scale::Number { .. } => "FLOAT",
            Scale::Moment | Scale::Time => "DATE",
            Scale::Text => "STRING",
        };
        let ends = dimension
            .range(value)
            .into_iter()
            .flat_map(|range| [("LBOUND", &range.lower), ("UBOUND", &range.upper)]);
        for (end, bound) in ends.filter_map(|(end, bound)| Some((end, bound.as_ref()?))) {
            let closure = if bound.inclusive { "CLOSED" } else { "OPEN" };
            let attributes =
                [("TYPE", kind), ("VALUE", writable(&bound.text)?), ("CLOSURE", closure)];
            xml.create_element(end).write_inner_content(|xml| {
                xml.create_element("BOUND").with_attributes(attributes).write_empty().map(drop)
            })?;
        }
        for (name, text) in dimension.properties(value) {
            let text = BytesText::new(writable(text)?);
            let property = xml.create_element("PROP").with_attribute(("NAME", writable(name)?));
            property.write_inner_content(|xml| {
                xml.create_element("PVAL").write_text_content(text).map(drop)
            })?;
        }
        Ok(())
    }
}

fn synonym<W: Write>(
    xml: &mut Writer<W>,
    text: &str,
    display: bool,
    classify: bool,
) -> io::Result<()> {
    let flag = |set| if set { "TRUE" } else { "FALSE" };
    let attributes =
        [("CLASSIFY", flag(classify)), ("DISPLAY", flag(display)), ("SEARCH", flag(display))];
    xml.create_element("SYN")
        .with_attributes(attributes)
        .write_text_content(BytesText::new(writable(text)?))
        .map(drop)
}

fn writable(text: &str) -> io::Result<&str> {
    if text.contains(|c: char| c < ' ' && !"\t\n\r".contains(c)) {
        return Err(io::Error::new(
            io::ErrorKind::InvalidData,
            format!("XML cannot hold the control character in {}", Quoted(text)),
        ));
    }
    Ok(text)
}
