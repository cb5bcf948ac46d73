use std::io::BufRead;
use std::sync::Arc;

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use siftload_core::xml::{XmlText, describe, push_reference};
use siftload_core::{Location, Quoted, SourceFile, names};

use crate::{
    Bound, Checked, Declaration, Declarations, DimensionError, DimensionOptions, MAX_DEPTH, Parent,
    Places, Range, Value,
};

/// Reads the dimension that `options` names, as a stream. No DTD or entity is ever fetched.
pub fn read(
    bytes: impl BufRead,
    file: Arc<SourceFile>,
    options: DimensionOptions,
) -> Result<(Checked, Places), DimensionError> {
    let at =
        |line, reason: String| DimensionError::at(Location { file: file.clone(), line }, reason);
    let mut reader =
        Reader::from_reader(XmlText::new(bytes).map_err(|error| at(1, describe(&error)))?);
    reader.config_mut().expand_empty_elements = true;
    let mut walk = Walk::new(options);
    let (mut buffer, mut depth) = (Vec::new(), 0);
    loop {
        buffer.clear();
        let event = reader.read_event_into(&mut buffer);
        let line = reader.get_ref().line();
        let outcome = match event {
            Err(error) => Err(describe(&error)),
            Ok(Event::Start(tag)) if depth == 0 && tag.name().0 != "DIMENSIONS" => Err(format!(
                "a Forge dimension file starts with <DIMENSIONS>, not <{}>",
                tag.name().0
            )),
            Ok(Event::Start(_)) if depth > 2 * MAX_DEPTH => {
                Err(format!("the tree is deeper than the limit of {MAX_DEPTH} levels"))
            }
            Ok(Event::Start(tag)) => {
                depth += 1;
                walk.open(&tag, line)
            }
            Ok(Event::End(tag)) => {
                depth -= 1;
                walk.close(tag.name().0)
            }
            Ok(Event::Text(text)) => {
                walk.text.push_str(&text.xml10_content());
                continue;
            }
            Ok(Event::CData(text)) => {
                walk.text.push_str(&text.xml10_content());
                continue;
            }
            Ok(Event::GeneralRef(reference)) => push_reference(&mut walk.text, &reference),
            Ok(Event::Eof) if depth > 0 => Err("the file ends in the middle of an element".into()),
            Ok(Event::Eof) => break,
            Ok(_) => Ok(()),
        };
        outcome.map_err(|reason| at(line, reason))?;
    }
    if !walk.found {
        let wanted = Quoted(&walk.declarations.dimension.options.name);
        let others: Vec<_> = walk.others.iter().map(|name| Quoted(name).to_string()).collect();
        return Err(at(
            1,
            format!(
                "no dimension is named {wanted}; the file has {}",
                if others.is_empty() { "none".into() } else { others.join(", ") }
            ),
        ));
    }
    Places { places: walk.lines.into_iter().map(|line| (0, line)).collect(), files: vec![file] }
        .check(walk.declarations)
}

#[derive(Default)]
struct Dval {
    line: u32,
    id: Option<i64>,
    kind: String,
    /// Each synonym with its DISPLAY and CLASSIFY flags.
    synonyms: Vec<(String, bool, bool)>,
    range: Range,
    properties: Vec<(String, String)>,
}

struct Walk {
    declarations: Declarations,
    lines: Vec<u32>,
    others: Vec<String>,
    found: bool,
    inside: bool,
    /// The value of each open DIMENSION_NODE. The root, which is the dimension itself, has none.
    nodes: Vec<Option<Value>>,
    dval: Dval,
    upper: bool,
    property: String,
    text: String,
}

impl Walk {
    fn new(options: DimensionOptions) -> Self {
        let mut declarations = Declarations::new(options);
        declarations.dimension.paths_match = false;
        Self {
            declarations,
            lines: Vec::new(),
            others: Vec::new(),
            found: false,
            inside: false,
            nodes: Vec::new(),
            dval: Dval::default(),
            upper: false,
            property: String::new(),
            text: String::new(),
        }
    }

    fn open(&mut self, tag: &BytesStart, line: u64) -> Result<(), String> {
        self.text.clear();
        let attribute = |name: &str| -> Result<String, String> {
            let Some(attribute) = tag.try_get_attribute(name).map_err(|error| describe(&error))?
            else {
                return Ok(String::new());
            };
            Ok(attribute
                .normalized_value(XmlVersion::Implicit1_0)
                .map_err(|error| describe(&error))?
                .into_owned())
        };
        let id = || {
            attribute("ID").and_then(|id| {
                id.trim()
                    .parse::<i64>()
                    .map_err(|_| format!("the id {} is not a whole number", Quoted(&id)))
            })
        };
        let flag = |name| attribute(name).map(|flag| !flag.eq_ignore_ascii_case("FALSE"));
        let options = &mut self.declarations.dimension.options;
        match tag.name().0 {
            "DIMENSION" => {
                let name = attribute("NAME")?;
                self.inside = names::same(&name, &options.name);
                if self.inside && std::mem::replace(&mut self.found, true) {
                    return Err(format!("two dimensions are named {}", Quoted(&name)));
                }
                self.others.push(name);
            }
            _ if !self.inside => {}
            "DIMENSION_ID" => options.forge_id = options.forge_id.or(Some(id()?)),
            "DIMENSION_NODE" => self.nodes.push(None),
            "DVAL" => {
                self.dval = Dval {
                    line: line.try_into().unwrap_or(u32::MAX),
                    kind: attribute("TYPE")?.to_ascii_uppercase(),
                    ..Dval::default()
                }
            }
            "DVAL_ID" => self.dval.id = Some(id()?),
            "SYN" => self.dval.synonyms.push((String::new(), flag("DISPLAY")?, flag("CLASSIFY")?)),
            name @ ("LBOUND" | "UBOUND") => self.upper = name == "UBOUND",
            "BOUND" => {
                options.text_bounds |=
                    self.dval.kind == "RANGE" && attribute("TYPE")?.eq_ignore_ascii_case("STRING");
                let bound = Bound {
                    text: attribute("VALUE")?,
                    inclusive: !attribute("CLOSURE")?.eq_ignore_ascii_case("OPEN"),
                };
                *(if self.upper {
                    &mut self.dval.range.upper
                } else {
                    &mut self.dval.range.lower
                }) = Some(bound);
            }
            "PROP" => self.property = attribute("NAME")?,
            "PVAL" | "COMMENT" => {}
            other => return Err(format!("<{other}> has no meaning in a dimension")),
        }
        Ok(())
    }

    fn close(&mut self, name: &str) -> Result<(), String> {
        match name {
            _ if !self.inside => {}
            "DIMENSION" => self.inside = false,
            "DIMENSION_NODE" => drop(self.nodes.pop()),
            "SYN" => self
                .dval
                .synonyms
                .last_mut()
                .into_iter()
                .for_each(|synonym| synonym.0.clone_from(&self.text)),
            "PVAL" => self.dval.properties.push((self.property.clone(), self.text.clone())),
            "DVAL" => return self.declare(),
            _ => {}
        }
        Ok(())
    }

    fn declare(&mut self) -> Result<(), String> {
        let dval = std::mem::take(&mut self.dval);
        let parent = match self.nodes[..] {
            [] => return Err("a <DVAL> belongs in a <DIMENSION_NODE>".into()),
            [_root] => return Ok(()),
            [.., parent, _] => parent,
        };
        let shown = dval.synonyms.iter().position(|&(_, display, _)| display).unwrap_or(0);
        let (name, _, classify) = dval.synonyms.get(shown).ok_or("a <DVAL> needs a <SYN>")?;
        let range = match dval.kind.as_str() {
            "RANGE" | "SIFT" => Some(dval.range),
            "EXACT" | "DVAL" | "" => None,
            other => return Err(format!("values of TYPE={} are not supported", Quoted(other))),
        };
        let compare = self.declarations.dimension.compare();
        let value = self.declarations.add(Declaration {
            id: dval.id,
            name: compare.tidy(name),
            name_is_label: !classify,
            code: None,
            parent: parent.map(Parent::Value),
            range,
            sift: dval.kind == "SIFT",
        });
        self.lines.push(dval.line);
        self.nodes.last_mut().into_iter().for_each(|node| *node = Some(value));
        for (index, (text, _, classify)) in dval.synonyms.iter().enumerate() {
            if *classify && index != shown {
                self.declarations.add_synonym(value, compare.tidy(text), None);
            }
        }
        dval.properties
            .iter()
            .for_each(|(name, text)| self.declarations.add_property(value, name, text));
        Ok(())
    }
}
