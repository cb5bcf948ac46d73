//! An XML Schema of the language, made by noting what the parser asks of a specimen.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use crate::{Diagnostics, Environment};

/// Has every element, in each form for which the parser asks other things.
const SPECIMEN: &str = include_str!("specimen.xml");

/// What each element may have.
#[derive(Debug, Default, Clone, PartialEq)]
pub(crate) struct Grammar(BTreeMap<String, ElementShape>);

#[derive(Debug, Default, Clone, PartialEq)]
pub(crate) struct ElementShape {
    pub attributes: BTreeSet<&'static str>,
    pub required: BTreeSet<&'static str>,
    pub choices: BTreeMap<&'static str, BTreeSet<String>>,
    pub children: BTreeSet<&'static str>,
    pub takes_text: bool,
}

impl Grammar {
    /// Allows one more form of an element.
    pub fn add(&mut self, element: &str, form: ElementShape) {
        let known = self.0.entry(element.into()).or_insert_with(|| form.clone());
        known.required.retain(|name| form.required.contains(name));
        known.attributes.extend(form.attributes);
        known.children.extend(form.children);
        known.takes_text |= form.takes_text;
        for (name, words) in form.choices {
            known.choices.entry(name).or_default().extend(words);
        }
    }

    fn learn(&mut self, text: &str) -> Diagnostics {
        let mut diagnostics = Diagnostics::new("specimen.xml", text);
        crate::parse::parse_noting(&Environment::default(), &mut diagnostics, Some(self));
        diagnostics
    }
}

/// The XML Schema of native pipelines. It knows elements, attributes and their fixed choices;
/// `siftload check` knows the rest.
///
/// `steps` names the elements that a [dialect](crate::dialect::Dialect::steps) adds, which may hold anything.
pub fn schema(steps: &[&'static str]) -> String {
    let mut grammar = Grammar::default();
    grammar.learn(SPECIMEN);
    grammar.0.entry("pipeline".into()).or_default().children.extend(steps);
    for parent in ["pipeline", "source", "lookup"] {
        grammar.0.entry(parent.into()).or_default().children.insert("include");
    }
    grammar.add(
        "include",
        ElementShape {
            attributes: ["from"].into(),
            required: ["from"].into(),
            ..Default::default()
        },
    );
    let mut out = String::from(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema">
  <xs:element name="pipeline" type="pipeline"/>
  <xs:simpleType name="parameter">
    <xs:restriction base="xs:string"><xs:pattern value=".*[$][{].+[}].*"/></xs:restriction>
  </xs:simpleType>
"#,
    );
    for step in steps {
        out += &format!(
            r#"  <xs:complexType name="{step}">
    <xs:sequence><xs:any processContents="skip" minOccurs="0" maxOccurs="unbounded"/></xs:sequence>
    <xs:anyAttribute processContents="skip"/>
  </xs:complexType>
"#
        );
    }
    for (name, shape) in &grammar.0 {
        let _ = write_type(&mut out, name, shape);
    }
    out + "</xs:schema>\n"
}

fn write_type(out: &mut String, name: &str, shape: &ElementShape) -> std::fmt::Result {
    // Without `mixed`, an element with no children could not even hold a line end.
    writeln!(
        out,
        r#"  <xs:complexType name="{name}" mixed="{}">"#,
        shape.takes_text || shape.children.is_empty()
    )?;
    if !shape.children.is_empty() {
        writeln!(out, r#"    <xs:choice minOccurs="0" maxOccurs="unbounded">"#)?;
        for child in &shape.children {
            writeln!(out, r#"      <xs:element name="{child}" type="{child}"/>"#)?;
        }
        writeln!(out, "    </xs:choice>")?;
    }
    for attribute in &shape.attributes {
        let required = if shape.required.contains(attribute) { r#" use="required""# } else { "" };
        let Some(words) = shape.choices.get(attribute) else {
            writeln!(out, r#"    <xs:attribute name="{attribute}" type="xs:string"{required}/>"#)?;
            continue;
        };
        writeln!(out, r#"    <xs:attribute name="{attribute}"{required}>"#)?;
        writeln!(
            out,
            r#"      <xs:simpleType><xs:union memberTypes="parameter"><xs:simpleType><xs:restriction base="xs:string">"#
        )?;
        for word in words {
            writeln!(out, r#"        <xs:enumeration value="{word}"/>"#)?;
        }
        writeln!(
            out,
            "      </xs:restriction></xs:simpleType></xs:union></xs:simpleType>\n    </xs:attribute>"
        )?;
    }
    writeln!(out, "  </xs:complexType>")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_specimen_is_sound_and_has_every_element() {
        let mut grammar = Grammar::default();
        assert_eq!(grammar.learn(SPECIMEN).to_string(), "");
        let children = grammar.0.values().flat_map(|shape| &shape.children);
        let missing: Vec<_> = children.filter(|&&child| !grammar.0.contains_key(child)).collect();
        assert_eq!(missing, [&""; 0]);
    }
}
